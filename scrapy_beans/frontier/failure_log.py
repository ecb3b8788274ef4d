"""The failed pages of a crawl that is otherwise in memory."""

import json
import sqlite3
import weakref
from collections.abc import Iterator
from typing import Any

from scrapy import Request

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import FailedPage


class FailureLog:
    """A site can fail without end, so failures go to a temporary SQLite database.

    That is in memory up to 2 MB, and beyond that in a private file with no name. Only a request that could not be
    written as text stays in memory.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._run("CREATE TABLE failures (id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE, record TEXT)")
        self._requests: dict[bytes, Request] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[FailedPage]:
        """Oldest first. The log may change meanwhile."""
        last = 0
        while rows := self._run("SELECT id, key, record FROM failures WHERE id > ? ORDER BY id LIMIT 1", last):
            last, key, record = rows[0]
            yield self._read(key, record)

    def latest(self, count: int) -> list[FailedPage]:
        rows = self._run("SELECT key, record FROM failures ORDER BY id DESC LIMIT ?", count)
        return [self._read(key, record) for key, record in rows]

    def add(self, failure: FailedPage) -> None:
        self.discard(failure.key)
        if isinstance(failure.payload, Request):
            self._requests[failure.key] = failure.payload
        text = failure.payload if isinstance(failure.payload, str) else None
        record = json.dumps([failure.url, failure.host, text, failure.reason, failure.time])
        self._run("INSERT INTO failures (key, record) VALUES (?, ?)", failure.key, record)
        self._count += 1

    def discard(self, key: bytes) -> None:
        if self._count and self._run("SELECT 1 FROM failures WHERE key = ?", key):
            self._run("DELETE FROM failures WHERE key = ?", key)
            self._requests.pop(key, None)
            self._count -= 1

    def _read(self, key: bytes, record: str) -> FailedPage:
        url, host, text, reason, time = json.loads(record)
        return FailedPage(key, url, host, self._requests.get(key, text), reason, time)

    def _run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise FrontierError(
                f"The list of failed pages cannot be kept ({error}). Check that the temporary folder has room."
            ) from error
