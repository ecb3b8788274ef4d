"""Keeping a crawl signed in while a second crawler logs in as the same user, or uses the crawl's own session.

Some sites allow a user one session, and show the older one a guest's pages with no sign that it has ended.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from copy import copy
from http import HTTPStatus
from typing import Any, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_beans import meta
from scrapy_beans.downloading.logins.attempt import needs_cookies
from scrapy_beans.downloading.logins.sessions import Session, Sessions
from scrapy_beans.errors import BeansError, FrontierError, ReadError, describe
from scrapy_beans.extraction import Page
from scrapy_beans.runtime.cookie_jars import scrapy_jar
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

SECONDS_FOR_SENT_REQUESTS = 10
SECONDS_FOR_A_CHECK = 30
"""For each page of a check, on top of the download delay. The crawl waits meanwhile."""
_POLL_SECONDS = 0.05
_T = TypeVar("_T")
_CRAWLS_JAR = "beans-crawl"
_GUEST: dict[str, Any] = {"dont_merge_cookies": True}
_renewals: set[asyncio.Task[None]] = set()


class HeldSessions:
    """The crawl's sessions that another login may end. Their requests wait until it is known, or they are renewed."""

    def __init__(self, crawl: Crawler) -> None:
        self._crawl = crawl
        self._held: list[Session] = []
        self.rival: asyncio.Task[None] | None = None
        """The run of the other crawler. Its login may still be under way, and must not come after the renewal."""

    @classmethod
    @asynccontextmanager
    async def of(cls, crawl: Crawler) -> AsyncIterator["HeldSessions"]:
        held = cls(crawl)
        try:
            await held._hold()
            yield held
        finally:
            # In a task, since the block may have been cancelled.
            _renewals.add(task := asyncio.create_task(held._renew()))
            task.add_done_callback(_renewals.discard)

    async def release_survivors(self, other: Crawler) -> None:
        """Find out, with the crawler that has now logged in, which sessions have outlived that."""
        for session in [each for each in self._held if each.outlives_logins is None]:
            # If the site cannot be asked, the session is renewed.
            with suppress(Exception):
                session.outlives_logins = await self._is_alive(session, other)
            if session.outlives_logins:
                self._held.remove(session)
                session.lock.release()

    async def _hold(self) -> None:
        if (sessions := self._crawl.get_extension(Sessions)) is None:
            return
        await CrawlState.of(self._crawl).start_barrier.wait()
        for session in sessions:
            if session.login.is_renewable and needs_cookies(session.login) and not session.outlives_logins:
                await session.lock.acquire()
                self._held.append(session)
        if self._held:
            await _sent_requests_ended(sessions)

    async def _renew(self) -> None:
        if self.rival:
            await asyncio.wait([self.rival])
        for session in self._held:
            try:
                if not (session.outlives_logins or session.has_failed or EngineAdapter(self._crawl).closing):
                    await session.log_in()
            finally:
                session.lock.release()

    async def _is_alive(self, session: Session, other: Crawler) -> bool:
        """Whether the page that a login leads to looks to the crawl more as it does to a member than to a guest."""
        visitors = [{}, _GUEST, _as_crawl(self._crawl, other)]
        member, guest, crawl = [_words(await _page_seen(other, session.landing_url, each)) for each in visitors]
        return len(crawl ^ member) <= len(crawl ^ guest)


async def risking_sessions(
    crawl: Crawler,
    other: Crawler,
    url: str,
    try_page: Callable[[], Awaitable[_T]],
    stop_workers: Callable[[], Awaitable[None]],
) -> _T:
    """Hold the requests of sessions that cannot be renewed while `other` tries `url` with their cookies.

    Any URL may sign out. If this one has, the crawl is stopped before it reads a page as a guest, and `BeansError`
    is raised.
    """
    sessions = crawl.get_extension(Sessions) if crawl.crawling else None
    risked = [each for each in sessions or () if not each.login.is_renewable and needs_cookies(each.login)]
    if not (sessions and risked):
        return await try_page()
    async with AsyncExitStack() as stack:

        async def check(session: Session, before: Response) -> None:
            if await _has_ended(session, before, crawl, other):
                reason = (
                    f"The try of {hide_credentials(url)} has signed the crawl out, and {session.login!r} has only "
                    "cookies, so it cannot be renewed. The crawl stops. Give it fresh cookies, and run it again."
                )
                try:
                    await stop_workers()
                except FrontierError as error:
                    reason += f" Stop the other workers yourself. {error}"
                finally:
                    # Out of the guest's context, in which the crawl's last lines would not be logged.
                    Context().run(session.fail, reason)
                raise BeansError(reason)

        for session in risked:
            await stack.enter_async_context(session.lock)
            await _sent_requests_ended(sessions)
            try:
                before = await _login_page(session, other, _as_crawl(crawl, other))
            except Exception as error:
                raise BeansError(f"The crawl's session could not be checked: {describe(error)}.") from error
            # It is checked after a try that fails or is cancelled too.
            stack.push_async_callback(_despite_cancelling, check, session, before)
        trying = asyncio.ensure_future(try_page())
        stack.push_async_callback(_despite_cancelling, _end_try, trying, other)
        return await asyncio.shield(trying)


async def _end_try(trying: asyncio.Future[Any], other: Crawler) -> None:
    """A site may act on a request that was cut off, and do so after the check. So its reply is waited for."""
    await _sent_requests_ended(Sessions.of(other))
    trying.cancel()


async def _has_ended(session: Session, before: Response, crawl: Crawler, other: Crawler) -> bool:
    """Whether the login's page has lost its `expect`, or else looks more as it does to a guest than it did before."""
    try:
        now = await _login_page(session, other, _as_crawl(crawl, other))
        if now.status == before.status and _shows_expected(session, before):
            return not _shows_expected(session, now)
        guest = _words(await _login_page(session, other, _GUEST))
    except Exception as error:
        logger.warning("The crawl's session could not be checked after a try: %s.", describe(error))
        return False
    return len(_words(now) ^ guest) < len(_words(now) ^ _words(before))


def _shows_expected(session: Session, response: Response) -> bool:
    return bool(session.login.expect) and all(text in Page.of(response).text for text in session.login.expect)


async def _login_page(session: Session, crawler: Crawler, visitor: dict[str, Any]) -> Response:
    """Raises `ReadError` if the site is down or slow, which says nothing of the session."""
    seconds = SECONDS_FOR_A_CHECK + 2 * crawler.settings.getfloat("DOWNLOAD_DELAY")
    try:
        response = await asyncio.wait_for(_page_seen(crawler, session.landing_url, visitor), seconds)
    except TimeoutError:
        raise ReadError(f"the login's page did not answer in {seconds:g} seconds") from None
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR or response.status == HTTPStatus.TOO_MANY_REQUESTS:
        raise ReadError(f"the login's page answered HTTP {response.status}")
    return response


async def _despite_cancelling(work: Callable[..., Awaitable[None]], *args: object) -> None:
    """A cancellation takes effect once the work has ended."""
    task, was_cancelled = asyncio.ensure_future(work(*args)), False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            was_cancelled = True
    task.result()
    if was_cancelled:
        raise asyncio.CancelledError


async def _sent_requests_ended(sessions: Sessions) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(SECONDS_FOR_SENT_REQUESTS):
            while sessions.has_downloads:
                await asyncio.sleep(_POLL_SECONDS)


def _as_crawl(crawl: Crawler, other: Crawler) -> dict[str, Any]:
    """The meta with which `other` sends the cookies that the crawl has now."""
    jar = scrapy_jar(other, _CRAWLS_JAR)
    assert jar is not None
    for cookie in scrapy_jar(crawl) or ():
        jar.set_cookie(copy(cookie))
    return {"cookiejar": _CRAWLS_JAR}


async def _page_seen(crawler: Crawler, url: str, visitor: dict[str, Any]) -> Response:
    request = Request(url, NO_CALLBACK, meta={**visitor, meta.LOGIN: "first", "allow_offsite": True}, dont_filter=True)
    return await CrawlState.of(crawler).limiter.download_at_once(request)


def _words(response: Response) -> set[object]:
    return {response.status, response.url, *response.body.split()}
