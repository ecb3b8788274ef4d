"""Users' regular expressions: `re=` and `Regex`. No other module runs one."""

import re
from collections.abc import Iterator

from scrapy_beans.errors import DeclarationError


class Pattern:
    """Gives group 1, or the whole match if there are no groups."""

    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        if not isinstance(getattr(pattern, "pattern", pattern), str):
            raise DeclarationError(f"{pattern!r} is not a regex. Pass a str, or a pattern compiled from one.")
        try:
            self._compiled = re.compile(pattern)
        except (re.error, OverflowError, TypeError) as error:
            raise DeclarationError(f"{pattern!r} is not a valid regex: {error}.") from None
        self._group = min(self._compiled.groups, 1)

    def first(self, text: str) -> str | None:
        match = self._compiled.search(text)
        # A pattern such as `\d*` matches nothing at the start, and the value further on.
        return match and (match[self._group] or next(self.all(text), None))

    def all(self, text: str) -> Iterator[str]:
        return filter(None, (match[self._group] for match in self._compiled.finditer(text)))
