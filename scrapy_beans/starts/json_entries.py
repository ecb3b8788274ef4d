"""A JSON document: an array of entries, or entries one after another."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from scrapy_beans.errors import DeclarationError

_GAP = re.compile(r"(?:[\s,]+|(?:#|//).*|(?!))*+")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
_LENIENT = json.JSONDecoder()


def json_entries(text: str) -> Iterator[tuple[int, object]]:
    """Raises `JSONDecodeError` for broken syntax, after which there is no telling where the next entry begins."""
    line, counted, end, in_array = 1, 0, 0, False
    while (start := _past_gap(text, end)) < len(text):
        if text[start] == ("]" if in_array else "["):
            in_array, end = not in_array, start + 1
            continue
        line, counted = line + text.count("\n", counted, start), start
        try:
            entry, end = _entry(text, start)
        except json.JSONDecodeError:
            raise
        except (ValueError, RecursionError) as error:
            raise json.JSONDecodeError(str(error), text, start) from None
        yield line, entry
    if in_array:
        raise json.JSONDecodeError("The array has no closing ]", text, len(text))


def _entry(text: str, start: int) -> tuple[object, int]:
    try:
        return DECODER.raw_decode(text, start)
    except ValueError as error:
        return DeclarationError(f"{error}. Keep one."), _LENIENT.raw_decode(text, start)[1]


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
