"""Feeds that keep their items only at the end, in a crawl that can resume."""

import json
import threading

import pytest

from tests.support.project import wait_for

SPIDER = """
from scrapy.extensions.feedexport import BlockingFeedStorage

class Remote(BlockingFeedStorage):
    def __init__(self, uri, *, feed_options=None):
        pass

    def _store_in_thread(self, file):
        if os.path.exists("refuse"):
            raise OSError("refused")
        file.seek(0)
        with open("uploaded.jl", "ab") as target:
            target.write(file.read())

class Page(Bean, url="/p/{n}"):
    n: int = Param()

class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/p/{1..6}"]
"""
SETTINGS = "FEED_STORAGES = {'remote': 'spiders.Remote'}\nCONCURRENT_REQUESTS = 1\nBEANS_LEASE_SECONDS = 2\n"
REMOTE = "remote://bucket/%(time)s.jl"
LOST = "ended before it had stored the feed"


@pytest.fixture(params=["disk", "redis"])
def frontier(request):
    if request.param == "disk":
        return "JOBDIR = 'job'"
    return f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {request.getfixturevalue('redis_server').url!r}"


def run(project, feed, *flags):
    return project.scrapy("beans", "run", "s", "-o", feed, *flags)


def uploaded(project):
    return {json.loads(line)["n"] for line in (project.root / "uploaded.jl").read_text().splitlines()}


def start_and_hold(serve, project, frontier, feed):
    """A run that waits for its fifth page, and the event that lets the site answer."""
    reached, go_on = threading.Event(), threading.Event()

    def page(hit):
        if hit.path == "/p/5" and not reached.is_set():
            reached.set()
            go_on.wait(30)
        return "<h1>x</h1>"

    first = run(project.write(serve(page), SPIDER, SETTINGS + frontier), feed)
    wait_for(reached.is_set)
    return first, go_on


@pytest.mark.parametrize("feed", [REMOTE, "items.pickle"])
def test_a_crawl_that_was_killed_with_an_unsaved_feed_fails_when_it_resumes(serve, project, frontier, feed):
    first, go_on = start_and_hold(serve, project, frontier, feed)
    first.process.kill()
    first.wait()
    go_on.set()
    second = run(project, feed).wait()
    assert (second.code, f"{LOST} " in second.log) == (1, True), second.log


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_stopped_crawl_resumes_well_only_if_its_upload_went_through(serve, project, frontier, is_refused):
    project.write(serve(lambda hit: "<h1>x</h1>"), SPIDER, SETTINGS + frontier)
    if is_refused:
        (project.root / "refuse").touch()
    run(project, REMOTE, "-sCLOSESPIDER_ITEMCOUNT=2").wait()
    (project.root / "refuse").unlink(missing_ok=True)
    second = run(project, REMOTE).wait()
    assert (second.code, LOST in second.log) == (int(is_refused), is_refused), second.log
    assert (uploaded(project) == {1, 2, 3, 4, 5, 6}) is not is_refused


def test_the_unsaved_feed_of_a_live_worker_is_no_loss(serve, project, redis_server):
    frontier = f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {redis_server.url!r}"
    first, go_on = start_and_hold(serve, project, frontier, REMOTE)
    second = run(project, REMOTE)
    wait_for(lambda: "Spider opened" in second.log and "unfinished crawl" in second.log)
    go_on.set()
    assert (first.wait().code, second.wait().code) == (0, 0), second.log
    assert uploaded(project) == {1, 2, 3, 4, 5, 6}
