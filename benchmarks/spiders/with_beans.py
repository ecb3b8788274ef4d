"""scrapy-beans."""

from benchmarks.readers.with_beans import Fields
from benchmarks.spiders.on_scrapy import run
from scrapy_beans import Bean, BeanSpider, Link, Text, Url


class Index(Bean, url="/list/{number}", emit=False):
    pages: list[str] = Link("a.page", follow=True)
    next_list: str | None = Link("a.next", follow=True)


class RealPage(Fields, url="/page/{number}"):
    url: str = Url()


class TinyPage(Bean, url="/page/{number}"):
    url: str = Url()
    heading: str = Text("h1")


class RealPages(BeanSpider):
    name = "pages"
    beans = (Index, RealPage)


class TinyPages(BeanSpider):
    name = "pages"
    beans = (Index, TinyPage)


if __name__ == "__main__":
    run({"real": RealPages, "tiny": TinyPages}.__getitem__)
