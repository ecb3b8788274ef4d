import datetime as dt
import importlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy as sa

from scrapy_beans import Bean
from scrapy_beans.errors import Rejected, SettingsError
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.sinks.records import record_of
from scrapy_beans.sinks.sink import Record
from scrapy_beans.sinks.sql import SqlSink


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "mariadb"])
def db(request, tmp_path_factory):
    module = importlib.import_module(f"tests.sinks.targets.{request.param}")
    with closing(module.Server(tmp_path_factory.mktemp("sql"))) as server:
        server.kind = request.param
        yield server


def bean(key=(), **types):
    options = {"key": key} if key else {}
    return type("Thing", (Bean,), {"__annotations__": types, **dict.fromkeys(types)}, **options)


def store(url, name, kind, *items, **options):
    with closing(SqlSink(url, options)) as sink:
        sink.open({name: kind})
        return sink.write([record_of(kind(**item), name) for item in items])


Review = bean(stars=int, text=str)


def test_values_come_back_exactly(db):
    item = {
        "select": "é😀 %s ?'\\ ",
        "id": 2**63 - 1,
        "price": Decimal("12345678901234567890.123456789012345678901"),
        "ratio": 0.1 + 0.2,
        "sold": True,
        "day": dt.date(2024, 2, 29),
        "aware": dt.datetime.fromisoformat("2024-01-02T03:04:05.000006+05:30"),
        "naive": dt.datetime.fromisoformat("2024-01-02T03:04:05"),
        "opens": dt.time(9, tzinfo=dt.UTC),
        "tags": [10**30, "é"],
        "review": Review(stars=5, text="ok"),
    }
    assert store(db.url, "order", bean(**{name: type(value) for name, value in item.items()}), item, {}) == {}
    assert db.read("order") == [json_data(item), dict.fromkeys(item)]


@pytest.mark.parametrize(
    ("name", "value", "refusers"),
    [
        ("long", 2**63, "sqlite postgresql mariadb"),
        ("fine", Decimal("0." + "1" * 31), "mariadb"),
        ("tiny", Decimal("1e-40"), "mariadb"),
        ("wide", Decimal("1" * 36), "mariadb"),
        ("nul", "a\0b", "postgresql"),
        ("surrogate", "\ud83d", "sqlite postgresql mariadb"),
    ],
    ids=range(6),
)
def test_a_value_is_exact_or_refuses_only_its_item(db, name, value, refusers):
    refused = store(db.url, name, bean(v=type(value)), {"v": value}, {})
    kept = [] if db.kind in refusers else [{"v": json_data(value)}]
    assert db.read(name) == [*kept, {"v": None}]
    assert [why.split(":")[0] for why in refused.values()] == ([] if kept else [f"{name}.v"])


def test_a_value_of_another_type_is_not_coerced(db):
    refused = store(db.url, "mixed", bean(n=int, x=float), {"n": 1.5}, {"x": 2**53 + 1}, {"n": "007"}, {"x": 2})
    assert (list(refused), db.read("mixed")) == ([0, 1, 2], [{"n": None, "x": 2.0}])


def test_keys_are_compared_exactly_and_the_last_item_wins(db):
    kind = bean(key=("a", "b"), a=str, b=str, n=int)
    texts = ["a", "A", "a ", "á", "", None, "None", "x" * 9000, "x" * 9001]
    keys = [(text, None) for text in texts] + [("a,b", "c"), ("a", "b,c")]
    for rounds in ([1], [2, 3]):
        assert store(db.url, "keyed", kind, *({"a": a, "b": b, "n": n} for n in rounds for a, b in keys)) == {}
    assert sorted(db.sql("select a, b, n from keyed"), key=str) == sorted(((*key, 3) for key in keys), key=str)


def test_equal_keys_make_one_row_however_they_are_spelled(db):
    prices = [Decimal(text) for text in ("1.50", "1.5", "15")]
    times = [dt.datetime.fromisoformat(f"2024-01-02T{text}") for text in ("12:00+00:00", "13:00+01:00", "12:00+01:00")]
    items = [{"price": price, "at": at, "n": n} for n, (price, at) in enumerate(zip(prices, times, strict=True))]
    for name, keys in {"by_price": ["price"], "by_time": ["at"], "by_both": [("price", "at"), ("at", "price")]}.items():
        for key in keys:
            assert store(db.url, name, bean(key=key, price=Decimal, at=dt.datetime, n=int), *items) == {}
        assert db.sql(f"select n from {name} order by 1") == [(1,), (2,)]


def test_a_number_and_its_text_are_two_keys(db):
    store(db.url, "either", bean(key="k", k=int | str), {"k": 1}, {"k": "1"})
    assert db.sql("select count(*) from either") == [(2,)]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_odd_values_survive_a_batch_in_one_statement(db):
    floats = [-0.0, 5e-324, 1.7976931348623157e308, float("inf"), float("-inf"), float("nan")]
    texts = ["", "null", "NULL", '{"a"}', "\\u0000", "\n\x01\u2028"]
    store(db.url, "odd", bean(x=float, cells=str), *({"x": x, "cells": t} for x, t in zip(floats, texts, strict=True)))
    assert repr(db.sql("select x, cells from odd")) == repr(list(zip(floats, texts, strict=True)))


def test_a_misspelt_table_in_children_is_refused_and_another_is_warned_of(tmp_path, caplog):
    url, kind = f"sqlite:///{tmp_path}/items.db", bean(tags=list[str])
    for entry, meant in [("dce.tags", "doc.tags"), ("DOC.tags", "doc.tags"), ("Thnig.tags", "Thing.tags")]:
        with pytest.raises(SettingsError, match=f"Write '{meant}'"):
            store(url, "doc", kind, children=[entry])
    assert store(url, "doc", kind, {"tags": ["a"]}, children=["product.tags", "dock.ships"]) == {}
    assert [message.split("'")[1] for message in caplog.messages] == ["dock.ships", "product.tags"]


def test_long_and_reserved_names_get_columns(db):
    item = {"é" * 70 + "a": 1, "é" * 70 + "b": 2, "xmin": 3}
    name = "t%" + "t" * 70
    for _ in range(2):
        store(db.url, name, bean(key="xmin", **dict.fromkeys(item, int)), item)
    [table] = [each for each in sa.inspect(db.engine).get_table_names() if each.startswith("t%")]
    assert [row[1:] for row in db.sql(f"select * from {db.quote(table)}")] == [(1, 2, 3)]


def test_a_child_table_is_replaced_whole(db):
    kind, children = bean(key="sku", sku=str, reviews=list[Review], tags=list[str]), ["shop.reviews", "Thing.tags"]
    one, two = Review(stars=1, text="bad"), Review(stars=2, text="poor")
    store(
        db.url, "shop", kind, *({"sku": sku, "reviews": [one, two], "tags": [sku]} for sku in "ab"), children=children
    )
    store(db.url, "shop", kind, {"sku": "a", "reviews": [one] * 3}, {"sku": "a", "reviews": [two]}, children=children)
    joined = "select sku, _position, stars from shop join shop_reviews on _parent = _key order by 1, 2"
    assert db.sql(joined) == [("a", 0, 2), ("b", 0, 1), ("b", 1, 2)]
    assert db.sql("select value from shop_tags") == [("b",)]


def test_a_field_may_go_back_from_a_child_table_to_json(db):
    kind = bean(tags=list[str])
    store(db.url, "back", kind, {"tags": ["a"]}, children=["back.tags"])
    assert list(store(db.url, "back", kind, {"tags": ["b"]}, {"tags": [10**5000]})) == [1]
    assert sorted(db.read("back"), key=str) == [{"tags": None}, {"tags": ["b"]}]
    assert db.sql("select value from back_tags") == [("a",)]


def test_a_new_field_adds_a_column_and_a_removed_one_stays(db):
    store(db.url, "grown", bean(key="k", k=int, old=str), {"k": 1, "old": "x"})
    store(db.url, "grown", bean(key="k", k=int, new=int), {"k": 1, "new": 2})
    assert db.read("grown") == [{"k": 1, "old": "x", "new": 2}]


def test_an_incompatible_change_is_refused_before_anything_is_altered(db):
    store(db.url, "fixed", bean(key="k", k=int, v=str), {"k": 1, "v": "x"})
    for changed, fault in [
        (bean(key="k", k=int, new=int, v=int), "holds text values"),
        (bean(key="k", k=int, v=Decimal), "holds text values"),
        (bean(key="v", k=int, v=str), "its key is"),
        (bean(k=int, v=str), "its key is"),
    ]:
        with closing(SqlSink(db.url, {})) as sink, pytest.raises(SettingsError, match=fault):
            sink.open({"untouched": Review, "fixed": changed})
    assert not sa.inspect(db.engine).has_table("untouched")
    assert [row[1:] for row in db.sql("select * from fixed")] == [(1, "x")]


def test_a_users_table_is_used_if_it_fits(db):
    db.sql("create table mine (sku varchar(5) not null unique, n integer, price numeric(6, 2), note text)")
    db.sql("insert into mine values ('a', 0, null, 'kept')")
    kind = bean(key="sku", sku=str, n=int)
    assert list(store(db.url, "mine", kind, {"sku": "a", "n": 1}, {"n": 2})) == [1]
    assert db.sql("select sku, n, note from mine") == [("a", 1, "kept")]
    priced = bean(key="sku", sku=str, price=Decimal)
    if db.kind == "sqlite":
        with pytest.raises(SettingsError, match="is NUMERIC"):
            store(db.url, "mine", priced)
    else:
        items = [{"sku": "a", "price": Decimal(price)} for price in ("1.230", "1.234")]
        assert list(store(db.url, "mine", priced, *items, {"sku": "abcde "})) == [1, 2]
    if db.kind == "mariadb":
        with pytest.raises(Rejected, match="another key"):
            store(db.url, "mine", kind, {"sku": "A", "n": 9})
        assert list(store(db.url, "huge", Review, {"text": "'" * 9_000_000})) == [0]


def test_a_users_table_that_cannot_work_is_refused(db):
    db.sql("create table unfit (sku text, needed integer not null)")
    with pytest.raises(SettingsError, match="unique index on exactly"):
        store(db.url, "unfit", bean(key="sku", sku=str, needed=int))
    with pytest.raises(SettingsError, match="NOT NULL column 'needed'"):
        store(db.url, "unfit", bean(sku=str))


def test_a_constraint_rejects_the_batch(db):
    with closing(SqlSink(db.url, {})) as sink:
        sink.open({"checked": Review})
        batch = [Record(Review, "checked", {"text": text}, None) for text in ("ok", db.refusable("checked"))]
        with pytest.raises(Rejected):
            sink.write(batch)
        assert db.read("checked") == []


def test_workers_may_open_at_once(db):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store(db.url, "shared", Review, {"stars": n}), range(4)))
    assert db.sql("select stars from shared order by 1") == [(0,), (1,), (2,), (3,)]


def test_a_stored_database_of_version_1_is_continued_and_a_newer_one_refused(tmp_path):
    url, kind = f"sqlite:///{tmp_path}/old.db", bean(key="sku", sku=str, price=Decimal, reviews=list[Review])
    with closing(sqlite3.connect(tmp_path / "old.db", isolation_level=None)) as old:
        old.executescript(Path(__file__).with_name("layout_1.sql").read_text())
        item = {"sku": "a", "price": Decimal("2.50"), "reviews": [Review(stars=1)]}
        store(url, "product", kind, item, children=["product.reviews"])
        joined = "select sku, price, stars from product join product_reviews on _parent = _key order by 1"
        assert old.execute(joined).fetchall() == [("a", "2.50", 1), ("b", "1.10", 5)]
        old.execute("update beans_layout set version = 3")
    with pytest.raises(SettingsError, match="layout version 3"):
        store(url, "product", kind)


@pytest.mark.parametrize(
    ("name", "change", "rows"),
    [
        ("dropped", "drop table dropped", [(2, "b")]),
        ("renamed", "alter table renamed rename to last_week", [(2, "b")]),
        ("narrowed", "alter table narrowed drop column text", [(1, None), (2, "b")]),
    ],
)
def test_what_is_dropped_during_a_crawl_is_made_again(db, caplog, name, change, rows):
    kind = bean(key="id", id=int, text=str)
    with closing(SqlSink(db.url, {})) as sink:
        sink.open({name: kind})
        sink.write([record_of(kind(id=1, text="a"), name)])
        db.sql(change)
        assert sink.write([record_of(kind(id=2, text="b"), name)]) == {}
    assert db.sql(f"select id, text from {name} order by id") == rows
    assert "The database was changed during the crawl" in caplog.text


def test_a_key_whose_index_is_dropped_during_a_crawl_is_named(db):
    kind = bean(key="id", id=int)
    db.sql("create table unindexed (id bigint)")
    db.sql("create unique index by_id on unindexed (id)")
    with closing(SqlSink(db.url, {})) as sink:
        sink.open({"unindexed": kind})
        sink.write([record_of(kind(id=1), "unindexed")])
        db.sql("drop index by_id" + " on unindexed" * (db.kind == "mariadb"))
        with pytest.raises(SettingsError, match=r"'unindexed'.*unique index"):
            sink.write([record_of(kind(id=1), "unindexed")])
    assert db.sql("select id from unindexed") == [(1,)]


def test_a_sqlite_file_that_is_deleted_during_a_crawl_is_made_again(tmp_path):
    kind, path = bean(id=int), tmp_path / "i.db"
    with closing(SqlSink(f"sqlite:///{path}", {})) as sink:
        sink.open({"thing": kind})
        sink.write([record_of(kind(id=1), "thing")])
        path.unlink()
        sink.write([record_of(kind(id=2), "thing")])
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("select id from thing").fetchall() == [(2,)]
