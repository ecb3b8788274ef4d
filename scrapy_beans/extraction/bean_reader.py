"""Reads one bean from one scope: its fields, then `require_any`, then `clean`, then `when`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import MISSING, dataclass, replace
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from types import CoroutineType
from typing import Any

from scrapy_beans.beans import Bean, Field, Kind, Shape, fields_of, options_of, shape_of
from scrapy_beans.beans.bean import failures_of, note_failures
from scrapy_beans.beans.shapes import UnresolvedName
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import CompileContext, Requirements, selector_of
from scrapy_beans.extraction.conditions import HEADER_ROW, Condition, RowTests
from scrapy_beans.extraction.failure import FieldFailure, FieldRef, describe, is_scrapys
from scrapy_beans.extraction.outcome import FilteredRow, Outcome, Problem, SkippedRow
from scrapy_beans.extraction.scope import FieldObserver, PartialItem, Reader, Scope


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
            # A dropped row is already reported. A single nested bean that becomes None needs a problem of its own.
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
    context = CompileContext(bean, FieldRef.of(bean, name, selector_of(field)), shape_of(bean, name), Requirements())
    read = context.compile(field)
    default = _default(field, context.shape)
    is_paged = getattr(field, "next", None) is not None
    in_require_any, inputs = name in options_of(bean).require_any, set(context.needs.placeholders)
    return Step(name, context.place, read, context.needs, default, context.many, in_require_any, is_paged, inputs)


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


class BeanReader:
    """Reads one bean class. Its fields compile on first use, so that beans can refer to themselves and each other."""

    def __init__(self, bean: type[Bean]) -> None:
        self.bean = bean
        self._require_any = options_of(bean).require_any
        self._row_tests = RowTests.of(bean)
        self._when: Condition | None = None

    @classmethod
    def of(cls, bean: type[Bean]) -> BeanReader:
        reader: BeanReader = bean.__bean__.compiled.setdefault(cls, cls(bean))
        return reader

    @cached_property
    def steps(self) -> list[Step]:
        steps = compile_steps(self.bean)
        # A base with no fields only lends its options to the beans that have them.
        if steps and (when := options_of(self.bean).when) is not None:
            try:
                self._when = Condition(self.bean, when)
            except DeclarationError as error:
                raise type(error)(f"{self.bean.__name__}.when: {error}") from None
        return steps

    @cached_property
    def _phases(self) -> tuple[list[Step], list[Step]]:
        """Requests, users' functions and templates go second, when it is known whether the bean is already dropped."""
        late = [step for step in self.steps if step.needs.ajax_urls or step.needs.all_values or step.needs.placeholders]
        return [step for step in self.steps if step not in late], late

    def _observed_phases(self, observer: FieldObserver) -> list[list[Step]]:
        """Copies of the steps that read through the observer. The steps themselves are shared by every reading."""
        return [
            [replace(step, read=partial(observer.read_field, self.bean, step)) for step in phase]
            for phase in self._phases
        ]

    def read(self, scope: Scope, is_page_row: bool = False) -> Any:
        """The bean; None if it is no row or was left out; or a coroutine. The scope must be new, for it alone."""
        outcome, name = scope.reading.outcome, self.bean.__name__
        observer = scope.reading.observer
        early, late = self._phases if observer is None else self._observed_phases(observer)
        if outcome.stop is not None or (self._row_tests and self._skips(scope)):
            return None
        outcome.rows += is_page_row
        outcome.reads[name] = outcome.reads.get(name, 0) + 1
        outcome.problems_seen = len(outcome.problems)
        scope.values = PartialItem()
        pending: list[tuple[Step, Any]] = []
        if self._when is not None and self._deciding:
            early, late = self._decide_first(self._when, scope, early, late, pending)
        _read_early(early, scope, pending)
        if not (late or pending):
            return self._build(scope)
        waiting: list[tuple[Step, Scope]] = []
        for step in late:
            if any(earlier.name in step.after for earlier, _ in (*pending, *waiting)):
                waiting.append((step, scope.for_later()))
            elif (value := _start(step, scope)) is not None:
                pending.append((step, value))
        return self._finish(scope, pending, waiting) if pending else self._build(scope)

    def _skips(self, scope: Scope) -> bool:
        kind = next(filter(None, (test(scope) for test in self._row_tests)), None)
        if kind not in (None, HEADER_ROW):
            text = scope.page._document.text(scope.node)[:80]
            scope.reading.outcome.skipped_rows.append(SkippedRow(self.bean.__name__, str(kind), text))
        return kind is not None

    def _decide_first(
        self, when: Condition, scope: Scope, early: list[Step], late: list[Step], pending: list[tuple[Step, Any]]
    ) -> tuple[list[Step], list[Step]]:
        """Read the fields that `when=` names, and return the steps still to do. If it says no, those are the links."""
        values = scope.values
        _read_early([step for step in early if step.name in self._deciding], scope, pending)
        early = [step for step in early if step.name not in self._deciding]
        if pending or values.fault or scope.has_failed(self._deciding) or when.fits(values):
            return early, late
        values.is_left_out, leading = True, self._leading
        unread = (step for step in (*early, *late) if step.name not in leading)
        scope.reading.outcome.gaps += [(step.place, "unread", scope.page) for step in unread]
        return [step for step in early if step.name in leading], [step for step in late if step.name in leading]

    def check_data(self, data: Any) -> None:
        """Refuse JSON in which no field could be found, or it would pass for a bean with nothing in it."""
        if not isinstance(data, dict | str) and self._needs_object:
            seen = "an array" if isinstance(data, list) else str(data).lower()
            advice = "Annotate the field as a list, or extend the path." if isinstance(data, list) else ""
            raise FieldFailure(f"{self.bean.__name__} reads a JSON object, and this is {seen}", advice, text=str(data))

    async def _finish(self, scope: Scope, pending: list[tuple[Step, Any]], waiting: list[tuple[Step, Scope]]) -> Any:
        tasks = {step.name: asyncio.create_task(_settle(step, scope, value)) for step, value in pending}
        for step, later in waiting:
            earlier = [tasks[name] for name in step.after if name in tasks]
            tasks[step.name] = asyncio.create_task(_run_after(earlier, step, later))
        await asyncio.gather(*tasks.values())
        return self._build(scope)

    def _build(self, scope: Scope) -> Bean | None:
        if not self._filtered_key:
            return self._make(scope)
        known = {name: scope.values[name] for name in self._filtered_key if name in scope.values}
        bean = self._make(scope)
        row = FilteredRow(self.bean, partial(self._read_key, scope, known), is_left_out=bean is None)
        scope.reading.outcome.filtered_rows.append(row)
        return bean

    @cached_property
    def _filtered_key(self) -> tuple[str, ...]:
        options = options_of(self.bean)
        return options.key if options.each and (self._cleans or options.when is not None) else ()

    def _read_key(self, scope: Scope, known: dict[str, Any]) -> dict[str, Any] | None:
        """`when=` may have said no before the key was read. What is wrong with such a row is nobody's problem."""
        aside = copy(scope)
        aside.reading = copy(scope.reading)
        aside.reading.outcome = outcome = Outcome()
        key = dict(known)
        for step in self._phases[0]:
            if step.name in self._filtered_key and step.name not in key:
                with suppress(Exception):
                    key[step.name] = step.read(aside)
        has_failed = outcome.problems or any(name in scope.values.failed for name in key)
        return None if has_failed or any(key.get(name) in (None, "") for name in self._filtered_key) else key

    def _make(self, scope: Scope) -> Bean | None:
        values = scope.values
        if failed := scope.reading.outcome.failed.pop(id(values), None):
            values.failed = failed
        if values.is_left_out:
            _count(scope.reading.outcome.left_out, self.bean)
            return None
        if values.fault is None and values.unfilled and values.unfilled.issuperset(self._require_any):
            fault = f"require_any needs a value in one of {', '.join(self._require_any)}, and none has one"
            place = next(step.place for step in self.steps if step.name == self._require_any[0])
            self._drop(scope, place, FieldFailure(fault, kind="require_any"))
        if values.fault is None:
            stage = "__init__"
            try:
                bean = self.bean(**values)
                if self._carries or self._when is not None:
                    values.bean = bean
                if failed:
                    # Copied, so that a later change in place shows as a value that was set.
                    note_failures(bean, {name: _snapshot(values[name]) for name in failed if name in values})
                if self._cleans:
                    stage = "clean"
                    bean.clean()  # type: ignore[attr-defined]
            except Exception as error:
                scope.reading.note_close_spider(error)
                if is_scrapys(error, "DropItem") or is_scrapys(error, "CloseSpider"):
                    scope.reading.outcome.discarded += 1
                    return None
                self._drop(scope, FieldRef.of(self.bean, stage), FieldFailure(f"raised {describe(error)}", kind="code"))
            else:
                if values.bean is not None:
                    # Links carry what the finished bean holds.
                    values.update(vars(bean))
                    values.failed = failures_of(bean)
                if self._asks_more:
                    scope.reading.outcome.built.append(bean)
                scope.reading.outcome.made.append(bean)
                if self._when is None or self._is_kept(self._when, scope):
                    return bean
                if values.is_left_out:
                    return None
        assert values.fault is not None
        raise _dropped(values.fault)

    def _is_kept(self, when: Condition, scope: Scope) -> bool:
        outcome = scope.reading.outcome
        try:
            is_kept = when.holds(scope.values, scope.reading)
        except FieldFailure as failure:
            self._drop(scope, FieldRef.of(self.bean, "when", when.source), failure)
            return False
        scope.values.is_left_out = not is_kept
        _count(outcome.kept if is_kept else outcome.left_out, self.bean)
        return is_kept

    @cached_property
    def _deciding(self) -> set[str]:
        """The fields that settle `when=`. There are none if it, or a link, must wait for the finished bean."""
        names = self._when and self._when.names
        may_change = self._cleans or hasattr(self.bean, "__post_init__")
        if not names or may_change or self._asks_more or any(step.needs.carries for step in self.steps):
            return set()
        deciding = self._with_inputs(set(names))
        return deciding if deciding <= {step.name for step in self._phases[0]} else set()

    @cached_property
    def _leading(self) -> set[str]:
        return self._with_inputs({step.name for step in self.steps if _leads_on(step)})

    def _with_inputs(self, names: set[str]) -> set[str]:
        for step in reversed(self.steps):
            if step.name in names:
                names.update(step.after)
        return names

    def _drop(self, scope: Scope, place: FieldRef, failure: FieldFailure) -> None:
        scope.values.fault = place.problem(failure, scope.page.url, dropped=True)
        scope.reading.outcome.problems.append(scope.values.fault)

    @cached_property
    def _needs_object(self) -> bool:
        readers = [field for field in fields_of(self.bean).values() if field.reads_json]
        return bool(readers) and all(field.needs_object for field in readers)

    @cached_property
    def _cleans(self) -> bool:
        return getattr(self.bean, "clean", None) is not None

    @cached_property
    def _asks_more(self) -> bool:
        return getattr(self.bean, "more_requests", None) is not None

    @cached_property
    def _follows(self) -> bool:
        return any(step.needs.follows for step in self.steps)

    @cached_property
    def _carries(self) -> bool:
        """A `Custom` function may read a link that carries."""
        return any(step.needs.carries or step.needs.all_values for step in self.steps)


def nested_readers(beans: list[type[Bean]], *, forced: bool = False) -> list[BeanReader]:
    """The readers of these beans and of all that nest in them, or also of all that they name in `follow=`."""
    found = list(dict.fromkeys(beans))
    for bean in found:
        for step in BeanReader.of(bean).steps:
            for other in step.needs.nested + step.needs.forced * forced:
                if other not in found:
                    found.append(other)
    return [BeanReader.of(bean) for bean in found]


def _snapshot(value: Any) -> Any:
    return copy(value) if isinstance(value, list | dict | set) else value


def _dropped(cause: Problem) -> FieldFailure:
    failure = FieldFailure(
        f"its {cause.bean} was dropped", f"The cause: {cause.message}", text=cause.text, reported=True
    )
    failure.cause = cause
    return failure


def _count(counts: dict[str, int], bean: type[Bean]) -> None:
    counts[bean.__name__] = counts.get(bean.__name__, 0) + 1


def _read_early(steps: list[Step], scope: Scope, pending: list[tuple[Step, Any]]) -> None:
    values = scope.values
    for step in steps:
        try:
            value = step.read(scope)
        except Exception as error:
            step.handle_missing(scope, error)
            continue
        if value is None:
            step.handle_missing(scope)
        elif type(value) is CoroutineType:
            pending.append((step, value))
        else:
            values[step.name] = value


def _start(step: Step, scope: Scope) -> Any:
    """Run a late step. If it has to wait, return the coroutine."""
    if scope.values.fault and not _still_matters(step, scope):
        scope.reading.outcome.gaps.append((step.place, "unread", scope.page))
        return None
    try:
        value = step.read(scope)
    except Exception as error:
        step.handle_missing(scope, error)
        return None
    if type(value) is CoroutineType:
        return value
    _store(step, scope, value)
    return None


def _still_matters(step: Step, scope: Scope) -> bool:
    """A dropped bean is worth a request only for the links that it may lead to."""
    return _leads_on(step) and all(name in scope.values for name in step.after)


def _leads_on(step: Step) -> bool:
    return step.needs.follows or any(each._follows or each._asks_more for each in nested_readers(step.needs.nested))


def _store(step: Step, scope: Scope, value: Any) -> None:
    if value is None:
        step.handle_missing(scope)
    else:
        scope.values[step.name] = value
        # Any other field that reports a problem and has a value, such as a `First`, has all of it.
        is_partial = step.has_reported(scope) and step.is_paged
        # A request that was built from a failed field's default has asked for something else.
        if is_partial or scope.has_failed(step.needs.placeholders):
            scope.note_failed(step.name)


async def _settle(step: Step, scope: Scope, pending: Any) -> None:
    try:
        value = await pending
    except Exception as error:
        step.handle_missing(scope, error)
    else:
        _store(step, scope, value)


async def _run_after(earlier: list[asyncio.Task[None]], step: Step, scope: Scope) -> None:
    await asyncio.gather(*earlier)
    if (pending := _start(step, scope)) is not None:
        await _settle(step, scope, pending)


def leads_on(bean: type[Bean]) -> bool:
    """Whether the bean's pages may lead to others."""
    return options_of(bean).next is not None or any(
        hasattr(reader.bean, "more_requests") or any(step.needs.follows for step in reader.steps)
        for reader in nested_readers([bean])
    )
