"""What a bean spider needs under Scrapy's own commands, such as `shell` and `fetch`."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial, update_wrapper
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http.request import NO_CALLBACK

from scrapy_beans.pipelines.per_bean import BeanPipelines
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.state import CrawlState


class CommandPageMiddleware:
    """Has the page that a command asks for downloaded with its bean's options.

    Those apply only to requests for `parse`, and a command gives its request a callback of its own.
    """

    def process_request(self, request: Request) -> None:
        if request.callback and request.callback is not NO_CALLBACK and request.meta.get("is_start_request"):
            callback: Any = update_wrapper(partial(request.callback), request.callback)
            callback.__name__ = "parse"
            request.callback = callback


class LazyBeanPipelines(BeanPipelines):
    """For `scrapy parse`, which sends items to pipelines only if it is asked to."""

    async def open_spider(self) -> None:
        """Opening a pipeline may empty its file, so each one is opened by its first item."""


class ShellStarts:
    """The shell reads no starts. This logs in before its first fetch, and has each fetch count as a start."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._log_in, signals.spider_opened)
        crawler.signals.connect(self._mark_as_start, signals.request_scheduled)

    async def _log_in(self, spider: Spider) -> None:
        """Logins run when the first start is asked for, so this reads an empty list of starts."""
        barrier = CrawlState.of(self._crawler).start_barrier
        if barrier.is_set():
            return
        # The signal's other handlers set up the middlewares that a login goes through.
        await asyncio.sleep(0)
        vars(spider)["start"] = _no_starts
        try:
            async for _ in await EngineAdapter(self._crawler).starts():
                pass
        finally:
            del vars(spider)["start"]
        if barrier.refusal:
            raise CloseSpider(barrier.refusal)

    def _mark_as_start(self, request: Request) -> None:
        request.meta.setdefault("is_start_request", True)


async def _no_starts() -> AsyncIterator[Any]:
    return
    yield
