"""All that we use of Scrapy's engine and that is not a stable API. `tests/runtime/test_engine.py` is its contract."""

import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.core.downloader import Slot
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.extensions.closespider import CloseSpider
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from twisted.python.failure import Failure


class EngineAdapter:
    """Tells which stage of the engine a request is in, and which download limits apply to it.

    Middlewares, errbacks and signals all run before Scrapy has consumed a callback's output, so none of them can
    tell that a request is finished. It is finished once it is neither `downloading` nor `scraping`: Scrapy moves it
    from the first stage to the second within one turn of the event loop.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._engine = crawler.engine
        self._downloader = crawler.engine.downloader

    def downloading(self, request: Request) -> bool:
        return request in self._downloader.active

    @property
    def has_downloads(self) -> bool:
        return bool(self._downloader.active)

    def scraping(self, request: Request) -> bool:
        slot = self._engine.scraper.slot
        return slot is not None and request in slot.active

    @property
    def scheduler(self) -> object:
        """The engine has an attribute for it only from Scrapy 2.19."""
        slot = self._engine._slot
        return slot and slot.scheduler

    @property
    def opened(self) -> bool:
        """The engine opens the scheduler before the scraper, and cannot take a request between the two."""
        return self._engine.scraper.slot is not None

    @property
    def closing(self) -> bool:
        slot = self._engine._slot
        return slot is None or slot.closing is not None

    @property
    def paused(self) -> bool:
        return self._engine.paused

    @property
    def has_transfers(self) -> bool:
        """Whether any request has left its slot's queue, and has no answer yet."""
        return any(len(slot.active) > len(slot.queue) for slot in self._downloader.slots.values())

    def hold_downloads(self, holds: Callable[[Request], bool]) -> None:
        """Until `release_downloads`, leave the requests that it `holds` in their slots' queues."""
        downloader = self._downloader

        def process_the_others(slot: Slot) -> None:
            held = [entry for entry in slot.queue if holds(entry[0])]
            slot.queue = deque(entry for entry in slot.queue if not holds(entry[0]))
            if slot.queue:
                type(downloader)._process_queue(downloader, slot)
            slot.queue.extend(held)

        downloader._process_queue = process_the_others  # type: ignore[method-assign]
        self._process_queues()

    def release_downloads(self) -> None:
        del self._downloader._process_queue
        self._process_queues()

    def _process_queues(self) -> None:
        for slot in list(self._downloader.slots.values()):
            self._downloader._process_queue(slot)

    def excuse_lack_of_items(self) -> None:
        """Keep the present period of `CLOSESPIDER_TIMEOUT_NO_ITEM` from closing the crawl."""
        if extension := self._crawler.get_extension(CloseSpider):
            extension.items_in_period = 1

    def watch_downloads(self, watcher: Callable[[Response | Failure, Request], None]) -> None:
        """Call the watcher with each scheduled request's last result. No signal tells of a download's exception."""
        scraper = self._engine.scraper
        enqueue = scraper.enqueue_scrape

        def watch(result: Response | Failure, request: Request) -> Any:
            watcher(result, request)
            return enqueue(result, request)

        scraper.enqueue_scrape = watch  # type: ignore[method-assign]

    def refuses_status(self, response: Response, request: Request) -> bool:
        """Whether Scrapy will keep the response from its callback because of its status."""
        if not 200 <= response.status < 300 and self._http_errors:
            # The middleware reads the request's meta, and Scrapy has not attached it to every response yet.
            response.request = response.request or request
            try:
                self._http_errors.process_spider_input(response)
            except HttpError:
                return True
        return False

    @cached_property
    def _http_errors(self) -> HttpErrorMiddleware | None:
        return self._crawler.get_spider_middleware(HttpErrorMiddleware)

    def abandon_opening(self) -> None:
        """Keep Scrapy from closing a spider that failed to open, which would bury the error under more tracebacks."""
        self._engine.spider = None

    async def starts(self) -> AsyncIterator[Any]:
        """The spider's starts from the beginning, through its middlewares."""
        starts = await self._engine.scraper.spidermw.process_start()
        assert starts is not None
        return starts

    def wrap_starts(self, wrapper: Callable[[AsyncIterator[Any]], AsyncIterator[Any]]) -> None:
        """Add a last spider middleware for the starts, as late as `spider_opened`."""
        if self._engine._start is not None:
            self._engine._start = wrapper(self._engine._start)

    def wake(self) -> None:
        """Have the engine ask for requests now, and not at its next heartbeat, up to 5 seconds away."""
        if self.opened and (slot := self._engine._slot):
            slot.nextcall.schedule()

    def host(self, request: Request) -> str:
        """The download slot whose limit and delay the request shares."""
        return self._downloader.get_slot_key(request)

    def delay_slot(self, host: str, seconds: float) -> None:
        """Begin the slot's next delay only after these seconds."""
        if slot := self._downloader.slots.get(host):
            slot.lastseen = time.monotonic() + seconds

    def rehome(self, redirect: Request) -> None:
        """Move a redirect to its own host's slot. Scrapy leaves it in the slot of the host that sent it."""
        slot, earlier = self._downloader.DOWNLOAD_SLOT, redirect.meta.get("redirect_urls")
        if earlier and slot in redirect.meta and redirect.meta[slot] == urlsplit(earlier[-1]).hostname:
            del redirect.meta[slot]

    @property
    def total_limit(self) -> int:
        """0 for none."""
        return self._downloader.total_concurrency

    @property
    def usual_host_limit(self) -> int:
        return self._downloader.ip_concurrency or self._downloader.domain_concurrency

    def host_limit(self, host: str) -> int:
        """The limit that the slot has now, or would begin with."""
        if slot := self._downloader.slots.get(host):
            # A slot that is set to 0 holds back its one request by itself.
            return max(slot.concurrency, 1)
        return int(self._downloader.per_slot_settings.get(host, {}).get("concurrency", self.usual_host_limit))

    @property
    def host_limits(self) -> dict[str, int]:
        """The hosts that `DOWNLOAD_SLOTS` gives a limit of their own."""
        slots = self._downloader.per_slot_settings
        return {host: options["concurrency"] for host, options in slots.items() if "concurrency" in options}


def is_redirect_limit(error: BaseException | None) -> bool:
    """Whether Scrapy gave up after `REDIRECT_MAX_TIMES`. Only the text tells this from other ignored requests."""
    return isinstance(error, IgnoreRequest) and "max redirections" in str(error)
