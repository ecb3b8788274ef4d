"""What the console shows and controls: a running crawl, or a stored one."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler

from scrapy_beans.console.bounds import Bounds
from scrapy_beans.console.editor import Editor
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.isolation import isolated
from scrapy_beans.errors import DeclarationError, FrontierError
from scrapy_beans.frontier import build_store
from scrapy_beans.frontier.store import Overview, Store
from scrapy_beans.monitoring import added_starts
from scrapy_beans.monitoring.archive import Archive, daily_totals
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Finding
from scrapy_beans.runtime.progress import RATE_SECONDS

POINTS_KEPT = 900
RECENT_POINTS = 300
OLD_POINTS = 500
SECONDS_BETWEEN_OLD_POINTS = 180


class History:
    """Oldest first. The points are running totals, so one that is dropped costs detail and no count."""

    def __init__(self) -> None:
        self._points: list[dict[str, Any]] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._points)

    def append(self, point: dict[str, Any]) -> None:
        self._points.append(point)
        if len(self._points) > POINTS_KEPT:
            self._thin()

    def rate(self, pages: int | None) -> float | None:
        """Pages a second, lately, if that is the total now."""
        now = time.time()
        first = next((point for point in self if now - RATE_SECONDS <= point["time"] <= now - 1), None)
        if first is None or pages is None or first["pages"] is None:
            return None
        return float(max(0, pages - first["pages"]) / (now - first["time"]))

    def _thin(self) -> None:
        old = self._points[:1]
        for point in self._points[1:-RECENT_POINTS]:
            if point["time"] - old[-1]["time"] >= SECONDS_BETWEEN_OLD_POINTS:
                old.append(point)
        self._points = old[-OLD_POINTS:] + self._points[-RECENT_POINTS:]


Data = dict[str, Any]

FAILURES_SHOWN = 100
SECONDS_TO_KEEP_RUNS = 10
HOST_COUNTS = ("successes", "http_errors", "exceptions")
PANELS = ("lanes", "hosts", "proxies", "health", "items", "failures", "days")


@asynccontextmanager
async def attached_store(spider: Spider) -> AsyncIterator[Store]:
    """Attach only briefly, since a retry locks a JOBDIR and the next run must find it free."""
    store = build_store(spider.settings, spider)
    try:
        await store.attach()
        yield store
    finally:
        await store.close()


def pages_left(overview: Overview) -> int:
    return overview.starts + sum(lane.queued + lane.leased for lane in overview.lanes)


def state_of(activity: str) -> Data:
    """In the status, a crawl is paused from the order on, and `pausing` until its last answers have come."""
    return {"state": "paused" if activity == "pausing" else activity, "pausing": activity == "pausing"}


@dataclass(frozen=True, slots=True)
class Assessment:
    schema: Schema = field(default_factory=lambda: Schema((), ()))
    tally: Tally = field(default_factory=Tally)
    findings: list[Finding] = field(default_factory=list)
    verdict: str = "none"
    remark: str = ""

    def fields(self) -> list[Data]:
        broken = {finding.subject for finding in self.findings if finding.broken}
        rows = [
            {"name": each.name, "selector": each.selector, "required": each.required, "broken": each.name in broken}
            | {name: count for name, count in asdict(each.health(self.tally)).items() if name != "tries"}
            for each in self.schema.fields
        ]
        return sorted(rows, key=lambda row: not row["broken"])

    def hosts(self) -> list[Data]:
        busiest = sorted(self.tally.hosts.items(), key=lambda host: -host[1].total())
        return [{"host": host} | {name: counts[name] for name in HOST_COUNTS} for host, counts in busiest]


class CrawlView(ABC):
    """An action is called only if `can` names it."""

    def __init__(self, spider: Spider) -> None:
        self.spider = spider
        self.bounds = Bounds(spider)
        self.editor = Editor(spider)
        self.history = History()
        self._runs: list[Run] = []
        self._runs_expire = 0.0

    @abstractmethod
    def can(self) -> list[str]: ...

    @abstractmethod
    def store(self) -> AbstractAsyncContextManager[Store]: ...

    @abstractmethod
    async def status(self) -> Data: ...

    @abstractmethod
    async def assess(self) -> Assessment: ...

    @abstractmethod
    async def counts(self) -> Data:
        """The whole crawl's `pages`, `items`, `failed` and `queued`."""

    @abstractmethod
    async def add_starts(self, requests: list[Request]) -> None: ...

    async def start_outcomes(self, batch: str) -> dict[str, added_starts.StartOutcome]:
        async with self.store() as store:
            return added_starts.parse_notes(await store.notes(added_starts.PREFIX + batch))

    async def steer(self, order: str, workers: str | None) -> None:
        """Have "this" worker or "all" of them "pause", "resume" or "stop"."""
        if workers == "this":
            raise DeclarationError("This console belongs to no worker, so it can only steer them all.")
        async with self.store() as store:
            await store.give_order(order)

    def fetching(self, spider_needed: bool = True) -> AbstractAsyncContextManager[Crawler]:
        """An open crawler to fetch pages with. Without `spider_needed` they may be of a site that is new to it."""
        return isolated(self.spider.crawler)

    def extra_actions(self) -> list[str]:
        """What `can` adds for any crawl whose pages can be fetched."""
        return ["repair"] if isinstance(self.spider, BeanSpider) else []

    async def own_counts(self) -> Assessment:
        """For Prometheus, which adds up the workers itself."""
        return await self.assess()

    async def account(self) -> Data:
        """What each route that shows the crawl answers now, less those that need a store which does not answer."""
        account = {"status": await self.status(), "history": list(self.history)}
        for name in PANELS:
            with suppress(FrontierError):
                account[name] = await getattr(self, name)()
        return account

    async def final_account(self) -> Data:
        """The `account`, for which a crawl that ends with this process waits until it has closed."""
        return await self.account()

    async def learn_hosts(self) -> None:  # noqa: B027
        """Bring `bounds` up to date."""

    async def sample(self) -> None:
        self.history.append({**await self.counts(), "time": time.time()})

    async def overview(self, failures: int = 0) -> Overview:
        async with self.store() as store:
            return await store.overview(failures)

    async def retry(self) -> int:
        async with self.store() as store:
            return await store.retry_failures()

    async def lanes(self) -> list[Data]:
        return [asdict(lane) for lane in (await self.overview()).lanes]

    async def failures(self) -> Data:
        overview = await self.overview(FAILURES_SHOWN)
        rows = [{"time": each.time, "url": each.url, "reason": each.reason} for each in overview.failures]
        return {"total": overview.failed, "failures": rows}

    async def health(self) -> Data:
        assessment = await self.assess()
        findings = [asdict(finding) for finding in assessment.findings]
        remark = assessment.remark
        if "repair" in self.extra_actions():
            remark = re.sub(r"run `scrapy beans repair [^`]*`", "press Repair", remark)
        return {"findings": findings, "fields": assessment.fields(), "remark": remark}

    async def hosts(self) -> list[Data]:
        return (await self.assess()).hosts()

    async def items(self) -> list[Data]:
        return []

    async def proxies(self) -> list[Data]:
        return []

    async def days(self) -> list[Data]:
        return [
            {"day": day, "pages": counts["pages"], "items": counts["items"], "failed": counts["failed"]}
            for day, counts in reversed(daily_totals(await self.runs()).items())
        ]

    async def runs(self) -> list[Run]:
        return await self._archived()

    async def _archived(self) -> list[Run]:
        if time.monotonic() >= self._runs_expire:
            self._runs = await asyncio.to_thread(Archive.of(self.spider.name).runs)
            self._runs_expire = time.monotonic() + SECONDS_TO_KEEP_RUNS
        return self._runs
