"""An index of a page's elements by their text, so that a value is found without reading each element."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from weakref import WeakKeyDictionary

from selectolax.lexbor import LexborNode

from scrapy_beans.drafting.values import comparable
from scrapy_beans.parsing.html import Document, Node
from scrapy_beans.parsing.html.xml_document import attributes_of, name_of
from scrapy_beans.parsing.page import Page

_UNREAD = frozenset({"script", "style", "template", "svg"})


@dataclass(eq=False, slots=True)
class Element:
    node: LexborNode
    tag: str
    attributes: dict[str, str | None]
    parent: "Element | None"
    number: int
    """Its place in document order."""
    start: int
    """Its text is `Outline.text[start:end]`."""
    end: int = 0
    last: int = 0
    """The number of its last descendant."""
    own: str = ""
    """Its comparable text, without that of its children."""
    children: "list[Element]" = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        return (self.attributes.get("class") or "").split()

    def ancestors(self) -> "Iterator[Element]":
        element = self.parent
        while element is not None:
            yield element
            element = element.parent

    def outside(self, start: int, end: int) -> "Iterator[Element]":
        """The outermost descendants whose text lies outside this part of the page's."""
        pending = deque(self.children)
        while pending:
            each = pending.popleft()
            if each.end > each.start and (each.end <= start or each.start >= end):
                yield each
            elif each.start < start or each.end > end:
                pending += each.children

    def holds(self, other: "Element") -> bool:
        return self.number <= other.number <= self.last


class Outline:
    """`text` is the comparable text of the whole page, and `elements` are in document order."""

    def __init__(self, document: Document) -> None:
        self.is_xml = document.is_xml
        self._originals = document.lxml_tree.copies if self.is_xml else {}
        self._nodes = document.lxml_tree.originals if self.is_xml else {}
        self.elements: list[Element] = []
        self._starts: list[int] = []
        self._owners: list[Element] = []
        pieces: list[str] = []
        length = 0
        stack = [self._enter(document.root, None, 0)]
        while stack:
            parent, contents = stack[-1]
            for part in contents:
                if not isinstance(part, str):
                    stack.append(self._enter(part, parent, length))
                    break
                if text := comparable(part):
                    pieces.append(text)
                    self._starts.append(length)
                    self._owners.append(parent)
                    parent.own += text
                    length += len(text)
            else:
                parent.end, parent.last = length, len(self.elements) - 1
                stack.pop()
        self.text = "".join(pieces)
        self.by_node = {element.node.mem_id: element for element in self.elements}

    def _enter(self, node: LexborNode, parent: Element | None, start: int) -> tuple[Element, Iterator[Node]]:
        """Add an element. It is returned with its texts and child elements."""
        contents: Iterable[Node]
        if self.is_xml:
            original = self._originals[node.mem_id]
            tag, attributes = name_of(original).replace(":", "|"), dict[str, str | None](attributes_of(original))
            after = ((self._nodes.get(child, ""), child.tail or "") for child in original)
            contents = chain([original.text or ""], *after)
        else:
            tag, attributes = node.tag or "", node.attributes
            children = () if tag in _UNREAD else node.iter(include_text=True)
            contents = (each if each.is_element_node else each.text_content or "" for each in children)
        element = Element(node, tag, attributes, parent, len(self.elements), start)
        self.elements.append(element)
        if parent is not None:
            parent.children.append(element)
        return element, iter(contents)

    @staticmethod
    def of(page: Page) -> "Outline":
        if page not in _OUTLINES:
            _OUTLINES[page] = Outline(page._document)
        return _OUTLINES[page]

    def text_of(self, element: Element) -> str:
        return self.text[element.start : element.end]

    def text_without(self, dropped: set[Element], element: Element) -> str:
        text, position = "", element.start
        for each in self.elements[element.number + 1 : element.last + 1]:
            if each in dropped and each.start >= position:
                text, position = text + self.text[position : each.start], each.end
        return text + self.text[position : element.end]

    def wrappers(self, element: Element) -> Iterator[Element]:
        """The element, and its nearest ancestors that have no other text."""
        yield element
        for ancestor in islice(element.ancestors(), 4):
            if (ancestor.start, ancestor.end) != (element.start, element.end) or ancestor.tag in ("html", "head"):
                return
            yield ancestor

    def occurrences(self, text: str) -> Iterator[tuple[Element, int]]:
        """For each place that has this comparable text, the smallest element around it, and where it starts."""
        start = self.text.find(text) if text else -1
        while start >= 0:
            element = self._owners[bisect_right(self._starts, start) - 1]
            while element.end < start + len(text) and element.parent is not None:
                element = element.parent
            yield element, start
            start = self.text.find(text, start + len(text))


_OUTLINES: WeakKeyDictionary[Page, Outline] = WeakKeyDictionary()
