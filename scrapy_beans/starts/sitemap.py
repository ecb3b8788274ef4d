"""The entries of one sitemap, sitemap index or robots.txt, read a piece at a time."""

import codecs
import html
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from gzip import BadGzipFile
from itertools import chain
from typing import NamedTuple
from urllib.parse import urlsplit
from xml.parsers import expat

from w3lib.encoding import html_body_declared_encoding

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.encoding import GZIP_START, gzip_chunks
from scrapy_beans.parsing.limits import MAX_PAGE_BYTES

_CHUNK = 1 << 16
_LONGEST_ENTRY = 2 << 20
_TOO_LONG = f"it goes on for over {_LONGEST_ENTRY >> 20} MiB with no entry"
# For each root element, the names of an entry, its URL and its date. Search engines take feeds as sitemaps too.
_ELEMENTS = {
    "urlset": ("url", "loc", "lastmod"),
    "sitemapindex": ("sitemap", "loc", "lastmod"),
    "rss": ("item", "link", "pubDate"),
    "feed": ("entry", "link", "updated"),
}
_ROOT = re.compile(rf"<!--.*?(?:-->|\Z)|<(?P<prefix>[\w.-]+:)?(?P<name>{'|'.join(_ELEMENTS)})[\s>/]", re.S)
_URL_LINE = re.compile(r"(?:^|[\r\n])[ \t\ufeff]*https?://", re.I)
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
# Many sitemaps leave the & of a query unescaped, and a forgiving XML parser would drop what follows it. So the parser
# is given this noncharacter in place of every &. It then cannot expand an entity either.
_AMPERSAND = "\ufdd0"


class SitemapEntry(NamedTuple):
    """`url` and `lastmod` are as the file has them. `is_sitemap` if the URL is that of another sitemap."""

    line: int
    url: str
    is_sitemap: bool = False
    lastmod: str | None = None


def sitemap_entries(body: bytes, urls: Iterable[str] = ()) -> Iterator[SitemapEntry]:
    """`urls` are those that led to the body. Raises `ReadError`, after the entries that come before the fault."""
    head, rest = _text(body)
    if any(urlsplit(url).path.endswith("/robots.txt") for url in urls):
        return _robots_entries(chain([head], rest))
    if root := next((found for found in _ROOT.finditer(head) if found["name"]), None):
        before = head[: root.start()]
        if "<!ENTITY" in before:
            raise ReadError("it declares XML entities, which no sitemap needs")
        # What a server prints ahead of the root, such as a warning, is left out, but its lines still count.
        chunks = chain(["\n" * before.count("\n"), head[root.start() :]], rest)
        return _XmlReader(root["prefix"] or "", root["name"]).entries(chunks)
    if head.lstrip().startswith("<") or not _URL_LINE.search(head):
        seen = f"it is no sitemap: it begins with {head.strip()[:40]!r}" if head.strip() else "it is empty"
        raise ReadError(seen, "To find a site's sitemaps, give the URL of its /robots.txt.")
    return (SitemapEntry(number, line) for number, line in _lines(chain([head], rest)))


def _text(body: bytes) -> tuple[str, Iterator[str]]:
    """The beginning, which is enough to tell the form, and the pieces after it."""
    chunks, head = _bytes(body), b""
    while len(head) < _CHUNK and (chunk := next(chunks, b"")):
        head += chunk
    # The protocol says UTF-8, so a header's charset is only the server's default.
    codec: str = json.detect_encoding(head)
    if codec == "utf-8" and (declared := html_body_declared_encoding(head.lstrip())) and "utf" not in declared:
        codec = declared
    text = codecs.iterdecode(chain([head], chunks), codec, "replace")
    return next(text, ""), text


def _bytes(body: bytes) -> Iterator[bytes]:
    if not body.startswith(GZIP_START):
        yield from (body[at : at + _CHUNK] for at in range(0, len(body), _CHUNK))
        return
    size = 0
    try:
        for chunk in gzip_chunks(body):
            if (size := size + len(chunk)) > MAX_PAGE_BYTES:
                raise ReadError(f"it unpacks to more than the limit of {MAX_PAGE_BYTES >> 20} MiB")
            yield chunk
    except (EOFError, BadGzipFile, zlib.error):
        raise ReadError("the gzip file is cut short or damaged") from None


def _lines(chunks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line that is not blank or a comment, with its number."""
    number, unfinished = 0, ""
    for chunk in chain(chunks, ["\n"]):
        *lines, unfinished = re.split(r"\r\n|\n|\r(?!\Z)", unfinished + chunk)
        if len(unfinished) > _LONGEST_ENTRY:
            raise ReadError(_TOO_LONG)
        for line in lines:
            number += 1
            if (text := line.strip("\ufeff\x1a").strip()) and not text.startswith("#"):
                yield number, text


def _robots_entries(chunks: Iterable[str]) -> Iterator[SitemapEntry]:
    has_sitemap = False
    for number, line in _lines(chunks):
        name, _, value = line.partition(":")
        if name.strip().lower() == "sitemap" and (url := re.split(r"\s#", value)[0].strip()):
            has_sitemap = True
            yield SitemapEntry(number, url, is_sitemap=True)
    if not has_sitemap:
        raise ReadError("it has no Sitemap: line", "Give the sitemap's own URL, which is often /sitemap.xml.")


class _XmlReader:
    """Keeps one entry at a time. It knows no namespaces, since sitemaps often misspell them or leave them out."""

    def __init__(self, prefix: str, root: str) -> None:
        self._entry, self._url, self._date = (prefix + name for name in _ELEMENTS[root])
        self._root = root
        self._open: list[str] = []
        self._texts: dict[str, list[str]] = {}
        self._text: list[str] | None = None
        self._line = 0
        self._found: list[SitemapEntry] = []
        self._has_ended = False
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._characters

    def entries(self, chunks: Iterable[str]) -> Iterator[SitemapEntry]:
        pieces = (_CONTROL.sub("\ufffd", chunk.replace("&", _AMPERSAND)).encode() for chunk in chunks)
        fed = last_entry = 0
        for piece in pieces:
            try:
                self._parser.Parse(piece)
            except expat.ExpatError as error:
                yield from self._found
                # Caches and servers print things after the root. That matters only if more entries are among them.
                rest = chain([piece[max(0, self._parser.ErrorByteIndex - fed) :]], pieces)
                if self._has_ended and not any(f"<{self._url}".encode() in each for each in rest):
                    return
                raise ReadError(f"its XML is broken at line {error.lineno} ({expat.ErrorString(error.code)})") from None
            fed += len(piece)
            if self._found:
                last_entry = fed
            elif fed - last_entry > _LONGEST_ENTRY:
                raise ReadError(_TOO_LONG)
            yield from self._found
            self._found.clear()
        if not self._has_ended:
            yield from self._finish()

    def _finish(self) -> Iterator[SitemapEntry]:
        """expat may have put off the last piece."""
        with suppress(expat.ExpatError):
            self._parser.Parse(b"", True)
        yield from self._found
        if not self._has_ended:
            raise ReadError(f"it ends before its </{self._root}>")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._text = None
        if name == self._entry:
            self._line, self._texts = self._parser.CurrentLineNumber, {}
        elif self._open[-1:] == [self._entry]:
            is_first = name in (self._url, self._date) and name not in self._texts
            if is_first and attributes.get("rel", "alternate") == "alternate":
                self._text = self._texts[name] = [attributes.get("href", "")]
        self._open.append(name)

    def _characters(self, text: str) -> None:
        if self._text is not None:
            self._text.append(text)

    def _end(self, name: str) -> None:
        self._open.pop()
        self._text, self._has_ended = None, not self._open
        if name == self._entry:
            url, date = (_unescape("".join(self._texts.get(each, ()))) for each in (self._url, self._date))
            self._found.append(SitemapEntry(self._line, url, self._root == "sitemapindex", date or None))


def _unescape(text: str) -> str:
    return _REFERENCE.sub(lambda found: html.unescape(found[0]), text.replace(_AMPERSAND, "&")).strip()
