"""Dates and times. Nothing is filled in from today, and what could be read in two ways is an error."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from scrapy_beans.conversion.clock import check_words, split_offset, split_time, split_zone
from scrapy_beans.conversion.origin import Converter, ValueContext, mismatch, shown
from scrapy_beans.conversion.vocabulary import (
    ENGLISH,
    LETTER,
    MAX_LENGTH,
    Vocabulary,
    plain_text,
    vocabulary_of,
)
from scrapy_beans.conversion.zones import at_offset, in_zone, start_of_day, under_abbreviation
from scrapy_beans.errors import DeclarationError, ReadError

_YEAR = r"(?P<year>\d{4})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|ste|ro|o|°|:?e|-?го|-?е)?"
# A label in an element of its own runs into the month, as in "UpdatedApril 1, 2023".
_WORD_START = rf"(?:(?<!{LETTER})|(?-i:(?<=[a-z])(?=[A-Z][a-z])))"
# Known on every page, since one that quotes such a year may not name its language.
OTHER_ERA = r"""(?-i:B\.?\ ?E|A\.?\ ?H|AUC|aC|[aA]\.\ ?[cC]|TCN|MÖ|SM)|b\.?\ ?c(?:\.?\ ?e)?
    |before\ (?:christ|(?:the\ )?common\ era)|hijri|v(?:\.|oor|or)?\ ?chr\w*|v\.\ ?u\.\ ?z|av(?:\.|ant)?\ ?j[-.\ ]*c
    |av(?:\.|ant)\ (?:jésus|notre\ ère)|a(?:ntes\ de|vanti)\ cristo|a\.\ ?de\ c|a\.\ ?e\.\ ?c|[fe]\.?\ ?kr|p\.\ ?n\.\ ?e
    |до\ н(?:\.|ашей|ашої)?\ ?[эе]\w*|до\ р\.\ ?х|π\.\ ?χ
    |公元前|西元前|紀元前|기원전|佛[历曆]|พ\.\ ?ศ|هـ|هجري\w?|ق\.\ ?م"""


class NoDateError(ValueError):
    """Nothing in the text has the shape of a date."""


@lru_cache(maxsize=256)
def _shapes(words: Vocabulary) -> list[re.Pattern[str]]:
    month = rf"(?P<name>{words.months.pattern})\.?"
    joined = rf" ?{words.joining_words}\.? ?"
    shapes = [
        rf"{_YEAR} ?[-/._ ,|·年년] ?(?P<month>\d\d?) ?[-/._ ,|·月월] ?{_DAY}",
        rf"{_DAY}\.?(?:[-/ ]|{joined})?{month},?(?:[-/ ]|{joined})?{_YEAR}",
        rf"{_WORD_START}{month}(?:[-/ ]|{joined})?{_DAY}(?:\.? ?, ?|\.? |[-/]|,?{joined}){_YEAR}",
        rf"{_YEAR}(?:[,.] |[-/. ]|\.?{joined}){month}(?:[-/ ]|{joined}){_DAY}",
        rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?{_YEAR}",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    ]
    if words is not ENGLISH:
        shapes.append(rf"{_YEAR}[-.]?{joined},? ?{_DAY}\.?[- ]{month}(?!{LETTER})")
    return [re.compile(rf"(?<!\d){shape}(?!\d)", re.I) for shape in shapes]


@lru_cache(maxsize=256)
def _eras(words: Vocabulary) -> re.Pattern[str]:
    pattern = f"(?x:{OTHER_ERA})|{words.earlier_era}"
    return re.compile(rf"(?<!{LETTER})(?:{pattern})(?!{LETTER})", re.I)


def find_date(text: str, words: Vocabulary) -> re.Match[str] | None:
    return next(filter(None, (shape.search(text) for shape in _shapes(words))), None)


def read_date(found: re.Match[str] | None, words: Vocabulary) -> date:
    """The date that `find_date` found in a text with no time. Raises `ValueError` if it cannot be read for certain."""
    if found is None:
        raise NoDateError("it has no four-digit year with a month and a day")
    # A page may give one date twice, as published and as updated.
    before, after = found.string[: found.start()], found.string[found.end() :].replace(found[0], "")
    if re.search(r"\d", before + after):
        raise ValueError("it has other numbers beside the date")
    parts = found.groupdict()
    if "name" in parts:
        month, day = month_number(parts["name"], words), int(parts["day"])
        if words.weekdays.meanings(parts["name"]) and found.start("name") < found.start("day"):
            _check_only_month(parts["name"], f"{before} {after}", words)
    elif "month" in parts:
        month, day = int(parts["month"]), int(parts["day"])
    else:
        month, day = sorted((int(parts["first"]), int(parts["second"])))
        if month != day <= 12:
            # Software made in the USA writes 04/03/2020 on pages of any language, but it does not use dots.
            if parts["mark"] != "." or not words.puts_day_first:
                raise ValueError("the day and month could be either way round")
            month, day = int(parts["second"]), int(parts["first"])
    year = int(parts["year"])
    if before or after:
        _check_era(year, before, after, found.start("year") == found.start(), words)
    if 2500 <= year < 2700 or (1300 <= year < 1500 and "name" not in parts):
        raise ValueError(f"{year} may be a year of the Buddhist, Persian or Islamic calendar")
    return date(year, month, day)


def month_number(name: str, words: Vocabulary) -> int:
    numbers: set[int] = words.months.meanings(name)
    if len(numbers) != 1:
        raise ValueError(f"{name!r} could be month {' or '.join(map(str, sorted(numbers)))}")
    return min(numbers)


def _check_only_month(name: str, rest: str, words: Vocabulary) -> None:
    """The "mar." before a day is Tuesday in French, if the month stands elsewhere."""
    others = re.findall(rf"(?<!\w){words.months.pattern}(?!\w)", rest, re.I)
    if any(not words.weekdays.meanings(other) for other in others):
        raise ValueError(f"{name!r} could be a month or a day of the week")


def _check_era(year: int, before: str, after: str, year_first: bool, words: Vocabulary) -> None:
    """Beside a recent year, an era counts only if it touches the date, since "Victoria, BC" is a place."""
    if year_first and before == "-":
        raise ValueError("its year is negative")
    is_recent = 1900 <= year < 2100
    for era in _eras(words).finditer(before):
        if not is_recent or (year_first and not before[era.end() :].strip(". ")):
            raise ValueError(f"{era[0]!r} names another era")
    for era in _eras(words).finditer(after):
        if not is_recent or re.fullmatch(rf"\W*(?:(?:{words.joining_words}|[г日일])\W*)?", after[: era.start()], re.I):
            raise ValueError(f"{era[0]!r} names another era")


_is_iso = re.compile(
    r"""(?:\d{4}-(?:\d\d-\d\d|W\d\d-\d)T\d\d(?::\d\d(?::\d\d(?:[.,]\d+)?)?)?|\d{8}T\d{4}(?:\d\d(?:[.,]\d+)?)?)
    (?:Z|[-+]\d\d(?::?[0-5]\d)?)?|\d{4}-W\d\d-\d""",
    re.A | re.X,
).fullmatch
_is_timestamp = re.compile(r"\d{9,10}(?:\.\d+)?|\d{13}").fullmatch
_is_number = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?").fullmatch
_UNITS_IN_A_SECOND = {"unix": 1, "unix_ms": 1000}
# As seconds this is the year 2286, and as milliseconds it is April 1970. So it tells the two units apart.
_UNIX_LIMIT = 10**10
_FEED_ZONES = {"UT": 0, "UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
_FEED_ZONES |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_match_feed_date = re.compile(
    rf"""(?P<weekday>(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),\ ?)?
    (?P<day>\d\d?\ (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec))\ (?P<year>\d{{4}}|(?(weekday)\d\d|(?!)))
    \ (?P<clock>\d\d?:\d\d(?::\d\d)?)\ (?P<zone>{"|".join(_FEED_ZONES)}|[-+]\d{{4}})""",
    re.I | re.X,
).fullmatch
# After a space, a true minus sign is no dash of a range.
_MINUS_OFFSET = re.compile(r"(?<=\s)−(\d\d):(\d\d)(?![\d:])")
# In "12:30 am 14. März" it means "on".
_GERMAN_ON = re.compile(r"\bam (?=\d\d?\.|(?:Mo|Di|Mi|Do|Fr|Sa|So)(?:\b|\w+(?:tag|woch)))")
_ADVICE = 'Pass format=, such as format="%d/%m/%Y", or use re= or parse=.'
_LOCALE_ADVICE = 'If a name is not in the language of the page, pass locale=, such as locale="fr".'


def date_converter(type_: type, format: str | None, timezone: str | None = None) -> Converter:
    """`timezone` is the zone of a `datetime` that names none, and the one whose day and hour Unix time is given in."""
    if timezone is not None and type_ is datetime and format not in _UNITS_IN_A_SECOND:
        return _zoned_converter(format, ZoneInfo(timezone))
    is_unix = format in _UNITS_IN_A_SECOND
    if format is not None and not is_unix:
        _check_format(type_, format)
    has_names = bool({"a", "A", "b", "B"}.intersection(re.findall("%(.)", format or "")))

    def convert(value: Any, origin: ValueContext, lang: str | None) -> Any:
        if isinstance(value, datetime):
            return _narrow(value, type_)
        if isinstance(value, type_):
            return value
        if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
            raise mismatch(value, f"a {type_.__name__}")
        if format is not None and is_unix:
            moment = _from_unix(value, format)
            return _narrow(at_offset(moment, ZoneInfo(timezone)) if timezone else moment, type_)
        text = str(value).strip()
        if format is None and _is_timestamp(text):
            advice = f'For Unix time, pass format="{"unix_ms" if text[10:].isdigit() else "unix"}". Or use parse=.'
            raise ReadError(f"{shown(value)} is not a {type_.__name__}", advice)
        if not isinstance(value, str | int):
            raise mismatch(value, f"a {type_.__name__}")
        try:
            if format is None:
                return _read(text, type_, lang)
            return _narrow(_by_format(text, format, vocabulary_of(lang) if has_names else ENGLISH), type_)
        except ValueError as error:
            may_be_a_name = has_names or (isinstance(error, NoDateError) and any(map(str.isalpha, text)))
            advice = f"{_LOCALE_ADVICE} {_ADVICE}" if may_be_a_name else _ADVICE
            raise ReadError(f"{shown(value)} is not a {type_.__name__}: {error}", advice) from None

    return convert


_ABBREVIATION = re.compile(r"\(?(?<![A-Za-z])(?!UTC|GMT)([A-Z]{2,4}T|MSK|WI[BT]A?)\b\)?(?![-+]\d)")


def _zoned_converter(format: str | None, zone: ZoneInfo) -> Converter:
    read: Callable[..., datetime] = date_converter(datetime, format)

    def has_no_time(value: Any) -> bool:
        if format is not None:
            return not re.search("%[HIXc]", format)
        text = str(value).strip()
        return not (_is_iso(text) and "T" in text) and split_time(plain_text(text))[0] is None

    def convert(value: Any, origin: ValueContext, lang: str | None) -> datetime:
        if isinstance(value, str) and (found := _ABBREVIATION.search(value)):
            with suppress(ReadError):
                moment = read(value[: found.start()] + value[found.end() :], origin, lang)
                if moment.tzinfo is None and (named := under_abbreviation(moment, found[1], zone)):
                    return named
        moment = read(value, origin, lang)
        if moment.tzinfo is not None:
            return moment
        try:
            return in_zone(moment, zone)
        except ReadError:
            if moment.time() == time() and has_no_time(value):
                return start_of_day(moment, zone)
            raise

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
            'as in "%d/%m/%Y %H:%M", pass "unix" or "unix_ms", or use parse=.'
        )
    if "I" in codes and "p" not in codes:
        raise DeclarationError(f"format={format!r} has a 12-hour clock and no %p. Add it, or use %H.")
    if "p" in codes and "I" not in codes:
        raise DeclarationError(f"format={format!r} has %p, which only changes a 12-hour clock. Use %I for the hour.")
    if "d" in codes and not codes.intersection("mbB"):
        raise DeclarationError(f"format={format!r} has a day and no month. The month is %m; %M is the minute.")
    if "Z" in codes and "z" not in codes:
        raise DeclarationError(f"format={format!r} has %Z, which drops the zone. Use %z, or parse=.")
    if era := re.search(rf"(?<![\w%])(?:{OTHER_ERA})(?!\w)", format.partition("%Y")[2], re.I | re.X):
        raise DeclarationError(f"format={format!r} would drop the era {era[0]!r}. Read the year as an int or a str.")


def _narrow(moment: datetime, type_: type) -> date | time:
    return moment if type_ is datetime else moment.date() if type_ is date else moment.timetz()


def _from_unix(value: str | float | Decimal, format: str) -> datetime:
    number = Decimal(str(value)) if not isinstance(value, str) or _is_number(value.strip()) else None
    if number is None or not number.is_finite():
        raise ReadError(f"{shown(value)} is not Unix time", "Use re= to pick out the number, or leave out format=.")
    size, per_second = number.copy_abs(), _UNITS_IN_A_SECOND[format]
    if size >= _UNIX_LIMIT * per_second:
        advice = 'For milliseconds, pass format="unix_ms".' if size < _UNIX_LIMIT * 1000 else "Use parse=."
        raise ReadError(f'{shown(value)} is too large for format="{format}"', advice)
    if format == "unix_ms" and 0 < size < _UNIX_LIMIT:
        raise ReadError(f'{shown(value)} is too small for format="unix_ms"', 'For seconds, pass format="unix".')
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=round(number * 1_000_000 / per_second))


def _by_format(text: str, format: str, words: Vocabulary) -> datetime:
    """`strptime`, given its own names in place of the page's. The format's order tells a weekday from a month."""
    if words is ENGLISH or len(text) > MAX_LENGTH:
        return datetime.strptime(text, format)
    done, rest = "", text
    for code in re.findall("%(.)", format):
        if code not in "aAbB":
            continue
        # The 日 of "14日" is not Sunday.
        names, joined = (words.months, LETTER) if code in "bB" else (words.weekdays, rf"{LETTER}|\d")
        found = re.search(rf"(?<!{joined})({names.pattern})(?!{LETTER})\.?", rest, re.I)
        if found is None:
            raise ValueError(f"it has no name for %{code}")
        if code in "bB":
            name = (calendar.month_name if code == "B" else calendar.month_abbr)[month_number(found[1], words)]
        else:
            name = (calendar.day_name if code == "A" else calendar.day_abbr)[min(names.meanings(found[1]))]
        done, rest = done + rest[: found.start()] + name, rest[found.end() :]
    return datetime.strptime(done + rest, re.sub(r"(%[aAbB])\.", r"\1", format))


def _read(text: str, type_: type, lang: str | None) -> date | time:
    if type_ is date and len(text) == 10 and text[4] == text[7] == "-":
        with suppress(ValueError):
            return date.fromisoformat(text)
    if _is_iso(text):
        return _narrow(datetime.fromisoformat(text), type_)
    text, words = plain_text(_MINUS_OFFSET.sub(r"-\1\2", text)), vocabulary_of(lang)
    # Chinese servers write CST for their own zone.
    if (feed_date := _match_feed_date(text)) and not (words.language == "zh" and text.upper().endswith("CST")):
        text, words = _spelled_out(feed_date), ENGLISH
    if words.language == "de":
        text = _GERMAN_ON.sub("", text)
    zone, text = split_offset(text) if type_ is not date or ":" not in text else (None, text)
    clock, rest = split_time(text)
    if clock is not None and clock.tzinfo is None:
        zone, rest = split_zone(rest)
        clock = clock.replace(tzinfo=zone)
    found = find_date(rest, words)
    if type_ is date:
        return read_date(found, words)
    # A month in capitals, such as MART, would pass for a zone.
    month = found and found.groupdict().get("name")
    check_words(text.replace(month, " ") if month else text, clock, words)
    if type_ is datetime:
        return datetime.combine(read_date(found, words), clock or time(tzinfo=zone))
    if clock is None:
        raise ValueError("it has no time of day")
    if found is None and re.search(r"\d", rest):
        raise ValueError("it has other numbers beside the time")
    return clock


def _spelled_out(feed_date: re.Match[str]) -> str:
    """A date of RFC 822 with its year in full and its zone as an offset."""
    year, zone = feed_date["year"], feed_date["zone"].upper()
    century = "" if len(year) == 4 else "20" if year < "50" else "19"
    offset = f"{_FEED_ZONES[zone]:+03}00" if zone in _FEED_ZONES else zone
    return f"{feed_date['day']} {century}{year} {feed_date['clock']} {offset}"
