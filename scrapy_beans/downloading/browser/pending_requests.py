"""What a page is still loading, how long to wait for it, and which of its requests failed.

Playwright reports an intercepted request only once it has been let through, which a busy crawl can delay for any
length of time. So we also follow Chromium's network events, and ask the page before we take it for idle.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from playwright.async_api import CDPSession, Error, Page, Request, Response

from scrapy_beans.downloading.credentials import site_of

POLL_SECONDS = 0.03
_LONGEST_POLL_SECONDS = 0.1
_MOST_ENDPOINTS = 10_000
CONTENT = ("document", "script", "xhr", "fetch")
OTHER_SITES_SECONDS = 10.0
# How long a known long poll is still waited for, in case it answers this time.
POLL_GRACE_SECONDS = 1.5
# No timer ever fires in a page that may not run scripts.
_AFTER_DUE_TIMERS = "matchMedia('(scripting: none)').matches || new Promise(done => setTimeout(done))"


def network_fault(request: Request) -> str | None:
    """Why a failed request failed, unless it was blocked or the page cancelled it."""
    failure = request.failure or ""
    if failure.startswith("net::") and not failure.startswith(("net::ERR_ABORTED", "net::ERR_BLOCKED")):
        return f"{request.url} failed with {failure}"
    return None


class FailedSubrequests:
    """The page's requests for scripts and data that failed, and that it has not repeated with success."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._faults: dict[tuple[str, str, bytes | None], str] = {}
        page.on("response", self._answered)
        page.on("requestfailed", self._failed)

    def first(self) -> str | None:
        site = site_of(self._page.url)
        return next((fault for (url, *_), fault in self._faults.items() if site_of(url) == site), None)

    def _answered(self, response: Response) -> None:
        request = response.request
        if request.is_navigation_request() and request.frame == self._page.main_frame:
            self._faults.clear()
        elif (response.status >= 500 or response.status in (408, 429)) and self._is_readable(response):
            self._note(request, f"{request.url} gave HTTP {response.status}")
        elif self._faults and (response.ok or response.status == 304):
            self._faults.pop(_asked(request), None)

    def _is_readable(self, response: Response) -> bool:
        """A page cannot read another origin's reply without CORS. If it tries, the request is reported as failed."""
        return (
            response.request.resource_type == "script"
            or urlsplit(response.url)[:2] == urlsplit(self._page.url)[:2]
            or "access-control-allow-origin" in response.headers
        )

    def _failed(self, request: Request) -> None:
        if fault := network_fault(request):
            self._note(request, fault)
        elif request.resource_type == "script" and request.failure == "net::ERR_BLOCKED_BY_ORB":
            # Chromium hides the error page that another origin sends in place of a script.
            self._note(request, f"{request.url} gave no script")

    def _note(self, request: Request, fault: str) -> None:
        if request.resource_type in ("script", "xhr", "fetch"):
            self._faults[_asked(request)] = fault


def _asked(request: Request) -> tuple[str, str, bytes | None]:
    """What the page asked for, before any redirect."""
    while request.redirected_from:
        request = request.redirected_from
    return request.url, request.method, request.post_data_buffer


# The parts of a request that may differ each time it is made: ids, cursors, and parameters that defeat caches.
_VARYING = re.compile(r"(?<=[?&]t=)[^&\s]*|(?<=[?&]_=)[^&\s]*|(?<=[?&]sid=)[^&\s]*|(?<![\w-])[\w-]*?\d[\w-]*")
_WORD = re.compile(r"[\w-]+")


class Endpoint(NamedTuple):
    shape: int
    """A hash of the method, URL and body without their varying parts."""
    subject: frozenset[str]
    """The varying parts that the page's own URL has too, such as a product's id."""

    @classmethod
    def of(cls, method: str, url: str, body: str, page_url: str) -> "Endpoint":
        *origin, target = url.split("/", 3)
        text = f"{target} {body}"
        words = _WORD.findall(page_url.split("/", 3)[-1])
        shape = hash((method, *origin, _VARYING.sub("*", text)))
        return cls(shape, frozenset(_VARYING.findall(text)).intersection(words))


class LongPolls:
    """The endpoints that kept a page busy for the whole of its timeout, and those that are known to answer."""

    def __init__(self) -> None:
        self._subjects: dict[int, set[frozenset[str]]] = {}
        self._answering_first: set[int] = set()
        self._data: set[int] = set()

    def add(self, endpoint: Endpoint, *, answers_first: bool) -> None:
        """With `answers_first`, a page's first request to it brings data, and only the later ones are polls."""
        subjects = self._subjects.setdefault(endpoint.shape, set())
        if len(subjects) < 2:
            subjects.add(endpoint.subject)
        if answers_first:
            self._answering_first.add(endpoint.shape)

    def add_data(self, endpoint: Endpoint) -> None:
        """Record that the endpoint gives data: it answered, and the page settled without asking it again."""
        if len(self._data) < _MOST_ENDPOINTS or endpoint.shape in self._subjects:
            self._data.add(endpoint.shape)

    def is_data(self, endpoint: Endpoint) -> bool:
        return endpoint.shape in self._data

    def is_poll(self, endpoint: Endpoint, *, is_repeat: bool) -> bool:
        if self.is_data(endpoint) or (endpoint.shape in self._answering_first and not is_repeat):
            return False
        # A request that hung for one product may well answer for another. It is a poll for all once two have hung.
        subjects = self._subjects.get(endpoint.shape, ())
        return endpoint.subject in subjects or len(subjects) > 1


class Deadline:
    """A time limit that counts only the time spent in `wait`, and not that lost to a busy page or event loop."""

    def __init__(self, seconds: float) -> None:
        self._seconds = self._left = seconds

    @property
    def used(self) -> float:
        return self._seconds - self._left

    @property
    def spent(self) -> bool:
        return self._left <= 0

    async def wait(self, seconds: float = POLL_SECONDS) -> None:
        until = self._left - seconds
        while self._left > until:
            start = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)
            self._left -= min(time.monotonic() - start, _LONGEST_POLL_SECONDS)


class _OpenRequest(NamedTuple):
    url: str
    site: str
    endpoint: Endpoint
    start: float
    is_repeat: bool
    """Whether the endpoint had already answered this page."""


@dataclass
class _EndpointHistory:
    """How one of the site's endpoints has answered this page."""

    endpoint: Endpoint
    was_prompt: bool
    last: float = 0.0
    is_repeated: bool = False


class PendingRequests:
    """The page's open requests for documents, scripts and data."""

    def __init__(self, page: Page, polls: LongPolls) -> None:
        self._page = page
        self._session: CDPSession
        self._frame = ""
        self._open: dict[Request | str, _OpenRequest] = {}
        self._answers: dict[int, _EndpointHistory] = {}
        self._polls = polls
        self._poll_since: dict[int, float] = {}
        self._awaits_others = True
        self.is_waiting = False
        """True while `settle` waits for the network, and not for the page."""
        self._last_activity = 0.0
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

    async def evaluate_isolated(self, expression: str) -> Any:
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
        deadline, self._last_activity, shown_early = Deadline(seconds), time.monotonic(), None
        try:
            while not deadline.spent:
                self._awaits_others = deadline.used < min(OTHER_SITES_SECONDS, seconds / 2)
                last_activity = self._last_activity
                if not self._awaited() and time.monotonic() - last_activity >= quiet:
                    await self._catch_up()
                    if not self._awaited() and self._last_activity == last_activity:
                        self._note_data()
                        return None
                if shown_early is None and deadline.used >= POLL_GRACE_SECONDS:
                    shown_early = await shown()
                self.is_waiting = True
                await deadline.wait()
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

    def _is_awaited(self, load: _OpenRequest) -> bool:
        if not self._is_own(load):
            return self._awaits_others
        if not self._polls.is_poll(load.endpoint, is_repeat=load.is_repeat):
            return True
        return time.monotonic() - self._poll_since.setdefault(load.endpoint.shape, load.start) < POLL_GRACE_SECONDS

    def _is_own(self, load: _OpenRequest) -> bool:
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
        """Receive all events so far. A session replies after its earlier events, so ask ours and Playwright's."""
        try:
            await self._session.send("Runtime.evaluate", {"expression": _AFTER_DUE_TIMERS, "awaitPromise": True})
            await self._page.evaluate("0")
        except Error:
            # The page is navigating, or has crashed. In that case the next step says so.
            with suppress(Error):
                await self._page.wait_for_load_state("domcontentloaded")
                self._last_activity = time.monotonic()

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
        self._open[request] = _OpenRequest(
            url, site_of(url), endpoint, time.monotonic(), endpoint.shape in self._answers
        )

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
            first = _EndpointHistory(load.endpoint, was_prompt=now - load.start < POLL_GRACE_SECONDS)
            answers = self._answers.setdefault(load.endpoint.shape, first)
            answers.last, answers.is_repeated = now, answers.is_repeated or load.is_repeat
        self._ended(request)

    def _ended(self, request: Request | str) -> None:
        if (load := self._open.pop(request, None)) and self._is_awaited(load):
            self._last_activity = time.monotonic()
