"""A file's way from a field to the store."""

import asyncio
from dataclasses import replace
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.downloading.files.store import Store
from scrapy_beans.engine.failures import RequestFailed
from scrapy_beans.extraction import Fetch, FetchRequest

PATH = "beans_file_path"
"""On a file's request: where in the store its body goes."""

# A `fetch` takes headers but no meta. The middleware moves this one there, so it is never sent.
_PATH_HEADER = "X-Beans-File-Path"


class Downloads:
    """Fields that want one file at the same time share its download. After that, only the store remembers it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: dict[str, asyncio.Future[str]] = {}

    async def keep(self, wanted: FetchRequest, fetch: Fetch) -> StoredFile:
        path = self._store.path_of(wanted.url)
        if path not in self._running:
            self._running[path] = asyncio.ensure_future(self._checksum(path, wanted, fetch))
        return StoredFile(wanted.url, path, await asyncio.shield(self._running[path]))

    async def _checksum(self, path: str, wanted: FetchRequest, fetch: Fetch) -> str:
        try:
            if checksum := await self._store.fresh_checksum(path):
                return checksum
            return (await fetch(replace(wanted, headers={_PATH_HEADER: path, "Accept": "*/*"}))).text
        finally:
            del self._running[path]


class FilesMiddleware:
    """Stores a file's body, and answers with its checksum instead.

    The request holds its place at the gate until then, so a slow store slows the downloads, and no bodies pile up.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._spider = crawler.spider
        self._store = Store.of(crawler)

    def process_request(self, request: Request) -> None:
        if meta.AJAX in request.meta and (path := request.headers.get(_PATH_HEADER)):
            del request.headers[_PATH_HEADER]
            request.meta[PATH] = path.decode()
            request.meta["allow_offsite"] = getattr(self._spider, "allowed_domains", None) is None

    async def process_response(self, request: Request, response: Response) -> Response:
        if PATH in request.meta:
            _check(response)
            checksum = await self._store.save_file(request.meta[PATH], response.body)
            headers = {"Content-Type": "text/plain"}
            return Response(response.url, headers=headers, body=checksum.encode(), request=request)
        bean = request.meta.get(meta.AJAX_BEAN)
        if bean and options_of(bean).save_page and 200 <= response.status < 300:
            await self._store.save_page(request, response.url, response.body)
        return response


def _check(response: Response) -> None:
    if response.status != 200:
        raise RequestFailed(f"HTTP {response.status}")
    if not response.body:
        raise RequestFailed("it is empty")
    if "dataloss" in response.flags:
        raise RequestFailed("it is cut short")
