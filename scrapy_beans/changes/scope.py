"""Which earlier crawls a crawl is compared with, and how its workers and resumed runs know that they are one."""

import asyncio
import json
import re
import time
from collections.abc import Collection
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from scrapy.crawler import Crawler

from scrapy_beans.changes.record import ChangeRecord
from scrapy_beans.config import Config
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.starts.sources import start_entries

ITEMS = "items/"
"""How the name of each scope's table begins."""
SECONDS_FOR_FIRST_WORKER = 5
_NOTE = "changes/crawl/"


class Scope(NamedTuple):
    table: str
    crawl: int
    is_whole: bool
    """Whether changes have been tracked in this table since the crawl began."""


async def join_crawl(crawler: Crawler, record: ChangeRecord) -> Scope:
    """The worker that begins a crawl numbers it, and leaves a note in the frontier for all that come later."""
    state, table = CrawlState.of(crawler), ITEMS + _digest(crawler)
    is_resumed = state.opening is Opening.RESUMED
    if is_resumed:
        patience = SECONDS_FOR_FIRST_WORKER if Config.from_settings(crawler.settings).is_shared else 0
        deadline = time.monotonic() + patience
        while not (notes := await state.journal.read(_NOTE)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if notes:
            first = min((Scope(*json.loads(note)) for note in notes.values()), key=lambda scope: scope.crawl)
            return first._replace(is_whole=first.is_whole and first.table == table)
    # The clock may have been set back, or be another machine's.
    latest = int((await record.read("crawls", ["latest"])).get("latest", 0))
    # Another scheduler does not say whether it resumes its JOBDIR.
    is_whole = not is_resumed and not (state.opening is None and crawler.settings["JOBDIR"])
    scope = Scope(table, max(time.time_ns() // 1000, latest + 1), is_whole)
    await record.put("crawls", {"latest": str(scope.crawl)})
    unwritten = [{f"{_NOTE}{scope.crawl}": json.dumps(scope)}]
    state.journal.sources.append(lambda: unwritten.pop() if unwritten else {})
    state.journal.write_soon()
    return scope


def _digest(crawler: Crawler) -> str:
    """Of the arguments, `DEPTH_LIMIT` and the starts that are known before the crawl. Their order does not matter."""
    spider = crawler.spider
    given, sitemaps = (spider.given_arguments, spider.checked_sitemaps) if has_beans(spider) else ({}, [])
    # Scrapyd passes each run's id as `_job`, and an object's text may hold its address.
    arguments = {name: value for name, value in given.items() if isinstance(value, str | int) and name[0] != "_"}
    urls = getattr(spider, "start_urls", None)
    # Reading an iterator would use it up.
    listed = start_entries(spider) if spider and isinstance(urls, Collection) else ()
    starts = sum({_number(json.dumps(start, default=_describe).encode()) for start in (*listed, *sitemaps)})
    path = getattr(spider, "start_file", None)
    if isinstance(path, str | Path) and Path(path).expanduser().is_file():
        arguments.pop("start_file", None)
        with Path(path).expanduser().open("rb") as file:
            starts += sum(_number(start) for line in file if (start := line.strip()))
    scope = [sorted(arguments.items()), crawler.settings.getint("DEPTH_LIMIT"), starts]
    return f"{_number(json.dumps(scope).encode()):016x}"


def _describe(value: object) -> object:
    """A part of a start that JSON cannot hold. An object's text may have its address, which no later run has."""
    return getattr(value, "url", None) or re.sub(r" at 0x\w+", "", str(value))


def _number(text: bytes) -> int:
    return int.from_bytes(blake2b(text, digest_size=8).digest())
