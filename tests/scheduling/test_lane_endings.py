"""A lane closes exactly once, and never early, however its requests end."""

import json
import socket
import time
from collections import defaultdict

import pytest

from tests.support.site import Reply, redirect

SPIDER = """
from scrapy.exceptions import DropItem, IgnoreRequest
from scrapy.http import HtmlResponse

EVENTS = []

def way(url):
    return url.split("/")[3]

class Downloads:
    async def process_request(self, request):
        await asyncio.sleep(0.01)
        if request.url.endswith("/fresh/start"):
            return scrapy.Request(SITE + "/fresh/child")
        if request.url.endswith("/equal/start") and "X-Signed" not in request.headers:
            return scrapy.Request(request.url, headers={"X-Signed": "1"})
        if request.url.endswith("/endless/start"):
            return scrapy.Request(request.url)
        if request.url.endswith("/answered/start"):
            return HtmlResponse(request.url, body=b"cached")
        if request.url.endswith("/ignored/start"):
            raise IgnoreRequest
        if request.url.endswith("/middleware_raises/start"):
            raise RuntimeError("in a middleware")

class Items:
    @classmethod
    def from_crawler(cls, crawler):
        made = cls()
        made.crawler = crawler
        return made

    async def process_item(self, item):
        await asyncio.sleep(0.05)
        EVENTS.append([item["way"], "item"])
        if item["way"] == "dropped":
            raise DropItem("unwanted")
        if item["way"] == "pipeline_raises":
            raise RuntimeError("in a pipeline")
        if item["way"] == "pipeline_crawls":
            self.crawler.engine.crawl(scrapy.Request(SITE + "/pipeline_crawls/child"))
        return item

class S(scrapy.Spider):
    name = "s"
    allowed_domains = ["127.0.0.1"]

    async def start(self):
        self.crawler.signals.connect(self.lane_closed, lane_closed)
        for name in self.settings.getlist("WAYS"):
            site = self.settings["DEAD_SITE"] if name == "refused" else SITE
            errback = self.failed if name in {"errback", "timeout", "refused", "ignored", "robots"} else None
            meta = {"download_timeout": 0.1} if name == "timeout" else {}
            yield scrapy.Request(f"{site}/{name}/start", errback=errback, meta=meta, dont_filter=name == "retry")

    def lane_closed(self, url):
        EVENTS.append([way(url), "closed"])

    async def failed(self, failure):
        await asyncio.sleep(0.03)
        EVENTS.append([way(failure.request.url), "errback"])
        yield scrapy.Request(f"{SITE}/{way(failure.request.url)}/child")

    async def parse(self, response):
        name, page = response.url.split("/")[3:]
        await asyncio.sleep(0.02)
        EVENTS.append([name, page])
        if page != "start":
            return
        if name in {"item", "dropped", "pipeline_raises", "pipeline_crawls"}:
            yield {"way": name}
        if name == "many_items":
            for _ in range(12):
                yield {"way": name}
        if name in {"children", "duplicates", "raises"}:
            yield response.follow("child")
        if name == "duplicates":
            yield response.follow("child")
            yield response.follow("start")
        if name == "dont_filter":
            yield response.follow("child")
            yield response.follow("child", dont_filter=True)
        if name == "late_child":
            yield {"way": name}
            await asyncio.sleep(0.3)
            yield response.follow("child")
        if name == "offsite":
            yield scrapy.Request(SITE.replace("127.0.0.1", "localhost") + "/offsite/child")
        if name == "raises":
            raise RuntimeError("in a callback")

    def closed(self, reason):
        with open("events.json", "w") as file:
            json.dump(EVENTS, file)
"""
SETTINGS = """
ADDONS = {"scrapy_beans.Addon": 0}
DOWNLOADER_MIDDLEWARES = {"spiders.Downloads": 200}
ITEM_PIPELINES = {"spiders.Items": 1}
ROBOTSTXT_OBEY = True
RETRY_TIMES = 1
CONCURRENT_ITEMS = 4
"""
BEFORE_CLOSING = {
    "nothing": ["start"],
    "item": ["start", "item"],
    "many_items": ["start", *["item"] * 12],
    "children": ["start", "child"],
    "late_child": ["start", "item", "child"],
    "duplicates": ["start", "child"],
    "dont_filter": ["start", "child", "child"],
    "raises": ["start", "child"],
    "dropped": ["start", "item"],
    "pipeline_raises": ["start", "item"],
    "pipeline_crawls": ["start", "item", "child"],
    "http_error": [],
    "errback": ["errback", "child"],
    "retry": ["start"],
    "gives_up": [],
    "redirect": ["child"],
    "redirect_loop": [],
    "redirect_offsite": [],
    "meta_refresh": ["child"],
    "offsite": ["start"],
    "robots": ["errback"],
    "timeout": ["errback", "child"],
    "refused": ["errback", "child"],
    "fresh": ["child"],
    "equal": ["start"],
    "endless": [],
    "answered": ["start"],
    "ignored": ["errback", "child"],
    "middleware_raises": [],
}


@pytest.mark.parametrize("lanes", [2, 50])
def test_every_ending_closes_its_lane_once_and_last(serve, project, lanes):
    def answer(hit):
        match hit.path.split("/")[1:]:
            case ["robots.txt"]:
                return "User-agent: *\nDisallow: /robots/"
            case ["http_error" | "errback", "start"]:
                return None
            case ["gives_up", _]:
                return Reply(status=503)
            case ["retry", _] if site.paths().count(hit.path) == 1:
                return Reply(status=503)
            case ["redirect", "start"]:
                return redirect("child")
            case ["redirect_loop", _]:
                return redirect(hit.path)
            case ["redirect_offsite", "start"]:
                return redirect(f"http://localhost:{site.server_port}/redirect_offsite/child")
            case ["meta_refresh", "start"]:
                return '<meta http-equiv="refresh" content="0; url=child">'
            case ["timeout", "start"]:
                time.sleep(1)
        return "<p>x"

    site = serve(answer)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        dead_site = f"http://127.0.0.1:{dead.getsockname()[1]}"
        project.write(site, SPIDER, SETTINGS)
        run = project.crawl(WAYS=",".join(BEFORE_CLOSING), DEAD_SITE=dead_site, BEANS_LANES=lanes, REDIRECT_MAX_TIMES=3)
    events = defaultdict(list)
    for way, event in json.loads((project.root / "events.json").read_text()):
        events[way].append(event)
    assert events == {way: [*before, "closed"] for way, before in BEFORE_CLOSING.items()}
    assert run.stat("beans/lanes/opened") == run.stat("beans/lanes/closed") == len(BEFORE_CLOSING)
    assert "'finish_reason': 'finished'" in run.log
