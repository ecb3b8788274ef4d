"""How a field with `download=True` reaches the crawl's file store."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction.failure import FieldFailure, describe, kind_of_fetch_error
from scrapy_beans.extraction.scope import Scope, StoreFile, is_web_url
from scrapy_beans.parsing.page import Fetch, FetchRequest, Page

FetchWithMeta = Callable[[FetchRequest, Mapping[str, Any]], Awaitable[Page]]
"""A `fetch` that also takes values for the request's `meta`."""


class FileStore(ABC):
    """The base of the extension that stores a crawl's files, by which the crawl's `fetch` finds it."""

    @abstractmethod
    async def store(self, wanted: FetchRequest, fetch: FetchWithMeta) -> StoredFile:
        """Download the file with `fetch` and store it, unless the store already has a fresh copy."""


class StoringFetch(ABC):
    """A `fetch` that can also store files. With any other `fetch`, no file is downloaded."""

    @abstractmethod
    async def store_file(self, wanted: FetchRequest) -> StoredFile:
        """Return once the file is in the store."""


def store_file_of(fetch: Fetch) -> StoreFile | None:
    return fetch.store_file if isinstance(fetch, StoringFetch) else None


async def stored_file(url: object, scope: Scope, accept: str) -> StoredFile:
    if not isinstance(url, str) or not is_web_url(url):
        advice = "With download=True, re= and parse= must give a whole URL."
        raise FieldFailure(f"{url!r} is not an http or https URL", advice, text=str(url))
    if scope.reading.store_file is None:
        return StoredFile(url, "", "")
    try:
        return await scope.reading.store_file(FetchRequest(url, headers={"Accept": accept}, referer=scope.page))
    except Exception as error:
        scope.reading.note_close_spider(error)
        cause = error.fault if isinstance(error, ReadError) else describe(error)
        raise FieldFailure(
            f"the file {url} was not stored: {cause}", text=url, kind=kind_of_fetch_error(error)
        ) from error
