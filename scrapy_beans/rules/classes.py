"""Building the bean classes of one file."""

import inspect
import keyword
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scrapy_beans.beans import Bean, fields_of, options_of
from scrapy_beans.beans.bean import HOOKS
from scrapy_beans.beans.options import suggest
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.rules import scalars
from scrapy_beans.rules.fields import CALLS, TYPES, attribute_for, read_field
from scrapy_beans.rules.forms import RuleContext, Syntax, record, ref
from scrapy_beans.rules.messages import in_rule_syntax
from scrapy_beans.rules.nodes import (
    DeclarationFault,
    Fault,
    MappingNode,
    Node,
    ScalarNode,
    SequenceNode,
    StrayKey,
    at,
    describe,
    is_null,
    table,
)
from scrapy_beans.rules.options import OPTIONS, unique_names


def _hook(node: Node, context: RuleContext) -> object:
    if not inspect.isfunction(function := context.registered(node)):
        raise Fault(node.line, f"{scalars.text(node)!r} becomes a method, so register a function made with def.")
    return function


BEAN = record(
    "a bean",
    {
        "fields": Syntax(lambda node, _: node, {"type": ["object", "null"], "additionalProperties": ref("field")}),
        "extends": Syntax(lambda node, _: node, {"type": "string"}),
        **OPTIONS,
        **dict.fromkeys(HOOKS, Syntax(_hook, ref("registered"))),
    },
)
_OPTION_KEYS = {"type", *OPTIONS, *(key for call in CALLS.values() for key in call.forms)}


class BeanBuilder:
    def __init__(self, declared: MappingNode, module: str, context: RuleContext) -> None:
        self._declared = declared
        self._module = module
        self._context = context
        self._built: dict[str, type[Bean]] = {}
        self._lines = dict(declared.lines)

    def build(self) -> list[type[Bean]]:
        """Build and compile every bean. Those that only serve as a base are left out of the result."""
        for name, node in sorted(self._declared.entries.items(), key=lambda entry: self._inheritance_depth(entry[0])):
            with at(self._lines[name], name):
                _check_name(name, self._lines[name], "a bean", reserved=name in TYPES)
                self._built[name] = self._bean(name, table(node, "a mapping with keys such as url and fields"))
        for bean in self._built.values():
            for name, other in self._built.items():
                setattr(bean, attribute_for(name), other)
        for name, bean in self._built.items():
            with self._located(name):
                plan_of(bean)
        return self._reachable()

    def _inheritance_depth(self, name: str) -> int:
        """Sorting by it puts each base before its subclasses."""
        seen: set[str] = set()
        while name not in seen and isinstance(node := self._declared.entries.get(name), MappingNode):
            seen.add(name)
            if isinstance(base := node.entries.get("extends"), ScalarNode):
                name = base.text
        return len(seen)

    def _bean(self, name: str, node: MappingNode) -> type[Bean]:
        options = BEAN.read(node, self._context)
        self._lines |= {f"{name}:{key}": line for key, line in node.lines.items()}
        base = self._base(options.pop("extends")) if "extends" in options else Bean
        body: dict[str, Any] = {"__module__": self._module, "__qualname__": name, "__annotations__": {}}
        body["__respell__"] = staticmethod(in_rule_syntax)
        for hook in filter(options.__contains__, HOOKS):
            body[hook] = classmethod(options.pop(hook)) if hook.endswith("_download") else options.pop(hook)
        given = options.pop("fields", None)
        fields = MappingNode(node.line) if given is None or is_null(given) else table(given, "a mapping for `fields`")
        for field, value in fields.entries.items():
            line = self._lines[f"{name}.{field}"] = fields.lines[field]
            with at(line, f"{name}.{field}"):
                _check_name(field, line, "a field", reserved=field in HOOKS)
                if field in _OPTION_KEYS and isinstance(value, ScalarNode):
                    raise StrayKey(line, f"expected a field, such as {{text: h1}}, and found {describe(value)}.")
                body["__annotations__"][field], body[field] = read_field(value, self._context)
        with self._located(name):
            bean: type[Bean] = type(name, (base,), body, **options)
        self._check_unique(bean, node.entries.get("pipelines"))
        return bean

    def _base(self, node: Node) -> type[Bean]:
        name = scalars.text(node)
        if name in self._declared.entries and name not in self._built:
            raise Fault(node.line, f"extending {name} leads in a circle. Remove one `extends`.")
        known = {**self._context.registry, **self._built}
        beans = {key: each for key, each in known.items() if isinstance(each, type) and issubclass(each, Bean)}
        if name not in beans:
            advice = suggest(name, list(dict.fromkeys([*self._declared.entries, *beans])))
            raise Fault(node.line, f"`extends` names {name!r}, which is no bean. {advice}")
        return beans[name]

    def _check_unique(self, bean: type[Bean], pipelines: Node | None) -> None:
        known = list(bean.__dataclass_fields__)
        for node in pipelines.items if isinstance(pipelines, SequenceNode) else [pipelines]:
            if isinstance(node, MappingNode):
                for name in unique_names(node, self._context):
                    if name not in known:
                        raise Fault(node.line, f"`unique` names {name!r}, which is no field. {suggest(name, known)}")

    def _reachable(self) -> list[type[Bean]]:
        beans = [self._built[name] for name in self._declared.entries]
        reached = {inner for bean in beans if options_of(bean).url for inner in plan_of(bean).reachable}
        bases = {base for bean in beans for base in bean.__mro__[1:]}
        for bean in beans:
            name = bean.__name__
            if bean not in reached and bean not in bases:
                advice = "Give it a `url`, or name it in the `type` or `follow` of another bean's field."
                raise Fault(self._lines[name], f"no page can reach this bean. {advice}", name)
            if bean in reached and options_of(bean).emit and not fields_of(bean) and bean.__base__ is Bean:
                raise Fault(self._lines[name], "it has no `fields`, so its items would be empty. Add some.", name)
        return [bean for bean in beans if bean in reached]

    @contextmanager
    def _located(self, bean: str) -> Iterator[None]:
        """Find an error's line from the `Bean.field` that it begins with, which may not be the bean being compiled."""
        try:
            yield
        except DeclarationError as error:
            found = re.match(r"(\w+)(?:\.(\w+))?[:,] (.*)", str(error), re.S)
            owner, field, message = found.groups() if found else (bean, None, str(error))
            place = f"{owner}.{field}" if field else owner
            option = re.search(r"\b(\w+)=", message)
            inherited = f"{owner}:{option[1]}" if option and message.startswith("the bean's") else ""
            keys = (inherited, place if field else "", f"{owner}:{field or (option and option[1])}", owner, bean)
            raise DeclarationFault(
                next(self._lines[key] for key in keys if key in self._lines), message, place
            ) from None


def _check_name(name: str, line: int, what: str, *, reserved: bool) -> None:
    """A dataclass writes these names into source code, where Python also normalises them."""
    if not name.isidentifier() or name.startswith("_") or unicodedata.normalize("NFKC", name) != name:
        raise Fault(line, f"{name!r} cannot name {what}. Use letters, digits and _, and begin with a letter.")
    if reserved or keyword.iskeyword(name):
        raise Fault(line, f"{name!r} is a reserved word, and cannot name {what}. Use another, such as {name}_.")
