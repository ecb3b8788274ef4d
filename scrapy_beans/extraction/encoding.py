"""Bytes to text: by the user's word, else the first label that the bytes do not contradict, else detection."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.detection import contradicts, detect, sample_of
from scrapy_beans.extraction.languages import declared_codecs
from scrapy_beans.routing.charsets import codec_of, is_utf8

_WIDE_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([\w.:-]+)""", re.I)
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_HEAD_TOKEN = re.compile(
    rb"<(?:!--.*?(?:-->|\Z)|script\b.*?(?:</script|\Z)|meta[\s/](?P<meta>[^>]{0,1000})|(?P<body>body)\b)", re.I | re.S
)
# Browsers also heed a <meta> that has slipped into the start of the body.
_EARLY_BYTES = 16_384
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_JSON_OR_JSONP = re.compile(rb"""\s*+(?:[\[{"]|[^<]{0,200}\(\s*[\[{])""")
_JIS_RUN = re.compile(rb"\x1b\$[@B](?:[!-~]{2}|(?!))++\x1b\([BJ]")
_ASCII_START = re.compile(rb"""\s*+[<\[{"][\t-~]{3}|[\t-~]{32}""")


def check_encoding(label: str) -> None:
    if not isinstance(label, str) or codec_of(label) is None:
        raise DeclarationError(f'unknown encoding {label!r}. Use a label that browsers know, such as "utf-8" or "gbk".')


def decode(body: bytes, *, override: str | None, content_type: str | None) -> str:
    """The text of a body, without its BOM. Unknown labels are ignored, and bad bytes become U+FFFD."""
    return text_and_codec(body, override, content_type)[0]


def text_and_codec(
    body: bytes, override: str | None, content_type: str | None, inherited: str | None = None
) -> tuple[str, str]:
    """`inherited` is the encoding of the page that asked for this one, and the last of its labels."""
    codec = (override and codec_of(override)) or _wide_codec(body) or _escaped_codec(body)
    if codec and codec.startswith("utf-16"):
        codec = _wide_codec(body) or codec  # The label "utf-16" leaves the byte order open.
    if not codec:
        labels = _labels(body, content_type, inherited)
        first = next(labels, "utf-8")
        if first == "utf-8":
            with suppress(UnicodeDecodeError):
                return body.decode().removeprefix("\ufeff"), first
        body = body.removeprefix(codecs.BOM_UTF8)
        codec = _judge(body, first, labels)
    return body.decode(codec, "replace").removeprefix("\ufeff"), codec


def declared_in(markup: bytes) -> str | None:
    """The codec that a `<meta>` or an XML declaration names."""
    if _JSON_OR_JSONP.match(markup):
        return None  # A <meta> in a JSON string speaks of some other page.
    declared = _XML_DECLARATION.match(markup)
    codec = next(filter(None, _metas(markup)), None) or (codec_of(declared[1].decode()) if declared else None)
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return "utf-8" if codec and codec.startswith("utf-16") else codec


def _wide_codec(body: bytes) -> str | None:
    for mark, codec in _WIDE_BOMS:
        if body.startswith(mark):
            return codec
    # Markup and JSON are largely ASCII, which in UTF-16 has a zero in every other byte.
    even, odd = body[0:512:2].count(0), body[1:512:2].count(0)
    if max(even, odd) > max(4 * min(even, odd), min(len(body), 512) // 16, 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _escaped_codec(body: bytes) -> str | None:
    """ISO-2022-JP is all ASCII, so it passes for any other encoding."""
    return "iso2022_jp" if b"\x1b" in body and body.isascii() and _JIS_RUN.search(body) else None


def _labels(body: bytes, content_type: str | None, inherited: str | None) -> Iterator[str]:
    if body.startswith(codecs.BOM_UTF8):
        yield "utf-8"
    if (codec := _from_header(content_type)) and not (codec.startswith("utf-16") and _ASCII_START.match(body)):
        yield codec
    if codec := declared_in(body):
        yield codec
    if inherited and (codec := codec_of(inherited)) and not codec.startswith("utf-16"):
        yield codec


def _judge(body: bytes, first: str, others: Iterator[str]) -> str:
    if body.isascii() or first.startswith("utf-16"):
        return first
    sample = sample_of(body)
    if is_utf8(sample, None if first == "utf-8" else first) or (first == "utf-8" and _is_cut_utf8(body)):
        return "utf-8"
    if first != "utf-8" and not contradicts(sample, first):
        return first
    sound = (codec for codec in others if not codec.startswith("utf-") and not contradicts(sample, codec))
    return next(sound, None) or detect(sample, declared_codecs(body))


def _is_cut_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError as error:
        # One last byte alone is as likely to be the é of a Western text.
        return error.reason == "unexpected end of data" and (error.end - error.start > 1 or not body[:-1].isascii())
    return True


def _from_header(content_type: str | None) -> str | None:
    found = _CHARSET.search(content_type or "")
    return codec_of(found[1]) if found else None


def _metas(markup: bytes) -> Iterator[str | None]:
    head_end = len(markup)
    for token in _HEAD_TOKEN.finditer(markup, 0, 1 << 20):
        if token["body"]:
            head_end = token.start()
        if token.start() >= max(head_end, _EARLY_BYTES):
            return
        if token["meta"] and b"charset" in token["meta"].lower():
            found = _ATTRIBUTE.findall(token["meta"].decode("latin-1"))
            attributes = {name.lower(): "".join(value) for name, *value in found}
            if "charset" in attributes:
                yield codec_of(attributes["charset"])
            elif attributes.get("http-equiv", "").lower() == "content-type":
                yield _from_header(token["meta"].decode("latin-1"))
