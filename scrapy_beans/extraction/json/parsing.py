"""JSON and JSONP text to data."""

import json
import re
from decimal import Decimal
from typing import Any

from scrapy_beans.errors import ReadError

# Sites send raw line breaks in strings, and NaN for a number that they do not have.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False)
_NAME = r"""[\w$.]++(?:\[["'][\w$.]+["']\])?"""
_CALL = re.compile(
    rf"""(?:/\*\*/|;|\s)*+(?:try\s*\{{\s*)?
    (?:typeof\s+{_NAME}\s*===?\s*["']function["']\s*&&\s*|{_NAME}\s*&&\s*)?
    (?:{_NAME})?\s*\(\s*""",
    re.X,
)
_CALL_END = re.compile(r"\s*\)[\s;]*+(?:\}\s*catch\s*\(\w*\)\s*\{[^{}]*\}[\s;]*)?")


def parse_json(text: str) -> Any:
    """The data in JSON or JSONP. Fractions are `Decimal`."""
    text = text.removeprefix("\ufeff")
    try:
        call = _CALL.match(text)
        if call is None:
            return _DECODER.decode(text)
        data, end = _DECODER.raw_decode(text, call.end())
        if not _CALL_END.fullmatch(text, end):
            raise ValueError("the callback has more than one argument, or code follows it")
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise ReadError(
            f"{text.strip()[:60]!r} is not JSON or JSONP ({error})", "For JSON inside a page, use css= or JsVar."
        ) from None
    return data


def plain(value: Any) -> Any:
    """A copy of JSON data with `float` in place of `Decimal`."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value
