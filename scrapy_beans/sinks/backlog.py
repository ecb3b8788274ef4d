"""The records that one sink has yet to commit, gathered into batches."""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from scrapy_beans.beans import Bean
from scrapy_beans.sinks.sink import Record

BATCHES_HELD = 4


class PendingRecord(NamedTuple):
    record: Record
    is_repeatable: bool
    """Whether a resumed crawl would scrape it again, if it were not made safe."""
    problem: str | None = None
    """Why no sink may be given it."""
    is_gone: bool = False
    """Whether it is to be deleted, and not written."""


class Backlog:
    def __init__(self, batch_size: int, batch_delay: float) -> None:
        self._size, self._delay = batch_size, batch_delay
        self._records: deque[PendingRecord] = deque()
        self._settled = 0
        self._wanted = 0
        self._arrived, self._due, self._progress = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def __len__(self) -> int:
        return len(self._records)

    @property
    def is_full(self) -> bool:
        return len(self) >= BATCHES_HELD * self._size

    def add(self, pending: PendingRecord) -> None:
        self._records.append(pending)
        self._arrived.set()
        if len(self) >= self._size:
            self._due.set()

    async def wait_for_space(self) -> None:
        while self.is_full:
            await self._progress.wait()

    async def drain(self) -> None:
        """Return once all that is here now is settled. None of it waits for the batch delay any longer."""
        self._wanted = wanted = self._settled + len(self)
        self._due.set()
        while self._settled < wanted:
            await self._progress.wait()

    async def next_batch(self) -> list[PendingRecord]:
        """The oldest records, which stay here until `settle`.

        A batch is all writes or all deletions, and never has two bean classes under one name.
        """
        while not self._records:
            self._arrived.clear()
            await self._arrived.wait()
        if len(self) < self._size and self._settled >= self._wanted:
            self._due.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._delay):
                    await self._due.wait()
        batch = []
        classes: dict[str, type[Bean]] = {}
        for pending in islice(self._records, self._size):
            if classes.setdefault(pending.record.name, pending.record.bean) is not pending.record.bean:
                break
            if pending.is_gone != self._records[0].is_gone:
                break
            batch.append(pending)
        return batch

    def settle(self, count: int) -> None:
        """Remove the oldest records, which have been written or given up."""
        for _ in range(count):
            self._records.popleft()
        self._settled += count
        self._progress.set()
        self._progress.clear()
