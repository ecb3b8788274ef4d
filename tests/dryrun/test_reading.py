from tests.support.site import Crowd

SPIDER = """
import asyncio
from scrapy_beans.crawling.fetching import download_page, page_of
from scrapy_beans.dryrun.reading import try_bean

class Product(Bean, url="/p/{sku}", headers={"X-Key": "1"}):
    sku: str = Param()
    title: str = Text("h1")

class S(BeanSpider):
    name = "s"
    beans = [Product]

    async def start(self):
        urls = [f"{SITE}/p/{number}" for number in range(6)]
        for response in await asyncio.gather(*(download_page(self.crawler, url, self.bean_registry) for url in urls)):
            (route,) = self.bean_registry.routes_of(response)
            report = await try_bean(self.crawler, self.bean_registry, route, response)
            (attempt,) = report.fields.attempts
            found = [name for name, each in attempt.fields.items() if each.found]
            yield {"text": page_of(response).text, "found": found, "built": len(report.outcome.beans)}
"""


def test_pages_are_fetched_within_the_limits_and_read_field_by_field(serve, project):
    crowd = Crowd(lambda hit: "<p>Tea</p>")
    site = serve(crowd)
    run = project.write(site, SPIDER).crawl(CONCURRENT_REQUESTS=1, CONCURRENT_REQUESTS_PER_DOMAIN=8)
    assert run.items == [{"text": "<p>Tea</p>", "found": ["sku"], "built": 0}] * 6, run.log
    assert (crowd.peak, [hit.headers["X-Key"] for hit in site.hits]) == (1, ["1"] * 6)
