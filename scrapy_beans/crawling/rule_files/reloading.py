"""Watching a running crawl's rule files."""

import asyncio
import logging

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.crawling.rule_files.sharing import Sharing
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.runtime.trial import is_trial

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25


class Reloader:
    """It polls, which also works for a file that is replaced, behind a link or on a network drive."""

    def __init__(self, crawler: Crawler, book: RuleLoader) -> None:
        self._crawler, self._book = crawler, book
        self._tasks: list[asyncio.Task[None]] = []
        if book.files:
            crawler.signals.connect(self._opened, signals.spider_opened)
            crawler.signals.connect(self._closed, signals.spider_closed)

    async def _opened(self) -> None:
        crawler = self._crawler
        opening = crawler.stats.get_value("beans/frontier/opening")
        if is_trial(crawler) or opening == "late":
            return
        self._book.is_live = True
        watched = [name for name, file in self._book.files.items() if not file.is_packed]
        if opening and Config.from_settings(crawler.settings).is_shared:
            sharing = Sharing(self._book, CrawlState.of(crawler).journal)
            # Awaited, so that not even the first page is read with rules that the crawl has left behind.
            await sharing.begin()
            self._tasks.append(asyncio.create_task(self._follow(sharing)))
        self._tasks += [asyncio.create_task(self._watch(name)) for name in watched]

    def _closed(self) -> None:
        self._book.is_live = False
        for task in self._tasks:
            task.cancel()

    async def _watch(self, name: str) -> None:
        file, last = self._book.files[name], self._book.seen[name]
        while True:
            await asyncio.sleep(TICK_SECONDS)
            before, last = last, await asyncio.to_thread(file.look)
            # A file that is still changing may be half written.
            if last != before or last == self._book.seen[name]:
                continue
            try:
                await self._book.reload(name, last)
            except BeansError as error:
                logger.error("%s The old rules stay.", error, extra={"spider": self._crawler.spider})
            except Exception:
                logger.exception("%s could not be reloaded. The old rules stay.", file.label)

    async def _follow(self, sharing: Sharing) -> None:
        view, last_fault = EngineAdapter(self._crawler), ""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if view.closing:
                return
            try:
                await sharing.follow()
            except Exception as error:
                if not view.closing and repr(error) != last_fault:
                    last_fault = repr(error)
                    logger.error("Cannot follow the rules of the other workers: %s", last_fault)
