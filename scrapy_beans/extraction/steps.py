"""A bean's fields, compiled and put in dependency order."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import MISSING, dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from scrapy_beans.beans import Bean, Field, Kind, Shape, fields_of, options_of, shape_of
from scrapy_beans.beans.namespace import UnresolvedName
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import CompileContext, Requirements, selector_of
from scrapy_beans.extraction.failure import FieldFailure, FieldRef
from scrapy_beans.extraction.scope import Reader, Scope


@dataclass(slots=True)
class Step:
    """One field of a bean. `default` is None if it is required; `after` names the fields that it waits for."""

    name: str
    place: FieldRef
    read: Reader
    needs: Requirements
    default: Callable[[], Any] | None
    many: bool
    in_require_any: bool
    is_paged: bool
    # The fields that it is made from: its placeholders, and those that its function has been seen to read.
    inputs: set[str]
    after: tuple[str, ...] = ()

    def handle_missing(self, scope: Scope, error: Exception | None = None) -> None:
        """The field is absent, or failed with `error`: take the default, or drop the bean."""
        values = scope.values
        scope.reading.outcome.gaps.append((self.place, "missing" if error is None else "lost", scope.page))
        if self.default is None:
            failure = error or FieldFailure("no value was found", _MISSING_ADVICE[self.many])
            problem = self.place.problem(failure, scope.page.url, missing=error is None, dropped=True)
            scope.reading.outcome.problems.append(problem)
            values.fault = values.fault or problem
            return
        values[self.name] = self.default()
        if self.in_require_any:
            values.unfilled |= {self.name}
        if error is not None:
            # A dropped row speaks for its list, but nothing else would say that a lone nested bean became None.
            if isinstance(error, FieldFailure) and not self.many:
                error.reported = False
            scope.report(self.place, error)
        if (
            self.has_reported(scope)
            or error is not None
            or self.name in values.lacking
            or scope.has_failed(self.needs.placeholders)
        ):
            scope.note_failed(self.name)

    def has_reported(self, scope: Scope) -> bool:
        """Whether the reading that has just ended reported a problem and went on, as a list that is cut does."""
        outcome = scope.reading.outcome
        if outcome.problems_seen == len(outcome.problems):
            return False
        new, outcome.problems_seen = outcome.problems[outcome.problems_seen :], len(outcome.problems)
        return any((each.bean, each.field) == (self.place.bean, self.name) for each in new)


_MISSING_ADVICE = {
    False: "If the field is optional, add `| None` to its type or pass default=.",
    True: "If the list may be empty, remove required=True.",
}


def compile_steps(bean: type[Bean]) -> list[Step]:
    """Every field's step, each after those that it depends on."""
    steps = {}
    unresolved = None
    for name, field in fields_of(bean).items():
        try:
            steps[name] = _compile(bean, name, field)
        except UnresolvedName as error:
            # The other fields can still be checked now.
            unresolved = unresolved or UnresolvedName(f"{bean.__name__}.{name}: {error}")
        except DeclarationError as error:
            raise DeclarationError(f"{bean.__name__}.{name}: {error}") from None
    if unresolved:
        raise unresolved
    return _in_order(steps)


def _compile(bean: type[Bean], name: str, field: Field) -> Step:
    slot = CompileContext(bean, FieldRef(bean.__name__, name, selector_of(field)), shape_of(bean, name), Requirements())
    read = slot.compile(field)
    default = _default(field, slot.shape)
    is_paged = getattr(field, "next", None) is not None
    in_require_any, inputs = name in options_of(bean).require_any, set(slot.needs.placeholders)
    return Step(name, slot.place, read, slot.needs, default, slot.many, in_require_any, is_paged, inputs)


def _default(field: Field, shape: Shape) -> Callable[[], Any] | None:
    default = field.default
    if default is not MISSING:
        if field.required:
            raise DeclarationError("required=True leaves no use for default=. Remove one of them.")
        return (lambda: deepcopy(default)) if type(default).__hash__ is None else (lambda: default)
    if field.required:
        return None
    if shape.kind is Kind.LIST and not shape.optional:
        return list
    return (lambda: None) if shape.optional or field.required is False else None


def _in_order(steps: dict[str, Step]) -> list[Step]:
    for step in steps.values():
        step.after = tuple(name for name in step.needs.placeholders if name in steps)
    # A Custom field sees all values but those of Custom fields, and of the fields that wait for one.
    unseen: set[str] = set()
    for name in _sorted(steps):
        if steps[name].needs.all_values or unseen.intersection(steps[name].after):
            unseen.add(name)
    for step in steps.values():
        if step.needs.all_values:
            step.after += tuple(name for name in steps if name not in unseen)
    return [steps[name] for name in _sorted(steps)]


def _sorted(steps: dict[str, Step]) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(steps, ()))
    for name, step in steps.items():
        sorter.add(name, *step.after)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise DeclarationError(
            f"{steps[cycle[0]].place}: it depends on itself, in the cycle {' -> '.join(cycle)}. "
            "For a URL parameter of that name, add a Param field under another name."
        ) from None
