"""`drop=`, `whitespace=`, `visible=` and `until=`."""

from typing import Any

import pytest

from scrapy_beans import (
    Attr,
    Bean,
    DeclarationError,
    ExtractionError,
    Html,
    JsVar,
    Link,
    Nested,
    Text,
    WholePage,
    extract,
    extract_all,
)

URL = "https://shop.example/a/b"


def read(type_: Any, field: Any, page: str) -> Any:
    bean = type("One", (Bean,), {"__annotations__": {"value": type_}, "value": field})
    return extract(bean, page, url=URL).value


@pytest.mark.parametrize(
    ("field", "page", "value"),
    [
        (Text("p", drop="sup"), "<p>Ann <i>Lee<sup>[2]</sup></i>, 3</p>", "Ann Lee, 3"),
        (Text("p", drop="sup"), "<p>Ann</p><sup>1</sup>", "Ann"),
        (Text("p", drop="sup"), "<p><sup>1</sup></p><p>Bo</p>", "Bo"),
        (Text("div", drop="div"), "<div>a<div>x<div>y</div></div>b</div>", "a b"),
        (Text("p", drop="> b"), "<p><b>x</b><i><b>a</b></i></p>", "a"),
        (Text("p", drop="b:contains(ad), my-ad"), "<p><b>Ad</b><b>a</b><my-ad>x</my-ad></p>", "a"),
        (Text("code", drop=".n"), "<pre><code><i class=n>1</i>a\n<i class=n>2</i>  b</code></pre>", "a\n  b"),
        (Text("p", drop="b", visible=True), "<p>a<b>x</b><i hidden>y</i></p>", "a"),
        (Text(None, drop="head, nav"), "<title>x</title><nav>y</nav>a", "a"),
        (Text("div", drop="b"), "<div><template shadowrootmode=open>a<b>x</b><slot></slot></template>c</div>", "ac"),
        (Text("item", drop="note"), "<rss><item>a<note>x</note> &amp; b</item>c</rss>", "a & b"),
        (Html("div", drop=".ad"), "<div><p>a</p><p class=ad>x</p><p>b</p></div>", "<p>a</p><p>b</p>"),
        (Html("td", True, drop="b"), "<table><td id=c>a<b>x</b><x-y k=v>", '<td id="c">a<x-y k="v"></x-y></td>'),
        (Html("div", drop="template"), "<div>a<template>x</template></div>", "a"),
        (Html("item", True, drop="b"), "<rss><item><a>1</a><b>2</b></item></rss>", "<item><a>1</a></item>"),
        (Text("div", whitespace="keep"), "<div>\n  if a:\n    <b>b</b>()\n</div>", "  if a:\n    b()"),
        (Text("div", whitespace="keep"), "<div>a<br><br>b  c</div>", "a\n\nb  c"),
        (Text("div", whitespace="keep"), "<div><p>a</p><p> b</p>\n<p>c</p></div>", "a\n b\nc"),
        (Text("div", whitespace="keep"), "<div>a<script>x</script><del>b</del>c</div>", "abc"),
        (Text("div", whitespace="keep"), "<div><table><tr><td>1<td>2<tr><td>3</table></div>", "1\t2\n3"),
        (Text("div", whitespace="keep", drop="i"), "<div><i>1</i>a\n<i>2</i>  b</div>", "a\n  b"),
        (Text("item", whitespace="keep"), "<rss><item>a\n  b</item></rss>", "a\n  b"),
        (Text("p", visible=True), '<p>a<i style="DISPLAY : none !important">x</i><i hidden>y</i></p>', "a"),
    ],
)
def test_what_is_read(field, page, value):
    assert read(str, field, page) == value


def test_other_fields_still_see_what_one_drops():
    class Town(Bean):
        people: int = Text("p", drop="sup")
        note: int = Text("sup")
        whole: str = Html("p")

    assert extract(Town, "<p>1200<sup>3</sup></p>") == Town(people=1200, note=3, whole="1200<sup>3</sup>")


def test_dropping_does_not_join_two_numbers():
    with pytest.raises(ExtractionError):
        read(int, Text("p", drop="i"), "<p>12<i>/</i>345</p>")


class Section(Bean):
    anchor: str | None = Attr(None, "id")
    title: str = Text("h2")
    paragraphs: list[str] = Text("p")
    text: str = Text(None)


@pytest.mark.parametrize("field", [Nested("h2", until="h2, hr"), Nested(xpath="//h2", until="h2, hr")])
@pytest.mark.parametrize("around", ["{}", "<rss><x>{}</x></rss>"])
def test_a_row_runs_until_the_next_match(field, around):
    page = '<p>x</p><h2 id="a">A</h2>b<p>1</p><div><p>2</p></div><h2>B</h2><h2>C</h2><p>3</p><hr/><p>x</p>'
    assert read(list[Section], field, around.format(page)) == [
        Section(anchor="a", title="A", paragraphs=["1", "2"], text="A b 1 2"),
        Section(anchor=None, title="B", paragraphs=[], text="B"),
        Section(anchor=None, title="C", paragraphs=["3"], text="C 3"),
    ]


def test_sections_nest():
    class Part(Bean):
        title: str = Text("> h3")
        body: str = Html(None, drop="h3")

    class Chapter(Bean):
        parts: list[Part] = Nested("h3", until="h3")

    page = "<h2>A</h2><h3>a</h3><p>1</p><h3>b</h3>2<h2>B</h2><p>x</p><h3>c</h3>3"
    assert read(list[Chapter], Nested("h2", until="h2"), page) == [
        Chapter(parts=[Part(title="a", body="<p>1</p>"), Part(title="b", body="2")]),
        Chapter(parts=[Part(title="c", body="3")]),
    ]


def test_a_section_has_the_base_language_scripts_and_templates_of_its_page():
    class Story(Bean):
        url: str = Link("tr.top a")
        price: float = Text(xpath="//tr[2]/td")
        shop: int = JsVar("shop")
        hint: str = Text("template b")

    page = """<html lang=de><base href="/c/"><script>var shop = 7</script><table>
    <tr class=top><td><a href=1>A</a><tr><td>1.234<template><b>new</b></template></table>"""
    assert read(list[Story], Nested(".top", until=".top"), page) == [
        Story(url="https://shop.example/c/1", price=1234, shop=7, hint="new")
    ]


@pytest.mark.parametrize(
    ("type_", "field", "message"),
    [
        (str, Text("p", drop="a["), r"One\.value: in drop=, 'a\[' is not a CSS selector"),
        (str, Html("p", drop=["a", "b"]), "Join several with commas"),
        (str, Text("p", whitespace="pre"), 'should be "collapse" or "keep"'),
        (Section, Nested("h2", until=""), "until='' should be a CSS selector"),
        (Section, Nested(until="h2"), "Give Nested a selector"),
        (str, Text("~ p"), "starts with '~'.* until="),
        (str, Text("b, + p"), r"starts with '\+'.*following-sibling"),
    ],
)
def test_a_bad_declaration_is_refused(type_, field, message):
    with pytest.raises(DeclarationError, match=message):
        read(type_, field, "<p>a</p>")


def test_a_section_can_read_the_rest_of_its_page():
    class Part(Bean, each="h2", until="h2"):
        book: str = WholePage(Text("h1"))
        text: str = Text(None, drop="h2")

    assert extract_all(Part, "<h1>T</h1><h2>A</h2>a<h2>B</h2>b") == [Part(book="T", text="a"), Part(book="T", text="b")]


def test_a_section_that_starts_with_a_pre_is_not_all_preformatted():
    class Example(Bean, each="pre", until="pre"):
        note: str = Text("p")

    assert extract_all(Example, "<pre>a</pre><p>b\n  c</p>") == [Example(note="b c")]
