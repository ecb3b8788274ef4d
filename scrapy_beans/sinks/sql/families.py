"""The few families of values that decide a column's type."""

import datetime as dt
from collections.abc import Collection
from decimal import Decimal
from enum import Enum, StrEnum, auto
from typing import Literal, get_args, get_origin

from itemadapter import ItemAdapter

from scrapy_beans.beans.shapes import Kind, Shape


class Family(StrEnum):
    """Their names are recorded in users' databases."""

    TEXT = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    FLOAT = auto()
    DECIMAL = auto()
    DATETIME = auto()
    DATE = auto()
    TIME = auto()
    JSON = auto()


_BASES: list[tuple[type | tuple[type, ...], Family]] = [
    ((str, bytes, bytearray), Family.TEXT),
    (bool, Family.BOOLEAN),
    (int, Family.INTEGER),
    (float, Family.FLOAT),
    (Decimal, Family.DECIMAL),
    (dt.datetime, Family.DATETIME),
    (dt.date, Family.DATE),
    (dt.time, Family.TIME),
    (Collection, Family.JSON),
]


def family_of(shape: Shape) -> Family:
    if shape.kind is not Kind.SCALAR:
        return Family.JSON
    if get_origin(shape.type) is Literal:
        return _shared(get_args(shape.type))
    return _of_class(shape.type) if isinstance(shape.type, type) else Family.JSON


def family_of_value(value: object) -> Family:
    return _of_class(type(value))


def _of_class(kind: type) -> Family:
    if issubclass(kind, Enum):
        return _shared([member.value for member in kind])
    otherwise = Family.JSON if ItemAdapter.is_item_class(kind) else Family.TEXT
    return next((family for base, family in _BASES if issubclass(kind, base)), otherwise)


def _shared(values: Collection[object]) -> Family:
    families = {_of_class(type(value)) for value in values if value is not None}
    return families.pop() if len(families) == 1 else Family.JSON
