"""Beans as plain JSON data, for every feed and sink."""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

from itemadapter import ItemAdapter

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.conversion.durations import iso_duration

_PLAIN = frozenset({str, int, bool, type(None)})
# Written out, a page's "1e999999999" would be a gigabyte of zeros.
_MAX_PLAIN_EXPONENT = 1000


def json_data(value: object) -> Any:
    """`value` as dicts with text keys, lists, text, finite numbers, booleans and None.

    A bean becomes a dict of its exported fields. A value of an unknown type becomes its `str`.
    """
    kind: type = type(value)
    return value if kind in _PLAIN else _converter(kind)(value)


def _utc_text(moment: dt.datetime) -> str:
    try:
        return moment.astimezone(dt.UTC).isoformat()
    except OverflowError:
        return moment.isoformat()


def canonical_data(value: object, instant: Callable[[dt.datetime], str] = _utc_text) -> Any:
    """`json_data`, spelled alike for equal values, such as 1.5 and 1.50, or one moment in two time zones.

    `instant` spells a time that has a zone. Keys made from the result are stored, so no spelling may change.
    """
    if isinstance(value, list | tuple):
        return [canonical_data(each, instant) for each in value]
    if isinstance(value, dt.datetime) and value.utcoffset() is not None:
        return instant(value)
    data = json_data(value)
    # Not `normalize`, which would round a long number.
    return data.rstrip("0").rstrip(".") if isinstance(value, Decimal) and "." in data and "E" not in data else data


def holds_bean(value: object) -> bool:
    """Whether this is a bean, or an item or a collection with one inside."""
    if isinstance(value, Bean):
        return True
    if isinstance(value, list | tuple):
        return any(map(holds_bean, value))
    return (
        type(value) not in _PLAIN and ItemAdapter.is_item(value) and any(map(holds_bean, ItemAdapter(value).values()))
    )


@lru_cache(maxsize=4096)
def _converter(kind: type) -> Callable[[Any], Any]:
    if issubclass(kind, Bean):
        return _bean_converter(tuple(exported_names(kind)))
    for base, convert in _CONVERTERS:
        if issubclass(kind, base):
            return convert
    if ItemAdapter.is_item_class(kind):
        return lambda item: _mapping(ItemAdapter(item))
    return str


def _bean_converter(names: tuple[str, ...]) -> Callable[[Bean], dict[str, Any]]:
    def convert(bean: Bean) -> dict[str, Any]:
        # Most values are plain, and the call that this saves is most of their cost.
        return {name: value if type(value := getattr(bean, name)) in _PLAIN else json_data(value) for name in names}

    return convert


def _decimal(number: Decimal) -> str:
    return f"{number:f}" if abs(number.adjusted()) <= _MAX_PLAIN_EXPONENT else str(number)


def _float(number: float) -> float | str:
    return float(number) if math.isfinite(number) else str(Decimal(number))


def _mapping(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {key if type(key) is str else str(json_data(key)): json_data(value) for key, value in mapping.items()}


def _list(values: Iterable[Any]) -> list[Any]:
    return [json_data(value) for value in values]


# Enum comes first because its members may also be numbers or text.
_CONVERTERS: list[tuple[type | tuple[type, ...], Callable[[Any], Any]]] = [
    (Enum, lambda member: json_data(member.value)),
    (Decimal, _decimal),
    (float, _float),
    (int, int),
    ((dt.date, dt.time), lambda moment: moment.isoformat()),
    (dt.timedelta, iso_duration),
    ((bytes, bytearray), lambda raw: raw.decode(errors="backslashreplace")),
    (Mapping, _mapping),
    ((list, tuple), _list),
    ((set, frozenset), lambda values: sorted(_list(values), key=str)),
]
