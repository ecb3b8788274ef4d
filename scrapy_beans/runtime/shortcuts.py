"""Work that Scrapy does for every page, done for less. `tests/runtime/test_shortcuts.py` is the contract.

No shortcut outlives its crawl, and each gives way to a class that the project has chosen. The add-on imports
this module only on the versions of Scrapy that it has been compared with.
"""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.scraper import Scraper
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.logformatter import LogFormatter, LogFormatterResult
from scrapy.settings import SETTINGS_PRIORITIES
from scrapy.signalmanager import SignalManager
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.defer import aiter_errback
from twisted.python.failure import Failure

from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.middleware_chains import await_only_awaitables, join_request_filters
from scrapy_beans.runtime.receivers import QuickSignalManager
from scrapy_beans.runtime.stats import QuickStatsCollector

# The event loop gets a turn after this many requests and items of one callback.
OUTPUTS_PER_TURN = 16
# Some versions of Python begin with a few hundred frozen objects.
_FROZEN_BY_PYTHON = 2000

_ENGINE_LOG = logging.getLogger("scrapy.core.engine")
_SCRAPER_LOG = logging.getLogger("scrapy.core.scraper")


def install(crawler: Crawler) -> None:
    settings = crawler.settings
    if type(crawler.signals) is SignalManager:
        # Receivers are kept by sender, so those that are connected stay so.
        crawler.signals = QuickSignalManager(crawler.signals.sender)
    for name, ours in (("STATS_CLASS", QuickStatsCollector), ("LOG_FORMATTER", QuickLogFormatter)):
        if settings.getpriority(name) == SETTINGS_PRIORITIES["default"]:
            settings.set(name, f"{ours.__module__}.{ours.__name__}", "default")
    add_component(settings, "EXTENSIONS", EngineShortcuts, 0)


class QuickLogFormatter(LogFormatter):
    """Scrapy makes a record for each page and item at any `LOG_LEVEL`, and leaves it to the handlers to drop."""

    def crawled(self, request: Request, response: Response, spider: Spider) -> LogFormatterResult | None:  # type: ignore[override]
        return super().crawled(request, response, spider) if _shows_debug(_ENGINE_LOG) else None

    def scraped(self, item: Any, response: Response | Failure | None, spider: Spider) -> LogFormatterResult | None:  # type: ignore[override]
        return super().scraped(item, response, spider) if _shows_debug(_SCRAPER_LOG) else None


def _shows_debug(logger: logging.Logger | None) -> bool:
    while logger:
        if logger.filters:
            # A filter may raise a record's level.
            return True
        for handler in logger.handlers:
            if handler.level <= logging.DEBUG and type(handler) is not logging.NullHandler:
                return True
        logger = logger.parent
    return False


class EngineShortcuts:
    """The extension for the shortcuts that need an engine."""

    _is_first_crawl = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._has_frozen = False
        crawler.signals.connect(self._take_over, signals.spider_opened)
        crawler.signals.connect(self._freeze, signals.engine_started)
        crawler.signals.connect(self._thaw, signals.engine_stopped)

    def _take_over(self) -> None:
        scraper, downloader = self._crawler.engine.scraper, self._crawler.engine.downloader
        if type(scraper) is Scraper:
            vars(scraper).setdefault("handle_spider_output_async", partial(_consume, scraper))
            join_request_filters(scraper.spidermw)
        if type(downloader) is Downloader and type(downloader.middleware) is DownloaderMiddlewareManager:
            await_only_awaitables(downloader.middleware)

    def _freeze(self) -> None:
        """Keep the garbage collector from searching the imported modules again and again while the crawl runs.

        Objects that are made from now on are collected as usual. What someone else has frozen is theirs to thaw.
        """
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            if not EngineShortcuts._is_first_crawl:
                # Or the garbage of crawls that follow each other would never be collected.
                gc.collect()
            EngineShortcuts._is_first_crawl = False
            gc.freeze()
            self._has_frozen = True

    def _thaw(self) -> None:
        if self._has_frozen:
            gc.unfreeze()
            self._has_frozen = False


async def _consume(
    scraper: Scraper, result: Iterable[Any] | AsyncIterator[Any], request: Request, response: Response | Failure
) -> None:
    """Return once every request of a callback is scheduled, and every item has left the pipelines.

    Each item gets a task, up to `CONCURRENT_ITEMS` at once. Scrapy starts that many for every response.
    """
    places = asyncio.Semaphore(max(scraper.concurrent_items, 1))
    running: set[asyncio.Task[None]] = set()

    def report_error() -> None:
        scraper.handle_spider_error(Failure(), request, response)  # type: ignore[no-untyped-call]

    async def process(item: object) -> None:
        try:
            await scraper.start_itemproc_async(item, response=response)
        except Exception:
            report_error()
        finally:
            places.release()
            running.discard(asyncio.current_task())

    count = 0
    outputs = result if isinstance(result, AsyncIterator) else as_async_generator(result)
    async for output in aiter_errback(outputs, scraper.handle_spider_error, request, response):
        if isinstance(output, Request):
            try:
                scraper.crawler.engine.crawl(output)
            except Exception:
                report_error()
        elif output is not None:
            await places.acquire()
            running.add(asyncio.create_task(process(output)))
        count += 1
        if count % OUTPUTS_PER_TURN == 0:
            await asyncio.sleep(0)
    if running:
        await asyncio.wait(running)
