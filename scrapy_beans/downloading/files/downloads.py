"""Downloading the files that fields ask for, checking them, and saving them and the sources of pages."""

import asyncio
import mimetypes
import re
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakSet

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.downloading.files.store import FileStorage
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import FetchRequest
from scrapy_beans.extraction.file_store import FetchWithMeta, FileStore
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.interruption import SharedWork, current_page, interrupt
from scrapy_beans.runtime.requests import first_url

_FIRST_TAG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?>|<!--.*?-->|(?!))*+<(?:!doctype\s+)?(?:\w+:)?(\w+)", re.IGNORECASE | re.DOTALL
)
_HTML_TAGS = frozenset(
    b"html head body meta script noscript style link title div p h1 h2 h3 h4 center iframe form br hr b strong span "
    b"font pre img main".split()
)
_JSON_OBJECT = re.compile(rb'\s*\{\s*"')
_DOCUMENTS = (".pdf", ".docx")
_NEVER_TEXT = (*_DOCUMENTS, ".xlsx", ".pptx", ".odt", ".ods", ".epub", ".zip", ".7z", ".rar", ".mp3", ".mp4")
_WEB_PAGES = (".html", ".htm", ".xhtml", ".shtml")


def wants_picture(wanted: FetchRequest, path: str) -> bool:
    kinds = wanted.headers.get("Accept"), mimetypes.guess_type(path)[0]
    return any(kind and kind.startswith("image/") for kind in kinds)


def is_page(body: bytes) -> bool:
    """Any markup but SVG. `Content-Type` is no guide: sites get it wrong both ways."""
    tag = _FIRST_TAG.match(body)
    return tag is not None and tag[1].lower() != b"svg"


def file_fault(request: Request, response: Response) -> str | None:
    """Why the reply to a file's request is not that file, or `None`."""
    body, extension = response.body, _extension(first_url(request))
    if request.meta[meta.FILE_PICTURE] or extension in _NEVER_TEXT:
        kind = "a picture" if request.meta[meta.FILE_PICTURE] else f"a {extension} file"
        if _JSON_OBJECT.match(body):
            return f"it is JSON, not {kind}"
        return f"it is a web page, not {kind}" if is_page(body) else None
    tag = _FIRST_TAG.match(body)
    if tag is None or tag[1].lower() not in _HTML_TAGS or extension in _WEB_PAGES:
        return None
    # Sites export tables as HTML under the names of Excel and Word, and then say that it is a file.
    is_attached = (response.headers.get("Content-Disposition") or b"").lower().startswith(b"attachment")
    is_export = (response.headers.get("Content-Type") or b"").startswith(
        (b"application/vnd.ms-", b"application/msword")
    )
    return None if is_attached or is_export else "it is a web page, not a file"


def is_page_for_document(request: Request, response: Response) -> bool:
    """Whether a PDF or DOCX was asked for by name, and a web page came."""
    url = first_url(request).lower()
    return (".pdf" in url or ".docx" in url) and _extension(url) in _DOCUMENTS and is_page(response.body)


def _extension(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).suffix.lower()


class _Download(SharedWork):
    """A download that several pages may wait for. If it is interrupted, so is each of them."""

    def __init__(self, checksum: Awaitable[str]) -> None:
        super().__init__()
        self._task = asyncio.ensure_future(self._run(checksum))

    async def _run(self, checksum: Awaitable[str]) -> str:
        current_page.set(self)
        return await checksum

    async def wait(self) -> str:
        try:
            return await asyncio.shield(self._task)
        finally:
            if self.interrupted:
                interrupt()


class FileDownloads(FileStore):
    """The extension that owns the storage. Fields that want one file at the same time share its download."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        # Files are often on a CDN that no bean names, so only the user's own `allowed_domains` limits their hosts.
        allow_offsite = getattr(crawler.spider, "allowed_domains", None) is None
        # Offline, a file that was not kept fails only the page that asked for it, so each page must ask.
        shares = not crawler.settings.getbool("BEANS_OFFLINE")
        return cls(FileStorage(crawler), allow_offsite=allow_offsite, shares=shares)

    def __init__(self, storage: FileStorage, *, allow_offsite: bool, shares: bool = True) -> None:
        self.storage = storage
        self._allow_offsite = allow_offsite
        self._shares = shares
        self._running: dict[tuple[str, bool], _Download] = {}

    async def store(self, wanted: FetchRequest, fetch: FetchWithMeta) -> StoredFile:
        path = self.storage.path_of(wanted.url)
        picture = wants_picture(wanted, path)
        if not self._shares:
            return StoredFile(wanted.url, path, await self._checksum(path, picture, wanted, fetch))
        if (path, picture) not in self._running:
            self._running[path, picture] = _Download(self._checksum(path, picture, wanted, fetch))
        return StoredFile(wanted.url, path, await self._running[path, picture].wait())

    async def _checksum(self, path: str, picture: bool, wanted: FetchRequest, fetch: FetchWithMeta) -> str:
        values = {meta.FILE_PATH: path, meta.FILE_PICTURE: picture, "allow_offsite": self._allow_offsite}
        try:
            if checksum := await self.storage.fresh_checksum(path):
                return checksum
            return (await fetch(replace(wanted, headers={"Accept": "*/*"}), values)).text
        finally:
            self._running.pop((path, picture), None)


def _storage_of(crawler: Crawler) -> FileStorage:
    downloads = crawler.get_extension(FileDownloads)
    assert downloads is not None
    return downloads.storage


class FilesMiddleware:
    """Stores a file's body, and answers with its checksum instead.

    The download limiter counts the request until then, so a slow store slows the downloads, and no bodies pile up.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._store = _storage_of(crawler)

    async def process_response(self, request: Request, response: Response) -> Response:
        if meta.FILE_PATH in request.meta:
            _check(response)
            checksum = await self._store.save_file(request.meta[meta.FILE_PATH], response.body)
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


_END = object()


class StoringMiddleware:
    """Holds back a page's items and links until its source is saved, and drops them once the store has failed."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._store = _storage_of(crawler)
        self._to_save: WeakSet[Request] = WeakSet()
        crawler.signals.connect(self._page_read, signals.page_read)

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        saved = False
        while True:
            output = await anext(result, _END)
            if not saved and response.request in self._to_save:
                saved = True
                # The store keeps the fault.
                with suppress(BeansError):
                    await self._store.save_page(response.request, response.url, response.body)
            if self._store.fault:
                interrupt()
                return
            if output is _END:
                return
            yield output

    def _page_read(self, bean: type[Bean], request: Request) -> None:
        if options_of(bean).save_page:
            self._to_save.add(request)
