"""The elements that meet the conditions of jsoup's dialect, marked for the length of one search."""

from collections.abc import Callable
from typing import TypeVar

from selectolax.lexbor import LexborNode

from scrapy_beans.extraction.html.dialect import Mark
from scrapy_beans.extraction.html.document import Document

_Found = TypeVar("_Found")


def while_marked(marks: list[Mark], document: Document, scope: LexborNode, search: Callable[[], _Found]) -> _Found:
    # Every condition is decided before the first mark is set, or `[^prefix]` would see the marks.
    chosen = [(mark.attribute, mark.condition(document, scope.css(mark.candidates))) for mark in marks]
    marked = []
    try:
        for name, nodes in chosen:
            for node in nodes:
                attributes = node.attrs
                attributes[name] = ""
                marked.append((attributes, name))
        return search()
    finally:
        for attributes, name in marked:
            del attributes[name]
