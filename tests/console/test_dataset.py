"""A run's stored items give the files that feeds would have."""

import datetime as dt
import enum
import io
from decimal import Decimal
from typing import Any, Literal

import pytest
from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from scrapy_beans import Bean, Text
from scrapy_beans.console.runs.dataset import DatasetExporter, count_items, export
from scrapy_beans.console.runs.records import RunRecord
from scrapy_beans.feeds import EXPORTERS


class Size(enum.Enum):
    SMALL = 1


class Review(Bean):
    stars: int | None = None
    replies: "list[Review] | None" = None


class Product(Bean):
    name: str = "=1+1 é"
    price: Decimal | None = Decimal("12.50")
    never: dt.date | None = None
    day: dt.date = dt.date(2024, 3, 1)
    at: dt.datetime = dt.datetime(2024, 3, 1, 9, 30, tzinfo=dt.timezone(dt.timedelta(hours=1)))
    takes: dt.timedelta = dt.timedelta(minutes=90)
    size: Size = Size.SMALL
    state: Literal["new", "used"] = "new"
    either: int | str = 7
    ratio: float = 0.1
    raw: bytes = b"\xff"
    tags: frozenset[str] = frozenset("ba")
    prices: dict[str, Decimal] | None = None
    reviews: list[Review] | None = None
    loose: Any = None
    hidden: str = Text("h1", default="", export=False)


ITEMS = [
    Product(prices={"EUR": Decimal("1.10")}, reviews=[Review(stars=5, replies=[Review()])], loose={"a": [1]}),
    Product(price=None),
    Review(stars=2),
]


def written(exporter_class, items, **options):
    exporter = exporter_class(file := io.BytesIO(), **options)
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    return file.getvalue()


def exported(path, feed_format):
    export(path, file := io.BytesIO(), feed_format, Settings())
    return file.getvalue()


def content(data, feed_format):
    if feed_format == "parquet":
        table = pytest.importorskip("pyarrow.parquet").read_table(io.BytesIO(data))
        return table.schema, table.to_pylist()
    if feed_format == "xlsx":
        book = pytest.importorskip("openpyxl").load_workbook(io.BytesIO(data))
        return {sheet.title: [[(cell.value, cell.number_format) for cell in row] for row in sheet] for sheet in book}
    return data


@pytest.mark.parametrize("feed_format", ["csv", "jsonl", "xlsx", "parquet"])
def test_a_download_is_what_the_feed_would_be(tmp_path, feed_format):
    (path := tmp_path / "items").write_bytes(written(DatasetExporter, ITEMS))
    options = {} if feed_format == "jsonl" else {"beans": [Product, Review]}
    feed = written(load_object(EXPORTERS[feed_format]), ITEMS, **options)
    assert content(exported(path, feed_format), feed_format) == content(feed, feed_format)


def test_a_resumed_run_a_new_key_and_a_torn_line_lose_no_value(tmp_path):
    class Note(Bean):
        text: str = "hi"

    parts = [written(DatasetExporter, items) for items in ([Review(stars=1)], [Note(), {"extra": Decimal("2.0")}])]
    (path := tmp_path / "items").write_bytes(b"".join(parts) + b'[0,["ha')
    assert count_items(path) == 3
    assert exported(path, "csv").split() == [b"stars,replies,text,extra", b"1,,,", b",,hi,", b",,,2.0"]


def test_only_the_latest_item_of_a_key_is_downloaded_once_pages_were_read_again(tmp_path):
    def teas(*rows):
        class Tea(Bean, key="sku"):
            sku: int | None = None
            name: str = ""

        return written(DatasetExporter, [Tea(sku=sku, name=name) for sku, name in rows])

    def ended(reread, data):
        (record := RunRecord(tmp_path)).items.write_bytes(data)
        record.end({"status": {"reread": reread}})
        export(record.items, file := io.BytesIO(), "csv", Settings(), record.replaced)
        return file.getvalue().decode().split()[1:], record.count, record.may_repeat

    twice = teas((1, "old"), (2, "only")) + teas((1, "new"))
    assert ended(1, twice) == (["2,only", "1,new"], 2, False)
    assert ended(0, twice) == (["1,old", "2,only", "1,new"], 3, False)
    assert ended(1, teas((None, "a"), (None, "b"))) == ([",a", ",b"], 2, True)
