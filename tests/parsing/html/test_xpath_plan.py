from random import Random

import pytest

from scrapy_beans.parsing.html import compile_xpath, parse_document, parse_fragment

TAGS = ["div", "div", "p", "a", "a", "b", "li", "or", "svg", "foreignObject", "clippath", "template", "x:y", "x{y"]
NAMES = ["class", "class", "id", "type", "href", "xlink:href", "viewBox", "viewbox"]
VALUES = ["", "a", "a", "A", "ab", "a b", "a\tb", " a", " ", "é", "1", "a and b", "]/\\"]
TESTS = [
    *["@{n}", "@{n}='{v}'", "contains(@{n}, '{v}')", 'starts-with(@{n},"{v}")', "@{n} and @class = '{v}'"] * 4,
    *["contains(concat(' ', normalize-space(@{n}), ' '), ' {v} ')", "not(@{n})", "@{n}!='{v}'", "@{n} or @id"] * 2,
    *["1", "2", "last()", "position() > 1", "{t}", "not({t})", ".//{t}/@{n}", "contains(., '1')", "text()"],
    *["normalize-space()", "../{t}", "//{t}", "@id or//{t}", "2*/html//@id", "count(*) = 1", "preceding-sibling::{t}"],
    *[".='{v}'", "text() = '{v}'", "contains(., '{v}')", "starts-with(text(),'{v}')", "normalize-space()='{v}'"] * 2,
]
AXES = ["following-sibling", "preceding-sibling", "parent", "ancestor", "following", "descendant", "self"]
ENDINGS = ["", "", "/text()", "//text()", "/@{n}", "/@{n}", "//@{n}", "/..", "/node()", "/text()[2]", "/@{n}/../{t}"]
FORMS = [*["{0}"] * 8, "({0})[1]", "({0})[2]//text()", "string({0})", "count({0})", "{0} | {1}", "({0}|{1})[b]/.."]


def markup(random, depth=0):
    if depth > 1 and random.random() < depth / 7:
        return random.choice([f"t{random.randrange(99)}", " ", "a", "a", "b", "<!--c-->", "x\x01y"])
    tag, values = random.choice(TAGS), [*VALUES, "a\x0cb"]
    attributes = "".join(
        f" {name}" + random.choice(["", *[f'="{random.choice(values)}"'] * 5])
        for name in random.sample(NAMES, random.randrange(5))
    )
    return f"<{tag}{attributes}>{''.join(markup(random, depth + 1) for _ in range(random.randrange(5)))}</{tag}>"


def expression(random):
    def filled(text):
        return text.format(n=random.choice(NAMES), v=random.choice(VALUES), t=random.choice(tags))

    def path():
        steps = random.choice([*["//"] * 8, ".//", ".//", "./", "", "/html/body/"])
        for index in range(random.choice([1, 1, 2, 2, 3])):
            steps += random.choice(["/", "//", "/", "//", f"/{random.choice(AXES)}::"]) if index else ""
            steps += random.choice(tags)
            steps += "".join(f"[{filled(random.choice(TESTS))}]" for _ in range(random.choice([0, 0, 1, 1, 2])))
        return steps + filled(random.choice(ENDINGS))

    tags = [*TAGS[:-1], "*", "*", "*", "clipPath", "foreignobject", "x_y", "DIV"]
    return random.choice(FORMS).format(path(), path())


def answer(xpath, document, row=None):
    found = compile_xpath(xpath).all(document, None if row is None else document.root.css("*")[row])
    return [node if isinstance(node, str) else (node.parent.tag, node.html) for node in found]


@pytest.mark.parametrize("seed", range(4))
def test_the_answer_is_that_of_lxml_on_the_whole_page(seed, monkeypatch):
    random, answered = Random(seed), 0
    for _ in range(25):
        page = random.choice(["", "<!doctype html>"]) + "".join(markup(random) for _ in range(4))
        parse = random.choice([parse_document, parse_document, parse_fragment])
        shared = parse(page)
        for _ in range(12):
            xpath, row = expression(random), random.choice([None, None, random.randrange(len(shared.root.css("*")))])
            with monkeypatch.context() as patch:
                for shortcut in ("plain_path", "paths_in", "levels_up"):
                    patch.setattr(f"scrapy_beans.parsing.html.xpath.{shortcut}", lambda xpath: None)
                expected = answer(xpath, parse(page), row)
            assert answer(xpath, parse(page), row) == answer(xpath, shared, row) == expected, (xpath, row, page)
            answered += bool(expected)
    assert answered > 30


PAGE = "<nav><ul><li><a href=/>Home</a></ul></nav><main><h2 class=title>A<b>B</b></h2><dl><dt>Size<dd>9</dl></main>"


@pytest.mark.parametrize(
    ("xpath", "row", "expected", "copied"),
    [
        ("//h2[contains(@class, 'title')]//text()", None, ["A", "B"], ""),
        ("//nav//li/a/@href", None, ["/"], ""),
        ("normalize-space(//h2)", None, ["AB"], "head body nav main h2 dl b"),
        ("//dt[.='Size']/following-sibling::dd/text()", None, ["9"], "head body nav main h2 dl dt dd"),
        ("//*[text()='Size']/text()", None, ["Size"], "head body nav main h2 dl dt dd"),
        ("//a[contains(., 'Next')]/@href", None, [], ""),
        ("//a/@href", 4, ["/"], "head body nav main ul li a"),
    ],
)
def test_only_what_an_xpath_can_see_is_copied(xpath, row, expected, copied):
    document = parse_document(PAGE)
    assert answer(xpath, document, row) == expected
    assert [copy.tag for copy in document.lxml_tree.originals] == ["html", *copied.split()]


def test_a_partly_copied_element_is_judged_by_all_its_text():
    page = "<p>a<b>-</b>b<i id=x></i></p><p>ab</p>"
    assert answer("//p[.='ab']/text() | //i/@id", parse_document(page)) == ["x", "ab"]


def test_id_finds_the_first_of_two_namesakes():
    page = "<div><p id=x>first</p></div><div><p id=x>second</p></div>"
    assert answer("id('x')/text()", parse_document(page)) == ["first"]


def test_a_long_chain_of_descendants_is_answered_on_a_deep_page():
    page = "<section><div><div><div><div><p>in</div></div></div></div></section>" + "<div>" * 400 + "<p>out"
    assert answer("//section//div//div//div//div//p/text()", parse_document(page)) == ["in"]


def test_a_prefixed_attribute_does_not_hide_its_namesake():
    page = "<svg><a xlink:href=old href=new>1</a><a xlink:href=new>2</a></svg>"
    assert answer("//a[@href='new']/text()", parse_document(page)) == ["1"]


def test_many_broad_xpaths_share_one_complete_copy():
    document = parse_document("<p>a" * 1000)
    assert [answer("//p/text()", document) for _ in range(5)] == [["a"] * 1000] * 5
    assert document.lxml_tree.is_complete
