"""The leased requests of this worker, from the store's reply until Scrapy has finished with them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Response

from scrapy_beans.frontier.store import Lease
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import current_page, interrupt, leased_page
from scrapy_beans.runtime.limiter import Capacity, DownloadLimiter

# While downloads run, a worker holds at most this many pages for each of CONCURRENT_REQUESTS, or the minimum.
PAGES_PER_DOWNLOAD = 8
MIN_PAGE_LIMIT = 128


@dataclass(slots=True, eq=False)
class InFlightRequest:
    """One leased page."""

    lease: Lease
    leased: Request
    request: Request
    """The leased request, or what a middleware put in its place."""
    host: str
    interrupted: bool = False
    """Its callback or a middleware closed the spider, so the page is not done."""
    has_successor: bool = False
    """A redirect or a retry goes on with the page."""
    undecided: int = 0
    """How many of its new requests await the store's duplicate check. It keeps its lease until none does."""


class InterruptionMiddleware:
    """Leaves a page unfinished if its callback raises `CloseSpider`, for which Scrapy sends no signal."""

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        if isinstance(exception, CloseSpider):
            interrupt()


class InFlightRequests:
    """Pages are "ready" until the engine takes them, and then "active" until it has consumed their output."""

    def __init__(self, engine: EngineAdapter, limiter: DownloadLimiter) -> None:
        self._engine = engine
        self._limiter = limiter
        self._ready: deque[InFlightRequest] = deque()
        self._active: dict[InFlightRequest, None] = {}
        downloads = engine.total_limit or PAGES_PER_DOWNLOAD * engine.usual_host_limit
        self._max_pages = max(MIN_PAGE_LIMIT, PAGES_PER_DOWNLOAD * downloads)

    def __len__(self) -> int:
        return len(self._ready) + len(self._active)

    def __iter__(self) -> Iterator[InFlightRequest]:
        yield from self._ready
        yield from self._active

    def capacity(self, also_held: int = 0) -> Capacity:
        """How many more pages may be leased.

        A page that waits for a field or a file uses no download of its own, so such pages need a limit of their own.
        It is lifted when nothing is downloading: the pages are then held by a pipeline, which may need more items to
        fill a batch. Only Scrapy's limit on their total size applies then.
        """
        capacity = self._limiter.capacity(reserved=(page.host for page in self._ready))
        if self._limiter.busy:
            capacity.total = min(capacity.total, max(0, self._max_pages - len(self) - also_held))
        return capacity

    def receive(self, lease: Lease, request: Request) -> None:
        self._ready.append(InFlightRequest(lease, request, request, lease.host))

    def next_request(self) -> Request | None:
        """The first ready request that the limits still allow. A field may have begun a download since the lease."""
        page = next((page for page in self._ready if self._limiter.fits(page.host)), None)
        current_page.set(page)
        if page is None:
            return None
        self._ready.remove(page)
        self._active[page] = None
        self._limiter.enter(page.request)
        return page.request

    def current(self) -> InFlightRequest | None:
        """The page that the caller runs for. None if it has finished, as it may have when a timer fires."""
        page = leased_page()
        return page if isinstance(page, InFlightRequest) and page in self._active else None

    def replace(self, page: InFlightRequest, request: Request) -> None:
        """Go on with another request under the same lease, ahead of all that wait."""
        del self._active[page]
        self._limiter.leave(page.request)
        self._ready.appendleft(InFlightRequest(page.lease, page.leased, request, self._engine.host(request)))

    def remove_finished(self) -> list[InFlightRequest]:
        """Remove and return the pages whose output Scrapy has fully consumed."""
        finished = []
        for page in self._active:
            if not self._engine.downloading(page.request):
                # A request that a middleware answered or refused never told the limiter that it left.
                self._limiter.leave(page.request)
                if not (page.undecided or self._engine.scraping(page.request)):
                    finished.append(page)
        for page in finished:
            del self._active[page]
        return finished
