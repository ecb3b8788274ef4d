"""The options of a bean, and logins. Their keys come from the classes that take them."""

import re
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, get_args

from scrapy_beans.beans import Bean, Field
from scrapy_beans.beans.browser import Action, Browser
from scrapy_beans.beans.login import Login
from scrapy_beans.beans.options import OptionArguments
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.fields.response import Header
from scrapy_beans.routing import compile_template
from scrapy_beans.rules import scalars
from scrapy_beans.rules.fields import BY_ANNOTATION, INNER_FIELD
from scrapy_beans.rules.forms import (
    TEXT,
    Call,
    RuleContext,
    Syntax,
    any_of,
    call_for,
    either,
    form_of,
    is_table,
    optional,
    parameters_of,
    record,
    ref,
    several,
)
from scrapy_beans.rules.nodes import DeclarationFault, Fault, MappingNode, Node, ScalarNode, at, table

ACTIONS = {call.key: call for call in (Call(kind, {}, {}, {}) for kind in get_args(Action))}
_REGEX = record("a URL", {"regex": TEXT}, ["regex"])
_UNIQUE = record("a pipeline", {"unique": several(TEXT)}, ["unique"])


def _action(node: Node, context: RuleContext) -> Any:
    if isinstance(node, ScalarNode) and node.text == "scroll":
        return ACTIONS["scroll"].kind()
    given = table(node, "an action, such as {click: a.more}")
    return call_for(given, ACTIONS, "an action").build(given, context)


def _token(node: Node, context: RuleContext) -> object:
    """Compiled here, so that an error has its line. Only a login may read a credential's header, so not that kind."""
    field = INNER_FIELD.read(node, context)
    if not isinstance(field, Header):
        try:
            plan_of(type("Login", (Bean,), {"__annotations__": {"token": str}, "token": field}))
        except DeclarationError as error:
            raise DeclarationFault(node.line, str(error).removeprefix("Login.")) from None
    return field


def _object(what: str, kind: Callable[..., object]) -> Syntax:
    parameters = parameters_of(kind)
    special = {Field: Syntax(_token, INNER_FIELD.schema), Action: Syntax(_action, ref("action"))}
    forms = {each.name: form_of(each.annotation, special) for each in parameters}
    keys = record(what, forms, [each.name for each in parameters if each.default is each.empty])

    def read(node: Node, context: RuleContext) -> object:
        with at(node.line):
            return kind(**keys.read(node, context))

    return Syntax(read, keys.schema)


def _url(node: Node, context: RuleContext) -> str | re.Pattern[str]:
    is_regex = isinstance(node, MappingNode) and any(
        value != ScalarNode(value.line, "", True) for value in node.entries.values()
    )
    try:
        url: str | re.Pattern[str] = re.compile(_REGEX.read(node, context)["regex"]) if is_regex else scalars.text(node)
    except (re.error, OverflowError, RecursionError) as error:
        raise Fault(node.line, f"the URL's regex is not valid: {error}.") from None
    with at(node.line):
        compile_template(url)
    return url


def _named_pipeline(node: Node, context: RuleContext) -> object:
    name = scalars.text(node)
    if name not in context.registry and name in ("printer", "Printer"):
        return "scrapy_beans.Printer"
    if name not in context.registry and name in ("unique", "Unique"):
        raise Fault(node.line, "`unique` needs the fields to compare. Write {unique: [title, author]}.")
    return context.registered(node)


def unique_names(node: MappingNode, context: RuleContext) -> list[str]:
    spelt = MappingNode(node.line)
    for key, value in node.entries.items():
        spelt.add("unique" if key == "Unique" else key, node.lines[key], value)
    names: list[str] = _UNIQUE.read(spelt, context)["unique"]
    return names


def _unique(node: Node, context: RuleContext) -> object:
    # A bean's `pipelines` option takes dotted paths, so this package need not import the classes.
    with at(node.line):
        return resolve_name("scrapy_beans.Unique")(*unique_names(table(node), context))


_PIPELINE = either(is_table, Syntax(_unique, _UNIQUE.schema), Syntax(_named_pipeline, ref("registered")))
_OWN = {
    "url": optional(several(Syntax(_url, any_of({"type": "string"}, _REGEX.schema)))),
    "exclude": optional(several(Syntax(_url, any_of({"type": "string"}, _REGEX.schema)))),
    "pipelines": optional(several(_PIPELINE)),
}
_SPECIAL = {**BY_ANNOTATION, Browser: _object("`browser`", Browser)}
OPTIONS = {
    name: _OWN.get(name) or form_of(annotation, _SPECIAL)
    for name, annotation in OptionArguments.__annotations__.items()
}
LOGIN = _object("a login", Login)
