"""Sending each request through a proxy of the pool."""

from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.downloading.proxies.pool import EVERY_HOST
from scrapy_beans.downloading.proxies.portals import PortalCheck, asks_for_login
from scrapy_beans.downloading.proxies.provider import provider_of
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.interruption import is_interrupted
from scrapy_beans.runtime.proxy_meta import has_own_proxy, pool_proxy, proxy_address, set_pool_proxy


def authority_of(request: Request) -> str:
    """The host and port, by which the pool keeps its records."""
    return urlparse_cached(request).netloc.rpartition("@")[2].lower()


def is_page(request: Request) -> bool:
    """False for robots.txt, files and Ajax calls, which often have no check that would reveal a bad proxy."""
    return request.callback is not NO_CALLBACK


class ProxyRoutingMiddleware:
    """Sits next to the downloader, so that no request that is copied, cached or stored has the credentials."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._provider = provider_of(crawler)
        self._portals = PortalCheck(self._provider.pool)
        self._is_cached = crawler.settings.getbool("HTTPCACHE_ENABLED")
        self._encoding = crawler.settings["HTTPPROXY_AUTH_ENCODING"]
        crawler.signals.connect(self._remove_credentials, signals.request_left_downloader)

    async def process_request(self, request: Request) -> None:
        scheme = urlparse_cached(request).scheme
        if scheme in ("data", "file") or has_own_proxy(request):
            return
        if scheme not in ("http", "https", "s3"):
            raise RequestFailed(f'{scheme}: URLs cannot go through a proxy. Set meta["proxy"] = None to go direct.')
        keep = "" if request.meta.get("retry_times") else pool_proxy(request)
        name = await self._provider.take(
            authority_of(request), keep=keep, avoid=request.meta.get(meta.PROXIES_TRIED, ()), probe=is_page(request)
        )
        proxy = self._provider.pool.proxies[name]
        set_pool_proxy(request, name, proxy.address)
        self._remove_credentials(request)
        if self._provider.has_asyncio_handler and "/" in (proxy.login or ""):
            # Such a handler turns the header into a URL, and fails to escape a slash.
            request.meta["proxy"] = proxy.url_with_login()
        elif authorization := proxy.authorization(self._encoding):
            request.headers["Proxy-Authorization"] = authorization

    def process_response(self, request: Request, response: Response) -> Response:
        self._remove_credentials(request)
        if not (name := pool_proxy(request)) or "cached" in response.flags:
            return response
        if asks_for_login(request, response):
            # Scrapy's cache would serve the proxy's answer as the page in every later run.
            if self._is_cached:
                request.meta["dont_cache"] = True
            return response
        self._provider.pool.clear(name, EVERY_HOST)
        response = self._portals.checked(name, authority_of(request), request, response)
        if 300 <= response.status < 400:
            # The failover middleware never sees a redirect.
            self._provider.pool.clear(name, authority_of(request))
            if meta.PROXIES_TRIED in request.meta:
                request.meta[meta.PROXIES_TRIED] = []
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._remove_credentials(request)

    def _remove_credentials(self, request: Request) -> None:
        if pool_proxy(request):
            request.headers.pop("Proxy-Authorization", None)
            request.meta["proxy"] = proxy_address(request)


class UnfinishedPageMiddleware(BaseSpiderMiddleware):
    """Holds back the items of a page whose Ajax call found no proxy or session: they lack values, and come again."""

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        return None if response is not None and is_interrupted() else item
