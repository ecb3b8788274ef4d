import json

import pytest

from scrapy_beans import Page
from scrapy_beans.drafting.data_paths import data_paths
from scrapy_beans.drafting.proposals import Proposal


def script(attributes, data):
    return f"<script {attributes}>{json.dumps(data)}</script>"


LD, NEXT = 'type="application/ld+json"', 'id="__NEXT_DATA__" type="application/json"'
FACTS = [{"name": "Size", "value": "S"}, {"name": "Maker's mark", "value": "wanted"}]


@pytest.mark.parametrize(
    ("source", "selector"),
    [
        (script(LD, {"@graph": [{"@type": "Book", "offers": [{"sku": "wanted"}]}]}), "Book -> $.offers.sku"),
        ('<p itemscope itemtype="https://schema.org/Book"><b itemprop="name">wanted</b>', "Book -> $.name"),
        (
            script(LD, {"@type": "Book", "additionalProperty": FACTS}),
            r"Book -> $.additionalProperty[?@.name == 'Maker\'s mark'].value",
        ),
        (script(NEXT, {"props": {"pageProps": {"book": {"sku": "wanted"}}}}), "$..book.sku"),
        (script(NEXT, {"Book:17": {"__typename": "Book", "sku": "wanted"}}), "$[?@.__typename == 'Book'].sku"),
        (script('id="book" type="application/json"', {"1234": {"sku": "wanted"}}), "script#book -> $.*.sku"),
        ("""<div data-book='{"sku": "wanted"}'></div>""", "//@data-book -> $.sku"),
        ("<script>window.book = {sku: 'wanted'};</script>", "book -> $.sku"),
        ('{"a b": [{"sku": "wanted"}]}', "$['a b'][*].sku"),
    ],
)
def test_a_value_has_a_path_without_indexes_or_ids_that_reads_it(source, selector):
    page = Page(source)
    field = next(path for path in data_paths(page) if path.values == ["wanted"]).field()
    assert field.selector == selector
    assert Proposal(str, field).read(page) == "wanted"


def test_broken_data_hides_no_other():
    page = Page(f'<script {NEXT}>{{"a": </script><script {LD}>{{"@type": </script><script>var a = [1, 2]</script>')
    assert [(path.anchor, path.values) for path in data_paths(page)] == [("a", [1, 2])]
