"""A crawl in a durable store, seen from a process that does not work on it."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from scrapy import Request, Spider
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.config import Config
from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.view import Assessment, CrawlView, Data
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import DeclarationError
from scrapy_beans.frontier import build_store
from scrapy_beans.frontier.store import Overview, Store
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.health import PREFIX, parse_notes
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Judge, verdict_of
from scrapy_beans.runtime.progress import RATE_SECONDS


@dataclass(frozen=True, slots=True)
class _Snapshot:
    overview: Overview
    tally: Tally | None
    """A plain spider leaves no counts."""


class StoredCrawl(CrawlView):
    def __init__(self, spider: Spider) -> None:
        super().__init__(spider)
        self._config = Config.from_settings(spider.settings)

    def can(self) -> list[str]:
        # A spider with its own reader of pushed starts has its own format for them.
        takes_starts = self._config.is_shared and not hasattr(self.spider, "make_request_from_data")
        optional = {"starts": takes_starts, "rules": rule_names(self.spider)}
        return ["retry", *(name for name, has in optional.items() if has)]

    @asynccontextmanager
    async def store(self) -> AsyncIterator[Store]:
        """Attach only briefly, since a retry locks a JOBDIR and the next run must find it free."""
        store = build_store(self.spider.settings, self.spider)
        try:
            await store.attach()
            yield store
        finally:
            await store.close()

    async def status(self) -> Data:
        snapshot = await self._read()
        overview, counts = snapshot.overview, _counts(snapshot)
        return counts | {
            "spider": self.spider.name,
            "state": "running" if self._is_running(snapshot) else "stopped",
            "frontier": self._config.frontier,
            "live": False,
            "can": self.can(),
            "verdict": (await self._assess(snapshot)).verdict,
            "seconds": None,
            "errors": None,
            "pages_per_second": self._rate(counts["pages"]),
            "lanes": len(overview.lanes),
            "starts": overview.starts,
            "workers": overview.workers,
        }

    async def counts(self) -> Data:
        return _counts(await self._read())

    async def assess(self) -> Assessment:
        return await self._assess(await self._read())

    async def learn_hosts(self) -> None:
        if isinstance(self.spider, BeanSpider):
            self.spider.start_hosts = set((await self.overview()).hosts)

    async def add_starts(self, requests: list[Request]) -> None:
        starts = [self._pushed(request) for request in requests]
        async with self.store() as store:
            await store.push(starts)

    def _pushed(self, request: Request) -> str:
        if request.method != "GET" or request.headers or request.cookies or request.priority or request.meta:
            raise DeclarationError("Only plain URLs can be added here. For options, use the console of a worker.")
        host = f".{urlparse_cached(request).hostname}"
        start_hosts = self.spider.start_hosts if isinstance(self.spider, BeanSpider) else ()
        known = [each for each in start_hosts if host.endswith(f".{each}")]
        return json.dumps({"url": request.url, "meta": {meta.CONFINED: known}})

    async def _read(self) -> _Snapshot:
        async with self.store() as store:
            overview, notes = await store.overview(), await store.notes(PREFIX)
        if not isinstance(self.spider, BeanSpider):
            return _Snapshot(overview, None)
        parts = (part for parts in parse_notes(notes).values() for part in parts)
        return _Snapshot(overview, Schema.of(self.spider.bean_registry.beans).total(parts))

    async def _assess(self, snapshot: _Snapshot) -> Assessment:
        if snapshot.tally is None or not isinstance(self.spider, BeanSpider):
            return Assessment()
        schema, tally = Schema.of(self.spider.bean_registry.beans), snapshot.tally
        # Only the run that ended this crawl has compared it with the baseline.
        for run in (await self.runs())[-1:]:
            if run.verdict != "none" and run.totals.get("pages") == tally.pages:
                return Assessment(schema, tally, run.findings, run.verdict)
        findings = Judge(schema, self._config.broken_rate, tally, Extent.CUT_SHORT).findings()
        verdict = verdict_of(schema, tally, findings, cut_short=not self._is_running(snapshot))
        return Assessment(schema, tally, findings, verdict)

    def _is_running(self, snapshot: _Snapshot) -> bool:
        workers = snapshot.overview.workers
        return bool(self._rate(_counts(snapshot)["pages"]) if workers is None else workers)

    def _rate(self, pages: int | None) -> float | None:
        now = time.time()
        first = next((point for point in self.history if now - RATE_SECONDS <= point["time"] < now), None)
        if first is None or pages is None:
            return None
        return float(max(0, pages - first["pages"]) / (now - first["time"]))


def _counts(snapshot: _Snapshot) -> Data:
    overview, tally = snapshot.overview, snapshot.tally
    return {
        "pages": tally.pages if tally else None,
        "items": tally.counts["items/scraped"] if tally else None,
        "failed": overview.failed,
        "queued": sum(lane.queued for lane in overview.lanes),
    }
