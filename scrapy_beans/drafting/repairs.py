"""`repair`: a bean with its broken fields mended."""

from collections.abc import Sequence
from typing import Any

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.drafting.result import Draft
from scrapy_beans.errors import ExtractionError, ReadError
from scrapy_beans.extraction import Page, plan_of
from scrapy_beans.extraction.extract import given_page


def repair(bean: type[Bean], before: Sequence[Any], after: Sequence[Any]) -> Draft:
    """Mend the fields of a bean that a site's redesign has broken. Nothing is downloaded.

    A field is broken if it has lost its value, fails, or plainly reads another thing. It is mended only on the
    evidence of values: the old value in a stable place, schema.org data, or two kinds of source that agree.
    The fields of nested beans, `each=`, `next=` and `total=` are mended likewise.

    Args:
        bean: The bean class. It is not changed.
        before: Pages that the bean read well, each a `str`, `bytes`, a `Page` or a Scrapy response.
        after: Pages of today. Each is compared with the old page of its URL, or without URLs, in order.

    Returns:
        A `Draft`. Its `bean` has the mended fields, and `missing` names the broken ones that are left as they were.

    Raises:
        ExtractionError: If every page of one side is a damaged document. Otherwise such pages are left out.

    Example:
        ```python
        from scrapy_beans import Bean, Text, extract, repair


        class Product(Bean):
            title: str = Text("h1.title")


        before = '<h1 class="title">Dragon Well</h1>'
        after = '<h1>Tea Shop</h1><h2 class="product-name">Dragon Well</h2>'
        mended = repair(Product, [before], [after]).bean
        assert extract(mended, '<h1>Tea Shop</h1><h2 class="product-name">Sencha</h2>').title == "Sencha"
        ```
    """
    from scrapy_beans.drafting.mending_beans import BeanMender  # Slow to import, and no crawl needs it.

    plan_of(bean)
    mender = BeanMender()
    mended = mender.mend(bean, _pages(bean, "before", before), _pages(bean, "after", after))
    return Draft(mended, mender.found, mender.reasons)


def _pages(bean: type[Bean], argument: str, given: Sequence[Any]) -> list[Page]:
    if isinstance(given, str | bytes | Page) or hasattr(given, "body"):
        raise TypeError(f"{argument} should be a list of pages. Put a single page in a list.")
    if not (pages := [given_page(bean, page, "")._decoded_as(options_of(bean).encoding) for page in given]):
        raise ValueError(f"{argument} has no pages. A repair compares pages that the bean read well with today's.")
    readable = []
    for page in pages:
        try:
            _ = page.text
        except ReadError as error:
            fault = f"{bean.__name__}: no page in {argument} can be used, as {error} (at {page.url or 'no URL'})"
        else:
            readable.append(page)
    if not readable:
        raise ExtractionError(fault, bean=bean.__name__, url=pages[-1].url)
    return readable
