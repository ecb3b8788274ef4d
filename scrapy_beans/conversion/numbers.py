"""The one number in a text, with its sign and magnitude."""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from scrapy_beans.conversion.magnitudes import is_part_of_name, power_of
from scrapy_beans.conversion.origin import Converter, ValueContext, mismatch, shown
from scrapy_beans.conversion.signs import CURRENCY, is_negative
from scrapy_beans.conversion.vocabulary import is_locale
from scrapy_beans.errors import ReadError

_is_grouped = re.compile(
    r"[0-9]*|[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
).fullmatch
_is_ambiguous = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
_NO_GROUPS = str.maketrans("", "", ".,' ")

# The languages in which a page's own label is believed. CLDR gives a point to every language that it has no data
# for, and sites often put a country's code where the language belongs: "si" for Slovenia is Sinhala.
_LANGUAGES = """
    af az be bg bn bs ca cs cy da de el en es et eu fi fil fr ga gl gu he hi hr hu hy id is it ja ka kk kn ko lt lv mk
    ml mr ms mt nb nl nn no pl pt ro ru sk sl sq sr sv sw ta te th tr uk ur vi zh
"""
_BELIEVED = frozenset(_LANGUAGES.split())
_TAG = re.compile(r"([a-z]+)(?:-[a-z]{4})?(?:-([a-z]{2}|[0-9]{3}))?(?![a-z0-9])")


class AmbiguousError(Exception):
    """The digits have two readings, which the message gives."""


def separator_of_locale(locale: str) -> str:
    """The decimal separator that Unicode CLDR gives a locale that it knows."""
    from babel.numbers import get_decimal_symbol

    return get_decimal_symbol(locale.replace("-", "_"))


@lru_cache(maxsize=256)
def separator_of(lang: str | None) -> str | None:
    """The decimal separator of the language that a page names, if it is certain."""
    tag = _TAG.match((lang or "").lower().replace("_", "-"))
    if tag is None or tag[1] not in _BELIEVED:
        return None
    language, region = tag.groups()
    is_known = region is not None and is_locale(f"{language}-{region}")
    separator = separator_of_locale(f"{language}-{region}" if is_known else language)
    # English sites of a country that writes a comma use either.
    if language == "en" and region and (separator == "," or not is_known or region in ("150", "001")):
        return None
    return separator


def ungrouped(digits: str, decimal: str | None) -> str | None:
    """The digits with a decimal point and no groups, or None if they are no number."""
    if decimal is None:
        if _is_ambiguous(digits):
            raise AmbiguousError(f"{digits.translate(_NO_GROUPS)} or {digits.replace(',', '.')}")
        if _is_grouped(digits):
            return digits.translate(_NO_GROUPS)
        decimal = "." if digits.rfind(".") > digits.rfind(",") else ","
    whole, point, fraction = digits.partition(decimal)
    if not _is_grouped(whole) or (point and not fraction.isdigit()):
        return None
    return f"{whole.translate(_NO_GROUPS) or 0}.{fraction}".rstrip(".")


# A price with nothing to decide. Three decimals could be a thousands group.
_is_simple = re.compile(r"[$€£¥￥]?([0-9]{1,30}(?:\.[0-9]{1,2})?)").fullmatch
_is_whole = re.compile(r"(\D{0,40})([0-9]{1,15})(\D{0,40})").fullmatch
_is_machine_written = re.compile(r"-?[0-9]+\.[0-9]+").fullmatch
_TO_ASCII = str.maketrans(
    "．，－＋−–﹣➖’ʼ٫٬ＫｋＭＢ（）\xa0\u202f\u2009\u2007",
    ".,-+----''.'KkMB()    ",
    "\xad\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufeff",
)
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_NUMBER = re.compile(
    r"((?:(?<![\w.,/)])[.,])?[0-9]+(?:[.,'][0-9]+| [0-9]{3}(?![0-9]))*)(?:[eE]([-+]?[0-9]{1,3})(?![0-9]))?"
)
# Fractions, and small digits that may be a power, a footnote's mark or cents.
_OTHER_NUMERAL = re.compile(
    rf"[¼-¾⅐-⅞]|[0-9][.,⁺⁻]?[⁰¹²³⁴-⁹₀-₉]|(?<![0-9][.,][0-9])[0-9][.,]?\s?(?:{CURRENCY}\s?)?[.,]?[⁰¹²³⁴-⁹₀-₉]{{2}}"
)
_ISO_DURATION = re.compile(r"\b(?:(?i:PT[0-9]+(?:[.,][0-9]+)? ?[HMS])|P[0-9]+(?:[.,][0-9]+)?[YMWD](?![A-SU-Za-z]))")
_HOURS_AND_MINUTES = re.compile(r"(?i)[0-9] ?(?:h|hrs?|hours?) ?[0-9]|[0-9]:[0-9]{2}")
_ENDS_IN_CODE = re.compile(r"[A-Za-z]$")
_ENDS_IN_CURRENCY = re.compile(rf"(?:{CURRENCY}|\bR)$")
_ENDS_IN_MONTH = re.compile(r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? $")
_is_day_and_year = re.compile(r"[0-9]{1,2},[12][0-9]{3}").fullmatch
_NO_CENTS = re.compile(r"[.,][-—]")
_SPACES = re.compile(r"\s+")
_MAX_DIGITS = 1000


def number_converter(type_: type, decimal: str | None) -> Converter:
    is_int = type_ is int
    finish = _to_int if is_int else _to_float if type_ is float else _to_decimal

    def convert(value: Any, origin: ValueContext, lang: str | None) -> Any:
        if isinstance(value, str):
            if value.isdigit() and value.isascii() and len(value) < 30:
                return type_(value)
            if not is_int and (simple := _is_simple(value)):
                return type_(simple[1])
            if (whole := _is_whole(value)) and _is_mere_label(whole[1], whole[3], lang):
                return type_(whole[2])
            return finish(_read(value, is_int, decimal, origin, lang), value)
        if type(value) is type_:
            return value
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            raise mismatch(value, "a number")
        return finish(Decimal(str(value) if isinstance(value, float) else value), value)

    return convert


@lru_cache(maxsize=1024)
def _is_mere_label(before: str, after: str, lang: str | None) -> bool:
    """Whether this text leaves a whole number as it is. A field has the same on every page, as in "12 reviews"."""
    try:
        return str(_read(f"{before}7{after}", True, None, ValueContext.TEXT, lang)) == "7"
    except ReadError:
        return False


def _read(value: str, is_int: bool, decimal: str | None, origin: ValueContext, lang: str | None) -> Decimal:
    text = value if value.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), value.translate(_TO_ASCII))
    found = _NUMBER.search(text)
    if found is None or (not text.isascii() and _OTHER_NUMERAL.search(text)):
        raise mismatch(value, "a number")
    before, after = _SPACES.sub(" ", text[: found.start()].lstrip()), _SPACES.sub(" ", text[found.end() :].rstrip())
    if before[-1:] in ("P", "T", "t") and _ISO_DURATION.search(text):
        raise ReadError(f"{shown(value)} is a duration, not a number", "Annotate the field as timedelta.")
    if _NUMBER.search(after) or _joins_two_numbers(before, found, after):
        advice = ", or annotate a duration as timedelta" if _HOURS_AND_MINUTES.search(text) else ""
        raise ReadError(f"{shown(value)} holds more than one number", f"Use re= to pick one{advice}.")
    power = power_of(before, after, lang) if before or after else 0
    if power is None:
        raise ReadError(f"{shown(value)} has a magnitude that is not understood", "Convert it with parse=.")
    if power in (3, 6) and is_part_of_name(before, found[1], after):
        raise ReadError(
            f"{shown(value)} has a {after[0]} that may be a magnitude, a unit or part of a name",
            "Use re= to pick the digits, with the letter if it multiplies them.",
        )
    try:
        sign = "-" * is_negative(before, found[1], after)
    except ValueError as doubt:
        raise ReadError(f"{shown(value)} has {doubt}", "Use re= or parse=.") from None
    try:
        digits = ungrouped(found[1], None)
    except AmbiguousError as doubt:
        mark, other = (".", ",") if "." in found[1] else (",", ".")
        if "٫" in value or (not decimal and power in (4, 8) and mark == "."):
            decimal = "."
        elif not decimal and _NO_CENTS.match(after) and after[0] == other:
            decimal = other
        elif not decimal and origin is not ValueContext.TEXT and _is_machine_written(text.strip()):
            # As an int, "1.000" from a German page is as likely to be a thousand as one.
            decimal = None if is_int and found[1].endswith("000") and separator_of(lang) == "," else "."
        elif not decimal and is_int and not power:
            # The type says that it is a group. If the language says that it is a fraction, one of them is wrong.
            decimal = None if separator_of(lang) == mark else other
        if (decimal := decimal or (None if is_int and not power else separator_of(lang))) is None:
            raise ReadError(f"{shown(value)} could be {doubt}", 'Pass decimal="," or decimal=".".') from None
        digits = ungrouped(found[1], decimal)
    if digits is None:
        raise mismatch(value, "a number")
    power += int(found[2] or 0)
    # Built from text, since arithmetic rounds to the context's precision.
    number = Decimal(f"{sign}{digits}e{power}")
    number = number or number.copy_abs()
    return Decimal(f"{number:f}") if power else number


def _joins_two_numbers(before: str, found: re.Match[str], after: str) -> bool:
    """Whether what looks like one number is two, as in "E27 470 lumen", "AB12E3" and "Mar 15,2024"."""
    if _is_day_and_year(found[1]):
        return bool(_ENDS_IN_MONTH.search(before[-12:]))
    if found[2] is None and " " not in found[1]:
        return False
    label = before[-8:]
    if found[2] and found[1].isdigit() and (after[:1].isalpha() or (label[-1:] == "-" and label[-2:-1].isalpha())):
        return True
    return bool(_ENDS_IN_CODE.search(label)) and not _ENDS_IN_CURRENCY.search(label)


def _to_int(number: Decimal, value: Any) -> int:
    if not number.is_finite() or number.adjusted() > _MAX_DIGITS:
        raise ReadError(f"{shown(value)} is too large for an int", "Annotate the field as Decimal or str.")
    if number != number.to_integral_value():
        raise ReadError(f"{shown(value)} is not a whole number", "Annotate the field as Decimal or float.")
    return int(number)


def _to_float(number: Decimal, value: Any) -> float:
    result = float(number)
    if not math.isfinite(result) or (number and not result):
        raise ReadError(f"{shown(value)} does not fit a float", "Annotate the field as Decimal.")
    return result


def _to_decimal(number: Decimal, value: Any) -> Decimal:
    return number
