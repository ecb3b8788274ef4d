"""Items on the console."""

import json
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from scrapy_beans.pipelines.data import json_data

T = TypeVar("T")


class Printer:
    """A pipeline that prints each item to standard output, a field to a line, and passes it on.

    It takes no arguments, so list the class itself, in a bean's `pipelines` or in `ITEM_PIPELINES`.

    Example:
        ```python
        class Product(Bean, url="/p/{sku}", pipelines=[Printer]):
            title: str = Text("h1")
        ```
    """

    def process_item(self, item: T) -> T:
        text = "\n".join(map(_escaped, [type(item).__name__, *_lines(json_data(item), "  ")]))
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
        return item


def _lines(data: Any, indent: str) -> Iterator[str]:
    for name, value in (
        data.items() if isinstance(data, dict) else enumerate(data if isinstance(data, list) else [data])
    ):
        if _has_fields(value):
            yield f"{indent}{name}:"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{name}: {json.dumps(value, ensure_ascii=False)}"


def _has_fields(value: Any) -> bool:
    return any(map(_has_fields, value)) if isinstance(value, list) else isinstance(value, dict) and bool(value)


def _escaped(line: str) -> str:
    """A page must not be able to drive the terminal, and JSON escapes only the first 32 control characters."""
    return line if line.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
