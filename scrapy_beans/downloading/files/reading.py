"""Lending the store to a page while its beans read it."""

from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response

from scrapy_beans import signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.downloading.files.downloads import Downloads
from scrapy_beans.downloading.files.store import FileStorage
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction.file_store import keeper

_END = object()
_unsaved: ContextVar[list[Response]] = ContextVar("beans_unsaved")


class StoringMiddleware:
    """Nothing leaves a page before its source is saved, nor after the store has failed."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._store = FileStorage.of(crawler)
        self._keep = Downloads(self._store).keep
        crawler.signals.connect(self._page_read, signals.page_read)

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        saved = False
        while True:
            output, unsaved = await self._next(result)
            if unsaved and not saved:
                saved = True
                # The store keeps the fault.
                with suppress(BeansError):
                    await self._store.save_page(response.request, response.url, response.body)
            if self._store.fault:
                raise CloseSpider("beans_storage_error")
            if output is _END:
                return
            yield output

    async def _next(self, result: AsyncIterator[Any]) -> tuple[Any, list[Response]]:
        # Scrapy may ask for each output from another task, so the variables are set for each.
        unsaved: list[Response] = []
        keeping, saving = keeper.set(self._keep), _unsaved.set(unsaved)
        try:
            return await anext(result, _END), unsaved
        finally:
            keeper.reset(keeping)
            _unsaved.reset(saving)

    def _page_read(self, bean: type[Bean], response: Response) -> None:
        if options_of(bean).save_page:
            _unsaved.get().append(response)
