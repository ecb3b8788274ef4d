"""The crawl's one browser, started on first use by scrapy-playwright's provider and settings."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from playwright.async_api import Browser, BrowserContext
from scrapy.crawler import Crawler
from scrapy.utils.misc import load_object
from scrapy_playwright.handler import DEFAULT_BROWSER_PROVIDER, Config

from scrapy_beans.engine.failures import RequestFailed
from scrapy_beans.engine.shared import shared

CLOSE_SECONDS = 15
# WebRTC would otherwise go round a proxy.
_NO_DIRECT_UDP = "--force-webrtc-ip-handling-policy=disable_non_proxied_udp"


class Chromium:
    @classmethod
    def of(cls, crawler: Crawler) -> "Chromium":
        return shared(crawler, cls, lambda: cls(crawler))

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.config = config = Config.from_settings(crawler.settings)
        options = config.launch_options
        options["args"] = [_NO_DIRECT_UDP, *options.get("args", ())]
        # Ctrl-C is Scrapy's to handle: it lets the open pages finish.
        options.setdefault("handle_sigint", False)
        if "channel" not in options and (found := shutil.which("chromium") or shutil.which("chromium-browser")):
            options.setdefault("executable_path", found)
        self._places = asyncio.Semaphore(min(config.max_pages_per_context or 16, config.max_contexts or 1000))
        self._starting = asyncio.Lock()
        self._provider: Any = None
        self._browser: Browser | None = None

    @asynccontextmanager
    async def context(self, options: dict[str, Any]) -> AsyncIterator[BrowserContext]:
        """A context for one page. Closing it frees all that the page held, even if it hangs."""
        defaults = self.config.startup_context_kwargs.get("default", {})
        async with self._places:
            browser = await self._running()
            async with asyncio.timeout(60):
                context = await browser.new_context(**{"service_workers": "block", **defaults, **options})
            try:
                yield context
            finally:
                with suppress(Exception):
                    await asyncio.wait_for(context.close(), CLOSE_SECONDS)

    async def close(self) -> None:
        browser, provider, self._browser, self._provider = self._browser, self._provider, None, None
        for part in filter(None, (browser, provider)):
            with suppress(Exception):
                await asyncio.wait_for(part.close(), CLOSE_SECONDS)

    async def _running(self) -> Browser:
        async with self._starting:
            if self._browser is None or not self._browser.is_connected():
                await self.close()
                self._browser = await self._launch()
            return self._browser

    async def _launch(self) -> Browser:
        provider = self._crawler.settings.get("PLAYWRIGHT_BROWSER_PROVIDER") or DEFAULT_BROWSER_PROVIDER
        self._provider = load_object(provider)(self.config)
        try:
            await self._provider.start()
            browser: Browser = await self._provider.launch_browser()
        except Exception as error:
            raise RequestFailed(
                f"The browser did not start ({str(error).partition(chr(10))[0]}). Put chromium on PATH, run "
                "`playwright install chromium`, or set executable_path in PLAYWRIGHT_LAUNCH_OPTIONS."
            ) from error
        self._crawler.stats.inc_value("beans/browser/launches")
        return browser
