"""Requests as versioned JSON, for the durable stores. docs/frontiers.md describes the format."""

import dataclasses
import datetime as dt
import inspect
import json
import math
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from scrapy import Item, Request, Spider

from scrapy_beans.errors import FrontierError
from scrapy_beans.runtime.spider import has_beans

_TAG = "$"
_PAGE_METHOD = ("scrapy_playwright.page", "PageMethod")
_PLAIN = frozenset({str, int, bool, type(None)})
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _write_datetime(moment: dt.datetime) -> list[str | None]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _read_datetime(data: list[Any]) -> dt.datetime:
    moment = dt.datetime.fromisoformat(data[0])
    return moment.astimezone(ZoneInfo(data[1])) if data[1] else moment


_SCALARS: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: ("float", repr, float),
    Decimal: ("decimal", str, Decimal),
    bytes: ("bytes", lambda raw: raw.decode("latin-1"), lambda text: text.encode("latin-1")),
    dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.time: ("time", dt.time.isoformat, dt.time.fromisoformat),
    dt.datetime: ("datetime", _write_datetime, _read_datetime),
    dt.timedelta: ("timedelta", lambda t: [t.days, t.seconds, t.microseconds], lambda parts: dt.timedelta(*parts)),
    re.Pattern: ("pattern", lambda regex: [regex.pattern, regex.flags], lambda parts: re.compile(*parts)),
    UUID: ("uuid", str, UUID),
    type(Path()): ("path", str, Path),
}
_READERS = {tag: read for tag, _, read in _SCALARS.values()}


class ValueCodec:
    """Raises `ValueError` for what it cannot write or read. `known` finds classes that no module holds, by name."""

    def __init__(self, known: Callable[[str], type | None], spider: Spider | None = None) -> None:
        self._known = known
        self._spider = spider

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.write(each) for each in value]
        if kind is dict:
            if all(type(key) is str and key != _TAG for key in value):
                return {key: self.write(each) for key, each in value.items()}
            return {_TAG: ["dict", [[self.write(key), self.write(each)] for key, each in value.items()]]}
        if kind in _SCALARS:
            tag, write, _ = _SCALARS[kind]
            return {_TAG: [tag, write(value)]}
        if isinstance(value, str) and not isinstance(value, Enum):  # Such as the link texts that lxml gives.
            return str.__str__(value)
        if kind in _COLLECTIONS.values():
            return {_TAG: [kind.__name__, self.write(list(value))]}
        if (kind.__module__, kind.__name__) == _PAGE_METHOD:
            return {_TAG: ["page_method", self.write([value.method, list(value.args), value.kwargs])]}
        if inspect.ismethod(value):
            return {_TAG: ["method", self.method_name(value)]}
        if inspect.iscoroutinefunction(value) and inspect.isfunction(value):
            if self._find(name := f"{value.__module__}:{value.__qualname__}") is not value:
                raise ValueError(f"the function {value.__qualname__} is not at the top level of a module")
            return {_TAG: ["function", name]}
        return {_TAG: ["object", [self.class_name(kind), self.write(_state(value))]]}

    def read(self, data: Any) -> Any:
        if type(data) is list:
            return [self.read(each) for each in data]
        if type(data) is not dict:
            return data
        if _TAG not in data:
            return {key: self.read(each) for key, each in data.items()}
        tag, content = data[_TAG]
        if tag in _READERS:
            return _READERS[tag](content)
        if tag == "object":
            return _restore(self.find_class(content[0]), self.read(content[1]))
        if tag == "page_method":
            from scrapy_playwright.page import PageMethod

            method, args, kwargs = self.read(content)
            return PageMethod(method, *args, **kwargs)
        if tag == "method":
            return getattr(self._spider, content)
        if tag == "function":
            if not inspect.iscoroutinefunction(function := self._find(content)):
                raise ValueError(f"the spider no longer imports the async function {content}")
            return function
        return (dict if tag == "dict" else _COLLECTIONS[tag])(self.read(content))

    def method_name(self, method: object) -> str:
        name = getattr(method, "__name__", "")
        if getattr(self._spider, name, None) != method:
            # A decorator may have left it with another name.
            name = next((each for each in dir(self._spider) if getattr(self._spider, each, None) == method), "")
        if not name:
            raise ValueError(f"{method!r} is not a method of the spider")
        return name

    def class_name(self, kind: type) -> str:
        name = f"{kind.__module__}:{kind.__qualname__}"
        if not issubclass(kind, Enum | Item) and not dataclasses.is_dataclass(kind) and not hasattr(kind, "attributes"):
            raise ValueError(f"a {kind.__name__} is not data")
        if self._find(name) is not kind:
            raise ValueError(f"the class {kind.__qualname__} is not at the top level of a module")
        return name

    def find_class(self, name: str) -> type:
        found = self._find(name)
        if not isinstance(found, type):
            raise ValueError(f"the spider no longer imports the class {name}")
        return found

    def _find(self, name: str) -> object:
        module, _, path = name.partition(":")
        found: object = sys.modules.get(module)
        for part in path.split("."):
            found = getattr(found, part, None)
        return found or self._known(f"{module}.{path}")


def _state(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Item):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise ValueError(f"a {type(value).__name__} is not data")


def _restore(kind: type, state: Any) -> Any:
    if issubclass(kind, Enum | Item):
        return kind(state)
    if not dataclasses.is_dataclass(kind):
        raise ValueError(f"{kind.__name__} is not a dataclass")
    value = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in state:
            member = state[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            member = field.default_factory()
        elif (member := field.default) is dataclasses.MISSING:
            raise ValueError(f"{kind.__name__}.{field.name} is new, and has no default")
        object.__setattr__(value, field.name, member)
    return value


VERSION = 1
_DEFAULTS = {"method": "GET", "encoding": "utf-8"}
_dumps = json.JSONEncoder(separators=(",", ":")).encode


class RequestCodec:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._values = ValueCodec(spider.bean_with_id if has_beans(spider) else lambda name: None, spider)

    def write(self, request: Request) -> str:
        data: dict[str, Any] = {"version": VERSION}
        place = "its class"
        try:
            if type(request) is not Request:
                data["class"] = self._values.class_name(type(request))
            for place in request.attributes:
                value = getattr(request, place)
                is_default = (
                    value == _DEFAULTS[place] if place in _DEFAULTS else not value and place in Request.attributes
                )
                if not is_default:
                    data[place] = self._write(place, value)
            return _dumps(data)
        except (ValueError, RecursionError) as error:
            raise FrontierError(
                f"The request for {request.url} cannot be stored, because of {self._culprit(request, place)}: {error}. "
                "Pass plain data, beans or dataclasses, and use the spider's methods as callbacks."
            ) from None

    def read(self, text: str) -> Request:
        data = json.loads(text)
        if data.pop("version") > VERSION:
            raise FrontierError("A newer scrapy-beans stored this request. Upgrade to read it.")
        try:
            kind = self._values.find_class(data.pop("class")) if "class" in data else Request
            if not issubclass(kind, Request):
                raise ValueError(f"{kind.__name__} is not a Request")
            return kind(**{name: self._read(name, value) for name, value in data.items()})
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise FrontierError(f"The stored request no longer fits the spider: {error}.") from None

    @staticmethod
    def url_of(text: str) -> str:
        return str(json.loads(text)["url"])

    def _write(self, name: str, value: Any) -> Any:
        if name == "headers":
            return {key.decode("latin-1"): [each.decode("latin-1") for each in values] for key, values in value.items()}
        return self._values.method_name(value) if name in ("callback", "errback") else self._values.write(value)

    def _read(self, name: str, data: Any) -> Any:
        if name == "headers":
            return {key.encode("latin-1"): [each.encode("latin-1") for each in values] for key, values in data.items()}
        return getattr(self._spider, data) if name in ("callback", "errback") else self._values.read(data)

    def _culprit(self, request: Request, place: str) -> str:
        for key, value in getattr(request, place).items() if place in ("meta", "cb_kwargs") else ():
            try:
                self._values.write(value)
            except (ValueError, RecursionError):
                return f"{place}[{key!r}]"
        return place


__all__ = ["RequestCodec"]
