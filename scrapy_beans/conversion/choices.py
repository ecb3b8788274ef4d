"""Types with a fixed set of values: bool, Enum and Literal."""

from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from typing import Any

from scrapy_beans.conversion.origin import Converter, ValueContext, mismatch, shown
from scrapy_beans.errors import ReadError

_TRUTH = dict.fromkeys(("true", "yes", "on", "1", "是"), True) | dict.fromkeys(("false", "no", "off", "0", "否"), False)


def to_bool(value: Any, origin: ValueContext, lang: str | None) -> bool:
    truth = _TRUTH.get(str(value).strip().lower()) if isinstance(value, str | int) else None
    if truth is None:
        raise mismatch(value, "true/false, yes/no, on/off or 1/0")
    return truth


def choice_converter(choices: Sequence[Any]) -> Converter:
    """Choices go by their spelling, so that the text "2" finds the number 2, and true never finds 1."""
    by_spelling = {_spelling(choice): choice for choice in choices}
    by_value = {(type(_value(choice)), _spelling(choice)): choice for choice in choices}
    as_written = {str(_value(choice)): _spelling(choice) for choice in choices}
    listed = ", ".join(shown(_value(choice)) for choice in choices)

    def convert(value: Any, origin: ValueContext, lang: str | None) -> Any:
        if isinstance(value, list | dict):
            raise mismatch(value, f"one of {listed}")
        spelling = as_written.get(value, value) if type(value) is str and value not in by_spelling else _spelling(value)
        if spelling not in by_spelling:
            raise ReadError(f"{shown(value)} is not one of {listed}", "Add it to the type, or map it with parse=.")
        return by_value.get((type(_value(value)), spelling), by_spelling[spelling])

    return convert


def _value(choice: Any) -> Any:
    return choice.value if isinstance(choice, Enum) else choice


def _spelling(choice: Any) -> str:
    value = _value(choice)
    if isinstance(value, float | Decimal):
        text = str(value)
        return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text.lower() else text
    return str(value).lower() if isinstance(value, bool) else str(value)
