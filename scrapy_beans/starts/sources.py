"""The requests that a spider's `start_urls` and `start_file` stand for."""

import os
from collections.abc import Iterable, Iterator, Mapping

from scrapy import Request, Spider

from scrapy_beans.errors import DeclarationError
from scrapy_beans.secrets import hide_credentials
from scrapy_beans.starts import BadStarts, StartFile, entry_requests


def check_starts(spider: Spider) -> None:
    """Raises `DeclarationError` for a start that cannot work. A generator is left unread."""
    for slip, meant in (("start_url", "start_urls"), ("start_files", "start_file")):
        if hasattr(spider, slip) and not getattr(spider, meant, None):
            raise DeclarationError(f"{type(spider).__name__}.{slip}: did you mean {meant}?")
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
    """A bad start that was not there to be checked costs only itself."""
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
    """One string is what `-a start_urls=` gives."""
    entries: Iterable[object] = spider.start_urls
    if isinstance(entries, str):
        return entries.split()
    return [entries] if isinstance(entries, Mapping) else entries


def _requests(spider: Spider, entry: object) -> Iterator[Request]:
    try:
        yield from entry_requests(entry)
    except DeclarationError as error:
        url = hide_credentials(str(entry.get("url", "") if isinstance(entry, Mapping) else entry))
        raise DeclarationError(f"{type(spider).__name__}.start_urls: {url!r:.200}: {error}") from None
