"""Keeping Scrapy's cookie jars with a stored crawl, for its later runs and its other workers."""

import json
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from http.cookiejar import Cookie
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import signals
from scrapy_beans.frontier.codec import ValueCodec
from scrapy_beans.frontier.store import Cookies, StoreReply
from scrapy_beans.runtime.cookie_jars import (
    SESSION_NAME,
    cookies_of_domain,
    domains_of,
    has_standard_jars,
    other_attributes,
)

# The arguments of `Cookie` that are stored in a cookie's text. Its domain, path and name are in its key.
_ATTRIBUTES = (
    *("version", "value", "port", "port_specified", "domain_specified", "domain_initial_dot", "path_specified"),
    *("secure", "expires", "discard", "comment", "comment_url", "rfc2109"),
)


class StoredCookiesMiddleware:
    """Finds what has changed in the jars, for the scheduler to store, and puts stored cookies into them.

    It compares only the cookies of the hosts that have answered since the last exchange, so a page costs the same
    however many hosts and jars the crawl has. The jars stay plain objects, which a subclass of Scrapy's middleware
    may replace or pickle.

    The cookies that are in the jars before the first exchange are a login's. They belong to this process and are
    not stored, since every process logs in for itself.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._values = ValueCodec(lambda name: None)
        self._middleware: Any = None
        self._hosts_to_compare: set[tuple[Hashable, str]] = set()
        # By jar and domain, then by path and name: the cookies as they were at the last comparison.
        self._known: dict[tuple[Hashable, str], dict[tuple[str, str], Cookie]] = {}
        self._from_login: dict[tuple[Hashable, str], list[Cookie]] = {}
        self._has_begun = self._has_received = False

    def connect(self) -> bool:
        """Find the jars. Return False if the project has none, or has a middleware that keeps cookies otherwise."""
        middleware = self._crawler.get_downloader_middleware(CookiesMiddleware)
        if not has_standard_jars(middleware):
            return False
        self._middleware = middleware
        self._crawler.signals.connect(self._watch_hosts, signals.cookies_changed)
        return True

    def process_response(self, request: Request, response: Response) -> Response:
        self.watch(request)
        return response

    def watch(self, request: Request) -> None:
        """Have the next `collect` look at the cookies of the request's host."""
        if self._middleware is not None and not request.meta.get("dont_merge_cookies"):
            self._watch_hosts(request.meta.get("cookiejar"), [urlparse_cached(request).hostname or ""])

    def collect(self) -> Cookies:
        """The cookies that were set or deleted since the last call."""
        if not self._has_begun:
            self._has_begun = True
            self._note_login()
        hosts, self._hosts_to_compare = self._hosts_to_compare, set()
        changed: Cookies = {}
        for jar, domain in {(jar, domain) for jar, host in hosts for domain in domains_of(host)}:
            changed |= self._compare(jar, domain)
        return changed

    def receive(self, reply: StoreReply, unsent: Cookies) -> None:
        """Put the reply's cookies into the jars. Newer ones of this worker's win, and are added to `unsent`."""
        if reply.forgot and self._has_received:
            # The store has gone back to older cookies than the jars hold.
            for (jar, domain), cookies in self._known.items():
                set_by_pages = {
                    place: cookie
                    for place, cookie in cookies.items()
                    if cookie not in self._from_login.get((jar, cookie.name), ())
                }
                unsent |= self._write(jar, domain, set_by_pages)
        elif reply.cookies:
            unsent |= self.collect()
            for key in reply.cookies.keys() - unsent.keys():
                self._restore(key, reply.cookies[key])
        self._has_received = True

    def _watch_hosts(self, jar: object, hosts: Iterable[str]) -> None:
        # Scrapy fails the request if it names a jar by a list or a dict.
        with suppress(TypeError):
            self._hosts_to_compare.update((jar, host) for host in hosts)

    def _note_login(self) -> None:
        for jar, cookies in self._middleware.jars.items():
            for cookie in cookies:
                self._from_login.setdefault((jar, cookie.name), []).append(cookie)
                self._known.setdefault((jar, cookie.domain), {})[cookie.path, cookie.name] = cookie

    def _login_cookie(self, jar: Hashable, domain: str, name: str) -> Cookie | None:
        """The login's cookie that has this name on this site. A page may set it again for another path or domain."""
        same_name = self._from_login.get((jar, name), ())
        return next((each for each in same_name if _overlap(each.domain, domain)), None)

    def _compare(self, jar: Hashable, domain: str) -> Cookies:
        now = cookies_of_domain(self._middleware.jars.get(jar), domain)
        before = self._known.pop((jar, domain), {})
        if now:
            self._known[jar, domain] = now
        changed: dict[tuple[str, str], Cookie | None] = dict.fromkeys(before.keys() - now.keys())
        for place, cookie in now.items():
            old = before.get(place)
            if old is not cookie and (old is None or vars(old) != vars(cookie)):
                changed[place] = cookie
        return self._write(jar, domain, changed) if changed else {}

    def _write(self, jar: Hashable, domain: str, cookies: Mapping[tuple[str, str], Cookie | None]) -> Cookies:
        try:
            jar_name = self._values.write(jar)
        except ValueError:
            # A middleware has named the jar by an object, which no other process can have.
            return {}
        return {
            json.dumps([jar_name, domain, path, name]): None if cookie is None else self._text(jar, cookie)
            for (path, name), cookie in cookies.items()
        }

    def _text(self, jar: Hashable, cookie: Cookie) -> str:
        data = {name: getattr(cookie, name) for name in _ATTRIBUTES} | {"rest": other_attributes(cookie)}
        if first := self._login_cookie(jar, cookie.domain, cookie.name):
            data["at_login"] = first.value
        return json.dumps(data, separators=(",", ":"))

    def _restore(self, key: str, text: str | None) -> None:
        jar_name, domain, path, name = json.loads(key)
        try:
            jar = self._values.read(jar_name)
        except ValueError:
            # The jar's name is of a class that has gone, so no request can ask for it.
            return
        data = json.loads(text) if text else {}
        at_login = data.pop("at_login", None)
        first = self._login_cookie(jar, domain, name)
        # The fresh login wins. But a value that every login gets, such as a default currency, is no session unless
        # its name says so, and a page's change to it holds.
        if first and (not text or at_login != first.value or SESSION_NAME.search(name)):
            return
        if text:
            cookie = Cookie(domain=domain, path=path, name=name, **data)
            self._middleware.jars[jar].set_cookie(cookie)
            self._known.setdefault((jar, domain), {})[path, name] = cookie
        elif self._known.get((jar, domain), {}).pop((path, name), None):
            with suppress(KeyError):
                self._middleware.jars[jar].clear(domain, path, name)


def _overlap(one: str, other: str) -> bool:
    one, other = f".{one.lstrip('.')}", f".{other.lstrip('.')}"
    return one.endswith(other) or other.endswith(one)
