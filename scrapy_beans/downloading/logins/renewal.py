"""Logging in again when a session has expired, and sending the refused requests once more."""

from collections import defaultdict
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import takewhile
from typing import Any, NoReturn, Self, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.beans.login import bare_url
from scrapy_beans.downloading.logins.sessions import SESSION_EXPIRED, Refusal, Session, Sessions, redirect_target
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.interruption import interrupt
from scrapy_beans.runtime.registry import readers_of, registry_for
from scrapy_beans.runtime.requests import first_url
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState

# Only a site whose sessions end before they can be used comes near this.
MOST_RESENDS = 20
_KEPT_PAGES, _KEPT_TARGETS = 32, 1000
# What makes a test come from the same visitor as the request that it repeats, with the same bean's options.
_TEST_META = (
    *(meta.BEAN, meta.AJAX_BEAN, meta.ASKER, meta.PREVIEW, meta.HOME, meta.COOKIES, meta.AGENT, meta.CONSOLE_TRIED),
    *("cookiejar", "dont_merge_cookies", "allow_offsite", "impersonate", "proxy", "_auth_proxy", "_scheme_proxy"),
)

V = TypeVar("V")


class _TestRefused(IgnoreRequest):
    """Ends a test at its refusal, before a redirect is followed."""


@dataclass
class _Evidence:
    """What tells a session that has expired from a page that this member may not see."""

    renewal_helped: bool = True
    """False from a renewal until a request that was refused has worked."""
    cured: Request | None = None
    """The last request that was refused and then worked, so it is known to need the session."""
    worked: dict[str, Request] = field(default_factory=dict)
    """The last request that worked in each of a few folders."""
    call_works: dict[str, bool] = field(default_factory=dict)
    """For the calls of rendered pages: True if one has worked, and False if it got a 401 even in a good session."""

    def page_to_test(self, refused: Request) -> Request | None:
        """A request that once worked. Any but a GET is repeated only for another like it."""
        known = [self.cured] if self.cured else []
        known += sorted(self.worked.values(), key=lambda each: -_shared_segments(each.url, refused.url))
        return next((each for each in known if each.method == "GET" or _folder(each) == _folder(refused)), None)

    def forget(self, request: Request) -> None:
        self.worked = {folder: each for folder, each in self.worked.items() if each is not request}
        if self.cured is request:
            self.cured = None


class RenewalMiddleware:
    """The first request that is refused renews the session, while the others wait. Each is then sent again.

    If that did not help, the page may be closed to this member. A page that once worked is then asked for again,
    and the session is renewed only if that is refused too.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._state = CrawlState.of(crawler)
        self._sessions = Sessions.of(crawler)
        self._evidence: defaultdict[Session, _Evidence] = defaultdict(_Evidence)
        # The targets of recent redirects, and whether each is known to be an ordinary page.
        self._targets: dict[str, bool] = {}

    async def process_request(self, request: Request) -> None:
        purpose = request.meta.get(meta.LOGIN)
        if purpose in ("first", "renewal") or _is_for_robots(request):
            return
        for session in self._sessions:
            if purpose != "test" and session.covers(request):
                async with session.lock:
                    if session.has_failed:
                        _leave_unfinished()
        self._sessions.watch(request)

    async def process_response(self, request: Request, response: Response) -> Request | Response:
        calls = self._refused_calls(request)
        refusal = self._sessions.refusal(request, response)
        if request.meta.get(meta.LOGIN) == "test":
            if refusal or calls:
                raise _TestRefused
            return response
        if request in self._state.pause.held and await self._lost_session_while_held(request):
            return self._again(request)
        if refusal := refusal or await self._refusal_ahead(request, response):
            # A cached refusal says nothing of today's session.
            is_old = "cached" in response.flags and meta.RESENT not in request.meta
            if is_old or await self._recover(request, refusal.sessions):
                return self._again(request)
            return self._give_up(refusal, response)
        if calls and (again := await self._recover_calls(request, calls)):
            return again
        # A page would fail as a test of the session if its refusals still count.
        if not any(self._evidence[session].call_works.get(url) for session, urls in calls.items() for url in urls):
            self._note(request, response, is_cure=meta.RESENT in request.meta and not calls)
        return response

    async def process_exception(self, request: Request, exception: Exception) -> Request | None:
        """A browser's action fails if the page was refused the data that it waits for."""
        if not (calls := self._refused_calls(request)):
            return None
        if request.meta.get(meta.LOGIN) == "test":
            raise _TestRefused
        return await self._recover_calls(request, calls)

    def _note(self, request: Request, response: Response, *, is_cure: bool) -> None:
        is_first_post = request.method != "GET" and "redirect_urls" not in request.meta
        if is_first_post and redirect_target(request, response) and self._sessions.used_by(request):
            kind = (request.headers.get("Content-Type") or b"").decode("latin-1")
            request.meta[meta.FIRST_POST] = [request.method, request.body.decode("latin-1"), kind]
        if "cached" in response.flags or not (200 <= response.status < 300 or response.status == 304):
            return
        for session in self._sessions.used_by(request):
            evidence = self._evidence[session]
            _keep(evidence.worked, _folder(request), request, _KEPT_PAGES)
            if is_cure and session.was_renewed:
                evidence.renewal_helped, evidence.cured = True, request

    async def _recover(self, request: Request, sessions: list[Session], *, for_calls: bool = False) -> bool:
        """Renew the sessions if they need it. Return whether the request may now fare better."""
        if request.meta.get(meta.RESENT, 0) >= MOST_RESENDS:
            return False
        results = []
        for session in (each for each in sessions if each.login.is_renewable):
            async with session.lock:
                if session.has_failed:
                    _leave_unfinished()
                is_over = await self._was_sent_in_old_session(request, session)
                results.append(is_over or await self._renew(request, session, for_calls=for_calls))
        return any(results)

    async def _lost_session_while_held(self, request: Request) -> bool:
        """A login during a pause may have ended the request's session, and some sites give no sign of that."""
        for session in self._sessions.used_by(request):
            async with session.lock:
                if self._sessions.is_stale(request, session):
                    return True
        return False

    async def _was_sent_in_old_session(self, request: Request, session: Session) -> bool:
        if self._sessions.is_stale(request, session):
            return True
        # The redirect that led here may be from before a renewal, or from another worker.
        return "redirect_urls" in request.meta and bool(await self._works(_first_request(request)))

    async def _renew(self, request: Request, session: Session, *, for_calls: bool) -> bool:
        evidence, tested = self._evidence[session], None
        # In a first session, only a cached refusal or another worker's can have sent a request again.
        was_resent = meta.RESENT in request.meta and session.was_renewed
        is_doubtful = was_resent or not evidence.renewal_helped
        if is_doubtful and (tested := await self._find_refused_page(evidence, request)) is None:
            return False
        if not await session.log_in():
            _leave_unfinished()
        evidence.renewal_helped = False
        if was_resent and not for_calls:
            # The page itself may end each session, as a link to log out does. It is given one that is unused.
            return await self._works(_first_request(request)) is not False
        if tested is not None:
            if await self._works(tested):
                evidence.cured = tested
            else:
                evidence.forget(tested)
        return True

    async def _find_refused_page(self, evidence: _Evidence, refused: Request) -> Request | None:
        """Ask again for a page that once worked. Return its request if it is now refused."""
        while page := evidence.page_to_test(refused):
            if (works := await self._works(page)) is not None:
                return None if works else page
            evidence.forget(page)
        return None

    async def _works(self, request: Request) -> bool | None:
        """False if the request is refused, and None if it fails in another way."""
        try:
            response = await self._test(request)
        except _TestRefused:
            return False
        return True if response is not None and response.status < 300 else None

    async def _test(self, request: Request, **changes: Any) -> Response | None:
        """Download a copy, with its beans' options. No callback runs, so it gives no item. Raises `_TestRefused`."""
        if EngineAdapter(self._crawler).closing:
            _leave_unfinished()
        given = {name: request.meta[name] for name in _TEST_META if name in request.meta}
        if meta.AJAX not in request.meta and has_beans(self._crawler.spider):
            given[meta.PREVIEW] = registry_for(self._crawler, request)
        given |= {meta.LOGIN: "test", "dont_cache": True}
        test = _without_validators(request.replace(meta=given, **changes))
        self._crawler.stats.inc_value("beans/login/tests")
        try:
            return await self._state.limiter.download_at_once(test)
        except _TestRefused:
            raise
        except Exception:
            return None

    async def _refusal_ahead(self, request: Request, response: Response) -> Refusal | None:
        """Look where a page's redirect leads, if that may be a wall with another address than the login's.

        The frontier would take all the pages that are sent to one wall for duplicates, and they could not be resent.
        """
        target = redirect_target(request, response)
        if not target or meta.AJAX in request.meta or self._targets.get(target) or "cached" in response.flags:
            return None
        used = self._sessions.used_by(request)
        sessions = [each for each in used if each.login.is_renewable and each.covers_url(target)]
        if not sessions or self._sessions.is_expected(request, response) or request.meta.get("dont_redirect"):
            return None
        is_repeated = target in self._targets
        _keep(self._targets, target, False, _KEPT_TARGETS)
        # Another run or worker may have met it. But a target with a query may be a ticket that is good only once.
        had_beans = "?" not in target and readers_of(self._crawler, request)
        is_stray = had_beans and not readers_of(self._crawler, Request(target))
        if not (is_repeated or is_stray) or (request.method != "GET" and response.status > 303):
            return None
        refusal = Refusal(sessions, f"it is redirected to {bare_url(target)}")
        async with sessions[0].lock:
            if any(self._sessions.is_stale(request, each) for each in sessions):
                return refusal
            if self._targets.get(target):
                return None
            try:
                # The redirect's own headers are for Scrapy to decide, and the target may be another origin.
                reply = await self._test(request, url=target, method="GET", body=b"", headers={}, cookies={})
            except _TestRefused:
                return refusal
        _keep(self._targets, target, reply is not None and reply.url == target, _KEPT_TARGETS)
        return None

    def _refused_calls(self, request: Request) -> dict[Session, set[str]]:
        """The calls that a rendered page made with a session and that got a 401, except those that always do."""
        statuses = request.meta.pop(meta.CALL_STATUSES, {})
        refused: dict[Session, set[str]] = {}
        for session in self._sessions.used_by(request) if statuses else ():
            works = self._evidence[session].call_works
            for url in filter(session.covers_url, statuses) if session.login.is_renewable else ():
                if statuses[url] < 400:
                    _keep(works, url, True, _KEPT_TARGETS)
                elif statuses[url] == HTTPStatus.UNAUTHORIZED and works.get(url, True):
                    refused.setdefault(session, set()).add(url)
        return refused

    async def _recover_calls(self, request: Request, calls: dict[Session, set[str]]) -> Request | None:
        """A call that a good session does not cure is one that the page does without."""
        if await self._recover(request, list(calls), for_calls=True):
            return self._again(request)
        for session, urls in calls.items():
            works = self._evidence[session].call_works
            for url in urls:
                # A call that works for other pages is closed only for this one, and can still show an expiry.
                _keep(works, url, works.get(url, False), _KEPT_TARGETS)
        return None

    def _again(self, request: Request) -> Request:
        """The request that the page began as. After a redirect, that is one more redirect, back to the beginning."""
        self._crawler.stats.inc_value("beans/login/resent")
        again = _first_request(request)
        given = again.meta
        given[meta.RESENT] = given.get(meta.RESENT, 0) + 1
        if earlier := given.get("redirect_urls"):
            given["redirect_urls"] = [*earlier, request.url]
            given["redirect_reasons"] = [*given.get("redirect_reasons", ()), SESSION_EXPIRED]
            given["redirect_times"] = given.get("redirect_times", 0) + 1
        # Our scheduler lets a redirect come back to its own chain. Another would drop it as a duplicate.
        again.dont_filter |= not earlier or self._state.opening is None
        return _without_validators(again)

    def _give_up(self, refusal: Refusal, response: Response) -> Response:
        if response.status >= 400:
            return response
        if any(session.login.is_renewable for session in refusal.sessions):
            raise RequestFailed(f"refused: {refusal.sign}, and logging in again does not help")
        raise RequestFailed(f"expired session: {refusal.sign}, and a login with only cookies cannot be renewed")


def _leave_unfinished() -> NoReturn:
    interrupt()
    raise IgnoreRequest("the session has expired, and the crawl is closing")


def _is_for_robots(request: Request) -> bool:
    """Scrapy's own request, for which a login may be waiting."""
    is_scrapys = request.callback is NO_CALLBACK and request.meta.keys().isdisjoint((meta.AJAX, "is_start_request"))
    return is_scrapys and first_url(request).endswith("/robots.txt")


def _first_request(request: Request) -> Request:
    """A copy of the request as it was before its redirects."""
    if "redirect_urls" not in request.meta:
        return request.copy()
    method, body, kind = request.meta.get(meta.FIRST_POST, (request.method, "", ""))
    first = request.replace(url=first_url(request), method=method, body=body.encode("latin-1"))
    if kind:
        first.headers["Content-Type"] = kind
    return first


def _without_validators(request: Request) -> Request:
    """The request is not compared with a cached copy, so it could do nothing with a 304."""
    request.meta.pop("cached_response", None)
    for name in ("If-None-Match", "If-Modified-Since"):
        request.headers.pop(name, None)
    return request


def _folder(request: Request) -> str:
    url = urlparse_cached(request)
    path = url.path.rstrip("/")
    return f"{request.method} {url.netloc}{path.rpartition('/')[0]}"


def _shared_segments(one: str, other: str) -> int:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _keep(recent: dict[str, V], key: str, value: V, most: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
