"""Real crawls that are killed, starved of disk or cut off from Redis, and lose nothing."""

import csv
import json
import random
import time

import pytest

from tests.support.project import wait_for

PAGES = 400
BEANS = """
class Page(Bean, url="/n/{n}"):
    n: int = Param()
    depth: Decimal = Carried("below", default=Decimal(0))
    below: Decimal = Custom(lambda page: page.values["depth"] + 1, export=False)
    links: list[str] = Link("a", follow=True, carry=("below",), export=False)

class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/n/0", SITE + "/n/{250..399}"]
"""
FORKED = 250


def tree(hit):
    time.sleep(0.02)
    n = int(hit.path[3:])
    return "<p>page" + "".join(f'<a href="/n/{child}">' for child in range(4 * n + 1, min(4 * n + 5, FORKED)))


def depth(n):
    return 0 if n == 0 or n >= FORKED else depth((n - 1) // 4) + 1


def assert_whole(rows):
    assert {(int(row["n"]), row["depth"]) for row in rows} == {(n, str(depth(n))) for n in range(PAGES)}


@pytest.fixture
def redis_settings(redis_server):
    return {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url, "BEANS_LEASE_SECONDS": 2}


def kill_after(run, site, hits, rng):
    wait_for(lambda: len(site.hits) >= hits)
    time.sleep(rng.random() / 50)
    run.process.kill()
    run.wait()


@pytest.mark.parametrize("feed", ["all.jsonl", "all.csv"])
def test_kills_at_random_moments_lose_nothing_on_disk(serve, project, feed):
    site, rng = serve(tree), random.Random(feed)
    project.write(site, BEANS)
    for hits in sorted(rng.sample(range(1, PAGES - 60, 30), 5)):
        kill_after(project.start(feed=feed, JOBDIR="job"), site, hits, rng)
    run = project.crawl(feed=feed, JOBDIR="job")
    assert_whole(run.items if feed.endswith("jsonl") else csv.DictReader(run.feed.read_text().splitlines()))
    assert len(site.hits) < PAGES + 5 * 40


def test_a_clean_stop_repeats_nothing_and_the_folder_is_guarded(serve, project):
    site = serve(lambda hit: time.sleep(0.05) or tree(hit))
    first = project.write(site, BEANS).start(feed="all.jsonl", JOBDIR="job")
    wait_for(lambda: site.hits)
    intruder = project.crawl(JOBDIR="job")
    first.process.terminate()
    saved = first.wait().feed.read_bytes()
    assert (intruder.code, "FrontierError" in intruder.log) == (1, True)
    assert project.scrapy("crawl", "s", "-O", "all.jsonl", "-sJOBDIR=job").wait().code == 1
    assert first.feed.read_bytes() == saved
    site.answer = tree
    items = project.crawl(feed="all.jsonl", JOBDIR="job").items
    assert_whole(items)
    assert len(items) == len(site.hits) == PAGES


@pytest.mark.parametrize("padding", [0, 20_000], ids=["frontier", "feed"])
def test_a_full_disk_stops_the_crawl_and_loses_nothing(serve, project, padding):
    limit = """
import resource, signal
if os.environ.get("FULL"):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
"""
    source = BEANS.replace("    n: int", f'    padding: str = Const("x" * {padding + 1})\n    n: int')
    project.write(serve(tree), limit + source).env["FULL"] = "1"
    assert "'finish_reason': 'beans_storage_error'" in project.crawl(feed="all.jsonl", JOBDIR="job").log
    project.env["FULL"] = ""
    assert_whole(project.crawl(feed="all.jsonl", JOBDIR="job").items)


def test_workers_share_a_crawl_and_outlive_one_that_is_killed(serve, project, redis_settings):
    site = serve(lambda hit: time.sleep(0.04) or tree(hit))
    project.write(site, BEANS)
    doomed, survivor = (project.start(CONCURRENT_REQUESTS=4, **redis_settings) for _ in range(2))
    wait_for(lambda: all(run.feed.exists() and run.feed.stat().st_size > 300 for run in (doomed, survivor)))
    doomed.process.kill()
    assert_whole([*survivor.wait().items, *map(json.loads, doomed.feed.read_text().split("\n")[:-1])])
    assert len(site.hits) < PAGES + 30
    late = project.crawl(**redis_settings | {"BEANS_LEASE_SECONDS": 60})
    assert (late.code, "came late" in late.log, late.feed.exists()) == (0, True, False)


@pytest.mark.parametrize("keeps_its_data", [True, False])
def test_a_redis_restart_loses_nothing(serve, project, redis_server, redis_settings, keeps_its_data):
    site = serve(tree)
    run = project.write(site, BEANS).start(**redis_settings)
    wait_for(lambda: len(site.hits) > 100)
    redis_server.kill()
    wait_for(lambda: "WARNING" in run.log)
    if not keeps_its_data:
        redis_server.options = ()
    redis_server.start()
    assert_whole(run.wait().items)
    assert "'finish_reason': 'finished'" in run.log


def test_a_worker_can_be_stopped_in_an_outage(serve, project, redis_server, redis_settings):
    site = serve(tree)
    run = project.write(site, BEANS).start(**redis_settings)
    wait_for(lambda: len(site.hits) > 20)
    redis_server.kill()
    run.process.terminate()
    assert "'finish_reason': 'shutdown'" in run.wait().log


def test_a_waiting_worker_takes_pushed_starts(serve, project, redis_server, redis_settings):
    site = serve(lambda hit: "<p>x")
    source = BEANS.replace('[SITE + "/n/0", SITE + "/n/{250..399}"]', "[]")
    run = project.write(site, source).start(BEANS_WAIT_FOR_STARTS=True, **redis_settings)
    post = {"url": site.url + "/n/2", "method": "post", "q": "茶", "meta": {"beans_carried": {"below": 4}}}
    redis_server.client.rpush("s:start_urls", site.url + "/n/1", "no url", "{}", json.dumps(post))
    wait_for(lambda: len(site.hits) == 2)
    redis_server.client.rpush("s:start_urls", json.dumps({"url": site.url + "/n/3", "q": "x"}))
    wait_for(lambda: len(site.hits) == 3)
    run.process.terminate()
    assert sorted((item["n"], item["depth"]) for item in run.wait().items) == [(1, "0"), (2, "4"), (3, "0")]
    assert {(hit.target, hit.body) for hit in site.hits} == {("/n/1", b""), ("/n/2", b"q=%E8%8C%B6"), ("/n/3?q=x", b"")}
    assert run.stat("beans/starts/bad") == 2


def test_beans_work_under_the_scheduler_of_scrapy_redis(serve, project, redis_server):
    settings = {"SCHEDULER": "scrapy_redis.scheduler.Scheduler", "REDIS_URL": redis_server.url}
    run = project.write(serve(tree), BEANS).crawl(DUPEFILTER_CLASS="scrapy_redis.dupefilter.RFPDupeFilter", **settings)
    assert_whole(run.items)
    assert "may lose pages if it is killed" in run.log
