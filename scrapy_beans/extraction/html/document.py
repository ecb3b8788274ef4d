"""A parsed page, and what can be read from its nodes."""

import re
from functools import cached_property
from typing import Protocol, TypeAlias

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.extraction.html.mirror import Mirror
from scrapy_beans.extraction.html.row_index import RowIndex
from scrapy_beans.extraction.html.text import TextReader

# XPath also selects attributes and text, which are plain strings.
Node: TypeAlias = LexborNode | str

_WHOLE_PAGE = re.compile(r"\s*<(?:!doctype|html|head|body)[\s>]", re.I)
_TABLE_PART = re.compile(r"<(?:t[rdh]|tbody|thead|tfoot|caption|col|colgroup)[\s/>]", re.I)
_CLASSIC_SCRIPT = re.compile(r"|(?:text|application)/(?:x-)?(?:java|ecma)script|text/(?:javascript1\.[0-5]|jscript)")


class Query(Protocol):
    """A compiled selector. `scope` is a row to look below, or None for the whole document."""

    def all(self, document: "Document", scope: Node | None) -> list[Node]:
        """Every match once, in document order."""

    def first(self, document: "Document", scope: Node | None) -> Node | None: ...


class Document:
    """`root` is the `html` element or, in a fragment, an element that holds its nodes and is never matched."""

    def __init__(self, root: LexborNode | None, *, is_fragment: bool = False) -> None:
        assert root is not None, "the HTML parser always makes html and body"
        self.root = root
        self.is_fragment = is_fragment
        self._reader = TextReader(root)
        # For each selector, the number of rows searched so far, and then its index.
        self.row_searches: dict[str, int | RowIndex] = {}

    @cached_property
    def base_href(self) -> str | None:
        """The first `<base href>` as it is written, which may be relative."""
        base = self.root.css_first("base[href]")
        return None if base is None else base.attrs.sget("href").strip() or None

    @cached_property
    def lang(self) -> str | None:
        attributes = self.root.attrs
        return (attributes.sget("lang") or attributes.sget("xml:lang")).strip() or None

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self.root)

    def text(self, node: Node) -> str:
        return node.strip() if isinstance(node, str) else self._reader.text(node, True)

    def own_text(self, node: Node) -> str:
        return node.strip() if isinstance(node, str) else self._reader.text(node, False)

    def source_text(self, node: Node) -> str:
        """The text with its white space as written, that of scripts included."""
        return (node if isinstance(node, str) else node.text()).strip()

    def html(self, node: Node, outer: bool) -> str:
        if isinstance(node, str):
            return node.strip()
        if outer and not (self.is_fragment and node.mem_id == self.root.mem_id):
            return node.html or ""
        return (node.inner_html or "").strip()

    def attr(self, node: Node, name: str) -> str | None:
        """The attribute as written: "" if it has no value, None if it is not there."""
        return None if isinstance(node, str) else node.attrs.sget(name, None)

    def scripts(self) -> list[str]:
        """The source of the inline scripts that a browser would run as classic scripts, in order."""
        return [
            script.text()
            for script in self.root.css("script:not([src], [nomodule], noscript script)")
            if _is_classic(script)
        ]


def _is_classic(script: LexborNode) -> bool:
    kind = script.attrs.sget("type", None)
    if kind is None:
        language = script.attrs.sget("language")
        kind = language and f"text/{language}"
    return _CLASSIC_SCRIPT.fullmatch(kind.strip().lower()) is not None


def parse_document(text: str, content_type: str | None = None) -> Document:
    # Lexbor takes a BOM for text, which ends the head before it starts.
    text = text.removeprefix("\ufeff")
    if _is_xml(text, content_type or ""):
        # An HTML parser would empty every <link> and drop CDATA without a word.
        raise ReadError("the page is XML, and selectors read only HTML", "Use Regex or Custom.")
    return Document(LexborHTMLParser(text).root)


def _is_xml(text: str, content_type: str) -> bool:
    if "html" in content_type.lower():
        return False
    is_declared = "xml" in content_type.lower() or text.startswith("<?xml")
    return is_declared and "<html" not in text[:1024].lower()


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
