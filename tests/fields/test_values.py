from decimal import Decimal
from enum import Enum
from typing import Any

import pytest

from scrapy_beans import (
    Attr,
    Bean,
    Carried,
    Const,
    Custom,
    Exists,
    ExtractionError,
    File,
    First,
    Html,
    Image,
    Json,
    JsVar,
    Link,
    Nested,
    Param,
    Regex,
    Text,
    Trail,
    Url,
)
from tests.support.beans import read


class Row(Bean):
    n: int = Text("b")


class Sparse(Bean):
    n: int | None = Json("$.n")


class Entry(Bean):
    n: int = Json("$.n")


LINKS = (
    '<base href="/d/"><a href="#x"></a><a href="javascript:f()"></a><a href="mailto:a@b"></a><a href=""></a><a href=e>'
)
ITEMS = '{"items": [{"n": 1}, {"n": 2}]}'


@pytest.mark.parametrize(
    ("annotation", "field", "page", "expected"),
    [
        (str, Text("p"), "<p> </p><p>a  <b>b</b></p>", "a b"),
        (str, Text("p", own=True), "<p>a <b>b</b></p>", "a"),
        (str, Text("script"), "<script>a  = 1</script>", "a  = 1"),
        (str, Html("p"), "<p><b>b</b></p>", "<b>b</b>"),
        (str, Html("b", outer=True), "<p><b>b</b></p>", "<b>b</b>"),
        (str, Attr("a", "x", "y"), '<a x="" y="2">', "2"),
        (str, Attr(xpath="//a/@y"), '<a y="2">', "2"),
        (bool, Exists("a"), "<a></a>", True),
        (bool, Exists("b"), "<a></a>", False),
        (bool, Exists("a", re="out"), "<a>in</a>", False),
        (bool, Exists(xpath="//a"), "<a></a>", True),
        (bool, Exists(xpath="count(//a) > 1"), "<a></a>", False),
        (bool, Exists(xpath="count(//a) = 1"), "<a></a>", True),
        (bool, Exists(xpath="count(//b)"), "<a></a>", False),
        (bool, Exists(xpath="//a/@x"), '<a x="false"></a>', True),
        (list[str], Link("a"), LINKS, ["https://shop.example/d/e"]),
        (str, Image("img", ("src", "data-src")), '<img src="data:," data-src="/i">', "https://shop.example/i"),
        (str, File("a"), '<a href="f.pdf">', "https://shop.example/p/f.pdf"),
        (list[int], Regex(r"n=(\d)"), "n=1 n=2", [1, 2]),
        (str, Regex(r"n=\d"), "n=1 n=2", "n=1"),
        (int, Text("p", re=r"of (\d+)"), "<p>none</p><p>1 of 9</p>", 9),
        (int | None, Text("p", re=r"of (\d+)"), "<p>1</p>", None),
        (int, Text("p", re="a+", parse=len), "<p>baab</p>", 2),
        (int, Text("p", default=7), "", 7),
        (int, Text("p", default=7), "<p>0</p>", 0),
        (list[str], Text("p"), "", []),
        (list[str], Text("p", parse=str.split), "<p>a b</p><p>c</p>", ["a", "b", "c"]),
        (list[int], Text("p", parse=lambda text: map(int, text.split())), "<p>1 2</p>", [1, 2]),
        (list[str], Text("p", parse=lambda text: tuple(text)), "<p>ab</p>", ["a", "b"]),
        (list[tuple[str, str]], Text("p", parse=lambda text: tuple(text)), "<p>ab</p>", [("a", "b")]),
        (list[int], First(Text("p", parse=str.split), re=r"\d"), "<p>a1 b c2</p>", [1, 2]),
        (int, First(Text("a"), Text("b"), Const(3)), "<b>0</b>", 0),
        (list[Row], Nested("li"), "<li><b>1</b><li><b>2</b>", [Row(n=1), Row(n=2)]),
        (Row | None, Nested("li"), "<b>1</b>", None),
        (str, Json("$.a"), 'f({"a": " x "})', " x "),
        (bool, Json("$.a", default=True), '{"a": false}', False),
        (list[int], Json("$.a"), '{"a": [0, null, "", "2"]}', [0, 2]),
        (Any, Json("$.a"), '{"a": [0.1, null]}', [0.1, None]),
        (dict[str, Decimal], Json("$"), '{"a": 0.1}', {"a": Decimal("0.1")}),
        (str, Json("$.a", Text("b")), '{"a": "<b>x</b>y"}', "x"),
        (list[Entry], Json("$.items"), ITEMS, [Entry(n=1), Entry(n=2)]),
        (list[int], Json("$.items", Json("$.n")), ITEMS, [1, 2]),
        (list[int], Json("$.items", First(Json("$.m"), Json("$['n']"))), ITEMS, [1, 2]),
        (list[int], Json("$.items", Json("$[*].n")), ITEMS, [1, 2]),
        (str, Json("$.a", css="script"), '<script>{}</script><script>{"a": "x"}</script>', "x"),
        (str, Json("$.a", css="div"), '<div hidden>{"a": "x   y\u00a0z"}</div>', "x   y\u00a0z"),
        (Entry, JsVar("s", "$.e"), "<script>var s = {e: {n: 1 + 1}}</script>", Entry(n=2)),
        (str, Url(), "", "https://shop.example/p/1"),
        (list[str], Trail(), "", []),
        (str | None, Carried(), "", None),
        (Decimal, Json("$.a", re=r"[\d.]+", decimal=","), '{"a": -1.234}', Decimal("1.234")),
        (str, Const(Enum("Size", {"SMALL": "s"}).SMALL, re=".+"), "", "s"),
        (str, Const(""), "", ""),
        (list[Any], Custom(lambda context: {"a": 1, "b": 2}.values()), "", [1, 2]),
        (list[int], Custom(lambda context: range(2)), "", [0, 1]),
        (list[str], Custom(lambda context: "ab"), "", ["ab"]),
        (int, Custom(lambda context: context.read(Text("b"))), "<b>4</b>", 4),
    ],
)
def test_a_field_gives_its_value_and_no_warning(annotation, field, page, expected, caplog):
    value = read(annotation, field, page)
    assert (value, type(value), caplog.messages) == (expected, type(expected), [])


@pytest.mark.parametrize(
    ("annotation", "field", "page", "expected", "place"),
    [
        (int | None, Text("p"), "<p>x</p><p>1</p>", None, "Case.value"),
        (int, Text("p", default=5), "<p>x</p>", 5, "Case.value"),
        (list[int], Text("p"), "<p>1<p>x<p>3", [1, 3], "Case.value"),
        (list[int], Text("p"), "<p>x", [], "Case.value"),
        (int | None, Text("p", parse=int), "<p>x", None, "Case.value"),
        (int | None, Custom(lambda context: 1 // 0), "", None, "Case.value"),
        (int, First(Text("a"), Text("b")), "<a>x</a><b>2</b>", 2, "Case.value"),
        (int | None, Json("$.a"), "<p>", None, "Case.value"),
        (int, Json("$.a", css="p"), '<p>{</p><p>{"a": 1}</p>', 1, "Case.value"),
        (Sparse | None, Json("$.items"), ITEMS, None, "Case.value"),
        (Sparse | None, Json("$.a"), '{"a": false}', None, "Case.value"),
        (list[str], Attr(xpath="//a"), "<a href=x>", [], "Case.value"),
        (list[Row], Nested("li"), "<li><li><b>2</b>", [Row(n=2)], "Row.n"),
    ],
)
def test_a_failure_is_local_and_logged_once(annotation, field, page, expected, place, caplog):
    assert read(annotation, field, page) == expected
    assert [message.partition(":")[0] for message in caplog.messages] == [place]


def test_a_required_list_may_not_be_empty():
    with pytest.raises(ExtractionError, match=r"^Case\.value"):
        read(list[str], Text("p", required=True), "")


def test_a_relative_link_on_a_page_with_no_url_is_a_failure(caplog):
    page = '<a href="/a"></a><a href="#top"></a><a href="https://b.example/">'
    assert read(list[str], Link("a"), page, url="") == ["https://b.example/"]
    assert len(caplog.messages) == 1
    assert "Pass url=" in caplog.text


def test_a_list_of_a_param_has_every_value():
    url = "https://shop.example/?tag=a+b&x=1&tag=&tag=%C3%A9"
    assert read(list[str], Param("tag"), "", url=url) == ["a b", "é"]
    assert read(str, Param("tag"), "", url=url) == "a b"
    assert read(list[str], Param("other"), "", url=url) == []
