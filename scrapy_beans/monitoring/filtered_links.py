"""Finding the links that a project's spider middlewares filter out, as scrapy-deltafetch does.

Such a page is skipped on purpose. Uncounted, it would look to the verdict like a page that the crawl has lost.
"""

from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import load_object

from scrapy_beans import signals
from scrapy_beans.config import Config
from scrapy_beans.monitoring.links import LINKS_REMEMBERED
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.registry import all_beans


def install(crawler: Crawler) -> None:
    """Put one middleware on each side of the project's own, if it has any."""
    orders = [
        order
        for path, order in crawler.settings.getdict("SPIDER_MIDDLEWARES").items()
        if order is not None and not load_object(path).__module__.startswith(("scrapy.", "scrapy_beans."))
    ]
    if orders and all_beans(crawler):
        add_component(crawler.settings, "SPIDER_MIDDLEWARES", OfferedLinksMiddleware, max(orders) + 1)
        add_component(crawler.settings, "SPIDER_MIDDLEWARES", FilteredLinksMiddleware, min(orders) - 1)


class OfferedLinksMiddleware:
    """Notes a page's requests before the project's middlewares see them."""

    def __init__(self) -> None:
        self.offered: WeakKeyDictionary[Response, list[Request]] = WeakKeyDictionary()

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        offered = self.offered.setdefault(response, [])
        async for output in result:
            if isinstance(output, Request):
                offered.append(output)
            yield output


class FilteredLinksMiddleware:
    """Sends `link_filtered` for each request that did not come through, unless the run has met its URL before."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        config = Config.from_settings(crawler.settings)
        self._crawler = crawler
        self._met: set[int] = set()
        # A crawl without an end skips the same pages in every round.
        self._most_remembered = 0 if config.loop or config.wait_for_starts else LINKS_REMEMBERED
        crawler.signals.connect(self._remember, scrapy_signals.request_scheduled)

    @cached_property
    def _offered(self) -> WeakKeyDictionary[Response, list[Request]]:
        """Looked up at the first page, because the other middleware is built after this one."""
        other = self._crawler.get_spider_middleware(OfferedLinksMiddleware)
        return other.offered if other else WeakKeyDictionary()

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        passed: list[str] = []
        async for output in result:
            if isinstance(output, Request):
                passed.append(output.url)
            yield output
        offered, urls = self._offered.pop(response, []), set(passed)
        missing = [request for request in offered if request.url not in urls]
        # A middleware that only rewrites URLs lets as many requests through as it got.
        for request in missing[: max(0, len(offered) - len(passed))]:
            if hash(request.url) not in self._met:
                self._remember(request)
                self._crawler.signals.send_catch_log(signals.link_filtered, request=request, response=response)

    def _remember(self, request: Request) -> None:
        if len(self._met) < self._most_remembered:
            self._met.add(hash(request.url))
