"""The two tiers, for a frontier that has one worker: what is a duplicate, when a lane opens, whose turn it is."""

from collections import deque

from scrapy_beans.config import Config
from scrapy_beans.engine.gate import Room
from scrapy_beans.scheduling.store import Changes, Done, Entry, Lease, Reply
from scrapy_beans.scheduling.stores.ledger import Lane, Ledger, Start


class Rules:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._lanes = ledger.lanes
        self._held: set[Lease] = set()
        self._starts_ended = False

    def exchange(self, changes: Changes, room: Room, now: float) -> Reply:
        reply = Reply()
        self._starts_ended |= changes.starts_ended
        for entry in changes.added:
            if entry.parent is None:
                self._add_start(entry, reply, now)
            elif entry.parent in self._held:
                self._add_link(self._lanes[entry.parent.lane], entry, reply, now)
        for done in changes.done:
            if done.lease in self._held:
                self._finish(done, reply, now)
        self._open_lanes(reply, now)
        self._lease(room, reply)
        due = self._ledger.next_due()
        reply.starts, reply.lanes = self._ledger.waiting_starts, len(self._lanes)
        reply.queued = sum(lane.queued for lane in self._lanes.values())
        reply.failed = self._ledger.failed
        reply.finished = not (reply.starts or reply.lanes) and due is None
        if due is not None and due > now:
            reply.retry_in = due - now
        return reply

    def _add_start(self, entry: Entry, reply: Reply, now: float) -> None:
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

    def _add_link(self, lane: Lane, entry: Entry, reply: Reply, now: float) -> None:
        if entry.key is not None and self._ledger.has_seen(entry.key):
            reply.duplicates.append(entry)
        elif self._fresh_until(entry) > now:
            reply.skipped += 1
        else:
            if entry.key is not None:
                self._ledger.see(entry.key, lane.id if lane.loops else None)
            self._enqueue(lane, entry)

    def _enqueue(self, lane: Lane, entry: Entry) -> None:
        self._ledger.push(lane, entry, lane.turns.give(entry.priority, entry.share, entry.weight))
        lane.queued += 1

    def _fresh_until(self, entry: Entry) -> float:
        if entry.revisit and entry.key is not None and (visited := self._ledger.visited_at(entry.key)) is not None:
            return visited + entry.revisit
        return float("-inf")

    def _finish(self, done: Done, reply: Reply, now: float) -> None:
        self._held.remove(done.lease)
        self._ledger.settle(done.lease)
        if done.visited:
            self._ledger.visit(done.visited, now)
        if done.failure:
            self._ledger.fail(done.failure)
        elif done.key:
            self._ledger.forgive(done.key)
        lane = self._lanes[done.lease.lane]
        lane.leased -= 1
        self._close_if_empty(lane, reply, now)

    def _close_if_empty(self, lane: Lane, reply: Reply, now: float) -> None:
        if not lane.leased and not lane.queued:
            del self._lanes[lane.id]
            reply.closed.append(lane.url)
            self._ledger.retire(lane.id, now + self._config.loop_interval if lane.loops else None)

    def _next_start(self, now: float) -> Start | None:
        if start := self._ledger.take_start():
            return start
        if self._starts_ended and (due := self._ledger.next_due()) is not None and due <= now:
            return self._ledger.wake_start()
        return None

    def _open_lanes(self, reply: Reply, now: float) -> None:
        while len(self._lanes) < self._config.lanes and (start := self._next_start(now)):
            if (until := self._fresh_until(start.entry)) > now:
                reply.skipped += 1
                self._ledger.retire(start.id, until if start.loops else None)
                continue
            lane = self._lanes[start.id] = Lane(start.id, start.entry.url, start.loops)
            self._enqueue(lane, self._ledger.begin_round(start) if start.loops else start.entry)
            reply.opened += 1

    def _lease(self, room: Room, reply: Reply) -> None:
        most = self._config.lane_concurrency
        waiting = deque(lane for lane in self._lanes.values() if lane.queued)
        while waiting and room.total > 0:
            lane = waiting.popleft()
            if (not most or lane.leased < most) and (lease := self._ledger.pop(lane, room)):
                self._hand_out(lease, room, reply)
                if lane.queued:
                    waiting.append(lane)

    def _hand_out(self, lease: Lease, room: Room, reply: Reply) -> None:
        room.take(lease.host)
        reply.leases.append(lease)
        self._held.add(lease)
        lane = self._lanes[lease.lane]
        lane.leased += 1
        lane.queued -= 1
        self._lanes.move_to_end(lane.id)
