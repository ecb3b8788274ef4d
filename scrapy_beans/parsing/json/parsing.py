"""JSON and JSONP text to data."""

import html
import json
import math
import re
from decimal import Decimal
from typing import Any

from scrapy_beans.errors import ReadError

# Far above real data, and low enough for exporters and `deepcopy`, which recurse.
MAX_DEPTH = 200

# Sites send raw line breaks in strings, and NaN for a number that they do not have.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False)
_COMMENT = r"/\*(?s:.*?)\*/|//[^\n]*+"
_GUARD = r"""\)\]\}'?,?|(?:\]\)\})?while\s*\((?:1|true)\);(?:</x>)?|for\s*\(\s*;\s*;\s*\);|\{\}\s*&&|&&&START&&&
    |throw\ [^;\n]{1,80};(?:\ ?<[^<>]{1,40}>)?"""
_NAME = r"""[\w$.]++(?:\[(?:["'][^"']++["']|\d++)\][\w$.]*+|(?!))*+"""
_TEST = rf"""(?:typeof\s+{_NAME}\s*[=!]==?\s*["'](?:function|undefined)["']|{_NAME})"""
_OPENING = re.compile(
    rf"""(?:[\s;\ufeff]|<!--|(?://\s*+)?<!\[CDATA\[|/\*-secure-|{_COMMENT}|{_GUARD}|(?!))*+
    (?P<call>(?:try\s*\{{\s*+)?(?:if\s*\(\s*{_TEST}\s*\)[\s{{]*+|{_TEST}\s*&&\s*+)?(?:{_NAME}(?:\?\.)?)?\s*+\(\s*+)?""",
    re.X,
)
_TRAILER = rf"(?:[\s;]|-->|\]\]>|\*/|{_COMMENT}|(?!))*+"
_CLOSING = re.compile(_TRAILER)
_CALL_CLOSING = re.compile(rf"\s*+\)[\s;}}]*+(?:catch\s*\(\w*\)\s*\{{[^{{}}]*\}})?{_TRAILER}")
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.I)
_STRING = r""""(?:[^"\\]++|\\.|(?!))*+"?"""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|/\*.*?(?:\*/|\Z)|//[^\n]*+|<!--|-->|<!\[CDATA\[|\]\]>|;", re.S)
# Group 2 is the end of an object that lacks a comma before the next.
_STRING_OR_SPARE = re.compile(rf"({_STRING})|(\}})(?=\s*+\{{)|,(?=\s*+[,\]}}])", re.S)
_BACKSLASH = re.compile(r"""\\(?:(["\\/bfnrt]|u[0-9a-fA-F]{4})|(?=(['&]))|)""")
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def parse_json(text: str) -> Any:
    """The data in JSON or JSONP. Fractions are `Decimal`."""
    if "\\ud" in text or "\\uD" in text:
        # Half of a character, left by a site that cut a string short, cannot be written to any file.
        text = _ESCAPE.sub(lambda found: r"\ufffd" if found[1] else found[0], text)
    opening = _OPENING.match(text)
    assert opening is not None
    try:
        data, end = _DECODER.raw_decode(text, opening.end())
        if not (_CALL_CLOSING if opening["call"] else _CLOSING).fullmatch(text, end):
            raise json.JSONDecodeError("Extra data", text, end)
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, ArithmeticError) as error:
        reason = str(error) if type(error) is json.JSONDecodeError else "a number is too large"
        raise ReadError(
            f"{text.strip()[:60]!r} is not JSON or JSONP ({reason})", "For JSON inside a page, use css= or JsVar."
        ) from None
    if end > 2 * MAX_DEPTH and _is_too_deep(text[opening.end() : end]):
        raise _too_deep()
    return data


def parse_loose_json(text: str) -> Any:
    """As `parse_json`, but forgives what templates write: comments, spare commas, bad escapes, and several values."""
    try:
        return parse_json(text)
    except ReadError as error:
        if '"' not in text:
            text = html.unescape(text)
        text = _STRING_OR_COMMENT.sub(lambda found: _BACKSLASH.sub(_mended, found[1] or " "), text)
        text = _STRING_OR_SPARE.sub(lambda found: found[1] or ("}," if found[2] else ""), f"[{text}]")
        try:
            values = parse_json(text)
        except ReadError:
            raise error from None
        return values[0] if len(values) == 1 else values


def _mended(escape: re.Match[str]) -> str:
    return escape[0] if escape[1] else "" if escape[2] else r"\\"


def _too_deep() -> ReadError:
    return ReadError(f"the JSON is nested more than {MAX_DEPTH} levels deep", "Pick out the value with Regex.")


def _is_too_deep(text: str) -> bool:
    """Measured on valid JSON's bytes, which is several times as fast as a walk over its data."""
    source = text.encode(errors="replace")
    if b"\\" in source:
        source = source.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = source.translate(_ONE_BRACKET, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for levels_left in range(MAX_DEPTH, 0, -1):
        if len(brackets) <= 2 * levels_left:
            return False
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def plain(value: Any) -> Any:
    """A copy of JSON data with `float` in place of each `Decimal` that is not too large for one."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) is str else plain(item) for item in value]
    if isinstance(value, Decimal) and math.isfinite(number := float(value)):
        return number
    return value
