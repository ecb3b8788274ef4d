"""One-field beans, for tests that need no crawl."""

import types


def bean(annotation, source, **options):
    """A bean class with one field, `value`."""
    from scrapy_beans import Bean

    body = {"__module__": __name__, "__annotations__": {"value": annotation}, "value": source}
    return types.new_class("Case", (Bean,), options, lambda namespace: namespace.update(body))


def read(annotation, source, page, url="https://shop.example/p/1", responses=None, **options):
    from scrapy_beans import extract

    return extract(bean(annotation, source, **options), page, url=url, responses=responses).value
