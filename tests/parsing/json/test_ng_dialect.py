import json
import subprocess
import sys
from decimal import Decimal
from typing import Any

import pytest
from jsonpath_ng.ext import parse

from scrapy_beans import Bean, DeclarationError, ExtractionError, Json, Text, extract
from scrapy_beans.parsing import limits
from tests.rules import reading as rules

PAGE = """{"limit": 4.10, "zero": 0, "huge": 1e999, "grid": [[3, 4], [1, 2]], "rows": [
    {"sku": "k1", "price": 19.90, "count": 3, "tags": "a,b", "html": "<b>Tea</b>"},
    {"sku": "x2", "price": 4.10, "count": 2, "tags": "c", "html": "<b>Mug</b>"},
    {"sku": "k3", "price": 0.10000000000000000001, "count": 1, "tags": 7}]}"""


def ng(path, *arguments, **options):
    return Json(path, *arguments, dialect="ng", **options)


def read(annotation, field, page=PAGE):
    class Found(Bean):
        value: annotation = field

    return extract(Found, page).value


@pytest.mark.parametrize(
    "path",
    [
        "rows.`len`",
        "rows[0].`keys`",
        "rows[?(@.price > 4.1)].sku",
        "rows[?(@.price == 19.9)].sku",
        "rows[?(@.price = 0.1)].sku",
        "$.rows[?(@.price <= $.limit)].sku",
        '$.rows[?(@.sku =~ "^k" && @.count > 1)].tags',
        '$.rows[?(@.tags =~ "(?i)C|7" || @.count == 3)].sku',
        '$.rows[?($.rows[0].sku =~ "k")].sku',
        "$.rows[*].price * $.rows[*].count",
        "$.rows[0].price + 0.2",
        "$.rows[0].sku + '-' + $.rows[1].sku",
        "rows[/price][*].sku",
        r"rows[*].sku.`sub(/k(\\d)/, n\\1)`",
        "rows[*].tags.`split(,, 1, -1)`",
        "rows[0].price.`str()`",
        "$..html.`parent`.sku",
        "(rows[*] where html).sku",
        "grid[*]",
    ],
)
def test_a_path_gives_what_jsonpath_ng_gives(path):
    expected = [match.value for match in parse(path).find(json.loads(PAGE))]
    assert expected
    assert read(list[Any], ng(path)) == expected


def test_numbers_keep_their_digits():
    prices = read(list[Decimal], ng("rows[/price][*].price"))
    assert list(map(str, prices)) == ["0.10000000000000000001", "4.10", "19.90"]


def test_one_array_gives_its_elements():
    assert read(list[list[int]], ng("grid.`sorted`")) == [[1, 2], [3, 4]]
    assert read(list[Any], ng("rows[0].tags.`split(,, *, -1)`")) == ["a", "b"]


def test_other_fields_see_the_page_as_it_is():
    class Both(Bean):
        by_price: list[str] = ng("rows[/price][*].sku")
        filtered: list[Any] = ng("rows[0][?(@ == 3)]")
        in_order: list[str] = Json("$.rows[*].sku")
        first: str = Json("$.rows[0].sku")

    assert extract(Both, PAGE) == Both(
        by_price=["k3", "x2", "k1"], filtered=[3], in_order=["k1", "x2", "k3"], first="k1"
    )


def test_nested_beans_and_read_work():
    class Row(Bean):
        sku: str = ng("sku")
        price: Decimal = Json("$.price")

    rows = read(list[Row], ng("rows[?(@.count > 1)]"))
    assert [(row.sku, str(row.price)) for row in rows] == [("k1", "19.90"), ("x2", "4.10")]
    assert read(list[str], ng("rows[*].html", Text("b"))) == ["Tea", "Mug"]
    assert read(list[str], Json("$.rows", ng("sku"))) == ["k1", "x2", "k3"]
    assert read(list[int], Json("$.rows", ng("$.`len`"))) == [3]
    assert read(str, Json("$.rows[0].tags", ng("`split(,, 1, -1)`"))) == "b"
    assert read(int, ng("rows.`len`", css="script"), f"<script>{PAGE}</script>") == 3


@pytest.mark.parametrize("path", ["", "rows[", "a.`nope`", "a.`split(x)`", "a.`sub(/(/, x)`", 'a[?(@.b =~ "(")]', 7])
def test_a_bad_path_is_refused(path):
    with pytest.raises(DeclarationError, match=r"Found\.value: .* is not a"):
        read(str, ng(path))


def test_an_unknown_dialect_is_refused():
    with pytest.raises(DeclarationError, match=r"""unknown dialect 'jayway'.*"ng\""""):
        read(str, Json("$.a", dialect="jayway"))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("rows.`sorted`", r"jsonpath-ng could not run the path on this data \(TypeError"),
        ("rows[*].tags.`sub(/a/, b)`", r"jsonpath-ng could not run the path on this data \(TypeError"),
        ("$.huge * 2", "arithmetic gives inf"),
    ],
)
def test_a_path_that_fails_on_the_data_fails_its_field(path, message):
    with pytest.raises(ExtractionError, match=message):
        read(str, ng(path))


@pytest.mark.parametrize("path", ['$[?(@ =~ "^(a|aa)+$")]', "$[0].`sub(/^(a|aa)+$/, x)`"])
def test_a_slow_pattern_is_stopped(path, monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    with pytest.raises(ExtractionError, match=r"stopped at the limit of 0\.05 s"):
        read(str, ng(path), json.dumps(["a" * 80 + "!"]))


def test_jsonpath_ng_is_imported_only_when_a_field_needs_it():
    code = "import sys; from scrapy_beans import *; print('jsonpath_ng' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_rule_file_names_the_dialect():
    (bean,) = rules.read(rules.with_field('count: {json: "rows.`len`", dialect: ng, type: int}')).beans
    assert extract(bean, PAGE).count == 3
    assert "unknown dialect 'gn'" in rules.refusal(rules.with_field("count: {json: $.a, dialect: gn}"))
