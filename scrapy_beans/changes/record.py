"""The record of what a spider's earlier crawls found: what a store for it must do."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Literal, NamedTuple

VERSION = 1
"""Of the stored format, entries included. A record of a later version is refused."""
BATCH = 500
"""About how many entries or lines are handed over at once."""

Change = Literal["new", "changed", "gone"]


class Update(NamedTuple):
    """Replaces one entry, if it still is what was read."""

    id: str
    expected: str | None
    """None if there must be no entry yet."""
    entry: str | None
    """None removes it."""
    page: str = ""
    """What `on_pages` finds it by from now on."""
    change: Change | None = None
    line: str = ""
    """With `change`: the line for the log. It is JSON, so it holds no NUL."""


class ChangeRecord(ABC):
    """One spider's entries, as text by id, in named tables. It knows nothing of what they mean.

    Several workers may use it at once, and so may several tasks. A write that has returned survives a kill.
    A method that cannot do its work raises a `BeansError`.
    """

    @abstractmethod
    async def open(self) -> None:
        """Called first. Refuses a record whose version is later than `VERSION`."""

    @abstractmethod
    async def read(self, table: str, ids: Collection[str]) -> dict[str, str]:
        """Those of the entries that exist."""

    @abstractmethod
    async def put(self, table: str, entries: Mapping[str, str]) -> None:
        """Store the entries whatever was there. They have no page."""

    @abstractmethod
    async def write(self, table: str, updates: Sequence[Update], crawl: int) -> list[str]:
        """Make each update whose `expected` holds, and return the ids of the others. No id comes twice.

        In one step with an update, its line joins the table's pending lines and its change is counted for `crawl`.
        """

    @abstractmethod
    def scan(self, table: str) -> AsyncIterator[dict[str, str]]:
        """All the entries, in batches. The table may be written meanwhile, and an entry may then come twice."""

    @abstractmethod
    async def on_pages(self, table: str, pages: Collection[str]) -> dict[str, str]:
        """The entries that were last written with one of these pages."""

    @abstractmethod
    async def pending(self, table: str) -> list[str]:
        """A batch of the oldest lines that are not in the log yet, whoever wrote them.

        One worker at a time has them, until it calls `delivered`, closes or dies. The others wait meanwhile,
        so an empty list means that no line is pending.
        """

    @abstractmethod
    async def delivered(self, table: str) -> None:
        """Forget the lines that `pending` last gave to this worker."""

    @abstractmethod
    async def counts(self, crawl: int) -> dict[str, int]:
        """How many changes of each kind were written for the crawl. A kind with none may be left out."""

    @abstractmethod
    async def tables(self) -> list[str]:
        """The names of the tables that have entries, and perhaps of empty ones."""

    @abstractmethod
    async def drop(self, table: str) -> None:
        """Remove all of a table's entries."""

    @abstractmethod
    async def close(self) -> None: ...

    def give_up(self) -> None:  # noqa: B027
        """The crawl is closing: from now on, do not wait for an outage to end."""
