"""Fields for what a user points at, and putting them into a rule file's text."""

import json

import pytest

from scrapy_beans import Page
from scrapy_beans.drafting.outline import Outline
from scrapy_beans.drafting.picking import Picker
from scrapy_beans.drafting.proposals import make_bean
from scrapy_beans.drafting.rule_text import RuleText
from scrapy_beans.errors import DeclarationError

LIST = """<h1>Tea</h1><dl><dt>Weight<dd>85<dt>Origin<dd>Uji</dl><table>
<tr class=row><td><a href=/p/1>Sencha</a><td>4<td><img src=/1.png data-sku=k1>
<tr class=row><td><a href=/p/2>Matcha</a><td>4.5<td></table>"""
FEED = """<?xml version="1.0"?><rss xmlns:dc="urn:dc"><channel><title>News</title>
<item><title>One</title><dc:creator>Ann</dc:creator></item>
<item><title>Two</title><dc:creator>Bo</dc:creator></item></channel></rss>"""
DATA = {"total": 2, "items": [{"a b": "x", "new": True}, {"a b": "y", "new": False}]}


def picker(body, **options):
    return Picker(page := Page(body, "https://shop.example/"), make_bean("Item", {}, **options)), page


def picked(body, tag, index=0, **options):
    found, page = picker(body, **options)
    element = [each for each in Outline.of(page).elements if each.tag == tag][index]
    return {each.label: each for each in reversed(found.for_element(element))}


def test_an_element_gives_its_text_link_image_attribute_and_list():
    link, image = picked(LIST, "a", 1), picked(LIST, "img")
    assert (link["Text"].value, link["Link"].value) == ("Matcha", "https://shop.example/p/2")
    assert link["Text"].is_by_position
    assert not picked(LIST, "h1")["Text"].is_by_position
    assert link["All like this"].value == ["Sencha", "Matcha"]
    assert (image["Image"].value, image["Attribute data-sku"].value) == ("https://shop.example/1.png", "k1")
    assert picked(LIST, "dd", 1)["Text beside “Origin”"].rule == {"by_label": "Origin"}


def test_a_value_with_only_a_position_is_first_offered_from_a_named_place():
    def first_rule(text):
        found, page = picker(f"<ol><li>Home<li>{text}<li>More</ol><h1>{text}</h1>")
        return found.for_element([each for each in Outline.of(page).elements if each.tag == "li"][1])[0].rule

    assert first_rule("Dragon Well tea") == {"text": "h1"}
    assert ":nth-" in first_rule("New")["text"]


def test_a_field_for_rows_is_relative_and_fits_every_row():
    cell = picked(LIST, "td", 1, each=".row")["Text"]
    assert ([*map(str, cell.rows)], cell.rule["type"]) == (["4", "4.5"], "decimal")
    assert picked(LIST, "img", each=".row")["Image"].rule == {"image": "img", "type": "str | None"}
    assert picked(LIST, "h1", each=".row")["Text"].rule == {"whole_page": {"text": "h1"}}
    assert picked(LIST, "a", 1, each="a")["Text"].rows == ["Sencha", "Matcha"]
    assert picked("<h2>A</h2><p>one</p><h2>B</h2><p>two</p>", "p", 1, each="h2", until="h2")["Text"].rows == [
        "one",
        "two",
    ]


def test_xml_and_json_values_are_picked():
    assert picked(FEED, "title", 2)["Text"].value == "Two"
    assert picked(FEED, "dc|creator", 1, each="item")["Text"].rows == ["Ann", "Bo"]
    assert picker(FEED)[0].for_text("Bo")[0].value == "Bo"
    whole, in_rows = picker(json.dumps(DATA))[0], picker(json.dumps(DATA), each="$.items")[0]
    assert [each.value for each in whole.for_json(("items", 1, "a b"))] == ["y", ["x", "y"]]
    assert in_rows.for_json(("items", 1, "new"))[0].rows == [True, False]
    assert in_rows.for_text("2")[0].rule == {"whole_page": {"json": "$.total"}, "type": "int"}


def test_a_selected_text_is_found_in_a_script():
    body = '<script type="application/ld+json">{"@type": "Product", "name": "Caf\\u00e9"}</script>'
    assert picker(body)[0].for_text('"Caf\\u00e9"')[0].value == "Café"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fields:  # None yet.\n", "fields: {a: {link: b}}  # None yet.\n"),
        ("fields: {}\n", "fields: {a: {link: b}}\n"),
        ("url: /\n", "url: /\n    fields: {a: {link: b}}\n"),
        ("fields:\r\n      z: {text: z}  # Z.\r\n", "fields:\r\n      z: {text: z}  # Z.\r\n      a: {link: b}\r\n"),
        (
            "fields:\n      a:\n        link: a  # One.\n        follow: true  # Two.\n",
            "fields:\n      a: {link: b, follow: true}  # One.  # Two.\n",
        ),
    ],
)
def test_a_field_is_put_in_with_the_comments_kept(before, after):
    head = "beans:\n  Item:\n    "
    assert RuleText("a.yaml", head + before).with_field("Item", "a", {"link": "b"}) == head + after


def test_a_json_file_stays_json():
    text = RuleText("a.json", '{"beans": {"A": {"fields": {"a": {"text": "a"}}}}}').with_field("A", "b", {"text": None})
    assert json.loads(text)["beans"]["A"]["fields"] == {"a": {"text": "a"}, "b": {"text": None}}


@pytest.mark.parametrize("rule", [{"text": "a", "type": "list[str]"}, {"link": "a"}])
def test_links_that_are_followed_are_not_lost(rule):
    text = RuleText("a.yaml", 'beans: {A: {fields: {links: {link: a, follow: true, type: "list[str]"}}}}')
    with pytest.raises(DeclarationError, match="follow"):
        text.with_field("A", "links", rule)
