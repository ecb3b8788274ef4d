"""Parquet and Excel feeds read an item alike."""

import io

import openpyxl
import pyarrow.parquet as pq
import pytest
import scrapy

from scrapy_beans import SettingsError
from scrapy_beans.feeds import table
from scrapy_beans.feeds.parquet import ParquetExporter
from scrapy_beans.feeds.xlsx import XlsxExporter


@pytest.fixture(params=[ParquetExporter, XlsxExporter])
def export(request):
    def write(items, **options):
        exporter = request.param(file := io.BytesIO(), **options)
        for item in items:
            exporter.export_item(item)
        exporter.finish_exporting()
        if request.param is XlsxExporter:
            return list(openpyxl.load_workbook(file).active.values)
        found = pq.read_table(file)
        return [tuple(found.column_names), *(tuple(row.values()) for row in found.to_pylist())]

    return write


@pytest.mark.parametrize("field", [2026, "2026"])
def test_fields_finds_a_key_that_is_not_text(export, field):
    items = [{2026: "a", "other": 1}, {"2026": "b"}]
    assert export(items, fields_to_export=[field]) == [("2026",), ("a",), ("b",)]


def test_a_key_has_the_column_of_its_text(export):
    assert export([{1: "a"}, {True: "b"}, {"1": "c"}]) == [("1", "True"), ("a", None), (None, "b"), ("c", None)]


def test_two_keys_of_one_item_with_the_same_text_are_an_error(export):
    with pytest.raises(ValueError, match="the same as text"):
        export([{1: "a", "1": "b"}])


def test_the_serializer_of_a_field_that_is_left_out_is_not_called(export):
    class Cup(scrapy.Item):
        name = scrapy.Field(serializer=str.upper)
        price = scrapy.Field(serializer=int)

    assert export([Cup(name="a", price="ask")], fields_to_export=["name"]) == [("name",), ("A",)]


def test_rows_come_back_from_disk_in_order(export, monkeypatch):
    monkeypatch.setattr(table, "_CHUNK_BYTES", 100)
    assert export({"n": n} for n in range(50)) == [("n",), *((n,) for n in range(50))]


def test_parquet_refuses_titles_that_are_the_same_as_text():
    with pytest.raises(SettingsError, match="same title"):
        ParquetExporter(io.BytesIO(), fields_to_export={"a": 1, "b": "1"})
