"""Text and JSON Lines: one entry a line."""

import re
from collections.abc import Iterable, Iterator

from scrapy_beans.errors import DeclarationError
from scrapy_beans.starts.json_entries import DECODER

_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$)")


def is_filler(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def line_entries(lines: Iterable[str], *, is_table: bool) -> Iterator[tuple[int, object]]:
    """In a table that has no header, a delimiter may begin another cell, which must not end up in the URL."""
    for number, line in enumerate(lines, 1):
        if is_filler(line):
            continue
        if is_table and re.match(r'\s*[^"\s].*[,;|]', line):
            yield number, DeclarationError("the row may have several cells. Add a header that names the url column.")
        else:
            yield number, _entry(line.strip())


def _entry(line: str) -> object:
    if line.startswith(("{", '"')):
        try:
            return DECODER.decode(line.removesuffix(","))
        except (ValueError, RecursionError) as error:
            return DeclarationError(f"the line is not JSON ({getattr(error, 'msg', error)}).")
    url = _TRAILING_COMMENT.split(line, maxsplit=1)[0].rstrip()
    if "://" in url and len(url.split()) > 1:
        return DeclarationError("the line holds more than a URL. Write a space as %20, or ' # ' before a note.")
    return url
