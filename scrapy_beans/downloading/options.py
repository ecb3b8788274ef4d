"""The bean options `headers`, `cookies`, `timeout` and `accept_status`."""

import logging
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Self
from weakref import WeakKeyDictionary, WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.login import CONTROL_CHARACTER, HEADER_NAME, parse_cookies
from scrapy_beans.downloading.agents import add_agent_middleware
from scrapy_beans.downloading.cookies import add_cookies, own_cookie_names
from scrapy_beans.downloading.credentials import CredentialPolicy
from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing.same_site import is_private, may_receive
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.registry import all_beans, check_new_beans, has_rule_files, readers_of, refuse_new_beans
from scrapy_beans.runtime.requests import asker_of

logger = logging.getLogger(__name__)


def install(crawler: Crawler) -> None:
    users = list(filter(_has_options, all_beans(crawler)))
    for bean in users:
        _check(bean)
    if users or has_rule_files(crawler):
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", OptionsMiddleware, 710)
        add_agent_middleware(crawler)
        check_new_beans(crawler, _check)
    else:
        refuse_new_beans(crawler, _has_options, "headers, cookies, timeout or accept_status")


def _has_options(bean: type[Bean]) -> bool:
    options = options_of(bean)
    return bool(options.headers or options.cookies or options.timeout or options.accept_status)


@contextmanager
def without_bean_headers(request: Request) -> Iterator[None]:
    """Take off the headers that beans added, while the request is stored. A copy might have another fingerprint."""
    added = {
        name: request.headers.pop(name) for name in request.meta.get(meta.ADDED_BY_BEANS, ()) if name in request.headers
    }
    try:
        yield
    finally:
        request.headers.update(added)


def _check(bean: type[Bean]) -> None:
    options = options_of(bean)
    for option, pairs in (("headers", options.headers), ("cookies", options.cookies)):
        for name, value in (pairs or {}).items():
            is_split = CONTROL_CHARACTER.search(value) or (option == "cookies" and ";" in value)
            if is_split or not HEADER_NAME.fullmatch(name):
                raise DeclarationError(
                    f"{bean.__name__}.{option}: {name!r} cannot be sent. Give a name with no spaces or colon, "
                    "and a value with no line break (nor, in a cookie, a semicolon)."
                )


def _without(cookies: list[tuple[str, str]], names: Container[str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in cookies if name not in names]


class OptionsMiddleware:
    """Applies the options of a request's beans for one download.

    It stands between the cookie jar and the network, and removes them before a retry or redirect copies the
    request. So no secret is stored in a frontier, and each hop is judged by its own URL. A bean's User-Agent is
    needed earlier, for robots.txt, and is left to `AgentMiddleware`.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._policy = CredentialPolicy(crawler)
        settings = crawler.settings
        self._defaults = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS"))
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._cookies_before: WeakKeyDictionary[Request, list[bytes]] = WeakKeyDictionary()
        self._warned: set[type[Bean]] = set()
        self._given_curl_timeout: WeakSet[Request] = WeakSet()
        crawler.signals.connect(self._set_curl_timeout, signals.request_reached_downloader)

    def process_request(self, request: Request) -> None:
        if added := request.meta.pop(meta.ADDED_BY_BEANS, None):
            # A copy that a middleware nearer the network made. Its Cookie header is the jar's, written anew.
            for name in set(added) - {"Cookie"}:
                request.headers.pop(name, None)
        beans = self._beans(request)
        request.meta[meta.ADDED_BY_BEANS] = []
        cookies: list[tuple[str, str]] = []
        for bean in beans:
            cookies = _without(self._add_headers(bean, request), dict(cookies)) + cookies
        if cookies:
            self._add_cookies(request, cookies)
        timeouts = [timeout for bean in beans if (timeout := options_of(bean).timeout)]
        if timeouts and request.meta.get("download_timeout", self._timeout) == self._timeout:
            request.meta["download_timeout"] = max(timeouts)
            request.meta[meta.ADDED_BY_BEANS].append("download_timeout")

    def process_response(self, request: Request, response: Response) -> Response:
        self._restore(request)
        beans = readers_of(self._crawler, request) if response.status >= 300 else []
        if beans and all(response.status in options_of(bean).accept_status for bean in beans):
            request.meta.update({meta.ACCEPTED: True, "dont_retry": True, "handle_httpstatus_list": [response.status]})
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._restore(request)

    def _beans(self, request: Request) -> list[type[Bean]]:
        """The request's own beans, then those of a page on the same site that asks for it."""
        beans, asker = readers_of(self._crawler, request), asker_of(request)
        return beans + self._beans(asker) if asker and may_receive(asker.url, request.url) else beans

    def _add_headers(self, bean: type[Bean], request: Request) -> list[tuple[str, str]]:
        """Add the bean's headers, and return its cookies."""
        options = options_of(bean)
        headers, cookies = dict(options.headers or {}), dict(options.cookies or {})
        if (cookies or any(map(is_private, headers))) and not self._policy.allows(bean, request):
            self._report_withheld(bean, request)
            headers, cookies = {name: value for name, value in headers.items() if not is_private(name)}, {}
        in_header: list[tuple[str, str]] = []
        for name, value in headers.items():
            if (name := name.title()) == "Cookie":
                in_header += parse_cookies(value)
            elif name not in ("User-Agent", *request.meta[meta.ADDED_BY_BEANS]) and not self._is_explicit(
                request, name
            ):
                request.headers[name] = value
                request.meta[meta.ADDED_BY_BEANS].append(name)
        return _without(in_header, cookies) + list(cookies.items())

    def _is_explicit(self, request: Request, name: str) -> bool:
        value = request.headers.get(name)
        return value is not None and name != "Referer" and value != self._defaults.get(name)

    def _add_cookies(self, request: Request, cookies: list[tuple[str, str]]) -> None:
        self._cookies_before[request] = request.headers.getlist("Cookie")
        add_cookies(request, cookies, keep=own_cookie_names(request))
        request.meta[meta.ADDED_BY_BEANS].append("Cookie")

    def _set_curl_timeout(self, request: Request) -> None:
        """scrapy-impersonate ignores `download_timeout`. Any middleware may turn it on, so this runs after them all."""
        given = request.meta
        if given.get("impersonate") and "download_timeout" in given.get(meta.ADDED_BY_BEANS, ()):
            arguments = given.get("impersonate_args", {})
            if "timeout" not in arguments:
                given["impersonate_args"] = {**arguments, "timeout": given["download_timeout"]}
                self._given_curl_timeout.add(request)

    def _restore(self, request: Request) -> None:
        if request in self._given_curl_timeout:
            self._given_curl_timeout.remove(request)
            request.meta.get("impersonate_args", {}).pop("timeout", None)
        for name in request.meta.pop(meta.ADDED_BY_BEANS, ()):
            (request.meta if name == "download_timeout" else request.headers).pop(name, None)
        if before := self._cookies_before.pop(request, None):
            request.headers["Cookie"] = before

    def _report_withheld(self, bean: type[Bean], request: Request) -> None:
        self._crawler.stats.inc_value("beans/options/withheld")
        if bean not in self._warned:
            self._warned.add(bean)
            logger.warning(
                "%s: its cookies and private headers were not sent to %s. If that host is to have them, "
                "name it in the bean's `url`.",
                bean.__name__,
                urlparse_cached(request).netloc.rpartition("@")[2],
                extra={"spider": self._crawler.spider},
            )
