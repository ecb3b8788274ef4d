"""This run's stats, whatever `STATS_CLASS` does with them."""

from functools import wraps
from typing import Any

from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector, StatsCollector


class QuickStatsCollector(MemoryStatsCollector):
    """Scrapy's intercepts every attribute, only to warn of the deprecated `spider` argument."""

    __getattribute__ = object.__getattribute__


def watch_stats(crawler: Crawler) -> dict[str, Any]:
    """The values that this process has set or counted, kept up to date. Call it once for a crawler.

    A collector may keep nothing, add up several workers, or clear itself at the end. Yet Scrapy reports some
    events, such as a failed upload of a feed, only as a stat. So what is written to such a collector is copied.
    """
    if type(crawler.stats) in (QuickStatsCollector, MemoryStatsCollector, StatsCollector):
        return crawler.stats.get_stats()
    return _StatsCopy(crawler.stats)


class _StatsCopy(dict[str, Any]):
    """Wraps the collector's methods, and keeps a copy of what they write.

    The copy also answers `get_value` for times and text. scrapy-redis's collector can read back only integers, so
    Scrapy's own `LogStats` would raise as it reads `start_time`.
    """

    def __init__(self, stats: StatsCollector) -> None:
        read, write, increase = stats.get_value, stats.set_value, stats.inc_value

        @wraps(read)
        def get_value(key: str, default: Any = None, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(self.get(key, 0), int):
                return self.get(key, default)
            return read(key, default, *args, **kwargs)

        @wraps(write)
        def set_value(key: str, value: Any, *args: Any, **kwargs: Any) -> None:
            self[key] = value
            try:
                write(key, value, *args, **kwargs)
            except Exception:
                # Redis cannot hold None, which is what Scrapy sets as the rates of a very short crawl.
                if value is not None:
                    raise

        @wraps(increase)
        def inc_value(key: str, count: int = 1, start: int = 0, *args: Any, **kwargs: Any) -> None:
            total = self.get(key, start) + count
            # The collector may call its own `set_value` with the start.
            increase(key, count, start, *args, **kwargs)
            self[key] = total

        for name, method in (("get_value", get_value), ("set_value", set_value), ("inc_value", inc_value)):
            setattr(stats, name, method)
            # Scrapy's collectors remember each method that has been looked up.
            vars(stats).pop(f"_cached_{name}", None)
