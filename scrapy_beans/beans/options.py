"""Class options. `Options` is the one table of their names, defaults and checks."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from typing import Any, TypedDict

from scrapy_beans.beans.browser import Browser
from scrapy_beans.beans.field import Field
from scrapy_beans.beans.pager import Pager
from scrapy_beans.conversion.vocabulary import A_LOCALE, is_locale
from scrapy_beans.conversion.zones import A_ZONE, is_zone
from scrapy_beans.errors import DeclarationError

UrlPattern = str | re.Pattern[str]


class _Expected(Exception):
    """Says what an option should have been."""


def _several(expected: str, fits: Callable[[Any], object]) -> Callable[[Any], tuple[Any, ...]]:
    def check(value: Any) -> tuple[Any, ...]:
        values = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(map(fits, values)):
            raise _Expected(f"{expected}, or a list of them")
        return values

    return check


def _one(expected: str, fits: Callable[[Any], object]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not fits(value):
            raise _Expected(expected)
        return value

    return check


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _weight(value: Any) -> float:
    if not _is_number(value) or value <= 0:
        raise _Expected("a number above 0")
    return float(value)


def _seconds(value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not _is_number(seconds) or seconds < 0:
        raise _Expected("seconds or a timedelta, and not negative")
    return float(seconds)


def _timeout(value: Any) -> float:
    if not (seconds := _seconds(value)):
        raise _Expected("above 0")
    return seconds


def _is_status(value: Any) -> bool:
    return isinstance(value, int) and 100 <= value <= 999


def _texts_by_name(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(isinstance(text, str) for pair in value.items() for text in pair):
        raise _Expected("a dict of strings")
    return dict(value)


def _browser(value: Any) -> Browser | None:
    if not isinstance(value, bool | Browser):
        raise _Expected("True, False or Browser(...)")
    return Browser() if value is True else value or None


_names = _several("a name", _is_text)
_urls = _several("a template or a compiled regex", lambda url: _is_text(url) or isinstance(url, re.Pattern))
_condition = _one("a JSONPath filter or a function", lambda value: _is_text(value) or callable(value))
_pipelines = _several(
    "a pipeline class, instance or dotted path",
    lambda pipeline: _is_text(pipeline) or isinstance(pipeline, type) or hasattr(pipeline, "process_item"),
)


def _option(default: Any, check: Callable[[Any], Any]) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


@dataclasses.dataclass(frozen=True)
class Options:
    """A bean's class options, checked and normalised."""

    url: tuple[UrlPattern, ...] = _option((), _urls)
    each: str | None = _option(None, _one("a selector or a JSONPath", _is_text))
    emit: bool = _option(True, _one("True or False", lambda value: isinstance(value, bool)))
    key: tuple[str, ...] = _option((), _names)
    require_any: tuple[str, ...] = _option((), _names)
    encoding: str | None = _option(None, _one("the name of an encoding", _is_text))
    decimal: str | None = _option(None, _one('"." or ","', lambda value: value in (".", ",")))
    locale: str | None = _option(None, _one(A_LOCALE, is_locale))
    timezone: str | None = _option(None, _one(A_ZONE, is_zone))
    until: str | None = _option(None, _one("a selector", _is_text))
    next: Field | Pager | None = _option(
        None, _one("a field or a pager", lambda value: isinstance(value, Field | Pager))
    )
    total: Field | None = _option(None, _one("a field", lambda value: isinstance(value, Field)))
    when: str | Callable[[Any], object] | None = _option(None, _condition)
    exclude: tuple[UrlPattern, ...] = _option((), _urls)
    only_if: str | None = _option(None, _one("a selector or a JSONPath", _is_text))
    pipelines: tuple[Any, ...] = _option((), _pipelines)
    keep_query: tuple[str, ...] | None = _option(None, _names)
    priority: int = _option(0, _one("a whole number", lambda value: type(value) is int))
    weight: float | None = _option(None, _weight)
    revisit: float | None = _option(None, _seconds)
    headers: Mapping[str, str] | None = _option(None, _texts_by_name)
    cookies: Mapping[str, str] | None = _option(None, _texts_by_name)
    timeout: float | None = _option(None, _timeout)
    accept_status: tuple[int, ...] = _option((), _several("an HTTP status", _is_status))
    expect: tuple[str, ...] = _option((), _several("a string", _is_text))
    reject: tuple[str, ...] = _option((), _several("a string", _is_text))
    save_page: bool = _option(False, _one("True or False", lambda value: isinstance(value, bool)))
    browser: Browser | None = _option(None, _browser)


class OptionArguments(TypedDict, total=False):
    """The same options as a type checker sees them in a class statement."""

    url: UrlPattern | Sequence[UrlPattern] | None
    each: str | None
    emit: bool
    key: str | Sequence[str] | None
    require_any: Sequence[str] | None
    encoding: str | None
    decimal: str | None
    locale: str | None
    timezone: str | None
    until: str | None
    next: Field | Pager | None
    total: Field | None
    when: str | Callable[[Any], object] | None
    exclude: UrlPattern | Sequence[UrlPattern] | None
    only_if: str | None
    pipelines: Sequence[object] | None
    keep_query: str | Sequence[str] | None
    priority: int
    weight: float | None
    revisit: float | timedelta | None
    headers: Mapping[str, str] | None
    cookies: Mapping[str, str] | None
    timeout: float | timedelta | None
    accept_status: int | Sequence[int] | None
    expect: str | Sequence[str] | None
    reject: str | Sequence[str] | None
    save_page: bool
    browser: bool | Browser | None


def check_options(bean_name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The normalised form of the options in a class statement. `None` restores an option's default."""
    table = {option.name: option for option in dataclasses.fields(Options)}
    checked = {}
    for name, value in given.items():
        if name not in table:
            raise DeclarationError(f"{bean_name}: there is no class option {name!r}. {suggest(name, list(table))}")
        try:
            checked[name] = table[name].default if value is None else table[name].metadata["check"](value)
        except _Expected as expected:
            raise DeclarationError(f"{bean_name}: {name}={value!r} should be {expected}.") from None
    return checked


def suggest(name: object, known: Sequence[str]) -> str:
    """The way out of a misspelt name, as a sentence."""
    if close := get_close_matches(str(name), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."
