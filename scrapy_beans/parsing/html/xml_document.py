"""An XML page or feed, read through the same interface as an HTML one."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from html import escape
from typing import Any
from urllib.parse import urljoin

from lxml import etree
from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.digits import NumberStyle
from scrapy_beans.parsing.html.document import Document, Node
from scrapy_beans.parsing.html.text import BLOCKS, collapse
from scrapy_beans.parsing.html.xml_tree import UNEXPANDED, XmlTree, attributes_of, name_of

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
    def mirror(self) -> XmlTree:  # type: ignore[override]
        if isinstance(self._tree, ReadError):
            raise ReadError(self._tree.fault, self._tree.advice)
        return self._tree

    @cached_property
    def root(self) -> LexborNode:  # type: ignore[override]
        return self.mirror.root

    @cached_property
    def base_href(self) -> None:
        """`xml:base` may differ for each element, so `attr` applies it."""

    @cached_property
    def lang(self) -> str | None:
        return None if isinstance(self._tree, ReadError) else self._tree.top.get(f"{_XML}lang", "").strip() or None

    def text(self, node: Node, deep: bool = True, visible: bool = False) -> str:
        return self.checked(node.strip() if isinstance(node, str) else self.searched_text(node, deep))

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

    def scripts(self) -> list[str]:
        return []

    def checked(self, text: str) -> str:
        if UNEXPANDED in text:
            name = text.partition(UNEXPANDED)[2].partition(";")[0][:40]
            raise ReadError(f"the value holds the entity &{name};, which is never expanded", "Read it with Regex.")
        return text

    def _element(self, node: LexborNode) -> Any:
        return self.mirror.copies[node.mem_id]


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
