"""What the store did, as stats, signals and log lines."""

import logging

from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler

from scrapy_beans import signals
from scrapy_beans.frontier.store import SET_ASIDE_AT, StoreReply
from scrapy_beans.runtime.account import Account
from scrapy_beans.runtime.outputs import Opening

logger = logging.getLogger(__name__)

_OPENINGS = {
    Opening.RESUMED: "Going on with an unfinished crawl. Starts that it has already seen are skipped.",
    Opening.LATE: "This worker came late: the others have just finished the crawl. To begin another, run it again "
    "once BEANS_LEASE_SECONDS have passed.",
}


def announce_opening(crawler: Crawler, opening: Opening) -> None:
    crawler.stats.set_value("beans/frontier/opening", opening.name.lower())
    if opening in _OPENINGS:
        level = logging.WARNING if opening is Opening.LATE else logging.INFO
        logger.log(level, _OPENINGS[opening], extra={"spider": crawler.spider})


def announce_reply(crawler: Crawler, reply: StoreReply) -> None:
    send, spider = crawler.signals.send_catch_log, crawler.spider
    Account.of(crawler).set_failed(reply.failed)
    for name, amount in (
        ("beans/lanes/opened", reply.opened),
        ("beans/lanes/closed", len(reply.closed)),
        ("beans/revisit/skipped", reply.skipped),
        ("dupefilter/filtered", len(reply.duplicates)),
        ("scheduler/enqueued", -len(reply.duplicates) - reply.skipped),
    ):
        if amount:
            crawler.stats.inc_value(name, amount)
    for entry in reply.duplicates:
        send(scrapy_signals.request_dropped, request=entry.request, spider=spider)
    for url in reply.closed:
        send(signals.lane_closed, url=url, spider=spider)
    for url in reply.set_aside:
        logger.error(
            "%s is set aside: %d workers died while they held it.", url, SET_ASIDE_AT, extra={"spider": spider}
        )
    if reply.hosts:
        send(signals.hosts_learned, hosts=reply.hosts)
