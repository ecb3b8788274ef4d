"""The record of changes in an SQLite file."""

import asyncio
import os
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from scrapy_beans.changes.record import BATCH, VERSION, ChangeRecord, Update
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.atomic_write import open_private

_SECONDS_TO_WAIT = 60
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS tables (number INTEGER PRIMARY KEY, name TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS entries (tab INTEGER, id TEXT, entry TEXT, page TEXT, UNIQUE (tab, id));
CREATE INDEX IF NOT EXISTS in_file_order ON entries (tab) WHERE entry NOT NULL;
CREATE INDEX IF NOT EXISTS pages ON entries (tab, page) WHERE page != '';
CREATE TABLE IF NOT EXISTS lines (tab INTEGER, batch TEXT);
CREATE TABLE IF NOT EXISTS counts (crawl INTEGER, change TEXT, count INTEGER, PRIMARY KEY (crawl, change));
PRAGMA user_version = {VERSION};
COMMIT;
"""
_STORE = (
    "INSERT INTO entries VALUES (?, ?, ?, ?) "
    "ON CONFLICT (tab, id) DO UPDATE SET entry = excluded.entry, page = excluded.page"
)
_STORE_IN_PLACE = "UPDATE entries SET entry = ?3 WHERE tab = ?1 AND id = ?2 AND page = ?4"
_STORE_MOVED = _STORE + " WHERE page != excluded.page"
# Only this query has the condition of `in_file_order`, so SQLite cannot choose that index to look for ids.
_SCAN = "SELECT rowid, id, entry FROM entries WHERE tab = ? AND entry NOT NULL AND rowid > ? ORDER BY rowid LIMIT ?"
_COUNT = "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT (crawl, change) DO UPDATE SET count = count + excluded.count"


class DiskRecord(ChangeRecord):
    """Crawls of one spider may use the file at once. It is private, since items may be a member's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connections: list[sqlite3.Connection] = []
        self._numbers: dict[str, int] = {}
        self._given = 0
        self._last_read: tuple[object, dict[str, str]] = None, {}

    async def open(self) -> None:
        with self._errors():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = self._connect(self._path, _SECONDS_TO_WAIT)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise BeansError(
                    f"The record of changes {self._path} has version {version}, and this release reads {VERSION}. "
                    "Upgrade scrapy-beans."
                )
            self._database.executescript(_SCHEMA)
            # Whoever has the pending lines has a transaction open on this empty file. A kill ends it.
            self._turn = self._connect(self._path.with_suffix(".lock"), 0)

    async def read(self, table: str, ids: Collection[str]) -> dict[str, str]:
        with self._errors():
            tab = self._number(table)
            reading = tab, list(ids), self._revision()
            entries = self._select(tab, "id", ids)
        self._last_read = reading, entries
        return entries.copy()

    async def put(self, table: str, entries: Mapping[str, str]) -> None:
        with self._transaction(table) as tab:
            self._database.executemany(_STORE, [(tab, id, entry, "") for id, entry in entries.items()])

    async def write(self, table: str, updates: Sequence[Update], crawl: int) -> list[str]:
        with self._transaction(table) as tab:
            stored = self._still_stored(tab, [each.id for each in updates])
            made = [each for each in updates if stored.get(each.id) == each.expected]
            many = self._database.executemany
            rows = [(tab, each.id, each.entry, each.page) for each in made if each.entry is not None]
            # Most items stay on their page. To set it all the same would rewrite its index.
            if not stored or many(_STORE_IN_PLACE, rows).rowcount < len(rows):
                many(_STORE_MOVED, rows)
            many("DELETE FROM entries WHERE tab = ? AND id = ?", [(tab, one.id) for one in made if one.entry is None])
            if changes := [each for each in made if each.change]:
                lines = [each.line for each in changes]
                batches = [(tab, "\0".join(lines[start : start + BATCH])) for start in range(0, len(lines), BATCH)]
                many("INSERT INTO lines VALUES (?, ?)", batches)
                many(_COUNT, [(crawl, *count) for count in Counter(each.change for each in changes).items()])
        return [each.id for each in updates if stored.get(each.id) != each.expected]

    async def scan(self, table: str) -> AsyncIterator[dict[str, str]]:
        after = 0
        while True:
            with self._errors():
                rows = self._database.execute(_SCAN, (self._number(table), after, BATCH)).fetchall()
            if not rows:
                return
            after = rows[-1][0]
            yield {id: entry for _, id, entry in rows}

    async def on_pages(self, table: str, pages: Collection[str]) -> dict[str, str]:
        with self._errors():
            return self._select(self._number(table), "page != '' AND page", pages)

    async def pending(self, table: str) -> list[str]:
        with self._errors():
            while not self._take_turn():
                await asyncio.sleep(0.02)
            lines: list[str] = []
            query, self._given = "SELECT rowid, batch FROM lines WHERE tab = ? ORDER BY rowid", 0
            with closing(self._database.execute(query, (self._number(table),))) as rows:
                while len(lines) < BATCH and (row := rows.fetchone()):
                    self._given = row[0]
                    lines += row[1].split("\0")
            if not lines:
                self._turn.rollback()
            return lines

    async def delivered(self, table: str) -> None:
        with self._transaction(table) as tab:
            self._database.execute("DELETE FROM lines WHERE tab = ? AND rowid <= ?", (tab, self._given))
        self._given = 0
        self._turn.rollback()

    async def counts(self, crawl: int) -> dict[str, int]:
        with self._errors():
            return dict(self._database.execute("SELECT change, count FROM counts WHERE crawl = ?", (crawl,)))

    async def tables(self) -> list[str]:
        with self._errors():
            return [name for (name,) in self._database.execute("SELECT name FROM tables")]

    async def drop(self, table: str) -> None:
        with self._transaction(table) as tab:
            self._database.execute("DELETE FROM entries WHERE tab = ?", (tab,))

    async def close(self) -> None:
        while self._connections:
            self._connections.pop().close()

    def _connect(self, path: Path, timeout: float) -> sqlite3.Connection:
        # Closing any descriptor of a file would end the locks that another crawler of this process has on it.
        if not path.exists():
            os.close(open_private(str(path), os.O_CREAT | os.O_RDWR))
        self._connections.append(sqlite3.connect(path, timeout, isolation_level=None))
        return self._connections[-1]

    def _take_turn(self) -> bool:
        try:
            if not self._turn.in_transaction:
                self._turn.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
        return self._turn.in_transaction

    def _number(self, table: str) -> int:
        if table not in self._numbers:
            self._database.execute("INSERT OR IGNORE INTO tables (name) VALUES (?)", (table,))
            found = self._database.execute("SELECT number FROM tables WHERE name = ?", (table,))
            self._numbers[table] = found.fetchall()[0][0]
        return self._numbers[table]

    def _revision(self) -> tuple[int, int]:
        """Differs after any write, by another connection or by this one."""
        return self._database.execute("PRAGMA data_version").fetchall()[0][0], self._database.total_changes

    def _still_stored(self, tab: int, ids: list[str]) -> dict[str, str]:
        """A write mostly follows a read of the same entries, with nothing between them."""
        reading, entries = self._last_read
        return entries if reading == (tab, ids, self._revision()) else self._select(tab, "id", ids)

    def _select(self, tab: int, column: str, values: Collection[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        listed = list(values)
        for start in range(0, len(listed), BATCH):
            batch = listed[start : start + BATCH]
            query = f"SELECT id, entry FROM entries WHERE tab = ? AND {column} IN ({','.join('?' * len(batch))})"
            found.update(self._database.execute(query, (tab, *batch)))
        return found

    @contextmanager
    def _transaction(self, table: str) -> Iterator[int]:
        with self._errors():
            tab = self._number(table)
            self._database.execute("BEGIN IMMEDIATE")
            with self._database:
                yield tab

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            is_damaged = type(error) is sqlite3.DatabaseError
            advice = " Delete it to begin a new record, in which every item is new." if is_damaged else ""
            raise BeansError(f"The record of changes {self._path} cannot be used: {error}.{advice}") from error
