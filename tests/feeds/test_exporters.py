import csv
import datetime as dt
import enum
import io
import json
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

import pytest
from scrapy.settings import default_settings
from scrapy.utils.misc import load_object

from scrapy_beans import Bean, Json, Nested, Text
from scrapy_beans.feeds import EXPORTERS
from scrapy_beans.pipelines.data import json_data


class Size(enum.Enum):
    LARGE = "L"


class Offer(Bean):
    price: Decimal = Text("b")
    size: Size = Text("i")
    secret: str = Text("u", export=False)


class Box(Bean):
    value: Any = Json("$.value")


class Tea(Bean):
    name: str = Text("h1")
    offers: list[Offer] = Nested("li")
    since: dt.date | None = Text("time")


TEA = Tea(name="绿茶", offers=[Offer(price=Decimal("1.50"), size=Size.LARGE, secret="x")], since=None)
TEA_DATA = {"name": "绿茶", "offers": [{"price": "1.50", "size": "L"}], "since": None}


def export(kind, items, file=None, exporters=EXPORTERS, **options):
    target = file or io.BytesIO()
    exporter = load_object(exporters[kind])(target, **{"encoding": "utf-8", **options})
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    return None if file else target.getvalue()


def rows(data, encoding="utf-8"):
    return list(csv.reader(io.StringIO(data.decode(encoding), newline="")))


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (Decimal("3E+4"), "30000"),
        (Decimal("1E-9"), "0.000000001"),
        (Decimal("12345678901234567890123456789012.10"), "12345678901234567890123456789012.10"),
        (Decimal("1E+999999999"), "1E+999999999"),
        ([float("nan"), float("-inf"), Decimal("NaN"), 0.5], ["NaN", "-Infinity", "NaN", 0.5]),
        (dt.datetime(2024, 3, 1, 9, 30, tzinfo=dt.UTC), "2024-03-01T09:30:00+00:00"),
        ({Size.LARGE: (1, True), dt.date(2024, 3, 1): {"b", "a"}}, {"L": [1, True], "2024-03-01": ["a", "b"]}),
        (dt.timedelta(seconds=61), "PT1M1S"),
        (TEA, TEA_DATA),
    ],
)
def test_json_data(value, data):
    assert json_data(value) == data


@pytest.mark.parametrize("kind", [kind for kind in EXPORTERS if kind in default_settings.FEED_EXPORTERS_BASE])
@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"fields_to_export": {"b": "B", "z": "Z"}}])
def test_other_items_export_as_in_stock_scrapy(kind, options):
    items = [{"a": "=1", "b": ["x", "y"], "c": None, "d": Decimal("1E+2")}, {"b": 2, "e": 3}]
    stock = export(kind, items, exporters=default_settings.FEED_EXPORTERS_BASE, **options)
    assert export(kind, items, **options) == stock


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "latin-1", "gbk"])
def test_json_keeps_every_character_in_any_encoding(encoding):
    items, data = [TEA, Box(value="\ud83d é😀")], [TEA_DATA, {"value": "\ud83d é😀"}]
    assert json.loads(export("json", items, encoding=encoding).decode(encoding or "ascii")) == data
    lines = export("jl", items, encoding=encoding).decode(encoding or "ascii").splitlines()
    assert [json.loads(line) for line in lines] == data


def test_fields_choose_and_rename():
    fields = {"name": "Name", "other": "Other"}
    assert json.loads(export("jl", [TEA], fields_to_export=fields)) == {"Name": "绿茶"}
    assert rows(export("csv", [TEA], fields_to_export=fields)) == [["Name", "Other"], ["绿茶", ""]]


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_xml_has_scrapys_layout(indent):
    value = {"a": [1, {"b": "<&>"}], "c": []}
    assert export("xml", [Box(value=value)], indent=indent) == export("xml", [{"value": value}], indent=indent)


def test_xml_is_well_formed_whatever_it_holds():
    value = {"ok": "a\x00\r\ud83d茶", 'a "b"\n': "", "1st": None, "x:y": 1, "茶": 2, "": 3}
    box = ElementTree.fromstring(export("xml", [Box(value=value)], encoding="latin1"))[0][0]
    assert [(child.tag, child.attrib, child.text) for child in box] == [
        ("ok", {}, "a\\u0000\r\\ud83d茶"),
        ("entry", {"key": 'a "b"\n'}, None),
        ("entry", {"key": "1st", "{http://www.w3.org/2001/XMLSchema-instance}nil": "true"}, None),
        ("entry", {"key": "x:y"}, "1"),
        ("entry", {"key": "茶"}, "2"),
        ("entry", {"key": ""}, "3"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_csv_cells_hold_json_and_survive_the_encoding(encoding):
    _, nested, text = rows(export("csv", [Box(value=TEA), Box(value="é\ud83d")], encoding=encoding), encoding)
    assert (json.loads(nested[0]), text) == (TEA_DATA, ["é\\ud83d"])


def test_csv_escapes_formulas_but_not_numbers():
    values = ["=A1", "+1", "-5", "@x", "\t=1", "\r=1", "a=b", -5, -0.5, Decimal("-5.0")]
    cells = [row[0] for row in rows(export("csv", [Box(value=value) for value in values]))[1:]]
    assert cells == ["'=A1", "'+1", "'-5", "'@x", "'\t'=1", "'\r'=1", "a=b", "-5", "-0.5", "-5.0"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("\n=1", "'\n'=1"),
        ("\uff1d1", "'\uff1d1"),
        ("\uff20x", "'\uff20x"),
        ("Mug;=1+1;-1+1", "Mug;'=1+1;'-1+1"),
        ('a;"=1"', 'a;\'"=1"'),
        ("a\n- cmd|x", "a\n'- cmd|x"),
        (["a;=1", -2], '["a;\\u003d1", -2]'),
        *((text, text) for text in ("3;-5;+2.5", "a; b, -c", "Sizes:\n- small\n- large")),
    ],
)
def test_csv_escapes_a_formula_wherever_a_cell_could_begin(text, cell):
    assert rows(export("csv", [Box(value=text)]))[1] == [cell]


def test_csv_escapes_a_formula_in_the_header():
    assert rows(export("csv", [{"=1+1": Box(value=1)}]))[0] == ["'=1+1"]


def test_csv_refuses_a_value_with_no_column():
    with pytest.raises(ValueError, match=r"Tea\.offers: the CSV header has no such column"):
        export("csv", [{"name": "a"}, TEA])


@pytest.mark.parametrize(
    ("before", "options", "added"),
    [
        ("", {}, "value\r\n7\r\n"),
        ("\ufeffold,value\r\n1,2\r\n", {}, ",7\r\n"),
        ("old,value\r\n1,2", {}, "\r\n,7\r\n"),
        ("old;V\r\n", {"delimiter": ";", "fields_to_export": {"value": "V"}}, ";7\r\n"),
        ("1\r\n", {"include_headers_line": False}, "7\r\n"),
    ],
)
def test_csv_appends_under_the_existing_header(tmp_path, before, options, added):
    path = tmp_path / "items.csv"
    path.write_bytes(before.encode())
    with path.open("ab") as file:
        export("csv", [Box(value=7)], file, **options)
    assert path.read_bytes().decode() == before + added


def test_a_bean_inside_another_item_is_written_as_data():
    items = [{"note": "=1+1", "tea": TEA}, {"note": "@x", "tea": -5}]
    assert json.loads(export("jsonlines", items[:1])) == {"note": "=1+1", "tea": TEA_DATA}
    assert ElementTree.fromstring(export("xml", items)).findtext("item/tea/offers/value/size") == "L"
    _, first, second = csv.reader(io.StringIO(export("csv", items).decode()))
    assert (first[0], json.loads(first[1]), second) == ("'=1+1", TEA_DATA, ["'@x", "-5"])
