"""Bytes to text, in a browser's order: the user's word, BOM, header, `<meta>`, then detection."""

import codecs
import re
from functools import lru_cache

import charset_normalizer
import webencodings

from scrapy_beans.errors import DeclarationError

_BOMS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))
# Browsers read these labels as supersets of the Python codecs of the same names.
_SUPERSETS = {"gbk": "gb18030", "big5": "big5hkscs", "shift_jis": "cp932", "euc-kr": "cp949"}
_DETECTABLE = ["cp1252", "gb18030", "big5hkscs", "cp932", "euc_jp", "cp949", "cp1251", "koi8_r", "cp1250"]
_DETECTABLE += ["cp1253", "cp1254", "cp1255", "cp1256", "cp874"]
_HEAD_BYTES = 16_384
_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([\w.:-]+)""", re.I)
_XML_DECLARATION = re.compile(r"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_META_OR_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|<meta[\s/]([^>]*)", re.I | re.S)
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")


def check_encoding(label: str) -> None:
    if not isinstance(label, str) or _codec(label) is None:
        raise DeclarationError(f'unknown encoding {label!r}. Use a label that browsers know, such as "utf-8" or "gbk".')


def decode(body: bytes, *, override: str | None, content_type: str | None) -> str:
    """The text of a body, without its BOM. Unknown labels are ignored, and bad bytes become U+FFFD."""
    codec = (override and _codec(override)) or _from_bom(body) or _from_header(content_type) or _from_markup(body)
    if codec is None:
        try:
            return body.decode()
        except UnicodeDecodeError:
            codec = _detect(body)
    return body.decode(codec, "replace").removeprefix("\ufeff")


@lru_cache(maxsize=256)
def _codec(label: str) -> str | None:
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return _SUPERSETS.get(encoding.name) or str(encoding.codec_info.name)


def _from_bom(body: bytes) -> str | None:
    for mark, codec in _BOMS:
        if body.startswith(mark):
            return codec
    return None


def _from_header(content_type: str | None) -> str | None:
    found = _CHARSET.search(content_type or "")
    return _codec(found[1]) if found else None


def _from_markup(body: bytes) -> str | None:
    head = body[:_HEAD_BYTES].decode("latin-1")
    codec = None
    for tag in _META_OR_COMMENT.finditer(head):
        attributes = {name.lower(): "".join(value) for name, *value in _ATTRIBUTE.findall(tag[1] or "")}
        if "charset" in attributes:
            codec = _codec(attributes["charset"])
        elif attributes.get("http-equiv", "").lower() == "content-type":
            codec = _from_header(attributes.get("content"))
        if codec:
            break
    if codec is None and (declared := _XML_DECLARATION.match(head)):
        codec = _codec(declared[1])
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return "utf-8" if codec and codec.startswith("utf-16") else codec


def _detect(body: bytes) -> str:
    text = body.decode("utf-8", "replace")
    broken = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    if sound > 4 * broken:  # UTF-8 that was cut in the middle of a character.
        return "utf-8"
    best = charset_normalizer.from_bytes(body, cp_isolation=_DETECTABLE, preemptive_behaviour=False).best()
    return best.encoding if best else "cp1252"
