"""The folder that `scrapy beans console` runs in: the spider that is open, and its runs."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings, Settings
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_beans.config import Config
from scrapy_beans.console.context import ApiContext
from scrapy_beans.console.idle import IdleMemoryCrawl, IdleStoredCrawl, IdleView
from scrapy_beans.console.json_api import ApiError
from scrapy_beans.console.runs.parent import CrawlProcess
from scrapy_beans.console.runs.records import RunRecord, prune
from scrapy_beans.crawling.rule_files.loader import load_registry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.drafting.site_job import DraftSpider
from scrapy_beans.dryrun.alone import open_alone
from scrapy_beans.errors import BeansError, DeclarationError, FrontierError
from scrapy_beans.frontier.disk.database import holds_crawl
from scrapy_beans.rules import read_rules
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import Secrets

MIDDLEWARES = {
    "scrapy_beans.console.bounds.DryRunBoundsMiddleware": 40,
    "scrapy_beans.dryrun.isolation.SignOutMiddleware": 996,
}
SECRETS_KEPT = 64
BYTES_LOOKED_AT = 64 * 1024

_NONE_OPEN = "No crawl is open. Draft one, or open a rule file."
_FILE_NAME = re.compile(r"(?i)(?!(con|prn|aux|nul|com\d|lpt\d)\.)\w[\w .-]{0,79}\.(ya?ml|json)")
_BEANS_KEY = re.compile(rb'(?m)^beans *:|"beans"\s*:\s*\{')


@dataclass(frozen=True, slots=True)
class Invocation:
    """What the command line gave the console."""

    settings: Settings
    draft_settings: Settings
    """For a site that has no spider yet."""
    arguments: Mapping[str, str]
    run_options: Sequence[str]
    """The options that a crawl inherits."""
    spiders: Sequence[str]
    """The names of the project's own."""
    find: Callable[[str], type[Spider]]
    """Gives the spider that a name or a rule file stands for."""


class Workspace:
    def __init__(self, invocation: Invocation, target: str | None) -> None:
        self._invocation = invocation
        self.context: ApiContext | None = None
        """Is given each new view."""
        self.process: CrawlProcess | None = None
        self.last_run: RunRecord | None = None
        """The last that this console ran of the open spider, once it has ended."""
        # Secrets are hidden only while they are held, and a tried page outlives the crawler that logged in for it.
        self._secrets: deque[Secrets] = deque(maxlen=SECRETS_KEPT)
        self._files_seen: object = None
        self._show_even_if_bad(target)

    def choices(self) -> list[str]:
        """What `open` takes: the project's spiders, and the rule files in the folder."""
        files = sorted(path.name for path in Path().iterdir() if _is_rule_file(path))
        return list(dict.fromkeys([*self._invocation.spiders, *files, *filter(None, [self.target])]))

    def open(self, name: str) -> None:
        self._require_idle()
        if name not in (choices := self.choices()):
            raise ApiError(404, f"This folder has no crawl {name!r:.200}. It has: {', '.join(choices) or 'none'}.")
        self._switch(name, self._show_even_if_bad)

    async def create(self, name: str, text: str) -> str:
        self._require_idle()
        if not _FILE_NAME.fullmatch(name):
            raise ApiError(
                400, f"{name!r:.200} cannot name a rule file. Use letters, digits, - and _, and end it in .yaml."
            )
        path, given = Path(name), self._invocation
        source = text.encode()
        await asyncio.to_thread(
            read_rules, source, name, variables=given.arguments, registry=load_registry(given.settings)
        )
        try:
            with path.open("xb") as file:
                file.write(source)
        except FileExistsError:
            raise ApiError(409, f"{name} exists already. Choose another name.") from None
        except OSError as error:
            raise ApiError(400, f"{name} cannot be written in {Path.cwd()}: {error.strerror}.") from None
        try:
            self._switch(name, self._show)
        except BeansError:
            path.unlink()
            raise
        return name

    def refresh(self) -> None:
        """Take the rule files as they are saved now, and a JOBDIR that a crawl has made since."""
        if self.process is None and (files := self._files()) != self._files_seen:
            self._files_seen = files
            self._show_again()

    def actions(self) -> list[str]:
        return ["draft", "run"] * (self.process is None) + ["download"] * bool(self.datasets)

    def run(self) -> None:
        self._require_idle()
        if self.target is None:
            raise ApiError(409, _NONE_OPEN)
        try:
            record = RunRecord.begin(self.view.spider.name)
            self.process = CrawlProcess(record, [*self._invocation.run_options, "--", self.target], self._run_ended)
        except OSError as error:
            raise ApiError(500, f"The crawl cannot be started: {error}.") from None
        self.last_run = None
        self._show_again()

    async def can_resume(self) -> bool:
        if self.process is None:
            with suppress(FrontierError):
                overview = await self.view.overview()
                return bool(overview.lanes or overview.starts)
        return False

    def final_views(self) -> Mapping[str, Any]:
        return self.last_run.account if self.last_run else {}

    @asynccontextmanager
    async def dry_crawler(self, spider_needed: bool) -> AsyncIterator[Crawler]:
        given = self._invocation
        if not spider_needed:
            opening = open_alone(given.draft_settings, DraftSpider, {})
        elif self.target is None:
            raise ApiError(409, _NONE_OPEN)
        else:
            opening = open_alone(given.settings, given.find(self.target), given.arguments, middlewares=MIDDLEWARES)
        async with opening as crawler:
            self._secrets.append(CrawlState.of(crawler).known_secrets())
            yield crawler

    def _require_idle(self) -> None:
        if self.process:
            raise ApiError(409, "A crawl is running. Stop it first, or wait for its end.")

    def _run_ended(self) -> None:
        assert self.process is not None
        self.last_run, self.process = RunRecord(self.process.record.folder), None
        prune(self.view.spider.name)
        self._show_again()

    def _switch(self, target: str, show: Callable[[str], None]) -> None:
        self._require_idle()
        last_run, self.last_run = self.last_run, None
        try:
            show(target)
        except BeansError:
            self.last_run = last_run
            raise

    def _show_again(self) -> None:
        """While a rule file is bad the view stays, since its editor can mend it."""
        with suppress(BeansError):
            self._show(self.target)
        self.view.take_last_run()
        self._list_datasets()

    def _list_datasets(self) -> None:
        records = RunRecord.all(self.view.spider.name) if self.target else []
        running = self.process.record if self.process else None
        self.datasets = [record for record in records if record != running and record.count]

    def _show_even_if_bad(self, target: str | None) -> None:
        """A rule file with a fault is shown with no rules in force, so that the editor can mend it."""
        try:
            self._show(target)
        except DeclarationError:
            if not (target and getattr(self._invocation.find(target), "run_as", None)):
                raise
            self._show(target, is_only_edited=True)

    def _show(self, target: str | None, *, is_only_edited: bool = False) -> None:
        """The spider is made for its rules and hosts, and never opened."""
        given = self._invocation
        spider = given.find(target) if target else Spider
        if is_only_edited:
            spider = type(spider.__name__, (spider,), {"_is_only_edited": True, "__module__": spider.__module__})
        crawler = Crawler(spider, given.settings)
        crawler.stats = MemoryStatsCollector(crawler)
        crawler.spider = crawler.spidercls.from_crawler(crawler, **given.arguments if target else {"name": "new crawl"})
        CrawlState.of(crawler).known_secrets()
        is_stored = target and _has_stored_crawl(crawler.settings)
        self.view: IdleView = (IdleStoredCrawl if is_stored else IdleMemoryCrawl)(crawler.spider, self)
        self.target, self._files_seen = target, self._files()
        self._list_datasets()
        if self.context:
            self.context.crawl = self.view

    def _files(self) -> tuple[list[bytes], bool]:
        spider = self.view.spider
        files = spider.rule_loader.files.values() if isinstance(spider, BeanSpider) else ()
        return [file.snapshot().source for file in files], _has_stored_crawl(spider.settings)


def _has_stored_crawl(settings: BaseSettings) -> bool:
    config = Config.from_settings(settings)
    if config.frontier == "disk" and settings["JOBDIR"]:
        return holds_crawl(Path(settings["JOBDIR"]))
    return config.is_durable


def _is_rule_file(path: Path) -> bool:
    """By its look, so that one with a fault is offered too, and says what is wrong with it."""
    if not (_FILE_NAME.fullmatch(path.name) and path.is_file()):
        return False
    with suppress(OSError), path.open("rb") as file:
        # Without the zeros of UTF-16, and without a byte order mark.
        return bool(_BEANS_KEY.search(file.read(BYTES_LOOKED_AT).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")))
    return False
