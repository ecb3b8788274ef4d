"""The extension that judges a crawl, while it runs and when it ends, and says so."""

import asyncio
import logging
import time
from typing import Self

from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider, NotConfigured

from scrapy_beans import signals
from scrapy_beans.beans import Bean
from scrapy_beans.config import Config
from scrapy_beans.engine.journal import Journal
from scrapy_beans.engine.view import EngineView
from scrapy_beans.errors import BeansError
from scrapy_beans.monitoring.baseline import excuse, renew
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.health import Health
from scrapy_beans.monitoring.notes import Notes
from scrapy_beans.monitoring.report import render
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Finding
from scrapy_beans.monitoring.watch import Watch

logger = logging.getLogger(__name__)

BROKEN = "beans_broken"
TICK_SECONDS = 0.25
SECONDS_BETWEEN_STATS = 2


class Alarm:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        catalog = getattr(crawler.spider, "catalog", None)
        if not hasattr(catalog, "beans"):
            raise NotConfigured
        assert catalog is not None
        return cls(crawler, Schema.of(catalog.beans))

    def __init__(self, crawler: Crawler, schema: Schema) -> None:
        self._crawler, self._config = crawler, Config.from_settings(crawler.settings)
        self.health = Health(crawler, schema)
        self._notes = Notes(Journal.of(crawler), self.health.own)
        self._watch = Watch(self.health, self._config)
        self._tasks: list[asyncio.Task[None]] = []
        self._notes_are_fresh = False
        self._ending: tuple[Tally, Extent, Tally | None] | None = None
        self._signalled = False
        crawler.signals.connect(self._opened, scrapy_signals.spider_opened)
        crawler.signals.connect(self._idle, scrapy_signals.spider_idle)
        crawler.signals.connect(self._closed, scrapy_signals.spider_closed)
        crawler.signals.connect(self._beans_changed, signals.beans_changed)

    def _beans_changed(self, beans: list[type[Bean]]) -> None:
        self.health.change_schema(Schema.of(beans))
        self._watch.begin_anew()

    @property
    def _opening(self) -> str:
        return str(self._crawler.stats.get_value("beans/frontier/opening"))

    def _opened(self) -> None:
        self._tasks.append(asyncio.create_task(self._keep_watch()))

    async def _keep_watch(self) -> None:
        published = time.monotonic()
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if time.monotonic() - published > SECONDS_BETWEEN_STATS:
                published = time.monotonic()
                self.health.publish([])
            if run := self._watch.look():
                self._signalled = self._signalled and run.verdict == "broken"
                self._announce(run)
                if run.verdict == "broken" and self._config.stop_when_broken:
                    # Shielded, since closing cancels this task.
                    await asyncio.shield(self._crawler.engine.close_spider_async(reason=BROKEN))

    def _idle(self) -> None:
        """The last moment at which the store is open and the finish reason can be chosen."""
        if self._opening == "late" or self._watch.is_endless:
            return
        if self._config.frontier != "memory" and not self._notes_are_fresh:
            self._tasks = [task for task in self._tasks if not task.done()]
            self._tasks.append(asyncio.create_task(self._read_notes()))
            raise DontCloseSpider
        # Another handler may keep the crawl going.
        self._notes_are_fresh = False
        extent = Extent.RESUMED if self._opening == "resumed" else Extent.WHOLE
        extent = Extent.RETRIED if self._notes.is_retry else extent
        tally = Tally.sum(self.health.own(), *self._notes.others)
        self._ending = tally, extent, self.health.archive.baseline(self.health.key)
        self._notes.mark_judged()
        if any(finding.broken for finding in self._unaccepted(self.health.judge(*self._ending))):
            raise CloseSpider(BROKEN)

    async def _read_notes(self) -> None:
        try:
            await self._notes.read()
        except BeansError as error:
            logger.warning("The verdict covers this worker alone: %s", error)
        finally:
            self._notes_are_fresh = True
            EngineView(self._crawler).wake()

    def _unaccepted(self, findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if not (finding.change and self._config.accept)]

    def _closed(self, reason: str) -> None:
        for task in self._tasks:
            task.cancel()
        self.health.publish(self._notes.others)
        if self._opening == "late":
            self._crawler.stats.set_value("beans/verdict", "none")
            return
        if self._ending and reason in ("finished", BROKEN):
            run = self._conclude(*self._ending)
        else:
            run = self._watch.conclude()
        run.reason = reason
        self._announce(run)

    def _conclude(self, tally: Tally, extent: Extent, baseline: Tally | None) -> Run:
        health, accept = self.health, self._config.accept
        findings = health.judge(tally, extent, baseline)
        run = health.describe(tally, self._unaccepted(findings), is_complete=True)
        if run.verdict == "broken":
            if accept:
                run.remark = "This run was not accepted, since it is broken whatever the baseline."
            elif any(finding.broken and finding.change for finding in findings):
                run.remark = f"If the change was meant, run `scrapy beans run {run.spider} --accept`."
            return run
        is_complete = extent is not Extent.RETRIED and not tally.counts["skipped"] and tally.pages
        is_empty = health.schema.lacks_items(tally)
        if is_complete and not is_empty and (accept or extent is Extent.WHOLE or baseline is None):
            health.archive.save_baseline(health.key, renew(health.schema, tally, baseline, run.findings))
            if accept or baseline is None:
                run.remark = "This run is now the baseline for runs with the same starts and arguments."
        elif accept and baseline:
            health.archive.save_baseline(health.key, excuse(baseline, findings))
        if is_empty:
            run.remark = "This run gave no item, so it is not the baseline."
        return run

    def _announce(self, run: Run) -> None:
        crawler, is_broken = self._crawler, run.verdict == "broken"
        crawler.stats.set_value("beans/verdict", run.verdict)
        self.health.archive.save_run(run)
        level = logging.ERROR if is_broken else logging.WARNING if run.findings else logging.INFO
        report = render(run)
        logger.log(level, "%s", report, extra={"spider": crawler.spider})
        if is_broken and not self._signalled:
            self._signalled = True
            crawler.signals.send_catch_log(signals.crawl_broken, report=report, spider=crawler.spider)
