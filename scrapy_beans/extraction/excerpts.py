"""`drop=` and `until=`, which let a field read a copy of a part of the page. The page itself is never changed."""

from collections.abc import Callable
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.scope import Scope
from scrapy_beans.parsing.html import Document, Node, Query, compile_css

# From a match, and the scope that it was found in, to the scope whose `node` is what to read in its place.
ScopeAt = Callable[[Any, Scope], Scope]


class FooterScope(Scope):
    """The scope of a row whose selector asks for a table's totals, which `Column` would otherwise pass over."""

    __slots__ = ()


def compile_drop(drop: object) -> ScopeAt:
    """The scope of an element without what `drop` selects inside it. With None, nothing is left out."""
    query = None if drop is None else _query("drop", drop)

    def without(node: Any, scope: Scope) -> Scope:
        if isinstance(node, str):
            if query is not None:
                raise FieldFailure("drop= needs an element, and the XPath gives text", "Select the element itself.")
            return Scope(scope.reading, scope.page, scope.values, scope.links, node)
        scope = scope.at_node(node)
        document = scope.page._document
        if query is None or not (ids := document.ids_of(query, node) - {node.mem_id}):
            return scope
        return _in_excerpt(scope, *document.without(node, ids))

    return without


def compile_until(until: object, *, anywhere: bool = False) -> ScopeAt:
    """The scope of a row: the match and its following siblings, up to one that `until` selects. With None, the match.

    `until` looks where the row's own selector did. Pass `anywhere` if the match may lie outside the scope.
    """
    if until is None:
        return lambda node, scope: scope.at_node(node)
    query = _query("until", until)
    # One search serves all the rows of a scope.
    searches: WeakKeyDictionary[Document, dict[int | None, set[int]]] = WeakKeyDictionary()

    def section(node: Any, scope: Scope) -> Scope:
        if isinstance(node, str):
            raise FieldFailure("until= needs an element, and the XPath gives text", "Select the element itself.")
        row = scope.at_node(node)
        document = row.page._document
        within = None if anywhere or row.page is not scope.page else scope.node
        key, ends = within and within.mem_id, searches.setdefault(document, {})
        if key not in ends:
            ends[key] = document.ids_of(query, within)
        excerpt = document.section(node, ends[key])
        return _in_excerpt(row, excerpt, excerpt.root)

    return section


def _query(option: str, css: object) -> Query:
    if not isinstance(css, str) or not css.strip():
        raise DeclarationError(f"{option}={css!r} should be a CSS selector. Join several with commas.")
    try:
        return compile_css(css)
    except DeclarationError as error:
        raise DeclarationError(f"in {option}=, {error}") from None


def _in_excerpt(scope: Scope, excerpt: Document, node: Node) -> Scope:
    page = copy(scope.page)
    page._base_url, page._lang, page._document = scope.page._base_url, scope.page._lang, excerpt
    page._holder = scope.page
    return Scope(scope.reading, page, scope.values, scope.links, node)
