"""Beans written out as a rule file: first as its mappings and lists, and then as YAML or JSON."""

import dataclasses
import datetime as dt
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from scrapy_beans.beans import Bean, Kind, fields_of, options_of, shape_of
from scrapy_beans.beans.bean import HOOKS, namespace_of
from scrapy_beans.beans.browser import Browser
from scrapy_beans.drafting import source
from scrapy_beans.drafting.source import WIDTH, arguments_of, placed
from scrapy_beans.drafting.url_templates import secret_names, split_at_secrets
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.fields.given import Const
from scrapy_beans.paging import NextLink
from scrapy_beans.pipelines.unique import Unique
from scrapy_beans.rules import RuleError, read_rules
from scrapy_beans.rules.fields import CALLS, IMPLIED_TYPES, PAGERS, TYPES
from scrapy_beans.rules.options import ACTIONS
from scrapy_beans.rules.reading import VERSION
from scrapy_beans.rules.scalars import REFUSED_CHARACTERS

_KEYS = {call.kind: call.key for call in (*CALLS.values(), *PAGERS.values(), *ACTIONS.values())}
_TYPE_NAMES = {kind: name for name, kind in reversed(TYPES.items())}
_ONE_OR_MORE = ("names", "attrs", "carry", "type", "header")
_USE_PYTHON = "Write the bean as Python."
_PLAIN = re.compile(r"(?:[^\W\d]|[/$]|\.[^\W\d])(?:[\w./$*+=>~()^@&%;|{}-]|[: ](?=[\w.>+~])|(?<=\w)[#?](?=\w))*")
_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off", "y", "n", ".inf", ".nan"}
_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


class Spelt(NamedTuple):
    """A scalar as it stands in a user's file, where `${name}` is a variable. A `bare` one has no quotes."""

    text: str
    bare: bool


def keyed_arguments(value: Any) -> dict[str, tuple[str, Any]]:
    """For each key of the mapping that stands for a call, the parameter and its value. The kind's key is first."""
    arguments = arguments_of(value)
    keyed = {}
    if key := _KEYS.get(type(value)):
        parameters = inspect.signature(type(value)).parameters.values()
        first = next((each for each in parameters if each.kind is not each.VAR_KEYWORD), None)
        default = None if first is None or first.default is first.empty else first.default
        keyed[key] = (first.name, arguments.pop(first.name, default)) if first else (key, None)
    return keyed | {name: (name, each) for name, each in arguments.items()}


def is_mapping(value: object) -> bool:
    """Whether a rule file writes the value as a mapping of its arguments."""
    return type(value) in _KEYS or type(value) is Browser


class RuleWriter:
    """Turns values and types into what a rule file holds. `registry` has the code that they name."""

    def __init__(self, beans: Mapping[type[Bean], str], registry: Mapping[str, object] | None = None) -> None:
        self.beans = beans
        self.registry = dict(registry or {})
        self.may_register = registry is None
        self.resolve: Callable[[str], Any] = str
        """Turns the name in a `follow=` into its bean."""

    def argument(self, name: str, value: Any) -> Any:
        if name == "follow" and isinstance(value, str):
            value = self.resolve(value)
        elif name in ("url", "exclude") and isinstance(value, list | re.Pattern):
            urls = value if isinstance(value, list) else [value]
            urls = [each if isinstance(each, str) else {"regex": self.value(each)} for each in urls]
            return urls if isinstance(value, list) else urls[0]
        elif name in _ONE_OR_MORE and isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        elif name == "pipelines":
            return [self._pipeline(each) for each in value]
        return self.value(value)

    def value(self, value: Any) -> Any:
        if type(value) is NextLink:
            return "next_link"
        if is_mapping(value):
            return {key: self.argument(*argument) for key, argument in keyed_arguments(value).items()}
        match value:
            case Enum():
                return self.value(value.value)
            case str() if found := REFUSED_CHARACTERS.search(value):
                raise DeclarationError(f"a rule file cannot hold the character U+{ord(found[0]):04X}. {_USE_PYTHON}")
            case None | str() | int() | float():
                return value
            case Decimal():
                return f"{value:f}"
            case dt.date() | dt.time():
                return value.isoformat()
            case dt.timedelta():
                return f"PT{value.total_seconds():f}".rstrip("0").rstrip(".") + "S"
            case re.Pattern():
                extra = value.flags & ~re.compile(value.pattern, value.flags & re.VERBOSE).flags
                letters = "".join(letter for flag, letter in _FLAGS.items() if flag & (extra | value.flags & re.X))
                return self.value(f"(?{letters}){value.pattern}" if letters else value.pattern)
            case list() | tuple():
                return [*map(self.value, value)]
            case Mapping():
                if not all(isinstance(key, str) and key != "<<" for key in value):
                    raise DeclarationError(f"a rule file cannot hold the keys {[*value]!r:.80}. {_USE_PYTHON}")
                return {self.value(key): self.value(each) for key, each in value.items()}
            case type() if value in self.beans:
                return self.beans[value]
        return self._registered(value)

    def _pipeline(self, pipeline: Any) -> Any:
        if isinstance(pipeline, Unique):
            return {"unique": [*arguments_of(pipeline)["fields"]]}
        if pipeline == "scrapy_beans.Printer" or source.import_path(pipeline) == (source.PACKAGE, "Printer"):
            return "printer"
        if isinstance(pipeline, str):
            raise DeclarationError(f"a rule file cannot import {pipeline}. Give the class itself.")
        return self._registered(pipeline)

    def _registered(self, code: Any) -> str:
        for name, each in self.registry.items():
            if each is code:
                return name
        if not (self.may_register and (path := source.import_path(code)) and "." not in path[1]):
            shown = getattr(code, "__name__", f"a {type(code).__name__}").replace("<lambda>", "a lambda")
            raise DeclarationError(f"a rule file cannot hold {shown}, only a name from BEANS_REGISTRY. {_USE_PYTHON}")
        name = source.unused(path[1], [*self.registry, *TYPES, *self.beans.values()])
        self.registry[name] = code
        return name

    def annotation(self, annotation: Any) -> str:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
            return f"{self.annotation(arguments[arguments[0] is NoneType])} | None"
        if origin is Literal:
            return f"Literal[{', '.join(map(repr, arguments))}]"
        if origin in (list, dict) and arguments:
            return f"{origin.__name__}[{', '.join(map(self.annotation, arguments))}]"
        if origin not in (None, list, dict):
            raise DeclarationError(f"a rule file has no type {annotation}. {_USE_PYTHON}")
        return self.beans.get(annotation) or _TYPE_NAMES.get(origin or annotation) or self._registered(annotation)

    def field(self, bean: type[Bean], name: str) -> dict[str, Any]:
        self.resolve = namespace_of(bean, name).resolve
        if not is_mapping(field := fields_of(bean).get(name)):
            what = f"the kind {type(field).__name__}" if field is not None else "an attribute that is no field"
            raise DeclarationError(f"a rule file cannot hold {what}. {_USE_PYTHON}")
        written: dict[str, Any] = self.value(field)
        written |= {key: name for key in ("param", "carried") if written.get(key, "") is None}
        implied = "StoredFile" if written.get("download") else IMPLIED_TYPES.get(next(iter(written)), "str")
        annotation = self.annotation(source.annotation_of(bean, name))
        return written if annotation == implied else written | {"type": annotation}

    def bean(self, bean: type[Bean]) -> dict[str, Any]:
        written, fields = {}, {}
        for name, value in source.class_options(bean).items():
            with placed(f"{bean.__name__}, {name}="):
                written[name] = self.argument(name, value)
        for name, member in source.methods_of(bean).items():
            with placed(f"{bean.__name__}.{name}"):
                if name not in HOOKS:
                    raise DeclarationError(f"a rule file cannot hold a method or a constant. {_USE_PYTHON}")
                written[name] = self._registered(getattr(member, "__func__", member))
        for attribute in dataclasses.fields(bean):
            with placed(f"{bean.__name__}.{attribute.name}"):
                fields[attribute.name] = self.field(bean, attribute.name)
        return written | {"fields": fields}


def says_the_same(one: Any, other: Any) -> bool:
    """Whether two results of a `RuleWriter` are alike. A rule file reads the 5 in `{const: 5}` as text."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(says_the_same(one[key], other[key]) for key in one)
    ones, others = (each if isinstance(each, list) else [each] for each in (one, other))
    if isinstance(one, list) or isinstance(other, list):
        return len(ones) == len(others) and all(map(says_the_same, ones, others))
    return one == other or _spelt(one).text == _spelt(other).text


def _spelt(value: Any) -> Spelt:
    if isinstance(value, Spelt):
        return value
    return Spelt(value.replace("${", "$${"), False) if isinstance(value, str) else Spelt(json.dumps(value), True)


def quoted(text: str, preferred: str = '"') -> str:
    if text.isprintable() and (preferred == "'" or '"' in text or "\\" in text):
        return "'" + text.replace("'", "''") + "'"
    return '"' + "".join('\\"' if each == '"' else repr(each)[1:-1] for each in text) + '"'


def inline(data: Any, style: Literal["block", "flow", "json"] = "flow") -> str:
    """The data on one line. `style` says what it stands in."""
    inner: Literal["flow", "json"] = "json" if style == "json" else "flow"
    if isinstance(data, dict):
        return "{" + ", ".join(f"{inline(key, inner)}: {inline(each, inner)}" for key, each in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(inline(each, inner) for each in data) + "]"
    text, bare = _spelt(data)
    if bare and re.fullmatch(r"[\w.+~-]*", text):
        return text or "null"
    is_plain = _PLAIN.fullmatch(text) and text.lower() not in _NOT_TEXT and text.isprintable()
    if is_plain and (style == "block" or (style == "flow" and not re.search("[{}:?]", text))):
        return text
    if style == "json":
        return '"' + "".join(json.dumps(each, ensure_ascii=not each.isprintable())[1:-1] for each in text) + '"'
    return quoted(text)


def _lines(key: str, data: Any, indent: str) -> list[str]:
    """One line if it fits, or else one for each of the data's entries."""
    head = f"{indent}{inline(key)}:"
    line = f"{head} {inline(data, 'block')}"
    if len(line) <= WIDTH or not data or not isinstance(data, dict | list):
        return [line]
    if isinstance(data, list):
        return [head, *(f"{indent}  - {inline(each, 'block')}" for each in data)]
    return [head, *(line for name, each in data.items() for line in _lines(name, each, indent + "  "))]


def rule_file(
    bean: type[Bean], listings: Sequence[type[Bean]], starts: Sequence[Any], reasons: Mapping[str, str]
) -> str:
    routed = [*listings, bean]
    beans = sorted(source.beans_to_write(routed), key=lambda each: each not in routed)
    writer = RuleWriter(names := source.class_names(beans, TYPES))
    written = {each: writer.bean(each) for each in beans}
    urls = [*map(_with_variables, writer.value(starts))]
    lines = [f"version: {VERSION}", *(_lines("start_urls", urls, "") if starts else ()), "beans:"]
    reached = {inner for each in beans if options_of(each).url for inner in plan_of(each).reachable}
    for each, data in written.items():
        lines.append(f"  {inline(names[each])}:")
        if each in routed and each not in reached:
            lines.append('    url: {regex: ".*"}  # Every page. Put a template here, such as /p/{id}.')
        lines += [line for key, value in data.items() if key != "fields" for line in _lines(key, value, "    ")]
        fields = [line for name, field in data["fields"].items() for line in _lines(name, field, "      ")]
        if fields := fields + source.comments_on(each, reasons if each is bean else {}, "      "):
            lines += ["    fields:", *fields]
    if writer.registry:
        paths = {name: ".".join(source.import_path(code) or ()) for name, code in writer.registry.items()}
        lines.insert(0, f"# This needs the setting BEANS_REGISTRY = {json.dumps(paths)}")
    text = "\n".join(lines) + "\n"
    # With no field found, the file is a form for the user to fill in.
    if fields_of(bean):
        _check(text, writer, secret_names(starts))
    return text


def _with_variables(start: Any) -> Any:
    """A credential in a URL becomes a variable, since a draft is shared and committed."""
    if not secret_names([start]):
        return start
    pieces = enumerate(split_at_secrets(start))
    return Spelt("".join(f"${{{each}}}" if index % 2 else each.replace("${", "$${") for index, each in pieces), False)


def _check(text: str, writer: RuleWriter, variables: Sequence[str]) -> None:
    """Refuse a text that would not load, or would load as something else."""
    try:
        given = dict.fromkeys(variables, "x")
        loaded = read_rules(text.encode(), "draft.yaml", variables=given, registry=writer.registry).beans
    except RuleError as error:
        raise DeclarationError(f"{str(error).partition(': ')[2]} A rule file cannot hold it as it is.") from None
    rewriter = RuleWriter({bean: bean.__name__ for bean in loaded}, writer.registry)
    originals = {name: bean for bean, name in writer.beans.items()}
    for bean in loaded:
        original = originals[bean.__name__]
        for name in fields_of(original):
            is_alike = says_the_same(writer.field(original, name), rewriter.field(bean, name))
            if not is_alike or _unconverted(original, name) != _unconverted(bean, name):
                raise DeclarationError(f"{bean.__name__}.{name}: a rule file would change its arguments. {_USE_PYTHON}")


def _unconverted(bean: type[Bean], name: str) -> list[Any]:
    """The arguments that reach an item as they are, so that their text is not enough."""
    field = fields_of(bean)[name]
    is_untyped = isinstance(field, Const) and shape_of(bean, name).element.kind is Kind.ANY
    return [field.default, arguments_of(field)["value"] if is_untyped else None]
