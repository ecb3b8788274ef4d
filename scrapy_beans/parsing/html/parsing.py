"""From text to a document: a page of HTML or XML, or a fragment."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from scrapy_beans.parsing.html.document import Document
from scrapy_beans.parsing.html.templates import Templates, is_shadow_root
from scrapy_beans.parsing.html.xml_document import XmlDocument
from scrapy_beans.parsing.limits import LONGEST_WARNING

_WHOLE_PAGE = re.compile(r"\s*<(?:!doctype|html|head|body)[\s>]", re.I)
_TABLE_PART = re.compile(r"<(?:t[rdh]|tbody|thead|tfoot|caption|col|colgroup)[\s/>]", re.I)
_FIRST_NAME = re.compile(r"(?>\s+|<\?.*?>|<!--.*?-->|(?!))*+<(?:!doctype\s+)?([\w:.-]+)", re.I | re.S)
FEED_ROOTS = ("rss", "feed", "rdf:RDF", "urlset", "sitemapindex")
_FEEDS = [name.lower() for name in FEED_ROOTS]
_PAGE_PARTS = ("html", "head", "body")
_HTML_START = re.compile(rb"(?>\s+|<\?.*?>|<!--.*?-->|(?!))*+<(?:!doctype\s+)?(?:html|head|body)[\s>]", re.I | re.S)
_XML_START = re.compile(rf"<\?xml\s|<!doctype\s|<(?:{'|'.join(_FEEDS)})[\s>]", re.I)
# A feed that comes after one of these is quoted by a page, and is not the document itself.
_QUOTING = re.compile(r"<(?:html|body|textarea|xmp|script|!\[CDATA|!--(?!.*?-->))", re.I | re.S)
_WARNING = re.compile(r"\b(?:warning|notice|deprecated|error|strict standards)\b", re.I)
# So many <option> tags in a sample of 1/320 of the page suggest a very long <select>.
_MANY_OPTIONS = 6

# A tree takes about ten times its page, and glibc hands that memory back after every page, only to fault it in again:
# a third of the parse. Once it has seen a block this large freed, it keeps twice as much (M_MMAP_THRESHOLD in mallopt).
bytes(4 << 20)


def parse_document(text: str, content_type: str | None = None, markup: bytes | None = None) -> Document:
    """`markup` is what `for_lexbor` gives for the text, if that is at hand."""
    if (xml := _xml_in(text.removeprefix("\ufeff"), (content_type or "").lower())) is not None:
        return XmlDocument(xml)
    return parse_html(markup or for_lexbor(text))


def starts_as_html(body: bytes) -> bool:
    """Whether a body in UTF-8 is surely no XML or JSON, whatever its content type."""
    return _HTML_START.match(body) is not None


def for_lexbor(text: str) -> bytes:
    """The bytes that the parser gets for this text. They lack any half of a surrogate pair."""
    # Lexbor takes a BOM for text, which ends the head before it starts.
    return text.removeprefix("\ufeff").encode(errors="ignore")


def parse_html(markup: bytes) -> Document:
    """The markup must be valid UTF-8."""
    return _html_document(_parsed(markup).root)


def _parsed(markup: str | bytes) -> LexborHTMLParser:
    utf8 = for_lexbor(markup) if isinstance(markup, str) else markup
    # For each option, Lexbor goes through all of its select again, only to fill a <selectedcontent>.
    sample = b"".join([utf8[at : at + 100] for at in range(0, len(utf8), 32_003)])
    is_long = sample.count(b"<o") + sample.count(b"<O") > _MANY_OPTIONS
    options = LexborDocumentOptions.WO_EVENTS if is_long else LexborDocumentOptions.UNDEF
    return LexborHTMLParser(utf8, options=options)


def _xml_in(text: str, content_type: str) -> str | None:
    """The page's XML, if it is XML: an HTML parser would empty every `<link>` and drop CDATA.

    Servers often call a feed text/html, and print their warnings before it or after it.
    """
    first = _FIRST_NAME.match(text)
    if first and first[1].lower() in _PAGE_PARTS:
        return None
    start = _XML_START.search(text, 0, LONGEST_WARNING)
    if start and not _QUOTING.search(text, 0, start.start()) and (top := _FIRST_NAME.match(text, start.start())):
        end = text.rfind(f"</{top[1]}>") + len(f"</{top[1]}>")
        is_part = first is not None and first.end() < start.start() and _is_part(text, first[1], top, content_type)
        if end > top.end() and not is_part and _is_xml(top[1], text[start.start() : top.end()], content_type):
            # A second feed that was cut short is no warning, and must not be dropped as one.
            return text[start.start() : None if f"<{top[1]}" in text[end:] else end]
    return text if first and _is_xml(first[1], text[:256], content_type) else None


def _is_part(text: str, first: str, top: re.Match[str], content_type: str) -> bool:
    """Whether the XML at `top` belongs to the markup before it, which is then no server's warning."""
    # A feed inside other XML, as in a SOAP reply, is closed by that XML's own end tag.
    if text.rstrip().endswith(f"</{first}>") or top[1].lower() == "svg":
        return True
    # `<feed>` may be a page's own element, and PHP leaves `<?xml` in the middle of HTML.
    is_feed = top[1].lower() in _FEEDS and (top[1].lower() != "feed" or "<entry" in text)
    return not (is_feed or "xml" in content_type or _WARNING.search(text, 0, top.start()))


def _is_xml(top: str, start: str, content_type: str) -> bool:
    if top.lower() in _FEEDS:
        return True
    if top.lower() in _PAGE_PARTS or "html" in content_type:
        return False
    return "xml" in content_type or start.lstrip().startswith("<?xml")


def _html_document(root: LexborNode | None, *, is_fragment: bool = False) -> Document:
    assert root is not None, "the HTML parser always makes html and body"
    templates = Templates(root)
    # A search by tag costs less than one by selector, and most pages have no shadow root.
    if any(map(is_shadow_root, root.parser.tags("template"))):
        templates.fill_shadow_roots()
    return Document(templates, is_fragment=is_fragment)


def parse_fragment(text: str) -> Document:
    """Parse a piece of HTML, such as one held in a JSON string."""
    if _WHOLE_PAGE.match(text):
        return parse_document(text)
    if not _TABLE_PART.search(text):
        return _html_document(_parsed(f"<!doctype html><body>{text}").body, is_fragment=True)
    # Only a template keeps rows and cells that have no table around them.
    page = _parsed(f"<!doctype html><body><template>{text}")
    assert page.body is not None
    templates = Templates(page.body)
    templates.unwrap_first()
    templates.fill_shadow_roots()
    return Document(templates, is_fragment=True)
