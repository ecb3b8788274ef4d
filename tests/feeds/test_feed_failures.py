"""A feed that lacks an item fails the run, whatever the frontier."""

import json
import resource

import pytest

RUN = ("beans", "run", "s")
SHOP = """
from scrapy.exporters import JsonLinesItemExporter
from scrapy.extensions.feedexport import BlockingFeedStorage
class Product(Bean, url="/p/{n}"):
    n: int = Param()
    title: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [Product], [SITE + "/p/{1..40}"]
class Choosy(JsonLinesItemExporter):
    def export_item(self, item):
        if item.n == 7:
            raise TypeError("not seven")
        super().export_item(item)
class Unreachable(BlockingFeedStorage):
    def __init__(self, uri, feed_options=None):
        pass
    def _store_in_thread(self, file):
        raise ConnectionError("no route")
"""


@pytest.fixture(params=["memory", "disk", "redis"])
def frontier(request):
    if request.param == "redis":
        return f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {request.getfixturevalue('redis_server').url!r}\n"
    return "JOBDIR = 'job'\n" if request.param == "disk" else ""


def assert_failed(run, words):
    assert run.code == 1, run.log
    assert words in run.log.splitlines()[-1]
    assert "'beans/verdict': 'none'" in run.log
    # The run is on record, but did not become the baseline.
    folders = {file.parent.name for file in run.log_file.parent.glob(".scrapy/beans/s/*/*.json")}
    assert folders - {"kept"} == {"runs"}


def test_a_disk_that_is_full_for_a_while_fails_the_run(serve, project, frontier):
    def answer(hit):
        limit = 500_000 if len(site.hits) < 20 else resource.RLIM_INFINITY
        resource.prlimit(project.runs[0].process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        return f"<h1>{hit.path}{'x' * 100_000}</h1>"

    site = serve(answer)
    run = project.write(site, SHOP, frontier + "CONCURRENT_REQUESTS = 1").crawl(RUN)
    assert_failed(run, "File too large")


def test_one_item_that_cannot_be_exported_fails_the_run_and_the_rest_are_written(serve, project, frontier):
    site = serve(lambda hit: f"<h1>{hit.path}</h1>")
    run = project.write(site, SHOP, frontier + "FEED_EXPORTERS = {'jsonl': 'spiders.Choosy'}").crawl(RUN)
    assert_failed(run, "a feed could not hold every item")
    assert {item["n"] for item in run.items} == set(range(1, 41)) - {7}


def upload(serve, project, frontier, **options):
    site = serve(lambda hit: f"<h1>{hit.path}</h1>")
    project.write(site, SHOP, frontier + "FEED_STORAGES = {'far': 'spiders.Unreachable'}\nCONCURRENT_REQUESTS = 1")
    feeds = {"far://items-%(batch_id)d": {"format": "jsonl", **options}}
    return project.scrapy(*RUN, f"-sFEEDS={json.dumps(feeds)}").wait()


def test_a_failed_upload_of_a_batch_stops_the_crawl(serve, project, frontier):
    assert_failed(upload(serve, project, frontier, batch_item_count=2), "a feed could not be stored")


def test_a_failed_upload_at_the_end_fails_the_run(serve, project, frontier):
    assert_failed(upload(serve, project, frontier), "a feed could not be stored")
