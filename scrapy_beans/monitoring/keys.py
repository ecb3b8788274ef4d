"""Finding the items of a run that share a `key` and differ in their values."""

import sqlite3
import weakref
from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b

from scrapy_beans.beans import Bean, exported_names, options_of
from scrapy_beans.pipelines.data import canonical_data

_PLAIN = frozenset({str, int, bool, type(None)})


class KeyConflicts:
    """Keeps digests of each key's first item in a temporary file, so memory does not grow with the crawl.

    An endless crawl meets each item again when it has changed, so there only the items of one page are compared.
    """

    def __init__(self, *, is_endless: bool) -> None:
        self._is_endless = is_endless

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect("", check_same_thread=False)
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("CREATE TABLE items (key PRIMARY KEY, data, page, attempt) WITHOUT ROWID")
        weakref.finalize(self, database.close)
        return database

    def check(self, bean: Bean, item: object, page: object, attempt: int) -> str | None:
        """Return the item's key in words if an earlier item had that key and other values.

        `item` is what the pipelines made of `bean`.
        A later `attempt` at the same `page` takes the place of the earlier one.
        """
        item = item if isinstance(item, Mapping) else bean
        given = item if isinstance(item, Mapping) else {}
        values = {name: given.get(name, getattr(bean, name, None)) for name in options_of(type(bean)).key}
        if all(value is None for value in values.values()):
            return None
        key, data, source = _digest([type(bean).__name__, values]), _digest(item), _digest(page)
        first = self._database.execute("SELECT data, page, attempt FROM items WHERE key = ?", (key,)).fetchone()
        if first is None or (first[2] != attempt and (self._is_endless or first[1] == source)):
            self._database.execute("REPLACE INTO items VALUES (?, ?, ?, ?)", (key, data, source, attempt))
        elif first[0] != data:
            return ", ".join(f"{name}={value!r}" for name, value in values.items())
        return None


def _digest(value: object) -> bytes:
    return blake2b(ascii(_comparable(value)).encode(), digest_size=10).digest()


def _comparable(value: object) -> object:
    """Equal values have equal reprs, however the page wrote them."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Bean):
        return [_comparable(getattr(value, name, None)) for name in exported_names(type(value))]
    if isinstance(value, list | tuple):
        return [_comparable(each) for each in value]
    if isinstance(value, Mapping):
        return sorted(ascii([name, _comparable(each)]) for name, each in value.items())
    return canonical_data(value)
