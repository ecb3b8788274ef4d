"""The contract with Scrapy: a crawl with the shortcuts does what it does without them."""

import gc
import json
import logging
import weakref

import pytest
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans.runtime import shortcuts

SPIDER = """
SEEN = {"most": 0, "now": 0, "shortened": None}

class Downloads:
    async def process_request(self, request):
        await asyncio.sleep(0)
        if request.url.endswith("/answered"):
            return scrapy.http.HtmlResponse(request.url, body=b"<p>")
        if request.url.endswith("/bad-request"):
            return "text"
    def process_response(self, request, response):
        if request.url.endswith("/swapped"):
            return request.replace(url=SITE + "/other")
        return None if request.url.endswith("/bad-response") else response

class Between:
    async def process_spider_output(self, response, result):
        async for output in result:
            if isinstance(output, scrapy.Request):
                output.meta["between"] = ["depth" in output.meta, "Referer" in output.headers]
            yield output
    def process_spider_exception(self, response, exception):
        return [scrapy.Request(SITE + "/recovered", response.request.callback)]

class Slow:
    async def process_item(self, item):
        if "row" in item:
            SEEN["now"] += 1
            SEEN["most"] = max(SEEN["most"], SEEN["now"])
            await asyncio.sleep(0.001)
            SEEN["now"] -= 1
        return item

class Unused(Bean, url="/unused"):
    title: str = Text("h1")

class S(BeanSpider):
    name = "s"
    beans = [Unused]

    async def start(self):
        yield scrapy.Request(SITE + "/", self.first)

    def first(self, response):
        for path in ("answered", "bad-request", "bad-response", "swapped", "raises", "long" * 100):
            yield scrapy.Request(f"{SITE}/{path}", self.later, errback=self.failed)
        yield from ({"row": row} for row in range(40))

    def later(self, response):
        referer = response.request.headers.get("Referer", b"").decode()
        yield {"url": response.url, "referer": referer, **{key: response.meta.get(key) for key in ("depth", "between")}}
        yield scrapy.Request(response.url + "/deeper", self.later)
        if response.url.endswith("/raises"):
            raise ValueError

    def failed(self, failure):
        return [{"url": failure.request.url, "error": failure.type.__name__}]

    def closed(self, reason):
        SEEN["shortened"] = "handle_spider_output_async" in vars(self.crawler.engine.scraper)
        json.dump(SEEN, open("seen.json", "w"))
"""
SETTINGS = """
DOWNLOADER_MIDDLEWARES = {"spiders.Downloads": 500}
SPIDER_MIDDLEWARES = {"spiders.Between": 750}
ITEM_PIPELINES = {"spiders.Slow": 1}
CONCURRENT_ITEMS = 3
DEPTH_LIMIT = 2
DEPTH_STATS_VERBOSE = True
URLLENGTH_LIMIT = 200
"""


def test_middlewares_and_pipelines_see_and_give_the_same(serve, project):
    site, outcomes = serve(lambda hit: "<p>"), []
    project.write(site, SPIDER, SETTINGS)
    without = json.dumps({"scrapy_beans.runtime.shortcuts.EngineShortcuts": None})
    for settings in ({"EXTENSIONS": without}, {}):
        run = project.crawl(**settings)
        assert json.loads((project.root / "seen.json").read_text()) == {"most": 3, "now": 0, "shortened": not settings}
        names = ("request_depth_count/0", "request_depth_count/2", "urllength/request_ignored_count")
        outcomes.append((sorted(map(json.dumps, run.items)), [run.stat(name) for name in names]))
    assert outcomes[0] == outcomes[1]
    pages = {item["url"].removeprefix(site.url): item for item in run.items if "url" in item}
    assert len(run.items) - len(pages) == 40
    assert pages["/bad-request"]["error"] == pages["/bad-response"]["error"] == "_InvalidOutput"
    assert pages["/answered/deeper"]["referer"] == site.url + "/answered"
    assert pages["/other"]["between"] == [True, False]
    assert pages["/recovered"]["referer"] == site.url + "/raises"


LATER_SCRAPY = """
import sys
scrapy.version_info = (2, 99, 0)

class Home(Bean, url="/"):
    title: str = Text("h1")

class S(BeanSpider):
    name = "s"
    beans = [Home]
    start_urls = [SITE + "/"]

    def closed(self, reason):
        parts = self.crawler.signals, self.crawler.stats, self.crawler.logformatter
        loaded = [name for name in sys.modules if name.endswith((".shortcuts", ".middleware_chains"))]
        json.dump([type(part).__name__ for part in parts] + loaded, open("seen.json", "w"))
"""


def test_a_later_scrapy_runs_its_own_engine(serve, project):
    project.write(serve(lambda hit: "<h1>Tea</h1>"), LATER_SCRAPY, "")
    assert [item["title"] for item in project.crawl().items] == ["Tea"]
    seen = json.loads((project.root / "seen.json").read_text())
    assert seen == ["SignalManager", "MemoryStatsCollector", "LogFormatter"]


def test_a_projects_own_classes_are_kept():
    crawler = Crawler(Spider, {"STATS_CLASS": "own.Stats", "LOG_FORMATTER": "own.Formatter"})
    shortcuts.install(crawler)
    assert (crawler.settings["STATS_CLASS"], crawler.settings["LOG_FORMATTER"]) == ("own.Stats", "own.Formatter")


@pytest.mark.parametrize("level", [logging.NOTSET, logging.DEBUG, logging.INFO])
def test_a_page_and_an_item_are_logged_if_a_handler_takes_them(level, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.Handler(level)])
    formatter, request = shortcuts.QuickLogFormatter(), Request("https://shop.example/")
    response = Response(request.url)
    lines = formatter.crawled(request, response, None), formatter.scraped({}, response, None)
    assert [line is not None for line in lines] == [level <= logging.DEBUG] * 2


class Cycle:
    def __init__(self):
        self.itself = self


def test_objects_are_frozen_only_while_a_crawl_runs_and_leave_no_garbage_to_the_next():
    crawler = Crawler(Spider)
    _extension = shortcuts.EngineShortcuts(crawler)
    crawler.signals.send_catch_log(signals.engine_started)
    assert gc.get_freeze_count() > 10_000
    made = Cycle()
    gc.collect()
    garbage = weakref.ref(made)
    del made
    crawler.signals.send_catch_log(signals.engine_stopped)
    assert gc.get_freeze_count() == 0
    crawler.signals.send_catch_log(signals.engine_started)
    crawler.signals.send_catch_log(signals.engine_stopped)
    assert garbage() is None


def test_what_the_program_has_frozen_stays_frozen():
    crawler = Crawler(Spider)
    _extension = shortcuts.EngineShortcuts(crawler)
    gc.freeze()
    try:
        crawler.signals.send_catch_log(signals.engine_started)
        crawler.signals.send_catch_log(signals.engine_stopped)
        assert gc.get_freeze_count() > 10_000
    finally:
        gc.unfreeze()
