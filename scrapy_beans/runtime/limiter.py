"""One count of the downloads in flight, which keeps pages and the fields' requests within the same limits."""

import asyncio
import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.retry_after import seconds_asked


@dataclass(slots=True)
class Capacity:
    """How many more downloads may begin: in all, on each host named, and on any other host."""

    total: int
    per_host: int
    hosts: dict[str, int] = field(default_factory=dict)

    def fits(self, host: str) -> bool:
        return self.total > 0 and self.hosts.get(host, self.per_host) > 0

    def take(self, host: str) -> None:
        self.total -= 1
        self.hosts[host] = self.hosts.get(host, self.per_host) - 1

    def give_back(self, host: str) -> None:
        self.total += 1
        self.hosts[host] += 1


class DownloadLimiter:
    """Lets a download begin only when its host, and the crawl, are below their concurrency limits.

    Scrapy needs the help: `engine.download_async` ignores `CONCURRENT_REQUESTS`, and with no delay a download
    slot starts its whole backlog at once. A freed place goes to a waiting field before a new page, so that
    pages which are half read finish first.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._engine = engine = EngineAdapter(crawler)
        self._own_limits = engine.host_limits
        self._free = Capacity(engine.total_limit or sys.maxsize, engine.usual_host_limit, engine.host_limits)
        self._counted: dict[Request, str] = {}
        self._download_ids = count(1)
        # For each `download` under way: the host that it is counted against, or nothing while it waits.
        self._places: dict[int, list[str]] = {}
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._holds: dict[str, asyncio.TimerHandle] = {}
        self.releases = 0
        """Goes up whenever capacity is freed, so that the scheduler can tell when to lease again."""
        crawler.signals.connect(self._note_retry_after, signals.response_downloaded)
        crawler.signals.connect(self.enter, signals.request_reached_downloader)
        crawler.signals.connect(self.leave, signals.request_left_downloader)

    def capacity(self, reserved: Iterable[str] = ()) -> Capacity:
        """A copy of the free capacity, less one download for each host in `reserved`."""
        for host in list(self._free.hosts):
            self._follow_limit(host)
        capacity = Capacity(self._free.total, self._free.per_host, dict(self._free.hosts))
        for host in reserved:
            if host not in self._holds:
                capacity.take(host)
        capacity.hosts.update(dict.fromkeys(self._holds, 0))
        return capacity

    @property
    def busy(self) -> bool:
        """Whether any download is in flight, or waits for capacity."""
        return bool(self._waiting) or self._engine.has_downloads

    def fits(self, host: str) -> bool:
        self._follow_limit(host)
        return host not in self._holds and self._free.fits(host)

    def _follow_limit(self, host: str) -> None:
        """An extension or a callback may change a slot's concurrency at any time."""
        capacity, limit = self._free, self._engine.host_limit(host)
        if change := limit - self._own_limits.get(host, capacity.per_host):
            capacity.hosts[host] = capacity.hosts.get(host, capacity.per_host) + change
            self._own_limits[host] = limit
            if limit == capacity.per_host:
                del self._own_limits[host]
                self._forget_if_idle(host)

    def _forget_if_idle(self, host: str) -> None:
        if self._free.hosts[host] == self._free.per_host and host not in self._own_limits:
            del self._free.hosts[host]

    def enter(self, request: Request) -> None:
        """Count a request without making it wait, such as a page that is known to fit, or robots.txt."""
        self._leave_former_slot(request)
        if request not in self._counted and meta.AJAX not in request.meta:
            self._counted[request] = host = self._engine.host(request)
            self._free.take(host)

    async def follow_slot(self, request: Request) -> None:
        """If a middleware has given a page another download slot, wait until that slot is below its limit."""
        if self._leave_former_slot(request):
            await self._acquire(host := self._engine.host(request))
            self._counted[request] = host

    def _leave_former_slot(self, request: Request) -> bool:
        if request not in self._counted or self._counted[request] == self._engine.host(request):
            return False
        self.leave(request)
        self._engine.wake()
        return True

    def leave(self, request: Request) -> None:
        host = self._counted.pop(request, None)
        if host is not None:
            self._release(host)

    async def download(self, request: Request) -> Response:
        """Wait for capacity, then download. Retries and redirects count as the same download."""
        request.meta[meta.AJAX] = True
        request.meta[meta.DOWNLOAD_ID] = download_id = next(self._download_ids)
        place = self._places[download_id] = []
        try:
            await self.move(request)
            return await self._crawler.engine.download_async(request)
        finally:
            del self._places[download_id]
            if place:
                self._release(place.pop())

    async def download_at_once(self, request: Request) -> Response:
        """Download without waiting for capacity, on behalf of requests that hold places and wait for this one."""
        request.meta[meta.AJAX] = True
        await self.wait_out_hold(request)
        return await self._crawler.engine.download_async(request)

    async def move(self, request: Request) -> None:
        """Have a field's request hold a place on its host, which a redirect may have changed."""
        place = self._places.get(request.meta.get(meta.DOWNLOAD_ID, 0))
        if place is None:
            # The request has only copied the meta of a download that has ended.
            return
        self._engine.rehome(request)
        host = self._engine.host(request)
        if place != [host] or host in self._holds:
            if place:
                self._release(place.pop())
            await self._acquire(host)
            place.append(host)

    async def wait_out_hold(self, request: Request) -> None:
        """Wait for the host's `Retry-After`. The request may have left the scheduler before the host sent it."""
        while self._holds and (hold := self._holds.get(self._engine.host(request))):
            await asyncio.sleep(hold.when() - asyncio.get_running_loop().time())

    def _note_retry_after(self, request: Request, response: Response) -> None:
        """Hold back a host that sends `Retry-After`."""
        if not (seconds := seconds_asked(response)):
            return
        loop, host = asyncio.get_running_loop(), self._engine.host(request)
        if hold := self._holds.get(host):
            seconds = max(seconds, hold.when() - loop.time())
            hold.cancel()
        self._holds[host] = loop.call_later(seconds, self._end_hold, host)
        self._crawler.stats.inc_value("beans/retry_after/count")
        # With a download delay, requests that have passed the limiter are still queued in the slot.
        self._engine.delay_slot(host, seconds)

    def _end_hold(self, host: str) -> None:
        del self._holds[host]
        self.releases += 1
        self._admit_waiting()
        self._engine.wake()

    async def _acquire(self, host: str) -> None:
        if self.fits(host):
            self._free.take(host)
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(host, deque()).append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self._release(host)
            raise

    def _release(self, host: str) -> None:
        self._free.give_back(host)
        self._forget_if_idle(host)
        self.releases += 1
        if self._waiting:
            self._admit_waiting()

    def _admit_waiting(self) -> None:
        for host in [host for host in self._waiting if self.fits(host)]:
            waiters = self._waiting[host]
            while waiters and self._free.fits(host):
                waiter = waiters.popleft()
                if not waiter.cancelled():
                    self._free.take(host)
                    waiter.set_result(None)
            if not waiters:
                del self._waiting[host]
