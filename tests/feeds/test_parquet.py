"""What a Parquet feed holds, as pyarrow, pandas and DuckDB read it."""

import datetime as dt
import enum
import io
import json
import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scrapy
from itemadapter import ItemAdapter

from scrapy_beans import Bean, SettingsError, StoredFile
from scrapy_beans.feeds import parquet
from scrapy_beans.feeds.parquet import ParquetExporter

NOON = dt.datetime(2026, 3, 1, 12, 0, 0, 5)


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Offer(Bean):
    price: Decimal | None = None
    until: dt.date | None = None


class Product(Bean):
    sku: str = ""
    price: Decimal | None = None
    day: dt.date | None = None
    seen: dt.datetime | None = None
    opens: dt.time | None = None
    takes: dt.timedelta | None = None
    size: Size | None = None
    state: Literal["new", "used"] | None = None
    weight: float | None = None
    sold: bool | None = None
    best: Offer | None = None
    offers: list[Offer] | None = None
    photo: StoredFile | None = None
    taxes: dict[str, Decimal] | None = None
    extra: dict[str, Any] | None = None


class Comment(Bean):
    text: str = ""
    replies: "list[Comment] | None" = None


@pytest.fixture
def export(tmp_path):
    def write(items, name="items.parquet", **options):
        with open(tmp_path / name, "wb") as file:
            exporter = ParquetExporter(file, **options)
            exporter.start_exporting()
            for item in items:
                exporter.export_item(item)
            exporter.finish_exporting()
        return tmp_path / name

    return write


def rows(path):
    return pq.read_table(path).to_pylist()


def types(path):
    return {name: kind for name, kind, *_ in duckdb.sql(f"DESCRIBE FROM '{path}'").fetchall()}


def bean_of(annotation):
    return type("One", (Bean,), {"__annotations__": {"value": annotation}, "value": None})


FULL = Product(
    sku="007",
    price=Decimal("19.50"),
    day=dt.date(1500, 1, 2),
    seen=NOON,
    opens=dt.time(9, 30),
    takes=dt.timedelta(minutes=-5),
    size=Size.LARGE,
    state="new",
    weight=1.5,
    sold=False,
    best=Offer(price=Decimal("0.1")),
    offers=[Offer(price=Decimal(2), until=dt.date(2026, 1, 1))],
    photo=StoredFile("u", "p", "c"),
    taxes={"vat": Decimal("0.2")},
    extra={"a": [Decimal("1.10")]},
)
TYPES = {
    "sku": "VARCHAR",
    "price": "DECIMAL(38,9)",
    "day": "DATE",
    "seen": "TIMESTAMP",
    "opens": "TIME",
    "takes": "BIGINT",
    "size": "BIGINT",
    "state": "VARCHAR",
    "weight": "DOUBLE",
    "sold": "BOOLEAN",
    "best": "STRUCT(price DECIMAL(38,9), until DATE)",
    "offers": "STRUCT(price DECIMAL(38,9), until DATE)[]",
    "photo": "STRUCT(url VARCHAR, path VARCHAR, checksum VARCHAR)",
    "taxes": "MAP(VARCHAR, DECIMAL(38,9))",
    "extra": "VARCHAR",
}


@pytest.mark.parametrize("items", [[], [Product(sku="a")], [FULL], [ItemAdapter(FULL).asdict()]])
def test_the_annotations_type_the_columns_whatever_the_rows(export, items):
    path = export(items, beans=[Product])
    assert {name: kind.replace('"', "") for name, kind in types(path).items()} == TYPES
    assert pd.read_parquet(path).shape == (len(items), len(TYPES))


def test_pandas_and_duckdb_read_the_values_back(export, caplog):
    path = export([FULL, Product(sku="b")])
    expected = ItemAdapter(FULL).asdict() | {"size": 2, "extra": '{"a": ["1.10"]}'}
    found = duckdb.sql(f"FROM '{path}'").fetchall()
    assert dict(zip(TYPES, found[0], strict=True)) == expected | {"takes": -300_000_000}
    assert found[1] == ("b", *[None] * 14)
    first = pd.read_parquet(path).iloc[0].to_dict()
    assert first | {"offers": list(first["offers"]), "taxes": dict(first["taxes"])} == expected
    assert not caplog.records


@pytest.mark.parametrize(
    ("annotation", "values", "kind"),
    [
        (Decimal, [Decimal("1.5"), Decimal(1) / 3, Decimal("1e9")], "DECIMAL(38,28)"),
        (Decimal, [Decimal("1.5"), Decimal("-1e36"), 0], "DECIMAL(38,1)"),
        (Decimal, [Decimal("1." + "0" * 90), Decimal("0e-99"), Decimal("0e99")], "DECIMAL(38,9)"),
        (Decimal, [Decimal("1e-38")], "DECIMAL(38,38)"),
        (Decimal, [1.5], "DOUBLE"),
        (int, [1, 2**63 - 1], "BIGINT"),
        (int, [1, 2**63, -(10**38) + 1], "DECIMAL(38,0)"),
        (float, [0, 1.5, float("inf")], "DOUBLE"),
        (int | float, [1], "DOUBLE"),
        (bytes, [b"\xff\0"], "BLOB"),
        (str, ["", "a\0b", "=1", "😀"], "VARCHAR"),
        (dt.datetime, [dt.datetime.min, dt.datetime.max], "TIMESTAMP"),
        (list[list[int | None]], [[[1, None], []], []], "BIGINT[][]"),
        (Any, [dt.date(2026, 1, 1), None], "DATE"),
    ],
)
def test_a_column_widens_to_hold_every_value_exactly(export, caplog, annotation, values, kind):
    bean = bean_of(annotation)
    path = export([bean(value=value) for value in values])
    assert types(path) == {"value": kind}
    assert [value for (value,) in duckdb.sql(f"FROM '{path}'").fetchall()] == values
    assert [row["value"] for row in rows(path)] == values
    assert not caplog.records


@pytest.mark.parametrize(
    ("annotation", "values", "texts"),
    [
        (Decimal, [Decimal("1e30"), Decimal("1e-9")], ["1" + "0" * 30, "0.000000001"]),
        (Decimal, [Decimal("1.50"), Decimal("NaN")], ["1.50", "NaN"]),
        (Decimal, [Decimal("1e999999999"), Decimal("1e-999999999")], ["1E+999999999", "1E-999999999"]),
        (Decimal, [Decimal("1.50"), "ask", None], ["1.50", "ask", None]),
        (int, [1, 10**38], ["1", "1" + "0" * 38]),
        (int, [10**5000], ["1" + "0" * 5000]),
        (int, [1, True], ["1", "True"]),
        (float, [0.5, 2**53 + 1], ["0.5", "9007199254740993"]),
        (dt.date, [NOON.date(), NOON], ["2026-03-01", NOON.isoformat()]),
        (dt.datetime, [NOON, NOON.replace(tzinfo=dt.UTC)], [NOON.isoformat(), NOON.isoformat() + "+00:00"]),
        (dt.datetime, [dt.datetime.fromisoformat("0001-01-01T00:00+01:00")], ["0001-01-01T00:00:00+01:00"]),
        (dt.time, [dt.time(9, tzinfo=dt.UTC)], ["09:00:00+00:00"]),
        (dt.timedelta, [dt.timedelta(days=999_999_999)], ["P999999999D"]),
        (list[str], [["a"], "a"], ['["a"]', '"a"']),
        (str, ["ok", "a\ud83d"], ["ok", "a\\ud83d"]),
    ],
    ids=lambda _: "",
)
def test_what_no_type_holds_is_text_with_a_warning(export, caplog, annotation, values, texts):
    bean = bean_of(annotation)
    assert [row["value"] for row in rows(export([bean(value=value) for value in values]))] == texts
    (warning,) = caplog.messages
    assert "value" in warning and "written as text" in warning


def test_a_union_is_text_whichever_members_the_rows_have(export, caplog):
    assert rows(export([bean_of(int | str)(value=1)])) == [{"value": "1"}]
    assert not caplog.records


def test_pandas_does_not_round_long_integers_beside_a_null(export):
    table = pd.read_parquet(export([{"id": 2**62 + 1, "name": "a"}, {"id": None, "name": "b"}]))
    assert table.to_dict("list") == {"id": [2**62 + 1, None], "name": ["a", "b"]}


def test_datetimes_with_zones_keep_their_instants(export):
    moments = [dt.datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=fold) for fold in (0, 1)]
    path = export([Product(sku="a", seen=moment) for moment in moments])
    assert types(path)["seen"] == "TIMESTAMP WITH TIME ZONE"
    found = [moment.isoformat() for moment in pd.read_parquet(path)["seen"]]
    assert found == ["2026-10-25T00:30:00+00:00", "2026-10-25T01:30:00+00:00"]


def test_random_decimals_come_back_equal(export):
    chance = random.Random(20)
    for _ in range(40):
        most = chance.randint(1, 25)
        numbers = [Decimal(f"{chance.randint(-(10**most), 10**most)}e{chance.randint(-most, 3)}") for _ in range(9)]
        found = rows(export([Product(sku="a", offers=[Offer(price=number)]) for number in numbers]))
        assert [Decimal(row["offers"][0]["price"]) for row in found] == numbers


def test_the_files_of_two_days_are_read_together_without_rounding(export, tmp_path):
    export([Offer(price=Decimal("1.5"))], "1.parquet")
    export([Offer(price=Decimal("1000.255"))], "2.parquet")
    assert duckdb.sql(f"SELECT sum(price) FROM '{tmp_path}/*.parquet'").fetchall() == [(Decimal("1001.755"),)]


def test_a_bean_inside_itself_is_json(export):
    leaf = Comment(text="c\ud83d", replies=[])
    (row,) = rows(export([Comment(text="a", replies=[Comment(text="b", replies=[leaf])])]))
    replies = [json.loads(reply) for reply in row["replies"]]
    assert replies == [{"text": "b", "replies": [{"text": "c\ud83d", "replies": []}]}]


def test_beans_of_several_types_and_late_keys_share_the_columns(export):
    items = [Offer(price=Decimal(1)), Comment(text="a", replies=[]), {"price": 2, "late": Offer(price=Decimal(3))}]
    empty = dict.fromkeys(["price", "until", "text", "replies", "late"])
    assert rows(export(items)) == [
        empty | {"price": 1},
        empty | {"text": "a", "replies": []},
        empty | {"price": 2, "late": {"price": 3, "until": None}},
    ]


def test_one_name_with_two_types_loses_neither(export, caplog):
    number, text = bean_of(Decimal), bean_of(str)
    assert rows(export([number(value=Decimal(1))], beans=[number, text])) == [{"value": 1}]
    assert rows(export([number(value=Decimal("1.0")), text(value="a")])) == [{"value": "1.0"}, {"value": "a"}]
    assert "decimals and text" in caplog.text


def test_fields_chooses_orders_and_renames(export):
    path = export([FULL], fields_to_export={"price": "Price", "none": "None", "sku": "SKU"})
    assert list(rows(path)[0].items()) == [("Price", Decimal("19.5")), ("None", None), ("SKU", "007")]


def test_plain_items_are_typed_by_their_values_after_their_serializers(export):
    class Plain(scrapy.Item):
        n = scrapy.Field(serializer=int)
        unset = scrapy.Field()

    @dataclass
    class Data:
        day: dt.date | None
        tags: set[str]

    path = export([Plain(n="7"), Data(None, {"b", "a"}), {1: pd.Timestamp(NOON), "d": {"k": 1}}])
    found = duckdb.sql(f"FROM '{path}'").fetchall()
    assert list(types(path).values()) == ["BIGINT", "VARCHAR", "DATE", "VARCHAR[]", "TIMESTAMP", "VARCHAR"]
    assert [[cell for cell in row if cell] for row in found] == [[7], [["a", "b"]], [NOON, '{"k": 1}']]


def test_an_item_that_cannot_be_written_costs_no_other_row_or_type():
    endless = []
    endless.append(endless)
    exporter = ParquetExporter(file := io.BytesIO())
    exporter.export_item({"n": 1, "tags": ["a"]})
    with pytest.raises(RecursionError):
        exporter.export_item({"n": 2, "other": endless})
    exporter.export_item({"n": 3})
    exporter.finish_exporting()
    assert [(row["n"], row["tags"]) for row in rows(file)] == [(1, ["a"]), (3, None)]


def test_an_item_is_written_as_it_was_when_exported(export):
    def items():
        item = {"tags": []}
        for tag in "ab":
            item["tags"].append(tag)
            yield item

    assert rows(export(items())) == [{"tags": ["a"]}, {"tags": ["a", "b"]}]


def test_long_rows_are_written_in_several_groups_in_order(export, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 1 << 20)
    path = export({"n": n, "body": "x" * 100_000} for n in range(50))
    assert pq.ParquetFile(path).num_row_groups == 5
    assert [row["n"] for row in rows(path)] == list(range(50))


def test_a_feed_with_no_known_field_is_still_readable(export):
    assert types(export([])) == {"item": "VARCHAR"}


@pytest.mark.parametrize(
    ("options", "words"), [({"compression": "zip"}, "'zip'"), ({"fields_to_export": {"a": "T", "b": "T"}}, "title")]
)
def test_a_bad_option_is_refused_before_any_row(options, words):
    with pytest.raises(SettingsError, match=words):
        ParquetExporter(io.BytesIO(), **options)
