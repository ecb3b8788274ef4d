"""JSONPath filters, on jsonpath-ng."""

import re
from typing import Any

from jsonpath_ng import DatumInContext
from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.ext.parser import parse

from scrapy_beans.extraction.json.parsing import plain
from scrapy_beans.extraction.json.steps import Step, children

_STRING_OR_NAME = re.compile(r""""[^"]*"|'[^']*'|(?<=[\w@$\]])\.((?![0-9])[\w@][\w-]*)""")


def compile_filter(text: str) -> Step:
    """The step for a selector such as `?@.price < 5`. Raises `ValueError` if it cannot be answered rightly."""
    if "\\" in text:
        raise ValueError("a filter cannot hold a backslash")
    # jsonpath-ng refuses non-ASCII and reserved names after a dot, but takes them in quotes.
    quoted = _STRING_OR_NAME.sub(lambda found: f"['{found[1]}']" if found[1] else found[0], text)
    try:
        test = parse(f"@[{quoted}]")
    except JSONPathError as error:
        raise ValueError(str(error)) from None
    needs_root = "$" in text

    def step(nodes: list[Any], root: Any) -> list[Any]:
        # jsonpath-ng does not take Decimal for a number, so it tests a copy, and the original is what matches.
        context = DatumInContext(plain(root)) if needs_root else None
        return [child for child in children(nodes, root) if test.find(DatumInContext([plain(child)], context=context))]

    return step
