"""Sizes such as `44 KiB`, as a number of bytes."""

import re
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from scrapy_beans.conversion.numbers import number_converter
from scrapy_beans.conversion.origin import Converter, ValueContext, shown
from scrapy_beans.errors import ReadError

# Each power's decimal prefixes, then its binary ones.
_PREFIXES = [
    ("k kilo к кило", "ki kibi ки"),
    ("m mega méga м мега", "mi mebi mébi ми"),
    ("g giga г гига", "gi gibi ги"),
    ("t tera téra т тера", "ti tebi tébi ти"),
    ("p peta péta п пета", "pi pebi pébi пи"),
]
_FACTORS = {"": 1} | {
    prefix: base**power
    for power, both in enumerate(_PREFIXES, 1)
    for base, prefixes in zip((1000, 1024), both, strict=True)
    for prefix in prefixes.split()
}
_SIZE = re.compile(
    rf"""(?P<number>\D*+\d(?:[\d.,'’\s]*\d)?)[\s-]*+
    (?!(?-i:to)\s+\w)  # The English word, and not téraoctets.
    (?P<prefix>{"|".join(_FACTORS)})(?P<unit>bytes?|b|octets?|o|байт(?:а|ов)?|б|字节|バイト)
    (?!\w|\s*(?:/|per\b))\D*""",
    re.I | re.X,
)
_LETTER_ALONE = re.compile(r"\d\s?[KMGTP]i?\b", re.I)
_is_bare_number = re.compile(r"[\d.,'’\s]+").fullmatch
_LONGEST = 1000


def size_converter(type_: type, decimal: str | None) -> Converter:
    """An `int` is rounded, since the site has rounded "1.1 KiB" already."""
    to_int, to_decimal = number_converter(int, decimal), number_converter(Decimal, decimal)

    def convert(value: Any, origin: ValueContext, lang: str | None) -> Any:
        number, factor = _split(value) if isinstance(value, str) else (value, 1)
        # Bytes are whole, which tells that the comma of "1,234 bytes" marks thousands.
        size = Decimal((to_int if factor == 1 else to_decimal)(number, origin, lang)) * factor
        if size < 0:
            raise ReadError(f"{shown(value)} is not a size, since it is negative", "Use re= or parse=.")
        whole = size.to_integral_value(ROUND_HALF_UP)
        return type_(whole if type_ is int or whole == size else size)

    return convert


def _split(text: str) -> tuple[str, int]:
    """The text up to the unit, and the bytes in that unit."""
    if len(text) > _LONGEST:
        raise ReadError(f"{shown(text)} is too long for a size", "Use re= to pick out the size.")
    if _is_bare_number(text):
        return text, 1
    if (found := _SIZE.fullmatch(text)) is None or found["prefix"].lower() not in _FACTORS:
        if _LETTER_ALONE.search(text):
            advice = 'Convert it with parse=, or add "iB" or "B" to it in a Template.'
            raise ReadError(f"{shown(text)} has a letter that could count in 1000s or in 1024s", advice)
        raise ReadError(f"{shown(text)} is not one size, such as 44 KiB or 1.5 MB", "Use re= or parse=.")
    if found["unit"] == "b" and found["prefix"][:1].isupper():
        raise ReadError(f"{shown(text)} could be in bits or in bytes", "Convert it with parse=.")
    return found["number"], _FACTORS[found["prefix"].lower()]
