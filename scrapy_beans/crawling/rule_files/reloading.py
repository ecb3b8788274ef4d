"""Watching a running crawl's rule files."""

import asyncio
import logging

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.crawling.rule_files.sharing import RuleSync
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25


class Reloader:
    """Reloads a rule file when it is saved, and follows the edits of other workers.

    It polls, because that also works for a file that is replaced, behind a link or on a network drive.
    """

    def __init__(self, crawler: Crawler, loader: RuleLoader) -> None:
        self._crawler, self._loader = crawler, loader
        self._tasks: list[asyncio.Task[None]] = []
        if loader.files:
            crawler.signals.connect(self._opened, signals.spider_opened)
            crawler.signals.connect(self._closed, signals.spider_closed)

    async def _opened(self) -> None:
        crawler = self._crawler
        opening = CrawlState.of(crawler).opening
        if opening is Opening.LATE:
            return
        self._loader.is_live = True
        watched = [name for name, file in self._loader.files.items() if not file.is_packed]
        if opening and Config.from_settings(crawler.settings).is_shared:
            sync = RuleSync(self._loader, CrawlState.of(crawler).journal)
            # Awaited, so that even the first page is read with the crawl's current rules.
            await sync.begin()
            self._tasks.append(asyncio.create_task(self._follow(sync)))
        self._tasks += [asyncio.create_task(self._watch(name)) for name in watched]

    def _closed(self) -> None:
        self._loader.is_live = False
        for task in self._tasks:
            task.cancel()

    async def _watch(self, name: str) -> None:
        file, last = self._loader.files[name], self._loader.seen[name]
        while True:
            await asyncio.sleep(POLL_SECONDS)
            before, last = last, await asyncio.to_thread(file.snapshot)
            # A file that is still changing may be half written.
            if last != before or last == self._loader.seen[name]:
                continue
            try:
                await self._loader.reload(name, last)
            except BeansError as error:
                self._loader.refusals[name] = error
                logger.error("%s The old rules stay.", error, extra={"spider": self._crawler.spider})
            except Exception:
                logger.exception("%s could not be reloaded. The old rules stay.", file.label)

    async def _follow(self, sync: RuleSync) -> None:
        engine, last_fault = EngineAdapter(self._crawler), ""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if engine.closing:
                return
            try:
                await sync.follow()
            except Exception as error:
                if not engine.closing and repr(error) != last_fault:
                    last_fault = repr(error)
                    logger.error("Cannot follow the rules of the other workers: %s", last_fault)
