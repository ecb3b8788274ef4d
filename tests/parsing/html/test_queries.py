import random

import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.parsing.html import compile_css, compile_xpath, parse_document, parse_fragment

PAGE = """<!doctype html><div class=a><div class=row @click=x>own<p class=x>1</p><span><p>deep</p></span></div>
<div class=row><p>2</p><!-- a -- b --><div><a href=" /k ">k</a></div></div></div>"""
DIALECT = ["b:eq(1)", "i:lt(2) b:gt(0)", "[^cl] > b", ":not(:eq(0)) ~ :gt(1)"]


def texts(query, document, scope=None):
    found = [document.text(node) for node in query.all(document, scope)]
    first = query.first(document, scope)
    assert found[:1] == ([] if first is None else [document.text(first)])
    return found


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (compile_css("p"), [["1", "deep"], ["2"]]),
        (compile_css("> p"), [["1"], ["2"]]),
        (compile_css("div"), [[], ["k"]]),
        (compile_css(".a p"), [[], []]),
        (compile_css(".row p"), [[], []]),
        (compile_css(":is(.a p)"), [[], []]),
        (compile_css("p:not(.row p)"), [["1", "deep"], ["2"]]),
        (compile_css("p:not(span p)"), [["1"], ["2"]]),
        (compile_css("p, .x"), [["1", "deep"], ["2"]]),
        (compile_css("a, > p"), [["1"], ["2", "k"]]),
        (compile_css("p + span"), [["deep"], []]),
        (compile_css("div:has(> a)"), [[], ["k"]]),
        (compile_css('[href=" /k "], [title="a, b > c::text"]'), [[], ["k"]]),
        (compile_xpath(".//p"), [["1", "deep"], ["2"]]),
        (compile_xpath("//p | //a"), [["1", "deep"], ["2", "k"]]),
        (compile_xpath("text()"), [["own"], []]),
        (compile_xpath(".//@href"), [[], ["/k"]]),
        (compile_xpath("comment()"), [[], ["a -- b"]]),
        (compile_xpath("count(.//p)"), [["2"], ["1"]]),
    ],
)
@pytest.mark.parametrize("rows", [compile_css(".row"), compile_xpath("//*[@class='row']")])
def test_rows_see_only_what_is_below_them(rows, query, expected):
    document = parse_document(PAGE)
    before = document.html(document.root, True)
    assert [texts(query, document, row) for row in rows.all(document, None)] == expected
    assert document.html(document.root, True) == before


@pytest.mark.parametrize(
    "query", [compile_css("html > body > table > tbody td"), compile_xpath("/html/body/*/tbody//td")]
)
def test_both_languages_see_the_browsers_tree(query):
    assert texts(query, parse_document("<table><tr><td>gap <3mm<td><fb:x a{=\x01>b</table>")) == ["gap <3mm", "b"]


@pytest.mark.parametrize(
    ("html", "css", "expected"),
    [
        ("<tr><td>1<td>2</tr><tr><td>3", "> tr", ["1 2", "3"]),
        ("<td>1</td><td>2</td>", "td", ["1", "2"]),
        ("x<table><tr><td>1</table>", "tbody td", ["1"]),
        ("a <b>1</b><i>2</i>", "*", ["1", "2"]),
        ("<html><head><title>t</title>", "head > title", ["t"]),
        ("", "*", []),
    ],
)
def test_fragments_keep_their_elements_and_gain_none(html, css, expected):
    assert texts(compile_css(css), parse_fragment(html)) == expected


def test_a_string_node_has_nothing_below_it():
    document = parse_document(PAGE)
    assert texts(compile_css("p"), document, "x") == texts(compile_xpath("//p"), document, "x") == []
    assert (document.text(" x ", False), document.html(" x ", True), document.attribute("x", "id")) == ("x", "x", None)


@pytest.mark.parametrize(
    "css", ["", "div[", "p[a", "p,", "+ p", "p >", "[a='b]", ":is(p, :odd)", "p:has(:odd)", "|b", 7]
)
def test_bad_css_is_refused(css):
    with pytest.raises(DeclarationError, match="selector"):
        compile_css(css)


@pytest.mark.parametrize(("css", "advice"), [("h1::text", r"Text\('h1'\)"), ("a::attr(href)", r"Attr\('a', ")])
def test_parsel_pseudo_elements_name_the_field_to_use(css, advice):
    with pytest.raises(DeclarationError, match=advice):
        compile_css(css)


@pytest.mark.parametrize("xpath", ["", "//p[", "nothing(.)", "$x"])
def test_bad_xpath_is_refused(xpath):
    with pytest.raises(DeclarationError, match="XPath"):
        compile_xpath(xpath)


@pytest.mark.parametrize(
    "css", ["b", "i, .k", "i b", "i > .k", ".k i b", "> b", "i + b", "i ~ b .k", ":not(i) b", "i:has(b)", *DIALECT]
)
def test_first_agrees_with_all_however_many_rows_there_are(css):
    chance = random.Random(2)
    tags = ["<i>", "<b>", "<u>", "<span class=k>", "</i>", "</b>", "</u>", "</span>", "</div><div>"]
    document = parse_document("<div>" + "".join(chance.choices(tags, [3, 3, 3, 3, 1, 1, 1, 1, 1], k=150)))
    query = compile_css(css)
    rows = compile_css("*").all(document, None)
    expected = [[node.mem_id for node in query.all(document, row)[:1]] for row in rows]
    assert any(expected)
    assert [[node.mem_id] if (node := query.first(document, row)) else [] for row in rows] == expected


@pytest.mark.parametrize("xpath", ["//h1", ".//a/@href", "(//p)[1]"])
def test_an_xpath_in_place_of_css_is_pointed_to_its_option(xpath):
    with pytest.raises(DeclarationError, match="write xpath="):
        compile_css(xpath)


@pytest.mark.parametrize(
    ("xpath", "named"),
    [
        ("//p[ends-with(., 'x')]", r"ends-with\(\).*re:test"),
        ("//p[b and lower-case (.)]", r"lower-case\(\)"),
        ("//p[fn:contains(., 'x')]", r"fn:contains\(\)"),
        ("//p[. = $name]", r"variable \$name"),
    ],
)
def test_an_unknown_xpath_function_is_named_before_a_page_needs_it(xpath, named):
    with pytest.raises(DeclarationError, match=named):
        compile_xpath(xpath)


def test_operators_node_tests_and_strings_are_not_taken_for_functions():
    query = compile_xpath("//p[(1) and(2 div (2)) and . != 'f($x)']/child::text ()")
    assert texts(query, parse_document("<p>a")) == ["a"]
