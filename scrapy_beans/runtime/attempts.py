"""The one record of how each request ends: read, skipped on purpose, or failed with a reason."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import Interruptible, current_page

FAILED_STAT = "beans/frontier/failed"


@dataclass(slots=True, eq=False, weakref_slot=True)
class Attempt:
    """One try at a page, from the end of its download until its items have left the pipelines."""

    request: Request
    response: Response | None = None
    work: Interruptible | None = None
    earlier: dict[str, Any] | None = None
    """If this is a retry, the `counted` of the attempt that failed."""
    download_failed: bool = False
    ignored: bool = False
    """A middleware or a hook chose not to fetch the page, as for robots.txt."""
    reason: str | None = None
    """Why it failed. This is known once it has ended."""
    counted: dict[str, Any] = field(default_factory=dict)
    """What a listener wants stored with the page if it failed."""

    @property
    def interrupted(self) -> bool:
        return self.work is not None and self.work.interrupted


class PageCounter(Protocol):
    def pages_read(self) -> int: ...


class AttemptLog:
    """Ends each attempt exactly once, under any scheduler. `Failures` tells it of downloads and reasons."""

    def __init__(self, crawler: Crawler, stats: Callable[[], dict[str, Any]]) -> None:
        self._crawler = crawler
        self._stats = stats
        self._open: dict[Request, Attempt] = {}
        self.reasons: WeakKeyDictionary[Request, str] = WeakKeyDictionary()
        """Why each request failed. Write to it through `Failures.note`, which hides secrets."""
        self.listeners: list[Callable[[Attempt], None]] = []
        self.has_store = False
        """Whether our scheduler ends the attempts, and its store keeps the failed pages."""
        self.failed = 0
        """How many pages are failed now. With a store, these are the ones that it lists."""
        self.page_counter: PageCounter | None = None
        """The health check, in a crawl that has beans."""
        self.broken_fields: frozenset[str] = frozenset()
        """Each "Bean.field" that the running verdict finds broken right now."""

    def pages(self) -> int:
        """How many pages this run has read. Without beans, every response is one."""
        if self.page_counter:
            return self.page_counter.pages_read()
        return int(self._stats().get("response_received_count", 0))

    def begin(self, request: Request, response: Response | None) -> Attempt:
        self.settle()
        # Popped, or a callback that passes its meta on would hand the counts to another page.
        attempt = self._open[request] = Attempt(
            request, response, current_page.get(), request.meta.pop(meta.COUNTED, None)
        )
        return attempt

    def attempt(self, request: Request | None) -> Attempt | None:
        return self._open.get(request) if request is not None else None

    def end(self, request: Request) -> Attempt | None:
        """Tell the listeners how the request ended. Return None if it only led to another, as a redirect does."""
        attempt = self._open.pop(request, None)
        reason = self.reasons.get(request)
        if attempt is None and reason:
            attempt = Attempt(request, earlier=request.meta.pop(meta.COUNTED, None))
        if attempt is not None:
            attempt.reason = None if attempt.interrupted else reason
            if attempt.reason and not self.has_store:
                self.set_failed(self.failed + 1)
            for listener in self.listeners:
                listener(attempt)
        return attempt

    def settle(self) -> None:
        """End the attempts that Scrapy has finished with, except those that our scheduler will end."""
        for request, attempt in list(self._open.items()):
            is_ours = self.has_store and not attempt.interrupted
            if not is_ours and not EngineAdapter(self._crawler).scraping(request):
                self.end(request)

    def set_failed(self, count: int) -> None:
        if count != self.failed:
            self.failed = count
            self._crawler.stats.set_value(FAILED_STAT, count)
