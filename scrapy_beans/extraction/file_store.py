"""How a field with `download=True` reaches the crawl's store."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction.failure import FieldFailure, describe, kind_of_fetch_error
from scrapy_beans.extraction.scope import Scope, is_web_url
from scrapy_beans.parsing.page import Fetch, FetchRequest

Keeper = Callable[[FetchRequest, Fetch], Awaitable[StoredFile]]

keeper: ContextVar[Keeper | None] = ContextVar("beans_keeper", default=None)
"""Set while a crawl reads a page. Anywhere else, nothing is downloaded or stored."""


async def stored_file(url: object, scope: Scope, accept: str) -> StoredFile:
    if not isinstance(url, str) or not is_web_url(url):
        advice = "With download=True, re= and parse= must give a whole URL."
        raise FieldFailure(f"{url!r} is not an http or https URL", advice, text=str(url))
    keep = keeper.get()
    if keep is None:
        return StoredFile(url, "", "")
    try:
        return await keep(FetchRequest(url, headers={"Accept": accept}, referer=scope.page), scope.reading.fetch)
    except Exception as error:
        scope.reading.note_close_spider(error)
        cause = error.fault if isinstance(error, ReadError) else describe(error)
        raise FieldFailure(
            f"the file {url} was not stored: {cause}", text=url, kind=kind_of_fetch_error(error)
        ) from error
