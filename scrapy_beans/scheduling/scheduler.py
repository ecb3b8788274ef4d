"""The scheduler that Scrapy's engine calls."""

import logging
import math
import time
from typing import Self

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_beans import meta
from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError, SettingsError
from scrapy_beans.frontier import build_store
from scrapy_beans.frontier.store import Entry, Lease, StoreReply
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.requests import host_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.acknowledging import Endings
from scrapy_beans.scheduling.claims import Claims
from scrapy_beans.scheduling.cookies import StoredCookiesMiddleware
from scrapy_beans.scheduling.depth import Depths
from scrapy_beans.scheduling.duplicates import DuplicateRedirects, Duplicates
from scrapy_beans.scheduling.entries import EntryFactory
from scrapy_beans.scheduling.in_flight import InFlightRequest, InFlightRequests
from scrapy_beans.scheduling.serializer import RequestSerializer
from scrapy_beans.scheduling.session import StoreSession
from scrapy_beans.scheduling.starts import StartsMiddleware, StartThrottle, pushed_requests, starts_digest
from scrapy_beans.scheduling.store_sync import announce_reply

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
        assert crawler.spider is not None
        self._crawler, self._spider = crawler, crawler.spider
        self._config = Config.from_settings(crawler.settings)
        self._view = EngineAdapter(crawler)
        self._gate = CrawlState.of(crawler).limiter
        self._flights = InFlightRequests(self._view, self._gate)
        self.store = build_store(self._config.frontier, crawler.settings, self._spider)
        self.state = StoreReply()
        self._packer = RequestSerializer(self._spider, durable=self.store.durable)
        self._lineage = EntryFactory(crawler, self._view, self._packer)
        self._endings = Endings(crawler, self._packer, self._lineage.first_key, loop=self._config.loop)
        self._shift = StoreSession(crawler, self.store, self._prepare, self._deliver)
        self._pump = self._shift.pump
        self._redirects = DuplicateRedirects(
            crawler, self.store, self._pump, self._flights, self._lineage, self._endings.done
        )
        depths = Depths(crawler.settings.getint("DEPTH_LIMIT"), self.store, self._lineage, loop=self._config.loop)
        self._duplicates = Duplicates(self._pump, self._redirects, depths, loop=self._config.loop)
        self._journal = CrawlState.of(crawler).journal
        self._journal.read = self.store.notes
        self._journal.claim = Claims(self.store, self._flights, self._lineage, self._view, self._shift.fail).claim
        cookies = crawler.get_downloader_middleware(StoredCookiesMiddleware)
        self._cookies = cookies if cookies and cookies.connect() else None
        self._departures = 0
        self._max_idle_time = _max_idle_time(self._spider) if self._config.wait_for_starts else 0
        self._last_active = time.monotonic()
        self._start_hosts: set[str] = set()
        # A loop, and other workers, would wait for ever for the end of starts that broke off.
        is_alone = not self._config.is_shared and not self._config.loop
        self._valve = StartThrottle(self._pump, resumes_after_error=is_alone)
        if middleware := crawler.get_spider_middleware(StartsMiddleware):
            middleware.valve = self._valve

    def open(self, spider: Spider) -> Deferred[None]:
        return deferred_from_coro(self._open())

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    def __len__(self) -> int:
        return self.state.starts + self.state.queued + len(self._pump.changes.added)

    def has_pending_requests(self) -> bool:
        self._sweep()
        if self._pump.changes:
            self._pump.poke()
        unfinished = (
            self._flights
            or self._duplicates.undecided
            or self._redirects.unsettled
            or self._valve.reading
            or not self.state.finished
        )
        if unfinished:
            self._last_active = time.monotonic()
        return self._shift.busy or bool(unfinished) or time.monotonic() - self._last_active < self._max_idle_time

    def enqueue_request(self, request: Request) -> bool:
        parent = self._flights.current()
        if parent:
            self._watch_cookies(parent)
        try:
            entry = self._place(request, parent)
        except FrontierError as error:
            self._crawler.stats.inc_value("beans/frontier/unstorable")
            if parent is None:
                self._shift.fail(error)
            else:
                logger.error("%s", error, extra={"spider": self._spider})
                CrawlState.of(self._crawler).failures.note(parent.request, str(error))
            return False
        if entry is not None:
            self._pump.changes.added.append(entry)
            self._duplicates.watch(entry, parent)
            self._crawler.stats.inc_value("scheduler/enqueued")
        if self.store.durable and "is_start_request" in request.meta:
            self._share_host(host_of(request))
        return True

    def next_request(self) -> Request | None:
        self._sweep()
        request = self._flights.hand_out()
        if request is not None:
            self._crawler.stats.inc_value("scheduler/dequeued")
        elif self._pump.changes or (self.state.queued and self._departures != self._gate.departures):
            self._pump.poke()
        return request

    async def retry_failures(self) -> int:
        if count := await self.store.retry_failures():
            # Until the next reply, the crawl might think that it has nothing left.
            self.state.finished = False
            self._pump.poke()
        return count

    async def _open(self) -> None:
        if self._config.is_shared:
            self.store.starts_digest = starts_digest(self._spider)
        opening = await self._shift.begin()
        self._valve.is_late = opening is Opening.LATE
        if self._valve.is_late:
            return
        if self._config.loop:
            await self._redirects.load_results()
        self._shift.run(self._duplicates.run(self._go_on))
        if self.store.durable and self._lineage.keeps_starts_apart:
            # A crawl that was begun with no such claim gave its starts the keys of links.
            apart = opening is Opening.FRESH
            agreed = await self.store.claim(b"start keys", b"apart" if apart else b"shared")
            self._lineage.keeps_starts_apart = apart == agreed

    async def _close(self) -> None:
        await self._duplicates.finish()
        self._sweep()
        await self._shift.end(is_finished=self.state.finished and not self._valve.is_late)

    def _go_on(self) -> None:
        self._sweep()
        if self._pump.changes:
            self._pump.poke()
        self._view.wake()

    def _place(self, request: Request, parent: InFlightRequest | None) -> Entry | None:
        """The request's entry, or `None` if it goes on under its parent's lease."""
        if parent is None:
            self._valve.count_start()
            return self._lineage.start(request)
        if self._view.scraping(parent.request) or self._view.downloading(parent.request):
            return self._lineage.link(request, parent)
        entry = self._lineage.successor(request, parent)
        if entry is None:
            self._flights.replace(parent, request)
        parent.has_successor = True
        return entry

    def _share_host(self, host: str) -> None:
        if host not in self._start_hosts:
            self._start_hosts.add(host)
            self._pump.changes.hosts.append(host)

    def _sweep(self) -> None:
        if over := self._flights.sweep():
            self._last_active = time.monotonic()
            for flight in over:
                self._watch_cookies(flight)
                if not flight.interrupted:
                    self._redirects.page_ended(flight)
            self._shift.acknowledger.add([self._endings.done(flight) for flight in over if not flight.interrupted])

    def _watch_cookies(self, flight: InFlightRequest) -> None:
        """A callback, or a middleware nearer the engine than ours, may have changed the jar after the response."""
        if self._cookies:
            self._cookies.watch(flight.request)

    def _prepare(self) -> Capacity:
        self._sweep()
        self._departures = self._gate.departures
        self._duplicates.before_exchange()
        if self.store.durable:
            may_be_last = self._view.closing or (bool(self._pump.changes.done) and not self._flights)
            self._pump.changes.notes.update(self._journal.collect(at_once=may_be_last) | self._shift.unsaved.notes())
        if self._cookies:
            self._pump.changes.cookies |= self._cookies.collect()
        if self._view.closing or self._view.paused or not self._view.opened:
            return Capacity(0, 0)
        return self._flights.room(also_held=len(self._redirects.waiting))

    def _deliver(self, reply: StoreReply) -> None:
        self.state = reply
        announce_reply(self._crawler, reply)
        if self._cookies:
            self._cookies.receive(reply, self._pump.changes.cookies)
        for lease in reply.leases:
            self._receive(lease)
        self._duplicates.after_exchange(reply)
        for raw in reply.pushed:
            for request in pushed_requests(self._spider, raw):
                self._crawler.engine.crawl(request)
        if reply.forgot and not self._view.closing:
            self._start_hosts.clear()
            self._shift.run(self._valve.read_again(self._view, self._crawler.engine.crawl))
        self._valve.report(waiting=0 if reply.wants_starts else reply.starts)
        if reply.leases or reply.finished:
            self._view.wake()

    def _receive(self, lease: Lease) -> None:
        try:
            request = self._packer.unpack(lease.payload)
        except FrontierError as error:
            self._pump.changes.done.append(self._endings.unreadable(lease, str(error)))
            return
        if meta.CHECK in request.meta:
            self._redirects.waiting.append(InFlightRequest(lease, request, request, lease.host))
        else:
            self._flights.receive(lease, request)


def _max_idle_time(spider: Spider) -> float:
    """The wait for starts. As in scrapy-redis, the attribute wins over the setting, and 0 is no limit."""
    given = getattr(spider, "max_idle_time", None)
    if given is None:
        given = spider.settings.get("MAX_IDLE_TIME_BEFORE_CLOSE", 0)
    try:
        if (seconds := float(given)) >= 0:
            return seconds or math.inf
    except (TypeError, ValueError):
        pass
    raise SettingsError(f"max_idle_time or MAX_IDLE_TIME_BEFORE_CLOSE must be 0 or more seconds, not {given!r}.")
