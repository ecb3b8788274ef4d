"""One worker's view of its crawl's health, at any moment."""

import json
import time
from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime
from hashlib import sha256
from uuid import uuid4

from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.recorder import Recorder
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Finding, Judge

_FROM_STATS = {
    "items": ("item_scraped_count", "item_dropped_count"),
    "items/scraped": ("item_scraped_count",),
    "items/dropped": ("item_dropped_count",),
    "skipped": ("beans/revisit/skipped",),
}


class Health:
    def __init__(self, crawler: Crawler, schema: Schema) -> None:
        assert crawler.spider is not None
        self._stats, self.schema = crawler.stats, schema
        config = Config.from_settings(crawler.settings)
        self._rate = config.broken_rate
        given = getattr(crawler.spider, "_arguments", {})
        # Scrapyd passes each run's id as `_job`, and an object's text may hold its address.
        arguments = {name: value for name, value in given.items() if isinstance(value, str | int) and name[0] != "_"}
        self._circumstances = [sorted(arguments.items()), crawler.settings.getint("DEPTH_LIMIT")]
        self._recorder = Recorder(crawler, loops=config.loop)
        self._earlier = Tally()
        self._taken: Counter[str] = Counter()
        self._dated: Counter[str] = Counter()
        self._began = time.monotonic()
        self._run = Run(uuid4().hex, crawler.spider.name, datetime.now().astimezone().isoformat())
        self.archive = Archive.of(crawler.spider.name)

    @property
    def key(self) -> str:
        """Runs are compared only if they have the same arguments and starts."""
        return sha256(json.dumps([self._circumstances, self._recorder.starts_digest]).encode()).hexdigest()[:16]

    @property
    def latest(self) -> Tally:
        """The counts since the last `cut`."""
        tally = self._recorder.tally
        for name, sources in _FROM_STATS.items():
            now = sum(self._stats.get_value(source, 0) for source in sources)
            if name == "items":
                now += self._earlier.counts["items/failed"] + tally.counts["items/failed"]
            tally.counts[name] += now - self._taken[name]
            self._taken[name] = now
        return tally

    def own(self) -> Tally:
        return Tally.sum(self.latest, self._earlier)

    def cut(self) -> Tally:
        latest = self.latest
        self._earlier, self._recorder.tally = self.own(), Tally()
        return latest

    def change_schema(self, schema: Schema) -> None:
        """A new or edited field is judged from now on. One that was and is required still answers for its losses."""
        self.cut()
        old = {each.name: each for each in self.schema.fields}
        for each in schema.fields:
            before = old.get(each.name)
            if each != before and not (before and before.required and each.required):
                each.forget(self._earlier)
                self._recorder.pages.pop(each.name, None)
        self.schema = schema

    def judge(
        self, tally: Tally, extent: Extent, baseline: Tally | None = None, one_round: Tally | None = None
    ) -> list[Finding]:
        if extent not in (Extent.RUNNING, Extent.WINDOW):
            # Every worker and run reads all the starts, so these are not added up.
            bad = self._stats.get_value("beans/starts/bad", 0)
            tally = Tally.sum(tally, Tally(Counter({"starts/bad": bad, "starts": bad + self._recorder.starts})))
        return Judge(self.schema, self._rate, tally, extent, baseline, one_round).findings()

    def publish(self, others: list[Tally]) -> None:
        """Bring the stats and the day's totals up to date."""
        own = self.own()
        for name, count in self.schema.stats(own).items():
            self._stats.set_value(f"beans/{name}", count)
        if others:
            for name, count in self.schema.stats(Tally.sum(own, *others)).items():
                self._stats.set_value(f"beans/total/{name}", count)
        totals = Counter(_totals(own))
        day = self._run.days.setdefault(datetime.now().astimezone().date().isoformat(), {})
        for name, count in totals.items():
            day[name] = day.get(name, 0) + count - self._dated[name]
        self._dated = totals

    def describe(self, tally: Tally, findings: list[Finding], *, is_complete: bool, whole: Tally | None = None) -> Run:
        """The record of the run, with a page saved for each finding that has one.

        `whole` gives the totals, if `tally` is only the part that was judged.
        """
        whole = whole or tally
        for finding in findings:
            if body := self._recorder.pages.get(finding.subject):
                finding.saved = self.archive.save_page(finding.subject, body)
        is_broken = any(finding.broken for finding in findings)
        return replace(
            self._run,
            seconds=round(time.monotonic() - self._began),
            verdict="broken" if is_broken else "healthy" if is_complete else "none",
            totals=_totals(whole),
            beans={bean: whole.counts[f"pages/{bean}"] for bean in self.schema.beans},
            fields={each.name: asdict(each.health(tally)) for each in self.schema.fields},
            hosts={host: dict(counts) for host, counts in whole.hosts.items()},
            findings=findings,
        )


def _totals(tally: Tally) -> dict[str, int]:
    counts = tally.counts
    totals = {"pages": tally.pages, "items": counts["items/scraped"], "failed": counts["requests/failed"]}
    rare = {"dropped": counts["items/dropped"], "skipped": counts["skipped"]}
    return totals | {name: count for name, count in rare.items() if count}
