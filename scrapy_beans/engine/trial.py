"""Telling `scrapy beans try`, which must leave no trace, from a real crawl."""

from weakref import WeakSet

from scrapy.crawler import Crawler

_trials: WeakSet[Crawler] = WeakSet()


def mark_trial(crawler: Crawler) -> None:
    """To be called before the crawl starts, since add-ons ask."""
    _trials.add(crawler)


def is_trial(crawler: Crawler) -> bool:
    return crawler in _trials
