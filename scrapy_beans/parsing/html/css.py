"""CSS queries on Lexbor, kept inside their row."""

import re
from collections.abc import Callable
from itertools import chain
from typing import TypeVar, cast

from selectolax.lexbor import LexborNode, SelectolaxError

from scrapy_beans.errors import DeclarationError
from scrapy_beans.parsing.html.conditions import in_long_list
from scrapy_beans.parsing.html.dialect import Mark, Translation
from scrapy_beans.parsing.html.document import Document, Node, Query, RowIndex, TemplateQuery
from scrapy_beans.parsing.html.selector import (
    HtmlNames,
    LeadingSiblingError,
    XmlNames,
    alternatives,
    anchored,
    chain_head,
)

# Lexbor lets the row and its ancestors satisfy a selector, and has no :scope, so the row is marked during a search.
_MARK = "scrapy-beans-row"
_ROW = f"[{_MARK}]"
# Building an index searches the whole page, which is not worth it for a few rows.
_ROWS_BEFORE_INDEX = 4

_TAG_ALONE = re.compile(r"[a-z][a-z0-9]{0,20}")

_Found = TypeVar("_Found")


def compile_css(css: str) -> Query:
    if not isinstance(css, str):
        raise DeclarationError(f"a selector is a string, not {css!r}.")
    try:
        return _compiled(css, HtmlNames(), _compiled(css, XmlNames(), None))
    except DeclarationError:
        raise
    except (ValueError, SelectolaxError) as error:
        if isinstance(error, LeadingSiblingError):
            raise DeclarationError(
                f"{css!r} starts with {error.args[0]!r}, which asks for the siblings of the row, and a selector looks "
                "only inside the row. Make them part of the row with until=, or use XPath's following-sibling axis."
            ) from None
        reason = f" ({error})" if isinstance(error, ValueError) and error.args else ""
        is_xpath = css.lstrip("(.").startswith("/")
        advice = "For an XPath, write xpath=." if is_xpath else "Check its brackets, quotes and pseudo-classes."
        raise DeclarationError(f"{css!r} is not a CSS selector that can be used here{reason}. {advice}") from None


def _compiled(css: str, names: HtmlNames, for_xml: Query | None) -> Query:
    translation = Translation(css, names)
    query: Query = (_DialectQuery if translation.marks else _CssQuery)(translation, for_xml)
    marked = Translation(css, names, mark_siblings=True)
    if marked.walkers:
        query = _SiblingQuery(query, _DialectQuery(marked, for_xml), marked.walkers)
    return TemplateQuery(query) if "template" in translation.tags and not names.is_xml else query


class _SiblingQuery:
    """A selector with `~` or `:nth-`. Lexbor's search is quadratic in a long list, so there we mark the siblings."""

    __slots__ = ("_marking", "_walkers", "_walking")

    def __init__(self, walking: Query, marking: Query, walkers: set[str]) -> None:
        self._walking, self._marking, self._walkers = walking, marking, walkers

    def all(self, document: Document, scope: Node | None) -> list[Node]:
        return (self._marking if in_long_list(document, self._walkers) else self._walking).all(document, scope)

    def first(self, document: Document, scope: Node | None) -> Node | None:
        return (self._marking if in_long_list(document, self._walkers) else self._walking).first(document, scope)


class _CssQuery:
    __slots__ = ("_anchored", "_anywhere", "_for_xml", "_head", "_is_compound", "_is_relative", "_is_tag", "_marks")

    def __init__(self, translation: Translation, for_xml: Query | None) -> None:
        parts = alternatives(translation.css)
        self._marks, self._for_xml = translation.marks, for_xml
        below = [anchored(part, _ROW) for part in parts]
        # With no combinator, only the row itself can match wrongly, and that is cheaper to drop than to mark.
        self._is_compound = not any(_ROW in part for part in below)
        self._is_relative = any(part.startswith(">") for part in parts)
        self._head = chain_head(parts[0]) if len(parts) == 1 and not self._is_compound else None
        self._anywhere = _union(parts)
        # A search by tag takes half as long as one by selector.
        self._is_tag = _TAG_ALONE.fullmatch(self._anywhere) is not None
        # Lexbor tries the row too, and for `~` would walk all the rows before it.
        below = [f"{part}:not({_ROW})" if "~" in part else part for part in below]
        self._anchored = _union([part if part.startswith(_ROW) else f"{_ROW} {part}" for part in below])

    def all(self, document: Document, scope: Node | None) -> list[Node]:
        if document.is_xml and self._for_xml:
            return self._for_xml.all(document, scope)
        if scope is None:
            scope = document.root
            if not (self._is_relative or document.is_fragment):
                search = scope.parser.tags if self._is_tag else scope.css
                return cast("list[Node]", search(self._anywhere))
        elif isinstance(scope, str):
            return []
        if self._is_compound:
            found = scope.css(self._anywhere)
            if found and found[0].mem_id == scope.mem_id:
                del found[0]
            return cast("list[Node]", found)
        attributes = scope.attrs
        attributes[_MARK] = ""
        try:
            return cast("list[Node]", scope.css(self._anchored))
        finally:
            del attributes[_MARK]

    def first(self, document: Document, scope: Node | None) -> Node | None:
        if document.is_xml and self._for_xml:
            return self._for_xml.first(document, scope)
        if scope is None:
            scope = document.root
            if not (self._is_relative or document.is_fragment):
                return scope.css_first(self._anywhere)
        elif isinstance(scope, str):
            return None
        elif self._is_compound or self._head:
            index = document.row_searches.get(self._anywhere, 0)
            if isinstance(index, int):
                document.row_searches[self._anywhere] = (
                    index + 1 if index < _ROWS_BEFORE_INDEX else RowIndex(document.root, self._anywhere, self._head)
                )
            elif self._is_compound or index.covers(scope):
                return index.firsts.get(scope.mem_id)
        if self._is_compound:
            found = scope.css_first(self._anywhere)
            if found is None or found.mem_id != scope.mem_id:
                return found
        return self._first_below(scope)

    def _first_below(self, row: LexborNode) -> Node | None:
        attributes = row.attrs
        attributes[_MARK] = ""
        try:
            return row.css_first(self._anchored)
        finally:
            del attributes[_MARK]


class _DialectQuery(_CssQuery):
    __slots__ = ()

    def all(self, document: Document, scope: Node | None) -> list[Node]:
        if document.is_xml and self._for_xml:
            return self._for_xml.all(document, scope)
        if isinstance(scope, str):
            return []
        search = super().all
        # No selector can see out of a row, so only the row needs marks.
        top = document.root if scope is None else scope
        return _while_marked(self._marks, document, top, lambda: search(document, scope))

    def first(self, document: Document, scope: Node | None) -> Node | None:
        if document.is_xml and self._for_xml:
            return self._for_xml.first(document, scope)
        if isinstance(scope, LexborNode) and (self._is_compound or self._head):
            index = document.row_searches.get(self, 0)
            if isinstance(index, int):
                document.row_searches[self] = index + 1 if index < _ROWS_BEFORE_INDEX else self._index(document)
            elif index.covers(scope):
                return index.firsts.get(scope.mem_id)
        found = self.all(document, scope)
        return found[0] if found else None

    def _index(self, document: Document) -> RowIndex:
        root = document.root
        return _while_marked(self._marks, document, root, lambda: RowIndex(root, self._anywhere, self._head))


def _chosen(mark: Mark, document: Document, scope: LexborNode) -> list[LexborNode]:
    nodes = scope.css(mark.candidates)
    if mark.is_positional and nodes and nodes[0].mem_id == scope.mem_id != document.root.mem_id:
        del nodes[0]  # Or every row would walk all the others.
    return mark.condition(document, nodes)


def _while_marked(marks: list[Mark], document: Document, scope: LexborNode, search: Callable[[], _Found]) -> _Found:
    """Run `search` while the elements that meet each mark's condition have its attribute."""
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


def _union(parts: list[str]) -> str:
    # A plain list gives an element once for each part that it matches.
    return parts[0] if len(parts) == 1 else f":is({', '.join(parts)})"
