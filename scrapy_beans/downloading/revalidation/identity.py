"""Which kept reply belongs to a request, and which secrets must stay out of it."""

import html
import json
import re
from collections.abc import Iterable
from dataclasses import astuple
from hashlib import sha256
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.beans.login import logins_of
from scrapy_beans.downloading.browser import browser_for
from scrapy_beans.downloading.logins.sessions import SESSION_EXPIRED, Sessions
from scrapy_beans.routing import without_session_id
from scrapy_beans.runtime.masking import SHORTEST, given_to
from scrapy_beans.runtime.registry import readers_of
from scrapy_beans.runtime.requests import asker_of
from scrapy_beans.secrets import (
    REDACTED,
    SECRET_HEADER,
    SECRET_NAME,
    is_secret_cookie,
    public_url,
    secrets_in_headers,
    secrets_in_url,
)

# These differ from one run to the next, for the same page.
_PASSING_HEADER = re.compile(
    rb"cookie|user-agent|referer|accept-encoding|if-none-match|if-modified-since|(?:proxy|sec|x-beans)-.*", re.I
)
_PLACEHOLDER = re.compile(rb"<beans-secret-(\d+)/>")
_SHORTEST_SESSION = 8
# To block these changes nothing that a bean reads.
_ONLY_SEEN = {"image", "media", "font"}


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:40]


def sent_cookies(request: Request) -> list[tuple[str, str]]:
    return [_pair(text) for text in b";".join(request.headers.getlist("Cookie")).split(b";") if text.strip()]


def set_cookies(response: Response) -> list[tuple[str, str]]:
    return [_pair(line.partition(b";")[0]) for line in response.headers.getlist("Set-Cookie")]


def _pair(text: bytes) -> tuple[str, str]:
    name, _, value = text.decode("latin-1").partition("=")
    return name.strip(), value.strip().strip('"')


def conditions_of(request: Request, reply: Response) -> str:
    """A digest of what else the reply may depend on. Under other conditions, "not modified" would prove nothing.

    A session's cookie is new in each run, so only its name counts. An `ETag` tells apart the replies that `Vary` names.
    """
    cookies = sorted((name, "" if is_secret_cookie(name, value) else value) for name, value in sent_cookies(request))
    varies = [] if "ETag" in reply.headers else b",".join(reply.headers.getlist("Vary")).replace(b",", b" ").split()
    return digest(without_session_id(request.url), cookies, [request.headers.getlist(name) for name in varies])


class Masks:
    """Takes secrets out of a reply that repeats them, as a link to the next page may repeat an API key.

    The request's own are put back when the reply is read, since the same request has them again. A session's are
    not known to an offline run, so they are replaced for good.
    """

    def __init__(self, own: Iterable[str], session: Iterable[str]) -> None:
        self._own = [form for value in own if len(value) >= SHORTEST for form in _forms(value)]
        self._session = sorted({form for value in session for form in _forms(value)}, key=len, reverse=True)
        self.has_redacted = False

    def hide(self, content: bytes) -> bytes:
        if forms := sorted({form for form in self._own if form in content}, key=len, reverse=True):
            pattern = b"|".join(map(re.escape, forms))
            content = re.sub(pattern, lambda found: b"<beans-secret-%d/>" % self._own.index(found[0]), content)
        for form in self._session:
            if form in content:
                content, self.has_redacted = content.replace(form, REDACTED.encode()), True
        return content

    def restore(self, content: bytes) -> bytes:
        """Raises `IndexError` if the request has lost a secret, which its fingerprint must then have left out."""
        return _PLACEHOLDER.sub(lambda found: self._own[int(found[1])], content) if self._own else content


def _forms(value: str) -> list[bytes]:
    plain = unquote(value)
    in_json = json.dumps(plain)[1:-1]
    texts = value, plain, quote(plain, safe=""), quote_plus(plain), html.escape(plain), in_json
    return [text.encode(errors="replace") for text in (*texts, in_json.replace("/", r"\/"))]


class Identities:
    """Names requests by what the spider asked for, and never by what an offline run lacks: a session or a proxy."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._accounts: list[tuple[str, str]] = []
        self._passwords: list[str] = []
        for login in logins_of(crawler.spider):
            for name, value in given_to(login):
                if SECRET_NAME.fullmatch(name) or SECRET_HEADER.search(name) or "pw" in name.lower():
                    self._passwords.append(value)
                else:
                    self._accounts.append((name, value))

    def name(self, request: Request) -> str:
        """It also notes the name in the request's meta, for its redirects and its fields' requests."""
        given = request.meta
        # A link that had the session's id in it was kept without.
        hide = Masks((), self._of_session(sent_cookies(request))).hide
        url, body = without_session_id(hide(request.url.encode()).decode()), hide(request.body)
        plain = request if (url, body) == (request.url, request.body) else request.replace(url=url, body=body)
        fingerprint = self._crawler.request_fingerprinter.fingerprint(plain)
        if meta.FILE_PATH in given:
            # Pages share a file's download, so it must not matter which of them asked first.
            return digest(fingerprint)
        headers = sorted((name, list(map(hide, values))) for name, values in self._lasting_headers(request))
        # Decided once, since a retry sets `dont_filter`.
        names = given.get(meta.KEPT_AS) or {"is_apart": _is_apart(request)}
        context = _rendering(self._crawler, request), self._visitor(request), self._cause(request, names)
        name = digest(fingerprint, headers, context)
        given[meta.KEPT_AS] = {**names, "own": name, "first": name if _is_first(request) else names.get("first")}
        return name

    def masks(self, request: Request, response: Response | None = None) -> Masks:
        headers = self._lasting_headers(request)
        pairs = sorted((name.decode("latin-1"), each.decode("latin-1")) for name, values in headers for each in values)
        # With its user, even a short password is told from the page's text.
        user = re.findall(r"^\w+(://[^/?#]*@)", request.url)
        own = [*user, *secrets_in_url(request.url), *secrets_in_headers(pairs)]
        session = self._of_session([*sent_cookies(request), *(set_cookies(response) if response else ())])
        return Masks([REDACTED if value in session else value for value in own], session)

    def _lasting_headers(self, request: Request) -> list[tuple[bytes, list[bytes]]]:
        return [(name, values) for name, values in request.headers.items() if not _PASSING_HEADER.fullmatch(name)]

    def _of_session(self, cookies: list[tuple[str, str]]) -> list[str]:
        """A plain word or a short value may also be a piece of the page's own text, so it is left there."""
        values = [*self._passwords, *(value for name, value in cookies if SECRET_NAME.fullmatch(name))]
        for session in self._crawler.get_extension(Sessions) or ():
            values += session.tokens
        return [value for value in values if len(value) >= _SHORTEST_SESSION * (2 if value.isalpha() else 1)]

    def _visitor(self, request: Request) -> list[object]:
        """The cookies and the agent that the spider gave the request, as against those of the jar and the pool."""
        given = request.meta
        parts: list[object] = [self._accounts, request.cookies or None]
        parts += [given.get(name) for name in (meta.COOKIES, meta.VARIANT, "cookiejar")]
        if given.get("dont_merge_cookies") or not self._crawler.settings.getbool("COOKIES_ENABLED"):
            parts.append(request.headers.getlist("Cookie"))
        for options in map(options_of, readers_of(self._crawler, request)):
            headers = (options.headers or {}).items()
            parts += [pair for pair in headers if pair[0].lower() in ("cookie", "user-agent")]
            parts += sorted((options.cookies or {}).items())
        return parts

    def _cause(self, request: Request, names: dict[str, Any]) -> object:
        """What led to a request that a crawl may make many times, and that the site may answer from its session.

        Other redirects have none: several URLs may lead to one page, and which comes first differs between runs.
        """
        if not _is_first(request):
            return names.get("first") if names["is_apart"] else None
        if asker := asker_of(request):
            return asker.meta.get(meta.KEPT_AS, {}).get("own")
        referer = request.headers.get("Referer") if names["is_apart"] and request.method == "GET" else None
        return referer and public_url(referer.decode("latin-1"))


def _is_first(request: Request) -> bool:
    """Whether no redirect led to it. After a login's renewal, a redirect leads back to the first request."""
    reasons: list[object] = request.meta.get("redirect_reasons", [])
    return not reasons or reasons[-1] == SESSION_EXPIRED


def _is_apart(request: Request) -> bool:
    """Whether the request, or its redirects, may get a reply of their own from a URL that the crawl has had."""
    given = request.meta
    is_unfiltered = meta.OWN_START in given or (request.dont_filter and not given.get("is_start_request"))
    return is_unfiltered or request.method != "GET" or meta.is_field_request(given)


def _rendering(crawler: Crawler, request: Request) -> object:
    if not (browser := browser_for(crawler, request)):
        return bool(request.meta.get("playwright"))
    # The text of a `Fill` is not in its repr.
    actions = [(type(action).__name__, astuple(action)) for action in browser.actions]
    return actions, sorted(set(browser.block) - _ONLY_SEEN), request.url.partition("#")[2]
