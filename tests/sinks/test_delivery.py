"""The delivery rule in real crawls, with a sink of the project's own that fails on request."""

import json

import pytest

from tests.support.project import meddling, wait_for
from tests.support.s3 import BUCKET, s3_server

SOURCE = """
import logging, threading
from pathlib import Path
from scrapy_beans.errors import Rejected
from scrapy_beans.sinks.sink import Sink

def note(*event):
    with open("events", "a") as file:
        print(json.dumps(event), file=file)

class Notebook(Sink):
    options = {"refuse": [], "spider": None}
    def open(self, beans):
        logging.getLogger("client").warning("connecting to %s", self.url)
        if Path("locked").exists():
            raise OSError(f"no entry to {self.url}")
        note("open", self.options["spider"], sorted(beans))
    def write(self, batch):
        assert threading.current_thread() is not threading.main_thread()
        if Path("down").exists():
            raise OSError("hunter2 is unreachable")
        if any(record.data["id"] in self.options["refuse"] for record in batch):
            raise Rejected("not that one")
        note("write", [[record.name, record.data["id"]] for record in batch])
    def close(self):
        note("close")

class ShopItem(Bean, url="/p/{id}", key="id"):
    id: int = Param()
class Heading(Bean, url="/p/{id}"):
    id: str = Text("h1")
class S(BeanSpider):
    name = "s"
    start_urls = [f"{SITE}/p/{n}" for n in range(int(os.environ.get("PAGES", 6)))]
    beans = [ShopItem, Heading]
"""
URL = "notebook://me:hunter2@shelf"
ALL = [["shop_item", n] for n in range(6)]


@pytest.fixture
def site(serve, project):
    site = serve(lambda hit: "<h1>h</h1>")
    project.write(site, SOURCE)
    return site


def sinks(**options):
    return json.dumps({URL: {"sink": "spiders.Notebook", "beans": ["ShopItem"], **options}})


def events(project, kind):
    path = project.root / "events"
    return [rest for name, *rest in map(json.loads, path.read_text().splitlines()) if name == kind]


def written(project):
    return sorted(row for (batch,) in events(project, "write") for row in batch)


def set_aside(project):
    files = project.root.glob(".scrapy/beans/s/set-aside/*.jsonl")
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.mark.parametrize(
    "settings", [{}, {"JOBDIR": "job"}, {"JOBDIR": "job", "SCHEDULER": "scrapy.core.scheduler.Scheduler"}], ids=str
)
def test_no_page_waits_for_the_batch_delay(site, project, settings):
    run = project.crawl(BEANS_SINKS=sinks(batch_delay=3600), BEANS_LANES=1, CONCURRENT_ITEMS=1, **settings)
    assert written(project) == ALL, run.log
    assert (events(project, "open"), events(project, "close")) == ([["s", ["shop_item"]]], [[]])
    assert "connecting to notebook://me:***@shelf" in run.log
    assert "hunter2" not in run.log
    assert "ERROR" not in run.log


def test_a_rejected_item_is_set_aside_with_its_reason(site, project):
    run = project.crawl(("beans", "run", "s"), BEANS_SINKS=sinks(refuse=[3]))
    assert (run.code, run.stat("beans/sinks/written"), run.stat("beans/sinks/rejected")) == (0, 5, 1)
    assert written(project) == ALL[:3] + ALL[4:]
    (line,) = set_aside(project)
    assert line.pop("time")
    assert line == {
        "version": 1,
        "sink": "notebook://me:***@shelf",
        "kind": "rejected",
        "reason": "not that one",
        "bean": "ShopItem",
        "name": "shop_item",
        "item": {"id": 3},
    }
    assert "rejected 1 of 6 items" in run.log


def test_a_sink_that_rejects_most_items_fails_the_run(site, project):
    run = project.crawl(("beans", "run", "s"), BEANS_SINKS=sinks(refuse=[0, 1, 2, 3]))
    assert run.code == 1
    assert "'finish_reason': 'beans_sink_rejected'" in run.log


def test_rejections_fail_a_run_that_something_else_ended(site, project):
    project.env["PAGES"] = "40"
    run = project.crawl(("beans", "run", "s"), BEANS_SINKS=sinks(refuse=list(range(40))), CLOSESPIDER_ITEMCOUNT=2)
    assert "'finish_reason': 'closespider_itemcount'" in run.log
    assert run.code == 1
    assert "a sink rejected most of a bean's items (ShopItem in notebook://me:***@shelf)" in run.log


def test_a_bean_that_is_written_does_not_hide_one_that_is_rejected(site, project):
    run = project.crawl(("beans", "run", "s"), BEANS_SINKS=sinks(beans=None, refuse=[0, 1, 2, 3]))
    assert (run.code, run.stat("beans/sinks/written"), run.stat("beans/sinks/rejected")) == (1, 8, 4)
    assert "rejected most items of ShopItem." in run.log


@pytest.mark.parametrize(
    ("error", "code", "outages", "kept"), [("SettingsError", 1, False, True), ("OSError", 0, True, False)]
)
def test_a_late_bean_stops_the_crawl_only_if_the_sink_cannot_ever_take_it(site, project, error, code, outages, kept):
    source = f"""
from scrapy_beans import SettingsError
class Extra(Bean):
    id: int = 0
class Change:
    def process_item(self, item):
        return Extra()
class Picky(Notebook):
    errors = [{error}("its table does not fit")]
    def open(self, beans):
        if "extra" in beans and self.errors:
            raise self.errors.pop()
"""
    project.write(site, SOURCE + source, 'ITEM_PIPELINES = {"spiders.Change": 1}')
    run = project.crawl(("beans", "run", "s"), BEANS_SINKS=sinks(beans=None, sink="spiders.Picky"))
    assert (run.code, "its items wait" in run.log, len(set_aside(project))) == (code, outages, 12 * kept)
    assert "its table does not fit" in run.log


def test_a_rejection_that_cannot_be_saved_is_not_acknowledged(site, project):
    (project.root / ".scrapy/beans/s").mkdir(parents=True)
    (project.root / ".scrapy/beans/s/set-aside").touch()
    assert "beans_storage_error" in project.crawl(BEANS_SINKS=sinks(refuse=[3]), JOBDIR="job").log
    project.crawl(BEANS_SINKS=sinks(), JOBDIR="job")
    assert {id for _, id in written(project)} == set(range(6))


def test_a_sink_that_cannot_open_stops_the_crawl_before_it_begins(site, project):
    (project.root / "locked").touch()
    run = project.crawl(BEANS_SINKS=sinks(), JOBDIR="job")
    assert (run.code, site.hits, events(project, "close")) == (1, [], [[]])
    assert "Cannot open the sink notebook://me:***@shelf: OSError: no entry to notebook://me:***@shelf" in run.log
    assert "hunter2" not in run.log
    assert list(project.root.glob("job/**/*.*")) == []


def in_outage(project, options=None, **settings):
    (project.root / "down").touch()
    run = project.start(BEANS_SINKS=sinks(**options or {}), **settings)
    wait_for(lambda: "cannot be written" in run.log)
    return run


def test_an_outage_holds_the_crawl_back_and_is_logged_once(site, project):
    project.env["PAGES"] = "40"
    run = in_outage(project, {"batch_size": 1}, BEANS_LANES=2)
    wait_for(lambda: len(site.hits) >= 5)
    with pytest.raises(AssertionError):
        wait_for(lambda: len(site.hits) > 8, 0.7)
    (project.root / "down").unlink()
    assert run.wait().log.count("cannot be written") == 1
    assert written(project) == [["shop_item", n] for n in range(40)]
    assert "hunter2" not in run.log


def test_stopping_in_an_outage_saves_what_a_memory_frontier_would_lose(site, project):
    run = in_outage(project)
    wait_for(lambda: len(site.hits) == 6)
    run.process.terminate()
    assert run.wait(20).stat("beans/sinks/undelivered") == 6
    assert sorted((line["kind"], line["item"]["id"]) for line in set_aside(project)) == [
        ("undelivered", n) for n in range(6)
    ]


def test_stopping_in_an_outage_leaves_a_durable_frontier_to_resume(site, project):
    run = in_outage(project, JOBDIR="job")
    run.process.terminate()
    assert "Traceback" not in run.wait(20).log
    (project.root / "down").unlink()
    project.crawl(BEANS_SINKS=sinks(), JOBDIR="job")
    assert (written(project), set_aside(project)) == (ALL, [])


def test_an_outage_past_its_limit_ends_the_crawl_in_a_fault(site, project):
    run = in_outage(project, {"outage_limit": 0.2}, command=("beans", "run", "s"))
    assert (run.wait().code, len(set_aside(project))) == (1, 6)
    assert "'finish_reason': 'beans_storage_error'" in run.log


def test_new_beans_reopen_the_sink_and_a_dict_goes_under_its_bean(site, project):
    source = """
class Extra(Bean, key="id"):
    id: int | None = None
class Change:
    def process_item(self, item):
        return {"id": 9} if isinstance(item, Heading) else Extra(id=item.id or None)
"""
    run = project.write(site, SOURCE + source, 'ITEM_PIPELINES = {"spiders.Change": 1}').crawl(
        BEANS_SINKS=sinks(beans=None)
    )
    assert events(project, "open") == [["s", ["heading", "shop_item"]], ["s", ["extra", "heading", "shop_item"]]]
    assert [each for each in written(project) if each[0] == "extra"] == [["extra", n] for n in range(1, 6)]
    assert [line["reason"] for line in set_aside(project)] == ["Its key (id) has no value."]
    assert run.stat("beans/sinks/written") == 11


@pytest.mark.parametrize("frontier", ["memory", "redis"])
def test_a_sink_gets_an_item_as_it_left_the_pipelines(site, project, redis_server, frontier):
    extension, settings = meddling("item.id = -1")
    project.write(site, SOURCE + extension, settings)
    project.crawl(BEANS_SINKS=sinks(), BEANS_FRONTIER=frontier, REDIS_URL=redis_server.url)
    assert written(project) == ALL


def test_only_a_redis_worker_that_crawls_opens_a_sink(site, project, redis_server):
    settings = {"BEANS_SINKS": sinks(), "BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url}
    (project.root / "locked").touch()
    assert (project.crawl(**settings).code, site.hits) == (1, [])
    (project.root / "locked").unlink()
    project.crawl(**settings)
    assert "came late" in project.crawl(**settings).log
    assert (written(project), len(events(project, "open"))) == (ALL, 1)


def test_a_dry_run_touches_no_sink(site, project):
    trial = project.scrapy("beans", "try", f"{site.url}/p/1", "-s", f"BEANS_SINKS={sinks()}").wait()
    assert trial.code == 0, trial.log
    assert not (project.root / "events").exists()


def test_each_bean_has_a_feed_of_its_own_on_s3(site, project, tmp_path):
    feeds = {
        f"s3://{BUCKET}/{bean}.jsonl": {"format": "jsonlines", "item_classes": [f"spiders.{bean}"]}
        for bean in ("ShopItem", "Heading")
    }
    with s3_server(tmp_path / "s3") as s3:
        settings = "".join(f"{name} = {value!r}\n" for name, value in {"FEEDS": feeds, **s3.settings}.items())
        project.write(site, SOURCE, settings).scrapy("crawl", "s").wait()
        assert sorted(json.loads(line)["id"] for line in s3.read("ShopItem.jsonl").splitlines()) == list(range(6))
        assert s3.read("Heading.jsonl") == b'{"id": "h"}\n' * 6
