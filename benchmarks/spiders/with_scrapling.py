"""Scrapling's `Spider`, with its default HTTP session."""

import logging
import sys
from collections.abc import AsyncIterator
from typing import Any

from scrapling.spiders import Response, Spider

from benchmarks.readers.with_scrapling import fields_of
from benchmarks.spiders import CONCURRENCY, FEED, Job, Stopwatch


class Pages(Spider):
    name = "pages"
    concurrent_requests = CONCURRENCY
    logging_level = logging.WARNING

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.start_urls = [job.start_url]
        self.read = fields_of if job.kind == "real" else lambda page: {"heading": page.css("h1::text").get()}

    async def parse(self, response: Response) -> AsyncIterator[Any]:
        for href in response.css("a.page::attr(href)").getall():
            yield response.follow(href, callback=self.parse_page)
        if href := response.css("a.next::attr(href)").get():
            yield response.follow(href, callback=self.parse)

    async def parse_page(self, response: Response) -> AsyncIterator[dict[str, Any]]:
        yield {"url": response.url, **self.read(response)}


if __name__ == "__main__":
    logging.getLogger("scrapling").setLevel(logging.WARNING)
    spider, stopwatch = Pages(Job(*sys.argv[1:])), Stopwatch()
    stopwatch.start()
    spider.start().items.to_jsonl(FEED)
    stopwatch.stop()
