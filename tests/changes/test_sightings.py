"""When one more sight of an item is a change."""

import datetime as dt
import json
import random
from decimal import Decimal
from typing import Any

import pytest

from scrapy_beans import Ajax, Bean, Custom, Header, StoredFile, Text
from scrapy_beans.changes.known import KnownItem, item_id
from scrapy_beans.changes.sightings import Sighting, judge
from scrapy_beans.sinks.records import record_of

NOON = dt.datetime(2026, 3, 1, 12, tzinfo=dt.UTC)
DAY = dt.timedelta(days=1)


class Part(Bean):
    price: Decimal = Text("b")


class Thing(Bean, key="sku"):
    sku: str = Text("h1", default="k")
    value: Any = Text("b", default=None)
    own: Any = Custom(len, default=None)
    sent: Any = Header("Date", default=None)
    request_id: Any = Ajax("/api", Header("X-Request-Id"), default=None)
    modified: Any = Header("Last-Modified", default=None)


class Entry:
    stored = None

    def see(self, day, source="", **values):
        """The line that is logged, if one is."""
        item = Thing(**values)
        record = record_of(item, "Thing")
        seen = Sighting(item_id(record), item, record, "page", source, int((NOON + day * DAY).timestamp()))
        update, _ = judge(seen, self.stored, 1 if source else day + 1)
        self.stored = update.entry
        return json.loads(update.line.encode()) if update.change else None


def is_change(old, new, field="value"):
    entry = Entry()
    entry.see(0, **{field: old})
    return entry.see(1, **{field: new}) is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Decimal("9.0"), Decimal("9.00")),
        (9, Decimal("9.0")),
        (float("nan"), float("nan")),
        (NOON, NOON.astimezone(dt.timezone(dt.timedelta(hours=2)))),
        ({Decimal("1.0"), Decimal(2)}, {Decimal("2.0"), Decimal(1)}),
        ({"a": Decimal("1.0"), "b": 2}, {"b": 2, "a": Decimal(1)}),
        ([Part(price=Decimal("1.0"))], [Part(price=Decimal(1))]),
        ([{"price": "1", "removed": 2}], [Part(price=Decimal(1))]),
        (StoredFile("/a?sign=1", "1.jpg", "abc"), StoredFile("/a?sign=2", "2.jpg", "abc")),
    ],
)
def test_equal_values_are_no_change(old, new):
    assert not is_change(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("9.0", "9.00"),
        (Decimal(0), None),
        (None, Decimal(0)),
        (None, []),
        (Decimal("1." + "0" * 40 + "1"), Decimal(1)),
        (NOON, NOON + DAY),
        (NOON.date(), NOON.date() + DAY),
        ([1, 2], [2, 1]),
        ([1], [1, 1]),
        ({1, 2}, {1, 3}),
        ({"a": 1}, {"a": 1, "b": 2}),
        ([Part(price=Decimal(1))], [Part(price=Decimal(2))]),
        (StoredFile("/a", "a.jpg", "abc"), StoredFile("/a", "a.jpg", "def")),
    ],
)
def test_other_values_are_a_change(old, new):
    assert is_change(old, new)


@pytest.mark.parametrize("spell", [lambda time: time, dt.datetime.date, dt.datetime.timestamp, dt.datetime.isoformat])
def test_the_time_of_the_run_is_no_change_but_another_time_is(spell):
    assert not is_change(spell(NOON), spell(NOON + DAY), "own")
    assert is_change(spell(NOON - 9 * DAY), spell(NOON + DAY), "own")


def test_headers_count_unless_they_tell_of_the_delivery():
    assert not is_change("Mon", "Tue", "sent")
    assert not is_change("a", "b", "request_id")
    assert not is_change(NOON, NOON + DAY, "modified")
    assert is_change(NOON - 9 * DAY, NOON - DAY, "modified")


@pytest.mark.parametrize("is_endless", [False, True])
def test_several_values_for_one_key_settle_in_any_order(is_endless):
    entry, chance = Entry(), random.Random(1)
    days = [
        [entry.see(day, f"page {value}" * is_endless, value=value) for value in chance.sample("abc", 3)]
        for day in range(30)
    ]
    assert not any(line for day in days[1:] for line in day)
    assert entry.see(30, "page a" * is_endless, value="d")["item"]["value"] == "d"


def test_in_a_loop_an_old_value_is_logged_once_the_newer_one_has_stopped_coming():
    entry = Entry()
    entry.see(0, "page 1", value="a")
    entry.see(1, "page 2", value="b")
    assert [line["before"] for day in range(2, 9) if (line := entry.see(day, "page 1", value="a"))] == [{"value": "b"}]


@pytest.mark.parametrize("value", ["a", "é\ud800", ', {}, {"sku": "k"}]', {"a": {}, "b": [{}, {"sku": "k"}]}])
@pytest.mark.parametrize("source", ["", "page 1"])
def test_an_unchanged_item_gets_the_entry_that_a_full_comparison_gives(value, source):
    item = Thing(value=value)
    record = record_of(item, "Thing")
    first, _ = judge(Sighting(item_id(record), item, record, "old", source, 1), None, 1)
    respelled = json.dumps(json.loads(first.entry), separators=(",", ":"))
    again = Sighting(item_id(record), item, record, "new", source, 2)
    for crawl in (0, 1, 2, 10):
        quick, full = (judge(again, stored, crawl)[0] for stored in (first.entry, respelled))
        assert quick._replace(expected=None) == full._replace(expected=None)
        known = KnownItem.of(quick.id, quick.entry)
        assert (known.crawl, known.page, known.elsewhere, known.time) == (max(crawl, 1), "new", crawl == 1, 2)
        assert (known.bean, known.key, known.data["value"], quick.change) == ("Thing", {"sku": "k"}, value, None)


def test_any_text_makes_one_line_of_utf8():
    text = "é\u2028\x85\n\ud800"
    assert Entry().see(0, value=text)["item"]["value"] == text


def test_the_two_halves_of_an_emoji_are_no_change_though_json_joins_them():
    entry, halves = Entry(), "\ud83c" + "\udf75"
    entry.see(0, value=halves, modified="a")
    assert entry.see(0, value=halves, modified="a") is None
    assert entry.see(1, value=halves, modified="b")["before"] == {"modified": "a"}


@pytest.mark.parametrize(
    ("old", "new"), [(Decimal(1), Decimal(2)), (1.5, 2.5), (NOON, NOON + DAY), ({1}, {2}), ([1], [2])]
)
def test_a_change_is_found_though_the_old_value_was_put_back_after_the_snapshot(old, new):
    entry, item = Entry(), Thing(value=[new])
    entry.see(0, value=[old])
    record = record_of(item, "Thing")
    item.value[0] = old
    assert judge(Sighting(item_id(record), item, record, "page", "", 0), entry.stored, 2)[0].change == "changed"
