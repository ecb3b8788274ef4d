"""Templates, shadow roots, comments and hidden elements."""

import pytest

from scrapy_beans import Bean, Html, Json, Link, Nested, Text, extract_all
from tests.support.beans import read

PAGE = """<base href=/b/><div id=a><template id=t><p class=n>7<template><p class=n>6</p></template></p></template>
<p class=n>8</p></div><div id=b><template><tr><td class=n>5</td></tr></template></div>"""


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (Text("template .n"), [7, 6, 5]),
        (Text("#a > template > .n"), [7]),
        (Text("template template .n"), [6]),
        (Text("template#t"), [7]),
        (Text("div:has(template td) td"), [5]),
        (Text("template .n:contains(5)"), [5]),
        (Text(xpath="//template//td"), [5]),
        (Text(".n"), [8]),
        (Text("div"), [8]),
        (Text("div:has(template)"), [8]),
        (Text("div:contains(7), .template, [id=template]"), []),
        (Text(xpath="//*[@class='n' or @template or . = 'template']"), [8]),
    ],
)
def test_only_a_selector_that_names_template_sees_inside_one(field, expected):
    assert read(list[int], field, PAGE) == expected


def test_reading_a_template_leaves_the_page_as_it_was():
    class Row(Bean, each="div"):
        inside: list[int] = Text("template .n")
        outside: list[int] = Text(".n")
        html: str = Html("> *", outer=True)

    first, second = extract_all(Row, PAGE)
    assert (first.inside, first.outside, second.inside, second.outside) == ([7, 6], [8], [5], [])
    assert second.html == '<template><tr><td class="n">5</td></tr></template>'


def test_rows_in_a_template_are_read_like_any_others():
    class Row(Bean, each="template li"):
        name: str = Text("b")
        url: str = Link(xpath="a")

    rows = "".join(f"<li><b>n{n}</b><a href={n}></a>" for n in range(9))
    found = extract_all(Row, f"<base href=/b/><b>x</b><template>{rows}</template>", url="https://a.example/")
    assert found == [Row(name=f"n{n}", url=f"https://a.example/b/{n}") for n in range(9)]


def test_a_template_in_markup_from_json():
    data = '{"rows": "<tr><td>1<template><b>2</b></template>"}'
    assert [read(int, Json("$.rows", Text(css)), data) for css in ("td", "template b")] == [1, 2]


SHADOW = """<x-card><template shadowrootmode="open"><h2><slot name="title">Untitled</slot></h2>
<p class="price">From <slot>nothing</slot> euros</p><p><slot name="note">No note</slot></p>
<x-tag><template shadowrootmode="open"><em>new</em></template></x-tag><template><i>later</i></template>
</template><b>5</b><span slot="title">Mug</span></x-card>"""


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ("x-card", ["Mug From 5 euros No note new"]),
        ("x-card .price", ["From 5 euros"]),
        ("template .price", ["From 5 euros"]),
        ("h2", ["Mug"]),
        ("x-card > b", ["5"]),
        ("em", ["new"]),
        ("i", []),
        ("template i", ["later"]),
    ],
)
def test_a_declarative_shadow_root_reads_as_a_browser_shows_it(css, expected):
    assert read(list[str], Text(css), SHADOW) == expected


def test_a_shadow_root_stands_once_in_the_html():
    inside = '<template shadowrootmode="open"><b>1</b></template>2'
    assert read(str, Html("x-a"), f"<x-a>{inside}</x-a>") == inside


class Table(Bean):
    goals: list[int] = Text("td")
    url: str = Link("a")


@pytest.mark.parametrize(
    ("xpath", "page"),
    [
        ("//div/comment()", "<div><!-- note --><!-- <table><tr><td>4<tr><td>9</table><a href=x></a> --></div>"),
        ("//script/text()", "<script type=text/html><tr><td>4<td>9<a href=x></a></script>"),
        ("//p/@data-content", "<p data-content='<td>4<td>9<a href=x>'>"),
    ],
)
def test_markup_in_a_comment_or_other_text_is_read_by_nested(xpath, page):
    assert read(list[Table], Nested(xpath=xpath), page) == [Table(goals=[4, 9], url="https://shop.example/p/x")]


@pytest.mark.parametrize(
    ("hidden", "shown"),
    [
        ("<i hidden>x</i>", "ab"),
        ("<i style='color: red; DISPLAY : none !important'>x<b>y</b></i>", "ab"),
        ("<i style='visibility:hidden'>x</i>", "ab"),
        ("<svg><title>x</title></svg>", "a b"),
        ("<noscript>x</noscript>", "a b"),
        ("<i style='display:none;display:inline'>x</i>", "axb"),
        ("<i hidden style='display:inline'>x</i>", "axb"),
        ("<i aria-hidden=true style='--display:none'>x</i>", "axb"),
    ],
)
def test_visible_leaves_out_what_the_markup_hides(hidden, shown):
    assert read(str, Text("div", visible=True), f"<div>a{hidden}b</div>") == shown
    assert "x" in read(str, Text("div"), f"<div>a{hidden}b</div>")


@pytest.mark.parametrize("field", [Text("div :not(template)"), Text(xpath="//div//*[not(self::template)]")])
def test_a_selector_that_rules_templates_out_does_not_see_inside_them(field):
    assert read(list[str], field, "<div><p>shown</p><template><p>hidden</p></template></div>") == ["shown"]


def test_a_shadow_root_in_capitals_is_shown():
    assert read(str, Text("div"), "<DIV><TEMPLATE SHADOWROOTMODE=OPEN>a<SLOT></SLOT></TEMPLATE>b</DIV>") == "ab"
