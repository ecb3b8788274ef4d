"""The extension that judges a crawl, while it runs and when it ends, and says so."""

import asyncio
import inspect
import logging
import shlex
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Self, TypeVar

from scrapy import Spider
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider, NotConfigured
from scrapy.spiderloader import DummySpiderLoader

from scrapy_beans import signals
from scrapy_beans.beans import Bean
from scrapy_beans.config import Config, ConsoleConfig
from scrapy_beans.errors import BeansError
from scrapy_beans.monitoring.archive import can_replace, next_baseline, without_changes
from scrapy_beans.monitoring.ending import BROKEN, fault_of
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.health import Health
from scrapy_beans.monitoring.kept_pages import PageKeeper
from scrapy_beans.monitoring.lists import has_cut_list
from scrapy_beans.monitoring.run import Run, render
from scrapy_beans.monitoring.running_verdict import RunningVerdict
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Finding
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.registry import registry_of
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

T = TypeVar("T")

TICK_SECONDS = 0.25
SECONDS_BETWEEN_SAVES = 1
SECONDS_BETWEEN_NOTES = 60


class HealthExtension:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        registry = registry_of(crawler)
        if registry is None:
            raise NotConfigured
        return cls(crawler, Schema.of(registry.beans))

    def __init__(self, crawler: Crawler, schema: Schema) -> None:
        self._crawler, self._config = crawler, Config.from_settings(crawler.settings)
        self._state = CrawlState.of(crawler)
        self.health = Health(crawler, schema)
        self.watch = RunningVerdict(self.health, self._config)
        self.keeper = PageKeeper(crawler, self.health.archive)
        self._has_console = ConsoleConfig.from_settings(crawler.settings).port is not None
        self._tasks: list[asyncio.Task[None]] = []
        self._notes_are_fresh = False
        self._ending: tuple[Tally, Extent, Tally | None] | None = None
        self._signalled = False
        self.report: Run | None = None
        """The final record, once the crawl has closed."""
        crawler.signals.connect(self._opened, scrapy_signals.spider_opened)
        crawler.signals.connect(self._idle, scrapy_signals.spider_idle)
        crawler.signals.connect(self._wait_for_outputs, scrapy_signals.spider_closed)
        crawler.signals.connect(self._beans_changed, signals.beans_changed)

    def _beans_changed(self, beans: list[type[Bean]]) -> None:
        self.health.change_schema(Schema.of(beans))
        self.watch.restart()

    def _opened(self) -> None:
        self._tasks.append(asyncio.create_task(self._judge_while_running()))
        if self._config.is_durable and self._state.opening is not Opening.LATE:
            self._tasks.append(asyncio.create_task(self._poll_notes()))

    async def _judge_while_running(self) -> None:
        saved_at, saved = 0.0, None
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self.health.attempts.settle()
            if self.watch.check():
                run = self.state()
                self._signalled = self._signalled and run.verdict == "broken"
                self._keep_pages_so_far(run)
                self._announce(run)
                if run.verdict == "broken" and self._config.stop_when_broken:
                    self._state.stop(BROKEN)
                    return
            if time.monotonic() - saved_at >= SECONDS_BETWEEN_SAVES:
                self.health.publish()
                run = self.state()
                self._keep_pages_so_far(run)
                # A run that is killed, or never ends, still belongs in the daily totals.
                if run.totals != saved and any(run.totals.values()):
                    saved_at, saved = time.monotonic(), run.totals
                    self.health.archive.save_run(run)

    def _keep_pages_so_far(self, run: Run) -> None:
        """An endless crawl has no end to wait for, and a durable one may be killed after it has read its lists.

        A console offers a repair even after a first run that broke half way.
        """
        if run.verdict == "broken":
            if self.watch.is_endless:
                self.keeper.discard()
        elif self.watch.is_endless or self._config.is_durable or self._has_console:
            self.keeper.fill_gaps()
            if run.verdict == "healthy":
                self.keeper.renew(run.findings, self.watch.windows)

    async def _poll_notes(self) -> None:
        while True:
            with suppress(BeansError):
                await self.health.notes.read()
            await asyncio.sleep(SECONDS_BETWEEN_NOTES)

    def state(self) -> Run:
        """The record of the run so far. Only a crawl without an end is called healthy before its end."""
        run = self.watch.state()
        if run.verdict == "healthy" and not self.watch.is_endless:
            run.verdict = "none"
        return run

    def _idle(self) -> None:
        """Judge the whole crawl now: later the store is closed, and the finish reason is fixed."""
        if self._state.opening is Opening.LATE or self.watch.is_endless:
            return
        if self._config.is_durable and not self._notes_are_fresh:
            self._tasks = [task for task in self._tasks if not task.done()]
            self._tasks.append(asyncio.create_task(self._read_notes()))
            raise DontCloseSpider
        # Another handler may keep the crawl going.
        self._notes_are_fresh = False
        extent = Extent.RESUMED if self._state.opening is Opening.RESUMED else Extent.WHOLE
        self.health.attempts.settle()
        self._ending = self.health.whole(), extent, self.health.baseline()
        if any(finding.broken for finding in self._unaccepted(self.health.judge(*self._ending))):
            raise CloseSpider(BROKEN)

    async def _read_notes(self) -> None:
        try:
            await self.health.notes.read()
        except BeansError as error:
            logger.warning("The verdict covers this worker alone: %s", error)
        finally:
            self._notes_are_fresh = True
            EngineAdapter(self._crawler).wake()

    def _unaccepted(self, findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if not (finding.change and self._config.accept)]

    async def _wait_for_outputs(self, reason: str) -> None:
        for task in self._tasks:
            task.cancel()
        # Other handlers of `spider_closed`, such as Spidermon's, read the stats while the outputs are still closing.
        self.health.publish()
        self._set_verdict(self._verdict_if_saved(reason))
        is_saved = await self._with_signs_of_life(self._state.outputs.are_complete())
        try:
            for conclusion in self._state.conclusions:
                await self._with_signs_of_life(conclusion(reason))
        finally:
            self._closed(reason, is_saved=is_saved)

    async def _with_signs_of_life(self, work: Awaitable[T]) -> T:
        """The frontier is closed by now, so only the run's record tells a long upload from a kill."""

        async def save() -> None:
            while self._config.is_durable and self._state.opening is not Opening.LATE:
                await asyncio.sleep(SECONDS_BETWEEN_SAVES)
                self.health.archive.save_run(self.state())

        saving = asyncio.create_task(save())
        try:
            return await work
        finally:
            saving.cancel()

    def _verdict_if_saved(self, reason: str) -> str:
        if self._state.opening is Opening.LATE:
            return "none"
        if self._ending and reason in ("finished", BROKEN):
            return self.health.describe(self._ending[0], self._unaccepted(self.health.judge(*self._ending))).verdict
        return self.watch.conclude().verdict

    def _closed(self, reason: str, *, is_saved: bool = True) -> None:
        self.health.publish()
        if self._state.opening is Opening.LATE:
            return
        if is_saved and self._ending and reason in ("finished", BROKEN):
            run = self._conclude(*self._ending)
            if run.verdict == "healthy":
                is_part = bool(self.health.notes.others or self._ending[0].counts["skipped"])
                self.keeper.replace_pages(run.findings, is_part=is_part, accept=self._config.accept)
        else:
            run = self.watch.conclude()
            if run.verdict != "broken":
                self.keeper.fill_gaps()
        if not is_saved:
            run.verdict = "broken" if run.verdict == "broken" else "none"
            run.remark = "A feed or a sink lacks items, so the run has failed."
        self._set_verdict(run.verdict)
        run.reason, run.fault = reason, hide_credentials(fault_of(self._crawler, reason))
        self.report = run
        self._announce(run)

    def _conclude(self, tally: Tally, extent: Extent, baseline: Tally | None) -> Run:
        health, accept = self.health, self._config.accept
        findings = health.judge(tally, extent, baseline)
        run = health.describe(tally, self._unaccepted(findings))
        if self._config.offline:
            return run
        if run.verdict == "broken":
            if accept:
                run.remark = "This run was not accepted, since it is broken whatever the baseline."
            elif any(finding.broken and finding.change for finding in findings):
                assert self._crawler.spider is not None
                target = _spider_argument(self._crawler.spider)
                run.remark = f"If the change was meant, run `scrapy beans run {target} --accept`."
            return run
        if has_cut_list(tally):
            if accept:
                run.remark = "This run was not accepted, since a list was cut short."
            return run
        is_complete = not tally.counts["skipped"] and tally.pages
        if is_complete and (accept or baseline is None or (extent is Extent.WHOLE and can_replace(tally, baseline))):
            health.save_baseline(next_baseline(health.schema, tally, baseline, run.findings))
            if accept or baseline is None:
                run.remark = "This run is now the baseline for runs with the same starts and arguments."
        elif accept and baseline:
            health.save_baseline(without_changes(baseline, findings))
        return run

    def _set_verdict(self, verdict: str) -> None:
        self._state.is_broken = verdict == "broken"
        self._crawler.stats.set_value("beans/verdict", verdict)

    def _announce(self, run: Run) -> None:
        crawler, is_broken = self._crawler, run.verdict == "broken"
        self._set_verdict(run.verdict)
        if is_broken and (registry := registry_of(crawler)) and self.keeper.can_help(registry.beans, run.findings):
            assert crawler.spider is not None
            run.remark = f"If the site was redesigned, run `{repair_command(crawler.spider)}`. {run.remark}".rstrip()
        self.health.save_pages(run.findings)
        self.health.archive.save_run(run)
        level = logging.ERROR if is_broken else logging.WARNING if run.findings else logging.INFO
        report = render(run)
        logger.log(level, "%s", report, extra={"spider": crawler.spider})
        if is_broken and not self._signalled:
            self._signalled = True
            crawler.signals.send_catch_log(signals.crawl_broken, report=report, spider=crawler.spider)


def repair_command(spider: Spider) -> str:
    """The values of the arguments are left out, since they may be secret."""
    names = [name for name in spider.given_arguments if name[0] != "_"] if has_beans(spider) else []
    target = _spider_argument(spider)
    if spider.settings["SPIDER_LOADER_CLASS"] is DummySpiderLoader and not hasattr(spider, "run_as"):
        # This is `scrapy runspider`, whose spider no project may know by name.
        target = shlex.quote(inspect.getfile(type(spider)))
    return f"scrapy beans repair {target}" + "".join(f" -a {name}=..." for name in names)


def _spider_argument(spider: Spider) -> str:
    """What stands for this spider on a command line: its name, or the rule file that was run in its place."""
    return shlex.quote(getattr(spider, "run_as", spider.name))
