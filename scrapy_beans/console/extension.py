"""The extension that serves the console while a crawl runs."""

import asyncio
import logging
from typing import Self

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.console.access import Access
from scrapy_beans.extras import needing

with needing("console", "The console"):
    from scrapy_beans.console.live import LiveCrawl
    from scrapy_beans.console.server import Server
    from scrapy_beans.console.view import Data

logger = logging.getLogger(__name__)


class Console:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.access = Access(crawler.settings)
        self.crawl: LiveCrawl | None = None
        self._server: Server | None = None
        self._has_started = False
        self._concluding: asyncio.Task[Data | None] | None = None
        crawler.signals.connect(self._opened, signals.spider_opened)
        # The verdict is known only once every handler of `spider_closed` has ended.
        crawler.signals.connect(self._stopped, signals.engine_stopped)
        crawler.signals.connect(self._started, signals.engine_started)
        crawler.signals.connect(self._closed, signals.spider_closed)

    async def final_account(self) -> Data | None:
        """For handlers of `engine_stopped`. None if the crawl never opened, or was cut off while it closed."""
        if self.crawl is None:
            return None
        self._concluding = self._concluding or asyncio.create_task(self.crawl.conclude())
        return await self._concluding

    async def _opened(self) -> None:
        self.crawl = LiveCrawl(self._crawler)
        self._server = Server(self.access, self.crawl)
        await self._server.start()
        if self._crawler.settings["LOG_FILE"]:
            logger.info("The console listens at %s", self.access.url)

    def _started(self) -> None:
        self._has_started = True

    async def _closed(self) -> None:
        """An engine whose spider is closed as it opens never starts, and so never stops."""
        if not self._has_started:
            await self._stop_serving()

    async def _stopped(self) -> None:
        try:
            await self.final_account()
        finally:
            await self._stop_serving()

    async def _stop_serving(self) -> None:
        server, self._server = self._server, None
        if server:
            await server.stop()
        self.access.socket.close()
