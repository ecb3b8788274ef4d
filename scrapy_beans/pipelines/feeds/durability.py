"""Keeps feeds in step with a frontier that outlives the process."""

import asyncio
import logging
from functools import partial
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from scrapy_beans.config import Config
from scrapy_beans.engine.failures import Failures
from scrapy_beans.engine.outputs import Opening, Outputs
from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.pipelines.feeds.batch import Batch, Ledger, sync
from scrapy_beans.pipelines.feeds.destination import Destination
from scrapy_beans.pipelines.feeds.record_file import RecordFile
from scrapy_beans.pipelines.feeds.stock import StockFeed

logger = logging.getLogger(__name__)


class DurableFeeds:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        if Config.from_settings(settings).frontier == "memory" or not (settings["FEEDS"] or settings["FEED_URI"]):
            raise NotConfigured
        feeds = cls(crawler)
        Outputs.of(crawler).append(feeds)
        return feeds

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._ledger = Ledger()
        self._unchecked: list[Destination] = []

    def prepare(self, opening: Opening) -> None:
        feeds = StockFeed.all(self._crawler)
        if opening is Opening.LATE:
            for feed in feeds:
                feed.turn_off()
            return
        resumed = opening is Opening.RESUMED
        self._unchecked = [Destination(feed) for feed in feeds]
        if resumed:
            for destination in self._unchecked:
                destination.refuse_overwriting()
        for destination in self._unchecked:
            self._take_over(destination, resumed)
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
        destination.feed.watch(partial(Batch, destination, self._ledger, resumed=resumed, stale=stale))

    def _item_scraped(self, item: Any, response: Any) -> None:
        while self._unchecked:
            destination = self._unchecked.pop()
            if not destination.feed.is_open():
                self._ledger.fault = f"Scrapy could not open the feed {destination.name}, as it logged at the start"
        reason = self._ledger.rejected.pop(id(item), None)
        request = getattr(response, "request", None)
        if reason is not None and request is not None:
            Failures.of(self._crawler).note(request, reason)
