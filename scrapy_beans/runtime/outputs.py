"""The places that items go to, as the scheduler, the verdict and the rule files must know them."""

from collections.abc import Awaitable, Callable, Sequence
from enum import Enum, auto
from typing import Protocol

from scrapy_beans.beans import Bean


class Opening(Enum):
    """How a worker found the crawl."""

    FRESH = auto()
    RESUMED = auto()
    """It was stopped before its end, or other workers are running it."""
    LATE = auto()
    """Other workers have only just finished it, so this one will do nothing."""


class Output(Protocol):
    def prepare(self, opening: Opening) -> None:
        """Called before `spider_opened`. Raise a `BeansError` to refuse the crawl."""

    async def flush(self) -> None:
        """Return once every item that was scraped before this call is safe. Calls never overlap.

        Raise if one cannot be made safe: the crawl then stops, and acknowledges no more pages.
        """


class Outputs(list[Output]):
    """A component adds itself when it is built."""

    def __init__(self) -> None:
        self.bean_checks: list[Callable[[Sequence[type[Bean]]], None]] = []
        """Each sees the item beans of a change, and raises a `BeansError` to refuse it. They may block."""
        self.closings: list[Callable[[], Awaitable[bool]]] = []
        """Each waits for an output to close, and returns whether it has all its items."""
        self.unsaved: dict[object, str] = {}
        """The batches whose items `flush` cannot make safe and a kill would lose, each with its feed's name."""

    async def are_complete(self) -> bool:
        """Wait for the last writes and uploads, and say whether all went well. For handlers of `spider_closed`."""
        return all([await closing() for closing in self.closings])
