"""Keeping pages between runs: `BEANS_REVALIDATE` asks the site whether they changed, and an offline run reads them."""

import logging

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

from scrapy_beans.downloading.revalidation.middleware import (
    IncompletePageMiddleware,
    OfflineMiddleware,
    RevalidatingMiddleware,
)
from scrapy_beans.downloading.revalidation.storage import KeptReplies, cache_folder
from scrapy_beans.errors import SettingsError
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.dry_run import is_dry_run

logger = logging.getLogger(__name__)

# That of Scrapy's own cache middleware.
ORDER = 900
_ABOVE_COMMAND_LINE = SETTINGS_PRIORITIES["cmdline"] + 1
_UNUSED = ("HTTPCACHE_POLICY", "HTTPCACHE_STORAGE", "HTTPCACHE_IGNORE_MISSING")
_CENTURY = 36500
_OFFLINE = {
    "BEANS_FRONTIER": "memory",
    "BEANS_LOOP": False,
    "BEANS_PROXIES": None,
    "BEANS_WAIT_FOR_STARTS": False,
    "DELTAFETCH_ENABLED": False,
    "FILES_EXPIRES": _CENTURY,
    "IMAGES_EXPIRES": _CENTURY,
    "JOBDIR": None,
    "RETRY_ENABLED": False,
    "SCHEDULER": "scrapy_beans.scheduling.scheduler.Scheduler",
}


def install(crawler: Crawler) -> None:
    """It changes settings that the other installers read, so it runs before them."""
    settings = crawler.settings
    is_offline = settings.getbool("BEANS_OFFLINE")
    if not (is_offline or settings.getbool("BEANS_REVALIDATE")):
        if settings["BEANS_SINKS"] and not is_dry_run(crawler):
            crawler.signals.connect(_outdate_kept_pages, signals.response_received)
        return
    # Under its default policy, Scrapy's own middleware would serve a page without asking the site.
    settings.set("HTTPCACHE_ENABLED", False, _ABOVE_COMMAND_LINE)
    if unused := [name for name in _UNUSED if settings.getpriority(name)]:
        logger.warning("Not used with BEANS_REVALIDATE or --offline: %s.", ", ".join(unused))
    if is_offline:
        _go_offline(crawler)
    elif not is_dry_run(crawler):
        add_component(settings, "DOWNLOADER_MIDDLEWARES", RevalidatingMiddleware, ORDER)


def _outdate_kept_pages(spider: Spider) -> None:
    spider.crawler.signals.disconnect(_outdate_kept_pages, signals.response_received)
    KeptReplies(spider.settings, spider.name).outdate()


def _go_offline(crawler: Crawler) -> None:
    """A kept reply never reaches a download slot, so no delay applies to it."""
    if crawler.settings.getbool("BEANS_ACCEPT"):
        raise SettingsError("An offline run leaves the baseline alone, so it cannot be accepted. Leave out --accept.")
    folder = cache_folder(crawler.settings, (crawler.spider or crawler.spidercls).name)
    if not any(folder.glob("*/[!.]*")):
        raise SettingsError(
            f"An offline run reads kept pages, and {folder} has none. "
            "Crawl once with BEANS_REVALIDATE = True, or set HTTPCACHE_DIR to where they are."
        )
    if crawler.settings["JOBDIR"] and crawler.spider:
        # The spider may count on the `state` that it has with a JOBDIR.
        vars(crawler.spider).setdefault("state", {})
    crawler.settings.setdict(_OFFLINE, _ABOVE_COMMAND_LINE)
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", OfflineMiddleware, ORDER)
    add_component(crawler.settings, "SPIDER_MIDDLEWARES", IncompletePageMiddleware, 941)
