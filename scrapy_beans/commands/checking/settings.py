"""Checking settings as a crawl would, short of the components that open files and connections."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from scrapy.crawler import Crawler

from scrapy_beans.commands.checking.finding import CheckResult
from scrapy_beans.config import Config
from scrapy_beans.frontier import build_store


def check_settings(crawler: Crawler) -> Iterator[CheckResult]:
    """Raises what the add-ons or the frontier's store would."""
    settings = crawler.settings
    crawler.addons.load_settings(settings)
    build_store(Config.from_settings(settings).frontier, settings, crawler.spider or crawler.spidercls)
    formats, schemes = settings.getwithbase("FEED_EXPORTERS"), settings.getwithbase("FEED_STORAGES")
    for uri, options in settings.getdict("FEEDS").items():
        if not formats.get(name := options.get("format")) and name is not None:
            known = ", ".join(sorted(each for each in formats if formats[each]))
            yield CheckResult("error", f"FEEDS: there is no format {name!r}. Use one of {known}.")
        # One letter is a Windows drive.
        if len(scheme := urlsplit(str(uri)).scheme) > 1 and not schemes.get(scheme):
            yield CheckResult("error", f"FEEDS: there is no storage for {scheme}:. Add one to FEED_STORAGES.")
