"""The documents, scripts and data that a page is still loading.

Playwright reports an intercepted request only once it has been let through, which a busy crawl can delay for any
length of time. So the page's own announcements are followed too, and a clock alone never proves that all is quiet.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from playwright.async_api import CDPSession, Error, Page, Request

from scrapy_beans.downloading.browser.losses import site_of
from scrapy_beans.downloading.browser.patience import POLL_SECONDS, Deadline
from scrapy_beans.downloading.browser.polls import Endpoint, LongPolls

CONTENT = ("document", "script", "xhr", "fetch")
OTHER_SITES_SECONDS = 10.0
# How long a known long poll is still waited for, in case it answers this time.
POLL_GRACE_SECONDS = 1.5
# No timer ever fires in a page that may not run scripts.
_AFTER_DUE_TIMERS = "matchMedia('(scripting: none)').matches || new Promise(done => setTimeout(done))"


class _Load(NamedTuple):
    url: str
    site: str
    endpoint: Endpoint
    start: float
    is_repeat: bool
    """Whether the endpoint had already answered this page."""


@dataclass
class _Answers:
    """How one of the site's endpoints has answered this page."""

    endpoint: Endpoint
    was_prompt: bool
    last: float = 0.0
    is_repeated: bool = False


class PendingRequests:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._session: CDPSession
        self._frame = ""
        self._open: dict[Request | str, _Load] = {}
        self._answers: dict[int, _Answers] = {}
        self._polls = LongPolls.of(page)
        self._poll_since: dict[int, float] = {}
        self._awaits_others = True
        self.is_waiting = False
        """True while `settle` waits for the network, and not for the page."""
        self._stirred = 0.0
        page.on("request", self._reported)
        page.on("requestfinished", self._finished)
        page.on("requestfailed", self._ended)

    async def watch(self) -> None:
        self._session = session = await self._page.context.new_cdp_session(self._page)
        session.on("Network.requestWillBeSent", self._announced)
        session.on("Network.loadingFinished", lambda event: self._finished(event["requestId"]))
        session.on("Network.loadingFailed", lambda event: self._ended(event["requestId"]))
        session.on("Page.frameNavigated", self._navigated)
        await session.send("Page.enable")
        self._frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})

    async def evaluate_apart(self, expression: str) -> Any:
        """Run JavaScript in an isolated world, where the page's scripts have not replaced `Map` or `Element`."""
        world = await self._session.send("Page.createIsolatedWorld", {"frameId": self._frame, "worldName": "beans"})
        options = {"contextId": world["executionContextId"], "awaitPromise": True, "returnByValue": True}
        reply = await self._session.send("Runtime.evaluate", {"expression": expression, **options})
        if "exceptionDetails" in reply:
            raise Error(reply["result"].get("description", "a script failed"))
        return reply["result"].get("value")

    def __contains__(self, request: Request) -> bool:
        return request in self._open

    def oldest(self) -> str | None:
        """The URL of the request that has been open longest."""
        return next((load.url for load in self._open.values()), None)

    def forget(self) -> None:
        self._open.clear()

    async def settle(self, quiet: float, seconds: float, shown: Callable[[], Awaitable[object]]) -> str | None:
        """Wait until nothing has loaded for `quiet` seconds, as the page confirms. Its own site is given `seconds`.

        `shown` tells what the page shows. Return the URL of the site's data if that did not come in time.
        """
        patience, self._stirred, shown_early = Deadline(seconds), time.monotonic(), None
        try:
            while not patience.spent:
                self._awaits_others = patience.used < min(OTHER_SITES_SECONDS, seconds / 2)
                stirred = self._stirred
                if not self._awaited() and time.monotonic() - stirred >= quiet:
                    await self._catch_up()
                    if not self._awaited() and self._stirred == stirred:
                        self._note_data()
                        return None
                if shown_early is None and patience.used >= POLL_GRACE_SECONDS:
                    shown_early = await shown()
                self.is_waiting = True
                await patience.wait()
                self.is_waiting = False
            await self._catch_up()
            return self._note_polls(has_changed=await shown() != shown_early)
        finally:
            self._awaits_others, self.is_waiting = True, False

    async def finish(self) -> None:
        """Wait for the requests that are under way, however slow."""
        await self._catch_up()
        waiting = set(self._open)
        while waiting.intersection(self._awaited()):
            await asyncio.sleep(POLL_SECONDS)

    async def is_idle(self) -> bool:
        await self._catch_up()
        return not self._awaited()

    def _awaited(self) -> list[Request | str]:
        return [request for request, load in self._open.items() if self._is_awaited(load)]

    def _is_awaited(self, load: _Load) -> bool:
        if not self._is_own(load):
            return self._awaits_others
        if not self._polls.is_poll(load.endpoint, is_repeat=load.is_repeat):
            return True
        return time.monotonic() - self._poll_since.setdefault(load.endpoint.shape, load.start) < POLL_GRACE_SECONDS

    def _is_own(self, load: _Load) -> bool:
        return load.site == site_of(self._page.url)

    def _note_data(self) -> None:
        asking = {load.endpoint.shape for load in self._open.values()}
        for shape, answers in self._answers.items():
            if shape not in asking and not answers.is_repeated:
                self._polls.add_data(answers.endpoint)

    def _note_polls(self, *, has_changed: bool) -> str | None:
        """What is still open at the timeout, or still being repeated, is a poll unless it is known to be data."""
        busy = [(load.endpoint, load.url) for load in self._open.values() if self._is_own(load)]
        for endpoint, url in busy:
            if self._polls.is_data(endpoint) and endpoint.shape not in self._answers:
                return url
        recent = time.monotonic() - POLL_GRACE_SECONDS
        repeated = [
            answers.endpoint for answers in self._answers.values() if answers.is_repeated and answers.last > recent
        ]
        for endpoint in {*repeated, *(endpoint for endpoint, _ in busy)}:
            answers = self._answers.get(endpoint.shape)
            self._polls.add(endpoint, answers_first=answers is not None and (answers.was_prompt or has_changed))
        return None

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
            self._began(
                request, request.method, request.url, (request.post_data_buffer or b"").decode(errors="replace")
            )

    def _announced(self, event: dict[str, Any]) -> None:
        # A worker's script has no loader. Like a frame's document, it may end in a session other than this one.
        if event.get("type") in ("Script", "XHR", "Fetch") and event["loaderId"]:
            request = event["request"]
            self._began(event["requestId"], request["method"], request["url"], request.get("postData", ""))

    def _began(self, request: Request | str, method: str, url: str, body: str) -> None:
        endpoint = Endpoint.of(method, url, body, self._page.url)
        self._open[request] = _Load(url, site_of(url), endpoint, time.monotonic(), endpoint.shape in self._answers)

    def _navigated(self, event: dict[str, Any]) -> None:
        """The requests of a page that has been left never end."""
        if "parentId" not in event["frame"]:
            self._frame = event["frame"]["id"]
            for request in list(self._open):
                if isinstance(request, str) or not request.is_navigation_request():
                    self._ended(request)

    def _finished(self, request: Request | str) -> None:
        # Each request is heard of twice, and is counted by Playwright's report.
        if (load := self._open.get(request)) and not isinstance(request, str) and self._is_own(load):
            now = time.monotonic()
            first = _Answers(load.endpoint, was_prompt=now - load.start < POLL_GRACE_SECONDS)
            answers = self._answers.setdefault(load.endpoint.shape, first)
            answers.last, answers.is_repeated = now, answers.is_repeated or load.is_repeat
        self._ended(request)

    def _ended(self, request: Request | str) -> None:
        if (load := self._open.pop(request, None)) and self._is_awaited(load):
            self._stirred = time.monotonic()
