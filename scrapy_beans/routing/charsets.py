"""Encodings' labels, and the encoding of the escapes in a URL, which has no label."""

import re

from w3lib.encoding import resolve_encoding

MULTIBYTE = ("gb18030", "big5hkscs", "cp932", "euc_jp", "cp949")

# Three-byte sequences are seldom an accident. Two-byte ones often are, so they must look like a word or a price.
_WORDS = (
    r"[\u0800-\ud7ff\ufe00-\ufffc\U0001f000-\U0002ffff]+|[Ѐ-џ]{2,}|[Ά-ώ]{2,}|[Ա-և]{2,}|[א-ת]{2,}|[ء-ی]{2,}"
    r"|(?<=[A-Za-z])[À-ț]+|[À-ț]+(?=[A-Za-z])|[£¥](?=\s?\d)|(?<=\d)[°×]|[\xa0©®]"
)
_LIKELY_IN_MULTIBYTE = re.compile(_WORDS)
_LIKELY = re.compile(rf"{_WORDS}|[\xa0-ÿΑ-ωА-я]")


def codec_of(label: str) -> str | None:
    """The Python codec that reads what a browser reads under this label. A codec's own name gives itself."""
    codec = resolve_encoding(label) if label.isascii() else None
    if codec in ("replacement", "x-user-defined"):
        return None
    # Browsers read GBK as its superset.
    return "gb18030" if codec == "gbk" else codec


def is_utf8(raw: bytes, rival: str) -> bool:
    """Whether bytes with no label that are valid UTF-8 were meant as that, and not as text in the `rival` codec."""
    if "\ufffd" in raw.decode(rival, "replace"):
        return True
    text = raw.decode("utf-8", "replace")
    likely = sum(map(len, (_LIKELY_IN_MULTIBYTE if rival in MULTIBYTE else _LIKELY).findall(text)))
    return likely * 2 > len(text) - len(text.encode("ascii", "ignore"))
