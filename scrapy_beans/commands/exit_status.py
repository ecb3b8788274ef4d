"""How a crawl ended, as an exit status."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from types import FrameType
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter
from scrapy.utils.asyncio import call_later
from twisted.internet.defer import Deferred

from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.starts import RAISED, StartsMiddleware

BROKEN = 3
SIGNALLED = 128

_BAD_STARTS = "the spider's starts could not all be read"
_FAULTS = {
    "beans_storage_error": "the frontier or an output could not be written",
    "beans_feed_disabled": "Scrapy disabled the feeds, so no item could be saved",
    "beans_feed_rejected": "a feed could not hold every item",
    "beans_login_failed": "the login failed",
    "beans_sink_rejected": "a sink rejected most of a bean's items",
    "beans_no_proxy": "no proxy was healthy for BEANS_PROXY_WAIT seconds",
    "closespider_errorcount": "the crawl reached CLOSESPIDER_ERRORCOUNT",
    "memusage_exceeded": "the crawl went over MEMUSAGE_LIMIT_MB",
    "start_error": _BAD_STARTS,
}


class ExitStatus:
    """Make it before the crawl starts."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._error: BaseException | None = None
        self._signal: int | None = None
        crawler.signals.connect(self._watch_stats, signals.spider_opened)
        crawler.signals.connect(self._watch_starts, signals.spider_opened)
        crawler.signals.connect(self._require_feeds, signals.engine_started)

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
        stats = CrawlState.of(self._crawler).stats if self._crawler.spider else {}
        fault = self._feed_fault(stats)
        if not fault and (stats.get("beans/verdict") == "broken" or stats.get("finish_reason") == "beans_broken"):
            return BROKEN
        if fault := fault or self._fault(stats):
            raise BeansError(f"{fault}. The log has the details.")
        return SIGNALLED + self._signal if self._signal else 0

    def _feed_fault(self, stats: dict[str, Any]) -> str | None:
        """It comes before the verdict, which is about the site."""
        if "beans/feeds/fault" in stats:
            return f"a feed could not be stored ({stats['beans/feeds/fault'].rstrip('.')})"
        if any(name.startswith("feedexport/failed_count/") for name in stats):
            return "a feed could not be stored"
        return _FAULTS["beans_feed_rejected"] if "beans/feeds/rejected" in stats else None

    def _fault(self, stats: dict[str, Any]) -> str | None:
        reason = str(stats.get("finish_reason", ""))
        if "beans/frontier/fault" in stats:
            return f"{_FAULTS['beans_storage_error']} ({stats['beans/frontier/fault'].rstrip('.')})"
        if "beans/sinks/fault" in stats:
            return f"a sink could not be written ({stats['beans/sinks/fault'].rstrip('.')})"
        if reason in _FAULTS or reason.startswith("beans_"):
            return _FAULTS.get(reason, f"the crawl ended with {reason}")
        if "beans/sinks/mostly_rejected" in stats:
            return f"{_FAULTS['beans_sink_rejected']} ({stats['beans/sinks/mostly_rejected']})"
        if RAISED in stats:
            return _BAD_STARTS
        if self._lacks_a_feed(stats):
            return "a feed could not be stored"
        if not reason and not self._signal:
            return "the crawl stopped without closing its spider"
        return None

    def _lacks_a_feed(self, stats: dict[str, Any]) -> bool:
        """Scrapy counts no failure for a feed that it could not even open."""
        exporter = self._crawler.get_extension(FeedExporter) if "finish_reason" in stats else None
        if exporter is None or self._signal:
            return False
        stored = sum(count for name, count in stats.items() if name.startswith("feedexport/success_count/"))
        return bool(stored < sum(bool(options["store_empty"]) for options in exporter.feeds.values()))

    def _fail(self, error: BaseException | None) -> None:
        self._error = error

    async def _require_feeds(self) -> None:
        """Not by `CloseSpider` at `spider_opened`, which Scrapy 2.16 only logs."""
        if self._crawler.settings.getdict("FEEDS") and self._crawler.get_extension(FeedExporter) is None:
            await self._crawler.engine.close_spider_async(reason="beans_feed_disabled")

    def _watch_stats(self) -> None:
        """Without the add-on, nothing else has begun to copy them."""
        _ = CrawlState.of(self._crawler).stats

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
