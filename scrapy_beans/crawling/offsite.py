"""Requests that stray: the default for `allowed_domains`, and redirects to a URL that fits no bean."""

from typing import Self

from scrapy import Request, Spider
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached
from twisted.python.failure import Failure

from scrapy_beans import meta, signals
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import current_page
from scrapy_beans.runtime.registry import registry_for
from scrapy_beans.runtime.requests import asker_of, host_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials


def stray_reason(crawler: Crawler, request: Request) -> str | None:
    """The reason to fail the page, if this request is a redirect from a bean's URL to one that fits no bean."""
    earlier = request.meta.get("redirect_urls")
    if not earlier or meta.BEAN in request.meta:
        return None
    registry = registry_for(crawler, request)
    # A URL that a bean excludes is skipped on purpose.
    is_known = registry.router.match(request.url, ignore_exclusions=True)
    if is_known or not any(registry.routes_of(request.replace(url=url)) for url in earlier):
        return None
    return f"Redirected to {hide_credentials(request.url)}, which fits no bean."


class StrayRedirects:
    """Fails a page that was redirected to a URL that fits no bean, even if robots.txt then refused that URL."""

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
            CrawlState.of(self._crawler).failures.note(request, reason)


class KnownHostsMiddleware(OffsiteMiddleware):
    """Keeps a spider with no `allowed_domains` to the hosts that its beans name and its starts lead to.

    It does not grow `allowed_domains`, which Scrapy copies for each request and compiles anew for each change.
    """

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        spider = self.crawler.spider
        if isinstance(spider, BeanSpider) and request.meta.get("is_start_request"):
            spider.start_hosts.add(host_of(request))
        try:
            super().process_request(request)
        except IgnoreRequest:
            # A redirect is refused before it is queued, so the page to fail is the one that is ending.
            page = getattr(current_page.get(None), "request", None)
            is_its_redirect = page and page.url in request.meta.get("redirect_urls", ())
            if is_its_redirect and (reason := stray_reason(self.crawler, request)):
                CrawlState.of(self.crawler).failures.note(page, reason)
            raise

    def should_follow(self, request: Request, spider: Spider) -> bool:
        if not isinstance(spider, BeanSpider) or getattr(spider, "allowed_domains", None) is not None:
            return super().should_follow(request, spider)
        # It is asked for only on behalf of a request that was let through, such as a file's.
        if request.meta.get("dont_obey_robotstxt") and urlparse_cached(request).path == "/robots.txt":
            return True
        domain = host = host_of(request)
        while domain:
            if domain in spider.start_hosts:
                return True
            domain = domain.partition(".")[2]
        page = asker_of(request) or request
        return registry_for(self.crawler, page).names_host(host) or spider._has_named(host)
