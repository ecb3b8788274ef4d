"""Cookies, from Scrapy's jar into a browser context and back."""

import logging
from http.cookiejar import Cookie
from typing import Any

from playwright.async_api import BrowserContext, Error
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import signals
from scrapy_beans.beans.login import parse_cookies
from scrapy_beans.runtime.cookie_jars import RENEWED, standard_jar

logger = logging.getLogger(__name__)

_CookiesByKey = dict[tuple[str, str, str], Any]


class CookieSync:
    """Gives one page the jar's cookies, and writes back only those it changed, to keep other requests' changes.

    The coroutines may run in another thread than Scrapy's, so they do not touch the jar.
    """

    def __init__(self, crawler: Crawler, request: Request) -> None:
        merges = not request.meta.get("dont_merge_cookies")
        self._jar = standard_jar(crawler, request.meta.get("cookiejar")) if merges else None
        self._signals = crawler.signals
        self._request = request
        self._given = [_for_browser(each) for each in self._jar or () if not each.is_expired()]
        self._repeated: dict[str, str] = {}
        self._apply_header()
        self._before: _CookiesByKey = {}
        self._after: _CookiesByKey = {}

    def _apply_header(self) -> None:
        """Where the Cookie header and the jar differ, the header replaces this host's cookies of that name."""
        url = urlparse_cached(self._request)
        host, path = url.hostname or "", url.path or "/"
        given: dict[str, list[str]] = {}
        for name, value in parse_cookies(b";".join(self._request.headers.getlist("Cookie")).decode(errors="replace")):
            given.setdefault(name, []).append(value)
        for name, values in given.items():
            same_name = [each for each in self._given if each["name"] == name and _covers(each["domain"], host)]
            sent = {each["value"] for each in same_name if f"{path}/".startswith(each["path"].rstrip("/") + "/")}
            if sent != set(values):
                self._given = [each for each in self._given if each not in same_name]
                self._given.append({"name": name, "value": values[0], "url": f"{url.scheme}://{url.netloc}"})
                self._repeated[f"{name}={values[0]}"] = "; ".join(f"{name}={value}" for value in values)

    def completed(self, header: str) -> str:
        """The browser's Cookie header with all the given values of a name, of which it can hold only the first."""
        return "; ".join(self._repeated.get(cookie, cookie) for cookie in header.split("; "))

    async def to_browser(self, context: BrowserContext) -> None:
        try:
            await context.add_cookies(self._given)
        except Error:
            for cookie in self._given:
                try:
                    await context.add_cookies([cookie])
                except Error:
                    logger.warning("The browser refused the cookie %r for %s.", cookie["name"], self._request.url)
        self._before = await _cookies_in(context)

    async def from_browser(self, context: BrowserContext) -> None:
        self._after = await _cookies_in(context)

    def update_jar(self, *, is_renewal: bool = False) -> None:
        if self._jar is None:
            return
        before, after = self._before, self._after
        changed = {key for key in after.keys() | before.keys() if after.get(key) != before.get(key)}
        for old in list(self._jar):
            if (_browser_domain(old), old.path, old.name) in changed:
                self._jar.clear(old.domain, old.path, old.name)
        for key in changed & after.keys():
            cookie = _for_jar(after[key])
            if is_renewal:
                cookie.set_nonstandard_attr(RENEWED, "")
            self._jar.set_cookie(cookie)
        hosts = {domain.removeprefix(".") for domain, _, _ in changed}
        self._signals.send_catch_log(signals.cookies_changed, jar=self._request.meta.get("cookiejar"), hosts=hosts)


async def _cookies_in(context: BrowserContext) -> _CookiesByKey:
    return {(each["domain"], each["path"], each["name"]): each for each in await context.cookies()}


def _covers(domain: str, host: str) -> bool:
    return f".{host}".endswith(domain) if domain.startswith(".") else host == domain


def _browser_domain(cookie: Cookie) -> str:
    host = cookie.domain.removeprefix(".")
    # http.cookiejar files a host that has no dot under "host.local".
    if host.endswith(".local") and host.count(".") == 1 and not cookie.domain_specified:
        return host.removesuffix(".local")
    return host if "." not in host or host.replace(".", "").isdigit() else cookie.domain


def _for_browser(cookie: Cookie) -> Any:
    return {
        "name": cookie.name,
        "value": cookie.value or "",
        "domain": _browser_domain(cookie),
        "path": cookie.path,
        "expires": min(cookie.expires or -1, 2**37),
        "secure": cookie.secure,
        "httpOnly": any(map(cookie.has_nonstandard_attr, ("HttpOnly", "httponly", "HTTPOnly", "Httponly"))),
    }


def _for_jar(cookie: Any) -> Cookie:
    domain, lasting = cookie["domain"], cookie["expires"] > 0
    return Cookie(
        version=0,
        name=cookie["name"],
        value=cookie["value"],
        port=None,
        port_specified=False,
        domain=domain if "." in domain else f"{domain}.local",
        domain_specified=domain.startswith("."),
        domain_initial_dot=domain.startswith("."),
        path=cookie["path"],
        path_specified=True,
        secure=cookie["secure"],
        expires=int(cookie["expires"]) if lasting else None,
        discard=not lasting,
        comment=None,
        comment_url=None,
        rest={"HttpOnly": ""} if cookie["httpOnly"] else {},
    )
