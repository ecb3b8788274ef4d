"""The frontier's rules, written the slow and obvious way, for the stores to be compared with."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scrapy_beans.frontier import Capacity, Config, Done, Entry
from scrapy_beans.frontier.store import STALLED_AFTER


class ModelEntry(NamedTuple):
    rank: int
    turn: float
    arrival: int
    entry: Entry


@dataclass(eq=False)
class ModelLane:
    start: "ModelStart"
    served_at: float
    waiting: list[ModelEntry] = field(default_factory=list)
    leased: int = 0
    arrivals: int = 0
    served: dict[int, float] = field(default_factory=dict)
    given: dict[tuple[int, str], float] = field(default_factory=dict)

    def add(self, entry: Entry) -> None:
        last = max(self.served.get(entry.priority, 0), self.given.get((entry.priority, entry.share), 0))
        self.given[entry.priority, entry.share] = turn = last + 1 / entry.weight
        self.arrivals += 1
        self.place(ModelEntry(-entry.priority, turn, self.arrivals, entry))

    def place(self, waiting: ModelEntry) -> None:
        self.waiting = sorted([*self.waiting, waiting])

    def take_back(self, waiting: ModelEntry) -> None:
        self.leased -= 1
        self.place(waiting)


@dataclass(eq=False)
class ModelStart:
    entry: Entry
    has_run: bool = False


class FrontierModel:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.starts: list[ModelStart] = []
        self.resting: list[tuple[float, ModelStart]] = []
        self.lanes: list[ModelLane] = []
        self.owners: dict[bytes | None, ModelStart | str] = {}
        self.visits: dict[bytes | None, tuple[float, float]] = {}
        self.looping: dict[bytes | None, ModelStart] = {}
        self.ended = False
        self.duplicates = self.skipped = 0

    def fresh_until(self, entry: Entry) -> float:
        return self.visits[entry.key][0] + entry.revisit if entry.revisit and entry.key in self.visits else 0

    def expire_visits(self, now: float) -> None:
        self.visits = {key: (time, expires) for key, (time, expires) in self.visits.items() if expires > now}

    def add(self, entry: Entry, lane: ModelLane | None, now: float) -> None:
        if entry.key in self.owners:
            self.duplicates += 1
            if lane is None and self.config.loop and self.owners[entry.key] != "start":
                self.owners[entry.key], self.looping[entry.key] = "start", ModelStart(entry)
                self.resting.append((now + self.config.loop_interval, self.looping[entry.key]))
            elif lane is None and self.config.loop and self.looping[entry.key].has_run:
                self.looping[entry.key].entry = entry
        elif lane and self.fresh_until(entry) > now:
            self.skipped += 1
        else:
            if lane:
                lane.add(entry)
            else:
                self.looping[entry.key] = ModelStart(entry)
                self.starts.append(self.looping[entry.key])
            if entry.key is not None:
                self.owners[entry.key] = lane.start if lane else "start"

    def finish(self, lane: ModelLane, done: Done, now: float) -> bool:
        """Returns whether the lane closed."""
        self.visits.update(dict.fromkeys(done.visited, (now, now + done.revisit)))
        lane.leased -= 1
        if lane.leased or lane.waiting:
            return False
        self.lanes.remove(lane)
        if self.config.loop:
            self.resting.append((now + self.config.loop_interval, lane.start))
        return True

    def wake(self, now: float) -> ModelStart | None:
        self.resting.sort(key=lambda pair: pair[0])
        return self.resting.pop(0)[1] if self.ended and self.resting and self.resting[0][0] <= now else None

    def open_lanes(self, now: float) -> None:
        while len(self.lanes) < self.config.lanes and (start := self.starts.pop(0) if self.starts else self.wake(now)):
            self.open_lane(start, now)

    def open_lane(self, start: ModelStart, now: float) -> None:
        if self.fresh_until(start.entry) > now:
            self.skipped += 1
            if self.config.loop:
                self.resting.append((self.fresh_until(start.entry), start))
            return
        self.owners = {key: owner for key, owner in self.owners.items() if owner is not start}
        self.lanes.append(ModelLane(start, now))
        self.lanes[-1].add(start.entry)
        start.has_run = True

    def lease_with_spare_lanes(self, capacity: Capacity, now: float) -> Iterator[tuple[ModelLane, ModelEntry]]:
        yield from self.lease(capacity, now)
        most = self.config.lane_concurrency or float("inf")
        blocked = [lane for lane in self.lanes if lane.waiting and lane.leased < most]
        spare = min(self.config.spare_lanes, sum(now - lane.served_at >= STALLED_AFTER for lane in blocked))
        while spare and capacity.total > 0 and len(self.lanes) < self.config.lanes + spare:
            if fitting := [start for start in self.starts if capacity.fits(start.entry.host)]:
                start = min(fitting, key=lambda start: start.entry.host)
                self.starts = [each for each in self.starts if each is not start]
                self.open_lane(start, now)
                yield from self.lease(capacity, now)
            elif due := list(iter(lambda: self.wake(now), None)):
                self.starts += due
            else:
                return

    def lease(self, capacity: Capacity, now: float) -> Iterator[tuple[ModelLane, ModelEntry]]:
        """Yields (lane, waiting), from the lane that has waited longest for a turn and can use one."""
        most = self.config.lane_concurrency or float("inf")
        while ready := [
            (lane, waiting)
            for lane in self.lanes
            if lane.leased < most
            for waiting in lane.waiting
            if capacity.fits(waiting.entry.host)
        ]:
            lane, waiting = ready[0]
            entry = waiting.entry
            lane.waiting.remove(waiting)
            lane.served[entry.priority] = max(lane.served.get(entry.priority, 0), waiting.turn)
            lane.leased += 1
            lane.served_at = now
            capacity.take(entry.host)
            self.lanes.remove(lane)
            self.lanes.append(lane)
            yield lane, waiting
