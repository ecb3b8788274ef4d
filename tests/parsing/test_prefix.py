import gc
import random
import weakref
from datetime import date
from typing import Any

import pytest

from scrapy_beans import Attr, Bean, Image, Json, Link, Meta, Page, SchemaOrg, Text, extract
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.prefix import PrefixParser

FILLER = f"<p>{'text ' * 2000}</p>"
KETTLE = '<script type="application/ld+json">{"@type": "Product", "name": "Kettle"}</script>'


def page_of(start, end=""):
    return Page(f"<!doctype html>{start}{FILLER}{end}".encode(), "https://shop.example/", encoding="utf-8")


def is_parsed_whole(page):
    return "_document" in vars(page)


def test_data_in_the_head_is_read_without_the_body():
    class Product(Bean):
        title: str = Meta("og:title")
        name: str = SchemaOrg("Product", "$.name")
        blocks: list[Any] = Json("$", css='script[type="application/ld+json"]')
        day: date = Meta("date")

    page = page_of(f'<html lang=de><meta property=og:title content=Tea><meta name=date content="3. Mai 2024">{KETTLE}')
    product = extract(Product, page)
    assert (product.title, product.name, product.day) == ("Tea", "Kettle", date(2024, 5, 3))
    assert product.blocks == [{"@type": "Product", "name": "Kettle"}]
    assert not is_parsed_whole(page)


def test_microdata_and_other_scripts_after_the_prefix_are_found():
    class Product(Bean):
        name: str = SchemaOrg("Product", "$.name")
        seller: str = SchemaOrg("Store", "$.name")

    class Stock(Bean):
        count: int = Json("$.count", css='script[type="application/json"]')

    store = '<p itemscope itemtype="https://schema.org/Store"><b itemprop=name>Acme</b>'
    assert extract(Product, page_of(KETTLE, store)).seller == "Acme"
    assert extract(Stock, page_of(KETTLE, '<script type="application/json">{"count": 3}</script>')).count == 3


def test_a_page_that_was_read_is_freed():
    class Product(Bean):
        name: str = SchemaOrg("Product", "$.name")

    page = page_of(KETTLE)
    extract(Product, page)
    reference = weakref.ref(page)
    del page
    gc.collect()
    assert reference() is None


def test_a_bean_that_needs_the_whole_tree_soon_stops_parsing_prefixes():
    class Product(Bean):
        name: str = SchemaOrg("Product", "$.name")
        heading: str = Text("h1")

    pages = [page_of(KETTLE, "<h1>Tea</h1>") for _ in range(30)]
    assert {extract(Product, page).heading for page in pages} == {"Tea"}
    assert [page._prefix is not None for page in pages] == [True] * 8 + [False] * 22


def test_the_limits_hold_for_the_whole_page():
    with pytest.raises(ReadError, match="deep"):
        PrefixParser().document(page_of(KETTLE, "<div>" * 30_000))


WANTED = [
    '<script type="application/ld+json">#</script>',
    "<SCRIPT TYPE=application/LD+JSON>#\r\n\0&amp;</SCRIPT >",
    '<script type="application/l&#100;&plus;json">#</script>',
    "<script a='>' type = 'json-ld'>#</script>",
    '<script a="b"type="ld+json">#</script>',
    "<script/type=ld+json>#",
    '<script type= type="ld+json">#</script>',
    "<script type=ld+json>#<!--<script></script>#</script>",
    "<script type=ld+json>#</head>#</script>",
    "<meta name=a content=#>",
    '<META content="></head>#" Property="a">',
    "<meta/name=a content=#>",
    "<meta a=b\vc\fname=a content=#>",
]
TAGS = (
    "head body p div a b nobr form table tr td caption colgroup select option template noscript svg math desc mi "
    "foreignObject textarea title style xmp iframe noframes script slot html"
)
OTHERS = [
    *(f"<{slash}{name}>" for name in TAGS.split() for slash in ("", "/")),
    *["</head>", "<script>#</script>", "<script type='text/javascript' async>#</script>"] * 4,
    *("<!--", "-->", "<![CDATA[", "]]>", '<i a="', '">', "<i ", "#", "\0", "<plaintext>", "<meta itemprop=a>"),
    *("<html lang=de>", "<html xml:lang=fr>", "<html lang>", "<frameset>", "<select><selectedcontent>"),
    "<div><template shadowrootmode=open><slot>",
]


def data_in(document):
    nodes = document.root.css('meta[name], meta[property], script[type*="ld+json" i], script[type*="json-ld" i]')
    return [(node.tag, node.attributes, node.text()) for node in nodes]


def assert_reads_alike(start, end):
    # Unlike text, a comment still lets a frameset replace the body.
    body = f"<!doctype html>{start}<!--{' ' * 10_000}-->{end}".encode()
    page, whole = Page(body, encoding="utf-8"), Page(body, encoding="utf-8")
    found = data_in(PrefixParser().document(page))
    assert (found, page._lang) == (data_in(whole._document), whole._lang), (start, end)
    return bool(found and page._prefix)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (f"<div>{KETTLE}", "<frameset>"),
        (f"<select><selectedcontent></selectedcontent><option selected>{KETTLE}", "</option></select>"),
        ("<svg><script type=ld+json>1<foreignObject><p></script>", "2"),
        (f"<div><template shadowrootmode=open><slot>{KETTLE}</slot></template><script slot=a type=ld></script>", ""),
        (f"<table>{KETTLE}<b><div><meta name=a></head>", "</b>"),
        (f"<html xml:lang=fr>{KETTLE}", "<html lang=de>"),
    ],
)
def test_markup_that_changes_what_came_before_it(start, end):
    assert_reads_alike(start, end)


def test_a_prefix_holds_the_same_data_as_the_whole_page():
    rng = random.Random(22)

    def soup(share_wanted):
        pieces = [rng.choice(WANTED if rng.random() < share_wanted else OTHERS) for _ in range(rng.randrange(12))]
        return "".join(piece.replace("#", str(rng.randrange(1000))) for piece in pieces)

    assert sum(assert_reads_alike(soup(0.3), soup(0.05)) for _ in range(3000)) > 300


def bean_of(annotation, field):
    return type("Summary", (Bean,), {"__annotations__": {"value": annotation | None}, "value": field})


def test_a_bean_of_head_fields_is_read_without_the_body():
    class Summary(Bean):
        title: str = Text("title")
        day: date = Attr("meta[name=description]", "content")
        picture: str = Image('meta[property="og:image"]', "content")
        address: str = Link("head > link[rel=canonical]")
        language: str = Attr("html", "lang")

    page = page_of(
        '<html lang=de><title>Tee</title><meta name=description content="3. Mai 2024"><base href=/de/>'
        "<meta property=og:image content=t.png><link rel=canonical href=tee></head>"
    )
    assert extract(Summary, page) == Summary(
        title="Tee",
        day=date(2024, 5, 3),
        picture="https://shop.example/de/t.png",
        address="https://shop.example/de/tee",
        language="de",
    )
    assert not is_parsed_whole(page)


def test_the_head_is_not_parsed_apart_for_a_bean_that_needs_more():
    class Product(Bean):
        title: str = Text("title")
        heading: str = Text("h1")

    class Shared(Bean):
        title: str = Text("title")
        name: str = SchemaOrg("Product", "$.name")

    def tries(bean):
        pages = [page_of(f"<title>Tea</title></head>{KETTLE}", "<h1>Tea</h1>") for _ in range(20)]
        assert {extract(bean, page).title for page in pages} == {"Tea"}
        return sum(page._head is not None for page in pages)

    assert (tries(Product), tries(Shared)) == (0, 8)


IN_HEAD = [
    *("<title>#</title>", "<title> </title>", "<title>#</head>#</title>", "<title>1.#</title>", "<base target=a>"),
    *("<meta name=a content=#>", "<meta name=a>", "<link rel=a href=#>", "<link rel=a>", "<base href=/#/>"),
    *("<html lang=de>", "<html lang=en>", "<html lang>", "<html hidden>", "<html style=white-space:pre>"),
    *("<title>#  #\n#</title>", "<link rel=a href=https://b.example/../é?é>", "<link rel=a href=https:#>"),
    "<base href=http://c.example/>",
]


def test_the_head_gives_the_same_values_as_the_whole_page():
    rng = random.Random(22)
    fields = [
        (str, lambda: Text("title")),
        (str, lambda: Text("head > title", re="[1-4].*")),
        (float, lambda: Text("title", re=r"1\.\d{3}$")),
        (str, lambda: Attr("meta[name=a]", "content")),
        (str, lambda: Link("link[rel=a]")),
        (str, lambda: Attr("html", "lang")),
    ]

    def soup(share_in_head):
        pieces = [rng.choice(IN_HEAD if rng.random() < share_in_head else OTHERS) for _ in range(rng.randrange(10))]
        return "".join(piece.replace("#", str(rng.randrange(1000))) for piece in pieces)

    read_from_head = 0
    for annotation, field in fields:
        for _ in range(60):
            # A new bean has not yet given up on heads.
            bean = bean_of(annotation, field())
            for _ in range(8):
                body = f"<!doctype html>{soup(0.8)}</head><!--{' ' * 10_000}-->{soup(0.5)}".encode()
                page, whole = (Page(body, "https://shop.example/", encoding="utf-8") for _ in range(2))
                assert whole._document
                assert extract(bean, page) == extract(bean, whole), body.replace(b" " * 10_000, b"")
                read_from_head += not is_parsed_whole(page)
    assert read_from_head > 400


def test_a_value_in_the_head_is_read_in_a_language_that_is_declared_later():
    page = page_of("<html xml:lang=en><title>1.234</title></head>", "<html lang=de>")
    assert extract(bean_of(float, Text("title")), page).value == 1234
