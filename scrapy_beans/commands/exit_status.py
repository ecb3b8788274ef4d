"""How a crawl ended, as an exit status."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from types import FrameType

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter
from scrapy.utils.asyncio import call_later
from twisted.internet.defer import Deferred

from scrapy_beans.errors import BeansError
from scrapy_beans.monitoring.ending import FEED_NOT_STORED, fault_of
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.feed_exporter import stored_batches
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.starts import StartsMiddleware

BROKEN = 3
SIGNALLED = 128


class ExitStatus:
    """Watches a crawl, to tell afterwards how it ended. Make it before the crawl starts."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._state = CrawlState.of(crawler)
        self._reason = ""
        self._error: BaseException | None = None
        self._signal: int | None = None
        crawler.signals.connect(self._watch_stats, signals.spider_opened)
        crawler.signals.connect(self._watch_starts, signals.spider_opened)
        crawler.signals.connect(self._require_feeds, signals.engine_started)
        crawler.signals.connect(self._note_reason, signals.spider_closed)

    def watch(self, crawl: Awaitable[None]) -> None:
        if isinstance(crawl, Deferred):
            crawl.addErrback(lambda failure: self._fail(failure.value))
        elif isinstance(crawl, asyncio.Future):
            crawl.add_done_callback(lambda task: self._fail(None if task.cancelled() else task.exception()))
        if self._error is None:
            # Scrapy installs its handlers as the loop starts.
            call_later(0, self._listen_for_signals)

    def status(self) -> int:
        """Raises what kept the crawl from starting, or a `BeansError` for the fault that it ended in."""
        if self._error:
            raise self._error
        fault = fault_of(self._crawler, self._reason)
        if not fault and (self._state.is_broken or self._reason == "beans_broken"):
            return BROKEN
        if fault := fault or self._silent_fault():
            raise BeansError(f"{fault}{'' if fault.endswith('?') else '.'} The log has the details.")
        return SIGNALLED + self._signal if self._signal else 0

    def _silent_fault(self) -> str:
        """A fault that no component has reported."""
        if self._signal:
            return ""
        if not self._reason:
            return "the crawl stopped without closing its spider"
        return FEED_NOT_STORED if self._lacks_a_feed() else ""

    def _lacks_a_feed(self) -> bool:
        """Scrapy counts no failure for a feed that it could not even open."""
        exporter = self._crawler.get_extension(FeedExporter)
        feeds = exporter.feeds.values() if exporter else ()
        return stored_batches(self._state.stats) < sum(bool(options["store_empty"]) for options in feeds)

    def _note_reason(self, reason: str) -> None:
        self._reason = reason

    def _fail(self, error: BaseException | None) -> None:
        self._error = error

    def _require_feeds(self) -> None:
        """Stop if Scrapy has disabled the feeds. Scrapy 2.16 would only log a `CloseSpider` from `spider_opened`."""
        if self._crawler.settings.getdict("FEEDS") and self._crawler.get_extension(FeedExporter) is None:
            self._state.stop("beans_feed_disabled")

    def _watch_stats(self) -> None:
        """Begin to copy the stats in which Scrapy reports on its feeds. Without the add-on, nothing else does."""
        _ = self._state.stats

    def _watch_starts(self) -> None:
        """A spider without the add-on has nothing that notes an error in its starts."""
        if self._crawler.get_spider_middleware(StartsMiddleware) is None:
            EngineAdapter(self._crawler).wrap_starts(StartsMiddleware(self._crawler).process_start)

    def _listen_for_signals(self) -> None:
        for number in signal.Signals:
            if number.name in ("SIGINT", "SIGTERM", "SIGBREAK") and callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(self._note_signal, handler))

    def _note_signal(self, handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        self._signal = number
        handler(number, frame)
