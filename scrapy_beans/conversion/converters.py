"""The converter for each type."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from scrapy_beans.conversion.dates import date_converter
from scrapy_beans.conversion.durations import duration_converter, iso_duration
from scrapy_beans.conversion.numbers import number_converter
from scrapy_beans.conversion.origin import Converter, ValueContext, mismatch, shown
from scrapy_beans.conversion.sizes import size_converter
from scrapy_beans.errors import DeclarationError, ReadError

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


def converter(
    type_: Any, *, decimal: str | None = None, format: str | None = None, timezone: str | None = None
) -> Converter:
    """`decimal` and `timezone` are ignored by types that have no use for them, since a bean sets them for all."""
    if decimal not in (None, ".", ","):
        raise DeclarationError(f'decimal={decimal!r} is not a decimal separator. Pass "." or ",".')
    if format == "bytes":
        if type_ not in (int, float, Decimal):
            raise DeclarationError('format="bytes" gives a number. Make the type of the field int.')
        return size_converter(type_, decimal)
    if type_ in (date, datetime, time):
        return date_converter(type_, format, timezone)
    if type_ is timedelta:
        return duration_converter(format, decimal)
    if format is not None:
        raise DeclarationError(
            'format= is for date, datetime, time and timedelta, and format="bytes" for numbers. Use re= or parse=.'
        )
    if type_ is str:
        return _to_str
    if type_ is bool:
        return to_bool
    if type_ in (int, float, Decimal):
        return number_converter(type_, decimal)
    if get_origin(type_) is Literal:
        return choice_converter(get_args(type_))
    if isinstance(type_, type) and issubclass(type_, Enum):
        return choice_converter(list(type_.__members__.values()))
    name = type_.__name__ if isinstance(type_, type) else repr(type_)
    raise DeclarationError(
        f"cannot convert to {name}. Use str, int, float, Decimal, bool, date, datetime, time, timedelta, an Enum "
        "or a Literal, or pass parse=."
    )


def _to_str(value: Any, origin: ValueContext, lang: str | None) -> str:
    if type(value) is str:
        return value
    if isinstance(value, Enum):
        return _to_str(value.value, origin, lang)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 30:
        return f"{value:f}"
    if isinstance(value, str | int | float | Decimal):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return iso_duration(value)
    raise mismatch(value, "a string")
