"""Values as Excel's cells."""

import datetime as dt
import json
import sys
from decimal import Decimal
from enum import Enum

from scrapy_beans.feeds.columns import Column, as_text
from scrapy_beans.pipelines.data import json_data

Numeric = tuple[float, str, int]
"""A number, the format that shows it, and its width in characters. To Excel, dates and times are numbers too."""
Cell = str | bool | Numeric

_DIGITS = 15
_DECIMAL_PLACES = 20
_LARGEST = 9.99999999999999e307
_DAY = dt.timedelta(days=1)
_DAY_ZERO = dt.datetime(1899, 12, 30)
# Excel counts a 29 February 1900, so programs disagree about the days before it.
_FIRST_DAY = dt.datetime(1900, 3, 1) - _DAY_ZERO
_LAST_MOMENT = dt.datetime(9999, 12, 31, 23, 59, 59, 999_000) - _DAY_ZERO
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
