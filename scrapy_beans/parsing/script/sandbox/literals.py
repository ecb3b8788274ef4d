"""Scripts that only assign JSON to a global, and the long integers in JSON."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

_START = re.compile(r"\s*(?:(var|let|const)\s+|(?:window|self|globalThis)\.)?([A-Za-z_$][\w$]*)\s*=\s*", re.A)
_END = re.compile(r"[ \t\r\n;]*")
_SUSPECT = re.compile(r"\d(?:\d{15}|e\+|E0)")
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.|(?!))*+")|(\d+)E0|(\d[\d.]*+(?:e[-+]\d+)?)')
_NUMBER = re.compile(r"(?<![\w$.])(?:[\d.]++[eE]\+?\d{1,3}|\d{16,}+(?:\.\d*+)?)(?![\w$])", re.A)
_AS_DOUBLES = json.JSONDecoder(parse_int=float)


class Literal(NamedTuple):
    keyword: str
    name: str
    json: str


def sole_literal(script: str) -> Literal | None:
    if not (start := _START.match(script)) or "__proto__" in script:
        return None
    try:
        _, end = json.JSONDecoder().raw_decode(script, start.end())
    except (ValueError, RecursionError):
        return None
    return Literal(start[1] or "", start[2], script[start.end() : end]) if _END.fullmatch(script, end) else None


def large_floats(scripts: Sequence[str]) -> set[float]:
    """The numbers from 2^53 up that are written as floats, and that nothing else written is rounded to."""
    floats, rounded = {sys.float_info.max}, set()
    for digits in {found for script in scripts for found in _NUMBER.findall(script)}:
        try:
            number = float(digits)
        except ValueError:
            continue
        if not _survives(digits):
            rounded.add(number)
        elif number >= 2**53 and not digits.isdigit():
            floats.add(number)
    return floats - rounded


def _survives(digits: str) -> bool:
    return Decimal(digits) == Decimal(repr(float(digits)))


def unrounded(value: str, floats: Callable[[], set[float]]) -> str | None:
    """The engine's JSON, unless it holds a number that may have been rounded. Each BigInt loses its mark."""
    if not _SUSPECT.search(value):
        return value
    if any(
        number and float(number) >= 2**53 and float(number) not in floats() for _, _, number in _TOKEN.findall(value)
    ):
        return None
    return _TOKEN.sub(lambda token: token[2] or token[0], value)


def exact(literal: str, keys: Sequence[str], rounded: str) -> str | None:
    """The part of a JSON literal that the engine rounded, if that is all that happened to it."""
    try:
        value: Any = json.loads(literal, parse_float=_exact_float)
        for key in keys:
            value = value[key]
    except (ValueError, LookupError, TypeError):
        return None
    found = json.dumps(value)
    return found if _AS_DOUBLES.decode(found) == _AS_DOUBLES.decode(rounded) else None


def _exact_float(digits: str) -> float:
    if abs(number := float(digits)) >= 2**53:
        if not _survives(digits):
            raise ValueError(digits)
        return number
    return int(number) if number.is_integer() else number
