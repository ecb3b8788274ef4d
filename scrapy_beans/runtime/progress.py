"""How far a running crawl has come, for whatever shows it."""

import time
from collections import deque
from collections.abc import Sized
from dataclasses import dataclass

from scrapy.crawler import Crawler

from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.state import CrawlState

RATE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Progress:
    """`lanes` and `queued` are None if the scheduler does not tell. `errors` counts log records."""

    seconds: float = 0
    pages: int = 0
    items: int = 0
    pages_per_second: float = 0
    lanes: int | None = None
    queued: int | None = None
    errors: int = 0
    failed_pages: int = 0
    is_closing: bool = False


class ProgressMeter:
    """Make it once the spider is open, and read it in the crawl's own thread."""

    def __init__(self, crawler: Crawler) -> None:
        self._stats = CrawlState.of(crawler).stats
        self._attempts = CrawlState.of(crawler).attempts
        self._engine = EngineAdapter(crawler)
        self._scheduler = self._engine.scheduler
        self._began = time.monotonic()
        self._readings = deque([(self._began, self._attempts.pages())])

    def read(self) -> Progress:
        self._attempts.settle()
        now, pages = time.monotonic(), self._attempts.pages()
        lanes = getattr(getattr(self._scheduler, "state", None), "lanes", None)
        return Progress(
            seconds=now - self._began,
            pages=pages,
            items=self._count("item_scraped_count"),
            pages_per_second=self._rate(now, pages),
            lanes=lanes if isinstance(lanes, int) else None,
            queued=len(self._scheduler) if isinstance(self._scheduler, Sized) else None,
            errors=self._count("log_count/ERROR") + self._count("log_count/CRITICAL"),
            failed_pages=self._attempts.failed,
            is_closing=self._engine.closing,
        )

    def _rate(self, now: float, pages: int) -> float:
        self._readings.append((now, pages))
        while self._readings[1][0] <= now - RATE_SECONDS:
            self._readings.popleft()
        then, earlier = self._readings[0]
        return max(0, pages - earlier) / (now - then) if now > then else 0

    def _count(self, name: str) -> int:
        return int(self._stats.get(name, 0))
