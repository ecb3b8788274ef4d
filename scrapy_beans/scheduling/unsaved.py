"""Fails a crawl in which a worker ended before it had stored a feed, such as one that is uploaded at the end.

The pages of those items count as done, so no later run would give them again.
"""

import asyncio
import logging
import time

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider

from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import Changes, Store
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import FEED_ERROR, STORAGE_ERROR
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.store_sync import TICK_SECONDS

logger = logging.getLogger(__name__)

_PREFIX = "unsaved/"


class UnsavedFeeds:
    """Each worker keeps a note in the store that names its unsaved feeds, and empties it once they are stored."""

    def __init__(self, crawler: Crawler, store: Store) -> None:
        self._crawler = crawler
        self._store = store
        self._outputs = CrawlState.of(crawler).outputs
        self._noted = ""
        self._is_lost = False
        self._is_finished = False
        self._closed = asyncio.Event()
        crawler.signals.connect(self._idle, signals.spider_idle)

    def notes(self) -> dict[str, str]:
        """Asked before each exchange, so that no page is acknowledged ahead of the note."""
        names = ", ".join(sorted(set(self._outputs.unsaved.values())))
        if names == self._noted:
            return {}
        self._noted = names
        return {_PREFIX + self._store.worker: names}

    async def check(self) -> bool:
        """Report the feeds that ended workers left unsaved. Returns whether only live workers have any."""
        if not (noted := await self._of_others()):
            return False
        live = await self._store.live_workers()
        # Read again, since a worker may have stored its feeds and left meanwhile.
        lost = {names for worker, names in (await self._of_others()).items() if worker in noted.keys() - live}
        if lost and not self._is_lost:
            self._is_lost = True
            fault = (
                f"A worker of this crawl ended before it had stored the feed {', '.join(sorted(lost))}, which lacks "
                "the items of pages that count as done"
            )
            self._crawler.stats.set_value("beans/feeds/fault", fault)
            CrawlState.of(self._crawler).fail(FEED_ERROR, f"a feed could not be stored ({fault})")
            logger.error(
                "%s. So this run fails. To get every item, delete the crawl's JOBDIR or Redis keys and run it again. "
                "A local JSON Lines or CSV feed loses nothing in a kill.",
                fault,
            )
        return not lost

    async def close_store(self, *, is_finished: bool) -> None:
        """Scrapy stores its feeds after it has closed the scheduler, so the store stays open for an unsaved one."""
        self._is_finished = is_finished
        self._outputs.closings.append(self._is_complete)
        if self._outputs.unsaved:
            self._crawler.signals.connect(self._close, signals.feed_exporter_closed)
        else:
            await self._close()

    async def _close(self) -> None:
        try:
            if notes := self.notes():
                await self._store.exchange(Changes(notes=notes), Capacity(0, 0))
            # A worker that has just been killed passes for live until its lease runs out.
            deadline = time.monotonic() + Config.from_settings(self._crawler.settings).lease_seconds + 1
            while self._is_finished and await self.check() and time.monotonic() < deadline:
                await asyncio.sleep(TICK_SECONDS)
        except FrontierError as error:
            logger.warning("Cannot note or check that the crawl's feeds are stored. %s", error)
        finally:
            self._closed.set()
            await self._store.close()

    async def _of_others(self) -> dict[str, str]:
        notes = {name.removeprefix(_PREFIX): text for name, text in (await self._store.notes(_PREFIX)).items()}
        return {worker: names for worker, names in notes.items() if names and worker != self._store.worker}

    def _idle(self) -> None:
        """The crawl runs to its end. Raising here is Scrapy's way to give it another reason than "finished"."""
        if self._is_lost:
            raise CloseSpider(STORAGE_ERROR)

    async def _is_complete(self) -> bool:
        await self._closed.wait()
        return not self._is_lost
