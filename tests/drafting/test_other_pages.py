"""What is proposed on one page reads the same thing on a page that is laid out a little differently."""

import json

import pytest

from scrapy_beans import Page, draft, extract, extract_all
from scrapy_beans.drafting.outline import Outline
from scrapy_beans.drafting.picking import Picker
from scrapy_beans.drafting.proposals import make_bean
from scrapy_beans.rules import read_rules

URL = "https://shop.example/p"
RELATED = '<div class="more"><a href="/q">Other</a><b class="price">3.00</b></div>'


def clicked(body, text, **options):
    page = Page(body, URL)
    element = next(each for each in Outline.of(page).elements if each.node.text(deep=False) == text)
    return Picker(page, make_bean("Item", {}, **options)).for_element(element)[0]


def read(choice, body, **options):
    rule = choice.rule | {"type": choice.rule.get("type", "str").removesuffix(" | None") + " | None"}
    rules = {"beans": {"Item": {"url": "/p", "fields": {"value": rule}, **options}}}
    (bean,) = read_rules(json.dumps(rules).encode(), "rules.json", variables={}, registry={}).beans
    return [each.value and str(each.value) for each in extract_all(bean, Page(body, URL))]


def product(prices):
    return f'<div class="product"><h1>Tea</h1><p>{prices}</p></div>'


def price(amount, more=""):
    return f'<b class="price {more}">{amount}</b>'


def data(**thing):
    return f'<script type="application/ld+json">{json.dumps(thing)}</script>'


@pytest.mark.parametrize(
    ("shown", "other", "wanted"),
    [
        (price("18.50"), product(f"<del>{price('21.00')}</del><ins>{price('17.00')}</ins>"), "17.00"),
        (price("18.50"), product(f'<s class="price">21.00</s>{price("17.00")}'), "17.00"),
        (price("21.00", "old") + price("18.50"), product(price("17.00")), "17.00"),
        (price("18.50") + price("21.00", "was"), product(price("20.00", "was") + price("17.00")), "17.00"),
        (price("18.50"), RELATED + product(price("17.00")), "17.00"),
        (price("18.50"), product("Sold out") + RELATED, None),
    ],
)
def test_a_price_is_neither_a_former_one_nor_that_of_another_item(shown, other, wanted):
    page = Page(product(shown), URL)
    for found in (draft([page], [{"price": "18.50"}]), draft([page])):
        got = found.found["price"].read(Page(other, URL))
        assert (got and str(got)) == wanted
    assert read(clicked(product(shown), "18.50"), other) == [wanted]


def test_a_former_price_is_read_if_it_is_the_one_asked_for():
    sale = product(f"<del>{price('§')}</del>{price('18.50')}")
    bean = draft([Page(sale.replace("§", "21.00"), URL)], [{"old_price": "21.00"}]).bean
    assert extract(bean, Page(sale.replace("§", "30.00"), URL)).old_price == 30


@pytest.mark.parametrize(
    ("around", "row", "label"),
    [
        ("<table>{}</table>", '<tr><td>{}<td class="data">{}', "Origin"),
        ("<table>{}</table>", "<tr><td>{}<td>{}", "Place where the leaves grew"),
        ("<ul>{}</ul>", "<li><span>{}</span><span>{}</span>", "Origin"),
    ],
)
def test_a_click_beside_a_label_holds_when_a_row_is_added(around, row, label):
    choice = clicked(around.format(row.format(label, "Uji") + row.format("Kind", "Green")), "Uji")
    assert read(choice, around.format(row.format("Kind", "Black") + row.format(label, "Assam"))) == ["Assam"]


def test_a_click_in_a_table_row_holds_when_a_column_is_added():
    choice = clicked("<table><tr><th>Name<th>Town<tr><td>Ann<td>Rome<tr><td>Bo<td>Oslo</table>", "Oslo", each="tr")
    other = "<table><tr><th>Name<th>Age<th>Town<tr><td>Cy<td>4<td>Bern</table>"
    assert (choice.name, read(choice, other, each="tr")) == ("town", ["Bern"])


def test_a_click_beside_a_label_in_a_row_holds_when_a_row_has_more():
    card = "<article><dl>{}<dt>Kind<dd>Green<dt>Origin<dd>{}</dl></article>".format
    choice = clicked(card("", "Uji") + card("", "Yame"), "Uji", each="article")
    assert read(choice, card("<dt>Year<dd>New", "Assam"), each="article") == ["Assam"]


def test_a_value_with_only_a_position_is_read_from_the_data_about_the_page():
    def story(author, banner=""):
        things = data(**{"@type": "Organization", "name": "Tea News"})
        things += data(**{"@type": "Article", "headline": "Spring", "author": {"@type": "Person", "name": author}})
        return f"{things}<h1>Spring</h1><div>{banner}<p>Notes</p><p>{author}</p></div>"

    assert read(clicked(story("Tea News"), "Tea News"), story("Ann Lee", "<p>Sale</p>")) == ["Ann Lee"]


def test_a_selector_that_is_right_only_by_coming_first_says_so():
    assert clicked('<p class="note">One</p><p class="note">Two</p>', "One").is_by_position
    assert clicked("<ul><li><i>1</i> <i>2</i><li><i>3</i> <i>4</i></ul>", "4", each="li").is_by_position
    assert not clicked('<p class="note">One</p><p>Two</p>', "One").is_by_position


def cards(*contents):
    return "".join(f"<article>{each}</article>" for each in contents)


@pytest.mark.parametrize(
    ("one", "other", "is_by_position"),
    [
        ("<strong>Uji</strong>", "<strong>Yame</strong>", True),
        ('<p class="note">Uji</p>', '<p class="note">New</p><p class="note">Yame</p>', True),
        ('<p class="note">Uji</p>', '<p class="note">Yame</p>', False),
        ("<h2>Uji</h2>", "<h2>Yame</h2>", False),
    ],
)
def test_a_field_of_a_row_says_so_if_a_sibling_could_take_its_place(one, other, is_by_position):
    assert clicked(cards(one, other), "Uji", each="article").is_by_position is is_by_position


@pytest.mark.parametrize(
    "former", [f"<del>{price('21.00')}</del>", '<s class="price">21.00</s>', price("21.00", "old")]
)
def test_a_click_on_a_former_price_reads_no_current_one(former):
    sale, plain = former + price("18.50"), price("5.00")
    body = cards(sale, plain)
    assert read(clicked(body, "21.00", each="article"), body, each="article") == ["21.00", None]
    choice = clicked(product(sale), "21.00")
    assert read(choice, product(sale)) + read(choice, product(plain)) == ["21.00", None]


def test_a_click_beside_a_former_price_in_the_same_element_reads_the_current_one():
    choice = clicked(product(price("<del>21.00</del>18.50")), "18.50")
    assert read(choice, product(price("<del>30.00</del>17.00"))) == ["17.00"]


def test_a_row_that_runs_on_passes_over_a_former_price():
    rows = {"each": "h2", "until": "h2"}
    choice = clicked(f"<h2>A</h2>{price('18.50')}<h2>B</h2>{price('5.00')}", "18.50", **rows)
    assert read(choice, f"<h2>C</h2><del>{price('21.00')}</del>{price('17.00')}", **rows) == ["17.00"]


@pytest.mark.parametrize(
    ("name", "wanted"), [("washer", "9.00"), ("oldenburg", "9.00"), ("oldprice", "18.50"), ("wasPrice", "18.50")]
)
def test_only_a_whole_word_marks_a_former_price(name, wanted):
    page = Page(product(price("9.00", name) + price("18.50") * (wanted == "18.50")), URL)
    assert str(draft([page]).found["price"].read(page)) == wanted


@pytest.mark.parametrize(
    ("label", "name"), [('Maker\'s "mark"', "maker_s_mark"), ("a\\b [x]", "a_b_x"), ("Größe", "größe")]
)
def test_a_label_may_have_any_characters(label, name):
    table = "<table><tr><th>{}<td>{}<tr><th>{}<td>{}</table>".format
    choice = clicked(table(label, "Uji", "Kind", "Green"), "Uji")
    assert (choice.name, read(choice, table("Kind", "Black", label, "Assam"))) == (name, ["Assam"])
