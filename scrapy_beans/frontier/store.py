"""The contract between the scheduler and the store that keeps its frontier."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self, TypeAlias
from uuid import uuid4

from scrapy import Request
from scrapy.settings import BaseSettings

from scrapy_beans.errors import FrontierError
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening

Payload: TypeAlias = Request | str
"""A request as a store keeps it: itself in memory, and JSON text, which the store never reads, in a durable one."""

Cookies: TypeAlias = dict[str, str | None]
"""Cookies as texts by key, neither of which the store reads. `None` stands for one that was deleted."""

READ_AHEAD = 100
"""More starts are read, or taken from those pushed, only while fewer than this many wait."""

LONGEST_READ_AHEAD = 10_000
"""The limit in place of `READ_AHEAD` while lanes are stalled, so that the starts of other hosts are reached."""

STALLED_AFTER = 1
"""A lane is stalled if it has had no turn for this many seconds, and all its entries wait for hosts that are full."""

SUSPECT_AT = 2
"""A request that this many workers have died holding is from then on leased alone, to spare its companions."""

SET_ASIDE_AT = 4
"""After this many deaths it becomes a `FailedPage`."""


@dataclass(slots=True)
class PageClaims:
    """What came of the `Store.claim` calls of one page."""

    won: set[bytes] = field(default_factory=set)
    refused: set[bytes] = field(default_factory=set)
    """The keys of the items that were dropped because another page has them."""
    undelivered: dict[int, tuple[object, list[bytes]]] = field(default_factory=dict)
    """By `id`, the items that have won keys and have not come out of the pipelines, each with its keys."""


@dataclass(slots=True, eq=False)
class Lease:
    """An entry that a worker has taken. Its lane stays open until the worker reports it `Done`.

    It returns to its place in the lane when the worker closes the store, or dies. What the worker says of a lease
    that it no longer holds, links included, is ignored, since the request will be done again.
    """

    id: int
    lane: int
    host: str
    payload: Payload
    claims: PageClaims = field(default_factory=PageClaims)


@dataclass(slots=True)
class Entry:
    """A request, and what the store must know to place it."""

    url: str
    payload: Payload
    host: str
    key: bytes | None
    """Entries with one key are duplicates. With `None`, this one never is."""
    parent: Lease | None = None
    """The lease whose lane it joins; `None` for a start."""
    priority: int = 0
    share: str = ""
    """Within a lane and a priority, shares take turns in proportion to their weights."""
    weight: float = 1
    revisit: float = 0
    """The entry is skipped if its key was visited less than this many seconds ago."""
    request: Request | None = None
    """Never stored. It is here for the scheduler to announce, should the entry be a duplicate."""


@dataclass(frozen=True, slots=True)
class FailedPage:
    """A page that was given up. A later one with the same key replaces it."""

    key: bytes
    url: str
    host: str
    payload: Payload
    reason: str
    time: float


@dataclass(slots=True)
class Done:
    lease: Lease
    key: bytes = b""
    """Unless `failure` is set, an earlier failure with this key is forgotten."""
    visited: Sequence[bytes] = ()
    """The keys to remember for `revisit`."""
    failure: FailedPage | None = None
    revisit: float = math.inf
    """For how many seconds to remember `visited`."""

    @property
    def lost_claims(self) -> set[bytes]:
        """The keys that the page won for items which it then failed to deliver. They are free again."""
        return {key for _, keys in self.lease.claims.undelivered.values() for key in keys} if self.failure else set()


@dataclass(slots=True)
class Changes:
    """What has happened in one worker since its last exchange."""

    added: list[Entry] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    starts_ended: bool = False
    """This worker has given its last start. Once all have, starts that loop may run again, and the crawl may finish."""
    hosts: list[str] = field(default_factory=list)
    """The hosts of starts and of their redirects, for all workers to know."""
    notes: dict[str, str] = field(default_factory=dict)
    """Texts to keep with the crawl, each in place of any other of its name."""
    cookies: Cookies = field(default_factory=dict)
    """Those that have changed, for a durable store to keep with the crawl."""
    forgets_visits: bool = False
    """The rules have been mended: no earlier visit holds a page back, and the starts that rest are queued."""

    def __bool__(self) -> bool:
        has_news = self.starts_ended or self.forgets_visits
        return bool(self.added or self.done or has_news or self.hosts or self.notes or self.cookies)


@dataclass(slots=True)
class StoreReply:
    """What an exchange did, and the state that it left."""

    leases: list[Lease] = field(default_factory=list)
    """A lease that was reported `Done` comes again if its page dropped an item whose first copy was then lost."""
    deferred: list[Done] = field(default_factory=list)
    """To be reported again: each page dropped an item whose first copy is not yet safe. Their leases are still held."""
    duplicates: list[Entry] = field(default_factory=list)
    skipped: int = 0
    """How many entries `revisit` held back."""
    opened: int = 0
    closed: list[str] = field(default_factory=list)
    """The start URLs of the lanes that closed."""
    set_aside: list[str] = field(default_factory=list)
    """The URLs that became failures by `SET_ASIDE_AT`, since the last reply or the opening."""
    hosts: list[str] = field(default_factory=list)
    """At least those of `Changes.hosts`, of any worker or run of this crawl, that this worker has not seen."""
    cookies: Cookies = field(default_factory=dict)
    """In the first reply the crawl's cookies, and then the changes of other workers. A key that this exchange wrote
    is left out."""
    pushed: list[bytes] = field(default_factory=list)
    """Starts in scrapy-redis's format, taken only if `capacity.total` is above 0. They are leased until the next
    exchange, which must add them."""
    forgot: bool = False
    """The store has lost writes that it had confirmed, so this worker must give its starts again."""
    starts: int = 0
    """How many starts wait for their first turn."""
    wants_starts: bool = False
    """Lanes are stalled, none of the starts that wait can take their place, and `LONGEST_READ_AHEAD` allows more."""
    lanes: int = 0
    queued: int = 0
    """How many entries wait in the open lanes."""
    failed: int = 0
    """How many failures the store holds, of all workers and runs of this crawl."""
    finished: bool = False
    """Nothing waits, runs or loops, and no other worker is still reading its starts."""
    retry_in: float | None = None
    """After how many seconds time alone will have made work."""
    order: str | None = None
    """The last `Store.give_order` for this worker since its previous reply."""


@dataclass(frozen=True, slots=True)
class OpenLane:
    url: str
    queued: int
    leased: int


@dataclass(frozen=True, slots=True)
class Overview:
    """The crawl at one moment, for a person to look at."""

    lanes: Sequence[OpenLane] = ()
    """In an order that holds while they are open."""
    starts: int = 0
    """How many starts wait for their first turn."""
    workers: int | None = None
    """How many are alive, which is at least 1 in an open store. After `attach`, None if the store cannot tell."""
    failed: int = 0
    failures: Sequence[FailedPage] = ()
    """The latest of the `failed`, newest first."""
    hosts: Sequence[str] = ()
    """Those of `Changes.hosts`, in a durable store."""


class Store(ABC):
    """Keeps the starts, the lanes and the keys seen. No method may block the event loop.

    Exchanges never overlap each other; the other methods may be called during one. A fault that waiting cannot
    cure is a `FrontierError`, after which the stored crawl is as the last good exchange left it.
    """

    durable: ClassVar[bool] = False
    """Whether the crawl outlives the process. Payloads are then JSON text."""
    shared: ClassVar[bool] = False
    """Whether several workers use one crawl at once. Such a store is durable, and has `push` and `live_workers`."""
    starts_digest = ""
    """A digest of the spider's starts, set before `open`. With it a shared store tells a new run from a late worker."""

    @classmethod  # noqa: B027
    def check_settings(cls, settings: BaseSettings) -> None:
        """Raise `SettingsError` if the store cannot work with these settings. It is called often, so do no I/O."""

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: BaseSettings, spider_name: str, clock: Callable[[], float] | None = None) -> Self:
        """Build the store, but leave connecting to `open` or `attach`.

        `clock` is for tests. If it is given, take all times from it, and do nothing in the background.
        """

    async def open(self) -> Opening:
        """Join the crawl as a worker. If it had finished, begin another, which inherits only the visits.

        The rest is deleted only at the first exchange or claim, so a worker that never gets to work, as after a
        failed login, leaves the finished crawl as it was. Until then `notes` gives a worker none of it.
        """
        return Opening.FRESH

    async def attach(self) -> None:  # noqa: B027
        """In place of `open`, for a command: reach a stored crawl, finished or running, and change nothing."""

    @abstractmethod
    async def exchange(self, changes: Changes, capacity: Capacity) -> StoreReply:
        """In one atomic step: add, then finish, then close and open lanes, then lease as much as fits in `capacity`.

        One call per turn, however much has happened, keeps a remote store to one round trip, and a page's
        links can never arrive after the page is done. It renews the worker's leases, and comes several times a second.
        """

    @abstractmethod
    async def overview(self, failures: int = 0) -> Overview:
        """Changes nothing. It lists at most so many failures."""

    @abstractmethod
    def failures(self) -> AsyncIterator[FailedPage]:
        """Oldest first."""

    @abstractmethod
    async def retry_failures(self) -> int:
        """Make each failure a start that has no key and does not loop, and return how many there were.

        A crawl that had finished is then unfinished, and keeps the keys that it has seen.
        """

    @abstractmethod
    async def notes(self, prefix: str) -> dict[str, str]:
        """The notes whose names start so."""

    @abstractmethod
    async def claim(self, key: bytes, owner: bytes, lease: Lease | None = None) -> bool:
        """In one atomic step, give the key to `owner` unless it has an owner. Return whether `owner` now has it.

        A claim made under a lease is pending. A `Done` confirms it through `Lease.claims`, and otherwise it ends
        with the lease. These keys never collide with the keys of entries. They are kept until the crawl begins
        afresh. In a loop, a key is also forgotten once its lane has run a whole round without asking for it.
        """

    @cached_property
    def worker(self) -> str:
        """This worker's name, which no other run has."""
        return uuid4().hex

    async def live_workers(self) -> set[str]:
        """The `worker` names of those that work on the crawl now."""
        return {self.worker}

    async def push(self, starts: list[str]) -> None:
        """Add starts in scrapy-redis's format, for any worker to take."""
        raise FrontierError("Only a shared frontier, such as Redis, takes starts from outside its crawl.")

    async def give_order(self, order: str) -> None:
        """Have each present worker "pause", "resume" or "stop". An order to stop is never replaced.

        A worker that joins a paused crawl pauses too, until any other order comes or no worker is left.
        The order "admit" ends only that, and reaches no worker.
        """
        raise FrontierError("This frontier cannot pass an order to its workers.")

    def give_up(self) -> None:  # noqa: B027
        """The crawl is closing: from now on, a call waits out an outage for a few seconds only."""

    async def close(self) -> None:  # noqa: B027
        """Give back this worker's leases, with no death counted. Safe to call after any fault, also in `open`."""

    async def abandon(self) -> None:
        """For the tests of a durable store: free its resources as a killed process would, and give no lease back."""
        raise NotImplementedError
