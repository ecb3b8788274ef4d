"""The console in a process of its own."""

import asyncio
from collections.abc import Mapping
from contextlib import closing

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_beans.config import Config
from scrapy_beans.console.access import Access
from scrapy_beans.console.server import Server
from scrapy_beans.console.stored import StoredCrawl
from scrapy_beans.errors import BeansError


async def serve_stored(spider: type[Spider], settings: Settings, arguments: Mapping[str, str]) -> None:
    """Until it is cancelled. The spider is made for its rules and hosts, and never opened."""
    crawler = Crawler(spider, settings)
    crawler.stats = MemoryStatsCollector(crawler)
    crawler.spider = spider.from_crawler(crawler, **arguments)
    if not Config.from_settings(crawler.settings).is_durable:
        raise BeansError(
            "only a disk or Redis frontier can be seen from outside its crawl. "
            "Add the crawl's -s JOBDIR=FOLDER, or run the crawl with -s BEANS_CONSOLE_PORT=0."
        )
    crawl = StoredCrawl(crawler.spider)
    await crawl.overview()
    access = Access(crawler.settings)
    with closing(access.socket):
        server = Server(access, crawl)
        try:
            await server.start()
            await asyncio.Event().wait()
        finally:
            await server.stop()
