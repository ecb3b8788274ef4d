"""The disk store. `DiskStore` passes each call to one thread, on which `DiskSession` does the work."""

import asyncio
import logging
import sqlite3
import sys
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from typing import Any, Self, TypeVar

from scrapy.settings import BaseSettings

from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError, SettingsError
from scrapy_beans.frontier.disk.backend import DiskBackend, DiskStarts, record_failure
from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.lane_policy import LanePolicy
from scrapy_beans.frontier.store import (
    SET_ASIDE_AT,
    SUSPECT_AT,
    Changes,
    Cookies,
    Entry,
    FailedPage,
    Lease,
    OpenLane,
    Overview,
    Store,
    StoreReply,
)
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening

logger = logging.getLogger(__name__)
T = TypeVar("T")


class DiskSession(LanePolicy):
    """One run of the crawl on the database.

    Each method, and the constructor, needs a transaction around it. If that fails, only `give_back` is safe.
    """

    def __init__(self, config: Config, database: FrontierDatabase, now: float) -> None:
        self._db = database
        self.opening = Opening.RESUMED if self._is_unfinished() else Opening.FRESH
        self.holds_last_crawl = self.opening is Opening.FRESH
        self._stage = "new" if self.holds_last_crawl else "reading"
        database.run("UPDATE crawl SET stage = ?", self._stage)
        if not config.loop:
            database.run("DELETE FROM starts WHERE state = 'resting'")
            database.run("UPDATE starts SET loops = 0 WHERE loops")
        self._set_aside = self._count_deaths(now)
        self.backend = DiskBackend(database)
        for lane in self.backend.lanes.values():
            lane.served_at = now
        super().__init__(config, self.backend, self.backend.suspects())
        self._hosts = [] if self.holds_last_crawl else [name for (name,) in database.run("SELECT name FROM hosts")]
        self._cookies: Cookies = {} if self.holds_last_crawl else dict(database.run("SELECT key, text FROM cookies"))

    def exchange(self, changes: Changes, capacity: Capacity, now: float) -> StoreReply:
        if self.holds_last_crawl:
            self.forget_last_crawl()
        self.backend.look_up({entry.key for entry in changes.added if entry.key is not None})
        reply = super().exchange(changes, capacity, now)
        self.backend.flush()
        self._db.run_for("INSERT OR IGNORE INTO hosts VALUES {}", [(host,) for host in changes.hosts])
        self._db.run_for("REPLACE INTO notes VALUES {}", list(changes.notes.items()))
        self._exchange_cookies(changes.cookies, reply)
        stage = "read" if self._starts_ended else "reading" if changes.added else self._stage
        if stage != self._stage:
            self._stage = stage
            self._db.run("UPDATE crawl SET stage = ?", stage)
        reply.hosts, self._hosts = [*self._hosts, *changes.hosts], []
        reply.set_aside, self._set_aside = self._set_aside, []
        return reply

    def forget_last_crawl(self) -> None:
        for table in ("seen", "failures", "hosts", "notes", "owners", "cookies"):
            self._db.run(f"DELETE FROM {table}")
        self.backend.failed = 0
        self.holds_last_crawl = False

    def give_back(self) -> None:
        self._db.run(
            "UPDATE entries SET state = CASE WHEN deaths < ? THEN 'waiting' ELSE 'suspect' END WHERE state = 'leased'",
            SUSPECT_AT,
        )

    def _exchange_cookies(self, changed: Cookies, reply: StoreReply) -> None:
        self._db.run_for("REPLACE INTO cookies VALUES {}", [(key, text) for key, text in changed.items() if text])
        self._db.run_for("DELETE FROM cookies WHERE key IN ({})", [(key,) for key in changed if not changed[key]])
        reply.cookies = {key: text for key, text in self._cookies.items() if key not in changed}
        self._cookies = {}

    def _is_unfinished(self) -> bool:
        return bool(self._db.value("SELECT stage = 'reading' OR EXISTS (SELECT 1 FROM starts) FROM crawl"))

    def _count_deaths(self, now: float) -> list[str]:
        """Whatever is leased now was held by a process that died. Returns the URLs that are set aside."""
        self._db.run("UPDATE entries SET deaths = deaths + 1 WHERE state = 'leased'")
        to_set_aside = "FROM entries WHERE state = 'leased' AND deaths >= ?"
        rows = self._db.run(f"SELECT key, url, host, payload {to_set_aside}", SET_ASIDE_AT).fetchall()
        reason = f"set aside: {SET_ASIDE_AT} workers died while they held it"
        for key, url, host, payload in rows:
            failure = FailedPage(key or sha256(payload.encode()).digest(), url, host, payload, reason, now)
            record_failure(self._db, failure)
        self._db.run(f"DELETE {to_set_aside}", SET_ASIDE_AT)
        self.give_back()
        return [url for _, url, _, _ in rows]


LANES = """
SELECT url,
    (SELECT count(*) FROM entries WHERE state IN ('waiting', 'suspect') AND lane = starts.id),
    (SELECT count(*) FROM entries WHERE state = 'leased' AND lane = starts.id)
FROM starts WHERE state = 'open' ORDER BY id
"""
FAILURES = "SELECT key, url, host, payload, reason, time FROM failures ORDER BY id DESC LIMIT ?"


def read_overview(database: FrontierDatabase, backend: DiskBackend | None, failures: int) -> Overview:
    """Only the worker passes a `backend`. Others do not test its lock, since that could keep it from starting."""
    with database.transaction():
        if backend:
            lanes = [OpenLane(lane.url, lane.queued, lane.leased) for _, lane in sorted(backend.lanes.items())]
            starts = backend.waiting_starts
        else:
            lanes = [OpenLane(*row) for row in database.run(LANES)]
            starts = database.value("SELECT count(*) FROM starts WHERE state = 'waiting'")
        return Overview(
            lanes,
            starts,
            workers=1 if backend else None,
            failed=database.value("SELECT count(*) FROM failures"),
            failures=[FailedPage(*row) for row in database.run(FAILURES, failures)],
            hosts=[name for (name,) in database.run("SELECT name FROM hosts")],
        )


class DiskStore(Store):
    durable = True

    @classmethod
    def check_settings(cls, settings: BaseSettings) -> None:
        if not settings["JOBDIR"]:
            raise SettingsError('BEANS_FRONTIER = "disk" needs a folder. Set JOBDIR, one for each spider.')

    @classmethod
    def from_settings(cls, settings: BaseSettings, spider_name: str, clock: Callable[[], float] | None = None) -> Self:
        config = Config.from_settings(settings)
        return cls(config, FrontierDatabase(Path(settings["JOBDIR"]), spider_name), clock or time.time)

    def __init__(self, config: Config, database: FrontierDatabase, clock: Callable[[], float]) -> None:
        self._config, self._db, self._clock = config, database, clock
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="beans-disk")
        self._session: DiskSession | None = None
        self._fault: FrontierError | None = None
        self._closed = False

    async def open(self) -> Opening:
        return await self._call(self._open)

    async def attach(self) -> None:
        await self._call(self._db.attach)

    async def exchange(self, changes: Changes, capacity: Capacity) -> StoreReply:
        return await self._call(
            self._in_transaction, lambda session: session.exchange(changes, capacity, self._clock())
        )

    async def overview(self, failures: int = 0) -> Overview:
        return await self._call(read_overview, self._db, self._session and self._session.backend, failures)

    async def failures(self) -> AsyncIterator[FailedPage]:
        sql = "SELECT id, key, url, host, payload, reason, time FROM failures WHERE id > ? ORDER BY id LIMIT 500"
        last = 0
        while rows := await self._call(self._read, sql, last):
            last = rows[-1][0]
            for row in rows:
                yield FailedPage(*row[1:])

    async def retry_failures(self) -> int:
        return await self._call(self._retry_failures)

    async def notes(self, prefix: str) -> dict[str, str]:
        if self._session and self._session.holds_last_crawl:
            return {}
        sql = "SELECT name, text FROM notes WHERE name BETWEEN ? AND ?"
        return dict(await self._call(self._read, sql, prefix, prefix + chr(sys.maxunicode)))

    async def claim(self, key: bytes, owner: bytes, lease: Lease | None = None) -> bool:
        return await self._call(self._claim, key, owner, lease)

    async def close(self) -> None:
        await self._leave(give_back=True)

    async def abandon(self) -> None:
        await self._leave(give_back=False)

    async def _leave(self, *, give_back: bool) -> None:
        if self._closed:
            return
        self._closed = True
        left = self._thread.submit(self._close, give_back)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(left))

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        if self._closed:
            raise FrontierError(f"{self._db.path} is not open.")
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
        except (sqlite3.Error, OSError, OverflowError, UnicodeError) as error:
            raise self._db.explain(error) from error

    def _open(self) -> Opening:
        self._db.open()
        _warn_of_scrapys_queue(self._db.path.parent)
        with self._db.transaction():
            session = DiskSession(self._config, self._db, self._clock())
        self._session = session
        return session.opening

    def _in_transaction(self, work: Callable[[DiskSession], T]) -> T:
        if self._session is None or self._fault:
            raise self._fault or FrontierError(f"{self._db.path} is not open.")
        try:
            with self._db.transaction():
                return work(self._session)
        except Exception as error:
            # The file was rolled back and the counts in memory were not, so this run cannot go on.
            self._fault = self._db.explain(error)
            raise

    def _claim(self, key: bytes, owner: bytes, lease: Lease | None) -> bool:
        if self._session is None:
            raise FrontierError(f"{self._db.path} is not open.")
        if self._session.holds_last_crawl:
            self._in_transaction(DiskSession.forget_last_crawl)
        return self._session.claim(key, owner, lease)

    def _read(self, sql: str, *values: object) -> list[Any]:
        return self._db.run(sql, *values).fetchall()

    def _retry_failures(self) -> int:
        self._db.lock()
        with self._db.transaction():
            starts = self._session.backend if self._session else DiskStarts(self._db)
            for url, payload, host in self._db.run("SELECT url, payload, host FROM failures ORDER BY id"):
                starts.add_start(Entry(url, payload, host, None), loops=False)
            retried = self._db.run("DELETE FROM failures").rowcount
        if self._session:
            self._session.backend.failed = 0
        return retried

    def _close(self, give_back: bool) -> None:
        try:
            if self._session and give_back:
                self._session.give_back()
        except sqlite3.Error as error:
            logger.warning("Could not give back the requests in hand (%s). The next run will take them over.", error)
        finally:
            self._db.close()


def _warn_of_scrapys_queue(folder: Path) -> None:
    if any(path.name != "active.json" for path in folder.glob("requests.queue/*")):
        logger.warning(
            "JOBDIR %s holds requests queued by Scrapy's own scheduler, which scrapy-beans does not read. "
            "They are left as they are: finish that crawl without the add-on, or delete requests.queue.",
            folder,
        )
