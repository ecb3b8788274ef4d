"""Data that sites embed for machines: `SchemaOrg`, `AppState` and `Meta`."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Any, Unpack
from weakref import WeakKeyDictionary, proxy

from selectolax.lexbor import LexborNode

from scrapy_beans.beans import Kind
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import arrived, collector, refiner, several
from scrapy_beans.extraction.scope import Reader, Refiner, Scope
from scrapy_beans.fields.json import path_reader
from scrapy_beans.fields.text import Text
from scrapy_beans.parsing.app_state import NUXT_VARIABLE, Unfolder, app_state, nuxt_script, payload_state
from scrapy_beans.parsing.html import Document, compile_css
from scrapy_beans.parsing.microdata import Property
from scrapy_beans.parsing.page import Page
from scrapy_beans.parsing.prefix import PrefixParser
from scrapy_beans.parsing.schema_org import (
    Graph,
    PageThings,
    Thing,
    as_data,
    as_thing,
    compile_thing_path,
    flattened,
    type_name,
    types_of,
)
from scrapy_beans.parsing.script import evaluate, evaluate_async

# What has been parsed for each page, so that all its fields share the work. Things are kept for each row.
_THINGS: WeakKeyDictionary[Page, dict[int | None, PageThings]] = WeakKeyDictionary()
_METAS: WeakKeyDictionary[Page, dict[str, list[str]]] = WeakKeyDictionary()
STATES: WeakKeyDictionary[Page, Any] = WeakKeyDictionary()

_META_TAGS = compile_css("meta[content]")
_TYPE = re.compile(r"(?:https?://\S+[/#]|\w+:)?\w+/?")


class SchemaOrg(BaseField):
    """A value of a schema.org thing, from the page's JSON-LD or else its microdata.

    The path is read in the first of the outermost things of that type. In a bean that is read from a row or from
    another thing, only that is searched.

    Args:
        type: The thing's type, such as `"Product"`, or a tuple of types.
        path: A JSONPath into the thing. It follows `@id` references, and passes through arrays. With `$`, a list
            gets every thing of that type.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, SchemaOrg, extract


        class Product(Bean):
            price: float = SchemaOrg("Product", "$.offers.price")


        page = '<script type="application/ld+json">{"@type": "Product", "offers": [{"price": 4.5}]}</script>'
        assert extract(Product, page).price == 4.5
        ```
    """

    reads_json = True

    def __init__(self, type: str | Sequence[str], path: str = "$", **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.type = type
        self.path = path

    @property
    def selector(self) -> str:
        names = " or ".join(map(str, self.type)) if isinstance(self.type, tuple | list) else self.type
        return selector_of(names, self.path != "$" and self.path)

    def compile(self, context: CompileContext) -> Reader:
        types, find = self._types(), compile_thing_path(self.path)
        element, place = context.shape.element, context.place
        is_whole = self.path.strip() == "$"
        is_refined = any(field.re or field.parse for field in context.fields)
        if is_whole and element.kind is Kind.SCALAR and not is_refined:
            raise DeclarationError(f'a whole thing cannot be converted to {element}. Give a path, such as "$.name".')
        wants_every = is_whole and context.many
        wants_things = element.kind is Kind.BEAN and not is_refined
        keeps_arrays = element.kind is Kind.LIST or (element.kind is Kind.ANY and not context.many)
        collect = collector(context, _thing_refiner(context))
        prefixes = PrefixParser()

        def matches(things: list[Thing]) -> Iterator[Any]:
            for thing in things:
                for value in find(thing) if keeps_arrays else flattened(find(thing)):
                    if wants_things and isinstance(value, str | Property):
                        value = as_thing(value, thing)
                    if value is not None and not (type(value) is str and not value):
                        yield value

        def read(scope: Scope) -> Any:
            source = things_in(scope, prefixes)
            if isinstance(scope.data, Thing) and not (types_of(scope.data.completed()) - types):
                things = [scope.data]
            elif wants_every:
                things = source.every(types)
            else:
                things = [] if (thing := source.first(types)) is None else [thing]
            if isinstance(source, PageThings) and (fault := source.fault(types)):
                if not things:
                    raise fault
                if wants_every:
                    scope.report(place, FieldFailure.of(fault))
            return collect(matches(things), scope)

        return read

    def _types(self) -> frozenset[str]:
        names: Sequence[Any] = self.type if self.type and isinstance(self.type, tuple | list) else [self.type]
        for name in names:
            if not isinstance(name, str) or not _TYPE.fullmatch(name):
                raise DeclarationError(
                    f'{name!r} is not a schema.org type. Give a name such as "Product", or a list of names. '
                    "The path is given apart from it."
                )
        return frozenset(map(type_name, names))


def _thing_refiner(context: CompileContext) -> Refiner:
    """Microdata that is an element's text was written for people, so it is read as `Text` reads it."""
    refine = refiner(context, ValueContext.JSON)
    read_text = context.compile(Text()) if context.shape.element.kind is Kind.SCALAR else None

    def refine_text(value: Property, scope: Scope) -> Any:
        assert read_text is not None
        return read_text(scope.at_node(value.node))

    from_text = several(refine_text) if context.many else refine_text

    def refine_match(value: Any, scope: Scope) -> Any:
        if type(value) is Property and value.written is None and read_text is not None:
            return from_text(value, scope)
        value = as_data(value)
        return None if type(value) is str and not value else refine(value, scope)

    return refine_match


def things_in(scope: Scope, prefixes: PrefixParser | None = None) -> PageThings | Graph:
    page, node, data = scope.page, scope.node, scope.data
    if isinstance(data, Thing):
        return data.graph.within(data)
    if isinstance(data, dict | list):
        return Graph(data, page.url)
    if isinstance(node, str):
        return Graph(None)
    if not page._is_markup:
        return Graph(page._json(), page.url)
    return page_things(page, node, prefixes)


def page_things(page: Page, node: LexborNode | None, prefixes: PrefixParser | None = None) -> PageThings:
    rows, key = _THINGS.setdefault(page, {}), None if node is None else node.mem_id
    if key not in rows:
        around = None if node is None else page_things(page._uncut, None).json_ld
        document = prefixes.document(page) if prefixes and node is None else page._document
        # The page is a weak key, so its value must not keep it alive.
        holder = proxy(page)
        rows[key] = PageThings(document, page.url, node, around, whole=lambda: holder._document)
    return rows[key]


class AppState(BaseField):
    """A JSONPath into the data that Next.js or Nuxt put in the page, with its references resolved.

    It also reads the `_payload.json` of a Nuxt page.

    Args:
        path: A JSONPath. Start it with `$..` to find a name at any depth.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import AppState, Bean, extract


        class Product(Bean):
            stock: int = AppState("$..product.stock")


        page = '<script id="__NEXT_DATA__" type="application/json">{"props": {"product": {"stock": 3}}}</script>'
        assert extract(Product, page).stock == 3
        ```
    """

    def __init__(self, path: str = "$", **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.path = path

    @property
    def selector(self) -> str:
        return selector_of(self.path)

    def compile(self, context: CompileContext) -> Reader:
        select = path_reader(context, self.path, copier=Unfolder, is_shared=True)

        def read_state(state: Any, scope: Scope) -> Any:
            if isinstance(state, ReadError):
                raise ReadError(state.fault, state.advice)
            return None if state is None else select((state,), scope)

        async def read_later(evaluation: asyncio.Future[dict[str, Any]], scope: Scope) -> Any:
            return await arrived(read_state((await evaluation)[NUXT_VARIABLE], scope))

        def read(scope: Scope) -> Any:
            page = scope.page._uncut
            if page not in STATES:
                STATES[page] = app_state_of(page, scope.reading.may_block)
            state = STATES[page]
            if not isinstance(state, asyncio.Future):
                return read_state(state, scope)
            if state.done():
                return read_state(state.result()[NUXT_VARIABLE], scope)
            return read_later(state, scope.for_later())

        return read


def app_state_of(page: Page, may_block: bool) -> Any:
    """The state, None, a `ReadError`, or the future result of running Nuxt 2's script."""
    try:
        if not page._is_markup:
            return payload_state(page._json())
        state = app_state(page._document)
    except ReadError as error:
        return ReadError(error.fault, error.advice)
    if state is not None or (script := nuxt_script(page._document)) is None:
        return state
    if may_block:
        return evaluate([script], [NUXT_VARIABLE], [])[NUXT_VARIABLE]
    return asyncio.ensure_future(evaluate_async([script], [NUXT_VARIABLE], []))


class Meta(BaseField):
    """The `content` of the page's `<meta>` with that `name` or `property`, in any case.

    Args:
        name: The name, such as `"description"` or `"og:image"`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Meta, extract


        class Product(Bean):
            title: str = Meta("og:title")


        assert extract(Product, '<meta property="og:title" content="Kettle">').title == "Kettle"
        ```
    """

    def __init__(self, name: str, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.name = name

    @property
    def selector(self) -> str:
        return selector_of(self.name)

    def compile(self, context: CompileContext) -> Reader:
        if not isinstance(self.name, str) or not self.name.strip() or re.search(r"[=<>]", self.name):
            raise DeclarationError(f'{self.name!r} is not the name of a <meta>. Give one such as "og:title".')
        name, prefixes = self.name.strip().lower(), PrefixParser()
        collect = collector(context, refiner(context, ValueContext.ATTRIBUTE))

        def read(scope: Scope) -> Any:
            if (page := scope.page._uncut) not in _METAS:
                _METAS[page] = _contents_by_name(prefixes.document(page))
            return collect(_METAS[page].get(name, ()), scope)

        return read


def _contents_by_name(document: Document) -> dict[str, list[str]]:
    attribute = document.attribute
    contents: dict[str, list[str]] = {}
    for node in _META_TAGS.all(document, None):
        if content := (attribute(node, "content") or "").strip():
            names = (attribute(node, "name") or "").strip(), *(attribute(node, "property") or "").split()
            for name in set(map(str.lower, names)):
                contents.setdefault(name, []).append(content)
    return contents
