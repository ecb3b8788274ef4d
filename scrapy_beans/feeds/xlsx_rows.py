"""Values as Excel's cells, and the rows of cells that wait on disk until their book is written."""

import datetime as dt
import json
import os
import pickle
import sys
import tempfile
import weakref
from collections.abc import Hashable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from scrapy_beans.feeds.columns import Column, as_text
from scrapy_beans.pipelines.data import json_data

Numeric = tuple[float, str, int]
"""A number, the format that shows it, and its width in characters. To Excel, dates and times are numbers too."""
Cell = str | bool | Numeric
Row = dict[int, Cell]

_DIGITS = 15
_DECIMAL_PLACES = 20
_LARGEST = 9.99999999999999e307
_DAY = dt.timedelta(days=1)
_DAY_ZERO = dt.datetime(1899, 12, 30)
# Excel counts a 29 February 1900, so programs disagree about the days before it.
_FIRST_DAY = dt.datetime(1900, 3, 1) - _DAY_ZERO
_LAST_MOMENT = dt.datetime(9999, 12, 31, 23, 59, 59, 999_000) - _DAY_ZERO
_CHUNK = 2**17
_json_text = json.JSONEncoder(ensure_ascii=False).encode


class Caveat(Enum):
    """What the reader of a cell should be told."""

    AS_TEXT = "Excel cannot hold %.60s exactly, so it and others like it are text, which formulas such as SUM skip."
    NOT_ITS_TYPE = "%.60r is text, though the field is not. It and others like it stay text, which SUM skips."
    MICROSECONDS = "%s is stored whole, but Excel and pandas show it and others like it only to the millisecond."


def to_cell(value: object, column: Column | None) -> tuple[Cell | None, Caveat | None]:
    """`column` has the field's annotation, which a value that a hook or a pipeline has set may not follow."""
    while isinstance(value, Enum):
        value = value.value
    if column is not None and value is not None:
        if type(value) is str:
            return value, Caveat.NOT_ITS_TYPE if column.is_declared_number_or_time else None
        if column.is_declared_text:
            return as_text(Decimal(value) if type(value) is int else value), None
    if value is None or type(value) is str or type(value) is bool:
        return value, None
    if isinstance(value, int | float | Decimal):
        if number := _number(value):
            return number, None
        # `str` refuses an integer of thousands of digits.
        return str(Decimal(value) if isinstance(value, int) else json_data(value)), Caveat.AS_TEXT
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _time(value) or (json_data(value), Caveat.AS_TEXT)
    data = json_data(value)
    return data if isinstance(data, str) else _json_text(data), None


def _number(value: float | Decimal) -> Numeric | None:
    if isinstance(value, int):
        return (int(value), "0", len(str(value))) if abs(value) < 10**_DIGITS else None
    if isinstance(value, float):
        return (float(value), "General", 11) if not value or sys.float_info.min <= abs(value) <= _LARGEST else None
    if not value.is_finite() or value.adjusted() >= _DIGITS:
        return None
    _, digits, exponent = value.as_tuple()
    places = max(0, -int(exponent))
    if any(digits[_DIGITS:]) or places > _DECIMAL_PLACES:
        return None
    return (float(value), f"0.{'0' * places}", len(f"{value:f}")) if places else _number(int(value))


def _time(value: dt.date | dt.time | dt.timedelta) -> tuple[Numeric, Caveat | None] | None:
    zone = ""
    if isinstance(value, dt.timedelta):
        span, pattern = value, "[h]:mm:ss"
    elif isinstance(value, dt.time):
        if value.tzinfo is not None:
            return None
        span, pattern = dt.datetime.combine(_DAY_ZERO, value) - _DAY_ZERO, "hh:mm:ss"
    elif isinstance(value, dt.datetime):
        span, pattern = value.replace(tzinfo=None) - _DAY_ZERO, "yyyy-mm-dd hh:mm:ss"
        # A cell has no zone. In UTC, the moments of different zones still sort and subtract rightly.
        if (offset := value.utcoffset()) is not None:
            span, zone = span - offset, ' "UTC"'
    else:
        span, pattern = value - _DAY_ZERO.date(), "yyyy-mm-dd"
    earliest = _FIRST_DAY if isinstance(value, dt.date) else dt.timedelta(0)
    days = span / _DAY
    is_fine = span.microseconds % 1000 != 0
    # From the year 2079 on, a float of days is too coarse for microseconds.
    if not earliest <= span <= _LAST_MOMENT or (is_fine and days * _DAY != span):
        return None
    pattern += (".000" if span.microseconds else "") + zone
    return (days, pattern, max(len(pattern), len(str(value)))), Caveat.MICROSECONDS if is_fine else None


class Spool:
    """One temporary file for all the tables of a book. It has no name, so not even a kill leaves it behind."""

    def __init__(self, folder: str | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def put(self, rows: list[bytes]) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(rows, self._file)
        return offset

    def get(self, offset: int) -> list[bytes]:
        self._file.seek(offset)
        rows: list[bytes] = pickle.load(self._file)
        return rows


class SpooledTable:
    """The rows of one type of item. A column can be added at any time, since the header is written last."""

    def __init__(self, name: str, spool: Spool, titles: Mapping[Any, Any]) -> None:
        self.name = name
        self.titles: list[str] = []
        self.length = 0
        self.kind: type | None = None
        self.annotated: Mapping[str, Column] = {}
        self._spool = spool
        self._columns: dict[Hashable, int] = {}
        self._offsets: list[int] = []
        self._recent: list[bytes] = []
        self._recent_size = 0
        for field, title in titles.items():
            self._add_column(field, title)

    def declare(self, kind: type) -> None:
        """Type the next rows by this class's annotations."""
        item = Column("")
        item.declare_item(kind)
        self.kind, self.annotated = kind, item.fields

    def _add_column(self, field: Hashable, title: object) -> None:
        self._columns[field] = len(self.titles)
        self.titles.append(str(json_data(title)))

    def add(self, cells: Mapping[Any, Cell | None]) -> None:
        for field in cells:
            if field not in self._columns:
                self._add_column(field, field)
        row = pickle.dumps({self._columns[field]: cell for field, cell in cells.items() if cell is not None})
        self._recent.append(row)
        self._recent_size += len(row)
        self.length += 1
        if self._recent_size >= _CHUNK:
            self._offsets.append(self._spool.put(self._recent))
            self._recent, self._recent_size = [], 0

    def rows(self) -> Iterator[Row]:
        for offset in self._offsets:
            yield from map(pickle.loads, self._spool.get(offset))
        yield from map(pickle.loads, self._recent)
