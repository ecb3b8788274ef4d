"""Whether an item has changed: which of its fields count, and when two values are the same."""

import dataclasses
import datetime as dt
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from itemadapter import ItemAdapter

from scrapy_beans.beans import Bean, fields_of
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.custom import Custom
from scrapy_beans.fields.given import Trail
from scrapy_beans.fields.response import Header
from scrapy_beans.pipelines.data import json_data

CLOCK_SECONDS = 120
"""A time this near to the moment that its item was scraped is taken for a reading of the clock."""
_is_delivery_header = re.compile(
    r"date|age|expires|via|.*(cache|request-?id|trace|timing|timer|runtime|-time|served-by|rate-?limit|-ray|cf-id).*",
    re.I,
).fullmatch


class Comparison:
    """Compares the items of one bean. A field that only one of the two has was added to the bean, or removed."""

    @classmethod
    def of(cls, bean: type[Bean]) -> "Comparison":
        compiled = bean.__bean__.compiled
        if cls not in compiled:
            compiled[cls] = cls(bean)
        comparison: Comparison = compiled[cls]
        return comparison

    def __init__(self, bean: type[Bean]) -> None:
        fields = {
            name: field.read if isinstance(field, Ajax) and field.read else field
            for name, field in fields_of(bean).items()
        }
        self._of_the_fetch = {
            name
            for name, field in fields.items()
            if isinstance(field, Trail) or (isinstance(field, Header) and _is_delivery_header(field.name))
        }
        self._of_the_page = {name for name, field in fields.items() if not isinstance(field, Custom | Header)}
        self._generated = {
            each.name
            for each in dataclasses.fields(bean)
            if each.name not in fields and each.default_factory is not dataclasses.MISSING
        }

    def before(self, item: Any, new: dict[str, Any], old: dict[str, Any], now: int, then: int) -> dict[str, Any]:
        """The old values of the fields that differ. `new` is `item` as JSON data, and `item` gives the types."""
        return {
            name: old[name]
            for name, value in new.items()
            if old.get(name, value) != value
            and not (self._varies(name, value, now) and self._varies(name, old[name], then))
            and not _is_same(_part(item, name), value, old[name], now, then)
        }

    def digest(self, data: dict[str, Any], time: int) -> str:
        lasting = {name: value for name, value in data.items() if not self._varies(name, value, time)}
        return blake2b(json.dumps(lasting, sort_keys=True).encode(), digest_size=8).hexdigest()

    def _varies(self, name: str, value: Any, time: int) -> bool:
        """Whether the value tells of the run, and not of the item."""
        if name in self._of_the_fetch or (name in self._generated and not isinstance(value, list | dict)):
            return True
        return name not in self._of_the_page and _is_clock(value, time)


def _is_clock(value: Any, time: int) -> bool:
    if isinstance(value, int | float):
        return any(abs(value - time * unit) < CLOCK_SECONDS * unit for unit in (1, 1000))
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            moment, utc = dt.datetime.fromisoformat(value), dt.datetime.fromtimestamp(time, dt.UTC)
            if len(value) <= len("2000-01-01"):
                return moment.date() in (utc.date(), utc.astimezone().date())
            readings = (moment,) if moment.tzinfo else (moment.astimezone(), moment.replace(tzinfo=dt.UTC))
            return any(abs(each - utc).total_seconds() < CLOCK_SECONDS for each in readings)
    return False


def _is_same(typed: Any, new: Any, old: Any, now: int, then: int) -> bool:
    if new == old:
        return True
    if isinstance(new, dict) and isinstance(old, dict):
        if isinstance(typed, Bean):
            return not Comparison.of(type(typed)).before(typed, new, old, now, then)
        if isinstance(typed, StoredFile):
            # A file's URL is often signed anew for each visit.
            return bool(new["checksum"] == old.get("checksum"))
        return new.keys() == old.keys() and all(
            _is_same(_part(typed, name), new[name], old[name], now, then) for name in new
        )
    if isinstance(new, list) and isinstance(old, list) and isinstance(typed, list | tuple | set | frozenset):
        if len(typed) == len(new) == len(old):
            if isinstance(typed, set | frozenset):
                return json_data(typed) == new and all(
                    any(_is_same(one, json_data(one), each, now, then) for each in old) for one in typed
                )
            return all(_is_same(*each, now, then) for each in zip(typed, new, old, strict=True))
        return False
    with suppress(ArithmeticError, TypeError, ValueError):
        if isinstance(typed, Decimal | int | float) and not isinstance(typed, bool):
            return Decimal(str(new)) == Decimal(str(old))
        if isinstance(typed, dt.date | dt.time):
            return type(typed).fromisoformat(new) == type(typed).fromisoformat(old)
    return False


def _part(typed: Any, name: str) -> Any:
    if isinstance(typed, Bean):
        return getattr(typed, name, None)
    return ItemAdapter(typed).get(name) if isinstance(typed, Mapping) or ItemAdapter.is_item(typed) else None
