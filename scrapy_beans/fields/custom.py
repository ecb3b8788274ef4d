"""`Custom`: a user's function, and the context that it is given."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import MISSING, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Unpack
from urllib.parse import urljoin

from scrapy_beans.beans import Field, Kind, Shape
from scrapy_beans.beans.bean import holds_failure
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, Requirements
from scrapy_beans.extraction.bean_reader import BeanReader, Step
from scrapy_beans.extraction.matches import arrived
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.fields.given import value_reader
from scrapy_beans.parsing.page import FetchRequest, Page


class _WatchedValues(Mapping[str, Any]):
    """Tells `on_read` the name of each value that is read."""

    def __init__(self, values: dict[str, Any], on_read: Callable[[str], None]) -> None:
        self._values, self._on_read = values, on_read

    def __getitem__(self, name: str) -> Any:
        value = self._values[name]
        self._on_read(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


class Context:
    """What the function of a `Custom` field is given: the page, the bean's other values, and ways to read more.

    You never create one yourself.

    Example:
        ```python
        from scrapy_beans import Attr, Bean, Context, Custom, extract


        def mean_stars(context: Context) -> float | None:
            stars = context.read(Attr("li", "data-stars"), list[int])
            return sum(stars) / len(stars) if stars else None


        class Product(Bean):
            rating: float | None = Custom(mean_stars)


        assert extract(Product, '<li data-stars="5"><li data-stars="3">').rating == 4.0
        ```
    """

    def __init__(self, scope: Scope, compiling: CompileContext) -> None:
        self._scope = scope
        self._compiling = compiling

    @property
    def url(self) -> str:
        """The page's URL, after redirects."""
        return self._scope.page.url

    @property
    def text(self) -> str:
        """The page's source."""
        return self._scope.page.text

    @property
    def params(self) -> Mapping[str, str]:
        """The parameters of the URL's template and query."""
        return MappingProxyType(self._scope.reading.params)

    @property
    def values(self) -> Mapping[str, Any]:
        """The values of the bean's other fields, except `Custom` fields and those that wait for one."""
        return _WatchedValues({name: self._scope.values[name] for name in self._step.after}, self._note_input)

    def read(self, field: Field, annotation: Any = Any) -> Any:
        """Read a field at the current place in the page.

        Args:
            field: Any field, such as `Text("h1")`. For an `Ajax`, await the result.
            annotation: The type to read it as, such as `list[int]`.

        Returns:
            The value. If there is none: the field's default, or else `[]` for a list and None for any other type.
        """
        context = CompileContext(self._compiling.bean, self._compiling.place, Shape.of(annotation), Requirements())
        read = context.compile(field)
        for name in context.needs.placeholders:
            self._note_input(name)
        # Whether to await must follow from the field, and not from whether the scripts have run yet.
        scope = replace(self._scope, reading=replace(self._scope.reading, may_block=True))
        value = read(scope)

        def or_default(found: Any) -> Any:
            if found is not None:
                return found
            return field.default if field.default is not MISSING else [] if context.shape.kind is Kind.LIST else None

        async def later() -> Any:
            return or_default(await arrived(value))

        return later() if context.needs.ajax_urls or inspect.iscoroutine(value) else or_default(value)

    async def fetch(self, request: FetchRequest | str) -> Page:
        """Download another page. A status outside 2xx raises.

        Args:
            request: A URL, which may be relative, or a `FetchRequest`.
        """
        request, page = FetchRequest(request) if isinstance(request, str) else request, self._scope.page
        url, home = urljoin(page._base_url, request.url), urljoin(page.url, request.url)
        request = replace(request, referer=request.referer or page)._sent_to(url, home)
        return await self._scope.reading.download(request)

    @cached_property
    def _step(self) -> Step:
        return next(
            each for each in BeanReader.of(self._compiling.bean).steps if each.name == self._compiling.place.field
        )

    def _note_input(self, name: str) -> None:
        """What the function makes of a field that failed has failed too."""
        self._step.inputs.add(name)
        if self._scope.has_failed([name]) or holds_failure(self._scope.values.get(name)):
            self._scope.note_failed(self._step.name)


class Custom(BaseField):
    """What a function of your own returns, converted to the field's type.

    Args:
        function: Takes a `Context` and returns the value, or None if there is none. It may be `async`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Custom, extract


        class Product(Bean):
            size: int = Custom(lambda context: len(context.text))


        page = "<h1>Kettle</h1>"
        assert extract(Product, page).size == 15
        ```
    """

    reads_json = True

    def __init__(self, function: Callable[[Context], Any], **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.function = function

    @property
    def selector(self) -> str:
        return str(getattr(self.function, "__name__", ""))

    def compile(self, context: CompileContext) -> Reader:
        function, convert = self.function, value_reader(context)
        if not callable(function):
            raise DeclarationError(f"{function!r} is not a function. Pass one that takes the context.")
        context.needs.all_values = True

        async def read_later(pending: Awaitable[Any], scope: Scope) -> Any:
            try:
                return await arrived(convert(await pending, scope))
            except Exception as error:
                scope.reading.note_close_spider(error)
                raise

        def read(scope: Scope) -> Any:
            scope = scope.for_later()
            try:
                value = function(Context(scope, context))
                return read_later(value, scope) if inspect.isawaitable(value) else convert(value, scope)
            except Exception as error:
                scope.reading.note_close_spider(error)
                raise

        return read
