"""Excel feeds, with a sheet for each type of item."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing
from typing import IO, Any

from itemadapter import ItemAdapter

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.extras import needing
from scrapy_beans.feeds.exporters import WholeFileExporter
from scrapy_beans.feeds.xlsx_rows import Caveat, Cell, Spool, SpooledTable, to_cell

logger = logging.getLogger(__name__)


class XlsxExporter(WholeFileExporter):
    """Keeps the rows on disk, and writes the book at the end. Each of `beans` gets a sheet even if it has no item."""

    def __init__(self, file: IO[bytes], *, beans: Iterable[type[Bean]] = (), **options: Any) -> None:
        super().__init__(file, **options)
        self._spool = Spool(self.temp_dir)
        self._tables: dict[tuple[str, str], SpooledTable] = {}
        self._warned: set[tuple[str, object, Caveat]] = set()
        for bean in beans:
            self._table(bean)

    @classmethod
    def require_library(cls) -> None:
        with needing("xlsx", "The feed format xlsx"):
            import xlsxwriter  # noqa: F401

    def export_item(self, item: Any) -> None:
        values = self._values(item)
        table = self._table(type(item))
        cells: dict[Any, Cell | None] = {}
        for name, value in values.items():
            cells[name], caveat = to_cell(value, table.annotated.get(name))
            if caveat:
                self._report(caveat, table, name, cells[name] if caveat is Caveat.AS_TEXT else value)
        table.add(cells)

    def finish_exporting(self) -> None:
        from scrapy_beans.feeds.xlsx_book import BookWriter

        # Most programs read only the first sheet, so it should not be an empty one.
        tables = sorted(self._tables.values(), key=lambda table: not table.length) or [self._table(dict)]
        with closing(self._spool), tempfile.TemporaryDirectory(prefix="beans-xlsx-", dir=self.temp_dir) as folder:
            # Writing a ZIP file takes seeks, which a storage may not allow.
            path = os.path.join(folder, "book.xlsx")
            writer = BookWriter(path, folder, self._spool)
            writer.write(tables)
            with open(path, "rb") as book:
                shutil.copyfileobj(book, self.file)
        if writer.long_text_count and self.stats is not None:
            self.stats.inc_value("beans/xlsx/long_texts", writer.long_text_count)

    def _values(self, item: Any) -> dict[Any, Any]:
        chosen = self._chosen
        if isinstance(item, Bean):
            return {name: getattr(item, name) for name in exported_names(type(item)) if not chosen or name in chosen}
        adapter = ItemAdapter(item)
        return {
            name: self.serialize_field(adapter.get_field_meta(name), name, value)
            for name, value in adapter.items()
            if not chosen or name in chosen
        }

    def _table(self, kind: type) -> SpooledTable:
        # By name, since a rule file that is reloaded makes its classes anew.
        key = ("", "") if issubclass(kind, dict) else (kind.__module__, kind.__qualname__)
        if key not in self._tables:
            names = exported_names(kind) if issubclass(kind, Bean) else ItemAdapter.get_field_names_from_class(kind)
            titles = self._chosen or {name: name for name in names or ()}
            self._tables[key] = SpooledTable("Items" if issubclass(kind, dict) else kind.__name__, self._spool, titles)
        table = self._tables[key]
        if key != ("", "") and kind is not table.kind:
            table.declare(kind)
        return table

    def _report(self, caveat: Caveat, table: SpooledTable, name: object, value: object) -> None:
        if caveat is Caveat.AS_TEXT and self.stats is not None:
            self.stats.inc_value("beans/xlsx/values_as_text")
        if (table.name, name, caveat) not in self._warned:
            self._warned.add((table.name, name, caveat))
            logger.warning("%s.%s: %s", table.name, name, caveat.value % (value,))
