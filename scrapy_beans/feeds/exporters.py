"""JSON, JSON Lines and XML feeds, and a feed's options `fields` and `item_classes`."""

import codecs
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from scrapy.crawler import Crawler
from scrapy.exporters import BaseItemExporter, JsonItemExporter, JsonLinesItemExporter, XmlItemExporter

from scrapy_beans.beans import Bean
from scrapy_beans.pipelines.data import holds_bean, json_data
from scrapy_beans.pipelines.per_bean import item_beans
from scrapy_beans.runtime.feed_exporter import item_classes, write_json_element


def accepted_beans(crawler: Crawler, file: object) -> list[type[Bean]]:
    beans = item_beans(crawler)
    classes = item_classes(crawler, file)
    if not classes:
        return beans
    accepted = [bean for bean in beans if issubclass(bean, tuple(classes))]
    return accepted + [kind for kind in classes if issubclass(kind, Bean) and kind is not Bean]


def chosen_fields(exporter: BaseItemExporter) -> dict[str, str]:
    """The title of each field that the feed asks for; empty if it does not choose."""
    fields = exporter.fields_to_export or ()
    return dict(fields) if isinstance(fields, Mapping) else {name: name for name in fields}


def chosen_data(exporter: BaseItemExporter, item: object) -> dict[str, Any]:
    """The item as JSON data, with the fields and titles that the feed asks for."""
    data: dict[str, Any] = json_data(item)
    if exporter.fields_to_export is None:
        return data
    fields = chosen_fields(exporter).items()
    return {title: data.get(name) for name, title in fields if name in data or exporter.export_empty_fields}


_ESCAPE = "scrapy_beans.json_escape"


def _escape(error: UnicodeError) -> tuple[str, int]:
    """Write what the encoding cannot hold, such as a lone surrogate, as JSON's own escapes."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(_ESCAPE, _escape)


def _encode(text: str, encoding: str | None) -> bytes:
    # utf-8-sig, which people set for the sake of CSV, would put a BOM before every item.
    return text.encode(encoding or "utf-8", _ESCAPE).removeprefix(codecs.BOM_UTF8)


class JsonLinesExporter(JsonLinesItemExporter):
    def export_item(self, item: Any) -> None:
        if holds_bean(item):
            self.file.write(_encode(self.encoder.encode(chosen_data(self, item)) + "\n", self.encoding))
        else:
            super().export_item(item)


class JsonExporter(JsonItemExporter):
    def export_item(self, item: Any) -> None:
        if holds_bean(item):
            write_json_element(self, _encode(self.encoder.encode(chosen_data(self, item)), self.encoding))
        else:
            super().export_item(item)


# XML 1.0 forbids these even as character references.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Declared in place, so that the root element stays as Scrapy writes it.
_NIL = ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"'


class XmlExporter(XmlItemExporter):
    def export_item(self, item: Any) -> None:
        if not holds_bean(item):
            super().export_item(item)
            return
        content = self._content(chosen_data(self, item), 1)
        end = "" if self.indent is None else "\n"
        # The one method of the generator that writes text as it is.
        self.xg.ignorableWhitespace(f"{self._margin(1)}<{self.item_element}>{content}</{self.item_element}>{end}")

    def _content(self, data: Any, depth: int) -> str:
        if not isinstance(data, dict | list):
            # A parser would turn a literal carriage return into a line feed.
            return "" if data is None else escape(_legal(str(data)), {"\r": "&#13;"})
        children = data.items() if isinstance(data, dict) else (("value", value) for value in data)
        lines = ["", *(self._element(name, value, depth + 1) for name, value in children), self._margin(depth)]
        return ("\n" if self._margin(1) else "").join(lines)

    def _element(self, name: str, data: Any, depth: int) -> str:
        attributes = _NIL if data is None else ""
        if not _is_name(name, self.encoding or "utf-8"):
            name, attributes = "entry", f" key={quoteattr(_legal(name))}{attributes}"
        return f"{self._margin(depth)}<{name}{attributes}>{self._content(data, depth)}</{name}>"

    def _margin(self, depth: int) -> str:
        return " " * (self.indent or 0) * depth


def _legal(text: str) -> str:
    return _ILLEGAL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


@lru_cache(maxsize=4096)
def _is_name(name: str, encoding: str) -> bool:
    if not re.fullmatch(r"[\w.-]+", name):
        return False
    try:
        name.encode(encoding)
        expat.ParserCreate().Parse(f"<{name}/>", True)
    except (UnicodeError, expat.ExpatError):
        return False
    return True
