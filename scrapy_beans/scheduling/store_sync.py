"""The task that carries changes to the store and its replies back, and reports what the store did."""

import asyncio
import logging
from collections.abc import Callable

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler

from scrapy_beans import signals
from scrapy_beans.frontier.store import SET_ASIDE_AT, Changes, Done, Store, StoreReply
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25


class StoreSync:
    """Scrapy calls a scheduler synchronously and a store may be far away, so changes gather here between exchanges.

    `prepare` is called before each exchange, and says how much may be leased. `deliver` gets the reply.
    """

    def __init__(self, store: Store, prepare: Callable[[], Capacity], deliver: Callable[[StoreReply], None]) -> None:
        self._store = store
        self._prepare = prepare
        self._deliver = deliver
        self._wanted = asyncio.Event()
        self._exchanging = False
        self._stopping = False
        self._deferred: list[Done] = []
        self.changes = Changes()

    @property
    def busy(self) -> bool:
        """Whether the last reply is out of date."""
        return self._exchanging or bool(self.changes)

    def request_exchange(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        """Have `run` return once the store has all the changes."""
        self._stopping = True
        self.request_exchange()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._wanted.clear()
            capacity, last = self._prepare(), self._stopping
            changes, self.changes = self.changes, Changes()
            changes.done += self._deferred
            self._exchanging = True
            reply = await self._store.exchange(changes, Capacity(0, 0) if last else capacity)
            self._exchanging = False
            self._deferred = reply.deferred
            _reset_repeated_leases(reply)
            self._deliver(reply)
            if last:
                return
            if self.changes.done or reply.pushed:
                self.request_exchange()
            # The engine asks for nothing while it is paused or overloaded, but requests still finish then.
            tick = loop.call_later(min(TICK_SECONDS, reply.retry_in or TICK_SECONDS), self.request_exchange)
            await self._wanted.wait()
            tick.cancel()


def _reset_repeated_leases(reply: StoreReply) -> None:
    """Let a page that is read again ask once more for the keys that it was refused. It keeps those that it won."""
    for lease in reply.leases:
        if lease.claims.refused:
            lease.claims.refused.clear()
            if isinstance(lease.payload, Request):
                lease.payload = lease.payload.copy()


_OPENINGS = {
    Opening.RESUMED: "Going on with an unfinished crawl. Starts that it has already seen are skipped.",
    Opening.LATE: "This worker came late: the others have just finished the crawl. To begin another, run it again "
    "once BEANS_LEASE_SECONDS have passed.",
}


def announce_opening(crawler: Crawler, opening: Opening) -> None:
    CrawlState.of(crawler).opening = opening
    crawler.stats.set_value("beans/frontier/opening", opening.name.lower())
    if opening in _OPENINGS:
        level = logging.WARNING if opening is Opening.LATE else logging.INFO
        logger.log(level, _OPENINGS[opening], extra={"spider": crawler.spider})


def announce_reply(crawler: Crawler, reply: StoreReply) -> None:
    """Turn a reply into stats, signals and log lines."""
    send, spider = crawler.signals.send_catch_log, crawler.spider
    state = CrawlState.of(crawler)
    state.attempts.set_failed(reply.failed)
    state.skipped += reply.skipped
    if reply.order:
        state.obey(reply.order, "with all the workers, from a console")
    for name, amount in (
        ("beans/lanes/opened", reply.opened),
        ("beans/lanes/closed", len(reply.closed)),
        ("beans/revisit/skipped", reply.skipped),
        ("dupefilter/filtered", len(reply.duplicates)),
        ("scheduler/enqueued", -len(reply.duplicates) - reply.skipped),
    ):
        if amount:
            crawler.stats.inc_value(name, amount)
    for entry in reply.duplicates:
        send(scrapy_signals.request_dropped, request=entry.request, spider=spider)
    for url in reply.closed:
        send(signals.lane_closed, url=url, spider=spider)
    for url in reply.set_aside:
        logger.error(
            "%s is set aside: %d workers died while they held it.", url, SET_ASIDE_AT, extra={"spider": spider}
        )
    if reply.hosts:
        send(signals.hosts_learned, hosts=reply.hosts)
