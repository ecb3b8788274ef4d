"""Scrapy's and scrapy-redis's settings and attributes mean for a bean spider what they mean for any other."""

import time

import pytest
import redis

from tests.support.project import wait_for
from tests.support.site import Crowd

SOURCE = """
class P(Bean, url="/p/{n}"):
    title: str = Text("h1")
class S(BeanSpider):
    name = "s"
    start_urls = [f"{SITE}/p/{n}" for n in range(12)]
    beans = [P]
"""
SLOTS = """
class Slots:
    def process_request(self, request):
        request.meta["download_slot"] = "api"
"""
COLLECTORS = ["scrapy.statscollectors.DummyStatsCollector", "scrapy_redis.stats.RedisStatsCollector"]


def pages(hit):
    return f"<h1>{hit.path}</h1>"


@pytest.mark.parametrize(("per_host", "in_slot", "order"), [(1, 4, 633), (8, 2, 633), (1, 12, 995)])
def test_a_slot_chosen_by_a_middleware_has_its_own_concurrency(project, serve, per_host, in_slot, order):
    crowd = Crowd(pages, seconds=0.5 if in_slot < 12 else 2)
    settings = f"""
    DOWNLOADER_MIDDLEWARES = {{"spiders.Slots": {order}}}
    CONCURRENT_REQUESTS_PER_DOMAIN = {per_host}
    DOWNLOAD_SLOTS = {{"api": {{"concurrency": {in_slot}}}}}
    """
    assert len(project.write(serve(crowd), SLOTS + SOURCE, settings).crawl().items) == 12
    assert crowd.peak == in_slot


@pytest.fixture(params=COLLECTORS)
def collector(request, redis_server):
    return f"STATS_CLASS = {request.param!r}\nREDIS_URL = {redis_server.url!r}\n"


def test_the_verdict_and_status_need_no_stats(project, serve, collector):
    site = serve(pages)
    run = project.write(site, SOURCE, collector).crawl(("beans", "run", "s"))
    assert run.code == 0 and len(run.items) == 12 and "scrapy_beans/" not in run.log, run.log
    assert "12 items" in run.log
    site.answer = lambda hit: "<p>moved</p>"
    assert project.crawl(("beans", "run", "s")).code == 3


@pytest.mark.parametrize("base", ["BeanSpider", "scrapy.Spider"])
def test_an_error_in_the_starts_fails_the_run_with_any_collector(project, serve, collector, base):
    source = f"""{SOURCE.replace("BeanSpider", base)}
    {"def parse(self, response): pass" if base == "scrapy.Spider" else ""}
    async def start(self):
        yield scrapy.Request(SITE + "/p/1")
        raise OSError("gone")
"""
    run = project.write(serve(pages), source, collector).crawl(("beans", "run", "s"))
    assert run.code == 1 and "starts could not all be read" in run.log, run.log


def test_a_failed_upload_fails_the_run_with_any_collector(project, serve, collector):
    storage = """
class Storage:
    def __init__(self, uri, *, feed_options=None): pass
    def open(self, spider): return open("draft", "wb")
    def store(self, file): raise OSError("refused")
"""
    settings = collector + 'FEED_STORAGES = {"far": "spiders.Storage"}'
    run = project.write(serve(pages), storage + SOURCE, settings).scrapy("beans", "run", "s", "-o", "far://a.jsonl")
    assert run.wait().code == 1 and "a feed could not be stored" in run.log, run.log


def test_redis_key_and_redis_encoding_win_over_the_settings(project, serve, redis_server):
    site = serve(pages)
    with redis.from_url(redis_server.url) as client:
        client.rpush("in:s", f"{site.url}/p/\u00e9".encode("latin-1"))
    source = SOURCE + '    start_urls = []\n    redis_key = "in:%(name)s"\n    redis_encoding = "latin-1"\n'
    settings = f'BEANS_FRONTIER = "redis"\nREDIS_URL = {redis_server.url!r}\nREDIS_START_URLS_KEY = "other"'
    assert project.write(site, source, settings).crawl().items == [{"title": "/p/%C3%A9"}]


def test_a_redis_key_that_nothing_reads_is_pointed_out(project, serve):
    run = project.write(serve(pages), SOURCE + '    redis_key = "in"\n').crawl()
    assert 'redis_key, which is read only with BEANS_FRONTIER = "redis"' in run.log


def test_a_plain_spider_with_another_reactor_runs_unless_it_would_lose_a_setting(project, serve):
    source = SOURCE.replace("BeanSpider", "scrapy.Spider") + "    def parse(self, response): yield {'a': 1}\n"
    settings = 'ADDONS = {"scrapy_beans.Addon": 0}\nTWISTED_REACTOR = "twisted.internet.pollreactor.PollReactor"'
    run = project.write(serve(pages), source, settings).crawl()
    assert len(run.items) == 12 and "Disabled scrapy_beans.Addon: TWISTED_REACTOR must be" in run.log, run.log
    assert project.crawl(BEANS_LOOP=True).code == 1


@pytest.mark.parametrize(("attribute", "setting"), [("max_idle_time = 3", 0), ("", 3)])
def test_a_waiting_worker_exits_after_max_idle_time(project, serve, redis_server, attribute, setting):
    site = serve(pages)
    settings = f'BEANS_FRONTIER = "redis"\nREDIS_URL = {redis_server.url!r}\nBEANS_WAIT_FOR_STARTS = True'
    project.write(site, f"{SOURCE}    start_urls = [SITE + '/p/1']\n    {attribute}\n", settings)
    run = project.start(MAX_IDLE_TIME_BEFORE_CLOSE=setting)
    wait_for(lambda: site.hits)
    time.sleep(1)
    with redis.from_url(redis_server.url) as client:
        client.rpush("s:start_urls", site.url + "/p/2")
    assert {item["title"] for item in run.wait(20).items} == {"/p/1", "/p/2"}
    assert "'finish_reason': 'finished'" in run.log


def test_a_bad_max_idle_time_is_refused(project, serve):
    project.write(serve(pages), SOURCE + "    max_idle_time = 'soon'\n", "BEANS_WAIT_FOR_STARTS = True")
    run = project.crawl(("beans", "run", "s"))
    assert run.code == 1 and "must be 0 or more seconds, not 'soon'" in run.log, run.log


@pytest.mark.parametrize(("before", "after"), [(1, 4), (8, 2)])
@pytest.mark.parametrize("field", ["", 'more: str = Ajax("/api/{n}", Text("h1"))'], ids=["pages", "ajax"])
def test_a_slots_concurrency_can_be_changed_during_the_crawl(project, serve, before, after, field):
    source = f"""
class P(Bean, url="/p/{{n}}"):
    title: str = Text("h1")
    {field}
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        yield scrapy.Request(SITE + "/first", self.retune)
    def retune(self, response):
        self.crawler.engine.downloader.slots["127.0.0.1"].concurrency = {after}
        yield from response.follow_all(f"/p/{{n}}" for n in range(8))
"""
    crowd = Crowd(pages, seconds=0.4)
    assert len(project.write(serve(crowd), source).crawl(CONCURRENT_REQUESTS_PER_DOMAIN=before).items) == 8
    assert crowd.peak == after
