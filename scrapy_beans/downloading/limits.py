"""The downloader middleware that keeps requests within the download limiter."""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.runtime.state import CrawlState


class LimiterMiddleware:
    """Keeps requests from a host that is held back, and within the limit of a slot that they have moved to."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    async def process_request(self, request: Request) -> None:
        limiter = CrawlState.of(self._crawler).limiter
        if meta.AJAX not in request.meta:
            await limiter.follow_slot(request)
            await limiter.wait_out_hold(request)
        else:
            await limiter.move(request)
