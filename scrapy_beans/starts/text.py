"""Start files that are not tables: a URL or JSON value on each line, or one JSON document."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from scrapy_beans.errors import DeclarationError

_GAP = re.compile(r"(?:[\s,]+|(?:#|//).*|(?!))*+")
_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$)")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
_LENIENT = json.JSONDecoder()


def json_entries(text: str) -> Iterator[tuple[int, object]]:
    """The entries of an array, or of values one after another, each with its line number.

    Broken syntax raises `JSONDecodeError`, because there is then no way to tell where the next entry begins.
    """
    line, counted, end, in_array = 1, 0, 0, False
    while (start := _past_gap(text, end)) < len(text):
        if text[start] == ("]" if in_array else "["):
            in_array, end = not in_array, start + 1
            continue
        line, counted = line + text.count("\n", counted, start), start
        try:
            entry, end = _decode_entry(text, start)
        except json.JSONDecodeError:
            raise
        except (ValueError, RecursionError) as error:
            raise json.JSONDecodeError(str(error), text, start) from None
        yield line, entry
    if in_array:
        raise json.JSONDecodeError("The array has no closing ]", text, len(text))


def _decode_entry(text: str, start: int) -> tuple[object, int]:
    try:
        return DECODER.raw_decode(text, start)
    except ValueError as error:
        return DeclarationError(f"{error}. Keep one."), _LENIENT.raw_decode(text, start)[1]


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def is_blank_or_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def line_entries(lines: Iterable[str], *, is_table: bool) -> Iterator[tuple[int, object]]:
    """In a table that has no header, a delimiter may begin another cell, which must not end up in the URL."""
    for number, line in enumerate(lines, 1):
        if is_blank_or_comment(line):
            continue
        if is_table and re.match(r'\s*[^"\s].*[,;|]', line):
            yield number, DeclarationError("the row may have several cells. Add a header that names the url column.")
        else:
            yield number, _line_entry(line.strip())


def _line_entry(line: str) -> object:
    if line.startswith(("{", '"')):
        try:
            return DECODER.decode(line.removesuffix(","))
        except (ValueError, RecursionError) as error:
            return DeclarationError(f"the line is not JSON ({getattr(error, 'msg', error)}).")
    url = _TRAILING_COMMENT.split(line, maxsplit=1)[0].rstrip()
    if "://" in url and len(url.split()) > 1:
        return DeclarationError("the line holds more than a URL. Write a space as %20, or ' # ' before a note.")
    return url
