"""CSV feeds with a column for every field of every bean type."""

import json
import logging
from collections.abc import Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from io import BytesIO
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter
from scrapy.statscollectors import StatsCollector

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.pipelines.data import holds_bean, json_data
from scrapy_beans.pipelines.feeds.appending import continue_table, go_on_from_existing
from scrapy_beans.pipelines.feeds.fields import chosen_fields
from scrapy_beans.pipelines.feeds.stock import item_classes

logger = logging.getLogger(__name__)

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_json_text = json.JSONEncoder(ensure_ascii=False).encode
_ascii_json_text = json.JSONEncoder().encode


class CsvExporter(CsvItemExporter):
    """`beans` are the types to make columns for. With none, the feed is Scrapy's own until a bean arrives."""

    def __init__(
        self,
        file: BytesIO,
        *,
        beans: Iterable[type[Bean]] = (),
        escape_formulas: bool = True,
        stats: StatsCollector | None = None,
        **options: Any,
    ) -> None:
        super().__init__(file, **options)
        self._file = file
        self._beans = list(beans)
        self._escape_formulas = escape_formulas
        self._stats = stats
        self._chosen = chosen_fields(self)
        self._columns: list[str] | None = None
        self._expected: frozenset[str] = frozenset()
        self._reported: set[tuple[type, str]] = set()
        self._stock_started = self._stock_header = False

    @classmethod
    def from_crawler(cls, crawler: Crawler, file: BytesIO, **options: Any) -> Self:
        options.setdefault("escape_formulas", crawler.settings.getbool("BEANS_CSV_ESCAPE_FORMULAS", True))
        return cls(file, beans=_accepted_beans(crawler, file), stats=crawler.stats, **options)

    def export_item(self, item: Any) -> None:
        if self._columns is None:
            if not self._beans and not holds_bean(item):
                if not self._stock_started:
                    self._stock_started, self._stock_header = True, self.include_headers_line
                    continue_table(self, self._file, item)
                super().export_item(item)
                return
            self._columns = list(self.fields_to_export or ()) if self._stock_header else self._write_header(item)
            self._expected = frozenset(self._columns)
        values = ItemAdapter(item)
        data = json_data(item) if holds_bean(item) else dict(self._stock_fields(item))
        self._report_lost(item, data if isinstance(item, Bean) else values)
        self.csv_writer.writerow(
            [self._cell(data[name], values[name]) if name in data else "" for name in self._columns]
        )

    def _stock_fields(self, item: Any) -> Iterable[tuple[str, Any]]:
        adapter = ItemAdapter(item)
        for name, value in adapter.items():
            cell = self.serialize_field(adapter.get_field_meta(name), name, value)
            yield name, cell.decode(self.stream.encoding) if isinstance(cell, bytes) else cell

    def _write_header(self, first_item: Any) -> list[str]:
        """Returns the name of the field that goes in each column."""
        names = [name for bean in self._beans for name in exported_names(bean)]
        names += exported_names(type(first_item)) if isinstance(first_item, Bean) else ItemAdapter(first_item)
        titles = self._chosen or {name: name for name in names}
        existing = go_on_from_existing(self, self._file)

        by_title = {self._encodable(title): name for name, title in titles.items()}
        known = [title in by_title for title in existing.first_row]
        # In a feed without headers, a row of data may happen to hold a field's name.
        if any(known) and (self.include_headers_line or all(known)):
            return [by_title.get(title, "" if self._chosen else title) for title in existing.first_row]
        if self.include_headers_line:
            if existing.first_row:
                logger.warning(
                    "The CSV file starts with %s, which names none of the fields %s, so the new rows get a header "
                    "of their own. Export to a new file to have one table.",
                    existing.first_row,
                    list(by_title),
                )
            self.csv_writer.writerow(map(self._encodable, titles.values()))
        return list(titles)

    def _cell(self, data: Any, original: object) -> Any:
        if isinstance(data, dict | list):
            text = _json_text(data)
            return text if self._can_encode(text) else _ascii_json_text(data)
        if not isinstance(data, str):
            return data
        if self._escape_formulas and data.startswith(_FORMULA_STARTS) and not _is_number(original):
            data = f"'{data}"
        return self._encodable(data)

    def _can_encode(self, text: str) -> bool:
        try:
            text.encode(self.stream.encoding)
        except UnicodeEncodeError:
            return False
        return True

    def _encodable(self, text: str) -> str:
        if text.isascii() or self.stream.errors != "strict" or self._can_encode(text):
            return text
        return text.encode(self.stream.encoding, "backslashreplace").decode(self.stream.encoding)

    def _report_lost(self, item: object, values: Mapping[str, Any]) -> None:
        if self._expected.issuperset(values):
            return
        for name, value in values.items():
            if value is None or name in self._expected or (self._chosen and name not in self._chosen):
                continue
            if self._stats is not None:
                self._stats.inc_value("beans/csv/values_lost")
            if (type(item), name) not in self._reported:
                self._reported.add((type(item), name))
                logger.error(
                    "%s.%s: the CSV header has no such column, so its values are left out. Export to a new file "
                    'with the column in the feed\'s "fields", or use JSON Lines.',
                    type(item).__name__,
                    name,
                )


def _is_number(value: object) -> bool:
    """Decimals and durations are the numbers that JSON data holds as text."""
    number = value.value if isinstance(value, Enum) else value
    return isinstance(number, timedelta) or (isinstance(number, Decimal) and number.is_finite())


def _accepted_beans(crawler: Crawler, file: object) -> list[type[Bean]]:
    beans: list[type[Bean]] = list(getattr(crawler.spider, "item_beans", ()))
    classes = item_classes(crawler, file)
    if not classes:
        return beans
    accepted = [bean for bean in beans if issubclass(bean, tuple(classes))]
    return accepted + [kind for kind in classes if issubclass(kind, Bean) and kind is not Bean]
