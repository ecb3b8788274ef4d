import random

from scrapy_beans.parsing.html import compile_css, parse_document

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
