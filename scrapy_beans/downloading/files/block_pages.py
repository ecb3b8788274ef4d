"""Telling a file from a web page that a site sends in its place."""

import mimetypes
import re
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response

from scrapy_beans.extraction import FetchRequest
from scrapy_beans.runtime.requests import first_url

PATH = "beans_file_path"
"""On a file's request: where in the store its body goes."""

PICTURE = "beans_file_picture"
"""On a file's request: whether its body has to be a picture."""

_FIRST_TAG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?>|<!--.*?-->|(?!))*+<(?:!doctype\s+)?(?:\w+:)?(\w+)", re.IGNORECASE | re.DOTALL
)
_HTML_TAGS = frozenset(
    b"html head body meta script noscript style link title div p h1 h2 h3 h4 center iframe form br hr b strong span "
    b"font pre img main".split()
)
_JSON_OBJECT = re.compile(rb'\s*\{\s*"')
_DOCUMENTS = (".pdf", ".docx")
_NEVER_TEXT = (*_DOCUMENTS, ".xlsx", ".pptx", ".odt", ".ods", ".epub", ".zip", ".7z", ".rar", ".mp3", ".mp4")
_WEB_PAGES = (".html", ".htm", ".xhtml", ".shtml")


def wants_picture(wanted: FetchRequest, path: str) -> bool:
    kinds = wanted.headers.get("Accept"), mimetypes.guess_type(path)[0]
    return any(kind and kind.startswith("image/") for kind in kinds)


def is_page(body: bytes) -> bool:
    """Any markup but SVG. `Content-Type` is no guide: sites get it wrong both ways."""
    tag = _FIRST_TAG.match(body)
    return tag is not None and tag[1].lower() != b"svg"


def file_fault(request: Request, response: Response) -> str | None:
    """Why the reply to a file's request is not that file, or `None`."""
    body, extension = response.body, _extension(first_url(request))
    if request.meta[PICTURE] or extension in _NEVER_TEXT:
        kind = "a picture" if request.meta[PICTURE] else f"a {extension} file"
        if _JSON_OBJECT.match(body):
            return f"it is JSON, not {kind}"
        return f"it is a web page, not {kind}" if is_page(body) else None
    tag = _FIRST_TAG.match(body)
    if tag is None or tag[1].lower() not in _HTML_TAGS or extension in _WEB_PAGES:
        return None
    # Sites export tables as HTML under the names of Excel and Word, and then say that it is a file.
    is_attached = (response.headers.get("Content-Disposition") or b"").lower().startswith(b"attachment")
    is_export = (response.headers.get("Content-Type") or b"").startswith(
        (b"application/vnd.ms-", b"application/msword")
    )
    return None if is_attached or is_export else "it is a web page, not a file"


def is_page_for_document(request: Request, response: Response) -> bool:
    """Whether a PDF or DOCX was asked for by name, and a web page came."""
    url = first_url(request).lower()
    return (".pdf" in url or ".docx" in url) and _extension(url) in _DOCUMENTS and is_page(response.body)


def _extension(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).suffix.lower()
