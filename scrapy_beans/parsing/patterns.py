"""Users' regular expressions: `re=` and `Regex`."""

import re
from collections.abc import Iterator
from itertools import islice

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing import limits
from scrapy_beans.routing.timed_regex import harmless_length, interruptible


class UserRegex:
    """Gives group 1, or the whole match if there are no groups."""

    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        if not isinstance(getattr(pattern, "pattern", pattern), str):
            raise DeclarationError(f"{pattern!r} is not a regex. Pass a str, or a pattern compiled from one.")
        try:
            self._plain = re.compile(pattern)
            self._timed = interruptible(self._plain)
        except (re.error, OverflowError, RecursionError, TypeError) as error:
            raise DeclarationError(f"{pattern!r} is not a valid regex: {error}.") from None
        self._harmless = harmless_length(self._plain)
        self._group = min(self._plain.groups, 1)

    def first(self, text: str) -> str | None:
        if len(text) <= self._harmless:
            match = self._plain.search(text)
            if match is None or match[self._group]:
                return match and match[self._group]
        values = self._values(text, 1)
        return values[0] if values else None

    def all(self, text: str) -> Iterator[str]:
        # Most callers want only the first. The rest are found in one go, so the caller's time is not in the limit.
        if first := self._values(text, 1):
            yield first[0]
            yield from self._values(text, None)[1:]

    def _values(self, text: str, most: int | None) -> list[str]:
        try:
            # A pattern such as `\d*` matches nothing at the start, and the value further on.
            found = (match[self._group] for match in self._timed.finditer(text, timeout=limits.REGEX_SECONDS))
            return list(islice(filter(None, found), most))
        except (TimeoutError, MemoryError):
            raise timed_out(self._plain.pattern) from None


def timed_out(pattern: str) -> ReadError:
    return ReadError(
        f'the regex "{pattern}" was stopped at the limit of {limits.REGEX_SECONDS:g} s',
        "Avoid a repeat inside a repeat, and start the pattern with literal text.",
    )
