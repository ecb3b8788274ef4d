"""A parsed page, and what can be read from its nodes.

Lexbor parses a selector again for each search, which costs ten times as much as searching a row.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Protocol, TypeAlias

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scrapy_beans.parsing.html.digits import NumberStyle, separated
from scrapy_beans.parsing.html.lxml_tree import LxmlTree
from scrapy_beans.parsing.html.templates import Templates
from scrapy_beans.parsing.html.text import Event, TextReader, trimmed, whole_text


class RowIndex:
    """`head` is the leftmost part of `css`, if that is a chain of descendants and children."""

    __slots__ = ("_heads", "_is_clear", "firsts")

    def __init__(self, root: LexborNode, css: str, head: str | None) -> None:
        self.firsts: dict[int, LexborNode] = {}
        for match in root.css(css):
            ancestor = match.parent
            while ancestor is not None and (key := ancestor.mem_id) not in self.firsts:
                self.firsts[key] = match
                ancestor = ancestor.parent
        self._heads = {node.mem_id for node in root.css(head)} if head else set()
        self._is_clear: dict[int, bool] = {}

    def covers(self, row: LexborNode) -> bool:
        """Whether `firsts` is right for this row: the chain cannot have started at the row or above it."""
        heads = self._heads
        if not heads:
            return True
        parent = row.parent
        if parent is None or row.mem_id in heads:
            return False
        is_clear = self._is_clear.get(parent.mem_id)
        if is_clear is None:
            ancestor: LexborNode | None = parent
            while ancestor is not None and ancestor.mem_id not in heads:
                ancestor = ancestor.parent
            is_clear = self._is_clear[parent.mem_id] = ancestor is None
        return is_clear


# XPath also selects attributes and text, which are plain strings.
Node: TypeAlias = LexborNode | str

_TWO_DIGITS = re.compile(r"\D*+\d\D*+\d")
_RUN_SCRIPTS = "script:not([src], [nomodule], noscript script, template:not([shadowrootmode]) script)"
_ADDS_SCRIPT = re.compile(r"\.write(?:ln)?\s*\(|createElement\s*\(\s*.script", re.I)
_CLASSIC_SCRIPT = re.compile(r"|(?:text|application)/(?:x-)?(?:java|ecma)script|text/(?:javascript1\.[0-5]|jscript)")
# Formats and other languages, and `text/plain`, which holds a script back until the visitor consents.
_NOT_A_SCRIPT = re.compile(r"module|text/plain|.*(?:json|html|xml|te?mpl).*|.*(?:vb|type|coffee|live)script")


class Query(Protocol):
    """A compiled selector. `scope` is a row to look below, or None for the whole document."""

    def all(self, document: "Document", scope: Node | None) -> list[Node]:
        """Every match once, in document order."""

    def first(self, document: "Document", scope: Node | None) -> Node | None: ...


class TemplateQuery:
    """A query that names `template`, and so also sees what templates hold."""

    def __init__(self, query: Query) -> None:
        self._query = query

    def all(self, document: "Document", scope: Node | None) -> list[Node]:
        return self._query.all(*document.in_templates(scope))

    def first(self, document: "Document", scope: Node | None) -> Node | None:
        return self._query.first(*document.in_templates(scope))


class Document:
    """`root` is the `html` element or, in a fragment, an element that holds its nodes and is never matched."""

    def __init__(self, templates: Templates, *, is_fragment: bool = False) -> None:
        self.root, self._templates = templates.root, templates
        self._shown_children = templates.shown_children()
        self._reader = TextReader(self.root, self._shown_children)
        self._start(is_xml=False, is_fragment=is_fragment)

    def _start(self, *, is_xml: bool, is_fragment: bool) -> None:
        self.is_xml = is_xml
        self.is_fragment = is_fragment
        # In an excerpt, which is a copy of a part of another document: that document, and the match in it.
        self.origin: tuple[Document, LexborNode] | None = None
        # A copy of the page with its templates filled, once a selector has asked for it.
        self.with_templates: Document | None = None
        self.sibling_indexes: dict[int, int] = {}
        self.is_crowded: dict[str, bool] = {}
        self.slow_patterns: set[str] = set()
        # For each selector, the number of rows searched so far, and then its index.
        self.row_searches: dict[object, int | RowIndex] = {}

    @cached_property
    def base_href(self) -> str | None:
        """The first `<base href>` as it is written, which may be relative."""
        # A search by tag takes half as long as one by selector, and most pages have no base.
        base = self.root.css_first("base[href]") if self.root.parser.tags("base") else None
        return None if base is None else base.attrs.sget("href").strip() or None

    @cached_property
    def lang(self) -> str | None:
        attributes = self.root.attrs
        return (attributes.sget("lang") or attributes.sget("xml:lang")).strip() or None

    @cached_property
    def lxml_tree(self) -> LxmlTree:
        return LxmlTree(self.root)

    @cached_property
    def _copies(self) -> dict[int, LexborNode]:
        """The element of `with_templates` for each of this document's. Empty if no template holds anything more."""
        if self.is_xml or (filled := self._templates.filled_copy()) is None:
            return {}
        templates, copies = filled
        self.with_templates = Document(templates, is_fragment=self.is_fragment)
        self.with_templates.base_href = self.base_href
        self._shown_children |= self.with_templates._shown_children
        return copies

    def in_templates(self, scope: Node | None) -> "tuple[Document, Node | None]":
        """The document and the row for a query that sees what templates hold."""
        if not self._copies or self.with_templates is None:
            return self, scope
        return self.with_templates, self._copies[scope.mem_id] if isinstance(scope, LexborNode) else scope

    def ids_of(self, query: Query, scope: Node | None) -> set[int]:
        """The ids of the elements of this very tree that a query matches."""
        ids = {node.mem_id for node in query.all(self, scope) if not isinstance(node, str)}
        if isinstance(query, TemplateQuery) and self._copies:
            return {self._originals[key] for key in ids if key in self._originals}
        return ids

    @cached_property
    def _originals(self) -> dict[int, int]:
        return {copy.mem_id: key for key, copy in self._copies.items()}

    def without(self, element: LexborNode, ids: set[int]) -> "tuple[Document, LexborNode]":
        """An excerpt with a copy of the element that lacks these descendants, and that copy."""
        is_holder = self.is_fragment and element.mem_id == self.root.mem_id
        excerpt = self._excerpt(element, element.iter(include_text=True) if is_holder else [element])
        copy = excerpt.root if is_holder else excerpt.root.first_child or excerpt.root
        for original, inner in zip(element.css("*"), copy.css("*"), strict=True):
            if original.mem_id in ids:
                excerpt._reader.remove(inner)
        excerpt._shown_children.clear()
        excerpt._shown_children |= excerpt._templates.shown_children()
        return excerpt, copy

    def section(self, first: LexborNode, ends: set[int]) -> "Document":
        """An excerpt with the element and the siblings that follow it, up to one of `ends`."""
        return self._excerpt(first, _run(first, ends))

    def _excerpt(self, match: LexborNode, nodes: Iterable[LexborNode]) -> "Document":
        """Its root has the attributes of `match`, since it stands for that element when a field has no selector."""
        around = match if match.mem_id == self.root.mem_id else match.parent or match
        tag = "pre" if self.is_preformatted(around) else "body"
        root = LexborHTMLParser(f"<!doctype html><{tag}>").css(tag)[0]
        for name, value in match.attributes.items():
            root.attrs[name] = value or ""
        templates = Templates(root)
        self._templates.copy_into(templates, nodes)
        excerpt = Document(templates, is_fragment=True)
        excerpt.origin = self, match
        return excerpt

    def text(self, node: Node, deep: bool = True, visible: bool = False) -> str:
        """Without `deep`, child elements are left out; with `visible`, those that the markup hides are."""
        return node.strip() if isinstance(node, str) else self._reader.text(node, deep, visible)

    def kept_text(self, node: Node, deep: bool, visible: bool) -> str:
        """The text with the white space of the source, as a `<pre>` would show it."""
        return trimmed(node, None) if isinstance(node, str) else self._reader.kept_text(node, deep, visible)

    def walk(self, element: LexborNode) -> Iterator[Event]:
        """What is inside an element, in reading order: its text, and the edges of its descendants."""
        return self._reader.walk(element, True, False, inline=True)

    def is_preformatted(self, element: LexborNode) -> bool:
        return self._reader.is_preformatted(element)

    def number_text(self, node: Node, deep: bool, visible: bool, style: NumberStyle) -> str:
        """The text, with digits kept apart where the markup makes them two numbers."""
        text = self.text(node, deep, visible)
        if isinstance(node, str) or not _TWO_DIGITS.match(text):
            return text
        child = node.first_child
        if child is not None and child.next is None and child.is_text_node:
            return text
        return separated(self._reader.walk(node, deep, visible, inline=True), text, style)

    def source_text(self, node: Node) -> str:
        """The text with its white space as written, that of scripts included."""
        return (node if isinstance(node, str) else node.text()).strip()

    def html(self, node: Node, outer: bool) -> str:
        if isinstance(node, str):
            return node.strip()
        if outer and not (self.is_fragment and node.mem_id == self.root.mem_id):
            return node.html or ""
        return (node.inner_html or "").strip()

    def searched_text(self, node: LexborNode, deep: bool) -> str:
        """The text that `:contains` and `:matches` look in."""
        return self._reader.text(node, deep)

    def whole_text(self, node: LexborNode, deep: bool) -> str:
        return whole_text(node, deep)

    def checked(self, text: str) -> str:
        """The text, or a ReadError if a part of it could not be read."""
        return text

    def name(self, node: LexborNode) -> str:
        return (node.tag or "").lower()

    def attribute_names(self, node: LexborNode) -> Iterable[str]:
        return map(str.lower, node.attributes)

    def link(self, node: Node, name: str) -> str | None:
        """The link that an element holds under this name. In XML, that may be its text."""
        return None if isinstance(node, str) else node.attrs.sget(name, None)

    def attribute(self, node: Node, name: str) -> str | None:
        """The attribute as written: "" if it has no value, None if it is not there."""
        return None if isinstance(node, str) else node.attrs.sget(name, None)

    @cached_property
    def scripts(self) -> list[str]:
        """The source of the inline scripts that a browser would run as classic scripts, in order."""
        if self.origin:
            return self.origin[0].scripts
        return [script.text() for script in self.root.css(_RUN_SCRIPTS) if _is_classic(script)]

    @cached_property
    def retyped_scripts(self) -> list[tuple[str, str]]:
        """The type and source of the inline scripts with a made-up type, which a loader may run later."""
        if self.origin:
            return self.origin[0].retyped_scripts
        scripts = [] if self.is_xml else self.root.css(_RUN_SCRIPTS)
        return [(kind, script.text()) for script in scripts if (kind := _made_up_type(script))]

    def markup_names(self) -> list[str] | None:
        """The globals that elements define, or None if the page loads a script, which may define any."""
        if self.origin:
            return self.origin[0].markup_names()
        if self.is_xml or self.root.css_first("script[src]") or any(map(_ADDS_SCRIPT.search, self.scripts)):
            return None
        return [node.attrs.sget(key) for key in ("id", "name") for node in self.root.css(f"[{key}]")]


def _run(first: LexborNode, ends: set[int]) -> Iterator[LexborNode]:
    yield first
    node = first.next
    while node is not None and node.mem_id not in ends:
        yield node
        node = node.next


def _made_up_type(script: LexborNode) -> str | None:
    kind = script.attrs.sget("type").strip().lower()
    if _CLASSIC_SCRIPT.fullmatch(kind) or _NOT_A_SCRIPT.fullmatch(kind):
        return None
    # A loader keeps the real type in an attribute of its own.
    return None if any(key.endswith("type") and value == "module" for key, value in script.attrs.items()) else kind


def _is_classic(script: LexborNode) -> bool:
    kind = script.attrs.sget("type", None)
    if kind is None:
        language = script.attrs.sget("language")
        kind = language and f"text/{language}"
    return _CLASSIC_SCRIPT.fullmatch(kind.strip().lower()) is not None
