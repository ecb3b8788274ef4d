"""Keeping a crawl signed in while a second crawler logs in as the same user.

Some sites allow a user one session, and show the older one a guest's pages with no sign that it has ended.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from copy import copy
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

from scrapy_beans import meta
from scrapy_beans.downloading.logins.attempt import needs_cookies
from scrapy_beans.downloading.logins.sessions import Session, Sessions
from scrapy_beans.runtime.cookie_jars import scrapy_jar
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.state import CrawlState

SECONDS_FOR_SENT_REQUESTS = 10
_POLL_SECONDS = 0.05
_CRAWLS_JAR = "beans-crawl"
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
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_FOR_SENT_REQUESTS):
                while self._held and sessions.has_downloads:
                    await asyncio.sleep(_POLL_SECONDS)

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
        jar = scrapy_jar(other, _CRAWLS_JAR)
        assert jar is not None
        for cookie in scrapy_jar(self._crawl) or ():
            jar.set_cookie(copy(cookie))
        visitors: list[dict[str, Any]] = [{}, {"dont_merge_cookies": True}, {"cookiejar": _CRAWLS_JAR}]
        member, guest, crawl = [await _words_seen(other, session.landing_url, each) for each in visitors]
        return len(crawl ^ member) <= len(crawl ^ guest)


async def _words_seen(crawler: Crawler, url: str, visitor: dict[str, Any]) -> set[object]:
    request = Request(url, NO_CALLBACK, meta={**visitor, meta.LOGIN: "first", "allow_offsite": True}, dont_filter=True)
    response = await CrawlState.of(crawler).limiter.download_at_once(request)
    return {response.status, response.url, *response.body.split()}
