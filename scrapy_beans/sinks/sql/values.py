"""JSON data as a driver's values. Databases round and cut in silence, so what would not fit is a ValueError."""

import datetime as dt
import json
import math
from collections.abc import Callable, Collection
from decimal import Decimal
from enum import Enum, StrEnum, auto
from functools import partial
from typing import Any, Literal, get_args, get_origin

import sqlalchemy as sa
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


Convert = Callable[[Any], Any]
ColumnType = sa.types.TypeEngine[Any]

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def converter(family: Family, column: ColumnType, dialect: str) -> Convert | None:
    """What prepares a value of this family for such a column; `None` if the column cannot hold the family."""
    if isinstance(column, sa.CHAR | sa.Enum) and dialect != "sqlite":
        return None  # These pad, trim or fold what they are given.
    if isinstance(column, sa.String) and family not in (Family.BOOLEAN, Family.INTEGER, Family.FLOAT):
        length = None if dialect == "sqlite" else column.length
        return partial(_json if family is Family.JSON else _text, length, dialect != "postgresql")
    if family is Family.BOOLEAN and isinstance(column, sa.Integer):
        return lambda value: int(_boolean(value))
    if family is Family.BOOLEAN and isinstance(column, sa.Boolean):
        return _boolean
    if family is Family.INTEGER and isinstance(column, sa.Integer):
        return _integer
    if family is Family.FLOAT and isinstance(column, sa.Float):
        is_double = isinstance(column, sa.Double) and getattr(column, "scale", None) is None
        return partial(_float, dialect) if is_double or dialect == "sqlite" else None
    if family is Family.JSON and isinstance(column, sa.JSON):
        return partial(_json, None, True) if dialect == "postgresql" else _json_of_short_numbers
    if dialect == "sqlite":
        # Its NUMERIC rounds to a float, and its dates are text.
        is_dated = family in (Family.DATE, Family.DATETIME) and isinstance(column, sa.Date | sa.DateTime)
        return partial(_text, None, True) if is_dated else None
    return _server_converter(family, column, dialect)


def utc_offset(value: str) -> int | None:
    offset = dt.datetime.fromisoformat(value).utcoffset()
    return None if offset is None else int(offset.total_seconds())


def _server_converter(family: Family, column: ColumnType, dialect: str) -> Convert | None:
    is_exact = isinstance(column, sa.Numeric) and not isinstance(column, sa.Float)
    if family in (Family.INTEGER, Family.DECIMAL) and is_exact:
        return partial(_decimal, getattr(column, "precision", None), getattr(column, "scale", None) or 0)
    if family is Family.DATE and isinstance(column, sa.Date):
        return dt.date.fromisoformat
    if family is Family.DATETIME and isinstance(column, sa.DateTime):
        places = getattr(column, "precision", None) if dialect == "postgresql" else getattr(column, "fsp", 0) or 0
        return partial(_datetime, 1 if places is None else 10 ** (6 - places), dialect == "postgresql")
    return None


def _text(length: int | None, takes_nul: bool, value: object) -> str:
    if not isinstance(value, str):
        if type(value) not in (int, float):
            raise ValueError("it is not text")
        value = str(value)
    if not value.isascii():
        value.encode()  # Half of a surrogate pair fails here, and not in the driver with the whole batch.
    if not takes_nul and "\0" in value:
        raise ValueError("PostgreSQL cannot store a NUL character")
    if length is not None and len(value) > length:
        raise ValueError(f"the column holds {length} characters")
    return value


def _json(length: int | None, takes_nul: bool, value: object) -> str:
    return _text(length, takes_nul, _encode(value))


def _json_of_short_numbers(value: object) -> str:
    """SQLite's and MySQL's JSON columns may turn a long integer into a float."""
    text = _json(None, True, value)
    json.loads(text, parse_int=lambda digits: _integer(int(digits)))
    return text


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it is not a bool")
    return value


def _integer(value: object) -> int:
    if not isinstance(value, int):
        raise ValueError("it is not an int")
    if not -(2**63) <= value < 2**63:
        raise ValueError("the column holds 64 bits. Declare the field as Decimal or str")
    return int(value)


def _float(dialect: str, value: float | str) -> float:
    number = float(value)
    if number != value and value not in ("NaN", "Infinity", "-Infinity"):
        raise ValueError("a float cannot hold it exactly")
    if not math.isfinite(number) and (dialect == "mysql" or (dialect == "sqlite" and math.isnan(number))):
        raise ValueError("this database has no such number")
    return number


def _decimal(precision: int | None, scale: int, value: object) -> Decimal:
    number = Decimal(str(value))
    if precision is None:
        return number
    if not number:
        return Decimal(0)
    _, digits, exponent = number.as_tuple()
    if (
        isinstance(exponent, str)
        or number.adjusted() >= precision - scale
        or (exponent < -scale and any(digits[exponent + scale :]))
    ):
        raise ValueError(f"the column holds {precision - scale} digits before the point and {scale} after it")
    return number


def _datetime(step: int, takes_zone: bool, value: str) -> dt.datetime:
    moment = dt.datetime.fromisoformat(value)
    if moment.microsecond % step:
        raise ValueError("the column would round its fraction of a second")
    in_utc = moment.astimezone(dt.UTC) if moment.tzinfo else moment
    return in_utc.replace(tzinfo=dt.UTC if takes_zone else None)
