"""Which encoding a start file was saved in."""

import json
import re
from pathlib import Path

import charset_normalizer

# Not cp949, which has a meaning for almost any bytes and so wins over Japanese.
_LEGACY = ["cp1252", "gb18030", "big5hkscs", "cp932", "euc_kr", "cp1251", "cp1250"]
_SAMPLE_WORDS = 200
# A few words are too little for the detector, which then takes everyday GBK for rare Big5.
_A_LITTLE_CHINESE = re.compile(rb"(?:[\0-\x7f]*+[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]){1,30}[\0-\x7f]*")


def unicode_codec(path: Path) -> str | None:
    """None for a file in a legacy encoding. A few damaged lines do not make a UTF-8 file one."""
    with path.open("rb") as file:
        codec = json.detect_encoding(file.read(4))
    if codec != "utf-8":
        return codec
    sound = broken = 0
    with path.open(encoding=codec, errors="replace") as text:
        while chunk := text.read(65_536):
            broken += chunk.count("\ufffd")
            sound += len(chunk) - len(chunk.encode("ascii", "ignore")) - chunk.count("\ufffd")
    return codec if sound >= 4 * broken else None


def guess_codec(path: Path) -> str:
    words: list[str] = []
    with path.open(encoding="latin-1") as file:
        for line in file:
            # The URLs around them would drown the few words that tell.
            words += [word for word in re.findall(r"[^\x00-\x3f]+", line) if not word.isascii()]
            if len(words) >= _SAMPLE_WORDS:
                break
    sample = " ".join(words).encode("latin-1")
    if _A_LITTLE_CHINESE.fullmatch(sample):
        return "gb18030"
    best = charset_normalizer.from_bytes(sample, cp_isolation=_LEGACY, preemptive_behaviour=False).best()
    return best.encoding if best else "cp1252"
