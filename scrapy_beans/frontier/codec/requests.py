"""A request as JSON text, with only what differs from Scrapy's defaults."""

import json
from typing import Any

from scrapy import Request, Spider

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.codec.values import ValueCodec

VERSION = 1
_DEFAULTS = {"method": "GET", "encoding": "utf-8"}
_dumps = json.JSONEncoder(separators=(",", ":")).encode


class RequestCodec:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._values = ValueCodec(getattr(spider, "_bean_named", lambda name: None), spider)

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
