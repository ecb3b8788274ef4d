"""The contract of the parts of Scrapy's engine that have no stable API."""

SPIDER = """
from scrapy_beans.runtime.engine import EngineAdapter

def note(crawler, stage, request):
    view = EngineAdapter(crawler)
    crawler.spider.seen[stage] = [view.downloading(request), view.scraping(request)]

class Probe:
    @classmethod
    def from_crawler(cls, crawler):
        made = cls()
        made.crawler = crawler
        return made
    def process_request(self, request):
        note(self.crawler, "request", request)
    def process_response(self, request, response):
        note(self.crawler, "response", request)
        return response
    async def process_item(self, item):
        await asyncio.sleep(0.05)
        if "stages" not in item:
            note(self.crawler, "pipeline", self.crawler.spider.first)
        return item

class S(scrapy.Spider):
    name = "s"
    seen = {}

    async def start(self):
        self.first = scrapy.Request(SITE)
        note(self.crawler, "before", self.first)
        yield self.first
        while "pipeline" not in self.seen:
            await asyncio.sleep(0.05)
        await asyncio.sleep(0.1)
        note(self.crawler, "after", self.first)
        view, asked = EngineAdapter(self.crawler), asyncio.Event()
        def scheduler_empty():
            asked.set()
        self.crawler.signals.connect(scheduler_empty, scrapy.signals.scheduler_empty)
        self.crawler.engine._slot.heartbeat.stop()
        view.wake()
        await asked.wait()
        self.crawler.engine._slot.heartbeat.start(0.1)
        limits = [view.host(self.first), view.total_limit, view.usual_host_limit, view.host_limits]
        yield {"stages": self.seen, "limits": limits}
        await asyncio.sleep(0.2)

    def parse(self, response):
        note(self.crawler, "callback", self.first)
        yield {}
"""
SETTINGS = """
DOWNLOADER_MIDDLEWARES = ITEM_PIPELINES = {"spiders.Probe": 1}
CONCURRENT_REQUESTS = 5
CONCURRENT_REQUESTS_PER_DOMAIN = 3
DOWNLOAD_SLOTS = {"slow.example": {"concurrency": 1}, "late.example": {"delay": 1}}
"""


def test_the_engine_shows_where_a_request_is_and_can_be_woken(serve, project):
    item = project.write(serve(lambda hit: "x"), SPIDER, SETTINGS).crawl().items[-1]
    assert item["stages"] == {
        "before": [False, False],
        "request": [True, False],
        "response": [True, False],
        "callback": [False, True],
        "pipeline": [False, True],
        "after": [False, False],
    }
    assert item["limits"] == ["127.0.0.1", 5, 3, {"slow.example": 1}]
