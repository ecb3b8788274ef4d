"""Which encoding a start file was saved in."""

import json
from itertools import islice
from pathlib import Path

from scrapy_beans.extraction.detection import detect, sample_of
from scrapy_beans.routing.charsets import is_utf8

_SAMPLED_LINES = 200


def file_codec(path: Path) -> tuple[str, bool]:
    """The codec, and whether it is only a guess. A few damaged lines leave a UTF-8 file UTF-8."""
    with path.open("rb") as file:
        codec = json.detect_encoding(file.read(4))
    if codec != "utf-8":
        return codec, False
    with path.open(encoding="latin-1") as text:
        telling = "".join(islice((line for line in text if not line.isascii()), _SAMPLED_LINES)).encode("latin-1")
    if "\ufffd" not in telling.decode(codec, "replace") or is_utf8(telling):
        return codec, False
    return detect(sample_of(telling)), True
