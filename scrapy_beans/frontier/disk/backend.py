"""The disk ledger: the lanes and their entries. Only the open lanes' counts and turns are also in memory."""

import json
from collections import OrderedDict
from itertools import count

from scrapy_beans.frontier.backend import Lane
from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.disk.starts import DiskStarts
from scrapy_beans.frontier.store import Entry, FailedPage, Lease
from scrapy_beans.runtime.limiter import Capacity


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

    def pop(self, lane: Lane, room: Capacity) -> Lease | None:
        if lane.id in self._stuck_on and not any(map(room.fits, self._stuck_on[lane.id])):
            return None
        self._write_entries()
        passed = []
        heads = self._db.run(
            "SELECT h.id, h.host, h.rank, h.turn, payload FROM heads h JOIN entries USING (id) "
            "WHERE h.lane = ? ORDER BY h.rank, h.turn, h.id",
            lane.id,
        )
        for number, host, rank, turn, payload in heads:
            if room.fits(host):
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
        self.forgive(failure.key)
        record_failure(self._db, failure)
        self.failed += 1

    def forgive(self, key: bytes) -> None:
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
