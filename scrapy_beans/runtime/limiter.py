"""One count of the downloads in flight, which keeps pages and the fields' requests within the same limits."""

import asyncio
import sys
from collections import deque
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.retry_after import seconds_asked

# The host, if any, on which the field's request that is being downloaded holds a place.
held_place: ContextVar[list[str]] = ContextVar("beansheld_place")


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
    """Lets a download begin only when its host, and the crawl, have room for it.

    Scrapy needs the help: `engine.download_async` ignores `CONCURRENT_REQUESTS`, and with no delay a download
    slot starts its whole backlog at once. A freed place goes to a waiting field before a new page, so that
    pages which are half read finish first.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._view = view = EngineAdapter(crawler)
        self._own_limits = view.host_limits
        self._room = Capacity(view.total_limit or sys.maxsize, view.usual_host_limit, view.host_limits)
        self._inside: dict[Request, str] = {}
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._holds: dict[str, asyncio.TimerHandle] = {}
        self.departures = 0
        crawler.signals.connect(self._heed, signals.response_downloaded)
        crawler.signals.connect(self.enter, signals.request_reached_downloader)
        crawler.signals.connect(self.leave, signals.request_left_downloader)

    def room(self, promised: Iterable[str] = ()) -> Capacity:
        """A copy of the room that is left, less one place on each promised host."""
        for host in list(self._room.hosts):
            self._follow_limit(host)
        room = Capacity(self._room.total, self._room.per_host, dict(self._room.hosts))
        for host in promised:
            if host not in self._holds:
                room.take(host)
        room.hosts.update(dict.fromkeys(self._holds, 0))
        return room

    @property
    def busy(self) -> bool:
        """Whether any download is in flight, or waits for room."""
        return bool(self._waiting) or self._view.has_downloads

    def fits(self, host: str) -> bool:
        self._follow_limit(host)
        return host not in self._holds and self._room.fits(host)

    def _follow_limit(self, host: str) -> None:
        """An extension or a callback may change a slot's concurrency at any time."""
        room, limit = self._room, self._view.host_limit(host)
        if change := limit - self._own_limits.get(host, room.per_host):
            room.hosts[host] = room.hosts.get(host, room.per_host) + change
            self._own_limits[host] = limit
            if limit == room.per_host:
                del self._own_limits[host]
                self._forget_if_idle(host)

    def _forget_if_idle(self, host: str) -> None:
        if self._room.hosts[host] == self._room.per_host and host not in self._own_limits:
            del self._room.hosts[host]

    def enter(self, request: Request) -> None:
        """Count a request that will not wait: a page that fits, robots.txt, a file."""
        self._leave_former_slot(request)
        if request not in self._inside and meta.AJAX not in request.meta:
            self._inside[request] = host = self._view.host(request)
            self._room.take(host)

    async def follow_slot(self, request: Request) -> None:
        """If a middleware has given a page another download slot, wait for room in that one."""
        if self._leave_former_slot(request):
            await self._acquire(host := self._view.host(request))
            self._inside[request] = host

    def _leave_former_slot(self, request: Request) -> bool:
        if request not in self._inside or self._inside[request] == self._view.host(request):
            return False
        self.leave(request)
        self._view.wake()
        return True

    def leave(self, request: Request) -> None:
        host = self._inside.pop(request, None)
        if host is not None:
            self._release(host)

    async def download(self, request: Request) -> Response:
        """Wait for room, then download. The one place serves the request's retries and redirects too."""
        request.meta[meta.AJAX] = True
        place: list[str] = []
        token = held_place.set(place)
        try:
            await self.move(request)
            return await self._crawler.engine.download_async(request)
        finally:
            held_place.reset(token)
            if place:
                self._release(place.pop())

    async def move(self, request: Request) -> None:
        """Have a field's request hold a place on its host, which a redirect may have changed."""
        self._view.rehome(request)
        place, host = held_place.get(), self._view.host(request)
        if place != [host] or host in self._holds:
            if place:
                self._release(place.pop())
            await self._acquire(host)
            place.append(host)

    async def wait_out_hold(self, request: Request) -> None:
        """For a request that was already on its way, or that no scheduler of ours has held back."""
        while self._holds and (hold := self._holds.get(self._view.host(request))):
            await asyncio.sleep(hold.when() - asyncio.get_running_loop().time())

    def _heed(self, request: Request, response: Response) -> None:
        """Hold back a host that sends `Retry-After`."""
        if not (seconds := seconds_asked(response)):
            return
        loop, host = asyncio.get_running_loop(), self._view.host(request)
        if hold := self._holds.get(host):
            seconds = max(seconds, hold.when() - loop.time())
            hold.cancel()
        self._holds[host] = loop.call_later(seconds, self._lift, host)
        self._crawler.stats.inc_value("beans/retry_after/count")
        # With a download delay, requests that have passed the gate are still queued in the slot.
        self._view.put_off(host, seconds)

    def _lift(self, host: str) -> None:
        del self._holds[host]
        self.departures += 1
        self._admit_waiting()
        self._view.wake()

    async def _acquire(self, host: str) -> None:
        if self.fits(host):
            self._room.take(host)
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(host, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._release(host)
            raise

    def _release(self, host: str) -> None:
        self._room.give_back(host)
        self._forget_if_idle(host)
        self.departures += 1
        if self._waiting:
            self._admit_waiting()

    def _admit_waiting(self) -> None:
        for host in [host for host in self._waiting if self.fits(host)]:
            turns = self._waiting[host]
            while turns and self._room.fits(host):
                turn = turns.popleft()
                if not turn.cancelled():
                    self._room.take(host)
                    turn.set_result(None)
            if not turns:
                del self._waiting[host]
