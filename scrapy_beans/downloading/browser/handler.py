"""The download handler that renders, and the extension that holds its browser.

Rendering in a download handler keeps a page within Scrapy's delays, limits and retries.
"""

import asyncio
import logging
from inspect import iscoroutinefunction
from typing import Any, ClassVar, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings.default_settings import DOWNLOAD_TIMEOUT
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_beans import meta
from scrapy_beans.beans.browser import Browser
from scrapy_beans.beans.login import logins_of
from scrapy_beans.downloading.browser import browser_for
from scrapy_beans.downloading.browser.pending_requests import LongPolls
from scrapy_beans.downloading.browser.rendering import STEP_SECONDS, Rendering
from scrapy_beans.downloading.browser.tab import RenderFailed
from scrapy_beans.downloading.checks import page_fault
from scrapy_beans.errors import SettingsError
from scrapy_beans.runtime.playwright import BrowserLost, Job, PlaywrightAdapter
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)


class Chromium:
    """The crawl's browser, which the handlers for http and https share. A browser that is lost is replaced."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._state = CrawlState.of(crawler)
        self.playwright = PlaywrightAdapter(crawler)
        self._closing_lost: list[asyncio.Task[None]] = []
        self._page_slots = asyncio.Semaphore(self.playwright.most_pages)
        self._polls = LongPolls()
        self._has_warned = False
        crawler.signals.connect(self._close, signals.engine_stopped)

    async def render(self, request: Request, browser: Browser) -> Response:
        async with self._page_slots:
            rendering = Rendering(self._crawler, request, browser, self._step_seconds(request), self._polls)
            renewals = self._state.renewals
            try:
                response = await self._run(request.url, rendering.run)
            finally:
                if logins_of(self._crawler.spider) and hasattr(rendering, "tab"):
                    request.meta[meta.CALL_STATUSES] = dict(rendering.tab.call_statuses)
        # The cookies of a page that began before a renewal are those of the old session.
        if renewals == self._state.renewals or meta.LOGIN in request.meta:
            rendering.cookies.update_jar(is_renewal=request.meta.get(meta.LOGIN) == "renewal")
        # The middleware that checks pages sees only the first page of a pager.
        for number, (url, body) in enumerate(getattr(response.body, "later", ()), 2):
            if fault := page_fault(self._crawler, request, response.replace(url=url, body=body)):
                raise RenderFailed(f"On page {number} of the pager, {fault}")
        self._crawler.stats.inc_value("beans/browser/pages")
        if rendering.tab.unanswered:
            self._report_unsettled(response.url, rendering.tab.unanswered)
        return response

    async def _run(self, url: str, job: Job) -> Response:
        """A job that finds the browser already lost gets one more attempt, which uses none of its retries."""
        for _ in range(2):
            playwright = self.playwright
            try:
                return await playwright.run(url, job)
            except BrowserLost as lost:
                if lost.during_job:
                    break
            finally:
                if playwright.is_lost and playwright is self.playwright:
                    self.playwright = PlaywrightAdapter(self._crawler)
                if playwright.is_lost and not playwright.jobs:
                    self._closing_lost.append(asyncio.create_task(playwright.close()))
        raise RenderFailed("The browser or its driver died or froze, and is replaced.")

    def _step_seconds(self, request: Request) -> float:
        """Scrapy's default of three minutes is too long to wait for an element that will not come."""
        seconds = float(request.meta.get("download_timeout") or DOWNLOAD_TIMEOUT)
        if seconds != DOWNLOAD_TIMEOUT:
            return seconds
        milliseconds = self.playwright.navigation_timeout_ms
        return STEP_SECONDS if milliseconds is None else milliseconds / 1000 or seconds

    def _report_unsettled(self, url: str, unanswered: str) -> None:
        self._crawler.stats.inc_value("beans/browser/unsettled")
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%s was read while its request for %s was still open. If the page needs that answer, Wait for what it "
                "brings; if not, block it with PLAYWRIGHT_ABORT_REQUEST. beans/browser/unsettled counts such pages.",
                url,
                unanswered,
            )

    async def _close(self) -> None:
        await asyncio.gather(*self._closing_lost, self.playwright.close())


class RenderingHandler:
    """Renders what asks for a browser, and leaves the rest to the handler whose place it took."""

    lazy = False
    scheme: ClassVar[str]
    plain: ClassVar[Any]

    @classmethod
    def around(cls, scheme: str, plain: object) -> type["RenderingHandler"]:
        """`plain` is the project's handler, or None for Scrapy's, which is chosen only after the add-ons have run."""
        return type(cls.__name__, (cls,), {"scheme": scheme, "plain": plain})

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        plain = type(self).plain or crawler.settings["DOWNLOAD_HANDLERS_BASE"][self.scheme]
        self._plain: Any = build_from_crawler(load_object(plain), crawler)
        self._takes_spider = not iscoroutinefunction(self._plain.download_request)
        if (chromium := crawler.get_extension(Chromium)) is None:
            raise SettingsError(
                "Rendering needs the extension Chromium, which EXTENSIONS turns off. Remove that entry."
            )
        self._chromium = chromium

    async def download_request(self, request: Request) -> Response:
        if browser := browser_for(self._crawler, request):
            # Scrapy's cache would keep the markup, and lose the variables and a pager's other pages.
            if self._crawler.settings.getbool("HTTPCACHE_ENABLED"):
                request.meta["dont_cache"] = True
            return await self._chromium.render(request, browser)
        # As in Scrapy, a handler that is no coroutine also takes the spider, and returns a Deferred.
        arguments = (request, self._crawler.spider) if self._takes_spider else (request,)
        response: Response = await ensure_awaitable(self._plain.download_request(*arguments))
        return response

    async def close(self) -> None:
        if hasattr(self._plain, "close"):
            await ensure_awaitable(self._plain.close())
