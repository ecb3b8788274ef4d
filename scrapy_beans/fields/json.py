"""`Json`, and the path from JSON data to a field's value, which `JsVar` shares."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Unpack
from weakref import WeakKeyDictionary

from scrapy_beans.beans import Field, Kind
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import CompileContext, selector_of
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import as_text, collector, refiner, several
from scrapy_beans.extraction.scope import Reader, Refiner, Scope
from scrapy_beans.fields.text import ElementField
from scrapy_beans.parsing.json import compile_path, parse_json
from scrapy_beans.parsing.page import Page
from scrapy_beans.parsing.prefix import PrefixParser

_STARTS_WITH_NAME = re.compile(r"""\$(?:\.[^.*]|\[\s*["'])""")
# jsonpath-ng can leave out the $, and has steps that work on a string, such as `split` and +.
_NG_STARTS_WITH_NAME = re.compile(r"""\s*(?:(?:[$@]\.)?(?:[^\W\d]|["'])|[$@]?\.?\[\s*["'])""")
_NG_TAKES_STRING = re.compile(r"\s*(?:(?:[$@]\.)?`(?!this`|keys`|sorted`)|(?:[$@]|`this`)\s*(?:\+|$))")
_SELECTS_JSON_LD = re.compile(r"""script\[type[*$]?=(["'])(?:application/)?ld\+json\1(?: i)?\]""")


class Json(ElementField):
    """A JSONPath into the page, or into the JSON that an element holds.

    The page may be JSON or JSONP. In a bean that is read from a JSON value, `$` is that value.

    Args:
        path: A JSONPath, as RFC 9535 defines it.
        read: A field to apply to each match, such as a `Text` for HTML inside a string.
        css: A CSS selector for the elements whose text is the JSON.
        xpath: An XPath, in place of `css`.
        dialect: `"ng"` if the path is in jsonpath-ng's extended language.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Json, extract


        class Product(Bean):
            colours: list[str] = Json("$.product.colours")


        page = '{"product": {"colours": ["red", "steel"]}}'
        assert extract(Product, page).colours == ["red", "steel"]
        ```
    """

    reads_json = True

    def __init__(
        self,
        path: str,
        read: Field | None = None,
        css: str | None = None,
        *,
        xpath: str | None = None,
        dialect: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.path = path
        self.read = read
        self.dialect = dialect
        self._adopt(read)

    @property
    def selector(self) -> str:
        return selector_of(self.css or self.xpath, self.path, self.read)

    @property
    def needs_object(self) -> bool:
        starts_with_name = _NG_STARTS_WITH_NAME if self.dialect == "ng" else _STARTS_WITH_NAME
        return self.css is None and self.xpath is None and starts_with_name.match(str(self.path)) is not None

    def compile(self, context: CompileContext) -> Reader:
        select, query, place = path_reader(context, self.path, self.read, self.dialect), self._query(), context.place
        if query is None:
            whole = bool(_NG_TAKES_STRING.match(self.path)) if self.dialect == "ng" else self.path.strip() == "$"
            return lambda scope: select((current_data(scope, whole),), scope)

        prefixes = PrefixParser() if _SELECTS_JSON_LD.fullmatch(self.css or "") else None

        def blocks(scope: Scope) -> Iterator[Any]:
            document = prefixes.document(scope.page) if prefixes else scope.page._document
            for node in query.all(document, scope.node):
                if text := document.source_text(node):
                    try:
                        yield parse_json(text)
                    except ReadError as error:
                        scope.report(
                            place, FieldFailure(f"a block was skipped: {error.fault}", error.advice, text=text)
                        )

        return lambda scope: select(blocks(scope), scope)


def current_data(scope: Scope, whole: bool) -> Any:
    data = scope.data
    if data is None:
        page, node = scope.page, scope.node
        return page._json() if node is None else parse_json(page._document.source_text(node))
    # A path can only lead into a string that is itself JSON.
    return scope.page._json() if isinstance(data, str) and not whole else data


def path_reader(
    context: CompileContext,
    path: str,
    read: Field | None = None,
    dialect: str | None = None,
    copier: Callable[[], Callable[[Any], Any]] | None = None,
    is_shared: bool = False,
) -> Callable[[Iterable[Any], Scope], Any]:
    """Compile the step from JSON documents to the field's value.

    `copier` makes the function that copies matches. With `is_shared`, all rows of a page have the same documents.
    """
    if not isinstance(path, str):
        raise DeclarationError(f'{path!r} is not a JSONPath. Pass a str such as "$.price".')
    compiled = compile_path(path, dialect)
    if read is None:
        collect = collector(context, refiner(context, ValueContext.JSON))
        spreads = context.many and (compiled.singular or context.shape.element.kind not in (Kind.ANY, Kind.LIST))
    else:
        collect = collector(context, _applying(context, read))
        spreads = not read.reads_json or (context.many and read.needs_object)

    def matches(documents: Iterable[Any]) -> Iterator[Any]:
        for document in documents:
            for match in compiled.find(document):
                for value in match if spreads and isinstance(match, list) else (match,):
                    if value is not None and value != "":
                        yield value

    known: WeakKeyDictionary[Page, list[Any]] = WeakKeyDictionary()

    def shared_matches(documents: Iterable[Any], page: Page) -> list[Any]:
        """Every row may ask, so the search is made once."""
        if page not in known:
            known[page] = list(matches(documents))
        return known[page]

    def select(documents: Iterable[Any], scope: Scope) -> Any:
        found = shared_matches(documents, scope.page._uncut) if is_shared else matches(documents)
        return collect(map(copier(), found) if copier else found, scope)

    return select


def _applying(context: CompileContext, field: Field) -> Refiner:
    read = context.compile(field)
    reads_json = field.reads_json

    def apply(value: Any, scope: Scope) -> Any:
        if reads_json:
            return read(scope.at_data(value))
        if isinstance(value, dict | list):
            advice = "Extend the path to the string that holds the text."
            raise FieldFailure(
                "read= needs a string, and the path gives an object or array", advice, text=as_text(value)
            )
        return read(scope.at_data(as_text(value)))

    return several(apply) if context.many else apply
