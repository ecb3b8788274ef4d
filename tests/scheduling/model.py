"""The frontier's rules, written the slow and obvious way, for the stores to be compared with."""

from collections import namedtuple
from dataclasses import dataclass, field

Waiting = namedtuple("Waiting", "rank turn arrival entry")


@dataclass(eq=False)
class Lane:
    start: object
    waiting: list = field(default_factory=list)
    leased: int = 0
    arrivals: int = 0
    served: dict = field(default_factory=dict)
    given: dict = field(default_factory=dict)

    def add(self, entry):
        last = max(self.served.get(entry.priority, 0), self.given.get((entry.priority, entry.share), 0))
        self.given[entry.priority, entry.share] = turn = last + 1 / entry.weight
        self.arrivals += 1
        self.place(Waiting(-entry.priority, turn, self.arrivals, entry))

    def place(self, waiting):
        self.waiting = sorted([*self.waiting, waiting])

    def take_back(self, waiting):
        self.leased -= 1
        self.place(waiting)


@dataclass(eq=False)
class Start:
    entry: object
    has_run: bool = False


class Model:
    def __init__(self, config):
        self.config = config
        self.starts, self.resting, self.lanes = [], [], []
        self.owners, self.visits, self.looping = {}, {}, {}
        self.ended = False
        self.duplicates = self.skipped = 0

    def fresh_until(self, entry):
        return self.visits[entry.key] + entry.revisit if entry.revisit and entry.key in self.visits else 0

    def add(self, entry, lane, now):
        if entry.key in self.owners:
            self.duplicates += 1
            if lane is None and self.config.loop and self.owners[entry.key] != "start":
                self.owners[entry.key], self.looping[entry.key] = "start", Start(entry)
                self.resting.append((now + self.config.loop_interval, self.looping[entry.key]))
            elif lane is None and self.config.loop and self.looping[entry.key].has_run:
                self.looping[entry.key].entry = entry
        elif lane and self.fresh_until(entry) > now:
            self.skipped += 1
        else:
            if lane:
                lane.add(entry)
            else:
                self.looping[entry.key] = Start(entry)
                self.starts.append(self.looping[entry.key])
            if entry.key is not None:
                self.owners[entry.key] = lane.start if lane else "start"

    def finish(self, lane, visited, now):
        """Returns whether the lane closed."""
        self.visits.update(dict.fromkeys(visited, now))
        lane.leased -= 1
        if lane.leased or lane.waiting:
            return False
        self.lanes.remove(lane)
        if self.config.loop:
            self.resting.append((now + self.config.loop_interval, lane.start))
        return True

    def open_lanes(self, now):
        while len(self.lanes) < self.config.lanes:
            self.resting.sort(key=lambda pair: pair[0])
            if self.starts:
                start = self.starts.pop(0)
            elif self.ended and self.resting and self.resting[0][0] <= now:
                start = self.resting.pop(0)[1]
            else:
                return
            if self.fresh_until(start.entry) > now:
                self.skipped += 1
                if self.config.loop:
                    self.resting.append((self.fresh_until(start.entry), start))
                continue
            self.owners = {key: owner for key, owner in self.owners.items() if owner is not start}
            self.lanes.append(Lane(start))
            self.lanes[-1].add(start.entry)
            start.has_run = True

    def lease(self, room):
        """Yields (lane, waiting), from the lane that has waited longest for a turn and can use one."""
        most = self.config.lane_concurrency or float("inf")
        while ready := [
            (lane, waiting)
            for lane in self.lanes
            if lane.leased < most
            for waiting in lane.waiting
            if room.fits(waiting.entry.host)
        ]:
            lane, waiting = ready[0]
            entry = waiting.entry
            lane.waiting.remove(waiting)
            lane.served[entry.priority] = max(lane.served.get(entry.priority, 0), waiting.turn)
            lane.leased += 1
            room.take(entry.host)
            self.lanes.remove(lane)
            self.lanes.append(lane)
            yield lane, waiting
