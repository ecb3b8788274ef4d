"""What each worker tells the rest of its crawl about itself, with beans or without."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from uuid import uuid4

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_beans.monitoring.ending import fault_of
from scrapy_beans.monitoring.extension import HealthExtension
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.runtime.attempts import Attempt
from scrapy_beans.runtime.requests import host_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

PREFIX = "presence/"
VERSION = 1
SECONDS_BETWEEN_SIGNS = 2
SECONDS_UNTIL_LOST = 10


@dataclass(frozen=True, slots=True)
class LastSign:
    """The latest that one run said of itself."""

    run: str
    time: float
    state: str
    """One of "running", "pausing", "paused" and "closing"."""
    reason: str
    """The close reason, if the frontier has been closed."""
    fault: str
    tally: Tally
    """A plain spider's counts. Those of a spider with beans are in its health notes."""


def last_signs(notes: Mapping[str, str]) -> list[LastSign]:
    """Oldest first. A note that cannot be read is left out."""
    signs = []
    for name, text in notes.items():
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            data = json.loads(text)
            if data["version"] == VERSION:
                said = float(data["time"]), data["state"], data["reason"], data["fault"]
                signs.append(LastSign(name.removeprefix(PREFIX), *said, Tally.from_data(data["tally"])))
    return sorted(signs, key=lambda sign: sign.time)


def is_recent(moment: float) -> bool:
    return time.time() - moment < SECONDS_UNTIL_LOST


class Presence:
    """The extension that keeps this run's `LastSign` in a durable frontier, and counts for a plain spider."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._state = crawler, CrawlState.of(crawler)
        self._run = uuid4().hex
        self._health: HealthExtension | None = None
        self._tally = Tally()
        self._others: list[Tally] = []
        self._said: object = None
        self._said_at = 0.0
        crawler.signals.connect(self._opened, signals.spider_opened)

    @property
    def runs(self) -> int:
        """How many runs of its workers the crawl has had."""
        return 1 + len(self._health.health.notes.others if self._health else self._others)

    def own(self) -> Tally:
        """The counts of this run."""
        if self._health:
            return self._health.health.own()
        self._tally.counts["pages/"] = self._state.attempts.pages()
        self._tally.counts["items/scraped"] = self._state.stats.get("item_scraped_count", 0)
        return self._tally

    def whole(self) -> Tally:
        """The counts of this run, and those of the others as they were at `read_others`."""
        return self._health.health.whole() if self._health else Tally.sum(self.own(), *self._others)

    async def read_others(self) -> None:
        if self._health:
            await self._health.health.notes.read()
        else:
            signs = last_signs(await self._state.journal.read(PREFIX))
            self._others = [sign.tally for sign in signs if sign.run != self._run]

    def _opened(self) -> None:
        self._health = self._crawler.get_extension(HealthExtension)
        if self._health:
            self._run = self._health.health.run_counts.id
        else:
            self._state.attempts.listeners.append(self._count_host)
        self._state.journal.sources.append(self._changed)

    def _count_host(self, attempt: Attempt) -> None:
        if attempt.response is not None:
            kind = "successes" if attempt.response.status < 400 else "http_errors"
        elif attempt.download_failed and not attempt.interrupted:
            kind = "exceptions"
        else:
            return
        self._tally.host(host_of(attempt.request) or "(none)")[kind] += 1

    def _changed(self) -> dict[str, str]:
        reason = self._state.close_reason
        said = {
            "state": self._state.activity,
            "reason": reason,
            "fault": reason and hide_credentials(fault_of(self._crawler, reason)),
            "tally": (Tally() if self._health else self.own()).data(),
        }
        text, now = json.dumps(said), time.time()
        if text == self._said and 0 <= now - self._said_at < SECONDS_BETWEEN_SIGNS:
            return {}
        self._said, self._said_at = text, now
        return {PREFIX + self._run: json.dumps({"version": VERSION, "time": now, **said})}
