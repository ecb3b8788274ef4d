"""What the components of one crawl have in common, and the one way to stop it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.settings import Settings

from scrapy_beans.beans import Bean
from scrapy_beans.runtime.attempts import AttemptLog
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.failures import Failures
from scrapy_beans.runtime.journal import Journal
from scrapy_beans.runtime.limiter import DownloadLimiter
from scrapy_beans.runtime.link_watcher import LinkWatcher
from scrapy_beans.runtime.masking import mask_logs, secrets_of_crawl
from scrapy_beans.runtime.outputs import Opening, Outputs
from scrapy_beans.runtime.pause import Pause
from scrapy_beans.runtime.rereading import PageSample, Rereading
from scrapy_beans.runtime.stats import watch_stats
from scrapy_beans.secrets import Secrets

logger = logging.getLogger(__name__)


class StartBarrier(asyncio.Event):
    """Holds back the crawl while a component, such as the login, finishes something first.

    It is set unless a component clears it as it is built. While it is clear, the frontier is neither read nor written.
    """

    refusal: str | None = None
    """Why it will never be set."""

    def __init__(self) -> None:
        super().__init__()
        self.set()


class CrawlState:
    """One for each crawler. Components get it with `CrawlState.of(crawler)`, whichever of them is built first."""

    @classmethod
    def of(cls, crawler: Crawler) -> "CrawlState":
        state: CrawlState | None = vars(crawler).get("beans_state")
        if state is None:
            state = vars(crawler)["beans_state"] = cls(crawler)
        return state

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "CrawlState":
        """It is also the first extension, so that it sees every stat, secret and failure from the beginning."""
        state = cls.of(crawler)
        _ = state.stats, state.known_secrets(), state.failures
        # The spider may have its logins and beans only by then.
        crawler.signals.connect(state.known_secrets, signals.spider_opened)
        return state

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._closing: asyncio.Task[None] | None = None
        self.start_barrier = StartBarrier()
        self.pause = Pause(crawler, self.start_barrier.is_set)
        self.outputs = Outputs()
        self.journal = Journal()
        self.bean_checks: list[Callable[[type[Bean]], object]] = []
        """Each sees every bean of a live edit, and raises `DeclarationError` to refuse the edit."""
        self.given_settings: Settings | None = None
        """In a crawl with a console: its settings before the add-on put the crawl's components into them."""
        self.opening: Opening | None = None
        """How this worker found the crawl. None until the frontier is open, and under another scheduler."""
        self.errors: dict[str, str] = {}
        """What went wrong, by close reason. The first error of each reason is kept, and any of them fails the run."""
        self.starts_raised = False
        """Whether reading the spider's starts ended in an exception."""
        self.bad_starts = 0
        """How many starts could not be requested."""
        self.skipped = 0
        """How many pages were not fetched, because their `revisit` time had not come."""
        self.renewals = 0
        """How many renewals of a login have begun."""
        self.changes: dict[str, int] | None = None
        """With `BEANS_CHANGES`, how many items of the whole crawl are "new", "changed" and "gone" so far."""
        self.baseline_key: Callable[[], str] = lambda: ""
        """Gives a digest of the arguments and of the starts so far, in a crawl that has beans."""
        self.link_watcher: LinkWatcher | None = None
        """With `BEANS_CHANGES`, what notes the pages that the crawl is led to."""
        self.rereading: Rereading | None = None
        """In a crawl that has rule files and is no loop, what reads pages again after an edit."""
        self.page_sample: PageSample | None = None
        """In a crawl that has rule files, the pages on which an edit can be tried."""
        self.gone_remark = ""
        """Why items that the crawl did not see were not called gone, as a sentence for the report."""
        self.conclusions: list[Callable[[str], Awaitable[None]]] = []
        """Each is awaited with the close reason, once the verdict is known and before the report is written."""
        self.close_reason = ""
        """Known once our scheduler is told to close, which is before `spider_closed`."""
        self.is_broken = False
        """Whether the final verdict is that the crawl is broken."""

    @cached_property
    def stats(self) -> dict[str, Any]:
        """This run's stats, for showing them. Our components decide by this object's fields, never by our stats."""
        return watch_stats(self._crawler)

    @cached_property
    def attempts(self) -> AttemptLog:
        return AttemptLog(self._crawler, lambda: self.stats)

    @cached_property
    def failures(self) -> Failures:
        return Failures(self._crawler, self.attempts)

    @cached_property
    def limiter(self) -> DownloadLimiter:
        return DownloadLimiter(self._crawler)

    @cached_property
    def _secrets(self) -> Secrets:
        return mask_logs()

    def known_secrets(self) -> Secrets:
        """The crawl's secrets so far. From the first call on, they are hidden in every log record."""
        self._secrets.add(secrets_of_crawl(self._crawler))
        return self._secrets

    def fail(self, reason: str, error: str) -> None:
        """Record an error that fails the run, and let the crawl go on. `error` is a clause for the exit message."""
        self.errors.setdefault(reason, error)

    def obey(self, order: str, source: str) -> None:
        """Carry out a person's "pause", "resume" or "stop". `source` ends the line in the log."""
        if self._closing or EngineAdapter(self._crawler).closing:
            return
        if order == "stop":
            logger.info("Stopped %s.", source)
            self.stop("shutdown")
        elif order == "resume":
            logger.info("Resumed %s.", source)
            self.pause.end()
        elif not self.pause.is_on:
            logger.info("Paused %s.", source)
            self.pause.begin()

    @property
    def activity(self) -> str:
        """One of "running", "pausing", "paused" and "closing"."""
        return "closing" if self._closing or EngineAdapter(self._crawler).closing else self.pause.state

    def stop(self, reason: str, error: str | None = None) -> None:
        """Close the crawl with that `finish_reason`, unless it is closing already. An `error` also fails the run.

        It returns at once, since closing waits for the tasks that call this.
        """
        if error is not None:
            self.fail(reason, error)
        if self._closing is None and not EngineAdapter(self._crawler).closing:
            self._closing = asyncio.create_task(self._crawler.engine.close_spider_async(reason=reason))
