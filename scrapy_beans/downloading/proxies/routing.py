"""Sending each request through a proxy of the pool."""

import re
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans.downloading.proxies.pool import EVERY_HOST, ProxyProvider
from scrapy_beans.downloading.proxies.portals import PortalCheck, asks_for_login
from scrapy_beans.meta import PROXIES_TRIED
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.interruption import is_interrupted

# Scrapy's mark on a proxy that the user did not choose: `True` for one from the environment. We put the proxy's
# name there, as redirects and Ajax calls already carry the mark along with meta["proxy"].
CHOSEN = "_scheme_proxy"

_LOGIN = re.compile(r"(?<=://).*@")


def chosen(request: Request) -> str:
    """The name of the pool's proxy that the request carries, or ""."""
    name = request.meta.get(CHOSEN)
    return name if isinstance(name, str) and name.partition("#")[0] == _address_of(request) else ""


def _address_of(request: Request) -> str:
    return _LOGIN.sub("", str(request.meta.get("proxy")))


def host_of(request: Request) -> str:
    return urlparse_cached(request).netloc.rpartition("@")[2].lower()


def is_page(request: Request) -> bool:
    """As against robots.txt, a file or an Ajax call, which may well have no check to show up a bad proxy."""
    return request.callback is not NO_CALLBACK


class ProxyRoutingMiddleware:
    """Sits next to the downloader, so that no request that is copied, cached or stored has the credentials."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._supply = ProxyProvider.of(crawler)
        self._portals = PortalCheck(self._supply.pool)
        self._encoding = crawler.settings["HTTPPROXY_AUTH_ENCODING"]
        crawler.signals.connect(self._hide, signals.request_left_downloader)

    async def process_request(self, request: Request) -> None:
        meta, scheme, last = request.meta, urlparse_cached(request).scheme, chosen(request)
        if scheme in ("data", "file") or ("proxy" in meta and not last and meta.get(CHOSEN) is not True):
            return
        if scheme not in ("http", "https", "s3"):
            raise RequestFailed(f'{scheme}: URLs cannot go through a proxy. Set meta["proxy"] = None to go direct.')
        keep = "" if meta.get("retry_times") else last
        name = await self._supply.take(
            host_of(request), keep=keep, avoid=meta.get(PROXIES_TRIED, ()), probe=is_page(request)
        )
        proxy = self._supply.pool.proxies[name]
        meta.update({"proxy": proxy.address, CHOSEN: name})
        meta.pop("_auth_proxy", None)
        self._hide(request)
        if self._supply.has_asyncio_handler and "/" in (proxy.login or ""):
            # Such a handler turns the header into a URL, and fails to escape a slash.
            meta["proxy"] = proxy.url_with_login()
        elif authorization := proxy.authorization(self._encoding):
            request.headers["Proxy-Authorization"] = authorization

    def process_response(self, request: Request, response: Response) -> Response:
        self._hide(request)
        if not (name := chosen(request)) or "cached" in response.flags:
            return response
        if asks_for_login(request, response):
            # The HTTP cache would serve the proxy's answer as the page in every later run.
            request.meta["dont_cache"] = True
            return response
        self._supply.pool.clear(name, EVERY_HOST)
        response = self._portals.checked(name, host_of(request), request, response)
        if 300 <= response.status < 400:
            # The failover middleware never sees a redirect.
            self._supply.pool.clear(name, host_of(request))
            if PROXIES_TRIED in request.meta:
                request.meta[PROXIES_TRIED] = []
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._hide(request)

    def _hide(self, request: Request) -> None:
        if chosen(request):
            request.headers.pop("Proxy-Authorization", None)
            request.meta["proxy"] = _address_of(request)


class UnfinishedPageMiddleware(BaseSpiderMiddleware):
    """Holds back the items of a page whose Ajax call found no proxy: they lack values, and the page comes again."""

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        return None if response is not None and is_interrupted() else item
