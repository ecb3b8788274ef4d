"""How a JSONPath filter compares two values: by RFC 9535, so "5" is not 5 and true is not 1."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

# What a path with no match gives. It equals only itself, and null is not it.
NOTHING = object()


def _number(value: Any) -> int | Decimal | None:
    if type(value) is float:
        return Decimal(repr(value)) if value == value else None
    return value if type(value) in (int, Decimal) else None


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(item, right[key]) for key, item in left.items())
    if (number := _number(left)) is not None:
        return number == _number(right)
    return type(left) is type(right) and bool(left == right)


def _less(left: Any, right: Any) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return left < right
    first, second = _number(left), _number(right)
    return first is not None and second is not None and first < second


COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<=": lambda left, right: _less(left, right) or _equal(left, right),
    ">=": lambda left, right: _less(right, left) or _equal(left, right),
    "<": _less,
    ">": lambda left, right: _less(right, left),
}
