"""Putting a login's cookies into Scrapy's jar."""

from collections.abc import Mapping
from http.cookiejar import Cookie, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from scrapy_beans.errors import ReadError
from scrapy_beans.routing.same_site import may_receive, origin_of

_HOME = "beans-home"


class _OwnOriginPolicy(DefaultCookiePolicy):
    """Python's jar would send a cookie with no domain to the subdomains and other ports of its host too."""

    def return_ok(self, cookie: Cookie, request: Any) -> bool:
        home = cookie.get_nonstandard_attr(_HOME)
        return (not home or may_receive(home, request.get_full_url())) and super().return_ok(cookie, request)


def jar_of(crawler: Crawler) -> CookieJar:
    middleware = crawler.get_downloader_middleware(CookiesMiddleware)
    if middleware is None:
        raise ReadError("no session can be kept without Scrapy's CookiesMiddleware", "Turn it on again.")
    return middleware.jars[None]


def preset(jar: CookieJar, url: str, cookies: Mapping[str, str]) -> None:
    """They go to every path of the URL's origin, and from an https URL never over http."""
    if not cookies:
        return
    jar.policy = _OwnOriginPolicy()
    jar.set_policy(jar.policy)
    request = Request(url)
    parts = urlsplit(request.url)
    attributes = f"Path=/; {_HOME}={origin_of(request.url)}" + "; Secure" * (parts.scheme == "https")
    lines = [f"{name}={value}; {attributes}" for name, value in cookies.items()]
    for cookie in jar.make_cookies(Response(request.url, headers={"Set-Cookie": lines}), request):
        jar.set_cookie(cookie)
