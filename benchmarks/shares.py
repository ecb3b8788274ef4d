"""Where the CPU of a crawl goes, by sampling its stack: `python -m benchmarks.shares [FOLDER]`."""

import signal
import statistics
import sys
import time
from collections import Counter
from types import FrameType
from typing import Any, ClassVar

from scrapy import signals

from benchmarks import contest, race, rig
from benchmarks.spiders import HOST, on_scrapy, with_beans

# A sample belongs to the innermost frame that is one of these, with all that it calls: the scheduler pays for Scrapy's
# fingerprints, and each part for the delivery of the signals that it hears.
PARTS = {
    "scrapy_beans.scheduling": "Scheduler",
    "scrapy_beans.runtime.limiter": "Scheduler",
    "scrapy_beans.runtime.engine": "Scheduler",
    "scrapy_beans.routing": "Routing",
    "scrapy_beans.runtime.registry": "Routing",
    "scrapy_beans.crawling.registry": "Routing",
    "scrapy_beans.monitoring": "Health counts",
    "scrapy_beans.runtime.attempts": "Health counts",
    "scrapy_beans.runtime.failures": "Health counts",
    "scrapy_beans.extraction": "Reading pages, Lexbor included",
    "scrapy_beans.feeds": "Writing the feed",
    "scrapy_beans.pipelines": "Writing the feed",
}
RECEIVERS = "scrapy_beans.runtime.receivers"
BUDGETED = ("Scheduler", "Routing", "Health counts")
REST_OF_OURS, OTHERS = "The rest of scrapy-beans", "Scrapy, Twisted and asyncio"


def part_of(frame: FrameType | None) -> str:
    found = OTHERS
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module in ("scrapy.utils.signal", RECEIVERS):
            module = getattr(frame.f_locals.get("receiver"), "__module__", "")
        if part := next((part for prefix, part in PARTS.items() if module.startswith(prefix)), None):
            return part
        if module.startswith("scrapy_beans"):
            found = REST_OF_OURS
        frame = frame.f_back
    return found


class Sampled(with_beans.RealPages):
    spent: ClassVar[Counter[str]] = Counter()

    @classmethod
    def from_crawler(cls, crawler: Any, site: str) -> "Sampled":
        spider = super().from_crawler(crawler, start_urls=[f"{site}/list/0"], allowed_domains=[HOST])
        crawler.signals.connect(spider._begin, signals.spider_opened)
        return spider

    def _begin(self) -> None:
        self._last = time.process_time()
        signal.signal(signal.SIGPROF, self._sample)
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)

    def _sample(self, _: int, frame: FrameType | None) -> None:
        self.spent[part_of(frame)] += time.process_time() - self._last
        self._last = time.process_time()

    def closed(self, reason: str) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _sampled_crawl(url: str, pages: int) -> dict[str, float]:
    with rig.scratch_feed() as (_, feeds):
        figures = rig.crawl_here(Sampled, url, on_scrapy.SETTINGS | {"FEEDS": feeds})
    assert figures.items == pages
    return {part: seconds / Sampled.spent.total() for part, seconds in Sampled.spent.items()}


def measure(site: race.Site, rounds: int = 3) -> list[dict[str, float]]:
    with site.served() as url:
        return [rig.start(_sampled_crawl, url, site.count).result() for _ in range(rounds)]


def main(folder: str | None = None) -> None:
    [site] = race.sites(folder, "real")
    print(f"\nA crawl of {site.label}.")
    runs = measure(site)
    parts = {part: [part] for part in (*PARTS.values(), REST_OF_OURS, OTHERS)}
    parts["**Scheduler, routing and health counts**"] = list(BUDGETED)
    rows = (
        [name, f"{statistics.median(sum(run.get(part, 0) for part in summed) for run in runs):.1%}"]
        for name, summed in parts.items()
    )
    contest.table(["Part", "Share of the CPU"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:2])
