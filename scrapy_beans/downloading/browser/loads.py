"""The documents, scripts and data that a page is still loading.

Playwright reports an intercepted request only once it has been let through, which a busy crawl can delay for any
length of time. So the page's own announcements are followed too, and a clock alone never proves that all is quiet.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

from playwright.async_api import CDPSession, Error, Page, Request

from scrapy_beans.downloading.browser.patience import POLL_SECONDS, Patience

CONTENT = ("document", "script", "xhr", "fetch")
# No timer ever fires in a page that may not run scripts.
_AFTER_DUE_TIMERS = "matchMedia('(scripting: none)').matches || new Promise(done => setTimeout(done))"


class Loads:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._session: CDPSession
        self._open: dict[Request | str, str] = {}
        self._stirred = 0.0
        page.on("request", self._reported)
        page.on("requestfinished", self._ended)
        page.on("requestfailed", self._ended)

    async def watch(self) -> None:
        self._session = session = await self._page.context.new_cdp_session(self._page)
        session.on("Network.requestWillBeSent", self._announced)
        session.on("Network.loadingFinished", lambda event: self._ended(event["requestId"]))
        session.on("Network.loadingFailed", lambda event: self._ended(event["requestId"]))
        session.on("Page.frameNavigated", self._navigated)
        await session.send("Page.enable")
        await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})

    def __contains__(self, request: Request) -> bool:
        return request in self._open

    def oldest(self) -> str | None:
        """The URL of the request that has been open longest."""
        return next(iter(self._open.values()), None)

    def forget(self) -> None:
        self._open.clear()

    async def quiet_for(self, seconds: float, patience: Patience) -> None:
        """Return when nothing is open and the page confirms that nothing has been for that long, or on giving up."""
        self._stirred = time.monotonic()
        while not patience.spent:
            stirred = self._stirred
            if not self._open and time.monotonic() - stirred >= seconds:
                await self._catch_up()
                if not self._open and self._stirred == stirred:
                    return
            await patience.wait()
        await self._catch_up()

    async def finish(self) -> None:
        """Wait for the requests that are under way, however slow."""
        await self._catch_up()
        waiting = set(self._open)
        while waiting & self._open.keys():
            await asyncio.sleep(POLL_SECONDS)

    async def _catch_up(self) -> None:
        """A session's answer comes after all that the page has told that session, so both are asked."""
        try:
            await self._session.send("Runtime.evaluate", {"expression": _AFTER_DUE_TIMERS, "awaitPromise": True})
            await self._page.evaluate("0")
        except Error:
            # The page is navigating, or has crashed. In that case the next step says so.
            with suppress(Error):
                await self._page.wait_for_load_state("domcontentloaded")
                self._stirred = time.monotonic()

    def _reported(self, request: Request) -> None:
        if request.resource_type in CONTENT:
            self._open[request] = request.url

    def _announced(self, event: dict[str, Any]) -> None:
        # A worker's script has no loader. Like a frame's document, it may end in a session other than this one.
        if event.get("type") in ("Script", "XHR", "Fetch") and event["loaderId"]:
            self._open[event["requestId"]] = event["request"]["url"]

    def _navigated(self, event: dict[str, Any]) -> None:
        """The requests of a page that has been left never end."""
        if "parentId" not in event["frame"]:
            for request in list(self._open):
                if isinstance(request, str) or not request.is_navigation_request():
                    self._ended(request)

    def _ended(self, request: Request | str) -> None:
        if self._open.pop(request, None):
            self._stirred = time.monotonic()
