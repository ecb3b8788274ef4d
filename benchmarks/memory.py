"""The resident memory of one long crawl of the shop, as it goes."""

import statistics
from functools import partial
from typing import Any, ClassVar

import psutil
from scrapy import signals

from benchmarks import contest, rig
from benchmarks.shop import site, with_beans

READINGS, SHOWN = 40, 4


class Watched(with_beans.Shop):
    readings: ClassVar[dict[int, int]] = {}
    _items = 0

    @classmethod
    def from_crawler(cls, crawler: Any, **arguments: Any) -> "Watched":
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider._scraped, signals.item_scraped)
        return spider

    def _scraped(self) -> None:
        self._items += 1
        if self._items % self.settings.getint("READ_MEMORY_EVERY") == 0:
            self.readings[self._items] = psutil.Process().memory_info().rss


def _watched_crawl(url: str, pages: int) -> dict[int, int]:
    with rig.scratch_feed() as (_, feeds):
        figures = rig.crawl_here(Watched, url, {"FEEDS": feeds, "READ_MEMORY_EVERY": pages // READINGS})
    assert figures.items >= pages
    return Watched.readings


def measure(pages: int) -> dict[int, int]:
    with rig.site(partial(site.answer, pages // site.page_count(1) + 1)) as url:
        return rig.start(_watched_crawl, url, pages).result()


def main(pages: int = 200_000) -> None:
    readings = list(measure(pages).items())
    # Twisted keeps each download's cancelled timers for DOWNLOAD_TIMEOUT, so the first three minutes always grow.
    settled = readings[READINGS // 2 - 1 :]
    slope = statistics.linear_regression(*zip(*settled, strict=True)).slope
    shown = [readings[0], *readings[READINGS // SHOWN - 1 :: READINGS // SHOWN]]
    row = ["Resident memory", *(f"{size / 2**20:.0f} MB" for _, size in shown), f"{slope:.0f} bytes"]
    contest.table(["Pages", *(f"{count:,}" for count, _ in shown), "Growth for each page, second half"], [row])
