"""The private parts of scrapy-playwright that we use. `tests/runtime/test_playwright.py` is its contract.

It needs the extra `browser`, so only a crawl that renders imports it.
"""

import asyncio
import logging
import shutil
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from itertools import count
from typing import Any
from unittest.mock import patch

from scrapy import Request
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy_playwright._loop import _ThreadedLoopAdapter
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

from scrapy_beans import meta
from scrapy_beans.runtime.failures import RequestFailed

Download = Callable[[Request], Awaitable[Response]]
Job = Callable[[Download], Awaitable[Response]]
"""It runs in Playwright's event loop, which on Windows has its own thread, and may download one request."""

ANSWER_SECONDS = 10
_CONTEXT = "scrapy-beans-"
# WebRTC would otherwise go round a proxy.
_NO_DIRECT_UDP = "--force-webrtc-ip-handling-policy=disable_non_proxied_udp"

# scrapy-playwright logs the URL of all that a page loads, and a URL can hold the text of a `Fill`.
logging.getLogger("scrapy-playwright").addFilter(
    lambda record: record.levelno > logging.DEBUG or not str(getattr(record, "context_name", "")).startswith(_CONTEXT)
)


class BrowserLost(Exception):
    """The browser or its driver died or froze."""

    def __init__(self, *, during_job: bool) -> None:
        self.during_job = during_job


def first_line(error: Exception) -> str:
    """Playwright's message without its log of the call, which quotes any text that was typed."""
    return str(error).partition("\n")[0]


class _WithoutHttp(HTTP11DownloadHandler):
    """Takes the place of scrapy-playwright's base class, which needs a reactor and has no requests to serve here."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    async def close(self) -> None:
        pass


class PlaywrightAdapter(ScrapyPlaywrightDownloadHandler, _WithoutHttp):  # type: ignore[misc]
    """One driver and one browser, started by the first job.

    Each job has a browser context of its own, and closing that frees all that the page held.
    """

    def __init__(self, crawler: Crawler) -> None:
        # Only the base class that was replaced uses the reactor that scrapy-playwright asks for.
        has_reactor = crawler.settings.getbool("TWISTED_REACTOR_ENABLED")
        with nullcontext() if has_reactor else patch("scrapy_playwright.handler.verify_installed_reactor"):
            super().__init__(crawler)
        if self.config.use_threaded_loop:
            # The thread stops with its last user and cannot start again, which would hang a later crawl.
            _ThreadedLoopAdapter.start(id(PlaywrightAdapter))
        self.most_pages: int = min(self.config.max_pages_per_context or 16, self.config.max_contexts or 1000)
        self.navigation_timeout_ms: float | None = self.config.navigation_timeout_ms
        self.jobs = 0
        self.is_lost = False
        self._numbers = count()
        self._starting = asyncio.Lock()
        self.config.startup_context_kwargs = {}
        self.config.restart_disconnected_browser = False
        self.config.target_closed_max_retries = 0  # Retries are Scrapy's, and a login's password is sent only once.
        options = self.config.launch_options
        options["args"] = [_NO_DIRECT_UDP, *options.get("args", ())]
        # Ctrl-C is Scrapy's to handle: it lets the open pages finish.
        options.setdefault("handle_sigint", False)
        if "channel" not in options and (found := shutil.which("chromium") or shutil.which("chromium-browser")):
            options.setdefault("executable_path", found)

    async def run(self, url: str, job: Job) -> Response:
        self.jobs += 1
        try:
            response: Response = await self.download_request(
                Request(url, meta={"playwright": True, meta.BROWSER_JOB: job})
            )
            return response
        finally:
            self.jobs -= 1

    async def _launch(self) -> None:
        """scrapy-playwright calls this when the engine starts. We wait for the first job."""

    async def _start(self) -> None:
        async with self._starting:
            if hasattr(self, "browser"):
                return
            try:
                await super()._launch()
                await self._maybe_launch_browser()
            except Exception as error:
                await self._close()
                raise RequestFailed(
                    f"The browser did not start ({first_line(error)}). Put chromium on PATH, run "
                    "`playwright install chromium`, or set executable_path in PLAYWRIGHT_LAUNCH_OPTIONS."
                ) from error
            self.stats.inc_value("beans/browser/launches")

    async def _download_request(self, request: Request, spider: Any = None) -> Response:
        await self._start()
        if not await self._is_alive():
            raise BrowserLost(during_job=False)
        name, download = f"{_CONTEXT}{next(self._numbers)}", super()._download_request
        job: Job = request.meta[meta.BROWSER_JOB]
        try:
            return await job(lambda page: download(page.replace(meta={**page.meta, "playwright_context": name})))
        except Exception:
            if not await self._is_alive():
                raise BrowserLost(during_job=True) from None
            raise
        finally:
            held = self.context_wrappers.get(name)
            if held and not self.is_lost and not await _succeeds_in_time(held.context.close()):
                self.is_lost = True

    async def _is_alive(self) -> bool:
        async def ping() -> None:
            await (await self.browser.new_browser_cdp_session()).detach()

        if not self.is_lost and not await _succeeds_in_time(ping()):
            self.is_lost = True
        return not self.is_lost

    async def _close(self) -> None:
        """Close the browser, then stop the driver, which kills a browser that did not close."""
        self.context_wrappers.clear()
        for name in ("browser", "browser_provider"):
            if part := getattr(self, name, None):
                await _succeeds_in_time(part.close())


async def _succeeds_in_time(call: Awaitable[object]) -> bool:
    """Whether the call succeeds in time. A blocked event loop uses up at most one of its seconds."""
    task = asyncio.ensure_future(call)
    for _ in range(ANSWER_SECONDS):
        await asyncio.wait([task], timeout=1)
        if task.done():
            return not task.cancelled() and task.exception() is None
    task.cancel()
    return False
