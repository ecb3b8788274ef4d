"""From a page's bytes to its text: unpacking a gzip file, and decoding as a browser does."""

import re
import zlib
from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Iterator
from functools import lru_cache
from gzip import BadGzipFile, GzipFile
from io import BytesIO

from w3lib.encoding import html_body_declared_encoding, html_encoding, html_to_unicode, http_content_type_encoding

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.html.parsing import FEED_ROOTS
from scrapy_beans.parsing.limits import LONGEST_WARNING, MAX_PAGE_BYTES
from scrapy_beans.routing.charsets import codec_of, is_utf8

GZIP_START = b"\x1f\x8b"
_PIECE = 8192
# w3lib looks for an XML declaration only at the very start, where a server may have printed a warning.
_FEED_DECLARATION = re.compile(
    rb"<\?xml\s[^<>]*>(?=(?:\s*+<[?!][^<>]*>){0,8}\s*+<(?:%b)[\s>])" % "|".join(FEED_ROOTS).encode()
)
# A site sends the same header with every page.
_charset_in = lru_cache(maxsize=64)(http_content_type_encoding)


def check_encoding(label: str) -> None:
    if not isinstance(label, str) or codec_of(label) is None:
        raise DeclarationError(f'unknown encoding {label!r}. Use a label that browsers know, such as "utf-8" or "gbk".')


def text_and_codec(
    body: bytes, url: str, content_type: str | None, declared: str | None, inherited: str | None
) -> tuple[str, str]:
    """`declared` is the user's codec for this page. `inherited` is the codec of the page that asked for it."""
    if declared:
        # w3lib would put the BOM first, and a template can leave one at the start of a page in any encoding.
        body = body.removeprefix(BOM_UTF8)
    codec, text = html_to_unicode(_labelled(body, content_type, declared, inherited), body, url=url)
    return text, codec


def reads_as_utf8(body: bytes, content_type: str | None, declared: str | None, inherited: str | None) -> bool:
    """Whether `text_and_codec` would read a body that has no BOM as UTF-8, and replace nothing."""
    label = _charset_in(_labelled(body, content_type, declared, inherited))
    if (label or html_body_declared_encoding(body) or "utf-8") != "utf-8":
        return False
    # Most pieces of a page are ASCII, so this takes a quarter of the time of decoding it whole.
    view, at = memoryview(body), 0
    try:
        while at < len(body):
            at += utf_8_decode(view[at : at + _PIECE], "strict", at + _PIECE >= len(body))[1]
    except UnicodeDecodeError:
        return False
    return True


def _labelled(body: bytes, content_type: str | None, declared: str | None, inherited: str | None) -> str | None:
    """The content type to give w3lib."""
    if declared:
        return f"charset={declared}"
    if not _charset_in(content_type) and (implied := _implied_codec(body, content_type, inherited)):
        return f"charset={implied}"
    return content_type


def _implied_codec(body: bytes, content_type: str | None, inherited: str | None) -> str | None:
    """The label to give w3lib for a reply whose header has none. None leaves the choice to w3lib."""
    is_json = "json" in (content_type or "").lower()
    feed = None if is_json else _FEED_DECLARATION.search(body, 0, LONGEST_WARNING)
    if feed and not html_body_declared_encoding(body) and (label := html_body_declared_encoding(feed[0])):
        return label
    if not (is_json or inherited):
        return None
    if html_body_declared_encoding(body):
        # In JSON, a <meta> is inside a string and describes some other page.
        return "utf-8" if is_json else None
    # Even on a site in a legacy encoding, many replies are UTF-8.
    return None if not inherited or (html_encoding(None, body) == "utf-8" and is_utf8(body, inherited)) else inherited


def gzip_chunks(body: bytes) -> Iterator[bytes]:
    """What a gzip stream holds, a piece at a time. It raises `EOFError` if the stream is cut short."""
    file = GzipFile(fileobj=BytesIO(body))
    try:
        while chunk := file.read1(1 << 16):
            yield chunk
    except BadGzipFile as error:
        # Bytes after the end of a sound stream, such as a cache's comment, do no harm. gzip ignores them too.
        if not (body.startswith(GZIP_START) and str(error).startswith("Not a gzipped file")):
            raise


def gunzip(body: bytes) -> bytes:
    """What a gzip file holds. Unpacking stops as soon as that is more than a page may have."""
    content = BytesIO()
    try:
        chunks = gzip_chunks(body)
        while content.tell() <= MAX_PAGE_BYTES and (chunk := next(chunks, b"")):
            content.write(chunk)
    except EOFError:
        raise ReadError(f"the gzip file is cut short after {len(body):,} bytes", "Download it again.") from None
    except (BadGzipFile, zlib.error) as error:
        raise ReadError(f"the gzip file is damaged ({error})", "Download it again.") from None
    if content.tell() > MAX_PAGE_BYTES:
        raise ReadError(
            f"the gzip file unpacks to more than the limit of {MAX_PAGE_BYTES >> 20} MiB",
            "Ask for it in parts, or read it in a callback of your own.",
        )
    return content.getvalue()
