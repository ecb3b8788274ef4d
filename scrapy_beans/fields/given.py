"""Values that come with the page and are not on it: `Param`, `Carried`, `Url`, `CurrentRequest`, `Trail`, `Const`."""

from collections.abc import Callable, Iterator, Sequence, Set, ValuesView
from copy import deepcopy
from typing import Any, Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.matches import collector, is_absent, refiner
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.routing.address import as_value, parse_address


def value_reader(
    context: CompileContext, origin: ValueContext | None = None, given_as: ValueContext = ValueContext.TEXT
) -> Callable[[Any, Scope], Any]:
    """Compile the step from a Python value to the field's value."""
    collect, many = collector(context, refiner(context, origin, given_as)), context.many

    def read(value: Any, scope: Scope) -> Any:
        values = value if many and _is_several(value) else (value,)
        return collect([each for each in values if not is_absent(each)], scope)

    return read


def _is_several(value: object) -> bool:
    return isinstance(value, Sequence | Set | ValuesView | Iterator) and not isinstance(value, str | bytes)


class NamedField(BaseField):
    def __init__(self, name: str | None = None, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.name = name

    @property
    def selector(self) -> str:
        return selector_of(self.name)

    def _name(self, context: CompileContext) -> str:
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise DeclarationError(f"{self.name!r} is not a name. Pass a str, or nothing for the field's own name.")
        return self.name or context.place.field


class Param(NamedField):
    """A parameter of the URL template or of the query, percent-decoded.

    A list gets every value of `?tag=a&tag=b`.

    Args:
        name: The parameter's name. By default, the field's own name.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Param, extract


        class Product(Bean, url="https://shop.example/p/{sku}"):
            sku: str = Param()
            colour: str = Param("c")


        assert extract(Product, "", url="https://shop.example/p/k1?c=red") == Product(sku="k1", colour="red")
        ```
    """

    def compile(self, context: CompileContext) -> Reader:
        name, read = self._name(context), value_reader(context, ValueContext.ATTRIBUTE)
        if context.many:
            return lambda scope: read(_repeated(name, scope), scope)
        return lambda scope: read(scope.reading.params.get(name), scope)


def _repeated(name: str, scope: Scope) -> list[str | None]:
    """Every value in `?tag=a&tag=b`, of which `params` holds the first."""
    first, encoding = scope.reading.params.get(name), scope.reading.url_encoding
    for url in filter(None, (scope.reading.page.url, scope.page.url)):
        for key, values in parse_address(url).query.items():
            if as_value(key, encoding) == name and as_value(values[0], encoding) == first:
                return [as_value(value, encoding) for value in values]
    return [first]


class Carried(NamedField):
    """A value that the linking bean sent along with `Link(carry=...)`.

    Args:
        name: The name in `carry`. By default, the field's own name.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Carried, Link, Text


        class Product(Bean):
            name: str = Text("h1")
            rank: int = Carried()


        class Hit(Bean, url="https://shop.example/top", each=".hit", emit=False):
            rank: int = Text(".rank")
            link: str = Link("a", follow=Product, carry=("rank",))
        ```
    """

    def compile(self, context: CompileContext) -> Reader:
        name, read = self._name(context), value_reader(context)

        def read_carried(scope: Scope) -> Any:
            value = read(deepcopy(scope.reading.carried.get(name)), scope)
            if name in scope.reading.carried_failed:
                if value is None:
                    scope.values.lacking |= {context.place.field}
                else:
                    scope.note_failed(context.place.field)
            return value

        return read_carried


class Url(BaseField):
    """The page's URL, after redirects.

    Args:
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Url, extract


        class Product(Bean):
            source: str = Url()


        page = "<h1>Kettle</h1>"
        assert extract(Product, page, url="https://shop.example/p/k1").source == "https://shop.example/p/k1"
        ```
    """

    def compile(self, context: CompileContext) -> Reader:
        read = value_reader(context, ValueContext.ATTRIBUTE)
        return lambda scope: read(scope.page.url, scope)


class CurrentRequest(BaseField):
    """The Scrapy request that fetched the page. It is never exported.

    Args:
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy import Request

        from scrapy_beans import Bean, CurrentRequest, Text


        class Product(Bean):
            name: str = Text("h1")
            request: Request = CurrentRequest()
        ```
    """

    def __init__(self, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.export = False

    def compile(self, context: CompileContext) -> Reader:
        read = value_reader(context)
        return lambda scope: read(scope.page.request or scope.reading.page.request, scope)


class Trail(BaseField):
    """The URLs that led to this page, start first. Annotate the field as `list[str]`.

    Args:
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Text, Trail


        class Product(Bean, url="https://shop.example/p/{sku}"):
            name: str = Text("h1")
            found_through: list[str] = Trail()
        ```
    """

    def compile(self, context: CompileContext) -> Reader:
        context.needs.trail = True
        if not context.many:
            raise DeclarationError(f"Trail gives a list of URLs, not {context.shape}. Annotate the field as list[str].")
        read = value_reader(context, ValueContext.ATTRIBUTE)
        return lambda scope: read(list(scope.reading.trail), scope)


class Const(BaseField):
    """A fixed value.

    Args:
        value: The value. It is converted to the field's type, and each bean gets its own copy of a list or dict.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Const, extract


        class Product(Bean):
            currency: str = Const("EUR")


        page = "<h1>Kettle</h1>"
        assert extract(Product, page).currency == "EUR"
        ```
    """

    def __init__(self, value: Any, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.value = value

    def compile(self, context: CompileContext) -> Reader:
        # A programmer wrote it, so the page's language has no say in "1.234".
        value, read = self.value, value_reader(context, given_as=ValueContext.JSON)
        if isinstance(value, str) and not value and not context.many:
            # On a page "" is absence, but here it was asked for.
            return lambda scope: ""
        if type(value).__hash__ is None:
            return lambda scope: read(deepcopy(value), scope)
        return lambda scope: read(value, scope)
