"""What every sink must do, against its real server. Each test has a table of its own."""

import datetime as dt
import enum
import json
import threading
from decimal import Decimal
from importlib import import_module

import pytest

from scrapy_beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.records import record_of
from scrapy_beans.sinks.retrying import SinkAdapter
from scrapy_beans.sinks.specs import read_specs
from tests.support.project import wait_for

TARGETS = ["sqlite", "postgresql", "mariadb", "mongodb", "elasticsearch", "kafka", "http", "redis"]
ODD_TEXT = '🫘 it\'s "x"); -- \\n\n\t%s :a ? $1 {b} é 漢 \u2028 '


class Grade(enum.Enum):
    FINE = "fine"


class Part(Bean):
    label: str = ""
    cost: Decimal | None = None


class Everything(Bean, key="id"):
    id: int = 0
    text: str = ""
    price: Decimal | None = None
    ratio: float | None = None
    sold: bool | None = None
    day: dt.date | None = None
    moment: dt.datetime | None = None
    grade: Grade | None = None
    note: str | None = None
    tags: list[str] | None = None
    part: Part | None = None
    parts: list[Part] | None = None


class Note(Bean, key="id"):
    id: str = ""
    text: str = ""


class Line(Bean):
    text: str = ""


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in TARGETS])
def target(request, tmp_path_factory):
    module = import_module(f"tests.sinks.targets.{request.param}")
    server = module.Server(tmp_path_factory.mktemp(request.param))
    yield server
    server.close()


def adapter_for(url, options):
    (spec,) = read_specs({url: options})
    return SinkAdapter(spec, "s")


@pytest.fixture
def opened(target):
    """Opens the sink, and gives a function that writes one batch and returns the refusals."""
    adapters = []

    def open_sink(name, bean):
        adapter = adapter_for(target.url, target.options)
        adapters.append(adapter)
        adapter.open({name: bean})

        def write(*items):
            refused = {}
            adapter.write([record_of(item, name) for item in items], refused)
            return refused

        return write

    yield open_sink
    for adapter in adapters:
        adapter.close()


def pairs(target, name):
    return [(row["id"], row["text"]) for row in target.read(name)]


def test_every_value_comes_back_exactly(target, opened):
    full = Everything(
        id=2**63 - 1,
        text=ODD_TEXT,
        price=Decimal("12345678901234567890.123456789"),
        ratio=0.1234567890123456,
        sold=False,
        day=dt.date(2024, 2, 29),
        moment=dt.datetime(2024, 2, 29, 23, 59, 58, 123456, dt.UTC),
        grade=Grade.FINE,
        tags=["a", "🫘"],
        part=Part(label="lid", cost=Decimal("0.10")),
        parts=[Part(label="cup")],
    )
    assert opened("exact", Everything)(full, Everything(id=2**53 + 1)) == {}
    bare, stored = sorted(target.read("exact"), key=lambda row: row["id"])
    assert stored == {
        "id": 9223372036854775807,
        "text": ODD_TEXT,
        "price": "12345678901234567890.123456789",
        "ratio": 0.1234567890123456,
        "sold": False,
        "day": "2024-02-29",
        "moment": "2024-02-29T23:59:58.123456+00:00",
        "grade": "fine",
        "note": None,
        "tags": ["a", "🫘"],
        "part": {"label": "lid", "cost": "0.10"},
        "parts": [{"label": "cup", "cost": None}],
    }
    assert bare == dict.fromkeys(stored) | {"id": 9007199254740993, "text": ""}


def test_a_later_run_replaces_by_key(target, opened):
    assert opened("again", Note)(Note(id="a", text="old"), Note(id="b", text="kept")) == {}
    assert opened("again", Note)(Note(id="a", text="new")) == {}
    assert sorted(pairs(target, "again")) == [("a", "new"), *[("a", "old")] * (not target.upserts), ("b", "kept")]


def test_the_last_of_one_key_in_a_batch_wins(target, opened):
    assert opened("twice", Note)(Note(id="a", text="first"), Note(id="a", text="last")) == {}
    assert pairs(target, "twice") == [*[("a", "first")] * (not target.upserts), ("a", "last")]


def test_keys_that_differ_only_in_case_or_accent_stay_apart(target, opened):
    assert opened("alike", Note)(Note(id="e"), Note(id="E"), Note(id="é")) == {}
    assert sorted(pairs(target, "alike")) == [("E", ""), ("e", ""), ("é", "")]


def test_equal_items_without_a_key_are_all_kept(target, opened):
    assert opened("keyless", Line)(Line(text="x"), Line(text="x")) == {}
    assert target.read("keyless") == [{"text": "x"}, {"text": "x"}]


def test_a_refused_item_spoils_nothing(target, opened):
    write = opened("refusing", Note)
    bad = Note(id="bad", text=target.refusable("refusing"))
    refused = write(Note(id="a", text="1"), Note(id="b", text="2"), bad, Note(id="c", text="3"))
    assert list(refused) == [2]
    assert refused[2].strip()
    assert write(Note(id="d", text="4")) == {}
    assert sorted(pairs(target, "refusing")) == [("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]


def test_a_bad_url_is_refused_with_its_password_hidden(target, caplog):
    adapter = adapter_for(target.bad_url, target.options)
    with pytest.raises(SettingsError, match="Cannot open the sink") as refusal:
        adapter.open({"unopened": Note})
    adapter.close()
    assert "hunter2" not in str(refusal.value) + caplog.text


def test_an_outage_in_mid_crawl_loses_nothing(target, serve, project):
    source = """
    class Crawled(Bean, url="/p/{id}", key="id"):
        id: str = Param()
        text: str = Text("h1")
    class S(BeanSpider):
        name = "s"
        start_urls = [f"{SITE}/p/{n}" for n in range(12)]
        beans = [Crawled]
    """
    is_down = threading.Event()

    def answer(hit):
        if int(hit.path.removeprefix("/p/")) >= 4:
            is_down.wait(50)
        return f"<h1>{hit.path}</h1>"

    site = serve(answer)
    run = project.write(site, source).start(
        BEANS_SINKS=json.dumps({target.url: target.options}), BEANS_LANES=2, JOBDIR="job"
    )
    # A lane is free for the sixth page only once the first four are committed.
    wait_for(lambda: len(site.hits) >= 6 or run.code is not None)
    with target.outage():
        is_down.set()
        wait_for(lambda: "cannot be written" in run.log or run.code is not None, 50)
    assert run.wait().code == 0, run.log
    assert (run.stat("beans/sinks/written"), run.stat("beans/sinks/rejected")) == (12, 0), run.log
    assert run.stat("beans/sinks/outages") >= 1
    stored = pairs(target, "crawled")
    assert sorted(stored if target.upserts else set(stored)) == sorted((str(n), f"/p/{n}") for n in range(12))


def test_a_duration_is_stored_as_iso_8601_and_serves_as_a_key(target, opened):
    class Timer(Bean, key="id"):
        id: dt.timedelta | None = None
        text: str = ""

    assert opened("timers", Timer)(Timer(id=dt.timedelta(minutes=90, microseconds=1), text="a")) == {}
    assert pairs(target, "timers") == [("PT1H30M0.000001S", "a")]
