"""What every converter shares: where a value came from, and how it is shown in an error."""

import json
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeAlias

from scrapy_beans.errors import ReadError


class ValueContext(Enum):
    """Text is written for people, in the page's language; attributes and JSON are mostly written for programs."""

    TEXT = auto()
    ATTRIBUTE = auto()
    JSON = auto()


# Takes the value, its origin and the page's language.
Converter: TypeAlias = Callable[[Any, ValueContext, str | None], Any]


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)
    return text if len(text) <= 80 else f"{text[:79]}…"


def mismatch(value: Any, wanted: str) -> ReadError:
    if isinstance(value, list | dict):
        kind = "an array" if isinstance(value, list) else "an object"
        return ReadError(f"{shown(value)} is {kind}, not {wanted}", "Extend the path, or change the annotation.")
    return ReadError(f"{shown(value)} is not {wanted}", "Use re= to pick out the value, or parse= to convert it.")
