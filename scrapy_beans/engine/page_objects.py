"""Failing the page of a scrapy-poet page object that has asked for too many retries."""

from typing import Self

from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import load_object

from scrapy_beans.engine.failures import Failures
from scrapy_beans.engine.wiring import add_component
from scrapy_beans.errors import describe


def install(crawler: Crawler) -> None:
    # Its add-on may run after ours, so its middleware may not be listed yet.
    listed = (*crawler.settings.getdict("ADDONS"), *crawler.settings.getdict("SPIDER_MIDDLEWARES"))
    if any((each if isinstance(each, str) else each.__module__).startswith("scrapy_poet.") for each in listed):
        add_component(crawler.settings, "SPIDER_MIDDLEWARES", SpentRetryMiddleware, 276)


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
            Failures.of(self._crawler).note(response.request, f"A page object ran out of tries: {describe(exception)}")
