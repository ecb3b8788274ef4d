"""`${name}` and `for_each`. Values are filled into parsed scalars, so they can never change the shape of the file."""

import json
import math
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from urllib.parse import quote

from scrapy_beans.beans.options import suggest
from scrapy_beans.rules.nodes import (
    MAX_DEPTH,
    TOO_DEEP,
    Fault,
    MappingNode,
    Node,
    ScalarNode,
    SequenceNode,
    at,
    is_null,
    place_of,
    table,
)
from scrapy_beans.rules.scalars import text

_USE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[^\W\d][\w-]*)(?:\|(?P<filter>url|raw))?\})?")
_ESCAPE = "For a literal ${, as in JavaScript or before a {field}, write $${."
_MAX_GROWTH = 10_000_000
_MAX_USES = 100
_MAX_LOOP_STARTS = 100_000
_RANGE = re.compile(r"\{-?\d+\.\.-?\d+(?:\.\.\d+)?\}")
_DATA_KEYS = {"json", "form", "headers", "const", "default", "values"}
_CLOSED_STRINGS = re.compile(r"""\A(?:[^'"]|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")*""", re.S)
_NAME = re.compile(r"[^\W\d][\w-]*")
# Letters outside ASCII are left to the request, which knows the site's encoding.
_UNSAFE_IN_QUERY = re.compile(r"[^A-Za-z0-9_.~\-\x80-\ud7ff\ue000-\U0010ffff]|\s")
_UNSAFE_IN_PATH = re.compile(r'[?#%{}\\"<>\s]')
_UNSAFE_IN_PASSWORD = re.compile(r"[/?#@\[\]{}\\\s]")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_OPEN_PLACEHOLDER = re.compile(r"(?<!\{)\{[\w.-]*\Z")
_ORIGIN = re.compile(r"\s*(?:[\w+.-]+:)?//[^/?#]*")


def with_variables(root: MappingNode, given: Mapping[str, str]) -> MappingNode:
    defaults: dict[str, str | None] = {}
    with at(root.line, "variables"):
        if (declared := root.entries.get("variables")) and not is_null(declared):
            for name, node in table(declared).entries.items():
                defaults[name] = None if is_null(node) else text(node)
                if "${" in (defaults[name] or "").replace("$${", ""):
                    raise Fault(node.line, f"the default of {name} cannot use a variable. {_ESCAPE}")
    values = {name: value and value.replace("$${", "${") for name, value in defaults.items()}
    rest = MappingNode(root.line, {key: node for key, node in root.entries.items() if key != "variables"}, root.lines)
    filler = _Filler(values | {name: str(value) for name, value in given.items() if value is not None})
    return table(filler.fill(rest, [], 0, templated=False))


class _Filler:
    def __init__(self, values: Mapping[str, str | None]) -> None:
        self._values = values
        self._growth = 0
        self._loop_starts = 0
        self._used: set[str] = set()

    def fill(self, node: Node, keys: list[str], depth: int, *, templated: bool) -> Node:
        """`templated` is true where `{name}` is a placeholder."""
        # Aliases can nest deeper than the text does.
        if depth > MAX_DEPTH:
            raise Fault(node.line, TOO_DEEP, place_of(keys))
        if keys == ["start_urls"] and depth == 1 and not isinstance(node, ScalarNode):
            entries = node.items if isinstance(node, SequenceNode) else [node]
            with at(node.line, "start_urls"):
                return SequenceNode(node.line, [start for entry in entries for start in self._starts(entry)])
        if isinstance(node, SequenceNode):
            return SequenceNode(
                node.line, [self.fill(each, keys, depth + 1, templated=templated) for each in node.items]
            )
        if isinstance(node, ScalarNode):
            return self._scalar(node, keys, _syntax_at(keys), templated=templated)
        filled = MappingNode(node.line)
        for key, value in node.entries.items():
            sent = keys[2:3] == ["fields"] and "ajax" in node.entries and key in ("ajax", "json", "form", "headers")
            has_placeholders = len(keys) > 3 and (sent or (keys[2] == "fields" and _is_template(keys, key)))
            inner = self.fill(value, [*keys, key], depth + 1, templated=templated or has_placeholders)
            syntax = "sink" if keys == ["sinks"] else None
            name = self._scalar(ScalarNode(node.lines[key], key), keys, syntax, templated=templated)
            filled.add(name.text, name.line, inner)
        return filled

    def _starts(self, entry: Node) -> Iterator[Node]:
        """The entry, once for each combination of the values in its `for_each`. The last variable changes fastest."""
        if not isinstance(entry, MappingNode) or "for_each" not in entry.entries:
            yield self.fill(entry, ["start_urls"], 2, templated=False)
            return
        loop = table(entry.entries["for_each"], "a mapping for `for_each`, such as {word: [tea, mug]}")
        lists = {name: self._loop_values(name, loop) for name in loop.entries}
        body = replace(entry, entries={key: node for key, node in entry.entries.items() if key != "for_each"})
        count = math.prod(map(len, lists.values()))
        self._loop_starts += count
        self._growth += (count - 1) * _size(body, 0)
        if self._loop_starts > _MAX_LOOP_STARTS or self._growth > _MAX_GROWTH:
            limits = f"{_MAX_LOOP_STARTS:,} starts or {_MAX_GROWTH:,} characters"
            raise Fault(loop.line, f"`for_each` gives over {limits}. Use a range such as {{1..500}}, or a start_file.")
        outer, self._used = self._values, set()
        for values in product(*lists.values()):
            self._values = ChainMap(dict(zip(lists, values, strict=True)), outer)  # type: ignore[arg-type]
            yield self.fill(body, ["start_urls"], 2, templated=False)
            if unused := [name for name in lists if name not in self._used]:
                advice = f"Write ${{{unused[0]}}} where its value goes."
                raise Fault(loop.lines[unused[0]], f"the start does not use {unused[0]}, so it would repeat. {advice}")
        self._values = outer

    def _loop_values(self, name: str, loop: MappingNode) -> list[str]:
        if not _NAME.fullmatch(name):
            raise Fault(loop.lines[name], f"{name!r} cannot name a variable. Use letters, digits, _ and -.")
        node = self.fill(loop.entries[name], ["start_urls", "for_each"], 3, templated=False)
        values = [text(each) for each in (node.items if isinstance(node, SequenceNode) else [node])]
        if not values:
            raise Fault(node.line, f"`for_each` has no values for {name}, so there would be no start. Add some.")
        if ranges := [value for value in values if _RANGE.fullmatch(value)]:
            advice = f"Write {{{ranges[0].strip('{}')}}} in the URL, in place of ${{{name}}}."
            raise Fault(node.line, f"`for_each` takes a list of values, and not a range. {advice}")
        return values

    def _scalar(self, node: ScalarNode, keys: list[str], syntax: str | None, *, templated: bool) -> ScalarNode:
        if "${" not in node.text:
            return node

        def value_of(use: re.Match[str], before: str) -> str:
            if use[0] == "$${":
                return "${"
            value = self._value(use, node.line)
            if keys[-1:] == ["script"] and node.text.count("`", 0, use.start()) % 2:
                advice = f"Use the variable outside the backticks. {_ESCAPE}"
                raise Fault(node.line, f"{use[0]} could be the variable or JavaScript's own. {advice}")
            if syntax and not use["filter"]:
                value = _as_one_value(value, syntax, use, before, node.line)
            if templated and use["filter"] != "raw":
                value = value.replace("{", "{{").replace("}", "}}")
            return value

        if syntax and node.text.count("${") > _MAX_USES:
            raise Fault(node.line, f"this uses over {_MAX_USES} variables. Use fewer.", place_of(keys))
        filled, end = "", 0
        with at(node.line, place_of(keys)):
            for use in _USE.finditer(node.text):
                filled += node.text[end : use.start()]
                filled += value_of(use, filled)
                end = use.end()
        return replace(node, text=filled + node.text[end:], filled=True)

    def _value(self, use: re.Match[str], line: int) -> str:
        if (name := use["name"]) is None:
            raise Fault(line, f"${{ begins a variable, such as ${{name}} or ${{name|url}}. {_ESCAPE}")
        if (value := self._values.get(name)) is None:
            close = suggest(name, [known for known in self._values if known != name])
            advice = f"Pass -a {name}=VALUE, or give it a default under `variables`. {_ESCAPE}"
            raise Fault(line, f"${{{name}}} has no value. {close + ' ' if close.endswith('?') else ''}{advice}")
        self._used.add(name)
        self._growth += len(value)
        if self._growth > _MAX_GROWTH:
            raise Fault(line, f"the variables add over {_MAX_GROWTH:,} characters. Use shorter values.")
        return quote(value, safe="", errors="surrogateescape") if use["filter"] == "url" else value


def _size(node: Node, depth: int) -> int:
    """About as many characters as the node has when it is written out."""
    if isinstance(node, ScalarNode):
        return len(node.text) + 1
    if depth > MAX_DEPTH:
        raise Fault(node.line, TOO_DEEP)
    inner = node.items if isinstance(node, SequenceNode) else node.entries.values()
    return 2 + sum(_size(each, depth + 1) for each in inner)


def _is_template(keys: list[str], key: str) -> bool:
    """Whether the key, inside a field, holds the text of a `Template`, and is not some data's key of that name."""
    return key == "template" and _DATA_KEYS.isdisjoint(keys[4:])


def _syntax_at(keys: list[str]) -> str | None:
    """What the text at these keys is written in, if some of its characters have a meaning there."""
    match keys:
        case ["start_urls" | "sitemap_urls"] | ["start_urls" | "login", "url"]:
            return "url"
        case ["beans", _, "url" | "exclude"]:
            return "template"
        case ["beans", _, "when"]:
            return "filter"
        case ["beans", _, "fields", _, *inner, "when"] if _DATA_KEYS.isdisjoint(inner):
            return "filter"
        case ["beans", _, "fields", _, *inner, "ajax"] if {"json", "form", "headers", "const"}.isdisjoint(inner):
            return "url"
        case ["sinks"]:
            return "sink"
        case ["start_urls" | "login", "form" | "json" | "cookies" | "headers" as syntax]:
            return syntax
        case ["start_urls" | "login", "headers", name] | ["beans", _, "fields", _, "headers", name]:
            return "cookies" if name.lower() == "cookie" else None
    return None


def _as_one_value(value: str, syntax: str, use: re.Match[str], before: str, line: int) -> str:
    """Escape `value` for its place. `before` is the text ahead of it, with the variables filled in."""
    if use[0] == use.string.strip():
        return value
    if syntax == "json":
        return _as_json_text(value, before)
    if syntax == "filter":
        return _as_filter_text(value, use, before, line)
    if syntax in ("cookies", "headers"):
        marks, mark = (";\r\n", "=") if syntax == "cookies" else ("\r\n", ":")
        if set(value) & set(marks) and mark in re.split(f"[{marks}]", before)[-1]:
            raise Fault(line, f"the value of {use[0]} would end one of the {syntax} and begin another. Change it.")
        return value
    written, after = (_USE.sub("x", part) for part in (use.string[: use.start()], use.string[use.end() :]))
    in_regex = syntax == "template" and written.count("{") > written.count("}")
    if in_regex or (syntax == "url" and _OPEN_PLACEHOLDER.search(written)):
        # It is a part of a range or a placeholder.
        return value
    in_json = _as_json_text(value, re.split("[?&]", written)[-1].partition("=")[2])
    written, before = _PLACEHOLDER.sub("x", written), _PLACEHOLDER.sub("x", before)
    if syntax == "form" or "?" in before or "#" in before:
        is_whole_parameter = before[-1:] in ("", "?", "&") and after[:1] in ("", "&", "#")
        return value if is_whole_parameter and "=" in value else _percent_encode(_UNSAFE_IN_QUERY, in_json)
    if _ORIGIN.fullmatch(written):
        if re.match(r"[^/?#]*@", after):
            return _percent_encode(_UNSAFE_IN_PASSWORD, value)
        if after.startswith((".", "-")) and set(value) & set("/?#\\"):
            raise Fault(line, f"the value of {use[0]} would end the host's name early. Change it.")
        return value
    origin = _ORIGIN.match(written)
    in_path = syntax != "sink" and "/" in written[origin.end() if origin else 0 :]
    if in_path and ".." in value.split("/"):
        raise Fault(line, f'the value of {use[0]} has "..", which would change the path. Send it in the query.')
    return _percent_encode(_UNSAFE_IN_PATH, value) if in_path else value


def _as_json_text(value: str, before: str) -> str:
    """Escape `value` if `before` is JSON that ends inside a string."""
    in_string = before.lstrip().startswith(("{", "[")) and re.sub(r"\\.", "", before).count('"') % 2
    return json.dumps(value, ensure_ascii=False)[1:-1] if in_string else value


def _as_filter_text(value: str, use: re.Match[str], before: str, line: int) -> str:
    """Escape `value` inside a filter's string. Outside one, it may only be a number or a word."""
    if opening := re.search("['\"]", _CLOSED_STRINGS.sub("", before, count=1)):
        return re.sub(rf"[\\{opening[0]}]", r"\\\g<0>", value)
    if not re.fullmatch(r"[\w.+-]+", value):
        raise Fault(line, f"the value of {use[0]} is no number, and would change the filter. Write '{use[0]}'.")
    return value


def _percent_encode(unsafe: re.Pattern[str], value: str) -> str:
    return unsafe.sub(lambda found: quote(found[0], safe="", errors="surrogateescape"), value)
