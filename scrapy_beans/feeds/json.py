"""JSON and JSON Lines feeds."""

import codecs
import json
from typing import Any

from scrapy.exporters import JsonItemExporter, JsonLinesItemExporter

from scrapy_beans.feeds.fields import chosen_data
from scrapy_beans.pipelines.data import holds_bean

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
            data = _encode(self.encoder.encode(chosen_data(self, item)), self.encoding)
            self._add_comma_after_first()
            self.file.write(data)
        else:
            super().export_item(item)
