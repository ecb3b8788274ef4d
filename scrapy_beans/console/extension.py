"""The extension that serves the console while a crawl runs."""

import logging
from typing import Self

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.console.access import Access
from scrapy_beans.extras import needing

with needing("console", "The console"):
    from scrapy_beans.console.live import LiveCrawl
    from scrapy_beans.console.server import Server

logger = logging.getLogger(__name__)


class Console:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._access = Access(crawler.settings)
        self._server: Server | None = None
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)

    async def _opened(self) -> None:
        self._server = Server(self._access, LiveCrawl(self._crawler))
        await self._server.start()
        if self._crawler.settings["LOG_FILE"]:
            logger.info("The console listens at %s", self._access.url)

    async def _closed(self) -> None:
        if self._server:
            await self._server.stop()
        self._access.socket.close()
