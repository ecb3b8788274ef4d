"""The SQLite file in `JOBDIR`: whose it is, who may write to it, and what its faults mean."""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from scrapy_beans.errors import FrontierError

logger = logging.getLogger(__name__)

VERSION = 2
APPLICATION_ID = int.from_bytes(b"Bean")

MIGRATIONS = {
    1: """
CREATE TABLE cookies (key TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE INDEX starts_by_host ON starts (host, place) WHERE state = 'waiting';
ALTER TABLE visits ADD COLUMN expires REAL;
CREATE INDEX visits_that_expire ON visits (expires) WHERE expires IS NOT NULL;
-- claimant: the looping start that asked for the key in this round, or minus the one that did in the round before.
ALTER TABLE owners ADD COLUMN claimant INTEGER;
CREATE INDEX owners_that_lapse ON owners (claimant) WHERE claimant IS NOT NULL;
"""
}
"""For each older version, the script that makes the next one of it. A new file begins as version 1."""

SCHEMA = """
-- stage: 'new', 'reading' the starts, or all 'read'. lanes: a JSON list of the open ones, in the order of their turns.
CREATE TABLE crawl (spider TEXT NOT NULL, stage TEXT NOT NULL, lanes TEXT NOT NULL);

-- state: 'waiting', 'open' or 'resting'. Within a state they go by due, then by place.
CREATE TABLE starts (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, due REAL NOT NULL, place INTEGER NOT NULL,
    loops INTEGER NOT NULL, has_run INTEGER NOT NULL DEFAULT 0,
    url TEXT NOT NULL, payload TEXT NOT NULL, host TEXT NOT NULL, key BLOB,
    priority INTEGER NOT NULL, share TEXT NOT NULL, weight REAL NOT NULL, revisit REAL NOT NULL
);
CREATE INDEX starts_in_order ON starts (state, due, place);
CREATE INDEX starts_that_loop ON starts (key) WHERE loops;

-- state: 'waiting', 'leased', or waiting as a 'suspect'. rank is minus the priority.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, lane INTEGER NOT NULL, host TEXT NOT NULL, rank INTEGER NOT NULL, turn REAL NOT NULL,
    url TEXT NOT NULL, key BLOB, payload TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting', deaths INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX entries_in_order ON entries (state, lane, host, rank, turn);

-- The first waiting entry of each host in each lane, so that a host with no capacity is passed over in one step.
CREATE TABLE heads (
    lane INTEGER, host TEXT, rank INTEGER NOT NULL, turn REAL NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (lane, host)
) WITHOUT ROWID;
CREATE INDEX heads_in_order ON heads (lane, rank, turn, id);
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO heads VALUES (new.lane, new.host, new.rank, new.turn, new.id)
    ON CONFLICT (lane, host) DO UPDATE SET rank = new.rank, turn = new.turn, id = new.id
    WHERE (new.rank, new.turn) < (rank, turn);
END;
CREATE TRIGGER entry_moved AFTER UPDATE OF state ON entries BEGIN
    DELETE FROM heads WHERE lane = new.lane AND host = new.host;
    INSERT INTO heads SELECT lane, host, rank, turn, id FROM entries
    WHERE state = 'waiting' AND lane = new.lane AND host = new.host ORDER BY rank, turn, id LIMIT 1;
END;

-- The last turn 'given' to each share, and the last 'served' of each priority.
CREATE TABLE turns (
    lane INTEGER, kind TEXT, priority INTEGER, share TEXT, turn REAL NOT NULL, PRIMARY KEY (lane, kind, priority, share)
) WITHOUT ROWID;

CREATE TABLE seen (key BLOB PRIMARY KEY, claimant INTEGER) WITHOUT ROWID;
CREATE INDEX claims ON seen (claimant) WHERE claimant IS NOT NULL;
CREATE TABLE visits (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE failures (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE,
    url TEXT NOT NULL, host TEXT NOT NULL, payload TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);
CREATE TABLE hosts (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE owners (key BLOB PRIMARY KEY, owner BLOB NOT NULL) WITHOUT ROWID;
"""

FILE_NAME = "beans.sqlite3"
OWNER_ONLY = 0o600
MOST_ROWS = 64
# NORMAL loses nothing to a kill. A power cut may undo the last whole transactions, whose pages are then done again.
PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "cache_size = -32000",
    "temp_store = MEMORY",
    "wal_autocheckpoint = 10000",
)
DAMAGED = "Restore it from a copy, or delete it to crawl from the beginning."


def holds_crawl(folder: Path) -> bool:
    """A file with no tables holds none: its crawl is still making it, or was killed just then.

    One that cannot be read counts as a crawl, so that attaching to it says what is wrong.
    """
    with closing(FrontierDatabase(folder, "")) as database:
        try:
            return database.connect_to_crawl()
        except sqlite3.Error:
            return True


class FrontierDatabase:
    """To be used from one thread."""

    def __init__(self, folder: Path, spider: str) -> None:
        self.path = folder / FILE_NAME
        self._spider = spider
        self._connection: sqlite3.Connection | None = None
        self._lock: sqlite3.Connection | None = None

    def open(self) -> None:
        """As the one writer, making the file if need be."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.lock()
        self.path.touch(OWNER_ONLY)
        self._connection = connection = sqlite3.connect(self.path, isolation_level=None, cached_statements=256)
        if not (empty := self._is_empty()):
            self._check_owner()
            if (verdict := self.value("PRAGMA quick_check(1)")) != "ok":
                raise FrontierError(f"{self.path} is damaged ({' '.join(verdict.split())}). {DAMAGED}")
        self._keep_private()
        for pragma in PRAGMAS:
            self.run(f"PRAGMA {pragma}")
        if empty:
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1;"
            connection.executescript(f"BEGIN; {marks} {SCHEMA}")
            self.run("INSERT INTO crawl VALUES (?, 'new', '[]')", self._spider)
            self.run("COMMIT")
        for version in range(self.value("PRAGMA user_version"), VERSION):
            connection.executescript(f"BEGIN; {MIGRATIONS[version]} PRAGMA user_version = {version + 1}; COMMIT")

    def connect_to_crawl(self) -> bool:
        """Whether there is one. The file is never made."""
        if self.path.exists():
            self._connection = sqlite3.connect(self.path, isolation_level=None)
        return self._connection is not None and not self._is_empty()

    def attach(self) -> None:
        if not self.connect_to_crawl():
            raise FrontierError(f"No crawl is stored in {self.path.parent}. Set JOBDIR to the folder that it used.")
        self._check_owner()

    def lock(self) -> None:
        if self._lock:
            return
        # SQLite's own lock, on a file that stays empty: it works on every system, and dies with the process.
        lock = sqlite3.connect(self.path.with_suffix(".lock"), isolation_level=None, timeout=0)
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            lock.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise FrontierError(
                f"JOBDIR {self.path.parent} is in use by a running crawl. Wait for it to end, or stop it. "
                'To share one crawl between processes, set BEANS_FRONTIER = "redis".'
            ) from None
        self._lock = lock

    def close(self) -> None:
        for connection in (self._connection, self._lock):
            if connection:
                connection.close()
        self._connection = self._lock = None

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        if self._connection is None:
            raise FrontierError(f"{self.path} is not open.")
        return self._connection.execute(sql, values)

    def value(self, sql: str, *values: object) -> Any:
        row = self.run(sql, *values).fetchone()
        return row and row[0]

    def run_for(self, sql: str, rows: Sequence[tuple[object, ...]]) -> list[Any]:
        """Run with `{}` standing for many rows of values.

        Each call into SQLite gives up the GIL and must win it back from the event loop, so calls must be few.
        Batches are powers of two, so that few statements are ever compiled.
        """
        found, at = [], 0
        while at < len(rows):
            size = min(MOST_ROWS, 1 << (len(rows) - at).bit_length() - 1)
            values = [value for row in rows[at : at + size] for value in row]
            found += self.run(_with_marks(sql, len(rows[0]), size), *values).fetchall()
            at += size
        return found

    @contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self.run("BEGIN").connection
        try:
            yield
            connection.commit()
        except BaseException:
            connection.rollback()
            raise

    def explain(self, error: Exception) -> FrontierError:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return FrontierError(f"{self.path} is damaged ({error}). {DAMAGED}")
        if isinstance(error, OverflowError | UnicodeError):
            return FrontierError(f"A request cannot be kept in {self.path} ({error}). Check its priority and its text.")
        return FrontierError(
            f"{self.path} cannot be used ({error}). Check that the disk has room and the folder can be written to, "
            "then run again: what was stored is kept."
        )

    def _keep_private(self) -> None:
        """The file holds cookies. SQLite gives its mode to the side files that it makes, but not to those it finds."""
        for path in (self.path, *self.path.parent.glob(f"{FILE_NAME}-*")):
            try:
                path.chmod(OWNER_ONLY)
            except OSError as error:
                logger.warning("Other users may be able to read the crawl's cookies (%s). Restrict JOBDIR.", error)

    def _is_empty(self) -> bool:
        return not self.value("SELECT count(*) FROM sqlite_master")

    def _check_owner(self) -> None:
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise FrontierError(f"{self.path} was not written by scrapy-beans. Move it, or set another JOBDIR.")
        if (version := self.value("PRAGMA user_version")) > VERSION:
            raise FrontierError(
                f"{self.path} has format version {version}, and this release reads up to version {VERSION}. "
                "Upgrade scrapy-beans, or set another JOBDIR."
            )
        if (spider := self.value("SELECT spider FROM crawl")) != self._spider:
            raise FrontierError(
                f"JOBDIR {self.path.parent} holds a crawl of the spider {spider!r}, not of {self._spider!r}. "
                "Give each spider a folder of its own."
            )


@cache
def _with_marks(sql: str, width: int, size: int) -> str:
    return sql.format(",".join([f"({','.join('?' * width)})"] * size))
