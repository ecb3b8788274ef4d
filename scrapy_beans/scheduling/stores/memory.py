"""The frontier in this process's memory."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import count

from scrapy_beans.config import Config
from scrapy_beans.engine.gate import Room
from scrapy_beans.scheduling.store import Changes, Done, Entry, Lease, Reply, Store
from scrapy_beans.scheduling.stores.turns import Turns


@dataclass(slots=True)
class _Start:
    entry: Entry
    claims: list[bytes] = field(default_factory=list)
    """In a loop, the keys that its lane saw first. They are freed when it runs again."""
    has_run: bool = False


@dataclass(slots=True)
class _Lane:
    id: int
    start: _Start
    queues: dict[str, list[tuple[int, float, int, Entry]]] = field(default_factory=dict)
    turns: Turns = field(default_factory=Turns)
    leased: int = 0

    def push(self, entry: Entry, number: int) -> None:
        turn = self.turns.give(entry.priority, entry.share, entry.weight)
        heappush(self.queues.setdefault(entry.host, []), (-entry.priority, turn, number, entry))

    def pop(self, room: Room) -> tuple[int, Entry] | None:
        """The first entry whose host has room."""
        heads = [queue[0] for host, queue in self.queues.items() if room.fits(host)]
        if not heads:
            return None
        _, turn, number, entry = min(heads)
        heappop(self.queues[entry.host])
        if not self.queues[entry.host]:
            del self.queues[entry.host]
        self.turns.serve(entry.priority, turn)
        return number, entry


class MemoryStore(Store):
    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._config = config
        self._clock = clock
        self._numbers = count(1)
        self._starts: deque[_Start] = deque()
        self._starts_ended = False
        self._resting: list[tuple[float, int, _Start]] = []
        self._lanes: OrderedDict[int, _Lane] = OrderedDict()
        self._queued = 0
        self._seen: set[bytes] = set()
        self._looping: dict[bytes, _Start] = {}
        self._visits: dict[bytes, float] = {}

    async def exchange(self, changes: Changes, room: Room) -> Reply:
        reply, now = Reply(), self._clock()
        self._starts_ended |= changes.starts_ended
        for entry in changes.added:
            if entry.lane is None:
                self._add_start(entry, reply, now)
            else:
                self._add_link(self._lanes[entry.lane], entry, reply, now)
        for done in changes.done:
            self._finish(done, reply, now)
        self._open_lanes(reply, now)
        self._lease(room, reply)
        reply.starts, reply.lanes, reply.queued = len(self._starts), len(self._lanes), self._queued
        reply.finished = not (self._starts or self._lanes or self._resting)
        if self._resting and self._resting[0][0] > now:
            reply.retry_in = self._resting[0][0] - now
        return reply

    def _add_start(self, entry: Entry, reply: Reply, now: float) -> None:
        key, start = entry.key, _Start(entry)
        if key is None or key not in self._seen:
            self._starts.append(start)
        else:
            reply.duplicates.append(entry)
            if key in self._looping:
                # Its next round carries what the link says now, not what it said the first time.
                if self._looping[key].has_run:
                    self._looping[key].entry = entry
            elif self._config.loop:
                # A link got there first this time round. The start must not depend on that link for ever.
                self._rest(start, now + self._config.loop_interval)
        if key is not None:
            self._seen.add(key)
            if self._config.loop:
                self._looping.setdefault(key, start)

    def _add_link(self, lane: _Lane, entry: Entry, reply: Reply, now: float) -> None:
        if entry.key in self._seen:
            reply.duplicates.append(entry)
        elif self._fresh_until(entry) > now:
            reply.skipped += 1
        else:
            if entry.key is not None:
                self._seen.add(entry.key)
                if self._config.loop:
                    lane.start.claims.append(entry.key)
            self._enqueue(lane, entry)

    def _enqueue(self, lane: _Lane, entry: Entry) -> None:
        lane.push(entry, next(self._numbers))
        self._queued += 1

    def _fresh_until(self, entry: Entry) -> float:
        if entry.revisit and entry.key is not None and entry.key in self._visits:
            return self._visits[entry.key] + entry.revisit
        return float("-inf")

    def _finish(self, done: Done, reply: Reply, now: float) -> None:
        if self._config.loop:
            self._visits.update(dict.fromkeys(done.visited, now))
        lane = self._lanes[done.lease.lane]
        lane.leased -= 1
        if not lane.leased and not lane.queues:
            del self._lanes[lane.id]
            reply.closed.append(lane.start.entry.request.url)
            if self._config.loop:
                self._rest(lane.start, now + self._config.loop_interval)

    def _rest(self, start: _Start, until: float) -> None:
        heappush(self._resting, (until, next(self._numbers), start))

    def _next_start(self, now: float) -> _Start | None:
        if self._starts:
            return self._starts.popleft()
        if self._starts_ended and self._resting and self._resting[0][0] <= now:
            return heappop(self._resting)[2]
        return None

    def _open_lanes(self, reply: Reply, now: float) -> None:
        while len(self._lanes) < self._config.lanes and (start := self._next_start(now)):
            entry = start.entry
            if (until := self._fresh_until(entry)) > now:
                reply.skipped += 1
                self._rest(start, until)
                continue
            if self._config.loop:
                self._seen.difference_update(key for key in start.claims if key not in self._looping)
                start.claims.clear()
                start.has_run = True
                # Middlewares write on the request that they handle, and the next round needs a clean one.
                entry = replace(entry, request=entry.request.copy())
            lane = _Lane(next(self._numbers), start)
            self._lanes[lane.id] = lane
            self._enqueue(lane, entry)
            reply.opened += 1

    def _lease(self, room: Room, reply: Reply) -> None:
        most = self._config.lane_concurrency
        waiting = deque(lane for lane in self._lanes.values() if lane.queues)
        while waiting and room.total > 0:
            lane = waiting.popleft()
            if (most and lane.leased >= most) or not (taken := lane.pop(room)):
                continue
            number, entry = taken
            room.take(entry.host)
            reply.leases.append(Lease(number, lane.id, entry.host, entry.request))
            lane.leased += 1
            self._queued -= 1
            self._lanes.move_to_end(lane.id)
            waiting.append(lane)
