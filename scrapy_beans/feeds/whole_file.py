"""Feeds that are whole only once closed: the crawls that they cannot serve, and how one replaces an earlier file."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, cast
from uuid import uuid4

from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import BlockingFeedStorage, FileFeedStorage

from scrapy_beans.config import Config
from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds.batch import Batch, PendingItems
from scrapy_beans.feeds.destination import Destination, is_special
from scrapy_beans.feeds.remote import RemoteFeedStorage
from scrapy_beans.feeds.table import WholeFileExporter
from scrapy_beans.runtime.feed_exporter import FeedAdapter, without_login

logger = logging.getLogger(__name__)

_NO_APPENDING = (
    'such a file cannot be appended to. Overwrite it with -O ("overwrite": True in FEEDS), or put %(time)s in its name'
)


def refuse_unsafe_feeds(crawler: Crawler, config: Config) -> None:
    """Raise `SettingsError` now for what would otherwise cost the items of a whole crawl."""
    has_limit = any(crawler.settings.getfloat(f"CLOSESPIDER_{name}") for name in ("TIMEOUT", "ITEMCOUNT", "PAGECOUNT"))
    is_endless = (config.loop or config.wait_for_starts) and not has_limit
    for feed in FeedAdapter.planned(crawler, WholeFileExporter):
        cast("type[WholeFileExporter]", feed.exporter_class).require_library()
        place = f"The feed {feed.name} is in the {feed.options['format']} format"
        if config.is_durable:
            raise SettingsError(
                f"{place}, which is whole only once closed. That is not safe in a crawl that can resume: a kill would "
                "lose the items of pages that count as done. Write JSON Lines, as in -o items.jsonl, and convert it "
                "afterwards, or crawl without JOBDIR and BEANS_FRONTIER."
            )
        if is_endless and not feed.options["batch_item_count"]:
            raise SettingsError(
                f"{place}, which is whole only once closed, and this crawl has no end. Set "
                "FEED_EXPORT_BATCH_ITEM_COUNT and put %(batch_time)s in the feed's name, or write JSON Lines."
            )
        destination = Destination(feed)
        if existing := destination.appended_to():
            raise SettingsError(f"{place} and would be added to {existing}, but {_NO_APPENDING}.")
        try:
            options = {"fields_to_export": feed.options["fields"], "temp_dir": crawler.settings["FEED_TEMPDIR"] or None}
            feed.exporter_class(BytesIO(), **options | feed.options["item_export_kwargs"])
            if (path := destination.first_path()) and not is_special(path):
                _require_writable(Path(path).resolve())
        except (SettingsError, OSError, TypeError) as error:
            raise SettingsError(f"Cannot write to the feed {feed.name}: {str(error).rstrip('.')}.") from error


class WholeFileBatch(Batch):
    """Leaves an earlier file as it was, until a run that ends well has a whole successor for it."""

    def __init__(self, feed: FeedAdapter, pending: PendingItems) -> None:
        super().__init__(feed.name, pending)
        self._feed = feed
        self._file: ReplacingFile | None = None
        self._overwrites = False

    def open(self, storage: Any, stock_open: Callable[[], IO[bytes]]) -> IO[bytes]:
        if type(storage).open is not FileFeedStorage.open or is_special(storage.path):
            return stock_open()
        # The name may have a part that the spider set after the check at the start.
        path, self._overwrites = Path(storage.path), "a" not in storage.write_mode
        if not self._overwrites and _has_content(path):
            raise SettingsError(f"{path} exists, and {_NO_APPENDING}")
        self._file = ReplacingFile(path, self._replace)
        return cast("IO[bytes]", self._file)

    def finish(self, slot: Any) -> None:
        """Send the batch of a run that did not end well to NAME.new."""
        if not self._pending.is_cut_short():
            return
        storage, name, beside = slot.storage, without_login(slot.uri), f"{slot.uri}.new"
        if isinstance(storage, RemoteFeedStorage | BlockingFeedStorage):
            destination = Destination(self._feed)
            # Scrapy's storages cannot say whether a file exists, so any name that an earlier run had counts as taken.
            if not destination.overwrites or destination.has_a_new_name_each_run():
                return
            if isinstance(storage, RemoteFeedStorage):
                storage.uri = beside
            else:
                slot.storage = self._feed.storage(beside)
            slot.uri = beside
            logger.warning("This run did not end well, so %s is left as it was. Its items go to %s.new.", name, name)
        elif self._file and _has_content(Path(storage.path)):
            # `_replace` moves the file. This is for the line in which Scrapy says where it is.
            slot.uri = beside

    def fail(self, error: Exception) -> None:
        super().fail(error)
        if self._file:
            self._file.discard()

    def _replace(self, whole: Path, path: Path) -> None:
        """If the earlier file must stay, or cannot be replaced, this run's is put beside it."""
        beside = path.with_name(f"{path.name}.new")
        if self._pending.is_cut_short() and _has_content(path):
            whole.replace(beside)
            logger.warning("This run did not end well, so %s is left as it was. Its items are in %s.", path, beside)
            return
        try:
            if not self._overwrites and _has_content(path):
                raise FileExistsError("it was made while this run was going")
            whole.replace(path)
        except OSError as error:
            # Such as on Windows, while Excel has the earlier file open.
            whole.replace(beside)
            raise OSError(f"Cannot replace {path} ({error}). This run's items are in {beside}.") from error


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _require_writable(path: Path) -> None:
    folder = next(parent for parent in path.parents if parent.exists())
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"no file can be made in {folder} ({error.strerror})") from error
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"{path} is not a file that this user can write to")


class ReplacingFile:
    """Written beside `path`, and given to `replace` when closed. Not an `IOBase`, which garbage collection closes."""

    def __init__(self, path: Path, replace: Callable[[Path, Path], None]) -> None:
        self._replace = replace
        self._path = path.resolve()
        self._temporary = self._path.with_name(f".{uuid4().hex}.part")
        # Opened by the first write, so that a kill during the crawl leaves nothing behind.
        self._file: IO[bytes] | None = None
        self._is_discarded = self.closed = False
        # What would keep the file from being stored is raised now, and not after the crawl.
        _require_writable(self._path)
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._file = self._temporary.open("xb")
            with suppress(FileNotFoundError):
                shutil.copymode(self._path, self._temporary)
        return self._file

    def write(self, data: bytes) -> int:
        return len(data) if self._is_discarded else self._opened().write(data)

    def tell(self) -> int:
        return self._file.tell() if self._file else 0

    def flush(self) -> None:
        """Nothing reads the file before it is closed."""

    def close(self) -> None:
        if self._is_discarded:
            raise OSError(f"{self._path} is left as it was, since its successor is not whole.")
        if self.closed:
            return
        try:
            with self._opened() as file:
                file.flush()
                os.fsync(file.fileno())
            self._replace(self._temporary, self._path)
        except OSError:
            self.discard()
            raise
        self.closed = True

    def discard(self) -> None:
        self._is_discarded = True
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._temporary.unlink(missing_ok=True)
