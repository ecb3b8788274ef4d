"""The one number in a text, with its sign and magnitude."""

import math
import re
from decimal import Decimal
from typing import Any

from scrapy_beans.errors import ReadError
from scrapy_beans.extraction.conversion.origin import Converter, Origin, mismatch, shown
from scrapy_beans.extraction.conversion.separators import AmbiguousError, separator_of, ungrouped

# A price with nothing to decide. Three decimals could be a thousands group.
_is_simple = re.compile(r"[$€£¥￥]?([0-9]{1,30}(?:\.[0-9]{1,2})?)").fullmatch
_is_machine_written = re.compile(r"-?[0-9]+\.[0-9]+").fullmatch
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋−–’\xa0\u202f\u2009", "0123456789.,-+--'   ")
_NUMBER = re.compile(
    r"((?:(?<![\w.,])[.,])?[0-9]+(?:[.,'][0-9]+| [0-9]{3}(?![0-9]))*)(?:[eE]([-+]?[0-9]{1,3})(?![0-9]))?"
)
_LATIN = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"
_CURRENCY = r"(?:[A-Z]{0,3}[$€£¥￥₹₽₩₺₫₴₪฿]|[A-Z]{3}|Rs\.?|kr\.?)"
_MINUS = re.compile(rf"(?<![{_LATIN}-])-(?:{_CURRENCY}\s?)?$")
_LOOSE_MINUS = re.compile(rf"\s*{_CURRENCY}?\s*(?<![{_LATIN}])[-‐‑‒—]\s*{_CURRENCY}?\s*")
_POWERS = {"k": 3, "K": 3, "M": 6, "万": 4, "萬": 4, "亿": 8, "億": 8}
_SUFFIX = re.compile(rf"[kKM](?![{_LATIN}])|[万萬亿億]")
_OTHER_MAGNITUDE = re.compile(
    rf"""\s*[多余餘]?(?:[十百千万萬亿億兆만억천](?![克米瓦卡])|тыс|млн|млрд)
    |\s*(?:[kKMB]|(?i:bn|mn|mln|mio|mrd|mil|tsd|tys|cr|lakhs?|lacs?|crores?|hundreds?|thousands?|dozens?|mille|tausend
        |(?:m|b|tr)il+[ijh]?(?:[oóõ]|ard)\w*))(?![{_LATIN}])
    |[bTw](?![{_LATIN}])""",
    re.X,
)
_OTHER_NUMERAL = re.compile(r"[¼-¾⅐-⅞]|(?![0-9])\d|[0-9][⁰¹²³⁴-⁹]")
_MAX_DIGITS = 1000


def number_converter(type_: type, decimal: str | None) -> Converter:
    is_int = type_ is int
    finish = _to_int if is_int else _to_float if type_ is float else _to_decimal

    def convert(value: Any, origin: Origin, lang: str | None) -> Any:
        if isinstance(value, str):
            if value.isdigit() and value.isascii() and len(value) < 30:
                return type_(value)
            if not is_int and decimal != "," and (simple := _is_simple(value)):
                return type_(simple[1])
            return finish(_read(value, is_int, decimal, origin, lang), value)
        if type(value) is type_:
            return value
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            raise mismatch(value, "a number")
        return finish(Decimal(str(value) if isinstance(value, float) else value), value)

    return convert


def _read(value: str, is_int: bool, decimal: str | None, origin: Origin, lang: str | None) -> Decimal:
    text = value if value.isascii() else value.translate(_FULL_WIDTH)
    found = _NUMBER.search(text)
    if found is None or (not text.isascii() and _OTHER_NUMERAL.search(text)):
        raise mismatch(value, "a number")
    before, after = text[: found.start()], text[found.end() :]
    if _NUMBER.search(after):
        raise ReadError(f"{shown(value)} holds more than one number", "Use re= to pick one.")
    suffix = _SUFFIX.match(after)
    if _OTHER_MAGNITUDE.match(after, suffix.end() if suffix else 0):
        raise ReadError(f"{shown(value)} has a magnitude that is not understood", "Convert it with parse=.")
    is_negative = _MINUS.search(before[-8:]) is not None
    if (not is_negative and _LOOSE_MINUS.fullmatch(before)) or after.rstrip() == "-":
        raise ReadError(f"{shown(value)} has a dash that may be a minus sign", "Use re= or parse=.")
    try:
        digits = ungrouped(found[1], decimal)
    except AmbiguousError as doubt:
        if origin is not Origin.TEXT and _is_machine_written(text.strip()):
            decimal = "."
        elif is_int and not suffix:
            decimal = "," if "." in found[1] else "."
        elif suffix and suffix[0] in "万萬亿億" and "." in found[1]:
            decimal = "."
        elif (decimal := separator_of(lang)) is None:
            raise ReadError(f"{shown(value)} could be {doubt}", 'Pass decimal="," or decimal=".".') from None
        digits = ungrouped(found[1], decimal)
    if digits is None:
        if decimal:
            raise ReadError(f'{shown(value)} is not a number with decimal="{decimal}"', "Check decimal=, or use re=.")
        raise mismatch(value, "a number")
    power = int(found[2] or 0) + (_POWERS[suffix[0]] if suffix else 0)
    # Built from text, since arithmetic rounds to the context's precision.
    number = Decimal(f"{'-' * is_negative}{digits}e{power}")
    return Decimal(f"{number:f}") if power else number


def _to_int(number: Decimal, value: Any) -> int:
    if not number.is_finite() or number.adjusted() > _MAX_DIGITS:
        raise ReadError(f"{shown(value)} is too large for an int")
    if number != number.to_integral_value():
        raise ReadError(f"{shown(value)} is not a whole number", "Annotate the field as Decimal or float.")
    return int(number)


def _to_float(number: Decimal, value: Any) -> float:
    result = float(number)
    if not math.isfinite(result):
        raise ReadError(f"{shown(value)} is too large for a float", "Annotate the field as Decimal.")
    return result


def _to_decimal(number: Decimal, value: Any) -> Decimal:
    return number
