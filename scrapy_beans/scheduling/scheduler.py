"""The scheduler that Scrapy's engine calls."""

import asyncio
import logging
from typing import Self

from scrapy import Request, Spider
from scrapy import signals as scrapy_signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_beans import signals
from scrapy_beans.config import Config
from scrapy_beans.engine.gate import Gate, Room
from scrapy_beans.engine.view import EngineView
from scrapy_beans.scheduling.flights import Flights
from scrapy_beans.scheduling.lineage import Lineage
from scrapy_beans.scheduling.pump import Pump
from scrapy_beans.scheduling.starts import StartsMiddleware, StartValve
from scrapy_beans.scheduling.store import Reply
from scrapy_beans.scheduling.stores import build_store

logger = logging.getLogger(__name__)


class Scheduler(BaseScheduler):
    """Finishes what each start leads to before it opens more.

    It leases from the store only what can be downloaded at once, so the store's order is the crawl's order.
    Only the store knows a duplicate, so `enqueue_request` accepts all, and `request_dropped` is sent later.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        config = Config.from_settings(crawler.settings)
        self._crawler = crawler
        self._view = EngineView(crawler)
        self._gate = Gate.of(crawler)
        self._flights = Flights(self._view, self._gate)
        self._lineage = Lineage(crawler, self._view)
        self._store = build_store(crawler, config)
        self._pump = Pump(self._store, self._prepare, self._deliver)
        self._pumping: asyncio.Task[None] | None = None
        self._state = Reply()
        self._departures = 0
        self._valve = StartValve(self._pump)
        if middleware := crawler.get_spider_middleware(StartsMiddleware):
            middleware.valve = self._valve

    def open(self, spider: Spider) -> Deferred[None]:
        return deferred_from_coro(self._open())

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    def __len__(self) -> int:
        return self._state.starts + self._state.queued + len(self._pump.changes.added)

    def has_pending_requests(self) -> bool:
        self._sweep()
        if self._pump.changes:
            self._pump.poke()
        return self._pump.busy or bool(self._flights) or not self._state.finished

    def enqueue_request(self, request: Request) -> bool:
        parent = self._flights.current()
        if parent is None:
            entry = self._lineage.start(request)
            self._valve.count_start()
        elif self._view.scraping(parent.request) or self._view.downloading(parent.request):
            entry = self._lineage.link(request, parent)
        elif successor := self._lineage.successor(request, parent):
            entry = successor
        else:
            self._flights.replace(parent, request)
            return True
        self._pump.changes.added.append(entry)
        self._crawler.stats.inc_value("scheduler/enqueued")
        return True

    def next_request(self) -> Request | None:
        self._sweep()
        request = self._flights.hand_out()
        if request is not None:
            self._crawler.stats.inc_value("scheduler/dequeued")
        elif self._pump.changes or (self._state.queued and self._departures != self._gate.departures):
            self._pump.poke()
        return request

    async def _open(self) -> None:
        await self._store.open()
        self._pumping = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            await self._pump.run()
        except Exception:
            logger.exception("The frontier failed, so the crawl cannot go on.", extra={"spider": self._crawler.spider})
            # Not awaited: closing the spider waits for this task.
            self._closing = asyncio.create_task(self._crawler.engine.close_spider_async(reason="beans_frontier_error"))

    async def _close(self) -> None:
        if self._pumping is not None:
            self._pump.stop()
            await self._pumping
            await self._store.close()

    def _sweep(self) -> None:
        self._pump.changes.done.extend(map(self._lineage.done, self._flights.sweep()))

    def _prepare(self) -> Room:
        self._sweep()
        self._departures = self._gate.departures
        return self._flights.room()

    def _deliver(self, reply: Reply) -> None:
        self._state = reply
        self._flights.receive(reply.leases)
        self._valve.report(waiting=reply.starts)
        self._announce(reply)
        if reply.leases or reply.finished:
            self._view.wake()

    def _announce(self, reply: Reply) -> None:
        stats, send, spider = self._crawler.stats, self._crawler.signals.send_catch_log, self._crawler.spider
        for name, amount in (
            ("beans/lanes/opened", reply.opened),
            ("beans/lanes/closed", len(reply.closed)),
            ("beans/revisit/skipped", reply.skipped),
            ("dupefilter/filtered", len(reply.duplicates)),
            ("scheduler/enqueued", -len(reply.duplicates) - reply.skipped),
        ):
            if amount:
                stats.inc_value(name, amount)
        for entry in reply.duplicates:
            send(scrapy_signals.request_dropped, request=entry.request, spider=spider)
        for url in reply.closed:
            send(signals.lane_closed, url=url, spider=spider)
