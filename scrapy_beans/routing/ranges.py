"""Ranges in start URLs: {1..300}, {0..100..20}, {001..120}."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scrapy_beans.errors import DeclarationError

# Wider than a valid range, so that a typo is an error and not a request for a URL with braces in it.
_RANGE_LIKE = re.compile(r"\{((?=[^{}]*\.\.)[-+\w\s.]*+)\}")
_RANGE = re.compile(r"(-?[0-9]{1,100})\.\.(-?[0-9]{1,100})(?:\.\.(-?[0-9]{1,100}))?")


class _Range(NamedTuple):
    numbers: range
    width: int
    text_after: str


def expand_ranges(url: str) -> Iterator[str]:
    """Every URL that `url` stands for, lazily, the last range fastest. A bad range raises at the call."""
    head, *rest = _RANGE_LIKE.split(url)
    return _expand(head, [_read(body, after, url) for body, after in zip(rest[::2], rest[1::2], strict=True)])


def _read(body: str, text_after: str, url: str) -> _Range:
    place = f'Bad range {{{body}}} in "{url}"'
    found = _RANGE.fullmatch(body)
    if found is None:
        raise DeclarationError(f"{place}. Write whole numbers, as in {{1..300}} or {{0..100..20}}.")
    first, last, step = int(found[1]), int(found[2]), int(found[3] or 1)
    if step == 0 or (step < 0 and first < last):
        raise DeclarationError(f"{place}: a step of {step} never reaches {last}. Use a positive step.")
    direction = 1 if first <= last else -1
    ends = found[1], found[2]
    width = max(map(len, ends)) if any(re.match(r"-?0[0-9]", end) for end in ends) else 1
    return _Range(range(first, last + direction, abs(step) * direction), width, text_after)


def _expand(head: str, ranges: list[_Range]) -> Iterator[str]:
    # itertools.product would read every range into memory first.
    if not ranges:
        yield head
        return
    numbers, width, text_after = ranges[0]
    for number in numbers:
        yield from _expand(f"{head}{number:0{width}}{text_after}", ranges[1:])
