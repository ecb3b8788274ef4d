"""`First`: alternatives, for pages that come in several layouts."""

from collections.abc import Iterator
from types import CoroutineType
from typing import Any, Unpack

from scrapy_beans.beans import Field
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.failure import FieldFailure, FieldRef
from scrapy_beans.extraction.matches import arrived, value_or_failure
from scrapy_beans.extraction.scope import Reader, Scope


class First(BaseField):
    """The value of the first alternative that has one, for pages that come in several layouts.

    An alternative that fails is reported, and the next is tried.

    Args:
        *fields: The alternatives, in the order in which to try them.
        **options: The options that every field takes, such as `default=`, `re=` and `parse=`.

    Example:
        ```python
        class Product(Bean):
            price: Decimal = First(Text(".sale-price"), Text(".price"))
        ```
    """

    def __init__(self, *fields: Field, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.fields = fields
        self.reads_json = any(getattr(field, "reads_json", False) for field in fields)
        self._adopt(*fields)

    @property
    def selector(self) -> str:
        return selector_of(*self.fields, joint=" | ")

    @property
    def needs_object(self) -> bool:
        return all(getattr(field, "needs_object", False) for field in self.fields)

    def compile(self, context: CompileContext) -> Reader:
        if not self.fields:
            raise DeclarationError("First has no alternatives. Pass it the fields to try.")
        readers, place = [context.compile(field) for field in self.fields], context.place
        return lambda scope: _try(iter(readers), scope, place, [])


def _try(readers: Iterator[Reader], scope: Scope, place: FieldRef, failures: list[FieldFailure]) -> Any:
    for read in readers:
        try:
            value = read(scope)
        except Exception as error:
            failures.append(FieldFailure.of(error))
            continue
        if type(value) is CoroutineType:
            return _try_later(value, readers, scope.for_later(), place, failures)
        if value is not None:
            return _conclude(value, scope, place, failures)
    return _conclude(None, scope, place, failures)


async def _try_later(
    pending: Any, rest: Iterator[Reader], scope: Scope, place: FieldRef, failures: list[FieldFailure]
) -> Any:
    value = await value_or_failure(pending)
    if type(value) is FieldFailure:
        failures.append(value)
    elif value is not None:
        return _conclude(value, scope, place, failures)
    return await arrived(_try(rest, scope, place, failures))


def _conclude(value: Any, scope: Scope, place: FieldRef, failures: list[FieldFailure]) -> Any:
    fatal = failures.pop(0) if failures and value is None else None
    for failure in failures:
        scope.report(place, failure)
    if fatal:
        raise fatal
    return value
