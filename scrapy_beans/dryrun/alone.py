"""A crawl that only fetches or tries a few pages, and leaves no trace."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from scrapy import Spider
from scrapy.crawler import Crawler, CrawlerProcessBase
from scrapy.settings import Settings

from scrapy_beans.addon import NoTraceAddon
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.reading import DryRun, Target, try_page
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.dry_run import mark_dry_run
from scrapy_beans.runtime.state import CrawlState

T = TypeVar("T")

_closing: set[asyncio.Future[None]] = set()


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
    results: list[T | BaseException] = []

    async def keep_result(crawler: Crawler) -> None:
        try:
            results.append(await job(crawler))
        except Exception as error:
            results.append(error)

    def note_failure(crawl: asyncio.Future[None]) -> None:
        if not crawl.cancelled() and (error := crawl.exception()):
            results.append(error)

    crawler = process.create_crawler(_with_job(spider, keep_result, logs_in=logs_in))
    mark_dry_run(crawler)
    crawl: Any = process.crawl(crawler, **arguments)
    if isinstance(crawl, asyncio.Future):
        crawl.add_done_callback(note_failure)
    else:
        crawl.addErrback(lambda failure: results.append(failure.value))
    process.start()
    if not results:
        raise _closed_early(crawler)
    if isinstance(results[0], BaseException):
        raise results[0]
    return results[0]


@asynccontextmanager
async def open_alone(
    settings: Settings, spider: type[Spider], arguments: Mapping[str, Any], middlewares: Mapping[str, int] | None = None
) -> AsyncIterator[Crawler]:
    """An open crawler that has logged in, for a process whose reactor runs. `middlewares` are the downloader's."""
    opened, done = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def stay_open(crawler: Crawler) -> None:
        opened.set_result(None)
        await done.wait()

    crawler = Crawler(_with_job(spider, stay_open, middlewares=middlewares), settings)
    mark_dry_run(crawler)
    crawl = asyncio.ensure_future(crawler.crawl_async(**arguments))
    try:
        await asyncio.wait([opened, crawl], return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            raise crawl.exception() or _closed_early(crawler)
        yield crawler
    finally:
        # It closes by itself, once it is idle. A download that was given up must not hold back the caller.
        done.set()
        _closing.add(crawl)
        crawl.add_done_callback(_closing.discard)


async def all_closed() -> None:
    """Wait for the crawlers that `open_alone` has let go of."""
    await asyncio.gather(*_closing, return_exceptions=True)


def _with_job(
    spider: type[Spider],
    job: Callable[[Crawler], Awaitable[None]],
    *,
    logs_in: bool = True,
    middlewares: Mapping[str, int] | None = None,
) -> type[Spider]:
    if not issubclass(spider, BeanSpider):
        raise BeansError(f"the spider {spider.name!r} is not a BeanSpider, so it has no beans to try.")

    async def start(self: BeanSpider) -> AsyncIterator[Any]:
        await job(self.crawler)
        # A start must be a generator, and this one has nothing for the frontier.
        return
        yield

    def from_crawler(cls: Any, crawler: Crawler, /, *args: Any, **kwargs: Any) -> Any:
        made = super(cls, cls).from_crawler(crawler, *args, **kwargs)
        # Any earlier, and Scrapy would discard the edits of dictionaries.
        NoTraceAddon.turn_on(crawler.settings)
        for path, order in (middlewares or {}).items():
            add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", path, order)
        if not logs_in:
            made.login = None
        return made

    members = {"start": start, "from_crawler": classmethod(from_crawler)}
    return type(spider.__name__, (spider,), {**members, "__module__": spider.__module__})


def _closed_early(crawler: Crawler) -> BeansError:
    return BeansError(CrawlState.of(crawler).start_barrier.refusal or "the spider closed before the page was read.")
