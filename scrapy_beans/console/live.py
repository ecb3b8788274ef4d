"""The crawl of this process."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from dataclasses import asdict, replace
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.view import Assessment, CrawlView, Data, attached_store, pages_left, state_of
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.downloading.proxies import pool_state, proxy_shortage
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import Overview, Store
from scrapy_beans.monitoring.added_starts import AddedStarts, StartOutcome
from scrapy_beans.monitoring.ending import Ending, fault_of
from scrapy_beans.monitoring.extension import HealthExtension
from scrapy_beans.monitoring.presence import Presence
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.verdict import Finding
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.progress import ProgressMeter
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.scheduler import Scheduler

ITEMS_KEPT = 50
SECONDS_FOR_THE_STORE = 2
SECONDS_BETWEEN_READS = 1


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
        presence = crawler.get_extension(Presence)
        assert presence is not None
        self._presence, self._reading, self._read_again_at = presence, asyncio.Lock(), 0.0
        self._close_reason: str | None = None
        self._ending: Ending | None = None
        self._final: asyncio.Future[Data] = asyncio.get_running_loop().create_future()
        crawler.signals.connect(self._closed, signals.spider_closed)
        crawler.signals.connect(self._scraped, signals.item_scraped)

    def can(self) -> list[str]:
        if self._state in ("closing", "stopped"):
            return []
        optional = {
            "all_workers": self._scheduler is not None and self._config.is_shared,
            "retry": self._scheduler is not None,
            "rules": rule_names(self.spider),
            "try": isinstance(self.spider, BeanSpider),
        }
        offered = [name for name, has in optional.items() if has]
        return ["pause", "resume", "stop", "starts", *offered, *self.extra_actions()]

    @asynccontextmanager
    async def store(self) -> AsyncIterator[Store]:
        if self._scheduler is None:
            raise FrontierError("This crawl has another SCHEDULER, which keeps no lanes or failures.")
        if CrawlState.of(self._crawler).close_reason and self._config.is_durable:
            async with attached_store(self.spider) as store:
                yield store
        else:
            yield self._scheduler.store

    async def overview(self, failures: int = 0) -> Overview:
        if self._scheduler is None:
            return Overview()
        try:
            return await asyncio.wait_for(super().overview(failures), SECONDS_FOR_THE_STORE)
        except TimeoutError:
            raise FrontierError("The frontier does not answer.") from None

    async def status(self) -> Data:
        overview, counts, assessment = await self._overview_if_any(), await self.counts(), await self.assess()
        progress, state = self._meter.read(), CrawlState.of(self._crawler)
        workers = overview.workers if overview else None
        if workers and self._ending and not self._config.is_shared:
            workers = 0
        rate = self.history.rate(counts["pages"]) if (workers or 0) > 1 else progress.pages_per_second
        return counts | {
            "spider": self.spider.name,
            **state_of(self._state),
            "ending": self._ending and asdict(self._ending),
            "frontier": self._config.frontier if self._scheduler is not None else None,
            "live": True,
            "beans": self._health is not None,
            "can": self.can(),
            "verdict": assessment.verdict,
            "seconds": progress.seconds,
            "pages": progress.pages,
            "items": progress.items,
            "errors": progress.errors,
            "pages_per_second": progress.pages_per_second,
            "total": {"pages": counts["pages"], "items": counts["items"]}
            | {"pages_per_second": rate, "runs": self._presence.runs},
            "changes": {**state.changes, "remark": state.gone_remark} if state.changes else None,
            "reread": state.rereading.queued if state.rereading else 0,
            "lanes": progress.lanes,
            "starts": overview.starts if overview else None,
            "workers": workers,
        }

    async def counts(self) -> Data:
        await self._read_others()
        progress, whole = self._meter.read(), self._presence.whole()
        queued = progress.queued
        if self._scheduler is not None:
            queued = self._scheduler.state.queued
            if self._ending and self._ending.left is not None:
                # The requests that this worker held wait again.
                queued = max(0, self._ending.left - self._scheduler.state.starts)
        items = whole.counts["items/scraped"]
        return {"pages": whole.pages, "items": items, "failed": progress.failed_pages, "queued": queued}

    async def assess(self) -> Assessment:
        await self._read_others()
        CrawlState.of(self._crawler).attempts.settle()
        if self._health is None:
            return Assessment(tally=self._presence.whole())
        watch, run = self._health.watch, self._health.report
        if run is None:
            watch.update()
            run = watch.state()
            if run.partners and not run.remark:
                run.remark = "The verdict so far covers this run alone. The last one will cover the whole crawl."
        return Assessment(self._health.health.schema, self._presence.whole(), run.findings, run.verdict, run.remark)

    async def own_counts(self) -> Assessment:
        return replace(await self.assess(), tally=self._presence.own())

    async def final_account(self) -> Data:
        return await asyncio.shield(self._final)

    async def conclude(self) -> Data | None:
        """Once the engine has stopped: the final account, or None if the crawl was cut off while it closed."""
        state, reason = CrawlState.of(self._crawler), self._close_reason
        if reason is None or (self._health and not self._health.report and state.opening is not Opening.LATE):
            return None
        overview = await self._overview_if_any()
        left = pages_left(overview) if overview else self._meter.read().queued
        self._ending = Ending.of(reason, fault_of(self._crawler, reason), left, is_broken=state.is_broken)
        self._runs_expire = 0
        await self.sample()
        self._final.set_result(await self.account())
        return self._final.result()

    async def runs(self) -> list[Run]:
        runs = await self._archived()
        if self._health is None:
            return runs
        self._health.health.publish()
        own = self._health.report or self._health.state()
        return [*(run for run in runs if run.id != own.id), own]

    async def items(self) -> list[Data]:
        return [{"time": at, "bean": type(item).__name__, "url": url, "data": item} for at, item, url in self._items]

    async def health(self) -> Data:
        health = await super().health()
        if shortage := proxy_shortage(self._crawler):
            health["findings"].insert(0, asdict(Finding("Proxies", shortage, broken=False)))
        return health

    async def proxies(self) -> list[Data]:
        return pool_state(self._crawler)

    async def add_starts(self, requests: list[Request]) -> None:
        for request in requests:
            # The scheduler takes a request's lane from the context that it is made in.
            Context().run(self._crawler.engine.crawl, request)
        if self._scheduler is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(_next_exchange(self._scheduler), SECONDS_FOR_THE_STORE)

    async def start_outcomes(self, batch: str) -> dict[str, StartOutcome]:
        CrawlState.of(self._crawler).attempts.settle()
        added, outcomes = self._crawler.get_extension(AddedStarts), {}
        if self._config.is_shared:
            with suppress(FrontierError, TimeoutError):
                outcomes = await asyncio.wait_for(super().start_outcomes(batch), SECONDS_FOR_THE_STORE)
        return (added.outcomes if added else {}) | outcomes

    async def retry(self) -> int:
        assert self._scheduler is not None
        return await self._scheduler.retry_failures()

    async def steer(self, order: str, workers: str | None) -> None:
        is_shared = self._scheduler is not None and self._config.is_shared
        if is_shared and workers == "all":
            await super().steer(order, workers)
        CrawlState.of(self._crawler).obey(order, "from the console")
        if is_shared and workers != "all" and order == "resume":
            # Or a worker that joins would pause, although others run.
            with suppress(FrontierError, TimeoutError):
                await asyncio.wait_for(super().steer("admit", None), SECONDS_FOR_THE_STORE)

    @property
    def _state(self) -> str:
        return "stopped" if self._ending else CrawlState.of(self._crawler).activity

    async def _overview_if_any(self) -> Overview | None:
        with suppress(FrontierError):
            return await self.overview() if self._scheduler is not None else None
        return None

    async def _read_others(self) -> None:
        """Keep up with the other workers, until the crawl closes and its report takes their counts as they are."""
        async with self._reading:
            if self._config.is_durable and not self._engine.closing and time.monotonic() >= self._read_again_at:
                with suppress(FrontierError, TimeoutError):
                    await asyncio.wait_for(self._presence.read_others(), SECONDS_FOR_THE_STORE)
                self._read_again_at = time.monotonic() + SECONDS_BETWEEN_READS

    def _closed(self, reason: str) -> None:
        self._close_reason = reason

    def _scraped(self, item: Any, response: object) -> None:
        self._items.appendleft((time.time(), item, getattr(response, "url", None)))


async def _next_exchange(scheduler: Scheduler) -> None:
    """Wait until the store has answered for the entries so far. The first reply may be to an earlier exchange."""
    for _ in range(2):
        reply = scheduler.state
        while scheduler.state is reply:
            await asyncio.sleep(0.01)
