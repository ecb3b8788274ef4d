"""One request, rendered in a browser context of its own."""

import logging
import time
from base64 import b64decode
from typing import Any
from urllib.parse import unquote, urlsplit

from playwright.async_api import BrowserContext, Error, Route
from scrapy import Request
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadConnectionRefusedError, DownloadFailedError, DownloadTimeoutError
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.settings.default_settings import DOWNLOAD_TIMEOUT
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import load_object

from scrapy_beans.beans import options_of
from scrapy_beans.beans.browser import Browser
from scrapy_beans.downloading.browser.actions import perform
from scrapy_beans.downloading.browser.choice import browser_for
from scrapy_beans.downloading.browser.chromium import Chromium
from scrapy_beans.downloading.browser.cookies import CookieLoan
from scrapy_beans.downloading.browser.navigation import Navigation, headers_of
from scrapy_beans.downloading.browser.tab import RenderFailed, Tab, first_line
from scrapy_beans.downloading.faults import page_fault
from scrapy_beans.engine.readers import readers_of

logger = logging.getLogger(__name__)

STEP_SECONDS = 30.0
_NETWORK_FAULTS: dict[str, type[Exception]] = {
    "net::ERR_PROXY_CONNECTION_FAILED": DownloadConnectionRefusedError,
    "net::ERR_TUNNEL_CONNECTION_FAILED": TunnelError,
    "net::": DownloadFailedError,
}


async def render(crawler: Crawler, request: Request, browser: Browser) -> Response:
    try:
        async with Chromium.of(crawler).context(_visitor(request)) as context:
            tab = Tab(await context.new_page(), _step_seconds(crawler, request))
            cookies = CookieLoan(crawler, request, context)
            async with tab.step("Preparing the page"):
                await tab.loads.watch()
                await _block(crawler, context, browser)
                await cookies.lend()
            response = await _open(tab, request) or await _read(crawler, tab, request, browser)
            async with tab.step("Reading the cookies"):
                await cookies.take_back()
    except Error as error:
        raise RenderFailed(f"The browser failed: {first_line(error)}") from None
    crawler.stats.inc_value("beans/browser/pages")
    if tab.unanswered:
        _warn_unsettled(crawler, response, tab.unanswered)
    return response


def _warn_unsettled(crawler: Crawler, response: Response, unanswered: str) -> None:
    crawler.stats.inc_value("beans/browser/unsettled")
    if crawler.stats.get_value("beans/browser/unsettled") == 1:
        logger.warning(
            "%s was read while its request for %s was still open. If the page needs that answer, Wait for what it "
            "brings; if not, block it with PLAYWRIGHT_ABORT_REQUEST. beans/browser/unsettled counts such pages.",
            response.url,
            unanswered,
        )


async def _open(tab: Tab, request: Request) -> Response | None:
    """A fault of the network is raised as in a plain download, since it may be a proxy's."""
    start = time.monotonic()
    try:
        async with tab.step("Loading the page"):
            unrendered = await Navigation(tab.page, request).open()
    except RenderFailed as error:
        for sign, kind in _NETWORK_FAULTS.items():
            if sign in str(error):
                raise kind(str(error)) from None
        if tab.document is None and time.monotonic() - start >= tab.seconds:
            raise DownloadTimeoutError(str(error)) from None
        raise
    request.meta["download_latency"] = time.monotonic() - start
    return unrendered


async def _read(crawler: Crawler, tab: Tab, request: Request, browser: Browser) -> Response:
    async with tab.step("Loading the page"):
        await tab.settle()
    if tab.page.url.startswith("http") and tab.page.url != request.url:
        # A script has led elsewhere, and the final URL decides who reads the page.
        browser = browser_for(crawler, request.replace(url=tab.page.url)) or Browser()
    if tab.document and (status := tab.document.status) >= 400:
        # An error page lacks what the actions look for, and its status says more than their timeout would.
        if any(status in options_of(bean).accept_status for bean in readers_of(crawler, request)):
            await tab.check_complete()
        pages = [await tab.snapshot()]
    else:
        pages = await perform(tab, browser.actions)
    (url, body), *later = pages
    body.later = later
    headers = headers_of(await tab.document.headers_array()) if tab.document else Headers()
    headers["Content-Type"] = "text/html; charset=utf-8"
    status = tab.document.status if tab.document else 200
    response = HtmlResponse(url, status=status, headers=headers, body=body, encoding="utf-8", flags=["rendered"])
    # The middleware that checks pages sees only the first.
    for number, (url, body) in enumerate(later, 2):
        if fault := page_fault(crawler, request, response.replace(url=url, body=body)):
            raise RenderFailed(f"On page {number} of the pager, {fault}")
    return response


def _visitor(request: Request) -> dict[str, Any]:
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


def _step_seconds(crawler: Crawler, request: Request) -> float:
    """Scrapy's default of three minutes is too long to wait for an element that will not come."""
    seconds = float(request.meta.get("download_timeout") or DOWNLOAD_TIMEOUT)
    if seconds != DOWNLOAD_TIMEOUT:
        return seconds
    milliseconds = Chromium.of(crawler).config.navigation_timeout_ms
    return STEP_SECONDS if milliseconds is None else float(milliseconds) / 1000 or seconds


async def _block(crawler: Crawler, context: BrowserContext, browser: Browser) -> None:
    own = crawler.settings.get("PLAYWRIGHT_ABORT_REQUEST")

    async def decide(route: Route) -> None:
        if route.request.resource_type in browser.block or (
            own and await ensure_awaitable(load_object(own)(route.request))
        ):
            await route.abort("blockedbyclient")
        else:
            await route.continue_()

    if own or browser.block:
        await context.route("**", decide)
