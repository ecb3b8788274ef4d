"""Paths in jsonpath-ng's extended language, which that package parses and runs."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from jsonpath_ng import Child, DatumInContext, Fields, Index, JSONPath, Parent, Root, This, Where
from jsonpath_ng.ext.filter import Expression
from jsonpath_ng.ext.parser import parse
from jsonpath_ng.ext.string import Sub

from scrapy_beans.errors import DeclarationError, ReadError, describe
from scrapy_beans.parsing import limits
from scrapy_beans.parsing.patterns import timed_out
from scrapy_beans.routing.timed_regex import interruptible


def compile_ng(path: str) -> tuple[Callable[[Any], list[Any]], bool]:
    """Return a function that lists the path's matches, and whether the path has one match at most."""
    try:
        tree = parse(path)
        _limit_regexes(tree)
    except Exception as error:  # Its errors have no common base.
        raise DeclarationError(f"{path!r} is not a path that jsonpath-ng can read ({describe(error)}).") from None

    def find(data: Any) -> list[Any]:
        try:
            matches = tree.find(_with_floats(data))
        except ReadError:
            raise
        except Exception as error:
            advice = "Add a filter, so that each step gets only values of the type that it needs."
            raise ReadError(f"jsonpath-ng could not run the path on this data ({describe(error)})", advice) from None
        return [_with_decimals(match.value) for match in matches]

    return find, _is_singular(tree)


class _Fraction(float):
    """The float that `json.loads` would give, together with the digits that the page has."""

    __slots__ = ("exact",)
    exact: Decimal


def _with_floats(value: Any) -> Any:
    """A copy, so other fields never see a change. jsonpath-ng does not take a `Decimal` for a number."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    if isinstance(value, Decimal):
        fraction = _Fraction(value)
        fraction.exact = value
        return fraction
    return value


def _with_decimals(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_decimals(item) for item in value]
    if isinstance(value, _Fraction):
        return value.exact
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ReadError(f"the path's arithmetic gives {value}", "Read the numbers, and compute with parse=.")
        return Decimal(repr(value))
    return value


def _is_singular(node: JSONPath) -> bool:
    """Whether the path has one match at most. Sorting and splitting are kinds of `This`, and give one array."""
    if isinstance(node, Child):
        return _is_singular(node.left) and _is_singular(node.right)
    if isinstance(node, Fields):
        return len(node.fields) == 1
    if isinstance(node, Index):
        return len(node.indices) == 1
    return isinstance(node, Root | This | Parent)


def _limit_regexes(node: Any) -> None:
    """jsonpath-ng runs `=~` and `sub` with `re`, which cannot be stopped, so one page could stall the crawl."""
    if isinstance(node, JSONPath | list | tuple):
        for child in vars(node).values() if isinstance(node, JSONPath) else node:
            _limit_regexes(child)
    if isinstance(node, Sub):
        node.regex = _TimedRegex(node.expr)  # type: ignore[assignment]
    elif isinstance(node, Expression) and node.op == "=~":
        node.target, node.op, node.value = Where(node.target, _TimedRegex(node.value)), None, None


class _TimedRegex(JSONPath):
    """A regex with a time limit. jsonpath-ng uses it as a filter for `=~`, and as a compiled pattern for `sub`."""

    def __init__(self, pattern: str) -> None:
        self._source = pattern
        self._compiled = interruptible(re.compile(pattern))

    def find(self, data: Any) -> list[DatumInContext]:
        text = data.value
        try:
            return [data] if isinstance(text, str) and self._compiled.search(text, timeout=limits.REGEX_SECONDS) else []
        except TimeoutError:
            raise timed_out(self._source) from None

    def sub(self, replacement: str, text: str) -> str:
        try:
            return self._compiled.sub(replacement, text, timeout=limits.REGEX_SECONDS)
        except TimeoutError:
            raise timed_out(self._source) from None
