"""An open page: what it is loading, and what it shows."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from playwright.async_api import Error, Page, Request, Response

from scrapy_beans.beans.login import bare_url
from scrapy_beans.downloading.browser.pending_requests import (
    POLL_SECONDS,
    Deadline,
    FailedSubrequests,
    LongPolls,
    PendingRequests,
    network_fault,
)
from scrapy_beans.errors import ReadError
from scrapy_beans.fields.jsvar import declared_names
from scrapy_beans.parsing.json import parse_json
from scrapy_beans.parsing.page import Rendered
from scrapy_beans.runtime.playwright import first_line

QUIET_SECONDS = 0.25
# How long a page has to repeat a request that failed.
REPEAT_SECONDS = 2.0
_PAGE_JS = files(__package__).joinpath("page.js").read_text(encoding="utf-8")
_VARIABLE = """(read => {
  let value;
  try { value = read(); } catch (error) {
    if (error instanceof ReferenceError) return null;
    throw error;
  }
  return JSON.stringify(value, (key, part) => {
    if (typeof part === "bigint") return JSON.rawJSON(String(part));
    if (Number.isInteger(part) && !Number.isSafeInteger(part) && Math.abs(part) < 1e21)
      throw Error("an integer is too long for JavaScript to keep exactly");
    if (part instanceof Node) throw Error("it holds an element");
    return part instanceof Map ? Object.fromEntries(part) : part instanceof Set ? [...part] : part;
  });
})(() => %s)"""


class RenderFailed(Exception):
    """The page hung or crashed, or an action failed. It is retried, and is no fault of a proxy's."""


class Tab:
    def __init__(self, page: Page, seconds: float, polls: LongPolls) -> None:
        self.page = page
        self.seconds = seconds
        self.document: Response | None = None
        """The reply that the page now shows."""
        self.call_statuses: dict[str, int] = {}
        """For each URL without its query, the status of its last answer to the page's scripts."""
        self._still_open: str | None = None
        self._abandoned: str | None = None
        self._crashed = False
        self._faults: list[str] = []
        self._failed_requests = FailedSubrequests(page)
        page.set_default_timeout(0)
        page.on("crash", self._crash)
        page.on("response", self._answered)
        page.on("requestfailed", self._failed)
        # It listens last, so that a request that has just failed is still in it for the listener above.
        self.pending = PendingRequests(page, polls)

    @property
    def unanswered(self) -> str | None:
        """The URL of a request that was still open when the page's time to settle ran out."""
        return self._abandoned or self._still_open

    @asynccontextmanager
    async def step(self, name: object) -> AsyncIterator[None]:
        """Limit the block's time, and name it in any failure. Playwright's timeout would not stop an endless script."""
        try:
            async with asyncio.timeout(None) as limit:
                watch = asyncio.create_task(self._expire(limit))
                try:
                    yield
                finally:
                    watch.cancel()
        except TimeoutError:
            if self._gone():
                raise RenderFailed(f"{name} failed, as the page crashed or was closed.") from None
            raise RenderFailed(f"{name} took over {self.seconds:g} seconds. If it needs more, set `timeout`.") from None
        except Error as error:
            raise RenderFailed(f"{name} failed: {first_line(error)}") from None

    async def settle(self, quiet: float = QUIET_SECONDS) -> None:
        """Wait until the page stops loading. Call it in a step: it has its own time limit, and pauses the step's."""
        if late := await self.pending.settle(quiet, self.seconds, self._shown):
            raise RenderFailed(
                f"The page is incomplete, as {late} gave no answer in {self.seconds:g} seconds. "
                "If it needs more, set `timeout`."
            )
        self._still_open = self.pending.oldest()

    async def call(self, function: str, argument: object = None) -> Any:
        """Call one of the functions in page.js."""
        return await self.pending.evaluate_isolated(f"(\n{_PAGE_JS}).{function}({json.dumps(argument)})")

    def reset_requests(self) -> None:
        """Ignore the requests and faults so far, so that the next action is judged only by its own."""
        self._abandoned = self.unanswered
        self.pending.forget()
        self._faults.clear()

    def check_requests(self, action: object) -> None:
        if self._faults:
            raise RenderFailed(f"{action} stopped short of the end, as {self._faults[0]}.")

    async def check_complete(self) -> None:
        """Fail if the page lacks its data or a script, as it would be read with its placeholders."""
        if not self._failed_requests.first():
            return
        deadline = Deadline(REPEAT_SECONDS)
        while self._failed_requests.first() and not deadline.spent:
            await deadline.wait()
        async with self.step("Completing the page"):
            await self.settle()
        if failure := self._failed_requests.first():
            raise RenderFailed(
                f"The page is incomplete, as {failure}. If it does not need that request, "
                "block it with the browser's `block` or PLAYWRIGHT_ABORT_REQUEST."
            )

    async def snapshot(self) -> tuple[str, Rendered]:
        async with self.step("Reading the page"):
            if not self.page.url.startswith("http"):
                raise RenderFailed(f"The page led nowhere: {self._faults[-1] if self._faults else self.page.url}.")
            body = Rendered((await self.call("markup") or await self.page.content()).encode(errors="replace"))
            body.variables = {name: await self._variable(name) for name in declared_names()}
            return self.page.url, body

    async def _shown(self) -> object:
        try:
            return await self.call("content")
        except Error:
            # The page is navigating, or has crashed. In that case the next step says so.
            return None

    async def _variable(self, name: str) -> Any:
        try:
            text = await self.page.evaluate(_VARIABLE % name.replace(".", "?."))
            return None if text is None else parse_json(text)
        except ReadError as error:
            return error
        except Error as error:
            return ReadError(f"{name} cannot be read as JSON ({first_line(error)})", "Name a part of it.")

    async def _expire(self, limit: asyncio.Timeout) -> None:
        """End the step when its time is up, or at once if the page has crashed or closed."""
        deadline = Deadline(self.seconds)
        while not (deadline.spent or self._gone()):
            await (asyncio.sleep(POLL_SECONDS) if self.pending.is_waiting else deadline.wait())
        limit.reschedule(0)

    def _gone(self) -> bool:
        return self._crashed or self.page.is_closed()

    def _crash(self, _: Page) -> None:
        self._crashed = True

    def _answered(self, response: Response) -> None:
        request = response.request
        if request.is_navigation_request() and request.frame == self.page.main_frame:
            self.document = response
        elif request.resource_type in ("xhr", "fetch"):
            self.call_statuses[bare_url(request.url)] = response.status
        if request in self.pending and (response.status >= 500 or response.status in (401, 403, 408, 429)):
            self._faults.append(f"{request.url} gave HTTP {response.status}")

    def _failed(self, request: Request) -> None:
        if request in self.pending and (fault := network_fault(request)):
            self._faults.append(fault)
