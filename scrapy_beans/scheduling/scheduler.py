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
from scrapy_beans.frontier.store import Done, Entry, Lease, StoreReply
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import DrivesOutputs, Opening
from scrapy_beans.runtime.registry import has_rule_files
from scrapy_beans.runtime.requests import host_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.acknowledging import DoneFactory
from scrapy_beans.scheduling.cookies import StoredCookiesMiddleware
from scrapy_beans.scheduling.depth import DepthTracker
from scrapy_beans.scheduling.duplicates import DuplicateRedirects, DuplicateTracker
from scrapy_beans.scheduling.entries import EntryFactory, pages_before
from scrapy_beans.scheduling.in_flight import InFlightRequest, InFlightRequests
from scrapy_beans.scheduling.rereading.admission import Admission
from scrapy_beans.scheduling.rereading.early_round import EarlyRound
from scrapy_beans.scheduling.rereading.rereader import Rereader
from scrapy_beans.scheduling.serializer import RequestSerializer
from scrapy_beans.scheduling.session import StoreSession
from scrapy_beans.scheduling.starts import StartsMiddleware, StartThrottle, pushed_requests, starts_digest
from scrapy_beans.scheduling.store_journal import StoreJournal
from scrapy_beans.scheduling.store_sync import announce_reply

logger = logging.getLogger(__name__)


class Scheduler(BaseScheduler, DrivesOutputs):
    """Finishes what each start leads to before it opens more.

    Scrapy calls a scheduler synchronously, and a store is asynchronous. So `enqueue_request` only adds an entry to
    the changes that `StoreSync` sends in its next exchange, and `next_request` gives out what earlier replies leased.
    A page that Scrapy has finished goes to the `Acknowledger`, which reports it done once its items are safe.

    It leases only what can be downloaded at once, so the store's order is the crawl's order. Only the store can tell
    a duplicate, so `enqueue_request` accepts every request, and `request_dropped` is sent later.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        self._crawler, self._spider = crawler, crawler.spider
        self._config = Config.from_settings(crawler.settings)
        self._engine = EngineAdapter(crawler)
        self._limiter = CrawlState.of(crawler).limiter
        self._in_flight = InFlightRequests(self._engine, self._limiter)
        self.store = build_store(crawler.settings, self._spider)
        self.state = StoreReply()
        self._serializer = RequestSerializer(self._spider, durable=self.store.durable)
        self._entries = EntryFactory(crawler, self._engine, self._serializer)
        self._link_watcher = CrawlState.of(crawler).link_watcher
        if self._link_watcher:
            self._link_watcher.key_of = self._entries.key
        self._done_factory = DoneFactory(crawler, self._serializer, self._entries.first_key, loop=self._config.loop)
        self._session = StoreSession(crawler, self.store, self._prepare, self._deliver)
        self._sync = self._session.sync
        self._redirects = DuplicateRedirects(
            crawler, self.store, self._sync, self._in_flight, self._entries, self._done_factory.done
        )
        depths = DepthTracker(crawler.settings.getint("DEPTH_LIMIT"), self.store, self._entries, loop=self._config.loop)
        self._duplicates = DuplicateTracker(self._sync, self._redirects, depths, loop=self._config.loop)
        self._rereader: Rereader | None = None
        self._admission = Admission(self.store, self._sync, self._in_flight, self._engine)
        self._journal = CrawlState.of(crawler).journal
        self._journal.backend = StoreJournal(
            self.store, self._in_flight, self._entries, self._engine, self._session.fail
        )
        cookies = crawler.get_downloader_middleware(StoredCookiesMiddleware)
        self._cookies = cookies if cookies and cookies.connect() else None
        self._releases = 0
        self._max_idle_time = _max_idle_time(self._spider) if self._config.wait_for_starts else 0
        self._last_active = time.monotonic()
        self._start_hosts: set[str] = set()
        # If reading the starts raises, a lone worker leaves them unfinished, to be read again when the crawl resumes.
        # A loop, or other workers, would wait for ever for them to end.
        is_alone = not self._config.is_shared and not self._config.loop
        self._throttle = StartThrottle(self._sync, resumes_after_error=is_alone)
        if middleware := crawler.get_spider_middleware(StartsMiddleware):
            middleware.throttle = self._throttle

    def open(self, spider: Spider) -> Deferred[None]:
        return deferred_from_coro(self._open())

    def close(self, reason: str) -> Deferred[None]:
        CrawlState.of(self._crawler).close_reason = reason
        return deferred_from_coro(self._close())

    def __len__(self) -> int:
        return self.state.starts + self.state.queued + len(self._sync.changes.added)

    def has_pending_requests(self) -> bool:
        self._finish_pages()
        if self._sync.changes:
            self._sync.request_exchange()
        unfinished = (
            self._in_flight
            or self._duplicates.undecided
            or self._redirects.unsettled
            or self._throttle.reading
            or (self._rereader and self._rereader.busy)
            or not self.state.finished
        )
        if unfinished:
            self._last_active = time.monotonic()
        return self._session.busy or bool(unfinished) or time.monotonic() - self._last_active < self._max_idle_time

    def enqueue_request(self, request: Request) -> bool:
        parent = self._in_flight.current()
        if parent:
            self._watch_cookies(parent)
        if self._link_watcher:
            self._link_watcher.arrived(request)
        try:
            entry = self._entry_for(request, parent)
        except FrontierError as error:
            self._crawler.stats.inc_value("beans/frontier/unstorable")
            if parent is None:
                self._session.fail(error)
            else:
                logger.error("%s", error, extra={"spider": self._spider})
                CrawlState.of(self._crawler).failures.note(parent.request, str(error))
            return False
        if entry is not None:
            if self._link_watcher:
                self._link_watcher.queued(request, entry.key)
            self._sync.changes.added.append(entry)
            self._duplicates.watch(entry, parent)
            self._crawler.stats.inc_value("scheduler/enqueued")
        if self.store.durable and "is_start_request" in request.meta:
            self._share_host(host_of(request))
        return True

    def next_request(self) -> Request | None:
        self._finish_pages()
        request = self._in_flight.next_request()
        if request is not None:
            self._crawler.stats.inc_value("scheduler/dequeued")
        elif self._sync.changes or (self.state.queued and self._releases != self._limiter.releases):
            self._sync.request_exchange()
        return request

    async def retry_failures(self) -> int:
        if count := await self.store.retry_failures():
            # Until the next reply, the crawl might think that it has nothing left.
            self.state.finished = False
            self._sync.request_exchange()
        return count

    async def _open(self) -> None:
        if self._config.is_shared:
            self.store.starts_digest = starts_digest(self._spider)
        opening = await self._session.begin()
        self._throttle.is_late = opening is Opening.LATE
        if self._throttle.is_late:
            return
        if self._config.loop:
            await self._redirects.load_results()
            if has_rule_files(self._crawler):
                early_round = EarlyRound(
                    self._crawler, self.store, self._sync, self._session.acknowledger.forget_visits
                )
                self._session.run(early_round.run())
        elif has_rule_files(self._crawler):
            await self._begin_rereading()
        self._session.run(self._duplicates.run(self._after_duplicates))
        if self.store.durable and self._entries.keeps_starts_apart:
            # A stored crawl keeps the way that it began. One that lacks this claim gave its starts the keys of links.
            apart = opening is Opening.FRESH
            agreed = await self.store.claim(b"start keys", b"apart" if apart else b"shared")
            self._entries.keeps_starts_apart = apart == agreed

    async def _begin_rereading(self) -> None:
        """A loop needs none: it reads its pages again in its next round."""
        rereader = Rereader(self._crawler, self.store, self._sync, self._in_flight, self._entries, self._serializer)
        await rereader.begin()
        self._rereader = CrawlState.of(self._crawler).rereading = rereader
        self._done_factory.recorder = rereader.recorder
        self._session.run(rereader.run())
        self._session.run(self._admission.run())

    async def _close(self) -> None:
        await self._duplicates.finish()
        self._finish_pages()
        if self._rereader and self._rereader.keep_unfinished():
            self.state.finished = False
        await self._session.end(is_finished=self.state.finished and not self._throttle.is_late)

    def _after_duplicates(self) -> None:
        self._finish_pages()
        if self._sync.changes:
            self._sync.request_exchange()
        self._engine.wake()

    def _entry_for(self, request: Request, parent: InFlightRequest | None) -> Entry | None:
        """The request's entry, or `None` if it goes on under its parent's lease."""
        if parent is None:
            self._throttle.count_start()
            return self._entries.start(request)
        is_output = self._engine.scraping(parent.request) or self._engine.downloading(parent.request)
        # The page after one that failed is asked for between the two stages, as a redirect is.
        if is_output or pages_before(request) > pages_before(parent.request):
            if self._rereader:
                self._rereader.recorder.link_made(request, parent.request)
            return self._entries.link(request, parent)
        entry = self._entries.successor(request, parent)
        if entry is None:
            self._in_flight.replace(parent, request)
        parent.has_successor = True
        return entry

    def _share_host(self, host: str) -> None:
        if host not in self._start_hosts:
            self._start_hosts.add(host)
            self._sync.changes.hosts.append(host)

    def _finish_pages(self) -> None:
        if finished := self._in_flight.remove_finished():
            self._last_active = time.monotonic()
            for page in finished:
                self._watch_cookies(page)
                if not page.interrupted:
                    self._redirects.page_ended(page)
            self._session.acknowledger.add([self._done_factory.done(page) for page in finished if not page.interrupted])

    def _watch_cookies(self, page: InFlightRequest) -> None:
        """A callback, or a middleware nearer the engine than ours, may have changed the jar after the response."""
        if self._cookies:
            self._cookies.watch(page.request)

    def _prepare(self) -> Capacity:
        """Complete the changes for the next exchange, and return how much it may lease."""
        self._finish_pages()
        self._releases = self._limiter.releases
        self._duplicates.before_exchange()
        if self._rereader:
            self._rereader.before_exchange()
        if self.store.durable:
            at_once = self._engine.closing or bool(self._sync.changes.done)
            self._sync.changes.notes.update(self._journal.collect(at_once=at_once) | self._session.unsaved.notes())
        if self._cookies:
            self._sync.changes.cookies |= self._cookies.collect()
        if self._engine.paused:
            self._last_active = time.monotonic()
        if self._engine.closing or self._engine.paused or not self._engine.opened or len(self._admission):
            return Capacity(0, 0)
        return self._in_flight.capacity(also_held=len(self._redirects.waiting))

    def _deliver(self, reply: StoreReply) -> None:
        """Act on the reply to an exchange."""
        self.state = reply
        if self._rereader:
            self._rereader.after_exchange(reply)
        announce_reply(self._crawler, reply)
        if self._cookies:
            self._cookies.receive(reply, self._sync.changes.cookies)
        for lease in reply.leases:
            self._receive(lease)
        self._duplicates.after_exchange(reply)
        for raw in reply.pushed:
            for request in pushed_requests(self._spider, raw):
                self._crawler.engine.crawl(request)
        if reply.forgot and not self._engine.closing:
            self._start_hosts.clear()
            self._session.run(self._throttle.read_again(self._engine, self._crawler.engine.crawl))
        self._throttle.report(waiting=0 if reply.wants_starts else reply.starts)
        if reply.leases or reply.finished:
            self._engine.wake()

    def _receive(self, lease: Lease) -> None:
        try:
            request = self._serializer.unpack(lease.payload)
        except FrontierError as error:
            self._sync.changes.done.append(self._done_factory.unreadable(lease, str(error)))
            return
        if meta.HOLD in request.meta:
            self._sync.changes.done.append(Done(lease))
        elif meta.CHECK in request.meta:
            self._redirects.waiting.append(InFlightRequest(lease, request, request, lease.host))
        elif not (self._rereader and self._admission.holds_back(lease, request)):
            self._in_flight.receive(lease, request)


def _max_idle_time(spider: Spider) -> float:
    """How long to wait for starts. As in scrapy-redis, the attribute wins over the setting, and 0 is no limit."""
    given = getattr(spider, "max_idle_time", None)
    if given is None:
        given = spider.settings.get("MAX_IDLE_TIME_BEFORE_CLOSE", 0)
    try:
        if (seconds := float(given)) >= 0:
            return seconds or math.inf
    except (TypeError, ValueError):
        pass
    raise SettingsError(f"max_idle_time or MAX_IDLE_TIME_BEFORE_CLOSE must be 0 or more seconds, not {given!r}.")
