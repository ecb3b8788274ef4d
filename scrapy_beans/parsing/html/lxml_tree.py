"""An lxml copy of a Lexbor tree, for XPath.

It is copied node by node: parsed again, the HTML would give another tree, whose elements could not be mapped back.
"""

import re
from functools import lru_cache
from typing import Any, TypeAlias

from lxml import etree
from selectolax.lexbor import LexborNode

_NOT_XML_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_XML_NAME = re.compile(r"[^\w:.@-]")

# The attributes that a query may look at, each as its element's tag (or "*") and its name. None stands for all.
Wanted: TypeAlias = frozenset[tuple[str, str]] | None


class LxmlTree:
    """Attributes cost more to copy than all the rest, so it has only those that a query has asked for."""

    def __init__(self, root: LexborNode) -> None:
        # Elements of an HTML parser's document may have names that XML forbids, such as `fb:like`.
        self._top = top = etree.HTMLParser().makeelement(root.tag or "html")
        self.copies = {root.mem_id: top}
        self.originals = {top: root}
        self._wanted: Wanted = frozenset()
        self._attributes: dict[Any, dict[str, str | None]] = {}
        pending = [(root, top)]
        while pending:
            self._copy_children(pending)
        # To free an element, lxml climbs to the nearest one that is still held. The last attribute is freed last,
        # and a list from its end, so children go before their parents and no climb is long.
        self._parents_first = list(self.originals)

    def copy_attributes(self, wanted: Wanted) -> None:
        had = self._wanted
        if had is None or (wanted is not None and wanted <= had):
            return
        self._wanted = wanted = None if wanted is None else had | wanted
        stale = list(self.originals) if wanted is None else self._holding(wanted - had)
        if had:
            # They must be set in the page's order, which also decides what id() finds.
            for copy in stale:
                copy.attrib.clear()
        for copy in stale:
            for name, value in self._attributes_of(copy).items():
                if wanted is None or ("*", name) in wanted or (copy.tag, name) in wanted:
                    copy.set(_legal_name(name), _legal(value or ""))

    def _holding(self, pairs: frozenset[tuple[str, str]]) -> list[Any]:
        return [copy for tag, name in pairs for copy in self._top.iter(tag) if name in self._attributes_of(copy)]

    def _attributes_of(self, copy: Any) -> dict[str, str | None]:
        if (attributes := self._attributes.get(copy)) is None:
            attributes = self._attributes[copy] = self.originals[copy].attributes
        return attributes

    def _copy_children(self, pending: list[tuple[LexborNode, Any]]) -> None:
        parent, into = pending.pop()
        previous, text = None, ""
        for node in parent.iter(include_text=True):
            if (piece := node.text_content) is not None:
                text += piece
                continue
            if node.is_element_node:
                copy = self.copies[node.mem_id] = etree.SubElement(into, _legal_name(node.tag))
                self.originals[copy] = node
                pending.append((node, copy))
            elif node.is_comment_node:
                copy = etree.Comment("")
                copy.text = _legal(node.comment_content or "")
                into.append(copy)
            else:
                continue
            if text:
                _put_text(text, into, previous)
            previous, text = copy, ""
        if text:
            _put_text(text, into, previous)


def _put_text(text: str, parent: Any, previous: Any) -> None:
    try:
        if previous is None:
            parent.text = text
        else:
            previous.tail = text
    except ValueError:
        _put_text(_legal(text), parent, previous)


def _legal(text: str) -> str:
    return text if text.isprintable() else _NOT_XML_TEXT.sub(" ", text)


@lru_cache(maxsize=1024)
def _legal_name(name: str | None) -> str:
    return _NOT_XML_NAME.sub("_", name or "_")
