"""Refusing text that was plainly decoded with the wrong encoding. Nothing here guesses the right one."""

import codecs
import re
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from scrapy_beans.conversion.origin import shown
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.parsing.page import Fragment, Page

_REPLACEMENT = "\ufffd"
# The encodings that sites most often mistake UTF-8 for, before they serve the result as UTF-8.
_MISTAKEN_FOR = ("cp1252", "cp1251", "cp1250")
_MULTI_BYTE = ("gb", "big5", "euc", "shift", "cp932", "cp949", "cp950", "iso2022")
_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
_MAY_FOLLOW_A_LETTER = "\xa0\xad…‘’“”«»‹›–—®™©°²³¹·•†№±´"
# Where a sequence ended in a soft hyphen, which an element's text leaves out: in "GarcÃa" and "ä¸æ–‡".
_DROPPED_HYPHEN = re.compile("Ã(?<=[a-z]Ã)(?=[a-z])|[ä-é][¡-ª¬¯¶¸º¼-¿](?=[ã-é])")
_LOST_IN_WORD = re.compile("[A-Za-z]\ufffd[A-Za-z]")
_SEVERAL_LOST = re.compile("\ufffd[^\ufffd]+\ufffd|\ufffd{4}")


class _Decoding(NamedTuple):
    """What went wrong in decoding a whole page."""

    # The characters that its bytes became, if those are UTF-8 and were read as something else.
    misread: frozenset[str] = frozenset()
    # How many of its characters could not be decoded, if those are most of the ones outside ASCII.
    lost: int = 0


_DECODINGS: WeakKeyDictionary[Page, _Decoding] = WeakKeyDictionary()


def check_text(text: str, page: Page) -> None:
    """Raise a `FieldFailure` if this text from the page is garbled. ASCII never is, so callers need not ask."""
    while isinstance(page, Fragment):
        page = page._holder
    if (decoding := _DECODINGS.get(page)) is None:
        decoding = _DECODINGS[page] = _decoding_of(page)
    if decoding.misread and not decoding.misread.isdisjoint(text):
        fault = f"is UTF-8 that was read as {page._text_and_codec[1]}"
        advice = 'Pass encoding="utf-8" to the bean.'
    elif _REPLACEMENT in text and _is_lost(text, decoding):
        fault = "has characters that could not be decoded"
        advice = "Pass the page's true encoding to the bean, as encoding=."
    elif not page.encoding and _was_misread(text):
        fault = "is UTF-8 that was read as a single-byte encoding"
        advice = "If the site itself serves it so, pass the page's encoding to the bean, as encoding=, to keep it."
    else:
        return
    raise FieldFailure(f"{shown(text)} {fault}", advice, text=text)


def check_data(data: Any, page: Page) -> None:
    """Check every string in a JSON value, keys included."""
    pending = [data]
    for value in pending:
        if isinstance(value, str):
            if not value.isascii():
                check_text(value, page)
        elif isinstance(value, dict):
            if not "".join(map(str, value)).isascii():
                pending += value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _decoding_of(page: Page) -> _Decoding:
    content = page._content
    if not isinstance(content, bytes) or page._format or page._utf8:
        return _Decoding()
    text, codec = page._text_and_codec
    if codec and not codec.startswith("utf") and _is_utf8(content, codec):
        # A page may have a real no-break space too, written as an entity.
        return _Decoding(misread=frozenset(each for each in set(text) if not each.isascii() and each != "\xa0"))
    lost = text.count(_REPLACEMENT)
    is_mostly_lost = lost and lost * 2 >= _outside_ascii(text) and _REPLACEMENT.encode() not in content
    return _Decoding(lost=lost if is_mostly_lost else 0)


def _is_lost(text: str, decoding: _Decoding) -> bool:
    """Whether U+FFFD is most of the text; or on a page that lost its letters, more than a cut character."""
    lost = text.count(_REPLACEMENT)
    if lost * 2 > sum(map(len, text.split())):
        return True
    if decoding.lost > 3 and _LOST_IN_WORD.search(text):
        return True
    return bool(decoding.lost and (lost > 3 or lost * 20 >= len(text)) and _SEVERAL_LOST.search(text))


def _was_misread(text: str) -> bool:
    """Whether the text was garbled before it reached this page. A stray bit in a long text does not count."""
    # Putting the hyphens back can at most double the count, so most text in Latin letters needs no search.
    if _outside_ascii(text) * 12 < len(text):
        return False
    sequence, two_starts = _quick_tests()
    text = _DROPPED_HYPHEN.sub("\\g<0>\xad", text)
    if two_starts.search(text) or not sequence.search(text) or _outside_ascii(text) * 6 < len(text):
        return False
    for codec in _MISTAKEN_FOR:
        try:
            data = codecs.charmap_encode(text, "strict", _bytes_of(codec))[0]
        except UnicodeEncodeError:
            continue
        if _is_utf8(data, codec):
            return True
    return False


def _is_utf8(data: bytes, codec: str) -> bool:
    """Whether the bytes are UTF-8, give or take a few, and could not as well be words in `codec`."""
    text = data.decode("utf-8", "replace")
    bad = text.count(_REPLACEMENT) - data.count(_REPLACEMENT.encode())
    if _outside_ascii(text) - bad < max(1, 4 * bad):
        return False
    found = list(_SEQUENCE.finditer(data))
    if codec.startswith(_MULTI_BYTE):
        # A short word in a multi-byte encoding is often valid UTF-8 too.
        return len({each[0] for each in found if len(each[0]) > 2}) > 2
    return (
        len({each[0] for each in found}) > 4
        or any(_are_letters_of_a_word(one, other, codec) for one, other in pairwise(found))
        or any(_is_no_word(each, codec) for each in found)
    )


def _are_letters_of_a_word(one: re.Match[bytes], other: re.Match[bytes], codec: str) -> bool:
    """Whether two sequences side by side are UTF-8's letters. A word in capitals, such as "ЦІЛІ", only looks so."""
    if one.end() != other.start() or len(one[0]) != len(other[0]):
        return False
    return not all(map(str.isupper, (one[0] + other[0]).decode(codec, "replace")))


def _is_no_word(sequence: re.Match[bytes], codec: str) -> bool:
    """Whether no one would write these characters. "Spaß“", "IRMÃ…" and "Ні" are valid UTF-8 only by chance."""
    data, (start, end) = sequence.string, sequence.span()
    before, own, after = (
        part.decode(codec, "replace") for part in (data[start - 1 : start], sequence[0], data[end : end + 1])
    )
    lead, rest = own[0], own[1:]
    if lead in "×Ø":
        return False
    if lead == "Â" or (lead == "Ã" and (not before.isupper() or (after.isalpha() and rest != "\xa0"))):
        return True
    if before.isupper() and lead.isupper() and after.islower() and rest not in "\xa0’´–—":
        return True
    return any(one.islower() and other.isupper() for one, other in pairwise(before + own)) or not all(
        each.isalpha() or each in _MAY_FOLLOW_A_LETTER for each in rest
    )


def _outside_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


@cache
def _bytes_of(codec: str) -> dict[int, int]:
    """The byte of each character. Control characters stand for themselves, as in Latin-1 and in browsers."""
    characters = bytes(range(256)).decode(codec, "replace")
    return {byte: byte for byte in range(0xA0)} | {ord(each): byte for byte, each in enumerate(characters)}


@cache
def _quick_tests() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Patterns for the start of a UTF-8 sequence as `_MISTAKEN_FOR` show it, and for two first bytes in a row."""
    pairs = [(chr(point), byte) for codec in _MISTAKEN_FOR for point, byte in _bytes_of(codec).items()]
    first = "".join(each for each, byte in pairs if 0xC2 <= byte <= 0xF4)
    second = "".join(each for each, byte in pairs if 0x80 <= byte <= 0xBF)
    return re.compile(f"[{second}](?<=[{first}].)"), re.compile(f"[{first}][{first}]")
