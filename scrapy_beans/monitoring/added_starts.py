"""What becomes of the starts that a console adds, whichever worker takes them."""

import json
from collections.abc import Mapping
from typing import NamedTuple, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.runtime.attempts import Attempt
from scrapy_beans.runtime.state import CrawlState

PREFIX = "added_starts/"
_LONGEST_REASON = 300


class StartOutcome(NamedTuple):
    state: str = "queued"
    """Later one of "seen", "read", "skipped" and "failed"."""
    reason: str = ""


def parse_notes(notes: Mapping[str, str]) -> dict[str, StartOutcome]:
    return {name.removeprefix(PREFIX): StartOutcome(*json.loads(text)) for name, text in notes.items()}


class AddedStarts:
    """The extension that notes the outcome of each request with `meta.ADDED`."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self.outcomes: dict[str, StartOutcome] = {}
        """Those of this worker, by `meta.ADDED`."""
        self._unwritten: set[str] = set()
        state = CrawlState.of(crawler)
        state.attempts.listeners.append(self._ended)
        state.journal.sources.append(self._changed)
        crawler.signals.connect(self._dropped, signals.request_dropped)

    def _dropped(self, request: Request) -> None:
        self._note(request, "seen")

    def _ended(self, attempt: Attempt) -> None:
        request = attempt.request
        if meta.ADDED not in request.meta or attempt.interrupted:
            return
        if attempt.reason:
            self._note(request, "failed", attempt.reason[:_LONGEST_REASON])
        elif attempt.ignored:
            self._note(request, "skipped", "robots.txt or a hook keeps the crawl from it")
        elif meta.UNROUTED in request.meta:
            self._note(request, "skipped", "its URL fits no bean")
        else:
            self._note(request, "read")

    def _note(self, request: Request, state: str, reason: str = "") -> None:
        if name := request.meta.get(meta.ADDED):
            self.outcomes[name] = StartOutcome(state, reason)
            self._unwritten.add(name)

    def _changed(self) -> dict[str, str]:
        names, self._unwritten = self._unwritten, set()
        return {PREFIX + name: json.dumps(self.outcomes[name]) for name in names}
