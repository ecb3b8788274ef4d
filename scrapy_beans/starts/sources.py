"""The requests that a spider's `start_urls`, `start_file` and `sitemap_urls` stand for."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping

from scrapy import Request, Spider

from scrapy_beans.errors import DeclarationError
from scrapy_beans.runtime.log_throttle import LogThrottle
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials
from scrapy_beans.starts.entry import entry_requests
from scrapy_beans.starts.file import StartFile

logger = logging.getLogger(__name__)

SHOWN_IN_FULL = 100


class BadStarts:
    """Counts and logs the starts that cannot be requested."""

    def __init__(self, spider: Spider | None = None) -> None:
        self.count = 0
        self._spider = spider
        self._throttle = LogThrottle(SHOWN_IN_FULL)

    def report(self, message: str) -> None:
        self.count += 1
        if self._spider:
            CrawlState.of(self._spider.crawler).bad_starts += 1
            self._spider.crawler.stats.inc_value("beans/starts/bad")
        if self._throttle.allows("bad start"):
            so_far = f" ({self.count:,} bad starts so far. Further ones are shown only now and then.)"
            self._log(message if self.count < SHOWN_IN_FULL else message + so_far)

    def summarise(self) -> None:
        if self.count > SHOWN_IN_FULL:
            self._log(f"{self.count:,} starts were bad in all.")

    def _log(self, message: str) -> None:
        logger.error("%s", message, extra={"spider": self._spider} if self._spider else None)


def check_starts(spider: Spider) -> None:
    """Raises `DeclarationError` for a start that cannot work. A generator is left unread."""
    for typo, meant in (("start_url", "start_urls"), ("start_files", "start_file")):
        if hasattr(spider, typo) and not getattr(spider, meant, None):
            raise DeclarationError(f"{type(spider).__name__}.{typo}: did you mean {meant}?")
    if not isinstance(spider.start_urls, Iterator):
        for entry in start_entries(spider):
            next(_requests(spider, entry), None)


def open_start_file(spider: Spider, path: object, encoding: str | None) -> StartFile | None:
    if path is None or path == "":
        return None
    if not isinstance(path, str | os.PathLike):
        raise DeclarationError(f"{type(spider).__name__}.start_file is {path!r}. Give the path of one file.")
    return StartFile(path, encoding)


def start_requests(spider: Spider, files: Iterable[StartFile]) -> Iterator[Request]:
    """The requests of `start_urls`, then of the files. A bad start is reported, and the others still run."""
    bad = BadStarts(spider)
    for entry in start_entries(spider):
        try:
            yield from _requests(spider, entry)
        except DeclarationError as error:
            bad.report(str(error))
    for file in files:
        yield from file.requests(bad.report)
    bad.summarise()


def start_entries(spider: Spider) -> Iterable[object]:
    """The entries of `start_urls`. A single string, as `-a start_urls=` gives, is split at white space."""
    entries: Iterable[object] = spider.start_urls
    if isinstance(entries, str):
        return entries.split()
    return [entries] if isinstance(entries, Mapping) else entries


def sitemap_urls(spider: Spider) -> list[object]:
    """A single string, as `-a sitemap_urls=` gives, is split at white space."""
    urls = getattr(spider, "sitemap_urls", None) or ()
    if isinstance(urls, str):
        return list(urls.split())
    return list(urls) if isinstance(urls, Iterable) and not isinstance(urls, Mapping) else [urls]


def check_sitemaps(spider: Spider) -> list[str]:
    """The spider's `sitemap_urls`. Raises `DeclarationError` for one that cannot be requested."""
    urls = sitemap_urls(spider)
    for url in urls:
        try:
            if not isinstance(url, str) or not url.strip().lower().startswith(("http://", "https://")):
                raise DeclarationError("it is not an http or https URL. Write it as https://host/sitemap.xml.")
            next(entry_requests(url))
        except DeclarationError as error:
            seen = repr(hide_credentials(url)) if isinstance(url, str) else f"a {type(url).__name__}"
            raise DeclarationError(f"{type(spider).__name__}.sitemap_urls: {seen:.200}: {error}") from None
    return list(map(str, urls))


def _requests(spider: Spider, entry: object) -> Iterator[Request]:
    try:
        yield from entry_requests(entry)
    except DeclarationError as error:
        url = hide_credentials(str(entry.get("url", "") if isinstance(entry, Mapping) else entry))
        raise DeclarationError(f"{type(spider).__name__}.start_urls: {url!r:.200}: {error}") from None
