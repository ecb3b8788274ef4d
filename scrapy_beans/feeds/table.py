"""Feeds of tables that are whole only once closed, as Parquet and Excel files are."""

import os
import pickle
import shutil
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from tempfile import TemporaryFile
from typing import IO, Any, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exporters import BaseItemExporter
from scrapy.statscollectors import StatsCollector

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.feeds.columns import Column, as_name, by_name
from scrapy_beans.feeds.exporters import accepted_beans, chosen_fields

_CHUNK_BYTES = 1 << 20

Row = dict[str, Any]
"""The cells by field name. A row may lack some of its table's columns."""


class Table:
    """Rows that wait on disk, since the last of them may add a column or widen one. Tables can share a `spool`."""

    def __init__(self, name: str, spool: IO[bytes], chosen: Mapping[str, str]) -> None:
        self.name = name
        self.item = Column("")
        """Its fields are the columns."""
        self.length = 0
        self._spool = spool
        self._chosen = chosen
        self._offsets: list[int] = []
        self._recent: list[bytes] = []
        self._recent_size = 0

    @property
    def titles(self) -> Mapping[str, str]:
        """The columns to write, in order, by field name."""
        return self._chosen or {name: name for name in self.item.fields}

    def add(self, row: Row) -> None:
        for name in row:
            self.item.field(name)
        self._recent.append(pickle.dumps(row))
        self._recent_size += len(self._recent[-1])
        self.length += 1
        if self._recent_size >= _CHUNK_BYTES:
            self._offsets.append(self._spool.seek(0, os.SEEK_END))
            pickle.dump(self._recent, self._spool)
            self._recent, self._recent_size = [], 0

    def chunks(self) -> Iterator[Iterator[Row]]:
        """The rows, in parts that are small however long a row is."""
        for offset in self._offsets:
            self._spool.seek(offset)
            yield map(pickle.loads, pickle.load(self._spool))
        yield map(pickle.loads, self._recent)


class WholeFileExporter(BaseItemExporter):
    """Keeps its tables until the feed closes, and then writes the whole file. Nothing can be added to that file."""

    def __init__(
        self, file: IO[bytes], *, stats: StatsCollector | None = None, temp_dir: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.require_library()
        self.file = file
        self.stats = stats
        self.temp_dir = temp_dir
        self._chosen = {as_name(key): as_name(title) for key, title in chosen_fields(self).items()}
        # Closed by `finish_exporting`. It has no name, so a kill leaves nothing behind.
        self._spool = TemporaryFile(dir=temp_dir)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    @classmethod
    def from_crawler(cls, crawler: Crawler, file: IO[bytes], **options: Any) -> Self:
        """A subclass takes `beans`: the types to make columns for, even if no item of theirs arrives."""
        options.setdefault("temp_dir", crawler.settings["FEED_TEMPDIR"] or None)
        return cls(file, beans=accepted_beans(crawler, file), stats=crawler.stats, **options)

    @classmethod
    @abstractmethod
    def require_library(cls) -> None:
        """Raise `SettingsError` if the writer is not installed. Scrapy imports every exporter, used or not."""

    @abstractmethod
    def write_tables(self, file: IO[bytes]) -> None:
        """Write everything to a seekable file, and leave it open."""

    def finish_exporting(self) -> None:
        # Standard output and post-processing cannot seek, and a writer that fails must leave nothing in them.
        with self._spool, TemporaryFile(dir=self.temp_dir) as whole:
            self.write_tables(whole)
            whole.seek(0)
            shutil.copyfileobj(whole, self.file)

    def _values(self, item: Any) -> dict[str, Any]:
        """The fields that the feed asks for, after their serializers."""
        chosen = self._chosen
        if isinstance(item, Bean):
            return {name: getattr(item, name) for name in exported_names(type(item)) if not chosen or name in chosen}
        fields = ItemAdapter(item)
        keys = (key for key in fields if not chosen or as_name(key) in chosen)
        return by_name({key: self.serialize_field(fields.get_field_meta(key), key, fields[key]) for key in keys})
