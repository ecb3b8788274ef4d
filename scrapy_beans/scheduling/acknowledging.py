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
from scrapy_beans.runtime.registry import has_rule_files
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.in_flight import InFlightRequest
from scrapy_beans.scheduling.rereading.recording import ReadingRecorder
from scrapy_beans.scheduling.rereading.suspicion import SuspectEdits
from scrapy_beans.scheduling.serializer import RequestSerializer
from scrapy_beans.scheduling.store_sync import StoreSync

logger = logging.getLogger(__name__)


class DoneFactory:
    """Builds the `Done` that tells the store how a page ended."""

    def __init__(
        self, crawler: Crawler, serializer: RequestSerializer, key: Callable[[Request], bytes], *, loop: bool
    ) -> None:
        self._crawler, self._serializer, self._key, self._loop = crawler, serializer, key, loop
        self._attempts = CrawlState.of(crawler).attempts
        self._attempts.has_store = True
        self.recorder: ReadingRecorder | None = None
        self._suspect_edits = SuspectEdits(crawler) if loop and has_rule_files(crawler) else None

    def done(self, page: InFlightRequest) -> Done:
        request = page.request
        # In a loop, a page's next result replaces its failure, so both need the same key. Elsewhere each failure gets
        # a random key, so that equal `dont_filter` requests are listed separately.
        key = self._key(page.leased) if self._loop else b""
        if reread := request.meta.get(meta.REREAD):
            key = bytes.fromhex(reread["failure"])
        attempt = self._attempts.end(request)
        reading = self.recorder.page_ended(page.lease, attempt) if attempt and self.recorder else None
        if attempt and attempt.reason:
            counted: dict[str, object] = {meta.COUNTED: attempt.counted} if attempt.counted else {}
            if reading:
                counted[meta.READING] = reading
            failure = self._serializer.failure(page.lease, key or uuid4().bytes, attempt.reason, counted)
            return Done(page.lease, failure=failure)
        done = Done(page.lease, key)
        if meta.REVISIT in request.meta and request.meta.get(meta.VISITED) and not self._is_suspect(request):
            done.visited = [self._key(request), *map(bytes.fromhex, request.meta.get(meta.ALIASES, ()))]
            done.revisit = request.meta[meta.REVISIT]
        return done

    def _is_suspect(self, request: Request) -> bool:
        return self._suspect_edits is not None and self._suspect_edits.may_have_spoilt(request)

    def unreadable(self, lease: Lease, reason: str) -> Done:
        """A stored request that this spider cannot read is a failed page."""
        failure = self._serializer.unreadable(lease, reason)
        logger.error("%s: %s", failure.url, reason, extra={"spider": self._crawler.spider})
        return Done(lease, failure=failure)


class Acknowledger:
    """Flushes the outputs, then reports the pages done. Pages that finish during a flush wait for the next one."""

    def __init__(self, outputs: Sequence[Output], sync: StoreSync) -> None:
        self._outputs = outputs
        self._sync = sync
        self._waiting: list[Done] = []
        self._wanted = asyncio.Event()
        self._stopping = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, finished: list[Done]) -> None:
        if not self._outputs:
            self._sync.changes.done.extend(finished)
        elif finished:
            self._waiting.extend(finished)
            self._wanted.set()

    def forget_visits(self) -> None:
        """Those that the store has, and those of the pages that wait here."""
        for done in self._waiting:
            done.visited = ()
        self._sync.changes.forgets_visits = True
        self._sync.request_exchange()

    def stop(self) -> None:
        """Have `run` return once nothing waits."""
        self._stopping = True
        self._wanted.set()

    async def run(self) -> None:
        while self._waiting or not self._stopping:
            self._wanted.clear()
            if count := len(self._waiting):
                await asyncio.gather(*(output.flush() for output in self._outputs))
                self._sync.changes.done.extend(self._waiting[:count])
                del self._waiting[:count]
                self._sync.request_exchange()
            else:
                await self._wanted.wait()
