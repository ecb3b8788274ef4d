"""Telling a proxy's failure from a page's, and trying another proxy at no cost to the page's retries."""

import re
import ssl
from typing import Self

from scrapy import Request, exceptions
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.error import ConnectError

from scrapy_beans import meta
from scrapy_beans.downloading import checks
from scrapy_beans.downloading.proxies.pool import EVERY_HOST
from scrapy_beans.downloading.proxies.portals import PORTAL_STATUS, asks_for_login
from scrapy_beans.downloading.proxies.provider import provider_of
from scrapy_beans.downloading.proxies.routing import authority_of, is_page
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.proxy_meta import pool_proxy
from scrapy_beans.runtime.requests import sends_password

MOST_PROXIES, MOST_PROVEN = 30, 3

# We look up and connect to the proxy only, so these errors are the proxy's, unless `_failed_past_proxy`.
_UNREACHABLE = (exceptions.DownloadConnectionRefusedError, exceptions.CannotResolveHostError, ConnectError)
_REFUSED_BY_PROXY = re.compile(
    r"'status': 40[17]"  # Scrapy's default handler
    r"|^40[17][ ,]"  # httpx and aiohttp
    r"|^Invalid username/password"  # httpx with a SOCKS proxy
    r"|net::ERR_PROXY_|net::ERR_INVALID_AUTH_CREDENTIALS"  # Chromium
)
# The proxy refused the tunnel (httpx), or the handshake in it was cut off (anyio, aiohttp). The libraries are optional,
# so these are the names of exact classes: aiohttp has a subclass of the last for a proxy that cannot be reached.
_TUNNEL_ERRORS = frozenset({"ProxyError", "EndOfStream", "BrokenResourceError", "ClientConnectorError"})
_AMBIGUOUS_ERRORS = (
    exceptions.DownloadConnectionRefusedError,
    TunnelError,
    OSError,
    exceptions.DownloadFailedError,
    exceptions.DownloadTimeoutError,
    exceptions.ResponseDataLossError,
)
_AMBIGUOUS_STATUSES = frozenset({403, 407, 429, 500, 502, 503, 504})


def _failed_past_proxy(request: Request, exception: BaseException) -> bool:
    """Whether the proxy was reached, and the tunnel or the site's TLS then failed.

    Scrapy's httpx and aiohttp handlers report these as a refused connection too, so only the causes tell.
    """
    causes: list[BaseException] = []
    cause: BaseException | None = exception
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    has_tls = request.url.startswith("https:")
    return any(type(each).__name__ in _TUNNEL_ERRORS or (has_tls and isinstance(each, ssl.SSLError)) for each in causes)


class ProxyFailoverMiddleware:
    """Sends a failed request through another proxy.

    If the failure may be the page's own, the first proxy cools down only once another has delivered that page.
    So a page or a host that is bad through every proxy cools none of them.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._provider = provider_of(crawler)
        self._pool = self._provider.pool

    def process_response(self, request: Request, response: Response) -> Request | Response:
        name = pool_proxy(request)
        if not name or "cached" in response.flags:
            return response
        if self._refused_login(name, request, response):
            return self._proxy_failed(name, request, f"it refused the login (HTTP {response.status})")
        if meta.UNCONFIRMED in response.flags:
            request.meta[meta.PROXIES_TRIED] = [*request.meta.get(meta.PROXIES_TRIED, ()), name]
            return self._resend(request)
        if response.status == PORTAL_STATUS:
            if again := self._try_another(name, request):
                return again
            request.meta.pop(meta.PROXIES_TRIED, None)
            raise RequestFailed(f"proxy portal: {name} answered with a page of its own")
        if self._is_ambiguous_failure(request, response):
            if "Retry-After" in response.headers:
                return response
            return self._try_another(name, request) or response
        host, delivered = authority_of(request), response.status < 300
        self._pool.clear(name, host, proven=delivered and is_page(request))
        tried = request.meta.pop(meta.PROXIES_TRIED, ())
        for other in tried if delivered else ():
            if other != name:
                self._provider.cool_down(other, host, "it failed on a page that another proxy delivered")
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        name = pool_proxy(request)
        if not name or isinstance(exception, exceptions.IgnoreRequest):
            return None
        if _REFUSED_BY_PROXY.search(str(exception)):
            return self._proxy_failed(name, request, "it refused the connection or the login")
        if isinstance(exception, _UNREACHABLE) and not _failed_past_proxy(request, exception):
            return self._proxy_failed(name, request, f"it cannot be reached ({type(exception).__name__})")
        if isinstance(exception, _AMBIGUOUS_ERRORS) or "net::ERR_" in str(exception):
            return self._try_another(name, request)
        return None

    def _refused_login(self, name: str, request: Request, response: Response) -> bool:
        if not asks_for_login(request, response):
            return False
        is_signed = response.status == 401 or "Proxy-Authenticate" in response.headers
        return is_signed or not self._pool.proven(name, authority_of(request))

    def _is_ambiguous_failure(self, request: Request, response: Response) -> bool:
        if response.status in _AMBIGUOUS_STATUSES:
            return response.status not in request.meta.get("handle_httpstatus_list", ())
        return response.status < 300 and checks.page_fault(self._crawler, request, response) is not None

    def _proxy_failed(self, name: str, request: Request, why: str) -> Request:
        self._provider.cool_down(name, EVERY_HOST, why)
        return self._resend(request)

    def _try_another(self, name: str, request: Request) -> Request | None:
        """Another attempt, or `None` once the fault looks like the page's, which then has its usual retries."""
        host, tried = authority_of(request), request.meta.get(meta.PROXIES_TRIED, [])
        # A proxy that was down may be back, and only the host bad.
        self._pool.clear(name, EVERY_HOST)
        if sends_password(request):
            # A wrong password, tried through every proxy, can lock the account.
            return None
        if name not in tried:
            tried = request.meta[meta.PROXIES_TRIED] = [*tried, name]
            if len(tried) < MOST_PROXIES and not self._pool.healthy(name, host):
                return self._resend(request)
        if len(tried) >= MOST_PROXIES or sum(self._pool.proven(other, host) for other in tried) >= MOST_PROVEN:
            return None
        if any(other not in tried and self._pool.healthy(other, host) for other in self._pool.proxies):
            return self._resend(request)
        # With none healthy, the page waits for a proxy like any other.
        none_healthy = not any(self._pool.healthy(other, host) for other in self._pool.proxies)
        return self._resend(request) if none_healthy else None

    def _resend(self, request: Request) -> Request:
        self._crawler.stats.inc_value("beans/proxies/switched")
        again = request.replace(dont_filter=True)
        # Scrapy's cache may have kept what the bad proxy said.
        if self._crawler.settings.getbool("HTTPCACHE_ENABLED"):
            again.meta["dont_cache"] = True
        return again
