"""The legacy encodings that a page's language points to, whether it is declared or plain from the letters."""

import re

_LANG = re.compile(rb"""<html\s[^>]{0,1000}?(?<![\w-])lang\s*=\s*["']?([a-z]{2})(?![a-z])""", re.I)
_CODECS = {
    language: codecs.split()
    for languages, codecs in {
        "tr az": "cp1254",
        "pl cs sk hu hr sl ro bs": "cp1250 iso8859_2",
        "lt lv et": "cp1257",
        "ru uk be bg mk": "cp1251 koi8_r",
        "el": "cp1253",
        "he": "cp1255",
        "ar fa ur": "cp1256",
        "th": "cp874",
        "ja": "cp932 euc_jp",
        "ko": "cp949",
        "zh": "gb18030 big5hkscs",
    }.items()
    for language in languages.split()
}
_THAI_TONE = re.compile("[ก-ฮ][ัิ-ู]?[่้]")
# A mark with no consonant to sit on, a leading vowel with none to lead, or a byte that Thai does not use.
_THAI_FAULT = re.compile("(?<![ก-ฮ])[ัิ-ู็]|(?<![ก-ฮัิ-ู])[่-์]|[เ-ไ](?![ก-ฮ])|[ฃฅฦฺํ๎๏๚๛\ufffd]")


def declared_codecs(markup: bytes) -> list[str]:
    found = _LANG.search(markup, 0, 16_384)
    return _CODECS.get(found[1].decode().lower(), []) if found else []


def is_thai(sample: bytes) -> bool:
    text = sample.decode("cp874", "replace")
    letters = sum("ก" <= character <= "๛" for character in text)
    tones = len(_THAI_TONE.findall(text))
    return tones >= max(2, letters / 40) and len(_THAI_FAULT.findall(text)) <= letters / 100


def is_turkish(sample: bytes) -> bool:
    """Icelandic, Czech and Romanian use the bytes of ğ and ş too, but among accents that Turkish lacks."""
    letters = [letter for letter in sample.decode("cp1254", "replace") if letter.isalpha() and not letter.isascii()]
    own = [letter for letter in letters if letter in "çğıöşüÇĞİÖŞÜâî"]
    kinds = set(own)
    return len(own) >= 0.9 * len(letters) and len(kinds) > 1 and bool(kinds & set("ığşİŞ") and kinds & set("ıçüÇÜ"))
