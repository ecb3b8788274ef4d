"""What the bytes of a page say of its encoding, when they are not UTF-8."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import charset_normalizer
from charset_normalizer.constant import COMMON_CJK_CHARACTERS

from scrapy_beans.extraction.languages import is_thai, is_turkish
from scrapy_beans.routing.charsets import MULTIBYTE

_SAMPLED_WORDS = 200
# From a byte beyond ASCII to the next byte that cannot be the second half of a character.
_WORD = re.compile(rb"[\x80-\xff](?:[\x40-\xff]|[0-9][\x81-\xfe][0-9]){0,2000}")
_WIDE_RUN = re.compile(r"[^\x00-\x7f]+")
_NON_LATIN_WORD = re.compile(rb"[\xc0-\xff]{3,}")
# Inside a word, these are letters in Central European or Turkish encodings and mostly signs in the Western one.
_NOT_WESTERN = re.compile(rb"[a-z][\x9a\x9d-\x9f\xb1\xb3\xb6\xb9\xbc\xbe\xbf\xec\xf0\xfd\xfe][a-z]")
_LATIN = ["cp1252", "cp1250", "iso8859_2", "cp1254"]
_NON_LATIN = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874"]
# Each national standard has a block for its everyday characters: text read with the wrong codec strays outside it.
_JAPANESE = (("euc_jp", b"\xa4\xa1", b"\xa5\xf6", 1.0), ("euc_jp", b"\xb0\xa1", b"\xcf\xd3", 0.6))
_EVERYDAY = {
    "gb18030": (("gb2312", b"\xb0\xa1", b"\xd7\xf9", 0.7), ("big5", b"\xa4\x40", b"\xc6\x7e", 0.5)),
    "big5hkscs": (("big5", b"\xa4\x40", b"\xc6\x7e", 0.7),),
    "cp932": _JAPANESE,
    "euc_jp": _JAPANESE,
    "cp949": (("euc_kr", b"\xb0\xa1", b"\xc8\xfe", 0.65),),
}
_PUNCTUATION = "，。、：；！？（）「」『』《》【】“”‘’…—·・ー～￥\u3000"
_FREQUENT = {*COMMON_CJK_CHARACTERS, *"이다는의에을를하가고지한로서기은사도리자시대어인나니수요세습입합원품상격정일있"}
_CONVINCING = 0.5
_OVERRULES_LANGUAGE = 0.75


def sample_of(body: bytes) -> bytes:
    """The first words that are not ASCII, with the bytes on each side."""
    words = islice(_WORD.finditer(body), _SAMPLED_WORDS)
    return b"\n".join(body[max(word.start() - 1, 0) : word.end() + 1] for word in words)


def detect(sample: bytes, hinted: Sequence[str] = ()) -> str:
    """`hinted` are the encodings of the page's declared language. They win unless the bytes speak against them."""
    if is_thai(sample):
        return "cp874"
    hinted = [codec for codec in hinted if _fits(sample, codec)]
    if hinted and hinted[0] in MULTIBYTE:
        return max(hinted, key=lambda codec: _score(sample, codec))
    if (codec := _multibyte(sample)) and (not hinted or _score(sample, codec) >= _OVERRULES_LANGUAGE):
        return codec
    if hinted:
        candidates = hinted
    elif _is_non_latin(sample):
        candidates = _NON_LATIN
    elif is_turkish(sample):
        return "cp1254"
    elif _NOT_WESTERN.search(sample):
        candidates = _LATIN
    else:
        return "cp1252"
    best = charset_normalizer.from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False).best()
    return best.encoding if best else candidates[0]


def contradicts(sample: bytes, codec: str) -> bool:
    """Whether the bytes are plainly in another legacy encoding than this one."""
    if codec == "cp1252":  # What servers say when nobody has told them.
        rival = _multibyte(sample)
        runs = _WIDE_RUN.findall(sample.decode(rival, "replace")) if rival else []
        return any(len(set(run)) > 1 for run in runs) or _is_non_latin(sample) or is_thai(sample)
    if codec not in MULTIBYTE or (own := _score(sample, codec)) >= _CONVINCING:
        return False
    rival = _multibyte(sample)
    # A few rare characters, as in a name, are no evidence. Bytes that the codec cannot read are.
    is_evident = own < 0 or sum(byte > 0x7F for byte in sample) >= 12
    return is_evident and rival is not None and _score(sample, rival) > max(own, 0.4) + 0.25


def _fits(sample: bytes, codec: str) -> bool:
    if codec in MULTIBYTE:
        return _score(sample, codec) > 0 and not contradicts(sample, codec)
    if "\ufffd" in sample.decode(codec, "replace"):
        return False
    return codec == "cp874" or _is_non_latin(sample) == (codec in _NON_LATIN)


def _is_non_latin(sample: bytes) -> bool:
    in_words = sum(len(word) for word in _NON_LATIN_WORD.findall(sample) if len(set(word)) > 2)
    return in_words > 0.6 * sum(byte > 0x7F for byte in sample) and not re.search(rb"[a-z][\xc0-\xff]{3}", sample)


def _multibyte(sample: bytes) -> str | None:
    scores = {codec: _score(sample, codec) for codec in MULTIBYTE}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= _CONVINCING - 0.15 else None


def _score(sample: bytes, codec: str) -> float:
    """How usual the characters are that the codec reads, up to 1."""
    text = sample.decode(codec, "replace")
    total, count = 0.0, 0
    for run in _WIDE_RUN.finditer(text):
        word, start, end = run[0], run.start(), run.end()
        count += len(word)
        if len(word) == 1 and word != "\ufffd":
            # In "it’s" and "20°C", one Western sign and the next letter pass for a character.
            touches_letter = text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
            if touches_letter or word.encode(codec, "replace")[-1] < 0x80:
                continue
        total += sum(_weight(character, codec) for character in word)
    return total / count if count else 0.0


@lru_cache(maxsize=16_384)
def _weight(character: str, codec: str) -> float:
    if character == "\ufffd" or "\ue000" <= character <= "\uf8ff":
        return -2.0
    if character in _PUNCTUATION:
        return 0.8
    for standard, first, last, weight in _EVERYDAY[codec]:
        with suppress(UnicodeError):
            if first <= character.encode(standard) <= last:
                return min(weight + 0.3 * (character in _FREQUENT), 1.0)
    return 0.0
