"""Real crawls that one host, a second process or the passing of time must not hold up or swell."""

import sqlite3
import threading
from contextlib import closing

import pytest

from tests.support.project import wait_for
from tests.support.site import Reply
from tests.support.tree import links

SOURCE = """
class Listing(Bean, url="/c", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{{n}}", {options}):
    n: int = Param()
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], {starts}
"""


def source(starts='[SITE + "/c"]', options=""):
    return SOURCE.format(starts=starts, options=options)


@pytest.mark.parametrize("command", [("crawl", "s"), ("beans", "run", "s")])
def test_a_second_crawl_on_a_jobdir_is_refused_with_no_traceback(serve, project, command):
    go = threading.Event()
    site = serve(lambda hit: go.wait(30) and "<p>x")
    first = project.write(site, source('[SITE + "/p/1"]')).start(JOBDIR="job")
    wait_for(lambda: site.hits)
    second = project.crawl(command, JOBDIR="job")
    go.set()
    assert (second.code, "is in use" in second.log, "Traceback" in second.log) == (1, True, False)
    assert first.wait().items == [{"n": 1}]


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}])
def test_a_host_that_asks_for_a_long_pause_does_not_hold_up_the_starts_behind_its_own(serve, project, settings):
    held, other = serve(lambda hit: Reply(status=429, headers={"Retry-After": 200})), serve(lambda hit: "<p>x")
    there = f"http://localhost:{other.server_port}"
    starts = f'[SITE + "/p/{{1..400}}", "{there}/p/{{1..20}}"]'
    project.write(held, source(starts)).start(**settings)
    wait_for(lambda: len(other.paths("/p/")) == 20)


@pytest.mark.parametrize("settings", [{}, {"DEPTH_LIMIT": 3}])
def test_a_loop_keeps_nothing_of_pages_that_no_longer_come(serve, project, settings):
    def answer(hit):
        rounds = len(site.paths("/c"))
        return links(*(f"/p/{rounds}{n}" for n in range(10) if rounds <= 3)) if hit.path == "/c" else "<p>x"

    site = serve(answer)
    project.write(site, "from scrapy_beans import Unique" + source(options='revisit=0.5, pipelines=[Unique("n")]'))
    run = project.start(JOBDIR="job", BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.2, **settings)
    wait_for(lambda: len(site.paths("/c")) > 10)
    run.process.terminate()
    assert len(run.wait().items) == 30
    with closing(sqlite3.connect(project.root / "job" / "beans.sqlite3")) as db:
        rows = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("seen", "visits", "owners")]
    assert rows == [1, 0, 0]
