"""Getting one batch into one sink, however long that takes."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.sinks.adapter import Outage, SinkAdapter, Unsuitable
from scrapy_beans.sinks.owners import source_of
from scrapy_beans.sinks.records import outline
from scrapy_beans.sinks.sink import Record
from scrapy_beans.sinks.specs import Spec
from scrapy_beans.sinks.worker import Worker

logger = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 15
TICK_SECONDS = 0.1
# How long a crawl that is stopping waits for one call.
GRACE_SECONDS, GRACE_SECONDS_IN_OUTAGE = 10, 2


class RetryingWriter:
    def __init__(self, crawler: Crawler, spec: Spec) -> None:
        assert crawler.spider is not None
        self._crawler, self._spec = crawler, spec
        self._outlet = SinkAdapter(spec, crawler.spider.name, partial(source_of, spider=crawler.spider))
        self._worker = Worker(spec.passwords)
        self._places: dict[str, type[Bean]] = {}
        self._down_since: float | None = None

    def open(self, places: Mapping[str, type[Bean]]) -> None:
        """Blocks."""
        self._worker.submit(partial(self._open, places)).result()

    def admit(self, places: Mapping[str, type[Bean]]) -> None:
        """Make room for changed beans before the crawl takes them, or raise a `BeansError`. Blocks."""
        known = self._places
        if all(name in known and outline(known[name]) == outline(bean) for name, bean in places.items()):
            return
        future = self._worker.submit(partial(self._open, {**known, **places}))
        try:
            future.result(GRACE_SECONDS)
        except TimeoutError:
            future.cancel()
            raise BeansError(f"The sink {self._spec.label} does not answer. Try again when it is back.") from None

    async def carry(self, batch: Sequence[Record], refused: dict[int, str]) -> None:
        """Fill `refused` as `SinkAdapter.write` does. Raise `Outage` on giving up."""
        settled, pause = 0, FIRST_PAUSE
        while True:
            found: dict[int, str] = {}
            was_last_try = self._is_stopping and self._down_since is not None
            try:
                await self._call(partial(self._write, batch[settled:], found))
            except Outage as outage:
                refused |= {settled + index: why for index, why in found.copy().items() if index < outage.settled}
                settled += outage.settled
                if outage.is_final:
                    raise Outage(str(outage), settled) from None
                left = self._note_outage(outage) + self._spec.outage_limit - time.monotonic()
                if was_last_try or left <= 0:
                    raise Outage(str(outage), settled) from None
                await self._rest(min(pause, left))
                pause = min(2 * pause, LONGEST_PAUSE)
            else:
                refused |= {settled + index: why for index, why in found.items()}
                self._note_recovery()
                return

    def close_now(self) -> None:
        """Blocks."""
        self._worker.submit(self._outlet.close).result()
        self._worker.stop()

    async def close(self) -> None:
        with suppress(Outage):
            await self._call(self._outlet.close)
        self._worker.stop()

    @property
    def _is_stopping(self) -> bool:
        return EngineAdapter(self._crawler).closing

    def _open(self, places: Mapping[str, type[Bean]]) -> None:
        self._outlet.open(places)
        self._places = dict(places)

    def _write(self, batch: Sequence[Record], refused: dict[int, str]) -> None:
        places = self._places | {record.name: record.bean for record in batch}
        if places != self._places:
            try:
                self._open(places)
            except BeansError as error:
                raise Outage(str(error), settled=0, is_final=isinstance(error, Unsuitable)) from None
        self._outlet.write(batch, refused)

    async def _call(self, call: Callable[[], None]) -> None:
        future = asyncio.wrap_future(self._worker.submit(call))
        grace: float = GRACE_SECONDS if self._down_since is None else GRACE_SECONDS_IN_OUTAGE
        while not (await asyncio.wait([future], timeout=TICK_SECONDS))[0]:
            grace -= TICK_SECONDS * self._is_stopping
            if grace <= 0:
                future.cancel()
                raise Outage("It does not answer.", settled=0)
        future.result()

    async def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0 and not self._is_stopping:
            await asyncio.sleep(min(left, TICK_SECONDS))

    def _note_outage(self, outage: Outage) -> float:
        """When it began."""
        if self._down_since is None:
            self._down_since = time.monotonic()
            self._crawler.stats.inc_value("beans/sinks/outages")
            logger.warning("The sink %s cannot be written, so its items wait: %s", self._spec.label, outage)
        return self._down_since

    def _note_recovery(self) -> None:
        if self._down_since is not None:
            logger.info("The sink %s is back after %.0f s.", self._spec.label, time.monotonic() - self._down_since)
            self._down_since = None
