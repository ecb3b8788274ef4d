"""A constructor as a mapping: its name in snake case holds the first argument, and other keys hold the rest."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from scrapy_beans.beans.options import suggest
from scrapy_beans.rules import scalars
from scrapy_beans.rules.faults import Fault, at
from scrapy_beans.rules.forms import RuleContext, Syntax, form_of, parameters_of, record, several
from scrapy_beans.rules.nodes import MappingNode, Node, is_null


def _no_argument(node: Node, _: RuleContext) -> None:
    if not is_null(node) and not (scalars.is_boolean(node) and scalars.boolean(node)):
        raise Fault(node.line, "expected null or true, since this kind takes no argument.")


class Call:
    """`special` gives forms by annotation, `named` by parameter, and `shared` for the keys that `**options` takes."""

    def __init__(
        self, kind: type, special: Mapping[Any, Syntax], named: Mapping[str, Syntax], shared: Mapping[str, Syntax]
    ) -> None:
        self.kind = kind
        self.key = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
        self._parameters = {each.name if index else self.key: each for index, each in enumerate(parameters_of(kind))}
        self.forms = {self.key: Syntax(_no_argument, {"enum": [None, True]})}
        required = [self.key]
        for key, parameter in self._parameters.items():
            form = named.get(parameter.name) or form_of(parameter.annotation, special)
            self.forms[key] = several(form) if parameter.kind is parameter.VAR_POSITIONAL else form
            if key != self.key and parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
                required.append(key)
        self.forms |= shared
        self._record = record(f"`{self.key}`", self.forms, required)
        self.schema = {"description": (kind.__doc__ or "").partition("\n")[0], **self._record.schema}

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
