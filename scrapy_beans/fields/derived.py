"""Fields built on other fields: `Template` and `WholePage`."""

import asyncio
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal
from types import CoroutineType
from typing import Any, Unpack

from scrapy_beans.beans import Field, fields_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import value_or_failure
from scrapy_beans.extraction.placeholders import Placeholders, as_json, as_word
from scrapy_beans.extraction.scope import PartialItem, Reader, Scope
from scrapy_beans.fields.given import value_reader


class Template(BaseField):
    """A text with each `{name}` filled in from the bean's field of that name, or else from the URL's parameters.

    Nothing is percent-encoded. If one of the names has no value, the field has none.

    Args:
        text: The text. Write `{{` and `}}` for braces.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Template, Text, extract


        class Product(Bean, url="https://shop.example/p/{sku}"):
            colour: str = Text("b")
            variant: str = Template("{sku}/{colour}")


        assert extract(Product, "<b>deep red</b>", url="https://shop.example/p/k1").variant == "k1/deep red"
        ```
    """

    def __init__(self, text: str, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.text = text

    @property
    def selector(self) -> str:
        return selector_of(self.text)

    def compile(self, context: CompileContext) -> Reader:
        if not (isinstance(self.text, str) and self.text):
            raise DeclarationError(f'{self.text!r} is not a template. Write a text such as "{{sku}}-{{size}}".')
        placeholders, fields = Placeholders(), fields_of(context.bean)
        fill = placeholders.text(self.text)
        context.needs.placeholders += placeholders.names
        from_page, from_program = value_reader(context), value_reader(context, given_as=ValueContext.JSON)
        with_point = value_reader(replace(context, fields=(*context.fields, BaseField(decimal="."))))

        def read(scope: Scope) -> Any:
            params = scope.reading.params
            values = {name: (scope.values if name in fields else params).get(name) for name in placeholders.names}
            if any(value is None for value in values.values()):
                return None
            # The page's language and the bean's decimal= have a say in "1.234" only if the site wrote the point.
            text = fill(values)
            pointed = {name: value for name, value in values.items() if "." in as_word(value)}
            has_fraction = any(isinstance(value, float | Decimal) for value in pointed.values())
            if has_fraction or ("." in text and "," not in text and not pointed):
                return with_point(text, scope)
            return (from_program if fields.keys().isdisjoint(pointed) else from_page)(text, scope)

        return read


class WholePage(BaseField):
    """In a bean that is read from a row, a field that is read from the whole page, once for all the rows.

    For the rows of an `Ajax` reply, the whole page is that reply.

    Args:
        field: The field to read.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Text, WholePage, extract_all


        class Product(Bean, each="li"):
            name: str = Text(None)
            category: str = WholePage(Text("h1"))


        products = extract_all(Product, "<h1>Tea</h1><ul><li>Sencha<li>Assam</ul>")
        assert [product.category for product in products] == ["Tea", "Tea"]
        ```
    """

    def __init__(self, field: Field, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.field = field
        self._adopt(field)

    @property
    def selector(self) -> str:
        return selector_of(self.field)

    def compile(self, context: CompileContext) -> Reader:
        needs = context.needs
        earlier_names, carries, needs.carries = len(needs.placeholders), needs.carries, False
        read = context.compile(self.field)
        if needs.carries:
            raise DeclarationError(
                "a link of the whole page is followed once, so it cannot carry or depend on a row's values. "
                "Remove carry= and when=, or put the link in a bean that reads the whole page."
            )
        needs.carries = carries
        names = [name for name in needs.placeholders[earlier_names:] if name in fields_of(context.bean)]

        def read_once(row: Scope) -> Any:
            # A field that names the row's values, as an Ajax URL may, is read once for each set of them.
            values = {name: row.values.get(name) for name in names}
            key, page = (read, as_json(values) if values else None), row.page._whole
            shared: _SharedValue | None = page._shared_values.get(key)
            if shared is None or not shared.is_of_reading(row):
                shared = page._shared_values[key] = _SharedValue(read, row, _PageValues(values), context)
            return shared.for_row(row)

        return read_once


class _PageValues(PartialItem):
    def __missing__(self, name: str) -> Any:
        raise FieldFailure(
            f"it is read once for the whole page, so it cannot use a row's {name}", "Read it in the row."
        )


class _SharedValue:
    """One reading of a field from the whole page. Each row gets its own copy of the value, or the same failure."""

    def __init__(self, read: Reader, row: Scope, values: PartialItem, context: CompileContext) -> None:
        self._context, self._values = context, values
        # It stands for this reading of the page. The outcome itself refers to the page, which holds this object.
        self._reads = row.reading.outcome.reads
        self._earlier_problems = len(row.reading.outcome.problems)
        self._has_failed = False
        self._result: Any = None
        try:
            # An observer knows the rows, and these values are no row's.
            self._result = read(Scope(replace(row.reading, observer=None), row.page._whole, values, row.links))
        except Exception as error:
            self._result = FieldFailure.of(error)
        if type(self._result) is not CoroutineType:
            self._settle(self._result, row)

    def is_of_reading(self, row: Scope) -> bool:
        return self._reads is row.reading.outcome.reads

    def for_row(self, row: Scope) -> Any:
        result = self._result
        if isinstance(result, CoroutineType | asyncio.Future):
            return self._for_row_later(row)
        if isinstance(result, FieldFailure):
            raise result.with_traceback(None)
        if self._has_failed:
            row.note_failed(self._context.place.field)
        if self._values.lacking:
            row.values.lacking |= self._values.lacking
        return deepcopy(result) if type(result).__hash__ is None else result

    async def _for_row_later(self, row: Scope) -> Any:
        if type(self._result) is CoroutineType:
            self._result = asyncio.ensure_future(self._wait(self._result, row))
        if isinstance(self._result, asyncio.Future):
            await self._result
        return self.for_row(row)

    async def _wait(self, pending: Any, row: Scope) -> None:
        self._settle(await value_or_failure(pending), row)

    def _settle(self, result: Any, row: Scope) -> None:
        """A list that lost elements or pages is reported once, but has failed in every row."""
        outcome, place = row.reading.outcome, self._context.place
        self._result = result
        self._has_failed = outcome.failed.pop(id(self._values), None) is not None
        if result is None or (self._context.many and self._context.needs.ajax_urls):
            problems = outcome.problems[self._earlier_problems :]
            self._has_failed |= any((each.bean, each.field) == (place.bean, place.field) for each in problems)
