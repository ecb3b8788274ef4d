"""What a bean's class statement says, recovered from the class, and written out again as Python."""

import ast
import builtins
import dataclasses
import datetime as dt
import inspect
import keyword
import math
import re
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from enum import Enum
from types import ModuleType, NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from scrapy_beans.beans import Bean, Field, Options, fields_of, options_of
from scrapy_beans.beans.bean import namespace_of
from scrapy_beans.beans.browser import Browser
from scrapy_beans.beans.field import FieldOptions, RecordsArguments
from scrapy_beans.drafting.url_templates import split_at_secrets
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.pipelines.unique import Unique
from scrapy_beans.secrets import hide_credentials

WIDTH = 120
PACKAGE = "scrapy_beans"
_Parameter = inspect.Parameter


def is_call(value: object) -> bool:
    """Whether the value is written as a call of its class: a field, a pager, a `Browser` or an action."""
    return isinstance(value, RecordsArguments | Unique) or dataclasses.is_dataclass(type(value))


def arguments_of(value: Any) -> dict[str, Any]:
    """The arguments that would make the value again, by parameter. Those that have their default are left out."""
    if isinstance(value, Unique):
        return {"fields": value._fields}
    signature = inspect.signature(type(value))
    if dataclasses.is_dataclass(value):
        given = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init}
        given |= {name: list(each) for name, each in given.items() if isinstance(value, Browser)}
    else:
        positional, keywords = getattr(value, "__arguments__", ((), {}))
        given = signature.bind(*positional, **keywords).arguments
        for name, parameter in signature.parameters.items():
            if parameter.kind is _Parameter.VAR_KEYWORD:
                given |= given.pop(name, {})
        given |= _changed_since(value, type(value)(*positional, **keywords))
    defaults = {name: each.default for name, each in signature.parameters.items()}
    if isinstance(value, Field):
        defaults = vars(Field()) | defaults
    return {name: each for name, each in given.items() if name not in defaults or not same(each, defaults[name])}


def shortest_arguments(value: Any) -> dict[str, Any]:
    """As `arguments_of`, with "a" for ["a"] where a parameter takes either. A rule file always passes the list."""
    arguments = arguments_of(value)
    for name, parameter in inspect.signature(type(value)).parameters.items():
        given = arguments.get(name)
        if parameter.annotation == str | Sequence[str] and isinstance(given, list | tuple) and len(given) == 1:
            arguments[name] = given[0]
    return arguments


def _changed_since(value: object, fresh: object) -> dict[str, Any]:
    """The arguments that were set as attributes after the call, as on a copy."""
    names = [*inspect.signature(type(value)).parameters, *FieldOptions.__annotations__]
    now, then = vars(value), vars(fresh)
    return {name: now[name] for name in names if name in now and not same(now[name], then.get(name))}


def make(kind: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The reverse of `arguments_of`."""
    written = list(in_call_order(kind, arguments))
    keywords = {name: value for name, value, by_name in written if by_name}
    return kind(*(value for _, value, by_name in written if not by_name), **keywords)


def in_call_order(kind: Callable[..., Any], arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any, bool]]:
    """Each argument's parameter and value, and whether a person would write its name."""
    parameters = list(inspect.signature(kind).parameters.values())
    rest = dict(arguments)
    spread = any(each.kind is each.VAR_POSITIONAL and rest.get(each.name) for each in parameters)
    for index, each in enumerate(parameters):
        if each.kind is each.VAR_POSITIONAL:
            yield from ((each.name, value, False) for value in rest.pop(each.name, ()))
        elif each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            break
        elif spread or each.default is each.empty or each.kind is each.POSITIONAL_ONLY:
            yield each.name, rest.pop(each.name, each.default), False
        elif each.name in rest and kind is not Browser and (index == 0 or each.name in ("path", "read")):
            yield each.name, rest.pop(each.name), False
        else:
            break
    yield from ((name, value, True) for name, value in rest.items() if not (value == () and _spreads(kind, name)))


def _spreads(kind: Callable[..., Any], name: str) -> bool:
    parameter = inspect.signature(kind).parameters.get(name)
    return parameter is not None and parameter.kind is parameter.VAR_POSITIONAL


def same(one: Any, other: Any) -> bool:
    """Whether two arguments say the same. Fields and pagers have no `==` of their own."""
    if one is other:
        return True
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if type(one) is not type(other):
        return False
    if is_call(one):
        return same(shortest_arguments(one), shortest_arguments(other))
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    return bool(one == other)


def class_options(bean: type[Bean]) -> dict[str, Any]:
    """The options that are not at their default, inherited ones too, each in its shortest form."""
    written = {}
    for option in dataclasses.fields(Options):
        if not same(value := getattr(options_of(bean), option.name), option.default):
            if isinstance(value, tuple):
                value = value[0] if len(value) == 1 and option.name not in ("pipelines", "require_any") else [*value]
            elif isinstance(value, float) and value.is_integer():
                value = int(value)
            elif option.name == "browser" and not arguments_of(value):
                value = True
            written[option.name] = value
    return written


def annotation_of(bean: type[Bean], name: str) -> Any:
    return namespace_of(bean, name).resolve(bean.__dataclass_fields__[name].type)


def beans_in(annotation: Any) -> list[type[Bean]]:
    if isinstance(annotation, type) and issubclass(annotation, Bean):
        return [annotation]
    return [bean for each in get_args(annotation) for bean in beans_in(each)]


def methods_of(bean: type[Bean]) -> dict[str, Any]:
    """What the class bodies hold besides fields: hooks, other methods, and constants."""
    bodies = [vars(each) for each in reversed(bean.__mro__) if each not in Bean.__mro__]
    return {
        name: value
        for body in bodies
        for name, value in body.items()
        if name not in bean.__dataclass_fields__
        and (name == "__post_init__" or not name.startswith(("__", "_bean_", "_abc_")))
        and not beans_in(value)
    }


def beans_to_write(routed: Sequence[type[Bean]]) -> list[type[Bean]]:
    """The beans and all that they name, each after those that are nested in it."""
    ordered: list[type[Bean]] = []
    seen: set[type[Bean]] = set()

    def visit(bean: type[Bean]) -> None:
        if bean not in seen:
            seen.add(bean)
            for attribute in dataclasses.fields(bean):
                for inner in beans_in(annotation_of(bean, attribute.name)):
                    visit(inner)
            ordered.append(bean)

    for bean in [*routed, *(other for each in routed for other in sorted(plan_of(each).reachable, key=repr))]:
        visit(bean)
    return ordered


def class_names(beans: Iterable[type[Bean]], reserved: Collection[str]) -> dict[type[Bean], str]:
    """A name for each bean that is valid and its own."""
    names: dict[type[Bean], str] = {}
    for bean in beans:
        letters = unicodedata.normalize("NFKC", bean.__name__)
        name = "".join(each if f"x{each}".isidentifier() else "_" for each in letters).strip("_")
        names[bean] = unused(name if name.isidentifier() else f"Item{name}", [*reserved, *names.values()])
    return names


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def comments_on(bean: type[Bean], reasons: Mapping[str, str], indent: str) -> list[str]:
    """A comment for each missing field. No character in it can end the line."""
    lines = []
    for name, reason in reasons.items():
        text = f"{name if name.isidentifier() else repr(name)} was not "
        text += ("mended" if name in fields_of(bean) else "found") + (f": {reason}" if reason else ".")
        text = hide_credentials(text)
        shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(text.split()))
        lines += [f"{indent}# {line}" for line in textwrap.wrap(shown, WIDTH - len(indent) - 2, break_on_hyphens=False)]
    return lines


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Begin an error's message with the bean or field that was being written."""
    try:
        yield
    except DeclarationError as error:
        raise DeclarationError(f"{place}: {error}") from None


def import_path(value: Any) -> tuple[str, str] | None:
    """The module and the name by which a class or function can be imported."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
    for module in (PACKAGE, getattr(value, "__module__", None) or getattr(owner, "__module__", "")):
        found: Any = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        if module != "__main__" and found is not None and found == value:
            return module, name
    return None


class Brackets(NamedTuple):
    """A call or a collection, which goes over several lines if it is too long for one."""

    opening: str
    items: Sequence["str | Brackets"]
    closing: str

    def __str__(self) -> str:
        return self.opening + ", ".join(map(str, self.items)) + self.closing


Code = str | Brackets


def after(prefix: str, code: Code) -> Code:
    return prefix + code if isinstance(code, str) else code._replace(opening=prefix + code.opening)


def laid_out(code: Code, indent: str) -> str:
    if isinstance(code, str) or not code.items or len(f"{indent}{code},") <= WIDTH:
        return f"{indent}{code}"
    items = "".join(f"{laid_out(each, indent + '    ')},\n" for each in code.items)
    return f"{indent}{code.opening}\n{items}{indent}{code.closing.removeprefix(',')}"


def string_literal(text: str) -> str:
    quote = "'" if text.count('"') > text.count("'") else '"'
    if "\\" in text and text.isprintable() and quote not in text and not text.endswith("\\"):
        return f"r{quote}{text}{quote}"
    return quote + "".join(f"\\{each}" if each == quote else repr(each)[1:-1] for each in text) + quote


class PythonWriter:
    """Writes values and types as Python, and gathers the imports that they need.

    `taken` are names that mean something else where the code will stand.
    """

    def __init__(self, taken: Collection[str] = (), beans: Mapping[type[Bean], str] | None = None) -> None:
        self.taken = set(taken)
        self.beans = beans or {}
        self.defined: set[type[Bean]] = set()
        self.resolve: Callable[[str], Any] = str
        """Turns the name in a `follow=` into its bean."""
        self.imports: dict[str, tuple[str, str | None]] = {}
        """For each name, its module and the attribute there, or None for the module itself."""

    def name(self, module: str, name: str) -> str:
        first = name.partition(".")[0]
        is_free = first not in self.taken and self.imports.get(first, (module, first)) == (module, first)
        if is_free and module not in ("datetime", "re") and (module == "builtins" or first not in vars(builtins)):
            self.imports[first] = module, first
            return name
        return f"{self.module(module)}.{name}"

    def module(self, module: str) -> str:
        others = [name for name, origin in self.imports.items() if origin != (module, None)]
        alias = unused("dt" if module == "datetime" else module.rpartition(".")[2], [*self.taken, *others])
        self.imports[alias] = module, None
        return alias

    def reference(self, value: Any) -> str:
        if path := import_path(value):
            return self.name(*path)
        shown = getattr(value, "__name__", f"a {type(value).__name__}")
        raise DeclarationError(f"{shown} cannot be imported, so it cannot be written. Define it at a module's top.")

    def import_lines(self) -> list[str]:
        """Sorted and grouped as isort would."""
        groups: dict[bool, list[str]] = {True: [], False: []}
        members: dict[str, list[str]] = {}
        for alias, (module, name) in sorted(self.imports.items(), key=lambda each: (each[1][0], each[0].lower())):
            if name is None:
                groups[_is_standard(module)].append(f"import {module}" + (f" as {alias}" if alias != module else ""))
            elif module != "builtins":
                members.setdefault(module, []).append(name)
        for module, names in members.items():
            line = f"from {module} import {', '.join(names)}"
            wrapped = Brackets(f"from {module} import (", names, ")")
            groups[_is_standard(module)].append(line if len(line) <= WIDTH else laid_out(wrapped, ""))
        return [*groups[True], *[""] * all(groups.values()), *groups[False]]

    def argument(self, name: str, value: Any) -> Code:
        return self.value(self.resolve(value) if name == "follow" and isinstance(value, str) else value)

    def value(self, value: Any) -> Code:
        if is_call(value):
            written = in_call_order(type(value), shortest_arguments(value))
            items = [after(f"{name}=" * by_name, self.argument(name, each)) for name, each, by_name in written]
            return Brackets(f"{self.reference(type(value))}(", items, ")")
        match value:
            case Enum():
                return f"{self.reference(type(value))}[{string_literal(value.name)}]"
            case str():
                return string_literal(value)
            case float() if not math.isfinite(value):
                return f'{self.reference(float)}("{value}")'
            case None | int() | float() | bytes():
                return repr(value)
            case Decimal():
                return f'{self.reference(Decimal)}("{value}")'
            case dt.datetime() | dt.time() if value.tzinfo:
                return f'{self.reference(type(value))}.fromisoformat("{value.isoformat()}")'
            case dt.date() | dt.time() | dt.timedelta():
                return self.reference(type(value)) + repr(value)[repr(value).index("(") :]
            case re.Pattern():
                flags = " | ".join(self.name("re", str(each.name)) for each in re.RegexFlag(value.flags & ~re.UNICODE))
                return Brackets(
                    self.name("re", "compile") + "(", [self.value(value.pattern), *filter(None, [flags])], ")"
                )
            case list():
                return Brackets("[", [*map(self.value, value)], "]")
            case tuple():
                return Brackets("(", [*map(self.value, value)], ",)" if len(value) == 1 else ")")
            case Mapping():
                pairs = [after(f"{self.value(key)}: ", self.value(each)) for key, each in value.items()]
                return Brackets("{", pairs, "}")
            case type() if value in self.beans:
                return self.beans[value] if value in self.defined else string_literal(self.beans[value])
        if inspect.isfunction(value) and value.__name__ == "<lambda>":
            return self.function(value)
        return self.reference(value)

    def start(self, start: Any) -> Code:
        """A credential in a URL is read from the environment, since a draft is shared and committed."""
        if not isinstance(start, str):
            return self.value(start)
        pieces = [
            f"{self.module('os')}.environ[{string_literal(piece.upper())}]" if index % 2 else string_literal(piece)
            for index, piece in enumerate(split_at_secrets(start))
            if piece
        ]
        return " + ".join(pieces)

    def function(self, function: Any) -> str:
        """The source of a lambda or a method. The global names that it uses are imported."""
        problem = f"{function.__name__} cannot be written, since {{}}. Use a function from a module's top."
        try:
            source = "".join(inspect.findsource(function)[0])
        except OSError:
            raise DeclarationError(problem.format("its source is not in a file")) from None
        nodes = [
            node
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef)
            and getattr(node, "name", "<lambda>") == function.__code__.co_name
            and [*getattr(node, "decorator_list", ()), node][0].lineno == function.__code__.co_firstlineno
        ]
        if len(nodes) != 1:
            raise DeclarationError(problem.format("it shares its line with another"))
        if function.__closure__ or (function.__defaults__ and isinstance(nodes[0], ast.Lambda)):
            raise DeclarationError(problem.format("it uses values from the code around it"))
        used = {node.id for node in ast.walk(nodes[0]) if isinstance(node, ast.Name)}
        for name in sorted(used & function.__globals__.keys() - {*function.__code__.co_varnames, *self.beans.values()}):
            value = function.__globals__[name]
            if isinstance(value, ModuleType):
                origin: tuple[str, str | None] = value.__name__, None
            else:
                origin = path if (path := import_path(value)) and path[1] == name else (function.__module__, name)
            if origin[0] == "__main__" or self.imports.setdefault(name, origin) != origin:
                raise DeclarationError(problem.format(f"its {name} cannot be imported"))
        return ast.unparse(nodes[0])

    def annotation(self, annotation: Any) -> str:
        """A bean that is not defined yet is named as any other, so the caller may have to quote the result."""
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation in (None, NoneType, ...):
            return "..." if annotation is ... else "None"
        if origin in (Union, UnionType):
            return " | ".join(map(self.annotation, arguments))
        if origin is Literal:
            return f"{self.name('typing', 'Literal')}[{', '.join(str(self.value(each)) for each in arguments)}]"
        if origin and arguments:
            return f"{self.reference(origin)}[{', '.join(map(self.annotation, arguments))}]"
        return self.beans.get(annotation) or self.reference(origin or annotation)

    def bean(self, bean: type[Bean], reasons: Mapping[str, str]) -> str:
        self.taken = {*self.beans.values(), *bean.__dataclass_fields__, *methods_of(bean)}
        head: list[Code] = [self.name(PACKAGE, "Bean")]
        for name, value in class_options(bean).items():
            with placed(f"{bean.__name__}, {name}="):
                head.append(after(f"{name}=", self.value(value)))
        body, methods = [], []
        for attribute in dataclasses.fields(bean):
            with placed(f"{bean.__name__}.{attribute.name}"):
                body.append(self._attribute(bean, attribute))
        for name, member in methods_of(bean).items():
            with placed(f"{bean.__name__}.{name}"):
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if inspect.isfunction(function) and function.__qualname__.endswith(f".{name}"):
                    methods += ["", textwrap.indent(self.function(function), "    ")]
                elif isinstance(member, classmethod | staticmethod):
                    body.append(f"    {name} = {self.reference(type(member))}({self.value(function)})")
                else:
                    body.append(laid_out(after(f"{name} = ", self.value(member)), "    "))
        self.defined.add(bean)
        statement = laid_out(Brackets(f"class {self.beans[bean]}(", head, "):"), "")
        return "\n".join(
            [statement, *body, *comments_on(bean, reasons, "    "), *(methods or ["    pass"] * (not body))]
        )

    def _attribute(self, bean: type[Bean], attribute: dataclasses.Field[Any]) -> str:
        name = attribute.name
        if name != unicodedata.normalize("NFKC", name) or name.startswith("__"):
            raise DeclarationError("Python would change this name in a class statement. Rename the field.")
        self.resolve = namespace_of(bean, name).resolve
        annotation = annotation_of(bean, name)
        written = self.annotation(annotation)
        if not self.defined.issuperset(beans_in(annotation)):
            written = string_literal(written)
        if name in fields_of(bean):
            code = self.value(fields_of(bean)[name])
        elif attribute.default_factory is not dataclasses.MISSING:
            code = f"{self.name('dataclasses', 'field')}(default_factory={self.value(attribute.default_factory)})"
        elif attribute.default is not dataclasses.MISSING:
            code = self.value(attribute.default)
        else:
            code = f"{self.name('dataclasses', 'field')}(init=False)"
        return laid_out(after(f"{name}: {written} = ", code), "    ")


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


class _MessageWriter(PythonWriter):
    def reference(self, value: Any) -> str:
        return str(getattr(value, "__name__", value))

    def function(self, function: Any) -> str:
        return "lambda ..."


def expression(value: object) -> str:
    """A field, a pager or an option's value on one line of Python, for a message."""
    return str(_MessageWriter().value(value))


def python_module(
    bean: type[Bean], listings: Sequence[type[Bean]], starts: Sequence[Any], reasons: Mapping[str, str]
) -> str:
    routed = [*listings, bean]
    beans = beans_to_write(routed)
    attributes = {name for each in beans for name in [*each.__dataclass_fields__, *methods_of(each)]}
    names = class_names(beans, {*attributes, *vars(builtins)})
    writer = PythonWriter(beans=names)
    parts = [writer.bean(each, reasons if each is bean else {}) for each in beans]
    if starts:
        base = writer.name(PACKAGE, "BeanSpider")
        listed = [names[each] for each in beans if each in routed or options_of(each).url]
        lines = [
            f"class {unused(f'{names[bean]}Spider', [*writer.taken, *writer.imports])}({base}):",
            f"    name = {string_literal(re.sub('(?<=[a-z])(?=[A-Z])', '_', names[bean]).lower())}",
            laid_out(after("start_urls = ", Brackets("[", [*map(writer.start, starts)], "]")), "    "),
            laid_out(Brackets("beans = [", listed, "]"), "    "),
        ]
        parts.append("\n".join(lines))
    return "\n\n\n".join(["\n".join(writer.import_lines()), *parts]) + "\n"
