"""The default for `allowed_domains`."""

from scrapy import Request, Spider
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.crawling.stray_redirects import stray_reason
from scrapy_beans.runtime.failures import Failures
from scrapy_beans.runtime.interruption import current_work
from scrapy_beans.runtime.registry import catalog_for
from scrapy_beans.runtime.requests import asker_of, host_of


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
            page = getattr(current_work.get(None), "request", None)
            is_its_redirect = page and page.url in request.meta.get("redirect_urls", ())
            if is_its_redirect and (reason := stray_reason(self.crawler, request)):
                Failures.of(self.crawler).note(page, reason)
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
        return bool(catalog_for(self.crawler, page).names_host(host)) or spider._has_named(host)
