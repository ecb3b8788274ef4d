"""Pausing a crawl so that it sends nothing. Scrapy's own pause only keeps the scheduler's requests back."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakSet

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.runtime.engine import EngineAdapter

_POLL_SECONDS = 0.1


class Pause:
    """Holds each request in its download slot, the last place before its timeout begins.

    A login is let through, since it keeps others waiting on a lock. A crawl that closes finishes what it holds.
    """

    def __init__(self, crawler: Crawler, may_crawl: Callable[[], bool]) -> None:
        self._crawler, self._may_crawl = crawler, may_crawl
        self._watching: asyncio.Task[None] | None = None
        self._began = self._seconds = 0.0
        self.held: WeakSet[Request] = WeakSet()
        """The requests that a pause has kept back. Their cookies are as old as the pause."""

    @property
    def is_on(self) -> bool:
        return self._watching is not None

    @property
    def state(self) -> str:
        """One of "running", "pausing" and "paused"."""
        engine = EngineAdapter(self._crawler)
        # Until a login is done, the engine is paused for that.
        if not (self.is_on or (engine.paused and self._may_crawl())):
            return "running"
        return "pausing" if engine.has_transfers or (not self.is_on and engine.has_downloads) else "paused"

    def clock(self) -> float:
        """A monotonic time that stands still during a pause."""
        return (self._began if self.is_on else time.monotonic()) - self._seconds

    def begin(self) -> None:
        if not self.is_on:
            self._began, self._watching = time.monotonic(), asyncio.create_task(self._watch())
            self._crawler.engine.pause()
            EngineAdapter(self._crawler).hold_downloads(self._holds)

    def end(self) -> None:
        engine = EngineAdapter(self._crawler)
        if self._watching:
            self._watching.cancel()
            self._watching, self._seconds = None, self._seconds + time.monotonic() - self._began
            engine.release_downloads()
        if self._may_crawl():
            self._crawler.engine.unpause()
            engine.wake()

    def _holds(self, request: Request) -> bool:
        if meta.LOGIN in request.meta:
            return False
        self.held.add(request)
        return True

    async def _watch(self) -> None:
        """No signal tells that a crawl has begun to close."""
        engine = EngineAdapter(self._crawler)
        while not engine.closing:
            # The first login unpauses the engine when it is done.
            self._crawler.engine.pause()
            engine.excuse_lack_of_items()
            await asyncio.sleep(_POLL_SECONDS)
        self.end()
