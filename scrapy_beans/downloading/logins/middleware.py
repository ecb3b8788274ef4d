"""Holding the crawl back until every login has succeeded, and keeping redirects from passing a password on."""

import logging
from collections.abc import AsyncIterator
from typing import Any, Self
from urllib.parse import urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_beans.beans.login import bare_url, logins_of
from scrapy_beans.downloading.logins.attempt import LoginAttempt
from scrapy_beans.errors import ReadError
from scrapy_beans.routing.same_site import may_receive
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.requests import sends_password
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

FAILED = "beans_login_failed"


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
            if not (self._state.opening is Opening.LATE or await self._log_in()):
                return
            self._barrier.set()
            self._crawler.engine.unpause()
            EngineAdapter(self._crawler).wake()
        async for request_or_item in start:
            yield request_or_item

    def _pause(self) -> None:
        # A scheduler that is not ours does not wait for the start barrier, and may have requests from an earlier run.
        self._crawler.engine.pause()

    async def _log_in(self) -> bool:
        crawler, engine = self._crawler, EngineAdapter(self._crawler)
        for login in logins_of(crawler.spider):
            try:
                await LoginAttempt(crawler, login).run()
            except ReadError as error:
                if not engine.closing:
                    self._fail(f"{login!r} failed: {error}")
                return False
            crawler.stats.inc_value("beans/logins")
            logger.info("%r succeeded.", login, extra={"spider": crawler.spider})
        return not engine.closing

    def _fail(self, reason: str) -> None:
        self._barrier.refusal = reason
        self._crawler.stats.set_value("beans/login/fault", reason)
        logger.error("%s", reason, extra={"spider": self._crawler.spider})
        self._state.stop(FAILED, "the login failed")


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
