"""Telling the store that a page is done, but only once its items are safe."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from uuid import uuid4

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.frontier.store import Done, Lease
from scrapy_beans.runtime.outputs import Output
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.in_flight import InFlightRequest
from scrapy_beans.scheduling.serializer import RequestSerializer
from scrapy_beans.scheduling.store_sync import StoreSync

logger = logging.getLogger(__name__)


class Endings:
    def __init__(
        self, crawler: Crawler, packer: RequestSerializer, key: Callable[[Request], bytes], *, loop: bool
    ) -> None:
        self._crawler, self._packer, self._key, self._loop = crawler, packer, key, loop
        self._account = CrawlState.of(crawler).account
        self._account.has_store = True

    def done(self, flight: InFlightRequest) -> Done:
        request = flight.request
        # Only in a loop does a failed page come round again. Elsewhere, `dont_filter` twins must stay apart.
        key = self._key(flight.leased) if self._loop else b""
        attempt = self._account.end(request)
        if attempt and attempt.reason:
            counted: dict[str, object] = {meta.COUNTED: attempt.counted} if attempt.counted else {}
            failure = self._packer.failure(flight.lease, key or uuid4().bytes, attempt.reason, counted)
            return Done(flight.lease, failure=failure)
        done = Done(flight.lease, key)
        if meta.REVISIT in request.meta and request.meta.get(meta.VISITED):
            done.visited = [self._key(request), *map(bytes.fromhex, request.meta.get(meta.ALIASES, ()))]
            done.revisit = request.meta[meta.REVISIT]
        return done

    def unreadable(self, lease: Lease, reason: str) -> Done:
        """A stored request that this spider cannot read is a failed page."""
        failure = self._packer.unreadable(lease, reason)
        logger.error("%s: %s", failure.url, reason, extra={"spider": self._crawler.spider})
        return Done(lease, failure=failure)


class Acknowledger:
    """Pages that finish during one flush share the next, and the crawl goes on meanwhile."""

    def __init__(self, outputs: Sequence[Output], pump: StoreSync) -> None:
        self._outputs = outputs
        self._pump = pump
        self._waiting: list[Done] = []
        self._poked = asyncio.Event()
        self._stopping = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, finished: list[Done]) -> None:
        if not self._outputs:
            self._pump.changes.done.extend(finished)
        elif finished:
            self._waiting.extend(finished)
            self._poked.set()

    def stop(self) -> None:
        """Have `run` return once nothing waits."""
        self._stopping = True
        self._poked.set()

    async def run(self) -> None:
        while self._waiting or not self._stopping:
            self._poked.clear()
            if count := len(self._waiting):
                await asyncio.gather(*(output.flush() for output in self._outputs))
                self._pump.changes.done.extend(self._waiting[:count])
                del self._waiting[:count]
                self._pump.poke()
            else:
                await self._poked.wait()
