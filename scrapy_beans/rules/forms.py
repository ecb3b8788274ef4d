"""The `Syntax` of each kind of value: how it is read, and its JSON Schema. Python's annotations choose it."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from scrapy_beans.beans import Shape
from scrapy_beans.beans.options import suggest
from scrapy_beans.rules import descriptions, scalars
from scrapy_beans.rules.nodes import Fault, MappingNode, Node, SequenceNode, at, is_null, table

Schema = dict[str, Any]


@dataclass(frozen=True)
class RuleContext:
    """What a value may refer to. `shape` is the type of the field that is being read."""

    registry: Mapping[str, object]
    beans: Sequence[str] = ()
    shape: Shape = field(default_factory=lambda: Shape.of(Any))

    def registered(self, node: Node) -> Any:
        name = scalars.text(node)
        if name not in self.registry:
            advice = suggest(name, list(self.registry)) if self.registry else "Add it to that setting."
            raise Fault(node.line, f"{name!r} is not in BEANS_REGISTRY, and rules can name no other code. {advice}")
        return self.registry[name]


@dataclass(frozen=True)
class Syntax:
    read: Callable[[Node, RuleContext], Any]
    schema: Schema


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def any_of(*schemas: Schema) -> Schema:
    return {"anyOf": [inner for schema in schemas for inner in schema.get("anyOf", [schema])]}


TEXT = Syntax(lambda node, _: scalars.text(node), {"type": ["string", "number", "boolean"]})
BOOLEAN = Syntax(lambda node, _: scalars.boolean(node), any_of({"type": "boolean"}, ref("variable")))
INTEGER = Syntax(lambda node, _: scalars.integer(node), any_of({"type": "integer"}, ref("variable")))
NUMBER = Syntax(lambda node, _: scalars.number(node), any_of({"type": "number"}, ref("variable")))
DATA = Syntax(lambda node, _: scalars.data(node), {})
REGISTERED = Syntax(lambda node, context: context.registered(node), ref("registered"))


def _condition(node: Node, context: RuleContext) -> object:
    """A filter always has an `@`, so a bare word can only be the name of a function."""
    text = scalars.text(node)
    if text not in context.registry and not text.isidentifier():
        return text
    if text not in context.registry:
        expected = 'a filter such as "@.year >= 2020", or a name in BEANS_REGISTRY'
        advice = suggest(text, list(context.registry)) if context.registry else ""
        raise Fault(node.line, f"expected {expected}, and found {text[:60]!r}. {advice}".strip())
    if not callable(function := context.registry[text]) or isinstance(function, type):
        raise Fault(node.line, f"expected a filter or a function, and {text!r} in BEANS_REGISTRY is neither.")
    return function


CONDITION = Syntax(_condition, {"type": "string", "description": "A JSONPath filter, or a name in BEANS_REGISTRY."})


def one_of(choices: Sequence[str]) -> Syntax:
    def read(node: Node, _: RuleContext) -> str:
        if (text := scalars.text(node)) not in choices:
            raise Fault(node.line, f"expected {' or '.join(choices)}, and found {text[:40]!r}.")
        return text

    return Syntax(read, any_of({"enum": list(choices)}, ref("variable")))


def optional(form: Syntax) -> Syntax:
    return Syntax(
        lambda node, context: None if is_null(node) else form.read(node, context), any_of(form.schema, {"type": "null"})
    )


def either(test: Callable[[Node], bool], form: Syntax, other: Syntax) -> Syntax:
    return Syntax(
        lambda node, context: (form if test(node) else other).read(node, context), any_of(form.schema, other.schema)
    )


def several(form: Syntax) -> Syntax:
    """A list, which may be written as its one element."""

    def read(node: Node, context: RuleContext) -> list[Any]:
        return [form.read(each, context) for each in (node.items if isinstance(node, SequenceNode) else [node])]

    return Syntax(read, any_of(form.schema, {"type": "array", "items": form.schema}))


def by_name(form: Syntax) -> Syntax:
    return Syntax(
        lambda node, context: {key: form.read(value, context) for key, value in table(node).entries.items()},
        {"type": "object", "additionalProperties": form.schema},
    )


def record(what: str, forms: Mapping[str, Syntax], required: Sequence[str] = ()) -> Syntax:
    """A mapping with known keys, read as a dict."""

    def read(node: Node, context: RuleContext) -> dict[str, Any]:
        given = table(node, f"a mapping for {what}")
        given.allow(list(forms), what)
        for key in required:
            if key not in given.entries:
                raise Fault(given.line, f"{what} needs the key {key!r}.")
        return {key: _read_key(key, forms[key], value, context) for key, value in given.entries.items()}

    properties = {key: form.schema for key, form in forms.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return Syntax(read, schema | ({"required": list(required)} if required else {}))


def _read_key(key: str, form: Syntax, node: Node, context: RuleContext) -> Any:
    try:
        return form.read(node, context)
    except Fault as fault:
        if fault.message.startswith("expected"):
            fault.message = f"for `{key}`, {fault.message}"
        raise


def is_list(node: Node) -> bool:
    return isinstance(node, SequenceNode)


def is_table(node: Node) -> bool:
    return isinstance(node, MappingNode)


def form_of(annotation: Any, special: Mapping[Any, Syntax]) -> Syntax:
    """Raises TypeError, on import, for a parameter that Python has gained and that rules cannot yet express.

    In `special`, a union is given as the frozenset of its members.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    simple = {str: TEXT, bool: BOOLEAN, int: INTEGER, float: NUMBER, Any: DATA, **special}
    if annotation in simple:
        return simple[annotation]
    if origin in (Union, UnionType):
        return _union([each for each in arguments if each not in (timedelta, re.Pattern[str])], special)
    if origin is Literal:
        return one_of(arguments)
    if origin is Sequence:
        return several(form_of(arguments[0], special))
    if origin is Mapping:
        return by_name(form_of(arguments[1], special))
    if origin is Callable:
        return REGISTERED
    raise TypeError(f"Rule files have no form for {annotation}.")


def _union(members: list[Any], special: Mapping[Any, Syntax]) -> Syntax:
    first, rest = members[0], members[1:]
    if not rest:
        return form_of(first, special)
    if NoneType in members:
        return optional(_union([each for each in members if each is not NoneType], special))
    if rest == [Sequence[first]]:  # type: ignore[valid-type]
        return form_of(rest[0], special)
    if frozenset(members) in special:
        return special[frozenset(members)]
    if first is str and get_origin(rest[0]) is Callable:
        return CONDITION
    if first is bool:
        return either(scalars.is_boolean, BOOLEAN, _union(rest, special))
    if get_origin(first) is Mapping:
        return either(is_table, form_of(first, special), _union(rest, special))
    raise TypeError(f"Rule files have no form for a union of {members}.")


def parameters_of(kind: Callable[..., object]) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(kind).parameters.values() if each.kind is not each.VAR_KEYWORD]


def _no_argument(node: Node, _: RuleContext) -> None:
    if not is_null(node) and not (scalars.is_boolean(node) and scalars.boolean(node)):
        raise Fault(node.line, "expected null or true, since this kind takes no argument.")


class Call:
    """A mapping that stands for a call of `kind`, such as `{text: h1, own: true}` for `Text("h1", own=True)`.

    `special` gives the syntax by annotation, `named` by parameter, and `shared` for the keys that `**options` takes.
    """

    def __init__(
        self, kind: type, special: Mapping[Any, Syntax], named: Mapping[str, Syntax], shared: Mapping[str, Syntax]
    ) -> None:
        self.kind = kind
        self.key = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
        self._parameters = {each.name if index else self.key: each for index, each in enumerate(parameters_of(kind))}
        self.positional = [key for key, each in self._parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
        self.variadic = next((key for key, each in self._parameters.items() if each.kind is each.VAR_POSITIONAL), None)
        self.forms = {self.key: Syntax(_no_argument, {"enum": [None, True]})}
        required = [self.key]
        for key, parameter in self._parameters.items():
            form = named.get(parameter.name) or form_of(parameter.annotation, special)
            self.forms[key] = several(form) if parameter.kind is parameter.VAR_POSITIONAL else form
            if key != self.key and parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
                required.append(key)
        self.forms |= shared
        self._record = record(f"`{self.key}`", self.forms, required)
        summary = descriptions.KINDS.get(self.key) or (kind.__doc__ or "").partition("\n")[0]
        self.schema = {"description": summary, **self._record.schema}

    def build(self, node: MappingNode, context: RuleContext) -> Any:
        keywords = self._record.read(node, context)
        first = keywords.pop(self.key)
        positional = []
        for key, parameter in self._parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += first if key == self.key else keywords.pop(key, [])
            elif key == self.key:
                positional.append(first)
        with at(node.line):
            return self.kind(*positional, **keywords)


def call_for(node: MappingNode, calls: Mapping[str, Call], what: str) -> Call:
    """The order of keys does not matter, since a tool may sort them: `json` beside `ajax` is the request's body."""
    named = [calls[key] for key in node.entries if key in calls]
    for call in named:
        if all(other.key in call.forms for other in named):
            return call
    if named:
        raise Fault(node.line, f"{what} has one kind, and this has {' and '.join(f'`{c.key}`' for c in named)}.")
    for key in node.entries:
        is_option = any(key in call.forms for call in calls.values())
        if not is_option and get_close_matches(key.lower(), list(calls)):
            raise Fault(node.lines[key], f"{key!r} is no kind of {what[2:].strip()}. {suggest(key.lower(), [*calls])}")
    advice = "For XPath, write {text: null, xpath: ...}." if "xpath" in node.entries else suggest("", list(calls))
    raise Fault(node.line, f"{what} needs a key that says its kind. {advice}")
