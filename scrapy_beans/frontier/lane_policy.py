"""The two tiers, for a frontier that has one worker: what is a duplicate, when a lane opens, whose turn it is."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from scrapy_beans.config import Config
from scrapy_beans.frontier.store import (
    LONGEST_READ_AHEAD,
    READ_AHEAD,
    STALLED_AFTER,
    Changes,
    Done,
    Entry,
    FailedPage,
    Lease,
    StoreReply,
)
from scrapy_beans.runtime.limiter import Capacity


@dataclass(slots=True)
class FairQueue:
    """Weighted fair queueing, apart for each priority: of the entries that wait, the lowest turn goes first.

    A share's turns are `1 / weight` apart, so each share stays a FIFO. They count on from the last turn served,
    so a share that had nothing waiting has saved up no credit.
    """

    served: dict[int, float] = field(default_factory=dict)
    given: dict[tuple[int, str], float] = field(default_factory=dict)

    def give(self, priority: int, share: str, weight: float) -> float:
        turn = max(self.served.get(priority, 0), self.given.get((priority, share), 0)) + 1 / weight
        self.given[priority, share] = turn
        return turn

    def serve(self, priority: int, turn: float) -> None:
        self.served[priority] = max(self.served.get(priority, 0), turn)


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


@dataclass(frozen=True, slots=True)
class _PendingClaim:
    owner: bytes
    lease: Lease


class LanePolicy:
    def __init__(self, config: Config, ledger: Backend) -> None:
        self._config = config
        self._ledger = ledger
        self._lanes = ledger.lanes
        self._held: set[Lease] = set()
        self._pending: dict[bytes, _PendingClaim] = {}
        self._starts_ended = False

    def claim(self, key: bytes, owner: bytes, lease: Lease | None) -> bool:
        if (confirmed := self._ledger.owner_of(key)) is not None:
            return confirmed == owner
        if pending := self._pending.get(key):
            return pending.owner == owner
        if lease is None:
            self._ledger.own({key: owner}, None)
        elif lease in self._held:
            self._pending[key] = _PendingClaim(owner, lease)
        return True

    def exchange(self, changes: Changes, room: Capacity, now: float) -> StoreReply:
        reply = StoreReply()
        self._starts_ended |= changes.starts_ended
        self._ledger.expire_visits(now)
        for entry in changes.added:
            if entry.parent is None:
                self._add_start(entry, reply, now)
            elif entry.parent in self._held:
                self._add_link(self._lanes[entry.parent.lane], entry, reply, now)
        # All claims are settled first, so two pages that dropped each other's items do not wait for each other.
        for done in changes.done:
            if done.lease in self._held:
                self._settle_claims(done)
        for done in changes.done:
            if done.lease in self._held and self._may_finish(done, reply):
                self._finish(done, reply, now)
        self._open_lanes(reply, now)
        self._lease(room, reply, now)
        if self._config.spare_lanes:
            self._open_spare_lanes(room, reply, now)
        due = self._ledger.next_due()
        reply.starts, reply.lanes = self._ledger.waiting_starts, len(self._lanes)
        reply.queued = sum(lane.queued for lane in self._lanes.values())
        reply.failed = self._ledger.failed
        reply.finished = not (reply.starts or reply.lanes) and due is None
        if due is not None and due > now:
            reply.retry_in = due - now
        return reply

    def _add_start(self, entry: Entry, reply: StoreReply, now: float) -> None:
        loop = self._config.loop
        if entry.key is None or not self._ledger.has_seen(entry.key):
            self._ledger.add_start(entry, loops=loop)
            if entry.key is not None:
                self._ledger.see(entry.key, None)
            return
        reply.duplicates.append(entry)
        if loop and not self._ledger.renew_start(entry):
            # A link got there first this time round. The start must not depend on that link for ever.
            self._ledger.add_start(entry, loops=True, due=now + self._config.loop_interval)

    def _add_link(self, lane: Lane, entry: Entry, reply: StoreReply, now: float) -> None:
        if entry.key is not None and self._ledger.has_seen(entry.key):
            reply.duplicates.append(entry)
        elif self._fresh_until(entry) > now:
            reply.skipped += 1
        else:
            if entry.key is not None:
                self._ledger.see(entry.key, lane.id if self._config.loop else None)
            self._enqueue(lane, entry)

    def _enqueue(self, lane: Lane, entry: Entry) -> None:
        self._ledger.push(lane, entry, lane.turns.give(entry.priority, entry.share, entry.weight))
        lane.queued += 1

    def _fresh_until(self, entry: Entry) -> float:
        if entry.revisit and entry.key is not None and (visited := self._ledger.visited_at(entry.key)) is not None:
            return visited + entry.revisit
        return float("-inf")

    def _settle_claims(self, done: Done) -> None:
        claims = done.lease.claims
        if not (claims.won or claims.refused):
            return
        lane, lost, owners = self._lanes[done.lease.lane], done.lost_claims, {}
        for key in claims.won | claims.refused:
            pending = self._pending.get(key)
            if pending and pending.lease is done.lease:
                del self._pending[key]
                if key not in lost:
                    owners[key] = pending.owner
            elif lane.loops and (owner := self._ledger.owner_of(key)) is not None:
                owners[key] = owner
        self._ledger.own(owners, lane.id if lane.loops else None)

    def _may_finish(self, done: Done, reply: StoreReply) -> bool:
        """A page is not done until the first copies of the items that it dropped are safe."""
        refused = () if done.failure else done.lease.claims.refused
        if any(key in self._pending for key in refused):
            reply.deferred.append(done)
        elif any(self._ledger.owner_of(key) is None for key in refused):
            reply.leases.append(done.lease)
        else:
            return True
        return False

    def _finish(self, done: Done, reply: StoreReply, now: float) -> None:
        self._held.remove(done.lease)
        self._ledger.settle(done.lease)
        if done.visited:
            self._ledger.visit(done.visited, now, now + done.revisit)
        if done.failure:
            self._ledger.fail(done.failure)
        elif done.key:
            self._ledger.forgive(done.key)
        lane = self._lanes[done.lease.lane]
        lane.leased -= 1
        self._close_if_empty(lane, reply, now)

    def _close_if_empty(self, lane: Lane, reply: StoreReply, now: float) -> None:
        if not lane.leased and not lane.queued:
            del self._lanes[lane.id]
            reply.closed.append(lane.url)
            if self._config.loop and not lane.loops:
                # What a retried page led to must be fetched in later rounds too.
                self._ledger.release_keys(lane.id)
            self._ledger.retire(lane.id, now + self._config.loop_interval if lane.loops else None)

    def _next_start(self, now: float) -> Start | None:
        if start := self._ledger.take_start():
            return start
        return self._wake_start(now)

    def _wake_start(self, now: float) -> Start | None:
        if self._starts_ended and (due := self._ledger.next_due()) is not None and due <= now:
            return self._ledger.wake_start()
        return None

    def _open_lanes(self, reply: StoreReply, now: float) -> None:
        while len(self._lanes) < self._config.lanes and (start := self._next_start(now)):
            self._open_lane(start, reply, now)

    def _open_lane(self, start: Start, reply: StoreReply, now: float) -> None:
        if (until := self._fresh_until(start.entry)) > now:
            reply.skipped += 1
            self._ledger.retire(start.id, until if start.loops else None)
            return
        if start.loops:
            self._ledger.release_keys(start.id)
        lane = self._lanes[start.id] = Lane(start.id, start.entry.url, start.loops, served_at=now)
        self._enqueue(lane, self._ledger.begin_round(start) if start.loops else start.entry)
        reply.opened += 1

    def _open_spare_lanes(self, room: Capacity, reply: StoreReply, now: float) -> None:
        """Give the room that stalled lanes cannot use to the starts of other hosts."""
        stalled = sum(self._can_lease(lane) and lane.served_at <= now - STALLED_AFTER for lane in self._lanes.values())
        most = self._config.lanes + min(stalled, self._config.spare_lanes)
        while stalled and room.total > 0 and len(self._lanes) < most:
            if start := self._ledger.take_start_that_fits(room):
                self._open_lane(start, reply, now)
                self._lease(room, reply, now)
            elif not self._queue_due_starts(now):
                reply.wants_starts = self._ledger.waiting_starts < LONGEST_READ_AHEAD
                return

    def _queue_due_starts(self, now: float) -> int:
        queued = 0
        while queued < READ_AHEAD and (start := self._wake_start(now)):
            self._ledger.queue_start(start)
            queued += 1
        return queued

    def _can_lease(self, lane: Lane) -> bool:
        most = self._config.lane_concurrency
        return lane.queued > 0 and (not most or lane.leased < most)

    def _lease(self, room: Capacity, reply: StoreReply, now: float) -> None:
        waiting = deque(lane for lane in self._lanes.values() if lane.queued)
        while waiting and room.total > 0:
            lane = waiting.popleft()
            if self._can_lease(lane) and (lease := self._ledger.pop(lane, room)):
                self._hand_out(lease, room, reply, now)
                if lane.queued:
                    waiting.append(lane)

    def _hand_out(self, lease: Lease, room: Capacity, reply: StoreReply, now: float) -> None:
        room.take(lease.host)
        reply.leases.append(lease)
        self._held.add(lease)
        lane = self._lanes[lease.lane]
        lane.leased += 1
        lane.queued -= 1
        lane.served_at = now
        self._lanes.move_to_end(lane.id)
