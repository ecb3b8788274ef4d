"""Starts that are bad, or that fit no bean."""

from collections.abc import Iterator
from itertools import chain, islice

from scrapy import Request

from scrapy_beans.commands.checking.finding import CheckResult
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.starts import entry_requests
from scrapy_beans.starts.sources import start_entries

# A range may stand for more URLs than anyone would wait for.
MOST_STARTS = 100_000
MOST_SHOWN = 10


def check_starts(spider: BeanSpider) -> Iterator[CheckResult]:
    is_own = type(spider).start is not BeanSpider.start
    if is_own or isinstance(spider.start_urls, Iterator):
        yield CheckResult("note", "the starts that the spider's own code makes are not checked.")
    elif not spider.start_urls and not spider._start_files:
        yield CheckResult("note", "the spider has no start_urls or start_file. Pass what it needs with -a.")
    bad: list[str] = []
    requests = _requests(spider, bad)
    unrouted = (each.url for each in islice(requests, MOST_STARTS) if not spider.catalog.routes_of(each))
    if first := next(unrouted, None):
        others = sum(1 for _ in unrouted)
        nearest = spider.catalog.router.nearest(first)
        yield CheckResult(
            "note",
            f"no bean fits the start {first}{f' or {others:,} more' if others else ''}, unless it redirects."
            + (f' The nearest route is "{nearest.source}".' if nearest else ""),
        )
    if next(requests, None):
        yield CheckResult("note", f"only the first {MOST_STARTS:,} starts were checked.")
    yield from (CheckResult("error", message) for message in bad[:MOST_SHOWN])
    if len(bad) > MOST_SHOWN:
        yield CheckResult("error", f"{len(bad):,} starts are bad in all. `scrapy beans starts FILE` shows more.")


def _requests(spider: BeanSpider, bad: list[str]) -> Iterator[Request]:
    entries = () if isinstance(spider.start_urls, Iterator) else start_entries(spider)
    return chain(
        chain.from_iterable(map(entry_requests, entries)), *(file.requests(bad.append) for file in spider._start_files)
    )
