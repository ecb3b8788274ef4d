"""Durations. A month or a year has no fixed length, and a number that names no unit needs `format=`."""

import re
import unicodedata
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

from scrapy_beans.conversion.numbers import number_converter
from scrapy_beans.conversion.origin import Converter, ValueContext, mismatch, shown
from scrapy_beans.conversion.vocabulary import LETTER, Vocabulary, plain_text, vocabulary_of
from scrapy_beans.errors import DeclarationError, ReadError

_SECONDS: dict[str, int | Fraction] = {
    "week": 604800,
    "day": 86400,
    "hour": 3600,
    "minute": 60,
    "second": 1,
    "millisecond": Fraction(1, 1000),
}
_NEXT_SMALLER = {"hour": "minute", "minute": "second"}
# The unit of a number that names none, and of the first part of "1:30".
_NUMBER_FORMATS = {f"{unit}s": unit for unit in _SECONDS}
_CLOCK_FORMATS = {"%H:%M": "hour", "%M:%S": "minute"}

_AMOUNT = r"[0-9]+(?:[.,][0-9]+)?"
_match_iso = re.compile(
    rf"""(?P<sign>[-+]?)P(?!$)(?:(?P<year>{_AMOUNT})Y)?(?:(?P<month>{_AMOUNT})M)?(?:(?P<week>{_AMOUNT})W)?
    (?:(?P<day>{_AMOUNT})D)?(?:(?<!P(?=T$))T(?:(?P<hour>{_AMOUNT})H)?(?:(?P<minute>{_AMOUNT})M)?
    (?:(?P<second>{_AMOUNT})S)?)?""",
    re.I | re.X,
).fullmatch
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_RAISED_DIGIT = re.compile("[⁰¹²³⁴-⁹₀-₉]")
# These make the duration other than its digits say, or make it a range or a time of day.
_UNREAD = re.compile(
    r"""\b(?:half|quarters?|thirds?|minus|overnight|demie?|quart|medi[ao]|cuarto|mezz[ao]|quarto|meia|halbe?n?|halv|viertel|kwartier
    |половиной|pół|buçuk|반)\b|半|[一二两三四五六七八九十][个個]?(?:時間|小[时時]|[天日分])
    |[한두세네]\ ?시간|^\ ?(?:[ap]\.?m|UTC|GMT|Uhr|o'clock)\b
    |\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|(?:twen|thir|for|fif)ty)
    \ (?:(?:to|or|-)\ )?$""",
    re.I | re.X,
)
_ADVICE = "Use re= to pick out one duration, or parse= to convert it."


class _UnclearError(ValueError):
    """A duration has no certain reading. The arguments are the reason and the advice."""


def duration_converter(format: str | None, decimal: str | None) -> Converter:
    if format is not None and format not in _NUMBER_FORMATS | _CLOCK_FORMATS:
        choices = ", ".join(f'"{each}"' for each in _NUMBER_FORMATS | _CLOCK_FORMATS)
        raise DeclarationError(f"format={format!r} is not for a timedelta. Pass one of {choices}, or leave it out.")
    to_decimal = number_converter(Decimal, decimal)

    def convert(value: Any, origin: ValueContext, lang: str | None) -> timedelta:
        if isinstance(value, timedelta):
            return value
        if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
            raise mismatch(value, "a timedelta")

        def number(digits: str) -> Fraction:
            # The point of a JSON number is no thousands separator.
            is_plain = digits.isdigit() or not isinstance(value, str)
            return Fraction(digits if is_plain else to_decimal(digits, origin, lang))

        try:
            text = f"{value:f}" if isinstance(value, Decimal) and abs(value.adjusted()) < 30 else str(value)
            return timedelta(microseconds=round(_seconds(text, format, lang, number) * 1_000_000))
        except OverflowError:
            raise ReadError(f"{shown(value)} is too long for a timedelta", _ADVICE) from None
        except ValueError as error:
            reason, advice = error.args if isinstance(error, _UnclearError) else (error, _ADVICE)
            raise ReadError(f"{shown(value)} is not a timedelta: {reason}", advice) from None

    return convert


def _seconds(text: str, format: str | None, lang: str | None, number: Callable[[str], Fraction]) -> Fraction:
    # Normalising would make 11/2 of 1½, and 52 of 5².
    text = _VULGAR_FRACTION.sub(lambda found: f" {unicodedata.normalize('NFKC', found[0])}", text)
    text = plain_text(_RAISED_DIGIT.sub(r" \g<0>", text)).replace("⁄", "/")
    if iso := _match_iso(text):
        amounts = {unit: each for unit, each in iso.groupdict().items() if each and unit != "sign"}
        total = _sum([(Fraction(each.replace(",", ".")), unit) for unit, each in amounts.items()])
        return -total if iso["sign"] == "-" else total
    if re.search(r"(?<![^ :])-?P\d|-PT|PT(?:-|$)", text):
        raise ValueError("it is not valid ISO 8601")
    # Sites also write "PT20 Mins" and "PT0D0H30M", which read as words do.
    return _in_words(text, format, vocabulary_of(lang), number)


def _in_words(text: str, format: str | None, words: Vocabulary, number: Callable[[str], Fraction]) -> Fraction:
    find_parts, is_joint, find_unit = _patterns(words)
    parts = list(find_parts(text))
    if not parts:
        raise ValueError("it has no digits")
    before, after = text[: parts[0].start()], text[parts[-1].end() :]
    if not all(is_joint(text[one.end() : other.start()]) for one, other in pairwise(parts)):
        raise ValueError("it is a range, or has other numbers beside the duration")
    for side in (before, after):
        if unread := _UNREAD.search(side) or find_unit(side):
            raise ValueError(f"{unread[0].strip()!r} changes it in a way that is not understood")
    if before[-1:].isnumeric() or before.endswith(" -"):
        raise ValueError(f"{before[-1]!r} changes it in a way that is not understood")
    amounts_read: list[tuple[Fraction, str]] = []
    for part in parts:
        unit = _unit(part, words, format, alone=len(parts) == 1) if part["unit"] else None
        if part["sixtieths"]:
            amounts_read += _clock(part, unit or _CLOCK_FORMATS.get(format or ""))
            continue
        if unit is None and (not re.match(r" ?\w", after) or (after[0] == " " and text[: part.start()].endswith("h"))):
            # The 30 of "1h30".
            is_tail = part is parts[-1] and amounts_read and re.fullmatch("[0-5][0-9]", part["amount"] or "")
            unit = _NEXT_SMALLER.get(amounts_read[-1][1]) if is_tail else None
            unit = unit or (_NUMBER_FORMATS.get(format or "") if len(parts) == 1 else None)
        if unit is None:
            raise _UnclearError(
                "a number has no known unit",
                'For a bare number, pass format=, such as format="minutes". For another language, pass locale=.',
            )
        amounts_read.append((_amount(part, unit, number), unit))
    if before == "-" and len(parts) > 1 and parts[-1]["sixtieths"]:
        # Python and PostgreSQL write minus one hour as "-1 day, 23:00:00".
        raise ValueError("its minus sign could be for the first number, or for all")
    return -_sum(amounts_read) if before == "-" else _sum(amounts_read)


@lru_cache(maxsize=256)
def _patterns(words: Vocabulary) -> tuple[Any, Any, Any]:
    """The patterns for a number with its unit, for the text between two of those, and for a unit with no number."""
    unit = rf"{words.units.pattern}(?!{LETTER})"
    part = (
        r"(?:(?P<first>\d+)(?P<sixtieths>(?::[0-5]\d){1,2}(?:[.,]\d+)?)(?![\d:])"
        r"|(?:(?P<whole>\d+)(?: | and | & ))?(?P<fraction>\d/[1-9])(?!\d)"
        r"|(?P<amount>\d+(?:[.,]\d+)*|(?<![\w.])\.\d+))"
        # A page may give the unit twice, once for screen readers: "15 minutes mins".
        rf"(?:[- ]?(?P<unit>{unit})(?:\(s\))?\.?(?: ?(?!{words.conjunction} )(?P<again>{unit})\.?)?)?"
    )
    return (
        re.compile(part, re.I).finditer,
        re.compile(rf" ?[,:]? ?(?:{words.conjunction} ?)?", re.I).fullmatch,
        # "time" is Danish and Norwegian for hour, and also ends many an English label.
        re.compile(rf"(?<![\w/])(?<!per )(?!(?<![eé]n )time\b)(?=\w{{3}}){words.units.pattern}(?![\w:])", re.I).search,
    )


def _unit(part: re.Match[str], words: Vocabulary, format: str | None, *, alone: bool) -> str:
    units: set[str] = words.units.meanings(part["unit"])
    if part["again"]:
        units = units & words.units.meanings(part["again"])
    if len(units) > 1 and not alone:
        # The "m" of "1h 30m" is no month.
        units = units & _SECONDS.keys()
    if (chosen := _NUMBER_FORMATS.get(format or "")) in units:
        return chosen
    if len(units) != 1:
        advice = 'Pass format=, such as format="minutes".'
        raise _UnclearError(f"the unit of {part[0]!r} could be read in two ways", advice)
    return min(units)


def _amount(part: re.Match[str], unit: str, number: Callable[[str], Fraction]) -> Fraction:
    if part["fraction"]:
        if Fraction(part["fraction"]) >= 1:
            raise ValueError("it may be a range")
        return int(part["whole"] or 0) + Fraction(part["fraction"])
    if unit == "hour" and part["unit"] and re.fullmatch(r"\d+[.,](?:[1-5]0|15|45)", part["amount"]):
        raise ValueError(f"{part['amount']} could be a decimal number, or hours and minutes")
    return number(part["amount"])


def _clock(part: re.Match[str], unit: str | None) -> list[tuple[Fraction, str]]:
    amounts = [Fraction(each.replace(",", ".")) for each in (part["first"] + part["sixtieths"]).split(":")]
    if len(amounts) == 3 and unit in (None, *_NEXT_SMALLER, "second"):
        return list(zip(amounts, ("hour", "minute", "second"), strict=True))
    if unit not in _NEXT_SMALLER:
        raise _UnclearError("it could be hours and minutes, or minutes and seconds", 'Pass format="%H:%M" or "%M:%S".')
    return list(zip(amounts, (unit, _NEXT_SMALLER[unit]), strict=True))


def _sum(amounts: list[tuple[Fraction, str]]) -> Fraction:
    if any(amount and unit not in _SECONDS for amount, unit in amounts):
        raise _UnclearError("months and years have no fixed length", "Read it as a str, or use parse=.")
    fixed = [(amount, _SECONDS[unit]) for amount, unit in amounts if unit in _SECONDS]
    if any(larger <= smaller for (_, larger), (_, smaller) in pairwise(fixed)):
        raise ValueError("it has more than one duration")
    return sum((amount * seconds for amount, seconds in fixed), Fraction())


def iso_duration(duration: timedelta) -> str:
    """ISO 8601, with one spelling for each length: `PT1H30M`, `P2DT0.5S`, `-PT5M`, `PT0S`."""
    length = abs(duration)
    hours, minutes = divmod(length.seconds // 60, 60)
    seconds = f"{length.seconds % 60}.{length.microseconds:06}".rstrip("0").rstrip(".")
    parts = (f"{hours}H", f"{minutes}M", f"{seconds}S")
    clock = "".join(part for part in parts if part[:-1] != "0")
    sign, days = "-" if duration.days < 0 else "", f"{length.days}D" if length.days else ""
    return f"{sign}P{days}{clock and 'T'}{clock}" if duration else "PT0S"
