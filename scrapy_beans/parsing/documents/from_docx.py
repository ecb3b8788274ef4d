"""DOCX to HTML, with mammoth."""

from html import escape
from io import BytesIO
from zipfile import ZipFile

import mammoth  # type: ignore[import-untyped]
from lxml import etree

MAX_UNPACKED_BYTES = 256 << 20
_PROPERTIES = "docProps/core.xml"


def convert(body: bytes) -> tuple[str, str]:
    """The title and the body, as HTML."""
    if body.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is encrypted, or in Word's old format")
    with ZipFile(BytesIO(body)) as archive:
        # zipfile never unpacks more than the size that an entry declares.
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB")
        title = _title(archive)
    result = mammoth.convert_to_html(
        BytesIO(body),
        style_map="p[style-name='Title'] => h1.title:fresh",
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    if not result.value:
        raise ValueError("it has no text")
    return escape(title), result.value


def _title(archive: ZipFile) -> str:
    if _PROPERTIES not in archive.namelist():
        return ""
    properties = etree.fromstring(archive.read(_PROPERTIES), etree.XMLParser(resolve_entities=False))
    return str(properties.findtext("{*}title") or "")
