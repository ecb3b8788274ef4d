"""The contract of the parts of Scrapy's engine that have no stable API."""

from tests.support.site import Reply, redirect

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


RESULTS = """
from scrapy_beans.runtime.engine import EngineAdapter, is_redirect_limit

class S(scrapy.Spider):
    name = "s"
    results = {}

    async def start(self):
        self.adapter = EngineAdapter(self.crawler)
        self.adapter.watch_downloads(self.downloaded)
        for path in ("/ok", "/gone", "/circle", "/ignored"):
            yield scrapy.Request(SITE + path, dont_filter=True)
        yield scrapy.Request(SITE + "/gone?allowed", meta={"handle_httpstatus_list": [404]})
        while len(self.results) < 5:
            await asyncio.sleep(0.02)
        yield self.results

    def downloaded(self, result, request):
        if isinstance(result, scrapy.http.Response):
            text = "refused" if self.adapter.refuses_status(result, request) else "accepted"
        else:
            text = "redirect limit" if is_redirect_limit(result.value) else "other error"
        self.results[request.url.removeprefix(SITE)] = text

    def parse(self, response):
        pass

class Ignore:
    def process_request(self, request):
        if request.url.endswith("/ignored"):
            raise scrapy.exceptions.IgnoreRequest("not wanted")
"""


def test_each_download_s_last_result_is_seen_and_told_apart(serve, project):
    site = serve(lambda hit: {"/ok": "x", "/circle": redirect("/circle")}.get(hit.path, Reply(status=404)))
    project.write(site, RESULTS, 'DOWNLOADER_MIDDLEWARES = {"spiders.Ignore": 1}')
    assert project.crawl(REDIRECT_MAX_TIMES=2).items == [
        {
            "/ok": "accepted",
            "/gone": "refused",
            "/gone?allowed": "accepted",
            "/circle": "redirect limit",
            "/ignored": "other error",
        }
    ]


UNOPENED = """
from scrapy.core.scheduler import Scheduler
from scrapy_beans.runtime.engine import EngineAdapter

class Refusing(Scheduler):
    def open(self, spider):
        EngineAdapter(spider.crawler).abandon_opening()
        raise OSError("cannot open")

class S(scrapy.Spider):
    name = "s"
"""


def test_a_spider_whose_opening_is_abandoned_is_not_closed(serve, project):
    site = serve(lambda hit: "x")
    abandoned = project.write(site, UNOPENED).crawl(SCHEDULER="spiders.Refusing").log
    left = project.write(site, UNOPENED.replace(".abandon_opening()", "")).crawl(SCHEDULER="spiders.Refusing").log
    assert "OSError: cannot open" in abandoned
    assert ("Closing spider" in abandoned, "Closing spider" in left) == (False, True)


HELD = """
from scrapy_beans.runtime.engine import EngineAdapter

class S(scrapy.Spider):
    name = "s"

    async def start(self):
        view, download = EngineAdapter(self.crawler), self.crawler.engine.download_async
        view.hold_downloads(lambda request: request.url.endswith("/held"))
        held = asyncio.ensure_future(download(scrapy.Request(SITE + "/held")))
        await download(scrapy.Request(SITE + "/other"))
        stages = [[view.has_downloads, view.has_transfers]]
        view.release_downloads()
        stages.append([view.has_downloads, view.has_transfers])
        await held
        yield {"stages": [*stages, [view.has_downloads, view.has_transfers]]}
"""


def test_a_held_request_stays_in_its_slot_while_others_pass(serve, project):
    site = serve(lambda hit: "page")
    assert project.write(site, HELD).crawl().items == [{"stages": [[True, False], [True, True], [False, False]]}]
    assert site.paths() == ["/other", "/held"]
