import asyncio
import json

import pytest

from scrapy_beans import Page, extract_all
from scrapy_beans.drafting.ajax import ItemPages, ajax_fields
from scrapy_beans.drafting.client import RenderedPage, ScriptRequest
from scrapy_beans.drafting.site import draft_site
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import FetchRequest, read_page
from scrapy_beans.extraction.extract import read_offline

SITE = "https://site.example"
ITEM = '<nav><a href="/list">All</a><a href="/other">Other</a></nav><h1>Note 2</h1><p class="size">12</p>'
VALUES = {"title": "Note 2", "size": "12"}


class Client:
    can_render = False

    def __init__(self, bodies):
        self.bodies = bodies

    async def get(self, url):
        if (path := url.removeprefix(SITE)) not in self.bodies:
            raise BeansError(f"{url} gave HTTP 404.")
        return page(path, self.bodies[path])


def page(path, body):
    return Page(body if isinstance(body, str) else json.dumps(body), SITE + path)


def drafted(bodies, values=VALUES, more=None):
    pages = [page(*pair) for pair in bodies.items()]
    return asyncio.run(draft_site(pages, values, client=None if more is None else Client(more)))[0]


def rows(row, numbers=(1, 2, 3, 4)):
    return "".join(row.format(n=n) for n in numbers)


def followed(bean, path, body):
    return sorted({link.url.removeprefix(SITE) for link in read_offline(bean, page(path, body), None).links})


def next_of(bean, path, body):
    turn = asyncio.run(read_page(bean, page(path, body), fetch=None, params={})).turn
    return turn.next.request.url.removeprefix(SITE) if turn and turn.next else None


CARD = '<li><a class="name" href="/n/{n}">Note {n}</a></li>'
NOTES = ["/n/1", "/n/2", "/n/3", "/n/4"]


@pytest.mark.parametrize(
    "listing",
    [
        f'<nav><a href="/n/9">New</a></nav><ul>{rows(CARD)}</ul>',
        "<ul>" + rows('<li><a href="/n/{n}">Note {n}</a> by <a href="/who/{n}">Ann</a></li>') + "</ul>",
        rows('<div class="card"><a href="/n/{n}"><img></a><h2><a href="/n/{n}">Note {n}</a></h2><b>12</b></div>'),
        "<table class=all><tr><th>Note<th>After" + rows('<tr><td><a href="/n/{n}">x</a><td><a href="/n/1{n}">y</a>'),
        f"<ul>{rows(CARD, (1, 2, 3))}<li class=featured><a class=name href=/n/4>Four</a></ul>",
        '<a href="/n/9">New</a><table class=all><tr><th>Note<th>Size'
        + rows('<tr><td><a href="/n/{n}">x</a><td>1<tr><td><a href="/edit?new={n}">x</a><td>1'),
        {"results": [{"url": SITE + path} for path in NOTES]},
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_listing_follows_every_item_and_nothing_else(listing, order):
    draft = drafted(dict([("/list", listing), ("/n/2", ITEM)][::order]))
    assert followed(draft.listings[0], "/list", listing) == NOTES
    assert draft.starts == [SITE + "/list"]
    assert [(item.id, item.title) for item in extract_all(draft.bean, page("/n/2", ITEM))] == [("2", "Note 2")]


def test_the_item_may_be_on_a_later_page_of_the_list():
    listing = f"<ul>{rows(CARD)}</ul>"
    assert followed(drafted({"/list": listing, "/n/77": ITEM}).listings[0], "/list", listing) == NOTES


def test_a_list_of_lists_leads_to_all_of_them():
    home = "<ul>" + rows('<li><a class="shelf" href="/shelf/s{n}">Shelf</a></li>', (1, 2)) + "</ul>"
    draft = drafted({"/": home, "/shelf/s1": f"<ul>{rows(CARD)}</ul>", "/n/2": ITEM})
    assert followed(draft.listings[0], "/", home) == ["/shelf/s1", "/shelf/s2"]
    assert "url: /shelf/{slug}" in draft.yaml().replace('"', "")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('<a rel="next" href="?page=2">2</a>', '<a rel="prev" href="/list">1</a><a rel="next" href="?page=3">3</a>'),
        ('<a href="?page=2">[next]</a>', '<a href="/list">[prev]</a><a href="?page=3">[next]</a>'),
        ('<a href="?page=2">Next page (E)</a>', '<a href="/list">Back</a><a href="?page=3">Next page (I)</a>'),
        ('<a href="?page=2">2</a>', '<a href="/list">1</a>'),
        ('<link rel="next" href="/n/1"><a href="?page=2">»</a>', '<a href="?page=3">»</a>'),
    ],
)
def test_the_pager_goes_on_from_the_second_page(first, second):
    later = f"<ul>{rows(CARD, (5, 6))}</ul>{second}"
    draft = drafted({"/list": f"<ul>{rows(CARD)}</ul>{first}", "/n/2": ITEM}, more={"/list?page=2": later})
    assert next_of(draft.listings[0], "/list?page=2", later) == "/list?page=3"


def test_a_next_link_to_a_page_with_no_new_rows_is_no_pager():
    listing = f'<ul>{rows(CARD)}</ul><a rel="next" href="/about">Next</a>'
    draft = drafted({"/list": listing, "/n/2": ITEM}, more={"/about": "<p>Us</p>"})
    assert next_of(draft.listings[0], "/list", listing) is None


def test_another_item_on_sale_shows_how_a_former_price_is_marked():
    item = ITEM.replace('<p class="size">12</p>', '<p class="price">12.50</p>')
    sale = '<h1>Note 4</h1><p class="price price--old">20.00</p><p class="price">15.00</p>'
    draft = drafted({"/list": f"<ul>{rows(CARD)}</ul>", "/n/2": item}, {"price": "12.50"}, more={"/n/4": sale})
    assert extract_all(draft.bean, page("/n/4", sale))[0].price == 15


def test_a_field_that_another_item_lacks_is_optional():
    draft = drafted({"/list": f"<ul>{rows(CARD)}</ul>", "/n/2": ITEM}, more={"/n/4": "<h1>Note 4</h1>"})
    assert extract_all(draft.bean, page("/n/4", "<h1>Note 4</h1>"))[0].size is None


@pytest.mark.parametrize(
    "body",
    [
        "<h1>Notes</h1><ul>" + rows('<li><b>Note {n}</b> <i class="size">1{n}</i></li>') + "</ul>",
        "<table><tr><th>Title<th>Size" + rows("<tr><td>Note {n}<td>1{n}") + "</table>",
        {"rows": [{"title": f"Note {n}", "size": 10 + n} for n in (1, 2, 3, 4)]},
        {"rows": [[f"Note {n}", 10 + n] for n in (1, 2, 3, 4)]},
    ],
)
def test_values_of_one_row_give_every_row(body):
    found = extract_all(drafted({"/list": body}).bean, page("/list", body))
    assert [(row.title, row.size) for row in found] == [(f"Note {n}", 10 + n) for n in (1, 2, 3, 4)]


def test_a_fact_among_facts_is_not_a_row():
    body = "<h1>Note</h1><table><tr><th>Size<td>12<tr><th>Weight<td>30<tr><th>Age<td>4</table>"
    assert [item.size for item in extract_all(drafted({"/n/2": body}, {"size": "12"}).bean, page("/n/2", body))] == [12]


@pytest.mark.parametrize(
    ("extra", "path"),
    [
        ({"links": {"next": "/api?after=2"}}, "/api?after=2"),
        ({"next_cursor": "c2"}, "/api?cursor=c2"),
        ({"page": 1}, "/api?page=2"),
        ({"offset": 0}, "/api?offset=2"),
    ],
)
def test_an_api_gets_the_pager_that_gives_new_rows(extra, path):
    first = {"total": 3, "rows": [{"id": n, "title": f"Note {n}"} for n in (1, 2)], **extra}
    draft = drafted({"/api": first}, {"title": "Note 2"}, {path: {"rows": [{"id": 3, "title": "Note 3"}]}})
    assert next_of(draft.bean, "/api", first) == path
    assert "$.total" in draft.yaml()


@pytest.mark.parametrize(
    "body",
    [
        "<table><tr><th>Title<th>Size<th>Sold" + rows("<tr><td>Note {n}<td>12<td>{n}2", (2, 1, 3)) + "</table>",
        [{"title": f"Note {n}", "size": 12, "sold": n * 10 + 2} for n in (2, 1, 3)],
    ],
)
def test_a_value_in_two_columns_needs_a_name_that_chooses(body):
    assert drafted({"/list": body}, {"title": "Note 1", "amount": "12"}).missing == ["amount"]
    bean = drafted({"/list": body}, {"title": "Note 1", "sold": "12"}).bean
    assert [row.sold for row in extract_all(bean, page("/list", body))] == [22, 12, 32]


def test_items_with_no_list_are_all_starts():
    assert drafted({"/n/2": ITEM, "/n/3": ITEM.replace("2", "3")}).starts == [SITE + "/n/2", SITE + "/n/3"]


def test_a_number_is_not_taken_for_a_text_with_its_digits():
    body = [{"kind": 2, "title": f"Note {n}"} for n in (1, 2, 3)]
    found = extract_all(drafted({"/api": body}, {"title": "Note 2"}).bean, page("/api", body))
    assert [row.title for row in found] == ["Note 1", "Note 2", "Note 3"]


def notes_of(bodies):
    return " ".join(asyncio.run(draft_site([page(*pair) for pair in bodies.items()], VALUES))[1])


def test_a_later_link_that_does_not_fit_the_template_still_reaches_the_item():
    draft = drafted({"/list": f"<ul>{rows(CARD)}</ul>", "/n/2": ITEM})
    assert "follow: Item" in draft.yaml()
    assert 'follow="Item"' in draft.python()
    assert "follow: Item" in drafted({"/list": {"all": [SITE + path for path in NOTES]}, "/n/2": ITEM}).yaml()


@pytest.mark.parametrize("name", ["api_key", "access_token", "key", "PHPSESSID"])
@pytest.mark.parametrize("has_list", [True, False])
def test_a_credential_in_an_address_is_not_written(name, has_list, monkeypatch):
    query = f"?{name}=0123456789abcdef01"
    listing = {f"/list{query}": "<ul>" + rows(CARD.replace('{n}"', "{n}" + query + '"')) + "</ul>"}
    draft = drafted({f"/n/2{query}": ITEM, **(listing if has_list else {})})
    assert "0123456789" not in draft.yaml() + draft.python()
    assert f"?{name}=${{{name.lower()}}}" in draft.yaml()
    assert "/n/{id}" in draft.yaml()
    monkeypatch.setenv(name.upper(), "0123456789abcdef01")
    exec(draft.python(), module := {"__name__": __name__})
    assert module["ItemSpider"].start_urls == draft.starts


@pytest.mark.parametrize("row", ['<li><a href="/n/{n}">x</a>', '<li><a href="/n/{n}">x</a> <a href="/who/{n}">Ann</a>'])
def test_later_rows_in_another_folder_are_followed(row):
    listing = f'<a href="/">Home</a><ul>{rows(row)}</ul>'
    bean = drafted({"/list": listing, "/n/2": ITEM}).listings[0]
    assert followed(bean, "/list", listing.replace("/n/4", "/gift/4")) == ["/gift/4", *NOTES[:3]]


def test_every_list_names_the_bean_that_reads_its_links():
    home = "<ul>" + rows('<li><a class="shelf" href="/shelf/s{n}">Shelf</a></li>', (1, 2)) + "</ul>"
    listing = "<ul>" + rows(CARD.replace("/n/{n}", "/n/{n}/v{n}")) + "</ul>"
    draft = drafted({"/": home, "/shelf/s1": listing, "/n/2/v2": ITEM})
    assert "key: url" in draft.yaml()
    for bean, body, target in zip(draft.listings, (home, listing), (draft.listings[1], draft.bean), strict=True):
        assert {link.bean for link in read_offline(bean, page("/", body), None).links} == {target}


def test_a_list_that_links_to_itself_is_not_read_as_an_item():
    listing = f'<ul>{rows(CARD)}<li><a class="name" href="/list">All</a></ul>'
    source = drafted({"/list": listing, "/n/2": ITEM}).yaml()
    assert "follow: Item" in source
    assert "exclude: /list" in source


@pytest.mark.parametrize("is_checked", [True, False])
@pytest.mark.parametrize(
    ("markup", "name", "usual", "later"),
    [
        ("<script>var config = {vendor: {id: PART}};</script>", "v", "7", "8"),
        ("<script>var config = {vendor: {id: PART, verified: !0}};</script>", "v", "7", "8"),
        ("<script>const vendorId = PART;</script>", "v", "7", "8"),
        ('<div class="offer" data-vendor-id="PART"></div>', "v", "7", "8"),
        ("<script>var config = {shelf: 'PART'};</script>", "shelf", "green", "black"),
    ],
)
def test_a_part_of_a_request_that_the_page_holds_is_a_placeholder(markup, name, usual, later, is_checked):
    def shown(n, part):
        path = f"/stock/{n}?{name}={part}&page=1"
        item = page(f"/n/{n}", f'<h1>Note</h1><b class="rank">1</b>{markup.replace("PART", part)}')
        return item, RenderedPage(
            item, [ScriptRequest(FetchRequest(SITE + path, "GET", {}, b""), page(path, {"stock": 47}))]
        )

    async def fetch(request):
        return page(request.url.removeprefix(SITE), {"stock": 47})

    pages = ItemPages("/n/{id}", *shown(2, usual), shown(3, usual) if is_checked else None)
    fields = asyncio.run(ajax_fields("stock", "47", pages, {}, set(), fetch))
    assert fields["stock"].field.url == f"/stock/{{id}}?{name}={{{name}}}&page=1"
    assert fields[name].read(shown(4, later)[0]) == later


def test_a_short_key_is_an_id_and_no_credential():
    assert "/view?key={key}" in drafted({"/view?key=AB-2": ITEM}).yaml()


def test_the_notes_say_which_lists_are_not_followed():
    form = f"<ul>{rows(CARD)}</ul><form method=post><input type=submit value=Next></form>"
    assert "is a form or a script. It is not followed" in notes_of({"/list": form, "/n/2": ITEM})
    notes = notes_of({"/list": [{"id": 1}, {"id": 2}], "/n/2": ITEM})
    assert "/list is not followed" in notes
    assert "only their ids" in notes


def test_a_pager_that_only_a_total_suggests_is_tried():
    def part(*numbers):
        return {"total": 6, "rows": [{"id": n, "title": f"Note {n}"} for n in numbers]}

    draft = drafted({"/api": part(1, 2)}, {"title": "Note 2"}, more={"/api?page=2": part(3, 4)})
    assert next_of(draft.bean, "/api", part(1, 2)) == "/api?page=2"


def test_a_title_that_all_items_share_is_not_proposed():
    item = "<title>The site</title><dl><dt>Size<dd>1{n}</dl>"
    more = {f"/n/{n}": item.format(n=n) for n in (3, 4)}
    draft = drafted({"/list": f"<ul>{rows(CARD)}</ul>", "/n/2": item.format(n=2)}, {}, more)
    assert list(draft.found) == ["id", "size"]


@pytest.mark.parametrize(("query", "fields"), [("lang=en", ["stock"]), ("token=abcdef", [])])
def test_a_request_with_a_credential_gives_no_ajax_field(query, fields):
    def shown(n):
        path = f"/stock/{n}?{query}"
        item = page(f"/n/{n}", f"<h1>Note {n}</h1>")
        return item, RenderedPage(
            item, [ScriptRequest(FetchRequest(SITE + path, "GET", {}, b""), page(path, {"stock": 47}))]
        )

    async def fetch(request):
        return page(request.url.removeprefix(SITE), {"stock": 47})

    pages = ItemPages("/n/{id}", *shown(2), shown(3))
    assert list(asyncio.run(ajax_fields("stock", "47", pages, {}, set(), fetch))) == fields
