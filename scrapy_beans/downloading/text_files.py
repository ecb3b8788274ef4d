"""Reading the lists that users keep in text files: user agents and proxies."""

import json
from pathlib import Path


def read_text(path: Path) -> str:
    """The text of a file in Unicode. Any other raises `OSError`, with a message that quotes nothing from the file."""
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OSError(f"line {line} is not valid {error.encoding.upper()}; save the file as UTF-8") from None
