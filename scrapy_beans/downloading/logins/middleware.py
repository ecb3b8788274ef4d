"""Holding the crawl back until every login has succeeded, and sending passwords and tokens only where they belong."""

from collections.abc import AsyncIterator
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response

from scrapy_beans import meta
from scrapy_beans.beans.login import TOKEN, bare_url
from scrapy_beans.downloading.logins.sessions import Sessions
from scrapy_beans.errors import ReadError
from scrapy_beans.routing.same_site import may_receive
from scrapy_beans.runtime.cookie_jars import RENEWED
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.requests import sends_password
from scrapy_beans.runtime.state import CrawlState


class LoginMiddleware:
    """Logs in when the first start is asked for: only then is every middleware and download handler ready."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._state = CrawlState.of(crawler)
        self._barrier = self._state.start_barrier
        self._barrier.clear()
        crawler.signals.connect(self._pause, signals.spider_opened)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        if not self._barrier.is_set():
            # A late worker downloads nothing, so it need not log in.
            if not (self._state.opening is Opening.LATE or await Sessions.of(self._crawler).log_in()):
                return
            self._barrier.set()
            self._crawler.engine.unpause()
            EngineAdapter(self._crawler).wake()
        async for request_or_item in start:
            yield request_or_item

    def _pause(self) -> None:
        # A scheduler that is not ours does not wait for the start barrier, and may have requests from an earlier run.
        self._crawler.engine.pause()


class PasswordRedirectMiddleware:
    """Fails a login whose post is redirected to another origin. After a 307 or 308, Scrapy would send it anywhere."""

    def process_request(self, request: Request) -> None:
        if not sends_password(request) or "redirect_urls" not in request.meta:
            return
        source, target = request.meta["redirect_urls"][-1], request.url
        if not may_receive(source, target) or urlsplit(source).hostname != urlsplit(target).hostname:
            raise ReadError(
                f"{bare_url(source)} redirects the post to {bare_url(target)}, and the password is not sent on to "
                "another host or port, or from https to http",
                "If that address is to have it, give its login page as the URL.",
            )


class TokenMiddleware:
    """Gives a request its login's token for one download, so that no copy that is stored or redirected has it.

    It also keeps a late reply to an old session from replacing the cookies of the new one.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._sessions = Sessions.of(crawler)
        self._defaults = Headers(crawler.settings.getdict("DEFAULT_REQUEST_HEADERS"))
        self._replaced: WeakKeyDictionary[Request, dict[str, bytes | None]] = WeakKeyDictionary()

    def process_request(self, request: Request) -> None:
        for session in self._sessions:
            if not session.login.token or not may_receive(session.login.url, request.url):
                continue
            own = {name for name in session.login.headers if self._is_own(request, name)}
            if any(TOKEN in session.login.headers[name] for name in own):
                self._sessions.exclude(request, session)
                continue
            for name, value in session.headers().items():
                if name not in own:
                    self._replaced.setdefault(request, {}).setdefault(name, before := request.headers.get(name))
                    cookies = before + b"; " if before and name.lower() == "cookie" else b""
                    request.headers[name] = cookies + value.encode()

    def process_response(self, request: Request, response: Response) -> Response:
        self._restore(request)
        if request.meta.get(meta.LOGIN) == "renewal":
            if cookies := response.headers.getlist("Set-Cookie"):
                response.headers.setlist("Set-Cookie", [b"%b; %b" % (each, RENEWED.encode()) for each in cookies])
        elif any(each.covers(request) and self._sessions.is_stale(request, each) for each in self._sessions):
            response.headers.pop("Set-Cookie", None)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._restore(request)

    def _is_own(self, request: Request, name: str) -> bool:
        return name.lower() != "cookie" and request.headers.get(name) not in (None, self._defaults.get(name))

    def _restore(self, request: Request) -> None:
        for name, before in self._replaced.pop(request, {}).items():
            if before is None:
                request.headers.pop(name, None)
            else:
                request.headers[name] = before
