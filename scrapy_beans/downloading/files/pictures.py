"""Telling a picture from a page that a site sends in its place."""

import mimetypes
import re

from scrapy_beans.extraction import FetchRequest

_FIRST_TAG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?>|<!--.*?-->|(?!))*+<(?:!doctype\s+)?(?:\w+:)?(\w+)", re.IGNORECASE | re.DOTALL
)


def wants_picture(wanted: FetchRequest, path: str) -> bool:
    kinds = wanted.headers.get("Accept"), mimetypes.guess_type(path)[0]
    return any(kind and kind.startswith("image/") for kind in kinds)


def is_page(body: bytes) -> bool:
    """Any markup but SVG. `Content-Type` is no guide: sites get it wrong both ways."""
    tag = _FIRST_TAG.match(body)
    return tag is not None and tag[1].lower() != b"svg"
