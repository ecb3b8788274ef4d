"""Which encoding a start file was saved in."""

import json
import re
from pathlib import Path

import charset_normalizer

_LEGACY = ["cp1252", "gb18030", "big5hkscs", "cp932", "cp949", "cp1251", "cp1250"]
_SAMPLE_LINES = 200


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
            if len(words) >= _SAMPLE_LINES:
                break
    sample = " ".join(words).encode("latin-1")
    best = charset_normalizer.from_bytes(sample, cp_isolation=_LEGACY, preemptive_behaviour=False).best()
    return best.encoding if best else "cp1252"
