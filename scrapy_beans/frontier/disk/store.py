"""The disk store as the event loop sees it: every call goes to the one thread that has the database."""

import asyncio
import logging
import sqlite3
import sys
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from scrapy.settings import BaseSettings

from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.disk.overview import read_overview
from scrapy_beans.frontier.disk.run import DiskSession
from scrapy_beans.frontier.disk.starts import DiskStarts
from scrapy_beans.frontier.store import Changes, Entry, FailedPage, Lease, Overview, Store, StoreReply
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening

logger = logging.getLogger(__name__)
T = TypeVar("T")


class DiskStore(Store):
    durable = True

    @classmethod
    def from_settings(cls, settings: BaseSettings, spider_name: str, clock: Callable[[], float] | None = None) -> Self:
        config = Config.from_settings(settings)
        return cls(config, FrontierDatabase(Path(settings["JOBDIR"]), spider_name), clock or time.time)

    def __init__(self, config: Config, database: FrontierDatabase, clock: Callable[[], float]) -> None:
        self._config, self._db, self._clock = config, database, clock
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="beans-disk")
        self._run: DiskSession | None = None
        self._fault: FrontierError | None = None
        self._closed = False

    async def open(self) -> Opening:
        return await self._call(self._open)

    async def attach(self) -> None:
        await self._call(self._db.attach)

    async def exchange(self, changes: Changes, room: Capacity) -> StoreReply:
        return await self._call(self._step, lambda run: run.exchange(changes, room, self._clock()))

    async def overview(self, failures: int = 0) -> Overview:
        return await self._call(read_overview, self._db, self._run and self._run.ledger, failures)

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
        if self._run and self._run.holds_last_crawl:
            return {}
        sql = "SELECT name, text FROM notes WHERE name BETWEEN ? AND ?"
        return dict(await self._call(self._read, sql, prefix, prefix + chr(sys.maxunicode)))

    async def claim(self, key: bytes, owner: bytes, lease: Lease | None = None) -> bool:
        return await self._call(self._claim, key, owner, lease)

    async def close(self) -> None:
        await self._leave(give_back=True)

    async def abandon(self) -> None:
        """Leave as a killed process does, for tests."""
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
            run = DiskSession(self._config, self._db, self._clock())
        self._run = run
        return run.opening

    def _step(self, work: Callable[[DiskSession], T]) -> T:
        if self._run is None or self._fault:
            raise self._fault or FrontierError(f"{self._db.path} is not open.")
        try:
            with self._db.transaction():
                return work(self._run)
        except Exception as error:
            # The file was rolled back and the counts in memory were not, so this run cannot go on.
            self._fault = self._db.explain(error)
            raise

    def _claim(self, key: bytes, owner: bytes, lease: Lease | None) -> bool:
        if self._run is None:
            raise FrontierError(f"{self._db.path} is not open.")
        if self._run.holds_last_crawl:
            self._step(DiskSession.forget_last_crawl)
        return self._run.claim(key, owner, lease)

    def _read(self, sql: str, *values: object) -> list[Any]:
        return self._db.run(sql, *values).fetchall()

    def _retry_failures(self) -> int:
        self._db.lock()
        with self._db.transaction():
            starts = self._run.ledger if self._run else DiskStarts(self._db)
            for url, payload, host in self._db.run("SELECT url, payload, host FROM failures ORDER BY id"):
                starts.add_start(Entry(url, payload, host, None), loops=False)
            retried = self._db.run("DELETE FROM failures").rowcount
        if self._run:
            self._run.ledger.failed = 0
        return retried

    def _close(self, give_back: bool) -> None:
        try:
            if self._run and give_back:
                self._run.give_back()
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
