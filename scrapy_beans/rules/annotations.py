"""The syntax of `type`. It is Python's, parsed and never evaluated."""

import ast
import datetime as dt
from decimal import Decimal
from typing import Any, ForwardRef, Literal, Optional

from scrapy_beans.beans.options import suggest
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.errors import DeclarationError
from scrapy_beans.rules.forms import RuleContext

TYPES: dict[str, Any] = {
    **{
        each.__name__: each for each in (str, int, float, bool, dt.date, dt.datetime, dt.time, dt.timedelta, list, dict)
    },
    "decimal": Decimal,
    "Decimal": Decimal,
    "any": Any,
    "Any": Any,
    "StoredFile": StoredFile,
}
_LONGEST = 4000
_DEEPEST = 10


def attribute_for(bean_name: str) -> str:
    """Beans find each other as class attributes, under names that no builtin, local or field can have."""
    return f"_bean_{bean_name}"


def annotation_of(text: str, context: RuleContext) -> Any:
    try:
        if len(text) <= _LONGEST:
            return _annotation(ast.parse(text.strip(), mode="eval").body, context, 0)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise DeclarationError(
        f"{text[:60]!r} is not a type. Write one such as int, str | None, list[str], dict[str, int] or "
        "Literal['new', 'used']."
    )


def _annotation(node: ast.expr, context: RuleContext, depth: int) -> Any:
    def inner(part: ast.expr) -> Any:
        return _annotation(part, context, depth + 1)

    match node if depth < _DEEPEST else None:
        case ast.Name(name):
            return _named(name, context)
        case (
            ast.BinOp(part, ast.BitOr(), ast.Constant(None) | ast.Name("null"))
            | ast.BinOp(ast.Constant(None) | ast.Name("null"), ast.BitOr(), part)
            | ast.Subscript(ast.Name("Optional"), part)
        ):
            return Optional[inner(part)]  # noqa: UP045
        case ast.Subscript(ast.Name("list"), element):
            return TYPES["list"][inner(element)]
        case ast.Subscript(ast.Name("dict"), ast.Tuple([key, value])):
            return TYPES["dict"][inner(key), inner(value)]
        case ast.Subscript(ast.Name("Literal"), ast.Tuple([_, *_] as choices)):
            return Literal[tuple(map(_choice, choices))]
        case ast.Subscript(ast.Name("Literal"), choice):
            return Literal[_choice(choice)]
    raise ValueError


def _choice(node: ast.expr) -> str | int:
    match node:
        case ast.Constant(str() | int() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as value)):
            return -value
    raise ValueError


def _named(name: str, context: RuleContext) -> Any:
    if name in TYPES:
        return TYPES[name]
    if name in context.beans:
        return ForwardRef(attribute_for(name))
    classes = {key: value for key, value in context.registry.items() if isinstance(value, type)}
    if name not in classes:
        raise DeclarationError(f"there is no type {name!r}. {suggest(name, [*TYPES, *context.beans, *classes])}")
    return classes[name]
