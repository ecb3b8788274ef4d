"""Feeds at the URLs that Scrapy has no storage for, such as sftp://, through fsspec."""

import asyncio
import codecs
import logging
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import IO, Any, Self
from urllib.parse import quote

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import BlockingFeedStorage
from scrapy.settings import BaseSettings
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.data_folder import data_folder
from scrapy_beans.runtime.remote.drivers import driver_for, foreign_scheme
from scrapy_beans.runtime.remote.location import Connection, RemoteLocation

logger = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(r"%\((\w+)\)[-+ #0-9.]*[a-zA-Z]")
_OWN_PARAMS = ("time", "batch_time", "batch_id")
_WAY_OUT = 'Overwrite it with -O ("overwrite": True in FEEDS), or put %(time)s in the feed\'s name'


def install(crawler: Crawler) -> None:
    settings = crawler.settings
    for uri, _ in _feeds(settings):
        if scheme := foreign_scheme(uri, settings["FEED_STORAGES_BASE"]):
            # In the base, it gives way to the storage of a project or of a later add-on.
            settings["FEED_STORAGES_BASE"][scheme] = RemoteFeedStorage
            add_component(settings, "EXTENSIONS", RemoteFeedCheck, 5)


def remote_feeds(settings: BaseSettings) -> Iterator[tuple[str, dict[str, Any]]]:
    """The entries of `FEEDS` that go through fsspec."""
    storages = settings.getwithbase("FEED_STORAGES")
    others = [scheme for scheme in storages if storages[scheme] is not RemoteFeedStorage]
    return ((uri, options) for uri, options in _feeds(settings) if foreign_scheme(uri, others) in list(storages))


def _feeds(settings: BaseSettings) -> Iterator[tuple[str, dict[str, Any]]]:
    if settings["FEED_URI"]:
        yield str(settings["FEED_URI"]), {"format": settings["FEED_FORMAT"]}
    for uri, options in settings.getdict("FEEDS").items():
        defaults = {"format": Path(uri).suffix.removeprefix("."), "encoding": settings["FEED_EXPORT_ENCODING"]}
        yield str(uri), defaults | {"uri_params": settings["FEED_URI_PARAMS"]} | options


class RemoteFeedCheck:
    """Refuses the crawl if a feed cannot be written. Scrapy would find that out only after the last item."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        for template, options in remote_feeds(crawler.settings):
            _check(template, options, None if options.get("uri_params") else crawler.spider)
        return cls()


def _check(template: str, options: dict[str, Any], spider: Spider | None) -> None:
    """Check as much of the URL as is known before the crawl."""

    def fill(found: re.Match[str]) -> str:
        value = None if found[1] in _OWN_PARAMS else getattr(spider, found[1], None)
        return found[0] % {found[1]: value} if value and isinstance(value, str | int) else found[0]

    driver_for(template.partition(":")[0].lower(), "FEEDS")
    uri = _PLACEHOLDER.sub(fill, template).replace("%%", "%")
    unknown = _PLACEHOLDER.search(uri)
    if unknown is None:
        RemoteFeedStorage(uri, feed_options=options).check()
    elif (known := uri[: unknown.start()]).count("/") > 2:
        location = RemoteLocation(known + "*", "FEEDS")
        folder = posixpath.dirname(location.path)
        # A folder that the spider names later may be the only one that this user can write to.
        is_for_writing = unknown[1] in _OWN_PARAMS or "/" not in uri[unknown.end() :]
        location.check(lambda connection: is_for_writing and connection.try_writing(folder))


class RemoteFeedStorage(BlockingFeedStorage):
    """Gathers a batch in a local file, and then uploads it. If that fails, the file is kept."""

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> Self:
        return cls(uri, feed_options=feed_options)

    def __init__(self, uri: str, *, feed_options: dict[str, Any] | None = None) -> None:
        self._uri = uri
        self._options = feed_options or {}
        self._appends = not self._options.get("overwrite")
        self._spider_name = ""
        self._joined_size: int | None = None

    @cached_property
    def _location(self) -> RemoteLocation:
        """Made late, since Scrapy also builds a storage for the template, whose port may be a placeholder."""
        return RemoteLocation(self._uri, "FEEDS")

    def check(self) -> None:
        def try_out(connection: Connection) -> None:
            connection.try_writing(posixpath.dirname(self._location.path))
            if connection.size(self._location.path) and self._appends:
                self._require_lines()

        self._location.check(try_out)

    def open(self, spider: Spider) -> IO[bytes]:
        self._spider_name = spider.name
        return super().open(spider)

    def store(self, file: IO[bytes]) -> Deferred[None]:
        return deferred_from_coro(self._store(file))

    async def _store(self, file: IO[bytes]) -> None:
        with file:
            try:
                await self._location.run(self._location.path, lambda connection: self._upload(connection, file))
            except BeansError as error:
                kept = await asyncio.to_thread(self._keep, file)
                raise BeansError(f"The upload failed ({str(error).rstrip('.')}). Its items are in {kept}") from None

    def _store_in_thread(self, file: IO[bytes]) -> None:
        raise NotImplementedError("`store` uses the threads that own the connections")

    def _upload(self, connection: Connection, file: IO[bytes]) -> None:
        path = self._location.path
        size = connection.size(path)
        if not (size and self._appends):
            self._joined_size = file.seek(0, os.SEEK_END)
            connection.write(path, file)
        # An earlier try may have got through, and lost only its reply.
        elif size != self._joined_size:
            self._require_lines()
            # Few stores can append, and an append that broke off would leave half a record.
            with TemporaryFile(dir=os.path.dirname(file.name)) as joined:
                with connection.fs.open(path, "rb") as earlier:
                    shutil.copyfileobj(earlier, joined)
                if joined.tell() != size:
                    raise OSError(f"the server has sent {joined.tell()} of the feed's {size} bytes")
                self._append(joined, file)
                self._joined_size = joined.tell()
                connection.write(path, joined)

    def _append(self, earlier: IO[bytes], file: IO[bytes]) -> None:
        file.seek(0)
        earlier.seek(0)
        has_header = self._options.get("item_export_kwargs", {}).get("include_headers_line", True)
        if self._options["format"] == "csv" and has_header:
            old, new = (each.readline().removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") for each in (earlier, file))
            if new and new != old:
                raise SettingsError(f"The feed {self._location.name} has other columns than this run. {_WAY_OUT}.")
        earlier.seek(-1, os.SEEK_END)
        if earlier.read(1) not in b"\r\n":
            earlier.write(b"\n")
        shutil.copyfileobj(file, earlier)

    def _require_lines(self) -> None:
        options = self._options
        encoding = codecs.lookup(options.get("encoding") or "utf-8").name
        is_plain = encoding == "utf-8" or (encoding == "utf-8-sig" and options["format"] == "csv")
        if not (is_plain and options["format"] in ("jsonlines", "jsonl", "jl", "csv")) or options.get("postprocessing"):
            raise SettingsError(
                f"The feed {self._location.name} exists, and only plain JSON Lines or CSV in UTF-8 can be added to. "
                f"{_WAY_OUT}."
            )

    def _keep(self, file: IO[bytes]) -> Path:
        folder = data_folder(quote(self._spider_name, safe="")).absolute() / "unsent"
        folder.mkdir(parents=True, exist_ok=True)
        kept = Path(mkdtemp(prefix="", dir=folder), quote(self._uri.rpartition("/")[2], safe="+"))
        file.seek(0)
        with kept.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return kept
