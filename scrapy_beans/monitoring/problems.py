"""Counting and logging what went wrong on pages."""

import logging
from collections import Counter
from typing import Self

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.extraction import Outcome
from scrapy_beans.routing import UrlTemplate
from scrapy_beans.runtime.log_throttle import LogThrottle
from scrapy_beans.runtime.masking import without_secrets_of
from scrapy_beans.runtime.registry import registry_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

SHOWN_IN_FULL = 3
PAGES_WITHOUT_AN_ITEM = 1000


class ProblemLog:
    """Logs the first few faults of each kind, then one at each power of ten, then the total."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        log = cls(crawler)
        crawler.signals.connect(log._page_read, signals.page_read)
        crawler.signals.connect(log._page_unrouted, signals.page_unrouted)
        crawler.signals.connect(log._hook_failed, signals.hook_failed)
        crawler.signals.connect(log._summarise, scrapy_signals.spider_closed)
        return log

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._throttle = LogThrottle(SHOWN_IN_FULL)
        self._items = 0
        self._since_an_item: Counter[type[Bean]] = Counter()
        self._warn_at = PAGES_WITHOUT_AN_ITEM

    def _page_read(self, bean: type[Bean], outcome: Outcome, response: Response) -> None:
        stats = self._crawler.stats
        if not outcome.declined_by:
            self._watch_for_items(bean, outcome, response)
        if outcome.discarded:
            stats.inc_value(f"beans/discarded/{bean.__name__}", outcome.discarded)
        for problem in outcome.problems:
            place = f"{problem.bean}.{problem.field}" if problem.field else problem.bean
            self._log(f"{place} {'was missing' if problem.missing else 'failed'}", problem.message, response.request)

    def _watch_for_items(self, bean: type[Bean], outcome: Outcome, response: Response) -> None:
        """Warn of a crawl that goes on and on with nothing to show, as in a calendar that has no last month."""
        items = CrawlState.of(self._crawler).stats.get("item_scraped_count", 0)
        if items != self._items or (outcome.beans and options_of(bean).emit):
            self._items, self._warn_at = items, PAGES_WITHOUT_AN_ITEM
            self._since_an_item.clear()
            return
        self._since_an_item[bean] += 1
        if (pages := self._since_an_item[bean]) == self._warn_at:
            self._warn_at *= 10
            routes = registry.routes(response.url) if (registry := registry_of(self._crawler)) else ()
            templates = (each.template.source for each in routes if each.bean is bean and each.template)
            pattern = next(templates, response.url)
            message = (
                f"{bean.__name__} has read {pages:,} pages in a row with no item, at URLs like {pattern!r}, most "
                f"recently {response.url}. If they have no end, narrow the template or the link, or set DEPTH_LIMIT."
            )
            logger.warning("%s", hide_credentials(message), extra={"spider": self._crawler.spider})

    def _page_unrouted(self, response: Response, nearest: UrlTemplate | None) -> None:
        self._crawler.stats.inc_value("beans/responses/unrouted")
        hint = f" The nearest template is {nearest.source!r}." if nearest else ""
        self._log(
            "A response fitted no bean", f"No bean fits {response.url}, so it was not read.{hint}", response.request
        )

    def _hook_failed(self, bean: type[Bean], hook: str, request: Request, error: Exception) -> None:
        place = f"{bean.__name__}.{hook}"
        self._crawler.stats.inc_value(f"beans/hooks/{place}/failed")
        self._log(f"{place} raised", f"{place} raised {error!r} at {request.url}", request, error)

    def _log(self, kind: str, message: str, request: Request | None, error: Exception | None = None) -> None:
        if not self._throttle.allows(kind):
            return
        count = self._throttle.counts[kind]
        if count == SHOWN_IN_FULL:
            message += " (Further ones are counted, and shown only now and then.)"
        elif count > SHOWN_IN_FULL:
            message += f" ({count:,} times so far.)"
        message = without_secrets_of(request, message)
        level = logging.ERROR if error else logging.WARNING
        logger.log(level, "%s", hide_credentials(message), exc_info=error, extra={"spider": self._crawler.spider})

    def _summarise(self) -> None:
        for kind, count in self._throttle.totals():
            logger.warning("%s %s times in all.", kind, f"{count:,}", extra={"spider": self._crawler.spider})
