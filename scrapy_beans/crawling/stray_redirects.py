"""Failing a page that is redirected from its bean to a URL that fits none, such as a login wall."""

from typing import Self

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_beans import meta, signals
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.failures import Failures
from scrapy_beans.runtime.registry import catalog_for
from scrapy_beans.secrets import hide_credentials


def stray_reason(crawler: Crawler, request: Request) -> str | None:
    """The reason to fail the page, if this request is such a redirect."""
    earlier = request.meta.get("redirect_urls")
    if not earlier or meta.BEAN in request.meta:
        return None
    catalog = catalog_for(crawler, request)
    if catalog.routes(request.url) or not any(catalog.routes_of(request.replace(url=url)) for url in earlier):
        return None
    return f"Redirected to {hide_credentials(request.url)}, which fits no bean."


class StrayRedirects:
    """The page fails whether the URL was fetched or, as by robots.txt, refused."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._watch, scrapy_signals.spider_opened)
        crawler.signals.connect(self._page_unrouted, signals.page_unrouted)

    def _watch(self) -> None:
        EngineAdapter(self._crawler).watch_downloads(self._downloaded)

    def _downloaded(self, result: Response | Failure, request: Request) -> None:
        if isinstance(result, Failure) and result.type is IgnoreRequest and "max redirections" not in str(result.value):
            self._fail_if_stray(request)

    def _page_unrouted(self, response: Response) -> None:
        if response.request:
            response.meta[meta.UNROUTED] = True
            self._fail_if_stray(response.request)

    def _fail_if_stray(self, request: Request) -> None:
        if reason := stray_reason(self._crawler, request):
            Failures.of(self._crawler).note(request, reason)
