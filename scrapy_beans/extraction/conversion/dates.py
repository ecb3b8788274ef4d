"""Dates and times. Nothing is filled in from today, and an order that the digits do not settle is an error."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.conversion.clock import check_words, split_offset, split_time
from scrapy_beans.extraction.conversion.origin import Converter, Origin, mismatch, shown

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {key: number for number, name in enumerate(_NAMES.split(), 1) for key in (name, name[:3])} | {"sept": 9}
_YEAR = r"(?P<year>\d{4})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})\.?"
_SHAPES = [
    re.compile(rf"(?<!\d){shape}(?!\d)", re.I | re.A)
    for shape in (
        rf"{_YEAR} ?[-/._ ,|·年년] ?(?P<month>\d\d?) ?[-/._ ,|·月월] ?{_DAY}",
        rf"{_DAY}\.?(?: of |[-/ ])?{_MONTH_NAME},?[-/ ]?{_YEAR}",
        rf"{_MONTH_NAME}(?: the |[-/ ])?{_DAY}(?: ?, ?|[-/ ]){_YEAR}",
        rf"{_YEAR}(?:, |[-/. ]){_MONTH_NAME}[-/ ]{_DAY}",
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_YEAR}",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_is_iso = re.compile(
    r"""(?:\d{4}-(?:\d\d-\d\d|W\d\d-\d)T\d\d(?::\d\d(?::\d\d(?:[.,]\d+)?)?)?|\d{8}T\d{4}(?:\d\d(?:[.,]\d+)?)?)
    (?:Z|[-+]\d\d(?::?[0-5]\d)?)?|\d{4}-W\d\d-\d""",
    re.A | re.X,
).fullmatch
_is_timestamp = re.compile(r"\d{9,10}(?:\.\d+)?|\d{13}").fullmatch
_PLAIN = str.maketrans("−–‐‑", "----", "\u061c\u200b\u200e\u200f\u202a\u202c")
# After a space, a true minus sign is no dash of a range.
_MINUS_OFFSET = re.compile(r"(?<=\s)−(\d\d):(\d\d)(?![\d:])")
_MAX_LENGTH = 1000
_ADVICE = 'Pass format=, such as format="%d/%m/%Y", or use re= or parse=.'


def date_converter(type_: type, format: str | None) -> Converter:
    if format is not None:
        _check_format(type_, format)

    def convert(value: Any, origin: Origin, lang: str | None) -> Any:
        if isinstance(value, datetime):
            return _narrow(value, type_)
        if isinstance(value, type_):
            return value
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise mismatch(value, f"a {type_.__name__}")
        text = str(value).strip()
        if format is None and _is_timestamp(text):
            advice = "For Unix time, pass a parse= that calls datetime.fromtimestamp."
            raise ReadError(f"{shown(value)} is not a {type_.__name__}", advice)
        try:
            if format is not None:
                return _narrow(datetime.strptime(text, format), type_)
            return _read(text, type_)
        except ValueError as error:
            raise ReadError(f"{shown(value)} is not a {type_.__name__}: {error}", _ADVICE) from None

    return convert


def _check_format(type_: type, format: str) -> None:
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(format), format)
    except (ValueError, TypeError, re.error) as error:
        raise DeclarationError(f"format={format!r} is not a strptime format ({error}).") from None
    codes = set(re.findall("%(.)", format))
    # A month alone, such as "%B %Y", is a fair way to ask for its first day; a missing year would become 1900.
    if not codes.intersection("HIXc" if type_ is time else "YyGxc"):
        raise DeclarationError(
            f"format={format!r} has no {'hour' if type_ is time else 'year'}. Write it in strptime's codes, "
            'as in "%d/%m/%Y %H:%M", or use parse=.'
        )
    if "I" in codes and "p" not in codes:
        raise DeclarationError(f"format={format!r} has a 12-hour clock and no %p. Add it, or use %H.")
    if "p" in codes and "I" not in codes:
        raise DeclarationError(f"format={format!r} has %p, which only changes a 12-hour clock. Use %I for the hour.")
    if "d" in codes and not codes.intersection("mbB"):
        raise DeclarationError(f"format={format!r} has a day and no month. The month is %m; %M is the minute.")
    if "Z" in codes and "z" not in codes:
        raise DeclarationError(f"format={format!r} has %Z, which drops the zone. Use %z, or parse=.")


def _narrow(moment: datetime, type_: type) -> date | time:
    return moment if type_ is datetime else moment.date() if type_ is date else moment.timetz()


def _read(text: str, type_: type) -> date | time:
    if type_ is date and len(text) == 10 and text[4] == text[7] == "-":
        with suppress(ValueError):
            return date.fromisoformat(text)
    if _is_iso(text):
        return _narrow(datetime.fromisoformat(text), type_)
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"it has more than {_MAX_LENGTH} characters")
    text = _MINUS_OFFSET.sub(r"-\1\2", unicodedata.normalize("NFKC", text))
    text = " ".join(text.translate(_PLAIN).split())
    if type_ is date:
        return _date(split_time(text)[1]) if ":" in text else _date(split_time(split_offset(text)[1])[1])
    zone, text = split_offset(text)
    clock, rest = split_time(text)
    check_words(text, clock)
    if type_ is datetime:
        return datetime.combine(_date(rest), clock or time(tzinfo=zone))
    if clock is None:
        raise ValueError("it has no time of day")
    if re.search(r"\d", rest) and not any(shape.search(rest) for shape in _SHAPES):
        raise ValueError("it has other numbers beside the time")
    return clock


def _date(text: str) -> date:
    found = next(filter(None, (shape.search(text) for shape in _SHAPES)), None)
    if found is None:
        raise ValueError("it has no four-digit year with a month and a day")
    if re.search(r"\d", text[: found.start()] + text[found.end() :]):
        raise ValueError("it has other numbers beside the date")
    if "month" in found.re.groupindex:
        month, day = _MONTHS.get(found["month"].lower()) or int(found["month"]), int(found["day"])
    else:
        month, day = sorted((int(found["first"]), int(found["second"])))
        if month != day <= 12:
            raise ValueError("the day and month could be either way round")
    year = int(found["year"])
    if 2500 <= year < 2700 or (1300 <= year < 1500 and not re.search("[a-z]", found[0], re.I)):
        raise ValueError(f"{year} may be a year of the Buddhist, Persian or Islamic calendar")
    return date(year, month, day)
