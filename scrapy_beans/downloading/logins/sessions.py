"""The session that each login has opened: which requests use it, and the signs that it has expired."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urljoin, urlsplit
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy.utils.response import get_meta_refresh

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.beans.login import TOKEN, Login, bare_url, logins_of
from scrapy_beans.downloading.bodies import BodyMiddleware
from scrapy_beans.downloading.checks import contains
from scrapy_beans.downloading.credentials import site_of
from scrapy_beans.downloading.logins.attempt import LoginAttempt
from scrapy_beans.downloading.proxies.portals import asks_for_login
from scrapy_beans.errors import ReadError, SettingsError
from scrapy_beans.extraction import Page
from scrapy_beans.routing.same_site import may_receive, origin_of
from scrapy_beans.runtime.cookie_jars import scrapy_jar
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.proxy_meta import pool_proxy
from scrapy_beans.runtime.registry import readers_of
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

FAILED = "beans_login_failed"
SESSION_EXPIRED = "session expired"
"""In `redirect_reasons`: the reason of the step back to a refused page's first request."""
_REDIRECTS = (301, 302, 303, 307, 308)
# Where one script serves every page, as in /index.php?title=Special:UserLogin, these are part of the path.
_ROUTING_PARAMETERS = frozenset(
    ["act", "action", "controller", "do", "mod", "module", "option", "page", "r", "route", "title", "view"]
)
# An endless crawl gets tokens without end, and the old ones have long expired.
_HIDDEN_TOKENS = 16
# A notice that stands in for a file is small.
_LARGEST_NOTICE = 1 << 20


class Session:
    """What one login has opened."""

    def __init__(self, crawler: Crawler, login: Login) -> None:
        self._crawler, self.login = crawler, login
        self.version = 0
        """Goes up as a login begins and as it ends. A request that was sent under another had an old session."""
        self.lock = asyncio.Lock()
        """Held while the session is tested or renewed. Its requests wait for that."""
        self.has_failed = self.was_renewed = False
        self.first_cookies: dict[str, str | None] = {}
        """The jar's values as the first login left them, by name."""
        self.landing_url = login.url
        self.outlives_logins: bool | None = None
        """Whether the site keeps it open when the same user logs in again, once that has been seen."""
        self._token: str | None = None
        self.tokens: deque[str] = deque()
        """The last few, which are secrets."""
        self._pages = {_place(login.url)}
        self._origins = {origin_of(login.url)}

    async def log_in(self) -> bool:
        """Return False if it fails, which closes the crawl, or if the crawl is closing."""
        crawler, state, is_renewal = self._crawler, CrawlState.of(self._crawler), self.version > 0
        attempt = LoginAttempt(crawler, self.login, is_renewal=is_renewal)
        # An API may refuse even a login that comes with an expired token.
        old_token, self._token = self._token, None
        state.renewals += is_renewal
        self.version += 1
        try:
            await attempt.run()
        except ReadError as error:
            self.has_failed = True
            if not EngineAdapter(crawler).closing:
                self.fail(f"{self.login!r} {'could not be renewed' if is_renewal else 'failed'}: {error}")
            return False
        finally:
            self.version += 1
        self._use_token(attempt.token or old_token)
        self._origins |= attempt.origins
        self.landing_url = attempt.landing_url
        if attempt.form_url:
            self._pages.add(_place(attempt.form_url))
        crawler.stats.inc_value("beans/logins")
        if is_renewal:
            self.was_renewed = True
            crawler.stats.inc_value("beans/login/renewals")
        else:
            self.first_cookies = {cookie.name: cookie.value for cookie in scrapy_jar(crawler) or ()}
        logger.info(
            "%r %s.", self.login, "was renewed" if is_renewal else "succeeded", extra={"spider": crawler.spider}
        )
        return True

    def headers(self) -> dict[str, str]:
        """Those with the token only once there is one."""
        given, token = self.login.headers, self._token
        if token is None:
            return {name: value for name, value in given.items() if TOKEN not in value}
        # Some sites give the token with its scheme.
        bare = token.removeprefix("Bearer ")
        return {
            name: value.replace(f"Bearer {TOKEN}", f"Bearer {bare}").replace(TOKEN, token)
            for name, value in given.items()
        }

    def covers(self, request: Request) -> bool:
        """Whether the request is sent with this session."""
        if self.login.token and may_receive(self.login.url, request.url):
            return True
        return self.uses_jar_of(request) and self.covers_url(request.url)

    def covers_url(self, url: str) -> bool:
        if any(may_receive(origin, url) for origin in self._origins):
            return True
        # A cookie may serve the site's other hosts.
        home = self.login.url
        return (
            not self.login.token and urlsplit(url).hostname != urlsplit(home).hostname and site_of(url) == site_of(home)
        )

    def uses_jar_of(self, request: Request) -> bool:
        return request.meta.get("cookiejar") is None and not request.meta.get("dont_merge_cookies")

    def is_login_page(self, url: str) -> bool:
        host, path, parameters = _place(url)
        # The URL of a login with only cookies is a members' page.
        return self.login.is_renewable and any(
            (host, path) == page[:2] and page[2] <= parameters for page in self._pages
        )

    def _use_token(self, token: str | None) -> None:
        self._token = token
        if token and (secret := token.removeprefix("Bearer ")) not in self.tokens:
            secrets = CrawlState.of(self._crawler).known_secrets()
            self.tokens.append(secret)
            secrets.add([secret])
            if len(self.tokens) > _HIDDEN_TOKENS:
                secrets.discard(self.tokens.popleft())

    def fail(self, reason: str) -> None:
        """Close the crawl. The requests that wait for the session stay unfinished."""
        self.has_failed = True
        state = CrawlState.of(self._crawler)
        if not state.start_barrier.is_set():
            state.start_barrier.refusal = reason
        self._crawler.stats.set_value("beans/login/fault", reason)
        logger.error("%s", reason, extra={"spider": self._crawler.spider})
        state.stop(FAILED, "the login failed")


class Refusal(NamedTuple):
    """A reply that treats the crawl as a visitor who is not logged in."""

    sessions: list[Session]
    sign: str


class Sessions:
    """The extension that holds the crawl's sessions, and knows under which version of each a request was sent."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @classmethod
    def of(cls, crawler: Crawler) -> "Sessions":
        if (sessions := crawler.get_extension(cls)) is None:
            raise SettingsError("A login needs the extension Sessions, which EXTENSIONS turns off. Remove that entry.")
        return sessions

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._sessions: list[Session] = []
        self._sent: WeakKeyDictionary[Request, dict[Session, int]] = WeakKeyDictionary()
        self._bodies = BodyMiddleware(crawler)

    def __iter__(self) -> Iterator[Session]:
        return iter(self._sessions)

    async def log_in(self) -> bool:
        """Do the logins in order. Return whether the crawl may begin."""
        for login in logins_of(self._crawler.spider):
            self._sessions.append(session := Session(self._crawler, login))
            if not await session.log_in():
                return False
        return not EngineAdapter(self._crawler).closing

    @property
    def has_downloads(self) -> bool:
        """Whether a request that was sent with the sessions is still being downloaded."""
        is_paused = CrawlState.of(self._crawler).pause.state == "paused"
        return not is_paused and any(map(EngineAdapter(self._crawler).downloading, self._sent))

    def watch(self, request: Request) -> None:
        """Note that the request is being sent. Only the replies to such requests can be refusals."""
        self._sent[request] = {session: session.version for session in self._sessions}

    def exclude(self, request: Request, session: Session) -> None:
        """Note that the request has credentials of its own in place of the session's."""
        self._sent.get(request, {}).pop(session, None)

    def used_by(self, request: Request) -> list[Session]:
        return [session for session in self._sent.get(request, ()) if session.covers(request)]

    def is_stale(self, request: Request, session: Session) -> bool:
        return self._sent.get(request, {}).get(session, session.version) != session.version

    def refusal(self, request: Request, response: Response) -> Refusal | None:
        if request not in self._sent or self.is_expected(request, response):
            return None
        used = self.used_by(request)
        if response.status == HTTPStatus.UNAUTHORIZED and (renewable := [s for s in used if s.login.is_renewable]):
            return Refusal(renewable, "HTTP 401")
        if target := redirect_target(request, response) or self._led_to(request, response):
            for session in self._sent[request]:
                is_its_own = session in used or session.uses_jar_of(request)
                if is_its_own and session.is_login_page(target) and not session.is_login_page(request.url):
                    return Refusal([session], f"it is redirected to {bare_url(target)}")
        for session in used:
            if session.login.expired and not self._is_stray_login_page(request, session):
                text = self._text(request, response)
                if phrase := next((each for each in session.login.expired if contains(text, each)), None):
                    return Refusal([session], f"the page contains {phrase!r}")
        return None

    def is_expected(self, request: Request, response: Response) -> bool:
        """Whether the user has asked to read this status, or it is a proxy's."""
        if (status := response.status) < 300:
            return False
        if meta.UNCONFIRMED in response.flags or (pool_proxy(request) and asks_for_login(request, response)):
            return True
        spiders = getattr(self._crawler.spider, "handle_httpstatus_list", ())
        if status in request.meta.get("handle_httpstatus_list", spiders):
            return True
        beans = readers_of(self._crawler, request)
        return bool(beans) and all(status in options_of(bean).accept_status for bean in beans)

    def _is_stray_login_page(self, request: Request, session: Session) -> bool:
        """A link to the login page finds that page's words even in a good session."""
        is_read = meta.AJAX in request.meta or request.method != "GET" or readers_of(self._crawler, request)
        return not is_read and session.is_login_page(request.url)

    def _led_to(self, request: Request, response: Response) -> str | None:
        """Where a script took a rendered page, or where a `<meta>` refresh leads at once."""
        if "rendered" in response.flags and response.url != request.url:
            return response.url
        if isinstance(response, HtmlResponse) and b"refresh" in response.body[:4096].lower():
            seconds, url = get_meta_refresh(response)
            # A members' page may refresh to the login page when its session is due to end.
            return url if seconds is not None and seconds <= 10 else None
        return None

    def _text(self, request: Request, response: Response) -> str:
        """The body is still packed here."""
        if meta.FILE_PATH in request.meta and len(response.body) > _LARGEST_NOTICE:
            return ""
        try:
            unpacked = self._bodies.process_response(request.replace(callback=None, errback=None), response.copy())
            later = (body.decode(errors="replace") for _, body in getattr(response.body, "later", ()))
            return "".join((Page.of(unpacked)._text_and_codec[0], *later))
        except (RequestFailed, ReadError):
            # The usual checks report it.
            return ""


def redirect_target(request: Request, response: Response) -> str | None:
    if response.status not in _REDIRECTS or not (location := response.headers.get("Location")):
        return None
    try:
        return urljoin(request.url, location.decode(errors="replace").strip())
    except ValueError:
        return None


def _place(url: str) -> tuple[str, str, frozenset[tuple[str, str]]]:
    """What tells one page from another, whatever its scheme, final slash, session id and `next=`."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower().removeprefix("www.").removesuffix(":80").removesuffix(":443")
    parameters = frozenset(pair for pair in parse_qsl(parts.query) if pair[0] in _ROUTING_PARAMETERS)
    return host, parts.path.partition(";")[0].rstrip("/"), parameters
