"""A file's way from a field to the store."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.downloading.files.block_pages import PATH, PICTURE, wants_picture
from scrapy_beans.downloading.files.store import FileStorage
from scrapy_beans.extraction import Fetch, FetchRequest
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.interruption import current_work, interrupt

# A `fetch` takes headers but no meta. The middleware moves these there, so they are never sent.
_PATH_HEADER = "X-Beans-File-Path"
_PICTURE_HEADER = "X-Beans-File-Picture"


class _Download:
    """Work of its own, since it belongs to no single one of the pages that wait for it."""

    def __init__(self, checksum: Awaitable[str]) -> None:
        self.interrupted = False
        self._task = asyncio.ensure_future(self._run(checksum))

    async def _run(self, checksum: Awaitable[str]) -> str:
        current_work.set(self)
        return await checksum

    async def wait(self) -> str:
        try:
            return await asyncio.shield(self._task)
        finally:
            if self.interrupted:
                interrupt()


class Downloads:
    """Fields that want one file at the same time share its download. After that, only the store remembers it."""

    def __init__(self, store: FileStorage) -> None:
        self._store = store
        self._running: dict[tuple[str, bool], _Download] = {}

    async def keep(self, wanted: FetchRequest, fetch: Fetch) -> StoredFile:
        path = self._store.path_of(wanted.url)
        picture = wants_picture(wanted, path)
        if (path, picture) not in self._running:
            self._running[path, picture] = _Download(self._checksum(path, picture, wanted, fetch))
        return StoredFile(wanted.url, path, await self._running[path, picture].wait())

    async def _checksum(self, path: str, picture: bool, wanted: FetchRequest, fetch: Fetch) -> str:
        headers = {_PATH_HEADER: path, _PICTURE_HEADER: str(picture), "Accept": "*/*"}
        try:
            if checksum := await self._store.fresh_checksum(path):
                return checksum
            return (await fetch(replace(wanted, headers=headers))).text
        finally:
            del self._running[path, picture]


class FilesMiddleware:
    """Stores a file's body, and answers with its checksum instead.

    The request holds its place at the gate until then, so a slow store slows the downloads, and no bodies pile up.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._spider = crawler.spider
        self._store = FileStorage.of(crawler)

    def process_request(self, request: Request) -> None:
        if meta.AJAX in request.meta and (path := request.headers.get(_PATH_HEADER)):
            request.meta[PICTURE] = request.headers.get(_PICTURE_HEADER) == b"True"
            del request.headers[_PATH_HEADER], request.headers[_PICTURE_HEADER]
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
        raise RequestFailed(f"HTTP {response.status}", response.status)
    if not response.body:
        raise RequestFailed("it is empty")
    if "dataloss" in response.flags:
        raise RequestFailed("it is cut short")
