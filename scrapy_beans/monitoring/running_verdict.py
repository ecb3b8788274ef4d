"""Judging a crawl that has not reached its end."""

import time

from scrapy_beans.config import Config
from scrapy_beans.monitoring.archive import as_baseline, as_past
from scrapy_beans.monitoring.health import Health
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import SLICES, Tally, Window
from scrapy_beans.monitoring.verdict import Extent, Finding

SECONDS_PER_SLICE = 60


class RunningVerdict:
    """Holds the running verdict, and keeps the account's `broken_fields` in step with it."""

    def __init__(self, health: Health, config: Config) -> None:
        self._health = health
        self.is_endless = config.loop or config.wait_for_starts
        self._stops_early = config.stop_when_broken
        self._slice = max(1, config.window // SLICES)
        self._window = Window()
        self._accepts = config.accept
        self._cut_at = time.monotonic()
        self._judged = Tally()
        self._findings: list[Finding] = []
        self._faults: set[str] = set()
        self._announced: set[str] = set()
        self._judged_at = 0
        self.windows = 0.0
        """How many whole windows of requests an endless crawl has been through."""
        health.recorder.on_change.append(self._counts_changed)

    def _counts_changed(self) -> None:
        """Judge at once early in the run, or when a field has just stopped: the next tick would be many pages late."""
        ended = self._health.recorder.ended
        if ended >= self._judged_at + max(1, ended // 10) or self._health.recorder.has_new_streak:
            self.update()

    def update(self) -> None:
        health = self._health
        self._judged_at = health.recorder.ended
        if self._stops_early and self._faults:
            return
        if self.is_endless:
            self._advance_window()
        self._judged, self._findings = self._judge()
        self._faults = {finding.subject for finding in self._findings if finding.broken}
        health.attempts.broken_fields = frozenset(self._faults & health.schema.declarations.keys())

    def check(self) -> bool:
        """Judge the run again, and return whether what is broken has changed."""
        self.update()
        faults = self._faults
        if not (self.is_endless or self._stops_early):
            # Dead links come in clusters, so only the whole crawl shows their share.
            faults = faults - {"requests", "responses", "redirects"}
        has_changed, self._announced = faults != self._announced, faults
        return has_changed

    def state(self) -> Run:
        """The run as it was last judged."""
        run = self._health.describe(self._judged, self._findings)
        if self.is_endless:
            run.remark = f"The verdict covers this worker's last {self._judged.counts['requests']:,} requests."
        return run

    def restart(self) -> None:
        """Empty the window after an edit, since what the old beans read says nothing about the new ones."""
        self._window = Window()
        self.update()

    def conclude(self) -> Run:
        health = self._health
        if self._stops_early and self._faults:
            return self.state()
        if self.is_endless:
            self.update()
            return self.state()
        tally = health.own()
        run = health.describe(tally, health.judge(tally, Extent.CUT_SHORT, self._baseline()), cut_short=True)
        run.remark = "The run was cut short, so its yield was not compared with the baseline."
        return run

    def _advance_window(self) -> None:
        counts = self._health.run_counts.latest.counts
        requests = counts["requests"] + counts["redirects"]
        if requests >= self._slice or (requests and time.monotonic() - self._cut_at >= SECONDS_PER_SLICE):
            self._cut_at = time.monotonic()
            self.windows += 1 / SLICES
            self._window.add(self._health.run_counts.cut(), is_healthy=not self._faults)

    def _baseline(self) -> Tally | None:
        if self._accepts:
            return None
        return self._health.baseline() if self.is_endless else self._health.running_baseline()

    def _judge(self) -> tuple[Tally, list[Finding]]:
        health, window, saved = self._health, self._window, self._baseline()
        if not self.is_endless:
            tally = health.own()
            return tally, health.judge(tally, Extent.RUNNING, saved)
        past = Tally.sum(as_past(health.schema, saved or Tally()), window.healthy_past)
        tally = Tally.sum(health.run_counts.latest, window.tally)
        extent = Extent.WINDOW if window.is_full else Extent.RUNNING
        return tally, health.judge(tally, extent, as_baseline(health.schema, past), saved)
