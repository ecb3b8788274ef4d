"""The type of a table's column, from the annotations of its fields and from the values that it was given."""

import dataclasses
import datetime as dt
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from itemadapter import ItemAdapter

from scrapy_beans.beans import Bean, Kind, Shape, exported_names, shape_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.pipelines.data import json_data


class ColumnType(Enum):
    """The values are the words that messages use."""

    TEXT = "text"
    BYTES = "bytes"
    BOOLEAN = "booleans"
    INTEGER = "integers"
    FLOAT = "floats"
    DECIMAL = "decimals"
    DATE = "dates"
    DATETIME = "datetimes without a zone"
    INSTANT = "datetimes with a zone"
    TIME = "times"
    DURATION = "durations"
    LIST = "lists"
    STRUCT = "nested items"
    MAP = "dicts of one type"
    JSON = "dicts"


# A subclass comes before its base.
_CLASSES: dict[type, ColumnType] = {
    str: ColumnType.TEXT,
    bytes: ColumnType.BYTES,
    bool: ColumnType.BOOLEAN,
    int: ColumnType.INTEGER,
    float: ColumnType.FLOAT,
    Decimal: ColumnType.DECIMAL,
    dt.datetime: ColumnType.DATETIME,
    dt.date: ColumnType.DATE,
    dt.time: ColumnType.TIME,
    dt.timedelta: ColumnType.DURATION,
}
_NESTED = {ColumnType.LIST, ColumnType.STRUCT, ColumnType.MAP, ColumnType.JSON}
_MAX_DEPTH = 12
"""What is nested deeper is JSON text, since readers limit the depth of a schema."""
_LONG_INTEGER = 10**600
"""Python may refuse to print a longer `int`, so it is kept as a `Decimal`."""
_LONGEST_DURATION = dt.timedelta(microseconds=2**63 - 1)

_encode = json.JSONEncoder(ensure_ascii=False).encode


def json_text(value: object) -> str:
    return _encodable(_encode(json_data(value)))


def as_text(value: object) -> str:
    """A cell's value, spelled as in a CSV feed."""
    data = json_data(value)
    return json_text(data) if isinstance(data, dict | list) else str(data)


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class Column:
    """A column, or a part of a nested one. Its type is known only once it has been given every value."""

    def __init__(self, name: str, depth: int = 0) -> None:
        self.name = name
        self.fields: dict[str, Column] = {}
        """The parts of a `STRUCT`."""
        self.seen: set[ColumnType] = set()
        self.largest: int | Decimal = 0
        """The greatest magnitude among its integers and decimals."""
        self.scale = 0
        """The most digits that a decimal needs after its point."""
        self.is_out_of_range = False
        """Whether it has a value that only text can hold, such as a time of day with a zone."""
        self.escaped = 0
        """How many of its texts had a lone surrogate."""
        self._depth = depth
        self._declared: set[ColumnType] = set()
        self._classes: set[type] = set()
        self._element: Column | None = None
        self._fixed: ColumnType | None = None

    @property
    def element(self) -> "Column":
        """The elements of a `LIST`, or the values of a `MAP`."""
        self._element = self._element or Column(f"{self.name}[]", self._depth + 1)
        return self._element

    @property
    def parts(self) -> list["Column"]:
        return [*self.fields.values(), *filter(None, [self._element])]

    def field(self, name: str) -> "Column":
        if name not in self.fields:
            self.fields[name] = Column(f"{self.name}.{name}" if self._depth else name, self._depth + 1)
        return self.fields[name]

    @property
    def type(self) -> ColumnType:
        """The declared type if it holds every value, or else the values' own, or else text."""
        found = self._fixed or self._common(self._declared | self.seen) or self._common(self.seen)
        if found is None:
            return ColumnType.JSON if self.seen & _NESTED else ColumnType.TEXT
        return ColumnType.JSON if found is ColumnType.STRUCT and not self.fields else found

    @property
    def is_declared_text(self) -> bool:
        """Whether its annotation is text, or a union that only text can hold."""
        return self._fixed is ColumnType.TEXT or self._declared == {ColumnType.TEXT}

    @property
    def is_declared_number_or_time(self) -> bool:
        return bool(self._declared) and not self._declared & {
            ColumnType.TEXT,
            ColumnType.BYTES,
            ColumnType.BOOLEAN,
            *_NESTED,
        }

    @property
    def is_mixed(self) -> bool:
        """Whether it has values that share no type, though no annotation said that it would."""
        return not self._fixed and len(self.seen) > 1 and self._common(self.seen) is None

    def _common(self, types: Collection[ColumnType]) -> ColumnType | None:
        if types == {ColumnType.INTEGER, ColumnType.DECIMAL}:
            return ColumnType.DECIMAL
        if types == {ColumnType.INTEGER, ColumnType.FLOAT} and self.largest <= 2**53:
            return ColumnType.FLOAT
        return next(iter(types)) if len(types) == 1 else None

    def declare_item(self, kind: Any, parents: tuple[Any, ...] = ()) -> None:
        """Add the fields of a bean or another item class. A dict has none."""
        if kind in parents:
            self._fixed = ColumnType.JSON
        elif kind not in self._classes and not issubclass(kind, dict):
            self._classes.add(kind)
            self._declared.add(ColumnType.STRUCT)
            for name, shape in _shapes(kind).items():
                self.field(name)._declare(shape, (*parents, kind))

    def _declare(self, shape: Shape, parents: tuple[Any, ...]) -> None:
        origin, arguments = get_origin(shape.type) or shape.type, get_args(shape.type)
        if shape.kind is Kind.ANY:
            return
        if self._depth >= _MAX_DEPTH:
            self._fixed = ColumnType.JSON
        elif origin in (list, set, frozenset, tuple):
            self._declared.add(ColumnType.LIST)
            for argument in arguments:
                if argument is not ...:
                    self.element._declare(Shape.of(argument), parents)
        elif shape.kind is Kind.DICT:
            self._declared.add(ColumnType.JSON if shape.inner[1].kind is Kind.ANY else ColumnType.MAP)
            self.element._declare(shape.inner[1], parents)
        elif origin in (Union, UnionType):
            self._declare_union(arguments, parents)
        elif origin is Literal:
            self._declare_union([type(each) for each in arguments], parents)
        elif not isinstance(origin, type):
            return
        elif issubclass(origin, Enum):
            self._declare_union([type(member.value) for member in origin], parents)
        elif ItemAdapter.is_item_class(origin) and not issubclass(origin, dict):
            self.declare_item(origin, parents)
        elif found := next((_CLASSES[base] for base in _CLASSES if issubclass(origin, base)), None):
            self._declared.add(found)

    def _declare_union(self, members: Collection[Any], parents: tuple[Any, ...]) -> None:
        """A union that no type holds is text in every file, whichever of its members the rows happen to have."""
        before, self._declared = self._declared, set()
        for member in members:
            if member is not NoneType:
                self._declare(Shape.of(member), parents)
        if len(self._declared) > 1 and self._common(self._declared) is None:
            self._fixed = ColumnType.JSON if self._declared & _NESTED else ColumnType.TEXT
        self._declared |= before

    def add(self, value: Any) -> Any:
        """Note a value. Returns a copy of it that is made only of built-in types, decimals, dates and times."""
        if value is None:
            return None
        found = _CLASSES.get(type(value))
        if found is None:
            return self._add_other(value)
        if found is ColumnType.TEXT:
            if not value.isascii() and (text := _encodable(value)) != value:
                self.escaped += 1
                value = text
        elif found is ColumnType.INTEGER:
            if abs(value) > self.largest:
                self.largest = abs(value)
            if abs(value) > _LONG_INTEGER:
                value = Decimal(value)
        elif found is ColumnType.DECIMAL:
            self._measure(value)
        elif found is ColumnType.DURATION:
            self.is_out_of_range |= abs(value) > _LONGEST_DURATION
        elif found in (ColumnType.DATETIME, ColumnType.TIME) and value.tzinfo is not None:
            offset = value.utcoffset()
            value = value.replace(tzinfo=None if offset is None else dt.timezone(offset))
            if offset is not None:
                self.is_out_of_range |= not _has_utc(value)
                found = ColumnType.INSTANT if found is ColumnType.DATETIME else found
        self.seen.add(found)
        return value

    def _measure(self, number: Decimal) -> None:
        if not number.is_finite():
            self.is_out_of_range = True
        elif number:
            self.largest = max(self.largest, number.copy_abs())
            _, digits, exponent = number.as_tuple()
            if -int(exponent) > self.scale:
                zeros = len(digits) - len(bytes(digits).rstrip(b"\0"))
                self.scale = max(self.scale, -int(exponent) - zeros)

    def _add_other(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return self.add(value.value)
        is_list = isinstance(value, list | tuple | set | frozenset)
        if not (is_list or isinstance(value, Mapping) or ItemAdapter.is_item(value)):
            return self.add(_built_in(value))
        if self._fixed or self._depth >= _MAX_DEPTH:
            return self._add_json(value)
        if is_list:
            self.seen.add(ColumnType.LIST)
            elements = sorted(value, key=as_text) if isinstance(value, set | frozenset) else value
            return list(map(self.element.add, elements))
        if ItemAdapter.is_item(value) and not isinstance(value, dict):
            self.declare_item(type(value))
            value = ItemAdapter(value)
        elif ColumnType.MAP in self._declared:
            self.seen.add(ColumnType.MAP)
            return {name: self.element.add(each) for name, each in by_name(value).items()}
        elif ColumnType.STRUCT not in self._declared:
            return self._add_json(value)
        self.seen.add(ColumnType.STRUCT)
        return {name: self.field(name).add(each) for name, each in by_name(value).items()}

    def _add_json(self, value: object) -> Any:
        # Through text, so that a value which cannot be written fails now, and costs only its own row.
        data = json.loads(json_text(value))
        self.seen.add(ColumnType.JSON)
        return data


def as_name(key: object) -> str:
    return _encodable(key if type(key) is str else as_text(key))


def by_name(values: Mapping[Any, Any]) -> dict[str, Any]:
    """The mapping with its keys as text."""
    named = {as_name(key): value for key, value in values.items()}
    if len(named) < len(values):
        raise ValueError(f"two of the keys {list(values)!r} are the same as text. Give the dict keys of one type.")
    return named


def _shapes(kind: Any) -> dict[str, Shape]:
    """A field whose annotation is missing, or cannot be resolved, is typed by its values."""
    is_bean = issubclass(kind, Bean)
    names = exported_names(kind) if is_bean else ItemAdapter.get_field_names_from_class(kind) or []
    shapes = dict.fromkeys(names, Shape.of(Any))
    if is_bean:
        for name in names:
            with suppress(DeclarationError):
                shapes[name] = shape_of(kind, name)
    elif dataclasses.is_dataclass(kind):
        with suppress(NameError, TypeError):
            shapes |= {name: Shape.of(hint) for name, hint in get_type_hints(kind).items() if name in shapes}
    return shapes


def _built_in(value: Any) -> object:
    """A subclass's value as its base. Any other type becomes text, as in the other feeds."""
    if isinstance(value, dt.datetime):
        return dt.datetime.combine(value.date(), value.timetz())
    if isinstance(value, dt.date):
        return dt.date.fromordinal(value.toordinal())
    if isinstance(value, dt.timedelta):
        return dt.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    number: Any = next((base for base in (int, float, Decimal) if isinstance(value, base)), None)
    return number(value) if number else "".join(as_text(value))


def _has_utc(moment: dt.datetime | dt.time) -> bool:
    with suppress(OverflowError):
        return isinstance(moment, dt.datetime) and bool(moment.astimezone(dt.UTC))
    return False
