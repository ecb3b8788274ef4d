import asyncio
import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from scrapy_beans import (
    Ajax,
    AppState,
    Bean,
    DeclarationError,
    ExtractionError,
    First,
    Json,
    JsVar,
    Meta,
    Nested,
    SchemaOrg,
    extract_all,
    extract_async,
)
from tests.support.beans import bean, read

# What the frameworks' own serialisers wrote for one set of data.
STATES = json.loads(Path(__file__).with_name("app_states.json").read_text("utf-8"))
PRODUCT = 'itemscope itemtype="https://schema.org/Product"'


def ld(*blocks):
    return "".join(
        f'<script type="application/ld+json">{each if isinstance(each, str) else json.dumps(each)}</script>'
        for each in blocks
    )


def product(**values):
    return {"@type": "Product", **values}


def value(path, page, annotation=str | None):
    return read(annotation, SchemaOrg("Product", path), page)


@pytest.mark.parametrize(
    "page",
    [
        ld({"@type": "WebSite", "name": "Shop"}, product(name=" Mug\n")),
        ld({"@graph": [{"@type": ["Thing", "schema:Product"], "schema:name": {"@value": "Mug"}}]}),
        ld({"@type": "http://schema.org/product", "name": ["Mug", "Cup"]}),
        ld({"@type": "ItemList", "item": product(name="Pot")}, {"@graph": [product(name="Mug")]}),
        ld(product(**{"@id": "#p"}), {"@id": "https://shop.example/p/1#p", "name": "Mug"}),
        ld('{"@type": "Product", /* id */ "name": "Mug", // shown\n "url": "http://a/,]", "x": [1,],};'),
        ld('{"@type": "WebSite", "name": "Bo\\\'s \\d"}\n{"@type": "Product", "name": "Mug"}'),
        ld("{&quot;@type&quot;: &quot;Product&quot;, &quot;name&quot;: &quot;Mug&quot;}"),
        ld('{"@type": "WebSite", "name": "a "b""}', product(name="Mug")),
        ld(product(name="Mug")) + f"<p {PRODUCT}><b itemprop=name>Pot</b>",
        ld('{"@type": "Product", "name": "a "b""}') + f"<p {PRODUCT}><b itemprop=name>Mug</b>",
        f"<div {PRODUCT}><div {PRODUCT}><b itemprop=name>Pot</b></div><a itemprop='name' href=/m>Mug</a></div>",
        f"<p {PRODUCT} itemref=n></p><h1 id=n itemprop=name>Mug</h1>",
        f"<p {PRODUCT}><b itemprop=name></b><b itemprop='alternateName name' content=Mug>Big mug</b>",
        json.dumps(product(name="Mug")),
    ],
)
def test_the_name_is_found_however_it_is_written(page):
    assert value("$.name", page) == "Mug"


@pytest.mark.parametrize(
    "page",
    [
        ld(product(name="Mug"), product(name="Pot", sku="p")),
        ld(product(name="Mug", isSimilarTo=product(sku="p"))),
        ld(product(name="Mug", **{"@id": "#p"}), product(name="Pot", sku="p", **{"@id": "#p"})),
        ld(product(name="Mug", **{"@id": "#p"}), {"@type": "WebPage", "@id": "#p", "sku": "p"}),
        ld(product(name="Mug")) + f"<p {PRODUCT}><b itemprop=sku>p</b>",
        f"<div {PRODUCT}><p itemscope><b itemprop=sku>p</b></p></div><b itemprop=sku>q</b>",
    ],
)
def test_a_value_is_never_borrowed(page):
    assert value("$.sku", page) is None


def test_a_related_thing_does_not_stand_in_for_a_broken_block():
    page = ld('{"@type": "Product", "name": "9" mug"}', {"@type": "ItemList", "item": product(name="Pot")})
    with pytest.raises(ExtractionError, match="a JSON-LD block is broken"):
        value("$.name", page, str)


@pytest.mark.parametrize("offers", [{"price": 4.5}, [{"price": "4.50"}, {"price": 9}], {"@list": [{"@id": "#o"}]}])
@pytest.mark.parametrize(
    "path", ["$.offers.price", "$.offers[0].price", "$.offers[*].price", "$.offers[?@.price].price"]
)
def test_one_value_and_an_array_are_alike(offers, path):
    assert value(path, ld(product(offers=offers), {"@id": "#o", "price": 4.5}), Decimal) == Decimal("4.5")


@pytest.mark.parametrize(
    ("brand", "name", "url"),
    [
        ("Acme Ltd.", "Acme Ltd.", None),
        ("A &amp;amp; B", "A &amp; B", None),
        ("https://acme.example/?a=1&region=eu&notes;", None, "https://acme.example/?a=1&region=eu&notes;"),
        ("#acme", "Acme", None),
        ({"@id": "#gone"}, None, None),
    ],
)
def test_text_stands_for_a_name_or_a_url_and_not_for_both(brand, name, url):
    page = ld(product(brand=brand), {"@id": "#acme", "name": "Acme"})
    assert (value("$.brand.name", page), value("$.brand.url", page)) == (name, url)


def test_microdata_has_links_and_text_in_the_language_of_the_page():
    page = f"""<html lang=de><div {PRODUCT}><a itemprop=brand href=/acme>Acme</a><i itemprop=weight>1.250</i>
    <meta itemprop=depth content=1.25><b itemprop=color>rot</b><b itemprop=color>blau</b></div>"""
    assert (value("$.brand.name", page), value("$.brand.url", page)) == ("Acme", "https://shop.example/acme")
    assert (value("$.weight", page, Decimal), value("$.depth", page, Decimal)) == (1250, Decimal("1.25"))
    assert value("$.color", page, list[str]) == value("$", page, dict)["color"] == ["rot", "blau"]
    assert read(list[str], SchemaOrg("Product", "$.color", re="^."), page) == ["r", "b"]


class Card(Bean):
    name: str = SchemaOrg("Product", "$.name")
    brand: str | None = SchemaOrg("Product", "$.brand.name")


class Maker(Bean):
    name: str = Json("$.name")


def test_a_list_gets_each_thing_once_and_each_bean_reads_its_own():
    mug = product(name="Mug", brand={"@id": "#a"}, isSimilarTo=product(name="Cup"), **{"@id": "#m"})
    items = [{"item": mug}, {"item": product(name="Pot")}, {"item": product(**{"@id": "#m"})}]
    page = ld({"@type": "ItemList", "itemListElement": items}, {"@id": "#a", "name": "Acme"})
    assert value("$", page, list[Card]) == [Card(name="Mug", brand="Acme"), Card(name="Pot", brand=None)]


def test_a_row_has_only_its_own_things():
    page = f"<li {PRODUCT}><b itemprop=name>Mug</b><li>{ld(product(name='Pot'))}"
    assert [card.name for card in read(list[Card], Nested("li"), page)] == ["Mug", "Pot"]


def test_text_stands_for_a_bean():
    assert value("$.brand", ld(product(brand=["Acme", {"name": "Bo"}])), list[Maker]) == [
        Maker(name="Acme"),
        Maker(name="Bo"),
    ]


def test_a_circle_of_references_ends():
    page = ld(product(name="Mug", brand={"@id": "#a"}, **{"@id": "#m"}), {"@id": "#a", "owns": {"@id": "#m"}})
    assert value("$.brand.owns.brand.owns.name", page) == "Mug"
    whole = value("$", page, Any)
    assert type(whole["brand"]) is dict
    assert whole["brand"]["owns"] == {"@id": "#m", "@type": "Product", "name": "Mug"}
    assert value("$..nothing", page) is None


def test_references_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr("scrapy_beans.parsing.schema_org.MAX_REFERENCES", 500)
    chain = [{"@id": f"#{n}", "next": [{"@id": f"#{n + 1}"}] * 2} for n in range(40)]
    page = ld([product(name="Mug", next={"@id": "#0"}), *chain])
    assert value("$.name", page) == "Mug"
    with pytest.raises(ExtractionError, match="over 500 @id references"):
        value("$", page, dict)


def test_several_types_and_fallbacks():
    field = First(SchemaOrg("Product", "$.name"), SchemaOrg(("Article", "BlogPosting"), "$.headline"))
    assert read(str, field, ld({"@type": "BlogPosting", "headline": "Tea"})) == "Tea"


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (SchemaOrg("$.name"), "is not a schema.org type"),
        (SchemaOrg((), "$.name"), "is not a schema.org type"),
        (SchemaOrg("Product", "name"), "is not a JSONPath"),
        (SchemaOrg("Product"), "Give a path"),
        (AppState("props"), "is not a JSONPath"),
        (Meta(""), "is not the name of a <meta>"),
        (Meta("meta[name=author]"), "is not the name of a <meta>"),
    ],
)
def test_a_bad_declaration_is_refused(field, message):
    with pytest.raises(DeclarationError, match=re.escape(message)):
        read(str, field, "<p>")


def pushed(*pieces, kind=1):
    return "".join(f"<script>self.__next_f.push([{kind},{json.dumps(piece)}])</script>" for piece in pieces)


def nuxt(table):
    return f'<script type="application/json" id="__NUXT_DATA__">{table}</script>'


@pytest.mark.parametrize("page", [nuxt(STATES["devalue"]), pushed(STATES["flight"], kind=3)], ids=["nuxt", "next"])
@pytest.mark.parametrize(
    ("path", "annotation", "expected"),
    [
        ("$..products[*].price", list[float], [12.5, 30]),
        ("$..products[1].shop.products[0].brand.name", str, "Åcme"),
        ("$..products[0].shop.name", str, "Shop"),
        ("$..note", str, "$5 off"),
        ("$..code", str, "$1"),
        ("$..story", str, 'é\n1:"x"\n' * 150),
        ("$..when", datetime, datetime(2026, 3, 1, 9, 30, tzinfo=UTC)),
        ("$..big", int, 12345678901234567890),
        ("$..['none','nan','bytes']", Any, None),
        ("$..tags", list[str], ["a", "$b"]),
        ("$..stock", dict[str, Any], {"oslo": 3, "rome": {"name": "Åcme"}, "x": "$$"}),
        ("$..after", str, "end"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_what_the_real_serialisers_write(page, path, annotation, expected):
    assert read(annotation, AppState(path, required=False), page) == expected


def test_an_object_inside_itself_is_null():
    shop = read(dict[str, Any], AppState("$.shop"), nuxt(STATES["devalue"]))
    assert [(each["name"], each["shop"]) for each in shop["products"]] == [("Mug", None), ("Pot", None)]


def test_a_text_row_is_measured_in_bytes_and_may_span_scripts():
    page = pushed(':HL["/a.css","style"]\n2:T5,é', '$1\n0:{"text":"$2","late":"$@a"}\na:{"n"', ":7}\n")
    assert read(Any, AppState("$['0']"), page) == {"text": "é$1\n", "late": {"n": 7}}


@pytest.mark.parametrize("page", [pushed("1:T9,short"), pushed('1:{"a":'), nuxt('[{"a":5}]')])
def test_damaged_state_is_a_failure(page):
    with pytest.raises(ExtractionError, match=r"damaged|not in the format"):
        read(str, AppState("$..a"), page)


def test_state_that_multiplies_is_searched_but_not_copied(monkeypatch):
    monkeypatch.setattr("scrapy_beans.parsing.app_state.MAX_REPEATED_VALUES", 500)
    page = nuxt(json.dumps([*([n + 1, n + 1] for n in range(60)), {"a": 61}, "x"]))
    assert read(list[str], AppState("$..a"), page) == ["x"]
    with pytest.raises(ExtractionError, match="Extend the path"):
        read(Any, AppState(), page)


def test_vue_wrappers_are_removed():
    page = nuxt('[["Reactive",1],{"a":2,"b":4,"c":6},["Ref",3],7,["EmptyRef",5],"false",["EmptyRef",7],"_"]')
    assert read(Any, AppState(), page) == {"a": 7, "b": False, "c": None}


def test_nuxt_2_runs_only_its_own_script_with_or_without_a_loop():
    page = f"<script>while (true) {{}}</script><script>{STATES['nuxt2']}</script>"
    field = "$..products[*].brand.name"
    assert read(list[str], AppState(field), page) == ["Åcme", "Åcme"]
    assert asyncio.run(extract_async(bean(list[str], AppState(field)), page, fetch=None)).value == ["Åcme", "Åcme"]


def test_a_nuxt_payload_file_is_read_through_ajax():
    replies = {"https://shop.example/_payload.json": '[{"data":1,"prerenderedAt":-1},{"stock":2},9]'}
    assert read(int, Ajax("/_payload.json", AppState("$..stock")), "<p>", responses=replies) == 9


def test_a_page_without_state_has_no_value():
    assert read(str | None, AppState("$..a"), "<script>var a = 1</script>") is None


def test_meta_by_name_or_property():
    page = """<meta name=Tag content=" "><meta name=TAG content=" a "><meta property="og:tag tag" name=tag content=b>
    <meta name=tags content=c><meta property=price content=4.50><li>"""
    assert read(str, Meta("tag"), page) == "a"
    assert read(list[str], Meta("Tag"), page) == ["a", "b"]
    assert read(bean(Decimal, Meta("price")), Nested("li"), page).value == Decimal("4.50")


def rows(field, page, **options):
    class Row(Bean, each="div", **options):
        value: str | None = field

    return [row.value for row in extract_all(Row, page, url="https://shop.example/c")]


@pytest.mark.parametrize("options", [{}, {"until": "div"}])
@pytest.mark.parametrize(
    ("field", "values"),
    [
        (Meta("shop"), ["Acme", "Acme"]),
        (AppState("$.shop"), ["Acme", "Acme"]),
        (JsVar("shop"), ["Acme", "Acme"]),
        (SchemaOrg("Product", "$.name"), ["Mug", "Pot"]),
        (SchemaOrg("Product", "$.url"), ["https://shop.example/p/mug", None]),
    ],
)
def test_a_row_with_until_reads_what_a_plain_row_does(field, values, options):
    page = f"""<base href="/p/"><meta name="shop" content="Acme"><script>var shop = "Ac" + "me";</script>
    <script id="__NEXT_DATA__" type="application/json">{{"shop": "Acme"}}</script>
    <div {PRODUCT}><a itemprop="url" href="mug"><b itemprop="name">Mug</b></a></div><p>Blue</p>
    <div {PRODUCT}><b itemprop="name">Pot</b></div><p itemprop="name">Not the pot's</p>"""
    assert rows(field, page, **options) == values


@pytest.mark.parametrize("options", [{}, {"until": "div"}])
def test_a_reference_leaves_its_row_unless_the_row_describes_it(options):
    own = ld(product(brand={"@id": "#own"}), {"@id": "#own", "name": "Own"})
    page = f"{ld({'@id': '#b', 'name': 'Acme'})}<div>{ld(product(brand={'@id': '#b'}))}</div><div>{own}</div>"
    page += f"<div>{own.replace('Own', 'Other')}</div>"
    assert rows(SchemaOrg("Product", "$.brand.name"), page, **options) == ["Acme", "Own", "Other"]


@pytest.mark.parametrize(
    ("brand", "name"),
    [("#acme", None), ("/brands/acme", None), ("_:b0", None), ("urn:brand:7", None), ("#1 Tea", "#1 Tea")],
)
def test_an_identifier_that_leads_nowhere_is_no_name(brand, name):
    assert rows(SchemaOrg("Product", "$.brand.name"), f"<div>{ld(product(brand=brand))}</div>") == [name]


def test_a_property_in_another_case_serves_only_if_the_exact_one_is_missing():
    page = f"<div>{ld(product(productid='a'))}</div><div>{ld(product(productid='b', productID='c'))}</div>"
    assert rows(SchemaOrg("Product", "$.productID"), page) == ["a", "c"]
