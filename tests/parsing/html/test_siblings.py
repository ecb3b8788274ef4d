import random

import pytest

from scrapy_beans.parsing.html import compile_css, parse_document

SELECTORS = """p ~ b|p:contains(zz) ~ p|p:contains(7) ~ b ~ p|div > p + b ~ i|p ~ b + i|p ~ b u|b:not(p ~ b)
|u ~ u|> p ~ b
|p:has(~ i)|div:has(> p ~ b)|p:has(+ b ~ i)|:is(div p) ~ b|p~b, i ~ p|P:nth-child(odd)|:nth-child(2)|b:nth-child(-n + 9)
|p:nth-last-child(3n-1)|b:nth-of-type(2n)|:nth-last-of-type(2)|:nth-child(2 of b)
|p:nth-child(3n) ~ b:not(:nth-child(even))"""


@pytest.mark.parametrize("css", [css.strip() for css in SELECTORS.split("|")])
def test_a_long_list_matches_as_a_short_one_does(css):
    tags = random.Random(1).choices("pbi", k=450)
    page = "<div>" + "".join(f"<{tag}>{n}<u>a{n}</u><u>b{n}</u></{tag}> " for n, tag in enumerate(tags))
    marked, walked = parse_document(page), parse_document(page)
    walked.is_crowded = dict.fromkeys("*pbiu", False) | {"div": False}
    query = compile_css(css)

    def matches(document):
        scopes = [None, *compile_css("div, p").all(document, None)[:9]]
        found = [[*query.all(document, scope), query.first(document, scope)] for scope in scopes]
        return [[node and document.html(node, True) for node in nodes] for nodes in found]

    assert matches(marked) == matches(walked)
