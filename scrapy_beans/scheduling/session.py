"""One worker's time with the store, from opening it to closing it, and the tasks that run meanwhile."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.errors import BeansError, FrontierError
from scrapy_beans.frontier.store import Store, StoreReply
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import STORAGE_ERROR, Opening
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.acknowledging import Acknowledger
from scrapy_beans.scheduling.store_journal import note_delivery
from scrapy_beans.scheduling.store_sync import StoreSync, announce_opening
from scrapy_beans.scheduling.unsaved import UnsavedFeeds

logger = logging.getLogger(__name__)


def _drop_traceback(record: logging.LogRecord) -> bool:
    """Shorten asyncio's log of a `FrontierError` that kept the crawl from starting: its message says enough."""
    if record.exc_info and isinstance(error := record.exc_info[1], FrontierError):
        record.msg, record.args = "Not started. FrontierError: %s", (error,)
        record.exc_info = record.exc_text = None
    return True


class StoreSession:
    """Opens and closes the store. An error in any of its background tasks stops the crawl."""

    def __init__(
        self, crawler: Crawler, store: Store, prepare: Callable[[], Capacity], deliver: Callable[[StoreReply], None]
    ) -> None:
        self._crawler = crawler
        self._store = store
        self._outputs = CrawlState.of(crawler).outputs
        self._start_barrier = CrawlState.of(crawler).start_barrier
        self.sync = StoreSync(store, prepare, deliver)
        self.acknowledger = Acknowledger(self._outputs, self.sync)
        self.unsaved = UnsavedFeeds(crawler, store)
        self._loops: list[tuple[Callable[[], None], asyncio.Task[None]]] = []
        self._tasks: list[asyncio.Task[None]] = []
        crawler.signals.connect(note_delivery, signals.item_scraped)

    @property
    def busy(self) -> bool:
        return self.sync.busy or self.acknowledger.busy

    async def begin(self) -> Opening:
        try:
            opening = await self._store.open()
            for output in self._outputs:
                output.prepare(opening)
            if opening is Opening.RESUMED:
                await self.unsaved.check()
        except BaseException:
            EngineAdapter(self._crawler).abandon_opening()
            logging.getLogger("asyncio").addFilter(_drop_traceback)
            await self._store.close()
            raise
        announce_opening(self._crawler, opening)
        if opening is Opening.LATE or self._start_barrier.is_set():
            self._start_loops()
        else:
            self.run(self._start_after_barrier())
        return opening

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Do the work in the background, until the session ends at the latest."""
        self._tasks.append(asyncio.create_task(self._guard(work)))

    async def end(self, *, is_finished: bool) -> None:
        for task in self._tasks:
            task.cancel()
        self._store.give_up()
        for stop, task in self._loops:
            stop()
            await task
        await self.unsaved.close_store(is_finished=is_finished)

    async def _start_after_barrier(self) -> None:
        await self._start_barrier.wait()
        self._start_loops()

    def _start_loops(self) -> None:
        for loop in (self.acknowledger, self.sync):
            self._loops.append((loop.stop, asyncio.create_task(self._guard(loop.run()))))

    async def _guard(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self._crawler.stats.set_value("beans/frontier/fault", str(error))
        logger.error(
            "The crawl stops, and what is not acknowledged will be done again when it resumes: %s",
            error,
            exc_info=None if isinstance(error, BeansError | OSError) else error,
            extra={"spider": self._crawler.spider},
        )
        CrawlState.of(self._crawler).stop(
            STORAGE_ERROR, f"the frontier or an output could not be written ({str(error).rstrip('.')})"
        )
