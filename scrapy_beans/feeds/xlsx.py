"""Excel feeds, with a sheet for each type of item."""

import logging
from collections.abc import Iterable, Mapping
from functools import lru_cache
from tempfile import TemporaryDirectory
from typing import IO, Any

from scrapy_beans.beans import Bean
from scrapy_beans.extras import needing
from scrapy_beans.feeds.columns import Column
from scrapy_beans.feeds.table import Row, Table, WholeFileExporter
from scrapy_beans.feeds.xlsx_cells import Caveat, to_cell

logger = logging.getLogger(__name__)


class XlsxExporter(WholeFileExporter):
    """Each of `beans` gets a sheet even if it has no item."""

    def __init__(self, file: IO[bytes], *, beans: Iterable[type[Bean]] = (), **options: Any) -> None:
        super().__init__(file, **options)
        self._tables: dict[tuple[str, str], Table] = {}
        self._warned: set[tuple[str, str, Caveat]] = set()
        for bean in beans:
            self._table(bean)

    @classmethod
    def require_library(cls) -> None:
        with needing("xlsx", "The feed format xlsx"):
            import xlsxwriter  # noqa: F401

    def export_item(self, item: Any) -> None:
        kind: type = type(item)
        table, annotated = self._table(kind), _annotated(kind)
        row: Row = {}
        for name, value in self._values(item).items():
            row[name], caveat = to_cell(value, annotated.get(name))
            if caveat:
                self._report(caveat, table, name, row[name] if caveat is Caveat.AS_TEXT else value)
        table.add(row)

    def write_tables(self, file: IO[bytes]) -> None:
        from scrapy_beans.feeds.xlsx_book import BookWriter

        # Most programs read only the first sheet, so it should not be an empty one.
        tables = sorted(self._tables.values(), key=lambda table: not table.length) or [self._table(dict)]
        with TemporaryDirectory(prefix="beans-xlsx-", dir=self.temp_dir) as folder:
            writer = BookWriter(file, folder, self._spool)
            writer.write(tables)
        if writer.long_text_count and self.stats is not None:
            self.stats.inc_value("beans/xlsx/long_texts", writer.long_text_count)

    def _table(self, kind: type) -> Table:
        # By name, since a rule file that is reloaded makes its classes anew.
        key = ("", "") if issubclass(kind, dict) else (kind.__module__, kind.__qualname__)
        if key not in self._tables:
            self._tables[key] = Table("Items" if issubclass(kind, dict) else kind.__name__, self._spool, self._chosen)
            self._tables[key].item.declare_item(kind)
        return self._tables[key]

    def _report(self, caveat: Caveat, table: Table, name: str, value: object) -> None:
        if caveat is Caveat.AS_TEXT and self.stats is not None:
            self.stats.inc_value("beans/xlsx/values_as_text")
        if (table.name, name, caveat) not in self._warned:
            self._warned.add((table.name, name, caveat))
            logger.warning("%s.%s: %s", table.name, name, caveat.value % (value,))


@lru_cache(maxsize=1024)
def _annotated(kind: type) -> Mapping[str, Column]:
    """The fields as this class types them. After a reload, its table may have been made for other types."""
    item = Column("")
    item.declare_item(kind)
    return item.fields
