"""The base of the fields that select elements."""

from collections.abc import Iterator
from types import CoroutineType
from typing import Any, Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.matches import every, first, first_later
from scrapy_beans.extraction.scope import Reader, Refiner, Scope
from scrapy_beans.parsing.html import Query, compile_css, compile_xpath


class ElementField(BaseField):
    def __init__(self, css: str | None = None, *, xpath: str | None = None, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.css = css
        self.xpath = xpath

    @property
    def selector(self) -> str:
        return selector_of(self.css or self.xpath)

    def _query(self) -> Query | None:
        """None stands for the current element."""
        if self.css is not None and self.xpath is not None:
            raise DeclarationError("it has both css and xpath=. Keep one.")
        for selector in (self.css, self.xpath):
            if not isinstance(selector, str | None):
                raise DeclarationError(f"{selector!r} is not a selector. Pass a str, or None for the current element.")
        if self.xpath is not None:
            return compile_xpath(self.xpath)
        return None if self.css is None else compile_css(self.css)

    def _reader(self, slot: CompileContext, refine: Refiner) -> Reader:
        """The reader that gives each selected element to `refine`."""
        query = self._query()
        place = slot.place
        if query is None and slot.many:
            return lambda scope: every((current_element(scope),), scope, refine, place)
        if query is None:
            return lambda scope: refine(current_element(scope), scope)
        find_first, find_all = query.first, query.all
        if slot.many:
            return lambda scope: every(find_all(scope.page._document, scope.node), scope, refine, place)

        def others(scope: Scope) -> Iterator[Any]:
            yield from find_all(scope.page._document, scope.node)[1:]

        def read(scope: Scope) -> Any:
            # The first match nearly always has the value, and finding only it is much cheaper.
            document = scope.page._document
            node = find_first(document, scope.node)
            if node is None:
                return None
            value = refine(node, scope)
            if value is None:
                return first(others(scope), scope, refine)
            if type(value) is CoroutineType:
                return first_later(value, others(scope), scope.for_later(), refine)
            return value

        return read


def current_element(scope: Scope) -> Any:
    return scope.page._document.root if scope.node is None else scope.node


def names_in(option: str, value: object) -> tuple[str, ...]:
    """An argument that is one name or several."""
    names = (value,) if isinstance(value, str) else value
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) and name for name in names):
        raise DeclarationError(f"{option}={value!r} should be a name or a tuple of names.")
    return tuple(names)
