"""Conversion by shape: lists, dicts, `Any` and beans here, and scalars through `conversion`."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from types import CoroutineType
from typing import Any

from scrapy_beans.beans import Kind, Shape
from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import Requirements
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import arrived, then
from scrapy_beans.extraction.scope import Refiner, Scope
from scrapy_beans.parsing.json import plain


def unchanged(value: Any, scope: Scope) -> Any:
    return value


@dataclass(frozen=True)
class Typing:
    """Compiles conversions for values of one origin; None stands for values that Python code made."""

    origin: ValueContext | None
    decimal: str | None
    locale: str | None
    format: str | None
    needs: Requirements
    # How to read a string that Python code made.
    given_as: ValueContext = ValueContext.TEXT

    def compile(self, shape: Shape) -> Refiner:
        if shape.kind is Kind.ANY:
            return (lambda value, scope: plain(value)) if self.origin is ValueContext.JSON else unchanged
        if shape.kind is Kind.SCALAR:
            return self._scalar(shape, self.origin) if self.origin else self._given_scalar(shape)
        if self.origin in (ValueContext.TEXT, ValueContext.ATTRIBUTE):
            advice = "Use Nested(...)" if shape.kind is Kind.BEAN else "Use Json(...)"
            raise DeclarationError(f"text cannot be converted to {shape}. {advice}, or pass parse=.")
        return {Kind.LIST: self._list, Kind.DICT: self._dict, Kind.BEAN: self._bean}[shape.kind](shape)

    def _scalar(self, shape: Shape, origin: ValueContext) -> Refiner:
        convert = converter(shape.type, decimal=self.decimal, format=self.format)
        locale = self.locale and self.locale.replace("_", "-")
        if shape.type is str and self.origin in (ValueContext.TEXT, ValueContext.ATTRIBUTE):
            return unchanged

        def scalar(value: Any, scope: Scope) -> Any:
            try:
                return convert(value, origin, (locale or scope.lang) if type(value) is str else None)
            except ReadError as error:
                raise FieldFailure.of(error, str(value)) from None

        if shape.type is str:
            return lambda value, scope: value if type(value) is str else scalar(value, scope)
        return scalar

    def _given_scalar(self, shape: Shape) -> Refiner:
        try:
            converter(shape.type)
        except DeclarationError:
            # Code can make values of types that no text converts to.
            return unchanged
        convert = self._scalar(shape, self.given_as)

        def given(value: Any, scope: Scope) -> Any:
            if type(value) is shape.type:
                return value
            if isinstance(value, Enum):
                value = value.value
            if isinstance(value, float):
                value = Decimal(repr(value))
            return convert(value.isoformat() if hasattr(value, "isoformat") else value, scope)

        return given

    def _member(self, shape: Shape) -> Refiner:
        """An element or a dict's value. Null keeps its place where the type allows it, and is `_LEFT_OUT` if not."""
        convert = self.compile(shape)
        if shape.kind is Kind.ANY:
            return convert
        empty = None if shape.optional else _LEFT_OUT
        return lambda value, scope: empty if value is None or value == "" else convert(value, scope)

    def _list(self, shape: Shape) -> Refiner:
        member = self._member(shape.element)

        def convert(value: Any, scope: Scope) -> Any:
            if not isinstance(value, list | tuple):
                raise FieldFailure(f"{str(value)[:80]!r} is not an array", text=str(value))
            members = _members(member, value, scope)
            return then(members, lambda found: [each for each in found if each is not _LEFT_OUT])

        return convert

    def _dict(self, shape: Shape) -> Refiner:
        key, member = self.compile(shape.inner[0]), self._member(shape.inner[1])

        def convert(value: Any, scope: Scope) -> Any:
            if not isinstance(value, dict):
                raise FieldFailure(f"{str(value)[:80]!r} is not an object", text=str(value))
            keys = [key(each, scope) for each in value]
            members = _members(member, value.values(), scope)
            return then(members, lambda found: {k: v for k, v in zip(keys, found, strict=True) if v is not _LEFT_OUT})

        return convert

    def _bean(self, shape: Shape) -> Refiner:
        self.needs.nested.append(shape.type)
        reader = BeanReader.of(shape.type)

        def convert(value: Any, scope: Scope) -> Any:
            if isinstance(value, shape.type):
                return value
            reader.check_data(value)
            return reader.read(scope.at_data(value))

        return convert


_LEFT_OUT = object()


def _members(convert: Refiner, values: Any, scope: Scope) -> Any:
    """Convert the members of one value, which fails as a whole: leaving one out would shift the others."""
    members: list[Any] = []
    try:
        for value in values:
            members.append(convert(value, scope))
    except Exception:
        for member in members:
            if type(member) is CoroutineType:
                member.close()
        raise
    return _members_later(members) if any(type(member) is CoroutineType for member in members) else members


async def _members_later(members: list[Any]) -> list[Any]:
    results = await asyncio.gather(*map(arrived, members), return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
