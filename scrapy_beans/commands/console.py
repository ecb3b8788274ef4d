"""`scrapy beans console [SPIDER]`."""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any, ClassVar

from scrapy.commands import ScrapyCommand
from scrapy.utils.log import configure_logging

from scrapy_beans.commands.spiders import add_spider, add_spider_arguments, find_spider, read_pairs
from scrapy_beans.extras import needing


class ConsoleCommand(ScrapyCommand):
    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_LEVEL": "WARNING"}

    def syntax(self) -> str:
        return "[options] [SPIDER]"

    def short_desc(self) -> str:
        return "Serve the web console for a disk or Redis crawl"

    def long_desc(self) -> str:
        return f"{self.short_desc()}, running or not. Give the same JOBDIR or Redis settings as the crawl has."

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add_spider(parser)
        add_spider_arguments(parser)

    def run(self, args: list[str], opts: Namespace) -> None:
        with needing("console", "The console"):
            from scrapy_beans.console.alone import serve_stored

        assert self.settings is not None
        arguments = read_pairs("-a", opts.arguments)
        # A LOG_FILE is the crawl's, which may be writing to it.
        self.settings.set("LOG_FILE", None, "cmdline")
        configure_logging(self.settings)
        with suppress(KeyboardInterrupt):
            asyncio.run(serve_stored(find_spider(self.settings, opts.name), self.settings, arguments))
