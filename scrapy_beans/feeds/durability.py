"""Fails a crawl whose feeds lack an item, and keeps them in step with a frontier that outlives the process."""

import asyncio
import logging
from functools import partial
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, NotConfigured

from scrapy_beans.config import Config
from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.feeds.batch import Batch, DocumentBatch, DurableBatch, PendingItems, sync
from scrapy_beans.feeds.destination import Destination
from scrapy_beans.feeds.record_file import RecordFile
from scrapy_beans.feeds.table import WholeFileExporter
from scrapy_beans.feeds.whole_file import WholeFileBatch, refuse_unsafe_feeds
from scrapy_beans.runtime.feed_exporter import FeedAdapter, has_failed_batch
from scrapy_beans.runtime.outputs import FEED_ERROR, FEED_REJECTED, STORAGE_ERROR, Opening
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

_BAD_ENDINGS = ("beans_", "start_error", "shutdown", "closespider_errorcount", "memusage_exceeded")


def _new_batch(feed: FeedAdapter, pending: PendingItems) -> Batch:
    if issubclass(feed.exporter_class, WholeFileExporter):
        return WholeFileBatch(feed, pending)
    return (DocumentBatch if feed.is_document else Batch)(feed.name, pending)


class DurableFeeds:
    """The extension. With a durable frontier it is also an `Output`, whose `prepare` the scheduler calls."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not (crawler.settings["FEEDS"] or crawler.settings["FEED_URI"]):
            raise NotConfigured
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._state = CrawlState.of(crawler)
        self._pending = PendingItems(unsaved=self._state.outputs.unsaved)
        self._is_durable = False
        self._unchecked: list[FeedAdapter] = []
        self._stored = asyncio.Event()
        config = Config.from_settings(crawler.settings)
        refuse_unsafe_feeds(crawler, config)
        if config.is_durable:
            self._state.outputs.append(self)
        self._state.outputs.closings.append(self._are_complete)
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._closed, signals.spider_closed)
        crawler.signals.connect(self._batch_stored, signals.feed_slot_closed)
        crawler.signals.connect(self._all_stored, signals.feed_exporter_closed)

    def prepare(self, opening: Opening) -> None:
        self._is_durable = True
        feeds = FeedAdapter.all(self._crawler)
        if opening is Opening.LATE:
            for feed in feeds:
                feed.turn_off()
            return
        resumed = opening is Opening.RESUMED
        destinations = [Destination(feed) for feed in feeds]
        for destination in destinations:
            destination.refuse_unsafe_file()
            if resumed:
                destination.refuse_overwriting()
        for destination in destinations:
            self._make_durable(destination, resumed)
        self._check_items(feeds)

    def _opened(self) -> None:
        if not self._is_durable:
            feeds = FeedAdapter.all(self._crawler)
            for feed in feeds:
                feed.write_through(partial(_new_batch, feed, self._pending))
            self._check_items(feeds)

    def _check_items(self, feeds: list[FeedAdapter]) -> None:
        self._unchecked = feeds
        # Connected only now, so that it runs after the handler of Scrapy's feeds.
        self._crawler.signals.connect(self._item_scraped, signals.item_scraped)

    async def flush(self) -> None:
        pending = self._pending
        if pending.unsynced:
            descriptors, folders = list(pending.unsynced.values()), pending.folders
            pending.unsynced, pending.folders = {}, set()
            try:
                await asyncio.to_thread(sync, descriptors, folders)
            except OSError as error:
                # A second fsync would succeed, though the system has dropped the data.
                pending.fault = pending.fault or f"Cannot save a feed to its disk: {error}"
        if pending.fault:
            raise BeansError(f"{pending.fault}. Put that right and run the crawl again: it resumes with no item lost.")

    def _make_durable(self, destination: Destination, resumed: bool) -> None:
        stale: list[str] | None = []
        if destination.layout is None:
            logger.warning(
                "The feed %s is not safe in a crawl that can resume: %s. Use a local JSON Lines or CSV file, as in "
                "-o items.jsonl, and convert or upload it afterwards.",
                destination.name,
                destination.risk,
            )
        elif destination.overwrites and not resumed:
            stale = destination.files()
        else:
            for path in destination.files(of_any_time=resumed) or ():
                try:
                    with RecordFile(path, destination.layout, resumed=resumed) as file:
                        file.repair()
                except OSError as error:
                    if path in (destination.files() or ()):
                        raise SettingsError(f"Cannot append to the feed {path}: {error}.") from error
                    logger.warning("Cannot check %s, an earlier run's feed, for a torn record: %s.", path, error)
        destination.feed.write_through(partial(DurableBatch, destination, self._pending, resumed=resumed, stale=stale))

    def _item_scraped(self, item: Any, response: Any) -> None:
        while self._unchecked:
            feed = self._unchecked.pop()
            if not feed.is_open():
                self._pending.fault = f"Scrapy could not open the feed {feed.name}, as it logged at the start"
        if (reason := self._pending.rejected.pop(id(item), None)) is not None:
            self._crawler.stats.inc_value("beans/feeds/rejected")
            self._state.fail(FEED_REJECTED, "a feed could not hold every item")
            self._state.failures.note(getattr(response, "request", None), reason)
        # A durable frontier stops the crawl itself, when `flush` raises.
        if not self._is_durable:
            self._stop_if_faulty()

    def _batch_stored(self, slot: Any) -> None:
        if has_failed_batch(self._state.stats):
            self._pending.fault = self._pending.fault or "Scrapy failed to close or upload a feed"
        else:
            self._pending.unsaved.pop(slot.storage, None)
        self._stop_if_faulty()

    def _stop_if_faulty(self) -> None:
        if (fault := self._pending.fault) and FEED_ERROR not in self._state.errors:
            self._crawler.stats.set_value("beans/feeds/fault", fault)
            logger.error("%s. The feed lacks items, so the run has failed.", fault)
            self._state.fail(FEED_ERROR, f"a feed could not be stored ({fault.rstrip('.')})")
            self._state.stop(STORAGE_ERROR)

    def _idle(self) -> None:
        if self._pending.fault:
            raise CloseSpider(STORAGE_ERROR)
        if FEED_REJECTED in self._state.errors:
            raise CloseSpider(FEED_REJECTED)

    def _closed(self, reason: str) -> None:
        """Keep a run that failed from storing an empty feed, or a part of a whole-file feed, over a good one.

        This is in time, because Scrapy stores its feeds in tasks that begin after this signal's handlers were called.
        """
        has_failed = reason.startswith(_BAD_ENDINGS) or self._state.starts_raised or bool(self._state.errors)
        # A run that reached a limit gets its verdict from another handler of this signal.
        self._pending.is_cut_short = lambda: has_failed or self._state.is_broken
        if has_failed or not self._state.start_barrier.is_set():
            for feed in FeedAdapter.all(self._crawler):
                feed.keep_if_empty()

    def _all_stored(self) -> None:
        self._stored.set()
        self._stop_if_faulty()

    async def _are_complete(self) -> bool:
        if FeedAdapter.all(self._crawler):
            await self._stored.wait()
        return not (self._pending.fault or FEED_REJECTED in self._state.errors)
