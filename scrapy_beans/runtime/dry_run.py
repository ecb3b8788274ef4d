"""Telling a real crawl from a dry run: `scrapy beans try`, or one of Scrapy's commands, such as `fetch`.

What a dry run goes without is decided in `addon.py`.
"""

import traceback
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler

_COMMANDS = "scrapy.commands."

_marked: WeakKeyDictionary[Crawler, str] = WeakKeyDictionary()


def mark_dry_run(crawler: Crawler, command: str = "try") -> None:
    """To be called before the crawl starts, since add-ons ask."""
    _marked[crawler] = command


def is_dry_run(crawler: Crawler) -> bool:
    return dry_run_command(crawler) is not None


def dry_run_command(crawler: Crawler) -> str | None:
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
