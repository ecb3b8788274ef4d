"""Changes of the rules, or of a sink's tables, that a running crawl must not simply accept."""

import os
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from tests.support.project import wait_for

PAGE = "beans:\n  Page:\n    url: /p/{n}\n    fields:\n      price: {text: b}\n"
GIFT = "  Gift:\n    url: /g/{n}\n    fields:\n      price: {text: b}\n"


def sql(project, statement):
    with closing(sqlite3.connect(project.root / "i.db", timeout=10, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def held(serve, project):
    """A crawl into SQLite, whose 20 pages are answered once `go` is set."""
    go = threading.Event()
    site = serve(lambda hit: go.wait(30) and "<b>12</b>")
    rules = project.write(site, "").root / "s.yaml"
    rules.write_text(f'start_urls: ["{site.url}/p/{{1..20}}"]\nsinks: ["sqlite:///i.db"]\n{PAGE}')
    run = project.start(("beans", "run", "s.yaml"), CONCURRENT_REQUESTS=1)
    wait_for(lambda: site.hits)
    yield run, rules, go
    go.set()


def test_an_edit_that_a_sink_cannot_take_is_refused_and_a_later_one_is_taken(project, held):
    run, rules, go = held
    text = rules.read_text()
    rules.write_text(text.replace("text: b", "text: b, type: int"))
    wait_for(lambda: "The old rules stay" in run.log)
    assert "s.yaml: a sink cannot take this change" in run.log
    assert "the column 'price'" in run.log
    rules.write_text(text + "      cents: {text: b, type: int}\n")
    wait_for(lambda: "Reloaded" in run.log)
    go.set()
    assert run.wait().code == 0, run.log
    assert sql(project, "select price, count(*), max(cents) from page group by price") == [("12", 20, 12)]


def test_a_table_that_cannot_be_mended_stops_the_crawl_and_is_named(project, held):
    run, _, go = held
    sql(project, "alter table page rename to old")
    sql(project, "create view page as select * from old")
    go.set()
    assert run.wait(20).code == 1
    assert "cannot modify page because it is a view" in run.log.splitlines()[-1]


@pytest.mark.parametrize(
    ("rules", "age", "price"),
    [
        pytest.param(PAGE + GIFT, 200, "first", id="saved-earlier"),
        pytest.param(PAGE, 50, "first", id="copied-later-and-lacks-a-bean"),
        pytest.param(PAGE + GIFT, 50, "second", id="saved-later"),
        pytest.param(PAGE, 0, "second", id="saved-during-the-crawl"),
    ],
)
def test_a_joining_worker_replaces_the_rules_only_with_a_newer_file(serve, project, redis_server, rules, age, price):
    site = serve(lambda hit: "<b>first</b><i>second</i>")
    project.write(site, "", f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {redis_server.url!r}")

    def start(folder, text, age):
        path = project.root / folder / "s.yaml"
        path.parent.mkdir()
        path.write_text(f'start_urls: ["{site.url}/p/{{1..4}}"]\n{text}')
        os.utime(path, (time.time() - age,) * 2)
        run = project.start(("beans", "run", str(path)), BEANS_LOOP=1, BEANS_LOOP_INTERVAL=0.1)
        return run, lambda: run.feed.exists() and run.feed.read_text().count("\n")

    first, count = start("a", PAGE + GIFT, 100)
    wait_for(lambda: count() > 4)
    first.process.terminate()
    first.wait()
    second, count = start("b", rules.replace("text: b", "text: i"), age)
    wait_for(count)
    second.process.terminate()
    assert {item["price"] for item in second.wait().items} == {price}
