"""Keeping scrapy-poet and scrapy-deltafetch from treating a page that failed as done."""

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import load_object

from scrapy_beans.errors import describe
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.state import CrawlState


def install(crawler: Crawler) -> None:
    # scrapy-poet's add-on may run after ours, so its middleware may not be listed yet.
    listed = (*crawler.settings.getdict("ADDONS"), *crawler.settings.getdict("SPIDER_MIDDLEWARES"))
    if any((each if isinstance(each, str) else each.__module__).startswith("scrapy_poet.") for each in listed):
        add_component(crawler.settings, "SPIDER_MIDDLEWARES", SpentRetryMiddleware, 276)
    if crawler.settings.getbool("DELTAFETCH_ENABLED"):
        add_component(crawler.settings, "SPIDER_MIDDLEWARES", FailedPageKeyMiddleware, 1100)


class SpentRetryMiddleware:
    """Sees a `Retry` just before scrapy-poet's middleware, which swallows the last one."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._retry = load_object("web_poet.exceptions.Retry")

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        if not isinstance(exception, self._retry):
            return
        limits = (getattr(exception, "max_retries", None), response.meta.get("max_retry_times"))
        limit = next((each for each in limits if each is not None), self._crawler.settings.getint("RETRY_TIMES"))
        if response.meta.get("retry_times", 0) >= limit:
            CrawlState.of(self._crawler).failures.note(
                response.request, f"A page object ran out of tries: {describe(exception)}"
            )


class FailedPageKeyMiddleware:
    """Has scrapy-deltafetch file a failed page's items under a key that no link has, so the next crawl fetches it."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._failures = CrawlState.of(crawler).failures

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        page = response.request
        async for output in result:
            if isinstance(output, Request) or page is None or not self._failures.reason(page):
                yield output
                continue
            # Only while the item passes, since a later link may copy the page's meta.
            own_key = page.meta.get("deltafetch_key")
            page.meta["deltafetch_key"] = "scrapy-beans: a failed page"
            yield output
            page.meta["deltafetch_key"] = own_key
