"""Holding the crawl back until every login has succeeded."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.beans.login import logins_of
from scrapy_beans.downloading.logins.attempt import LoginAttempt
from scrapy_beans.errors import ReadError
from scrapy_beans.runtime.engine import EngineAdapter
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
        self._admission = CrawlState.of(crawler).start_barrier
        self._admission.clear()
        self._closing: asyncio.Task[None] | None = None
        crawler.signals.connect(self._pause, signals.spider_opened)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        if not self._admission.is_set():
            is_late = self._crawler.stats.get_value("beans/frontier/opening") == "late"
            if not (is_late or await self._log_in()):
                return
            self._admission.set()
            self._crawler.engine.unpause()
            EngineAdapter(self._crawler).wake()
        async for request_or_item in start:
            yield request_or_item

    def _pause(self) -> None:
        # A scheduler that is not ours knows nothing of the admission, and may have requests from an earlier run.
        self._crawler.engine.pause()

    async def _log_in(self) -> bool:
        crawler, view = self._crawler, EngineAdapter(self._crawler)
        for login in logins_of(crawler.spider):
            try:
                await LoginAttempt(crawler, login).run()
            except ReadError as error:
                if not view.closing:
                    self._refuse(f"{login!r} failed: {error}")
                return False
            crawler.stats.inc_value("beans/logins")
            logger.info("%r succeeded.", login, extra={"spider": crawler.spider})
        return not view.closing

    def _refuse(self, reason: str) -> None:
        self._admission.refusal = reason
        self._crawler.stats.set_value("beans/login/fault", reason)
        logger.error("%s", reason, extra={"spider": self._crawler.spider})
        # Not awaited: closing cancels the reading of starts, which this is a part of.
        CrawlState.of(self._crawler).stop(FAILED)
