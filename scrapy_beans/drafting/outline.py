"""An index of a page's elements by their text, so that a value is found without reading each element."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from weakref import WeakKeyDictionary

from selectolax.lexbor import LexborNode

from scrapy_beans.drafting.values import comparable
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

    def holds(self, other: "Element") -> bool:
        return self.number <= other.number <= self.last


class Outline:
    """`text` is the comparable text of the whole page, and `elements` are in document order."""

    def __init__(self, root: LexborNode) -> None:
        top = Element(root, root.tag or "", root.attributes, None, 0, 0)
        self.elements = [top]
        self._starts: list[int] = []
        self._owners: list[Element] = []
        pieces: list[str] = []
        length = 0
        stack = [(top, root.iter(include_text=True))]
        while stack:
            parent, nodes = stack[-1]
            for node in nodes:
                if node.is_element_node:
                    element = Element(node, node.tag or "", node.attributes, parent, len(self.elements), length)
                    self.elements.append(element)
                    parent.children.append(element)
                    stack.append((element, iter(()) if element.tag in _UNREAD else node.iter(include_text=True)))
                    break
                if text := comparable(node.text_content or ""):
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

    @staticmethod
    def of(page: Page) -> "Outline":
        if page not in _OUTLINES:
            _OUTLINES[page] = Outline(page._document.root)
        return _OUTLINES[page]

    def text_of(self, element: Element) -> str:
        return self.text[element.start : element.end]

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
