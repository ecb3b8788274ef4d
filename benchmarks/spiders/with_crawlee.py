"""Crawlee's `ParselCrawler`. Its queue is in memory, as the others' are, and not in its default files.

Crawlee downloads the public suffix list only for the `same-domain` strategy, which is not used here.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext
from crawlee.storage_clients import MemoryStorageClient

from benchmarks.readers.with_parsel import fields
from benchmarks.spiders import CONCURRENCY, FEED, Job, Stopwatch


async def crawl(job: Job) -> None:
    logging.basicConfig(level=logging.WARNING)
    read = fields if job.kind == "real" else lambda page: {"heading": page.css("h1::text").get()}
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(CONCURRENCY, CONCURRENCY, desired_concurrency=CONCURRENCY),
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def index(context: ParselCrawlingContext) -> None:
        await context.enqueue_links(selector="a.page", label="page")
        await context.enqueue_links(selector="a.next")

    @crawler.router.handler("page")
    async def page(context: ParselCrawlingContext) -> None:
        await context.push_data({"url": context.request.url, **read(context.selector)})

    stopwatch = Stopwatch()
    stopwatch.start()
    await crawler.run([job.start_url])
    dataset = await crawler.get_dataset()
    Path(FEED).write_text("".join([json.dumps(item) + "\n" async for item in dataset.iterate_items()]))
    stopwatch.stop()


if __name__ == "__main__":
    asyncio.run(crawl(Job(*sys.argv[1:])))
