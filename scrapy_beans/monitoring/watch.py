"""Judging a crawl that has not reached its end."""

import time

from scrapy_beans.config import Config
from scrapy_beans.monitoring.baseline import as_baseline, seed
from scrapy_beans.monitoring.health import Health
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Finding
from scrapy_beans.monitoring.window import SLICES, Window

SECONDS_PER_SLICE = 60


class Watch:
    def __init__(self, health: Health, config: Config) -> None:
        self._health = health
        self.is_endless = config.loop or config.wait_for_starts
        self._stops_early = config.stop_when_broken
        self._slice = max(1, config.window // SLICES)
        self._window = Window()
        self._accepts = config.accept
        self._key = ""
        self._saved: Tally | None = None
        self._cut_at = self._saved_at = time.monotonic()
        self._faults: set[str] = set()

    def look(self) -> Run | None:
        """The state of the run, if what is broken has changed."""
        if not (self._move() if self.is_endless else self._stops_early and not self._faults):
            return None
        tally, findings = self._judge()
        faults = {finding.subject for finding in findings if finding.broken}
        has_changed, self._faults = faults != self._faults, faults
        # An endless crawl may never close, and still belongs in the daily totals.
        if has_changed or (self.is_endless and time.monotonic() - self._saved_at > SECONDS_PER_SLICE):
            self._saved_at = time.monotonic()
            run = self._describe(tally, findings)
            if has_changed:
                return run
            self._health.archive.save_run(run)
        return None

    def begin_anew(self) -> None:
        """What other beans read says nothing of what these should."""
        self._window = Window()

    def conclude(self) -> Run:
        if self.is_endless:
            if not (self._faults and self._stops_early) and self._health.latest.counts["requests"]:
                self._window.add(self._health.cut(), is_healthy=not self._faults)
            return self._describe(*self._judge())
        tally = self._health.own()
        run = self._health.describe(tally, self._health.judge(tally, Extent.CUT_SHORT), is_complete=False)
        run.remark = "The run was cut short, so it was not compared with the baseline."
        return run

    def _move(self) -> bool:
        counts = self._health.latest.counts
        requests = counts["requests"] + counts["redirects"]
        if not requests or (requests < self._slice and time.monotonic() - self._cut_at < SECONDS_PER_SLICE):
            return False
        self._cut_at = time.monotonic()
        self._window.add(self._health.cut(), is_healthy=not self._faults)
        return True

    def _judge(self) -> tuple[Tally, list[Finding]]:
        health, window = self._health, self._window
        if not self.is_endless:
            tally = health.own()
            return tally, health.judge(tally, Extent.RUNNING)
        # The key changes until all the starts have been read.
        if self._key != health.key and not self._accepts:
            self._key, self._saved = health.key, health.archive.baseline(health.key)
        past = Tally.sum(window.healthy_past, seed(health.schema, self._saved or Tally()))
        tally, extent = window.tally, Extent.WINDOW if window.is_full else Extent.RUNNING
        return tally, health.judge(tally, extent, as_baseline(health.schema, past), self._saved)

    def _describe(self, tally: Tally, findings: list[Finding]) -> Run:
        is_complete = bool(tally.pages) and not self._health.schema.lacks_items(tally)
        run = self._health.describe(tally, findings, is_complete=is_complete, whole=self._health.own())
        if self.is_endless:
            run.remark = f"The verdict covers this worker's last {tally.counts['requests']:,} requests."
        return run
