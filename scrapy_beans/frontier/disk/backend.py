"""The lanes, entries, starts and keys of a frontier on disk. Only the open lanes' counts and turns are in memory."""

import json
import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from itertools import count

from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.lane_policy import Lane, Start
from scrapy_beans.frontier.store import Entry, FailedPage, Lease
from scrapy_beans.runtime.limiter import Capacity

FIRST = "FROM starts WHERE state = ? ORDER BY due, place LIMIT 1"
BY_HOST = "FROM starts INDEXED BY starts_by_host WHERE state = 'waiting' AND host {} ? ORDER BY host, place LIMIT 1"


class DiskStarts:
    def __init__(self, database: FrontierDatabase) -> None:
        self._db = database
        self.waiting_starts: int = database.value("SELECT count(*) FROM starts WHERE state = 'waiting'")
        self._places = count((database.value("SELECT max(place) FROM starts") or 0) + 1)
        self._due: float | None = database.value(f"SELECT due {FIRST}", "resting")
        self._next_expiry = -math.inf
        self._known: set[bytes] = set()
        self._new_keys: list[tuple[bytes, int | None]] = []

    def look_up(self, keys: Iterable[bytes]) -> None:
        """Find out at once about all the keys for which `has_seen` will be called."""
        sql = "SELECT group_concat(hex(key)) FROM (VALUES {}) CROSS JOIN seen ON key = column1"
        found = self._db.run_for(sql, [(key,) for key in keys])
        self._known = {bytes.fromhex(key) for (text,) in found if text is not None for key in text.split(",")}

    def has_seen(self, key: bytes) -> bool:
        return key in self._known

    def see(self, key: bytes, claimant: int | None) -> None:
        self._known.add(key)
        self._new_keys.append((key, claimant))

    def visited_at(self, key: bytes) -> float | None:
        time: float | None = self._db.value("SELECT time FROM visits WHERE key = ?", key)
        return time

    def visit(self, keys: Sequence[bytes], now: float, expires: float) -> None:
        self._db.run_for("REPLACE INTO visits VALUES {}", [(key, now, expires) for key in keys])
        self._next_expiry = min(self._next_expiry, expires)

    def expire_visits(self, now: float) -> None:
        if self._next_expiry <= now:
            self._db.run("DELETE FROM visits WHERE expires <= ?", now)
            self._next_expiry = self._db.value("SELECT min(expires) FROM visits WHERE expires IS NOT NULL") or math.inf

    def owner_of(self, key: bytes) -> bytes | None:
        owner: bytes | None = self._db.value("SELECT owner FROM owners WHERE key = ?", key)
        return owner

    def own(self, owners: dict[bytes, bytes], claimant: int | None) -> None:
        self._db.run_for("REPLACE INTO owners VALUES {}", [(*pair, claimant) for pair in owners.items()])

    def add_start(self, entry: Entry, *, loops: bool, due: float | None = None) -> None:
        self._db.run(
            "INSERT INTO starts (state, due, place, loops, url, payload, host, key, priority, share, weight, revisit) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *("waiting" if due is None else "resting", due or 0, next(self._places), loops),
            *_columns(entry),
        )
        if due is None:
            self.waiting_starts += 1
        else:
            self._rests_until(due)

    def renew_start(self, entry: Entry) -> bool:
        row = self._db.run("SELECT id, has_run FROM starts WHERE key = ? AND loops", entry.key).fetchone()
        if row and row[1]:
            self._db.run(
                "UPDATE starts SET (url, payload, host, key, priority, share, weight, revisit) "
                "= (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
                *_columns(entry),
                row[0],
            )
        return row is not None

    def take_start(self) -> Start | None:
        if not self.waiting_starts:
            return None
        self.waiting_starts -= 1
        return self._open_first(FIRST, "waiting")

    def take_start_that_fits(self, capacity: Capacity) -> Start | None:
        host = self._db.value(f"SELECT host {BY_HOST.format('>=')}", "")
        while host is not None and not capacity.fits(host):
            host = self._db.value(f"SELECT host {BY_HOST.format('>')}", host)
        if host is None:
            return None
        self.waiting_starts -= 1
        return self._open_first(BY_HOST.format("="), host)

    def queue_start(self, start: Start) -> None:
        self._db.run(
            "UPDATE starts SET state = 'waiting', due = 0, place = ? WHERE id = ?", next(self._places), start.id
        )
        self.waiting_starts += 1

    def next_due(self) -> float | None:
        return self._due

    def wake_start(self) -> Start:
        start = self._open_first(FIRST, "resting")
        self._due = self._db.value(f"SELECT due {FIRST}", "resting")
        return start

    def release_keys(self, start: int) -> None:
        self._write_keys()
        self._db.run(
            "DELETE FROM seen WHERE claimant = ? AND NOT EXISTS (SELECT 1 FROM starts WHERE key = seen.key AND loops)",
            start,
        )
        self._db.run("DELETE FROM owners WHERE claimant = ?", -start)
        self._db.run("UPDATE owners SET claimant = -claimant WHERE claimant = ?", start)

    def begin_round(self, start: Start) -> Entry:
        self._db.run("UPDATE starts SET has_run = 1 WHERE id = ?", start.id)
        return start.entry

    def retire(self, start: int, due: float | None) -> None:
        if due is None:
            self._db.run("DELETE FROM starts WHERE id = ?", start)
        else:
            sql = "UPDATE starts SET state = 'resting', due = ?, place = ? WHERE id = ?"
            self._db.run(sql, due, next(self._places), start)
            self._rests_until(due)

    def _write_keys(self) -> None:
        self._db.run_for("INSERT INTO seen VALUES {}", self._new_keys)
        self._new_keys.clear()

    def _rests_until(self, due: float) -> None:
        self._due = due if self._due is None else min(self._due, due)

    def _open_first(self, among: str, value: str) -> Start:
        sql = f"SELECT id, loops, url, payload, host, key, priority, share, weight, revisit {among}"
        number, loops, url, payload, host, key, *options = self._db.run(sql, value).fetchone()
        self._db.run("UPDATE starts SET state = 'open' WHERE id = ?", number)
        return Start(number, Entry(url, payload, host, key, None, *options), bool(loops))


def _columns(entry: Entry) -> tuple[object, ...]:
    return entry.url, entry.payload, entry.host, entry.key, entry.priority, entry.share, entry.weight, entry.revisit


class DiskBackend(DiskStarts):
    """Gathers what it can into few statements, so a transaction must end with `flush`."""

    def __init__(self, database: FrontierDatabase) -> None:
        super().__init__(database)
        self._order: list[int] = json.loads(database.value("SELECT lanes FROM crawl"))
        self.lanes = OrderedDict((number, self._read_lane(number)) for number in self._order)
        self._numbers = count((database.value("SELECT max(id) FROM entries") or 0) + 1)
        self.failed: int = database.value("SELECT count(*) FROM failures")
        self._new_entries: list[tuple[object, ...]] = []
        self._settled: list[tuple[int]] = []
        self._turns: dict[tuple[int, str, int, str], float] = {}
        self._stuck_on: dict[int, list[str]] = {}
        """For a lane that had nothing to give, all the hosts that its entries wait for."""

    def push(self, lane: Lane, entry: Entry, turn: float) -> None:
        row = next(self._numbers), lane.id, entry.host, -entry.priority, turn, entry.url, entry.key, entry.payload
        self._new_entries.append(row)
        self._turns[lane.id, "given", entry.priority, entry.share] = turn
        self._stuck_on.pop(lane.id, None)

    def pop(self, lane: Lane, capacity: Capacity) -> Lease | None:
        if lane.id in self._stuck_on and not any(map(capacity.fits, self._stuck_on[lane.id])):
            return None
        self._write_entries()
        passed = []
        heads = self._db.run(
            "SELECT h.id, h.host, h.rank, h.turn, payload FROM heads h JOIN entries USING (id) "
            "WHERE h.lane = ? ORDER BY h.rank, h.turn, h.id",
            lane.id,
        )
        for number, host, rank, turn, payload in heads:
            if capacity.fits(host):
                heads.close()
                self._stuck_on.pop(lane.id, None)
                lane.turns.serve(-rank, turn)
                self._turns[lane.id, "served", -rank, ""] = lane.turns.served[-rank]
                self.mark_leased(number)
                return Lease(number, lane.id, host, payload)
            passed.append(host)
        self._stuck_on[lane.id] = passed
        return None

    def suspects(self) -> list[Lease]:
        sql = "SELECT id, lane, host, payload FROM entries WHERE state = 'suspect' ORDER BY id"
        return [Lease(*row) for row in self._db.run(sql)]

    def mark_leased(self, number: int) -> None:
        self._db.run("UPDATE entries SET state = 'leased' WHERE id = ?", number)

    def settle(self, lease: Lease) -> None:
        self._settled.append((lease.id,))

    def retire(self, start: int, due: float | None) -> None:
        super().retire(start, due)
        self._write_turns()
        self._db.run("DELETE FROM turns WHERE lane = ?", start)
        self._stuck_on.pop(start, None)

    def fail(self, failure: FailedPage) -> None:
        self.forget_failure(failure.key)
        record_failure(self._db, failure)
        self.failed += 1

    def forget_failure(self, key: bytes) -> None:
        if self.failed:
            self.failed -= self._db.run("DELETE FROM failures WHERE key = ?", key).rowcount

    def flush(self) -> None:
        self._write_keys()
        self._write_entries()
        self._write_turns()
        self._db.run_for("DELETE FROM entries WHERE id IN ({})", self._settled)
        self._settled.clear()
        if (order := list(self.lanes)) != self._order:
            self._db.run("UPDATE crawl SET lanes = ?", json.dumps(order))
            self._order = order

    def _write_entries(self) -> None:
        sql = "INSERT INTO entries (id, lane, host, rank, turn, url, key, payload) VALUES {}"
        self._db.run_for(sql, self._new_entries)
        self._new_entries.clear()

    def _write_turns(self) -> None:
        self._db.run_for("REPLACE INTO turns VALUES {}", [(*whose, turn) for whose, turn in self._turns.items()])
        self._turns.clear()

    def _read_lane(self, number: int) -> Lane:
        url, loops = self._db.run("SELECT url, loops FROM starts WHERE id = ?", number).fetchone()
        sql = "SELECT count(*) FROM entries WHERE state IN ('waiting', 'suspect') AND lane = ?"
        lane = Lane(number, url, bool(loops), queued=self._db.value(sql, number))
        sql = "SELECT kind, priority, share, turn FROM turns WHERE lane = ?"
        for kind, priority, share, turn in self._db.run(sql, number):
            if kind == "served":
                lane.turns.served[priority] = turn
            else:
                lane.turns.given[priority, share] = turn
        return lane


def record_failure(database: FrontierDatabase, failure: FailedPage) -> None:
    # A reason quotes whatever an exception said, which need not be valid Unicode.
    reason = failure.reason.encode(errors="backslashreplace").decode()
    sql = "REPLACE INTO failures (key, url, host, payload, reason, time) VALUES (?, ?, ?, ?, ?, ?)"
    database.run(sql, failure.key, failure.url, failure.host, failure.payload, reason, failure.time)
