"""A crawl in a durable store, seen from a process that does not work on it."""

import asyncio
import json
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass

from scrapy import Request, Spider
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.config import Config
from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.json_api import ApiError
from scrapy_beans.console.view import Assessment, CrawlView, Data, attached_store, pages_left, state_of
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import DeclarationError
from scrapy_beans.frontier.store import Overview, Store
from scrapy_beans.monitoring import health, presence
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.ending import Ending
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Judge, verdict_of


@dataclass(frozen=True, slots=True)
class _Snapshot:
    overview: Overview
    tally: Tally | None
    """None if no run of a plain spider has left its counts."""
    runs: int
    signs: list[presence.LastSign]
    record: Run | None
    """Of the run that was heard from last, if it has beans and ran in this folder."""

    @property
    def report(self) -> Run | None:
        return self.record if self.record and self.record.reason != "running" else None

    @property
    def state(self) -> str:
        workers, last = self.overview.workers, self.signs[-1] if self.signs else None
        open_runs = [sign for sign in self.signs if not sign.reason]
        if workers:
            states = {sign.state for sign in open_runs[-workers:]}
            return next((each for each in ("running", "pausing", "paused", "closing") if each in states), "running")
        if last is None or self.report:
            return "stopped"
        if not last.reason:
            return last.state if workers is None and presence.is_recent(last.time) else "stopped"
        is_writing = self.record and presence.is_recent(max(last.time, self.record.updated))
        return "closing" if is_writing else "stopped"

    def ending(self, verdict: str) -> Ending | None:
        if self.state != "stopped" or not (self.signs or self.report):
            return None
        left, last = pages_left(self.overview), self.record or self.signs[-1]
        if last.reason in ("", "running"):
            return Ending("lost", left)
        return Ending.of(last.reason, last.fault, left, is_broken=verdict == "broken")

    @property
    def counts(self) -> Data:
        is_over = self.state == "stopped"
        return {
            "pages": self.tally.pages if self.tally else None,
            "items": self.tally.counts["items/scraped"] if self.tally else None,
            "failed": self.overview.failed,
            "queued": sum(lane.queued + lane.leased * is_over for lane in self.overview.lanes),
        }


class StoredCrawl(CrawlView):
    def __init__(self, spider: Spider) -> None:
        super().__init__(spider)
        self._config = Config.from_settings(spider.settings)
        self._last_report = ""
        self._has_workers = True

    def can(self) -> list[str]:
        # A spider with its own reader of pushed starts has its own format for them.
        takes_starts = self._config.is_shared and not hasattr(self.spider, "make_request_from_data")
        optional = {"starts": takes_starts, "rules": rule_names(self.spider)}
        steers = ["pause", "resume", "stop", "all_workers"] if self._config.is_shared and self._has_workers else []
        return [*steers, "retry", *(name for name, has in optional.items() if has)]

    def store(self) -> AbstractAsyncContextManager[Store]:
        return attached_store(self.spider)

    async def status(self) -> Data:
        snapshot = await self._read()
        overview, counts, verdict = snapshot.overview, snapshot.counts, self._assess(snapshot).verdict
        ending, run = snapshot.ending(verdict), snapshot.record
        total = {"pages": counts["pages"], "items": counts["items"]}
        total["pages_per_second"] = self.history.rate(counts["pages"])
        return counts | {
            "spider": self.spider.name,
            **state_of(snapshot.state),
            "ending": ending and asdict(ending),
            "frontier": self._config.frontier,
            "live": False,
            "beans": isinstance(self.spider, BeanSpider),
            "can": self.can(),
            "verdict": verdict,
            "seconds": None,
            "errors": None,
            "pages_per_second": total["pages_per_second"],
            "total": total | {"runs": snapshot.runs},
            "changes": {**run.changes, "remark": run.gone_remark} if run and run.changes else None,
            "lanes": len(overview.lanes),
            "starts": overview.starts,
            "workers": overview.workers,
        }

    async def counts(self) -> Data:
        return (await self._read()).counts

    async def assess(self) -> Assessment:
        return self._assess(await self._read())

    async def steer(self, order: str, workers: str | None) -> None:
        if not (await self.overview()).workers:
            raise ApiError(409, "No worker is running.")
        await super().steer(order, workers)

    async def learn_hosts(self) -> None:
        if isinstance(self.spider, BeanSpider):
            self.spider.start_hosts = set((await self.overview()).hosts)

    async def add_starts(self, requests: list[Request]) -> None:
        starts = [self._pushed(request) for request in requests]
        async with self.store() as store:
            await store.push(starts)

    def _pushed(self, request: Request) -> str:
        marks = {name: request.meta[name] for name in (meta.ADDED, meta.VARIANT) if name in request.meta}
        if request.method != "GET" or request.headers or request.cookies or request.priority or request.meta != marks:
            raise DeclarationError("Only plain URLs can be added here. For options, use the console of a worker.")
        host = f".{urlparse_cached(request).hostname}"
        start_hosts = self.spider.start_hosts if isinstance(self.spider, BeanSpider) else ()
        known = [each for each in start_hosts if host.endswith(f".{each}")]
        return json.dumps({"url": request.url, "meta": {meta.CONFINED: known, **marks}})

    async def _read(self) -> _Snapshot:
        async with self.store() as store:
            overview, notes = await store.overview(), await store.notes(health.PREFIX)
            signs = presence.last_signs(await store.notes(presence.PREFIX))
        self._has_workers = bool(overview.workers)
        if not isinstance(self.spider, BeanSpider):
            tally = Tally.sum(*(sign.tally for sign in signs)) if signs else None
            return _Snapshot(overview, tally, len(signs), signs, None)
        runs = health.parse_notes(notes)
        tally = Schema.of(self.spider.bean_registry.beans).total(part for parts in runs.values() for part in parts)
        if signs:
            record = await asyncio.to_thread(Archive.of(self.spider.name).run, signs[-1].run)
        else:
            record = next((run for run in reversed(await self.runs()) if run.id in runs), None)
        if record and record.id != self._last_report and record.reason != "running":
            # The daily totals must not lag behind an ending.
            self._last_report, self._runs_expire = record.id, 0
        return _Snapshot(overview, tally, len(runs), signs, record)

    def _assess(self, snapshot: _Snapshot) -> Assessment:
        tally, is_over = snapshot.tally or Tally(), snapshot.state == "stopped"
        if not isinstance(self.spider, BeanSpider):
            return Assessment(tally=tally)
        schema = Schema.of(self.spider.bean_registry.beans)
        # Only a run itself has compared the crawl with the baseline.
        if (run := snapshot.record) and (is_over if snapshot.report else run.verdict == "broken"):
            return Assessment(schema, tally, run.findings, run.verdict, run.remark)
        findings = Judge(schema, self._config.broken_rate, tally, Extent.CUT_SHORT).findings()
        is_finished = snapshot.ending("none") == Ending("finished", 0)
        verdict = verdict_of(schema, tally, findings, cut_short=is_over and not is_finished)
        return Assessment(schema, tally, findings, verdict)
