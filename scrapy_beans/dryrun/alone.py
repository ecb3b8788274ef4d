"""A crawl that only fetches or tries a few pages, and leaves no trace."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from scrapy import Spider
from scrapy.crawler import Crawler, CrawlerProcessBase

from scrapy_beans.addon import NoTraceAddon
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.reading import DryRun, Target, try_page
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.dry_run import mark_dry_run
from scrapy_beans.runtime.state import CrawlState

T = TypeVar("T")


def try_alone(
    process: CrawlerProcessBase, spider: type[Spider], arguments: Mapping[str, Any], target: Target
) -> DryRun:
    """Starts the process, and returns when it has stopped."""
    return run_alone(process, spider, arguments, partial(try_page, target=target), logs_in=bool(target.url))


def run_alone(
    process: CrawlerProcessBase,
    spider: type[Spider],
    arguments: Mapping[str, Any],
    job: Callable[[Crawler], Awaitable[T]],
    *,
    logs_in: bool = True,
) -> T:
    """Run `job` in the place of the spider's starts, and return or raise what it does. A process can run only once."""
    if not issubclass(spider, BeanSpider):
        raise BeansError(f"the spider {spider.name!r} is not a BeanSpider, so it has no beans to try.")
    results: list[T | BaseException] = []

    async def start(self: BeanSpider) -> AsyncIterator[Any]:
        try:
            results.append(await job(self.crawler))
        except Exception as error:
            results.append(error)
        # A start must be a generator, and this one has nothing for the frontier.
        return
        yield

    def note_failure(crawl: asyncio.Future[None]) -> None:
        if not crawl.cancelled() and (error := crawl.exception()):
            results.append(error)

    def from_crawler(cls: Any, crawler: Crawler, /, *args: Any, **kwargs: Any) -> Any:
        made = super(cls, cls).from_crawler(crawler, *args, **kwargs)
        # Any earlier, and Scrapy would discard the edits of dictionaries.
        NoTraceAddon.turn_on(crawler.settings)
        if not logs_in:
            made.login = None
        return made

    members = {"start": start, "from_crawler": classmethod(from_crawler)}
    crawler = process.create_crawler(type(spider.__name__, (spider,), {**members, "__module__": spider.__module__}))
    mark_dry_run(crawler)
    crawl: Any = process.crawl(crawler, **arguments)
    if isinstance(crawl, asyncio.Future):
        crawl.add_done_callback(note_failure)
    else:
        crawl.addErrback(lambda failure: results.append(failure.value))
    process.start()
    if not results:
        raise BeansError(CrawlState.of(crawler).start_barrier.refusal or "the spider closed before the page was read.")
    if isinstance(results[0], BaseException):
        raise results[0]
    return results[0]
