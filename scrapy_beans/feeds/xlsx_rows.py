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
_FIRST_DAY = dt.date(1900, 3, 1)
_CHUNK = 2**17
_json_text = json.JSONEncoder(ensure_ascii=False).encode


def to_cell(value: object) -> tuple[Cell | None, bool]:
    """The value's cell, and whether it is a number or a time that had to become text to stay exact."""
    while isinstance(value, Enum):
        value = value.value
    if value is None or type(value) is str or type(value) is bool:
        return value, False
    if isinstance(value, int | float | Decimal | dt.date | dt.time | dt.timedelta):
        if numeric := _number(value) if isinstance(value, int | float | Decimal) else _time(value):
            return numeric, False
        # `str` refuses an integer of thousands of digits.
        return str(Decimal(value) if isinstance(value, int) else json_data(value)), True
    data = json_data(value)
    return data if isinstance(data, str) else _json_text(data), False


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


def _time(value: dt.date | dt.time | dt.timedelta) -> Numeric | None:
    if isinstance(value, dt.timedelta):
        if not dt.timedelta(0) <= value <= dt.datetime.max - _DAY_ZERO:
            return None
        span, pattern = value, "[h]:mm:ss"
    elif isinstance(value, dt.time | dt.datetime) and value.tzinfo is not None:
        return None
    elif isinstance(value, dt.time):
        span, pattern = dt.datetime.combine(_DAY_ZERO, value) - _DAY_ZERO, "hh:mm:ss"
    elif value.toordinal() < _FIRST_DAY.toordinal():
        return None
    elif isinstance(value, dt.datetime):
        span, pattern = value - _DAY_ZERO, "yyyy-mm-dd hh:mm:ss"
    else:
        span, pattern = value - _DAY_ZERO.date(), "yyyy-mm-dd"
    if span.microseconds % 1000:
        return None
    pattern += ".000" if span.microseconds else ""
    return span / _DAY, pattern, max(len(pattern), len(str(value)))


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


class Table:
    """The rows of one type of item. A column can be added at any time, since the header is written last."""

    def __init__(self, name: str, spool: Spool, titles: Mapping[Any, Any]) -> None:
        self.name = name
        self.titles: list[str] = []
        self.length = 0
        self._spool = spool
        self._columns: dict[Hashable, int] = {}
        self._offsets: list[int] = []
        self._recent: list[bytes] = []
        self._recent_size = 0
        for field, title in titles.items():
            self._add_column(field, title)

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
