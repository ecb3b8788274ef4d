"""What the rules of a one-process frontier need kept, be it in memory or on disk."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from scrapy_beans.frontier.store import Entry, FailedPage, Lease
from scrapy_beans.frontier.turns import FairQueue
from scrapy_beans.runtime.limiter import Capacity


@dataclass(slots=True)
class Start:
    id: int
    entry: Entry
    loops: bool


@dataclass(slots=True, eq=False)
class Lane:
    id: int
    """That of its start, which is never in two lanes at once."""
    url: str
    loops: bool
    turns: FairQueue = field(default_factory=FairQueue)
    queued: int = 0
    leased: int = 0
    served_at: float = 0


class Backend(Protocol):
    lanes: OrderedDict[int, Lane]
    """The open ones. The first has waited longest for a turn."""

    @property
    def waiting_starts(self) -> int: ...

    @property
    def failed(self) -> int: ...

    def has_seen(self, key: bytes) -> bool: ...

    def see(self, key: bytes, claimant: int | None) -> None:
        """A key that a looping start claims is forgotten by `release_keys`."""

    def visited_at(self, key: bytes) -> float | None: ...

    def visit(self, keys: Sequence[bytes], now: float, expires: float) -> None: ...

    def expire_visits(self, now: float) -> None: ...

    def owner_of(self, key: bytes) -> bytes | None:
        """Of a confirmed `Store.claim`."""

    def own(self, owners: dict[bytes, bytes], claimant: int | None) -> None:
        """Confirm or renew claims. Those of a looping start lapse at its second `release_keys` from now."""

    def add_start(self, entry: Entry, *, loops: bool, due: float | None = None) -> None:
        """To wait for its first turn or, with `due`, to rest."""

    def renew_start(self, entry: Entry) -> bool:
        """Whether a looping start has this key. If that has run, its next round carries this entry."""

    def take_start(self) -> Start | None:
        """The first of those that wait for their first turn."""

    def take_start_that_fits(self, room: Capacity) -> Start | None:
        """The first waiting start of the first host, by name, that has room."""

    def queue_start(self, start: Start) -> None:
        """Put a start that was woken behind those that wait."""

    def next_due(self) -> float | None:
        """When the first of the resting starts may run."""

    def wake_start(self) -> Start:
        """The first of the resting starts."""

    def begin_round(self, start: Start) -> Entry:
        """The entry of a looping start for this round."""

    def release_keys(self, start: int) -> None:
        """Forget the keys that a start has seen, but for those that are starts too, and age its owned keys."""

    def retire(self, start: int, due: float | None) -> None:
        """The start, and its lane if it has one, has ended. It rests until `due`, or is forgotten."""

    def push(self, lane: Lane, entry: Entry, turn: float) -> None: ...

    def pop(self, lane: Lane, room: Capacity) -> Lease | None:
        """Lease the first entry whose host has room, and serve its turn."""

    def settle(self, lease: Lease) -> None: ...

    def fail(self, failure: FailedPage) -> None: ...

    def forgive(self, key: bytes) -> None: ...
