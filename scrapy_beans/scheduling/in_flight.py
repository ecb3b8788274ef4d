"""The leased requests of this worker, from the store's reply until Scrapy has finished with them."""

from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Response

from scrapy_beans.frontier.store import Lease
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import current_work
from scrapy_beans.runtime.limiter import Capacity, DownloadLimiter

# While downloads run, a worker holds at most so many pages for each that it may have in flight, or else the least.
PAGES_PER_DOWNLOAD = 8
LEAST_PAGES = 128


@dataclass(slots=True, eq=False)
class InFlightRequest:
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
    """How many of its new requests may yet need its lease, should they turn out to be duplicates."""


# Set as a request is handed out, so it follows all that Scrapy then does for that request. Request meta would
# not do: it is lost when a middleware returns a fresh Request.
_current: ContextVar[InFlightRequest | None] = ContextVar("beans_flight", default=None)


class InterruptionMiddleware:
    """Scrapy sends no signal for a callback that raises `CloseSpider`."""

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        if isinstance(exception, CloseSpider) and (flight := _current.get()):
            flight.interrupted = True


class InFlightRequests:
    def __init__(self, view: EngineAdapter, gate: DownloadLimiter) -> None:
        self._view = view
        self._gate = gate
        self._ready: deque[InFlightRequest] = deque()
        self._out: dict[InFlightRequest, None] = {}
        downloads = view.total_limit or PAGES_PER_DOWNLOAD * view.usual_host_limit
        self._most = max(LEAST_PAGES, PAGES_PER_DOWNLOAD * downloads)

    def __len__(self) -> int:
        return len(self._ready) + len(self._out)

    def __iter__(self) -> Iterator[InFlightRequest]:
        yield from self._ready
        yield from self._out

    def room(self, also_held: int = 0) -> Capacity:
        """Pages that wait for a field or a file use no download of their own, and would pile up without a limit.

        With no download to wait for, they are held by a pipeline, which may need more items to fill a batch.
        Only Scrapy's limit on the size of such pages applies then.
        """
        room = self._gate.room(promised=(flight.host for flight in self._ready))
        if self._gate.busy:
            room.total = min(room.total, max(0, self._most - len(self) - also_held))
        return room

    def receive(self, lease: Lease, request: Request) -> None:
        self._ready.append(InFlightRequest(lease, request, request, lease.host))

    def hand_out(self) -> Request | None:
        """The first ready request that still fits: a field may have taken its place since it was leased."""
        flight = next((flight for flight in self._ready if self._gate.fits(flight.host)), None)
        _current.set(flight)
        current_work.set(flight)
        if flight is None:
            return None
        self._ready.remove(flight)
        self._out[flight] = None
        self._gate.enter(flight.request)
        return flight.request

    def current(self) -> InFlightRequest | None:
        """The flight on whose behalf the caller runs. A timer that outlives its flight has none."""
        flight = _current.get()
        return flight if flight in self._out else None

    def replace(self, flight: InFlightRequest, request: Request) -> None:
        """Go on with another request under the same lease, ahead of all that wait."""
        del self._out[flight]
        self._gate.leave(flight.request)
        self._ready.appendleft(InFlightRequest(flight.lease, flight.leased, request, self._view.host(request)))

    def sweep(self) -> list[InFlightRequest]:
        """Remove and return the flights that are over, with all their output consumed."""
        over = []
        for flight in self._out:
            if not self._view.downloading(flight.request):
                # A request that a middleware answered or refused never told the gate that it left.
                self._gate.leave(flight.request)
                if not (flight.undecided or self._view.scraping(flight.request)):
                    over.append(flight)
        for flight in over:
            del self._out[flight]
        return over
