"""From a field's matches to its value: `re=`, `parse=`, conversion, and the choice of the first match or of all."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from types import CoroutineType
from typing import Any

from scrapy_beans.beans import Field, Kind, Shape, options_of
from scrapy_beans.beans.options import Options
from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.conversion.numbers import separator_of_locale
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import CompileContext, Requirements
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.failure import FieldFailure, FieldRef, describe
from scrapy_beans.extraction.garbled import check_data, check_text
from scrapy_beans.extraction.scope import Refiner, Scope
from scrapy_beans.parsing.json import plain
from scrapy_beans.parsing.patterns import UserRegex

Collector = Callable[[Iterable[Any], Scope], Any]


class Several(list[Any]):
    """One match that gave several elements of a list."""


def collector(context: CompileContext, refine: Refiner) -> Collector:
    if context.many:
        place = context.place
        return lambda matches, scope: every(matches, scope, refine, place)
    return lambda matches, scope: first(iter(matches), scope, refine)


def several(refine: Refiner) -> Refiner:
    """Adapt a step that gives a whole list for one match, so that `every` joins the lists."""
    return lambda match, scope: then(refine(match, scope), Several)


def then(value: Any, step: Callable[[Any], Any]) -> Any:
    """Apply `step` to a reader's value, now or when it arrives. Absence stays absence."""
    if type(value) is CoroutineType:
        return _then_later(value, step)
    return None if value is None else step(value)


async def _then_later(pending: Any, step: Callable[[Any], Any]) -> Any:
    return await arrived(then(await pending, step))


async def arrived(value: Any) -> Any:
    return await value if type(value) is CoroutineType else value


def first(matches: Iterator[Any], scope: Scope, refine: Refiner) -> Any:
    for match in matches:
        value = refine(match, scope)
        if type(value) is CoroutineType:
            return first_later(value, matches, scope.for_later(), refine)
        if value is not None:
            return value
    return None


async def first_later(pending: Any, rest: Iterator[Any], scope: Scope, refine: Refiner) -> Any:
    value = await pending
    while value is None and (match := next(rest, rest)) is not rest:
        value = await arrived(refine(match, scope))
    return value


def every(matches: Iterable[Any], scope: Scope, refine: Refiner, place: FieldRef) -> Any:
    values = []
    plain = True
    for match in matches:
        try:
            value = refine(match, scope)
        except Exception as error:
            value = FieldFailure.of(error)
        if value is not None:
            values.append(value)
            if type(value) in _SPECIAL:
                plain = False
    if plain:
        return values or None
    if any(type(value) is CoroutineType for value in values):
        return _every_later(values, scope, place)
    return join(values, scope, place)


_SPECIAL = frozenset({CoroutineType, Several, FieldFailure})


async def _every_later(values: list[Any], scope: Scope, place: FieldRef) -> Any:
    return join(await asyncio.gather(*map(value_or_failure, values)), scope, place)


async def value_or_failure(value: Any) -> Any:
    try:
        return await arrived(value)
    except Exception as error:
        return FieldFailure.of(error)


def join(results: list[Any], scope: Scope, place: FieldRef) -> list[Any] | None:
    """The list of the good results. Bad ones are reported; if all are bad, the field has failed."""
    values: list[Any] = []
    failures = []
    for result in results:
        if type(result) is FieldFailure:
            failures.append(result)
        elif type(result) is Several:
            values += result
        elif result is not None:
            values.append(result)
    # The one that is raised is reported by whoever catches it.
    fatal = failures.pop(0) if failures and not values else None
    for failure in failures:
        scope.reading.outcome.note_failed(scope.values, place.field)
        scope.report(place, failure)
    if fatal:
        fatal.of_elements = True
        raise fatal
    return values or None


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
    timezone: str | None = None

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
        convert = converter(shape.type, decimal=self.decimal, format=self.format, timezone=self.timezone)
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
                return convert(value, scope) if self.timezone and shape.type is datetime else value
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
        key = (replace(self, format=None) if shape.inner[0].type is str else self).compile(shape.inner[0])
        member = self._member(shape.inner[1])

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


_FRACTION = re.compile(r"-?\d+\.\d+")


def refiner(
    context: CompileContext, origin: ValueContext | None, given_as: ValueContext = ValueContext.TEXT
) -> Refiner:
    """Compile the steps for one match, which is not empty. With no origin, it is a Python value and not a page's."""
    steps: list[Refiner] = []
    parsed = False
    numeric = context.shape.element.type in (int, float, Decimal) and not any(field.parse for field in context.fields)
    for field in context.fields:
        if field.re is not None:
            steps.append(
                _searching(UserRegex(field.re), origin in (ValueContext.TEXT, ValueContext.ATTRIBUTE), numeric)
            )
            parsed = False
        if field.parse is not None:
            steps.append(_parsing(field.parse, context, origin))
            parsed = True
    if not parsed:
        locale = next((field.locale for field in context.fields if field.locale), options_of(context.bean).locale)
        format_ = next((field.format for field in context.fields if field.format), None)
        decimal, timezone = _decimal(context, origin or given_as), _timezone(context, format_)
        typing = Typing(origin, decimal, locale, format_, context.needs, given_as, timezone)
        steps.append(typing.compile(context.shape.element))
    refine = steps[0] if len(steps) == 1 else _chained(steps)
    if origin is None:
        return refine
    # A bean's own fields check the strings that they take from an object, and the others do not matter.
    is_for_bean = _holds_bean(context.shape) and not any(field.re or field.parse for field in context.fields)
    return _refusing_garbled(refine, not is_for_bean)


def _holds_bean(shape: Shape) -> bool:
    return shape.kind is Kind.BEAN or any(map(_holds_bean, shape.inner))


def _refusing_garbled(refine: Refiner, deep: bool) -> Refiner:
    is_last = refine is unchanged

    def checked(value: Any, scope: Scope) -> Any:
        if isinstance(value, str):
            if not value.isascii():
                check_text(value, scope.page)
        elif deep and isinstance(value, list | dict):
            check_data(value, scope.page)
        return value if is_last else refine(value, scope)

    return checked


def _chained(steps: list[Refiner]) -> Refiner:
    def refine(value: Any, scope: Scope) -> Any:
        for step in steps:
            if type(value) is Several:
                value = _for_each(step, value, scope)
            elif (value := step(value, scope)) is None:
                break
        return value

    return refine


def _decimal(context: CompileContext, origin: ValueContext) -> str | None:
    """The decimal separator that the nearest `decimal=` or `locale=` gives: the field's, a wrapper's or the bean's.

    The `locale=` of a wrapper or a bean also covers attributes and JSON that a program wrote, with a point in any
    language. So it only stands in for the page's language there.
    """
    nearest_first: list[Field | Options] = [*context.fields, options_of(context.bean)]
    for declared in nearest_first:
        if declared.decimal:
            return declared.decimal
        if declared.locale:
            return (
                separator_of_locale(declared.locale)
                if origin is ValueContext.TEXT or declared is context.fields[0]
                else None
            )
    return None


def _timezone(context: CompileContext, format: str | None) -> str | None:
    """The nearest `timezone=`. A bean's is for those of its fields that can use it, but a field's must have a use."""
    if own := next((field.timezone for field in context.fields if field.timezone), None):
        if not _holds(context.shape, (date, datetime, time) if format in ("unix", "unix_ms") else (date, datetime)):
            advice = f"Put it on {context.shape.element}." if _holds_bean(context.shape) else "Remove it."
            raise DeclarationError(f"timezone= is for a datetime, and has no effect on {context.shape}. {advice}")
        return own
    return options_of(context.bean).timezone


def _holds(shape: Shape, types: tuple[type, ...]) -> bool:
    return shape.type in types or any(_holds(inner, types) for inner in shape.inner)


def _for_each(step: Refiner, values: Several, scope: Scope) -> Several:
    """An inner `parse=` split the match, so a wrapper's `re=` or `parse=` applies to each part."""
    results = Several()
    for value in values:
        if (result := step(value, scope)) is not None:
            results += result if type(result) is Several else [result]
    return results


def as_text(value: Any) -> str:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, dict | list | bool):
        return json.dumps(plain(value), ensure_ascii=False, default=str)
    return format(value, "f") if isinstance(value, Decimal) and abs(value.adjusted()) < 100 else str(value)


def _searching(pattern: UserRegex, trim: bool, numeric: bool) -> Refiner:
    def search(value: Any, scope: Scope) -> Any:
        found = pattern.first(as_text(value))
        # A part of a number is a number still, whose point `decimal=` must not take for a thousands separator.
        if found and numeric and isinstance(value, Decimal | float) and _FRACTION.fullmatch(found):
            return Decimal(found)
        return None if not found or (trim and found.isspace()) else found

    return search


def _parsing(parse: Callable[[Any], Any], context: CompileContext, origin: ValueContext | None) -> Refiner:
    element = context.shape.element
    # JSON data is copied, since other rows and fields read it too.
    is_json, copied = origin is ValueContext.JSON, _exact_copy if element.type is Decimal else plain
    spreads = context.many and element.kind not in (Kind.LIST, Kind.ANY)
    # A tuple or a set may itself be the element, unless the element is plainly something else.
    parts = (list, tuple, set, frozenset) if element.type in (str, int, float, Decimal) else (list,)

    def call(value: Any, scope: Scope) -> Any:
        try:
            result = parse(copied(value) if is_json else value)
            if spreads and isinstance(result, Iterator):
                result = list(result)
        except Exception as error:
            scope.reading.note_close_spider(error)
            text = as_text(value)
            raise FieldFailure(f"parse= raised {describe(error)}, given {text[:80]!r}", text=text) from error
        if spreads and isinstance(result, parts):
            return Several(each for each in result if not is_absent(each))
        return None if is_absent(result) else result

    return call


def _exact_copy(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _exact_copy(value) for key, value in data.items()}
    return list(map(_exact_copy, data)) if isinstance(data, list) else data


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value)
