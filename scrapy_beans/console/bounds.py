"""Keeping the URLs that are given to the console within the spider's hosts."""

from itertools import islice

from scrapy import Request, Spider
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.crawling.offsite import KnownHostsMiddleware
from scrapy_beans.errors import DeclarationError
from scrapy_beans.starts import entry_requests

MOST_STARTS = 10_000


class Bounds:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        # Its own, since a project may have turned off the crawl's.
        self._offsite = KnownHostsMiddleware(spider.crawler.stats)
        self._offsite.crawler = spider.crawler
        self._offsite.spider_opened(spider)

    def check(self, request: Request) -> None:
        parts = urlparse_cached(request)
        if parts.scheme not in ("http", "https"):
            raise DeclarationError(f"{request.url!r:.200} is not an http or https URL.")
        # Parsers disagree on where a host ends when it has a backslash.
        if "\\" in parts.netloc or not self._offsite.should_follow(request, self._spider):
            raise DeclarationError(
                f"{parts.hostname} is not one of this spider's hosts. Add it to the spider's allowed_domains."
            )

    def starts(self, entries: list[object]) -> list[Request]:
        """All of them, or `DeclarationError`. Unlike the spider's own starts, these make no host a known one."""
        requests = list(islice((each for entry in entries for each in entry_requests(entry)), MOST_STARTS + 1))
        if len(requests) > MOST_STARTS:
            raise DeclarationError(f"These are more than {MOST_STARTS:,} starts. Send them in several parts.")
        for request in requests:
            self.check(request)
            request.dont_filter = False
        return requests


class DryRunBoundsMiddleware:
    """Checks each request of a dry run, and each redirect, against the `Bounds` that the console put in its meta.

    Without it the page would count as a start, which makes its host a known one. Scrapy would also let a request that
    has been retried be redirected anywhere.
    """

    def process_request(self, request: Request) -> None:
        bounds: Bounds | None = request.meta.get(meta.CONSOLE_TRIED)
        if bounds is None:
            return
        request.meta.pop("is_start_request", None)
        try:
            bounds.check(request)
        except DeclarationError as error:
            raise IgnoreRequest(str(error).rstrip(".")) from None
