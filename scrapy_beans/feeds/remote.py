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
from tempfile import TemporaryFile
from typing import IO, Any, Self

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FileFeedStorage
from scrapy.settings import BaseSettings
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_beans.config import Config
from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.feeds.destination import Destination
from scrapy_beans.feeds.record_file import RecordFile
from scrapy_beans.feeds.unsent import UnsentBatch, UnsentFolder
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.feed_exporter import FeedAdapter, fill_uri
from scrapy_beans.runtime.outputs import FEED_ERROR, STORAGE_ERROR, Opening
from scrapy_beans.runtime.remote.drivers import driver_for, foreign_scheme
from scrapy_beans.runtime.remote.location import Connection, RemoteLocation
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import secrets_in_url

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
            add_component(settings, "EXTENSIONS", RemoteFeeds, 5)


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


class RemoteFeeds:
    """The extension. It refuses a feed that cannot be written, and uploads what a killed run has left."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._state = CrawlState.of(crawler)
        config = Config.from_settings(crawler.settings)
        for template, options in remote_feeds(crawler.settings):
            # Scrapy logs a feed's URL, and a password with a space in it does not look like one.
            # It logs the URL once it is filled in, which turns "%%" into "%".
            self._state.known_secrets().add([*secrets_in_url(template), *secrets_in_url(template.replace("%%", "%"))])
            _refuse_unsafe(template, options, config)
            _check(template, options, None if options.get("uri_params") else crawler.spider)
        self._state.outputs.append(self)
        self._feeds: list[FeedAdapter] = []
        self.unsent = UnsentFolder(getattr(crawler.spider, "name", ""))
        try:
            self.unsent.open(is_resumable=config.is_durable)
        except OSError as error:
            raise SettingsError(f"FEEDS: a remote feed needs a local folder to wait in ({error}).") from error
        crawler.signals.connect(self._send_abandoned, signals.spider_opened)
        crawler.signals.connect(self.unsent.close, signals.engine_stopped)

    def prepare(self, opening: Opening) -> None:
        """A worker that is late has its feeds turned off next, but may have been killed with batches to send."""
        self._feeds = FeedAdapter.all(self._crawler)

    async def flush(self) -> None:
        """`DurableFeeds` syncs the local files."""

    async def _send_abandoned(self) -> None:
        feeds = self._feeds or FeedAdapter.all(self._crawler)
        try:
            for batch in self.unsent.abandoned():
                if feed := next((feed for feed in feeds if _fits(batch.url, feed.name)), None):
                    await self._send(batch, feed)
                else:
                    logger.warning("%s was never uploaded, and %s is not a feed of this run.", batch.path, batch.url)
        except Exception as error:
            logger.error("An earlier run's batch is still not stored: %s", error)
            self._state.fail(FEED_ERROR, f"a feed could not be stored ({str(error).rstrip('.')})")
            self._state.stop(STORAGE_ERROR)

    async def _send(self, batch: UnsentBatch, feed: FeedAdapter) -> None:
        if layout := Destination(feed).layout:
            with RecordFile(str(batch.path), layout, resumed=True) as file:
                await asyncio.to_thread(file.repair)
        login = re.match(r"[^/]*//([^/]*@)?", fill_uri(feed.template, feed.uri_params()))
        url = batch.url.replace("://", f"://{(login and login[1]) or ''}", 1)
        await RemoteFile(url, feed.options | {"overwrite": batch.overwrites}).upload(batch.path)
        logger.info("Stored an earlier run's batch in %s", batch.url)


def _fits(url: str, template: str) -> bool:
    literals = (fill_uri(each, {}) for each in _PLACEHOLDER.split(template)[::2])
    return bool(re.fullmatch(".*".join(map(re.escape, literals)), url))


def _is_lines(options: dict[str, Any]) -> bool:
    encoding = codecs.lookup(options.get("encoding") or "utf-8").name
    is_plain = encoding == "utf-8" or (encoding == "utf-8-sig" and options["format"] == "csv")
    return is_plain and options["format"] in ("jsonlines", "jsonl", "jl", "csv") and "postprocessing" not in options


def _refuse_unsafe(template: str, options: dict[str, Any], config: Config) -> None:
    feed = f"FEEDS: the {template.partition(':')[0]}:// feed"
    try:
        fill_uri(_PLACEHOLDER.sub("", template), {})
    except (TypeError, ValueError):
        raise SettingsError(f"{feed} has a % that this Scrapy takes for a placeholder. Write it as %%.") from None
    if config.is_durable and not _is_lines(options):
        raise SettingsError(
            f"{feed} is not safe in a crawl that can resume, since a kill would spoil it. Write plain JSON Lines or "
            "CSV in UTF-8, and convert it afterwards."
        )
    if config.is_shared and "%(batch_time)s" not in template:
        raise SettingsError(
            f"{feed} needs %(batch_time)s in its name, or the workers of this crawl could replace each other's items."
        )


def _check(template: str, options: dict[str, Any], spider: Spider | None) -> None:
    """Check as much of the URL as is known before the crawl."""

    def fill(found: re.Match[str]) -> str:
        value = None if found[1] in _OWN_PARAMS else getattr(spider, found[1], None)
        return found[0] % {found[1]: value} if value and isinstance(value, str | int) else found[0]

    driver_for(template.partition(":")[0].lower(), "FEEDS")
    parts = _PLACEHOLDER.sub(r"\0\g<0>\0", template).split("\0")
    uri = "".join(_PLACEHOLDER.sub(fill, each) if n % 2 else fill_uri(each, {}) for n, each in enumerate(parts))
    unknown = _PLACEHOLDER.search(uri)
    if unknown is None:
        RemoteFile(uri, options).check()
    elif (known := uri[: unknown.start()]).count("/") > 2:
        location = RemoteLocation(known + "*", "FEEDS")
        folder = posixpath.dirname(location.path)
        # A folder that the spider names later may be the only one that this user can write to.
        is_for_writing = unknown[1] in _OWN_PARAMS or "/" not in uri[unknown.end() :]
        location.check(lambda connection: connection.try_writing(folder) if is_for_writing else None)


class RemoteFeedStorage:
    """Gathers a batch in a local file, which is uploaded at the batch's end and only then deleted."""

    # Being opened as a local feed is, it is also synced and repaired as one in a crawl that can resume.
    open = FileFeedStorage.open
    write_mode = "ab"

    @classmethod
    def from_crawler(cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None) -> Self:
        return cls(crawler, uri, feed_options or {})

    def __init__(self, crawler: Crawler, uri: str, options: dict[str, Any]) -> None:
        self._crawler = crawler
        self.uri = uri
        self._options = options

    @cached_property
    def path(self) -> str:
        feeds = self._crawler.get_extension(RemoteFeeds)
        assert feeds is not None
        return str(feeds.unsent.path_for(self.uri, overwrites=bool(self._options.get("overwrite"))))

    def store(self, file: IO[bytes]) -> Deferred[None]:
        file.close()
        return deferred_from_coro(RemoteFile(self.uri, self._options).upload(Path(self.path)))


class RemoteFile:
    """The file on the server that one batch replaces or is added to."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._location = RemoteLocation(url, "FEEDS")
        self._options = options
        self._appends = not options.get("overwrite")
        self._joined_size: int | None = None

    def check(self) -> None:
        def try_out(connection: Connection) -> None:
            connection.try_writing(posixpath.dirname(self._location.path))
            if connection.size(self._location.path) and self._appends:
                self._require_lines()

        self._location.check(try_out)

    async def upload(self, batch: Path) -> None:
        try:
            with batch.open("rb") as file:
                await self._location.run(self._location.path, lambda connection: self._upload(connection, file))
        except BeansError as error:
            raise BeansError(f"The upload failed ({str(error).rstrip('.')}). Its items are in {batch}") from None
        batch.unlink()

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
        if not _is_lines(self._options):
            raise SettingsError(
                f"The feed {self._location.name} exists, and only plain JSON Lines or CSV in UTF-8 can be added to. "
                f"{_WAY_OUT}."
            )
