"""Retrying a page that fails its checks, and keeping it out of the HTTP cache."""

from hashlib import sha1
from http import HTTPStatus
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.downloading.bodies import BodyMiddleware, SizeLimitMiddleware
from scrapy_beans.downloading.browser.choice import browser_for
from scrapy_beans.downloading.faults import page_fault
from scrapy_beans.downloading.options import hiding_lent
from scrapy_beans.runtime.components import add_component, replace_component
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import all_beans, readers_of

__all__ = ["install", "page_fault"]

# How sites answer a visitor whom they block, or whose session has ended. The next run may well be let in.
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def install(crawler: Crawler) -> None:
    if all_beans(crawler):
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", CheckMiddleware, 560)
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", BodyMiddleware, 591)
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", SizeLimitMiddleware, 945)
    if crawler.settings.getbool("HTTPCACHE_ENABLED"):
        cache = CheckedCacheMiddleware if all_beans(crawler) else RefreshingCacheMiddleware
        replace_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", HttpCacheMiddleware, cache)


class CheckMiddleware:
    """A page is one download, so it passes or fails for all the beans that read it."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    def process_response(self, request: Request, response: Response) -> Request | Response:
        fault = page_fault(self._crawler, request, response)
        if fault is None:
            return response
        self._crawler.stats.inc_value("beans/checks/failed")
        if retry := self._retry(request, fault.partition(":")[0]):
            return retry
        if len(beans := readers_of(self._crawler, request)) > 1:
            fault += f", so it was read by none of {', '.join(bean.__name__ for bean in beans)}"
        raise RequestFailed(fault)

    def _retry(self, request: Request, reason: str) -> Request | None:
        if request.meta.get("dont_retry") or not self._crawler.settings.getbool("RETRY_ENABLED"):
            return None
        assert self._crawler.spider is not None
        # Only those that are set: Scrapy 2.16 has no give_up_log_level.
        options = {key: request.meta[key] for key in ("priority_adjust", "give_up_log_level") if key in request.meta}
        return get_retry_request(request, spider=self._crawler.spider, reason=reason, **options)


class _StorageByStartCookies:
    """A fingerprint leaves out cookies, so starts that differ in them would be served each other's replies."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def retrieve_response(self, spider: Spider, request: Request) -> Any:
        keyed = self._keyed(request)
        response = self._storage.retrieve_response(spider, keyed)
        # A storage may note the entry's age there.
        request.meta.update(keyed.meta)
        return response

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        self._storage.store_response(spider, self._keyed(request), response)

    def _keyed(self, request: Request) -> Request:
        if meta.COOKIES not in request.meta:
            return request
        mark = sha1(repr((request.meta[meta.COOKIES], request.meta.get("cookiejar"))).encode()).hexdigest()
        with hiding_lent(request):
            return request.replace(body=request.body + mark.encode())


class RefreshingCacheMiddleware(HttpCacheMiddleware):
    """Downloads a failed page afresh when it is retried, and stores the new reply over the one that failed."""

    def process_request(self, request: Request) -> Request | Response | None:  # type: ignore[override]
        if meta.FAILED_AT in request.meta and not self.ignore_missing and self.policy.should_cache_request(request):
            return None
        result: Request | Response | None = super().process_request(request)
        return result


class CheckedCacheMiddleware(RefreshingCacheMiddleware):
    """Neither stores a page that would be retried, nor serves one that was stored before its check was written."""

    _bodies: BodyMiddleware

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        cache = super().from_crawler(crawler)
        # The cache sees bodies still compressed. The crawl's own instance would count them twice.
        cache._bodies = BodyMiddleware(crawler)
        cache.storage = _StorageByStartCookies(cache.storage)
        return cache

    def process_request(self, request: Request) -> Request | Response | None:  # type: ignore[override]
        if not request.meta.get("dont_cache") and browser_for(self.crawler, request):
            # Whatever is stored for this URL was not rendered.
            if self.ignore_missing:
                self.stats.inc_value("httpcache/ignore")
                raise IgnoreRequest(f"Ignored request not in cache: {request}")
            return None
        result = super().process_request(request)
        cached = result or request.meta.get("cached_response")
        if self.ignore_missing or not isinstance(cached, Response) or not self._is_bad(request, cached):
            return result
        if request.meta.pop("cached_response", None):
            request.headers.pop("If-None-Match", None)
            request.headers.pop("If-Modified-Since", None)
        return None

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        # Over a stale copy, the policy may prefer that copy to a server error.
        is_policys = response.status >= 500 and "cached_response" in request.meta
        if not is_policys and "cached" not in response.flags and self._is_bad(request, response):
            request.meta.pop("cached_response", None)
            return response
        with hiding_lent(request):
            result: Request | Response = super().process_response(request, response)
        return result

    def _is_bad(self, request: Request, response: Response) -> bool:
        if response.status in (*_REFUSALS, *map(int, self.crawler.settings.getlist("RETRY_HTTP_CODES"))):
            beans = readers_of(self.crawler, request)
            if not beans:
                return meta.AJAX in request.meta
            return any(response.status not in options_of(bean).accept_status for bean in beans)
        if response.status == HTTPStatus.NETWORK_AUTHENTICATION_REQUIRED:
            return True
        if 200 <= response.status < 300:
            try:
                response = self._bodies.process_response(request, response.copy())
            except RequestFailed:
                return True
        return page_fault(self.crawler, request, response) is not None
