import json
from datetime import date
from decimal import Decimal

import pytest

from scrapy_beans import (
    Attr,
    Bean,
    Column,
    Custom,
    Exists,
    ExtractionError,
    First,
    Html,
    Image,
    Json,
    Link,
    Nested,
    NextLink,
    Page,
    Param,
    StoredFile,
    Text,
    WholePage,
    extract,
    extract_all,
    repair,
)
from scrapy_beans.beans import fields_of, options_of

SITE = "https://shop.example"
TEAS = {"k1": ("Dragon Well", "18.50"), "k2": ("Silver Needle", "24.90"), "k3": ("Iron Goddess", "12.75")}
TODAY = {"k1": ("Dragon Well", "19.95"), "k2": ("Silver Needle", "26.40"), "k3": ("Iron Goddess", "13.15")}
OLD = '<h1 class="title">{name}</h1><p><s class="was">99.00</s> <b class="price">{price} €</b></p>'
NEW = '<header><h1>Tea Shop</h1></header><main><h2 class="name">{name}</h2><span class="amount">{price} €</span></main>'
DATA = '<script type="application/ld+json">{{"@type": "Product", "offers": {{"price": "{price}"}}}}</script>'


class Product(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
    title: str = Text("h1.title")
    price: Decimal = Text(".price")


def pages(design, teas=TEAS):
    return [Page(design.format(name=name, price=price), f"{SITE}/p/{sku}") for sku, (name, price) in teas.items()]


def unseen(draft, design):
    return extract(draft.bean, pages(design, {"k9": ("Sencha", "7.25")})[0])


def test_a_healthy_bean_is_left_alone():
    draft = repair(Product, pages(OLD), pages(OLD))
    assert (draft.bean, draft.found, draft.missing) == (Product, {}, [])


def test_values_that_merely_changed_are_healthy_although_the_old_ones_are_still_shown():
    after = [
        Page(OLD.format(name=name, price=TODAY[sku][1]) + f'<p class="lowest">{price}</p>', f"{SITE}/p/{sku}")
        for sku, (name, price) in TEAS.items()
    ]
    draft = repair(Product, pages(OLD), after)
    assert (draft.found, draft.missing) == ({}, [])


def test_old_values_are_found_in_the_page_of_the_same_url():
    draft = repair(Product, pages(OLD), pages(NEW)[::-1])
    assert vars(unseen(draft, NEW)) == {"sku": "k9", "title": "Sencha", "price": Decimal("7.25")}
    assert list(draft.found) == ["title", "price"]
    assert "old value" in draft.found["price"].evidence
    assert options_of(draft.bean) == options_of(Product)


def test_a_selector_that_now_reads_another_thing_is_mended():
    class Item(Bean):
        title: str = Text("h1")

    assert unseen(repair(Item, pages(OLD), pages(NEW)), NEW).title == "Sencha"


def test_a_selector_that_now_reads_the_former_price_is_mended():
    design = '<h1 class="title">{name}</h1><del><b class="price">99.00</b></del><b class="amount">{price}</b>'
    assert unseen(repair(Product, pages(OLD), pages(design)), design).price == Decimal("7.25")


def test_a_changed_value_is_found_through_the_data_that_also_held_it():
    draft = repair(Product, pages(OLD + DATA), pages(NEW + DATA, TODAY))
    assert unseen(draft, NEW + DATA).price == Decimal("7.25")


def test_pages_of_other_urls_are_mended_through_the_data():
    draft = repair(Product, pages(OLD + DATA), pages(NEW + DATA, {"k7": ("Assam", "5.55")}))
    assert (list(draft.found), draft.missing) == (["price"], ["title"])


def test_a_changed_value_with_nothing_to_show_for_it_is_not_guessed():
    draft = repair(Product, pages(OLD), pages(NEW, TODAY))
    assert (list(draft.found), draft.missing) == (["title"], ["price"])
    assert "'18.50'" in draft.reasons["price"]


def test_the_old_price_struck_out_is_not_the_price():
    design = '<h1 class="title">{name}</h1><del class="amount">{price}</del><b>Ask us</b>'
    draft = repair(Product, pages(OLD), pages(design))
    assert (draft.found, draft.missing) == ({}, ["price"])


def test_the_next_paragraph_does_not_pass_for_a_summary_that_has_gone():
    class Post(Bean):
        summary: str | None = Text("article p")

    summary, rest = (
        "<p>A green tea from the hills around the West Lake, roasted in a pan.</p>",
        "<p>Orders that we get before noon are sent out on the very same day.</p>",
    )
    assert repair(Post, [f"<article>{summary}{rest}"], [f"<article>{rest}"]).missing == ["summary"]


def test_two_fields_that_differed_may_not_read_the_same():
    class Offer(Bean):
        price: Decimal = Text(".price")
        full_price: Decimal = Text(".full")

    before = pages('<b class="price">1.99</b><i class="full">{price}</i>' + DATA)
    draft = repair(Offer, before, pages('<b class="price">{price}</b>' + DATA, TODAY))
    assert "same as price" in draft.reasons["full_price"]
    assert fields_of(draft.bean)["full_price"] is fields_of(Offer)["full_price"]


def test_options_and_hooks_are_kept():
    class Item(Bean):
        title: str = Text("h1.title", parse=str.upper, default="none", export=False)
        day: date | None = Text(".day", format="%y|%m|%d")
        code: int = Text(".code", re=r"no\. (\d+)")

        def clean(self):
            self.title += "!"

    old = OLD + '<i class="day">24|05|03</i><i class="code">2 of no. 4711</i>'
    new = NEW + '<i class="published">24|05|03</i><i class="reference">2 of no. 4711</i>'
    draft = repair(Item, pages(old), pages(new))
    assert vars(unseen(draft, new)) == {"title": "SENCHA!", "day": date(2024, 5, 3), "code": 4711}
    assert (draft.found["title"].field.default, draft.found["title"].field.export) == ("none", False)
    assert draft.found["day"].annotation == date | None


def test_markup_flags_and_downloads_keep_their_kind():
    class Item(Bean):
        body: str = Html(".body")
        sold_out: bool = Exists(".gone")
        photo: StoredFile = Image(".photo", download=True)

    old = '<div class="body"><b>{name}</b>!</div><i class="gone">Sold out</i><img class="photo" src="/{price}.jpg">'
    new = old.replace('"body"', '"description"').replace("gone", "availability").replace("photo", "picture")
    draft = repair(Item, pages(old), pages(new))
    assert [type(each.field) for each in draft.found.values()] == [Html, Exists, Image]
    assert draft.found["photo"].field.download is True


def test_a_flag_that_turned_false_and_a_value_that_one_page_lost_are_healthy():
    class Item(Bean):
        sold_out: bool = Exists(".gone")
        price: Decimal | None = Text(".price")

    draft = repair(Item, pages(OLD + '<i class="gone">Sold out</i>'), [*pages(NEW)[:1], *pages(OLD)[1:]])
    assert (draft.found, draft.missing) == ({}, [])


def test_a_site_with_both_designs_gets_both_selectors():
    draft = repair(Product, pages(OLD), [*pages(NEW)[:2], *pages(OLD)[2:]])
    assert isinstance(draft.found["price"].field, First)
    assert unseen(draft, OLD) == unseen(draft, NEW)


def test_a_list_is_found_after_edits():
    class Guide(Bean):
        steps: list[str] = Text(".steps li")

    steps = ["Warm the pot with hot water", "Add two spoons of leaves to it", "Wait for three minutes and pour"]
    edited = [steps[0], "Add three spoons of leaves to it", steps[2], "Enjoy"]
    old, new = (
        f'<ul><li>Home</ul><ol class="{name}"><li>{"<li>".join(texts)}</ol>'
        for name, texts in (("steps", steps), ("method", edited))
    )
    assert extract(repair(Guide, [old], [new]).bean, new).steps == edited


def test_a_custom_field_that_fails_today_is_named():
    class Item(Bean):
        initial: str = Custom(lambda context: context.read(Text("h1.title"), str)[0])

    assert repair(Item, pages(OLD), pages(NEW)).missing == ["initial"]


OLD_ROW = (
    '<li class="card" data-id="id{n}00"><a class="name" href="/p/k{n}">Tea no. {n}</a><b class="price">{n}.50</b></li>'
)
NEW_ROW = (
    '<article class="tile" data-code="id{n}00"><div><h3 class="heading"><a href="/p/k{n}">Tea no. {n}</a></h3></div>'
    '<span class="amount">{n}.50</span></article>'
)
OLD_LIST = '<h1 class="title">Green tea</h1><ul class="cards">{rows}</ul><a class="more" href="?page={after}">Next</a>'
NEW_LIST = (
    '<nav><a href="/about">About</a><a href="/help">Help</a></nav><h2 class="category">Green tea</h2>'
    '<section class="results">{rows}</section><aside><a href="/p/k99">Our pick</a></aside>'
    '<div class="pages"><a href="?page=2">2</a><a href="?page=3">3</a><a href="?page={after}">Next</a></div>'
)


def listing(design, row, numbers, page=1):
    text = design.format(rows="".join(row.format(n=n) for n in numbers), after=page + 1)
    return Page(text, f"{SITE}/c/green?page={page}")


OLD_PAGE = listing(OLD_LIST, OLD_ROW, [11, 12, 13, 14])
LATER_PAGE = listing(NEW_LIST, NEW_ROW, [31, 32], page=3)


@pytest.mark.parametrize("numbers", [[11, 12, 13, 14], [15, 13, 11, 12], [21, 22, 23, 24]])
def test_followed_links_are_mended_whichever_rows_the_list_has_today(numbers):
    class Listing(Bean, url="/c/{name}"):
        title: str = Text("h1.title")
        links: list[str] = Link("a.name", follow="Product", carry="title")
        more: str | None = Link("a.more", follow=True)

    draft = repair(Listing, [OLD_PAGE], [listing(NEW_LIST, NEW_ROW, numbers)])
    item = extract(draft.bean, LATER_PAGE)
    assert (item.links, item.more) == ([f"{SITE}/p/k31", f"{SITE}/p/k32"], f"{SITE}/c/green?page=4")
    assert (draft.found["links"].field.follow, draft.found["links"].field.carry) == ("Product", "title")


class Row(Bean, each="li.card", next=Link("a.more"), only_if="li.card"):
    id: str = Attr(None, "data-id")
    title: str = Text("a.name")
    price: Decimal = Text(".price")
    category: str = WholePage(Text("h1.title"))


def test_rows_their_fields_and_the_next_page_are_mended():
    draft = repair(Row, [OLD_PAGE], [listing(NEW_LIST, NEW_ROW, [15, 13, 11, 12])])
    assert list(draft.found) == ["each=", "id", "title", "price", "category", "next=", "only_if="]
    assert [tuple(vars(row).values()) for row in extract_all(draft.bean, LATER_PAGE)] == [
        ("id3100", "Tea no. 31", Decimal("31.50"), "Green tea"),
        ("id3200", "Tea no. 32", Decimal("32.50"), "Green tea"),
    ]


def test_a_list_whose_rows_have_all_changed_is_healthy():
    draft = repair(Row, [OLD_PAGE], [listing(OLD_LIST, OLD_ROW, [21, 22, 23])])
    assert (draft.found, draft.missing) == ({}, [])


def test_rows_that_are_gone_are_named():
    draft = repair(Row, [OLD_PAGE], [listing(NEW_LIST.replace("Next", "Last"), NEW_ROW, [])])
    assert (draft.found, draft.missing) == ({}, ["each=", "next=", "only_if="])


def test_a_next_link_that_lost_its_rel_becomes_a_link():
    class Listing(Bean, next=NextLink()):
        category: str = Text("h2")

    before = listing(NEW_LIST.replace(">Next", ' rel="next">Next'), NEW_ROW, [11])
    draft = repair(Listing, [before], [listing(NEW_LIST, NEW_ROW, [11])])
    assert draft.found["next="].read(LATER_PAGE) == f"{SITE}/c/green?page=4"


def test_nested_beans_are_mended_with_their_fields():
    class Card(Bean):
        title: str = Text("a.name")
        price: Decimal = Text(".price")

    class Shelf(Bean):
        cards: list[Card] = Nested("li.card")

    draft = repair(Shelf, [OLD_PAGE], [listing(NEW_LIST, NEW_ROW, [12, 11, 14])])
    assert list(draft.found) == ["cards", "Card.title", "Card.price"]
    assert [card.price for card in extract(draft.bean, LATER_PAGE).cards] == [Decimal("31.50"), Decimal("32.50")]


def test_a_single_nested_bean_is_mended():
    class Seller(Bean):
        name: str = Text(".name")
        town: str = Text(".town")

    class Item(Bean):
        seller: Seller | None = Nested(".seller")

    old = '<div class="seller"><b class="name">{name} Ltd</b><i class="town">Town {price}</i></div>'
    new = '<main><h1 class="name">Tea</h1>' + old.replace("seller", "vendor").replace("town", "city")
    assert vars(unseen(repair(Item, pages(old), pages(new)), new).seller) == {"name": "Sencha Ltd", "town": "Town 7.25"}


def test_rows_of_a_table_are_mended():
    class Line(Bean, each="tr.line"):
        name: str = Text(".name")

    old = "<table>" + "".join(f'<tr class="line"><td>1<td class="name">{name}' for name, _ in TEAS.values())
    new = old.replace('"name"', '"label"')
    assert [row.name for row in extract_all(repair(Line, [old], [new]).bean, new)] == [n for n, _ in TEAS.values()]


def test_a_json_api_is_mended():
    class Record(Bean, each="$.items[*]", next=Json("$.next")):
        name: str = Json("$.name")

    old = {"items": [{"name": name} for name, _ in TEAS.values()], "next": "/api?page=2"}
    new = {"data": [{"fields": {"label": name}} for name, _ in TEAS.values()], "links": {"next": "/api?page=2"}}
    before, after = (Page(json.dumps(data), f"{SITE}/api") for data in (old, new))
    draft = repair(Record, [before], [after])
    assert [row.name for row in extract_all(draft.bean, after)] == ["Dragon Well", "Silver Needle", "Iron Goddess"]
    assert draft.found["next="].field.path == "$.links.next"


def test_a_page_that_is_not_in_a_list_or_no_pages_is_refused():
    with pytest.raises(TypeError, match="before should be a list"):
        repair(Product, "<h1>Tea</h1>", pages(NEW))
    with pytest.raises(ValueError, match="after has no pages"):
        repair(Product, pages(OLD), [])


def test_a_damaged_document_is_left_out_or_named():
    damaged = Page(b"%PDF-1.4 cut", f"{SITE}/p/k4")
    assert list(repair(Product, pages(OLD), [damaged, *pages(NEW)]).found) == ["title", "price"]
    with pytest.raises(ExtractionError, match="no page in after can be used"):
        repair(Product, pages(OLD), [damaged])


@pytest.mark.parametrize("body", [b"", b'{"a":', b"[1]", b"\x00\xff"])
def test_a_page_of_another_format_mends_nothing(body):
    assert repair(Row, [OLD_PAGE], [Page(body, OLD_PAGE.url)]).missing == ["each=", "next=", "only_if="]


def test_a_renamed_column_is_mended():
    class Line(Bean, each="tr"):
        name: str = Column("Name")

    old = "<table><tr><th>Name<th>Size<tr><td>Dragon Well<td>1<tr><td>Sencha<td>2</table>"
    assert repair(Line, [old], [old.replace("Name", "Tea")]).found["name"].field.header == "Tea"


def test_rows_that_are_all_new_keep_their_link_and_its_text():
    class Card(Bean, each="li.card"):
        url: str = Link("a.name", follow=True)
        title: str = Text("a.name")
        price: Decimal | None = Text(".price")

    draft = repair(Card, [OLD_PAGE], [listing(NEW_LIST, NEW_ROW, [21, 22, 23])])
    assert extract_all(draft.bean, LATER_PAGE)[0] == draft.bean(url=f"{SITE}/p/k31", title="Tea no. 31", price=None)
    assert draft.missing == ["price"]


@pytest.mark.parametrize(
    ("css", "old", "new"),
    [
        ("h1", "<h1>{name}</h1>", '<h1>Tea Shop</h1><h2 class="name">{name}</h2>'),
        ("p :first-child", "<p><b>{name}</b><b>{price}</b></p>", '<p><b>{price}</b><b class="name">{name}</b></p>'),
        ("tr:first-child td", "<table><tr><th>Name<td>{name}", "<table><tr><th>Cost<td>{price}<tr><th>Name<td>{name}"),
    ],
)
def test_a_field_whose_place_another_value_has_taken_is_mended(css, old, new):
    class Tea(Bean):
        name: str = Text(css)

    assert unseen(repair(Tea, pages(old), pages(new)), new).name == "Sencha"


def test_a_changed_figure_whose_label_has_moved_is_not_passed_over():
    class Tea(Bean):
        price: Decimal = Text("dd:first-of-type")

    old, new = "<dl><dt>Price<dd>{price}</dl>", "<dl><dt>Grams<dd>100<dt>Price<dd>{price}</dl>"
    assert repair(Tea, pages(old), pages(new, TODAY)).missing == ["price"]


@pytest.mark.parametrize("options", [{"drop": "sup"}, {"own": True}])
def test_what_a_field_left_out_is_still_left_out_although_no_kept_page_has_it(options):
    class Tea(Bean):
        name: str = Text(".title", **options)

    draft = repair(Tea, pages(OLD), pages(NEW))
    assert unseen(draft, NEW.replace("</h2>", "<sup>[1]</sup></h2>")).name == "Sencha"


def test_a_column_that_moved_is_mended_or_reported():
    class Row(Bean):
        name: str = Text("td:nth-child(1)")
        price: Decimal = Text("td:nth-child(2)")

    class Teas(Bean):
        rows: list[Row] = Nested("tbody tr")

    def table(teas, header="", cell=""):
        rows = "".join(f"<tr><td>{name}{cell}<td>{price}" for name, price in teas.values())
        return f"<table><thead><tr><th>Name{header}<th>Price<tbody>{rows}</table>"

    moved = table(TEAS, "<th>Grams", "<td>100")
    assert extract(repair(Teas, [table(TEAS)], [moved]).bean, moved).rows[0].price == Decimal("18.50")
    assert repair(Teas, [table(TEAS)], [table(TODAY, "<th>Grams", "<td>100")]).missing == ["Row.price"]
    assert repair(Teas, [table(TEAS)], [table(TODAY)]).bean is Teas


def test_a_json_figure_that_moved_and_changed_is_not_replaced_by_one_that_was_equal():
    class Project(Bean):
        stars: int = Json("$.stars")

    before = [json.dumps({"stars": n, "watchers": n}) for n in (120, 560)]
    after = [json.dumps({"stats": {"stars": n + 1}, "watchers": n}) for n in (120, 560)]
    assert repair(Project, before, after).missing == ["stars"]


def test_a_slug_is_not_taken_for_the_name_that_it_was_made_from():
    class Post(Bean):
        author: str = Text(".byline")

    before = Page('<h1>Tea</h1><p class="byline">Annabel Richardson</p>', f"{SITE}/a/1")
    data = '<script type="application/json" id="post">{"author": "annabel-richardson"}</script>'
    after = Page(f'<meta name="author" content="annabel-richardson">{data}<h1>Tea</h1>', f"{SITE}/a/1")
    assert repair(Post, [before], [after]).missing == ["author"]
