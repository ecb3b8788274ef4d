"""Counting and logging the starts that cannot be requested."""

import logging

from scrapy import Spider

from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

SHOWN_IN_FULL = 100


class BadStarts:
    def __init__(self, spider: Spider | None = None) -> None:
        self.count = 0
        self._spider = spider

    def report(self, message: str) -> None:
        self.count += 1
        if self._spider:
            CrawlState.of(self._spider.crawler).bad_starts += 1
            self._spider.crawler.stats.inc_value("beans/starts/bad")
        if self.count < SHOWN_IN_FULL:
            self._log(message)
        elif str(self.count).rstrip("0") == "1":
            self._log(f"{message} ({self.count:,} bad starts so far. Further ones are shown only now and then.)")

    def summarise(self) -> None:
        if self.count > SHOWN_IN_FULL:
            self._log(f"{self.count:,} starts were bad in all.")

    def _log(self, message: str) -> None:
        logger.error("%s", message, extra={"spider": self._spider} if self._spider else None)
