"""One file of a feed while items go into it, and the record of what is not yet on the disk."""

import io
import logging
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import IO, Any, cast

from scrapy.exporters import CsvItemExporter
from scrapy.extensions.feedexport import FileFeedStorage

from scrapy_beans.errors import BeansError, SettingsError, describe
from scrapy_beans.feeds.csv import CsvExporter, continue_table
from scrapy_beans.feeds.destination import Destination
from scrapy_beans.feeds.record_file import RecordFile

logger = logging.getLogger(__name__)


@dataclass
class PendingItems:
    """What all the batches of a crawl have yet to make safe, and what went wrong."""

    unsynced: dict["Batch", int] = field(default_factory=dict)
    """Descriptors of our own, since Scrapy may close a batch before it is synced."""
    unsaved: dict[object, str] = field(default_factory=dict)
    """The storages that keep their items only once they are closed, each with its feed's name."""
    folders: set[str] = field(default_factory=set)
    rejected: dict[int, str] = field(default_factory=dict)
    """Why an exporter refused an item, by the item's id."""
    fault: str | None = None
    is_cut_short: Callable[[], bool] = bool
    """Whether the run has ended as failed, broken or stopped. It is known by the time the last batches close."""


def sync(descriptors: list[int], folders: set[str]) -> None:
    try:
        for descriptor in descriptors:
            os.fsync(descriptor)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    for folder in folders:
        # Not every system can open or sync a folder.
        with suppress(OSError):
            sync([os.open(folder, os.O_RDONLY)], set())


class Batch:
    """Writes as Scrapy does, and notes in `pending` what could not be written."""

    def __init__(self, name: str, pending: PendingItems) -> None:
        self._name = name
        self._pending = pending

    def open(self, storage: Any, stock_open: Callable[[], IO[bytes]]) -> IO[bytes]:
        return stock_open()

    def export(self, exporter: Any, stock_export: Callable[[Any], None], item: Any) -> bool:
        try:
            self._write(exporter, stock_export, item)
        except (OSError, BeansError) as error:
            self.fail(error)
        except Exception as error:
            reason = f"The feed {self._name} cannot hold an item: {describe(error)}"
            logger.exception(reason)
            self._pending.rejected[id(item)] = reason
        else:
            return True
        return False

    def finish(self, slot: Any) -> None:
        """Most batches are stored where their feed says."""

    def fail(self, error: Exception) -> None:
        self._pending.fault = self._pending.fault or f"Cannot write to the feed {self._name}: {error}"

    def _write(self, exporter: Any, stock_export: Callable[[Any], None], item: Any) -> None:
        stock_export(item)


class DocumentBatch(Batch):
    """A JSON or XML file, which a second document would make unreadable."""

    def open(self, storage: Any, stock_open: Callable[[], IO[bytes]]) -> IO[bytes]:
        appends = isinstance(storage, FileFeedStorage) and "a" in storage.write_mode
        is_file = appends and not storage.path.startswith("/dev/") and os.path.isfile(storage.path)
        if is_file and os.path.getsize(storage.path):
            raise SettingsError(
                "it already holds a document, and a second would make it unreadable. Overwrite it with -O, or append "
                "to a JSON Lines or CSV file"
            )
        return stock_open()


class DurableBatch(Batch):
    """Appends whole records, which can be synced before their page is acknowledged."""

    def __init__(
        self, destination: Destination, pending: PendingItems, *, resumed: bool, stale: list[str] | None
    ) -> None:
        """`stale` are the files to overwrite, or None for any. Others may hold the items of a worker that joined."""
        super().__init__(destination.name, pending)
        self._destination = destination
        self._resumed = resumed
        self._stale = stale
        self._file: Any = None
        self._first = True

    def open(self, storage: Any, stock_open: Callable[[], IO[bytes]]) -> IO[bytes]:
        if self._destination.layout is None:
            self._file = stock_open()
            if self._destination.holds_items:
                self._pending.unsaved[storage] = self._name
        else:
            self._file = RecordFile(storage.path, self._destination.layout, resumed=self._resumed)
            if self._stale is None or os.path.abspath(storage.path) in map(os.path.abspath, self._stale):
                os.ftruncate(self._file.fileno(), 0)
            self._file.repair()
            self._pending.folders.add(os.path.dirname(os.path.abspath(storage.path)))
        return cast("IO[bytes]", self._file)

    def _write(self, exporter: Any, stock_export: Callable[[Any], None], item: Any) -> None:
        safe = isinstance(self._file, RecordFile)
        with self._file.record() if safe else nullcontext():
            if self._first and isinstance(exporter, CsvItemExporter) and not isinstance(exporter, CsvExporter):
                continue_table(exporter, self._file, item)
            self._first = False
            stock_export(item)
            if self._destination.streams:
                self._drain(exporter)
        if safe and self not in self._pending.unsynced:
            self._pending.unsynced[self] = os.dup(self._file.fileno())

    def _drain(self, exporter: Any) -> None:
        """An exporter may have put a buffer of its own in front of the file."""
        for stream in vars(exporter).values():
            if isinstance(stream, io.TextIOWrapper | io.BufferedWriter):
                stream.flush()
        self._file.flush()
