"""JSONPath (RFC 9535), compiled to a chain of steps."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.json import steps
from scrapy_beans.parsing.json.filters import compile_filter
from scrapy_beans.parsing.json.steps import STRING, unquoted

# Wider than the RFC's names, for `$.list-price` and `$.@type`.
_SEGMENT = re.compile(r"\s*(?:(\.\.?)(\*|[\w@$#:\-\x80-\U0010ffff]+)|(\.\.?)?\[)")
_TOKEN = re.compile(rf"{STRING}|.", re.S)
_INDEX = re.compile(r"0|-?[1-9][0-9]{0,15}")
_SLICE = re.compile(rf"({_INDEX.pattern})?\s*:\s*({_INDEX.pattern})?\s*(?::\s*({_INDEX.pattern})?)?")


@dataclass(frozen=True, slots=True)
class JsonPath:
    """`find(data)` lists the matches. A `singular` path has only names and indexes, so one match at most."""

    find: Callable[[Any], list[Any]]
    singular: bool


def compile_path(path: str, dialect: str | None = None) -> JsonPath:
    if dialect == "ng":
        from scrapy_beans.parsing.json.ng import compile_ng

        return JsonPath(*compile_ng(path))
    if dialect is not None:
        raise DeclarationError(f'unknown dialect {dialect!r}. Use "ng" for jsonpath-ng, or leave it out for RFC 9535.')
    segments = parse_path(path)
    keys = [segment for segment in segments if isinstance(segment, str | int)]
    if len(keys) == len(segments):
        return JsonPath(steps.lookup(keys), singular=True)
    chain = steps.chained(segments)
    return JsonPath(lambda data: chain(data, data), singular=False)


def parse_path(path: str) -> list[steps.Selector]:
    """The names, indexes and other steps of a path."""
    if not isinstance(path, str) or not path.startswith("$"):
        raise DeclarationError(f'{path!r} is not a JSONPath. Start it with "$", as in "$.price".')
    try:
        segments, end = _segments(path, 1)
        if path[end:].strip():
            raise ValueError(f"cannot read {path[end:]!r}")
    except (ValueError, RecursionError, ReadError) as error:
        reason = str(error).removesuffix(".")
        raise DeclarationError(f"{path!r} is not a JSONPath that can be used here: {reason}.") from None
    return segments


def keys_of(path: str) -> list[str | int] | None:
    """The names and indexes that make up a singular path. None for any other path."""
    if not compile_path(path).singular:
        return None
    return [segment for segment in _segments(path, 1)[0] if isinstance(segment, str | int)]


def _segments(path: str, position: int) -> tuple[list[steps.Selector], int]:
    """The segments from a position on, and where they end."""
    segments: list[steps.Selector] = []
    while found := _SEGMENT.match(path, position):
        if ".." in (found[1], found[3]):
            segments.append(steps.descendants)
        if found[2]:
            segments.append(steps.members if found[2] == "*" else found[2])
            position = found.end()
        else:
            parts, position = _bracket(path, found.end())
            selectors = [_selector(part.strip()) for part in parts]
            segments.append(selectors[0] if len(selectors) == 1 else steps.union(selectors))
    return segments, position


def _bracket(path: str, start: int) -> tuple[list[str], int]:
    """The comma-separated selectors of a bracket, and where it ends."""
    parts, depth = [""], 0
    for token in _TOKEN.finditer(path, start):
        if depth == 0 and token[0] == "]":
            return parts, token.end()
        if depth == 0 and token[0] == ",":
            parts.append("")
        else:
            depth += (token[0] in ("[", "(")) - (token[0] in ("]", ")"))
            parts[-1] += token[0]
    raise ValueError("a bracket is not closed")


def _selector(text: str) -> steps.Selector:
    if text == "*":
        return steps.children
    if text.startswith("?"):
        return compile_filter(text, _segments)
    if _INDEX.fullmatch(text):
        return int(text)
    if bounds := _SLICE.fullmatch(text):
        return steps.sliced(slice(*(None if bound is None else int(bound) for bound in bounds.groups())))
    if re.fullmatch(STRING, text):
        return unquoted(text)
    raise ValueError(f"[{text}] is not a quoted name, an index, a slice or a filter")
