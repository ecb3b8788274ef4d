"""The folder of kept replies. Scrapy's own storages write the request's secrets too, and write an entry in pieces.

An entry is one file: a line of JSON, and then the parts whose lengths that line gives. The first part is JSON with the
headers and what a browser saw, and the others are bodies.
"""

import gzip
import json
import logging
import os
import zlib
from dataclasses import asdict, dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from scrapy import Request, Spider
from scrapy.exceptions import NotConfigured
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.responsetypes import responsetypes
from scrapy.settings import BaseSettings
from scrapy.utils.project import data_path

from scrapy_beans.downloading.revalidation.identity import Masks
from scrapy_beans.errors import ReadError, SettingsError, describe
from scrapy_beans.parsing.encoding import GZIP_START
from scrapy_beans.parsing.headers import is_credential
from scrapy_beans.parsing.page import Rendered
from scrapy_beans.runtime.atomic_write import write_whole

logger = logging.getLogger(__name__)

VERSION = 1
_KEPT_FLAGS = ("rendered", "partial", "dataloss")


@dataclass
class Notes:
    """What is known of a kept reply, besides its content."""

    confirmed_at: float
    """When the site last said that this is the reply."""
    conditions: str
    cookies: list[str]
    """The names of those that it set."""
    validator: list[str] | None
    """The header, and its value, that asks whether it has changed."""
    is_good: bool = True
    """False for an error or a block, which is kept only while there is nothing better."""
    is_exact: bool = True
    """False if a session's secret was taken out of it."""
    needs_download: bool = False
    """True once a 304 has turned out not to set the cookies that the whole reply does."""
    later_failure: str | None = None
    """Why the last attempt to download it again failed, if it did."""
    generation: str = ""
    """The folder's, when the site last said that this is the reply."""


@dataclass
class Entry:
    response: Response
    notes: Notes


class _KeptVariables(dict[str, Any]):
    """Has an error for each `JsVar` that no bean named when the page was rendered."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> ReadError:
        return ReadError(f"{name} was not kept with the rendered page", "Crawl once more with BEANS_REVALIDATE.")


def cache_folder(settings: BaseSettings, spider: str) -> Path:
    """Scrapyd runs all its projects in one folder, and names each job's in `SCRAPY_PROJECT`."""
    try:
        root = Path(data_path(settings["HTTPCACHE_DIR"]))
    except (NotConfigured, OSError):
        root = Path(".scrapy", settings["HTTPCACHE_DIR"])
    names = (os.environ.get("SCRAPY_PROJECT"), spider, "beans")
    return root.absolute() / ".".join(quote(name, safe="") for name in names if name)


class KeptReplies:
    """Each entry is replaced whole, so workers can share the folder, and a kill leaves the old entry or the new."""

    def __init__(self, settings: BaseSettings, spider: str) -> None:
        self.folder = cache_folder(settings, spider)
        self._packs = settings.getbool("HTTPCACHE_GZIP")

    def create(self) -> None:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SettingsError(
                f"BEANS_REVALIDATE cannot keep pages in {self.folder} ({describe(error)}). "
                "Set HTTPCACHE_DIR to a folder that can be written."
            ) from error

    @cached_property
    def generation(self) -> str:
        """It changes with each crawl that fills the sinks and keeps no pages, which leaves the sinks the newer."""
        try:
            return (self.folder / "generation").read_text("latin-1")
        except FileNotFoundError:
            return ""

    def outdate(self) -> None:
        if self.folder.is_dir():
            write_whole(self.folder / "generation", uuid4().hex.encode(), private=True)

    def open_spider(self, spider: Spider) -> None:
        logger.info("The kept pages are in %s.", self.folder, extra={"spider": spider})

    def close_spider(self, spider: Spider) -> None:
        """Nothing is held open."""

    def read(self, name: str, request: Request, masks: Masks) -> Entry | None:
        """Raises `ReadError` for an entry that is there and cannot be used."""
        try:
            content = self._path(name).read_bytes()
            stream = BytesIO(gzip.decompress(content) if content.startswith(GZIP_START) else content)
            head = json.loads(stream.readline())
            if head["version"] != VERSION:
                raise ReadError("its kept copy is from a later release of scrapy-beans")
            parts = [stream.read(length) for length in head["lengths"]]
            if _checksum(parts) != head["checksum"]:
                raise ValueError("wrong checksum")
            details, *bodies = map(masks.restore, parts)
            return Entry(_response(request, head["status"], json.loads(details), bodies), Notes(**head["notes"]))
        except FileNotFoundError:
            return None
        except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error) as error:
            raise ReadError(f"its kept copy cannot be read ({type(error).__name__})") from error

    def write(self, name: str, entry: Entry, masks: Masks) -> None:
        response = entry.response
        pages = [(response.url, response.body), *getattr(response.body, "later", ())]
        details = json.dumps(_details(response, pages)).encode()
        parts = [masks.hide(part) for part in (details, *(body for _, body in pages))]
        entry.notes.is_exact &= not masks.has_redacted
        head = {"version": VERSION, "status": response.status, "notes": asdict(entry.notes)}
        head |= {"lengths": list(map(len, parts)), "checksum": _checksum(parts)}
        content = b"".join([json.dumps(head).encode(), b"\n", *parts])
        path = self._path(name)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        write_whole(path, gzip.compress(content, 6) if self._packs else content, private=True)

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / name[:2] / name


def _checksum(parts: list[bytes]) -> list[int]:
    return list(map(zlib.crc32, parts))


def _details(response: Response, pages: list[tuple[str, bytes]]) -> dict[str, Any]:
    headers = {name.decode("latin-1"): response.headers.getlist(name) for name in response.headers}
    return {
        "headers": {
            name: [line.decode("latin-1") for line in lines]
            for name, lines in headers.items()
            if not is_credential(name)
        },
        "flags": [flag for flag in response.flags if flag in _KEPT_FLAGS],
        "rendered": [_seen(url, body) for url, body in pages if isinstance(body, Rendered)],
    }


def _seen(url: str, body: Rendered) -> dict[str, Any]:
    errors = {name: value.args for name, value in body.variables.items() if isinstance(value, ReadError)}
    values = {name: value for name, value in body.variables.items() if name not in errors}
    return {"url": url, "values": values, "errors": errors}


def _response(request: Request, status: int, details: dict[str, Any], bodies: list[bytes]) -> Response:
    headers = Headers({name: [line.encode("latin-1") for line in lines] for name, lines in details["headers"].items()})
    if not details["rendered"]:
        kind = responsetypes.from_args(headers=headers, url=request.url, body=bodies[0])
        return kind(request.url, status=status, headers=headers, body=bodies[0], flags=details["flags"])
    pages = []
    for seen, body in zip(details["rendered"], map(Rendered, bodies), strict=True):
        errors = {name: ReadError(*words) for name, words in seen["errors"].items()}
        body.variables = _KeptVariables(seen["values"] | errors)
        pages.append((seen["url"], body))
    (url, first), *later = pages
    first.later = later
    return HtmlResponse(url, status=status, headers=headers, body=first, encoding="utf-8", flags=details["flags"])
