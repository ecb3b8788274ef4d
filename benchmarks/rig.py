"""What the crawl benchmarks share: a site and a crawl, each in a process of its own."""

import asyncio
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from aiohttp import web
from scrapy import Spider, signals
from scrapy.crawler import AsyncCrawlerProcess

os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""

SPAWN = multiprocessing.get_context("spawn")
QUIET = {"LOG_LEVEL": "WARNING", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]


@dataclass
class Figures:
    """Seconds count from the spider's opening, so imports are left out."""

    items: int = 0
    first_item: float = 0
    seconds: float = 0
    cpu: float = 0
    peak_mb: float = 0


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@contextmanager
def site(handler: Handler) -> Iterator[str]:
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=_serve, args=(handler, theirs))
    process.start()
    try:
        yield f"http://127.0.0.1:{ours.recv()}"
    finally:
        process.kill()
        process.join()


def start(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Call the function in a fresh process."""
    pool = ProcessPoolExecutor(1, SPAWN)
    result = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return result


def crawl(spider: type[Spider], url: str, **settings: Any) -> Future[Figures]:
    """The spider finds the site's URL in `self.site`."""
    return start(crawl_here, spider, url, settings)


@contextmanager
def scratch_feed() -> Iterator[tuple[Path, dict[Path, Any]]]:
    """A JSON Lines file that is deleted afterwards, and the `FEEDS` that writes it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "items.jsonl")
        yield path, {path: {"format": "jsonl"}}


def _serve(handler: Handler, port: Connection) -> None:
    async def serve() -> None:
        server = await asyncio.get_running_loop().create_server(web.Server(handler), "127.0.0.1", 0)
        port.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())


def crawl_here(spider: type[Spider], url: str, settings: dict[str, Any]) -> Figures:
    figures, began = Figures(), []

    def opened() -> None:
        began.extend([time.monotonic(), time.process_time()])

    def scraped() -> None:
        figures.items += 1
        figures.first_item = figures.first_item or time.monotonic() - began[0]

    process = AsyncCrawlerProcess(QUIET | settings)
    crawler = process.create_crawler(spider)
    crawler.signals.connect(opened, signals.spider_opened)
    crawler.signals.connect(scraped, signals.item_scraped)
    process.crawl(crawler, site=url)
    process.start()
    figures.seconds, figures.cpu = time.monotonic() - began[0], time.process_time() - began[1]
    figures.peak_mb = peak_mb()
    return figures
