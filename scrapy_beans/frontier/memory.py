"""The frontier in this process's memory."""

import json
import math
import sqlite3
import time
import weakref
from bisect import bisect_left, insort
from collections import OrderedDict, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple, Self

from scrapy import Request
from scrapy.settings import BaseSettings

from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.lane_policy import Lane, LanePolicy, Start
from scrapy_beans.frontier.store import (
    Changes,
    Entry,
    FailedPage,
    Lease,
    OpenLane,
    Overview,
    Payload,
    Store,
    StoreReply,
)
from scrapy_beans.runtime.limiter import Capacity


class FailureLog:
    """A site can fail without end, so failures go to a temporary SQLite database.

    That is in memory up to 2 MB, and beyond that in a private file with no name. Only a request that could not be
    written as text stays in memory.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._run("CREATE TABLE failures (id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE, record TEXT)")
        self._requests: dict[bytes, Request] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[FailedPage]:
        """Oldest first. The log may change meanwhile."""
        last = 0
        while rows := self._run("SELECT id, key, record FROM failures WHERE id > ? ORDER BY id LIMIT 1", last):
            last, key, record = rows[0]
            yield self._read(key, record)

    def latest(self, count: int) -> list[FailedPage]:
        rows = self._run("SELECT key, record FROM failures ORDER BY id DESC LIMIT ?", count)
        return [self._read(key, record) for key, record in rows]

    def add(self, failure: FailedPage) -> None:
        self.discard(failure.key)
        if isinstance(failure.payload, Request):
            self._requests[failure.key] = failure.payload
        text = failure.payload if isinstance(failure.payload, str) else None
        record = json.dumps([failure.url, failure.host, text, failure.reason, failure.time])
        self._run("INSERT INTO failures (key, record) VALUES (?, ?)", failure.key, record)
        self._count += 1

    def discard(self, key: bytes) -> None:
        if self._count and self._run("SELECT 1 FROM failures WHERE key = ?", key):
            self._run("DELETE FROM failures WHERE key = ?", key)
            self._requests.pop(key, None)
            self._count -= 1

    def _read(self, key: bytes, record: str) -> FailedPage:
        url, host, text, reason, time = json.loads(record)
        return FailedPage(key, url, host, self._requests.get(key, text), reason, time)

    def _run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise FrontierError(
                f"The list of failed pages cannot be kept ({error}). Check that the temporary folder has room."
            ) from error


class Waiting(NamedTuple):
    rank: int
    turn: float
    number: int
    host: str
    payload: Payload


class HostQueues:
    def __init__(self) -> None:
        self._queues: dict[str, list[Waiting]] = {}
        # The first of each host, and some that were first until a more urgent one came.
        self._heads: list[Waiting] = []
        self._listed: set[int] = set()

    def push(self, waiting: Waiting) -> None:
        queue = self._queues.setdefault(waiting.host, [])
        heappush(queue, waiting)
        self._list(queue[0])

    def pop(self, capacity: Capacity) -> Waiting | None:
        """The first entry whose host has capacity."""
        passed = []
        while self._heads and not capacity.fits(self._heads[0].host):
            passed.append(heappop(self._heads))
        first = heappop(self._heads) if self._heads else None
        for head in passed:
            if head is self._queues[head.host][0]:
                heappush(self._heads, head)
            else:
                self._listed.remove(head.number)
        if first:
            self._listed.remove(first.number)
            queue = self._queues[first.host]
            heappop(queue)
            if queue:
                self._list(queue[0])
            else:
                del self._queues[first.host]
        return first

    def _list(self, head: Waiting) -> None:
        if head.number not in self._listed:
            self._listed.add(head.number)
            heappush(self._heads, head)


_SIZE = 16
# So that buckets stay under 512 bytes, in Python's own pools. In malloc's heap, each would spoil a page-sized hole.
_MOST_PER_BUCKET = 8


class KeySet:
    """A hash table whose buckets are digests laid end to end.

    Keys are hashed again, as a custom fingerprint may have any length or pattern. A match across two neighbouring
    digests is then as unlikely as a collision.
    """

    def __init__(self) -> None:
        self._buckets = [bytearray()]
        self._count = 0

    def __contains__(self, key: bytes) -> bool:
        digest = _digest(key)
        return digest in self._bucket(digest)

    def add(self, key: bytes) -> None:
        digest = _digest(key)
        bucket = self._bucket(digest)
        if digest not in bucket:
            bucket += digest
            self._count += 1
            if self._count > _MOST_PER_BUCKET * len(self._buckets):
                self._split()

    def discard(self, key: bytes) -> None:
        digest = _digest(key)
        bucket = self._bucket(digest)
        if (position := bucket.find(digest)) >= 0:
            del bucket[position : position + _SIZE]
            self._count -= 1

    def _bucket(self, digest: bytes | bytearray) -> bytearray:
        count = len(self._buckets)
        number = int.from_bytes(digest[:8]) % (2 * _half(count))
        return self._buckets[number if number < count else number - _half(count)]

    def _split(self) -> None:
        """Linear hashing: one more bucket takes its share of one old one, so the crawl never waits for a rehash."""
        count = len(self._buckets)
        old = count - _half(count)
        digests, self._buckets[old] = self._buckets[old], bytearray()
        self._buckets.append(bytearray())
        for start in range(0, len(digests), _SIZE):
            digest = digests[start : start + _SIZE]
            self._bucket(digest).extend(digest)


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=_SIZE).digest()


def _half(count: int) -> int:
    """The largest power of two up to `count`: how far a new bucket is from the one that it splits."""
    return 1 << (count.bit_length() - 1)


class MemoryStore(Store):
    @classmethod
    def from_settings(cls, settings: BaseSettings, spider_name: str, clock: Callable[[], float] | None = None) -> Self:
        return cls(Config.from_settings(settings), clock or time.monotonic)

    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._backend = _MemoryBackend()
        self._policy = LanePolicy(config, self._backend)
        self._notes: dict[str, str] = {}

    async def exchange(self, changes: Changes, capacity: Capacity) -> StoreReply:
        self._notes.update(changes.notes)
        reply = self._policy.exchange(changes, capacity, self._clock())
        reply.hosts = list(changes.hosts)
        return reply

    async def overview(self, failures: int = 0) -> Overview:
        backend = self._backend
        lanes = [OpenLane(lane.url, lane.queued, lane.leased) for _, lane in sorted(backend.lanes.items())]
        return Overview(lanes, backend.waiting_starts, 1, len(backend.failures), backend.failures.latest(failures))

    async def failures(self) -> AsyncIterator[FailedPage]:
        for failure in self._backend.failures:
            yield failure

    async def retry_failures(self) -> int:
        failures, self._backend.failures = self._backend.failures, FailureLog()
        for failure in failures:
            self._backend.add_start(Entry(failure.url, failure.payload, failure.host, None), loops=False)
        return len(failures)

    async def notes(self, prefix: str) -> dict[str, str]:
        return {name: text for name, text in self._notes.items() if name.startswith(prefix)}

    async def claim(self, key: bytes, owner: bytes, lease: Lease | None = None) -> bool:
        return self._policy.claim(key, owner, lease)


class _WaitingStarts:
    """A FIFO from which the first start of any one host can be taken too."""

    def __init__(self) -> None:
        self._hosts_in_order: OrderedDict[int, str] = OrderedDict()
        self._hosts_by_name: list[str] = []
        self._starts: dict[str, deque[Start]] = {}

    def __len__(self) -> int:
        return len(self._hosts_in_order)

    def append(self, start: Start) -> None:
        host = self._hosts_in_order[start.id] = start.entry.host
        if host not in self._starts:
            self._starts[host] = deque()
            insort(self._hosts_by_name, host)
        self._starts[host].append(start)

    def take_first(self) -> Start | None:
        return self._take(next(iter(self._hosts_in_order.values()), None))

    def take_that_fits(self, capacity: Capacity) -> Start | None:
        return self._take(next(filter(capacity.fits, self._hosts_by_name), None))

    def _take(self, host: str | None) -> Start | None:
        if host is None:
            return None
        start = self._starts[host].popleft()
        del self._hosts_in_order[start.id]
        if not self._starts[host]:
            del self._starts[host], self._hosts_by_name[bisect_left(self._hosts_by_name, host)]
        return start


class _MemoryBackend:
    def __init__(self) -> None:
        self.lanes: OrderedDict[int, Lane] = OrderedDict()
        self.failures = FailureLog()
        self._numbers = count(1)
        self._queues: defaultdict[int, HostQueues] = defaultdict(HostQueues)
        self._seen = KeySet()
        self._visits: dict[bytes, tuple[float, float]] = {}
        """When each was made, and when it expires."""
        self._expiries: list[tuple[float, bytes]] = []
        self._owners: dict[bytes, bytes] = {}
        self._last_asked: dict[bytes, int] = {}
        """For an owned key in a loop, the id of the start that asked for it. Negative if that was a round ago."""
        self._asked_by: defaultdict[int, set[bytes]] = defaultdict(set)
        self._waiting = _WaitingStarts()
        self._resting: list[tuple[float, int, Start]] = []
        self._looping: dict[int, Start] = {}
        self._looping_keys: dict[bytes, Start] = {}
        self._has_run: set[int] = set()
        self._claims: defaultdict[int, list[bytes]] = defaultdict(list)

    @property
    def waiting_starts(self) -> int:
        return len(self._waiting)

    @property
    def failed(self) -> int:
        return len(self.failures)

    def has_seen(self, key: bytes) -> bool:
        return key in self._seen

    def see(self, key: bytes, claimant: int | None) -> None:
        self._seen.add(key)
        if claimant is not None:
            self._claims[claimant].append(key)

    def visited_at(self, key: bytes) -> float | None:
        return self._visits[key][0] if key in self._visits else None

    def visit(self, keys: Sequence[bytes], now: float, expires: float) -> None:
        for key in keys:
            self._visits[key] = now, expires
            if expires < math.inf:
                heappush(self._expiries, (expires, key))

    def expire_visits(self, now: float) -> None:
        while self._expiries and self._expiries[0][0] <= now:
            _, key = heappop(self._expiries)
            if key in self._visits and self._visits[key][1] <= now:
                del self._visits[key]

    def owner_of(self, key: bytes) -> bytes | None:
        return self._owners.get(key)

    def own(self, owners: dict[bytes, bytes], claimant: int | None) -> None:
        self._owners.update(owners)
        if claimant is not None:
            self._last_asked.update(dict.fromkeys(owners, claimant))
            self._asked_by[claimant].update(owners)

    def add_start(self, entry: Entry, *, loops: bool, due: float | None = None) -> None:
        start = Start(next(self._numbers), entry, loops)
        if loops:
            self._looping[start.id] = start
            if entry.key is not None:
                self._looping_keys[entry.key] = start
        if due is None:
            self._waiting.append(start)
        else:
            self.retire(start.id, due)

    def renew_start(self, entry: Entry) -> bool:
        start = None if entry.key is None else self._looping_keys.get(entry.key)
        if start and start.id in self._has_run:
            start.entry = entry
        return start is not None

    def take_start(self) -> Start | None:
        return self._waiting.take_first()

    def take_start_that_fits(self, capacity: Capacity) -> Start | None:
        return self._waiting.take_that_fits(capacity)

    def queue_start(self, start: Start) -> None:
        self._waiting.append(start)

    def next_due(self) -> float | None:
        return self._resting[0][0] if self._resting else None

    def wake_start(self) -> Start:
        return heappop(self._resting)[2]

    def release_keys(self, start: int) -> None:
        for key in self._claims.pop(start, ()):
            if key not in self._looping_keys:
                self._seen.discard(key)
        for key in self._asked_by.pop(-start, ()):
            if self._last_asked.get(key) == -start:
                del self._last_asked[key], self._owners[key]
        if asked := {key for key in self._asked_by.pop(start, ()) if self._last_asked.get(key) == start}:
            self._last_asked.update(dict.fromkeys(asked, -start))
            self._asked_by[-start] = asked

    def begin_round(self, start: Start) -> Entry:
        self._has_run.add(start.id)
        payload = start.entry.payload
        # Middlewares write on the request that they handle, and the next round needs a clean one.
        return replace(start.entry, payload=payload.copy()) if isinstance(payload, Request) else start.entry

    def retire(self, start: int, due: float | None) -> None:
        self._queues.pop(start, None)
        if due is not None:
            heappush(self._resting, (due, next(self._numbers), self._looping[start]))

    def push(self, lane: Lane, entry: Entry, turn: float) -> None:
        self._queues[lane.id].push(Waiting(-entry.priority, turn, next(self._numbers), entry.host, entry.payload))

    def pop(self, lane: Lane, capacity: Capacity) -> Lease | None:
        if not (first := self._queues[lane.id].pop(capacity)):
            return None
        lane.turns.serve(-first.rank, first.turn)
        return Lease(first.number, lane.id, first.host, first.payload)

    def mark_leased(self, number: int) -> None:
        """There are no suspects, since the frontier dies with its worker."""

    def settle(self, lease: Lease) -> None:
        """Nothing is kept of an entry that is leased."""

    def fail(self, failure: FailedPage) -> None:
        self.failures.add(failure)

    def forget_failure(self, key: bytes) -> None:
        self.failures.discard(key)
