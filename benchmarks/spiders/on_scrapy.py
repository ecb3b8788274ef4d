"""What the contenders that run on Scrapy share."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import HtmlResponse

from benchmarks.spiders import CONCURRENCY, FEED, HOST, Job, Stopwatch

SETTINGS = {
    "LOG_LEVEL": "WARNING",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY,
    # A saved page is still searched for a meta refresh, as by default, but none is followed.
    "METAREFRESH_MAXDELAY": -1,
}


class Handwritten(Spider):
    name = "pages"
    read: Callable[[HtmlResponse], dict[str, Any]]

    def parse(self, response: HtmlResponse) -> Iterator[Any]:
        yield from response.follow_all(css="a.page", callback=self.parse_page)
        yield from response.follow_all(css="a.next")

    def parse_page(self, response: HtmlResponse) -> Iterator[dict[str, Any]]:
        yield {"url": response.url, **self.read(response)}


def run(spider_for: Callable[[str], type[Spider]]) -> None:
    job, stopwatch = Job(*sys.argv[1:]), Stopwatch()
    process = AsyncCrawlerProcess(SETTINGS | {"FEEDS": {FEED: {"format": "jsonl"}}})
    crawler = process.create_crawler(spider_for(job.kind))
    crawler.signals.connect(stopwatch.start, signals.spider_opened)
    process.crawl(crawler, start_urls=[job.start_url], allowed_domains=[HOST])
    process.start()
    stopwatch.stop()


def run_handwritten(**readers: Callable[[HtmlResponse], dict[str, Any]]) -> None:
    run(lambda kind: type("Pages", (Handwritten,), {"read": staticmethod(readers[kind])}))
