"""Keeping what was worked out about a script, since a site repeats its scripts on every page."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

_ENTRY_SIZE = 200  # What even the shortest script costs, as if it had this many more characters.
_Found = TypeVar("_Found")


class SourceCache(Generic[_Found]):
    """A function of source code, with its latest results for `characters` of code. Their size follows the code's."""

    def __init__(self, study: Callable[..., _Found], characters: int) -> None:
        self._study, self._characters, self._used = study, characters, 0
        self._found: OrderedDict[tuple[str, Any], _Found] = OrderedDict()

    def __call__(self, source: str, *details: Hashable) -> _Found:
        if (key := (source, details)) in self._found:
            self._found.move_to_end(key)
            return self._found[key]
        size = len(source) + _ENTRY_SIZE
        if size > self._characters / 2:  # It would push out most of the others.
            return self._study(source, *details)
        while self._used + size > self._characters:
            (oldest, _), _ = self._found.popitem(last=False)
            self._used -= len(oldest) + _ENTRY_SIZE
        self._found[key] = found = self._study(source, *details)
        self._used += size
        return found
