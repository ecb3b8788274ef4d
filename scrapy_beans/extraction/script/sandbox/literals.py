"""Scripts that only assign JSON to a global, and the long integers in JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_START = re.compile(r"\s*(?:(var|let|const)\s+|(?:window|self|globalThis)\.)?([A-Za-z_$][\w$]*)\s*=\s*", re.A)
_END = re.compile(r"[ \t\r\n;]*")
_SUSPECT = re.compile(r"\d(?:\d{15}|e\+|E0)")
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")|(\d+)E0|(\d[\d.]*+(?:e[-+]\d+)?)')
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


def unrounded(value: str) -> str | None:
    """The engine's JSON, unless it holds a number that may have been rounded. Each BigInt loses its mark."""
    if not _SUSPECT.search(value):
        return value
    if any(number and float(number) >= 2**53 for _, _, number in _TOKEN.findall(value)):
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
        raise ValueError(digits)
    return int(number) if number.is_integer() else number
