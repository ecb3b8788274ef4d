"""An XML page or feed, read through the same interface as an HTML one."""

import re
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from html import escape
from html.entities import html5
from itertools import takewhile
from typing import Any
from urllib.parse import urljoin

from lxml import etree
from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.digits import NumberStyle
from scrapy_beans.parsing.html.document import Document, Node
from scrapy_beans.parsing.html.selector import shadow_name
from scrapy_beans.parsing.html.text import BLOCKS, collapse, trimmed

# A noncharacter, which stands where a declared entity was.
UNEXPANDED = "\ufdd0"
_DECLARATION = re.compile(r"\A\s*(?:<\?xml\s[^>]*>)?")
_DECLARED = re.compile(r"<!ENTITY\s+([^\s%]+)")
_AMPERSAND = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|&(?!(?:amp|lt|gt|quot|apos);)(?:(#?[\w.:-]+);)?", re.S
)
# XML forbids these even as references, and feeds get them from text that was pasted into a form.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"


class XmlTree:
    """`copies` and `originals` map between the two trees, as those of an `LxmlTree` do."""

    def __init__(self, text: str) -> None:
        self.top = _parse(text)
        shadow = LexborHTMLParser(f"<!doctype html><body>{_shadow(self.top)}").css("[element]")
        self.root = shadow[0]
        self.root.attrs["root"] = ""
        self.originals: dict[Any, Any] = dict(zip(self.top.iter("*"), shadow, strict=True))
        self.copies: dict[int, Any] = {node.mem_id: element for element, node in self.originals.items()}


def name_of(element: Any) -> str:
    local = str(element.tag).rpartition("}")[2]
    return f"{element.prefix}:{local}" if element.prefix else local


def attributes_of(element: Any) -> dict[str, str]:
    """The attributes by their names as written."""
    attributes = {}
    for name, value in element.items():
        written = name
        if name[0] == "{":
            uri, _, local = name[1:].rpartition("}")
            prefixes = {bound: prefix for prefix, bound in element.nsmap.items() if prefix} | {_XML_NAMESPACE: "xml"}
            written = f"{prefixes[uri]}:{local}"
        attributes[written] = value
    return attributes


def _parse(text: str) -> Any:
    # The text is decoded already, so the declaration's encoding no longer holds. Its lines stay, for the error.
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, encoding="utf-8")
    try:
        return etree.fromstring(_without_entities(_FORBIDDEN.sub(" ", text)).encode(), parser)
    except etree.XMLSyntaxError as error:
        # Recovery would drop text and move elements without a word.
        raise ReadError(f"the page is not well-formed XML ({error.msg})", "Read it with Regex or Custom.") from None


def _without_entities(text: str) -> str:
    """libxml2 expands entities in attributes and XPath strings whatever it is told, so it is given none."""
    declared = set(_DECLARED.findall(text))

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if found[0][0] == "<":
            return found[0]
        if name is None:
            return "&amp;"
        if name[0] == "#":
            return " " if _is_forbidden(name) else found[0]
        if name in declared or f"{name};" not in html5:
            return f"{UNEXPANDED}{name};"
        return "".join(f"&#{ord(character)};" for character in html5[f"{name};"])

    return _AMPERSAND.sub(replace, text)


def _is_forbidden(reference: str) -> bool:
    try:
        return _FORBIDDEN.match(chr(int(reference[2:], 16) if reference[1] == "x" else int(reference[1:]))) is not None
    except (ValueError, OverflowError):
        return False


def _shadow(top: Any) -> str:
    pieces = []
    for event, element in etree.iterwalk(top, events=("start", "end"), tag="*"):
        name = name_of(element)
        if event == "end":
            pieces.append(f"</{shadow_name(name)}>")
            continue
        if element.prefix is None and element.tag != name:
            # XPath 1.0 has no default namespace, so `//loc` would find nothing in a sitemap.
            element.tag = name
        attributes = "".join(f' {shadow_name(key)}="{escape(value)}"' for key, value in attributes_of(element).items())
        # Text matters to the shadow only for `:empty`.
        has_text = bool(element.text) or any(child.tail for child in element)
        pieces.append(f"<{shadow_name(name)} element{attributes}>{'.' * has_text}")
    return "".join(pieces)


_LOOKS_LIKE_URL = re.compile(r"https?://.+|/\S*", re.I)
_BETWEEN_LINES = re.compile(r"(?<=\d)[^\S\n]*+\n\s*+(?=\d)")
_XML = "{http://www.w3.org/XML/1998/namespace}"


class XmlDocument(Document):
    """Parsed on first use, so that `Regex` can read a page that is not well-formed."""

    def __init__(self, text: str) -> None:
        self._start(is_xml=True, is_fragment=False)
        self._source = text

    @cached_property
    def _tree(self) -> XmlTree | ReadError:
        try:
            return XmlTree(self._source)
        except ReadError as error:
            return error

    @cached_property
    def lxml_tree(self) -> XmlTree:  # type: ignore[override]
        if isinstance(self._tree, ReadError):
            raise ReadError(self._tree.fault, self._tree.advice)
        return self._tree

    @cached_property
    def root(self) -> LexborNode:  # type: ignore[override]
        return self.lxml_tree.root

    @cached_property
    def base_href(self) -> None:
        """`xml:base` may differ for each element, so `attr` applies it."""

    @cached_property
    def lang(self) -> str | None:
        return None if isinstance(self._tree, ReadError) else self._tree.top.get(f"{_XML}lang", "").strip() or None

    def without(self, element: LexborNode, ids: set[int]) -> tuple[Document, LexborNode]:
        original = self._element(element)
        copy = deepcopy(original)
        copy.tail = None
        for inner, its_copy in list(zip(original.iter("*"), copy.iter("*"), strict=True)):
            if self.lxml_tree.originals[inner].mem_id in ids:
                its_copy.tag = "scrapy-beans-dropped"
        etree.strip_elements(copy, "scrapy-beans-dropped", with_tail=False)
        excerpt = self._holding(element, [copy])
        return excerpt, excerpt.root.css("[element]")[1]

    def section(self, first: LexborNode, ends: set[int]) -> Document:
        element, originals = self._element(first), self.lxml_tree.originals
        rest = takewhile(
            lambda node: node not in originals or originals[node].mem_id not in ends, element.itersiblings()
        )
        return self._holding(first, map(deepcopy, [element, *rest]))

    def _holding(self, match: LexborNode, copies: Iterable[Any]) -> Document:
        element = self._element(match)
        holder = etree.Element("scrapy-beans-row", {name: value for name, value in element.items() if name[0] != "{"})
        if (parent := element.getparent()) is not None and parent.base:
            holder.base = parent.base
        holder.extend(copies)
        excerpt = XmlDocument(etree.tostring(holder, encoding="unicode"))
        excerpt.is_fragment, excerpt.origin = True, (self, match)
        return excerpt

    def text(self, node: Node, deep: bool = True, visible: bool = False) -> str:
        return self.checked(node.strip() if isinstance(node, str) else self.searched_text(node, deep))

    def kept_text(self, node: Node, deep: bool, visible: bool) -> str:
        if not isinstance(node, str):
            node = "".join(_words(self._element(node))) if deep else self.whole_text(node, False)
        return self.checked(trimmed(node, None))

    def number_text(self, node: Node, deep: bool, visible: bool, style: NumberStyle) -> str:
        """XML is not drawn, so digits in two elements or on two lines are always two numbers."""
        if isinstance(node, str):
            return self.text(node)
        element = self._element(node)
        pieces = "\n".join(element.itertext()) if deep else _own(element, "\n")
        runs = _BETWEEN_LINES.split(pieces)
        return self.checked("\n".join(map(collapse, runs))) if len(runs) > 1 else self.text(node, deep)

    def source_text(self, node: Node) -> str:
        return self.checked(node if isinstance(node, str) else self.whole_text(node, True)).strip()

    def searched_text(self, node: LexborNode, deep: bool) -> str:
        return collapse("".join(_words(self._element(node))) if deep else self.whole_text(node, False)).strip(" ")

    def whole_text(self, node: LexborNode, deep: bool) -> str:
        element = self._element(node)
        return "".join(element.itertext()) if deep else _own(element)

    def html(self, node: Node, outer: bool) -> str:
        if isinstance(node, str):
            return node.strip()
        element = self._element(node)
        if outer:
            return self.checked(etree.tostring(element, encoding="unicode", with_tail=False))
        children = "".join(etree.tostring(child, encoding="unicode") for child in element)
        return self.checked(escape(element.text or "", quote=False) + children).strip()

    def name(self, node: LexborNode) -> str:
        return name_of(self._element(node))

    def attribute_names(self, node: LexborNode) -> Iterable[str]:
        return attributes_of(self._element(node))

    def attribute(self, node: Node, name: str) -> str | None:
        value = None if isinstance(node, str) else attributes_of(self._element(node)).get(name)
        return value and self.checked(value)

    def link(self, node: Node, name: str) -> str | None:
        if isinstance(node, str):
            return None
        element, url = self._element(node), self.attribute(node, name)
        if url is None and name in ("href", "src") and element.find("*") is None:
            text = self.source_text(node)
            url = text if _LOOKS_LIKE_URL.fullmatch(text) else None
        while url and element is not None:
            if base := element.get(f"{_XML}base"):
                url = _joined(self.checked(base), url)
            element = element.getparent()
        return url

    @cached_property
    def scripts(self) -> list[str]:
        return []

    def checked(self, text: str) -> str:
        if UNEXPANDED in text:
            name = text.partition(UNEXPANDED)[2].partition(";")[0][:40]
            raise ReadError(f"the value holds the entity &{name};, which is never expanded", "Read it with Regex.")
        return text

    def _element(self, node: LexborNode) -> Any:
        return self.lxml_tree.copies[node.mem_id]


def _joined(base: str, url: str) -> str:
    try:
        return urljoin(base.strip(), url.strip())
    except ValueError:
        raise ReadError(f"{url!r} cannot be joined to the xml:base {base!r}", "Read it with Attr.") from None


def _own(element: Any, joint: str = "") -> str:
    return joint.join([element.text or "", *(child.tail or "" for child in element)])


def _words(element: Any) -> Iterator[str]:
    """Children with no text around them are a record's fields, and `<a>1</a><b>2</b>` must not read as 12."""
    yield element.text or ""
    is_record = not _own(element).strip()
    for child in element:
        if isinstance(child.tag, str):
            gap = " " * (is_record or child.tag.rpartition("}")[2] in BLOCKS)
            yield from (gap, *_words(child), gap)
        yield child.tail or ""
