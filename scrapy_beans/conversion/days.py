"""The calendar date in a text. An order that nothing settles is an error, and so is a year of another era."""

import re
from datetime import date
from functools import lru_cache

from scrapy_beans.conversion.vocabulary import ENGLISH, LETTER, Vocabulary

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
    """Beside a year of our time, an era counts only if it touches the date, since "Victoria, BC" is a place."""
    if year_first and before == "-":
        raise ValueError("its year is negative")
    is_recent = 1900 <= year < 2100
    for era in _eras(words).finditer(before):
        if not is_recent or (year_first and not before[era.end() :].strip(". ")):
            raise ValueError(f"{era[0]!r} names another era")
    for era in _eras(words).finditer(after):
        if not is_recent or re.fullmatch(rf"\W*(?:(?:{words.joining_words}|[г日일])\W*)?", after[: era.start()], re.I):
            raise ValueError(f"{era[0]!r} names another era")
