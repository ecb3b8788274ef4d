"""Telling a document from a page."""

import re

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,64}%PDF-\d")
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MARKUP_OR_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[<\[{]")
_MEDIA_TYPES = {
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
}


def format_of(body: bytes, content_type: str, url: str) -> str | None:
    """`"pdf"`, `"docx"` or None. Labels count only when the content is nothing known, as when it is damaged."""
    if _PDF.match(body):
        return "pdf"
    if body.startswith(_ZIP) and b"word/" in body:
        return "docx"
    if body.startswith(_OLE) and "EncryptedPackage".encode("utf-16-le") in body:
        return "docx"
    if _MARKUP_OR_JSON.match(body):
        return None
    media_type = content_type.partition(";")[0].strip().lower()
    extension = url.partition("?")[0].rpartition(".")[2].lower()
    named = extension in _MEDIA_TYPES.values() and not media_type.startswith("text/")
    return _MEDIA_TYPES.get(media_type, extension if named else None)
