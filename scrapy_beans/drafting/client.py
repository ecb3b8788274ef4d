"""The downloads of a draft, which go through a running crawler."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.beans.browser import Browser
from scrapy_beans.crawling.fetching import Fetcher, fetch_page
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import FetchRequest, Page
from scrapy_beans.extraction.scope import is_web_url
from scrapy_beans.secrets import hide_credentials

_MOST_CALLS = 50
_SECONDS_FOR_REPLIES = 5
SAVE_IT = "Or save the page from your browser, and pass that file with --url."


@dataclass(frozen=True)
class ScriptRequest:
    """A request that a page's script made, and its reply."""

    request: FetchRequest
    reply: Page


@dataclass(frozen=True)
class RenderedPage:
    page: Page
    calls: list[ScriptRequest]


class SiteClient:
    """`can_render` says whether `downloading.browser.enable` was called for the crawler."""

    def __init__(self, crawler: Crawler, *, can_render: bool = False) -> None:
        self._crawler = crawler
        self.can_render = can_render
        self._rendered: dict[str, RenderedPage] = {}

    async def fetch(self, request: FetchRequest) -> Page:
        """Repeat a page's request. Its host is let in, as it is in a crawl whose `Ajax` field names it."""
        _check_scheme(request.url)
        cast(Any, self._crawler.spider).start_hosts.add(urlsplit(request.url).hostname)
        return await Fetcher(self._crawler)(request)

    async def get(self, url: str) -> Page:
        """Raises `BeansError`, with what to do, unless the site answers with a page."""
        _check_scheme(url)
        try:
            page = await fetch_page(self._crawler, url)
        except BeansError as error:
            if "robots.txt" in str(error):
                raise BeansError(f"{error} If the site allows you to read it, add -s ROBOTSTXT_OBEY=False.") from error
            raise BeansError(f"{error} Check the address and your connection. {SAVE_IT}") from error
        if page.status >= 300:
            raise BeansError(hide_credentials(f"{url} gave HTTP {page.status}. {_advice(page.status)}"))
        return page

    async def render(self, url: str) -> RenderedPage:
        """The page as a browser shows it, with the requests for data that it made."""
        _check_scheme(url)
        if url not in self._rendered:
            self._rendered[url] = await self._render(url)
        return self._rendered[url]

    async def _render(self, url: str) -> RenderedPage:
        from scrapy_playwright.page import PageMethod

        pending: list[asyncio.Task[ScriptRequest | None]] = []

        def answered(response: Any) -> None:
            if response.request.resource_type in ("xhr", "fetch") and response.ok and len(pending) < _MOST_CALLS:
                pending.append(asyncio.create_task(_call(response)))

        async def wait_for_replies(_: object) -> None:
            # A reply's body can be read only while its page is open.
            if pending:
                await asyncio.wait(pending, timeout=_SECONDS_FOR_REPLIES)

        hooks = {
            "playwright_page_event_handlers": {"response": answered},
            "playwright_page_methods": [PageMethod(wait_for_replies)],
        }
        try:
            page = await fetch_page(self._crawler, url, None, {meta.BROWSER: Browser(), **hooks})
            calls = [call for task in pending if task.done() and (call := task.result())]
        finally:
            for task in pending:
                task.cancel()
        if page.status >= 300:
            raise BeansError(hide_credentials(f"{url} gave the browser HTTP {page.status}."))
        return RenderedPage(page, calls)


def _check_scheme(url: str) -> None:
    """Scrapy would also read files. It follows no redirect from the web to another scheme."""
    if not is_web_url(url):
        raise BeansError(hide_credentials(f"{url!r:.200} is not an http or https URL."))


async def _call(response: Any) -> ScriptRequest | None:
    from playwright.async_api import Error

    sent = response.request
    with suppress(Error):
        request = FetchRequest(sent.url, sent.method, sent.headers, sent.post_data_buffer or b"")
        return ScriptRequest(request, Page(await response.body(), response.url, headers=response.headers))
    return None


def _advice(status: int) -> str:
    if status in (404, 410):
        return "Check the address."
    if status in (401, 403):
        return f"The site wants a login, or turns crawlers away. Try -s USER_AGENT=... {SAVE_IT}"
    return f"Try again later. {SAVE_IT}"
