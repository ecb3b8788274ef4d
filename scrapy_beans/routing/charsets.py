"""Encodings' labels, and telling real UTF-8 from bytes that only happen to be valid as it."""

import re
from functools import lru_cache

import webencodings

MULTIBYTE = ("gb18030", "big5hkscs", "cp932", "euc_jp", "cp949")

# Browsers read these labels as supersets of the Python codecs of the same names.
_SUPERSETS = {"gbk": "gb18030", "big5": "big5hkscs", "shift_jis": "cp932", "euc-kr": "cp949"}
# Three-byte sequences are seldom an accident. Two-byte ones often are, so they must look like a word or a price.
_WORDS = (
    r"[\u0800-\ud7ff\ufe00-\ufffc\U0001f000-\U0002ffff]+|[Ѐ-џ]{2,}|[Ά-ώ]{2,}|[Ա-և]{2,}|[א-ת]{2,}|[ء-ی]{2,}"
    r"|(?<=[A-Za-z])[À-ț]+|[À-ț]+(?=[A-Za-z])|[£¥](?=\s?\d)|(?<=\d)[°×]|[\xa0©®]"
)
_LIKELY_IN_MULTIBYTE = re.compile(_WORDS)
_LIKELY = re.compile(rf"{_WORDS}|[\xa0-ÿΑ-ωА-я]")


@lru_cache(maxsize=256)
def codec_of(label: str) -> str | None:
    """The Python codec that reads what a browser reads under this label. A codec's own name gives itself."""
    if label in MULTIBYTE or label in ("cp874", "mac-roman", "mac-cyrillic", "iso8859-16", "iso2022_jp"):
        return label
    encoding = webencodings.lookup(label) or webencodings.lookup(label.replace("_", "-").replace("latin-", "latin"))
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return _SUPERSETS.get(encoding.name) or str(encoding.codec_info.name)


def is_utf8(raw: bytes, rival: str | None = None) -> bool:
    """Whether the bytes are text in UTF-8, perhaps with a few broken characters, and not in the `rival` codec."""
    text = raw.decode("utf-8", "replace")
    broken = text.count("\ufffd") - raw.count("\ufffd".encode())
    sound = len(text) - len(text.encode("ascii", "ignore")) - text.count("\ufffd")
    if not broken and rival and "\ufffd" in raw.decode(rival, "replace"):
        return True
    likely = sum(map(len, (_LIKELY_IN_MULTIBYTE if broken or rival in MULTIBYTE else _LIKELY).findall(text)))
    return likely >= broken and likely * 2 > sound
