"""What happens to each match: a check for garbled text, `re=`, then `parse=` or conversion by the annotation."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from enum import Enum
from typing import Any

from scrapy_beans.beans import Field, Kind, Shape, options_of
from scrapy_beans.beans.options import Options
from scrapy_beans.conversion import ValueContext
from scrapy_beans.conversion.separators import separator_of_locale
from scrapy_beans.extraction.base_field import CompileContext
from scrapy_beans.extraction.failure import FieldFailure, describe
from scrapy_beans.extraction.garbled import check_data, check_text
from scrapy_beans.extraction.matches import Several
from scrapy_beans.extraction.scope import Refiner, Scope
from scrapy_beans.extraction.typed import Typing, unchanged
from scrapy_beans.parsing.json import plain
from scrapy_beans.parsing.patterns import Pattern

_FRACTION = re.compile(r"-?\d+\.\d+")


def refiner(slot: CompileContext, origin: ValueContext | None, given_as: ValueContext = ValueContext.TEXT) -> Refiner:
    """Compile the steps for one match, which is not empty. With no origin, it is a Python value and not a page's."""
    steps: list[Refiner] = []
    parsed = False
    numeric = slot.shape.element.type in (int, float, Decimal) and not any(field.parse for field in slot.fields)
    for field in slot.fields:
        if field.re is not None:
            steps.append(_searching(Pattern(field.re), origin in (ValueContext.TEXT, ValueContext.ATTRIBUTE), numeric))
            parsed = False
        if field.parse is not None:
            steps.append(_parsing(field.parse, slot, origin))
            parsed = True
    if not parsed:
        locale = next((field.locale for field in slot.fields if field.locale), options_of(slot.bean).locale)
        format_ = next((field.format for field in slot.fields if field.format), None)
        typing = Typing(origin, _decimal(slot, origin or given_as), locale, format_, slot.needs, given_as)
        steps.append(typing.compile(slot.shape.element))
    refine = steps[0] if len(steps) == 1 else _chained(steps)
    if origin is None:
        return refine
    # A bean's own fields check the strings that they take from an object, and the others do not matter.
    is_for_bean = _holds_bean(slot.shape) and not any(field.re or field.parse for field in slot.fields)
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


def _decimal(slot: CompileContext, origin: ValueContext) -> str | None:
    """The decimal separator that the nearest `decimal=` or `locale=` gives: the field's, a wrapper's or the bean's.

    The `locale=` of a wrapper or a bean also covers attributes and JSON that a program wrote, with a point in any
    language. So it only stands in for the page's language there.
    """
    nearest_first: list[Field | Options] = [*slot.fields, options_of(slot.bean)]
    for declared in nearest_first:
        if declared.decimal:
            return declared.decimal
        if declared.locale:
            return (
                separator_of_locale(declared.locale)
                if origin is ValueContext.TEXT or declared is slot.fields[0]
                else None
            )
    return None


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


def _searching(pattern: Pattern, trim: bool, numeric: bool) -> Refiner:
    def search(value: Any, scope: Scope) -> Any:
        found = pattern.first(as_text(value))
        # A part of a number is a number still, whose point `decimal=` must not take for a thousands separator.
        if found and numeric and isinstance(value, Decimal | float) and _FRACTION.fullmatch(found):
            return Decimal(found)
        return None if not found or (trim and found.isspace()) else found

    return search


def _parsing(parse: Callable[[Any], Any], slot: CompileContext, origin: ValueContext | None) -> Refiner:
    element = slot.shape.element
    wants_floats = origin is ValueContext.JSON and element.type is not Decimal
    spreads = slot.many and element.kind not in (Kind.LIST, Kind.ANY)
    # A tuple or a set may itself be the element, unless the element is plainly something else.
    parts = (list, tuple, set, frozenset) if element.type in (str, int, float, Decimal) else (list,)

    def call(value: Any, scope: Scope) -> Any:
        try:
            result = parse(plain(value) if wants_floats else value)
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


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value)
