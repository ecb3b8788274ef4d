import pytest

from scrapy_beans import Attr, Bean, ExtractionError, Html, JsVar, Link, Nested, Regex, Text, extract, extract_all
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html import compile_css, compile_xpath, parse_document

FEED = """
<?xml version="1.0" encoding="ISO-8859-1"?>
<rss xmlns:dc="urn:dc" xmlns:atom="urn:atom" xml:lang="fr"><channel><atom:link href="/self"/><!-- c -->
<item id="A" class="x y"><title>Café&nbsp;<![CDATA[<1> &nbsp;]]></title><link>https://a.example/?a=1&b=2</link>
<dc:creator dc:Role="Lead">Ann</dc:creator><pubDate>d</pubDate></item>
<item><title>Two</title><link>/2</link><table><p>1</p><br>2</br></table><e/></item></channel></rss>"""


def texts(query, text):
    document = parse_document(text, "application/xml")
    return [document.text(node) for node in query.all(document, None)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (compile_css("title"), ["Café <1> &nbsp;", "Two"]),
        (compile_css("link"), ["https://a.example/?a=1&b=2", "/2"]),
        (compile_css("pubdate, [ID], #a, body, * > rss"), []),
        (compile_css(":root > * > #A.y > pubDate"), ["d"]),
        (compile_css("dc|creator[dc|Role=Lead]"), ["Ann"]),
        (compile_css("*|creator[^dc:R]"), ["Ann"]),
        (compile_css("item:has(title:contains(two)) > :eq(2)"), ["1 2"]),
        (compile_css("item:last-of-type > :not(:empty):gt(1)"), ["1 2"]),
        (compile_xpath("//dc:creator/@dc:Role"), ["Lead"]),
        (compile_xpath("/rss/channel/item[1]/child::dc:*"), ["Ann"]),
        (compile_xpath("//media:content"), []),
        (compile_xpath("//title[re:test(., 'a:b|^T')]"), ["Two"]),
    ],
)
def test_feeds_are_read_as_xml(query, expected):
    assert texts(query, FEED) == expected


def test_each_row_of_a_sitemap_gives_its_link():
    class Entry(Bean, each="url"):
        url: str = Link("loc")
        written: str = Text(xpath="loc")
        href: str | None = Attr("loc", "href")

    page = '<urlset xmlns="urn:s"><url><loc> https://a.example/1 </loc></url><url><loc>/2</loc></url></urlset>'
    rows = extract_all(Entry, page, url="https://b.example/")
    assert [(row.url, row.written, row.href) for row in rows] == [
        ("https://a.example/1", "https://a.example/1", None),
        ("https://b.example/2", "/2", None),
    ]


def test_atom_entries_keep_their_markup_and_their_base():
    class Entry(Bean):
        url: str = Link("link")
        not_a_url: str | None = Link("title")
        title: str = Html("title")

    class Feed(Bean):
        entries: list[Entry] = Nested("entry")

    page = '<feed xmlns="urn:a"><entry xml:base="/b/"><link href="1"/><title>a &amp; b</title></entry></feed>'
    (entry,) = extract(Feed, page, url="https://a.example/").entries
    assert (entry.url, entry.not_a_url, entry.title) == ("https://a.example/b/1", None, "a &amp; b")


@pytest.mark.parametrize("query", [compile_css("a"), compile_xpath("string(//a)"), compile_xpath("//a/@t")])
def test_entities_are_never_expanded(query, tmp_path):
    (tmp_path / "secret").write_text("secret")
    page = f'<!DOCTYPE r [<!ENTITY e SYSTEM "{tmp_path}/secret"><!ENTITY i "x">]><r><a t="&i;">&e;</a><b>ok</b></r>'
    with pytest.raises(ReadError, match="never expanded"):
        texts(query, page)
    assert texts(compile_css("b"), page) == ["ok"]


def test_malformed_xml_is_refused_by_selectors_and_open_to_regex():
    class Selected(Bean):
        n: int = Text("n")

    class Matched(Bean):
        n: int = Regex(r"<n>(\d+)")

    page = "<rss><n>1</n><n>2</rss>"
    with pytest.raises(ExtractionError, match="not well-formed"):
        extract(Selected, page)
    assert extract(Matched, page).n == 1


@pytest.mark.parametrize(
    ("text", "content_type", "is_xml"),
    [
        ("<?xml version='1.0'?><rss/>", "text/html", True),
        ("<a><![CDATA[<html>]]></a>", "text/xml", True),
        ("<?xml version='1.0'?><!DOCTYPE html><html/>", None, False),
        ("<html/>", "text/xml", False),
        ("<div/>", None, False),
    ],
)
def test_the_first_element_outweighs_the_content_type(text, content_type, is_xml):
    assert parse_document(text, content_type).is_xml is is_xml


@pytest.mark.parametrize("character", ["\x18", "\x00", "&#x18;", "&#11;", "\uffff"])
def test_a_control_character_reads_as_a_space(character):
    feed = f"<rss><title>a{character}b</title><title>&#x41;&#66;</title></rss>"
    assert texts(compile_css("title"), feed) == ["a b", "AB"]


@pytest.mark.parametrize("declaration", ['<?xml version="1.0"?>\n', ""])
@pytest.mark.parametrize(
    "warning",
    ["<br />\n<b>Warning</b>:  Undefined $x in <b>/a.php</b> on line <b>3</b><br />\n", "Deprecated: f() & g()\n"],
)
def test_a_warning_before_or_after_a_feed_is_passed_over(warning, declaration):
    feed = f"{declaration}<rss><item><link>/1</link></item></rss>"
    for page in (warning + feed, feed + warning):
        document = parse_document(page, "text/html")
        assert [document.text(node) for node in compile_css("link").all(document, None)] == ["/1"]


@pytest.mark.parametrize("page", ["<p>See <textarea><rss></rss></textarea>", "<div><!-- <rss></rss> --></div>"])
def test_a_page_that_quotes_a_feed_is_html(page):
    assert not parse_document(page).is_xml


def test_a_feed_inside_other_xml_does_not_replace_it():
    assert texts(compile_css("reply > id"), "<reply><id>1</id><feed><id>2</id></feed></reply>") == ["1"]


@pytest.mark.parametrize("second", ["<rss><n>2</n></rss>", "<rss><n>2"])
def test_a_second_feed_is_not_dropped_as_a_warning(second):
    with pytest.raises(ReadError, match="not well-formed"):
        texts(compile_css("n"), "<rss><n>1</n></rss>" + second)


def test_a_feed_has_no_script_variables():
    class Feed(Bean):
        title: str = Text("title")
        count: int | None = JsVar("count")

    feed = "<?xml version='1.0'?><rss><title>News</title></rss>"
    assert extract(Feed, feed) == Feed(title="News", count=None)
