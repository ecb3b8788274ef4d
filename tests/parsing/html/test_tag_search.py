import random

from scrapy_beans.parsing.html import compile_css, compile_xpath, parse_document
from scrapy_beans.parsing.html.xpath_plan import _SPARSE_TAGS

NAMES = ["a", "p", "h2", "html", "body", "title", "svg", "math", "mi", "foreignobject", "lineargradient", "odd", "x"]
TAGS = [*NAMES, "A", "ODD", "foreignObject", "x:a", "svg:a", "a-b", "template", "template shadowrootmode=open", "table"]


def test_a_bare_tag_finds_what_its_selector_does():
    chance, found = random.Random(0), 0
    queries = [(compile_css(name), compile_css(f":is({name})")) for name in NAMES]
    for _ in range(200):
        document = parse_document(
            "".join(f"<{chance.choice(['', '', '/'])}{tag}>" for tag in chance.choices(TAGS, k=30))
        )
        for each in (document, document.in_templates(None)[0]):
            for by_tag, by_selector in queries:
                ids = [node.mem_id for node in by_tag.all(each, None)]
                assert ids == [node.mem_id for node in by_selector.all(each, None)]
                found += len(ids)
    assert found > 2000


def test_an_xpath_of_a_sparse_tag_finds_what_a_full_search_does():
    chance, found = random.Random(0), 0
    names = sorted(_SPARSE_TAGS)
    tags = [*TAGS, *names, *(f"{name.upper()} class=a" for name in names), "x:h1", "svg:time", "frameset", "td"]
    pairs = []
    for path in (f"//{name}{test}" for name in names for test in ("", "[@class='a']", "[1]")):
        pairs.append((compile_xpath(path), compile_xpath(f"/descendant-or-self::node(){path[1:]}")))
    for _ in range(100):
        markup = "".join(f"<{chance.choice(['', '', '/'])}{tag}>" for tag in chance.choices(tags, k=30))
        # The full search leaves a complete copy for lxml, which the other would then use.
        one, other = parse_document(markup), parse_document(markup)
        for by_tag, in_full in pairs:
            expected = [node.html for node in in_full.all(other, None)]
            assert [node.html for node in by_tag.all(one, None)] == expected
            first = by_tag.first(one, None)
            assert ([] if first is None else [first.html]) == expected[:1]
            found += len(expected)
    assert found > 1000
