"""The contract between the scheduler and the store that keeps its frontier."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from scrapy import Request

from scrapy_beans.engine.gate import Room


@dataclass(slots=True)
class Entry:
    """A request, and what the store must know to place it."""

    request: Request
    host: str
    key: bytes | None
    """Entries with one key are duplicates. With `None`, this one never is."""
    lane: int | None = None
    """`None` for a start."""
    priority: int = 0
    share: str = ""
    """Within a lane and a priority, shares take turns in proportion to their weights."""
    weight: float = 1
    revisit: float = 0
    """The entry is skipped if its key was visited less than this many seconds ago."""


@dataclass(slots=True, eq=False)
class Lease:
    """An entry that a worker has taken. Its lane stays open until the worker reports it `Done`."""

    id: int
    lane: int
    host: str
    request: Request


@dataclass(slots=True)
class Done:
    lease: Lease
    visited: Sequence[bytes] = ()
    """The keys to remember for `revisit`."""


@dataclass(slots=True)
class Changes:
    """What has happened in one worker since its last exchange."""

    added: list[Entry] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    starts_ended: bool = False
    """The spider has given its last start, so those that loop may run again."""

    def __bool__(self) -> bool:
        return bool(self.added or self.done or self.starts_ended)


@dataclass(slots=True)
class Reply:
    """What an exchange did, and the state that it left."""

    leases: list[Lease] = field(default_factory=list)
    duplicates: list[Entry] = field(default_factory=list)
    skipped: int = 0
    """How many entries `revisit` held back."""
    opened: int = 0
    closed: list[str] = field(default_factory=list)
    """The start URLs of the lanes that closed."""
    starts: int = 0
    """How many starts wait for their first turn."""
    lanes: int = 0
    queued: int = 0
    """How many entries wait in the open lanes."""
    finished: bool = False
    """Nothing waits, runs or loops."""
    retry_in: float | None = None
    """After how many seconds time alone will have made work."""


class Store(ABC):
    """Keeps the starts, the lanes and the keys seen. Calls never overlap, and none may block the event loop."""

    async def open(self) -> None:  # noqa: B027
        """Called once, before any exchange."""

    @abstractmethod
    async def exchange(self, changes: Changes, room: Room) -> Reply:
        """In one atomic step: add, then finish, then close and open lanes, then lease as much as `room` fits.

        One call per turn, however much has happened, keeps a remote store to one round trip, and a page's
        links can never arrive after the page is done.
        """

    async def close(self) -> None:  # noqa: B027
        """Called once, after the last exchange."""
