"""A feed that is one table, whole only once closed, as a Parquet file is."""

import logging
import pickle
import shutil
import weakref
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from tempfile import TemporaryFile
from typing import IO, Any

from itemadapter import ItemAdapter

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds.columns import Column, by_name
from scrapy_beans.feeds.exporters import WholeFileExporter

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 20
_CHUNK_CELLS = 200_000

Row = dict[str, Any]
"""The values by field name. A row may lack some of the table's columns."""


class TableExporter(WholeFileExporter):
    """Keeps the rows in a temporary file until the feed closes, since the last row may add a column or widen one."""

    def __init__(self, file: IO[bytes], *, beans: Iterable[type[Bean]] = (), **options: Any) -> None:
        super().__init__(file, **options)
        if len(set(self._chosen.values())) < len(self._chosen):
            raise SettingsError('two of its "fields" have the same title. Give each its own')
        self._table = Column("")
        for bean in beans:
            self._table.declare_item(bean)
        # Closed by `finish_exporting`. It has no name, so a kill leaves nothing behind.
        self._spool = TemporaryFile(dir=self.temp_dir)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    @abstractmethod
    def write_table(self, file: IO[bytes], columns: Mapping[str, Column], rows: Iterator[Row]) -> None:
        """Write the whole table to a seekable file, and leave it open. `columns` are by title, in order.

        A cell is `row.get(column.name)`, as `Column.add` returned it.
        """

    def export_item(self, item: Any) -> None:
        values: Iterable[tuple[str, Any]]
        if not isinstance(item, dict):
            self._table.declare_item(type(item))
        if isinstance(item, Bean):
            values = [(name, getattr(item, name)) for name in exported_names(type(item))]
        else:
            fields = ItemAdapter(item)
            serialized = {key: self.serialize_field(fields.get_field_meta(key), key, fields[key]) for key in fields}
            values = by_name(serialized).items()
        column, chosen = self._table.field, self._chosen
        self.add_row({name: column(name).add(value) for name, value in values if not chosen or name in chosen})

    def add_row(self, row: Row) -> None:
        self._spool.write(pickle.dumps(row, pickle.HIGHEST_PROTOCOL))

    def finish_exporting(self) -> None:
        titles = self._chosen or {name: name for name in self._table.fields}
        columns = {str(title): self._table.field(name) for name, title in titles.items()}
        # Standard output and post-processing cannot seek, and a writer that fails must leave nothing in them.
        with self._spool, TemporaryFile(dir=self.temp_dir) as whole:
            self.write_table(whole, columns, self._rows())
            whole.seek(0)
            shutil.copyfileobj(whole, self.file)
        for column in columns.values():
            _warn_of_escapes(column)

    def chunks(self, rows: Iterator[Row]) -> Iterator[list[Row]]:
        """The rows that `write_table` was given, in lists that are small however long a row is."""
        chunk: list[Row] = []
        start = 0
        for row in rows:
            chunk.append(row)
            if self._spool.tell() - start >= _CHUNK_BYTES or len(chunk) * len(self._table.fields) >= _CHUNK_CELLS:
                yield chunk
                chunk, start = [], self._spool.tell()
        if chunk:
            yield chunk

    def _rows(self) -> Iterator[Row]:
        end = self._spool.tell()
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield pickle.load(self._spool)


def _warn_of_escapes(column: Column) -> None:
    if column.escaped:
        logger.warning(
            "%s: %d of the values had a lone surrogate, which UTF-8 cannot hold. It is written as text, like \\ud83d.",
            column.name,
            column.escaped,
        )
    for part in column.parts:
        _warn_of_escapes(part)
