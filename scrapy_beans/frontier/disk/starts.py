"""The half of the disk ledger that keeps the starts and the keys."""

import math
from collections.abc import Iterable, Sequence
from itertools import count

from scrapy_beans.frontier.backend import Start
from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.store import Entry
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

    def take_start_that_fits(self, room: Capacity) -> Start | None:
        host = self._db.value(f"SELECT host {BY_HOST.format('>=')}", "")
        while host is not None and not room.fits(host):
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
