"""XML feeds, in Scrapy's layout, that are well formed whatever a page held."""

import re
from functools import lru_cache
from typing import Any
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from scrapy.exporters import XmlItemExporter

from scrapy_beans.feeds.fields import chosen_data
from scrapy_beans.pipelines.data import holds_bean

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
