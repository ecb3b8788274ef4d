"""Quoted strings in a JSONPath."""

import json
import re

STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""


def unquoted(text: str) -> str:
    """Raises `ValueError` for a bad escape."""
    escaped = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), text[1:-1])
    value = str(json.loads(f'"{escaped}"'))
    if re.search("[\ud800-\udfff]", value):
        raise ValueError(f"{text!r} holds half of a surrogate pair")
    return value
