"""`scrapy beans failed [SPIDER]`."""

import asyncio
import json
import sys
from argparse import ArgumentParser, Namespace
from datetime import datetime

from scrapy.commands import ScrapyCommand

from scrapy_beans.commands.spiders import add_spider, find_spider, spider_settings
from scrapy_beans.config import Config
from scrapy_beans.errors import BeansError
from scrapy_beans.frontier import build_store
from scrapy_beans.frontier.store import Store
from scrapy_beans.secrets import hide_credentials


class FailedCommand(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] [SPIDER]"

    def short_desc(self) -> str:
        return "List the pages that a crawl gave up, or queue them again"

    def long_desc(self) -> str:
        return f"{self.short_desc()}. Give the same JOBDIR or Redis settings as the crawl had."

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add_spider(parser)
        parser.add_argument("--spider", metavar="NAME", help="the same as SPIDER")
        parser.add_argument(
            "--retry", action="store_true", help="queue them, for the next run or a running Redis crawl"
        )
        parser.add_argument("--json", action="store_true", help="print JSON Lines")

    def run(self, args: list[str], opts: Namespace) -> None:
        assert self.settings is not None
        spider = find_spider(self.settings, opts.name or opts.spider)
        settings = spider_settings(self.settings, spider)
        if not Config.from_settings(settings).is_durable:
            raise BeansError("only a disk or Redis frontier outlives its crawl. Add the crawl's -s JOBDIR=FOLDER.")
        asyncio.run(_visit(build_store(settings, spider), opts))


async def _visit(store: Store, opts: Namespace) -> None:
    try:
        await store.attach()
        if opts.retry:
            count = await store.retry_failures()
            print(f"Queued again: {count}." + (" Run the crawl to fetch them." if count else ""))
        elif not await _list(store, as_json=opts.json):
            print("No page has failed.", file=sys.stderr)
    finally:
        await store.close()


async def _list(store: Store, *, as_json: bool) -> int:
    count = 0
    async for failure in store.failures():
        count += 1
        time = datetime.fromtimestamp(failure.time).astimezone().isoformat(timespec="seconds")
        url, reason = hide_credentials(failure.url), hide_credentials(failure.reason)
        if as_json:
            print(json.dumps({"time": time, "url": url, "reason": reason}))
        else:
            print(time, url, " ".join(reason.split()), sep="  ")
    return count
