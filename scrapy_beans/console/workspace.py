"""The folder that `scrapy beans console` runs in: the spider that is open, and its runs."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_beans.config import Config
from scrapy_beans.console.context import ApiContext
from scrapy_beans.console.idle import IdleMemoryCrawl, IdleStoredCrawl, IdleView
from scrapy_beans.console.json_api import ApiError
from scrapy_beans.crawling.rule_files.loader import load_registry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.drafting.site_job import DraftSpider
from scrapy_beans.dryrun.alone import open_alone
from scrapy_beans.errors import BeansError
from scrapy_beans.rules import read_rules

BOUNDS = "scrapy_beans.console.bounds.DryRunBoundsMiddleware"
BYTES_LOOKED_AT = 64 * 1024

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
        self._show(target)

    def choices(self) -> list[str]:
        """What `open` takes: the project's spiders, and the rule files in the folder."""
        files = sorted(path.name for path in Path().iterdir() if _is_rule_file(path))
        return list(dict.fromkeys([*self._invocation.spiders, *files, *filter(None, [self.target])]))

    def open(self, name: str) -> None:
        if name not in (choices := self.choices()):
            raise ApiError(404, f"This folder has no crawl {name!r:.200}. It has: {', '.join(choices) or 'none'}.")
        self._show(name)

    async def create(self, name: str, text: str) -> str:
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
            self._show(name)
        except BeansError:
            path.unlink()
            raise
        return name

    def refresh(self) -> None:
        """Take the rule files as they are saved now. While one is bad, the editor must stay to mend it."""
        if (saved := self._saved_rules()) != self._rules_seen:
            self._rules_seen = saved
            with suppress(BeansError):
                self._show(self.target)

    def actions(self) -> list[str]:
        return ["draft"]

    def final_views(self) -> Mapping[str, Any]:
        return {}

    def dry_crawler(self, spider_needed: bool) -> AbstractAsyncContextManager[Crawler]:
        given = self._invocation
        if not spider_needed:
            return open_alone(given.draft_settings, DraftSpider, {})
        if self.target is None:
            raise ApiError(409, "No crawl is open. Draft one, or open a rule file.")
        return open_alone(given.settings, given.find(self.target), given.arguments, middlewares={BOUNDS: 40})

    def _show(self, target: str | None) -> None:
        """The spider is made for its rules and hosts, and never opened."""
        given = self._invocation
        crawler = Crawler(given.find(target) if target else Spider, given.settings)
        crawler.stats = MemoryStatsCollector(crawler)
        crawler.spider = crawler.spidercls.from_crawler(crawler, **given.arguments if target else {"name": "new crawl"})
        is_stored = target and Config.from_settings(crawler.settings).is_durable
        self.view: IdleView = (IdleStoredCrawl if is_stored else IdleMemoryCrawl)(crawler.spider, self)
        self.target, self._rules_seen = target, self._saved_rules()
        if self.context:
            self.context.crawl = self.view

    def _saved_rules(self) -> list[bytes]:
        spider = self.view.spider
        files = spider.rule_loader.files.values() if isinstance(spider, BeanSpider) else ()
        return [file.snapshot().source for file in files]


def _is_rule_file(path: Path) -> bool:
    """By its look, so that one with a fault is offered too, and says what is wrong with it."""
    if not (_FILE_NAME.fullmatch(path.name) and path.is_file()):
        return False
    with suppress(OSError), path.open("rb") as file:
        # Without the zeros of UTF-16, and without a byte order mark.
        return bool(_BEANS_KEY.search(file.read(BYTES_LOOKED_AT).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")))
    return False
