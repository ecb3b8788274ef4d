import asyncio
import datetime as dt
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import pytest
from scrapy.exceptions import DropItem

from scrapy_beans import Bean, Json
from scrapy_beans.pipelines.unique import Unique
from tests.support.project import wait_for
from tests.support.servers import RedisServer
from tests.support.site import Reply

SOURCE = """
from scrapy_beans.pipelines.unique import Unique
class Trouble:
    def process_item(self, item):
        if item.title == "x" and os.path.exists("trouble"):
            os.remove("trouble")
            {trouble}
        return item
class Row(Bean, url="/p/{{n}}", each="li", pipelines=[Unique("title"), Trouble]):
    title: str = Text("b")
    page: str = Text("i")
class S(BeanSpider):
    name, start_urls, beans = "s", [SITE + "/p/1", SITE + "/p/2"], [Row]
    custom_settings = {{"BEANS_LANES": 1}}
"""


def page(hit):
    number = hit.path[-1]
    return "".join(f"<li><b>{title}</b><i>{number}</i></li>" for title in ("x", "x", f"own{number}"))


def rows(*runs):
    return sorted((item["title"], item["page"]) for run in runs for item in run.items)


ONCE_EACH = [("own1", "1"), ("own2", "2"), ("x", "1")]


@pytest.mark.parametrize("frontier", ["memory", "redis"])
def test_repeats_on_one_page_and_on_another_are_dropped(serve, project, tmp_path_factory, request, frontier):
    settings = {"BEANS_FRONTIER": frontier}
    if frontier == "redis":
        server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
        request.addfinalizer(server.kill)
        settings["REDIS_URL"] = server.url
    run = project.write(serve(page), SOURCE.format(trouble="pass")).crawl(**settings)
    assert (rows(run), run.stat("beans/unique/dropped")) == (ONCE_EACH, 3)


@pytest.mark.parametrize("moves", [False, True])
def test_a_page_redone_after_a_kill_keeps_its_item_even_if_now_redirected(serve, project, moves):
    def site(hit):
        if moves and hit.path == "/p/1" and len(project.runs) > 1:
            return Reply(status=302, headers={"Location": "/p/01"})
        return page(hit)

    project.write(serve(site), SOURCE.format(trouble="os._exit(9)"))
    (project.root / "trouble").touch()
    assert project.crawl(JOBDIR="job").code == 9
    assert rows(project.crawl(JOBDIR="job")) == ONCE_EACH


def test_an_item_that_a_pipeline_lost_is_taken_from_the_next_page_that_has_it(serve, project):
    project.write(serve(page), SOURCE.format(trouble="raise OSError"))
    (project.root / "trouble").touch()
    assert rows(project.crawl(JOBDIR="job")) == [("own1", "1"), ("own2", "2"), ("x", "2")]
    assert project.scrapy("beans", "failed", "s", "--retry", "-sJOBDIR=job").wait().code == 0
    assert rows(project.crawl(JOBDIR="job")) == [("own1", "1")]


def test_the_items_that_a_failed_page_delivered_are_not_repeated(serve, project):
    source = SOURCE.format(trouble="raise OSError").replace('title == "x"', 'title == "own1"')
    project.write(serve(page), source)
    (project.root / "trouble").touch()
    assert rows(project.crawl()) == [("own2", "2"), ("x", "1")]


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}])
def test_a_page_that_dropped_an_item_gives_it_when_the_first_copy_is_lost(serve, project, settings):
    def site(hit):
        if hit.path == "/p/2":
            wait_for((project.root / "claimed").exists)
        return page(hit)

    source = SOURCE.format(trouble='open("claimed", "w").close(); await asyncio.sleep(1); raise OSError')
    source = source.replace("def process_item", "async def process_item").replace('LANES": 1', 'LANES": 2')
    project.write(serve(site), "import asyncio" + source)
    (project.root / "trouble").touch()
    run = project.crawl(CONCURRENT_REQUESTS_PER_DOMAIN=2, **settings)
    assert rows(run) == [("own1", "1"), ("own2", "2"), ("x", "2")]


def test_in_a_loop_the_first_page_gives_its_item_each_round(serve, project):
    run = project.write(serve(page), SOURCE.format(trouble="pass")).crawl(BEANS_LOOP=True, CLOSESPIDER_PAGECOUNT=5)
    assert sorted(set(rows(run))) == ONCE_EACH
    assert rows(run).count(("x", "1")) == rows(run).count(("own1", "1")) > 1


def test_a_crawl_can_close_while_a_claim_waits_for_redis(serve, project, tmp_path_factory, request):
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
    request.addfinalizer(server.kill)

    def site(hit):
        server.kill()
        return page(hit)

    project.write(serve(site), SOURCE.format(trouble="pass"))
    run = project.start(BEANS_FRONTIER="redis", REDIS_URL=server.url, CLOSESPIDER_TIMEOUT=1).wait(20)
    assert run.items == []
    assert "what is not acknowledged will be done again" in run.log


class Pair(Bean):
    a: Any = Json("$.a")
    b: Any = Json("$.b")


class Other(Pair):
    pass


NOON = dt.datetime(2020, 1, 1, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("first", "second", "repeats"),
    [
        (Pair(a="x", b=None), Pair(a="x", b=None), True),
        (Pair(a=0, b=None), Pair(a=0, b=None), True),
        (Pair(a=Decimal("10.00"), b=1), Pair(a=Decimal(10), b=1), True),
        (Pair(a=NOON, b=1), Pair(a=NOON.astimezone(dt.timezone(dt.timedelta(hours=2))), b=1), True),
        (Pair(a={"x": 1, "y": 2}, b=1), Pair(a={"y": 2, "x": 1}, b=1), True),
        (Pair(a=Decimal(10), b=1), Pair(a=Decimal(1), b=1), False),
        (Pair(a="ab", b="c"), Pair(a="a", b="bc"), False),
        (Pair(a=None, b=""), Pair(a=None, b=""), False),
        (Pair(a="x", b="y"), Other(a="x", b="y"), False),
    ],
)
def test_what_counts_as_a_repeat(first, second, repeats):
    spider = SimpleNamespace(crawler=SimpleNamespace(stats=SimpleNamespace(inc_value=lambda name: None)))

    async def both():
        steps = [Unique("a", "b").process_item(item, spider) for item in (first, second)]
        return await asyncio.gather(*steps, return_exceptions=True)

    kept, outcome = asyncio.run(both())
    assert kept is first
    assert isinstance(outcome, DropItem) if repeats else outcome is second
