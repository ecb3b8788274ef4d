"""From a field's matches to its value: the first that has one, or a list of all."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from types import CoroutineType
from typing import Any

from scrapy_beans.extraction.base_field import CompileContext
from scrapy_beans.extraction.failure import FieldFailure, FieldRef
from scrapy_beans.extraction.scope import Refiner, Scope

Collector = Callable[[Iterable[Any], Scope], Any]


class Several(list[Any]):
    """One match that gave several elements of a list."""


def collector(slot: CompileContext, refine: Refiner) -> Collector:
    if slot.many:
        place = slot.place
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
