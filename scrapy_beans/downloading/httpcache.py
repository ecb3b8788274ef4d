"""Scrapy's HTTP cache, kept from storing or serving a page that failed its checks or needs a browser."""

from functools import cached_property
from hashlib import sha1
from http import HTTPStatus
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.downloading.bodies import BodyMiddleware
from scrapy_beans.downloading.browser import browser_for
from scrapy_beans.downloading.checks import page_fault
from scrapy_beans.downloading.logins.sessions import Sessions
from scrapy_beans.downloading.options import without_bean_headers
from scrapy_beans.runtime.components import replace_component
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import all_beans, readers_of

# How sites answer a visitor whom they block, or whose session has ended. The next run may well be let in.
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def install(crawler: Crawler) -> None:
    if crawler.settings.getbool("HTTPCACHE_ENABLED"):
        cache = CheckedCacheMiddleware if all_beans(crawler) else RefreshingCacheMiddleware
        replace_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", HttpCacheMiddleware, cache)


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
        with without_bean_headers(request):
            return request.replace(body=request.body + mark.encode())


class RefreshingCacheMiddleware(HttpCacheMiddleware):
    """Downloads a failed or refused page afresh when it is sent again, and stores the new reply over the old one.

    It does not store a reply which says that a login's session has expired.
    """

    def process_request(self, request: Request) -> Request | Response | None:  # type: ignore[override]
        is_repeated = meta.FAILED_AT in request.meta or meta.RESENT in request.meta
        if is_repeated and not self.ignore_missing and self.policy.should_cache_request(request):
            return None
        result: Request | Response | None = super().process_request(request)
        return result

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        if (sessions := self._sessions) and "cached" not in response.flags and sessions.refusal(request, response):
            request.meta.pop("cached_response", None)
            return response
        result: Request | Response = super().process_response(request, response)
        return result

    @cached_property
    def _sessions(self) -> Sessions | None:
        return self.crawler.get_extension(Sessions)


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
        with without_bean_headers(request):
            result: Request | Response = super().process_response(request, response)
        return result

    def _is_bad(self, request: Request, response: Response) -> bool:
        if 200 <= response.status < 300:
            try:
                response = self._bodies.process_response(request, response.copy())
            except RequestFailed:
                return True
        return is_bad_reply(self.crawler, request, response)


def is_bad_reply(crawler: Crawler, request: Request, response: Response) -> bool:
    """Whether an unpacked reply is an error or a block, which says nothing of the page itself."""
    if response.status in (*_REFUSALS, *map(int, crawler.settings.getlist("RETRY_HTTP_CODES"))):
        beans = readers_of(crawler, request)
        if not beans:
            return meta.AJAX in request.meta
        return any(response.status not in options_of(bean).accept_status for bean in beans)
    if response.status == HTTPStatus.NETWORK_AUTHENTICATION_REQUIRED:
        return True
    return page_fault(crawler, request, response) is not None
