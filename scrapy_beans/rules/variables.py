"""`${name}`. It is filled into parsed scalars, so a value can never change the shape of the file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

from scrapy_beans.beans.options import suggest
from scrapy_beans.rules.faults import Fault, at, place_of
from scrapy_beans.rules.nodes import MAX_DEPTH, TOO_DEEP, Items, Node, Scalar, Table, is_null, table
from scrapy_beans.rules.scalars import text

_USE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[^\W\d][\w-]*)(?P<url>\|url)?\})?")
_ESCAPE = "For a literal ${, as in JavaScript or before a {field}, write $${."
_MAX_GROWTH = 10_000_000


def with_variables(root: Table, given: Mapping[str, str]) -> Table:
    defaults: dict[str, str | None] = {}
    with at(root.line, "variables"):
        if (declared := root.entries.get("variables")) and not is_null(declared):
            for name, node in table(declared).entries.items():
                defaults[name] = None if is_null(node) else text(node)
                if "${" in (defaults[name] or "").replace("$${", ""):
                    raise Fault(node.line, f"the default of {name} cannot use a variable. {_ESCAPE}")
    values = {name: value and value.replace("$${", "${") for name, value in defaults.items()}
    rest = Table(root.line, {key: node for key, node in root.entries.items() if key != "variables"}, root.lines)
    filler = _Filler(values | {name: str(value) for name, value in given.items() if value is not None})
    return table(filler.fill(rest, [], 0, templated=False))


class _Filler:
    def __init__(self, values: Mapping[str, str | None]) -> None:
        self._values = values
        self._growth = 0

    def fill(self, node: Node, keys: list[str], depth: int, *, templated: bool) -> Node:
        """`templated` is true where `{name}` is a placeholder."""
        # Aliases can nest deeper than the text does.
        if depth > MAX_DEPTH:
            raise Fault(node.line, TOO_DEEP, place_of(keys))
        if isinstance(node, Items):
            return Items(node.line, [self.fill(each, keys, depth + 1, templated=templated) for each in node.items])
        if isinstance(node, Scalar):
            return self._scalar(node, keys, templated=templated)
        filled = Table(node.line)
        for key, value in node.entries.items():
            sent = keys[2:3] == ["fields"] and "ajax" in node.entries and key in ("ajax", "json", "form", "headers")
            inner = self.fill(value, [*keys, key], depth + 1, templated=templated or (sent and len(keys) > 3))
            name = self._scalar(Scalar(node.lines[key], key), keys, templated=templated)
            filled.add(name.text, name.line, inner)
        return filled

    def _scalar(self, node: Scalar, keys: list[str], *, templated: bool) -> Scalar:
        if "${" not in node.text:
            return node

        def value_of(use: re.Match[str]) -> str:
            if use[0] == "$${":
                return "${"
            value = self._value(use, node.line)
            if keys[-1:] == ["script"] and node.text.count("`", 0, use.start()) % 2:
                advice = f"Use the variable outside the backticks. {_ESCAPE}"
                raise Fault(node.line, f"{use[0]} could be the variable or JavaScript's own. {advice}")
            if templated and set(value) & set("{}"):
                advice = f"In a URL, write ${{{use['name']}|url}}."
                raise Fault(node.line, f"the value of {use[0]} has a brace, which would mark a {{field}}. {advice}")
            return value

        with at(node.line, place_of(keys)):
            return replace(node, text=_USE.sub(value_of, node.text), filled=True)

    def _value(self, use: re.Match[str], line: int) -> str:
        if (name := use["name"]) is None:
            raise Fault(line, f"${{ begins a variable, such as ${{name}} or ${{name|url}}. {_ESCAPE}")
        if (value := self._values.get(name)) is None:
            close = suggest(name, [known for known in self._values if known != name])
            advice = f"Pass -a {name}=VALUE, or give it a default under `variables`. {_ESCAPE}"
            raise Fault(line, f"${{{name}}} has no value. {close + ' ' if close.endswith('?') else ''}{advice}")
        self._growth += len(value)
        if self._growth > _MAX_GROWTH:
            raise Fault(line, f"the variables add over {_MAX_GROWTH:,} characters. Use shorter values.")
        return quote(value, safe="", errors="surrogateescape") if use["url"] else value
