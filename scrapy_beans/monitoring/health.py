"""One worker's view of its crawl's health, at any moment."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from datetime import datetime
from functools import lru_cache
from hashlib import sha256

from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.recorder import Recorder
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.run_counts import RunCounts
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Finding, Judge, verdict_of
from scrapy_beans.runtime.journal import Journal
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

PREFIX = "health/"
VERSION = 2


class HealthNotes:
    """Shares counts through the frontier: each run writes one note, under its id, and reads those of the others."""

    def __init__(self, journal: Journal, run_id: str, own: Callable[[], list[Tally]]) -> None:
        self._journal, self._id, self._own = journal, run_id, own
        self._written = ""
        self._read: dict[str, str] = {}
        self.others: dict[str, list[Tally]] = {}
        journal.sources.append(self._changed)

    async def read(self) -> None:
        notes = await self._journal.read(PREFIX)
        notes.pop(PREFIX + self._id, None)
        if notes != self._read:
            self._read, self.others = notes, parse_notes(notes, by_worker=True)

    def _changed(self) -> dict[str, str]:
        text = json.dumps({"version": VERSION, "parts": [part.data() for part in self._own()]})
        if text == self._written:
            return {}
        self._written = text
        return {PREFIX + self._id: text}


def parse_notes(notes: Mapping[str, str], *, by_worker: bool = False) -> dict[str, list[Tally]]:
    """The counts of each run, by its id."""
    runs, finished = {}, set()
    for name, text in notes.items():
        try:
            data = json.loads(text)
            if data["version"] not in (1, VERSION):
                raise ValueError(f"version {data['version']}")
            finished.update(data.get("judged", ()))
            runs[name] = [Tally.from_data(part) for part in data.get("parts", [data])]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if by_worker:
                logger.warning("The verdict leaves out the counts in %s, which cannot be read: %r", name, error)
    # A finished crawl has a worker, or a newer note, only if its failed pages were retried.
    was_retried = bool(finished) and (by_worker or not finished.issuperset(runs))
    return {
        name.removeprefix(PREFIX): [*map(_without_failures, parts)] if was_retried and name in finished else parts
        for name, parts in runs.items()
    }


def _without_failures(tally: Tally) -> Tally:
    """Drop all the failures of a version 1 note, whose failed pages were stored with no counts to subtract."""
    counts: Counter[str] = Counter()
    for name, count in tally.counts.items():
        if name.endswith(("/missing", "/lost")):
            counts[name.rpartition("/")[0] + "/unread"] += count
        elif not name.endswith("/failed"):
            counts[name] += count
    counts["requests"] -= tally.counts["requests/failed"]
    return Tally(counts)


class Health:
    def __init__(self, crawler: Crawler, schema: Schema) -> None:
        assert crawler.spider is not None
        self._stats, self._state = crawler.stats, CrawlState.of(crawler)
        self.attempts = self._state.attempts
        self._rate = Config.from_settings(crawler.settings).broken_rate
        given = crawler.spider.given_arguments if has_beans(crawler.spider) else {}
        # Scrapyd passes each run's id as `_job`, and an object's text may hold its address.
        arguments = {name: value for name, value in given.items() if isinstance(value, str | int) and name[0] != "_"}
        self._run_options: list[object] = [sorted(arguments.items()), crawler.settings.getint("DEPTH_LIMIT")]
        if sitemaps := (crawler.spider.checked_sitemaps if has_beans(crawler.spider) else []):
            self._run_options.append(sorted(sitemaps))
        self.run_counts = RunCounts(self._state, schema)
        self.recorder = Recorder(crawler, self.run_counts)
        self.notes = HealthNotes(self._state.journal, self.run_counts.id, self.run_counts.parts)
        self.archive = Archive.of(crawler.spider.name)
        # An offline run reads old pages, so it says nothing of the site as it is now.
        self.archive.is_read_only = Config.from_settings(crawler.settings).offline
        self._load_baseline = lru_cache(maxsize=2)(self.archive.baseline)
        self._in_daily_totals: Counter[str] = Counter()
        self._published: set[str] = set()
        self._began = time.monotonic()
        self._run = Run(self.run_counts.id, crawler.spider.name, datetime.now().astimezone().isoformat())
        self.attempts.page_counter = self
        self._state.baseline_key = lambda: self.key
        self.recorder.links.baseline = self.running_baseline
        # Write the note early, so that a kill loses few counts, and never those of a page that is stored as failed.
        self.recorder.on_change.append(self._state.journal.write_soon)

    @property
    def schema(self) -> Schema:
        return self.run_counts.schema

    @property
    def key(self) -> str:
        """Runs are compared only if they have the same arguments and starts."""
        return self._key(self.recorder.starts_digest)

    @property
    def _early_key(self) -> str | None:
        """`key` changes until all the starts have been read. This one is known after the first few."""
        digest = self.recorder.first_starts_digest
        return None if digest is None else f"first-{self._key(digest)}"

    def _key(self, starts_digest: int) -> str:
        return sha256(json.dumps([self._run_options, starts_digest]).encode()).hexdigest()[:16]

    def baseline(self) -> Tally | None:
        return self._load_baseline(self.key)

    def running_baseline(self) -> Tally | None:
        """The baseline, or else the latest one of a run that began with the same starts."""
        return self.baseline() or (self._load_baseline(key) if (key := self._early_key) else None)

    def save_baseline(self, tally: Tally) -> None:
        for key in filter(None, (self.key, self._early_key)):
            self.archive.save_baseline(key, tally)

    def pages_read(self) -> int:
        return self.own().pages

    def own(self) -> Tally:
        """The counts of this run."""
        return self.run_counts.own()

    def whole(self) -> Tally:
        """The counts of all the crawl's workers and runs. Its failed pages are exactly those that the store lists."""
        others = self.schema.total(part for parts in self.notes.others.values() for part in parts)
        others.drop_examples(self.run_counts.retried)
        if self.run_counts.retried:
            others.targets.clear()
        tally = Tally.sum(self.schema.total(self.run_counts.parts()), others)
        # Nobody counted a page that was set aside, or that could not be read back from the store.
        tally.counts["requests"] += max(0, self.attempts.failed - tally.counts["requests/failed"])
        tally.counts["requests/failed"] = self.attempts.failed
        return tally

    def change_schema(self, schema: Schema) -> None:
        for name in self.run_counts.change_schema(schema):
            self.recorder.pages.pop(name, None)

    def judge(
        self, tally: Tally, extent: Extent, baseline: Tally | None = None, one_round: Tally | None = None
    ) -> list[Finding]:
        if extent not in (Extent.RUNNING, Extent.WINDOW):
            # Every worker and run reads all the starts, so these are not added up.
            bad = self._state.bad_starts
            tally = Tally.sum(tally, Tally(Counter({"starts/bad": bad, "starts": bad + self.recorder.starts})))
        judge = Judge(self.schema, self._rate, tally, extent, baseline, one_round, self.run_counts.streaks)
        rereading, advice = self._state.rereading, "Mend it, or run again with --accept"
        losses = rereading.losses if rereading else []
        if rereading and rereading.awaits_fix and extent in (Extent.RUNNING, Extent.WINDOW):
            advice = "The crawl waits a few minutes for you to mend it, and then reads what it missed"
        found = [
            Finding(name, f"{text}. {advice}", True, examples=[[hide_credentials(url), ""]])
            for name, text, url in losses
        ]
        return found + judge.findings()

    def publish(self) -> None:
        """Bring the stats and the day's totals up to date."""
        self.attempts.settle()
        own = self.own()
        stats = self.schema.stats(own)
        stats |= {name: count for name, count in own.counts.items() if name.startswith("key_conflicts/")}
        if self.notes.others:
            stats |= {f"total/{name}": count for name, count in self.schema.stats(self.whole()).items()}
        # A count may have gone back to nothing, when its pages were mended.
        for name in self._published | stats.keys():
            self._stats.set_value(f"beans/{name}", stats.get(name, 0))
        self._published |= stats.keys()
        totals = Counter(_totals(Tally.sum(*self.run_counts.parts())))
        day = self._run.days.setdefault(datetime.now().astimezone().date().isoformat(), {})
        for name in totals.keys() | self._in_daily_totals.keys():
            day[name] = day.get(name, 0) + totals[name] - self._in_daily_totals[name]
        day["failed"] = self.attempts.failed
        self._in_daily_totals = totals

    def describe(self, tally: Tally, findings: list[Finding], *, cut_short: bool = False) -> Run:
        """The record of the run, in which `tally` was judged."""
        whole = self.whole()
        return replace(
            self._run,
            seconds=round(time.monotonic() - self._began),
            updated=time.time(),
            partners=list(self.notes.others),
            verdict=verdict_of(self.schema, tally, findings, cut_short=cut_short),
            totals=_totals(whole),
            beans={bean: whole.counts[f"pages/{bean}"] for bean in self.schema.beans},
            fields={each.name: asdict(each.health(tally)) for each in self.schema.fields},
            hosts={host: dict(counts) for host, counts in whole.hosts.items()},
            findings=findings,
            changes=self._state.changes and dict(self._state.changes),
            gone_remark=self._state.gone_remark,
        )

    def save_pages(self, findings: list[Finding]) -> None:
        for finding in findings:
            if body := self.recorder.pages.get(finding.subject):
                finding.saved = self.archive.save_page(finding.subject, body)


def _totals(tally: Tally) -> dict[str, int]:
    counts = tally.counts
    totals = {"pages": tally.pages, "items": counts["items/scraped"], "failed": counts["requests/failed"]}
    rare = {"dropped": counts["items/dropped"], "skipped": tally.skipped + counts["beans_left_out"]}
    return totals | {name: count for name, count in rare.items() if count}
