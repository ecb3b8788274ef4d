"""`scrapy beans console [SPIDER]`."""

import asyncio
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Coroutine
from functools import partial
from typing import Any

from scrapy.commands import ScrapyCommand
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import SETTINGS_PRIORITIES
from scrapy.utils.project import inside_project

from scrapy_beans.commands.spiders import (
    WITHOUT_PROJECT,
    add_spider,
    add_spider_arguments,
    find_spider,
    read_pairs,
    spider_loader,
)
from scrapy_beans.extras import needing

_OWN_SETTINGS = {
    # A LOG_FILE is the crawl's, which may be writing to it.
    "LOG_FILE": None,
    # A cache would answer with the pages of another day.
    "HTTPCACHE_ENABLED": False,
    "TWISTED_REACTOR_ENABLED": True,
}


class ConsoleCommand(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] [SPIDER]"

    def short_desc(self) -> str:
        return "Build, run and watch a crawl in the browser"

    def long_desc(self) -> str:
        return (
            "Serve the web console, in which you can draft a crawl from a URL, try it, run it and download its items. "
            "To see a disk or Redis crawl that was started elsewhere, give the JOBDIR or Redis settings that it has."
        )

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add_spider(parser)
        add_spider_arguments(parser)

    def run(self, args: list[str], opts: Namespace) -> None:
        with needing("console", "The console"):
            from scrapy_beans.console.alone import serve
            from scrapy_beans.console.workspace import Invocation

        settings = self.settings
        assert settings is not None
        arguments = read_pairs("-a", opts.arguments)
        settings.setdict(_OWN_SETTINGS, "cmdline")
        settings.set("LOG_LEVEL", "WARNING", SETTINGS_PRIORITIES["cmdline"] - 1)
        draft_settings = settings.copy()
        if not inside_project():
            draft_settings.setdict(WITHOUT_PROJECT, "command")
        process = AsyncCrawlerProcess(settings)
        spiders = sorted(spider_loader(settings).list())
        find = partial(find_spider, settings)
        invocation = Invocation(settings, draft_settings, arguments, _run_options(opts), spiders, find)
        _run_until_interrupted(process, serve(invocation, opts.name or (spiders[0] if len(spiders) == 1 else None)))


def _run_options(opts: Namespace) -> list[str]:
    """A crawl gets a console of its own, whose token no command line shows."""
    options = [f"-s{pair}" for pair in opts.set if not pair.startswith("BEANS_CONSOLE_")]
    options += [f"-a{pair}" for pair in opts.arguments]
    given = {"--loglevel": opts.loglevel, "--logfile": opts.logfile}
    return options + [f"{flag}={value}" for flag, value in given.items() if value]


def _run_until_interrupted(process: AsyncCrawlerProcess, job: Coroutine[Any, Any, None]) -> None:
    """Each Ctrl-C or SIGTERM cancels what `job` is waiting for."""
    from twisted.internet import reactor

    loop = asyncio.get_event_loop()
    task = loop.create_task(job)
    task.add_done_callback(lambda _: reactor.stop())  # type: ignore[misc]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
    process.start(stop_after_crawl=False, install_signal_handlers=False)
    if not task.cancelled():
        task.result()
