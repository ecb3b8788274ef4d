"""Seeing each field as it is read, since an outcome keeps nothing of a dropped bean."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CoroutineType
from typing import Any

from scrapy_beans.beans import Bean
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.bean_reader import Step, nested_readers
from scrapy_beans.extraction.scope import Scope


@dataclass
class Attempt:
    """One field of one bean. `reply` is the first page that it fetched."""

    step: Step
    scope: Scope
    found: bool = False
    error: Exception | None = None
    reply: Page | None = None


@dataclass
class Sighting:
    """One bean, built or not."""

    bean: type[Bean]
    scope: Scope
    attempts: dict[str, Attempt] = field(default_factory=dict)


current_attempt: ContextVar[Attempt | None] = ContextVar("current_attempt", default=None)
_sightings: ContextVar[dict[int, Sighting] | None] = ContextVar("sightings", default=None)


@contextmanager
def watching(bean: type[Bean]) -> Iterator[dict[int, Sighting]]:
    """Collects what this task reads, in the order begun. Other tasks pass through, and pay nothing afterwards."""
    watchers = [
        step.read if isinstance(step.read, _Watcher) else _Watcher(reader.bean, step)
        for reader in nested_readers([bean])
        for step in reader.steps
    ]
    for watcher in watchers:
        watcher.users += 1
        watcher.step.read = watcher
    sightings: dict[int, Sighting] = {}
    token = _sightings.set(sightings)
    try:
        yield sightings
    finally:
        _sightings.reset(token)
        for watcher in watchers:
            watcher.users -= 1
            if not watcher.users:
                watcher.step.read = watcher.read


class _Watcher:
    def __init__(self, bean: type[Bean], step: Step) -> None:
        self.bean, self.step, self.read, self.users = bean, step, step.read, 0

    def __call__(self, scope: Scope) -> Any:
        if (sightings := _sightings.get()) is None:
            return self.read(scope)
        sighting = sightings.setdefault(id(scope.values), Sighting(self.bean, scope))
        attempt = sighting.attempts[self.step.name] = Attempt(self.step, scope)
        with _noting(attempt):
            value = self.read(scope)
        if type(value) is CoroutineType:
            return _await(attempt, value)
        attempt.found = value is not None
        return value


async def _await(attempt: Attempt, pending: Any) -> Any:
    with _noting(attempt):
        value = await pending
    attempt.found = value is not None
    return value


@contextmanager
def _noting(attempt: Attempt) -> Iterator[None]:
    token = current_attempt.set(attempt)
    try:
        yield
    except Exception as error:
        attempt.error = error
        raise
    finally:
        current_attempt.reset(token)
