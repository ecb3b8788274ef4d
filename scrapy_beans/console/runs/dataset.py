"""A run's items with their types, from which a feed of any format can be written afterwards.

A CSV header cannot grow when a saved rule adds a field, and Excel and Parquet can neither be resumed nor outlive a
kill. JSON Lines can do all that, so the file is JSON Lines. An object declares a kind of bean, and an array is an item:
its kind's number, or null if it is no bean, and its values.
"""

import datetime as dt
import json
import operator
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import reduce
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import IO, Any, Literal, Union, get_args, get_origin

from itemadapter import ItemAdapter
from scrapy.exporters import JsonLinesItemExporter
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.beans import Bean, Shape, exported_names, options_of, shape_of
from scrapy_beans.errors import BeansError, DeclarationError
from scrapy_beans.feeds import EXPORTERS
from scrapy_beans.feeds.columns import as_text
from scrapy_beans.pipelines.data import json_data

FORMAT = 1

_SCALARS = {
    kind.__name__: kind for kind in (str, bytes, bool, int, float, Decimal, dt.datetime, dt.date, dt.time, dt.timedelta)
}
_Codec = tuple[type, Callable[[Any], Any], Callable[[Any], Any]]
# A subclass comes before its base.
_CODECS: dict[str, _Codec] = {
    "decimal": (Decimal, str, Decimal),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda it: [it.days, it.seconds, it.microseconds], lambda it: dt.timedelta(*it)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


class DatasetExporter(JsonLinesItemExporter):
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, **options)
        self._kinds: dict[type, int] = {}

    def export_item(self, item: Any) -> None:
        kind = type(item)
        if not isinstance(item, Bean):
            fields = ItemAdapter(item)
            values = {name: self.serialize_field(fields.get_field_meta(name), name, fields[name]) for name in fields}
            self._write([None, _encode(values)])
            return
        encoded = [_encode(getattr(item, name)) for name in exported_names(kind)]
        if kind not in self._kinds:
            key = options_of(kind).key
            self._write({"format": FORMAT, "number": len(self._kinds), "kind": _describe(kind, ()), "key": key})
            self._kinds[kind] = len(self._kinds)
        self._write([self._kinds[kind], encoded])

    def _write(self, line: object) -> None:
        self.file.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")


def count_items(path: Path) -> int:
    return sum(line.startswith(b"[") for line in _lines(path))


def find_repeats(path: Path) -> tuple[list[int], bool]:
    """The numbers of the items that a later one with the same key replaces, and whether all items have a key."""
    kinds: dict[int, Any] = {}
    latest: dict[str, int] = {}
    replaced, number, are_keyed = [], -1, True
    for line in map(json.loads, _lines(path)):
        if isinstance(line, dict):
            kinds[line["number"]] = line
            continue
        number, key = number + 1, {}
        if declared := kinds.get(line[0]):
            values = dict(zip(declared["kind"]["fields"], line[1], strict=True))
            key = {name: values.get(name) for name in declared.get("key", ())}
        if not (declared and key) or any(value in (None, "", []) for value in key.values()):
            are_keyed = False
            continue
        if (identity := json.dumps([declared["kind"]["name"], key], sort_keys=True)) in latest:
            replaced.append(latest[identity])
        latest[identity] = number
    return replaced, are_keyed


def export(path: Path, file: IO[bytes], feed_format: str, settings: BaseSettings, without: Container[int] = ()) -> None:
    """Write what a feed of that format would hold, `without` the items of those numbers, and leave `file` open."""
    fields = settings.getdictorlist("FEED_EXPORT_FIELDS") or None
    options: dict[str, Any] = {"fields_to_export": fields, "encoding": settings["FEED_EXPORT_ENCODING"]}
    if feed_format == "csv":
        options["fields_to_export"] = fields or _columns(path)
        options["escape_formulas"] = settings.getbool("BEANS_CSV_ESCAPE_FORMULAS", True)
    exporter = load_object(EXPORTERS[feed_format])(file, **options)
    exporter.start_exporting()
    for number, item in enumerate(_items(path)):
        if number not in without:
            exporter.export_item(item)
    exporter.finish_exporting()


def _lines(path: Path) -> Iterator[bytes]:
    """Without the half of a line that a kill may leave. A run with no item has no file."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n"))


def _items(path: Path) -> Iterator[Any]:
    kinds: dict[int, type[Bean]] = {}
    for line in map(json.loads, _lines(path)):
        if isinstance(line, dict):
            if line["format"] != FORMAT:
                raise BeansError("These items were saved by a newer version of scrapy-beans. Upgrade it to read them.")
            # A resumed run counts from 0 again.
            kinds[line["number"]] = _rebuild(line["kind"])
        elif line[0] is None:
            yield _decode(line[1])
        else:
            kind = kinds[line[0]]
            item = object.__new__(kind)
            vars(item).update(zip(exported_names(kind), _decode(line[1]), strict=True))
            yield item


def _columns(path: Path) -> list[str]:
    names: dict[str, None] = {}
    for line in _lines(path):
        if line.startswith(b"{"):
            names |= dict.fromkeys(json.loads(line)["kind"]["fields"])
        elif line.startswith(b"[null"):
            names |= dict.fromkeys(_decode(json.loads(line)[1]))
    return list(names)


def _encode(value: Any) -> Any:
    """JSON, in which an object has one member, named for the type of the value."""
    if isinstance(value, Enum):
        return _encode(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_encode, sorted(value, key=as_text) if isinstance(value, set | frozenset) else value))
    if isinstance(value, Bean):
        value = {name: getattr(value, name) for name in exported_names(type(value))}
    if isinstance(value, Mapping) or ItemAdapter.is_item(value):
        pairs = (value if isinstance(value, Mapping) else ItemAdapter(value)).items()
        return {"dict": [[json_data(key) if type(key) is not str else key, _encode(each)] for key, each in pairs]}
    for name, (kind, encode, _) in _CODECS.items():
        if isinstance(value, kind):
            return {name: encode(value)}
    return json_data(value)


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_decode, data))
    if not isinstance(data, dict):
        return data
    [(name, content)] = data.items()
    if name == "dict":
        return {str(key): _decode(value) for key, value in content}
    return _CODECS[name][2](content)


def _describe(annotation: Any, parents: tuple[type, ...]) -> Any:
    """As much of a type as gives a column its own: a scalar's name, a bean's object, or an array of a generic's."""
    annotation = Shape.of(annotation).type
    origin: Any
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal:
        origin, arguments = Union, tuple(map(type, arguments))
    elif isinstance(origin, type) and issubclass(origin, Enum):
        origin, arguments = Union, tuple(type(member.value) for member in annotation)
    inner = [_describe(each, parents) for each in arguments if each not in (NoneType, ...)]
    if origin in (Union, UnionType):
        return ["union", *inner] if inner else None
    if origin in (list, tuple, set, frozenset):
        return ["list", ["union", *inner] if inner else None]
    if origin is dict or origin in parents:
        return ["dict", "str", inner[1] if inner else None]
    if not isinstance(origin, type):
        return None
    if issubclass(origin, Bean):
        fields = dict.fromkeys(exported_names(origin))
        for name in fields:
            with suppress(DeclarationError):
                fields[name] = _describe(shape_of(origin, name).type, (*parents, origin))
        return {"name": origin.__name__, "fields": fields}
    return next((name for name, kind in _SCALARS.items() if issubclass(origin, kind)), None)


def _rebuild(described: Any) -> Any:
    """The bean that it makes has the fields of the one that was described, whatever the rules say by now."""
    if isinstance(described, dict):
        annotations = {name: _rebuild(each) | None for name, each in described["fields"].items()}
        members = {"__annotations__": annotations, "__module__": __name__, **dict.fromkeys(annotations)}
        return type(described["name"], (Bean,), members)
    if not isinstance(described, list):
        return _SCALARS.get(described, Any)
    origin, inner = described[0], tuple(map(_rebuild, described[1:]))
    return reduce(operator.or_, inner) if origin == "union" else GenericAlias(list if origin == "list" else dict, inner)
