"""The crawl of this process."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.view import Assessment, CrawlView, Data
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.downloading.proxies import pool_state
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import Overview, Store
from scrapy_beans.monitoring.extension import HealthExtension
from scrapy_beans.monitoring.run import Run
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.progress import ProgressMeter
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.scheduler import Scheduler

logger = logging.getLogger(__name__)

ITEMS_KEPT = 50
SECONDS_FOR_THE_STORE = 2


class LiveCrawl(CrawlView):
    """Make it once the spider is open."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        super().__init__(crawler.spider)
        self._crawler, self._config = crawler, Config.from_settings(crawler.settings)
        self._engine, self._meter = EngineAdapter(crawler), ProgressMeter(crawler)
        self._health = crawler.get_extension(HealthExtension)
        scheduler = self._engine.scheduler
        self._scheduler = scheduler if isinstance(scheduler, Scheduler) else None
        self._items: deque[tuple[float, Any, str | None]] = deque(maxlen=ITEMS_KEPT)
        self._stopping = False
        crawler.signals.connect(self._scraped, signals.item_scraped)

    def can(self) -> list[str]:
        if self._state == "closing":
            return []
        optional = {
            "retry": self._scheduler is not None,
            "rules": rule_names(self.spider),
            "try": isinstance(self.spider, BeanSpider),
        }
        return ["pause", "resume", "stop", "starts", *(name for name, has in optional.items() if has)]

    @asynccontextmanager
    async def store(self) -> AsyncIterator[Store]:
        if self._scheduler is None:
            raise FrontierError("This crawl has another SCHEDULER, which keeps no lanes or failures.")
        yield self._scheduler.store

    async def overview(self, failures: int = 0) -> Overview:
        if self._scheduler is None:
            return Overview()
        try:
            return await asyncio.wait_for(super().overview(failures), SECONDS_FOR_THE_STORE)
        except TimeoutError:
            raise FrontierError("The frontier does not answer.") from None

    async def status(self) -> Data:
        overview = None
        with suppress(FrontierError):
            overview = await self.overview() if self._scheduler is not None else None
        progress = self._meter.read()
        return await self.counts() | {
            "spider": self.spider.name,
            "state": self._state,
            "frontier": self._config.frontier if self._scheduler is not None else None,
            "live": True,
            "can": self.can(),
            "verdict": (await self.assess()).verdict,
            "seconds": progress.seconds,
            "errors": progress.errors,
            "pages_per_second": progress.pages_per_second,
            "lanes": progress.lanes,
            "starts": overview.starts if overview else None,
            "workers": overview.workers if overview else None,
        }

    async def counts(self) -> Data:
        progress = self._meter.read()
        queued = self._scheduler.state.queued if self._scheduler is not None else progress.queued
        return {"pages": progress.pages, "items": progress.items, "failed": progress.failed_pages, "queued": queued}

    async def assess(self) -> Assessment:
        if self._health is None:
            return Assessment()
        health, watch = self._health.health, self._health.watch
        watch.update()
        run = watch.state()
        return Assessment(health.schema, health.own(), run.findings, run.verdict)

    async def runs(self) -> list[Run]:
        runs = await self._archived()
        if self._health is None:
            return runs
        self._health.health.publish()
        own = self._health.state()
        return [*(run for run in runs if run.id != own.id), own]

    async def items(self) -> list[Data]:
        return [{"time": at, "bean": type(item).__name__, "url": url, "data": item} for at, item, url in self._items]

    async def proxies(self) -> list[Data]:
        return pool_state(self._crawler)

    async def add_starts(self, requests: list[Request]) -> None:
        for request in requests:
            # The scheduler takes a request's lane from the context that it is made in.
            Context().run(self._crawler.engine.crawl, request)

    async def retry(self) -> int:
        assert self._scheduler is not None
        return await self._scheduler.retry_failures()

    def pause(self) -> None:
        logger.info("Paused from the console.")
        self._crawler.engine.pause()

    def resume(self) -> None:
        logger.info("Resumed from the console.")
        self._crawler.engine.unpause()
        self._engine.wake()

    def stop(self) -> None:
        logger.info("Stopped from the console.")
        self._stopping = True
        CrawlState.of(self._crawler).stop("shutdown")

    @property
    def _state(self) -> str:
        return "closing" if self._stopping or self._engine.closing else "paused" if self._engine.paused else "running"

    def _scraped(self, item: Any, response: object) -> None:
        self._items.appendleft((time.time(), item, getattr(response, "url", None)))
