"""The elements that meet the conditions of jsoup's dialect, marked for the length of one search."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

from selectolax.lexbor import LexborNode

from scrapy_beans.parsing.html.dialect import Mark
from scrapy_beans.parsing.html.document import Document

_Found = TypeVar("_Found")


def _chosen(mark: Mark, document: Document, scope: LexborNode) -> list[LexborNode]:
    nodes = scope.css(mark.candidates)
    if mark.is_positional and nodes and nodes[0].mem_id == scope.mem_id != document.root.mem_id:
        del nodes[0]  # Or every row would walk all the others.
    return mark.condition(document, nodes)


def while_marked(marks: list[Mark], document: Document, scope: LexborNode, search: Callable[[], _Found]) -> _Found:
    # Every condition is decided before the first mark is set, or `[^prefix]` would see the marks.
    chosen = [(mark.attribute, _chosen(mark, document, scope)) for mark in marks if not mark.is_positional]
    positional = ((mark.attribute, _chosen(mark, document, scope)) for mark in marks if mark.is_positional)
    marked = []
    try:
        for name, nodes in chain(chosen, positional):
            for node in nodes:
                attributes = node.attrs
                attributes[name] = ""
                marked.append((attributes, name))
        return search()
    finally:
        for attributes, name in marked:
            del attributes[name]
