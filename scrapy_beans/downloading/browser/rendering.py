"""One request, rendered through scrapy-playwright's hooks."""

import asyncio
import time
from base64 import b64decode
from contextlib import AsyncExitStack, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from playwright.async_api import Error, Page, Route
from scrapy import Request
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadConnectionRefusedError, DownloadFailedError, DownloadTimeoutError
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import load_object
from scrapy_playwright.page import PageMethod

from scrapy_beans.beans import options_of
from scrapy_beans.beans.browser import Browser
from scrapy_beans.downloading.browser import browser_for
from scrapy_beans.downloading.browser.actions import perform
from scrapy_beans.downloading.browser.cookies import CookieSync
from scrapy_beans.downloading.browser.navigation import Navigation, headers_of
from scrapy_beans.downloading.browser.pending_requests import LongPolls
from scrapy_beans.downloading.browser.tab import RenderFailed, Tab
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.playwright import Download, first_line
from scrapy_beans.runtime.registry import readers_of

STEP_SECONDS = 30.0
_NETWORK_FAULTS: dict[str, type[Exception]] = {
    "net::ERR_PROXY_CONNECTION_FAILED": DownloadConnectionRefusedError,
    "net::ERR_TUNNEL_CONNECTION_FAILED": TunnelError,
    "net::": DownloadFailedError,
}


class _Loaded(Exception):
    """Ends scrapy-playwright's part early, which saves it waiting for and copying a page that is read later anyway."""


class Rendering:
    """scrapy-playwright opens a page, calls `_prepare`, loads the URL, then calls `_loaded` and the user's methods."""

    tab: Tab

    def __init__(self, crawler: Crawler, request: Request, browser: Browser, seconds: float, polls: LongPolls) -> None:
        self._crawler, self._request, self._browser = crawler, request, browser
        self._seconds, self._polls = seconds, polls
        self.cookies = CookieSync(crawler, request)
        self._navigation = Navigation(request, self.cookies)
        self._abort = crawler.settings.get("PLAYWRIGHT_ABORT_REQUEST")
        self._methods = [PageMethod(self._loaded)]
        self._time_limit = AsyncExitStack()
        self._loading_since: float | None = None

    async def run(self, download: Download) -> Response:
        try:
            async with self._time_limit:
                await self._time_limit.enter_async_context(asyncio.timeout(STEP_SECONDS))
                with suppress(_Loaded):
                    await download(Request(self._request.url, meta=self._meta()))
        except RenderFailed as error:
            raise self._as_download_error(error) from None
        except (Error, TimeoutError) as error:
            raise RenderFailed(f"The browser did not open a page: {first_line(error) or 'it took too long'}") from None
        try:
            response = self._navigation.unrendered or await self._read()
        except Error as error:
            raise RenderFailed(f"The browser failed: {first_line(error)}") from None
        async with self.tab.step("Reading the cookies"):
            await self.cookies.from_browser(self.tab.page.context)
        return response

    def _meta(self) -> dict[str, Any]:
        given = self._request.meta
        context = {
            "service_workers": "block",
            **self._crawler.settings.getdict("PLAYWRIGHT_CONTEXTS").get("default", {}),
            **_agent_and_proxy(self._request),
            **(given.get("playwright_context_kwargs") or {}),
        }
        if context.get("user_data_dir"):
            raise RequestFailed("A bean's page has a fresh browser context, so it cannot use user_data_dir. Remove it.")
        goto = {"referer": self._navigation.referer, "timeout": 0, **(given.get("playwright_page_goto_kwargs") or {})}
        return {
            "playwright_include_page": True,
            "playwright_context_kwargs": context,
            "playwright_page_init_callback": self._prepare,
            "playwright_page_goto_kwargs": goto,
            "playwright_page_methods": self._methods,
            "playwright_page_event_handlers": given.get("playwright_page_event_handlers"),
        }

    async def _begin_step(self, name: str) -> None:
        """The step lasts until the next begins, so it also limits what scrapy-playwright does between two hooks."""
        await self._time_limit.aclose()
        await self._time_limit.enter_async_context(self.tab.step(name))

    async def _prepare(self, page: Page, _: Request) -> None:
        self.tab = Tab(page, self._seconds, self._polls)
        await self._begin_step("Preparing the page")
        await self.tab.pending.watch()
        await self._navigation.intercept(page)
        if self._abort or self._browser.block:
            await page.context.route("**", self._block)
        await self.cookies.to_browser(page.context)
        await self._begin_step("Loading the page")
        self._loading_since = time.monotonic()
        if own := self._request.meta.get("playwright_page_init_callback"):
            await load_object(own)(page, self._request)

    async def _block(self, route: Route) -> None:
        """scrapy-playwright's own way to abort a request looks like a failure of the network."""
        if route.request.resource_type in self._browser.block or (
            self._abort and await ensure_awaitable(load_object(self._abort)(route.request))
        ):
            await route.abort("blockedbyclient")
        else:
            await route.continue_()

    async def _loaded(self, _: Page) -> None:
        if self._loading_since is None:  # scrapy-playwright only logs an error in `_prepare`.
            raise RenderFailed("Preparing the page failed.")
        self._request.meta["download_latency"] = time.monotonic() - self._loading_since
        self._loading_since = None
        if self._navigation.unrendered:
            raise _Loaded
        await self._begin_step("Loading the page")
        await self.tab.settle()
        if self._status >= 400 or not (own := self._request.meta.get("playwright_page_methods")):
            raise _Loaded
        await self._begin_step("Running playwright_page_methods")
        self._methods += own.values() if isinstance(own, dict) else own

    def _as_download_error(self, error: RenderFailed) -> Exception:
        """A fault of the network while the URL loads is raised as in a plain download, since it may be a proxy's."""
        if self._loading_since is None:
            return error
        for sign, kind in _NETWORK_FAULTS.items():
            if sign in str(error):
                return kind(str(error))
        timed_out = self.tab.document is None and time.monotonic() - self._loading_since >= self.tab.seconds
        return DownloadTimeoutError(str(error)) if timed_out else error

    @property
    def _status(self) -> int:
        return self.tab.document.status if self.tab.document else 200

    async def _read(self) -> Response:
        crawler, request, browser, tab = self._crawler, self._request, self._browser, self.tab
        if len(self._methods) > 1:
            async with tab.step("Running playwright_page_methods"):
                await tab.settle()
        if tab.page.url.startswith("http") and tab.page.url != request.url:
            # A script has led elsewhere, and the final URL decides who reads the page.
            browser = browser_for(crawler, request.replace(url=tab.page.url)) or Browser()
        if self._status >= 400:
            # An error page lacks what the actions look for, and its status says more than their timeout would.
            if any(self._status in options_of(bean).accept_status for bean in readers_of(crawler, request)):
                await tab.check_complete()
            pages = [await tab.snapshot()]
        else:
            pages = await perform(tab, browser.actions)
        (url, body), *later = pages
        body.later = later
        async with tab.step("Reading the page"):
            headers = headers_of(await tab.document.headers_array()) if tab.document else Headers()
        headers["Content-Type"] = "text/html; charset=utf-8"
        return HtmlResponse(url, status=self._status, headers=headers, body=body, encoding="utf-8", flags=["rendered"])


def _agent_and_proxy(request: Request) -> dict[str, Any]:
    """The options that give a browser context the request's User-Agent and proxy."""
    options: dict[str, Any] = {}
    if agent := request.headers.get("User-Agent"):
        options["user_agent"] = agent.decode("latin-1")
    if proxy := request.meta.get("proxy"):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        scheme, _, token = (request.headers.get("Proxy-Authorization") or b"").partition(b" ")
        if scheme.lower() == b"basic":
            user, _, password = b64decode(token, b"-_").decode("latin-1").partition(":")
        # Chromium would go straight to a local address.
        options["proxy"] = {"server": f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", "bypass": "<-loopback>"}
        if user:
            options["proxy"] |= {"username": user, "password": password}
    return options
