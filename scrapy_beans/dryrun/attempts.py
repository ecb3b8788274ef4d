"""Recording each field as it is read. An `Outcome` alone keeps nothing of a bean that was dropped."""

from dataclasses import dataclass, field
from types import CoroutineType
from typing import Any

from scrapy_beans.beans import Bean
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.bean_reader import Step
from scrapy_beans.extraction.scope import Scope


@dataclass
class FieldAttempt:
    """The reading of one field of one bean. `reply` is the first `Ajax` reply that it read."""

    step: Step
    scope: Scope
    found: bool = False
    error: Exception | None = None
    reply: Page | None = None


@dataclass
class BeanAttempt:
    """The reading of one bean or row, whether or not it was built. A field that was skipped is not in `fields`."""

    bean: type[Bean]
    scope: Scope
    fields: dict[str, FieldAttempt] = field(default_factory=dict)


class AttemptRecorder:
    """A `FieldObserver`. Pass it as the `observer` of `read_page`, then look at `attempts`."""

    def __init__(self) -> None:
        # By the `id` of the bean's values, which the attempt keeps alive.
        self._attempts: dict[int, BeanAttempt] = {}

    @property
    def attempts(self) -> list[BeanAttempt]:
        """Every bean that was read, at any depth, in the order in which they were begun."""
        return list(self._attempts.values())

    def read_field(self, bean: type[Bean], step: Step, scope: Scope) -> Any:
        fields = self._attempts.setdefault(id(scope.values), BeanAttempt(bean, scope)).fields
        attempt = fields[step.name] = FieldAttempt(step, scope)
        try:
            value = step.read(scope)
        except Exception as error:
            attempt.error = error
            raise
        if type(value) is CoroutineType:
            return _finish(attempt, value)
        attempt.found = value is not None
        return value

    def reply_received(self, name: str, scope: Scope, reply: Page) -> None:
        attempt = self._attempts[id(scope.values)].fields[name]
        if attempt.reply is None:
            attempt.reply = reply


async def _finish(attempt: FieldAttempt, pending: Any) -> Any:
    try:
        value = await pending
    except Exception as error:
        attempt.error = error
        raise
    attempt.found = value is not None
    return value
