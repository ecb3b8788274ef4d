"""CSV feeds with a column for every field of every bean type."""

import bz2
import codecs
import csv
import gzip
import json
import logging
import lzma
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from io import BytesIO
from numbers import Number
from typing import IO, Any, NamedTuple, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.statscollectors import StatsCollector

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds.exporters import accepted_beans, chosen_fields
from scrapy_beans.pipelines.data import holds_bean, json_data
from scrapy_beans.runtime.feed_exporter import warn_of_dropped_fields

logger = logging.getLogger(__name__)

_COMPRESSED: dict[bytes, Callable[..., IO[str]]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class Existing(NamedTuple):
    first_row: list[str]
    ends_mid_line: bool


def read_existing(file: object, encoding: str, dialect: Any) -> Existing:
    """Looks at the file behind a feed's stream. Anything but a local file in append mode counts as empty."""
    target = file.file if isinstance(file, PostProcessingManager) else file
    path = getattr(target, "name", None)
    appends = "a" in str(getattr(target, "mode", ""))
    if not (appends and isinstance(path, str) and os.path.isfile(path) and os.path.getsize(path)):
        return Existing([], False)
    try:
        with open(path, "rb") as raw:
            start = raw.read(8)
            raw.seek(max(0, os.path.getsize(path) - 4))
            end = raw.read()
        opener: Callable[..., IO[str]] = open
        if target is not file:
            opener = next((reader for magic, reader in _COMPRESSED.items() if start.startswith(magic)), open)
        with opener(path, "rt", encoding=encoding, errors="replace", newline="") as text:
            lines = (line.removeprefix("\ufeff") for line in text)
            first_row = next(filter(None, csv.reader(lines, dialect)), [])
    except (OSError, EOFError, ValueError, csv.Error, lzma.LZMAError) as error:
        logger.warning("Cannot read the header of %s (%s), so the new rows get a header of their own.", path, error)
        return Existing([], target is file)
    # The zeros are the rest of a line feed in UTF-16 or UTF-32.
    ended = end.rstrip(b"\0").endswith((b"\n", b"\r"))
    return Existing(first_row, bool(first_row) and target is file and not ended)


def prepare_to_append(exporter: CsvItemExporter, file: object) -> Existing:
    """Set the exporter up to write after the rows that the file already has."""
    existing = read_existing(file, exporter.stream.encoding, exporter.csv_writer.dialect)
    if existing.first_row and codecs.lookup(exporter.stream.encoding).name == "utf-8-sig":
        # A compressed stream cannot tell that it is not at the start, and would put a BOM in the next cell.
        exporter.stream.reconfigure(encoding="utf-8", errors=exporter.stream.errors)
    if existing.ends_mid_line:
        exporter.stream.write(exporter.csv_writer.dialect.lineterminator)
    return existing


def continue_table(exporter: CsvItemExporter, file: object, first_item: Any) -> None:
    """Make Scrapy's own CSV exporter use the file's existing header, and not write a second one."""
    existing = prepare_to_append(exporter, file)
    chosen = chosen_fields(exporter)
    titles = chosen or {name: name for name in ItemAdapter(first_item).field_names()}
    names = {str(title): name for name, title in titles.items()}
    if not exporter.include_headers_line or not existing.first_row:
        return
    require_columns([title for title in names if title not in existing.first_row])
    exporter.include_headers_line = False
    exporter.fields_to_export = [names.get(title, "" if chosen else title) for title in existing.first_row]
    if not chosen:
        warn_of_dropped_fields(exporter)


def require_columns(missing: list[str]) -> None:
    if missing:
        raise SettingsError(
            f"its header has no column for {', '.join(missing)}. Export to a new file, add the columns to this one, "
            'or choose the columns with the feed\'s "fields"'
        )


_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"
_FORMULA_STARTS = (*_SIGNS, "\t", "\r", "\n")
# A spreadsheet that expects another delimiter ignores our quotes, and begins a cell after each of its own and after
# each line break. A signed number and a line of a bulleted list run nothing there.
_INNER_FORMULA = (
    r"(?<=[{separators}\t\r\n])"
    r'(?![-+][0-9][0-9.,]{{0,40}}(?:[;\t\r\n]|"?\]?\Z))'
    r"(?!(?<=[\r\n])[-+] [^\r\n(|!=]*(?:[\r\n]|\Z))"
    r'"*[{signs}]'
)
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
        separators = ";" if self.csv_writer.dialect.delimiter == "," else ";,"
        self._inner_formula = re.compile(_INNER_FORMULA.format(separators=separators, signs=re.escape(_SIGNS)))
        self._stock_started = self._stock_header = False

    @classmethod
    def from_crawler(cls, crawler: Crawler, file: BytesIO, **options: Any) -> Self:
        options.setdefault("escape_formulas", crawler.settings.getbool("BEANS_CSV_ESCAPE_FORMULAS", True))
        return cls(file, beans=accepted_beans(crawler, file), stats=crawler.stats, **options)

    def export_item(self, item: Any) -> None:
        if self._columns is None:
            if not self._beans and not holds_bean(item):
                if not self._stock_started:
                    self._stock_header = self.include_headers_line
                    continue_table(self, self._file, item)
                    self._stock_started = True
                super().export_item(item)
                return
            self._columns = list(self.fields_to_export or ()) if self._stock_header else self._write_header(item)
            self._expected = frozenset(self._columns)
        values = ItemAdapter(item)
        data = json_data(item) if holds_bean(item) else dict(self._stock_fields(item))
        self.csv_writer.writerow(
            [self._cell(data[name], values[name]) if name in data else "" for name in self._columns]
        )
        self._report_lost(item, data if isinstance(item, Bean) else values)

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
        existing = prepare_to_append(self, self._file)

        header = {name: self._text(str(title)) for name, title in titles.items()}
        by_title = {title: name for name in titles for title in (self._encodable(str(titles[name])), header[name])}
        if existing.first_row and self.include_headers_line:
            present = {by_title.get(title) for title in existing.first_row}
            require_columns([title for name, title in header.items() if name not in present])
        # In a feed without headers, a row of data may happen to hold a field's name.
        if existing.first_row and (self.include_headers_line or by_title.keys() >= set(existing.first_row)):
            return [by_title.get(title, "" if self._chosen else title) for title in existing.first_row]
        if self.include_headers_line:
            self.csv_writer.writerow(header.values())
        return list(titles)

    def _cell(self, data: Any, original: object) -> Any:
        if isinstance(data, dict | list):
            text = _json_text(data)
            text = text if self._can_encode(text) else _ascii_json_text(data)
            # JSON's own escape hides the sign, and leaves the data as it was.
            return self._inner_formula.sub(_json_escape, text) if self._escape_formulas else text
        if not isinstance(data, str) and (data is None or isinstance(data, Number)):
            return data
        text = data if isinstance(data, str) else str(data)
        return text if _is_number(original) else self._text(text)

    def _text(self, text: str) -> str:
        if self._escape_formulas:
            text = self._inner_formula.sub(_apostrophe, text)
            if text.startswith(_FORMULA_STARTS):
                text = f"'{text}"
        return self._encodable(text)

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
        asked = (name for name in values if not self._chosen or name in self._chosen)
        if lost := [name for name in asked if values[name] is not None and name not in self._expected]:
            if self._stats is not None:
                self._stats.inc_value("beans/csv/values_lost", len(lost))
            raise ValueError(
                f"{type(item).__name__}.{lost[0]}: the CSV header has no such column, so the row lacks its value. "
                'Export to a new file with the column in the feed\'s "fields", or use JSON Lines.'
            )


def _apostrophe(formula: re.Match[str]) -> str:
    return f"'{formula[0]}"


def _json_escape(formula: re.Match[str]) -> str:
    return f"{formula[0][:-1]}\\u{ord(formula[0][-1]):04x}"


def _is_number(value: object) -> bool:
    """Decimals and durations are the numbers that JSON data holds as text."""
    number = value.value if isinstance(value, Enum) else value
    return isinstance(number, timedelta) or (isinstance(number, Decimal) and number.is_finite())
