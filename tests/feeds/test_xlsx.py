import csv
import dataclasses
import datetime as dt
import enum
import errno
import gzip
import io
import os
import random
import re
import resource
import subprocess
import sys
import zipfile
from decimal import Decimal
from typing import Any

import openpyxl
import pandas
import pytest
import scrapy

from scrapy_beans import Bean, Json, Nested, Text
from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds import table, xlsx_book
from scrapy_beans.feeds.xlsx import XlsxExporter
from tests.support.servers import program


class Size(enum.Enum):
    LARGE = "L"
    SMALL = 1


class Offer(Bean):
    price: Decimal = Text("b")
    secret: str = Text("u", export=False)


class Tea(Bean):
    name: str = Text("h1")
    offers: list[Offer] = Nested("li")
    since: dt.date | None = Text("time")


class Box(Bean):
    value: Any = Json("$.value")


PARIS = dt.timezone(dt.timedelta(hours=1))
OFFER = Offer(price=Decimal("1.50"), secret="x")
TEA = Tea(name="绿茶", offers=[OFFER], since=dt.date(2024, 3, 1))
TEXTS = [
    *("=1+1", "{=SUM(1,2)}", "+44 20", "-1", "@a", "'quoted", "007", "1e5", "TRUE", "#N/A", "2024-03-01"),
    *("http://127.0.0.1/", "mailto:a", "  both  ", " ", "a\tb", "a\nb", "\xa0", "😀", "a & <b> ]]>", "&#13;"),
    *("<r><t>x</t></r>", "<r>", "_x000D_", "_x005F_", "_x0041_x0042_", "a_x000a_ _x000D_ b", "_x9_", "_X000D_"),
]
CONTROLS = ["a\x00b", "\x01\x0b\x1f", "_x0041\x01", "\x01x0041_", "\ufffe\uffff", "a\ud83db", "\udc00"]
# Each value, what a program reads back, and what a spreadsheet shows.
TYPED = [
    (Decimal("19.50"), 19.5, "19.50"),
    (Decimal("-0.000000001"), -1e-9, "-0.000000001"),
    (Decimal("3E+4"), 30000, "30000"),
    (Decimal("1234567890123.45"), 1234567890123.45, "1234567890123.45"),
    (Decimal("1.500000000000000000"), 1.5, "1.500000000000000000"),
    (999_999_999_999_999, 999_999_999_999_999, "999999999999999"),
    (0, 0, "0"),
    (0.1 + 0.2, 0.30000000000000004, "0.3"),
    (True, True, "TRUE"),
    (Size.SMALL, 1, "1"),
    (Size.LARGE, "L", "L"),
    (b"a\xff", "a\\xff", "a\\xff"),
    (dt.date(1900, 3, 1), dt.datetime(1900, 3, 1), "1900-03-01"),
    (dt.datetime(2024, 3, 1, 9, 30, 1), dt.datetime(2024, 3, 1, 9, 30, 1), "2024-03-01 09:30:01"),
    (dt.datetime(9999, 12, 31, 1, 2, 3, 4000), dt.datetime(9999, 12, 31, 1, 2, 3, 4000), "9999-12-31 01:02:03.004"),
    (dt.datetime(2024, 3, 1, tzinfo=PARIS), dt.datetime(2024, 2, 29, 23), "2024-02-29 23:00:00 UTC"),
    (dt.time(0), dt.time(0), "00:00:00"),
    (dt.time(23, 59, 59), dt.time(23, 59, 59), "23:59:59"),
    (dt.timedelta(hours=49, seconds=1), dt.timedelta(hours=49, seconds=1), "49:00:01"),
]
AS_TEXT = [
    (10**15, "1000000000000000"),
    (-1234567890123456789, "-1234567890123456789"),
    (Decimal("0.1234567890123456"), "0.1234567890123456"),
    (Decimal("1E+15"), "1000000000000000"),
    (Decimal("1E-21"), "0.000000000000000000001"),
    (Decimal("1E+999999999"), "1E+999999999"),
    (Decimal("sNaN"), "sNaN"),
    (float("nan"), "NaN"),
    (float("-inf"), "-Infinity"),
    (5e-324, "5e-324"),
    (1.7e308, "1.7e+308"),
    (dt.date(1900, 2, 28), "1900-02-28"),
    (dt.datetime(1, 1, 1), "0001-01-01T00:00:00"),
    (dt.datetime(1, 1, 1, tzinfo=PARIS), "0001-01-01T00:00:00+01:00"),
    (dt.datetime(1900, 3, 1, tzinfo=PARIS), "1900-03-01T00:00:00+01:00"),
    (dt.datetime(9000, 3, 1, microsecond=1), "9000-03-01T00:00:00.000001"),
    (dt.datetime.max, "9999-12-31T23:59:59.999999"),
    (dt.time(9, tzinfo=dt.UTC), "09:00:00+00:00"),
    (dt.timedelta(minutes=-5), "-PT5M"),
    (dt.timedelta(days=3_000_000), "P3000000D"),
]


def export(items, file=None, **options):
    file = file or io.BytesIO()
    exporter = XlsxExporter(file, **options)
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    return file


def sheets(file):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(file)}


def cells(values):
    return openpyxl.load_workbook(export(Box(value=value) for value in values)).active["A"][1:]


def test_each_type_has_a_sheet_with_a_bold_frozen_header_and_a_filter():
    file = export([OFFER, TEA, TEA], beans=[Box, Tea, Offer])
    assert list(sheets(file).items()) == [
        ("Tea", [("name", "offers", "since"), *[("绿茶", '[{"price": "1.50"}]', dt.datetime(2024, 3, 1))] * 2]),
        ("Offer", [("price",), (1.5,)]),
        ("Box", [("value",)]),
    ]
    sheet = openpyxl.load_workbook(file)["Tea"]
    assert (sheet["A1"].font.b, sheet["A2"].font.b, sheet.freeze_panes) == (True, False, "A2")
    assert sheet.auto_filter.ref == "A1:C3"
    assert sheet.column_dimensions["C"].width > len("2024-03-01")


def test_values_keep_their_types(caplog):
    found = [cell.value for cell in cells(value for value, _, _ in TYPED)]
    assert [(type(value), value) for value in found] == [(type(value), value) for _, value, _ in TYPED]
    assert not caplog.records


def test_a_column_follows_its_annotation_and_text_among_numbers_is_reported(caplog):
    class Part(Bean):
        sku: str = Text("b")
        size: Size = Text("i")
        code: int | str = Json("$.code", parse=str)
        price: Decimal = Text("u")

    parts = [
        Part(sku="007", size=Size.LARGE, code="a", price=Decimal(2)),
        Part(sku=8, size=Size.SMALL, code=9, price="ask"),
    ]
    assert sheets(export(parts))["Part"][1:] == [("007", "L", "a", 2), ("8", "1", "9", "ask")]
    assert [message.split(",")[0] for message in caplog.messages] == ["Part.price: 'ask' is text"]


def test_a_reloaded_bean_keeps_its_sheet_and_has_its_new_types():
    def part(**hints):
        return type("Part", (Bean,), {"__annotations__": hints, **dict.fromkeys(hints)})

    items = [part(code=int | str)(code=1), part(size=int, code=int)(size=3, code=2)]
    assert sheets(export(items)) == {"Part": [("code", "size"), ("1", None), (2, 3)]}


def test_what_excel_would_round_is_text_with_one_warning(caplog):
    cases = [*AS_TEXT, (10**5000, "1" + "0" * 5000)]
    assert [cell.value for cell in cells(value for value, _ in cases)] == [text for _, text in cases]
    [warning] = caplog.messages
    assert warning.startswith("Box.value: Excel cannot hold 1000000000000000 exactly")


def test_a_time_with_microseconds_is_a_date_that_has_them_all(caplog):
    rng = random.Random(1)
    moments = [dt.datetime(1950, 1, 1) + dt.timedelta(microseconds=rng.randrange(4 * 10**15)) for _ in range(500)]
    file = export(Box(value=moment) for moment in moments)
    assert {cell.number_format for cell in openpyxl.load_workbook(file).active["A"][1:]} == {"yyyy-mm-dd hh:mm:ss.000"}
    # The readers round to milliseconds.
    stored = re.findall("<v>(.*?)</v>", zipfile.ZipFile(file).read("xl/worksheets/sheet1.xml").decode())
    assert [dt.datetime(1899, 12, 30) + dt.timedelta(days=float(days)) for days in stored] == moments
    [warning] = caplog.messages
    assert warning.startswith(f"Box.value: {moments[0]} is stored whole")


def test_text_stays_text_in_cells_and_headers():
    texts = [*TEXTS, "a\r\nb\r"]
    sheet = openpyxl.load_workbook(export([{text: text for text in texts}])).active
    for row in sheet.rows:
        assert [(cell.value, cell.data_type, cell.hyperlink) for cell in row] == [(text, "s", None) for text in texts]


def test_empty_text_is_not_none_and_an_empty_item_has_its_row():
    assert [cell.value for cell in cells(["", None, "a", None])] == ["", None, "a", None]


@pytest.mark.parametrize("engine", ["openpyxl", "calamine"])
def test_pandas_reads_the_types(engine):
    when = dt.datetime(2024, 3, 1, 9, 30)
    file = export([{"n": 3, "price": Decimal("1.50"), "at": when, "ok": True, "name": "=a"}])
    frame = pandas.read_excel(file, engine=engine)
    assert frame.to_dict("records") == [{"n": 3, "price": 1.5, "at": when, "ok": True, "name": "=a"}]
    assert "".join(kind.kind for kind in frame.dtypes) == "ifMbO"


def test_any_text_survives_a_reader_that_undoes_excels_escapes():
    rng = random.Random(1)
    pieces = ["_", "x", "_x", "000D", "005F", "_x0041", "\x01", "\r", "\n", " ", "<r>", "</r>", "&", "😀", "\uffff"]
    texts = [*TEXTS, *CONTROLS[:4], *("".join(rng.choices(pieces, k=6)) for _ in range(2000))]
    file = export({"text": text} for text in texts)
    assert pandas.read_excel(file, engine="calamine", dtype=object, na_filter=False)["text"].tolist() == texts


def test_libreoffice_shows_every_value_as_it_was(tmp_path):
    soffice = program("soffice", "apt-get install libreoffice-calc-nogui")
    cases = [(text, text) for text in TEXTS + CONTROLS[1:4]] + [(value, shown) for value, _, shown in TYPED] + AS_TEXT
    items = [{"=value": value, "end": 1} for value, _ in cases] + [{"=value": text, "end": 1} for text in CONTROLS]
    (tmp_path / "book.xlsx").write_bytes(export(items).getvalue())
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [soffice, profile, "--headless", "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "book.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, env={**os.environ, "LC_ALL": "C.UTF-8"})
    with open(tmp_path / "book.csv", encoding="utf-8", errors="replace", newline="") as file:
        header, *rows = csv.reader(file)
    assert (header, len(rows)) == (["=value", "end"], len(items))
    assert [row[0] for row in rows[: len(cases)]] == [shown for _, shown in cases]


def test_characters_that_xml_forbids_are_written_as_excels_escapes():
    found = [cell.value for cell in cells(["a\x00b", "\uffff", "a\ud83db"])]
    assert found == ["a_x0000_b", "_xFFFF_", "a_xD83D_b"]


@pytest.mark.parametrize("text", ["=" * 32_768, "😀" * 16_384, "a" + "😀_x000D_ " * 20_000], ids=len)
def test_a_text_too_long_for_a_cell_is_kept_whole_in_parts(text, caplog):
    book = sheets(export([{"a": "x" * 32_767, "b": text, text: 1}]))
    (_, _, title), (fits, cut, _) = book["Items"]
    header, *parts = book["Long texts"]
    assert header == ("number", "sheet", "cell", "part", "text")
    assert fits == "x" * 32_767
    for number, place, cell in [(1, "C1", title), (2, "B2", cut)]:
        assert cell.startswith(f"[Cut: the whole text is number {number} in the sheet Long texts] {text[:100]}")
        assert "".join(part[4] for part in parts if part[:3] == (number, "Items", place)) == text
    assert max(len(cell.encode("utf-16-le")) for cell in [title, cut, *(part[4] for part in parts)]) <= 2 * 32_767
    assert "'Long texts' has them whole" in caplog.text


def test_rows_past_the_limit_go_on_in_another_sheet(monkeypatch, caplog):
    monkeypatch.setattr(xlsx_book, "MAX_ROWS", 3)
    assert sheets(export({"n": n} for n in range(4))) == {
        "Items": [("n",), (0,), (1,)],
        "Items (2)": [("n",), (2,), (3,)],
    }
    assert "it is in these: Items, Items (2)." in caplog.text
    book = sheets(export([{"text": "a" * 70_000}]))
    assert "".join(row[4] for row in book["Long texts"][1:] + book["Long texts (2)"][1:]) == "a" * 70_000


def test_rows_past_a_sheets_size_go_on_in_another_sheet_and_wide_ones_line_up(monkeypatch):
    monkeypatch.setattr(xlsx_book, "MAX_SHEET_BYTES", 200_000)
    monkeypatch.setattr(xlsx_book, "MAX_COLUMNS", 2)
    file = export({"n": n, "text": "绿" * 3000, "again": n} for n in range(40))
    book = sheets(file)
    assert list(book) == ["Items", "Items (2)", "Items (columns 2)", "Items (2, columns 2)"]
    first, second, *others = ([row[0] for row in rows[1:]] for rows in book.values())
    assert (first + second, others) == (list(range(40)), [first, second])
    assert max(part.file_size for part in zipfile.ZipFile(file).infolist()) < 250_000


def test_columns_past_the_limit_go_on_in_another_sheet_on_the_same_rows():
    book = sheets(export([{"c0": -1}, {f"c{n}": n for n in range(16_385)}]))
    assert book["Items"][2] == tuple(range(16_384))
    assert book["Items (columns 2)"] == [("c16384",), (None,), (16_384,)]


def test_sheet_names_are_legal_and_distinct():
    names = ["A" * 40, "A" * 41, "a" * 31, "History", "Long texts", "'a/b[1]'", "𠀀" * 20]
    items = [dataclasses.make_dataclass(name, ["n"])(1) for name in names]
    expected = ["A" * 31, "A" * 29 + " 2", "a" * 29 + " 3", "History 2", "Long texts 2", "_a_b_1__", "𠀀" * 15]
    assert list(sheets(export(items))) == expected


def test_a_sheet_name_is_neither_a_formula_nor_an_escape():
    items = [dataclasses.make_dataclass(name, ["n"])(1) for name in ["=1+1", "<r>&", "a_x000D_", "a\x01"]]
    assert list(sheets(export(items))) == ["=1+1", "<r>&", "a_ x000D_", "a_"]


def test_many_sheets_need_few_open_files():
    items = [dataclasses.make_dataclass(f"Kind{n}", ["n"])(n) for n in range(100)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 20, limits[1]))
    try:
        file = export(items)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sheets(file) == {f"Kind{n}": [("n",), (n,)] for n in range(100)}


def test_late_keys_get_columns_and_rows_come_back_from_disk_in_order(monkeypatch):
    monkeypatch.setattr(table, "_CHUNK_BYTES", 100_000)
    items = [{"n": n, "pad": "x" * 200} for n in range(2000)]
    mixed = [each for item in items for each in (item, Box(value=f"{item['n']:0200}"))]
    book = sheets(export([*mixed, {"late": ["a", "b"], 7: OFFER}]))
    assert book["Items"] == [
        ("n", "pad", "late", "7"),
        *((n, "x" * 200, None, None) for n in range(2000)),
        (None, None, '["a", "b"]', '{"price": "1.50"}'),
    ]
    assert book["Box"][1:] == [(f"{n:0200}",) for n in range(2000)]


def test_a_scrapy_item_has_its_declared_columns_and_serializers():
    class Cup(scrapy.Item):
        colour = scrapy.Field()
        price = scrapy.Field(serializer=lambda price: f"${price}")

    assert sheets(export([Cup(price=3)])) == {"Cup": [("colour", "price"), (None, "$3")]}


def test_fields_choose_order_and_rename_the_columns():
    file = export([OFFER, {"price": 2, "other": 3}], fields_to_export={"secret": "Secret", "price": "Price"})
    assert sheets(file) == {"Offer": [("Secret", "Price"), (None, 1.5)], "Items": [("Secret", "Price"), (None, 2)]}


@pytest.mark.parametrize(
    ("options", "book"),
    [
        ({}, {"Items": []}),
        ({"fields_to_export": ["a"]}, {"Items": [("a",)]}),
        ({"beans": [Offer]}, {"Offer": [("price",)]}),
    ],
)
def test_a_feed_with_no_items_is_a_book_that_opens(options, book):
    assert sheets(export([], **options)) == book


def test_a_book_too_large_for_plain_zip_uses_zip64_and_says_so(monkeypatch, caplog):
    zip64_end = b"PK\x06\x06"
    assert zip64_end not in export([OFFER]).getvalue()
    assert not caplog.records
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    file = export([OFFER])
    assert (zip64_end in file.getvalue(), sheets(file)) == (True, {"Offer": [("price",), (1.5,)]})
    assert "it is a ZIP64 file" in caplog.text


def test_a_storage_needs_only_write_and_temporary_files_are_private_and_removed(tmp_path, monkeypatch):
    chunks, modes, pack = [], set(), zipfile.ZipFile.write

    class Pipe:
        write = chunks.append

    def look_and_pack(*args):
        modes.update(path.stat().st_mode & 0o777 for path in tmp_path.iterdir())
        pack(*args)

    monkeypatch.setattr(zipfile.ZipFile, "write", look_and_pack)
    export([OFFER], Pipe(), temp_dir=str(tmp_path))
    assert sheets(io.BytesIO(b"".join(chunks))) == {"Offer": [("price",), (1.5,)]}
    assert (modes, list(tmp_path.iterdir())) == ({0o700}, [])


def test_a_full_disk_is_an_error_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "write", full)
    with pytest.raises(OSError, match="No space left"):
        export([OFFER], temp_dir=str(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_missing_library_gets_its_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(SettingsError, match=re.escape("its extra: [xlsx]")):
        export([])


SPIDER = """
class Tea(Bean, url="/tea"):
    name: str = Text("h1")
    price: Decimal = Text("b")
    code: int = Text("i")
    maker: str = Link("a", follow=True, export=False)

class Maker(Bean, url="/maker"):
    story: str = Text("h1")

class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/tea"]
    beans = [Tea, Maker]
"""
PAGES = {
    "/tea": '<h1>=Sencha</h1><b>1.50</b><i>12345678901234567</i><a href="/maker">by</a>',
    "/maker": f"<h1>{'a' * 40_000}</h1>",
}
TEAS = [("name", "price", "code"), ("=Sencha", 1.5, "12345678901234567")]


def test_a_crawl_replaces_its_book_and_counts_what_excel_cannot_hold(serve, project):
    (project.root / "items.xlsx").write_text("yesterday")
    (project.root / "spool").mkdir()
    project.write(serve(lambda hit: PAGES.get(hit.path)), SPIDER, "FEED_TEMPDIR = 'spool'")
    run = project.scrapy("beans", "run", "s", "-O", "items.xlsx").wait()
    assert run.code == 0, run.log
    book = sheets(project.root / "items.xlsx")
    assert (list(book), book["Tea"]) == (["Tea", "Maker", "Long texts"], TEAS)
    assert list((project.root / "spool").iterdir()) == []
    assert "Tea.code: Excel cannot hold 12345678901234567 exactly" in run.log


def test_a_book_works_with_scrapys_feed_options(serve, project):
    settings = """
    GZIP = "scrapy.extensions.postprocessing.GzipPlugin"
    XLSX = {"format": "xlsx", "overwrite": True}
    FEEDS = {
        "teas.gz": {**XLSX, "item_classes": ["spiders.Tea"], "postprocessing": [GZIP]},
        "%(batch_id)d.xlsx": {**XLSX, "batch_item_count": 1, "fields": ["price"]},
    }
    """
    run = project.write(serve(lambda hit: PAGES.get(hit.path)), SPIDER, settings).scrapy("crawl", "s").wait()
    assert sheets(io.BytesIO(gzip.decompress((project.root / "teas.gz").read_bytes()))) == {"Tea": TEAS}, run.log
    assert sheets(project.root / "1.xlsx") == {"Tea": [("price",), (1.5,)], "Maker": [("price",)]}
    assert run.stat("beans/xlsx/values_as_text") == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [(["-o", "items.xlsx"], "cannot be appended to"), (["-O", "items.xlsx", "-s", "JOBDIR=job"], "can resume")],
)
def test_a_crawl_that_could_spoil_the_book_is_refused_before_any_request(serve, project, options, reason):
    hits = []
    (project.root / "items.xlsx").write_text("yesterday")
    run = project.write(serve(hits.append), SPIDER).scrapy("beans", "run", "s", *options).wait()
    assert run.code != 0
    assert reason in run.log
    assert (hits, (project.root / "items.xlsx").read_text()) == ([], "yesterday")
