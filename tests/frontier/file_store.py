"""A durable store written with the documented names only. It pickles the whole crawl at each exchange."""

import pickle
import time
from collections import OrderedDict
from dataclasses import dataclass, replace
from pathlib import Path

from scrapy_beans import SettingsError
from scrapy_beans.frontier import (
    SET_ASIDE_AT,
    SUSPECT_AT,
    Config,
    Entry,
    FailedPage,
    LanePolicy,
    Lease,
    Opening,
    OpenLane,
    Overview,
    Start,
    Store,
)


@dataclass
class Row:
    id: int
    lane: int
    turn: float
    entry: Entry
    is_leased: bool = False
    deaths: int = 0

    def lease(self):
        return Lease(self.id, self.lane, self.entry.host, self.entry.payload)


class PlainBackend:
    """A `Backend` of plain lists and dicts."""

    def __init__(self, visits=()):
        self.lanes, self.visits = OrderedDict(), dict(visits)
        self.waiting, self.resting, self.looping, self.has_run = [], [], {}, set()
        self.rows, self.seen, self.owners, self.failures = {}, {}, {}, {}
        self.notes, self.cookies, self.hosts = {}, {}, set()
        self.last_id, self.is_reading_starts = 0, False

    @property
    def waiting_starts(self):
        return len(self.waiting)

    @property
    def failed(self):
        return len(self.failures)

    def has_seen(self, key):
        return key in self.seen

    def see(self, key, claimant):
        self.seen[key] = claimant

    def visited_at(self, key):
        return self.visits[key][0] if key in self.visits else None

    def visit(self, keys, now, expires):
        self.visits.update(dict.fromkeys(keys, (now, expires)))

    def expire_visits(self, now):
        self.visits = {key: times for key, times in self.visits.items() if times[1] > now}

    def owner_of(self, key):
        return self.owners[key][0] if key in self.owners else None

    def own(self, owners, claimant):
        self.owners.update({key: (owner, claimant, 2) for key, owner in owners.items()})

    def add_start(self, entry, *, loops, due=None):
        self.last_id += 1
        start = Start(self.last_id, replace(entry, request=None), loops)
        if loops:
            self.looping[start.id] = start
        if due is None:
            self.waiting.append(start)
        else:
            self.retire(start.id, due)

    def renew_start(self, entry):
        start = next((start for start in self.looping.values() if start.entry.key == entry.key), None)
        if start and start.id in self.has_run:
            start.entry = replace(entry, request=None)
        return start is not None

    def take_start(self):
        return self.waiting.pop(0) if self.waiting else None

    def take_start_that_fits(self, capacity):
        fitting = [(start.entry.host, at) for at, start in enumerate(self.waiting) if capacity.fits(start.entry.host)]
        return self.waiting.pop(min(fitting)[1]) if fitting else None

    def queue_start(self, start):
        self.waiting.append(start)

    def next_due(self):
        return self.resting[0][0] if self.resting else None

    def wake_start(self):
        return self.resting.pop(0)[1]

    def begin_round(self, start):
        self.has_run.add(start.id)
        return start.entry

    def release_keys(self, start):
        kept = {each.entry.key for each in self.looping.values()}
        self.seen = {key: claimant for key, claimant in self.seen.items() if claimant != start or key in kept}
        aged = {key: (owner, by, rounds - (by == start)) for key, (owner, by, rounds) in self.owners.items()}
        self.owners = {key: claim for key, claim in aged.items() if claim[2]}

    def retire(self, start, due):
        if due is not None:
            self.resting = sorted([*self.resting, (due, self.looping[start])], key=lambda pair: pair[0])

    def push(self, lane, entry, turn):
        self.last_id += 1
        self.rows[self.last_id] = Row(self.last_id, lane.id, turn, replace(entry, parent=None, request=None))

    def pop(self, lane, capacity):
        queued = (row for row in self.rows.values() if row.lane == lane.id and not row.is_leased)
        if not (fitting := [row for row in queued if capacity.fits(row.entry.host)]):
            return None
        row = min(fitting, key=lambda row: (-row.entry.priority, row.turn))
        lane.turns.serve(row.entry.priority, row.turn)
        row.is_leased = True
        return row.lease()

    def mark_leased(self, number):
        self.rows[number].is_leased = True

    def settle(self, lease):
        del self.rows[lease.id]

    def fail(self, failure):
        self.forget_failure(failure.key)
        self.failures[failure.key] = failure

    def forget_failure(self, key):
        self.failures.pop(key, None)


class FileStore(Store):
    durable = True

    @classmethod
    def check_settings(cls, settings):
        if not settings["CRAWL_FILE"]:
            raise SettingsError("FileStore needs CRAWL_FILE.")

    @classmethod
    def from_settings(cls, settings, spider_name, clock=None):
        return cls(Config.from_settings(settings), Path(settings["CRAWL_FILE"]), clock or time.time)

    def __init__(self, config, path, clock):
        self.config, self.path, self.clock = config, path, clock
        self.is_working = self.starts_ended = False
        self.set_aside = []

    async def attach(self):
        self.data = pickle.loads(self.path.read_bytes()) if self.path.exists() else PlainBackend()

    async def open(self):
        await self.attach()
        data = self.data
        resumes = bool(data.is_reading_starts or data.waiting or data.lanes or data.resting)
        if resumes:
            self._take_back_leases(deaths=1)
            data.is_reading_starts = self.is_working = True
            self._save()
        else:
            # The finished crawl stays in the file until the first exchange or claim.
            self.data = data = PlainBackend(data.visits)
        for lane in data.lanes.values():
            lane.served_at = self.clock()
        suspects = [row.lease() for row in data.rows.values() if row.deaths >= SUSPECT_AT]
        self.policy = LanePolicy(self.config, data, suspects)
        self.unsent_cookies = dict(data.cookies)
        return Opening.RESUMED if resumes else Opening.FRESH

    async def exchange(self, changes, capacity):
        data = self.data
        reply = self.policy.exchange(changes, capacity, self.clock())
        self.starts_ended |= changes.starts_ended
        data.is_reading_starts = not self.starts_ended
        data.notes.update(changes.notes)
        data.hosts.update(changes.hosts)
        data.cookies = {key: text for key, text in (data.cookies | changes.cookies).items() if text}
        reply.hosts, reply.set_aside = list(data.hosts), self.set_aside
        reply.cookies = {key: text for key, text in self.unsent_cookies.items() if key not in changes.cookies}
        self.unsent_cookies, self.set_aside, self.is_working = {}, [], True
        self._save()
        return reply

    async def claim(self, key, owner, lease=None):
        is_won = self.policy.claim(key, owner, lease)
        self._save()
        return is_won

    async def overview(self, failures=0):
        data = self.data
        lanes = [OpenLane(lane.url, lane.queued, lane.leased) for _, lane in sorted(data.lanes.items())]
        latest = list(reversed(data.failures.values()))[:failures]
        return Overview(lanes, len(data.waiting), 1 if self.is_working else None, data.failed, latest, list(data.hosts))

    async def failures(self):
        for failure in list(self.data.failures.values()):
            yield failure

    async def retry_failures(self):
        failures, self.data.failures = self.data.failures, {}
        for failure in failures.values():
            self.data.add_start(Entry(failure.url, failure.payload, failure.host, None), loops=False)
        self._save()
        return len(failures)

    async def notes(self, prefix):
        return {name: text for name, text in self.data.notes.items() if name.startswith(prefix)}

    async def close(self):
        if self.is_working:
            self._take_back_leases(deaths=0)
            self._save()
        self.is_working = False

    async def abandon(self):
        self.is_working = False

    def _take_back_leases(self, deaths):
        for row in [row for row in self.data.rows.values() if row.is_leased]:
            lane, entry = self.data.lanes[row.lane], row.entry
            row.is_leased, row.deaths, lane.leased = False, row.deaths + deaths, lane.leased - 1
            if row.deaths < SET_ASIDE_AT:
                lane.queued += 1
                continue
            del self.data.rows[row.id]
            key = entry.key or entry.payload.encode()
            self.data.fail(FailedPage(key, entry.url, entry.host, entry.payload, "it kills workers", self.clock()))
            self.set_aside.append(entry.url)

    def _save(self):
        draft = self.path.with_suffix(".new")
        draft.write_bytes(pickle.dumps(self.data))
        draft.replace(self.path)
