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
from scrapy_beans.feeds.stock import StockFeed
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

FAULT = "beans_storage_error"
REJECTED = "beans_feed_rejected"
_STARTS_RAISED = "beans/starts/raised"


class DurableFeeds:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not (crawler.settings["FEEDS"] or crawler.settings["FEED_URI"]):
            raise NotConfigured
        feeds = cls(crawler)
        if Config.from_settings(crawler.settings).is_durable:
            CrawlState.of(crawler).outputs.append(feeds)
        CrawlState.of(crawler).outputs.closings.append(feeds._are_complete)
        return feeds

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._ledger = PendingItems(unsaved=CrawlState.of(crawler).outputs.unsaved)
        self._is_durable = False
        self._unchecked: list[StockFeed] = []
        self._stored = asyncio.Event()
        self._closing: asyncio.Task[None] | None = None
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._closed, signals.spider_closed)
        crawler.signals.connect(self._batch_stored, signals.feed_slot_closed)
        crawler.signals.connect(self._all_stored, signals.feed_exporter_closed)

    def prepare(self, opening: Opening) -> None:
        self._is_durable = True
        feeds = StockFeed.all(self._crawler)
        if opening is Opening.LATE:
            for feed in feeds:
                feed.turn_off()
            return
        resumed = opening is Opening.RESUMED
        destinations = [Destination(feed) for feed in feeds]
        for destination in destinations:
            destination.refuse_spoiling()
            if resumed:
                destination.refuse_overwriting()
        for destination in destinations:
            self._take_over(destination, resumed)
        self._check_items(feeds)

    def _opened(self) -> None:
        if not self._is_durable:
            feeds = StockFeed.all(self._crawler)
            for feed in feeds:
                feed.watch(partial(DocumentBatch if feed.is_document else Batch, feed.name, self._ledger))
            self._check_items(feeds)

    def _check_items(self, feeds: list[StockFeed]) -> None:
        self._unchecked = feeds
        # Connected only now, so that it runs after the handler of Scrapy's feeds.
        self._crawler.signals.connect(self._item_scraped, signals.item_scraped)

    async def flush(self) -> None:
        ledger = self._ledger
        if ledger.unsynced:
            descriptors, folders = list(ledger.unsynced.values()), ledger.folders
            ledger.unsynced, ledger.folders = {}, set()
            try:
                await asyncio.to_thread(sync, descriptors, folders)
            except OSError as error:
                # A second fsync would succeed, though the system has dropped the data.
                ledger.fault = ledger.fault or f"Cannot save a feed to its disk: {error}"
        if ledger.fault:
            raise BeansError(f"{ledger.fault}. Put that right and run the crawl again: it resumes with no item lost.")

    def _take_over(self, destination: Destination, resumed: bool) -> None:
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
                        file.mend()
                except OSError as error:
                    if path in (destination.files() or ()):
                        raise SettingsError(f"Cannot append to the feed {path}: {error}.") from error
                    logger.warning("Cannot check %s, an earlier run's feed, for a torn record: %s.", path, error)
        destination.feed.watch(partial(DurableBatch, destination, self._ledger, resumed=resumed, stale=stale))

    def _item_scraped(self, item: Any, response: Any) -> None:
        while self._unchecked:
            feed = self._unchecked.pop()
            if not feed.is_open():
                self._ledger.fault = f"Scrapy could not open the feed {feed.name}, as it logged at the start"
        if (reason := self._ledger.rejected.pop(id(item), None)) is not None:
            self._crawler.stats.inc_value("beans/feeds/rejected")
            CrawlState.of(self._crawler).failures.note(getattr(response, "request", None), reason)
        # A durable frontier stops the crawl itself, when `flush` raises.
        if self._ledger.fault and not self._is_durable:
            self._stop_crawl()

    def _batch_stored(self, slot: Any) -> None:
        """Scrapy tells of a failed upload only in its log and its stats."""
        if any(name.startswith("feedexport/failed_count/") for name in CrawlState.of(self._crawler).stats):
            self._ledger.fault = self._ledger.fault or "Scrapy failed to close or upload a feed"
        else:
            self._ledger.unsaved.pop(slot.storage, None)
        if self._ledger.fault:
            self._stop_crawl()

    def _stop_crawl(self) -> None:
        if self._crawler.stats.get_value("beans/feeds/fault") is None:
            self._crawler.stats.set_value("beans/feeds/fault", self._ledger.fault)
            logger.error("%s. The feed lacks items, so the run has failed.", self._ledger.fault)
            if not EngineAdapter(self._crawler).closing:
                CrawlState.of(self._crawler).stop(FAULT)

    def _idle(self) -> None:
        if self._ledger.fault:
            raise CloseSpider(FAULT)
        if self._crawler.stats.get_value("beans/feeds/rejected"):
            raise CloseSpider(REJECTED)

    def _closed(self, reason: str) -> None:
        """Scrapy stores its feeds in tasks, which begin only after every handler of this signal has."""
        failed = reason.startswith("beans_") or reason == "start_error" or self._crawler.stats.get_value(_STARTS_RAISED)
        if failed or reason == "shutdown" or not CrawlState.of(self._crawler).start_barrier.is_set():
            for feed in StockFeed.all(self._crawler):
                feed.keep_if_empty()

    def _all_stored(self) -> None:
        self._stored.set()
        if self._ledger.fault:
            self._stop_crawl()

    async def _are_complete(self) -> bool:
        if StockFeed.all(self._crawler):
            await self._stored.wait()
        return not (self._ledger.fault or self._crawler.stats.get_value("beans/feeds/rejected"))
