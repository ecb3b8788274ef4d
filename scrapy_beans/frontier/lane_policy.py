"""The scheduling rules of a frontier with one worker, and the `Backend` that holds the data for them."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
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
    """The id of its start. A start has at most one open lane."""
    url: str
    loops: bool
    turns: FairQueue = field(default_factory=FairQueue)
    queued: int = 0
    leased: int = 0
    served_at: float = 0


class Backend(Protocol):
    """The data of one crawl. It keeps what `LanePolicy` gives it, and decides nothing.

    A start is waiting for a lane, open as a lane, or resting until its next round of a loop.
    """

    lanes: OrderedDict[int, Lane]
    """The open lanes by id, which `LanePolicy` changes in place. The first has waited longest for a turn."""

    @property
    def waiting_starts(self) -> int:
        """How many starts are waiting."""

    @property
    def failed(self) -> int:
        """How many failed pages are kept."""

    def has_seen(self, key: bytes) -> bool:
        """Whether `see` was called with this key of an entry."""

    def see(self, key: bytes, claimant: int | None) -> None:
        """Remember a key. In a loop, `claimant` is the start whose `release_keys` will forget it."""

    def visited_at(self, key: bytes) -> float | None:
        """The time of the key's last `visit`, if it is still remembered."""

    def visit(self, keys: Sequence[bytes], now: float, expires: float) -> None:
        """Remember that these keys were visited now, until the time `expires`."""

    def expire_visits(self, now: float) -> None:
        """Forget the visits that expire now or earlier."""

    def owner_of(self, key: bytes) -> bytes | None:
        """The owner that `own` gave this key of a `Store.claim`."""

    def own(self, owners: dict[bytes, bytes], claimant: int | None) -> None:
        """Set the owners of these keys. With a `claimant`, its second `release_keys` from now forgets them."""

    def add_start(self, entry: Entry, *, loops: bool, due: float | None = None) -> None:
        """Add a start with a new id above 0. It waits behind the others or, with `due`, rests until then."""

    def renew_start(self, entry: Entry) -> bool:
        """Return whether a looping start has this entry's key. If that start has run, replace its entry."""

    def take_start(self) -> Start | None:
        """Take the first waiting start."""

    def take_start_that_fits(self, capacity: Capacity) -> Start | None:
        """Take the first waiting start of the alphabetically first host that has capacity."""

    def queue_start(self, start: Start) -> None:
        """Put a start from `wake_start` behind those that wait."""

    def next_due(self) -> float | None:
        """The earliest time at which a resting start is due."""

    def wake_start(self) -> Start:
        """Take the resting start that is due first. In a tie, take the one that has rested longest."""

    def begin_round(self, start: Start) -> Entry:
        """Note that a looping start has run, and return its entry for this round."""

    def release_keys(self, start: int) -> None:
        """Forget the seen keys of this claimant, except the keys of looping starts. See also `own`."""

    def retire(self, start: int, due: float | None) -> None:
        """The start, and its lane if it had one, has ended. Let it rest until `due`, or forget it if that is None."""

    def push(self, lane: Lane, entry: Entry, turn: float) -> None:
        """Queue an entry in a lane. The order is by highest priority, then lowest turn, then arrival."""

    def pop(self, lane: Lane, capacity: Capacity) -> Lease | None:
        """Lease the lane's first entry whose host has capacity, and call `lane.turns.serve` with its turn."""

    def mark_leased(self, number: int) -> None:
        """Note that the entry with this lease id, one of the policy's `suspects`, is leased."""

    def settle(self, lease: Lease) -> None:
        """Forget a leased entry, which is done."""

    def fail(self, failure: FailedPage) -> None:
        """Keep a failed page as the newest, in place of any with the same key."""

    def forget_failure(self, key: bytes) -> None:
        """Forget the failed page with this key, if there is one."""


@dataclass(frozen=True, slots=True)
class _PendingClaim:
    owner: bytes
    lease: Lease


class LanePolicy:
    """Decides what is a duplicate, when a lane opens and whose turn it is. A store delegates two methods to it.

    It leaves the notes, hosts and cookies of `Changes` to the store. `suspects` are the waiting entries that
    `SUSPECT_AT` or more workers have died holding. They are leased first, one at a time.
    """

    def __init__(self, config: Config, backend: Backend, suspects: Iterable[Lease] = ()) -> None:
        self._suspects = list(suspects)
        self._leased_suspect: Lease | None = None
        self._config = config
        self._backend = backend
        self._lanes = backend.lanes
        self._held: set[Lease] = set()
        self._pending: dict[bytes, _PendingClaim] = {}
        self._starts_ended = False

    def claim(self, key: bytes, owner: bytes, lease: Lease | None) -> bool:
        if (confirmed := self._backend.owner_of(key)) is not None:
            return confirmed == owner
        if pending := self._pending.get(key):
            return pending.owner == owner
        if lease is None:
            self._backend.own({key: owner}, None)
        elif lease in self._held:
            self._pending[key] = _PendingClaim(owner, lease)
        return True

    def exchange(self, changes: Changes, capacity: Capacity, now: float) -> StoreReply:
        reply = StoreReply()
        self._starts_ended |= changes.starts_ended
        self._backend.expire_visits(now)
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
        if changes.forgets_visits:
            self._backend.expire_visits(float("inf"))
            while self._backend.next_due() is not None:
                self._backend.queue_start(self._backend.wake_start())
        self._open_lanes(reply, now)
        self._lease(capacity, reply, now)
        # Lanes that wait for a suspect are not stalled by their hosts.
        if self._config.spare_lanes and not self._suspects and self._leased_suspect not in self._held:
            self._open_spare_lanes(capacity, reply, now)
        due = self._backend.next_due()
        reply.starts, reply.lanes = self._backend.waiting_starts, len(self._lanes)
        reply.queued = sum(lane.queued for lane in self._lanes.values())
        reply.failed = self._backend.failed
        reply.finished = not (reply.starts or reply.lanes) and due is None
        if due is not None and due > now:
            reply.retry_in = due - now
        return reply

    def _add_start(self, entry: Entry, reply: StoreReply, now: float) -> None:
        loop = self._config.loop
        if entry.key is None or not self._backend.has_seen(entry.key):
            self._backend.add_start(entry, loops=loop)
            if entry.key is not None:
                self._backend.see(entry.key, None)
            return
        reply.duplicates.append(entry)
        if loop and not self._backend.renew_start(entry):
            # A link got there first this time round. The start must not depend on that link for ever.
            self._backend.add_start(entry, loops=True, due=now + self._config.loop_interval)

    def _add_link(self, lane: Lane, entry: Entry, reply: StoreReply, now: float) -> None:
        if entry.key is not None and self._backend.has_seen(entry.key):
            reply.duplicates.append(entry)
        elif self._fresh_until(entry) > now:
            reply.skipped += 1
        else:
            if entry.key is not None:
                self._backend.see(entry.key, lane.id if self._config.loop else None)
            self._enqueue(lane, entry)

    def _enqueue(self, lane: Lane, entry: Entry) -> None:
        self._backend.push(lane, entry, lane.turns.give(entry.priority, entry.share, entry.weight))
        lane.queued += 1

    def _fresh_until(self, entry: Entry) -> float:
        if entry.revisit and entry.key is not None and (visited := self._backend.visited_at(entry.key)) is not None:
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
            elif lane.loops and (owner := self._backend.owner_of(key)) is not None:
                owners[key] = owner
        self._backend.own(owners, lane.id if lane.loops else None)

    def _may_finish(self, done: Done, reply: StoreReply) -> bool:
        """A page is not done until the first copies of the items that it dropped are safe."""
        refused = () if done.failure else done.lease.claims.refused
        if any(key in self._pending for key in refused):
            reply.deferred.append(done)
        elif any(self._backend.owner_of(key) is None for key in refused):
            reply.leases.append(done.lease)
        else:
            return True
        return False

    def _finish(self, done: Done, reply: StoreReply, now: float) -> None:
        self._held.remove(done.lease)
        self._backend.settle(done.lease)
        if done.visited:
            self._backend.visit(done.visited, now, now + done.revisit)
        if done.failure:
            self._backend.fail(done.failure)
        elif done.key:
            self._backend.forget_failure(done.key)
        lane = self._lanes[done.lease.lane]
        lane.leased -= 1
        self._close_if_empty(lane, reply, now)

    def _close_if_empty(self, lane: Lane, reply: StoreReply, now: float) -> None:
        if not lane.leased and not lane.queued:
            del self._lanes[lane.id]
            reply.closed.append(lane.url)
            if self._config.loop and not lane.loops:
                # What a retried page led to must be fetched in later rounds too.
                self._backend.release_keys(lane.id)
            self._backend.retire(lane.id, now + self._config.loop_interval if lane.loops else None)

    def _next_start(self, now: float) -> Start | None:
        if start := self._backend.take_start():
            return start
        return self._wake_start(now)

    def _wake_start(self, now: float) -> Start | None:
        if self._starts_ended and (due := self._backend.next_due()) is not None and due <= now:
            return self._backend.wake_start()
        return None

    def _open_lanes(self, reply: StoreReply, now: float) -> None:
        if not self._held:
            # A lane whose last entry was set aside has no `Done` to close it.
            for lane in list(self._lanes.values()):
                self._close_if_empty(lane, reply, now)
        while len(self._lanes) < self._config.lanes and (start := self._next_start(now)):
            self._open_lane(start, reply, now)

    def _open_lane(self, start: Start, reply: StoreReply, now: float) -> None:
        if (until := self._fresh_until(start.entry)) > now:
            reply.skipped += 1
            self._backend.retire(start.id, until if start.loops else None)
            return
        if start.loops:
            self._backend.release_keys(start.id)
        lane = self._lanes[start.id] = Lane(start.id, start.entry.url, start.loops, served_at=now)
        self._enqueue(lane, self._backend.begin_round(start) if start.loops else start.entry)
        reply.opened += 1

    def _open_spare_lanes(self, capacity: Capacity, reply: StoreReply, now: float) -> None:
        """Give the capacity that stalled lanes cannot use to the starts of other hosts."""
        stalled = sum(self._can_lease(lane) and lane.served_at <= now - STALLED_AFTER for lane in self._lanes.values())
        most = self._config.lanes + min(stalled, self._config.spare_lanes)
        while stalled and capacity.total > 0 and len(self._lanes) < most:
            if start := self._backend.take_start_that_fits(capacity):
                self._open_lane(start, reply, now)
                self._lease(capacity, reply, now)
            elif not self._queue_due_starts(now):
                reply.wants_starts = self._backend.waiting_starts < LONGEST_READ_AHEAD
                return

    def _queue_due_starts(self, now: float) -> int:
        queued = 0
        while queued < READ_AHEAD and (start := self._wake_start(now)):
            self._backend.queue_start(start)
            queued += 1
        return queued

    def _can_lease(self, lane: Lane) -> bool:
        most = self._config.lane_concurrency
        return lane.queued > 0 and (not most or lane.leased < most)

    def _lease(self, capacity: Capacity, reply: StoreReply, now: float) -> None:
        if self._leased_suspect in self._held:
            return
        if self._suspects:
            self._lease_suspect(capacity, reply, now)
            return
        waiting = deque(lane for lane in self._lanes.values() if lane.queued)
        while waiting and capacity.total > 0:
            lane = waiting.popleft()
            if self._can_lease(lane) and (lease := self._backend.pop(lane, capacity)):
                self._hand_out(lease, capacity, reply, now)
                if lane.queued:
                    waiting.append(lane)

    def _lease_suspect(self, capacity: Capacity, reply: StoreReply, now: float) -> None:
        if suspect := next((each for each in self._suspects if capacity.fits(each.host)), None):
            self._suspects.remove(suspect)
            self._leased_suspect = suspect
            self._backend.mark_leased(suspect.id)
            self._hand_out(suspect, capacity, reply, now)

    def _hand_out(self, lease: Lease, capacity: Capacity, reply: StoreReply, now: float) -> None:
        capacity.take(lease.host)
        reply.leases.append(lease)
        self._held.add(lease)
        lane = self._lanes[lease.lane]
        lane.leased += 1
        lane.queued -= 1
        lane.served_at = now
        self._lanes.move_to_end(lane.id)
