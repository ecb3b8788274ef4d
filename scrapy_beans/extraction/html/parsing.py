"""From text to a document: a page of HTML or XML, or a fragment."""

import re

from selectolax.lexbor import LexborHTMLParser

from scrapy_beans.extraction.html.document import Document
from scrapy_beans.extraction.html.xml_document import XmlDocument

_WHOLE_PAGE = re.compile(r"\s*<(?:!doctype|html|head|body)[\s>]", re.I)
_TABLE_PART = re.compile(r"<(?:t[rdh]|tbody|thead|tfoot|caption|col|colgroup)[\s/>]", re.I)
_FIRST_NAME = re.compile(r"(?>\s+|<\?.*?>|<!--.*?-->|(?!))*+<(?:!doctype\s+)?([\w:.-]+)", re.I | re.S)
_FEEDS = ("rss", "feed", "rdf:rdf", "urlset", "sitemapindex")

# A tree takes about ten times its page, and glibc hands that memory back after every page, only to fault it in again:
# a third of the parse. Once it has seen a block this large freed, it keeps twice as much (M_MMAP_THRESHOLD in mallopt).
bytes(4 << 20)


def parse_document(text: str, content_type: str | None = None, utf8: bytes | None = None) -> Document:
    """`utf8` is the same text as bytes, which saves encoding it."""
    # Lexbor takes a BOM for text, which ends the head before it starts.
    text = text.removeprefix("\ufeff")
    if _is_xml(text, content_type or ""):
        return XmlDocument(text)
    return Document(LexborHTMLParser(utf8 or text).root)


def _is_xml(text: str, content_type: str) -> bool:
    """An HTML parser would empty every `<link>` and drop CDATA, and servers often call a feed text/html."""
    found = _FIRST_NAME.match(text)
    name = found[1].lower() if found else None
    if name in _FEEDS:
        return True
    if name in (None, "html", "head", "body") or "html" in content_type.lower():
        return False
    return "xml" in content_type.lower() or text[:256].lstrip().startswith("<?xml")


def parse_fragment(text: str) -> Document:
    """Parse a piece of HTML, such as one held in a JSON string."""
    if _WHOLE_PAGE.match(text):
        return parse_document(text)
    if not _TABLE_PART.search(text):
        return Document(LexborHTMLParser(f"<!doctype html><body>{text}").body, is_fragment=True)
    # Only a template keeps rows and cells that have no table around them.
    fragment = Document(LexborHTMLParser("<!doctype html><body>").body, is_fragment=True)
    node = LexborHTMLParser(text, is_fragment=True, fragment_tag="template").root
    while node is not None:
        fragment.root.insert_child(node)
        node = node.next
    return fragment
