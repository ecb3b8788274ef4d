"""`scrapy beans run SPIDER`."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext

from scrapy import Spider
from scrapy.commands import BaseRunSpiderCommand
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from scrapy_beans.addon import Addon
from scrapy_beans.commands.exit_status import ExitStatus
from scrapy_beans.commands.spiders import find_spider, spider_settings
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import SettingsError

_TERMINAL_FEEDS = ("stdout:", "/dev/stdout", "/dev/stderr", "/dev/tty")


class RunCommand(BaseRunSpiderCommand):
    def syntax(self) -> str:
        return "[options] SPIDER"

    def short_desc(self) -> str:
        return "Crawl, with live progress and an exit status that says how it went"

    def long_desc(self) -> str:
        return (
            'Crawl as "scrapy crawl" does, with live progress on a terminal. The exit status is 3 if the crawl is '
            "judged broken, 1 if it could not start or ended in a fault, 130 after Ctrl-C, 143 after SIGTERM, "
            "and otherwise 0."
        )

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("name", metavar="SPIDER", help="the spider's name, or a rule file")
        parser.add_argument(
            "--accept", action="store_true", help="the site's change was meant: make this run the baseline"
        )
        parser.add_argument(
            "--offline", action="store_true", help="make no request: read the pages that BEANS_REVALIDATE has kept"
        )
        parser.add_argument("--for-console", action="store_true", help=SUPPRESS)

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        if opts.accept:
            self.settings.set("BEANS_ACCEPT", True, priority="cmdline")
        if opts.offline:
            self.settings.set("BEANS_OFFLINE", True, priority="cmdline")
        # Scrapy imports the spiders next, where a bad declaration would be a traceback.
        self._spider = find_spider(self.settings, opts.name, opts.spargs)
        settings = spider_settings(self.settings, self._spider)
        if opts.for_console and not _has_addon(self._spider, settings):
            raise SettingsError(
                f"To run from the console, {self._spider.name!r} needs the add-on. "
                'Set ADDONS = {"scrapy_beans.Addon": 0}.'
            )
        if settings.getbool("BEANS_OFFLINE") and not _has_addon(self._spider, settings):
            raise SettingsError(
                f"An offline run needs the add-on, without which {self._spider.name!r} would send its requests. "
                'Set ADDONS = {"scrapy_beans.Addon": 0}.'
            )
        self._is_live = not opts.pdb and _has_terminal(settings)
        if (self._is_live or opts.for_console) and not settings["LOG_FILE"]:
            self.settings.set("LOG_LEVEL", "INFO", priority="command")

    def run(self, args: list[str], opts: Namespace) -> None:
        if opts.for_console:
            from scrapy_beans.console.runs.child import ChildCrawl

            with ChildCrawl() as child:
                self._crawl(child.adopt(self._spider), opts)
        else:
            self._crawl(self._spider, opts)

    def _crawl(self, spider: type[Spider], opts: Namespace) -> None:
        assert self.crawler_process is not None
        crawler = self.crawler_process.create_crawler(spider)
        ending = ExitStatus(crawler)
        with self._display(crawler):
            ending.watch(self.crawler_process.crawl(crawler, **opts.spargs))
            self.crawler_process.start()
        self.exitcode = ending.status()

    def _display(self, crawler: Crawler) -> AbstractContextManager[None]:
        if not self._is_live:
            return nullcontext()
        from scrapy_beans.commands.progress import ProgressLine

        return ProgressLine(crawler).shown()


def _has_addon(spider: type[Spider], settings: Settings) -> bool:
    """A `BeanSpider` turns it on for itself, unless the project has turned it off."""
    orders = [order for addon, order in settings.getdict("ADDONS").items() if load_object(addon) is Addon]
    return None not in orders if orders else issubclass(spider, BeanSpider)


def _has_terminal(settings: Settings) -> bool:
    """Whether there is a terminal, and neither a feed nor the far end of a pipe will write to it."""
    if any(str(uri).removeprefix("file://").startswith(_TERMINAL_FEEDS) for uri in settings.getdict("FEEDS")):
        return False
    return sys.stdout.isatty() and sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
