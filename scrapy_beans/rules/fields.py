"""Fields, with the keys that their classes' signatures give them."""

from dataclasses import replace
from typing import Any, ForwardRef

from scrapy_beans.beans import Bean, Field, Kind, Shape
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.options import suggest
from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.errors import ReadError
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.custom import Custom
from scrapy_beans.fields.first import First
from scrapy_beans.fields.given import Carried, Const, CurrentRequest, Param, Trail, Url
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.jsvar import JsVar
from scrapy_beans.fields.link import File, Image, Link
from scrapy_beans.fields.nested import Nested
from scrapy_beans.fields.regex import Regex
from scrapy_beans.fields.text import Attr, Exists, Html, Text
from scrapy_beans.rules import scalars
from scrapy_beans.rules.annotations import annotation_of, attribute_for
from scrapy_beans.rules.calls import Call, call_for
from scrapy_beans.rules.faults import Fault, at
from scrapy_beans.rules.forms import BOOLEAN, TEXT, RuleContext, Syntax, by_name, either, form_of, is_list, ref, several
from scrapy_beans.rules.nodes import MappingNode, Node, ScalarNode, SequenceNode, is_null, table

KINDS = (Text, Html, Attr, Exists, Link, Image, File, Nested, Regex, Json, JsVar, Ajax, First, Custom)
GIVEN = (Param, Carried, Url, CurrentRequest, Trail, Const)
_EXPECTED = "a field, such as {text: h1}"
# The kinds that could never fill a `str`.
_IMPLIED = {"exists": "bool", "trail": "list[str]", "current_request": "any"}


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
        annotation = annotation_of("StoredFile" if downloads else _IMPLIED.get(call.key, "str"), context)
    return annotation, call.build(replace(given, entries=entries), replace(context, shape=Shape.of(annotation)))


def _inner_field(node: Node, context: RuleContext) -> Any:
    given = table(node, _EXPECTED)
    if "type" in given.entries:
        raise Fault(given.lines["type"], "`type` belongs to the outermost field. Move it there.")
    return call_for(given, CALLS, "a field").build(given, context)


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
    """The engine takes a default as it is, so it gets its type here."""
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


_SPECIAL = {Field: Syntax(_inner_field, ref("inner_field"))}
_NAMED = {
    "follow": either(scalars.is_boolean, BOOLEAN, Syntax(_followed, {"type": "string"})),
    "value": Syntax(lambda node, context: _constant(node, context.shape), {}),
    "form": by_name(either(is_list, several(TEXT), TEXT)),
}
_SHARED = {name: form_of(annotation, {}) for name, annotation in FieldOptions.__annotations__.items()} | {
    "default": Syntax(lambda node, context: _default(node, context.shape), {})
}
CALLS: dict[str, Call] = {call.key: call for call in (Call(kind, _SPECIAL, _NAMED, _SHARED) for kind in KINDS + GIVEN)}
