import asyncio
import datetime as dt
from decimal import Decimal

import pytest

from scrapy_beans import (
    Ajax,
    Bean,
    Custom,
    DeclarationError,
    ExtractionError,
    Json,
    JsVar,
    Link,
    Nested,
    Page,
    Template,
    Text,
    WholePage,
    extract,
    extract_all,
    extract_async,
)
from scrapy_beans.beans.bean import failures_of
from scrapy_beans.extraction import read_page

URL = "https://shop.example/p/k1"
LIST = "<h1>Tea</h1><i>1</i><i>x</i><a href=/more>more</a><ul><li>a<li>b<li>a</ul>"


def crawl_page(bean, page, asked=None):
    async def fetch(request):
        asked.append(request.url.rpartition("/")[2])
        return Page(f'{{"v": "{asked[-1].upper()}"}}', request.url)

    return asyncio.run(read_page(bean, Page(page, URL), fetch=fetch, params={}))


def test_template_fills_fields_and_parameters_as_they_are():
    class Item(Bean, url="https://shop.example/p/{sku}"):
        label: str = Template("{{{sku}}} {name}")
        name: str = Text("h1")
        note: str | None = Text("u")
        noted: str | None = Template("{name}: {note}")

    item = extract(Item, "<h1>R&amp;D {x}/é</h1>", url=URL)
    assert (item.label, item.noted) == ("{k1} R&D {x}/é", None)


def test_template_waits_for_requests_functions_and_other_templates():
    class Item(Bean):
        second: str = Template("{first}!")
        first: str = Template("{stock}-{size}-{shop}")
        stock: str = Ajax("/s", Json("$.v"))
        size: int = Custom(lambda context: 2)
        shop: int = JsVar("shop")
        echo: str = Ajax("/{first}", Json("$.v"))

    [item] = crawl_page(Item, "<script>var shop = 3 + 4</script>", []).beans
    assert (item.second, item.echo) == ("S-2-7!", "S-2-7")


def test_template_is_converted_and_only_the_pages_own_points_follow_its_language():
    class Item(Bean, timezone="Europe/Berlin"):
        day: dt.date = Text("time")
        hour: str = Text("b")
        start: dt.datetime = Template("{day} {hour}")
        whole: int = Text("i")
        joined: Decimal = Template("{whole}.299")
        written: str = Text("u")
        price: Decimal = Template("{written}")

    item = extract(Item, "<html lang=de><time>14. März 2021</time><b>20:00</b><i>1</i><u>1.299</u>")
    assert (item.start.isoformat(), item.joined, item.price) == ("2021-03-14T20:00:00+01:00", Decimal("1.299"), 1299)


def test_template_of_a_failed_fields_default_has_failed_too():
    class Item(Bean):
        stock: int = Text("h1", default=0)
        label: str = Template("{stock} left")

    assert set(failures_of(extract(Item, LIST))) == {"stock", "label"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("{nmae}", "Did you mean 'name'"), ("{label}", "depends on itself"), ("{name:>5}", "is not a"), ("", "template")],
)
def test_bad_template_is_refused(text, message):
    with pytest.raises(DeclarationError, match=message):

        class Item(Bean, url="/p/{sku}"):
            name: str = Text("h1")
            label: str = Template(text)


def test_whole_page_is_read_once_for_each_reading_and_rows_get_copies():
    seen = []

    class Row(Bean, each="li"):
        titles: list[str] = WholePage(Text("h1", parse=lambda text: seen.append(text) or text))

    page = Page(LIST)
    rows = extract_all(Row, page)
    rows[0].titles.append("changed")
    assert ([row.titles for row in rows[1:]], seen) == ([["Tea"], ["Tea"]], ["Tea"])
    assert extract(Row, "<h1>Mugs</h1><li>c").titles == ["Mugs"]
    assert (extract(Row, page).titles, seen) == (["Tea"], ["Tea", "Mugs", "Tea"])


def test_whole_page_from_json_rows_strings_and_nested_beans():
    class Hit(Bean, each="$.hits[*]"):
        query: str = WholePage(Json("$.query"))

    class Row(Bean):
        title: str = WholePage(Text("h1"))

    class Listing(Bean):
        rows: list[Row] = Nested("li")
        drafts: list[Row] = Nested("template p")

    hits = extract_all(Hit, '{"query": "tea", "hits": [{"query": "own"}, "<b>text</b>"]}')
    assert [hit.query for hit in hits] == ["tea", "tea"]
    listing = extract(Listing, "<template><h1>Draft</h1><p>x</p></template>" + LIST)
    assert [row.title for row in listing.rows + listing.drafts] == ["Tea"] * 4


def test_whole_page_makes_a_request_or_follows_a_link_once():
    class Row(Bean, each="li"):
        name: str = Text(None)
        shop: str = WholePage(Ajax("/shop", Json("$.v"), method="POST"))
        own: str = WholePage(Ajax("/{name}", Json("$.v"), method="POST"))
        more: str = WholePage(Link("a", follow=True))

    outcome = crawl_page(Row, LIST, asked := [])
    assert [(row.shop, row.own) for row in outcome.beans] == [("SHOP", "A"), ("SHOP", "B"), ("SHOP", "A")]
    assert (sorted(asked), [link.url for link in outcome.links]) == (["a", "b", "shop"], ["https://shop.example/more"])


def test_whole_page_that_fails_has_failed_in_every_row():
    class Row(Bean, each="li"):
        number: int | None = WholePage(Text("h1"))
        numbers: list[int] = WholePage(Text("i"))
        absent: str = WholePage(Text("u", default="none"))

    rows = crawl_page(Row, LIST).beans
    assert rows == [Row(number=None, numbers=[1], absent="none")] * 3
    assert [set(failures_of(row)) for row in rows] == [{"number", "numbers"}] * 3


def test_whole_page_never_gives_one_rows_values_to_another():
    class Row(Bean, each="li"):
        name: str = Text(None)
        loud: str = WholePage(Custom(lambda context: context.values["name"].upper()))

    with pytest.raises(ExtractionError, match="cannot use a row's name"):
        extract(Row, LIST)
    with pytest.raises(DeclarationError, match="cannot carry"):

        class Carrying(Bean, each="li"):
            name: str = Text(None)
            more: str = WholePage(Link("a", follow=True, carry=("name",)))


@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"locale": "de"}])
def test_a_point_that_the_site_did_not_write_is_a_decimal_point(options):
    class Part(Bean, **options):
        weight: Decimal = Text("b")
        unit: str = Text("u")
        whole: str = Text("i")
        written: str = Text("s")
        copied: Decimal = Template("{weight}")
        with_unit: Decimal = Template("{weight} {unit}")
        joined: Decimal = Template("{whole}.{whole}")
        thousands: Decimal = Template("{written}")

    part = extract(Part, "<html lang=de><b>1,234</b> <u>Stk.</u> <i>125</i> <s>1.234</s>")
    assert (part.copied, part.with_unit) == (Decimal("1.234"), Decimal("1.234"))
    assert (part.joined, part.thousands) == (Decimal("125.125"), 1234)


def test_custom_sees_a_template_even_if_that_waits_for_a_reply():
    class Product(Bean):
        loud: str = Custom(lambda context: f"{context.values['title']} {context.values['label']}".upper())
        label: str = Template("{stock} left")
        title: str = Template("{name}:")
        stock: int = Ajax("/stock", Json("$"))
        name: str = Text("h1")

    async def fetch(request):
        await asyncio.sleep(0)
        return Page("3", request.url)

    assert asyncio.run(extract_async(Product, Page(LIST, URL), fetch=fetch)).loud == "TEA: 3 LEFT"
