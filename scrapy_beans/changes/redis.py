"""The record of changes in Redis, which all of a crawl's workers share. It is the client of lua/record.lua."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from importlib.resources import files
from itertools import islice
from typing import Any, TypeVar, get_args
from uuid import uuid4

from scrapy.settings import BaseSettings

from scrapy_beans.changes.record import BATCH, VERSION, Change, ChangeRecord, Update
from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.redis.connection import RedisClient, RedisConnection
from scrapy_beans.frontier.redis.store import RENEWALS_PER_LEASE
from scrapy_beans.runtime.blocking import backoff

T = TypeVar("T")

LONGEST_SILENCE_SECONDS = 5
"""How long the others wait for a silent worker that has the pending lines. A wrong guess only repeats lines."""
_SCRIPT = (files(__package__) / "lua" / "record.lua").read_bytes()


class RedisRecord(ChangeRecord):
    def __init__(self, settings: BaseSettings, spider_name: str) -> None:
        # Not under `<spider>:beans:`, which users delete to drop a crawl.
        prefix = f"{spider_name}:beans_changes:"
        patience = min(Config.from_settings(settings).lease_seconds, LONGEST_SILENCE_SECONDS)
        context = {"worker": uuid4().hex, "version": VERSION, "patience": patience}
        server = RedisClient(settings, _SCRIPT, (prefix + "record", prefix + "counts"))
        self._connection = RedisConnection(server, lambda: context, patience / RENEWALS_PER_LEASE)

    async def open(self) -> None:
        await self._connection.call("renew", wait_out_outage=False)
        self._connection.renewing = True

    async def read(self, table: str, ids: Collection[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for batch in _batches(ids):
            found.update(await self._connection.call("read", table=table, ids=batch))
        return found

    async def put(self, table: str, entries: Mapping[str, str]) -> None:
        for batch in _batches(entries.items()):
            await self._connection.call("put", table=table, entries=dict(batch))

    async def write(self, table: str, updates: Sequence[Update], crawl: int) -> list[str]:
        """If a reply is lost in an outage, the updates that were made are among those returned."""
        lost: list[str] = []
        for batch in _batches(map(_write_update, updates)):
            lost += await self._connection.call("write", table=table, updates=batch, crawl=str(crawl))
        return lost

    async def scan(self, table: str) -> AsyncIterator[dict[str, str]]:
        cursor = None
        while cursor != "0":
            cursor, entries = await self._connection.call("scan", table=table, cursor=cursor or "0", count=BATCH)
            if entries:
                yield entries

    async def on_pages(self, table: str, pages: Collection[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for batch in _batches(map(_digest, pages)):
            found.update(await self._connection.call("on_pages", table=table, pages=batch))
        return found

    async def pending(self, table: str) -> list[str]:
        pauses = backoff(0.005, 0.1)
        while (lines := await self._connection.call("pending", table=table, count=BATCH)) is None:
            await asyncio.sleep(next(pauses))
        # Lua writes an empty list as {}.
        return list(lines)

    async def delivered(self, table: str) -> None:
        await self._connection.call("delivered", table=table)

    async def counts(self, crawl: int) -> dict[str, int]:
        counts = await self._connection.call("counts", crawl=str(crawl), changes=get_args(Change))
        return {change: count for change, count in counts.items() if count}

    async def tables(self) -> list[str]:
        return list(await self._connection.call("tables"))

    async def drop(self, table: str) -> None:
        await self._connection.call("drop", table=table)

    async def close(self) -> None:
        self.give_up()
        # If this fails, the others take over this worker's lines as they do a dead one's.
        with suppress(FrontierError):
            if self._connection.renewing:
                await self._connection.call("leave", wait_out_outage=False)
        self._connection.stop()

    def give_up(self) -> None:
        self._connection.give_up()


def _batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Redis serves nobody else while a script runs, so each call is kept short."""
    rest = iter(values)
    return iter(lambda: list(islice(rest, BATCH)), [])


def _write_update(update: Update) -> tuple[Any, ...]:
    """None becomes False, which is what Lua gets from Redis for a missing value."""
    id_, expected, entry, page, change, line = update
    page_digest = bool(page) and _digest(page)
    return id_, expected is not None and expected, entry is not None and entry, page_digest, change or False, line


@lru_cache(maxsize=64)
def _digest(page: str) -> str:
    return b64encode(blake2b(page.encode(errors="surrogatepass"), digest_size=12).digest()).decode()
