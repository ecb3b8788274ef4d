"""Fields, with the keys that their classes' signatures give them."""

import ast
import datetime as dt
from dataclasses import replace
from decimal import Decimal
from typing import Any, ForwardRef, Literal, Optional

from scrapy_beans.beans import Bean, Field, Kind, Shape
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.options import suggest
from scrapy_beans.beans.pager import Pager
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.custom import Custom
from scrapy_beans.fields.derived import Template, WholePage
from scrapy_beans.fields.first import First
from scrapy_beans.fields.given import Carried, Const, CurrentRequest, Param, Trail, Url
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.jsvar import JsVar
from scrapy_beans.fields.link import File, Image, Link
from scrapy_beans.fields.markdown import Markdown
from scrapy_beans.fields.response import Header, Status
from scrapy_beans.fields.structured import AppState, Meta, SchemaOrg
from scrapy_beans.fields.tables import ByLabel, Column, Pairs
from scrapy_beans.fields.text import Attr, Exists, Html, Nested, Regex, Text
from scrapy_beans.paging import Cursor, NextLink, Offset, PageNumber, Submit
from scrapy_beans.rules import scalars
from scrapy_beans.rules.forms import (
    BOOLEAN,
    CONDITION,
    TEXT,
    Call,
    RuleContext,
    Syntax,
    by_name,
    call_for,
    either,
    form_of,
    is_list,
    optional,
    ref,
    several,
)
from scrapy_beans.rules.nodes import Fault, MappingNode, Node, ScalarNode, SequenceNode, at, is_null, table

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
        f"{text[:60]!r} is not a type. Write one such as int, date, list[str], dict[str, int] or "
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


KINDS = (
    *(Text, Html, Markdown, Attr, Exists, Link, Image, File, Nested, Regex, Column, ByLabel, Pairs),
    *(Json, JsVar, SchemaOrg, AppState, Meta, Ajax, First, Custom, Template, WholePage),
)
GIVEN = (Param, Carried, Url, CurrentRequest, Trail, Const, Header, Status)
_EXPECTED = "a field, such as {text: h1}"
_A_NEXT = "a field such as {link: a.next}, a pager such as {page_number: page} or next_link, or a registered pager"
# The kinds that do not give text.
IMPLIED_TYPES = {
    "exists": "bool",
    "trail": "list[str]",
    "current_request": "any",
    "status": "int",
    "pairs": "dict[str, str]",
}


def read_field(node: Node, context: RuleContext) -> tuple[Any, Field]:
    """The annotation, and the field."""
    given = table(node, _EXPECTED)
    call = call_for(given, CALLS, "a field")
    given.allow([*call.forms, "type"], f"`{call.key}`")
    entries = dict(given.entries)
    if written := entries.pop("type", None):
        with at(written.line):
            annotation = annotation_of(scalars.text(written), context)
    else:
        downloads = "download" in entries and scalars.boolean(entries["download"])
        annotation = annotation_of("StoredFile" if downloads else IMPLIED_TYPES.get(call.key, "str"), context)
    return annotation, call.build(replace(given, entries=entries), replace(context, shape=Shape.of(annotation)))


def _inner_field(node: Node, context: RuleContext) -> Any:
    given = table(node, _EXPECTED)
    if "type" in given.entries:
        raise Fault(given.lines["type"], "`type` belongs to the outermost field. Move it there.")
    return call_for(given, CALLS, "a field").build(given, context)


def _next(node: Node, context: RuleContext) -> Any:
    """A pager, or a field whose value is the next URL. Neither has the type of the field that it may stand in."""
    context = replace(context, shape=Shape.of(Any))
    if isinstance(node, ScalarNode):
        return _named_pager(node, context)
    given = table(node, _A_NEXT)
    if "type" in given.entries:
        raise Fault(given.lines["type"], "`next` takes no `type`. Remove it.")
    return call_for(given, PAGERS | CALLS, "a pager or field").build(given, context)


def _named_pager(node: ScalarNode, context: RuleContext) -> Pager:
    name = scalars.text(node)
    if name not in context.registry and name == "next_link":
        return NextLink()
    if isinstance(pager := context.registry.get(name), Pager):
        return pager
    if name in context.registry:
        raise Fault(node.line, f"{name!r} in BEANS_REGISTRY is no pager. Register an instance of a Pager's subclass.")
    raise Fault(node.line, f"expected {_A_NEXT}, and found {name[:60]!r}.")


def _followed(node: Node, context: RuleContext) -> object:
    name = scalars.text(node)
    if name in context.beans:
        return attribute_for(name)
    beans = {key: each for key, each in context.registry.items() if isinstance(each, type) and issubclass(each, Bean)}
    if name not in beans:
        raise Fault(node.line, f"`follow` names {name!r}, which is no bean. {suggest(name, [*context.beans, *beans])}")
    return beans[name]


def _constant(node: Node, shape: Shape) -> Any:
    """Text, which the field then converts as it does any value."""
    if shape.element.kind is not Kind.SCALAR or isinstance(shape.element.type, ForwardRef) or is_null(node):
        return scalars.data(node)
    if shape.kind is Kind.LIST and isinstance(node, SequenceNode):
        return [_constant(each, shape.element) for each in node.items]
    return scalars.boolean(node) if shape.element.type is bool else scalars.text(node)


def _default(node: Node, shape: Shape) -> Any:
    """A field never converts its default, so a rule file's default is converted here."""
    if is_null(node) or shape.kind is Kind.ANY:
        return scalars.data(node)
    if shape.kind is Kind.LIST and isinstance(node, SequenceNode):
        return [_default(each, shape.element) for each in node.items]
    if shape.kind is Kind.DICT and isinstance(node, MappingNode):
        keys = {key: ScalarNode(node.lines[key], key) for key in node.entries}
        return {_default(keys[k], shape.inner[0]): _default(each, shape.inner[1]) for k, each in node.entries.items()}
    if shape.kind is not Kind.SCALAR or isinstance(shape.type, ForwardRef):
        expected = {Kind.LIST: "a list", Kind.DICT: "a mapping"}.get(shape.kind, "null")
        raise Fault(node.line, f"expected {expected}, to fit the field's type.")
    try:
        return converter(shape.type)(scalars.text(node), ValueContext.JSON, None)
    except ReadError as error:
        raise Fault(node.line, f"the default does not fit the type: {error}") from None


INNER_FIELD = Syntax(_inner_field, ref("inner_field"))
NEXT = Syntax(_next, ref("next"))
BY_ANNOTATION = {Field: INNER_FIELD, Pager: NEXT, frozenset({Field, Pager}): NEXT}
_NAMED = {
    "next": optional(NEXT),
    "when": optional(CONDITION),
    "follow": either(scalars.is_boolean, BOOLEAN, Syntax(_followed, {"type": "string"})),
    "value": Syntax(lambda node, context: _constant(node, context.shape), {}),
    "form": by_name(either(is_list, several(TEXT), TEXT)),
}
_SHARED = {name: form_of(annotation, {}) for name, annotation in FieldOptions.__annotations__.items()} | {
    "default": Syntax(lambda node, context: _default(node, context.shape), {})
}
CALLS = {call.key: call for call in (Call(kind, BY_ANNOTATION, _NAMED, _SHARED) for kind in KINDS + GIVEN)}
PAGERS = {
    call.key: call
    for call in (Call(kind, BY_ANNOTATION, {}, {}) for kind in (NextLink, PageNumber, Offset, Cursor, Submit))
}
