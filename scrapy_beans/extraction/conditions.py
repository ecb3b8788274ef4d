"""What a bean leaves out on purpose: the conditions `when=` and `only_if=`, and the matches that are no rows."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Any

from scrapy_beans.beans import Bean, Kind, Shape, shape_of
from scrapy_beans.beans.options import suggest
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.failure import FieldFailure, describe
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.parsing.json import compile_path
from scrapy_beans.parsing.json.filters import compile_filter
from scrapy_beans.parsing.json.path import _segments
from scrapy_beans.parsing.json.steps import STRING, Selector, unquoted
from scrapy_beans.parsing.page import Page

if TYPE_CHECKING:
    from scrapy_beans.extraction.scope import PartialItem, Reading, Scope


HEADER_ROW = "a header row"


class RowTests(list[Callable[["Scope"], str | None]]):
    """Each says what a match is if it is no row of the bean, or else gives None. A field appends one as it compiles.

    Such a match is not read. Unless it is a `HEADER_ROW`, it is noted as skipped. A test must not raise.
    """

    @classmethod
    def of(cls, bean: type[Bean]) -> RowTests:
        tests: RowTests = bean.__bean__.compiled.setdefault(cls, cls())
        return tests


def page_test(selector: str) -> Callable[[Page], bool]:
    """Compile `only_if=`. A page in another format is simply a page of another kind."""
    if selector.startswith("$"):
        find = compile_path(selector).find
        return lambda page: not page._is_markup and bool(find(page._json()))
    query = compile_css(selector)
    return lambda page: page._is_markup and query.first(page._document, None) is not None


class Condition:
    """A compiled `when=`. `names` are the fields that a filter reads, and None for a function."""

    def __init__(self, bean: type[Bean], when: object) -> None:
        self.bean = bean
        self.names: frozenset[str] | None = None
        if isinstance(when, str):
            self.source = when
            self._test, self.names = _compile_filter(bean, when)
        elif callable(when) and not _is_deferred(when):
            self.source, self._test = getattr(when, "__name__", type(when).__name__), when
            _check_signature(when)
        else:
            raise DeclarationError(f"when={when!r} should be a JSONPath filter, or a plain function of the bean.")

    def holds(self, values: PartialItem, reading: Reading) -> bool:
        """Raises `FieldFailure` if the function does, or if the answer is no and may be so only because of a fault."""
        if self.names is not None:
            current = values if values.bean is None else {name: getattr(values.bean, name) for name in self.names}
            if self.fits(current):
                return True
            failed = sorted(name for name in self.names if name in values.failed or name not in current)
        elif values.bean is None:
            raise FieldFailure("when= cannot be decided, as the bean could not be read")
        else:
            if self._call(values.bean, reading):
                return True
            failed = sorted(_mentioned(self._test, values.failed)) if values.failed else []
        if failed:
            raise FieldFailure(f"when= cannot be decided, as {', '.join(failed)} could not be read")
        return False

    def fits(self, values: Mapping[str, Any]) -> bool:
        """Run the filter, and no more."""
        return bool(self._test({name: _data(values[name]) for name in self.names or () if name in values}))

    def _call(self, bean: object, reading: Reading) -> bool:
        try:
            answer = self._test(bean)
            if inspect.iscoroutine(answer):
                answer.close()
                raise TypeError("it cannot wait for a coroutine")
            return bool(answer)
        except Exception as error:
            reading.note_close_spider(error)
            raise FieldFailure(f"when= raised {describe(error)}", kind="code") from error


def _mentioned(function: object, names: Collection[str]) -> set[str]:
    """Those of the names that the function's code has in it. With no code to look at, it may read any."""
    if (code := getattr(function, "__code__", None)) is None:
        return set(names)
    codes = [code]
    for each in codes:
        codes += filter(inspect.iscode, each.co_consts)
    return {name for name in names for each in codes if name in (*each.co_names, *each.co_consts)}


def _is_deferred(function: object) -> bool:
    kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return any(is_kind(function) for is_kind in kinds)


def _check_signature(function: Callable[..., object]) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise DeclarationError("the function in when= should take one argument, the bean.") from None
    except ValueError:
        return  # Some built-in functions have no signature.


def _data(value: Any) -> Any:
    """A value as a filter sees it."""
    if isinstance(value, Enum):
        return _data(value.value)
    if value is None or isinstance(value, int | float | Decimal):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {str(_data(key)): _data(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_data(each) for each in value]
    if dataclasses.is_dataclass(value):
        return {each.name: _data(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return str(value)


def _compile_filter(bean: type[Bean], source: str) -> tuple[Callable[[Any], object], frozenset[str]]:
    text = f"?{source.strip()}"
    paths: dict[int, tuple[list[Selector], int]] = {}

    def read_segments(text: str, start: int) -> tuple[list[Selector], int]:
        paths[start] = _segments(text, start)
        return paths[start]

    try:
        select = compile_filter(text, read_segments)
    except (ValueError, RecursionError, ReadError) as error:
        raise DeclarationError(
            f"{source!r} is not a JSONPath filter: {str(error).removesuffix('.')}. "
            "Write one such as \"@.year >= 2020 && @.state != 'sold'\"."
        ) from None
    for start, (segments, end) in paths.items():
        _check_use(text[start - 1 : end], _shape_at(bean, segments), len(segments), text[: start - 1], text[end:])
    firsts = [segments[0] if segments else None for segments, _ in paths.values()]
    names = [name for name in firsts if isinstance(name, str)]
    # A wildcard may read any field, and so may a `$` in an inner filter.
    if len(names) < len(firsts) or "$" in re.sub(STRING, "", text):
        names = [each.name for each in dataclasses.fields(bean)]
    return lambda data: select([[data]], data), frozenset(names)


def _shape_at(bean: type[Bean], segments: list[Selector]) -> Shape | None:
    """The type of what a path leads to, if the annotations tell. Refuses a name that is no field."""
    shape = Shape.of(bean)
    for segment in segments:
        if shape.kind is Kind.BEAN and isinstance(segment, str):
            known = [each.name for each in dataclasses.fields(shape.type)]
            if segment not in known:
                raise DeclarationError(
                    f"when= names {segment!r}, which is not a field of {shape.type.__name__}. {suggest(segment, known)}"
                )
            shape = shape_of(shape.type, segment)
        elif shape.kind is Kind.LIST and isinstance(segment, int):
            shape = shape.element
        elif isinstance(segment, str) and (kind := _kind(shape)) in (_LIST, _TEXT, _NUMBER, _TRUTH):
            advice = "For its size, use length(). For its members, use [0] or a filter such as [?@ == 'x']."
            raise DeclarationError(f"when= looks for {segment!r} in {kind}, which has no names. {advice}")
        else:
            return None
    return shape


_TEXT, _NUMBER, _TRUTH, _LIST, _OBJECT = "text", "a number", "true or false", "a list", "an object"
_KINDS: dict[object, str] = {
    **dict.fromkeys((str, date, datetime, time), _TEXT),
    **dict.fromkeys((int, float, Decimal, timedelta), _NUMBER),
    bool: _TRUTH,
}
_LITERAL = rf"(?P<literal>{STRING}|-?[0-9][0-9.eE+-]*|true|false)"
_OPERATOR = "(?:[=!<>]=|[<>])"
_ISO_START = re.compile(r"[0-9]{4}(?:-[0-9]{2}(?:-[0-9]{2}(?:T.*)?)?)?")


def _kind(shape: Shape) -> str | None:
    if shape.kind is Kind.SCALAR:
        return _KINDS.get(shape.type)
    return {Kind.LIST: _LIST, Kind.DICT: _OBJECT, Kind.BEAN: _OBJECT}.get(shape.kind)


def _check_use(path: str, shape: Shape | None, depth: int, before: str, after: str) -> None:
    """Refuse a test that JSONPath allows, and that would have the same answer for every bean."""
    kind = shape and _kind(shape)
    if re.search(r"(?:match|search)\(\s*$", before) and kind not in (_TEXT, None):
        raise DeclarationError(f"when= looks for a pattern in {path}, which is {kind} and not text.")
    is_used = re.search(r"(?:[=<>,]|[a-z]\()\s*$", before) or re.match(rf"\s*{_OPERATOR}", after)
    if shape and not is_used and (depth == 1 or kind == _TRUTH):
        test = {_TRUTH: f"{path} == true", _LIST: f"length({path}) > 0"}.get(kind or "", f"{path} != null")
        raise DeclarationError(f"in when=, {path} alone asks only whether there is such a field. Write {test}.")
    found = re.match(rf"\s*{_OPERATOR}\s*{_LITERAL}", after) or re.search(rf"{_LITERAL}\s*{_OPERATOR}\s*$", before)
    if not (shape and kind and found):
        return
    literal = found["literal"]
    other = _TEXT if literal[0] in "'\"" else _TRUTH if literal in ("true", "false") else _NUMBER
    if shape.type in (date, datetime) and not (other == _TEXT and _ISO_START.fullmatch(unquoted(literal))):
        raise DeclarationError(f"when= compares the date {path} with {literal}. Write ISO text, such as '2024-12-31'.")
    if other != kind:
        advice = "Change the value, or the field's type."
        if kind == _LIST:
            advice = f"To test its members, write {path}[?@ == {literal}]."
        elif shape.type is timedelta:
            advice = "A duration is compared in seconds."
        raise DeclarationError(f"when= compares {path}, which is {kind}, with {literal}, which is {other}. {advice}")
