import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from itemadapter import ItemAdapter

from scrapy_beans import Page, draft, extract_all

URL = "https://site.example/a/1"
AROUND = """<html lang="en"><title>{title} | Site</title>
<header><h1 class="logo"><a href="/">Site</a></h1>
<ul class="links"><li>Open daily</li><li>Free parking</li></ul></header>
<nav><ul><li class="entry"><a href="/x">One</a> <b class="count">1</b></li>
<li class="entry"><a href="/y">Two</a></li></ul></nav>
{body}
<div class="sidebar"><span class="price">$1</span><dl><dt>Visitors<dd>9</dl></div>
<footer><p><b>Phone:</b> 555</p></footer>"""


def page(body, title="Tea"):
    return AROUND.format(body=body, title=title)


def json_ld(*things):
    return f'<script type="application/ld+json">{json.dumps({"@graph": things})}</script>'


def items(example, other=None):
    """What a bean that is drafted from one page reads on another."""
    return [
        ItemAdapter(item).asdict() for item in extract_all(draft([Page(example, URL)]).bean, other or example, url=URL)
    ]


def test_the_main_thing_gives_typed_fields_that_read_another_page():
    def product(name, price, brand, *materials):
        thing = {"@type": "Product", "name": name, "sku": "0042", "brand": brand, "releaseDate": "2024-05-01"}
        thing["material"] = materials
        offers = [{"@type": "Offer", "price": price, "priceCurrency": "EUR"}]
        related = {"@type": "Product", "name": "Other", "color": "red"}
        return json_ld({"@type": "WebSite", "name": "Site"}, thing | {"offers": offers, "isRelatedTo": related})

    assert items(product("Tea", 5, "Acme", "leaf"), product("Pot", "7.50", {"name": "Kiln"}, "clay", "cork")) == [
        {
            "title": "Pot",
            "price": Decimal("7.50"),
            "price_currency": "EUR",
            "sku": "0042",
            "brand": "Kiln",
            "materials": ["clay", "cork"],
            "release_date": date(2024, 5, 1),
        }
    ]


def test_steps_are_read_when_another_page_puts_them_in_sections():
    steps = [{"@type": "HowToStep", "text": "Boil"}, {"@type": "HowToStep", "text": "Pour"}]
    flat = {"@type": "HowTo", "name": "Tea", "totalTime": "PT5M", "step": steps}
    divided = flat | {"step": [{"@type": "HowToSection", "name": "First", "itemListElement": steps}]}
    assert items(json_ld(flat), json_ld(divided)) == [
        {"title": "Tea", "steps": ["Boil", "Pour"], "total_time": timedelta(minutes=5)}
    ]


def test_markup_gives_fields_and_what_is_around_it_gives_none():
    body = """<h1>Tea</h1><s class="price">$9.00</s><b class="sale-price">$4.50</b>
    <table><tr><th>Picked<td>2024-04-02<tr><th>Cups<td>12<span class="sr-only"> of 250 ml</span></table>
    <p><b>Origin:</b> Fujian</p><ul class="features"><li>Loose leaf<li>Hand rolled</ul>"""
    assert items(page(body)) == [
        {
            "title": "Tea",
            "price": Decimal("4.50"),
            "features": ["Loose leaf", "Hand rolled"],
            "picked": date(2024, 4, 2),
            "cups": 12,
            "origin": "Fujian",
        }
    ]


def test_a_page_of_cards_gives_an_item_for_each():
    cards = "".join(
        f'<li class="card"><h3><a href="/p/{n}">Tea no. {n}</a></h3><img src="/{n}.jpg"><b class="price">${n}.50</b>'
        '<span class="action">Buy</span></li>'
        for n in range(1, 5)
    )
    found = items(page(f"<h1>Tea</h1><ul>{cards}</ul>"))
    assert len(found) == 4
    assert found[1] == {
        "title": "Tea no. 2",
        "url": "https://site.example/p/2",
        "price": Decimal("2.50"),
        "image": "https://site.example/2.jpg",
    }


TABLE = """<table class="shops"><tr><th>City<th>Staff<th>Class
<tr><td><a href="/s/1">Oslo</a><td>1,200<td>A<tr><td><a href="/s/2">Bergen</a><td>7<td>B</table>"""


def test_a_page_that_is_a_table_gives_an_item_for_each_row():
    assert items(page("<h1>Tea</h1>" + TABLE)) == [
        {"city": "Oslo", "staff": 1200, "class_": "A", "url": "https://site.example/s/1"},
        {"city": "Bergen", "staff": 7, "class_": "B", "url": "https://site.example/s/2"},
    ]


def test_an_article_gives_its_text_and_its_table():
    prose = "<p>" + "Tea is a drink. " * 12 + "</p>"
    example = page(f'<article><h1>Tea<a href="#tea">¶</a></h1>{prose * 2}<h2>Shops</h2>{TABLE}</article>')
    [item] = items(example)
    assert list(item) == ["title", "shops", "text"]
    assert (item["title"], item["shops"][1]["city"]) == ("Tea", "Bergen")
    assert "class ShopsRow(Bean)" in draft([Page(example, URL)]).python()
    assert "ShopsRow:" in draft([Page(example, URL)]).yaml()


def test_app_state_gives_the_object_that_is_named_as_the_page_is():
    state = {"props": {"menu": {"name": "Main", "size": 3}, "tea": {"name": "Tea", "stock": 3, "tags": ["a", "b"]}}}
    script = f'<script id="__NEXT_DATA__" type="application/json">{json.dumps(state)}</script>'
    assert items(page("<h1>Tea</h1>" + script)) == [{"title": "Tea", "stock": 3, "tags": ["a", "b"]}]


RECORDS = [
    {"id": 1, "name": "a", "price": 2, "open": True, "owner": {"login": "ann"}, "tags": ["x"], "at": None},
    {"id": 2, "name": "b", "price": 2.5, "open": False, "owner": None, "tags": [], "at": "2024-01-02T03:04:05"},
]


@pytest.mark.parametrize(
    "reply", [RECORDS, {"count": 2, "data": {"results": RECORDS}}, {"101": RECORDS[0], "102": RECORDS[1]}]
)
def test_the_records_of_a_json_reply_are_the_items(reply):
    assert items(json.dumps(reply)) == [
        {"at": None} | {"id": 1, "name": "a", "price": 2, "open": True, "owner_login": "ann", "tags": ["x"]},
        {"id": 2, "name": "b", "price": 2.5, "open": False, "owner_login": None, "tags": []}
        | {"at": datetime(2024, 1, 2, 3, 4, 5)},
    ]


def test_a_json_record_with_an_array_in_it_is_one_item():
    reply = {"id": 7, "title": "Bug", "labels": [{"name": "new"}, {"name": "ui"}]}
    assert items(json.dumps(reply)) == [{"title": "Bug", "id": 7, "labels": ["new", "ui"]}]


def test_there_are_at_most_25_fields():
    assert len(draft([json.dumps({f"key_{chr(97 + n % 26) * (1 + n // 26)}": n for n in range(60)})]).found) == 25


def test_a_type_that_fails_on_a_second_page_is_not_proposed():
    first, second = (page(f"<h1>Tea</h1><dl><dt>Cups<dd>{cups}</dl>") for cups in ("4", "4 to 6"))
    assert extract_all(draft([first, second]).bean, second)[0].cups == "4 to 6"


def test_the_entries_of_a_feed_are_the_items():
    entries = "".join(f"<item><title>No. {n}</title><dc:creator>Ann {n}</dc:creator></item>" for n in (1, 2))
    feed = f'<rss xmlns:dc="http://purl.org/dc/elements/1.1/"><channel><title>News</title>{entries}</channel></rss>'
    assert items(feed) == [{"title": "No. 1", "creator": "Ann 1"}, {"title": "No. 2", "creator": "Ann 2"}]


def test_the_sections_of_a_manual_are_no_rows():
    prose = "<p>" + "Tea is a drink. " * 12 + "</p>"
    sections = "".join(f'<div class="part"><h2>Part {n}</h2>{prose * 3}<i class="note">{n}</i></div>' for n in range(4))
    assert [list(item) for item in items(page(f"<main><h1>Tea</h1>{sections}</main>"))] == [["title", "text"]]


def test_the_replies_under_an_article_do_not_make_it_a_list():
    replies = "".join(
        f'<div class="reply"><b class="who">No. {n}</b><p>{"Fine tea. " * n}</p></div>' for n in range(1, 6)
    )
    [item] = items(page(f'<meta property="og:type" content="article"><h1>Tea</h1><div>{replies}</div>'))
    assert item["title"] == "Tea"


def test_columns_that_are_named_with_a_year_or_a_unit_are_proposed():
    rows = [{"name": name, "p2010": n, "2020": n + 1, "speed (km/h)": n + 2} for n, name in enumerate("AB")]
    assert items(json.dumps(rows))[1] == {"name": "B", "p2010": 1, "column_2020": 2, "speed_km_h": 3}


def test_rows_that_are_arrays_take_their_names_from_the_columns():
    data = {"columns": ["name", "size"], "rows": [["A", 1], ["B", None]], "facets": [{"name": "x"}, {"name": "y"}]}
    assert items(json.dumps(data)) == [{"name": "A", "size": 1}, {"name": "B", "size": None}]


def test_form_controls_and_diffs_give_no_fields():
    body = """<h1>Tea</h1><table><tr><th>author<td>Ann<td>May<tr><th>tree<td>f00d<td>x<tr><th>parent<td>c0<td>y</table>
    <form><table><tr><td>context:<td><select><option>1<option>2</select></table></form>
    <table class=diff><tr><td><div class=ctx> bean: the class</div><div class=ctx> found: the fields</div></table>"""
    assert list(items(page(body))[0]) == ["title", "author", "tree", "parent"]


def test_a_list_of_text_and_named_things_is_read_whole():
    thing = {"@type": "Product", "name": "Tea", "sku": "1", "material": ["clay", {"name": "cork"}, "tin"]}
    assert items(json_ld(thing))[0]["materials"] == ["clay", "cork", "tin"]
    drafted = draft([Page(json_ld(thing), URL)], [{"parts": ["clay", "cork", "tin"]}])
    assert drafted.found["parts"].read(Page(json_ld(thing), URL)) == ["clay", "cork", "tin"]


def test_a_footnote_is_no_part_of_a_cell():
    body = "<table><tr><th>Town<th>Size<th>In<tr><td>A<td>12<sup><a href=#>1</a></sup><td>m<tr><td>B<td>7<td>km</table>"
    assert [row["size"] for row in items(body)] == [12, 7]
