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
# Elements of an HTML parser's document may have names that XML forbids, such as `fb:like`.
_HTML = etree.HTMLParser()

# The attributes that a query may look at, each as its element's tag (or "*") and its name. None stands for all.
Wanted: TypeAlias = frozenset[tuple[str, str]] | None


class LxmlTree:
    """It grows as queries need it to, and no node is copied twice. An element has all its children or none yet.

    Attributes cost more to copy than all the rest, so it has only those that a query has asked for.
    """

    def __init__(self, root: LexborNode) -> None:
        self._top = top = _HTML.makeelement(root.tag or "html")
        self.root, self.is_complete = root, False
        # The nodes and rows that queries have handled one by one, to avoid a complete copy.
        self.effort = 0
        self.copies = {root.mem_id: top}
        self.originals = {top: root}
        # The ids of the ancestors that were given their children, and of the elements that have all their descendants.
        self._opened: set[int] = set()
        self._complete: set[int] = set()
        self._wanted: Wanted = frozenset()
        self._wanted_tags: set[str] = set()
        self._attributes: dict[Any, dict[str, str | None]] = {}
        # To free an element, lxml climbs to the nearest one that is still held. The last attribute is freed last,
        # and a list from its end, so children go before their parents and no climb is long.
        self._parents_first = [top]

    def is_opened(self, element: LexborNode) -> bool:
        """Whether the element has its children, and perhaps not all that they hold."""
        return element.mem_id in self._opened

    def copy_element(self, element: LexborNode) -> None:
        """Copy an element and its ancestors, each with its siblings."""
        ancestors = []
        while element.mem_id not in self.copies and (parent := element.parent) is not None:
            ancestors.append(element := parent)
        for ancestor in reversed(ancestors):
            self._opened.add(ancestor.mem_id)
            self._copy_children(ancestor, deep=False)

    def copy_subtree(self, element: LexborNode, levels_up: int = 0) -> None:
        """Copy all that is inside an element, or inside the ancestor so many levels above it."""
        for _ in range(levels_up):
            if element.mem_id != self.root.mem_id:
                element = element.parent or element
        if element.mem_id in self._complete:
            return
        self.copy_element(element)
        self.is_complete = element.mem_id == self.root.mem_id
        pending = [element]
        while pending:
            element = pending.pop()
            if (key := element.mem_id) not in self._complete:
                self._complete.add(key)
                if key in self._opened:
                    pending += [child for child in element.iter() if child.is_element_node]
                else:
                    self._copy_children(element, deep=True)

    def copy_attributes(self, wanted: Wanted) -> None:
        """Give these attributes to the elements copied so far, and to those copied later."""
        had = self._wanted
        if had is None or (wanted is not None and wanted <= had):
            return
        self._wanted = wanted = None if wanted is None else had | wanted
        self._wanted_tags = {"*"} if wanted is None else {tag for tag, _ in wanted}
        stale = list(self._top.iter("*")) if wanted is None else self._holding(wanted - had)
        if had:
            # They must be set in the page's order, which also decides what id() finds.
            for copy in stale:
                copy.attrib.clear()
        for copy in stale:
            self._set_attributes(copy)

    def _set_attributes(self, copy: Any) -> None:
        wanted, tag = self._wanted, copy.tag
        for name, value in self._attributes_of(copy).items():
            if wanted is None or ("*", name) in wanted or (tag, name) in wanted:
                copy.set(_legal_name(name), legal_text(value or ""))

    def _holding(self, pairs: frozenset[tuple[str, str]]) -> list[Any]:
        return [copy for tag, name in pairs for copy in self._top.iter(tag) if name in self._attributes_of(copy)]

    def _attributes_of(self, copy: Any) -> dict[str, str | None]:
        if (attributes := self._attributes.get(copy)) is None:
            attributes = self._attributes[copy] = self.originals[copy].attributes
        return attributes

    def _copy_children(self, element: LexborNode, *, deep: bool) -> None:
        """This loop is most of what a complete copy costs, so it calls as little as it can."""
        copies, originals, hold, tags = self.copies, self.originals, self._parents_first.append, self._wanted_tags
        is_any_tag, complete = "*" in tags, self._complete
        pending = [(element, copies[element.mem_id])]
        while pending:
            parent, into = pending.pop()
            previous, text = None, ""
            for node in parent.iter(include_text=True):
                if (piece := node.text_content) is not None:
                    text += piece
                    continue
                if node.is_element_node:
                    tag, key = _legal_name(node.tag), node.mem_id
                    copy = copies[key] = etree.SubElement(into, tag)
                    originals[copy] = node
                    hold(copy)
                    if is_any_tag or tag in tags:
                        self._set_attributes(copy)
                    if deep:
                        complete.add(key)
                        pending.append((node, copy))
                elif node.is_comment_node:
                    copy = etree.Comment("")
                    copy.text = legal_text(node.comment_content or "")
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
        _put_text(legal_text(text), parent, previous)


def legal_text(text: str) -> str:
    """The text with a space for each character that XML forbids."""
    return text if text.isprintable() else _NOT_XML_TEXT.sub(" ", text)


@lru_cache(maxsize=1024)
def _legal_name(name: str | None) -> str:
    return _NOT_XML_NAME.sub("_", name or "_")
