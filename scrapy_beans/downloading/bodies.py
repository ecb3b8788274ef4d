"""Holding a body to its size limit while it is downloaded and unpacked, and refusing a packed one that is not whole."""

import sys
import zlib
from collections.abc import Iterator
from gzip import BadGzipFile
from io import BytesIO
from typing import Self

import brotli  # type: ignore[import-untyped]
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Response
from scrapy.responsetypes import responsetypes
from scrapy.statscollectors import StatsCollector

from scrapy_beans import meta
from scrapy_beans.parsing.encoding import gzip_chunks
from scrapy_beans.parsing.limits import MAX_PAGE_BYTES
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import readers_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


_MAXSIZE = "download_maxsize"
_CHUNK = 1 << 16
# Text packs to about a tenth of its size, and a bomb to a thousandth.
_MOST_FILE_GROWTH = 100


def _is_ours(crawler: Crawler, request: Request) -> bool:
    """False for a request that goes to the user's own callback or pipeline, which is left as Scrapy has it."""
    if request.callback is None or meta.AJAX in request.meta or request.url.endswith("/robots.txt"):
        return True
    return bool(readers_of(crawler, request))


def _users_limit(crawler: Crawler, request: Request) -> int | None:
    if _MAXSIZE in request.meta and meta.MAXSIZE_ADDED not in request.meta:
        return int(request.meta[_MAXSIZE])
    setting = crawler.settings.getint("DOWNLOAD_MAXSIZE") if crawler.settings.getpriority("DOWNLOAD_MAXSIZE") else None
    return getattr(crawler.spider, _MAXSIZE, setting)


def _limit(crawler: Crawler, request: Request, packed_size: int | None = None) -> int:
    """The most bytes that the body may have, or that `packed_size` bytes may unpack to. 0 is no limit."""
    if (limit := _users_limit(crawler, request)) is not None:
        return limit
    if meta.FILE_PATH not in request.meta:
        return MAX_PAGE_BYTES
    limit = crawler.settings.getint("DOWNLOAD_MAXSIZE")
    return limit if packed_size is None else min(limit, max(MAX_PAGE_BYTES, packed_size * _MOST_FILE_GROWTH))


def _too_large(crawler: Crawler, request: Request, verb: str, limit: int) -> RequestFailed:
    is_page_limit = meta.FILE_PATH not in request.meta and _users_limit(crawler, request) is None
    name = "the limit for a page" if is_page_limit else "see DOWNLOAD_MAXSIZE"
    return RequestFailed(f"too large: the body {verb} more than {limit:,} bytes ({name})")


class SizeLimitMiddleware:
    """Sets `download_maxsize` on a page's request for one download only, so that no copy or stored request keeps it."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    def process_request(self, request: Request) -> None:
        self._restore(request)
        is_page = meta.FILE_PATH not in request.meta and _is_ours(self._crawler, request)
        if is_page and _users_limit(self._crawler, request) is None:
            request.meta.update({_MAXSIZE: MAX_PAGE_BYTES, meta.MAXSIZE_ADDED: True})

    def process_response(self, request: Request, response: Response) -> Response:
        self._restore(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._restore(request)

    def _restore(self, request: Request) -> None:
        if request.meta.pop(meta.MAXSIZE_ADDED, None):
            request.meta.pop(_MAXSIZE, None)


class BodyMiddleware:
    """Unpacks a body just ahead of Scrapy's own middleware, which would pass on the first part of a cut stream.

    It also gives a body that is too large a plain reason.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler, crawler.stats)

    def __init__(self, crawler: Crawler, stats: StatsCollector | None = None) -> None:
        self._crawler, self._stats = crawler, stats
        self._unpacks = crawler.settings.getbool("COMPRESSION_ENABLED")

    def process_response(self, request: Request, response: Response) -> Response:
        is_packed = "Content-Encoding" in response.headers and request.method != "HEAD"
        if self._unpacks and is_packed and _is_ours(self._crawler, request):
            response = self._unpacked(request, response)
        # A higher DOWNLOAD_MAXSIZE lets it in, but no bean can read it.
        is_over = len(response.body) > MAX_PAGE_BYTES and meta.FILE_PATH not in request.meta
        if is_over and (meta.AJAX in request.meta or readers_of(self._crawler, request)):
            raise RequestFailed(f"too large: the body has more than {MAX_PAGE_BYTES:,} bytes (the limit for a page)")
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        # Scrapy says nothing when it cancels a body that has no stated length.
        is_size = isinstance(exception, DownloadCancelledError) and (not str(exception) or "max size" in str(exception))
        if is_size and _is_ours(self._crawler, request) and (limit := _limit(self._crawler, request)):
            raise _too_large(self._crawler, request, "has", limit) from None

    def _unpacked(self, request: Request, response: Response) -> Response:
        body, headers, flags = response.body, response.headers.copy(), response.flags
        limit = _limit(self._crawler, request, len(body))
        named = b",".join(headers.getlist("Content-Encoding")).lower().replace(b",", b" ").split()
        encodings = [name for name in named if name != b"identity"]
        try:
            while encodings and encodings[-1] in _CHUNKS:
                if (unpacked := _unpack(body, encodings.pop(), limit)) is None:
                    raise _too_large(self._crawler, request, "unpacks to", limit)
                body = unpacked
        except (EOFError, BadGzipFile, zlib.error, brotli.error, zstd.ZstdError):
            body, encodings, flags = b"", [], [*flags, meta.BROKEN_STREAM]
        del headers["Content-Encoding"]
        if encodings:
            # Scrapy's middleware warns of these.
            headers.setlist("Content-Encoding", encodings)
        elif self._stats:
            self._stats.inc_value("httpcompression/response_bytes", len(body))
            self._stats.inc_value("httpcompression/response_count")
        kind = responsetypes.from_args(headers=headers, url=response.url, body=body)
        # A charset that was guessed from the packed bytes is left behind.
        kept = {name: getattr(response, name) for name in Response.attributes}
        kept.update(body=body, headers=headers, flags=flags)
        return kind(**kept)


def _unpack(body: bytes, encoding: bytes, limit: int) -> bytes | None:
    """`None` if it is over the limit: an exception from here would keep the bytes alive in its traceback."""
    content = BytesIO()
    for chunk in _CHUNKS[encoding](body) if body else ():
        content.write(chunk)
        if 0 < limit < content.tell():
            return None
    return content.getvalue()


def _deflate_chunks(body: bytes) -> Iterator[bytes]:
    # Some servers leave out the zlib header.
    has_header = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    stream, packed = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS), BytesIO(body)
    while not stream.eof:
        piece = stream.unconsumed_tail or packed.read(_CHUNK)
        chunk = stream.decompress(piece, _CHUNK)
        if not (piece or chunk or stream.eof):
            raise EOFError
        yield chunk


def _brotli_chunks(body: bytes) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    yield stream.process(body, output_buffer_limit=_CHUNK)
    while not stream.is_finished():
        chunk = stream.process(b"", output_buffer_limit=_CHUNK)
        if not (chunk or stream.is_finished()):
            raise EOFError
        yield chunk


def _zstd_chunks(body: bytes) -> Iterator[bytes]:
    file = zstd.ZstdFile(BytesIO(body))
    while chunk := file.read(_CHUNK):
        yield chunk


_CHUNKS = {
    b"gzip": gzip_chunks,
    b"x-gzip": gzip_chunks,
    b"deflate": _deflate_chunks,
    b"br": _brotli_chunks,
    b"zstd": _zstd_chunks,
}
