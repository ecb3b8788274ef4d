"""What `scrapy beans console` shows while no crawl of its own runs."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.stored import StoredCrawl
from scrapy_beans.console.view import Assessment, CrawlView, Data, History
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError, FrontierError
from scrapy_beans.frontier.store import Overview
from scrapy_beans.starts import entry_requests

if TYPE_CHECKING:
    from scrapy_beans.console.workspace import Workspace

STARTS_LOOKED_AT = 1000
COUNTS = ("pages", "items", "failed", "queued")
_UNKNOWN = (
    *COUNTS,
    "frontier",
    "seconds",
    "errors",
    "pages_per_second",
    "lanes",
    "starts",
    "workers",
    "ending",
    "total",
    "changes",
)


class IdleView(CrawlView):
    """Fetches through dry runs, and keeps showing what the console's last crawl answered as it ended."""

    def __init__(self, spider: Spider, workspace: "Workspace") -> None:
        super().__init__(spider)
        self._workspace = workspace
        if isinstance(spider, BeanSpider):
            spider.start_hosts |= _hosts_of_start_urls(spider)

    @asynccontextmanager
    async def fetching(self, spider_needed: bool = True) -> AsyncIterator[Crawler]:
        async with self._workspace.dry_crawler(spider_needed) as crawler:
            if isinstance(crawler.spider, BeanSpider) and isinstance(self.spider, BeanSpider):
                crawler.spider.start_hosts |= self.spider.start_hosts
            yield crawler

    async def create(self, name: str, text: str) -> str:
        """Write a new rule file, and show its spider from now on."""
        return await self._workspace.create(name, text)

    def take_last_run(self) -> None:
        """Called when the console's own run has begun or ended."""
        self.history, self._runs_expire = History(), 0
        for point in self._final.get("history", ()):
            self.history.append(point)

    async def items(self) -> list[Data]:
        return list(self._final.get("items", ()))

    async def proxies(self) -> list[Data]:
        return list(self._final.get("proxies", ()))

    @property
    def _final(self) -> Mapping[str, Any]:
        return self._workspace.final_views()

    def _own_actions(self) -> list[str]:
        if self._workspace.target is None:
            return ["draft"]
        fetches = ["try", *self.extra_actions()] if isinstance(self.spider, BeanSpider) else []
        return [*fetches, *self._workspace.actions()]


class IdleStoredCrawl(IdleView, StoredCrawl):
    """The frontier outlives a run, so it has the figures."""

    def can(self) -> list[str]:
        return list(dict.fromkeys([*super().can(), *self._own_actions()]))

    async def learn_hosts(self) -> None:
        await super().learn_hosts()
        if isinstance(self.spider, BeanSpider):
            self.spider.start_hosts |= _hosts_of_start_urls(self.spider)


class IdleMemoryCrawl(IdleView):
    """Also stands for a JOBDIR that has no crawl yet, and for no spider at all."""

    def can(self) -> list[str]:
        return ["rules"] * bool(rule_names(self.spider)) + self._own_actions()

    def store(self) -> Any:
        raise FrontierError("No crawl is stored, and none is running.")

    async def add_starts(self, requests: list[Request]) -> None:
        self.store()

    async def overview(self, failures: int = 0) -> Overview:
        return Overview()

    async def status(self) -> Data:
        before = dict.fromkeys(_UNKNOWN) | {"state": "idle", "pausing": False, "verdict": (await self.assess()).verdict}
        before["beans"] = isinstance(self.spider, BeanSpider)
        name = self.spider.name if self._workspace.target else None
        return {**before, **self._final.get("status", {}), "spider": name, "live": False, "can": self.can()}

    async def counts(self) -> Data:
        return {name: self._final.get("status", {}).get(name) for name in COUNTS}

    async def sample(self) -> None:
        """Nothing changes between runs."""

    async def assess(self) -> Assessment:
        """The findings of the spider's last run, wherever that was started."""
        if not isinstance(self.spider, BeanSpider) or not (runs := await self.runs()):
            return Assessment()
        return Assessment(findings=runs[-1].findings, verdict=runs[-1].verdict)

    async def health(self) -> Data:
        return self._final.get("health") or await super().health()

    async def failures(self) -> Data:
        return self._final.get("failures") or await super().failures()

    async def lanes(self) -> list[Data]:
        return list(self._final.get("lanes", ()))

    async def hosts(self) -> list[Data]:
        return list(self._final.get("hosts", ()))


def _hosts_of_start_urls(spider: BeanSpider) -> set[str]:
    """A crawl would learn them as it read its starts."""
    hosts = set()
    listed = spider.start_urls if isinstance(spider.start_urls, list | tuple) else [spider.start_urls]
    for entry in islice([*spider.checked_sitemaps, *listed], STARTS_LOOKED_AT):
        with suppress(BeansError):
            hosts |= {urlparse_cached(request).hostname or "" for request in islice(entry_requests(entry), 1)}
    return hosts - {""}
