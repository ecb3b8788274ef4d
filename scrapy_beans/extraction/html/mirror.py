"""An lxml copy of a Lexbor tree, for XPath.

It is copied node by node: parsed again, the HTML would give another tree, whose elements could not be mapped back.
"""

import re
from functools import cached_property, lru_cache
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

_NOT_XML_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_XML_NAME = re.compile(r"[^\w:.@-]")


class Mirror:
    """Attributes cost more to copy than all the rest, so it has only those that a query has asked for."""

    def __init__(self, root: LexborNode) -> None:
        # Elements of an HTML parser's document may have names that XML forbids, such as `fb:like`.
        top = etree.HTMLParser().makeelement(root.tag or "html")
        self.copies = {root.mem_id: top}
        self.originals = {top: root}
        self._attribute_names: frozenset[str] | None = frozenset()
        pending = [(root, top)]
        while pending:
            self._copy_children(pending)

    def copy_attributes(self, names: frozenset[str] | None) -> None:
        """`None` stands for all."""
        had = self._attribute_names
        if had is None or (names is not None and names <= had):
            return
        self._attribute_names = wanted = None if names is None else had | names
        stale = self._attributes
        if names is not None:
            new = names - had
            stale = [each for each in stale if not new.isdisjoint(each[1])]
        if had:
            # They must be set in the page's order, which also decides what id() finds.
            for copy, _ in stale:
                copy.attrib.clear()
        for copy, attributes in stale:
            for name, value in attributes.items():
                if wanted is None or name in wanted:
                    copy.set(_legal_name(name), _legal(value or ""))

    @cached_property
    def _attributes(self) -> list[tuple[Any, dict[str, str | None]]]:
        return [(copy, attributes) for copy, node in self.originals.items() if (attributes := node.attributes)]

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
