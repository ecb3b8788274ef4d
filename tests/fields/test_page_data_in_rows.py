"""`AppState` and `JsVar` read the page's data, which is the same for each of its rows."""

from decimal import Decimal

import pytest

from scrapy_beans import AppState, Bean, JsVar, extract_all
from scrapy_beans.fields import json as json_fields

PAGE = '<script id="__NEXT_DATA__" type="application/json">{0}</script><script>var data = {0}</script><li>a<li>b<li>c'
FIELDS = [AppState, lambda path, **options: JsVar("data", path, **options)]


@pytest.mark.parametrize("field", FIELDS)
def test_each_row_gets_the_values_of_its_own_page(field):
    class Row(Bean, each="li"):
        first: str = field("$..code")
        numbered: int = field("$..code", re=r"\d+")
        codes: list[str] = field("$..code")

    for number in (1, 2):
        page = PAGE.format(f'{{"props": [{{"code": "x"}}, {{"code": "y{number}"}}]}}')
        rows = extract_all(Row, page)
        assert rows == [Row(first="x", numbered=number, codes=["x", f"y{number}"])] * 3
        assert rows[0].codes is not rows[1].codes


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("until", [None, "li"])
@pytest.mark.parametrize(
    ("kind", "path", "pattern"),
    [(str, "$..code", None), (list[str], "$..code", None), (str | None, "$..absent", None), (int, "$..code", r"\d")],
)
def test_data_is_searched_once_for_all_rows(field, until, kind, path, pattern, monkeypatch):
    searches, compiled = [], json_fields.compile_path(path)

    class Counted:
        singular = compiled.singular

        def find(self, document):
            searches.append(document)
            return compiled.find(document)

    monkeypatch.setattr(json_fields, "compile_path", lambda path, dialect: Counted())

    class Row(Bean, each="li", until=until):
        value: kind = field(path, re=pattern)

    assert len(extract_all(Row, PAGE.format('{"props": [{"code": "x"}, {"code": "y1"}]}'))) == 3
    assert len(searches) == 1


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("kind", [float, Decimal])
def test_a_parse_function_that_changes_its_argument_affects_no_other_row_or_field(field, kind):
    class Row(Bean, each="li"):
        last: kind = field("$..prices", parse=list.pop)
        prices: list[kind] = field("$..prices[*]")

    rows = extract_all(Row, PAGE.format('{"props": {"prices": [1.5, 2.5, 3.5]}}'))
    assert [(type(row.last), row.last, row.prices) for row in rows] == [(kind, 3.5, [1.5, 2.5, 3.5])] * 3
