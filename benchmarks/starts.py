"""Time to the first item, and peak memory, of a crawl with 200,000 starts that is stopped after 1,000 items."""

from collections.abc import AsyncIterator, Iterator

from aiohttp import web
from scrapy import Request, Spider
from scrapy.http import Response

from benchmarks import rig
from scrapy_beans import Bean, BeanSpider, Text


async def page(request: web.BaseRequest) -> web.Response:
    return web.Response(text="<h1>Mug</h1>", content_type="text/html")


class Plain(Spider):
    name = "starts"
    site: str
    starts = 200_000

    async def start(self) -> AsyncIterator[Request]:
        for n in range(self.starts):
            yield Request(f"{self.site}/p/{n}", dont_filter=True)

    def parse(self, response: Response) -> Iterator[dict[str, str | None]]:
        yield {"title": response.css("h1::text").get()}


class Idle(Plain):
    starts = 1


class Product(Bean, url="/p/{n}"):
    title: str = Text("h1")


class Beans(BeanSpider):
    name = "starts"
    beans = (Product,)

    def __init__(self, site: str) -> None:
        super().__init__(start_urls=[site + "/p/{1..200000}"])


if __name__ == "__main__":
    with rig.site(page) as url:
        for label, spider in [("Scrapy, one start", Idle), ("Scrapy", Plain), ("scrapy-beans", Beans)]:
            figures = rig.crawl(spider, url, CLOSESPIDER_ITEMCOUNT=1000).result()
            print(f"{label:18} first item {figures.first_item:6.2f} s   peak {figures.peak_mb:4.0f} MB")
