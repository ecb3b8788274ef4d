"""A bean as an Elasticsearch mapping. It decides only how values are searched: `_source` keeps them as they came."""

import datetime as dt
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from scrapy_beans.beans import Bean
from scrapy_beans.beans.shapes import Kind, Shape
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.documents import exported_shapes

_UNSEARCHED = {"type": "object", "enabled": False}
# Lucene refuses a term over 32766 bytes, and a character may take four.
_KEYWORD = {"type": "keyword", "ignore_above": 8191}
_DATE = {"type": "date", "format": "strict_date_optional_time", "ignore_malformed": True}
_DOUBLE = {"type": "double", "ignore_malformed": True}
_SCALARS: list[tuple[type, dict[str, Any]]] = [
    (Enum, _KEYWORD),
    (bool, {"type": "boolean"}),
    (int, {"type": "long", "coerce": False, "ignore_malformed": True}),
    (float, _DOUBLE),
    (Decimal, _KEYWORD | {"fields": {"number": _DOUBLE}}),
    (dt.date, _DATE),
    (dt.time, _KEYWORD),
    (dt.timedelta, _KEYWORD),
    (str, {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}),
]
_TEXTS = {"text", "keyword", "wildcard", "match_only_text", "search_as_you_type"}
# For each type that is asked for, those of an existing index that serve as well.
_FITTING = {
    "text": _TEXTS | {"semantic_text", "completion"},
    "keyword": _TEXTS,
    "boolean": _TEXTS | {"boolean"},
    "long": _TEXTS | {"long"},
    "double": _TEXTS | {"double"},
    "date": _TEXTS | {"date", "date_nanos"},
    "object": {"object", "nested"},
}


def properties_of(bean: type[Bean], within: tuple[type[Bean], ...] = ()) -> dict[str, Any]:
    return {name: _field(shape, (*within, bean)) for name, shape in exported_shapes(bean).items()}


def _field(shape: Shape, within: tuple[type[Bean], ...]) -> dict[str, Any]:
    if shape.kind is Kind.LIST:
        return _field(shape.element, within)
    if shape.kind is Kind.BEAN and shape.type not in within:
        return {"type": "object", "properties": properties_of(shape.type, within)}
    if shape.kind is Kind.SCALAR and isinstance(shape.type, type):
        return next((field for base, field in _SCALARS if issubclass(shape.type, base)), _UNSEARCHED)
    return _UNSEARCHED


def additions(wanted: Mapping[str, Any], existing: Mapping[str, Any], place: str) -> dict[str, Any]:
    """The properties that an index lacks. Raises if one that it has would round or refuse the bean's values."""
    added = {}
    for name, field in wanted.items():
        found = existing.get(name)
        if found is None:
            added[name] = field
            continue
        if field is _UNSEARCHED or found.get("enabled") is False:
            continue
        kind = found.get("type", "object")
        if kind not in _FITTING[field["type"]]:
            raise SettingsError(
                f"{place}.{name}: the index maps it as {kind}, but the bean needs {field['type']}. "
                "Reindex, rename the field, or write to another index."
            )
        if inner := additions(field.get("properties", {}), found.get("properties", {}), f"{place}.{name}"):
            added[name] = {"type": kind, "properties": inner}
    return added
