"""Telling a real crawl from a trial, which must leave no trace: `scrapy beans try`, or a command such as `fetch`."""

import inspect
import traceback
from argparse import Namespace
from typing import Any
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, Settings
from scrapy.utils.conf import feed_process_params_from_cli

ABOVE_COMMAND_LINE = SETTINGS_PRIORITIES["cmdline"] + 1
BELOW_COMMAND_LINE = SETTINGS_PRIORITIES["cmdline"] - 1
NO_FRONTIER: dict[str, Any] = {
    "BEANS_FRONTIER": "memory",
    "BEANS_LOOP": False,
    "BEANS_WAIT_FOR_STARTS": False,
    "JOBDIR": None,
    "SCHEDULER": "scrapy_beans.scheduling.scheduler.Scheduler",
}
NO_OUTPUTS: dict[str, Any] = {"BEANS_SINKS": None, "FEEDS": {}, "FEED_URI": None}
_NO_DUPLICATE_FILTER = {
    "DUPEFILTER_CLASS": "scrapy.dupefilters.BaseDupeFilter",
    "SCHEDULER": "scrapy.core.scheduler.Scheduler",
}
_COMMANDS = "scrapy.commands."

_marked: WeakKeyDictionary[Crawler, str] = WeakKeyDictionary()


def mark_trial(crawler: Crawler, command: str = "try") -> None:
    """To be called before the crawl starts, since add-ons ask."""
    _marked[crawler] = command


def is_trial(crawler: Crawler) -> bool:
    return trial_command(crawler) is not None


def trial_command(crawler: Crawler) -> str | None:
    """One of "try", "shell", "fetch" (also for `view`), "parse", "check" and "bench", or None in a real crawl."""
    if crawler in _marked:
        return _marked[crawler]
    # Scrapy does not tell a crawler its command, but these give the spider a `start` of their own.
    module = getattr(getattr(crawler.spidercls, "start", None), "__module__", None) or ""
    return module.removeprefix(_COMMANDS) if module.startswith(_COMMANDS) else None


def is_shell_starting() -> bool:
    """Whether the caller runs as `scrapy shell` sets up its crawler, and not from its prompt.

    Only the call stack tells: the shell marks no crawler, and a project can override each setting that it makes.
    """
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)}
    return "scrapy.commands.shell" in modules and "scrapy.shell" not in modules


def isolate(crawler: Crawler) -> None:
    """Keep a command from the stored frontier, and from every output that its command line does not name."""
    settings, command = crawler.settings, trial_command(crawler)
    if settings["JOBDIR"] and crawler.spider:
        # The spider may count on the `state` that it has with a JOBDIR.
        vars(crawler.spider).setdefault("state", {})
    if command == "parse":
        _keep_named_feeds(settings, inspect.getclosurevars(crawler.spidercls.start).nonlocals["opts"])
    settings.setdict(NO_FRONTIER, ABOVE_COMMAND_LINE)
    settings.setdict(NO_OUTPUTS, BELOW_COMMAND_LINE)
    if command in ("shell", "check"):
        # Each request must be answered, even if its URL has been fetched before.
        settings.setdict(_NO_DUPLICATE_FILTER, ABOVE_COMMAND_LINE)


def _keep_named_feeds(settings: Settings, opts: Namespace) -> None:
    """Scrapy has merged the project's feeds with those of `-o` and `-O`."""
    if (opts.output or opts.overwrite_output) and not any(each.startswith("FEEDS=") for each in opts.set):
        formats = Settings({"FEED_EXPORTERS": settings.getdict("FEED_EXPORTERS")})
        named = feed_process_params_from_cli(formats, opts.output, overwrite_output=opts.overwrite_output)
        settings.set("FEEDS", {uri: feed for uri, feed in settings.getdict("FEEDS").items() if uri in named}, "cmdline")
