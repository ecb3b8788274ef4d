import json
import random
from pathlib import Path

import pytest

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.html import compile_css, conditions, parse_document
from scrapy_beans.parsing.html.java_regex import compile_java

JSOUP = json.loads(Path(__file__).with_name("jsoup_cases.json").read_text(encoding="utf-8"))
PAGE = """<!doctype html><div class=row id=1><p class="ad x" title="a]b">Cook's (red)</p><!-- note --><p>7<br>8</p>
</div><div class=row><a href=/A.PNG data-n=5>x "y"</a><fb:name>n</fb:name><name>m</name><script>var k</script>"""


def texts(css, document, scope=None):
    query = compile_css(css)
    found = [document.text(node) for node in query.all(document, scope)]
    first = query.first(document, scope)
    assert found[:1] == ([] if first is None else [document.text(first)])
    return found


@pytest.mark.parametrize("case", JSOUP["cases"], ids=lambda case: case["id"])
def test_selectors_and_text_agree_with_jsoup(case):
    document = parse_document(JSOUP["documents"][case["document"]])
    before = document.html(document.root, True)
    nodes = compile_css(case["selector"]).all(document, None)
    assert [document.text(node) for node in nodes] == case["text"]
    assert [document.text(node, False) for node in nodes] == case["own_text"]
    assert document.html(document.root, True) == before


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ("p:contains(Cook's (red))", ["Cook's (red)"]),
        ('p:contains("red)")', ["Cook's (red)"]),
        ('a:contains(x "y")', ['x "y"']),
        (r"p:matches(red[)]$)", ["Cook's (red)"]),
        ('[title="a]b"]', ["Cook's (red)"]),
        ("[class~=ad]", ["Cook's (red)"]),
        ("[class~=a]", []),
        (r"[data-n~=\d]", ['x "y"']),
        ("[href$=.png]", ['x "y"']),
        ('[href$=".png"]', []),
        ("p[title!='A]B']", ["7 8"]),
        ("#1 > :eq(1)", ["7 8"]),
        ("*|name", ["n", "m"]),
        ("fb|*", ["n"]),
        ("p[*]", ["Cook's (red)"]),
        ("script:containsData(VAR k)", ["var k"]),
        ("script:contains(var)", []),
        (r"p:matchesWholeText(7\n8)", ["7 8"]),
        ("p:containsWholeOwnText(cook)", []),
        (r"p:nth-child(1 of :matches(\d))", ["7 8"]),
        ("p:contains(7), [^scrapy]", ["7 8"]),
    ],
)
def test_the_dialect_and_css_live_together(css, expected):
    assert texts(css, parse_document(PAGE)) == expected


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ("> :eq(0)", [["Cook's (red)"], ['x "y"']]),
        (":contains(7)", [["7 8"], []]),
        ("div:contains(7) p", [[], []]),
        ("p:not(:contains(7) > p):has(+ :matches(8))", [["Cook's (red)"], []]),
    ],
)
def test_the_dialect_stays_inside_rows(css, expected):
    document = parse_document(PAGE)
    assert [texts(css, document, row) for row in compile_css(".row").all(document, None)] == expected


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"\d", "٣", False),
        (r"(?U)\d", "٣", True),
        (r"[^\W]", "é", False),
        (r"\p{Alpha}", "é", False),
        (r"\p{IsHan}\p{L}", "茶é", True),
        (r"[a-z&&[^b]]", "b", False),
        (r"[a||b]", "|", True),
        (r"(?i)é", "É", False),
        (r"(?iu)é", "É", True),
        (r"(?iu)ß", "ss", False),
        (r"a(?i)b", "AB", False),
        (r"(?<n>a)\k<n>\x{41}\0101\h\z", "aaAA\xa0", True),
        (r"\Qa.b", "axb", False),
        (r"\b5\b", "共5件", True),
    ],
)
def test_regexes_mean_what_they_mean_in_java(pattern, text, expected):
    assert bool(compile_java(pattern).search(text)) is expected


def test_a_slow_regex_is_an_error_and_leaves_no_marks(monkeypatch):
    monkeypatch.setattr(conditions, "REGEX_SECONDS", 0.01)
    document = parse_document(f"<p>{'a' * 60}!</p>")
    with pytest.raises(ReadError, match="ran for more than"):
        texts("p:contains(a):matches(^(a|aa)+$)", document)
    assert "scrapy" not in document.html(document.root, True)


@pytest.mark.parametrize(
    "css", ["p:eq(-1)", "p:eq(a)", "p:contains()", "p:contains(a", "p:matches(*)", "[a=]", "p)", "a|", ":not(" * 500]
)
def test_bad_dialect_is_refused(css):
    with pytest.raises(DeclarationError, match="selector"):
        compile_css(css)


def test_any_string_is_refused_or_runs():
    chance = random.Random(1)
    pieces = [
        *"pa*|.#[]()>+~, '\"\\=^$!1é\0{",
        ":not(",
        ":has(",
        ":is(",
        ":eq(",
        ":contains(",
        ":matches(",
        "[a~=",
        "/*",
    ]
    documents = [parse_document(PAGE), parse_document("<rss><p a='1'/></rss>")]
    accepted = 0
    for _ in range(3000):
        try:
            query = compile_css("".join(chance.choices(pieces, k=chance.randint(1, 6))))
        except DeclarationError:
            continue
        accepted += 1
        for document in documents:
            query.all(document, None)
            query.first(document, document.root)
    assert accepted > 50
