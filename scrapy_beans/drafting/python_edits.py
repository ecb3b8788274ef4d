"""Changing one field or class option in Python source."""

import ast
import inspect
import io
import re
import sys
import tokenize
import types
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from scrapy_beans.beans import Bean
from scrapy_beans.beans.bean import namespace_of
from scrapy_beans.beans.options import check_options
from scrapy_beans.drafting.edited_file import Change, EditedFile, Span, lines_of
from scrapy_beans.drafting.source import (
    PACKAGE,
    WIDTH,
    Code,
    PythonWriter,
    annotation_of,
    arguments_of,
    in_call_order,
    is_call,
    same,
)
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of

_NO_CODE = r"(?:\s|#[^\r\n]*[\r\n]|\\[\r\n])*"
_CLOSING = re.compile(rf"{_NO_CODE}(?:,{_NO_CODE})?\)")


class _Argument(NamedTuple):
    name: str
    value: Any
    by_name: bool
    node: ast.expr
    span: Span
    """With its keyword, and any parentheses around it."""


def _parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _classes(node: ast.AST, path: list[str]) -> Iterator[ast.ClassDef]:
    """The class statements with this qualified name, other than those in a function or a loop."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef) and child.name == path[0]:
            yield from _classes(child, path[1:]) if path[1:] else [child]
        elif isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _classes(child, path)


def _expressions(statement: ast.ClassDef, change: Change) -> list[ast.expr]:
    if change.is_option:
        return [each.value for each in statement.keywords if each.arg == change.name]
    return [
        each.value
        for each in ast.walk(statement)
        if isinstance(each, ast.AnnAssign) and each.value and getattr(each.target, "id", "") == change.name
        if not any(each in ast.walk(inner) for inner in statement.body if hasattr(inner, "name"))
    ]


def _imported_names(statements: list[ast.stmt]) -> set[str]:
    aliases = [node for each in statements for node in ast.walk(each) if isinstance(node, ast.alias)]
    return {alias.asname or alias.name.partition(".")[0] for alias in aliases}


class _ModuleWriter(PythonWriter):
    """Writes with the names that a module has, and with the user's spelling of the arguments that stay."""

    def __init__(self, names: dict[str, Any], taken: set[str]) -> None:
        super().__init__(taken)
        self.names = names
        self.spellings: list[tuple[str, Any, str]] = []

    def name(self, module: str, name: str) -> str:
        first, dot, rest = name.partition(".")
        wanted = getattr(sys.modules[module], first)
        for alias in sorted(self.names, key=lambda alias: alias != first):
            if self.names[alias] is wanted:
                return alias + dot + rest
        for alias, value in self.names.items():
            if value is sys.modules[module]:
                return f"{alias}.{name}"
        return super().name(module, name)

    def argument(self, name: str, value: Any) -> Code:
        for parameter, old, text in self.spellings:
            if (parameter == name or is_call(value)) and same(old, value):
                return text
        return super().argument(name, value)


class PythonFile(EditedFile):
    """The module is never run a second time. Only the new expression is, among the names that the module has."""

    def forget_compiled(self) -> None:
        # Python takes a file of the same size, saved in the same second, for the one that it compiled.
        with suppress(OSError):
            Path(cache_from_source(str(self.path))).unlink()

    def _encoding(self) -> str:
        return tokenize.detect_encoding(iter(self.content.splitlines(keepends=True)).__next__)[0]

    def _comments(self, text: str) -> list[str]:
        tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
        return [token.string.rstrip() for token in tokens if token.type == tokenize.COMMENT]

    def _edited(self, change: Change) -> str:
        try:
            tree = _parse(self.text)
        except (SyntaxError, ValueError):
            raise self._stale() from None
        self._lines = lines_of(self.text)
        self._starts = [0, *accumulate(map(len, self._lines))]
        statement = self._statement(tree, change.owner)
        above = [each for each in tree.body if (each.end_lineno or 0) < statement.lineno]
        self._writer = self._writer_for(change, tree, above)
        nodes = _expressions(statement, change)
        if len(nodes) > 1:
            raise DeclarationError(f"{self.label} declares it on lines {' and '.join(str(n.lineno) for n in nodes)}.")
        if nodes:
            if is_call(change.old) and not self._is_call_of(nodes[0], change.old):
                if isinstance(nodes[0], ast.Call) and isinstance(self._named(nodes[0].func), type):
                    raise self._stale()
                what = f"{ast.unparse(nodes[0]):.60}"
                raise DeclarationError(f"{self._place(nodes[0])} takes it from `{what}`, which others may use too.")
            self._note(change.name, nodes[0], self._normal(change, change.old), change)
            (start, end), text = self._span(nodes[0]), self._replaced(change.name, nodes[0], change.old, change.new)
        elif change.is_option and change.name not in change.owner.__bean__.own_options:
            inside, old = self._entries(self._index(statement.lineno, statement.col_offset), statement)
            new: list[tuple[int | None, str]] = [(slot, self.text[slice(*span)]) for slot, span in enumerate(old)]
            new.append((None, f"{change.name}={self._writer.value(change.new)}"))
            (start, end), text = inside, self._relisted(inside, old, new)
        else:
            raise DeclarationError(f"the class statement in {self._place(statement)} does not spell it out.")
        return self._with_imports(self.text[:start] + text + self.text[end:], above)

    def _statement(self, tree: ast.Module, bean: type[Bean]) -> ast.ClassDef:
        path = bean.__qualname__.split(".")
        found: Any = sys.modules[bean.__module__]
        for name in path:
            found = getattr(found, name, None)
        statements = list(_classes(tree, path))
        if len(statements) > 1:
            lines = " and ".join(str(each.lineno) for each in statements)
            raise DeclarationError(f"{self.label} declares {bean.__name__} on lines {lines}.")
        if not statements or found is not bean:
            raise DeclarationError(f"{bean.__name__} is made by a function or a loop, which may make other beans too.")
        return statements[0]

    def _writer_for(self, change: Change, tree: ast.Module, above: list[ast.stmt]) -> _ModuleWriter:
        self._globals = dict(vars(sys.modules[change.owner.__module__]))
        # An earlier edit may have added an import.
        for statement in above:
            self._run_import(statement, self._globals)
        own = {*vars(change.owner), *change.owner.__dataclass_fields__}
        below = [each for each in tree.body if each not in above]
        later = {getattr(each, "name", "") for each in below} | _imported_names(below) - _imported_names(above)
        usable = {name: value for name, value in self._globals.items() if name not in own | later}
        writer = _ModuleWriter(usable, {*self._globals, *own})
        if not change.is_option:
            writer.resolve = namespace_of(change.owner, change.name).resolve
        return writer

    def _run_import(self, statement: ast.stmt, names: dict[str, Any]) -> None:
        """Bind the names of an import that the loaded module lacks, if what it imports is loaded already."""
        if isinstance(statement, ast.Import | ast.ImportFrom) and not getattr(statement, "level", 0):
            for alias in statement.names:
                module = sys.modules.get(getattr(statement, "module", alias.name))
                value = module if isinstance(statement, ast.Import) else getattr(module, alias.name, None)
                if value is not None:
                    names.setdefault(alias.asname or alias.name, value)

    def _index(self, line: int, column: int) -> int:
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

    def _span(self, node: Any) -> Span:
        return self._index(node.lineno, node.col_offset), self._index(node.end_lineno, node.end_col_offset)

    def _place(self, node: ast.expr | ast.stmt) -> str:
        return f"{self.label}, line {node.lineno},"

    def _named(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._named(node.value), node.attr, None)
        return self._globals.get(node.id) if isinstance(node, ast.Name) else None

    def _is_call_of(self, node: ast.expr, value: Any) -> bool:
        return isinstance(node, ast.Call) and is_call(value) and self._named(node.func) is type(value)

    def _entries(self, start: int, node: ast.Call | ast.ClassDef) -> tuple[Span, list[Span]]:
        """The inside of the first parentheses from `start`, and each argument there."""
        first = position = self.text.index("(", start) + 1
        spans = []
        positional = node.args if isinstance(node, ast.Call) else node.bases
        for begin, end in sorted(map(self._span, [*positional, *node.keywords])):
            # The tree leaves out parentheses that only group.
            gap = re.sub(r"#[^\r\n]*", lambda comment: " " * len(comment[0]), self.text[position:begin])
            for _ in range(gap.count("(")):
                begin, end = position + gap.index("("), self._closing(end)
            spans.append((begin, position := end))
        return (first, self._closing(position) - 1), spans

    def _closing(self, start: int) -> int:
        found = _CLOSING.match(self.text, start)
        assert found
        return found.end()

    def _arguments(self, node: ast.Call, value: Any) -> tuple[Span, list[_Argument]]:
        if any(isinstance(each, ast.Starred) for each in node.args) or any(not each.arg for each in node.keywords):
            raise DeclarationError(f"{self._place(node)} takes arguments from * or **, which others may use too.")
        inside, spans = self._entries(self._span(node.func)[1], node)
        positional, keywords = getattr(value, "__arguments__", (None, vars(value)))
        parameters = inspect.signature(type(value)).parameters
        names = [name for name, each in parameters.items() if each.kind <= each.VAR_POSITIONAL]
        if positional is None:
            positional = [keywords.get(name) for name in names[: len(node.args)]]
        elif len(positional) != len(node.args) or keywords.keys() != {each.arg for each in node.keywords}:
            raise self._stale()
        found = [(names[min(n, len(names) - 1)], positional[n], False, each) for n, each in enumerate(node.args)]
        found += [(str(each.arg), keywords.get(each.arg), True, each.value) for each in node.keywords]
        return inside, [_Argument(*each, span) for each, span in zip(found, spans, strict=True)]

    def _normal(self, change: Change, value: Any) -> Any:
        return check_options("", {change.name: value})[change.name] if change.is_option and value != () else value

    def _note(self, name: str, node: ast.expr, value: Any, change: Change | None = None) -> None:
        """Keep the spelling of the value and its parts, and make sure that the source is what was loaded."""
        text = self.text[slice(*self._span(node))]
        self._writer.spellings.append((name, value, text))
        if isinstance(node, ast.Call) and self._is_call_of(node, value):
            for each in self._arguments(node, value)[1]:
                self._note(each.name, each.node, each.value)
        with suppress(ValueError, TypeError):
            literal = ast.literal_eval(node)
            if not same(self._normal(change, literal) if change else literal, value):
                raise self._stale()

    def _replaced(self, name: str, node: ast.expr, old: Any, new: Any) -> str:
        if isinstance(node, ast.Call) and self._is_call_of(node, old) and is_call(new) and not same(old, new):
            return self._call(node, old, new)
        is_built = isinstance(node, ast.JoinedStr | ast.BinOp | ast.Call | ast.Subscript) and not is_call(old)
        if is_built and name in ("url", "headers", "json", "form", "cookies") and not same(old, new):
            # It may hold a key from the environment, which must not be written into the file.
            raise DeclarationError(f"{self._place(node)} computes its `{name}`, which the edit would undo.")
        return self.text[slice(*self._span(node))] if same(old, new) else str(self._writer.argument(name, new))

    def _call(self, node: ast.Call, old: Any, new: Any) -> str:
        inside, olds = self._arguments(node, old)
        is_same_kind = type(old) is type(new)
        wanted = self._in_order(olds, old, new)
        free = dict(enumerate(olds))
        entries: list[tuple[int | None, str]] = []
        for index, (name, value, by_name) in enumerate(wanted):
            slots = [slot for slot, each in free.items() if each.name == name]
            later = [each for _, each, _ in wanted[index + 1 :]]
            fitting = [slot for slot in slots if same(olds[slot].value, value)]
            fitting += [
                slot for slot in slots if not any(same(olds[slot].value, each) for each in later if is_call(each))
            ]
            if fitting and olds[fitting[0]].by_name == by_name:
                each = free.pop(fitting[0])
                start, end = self._span(each.node)
                text = self._replaced(name, each.node, each.value, value)
                entries.append((fitting[0], self.text[each.span[0] : start] + text + self.text[end : each.span[1]]))
            else:
                takes_first = index == 0 and 0 in free and not any(same(olds[0].value, each) for each in later)
                if takes_first:
                    del free[0]
                entries.append(
                    (0 if takes_first else None, f"{name}=" * by_name + str(self._writer.argument(name, value)))
                )
        start, end = self._span(node.func)
        kind = self.text[start:end] if is_same_kind else self._writer.reference(type(new))
        head = self.text[self._span(node)[0] : start] + kind + self.text[end : inside[0]]
        return head + self._relisted(inside, [each.span for each in olds], entries) + ")"

    def _in_order(self, olds: list[_Argument], old: Any, new: Any) -> list[tuple[str, Any, bool]]:
        """The new arguments, in the user's order and manner as far as the kind allows."""
        before, now = arguments_of(old), arguments_of(new)
        parameters = inspect.signature(type(new)).parameters
        spreads = any(each.kind is each.VAR_POSITIONAL for each in parameters.values())
        keeps_all = all(each.name in now for each in olds if each.name in before)
        if type(old) is type(new) and olds and keeps_all and not spreads:
            kept = [(each.name, now.pop(each.name, each.value), each.by_name) for each in olds]
            return [*kept, *((name, value, True) for name, value in now.items())]
        order = [each.name for each in olds]
        return sorted(
            in_call_order(type(new), now),
            key=lambda each: each[2] and 1 + (order.index(each[0]) if each[0] in order else len(order)),
        )

    def _with_imports(self, text: str, above: list[ast.stmt]) -> str:
        """`text` is the same as `self.text` as far as the statements `above` the class go."""
        imports = [each for each in above if isinstance(each, ast.Import | ast.ImportFrom)]
        ours = [each for each in imports if isinstance(each, ast.ImportFrom) and each.module == PACKAGE]
        names = [alias for alias, origin in self._writer.imports.items() if origin == (PACKAGE, alias)]
        span, listed = (0, 0), ""
        if names and ours and ours[-1].names[0].name != "*":
            span, listed = self._extended(ours[-1], names)
            for name in names:
                del self._writer.imports[name]
        if lines := [line + self._newline for line in "\n".join(self._writer.import_lines()).split("\n") if line]:
            if not imports:
                raise DeclarationError(f"{self.label} has no imports at its top, where {lines[0].strip()!r} would go.")
            index = self._starts[imports[-1].end_lineno or 0]
            text = text[:index] + "".join(lines) + text[index:]
        return text[: span[0]] + listed + text[span[1] :]

    def _extended(self, statement: ast.ImportFrom, names: list[str]) -> tuple[Span, str]:
        spans = [self._span(alias) for alias in statement.names]
        start, end = self._span(statement)
        in_parentheses = self.text[end - 1] == ")"
        inside = (self.text.index("(", start) + 1, end - 1) if in_parentheses else (spans[0][0], end)
        if not in_parentheses and "\\" in self.text[start:end]:
            return (end, end), "".join(f", {name}" for name in names)
        entries: list[tuple[int | None, str]] = [(slot, self.text[slice(*span)]) for slot, span in enumerate(spans)]
        for name in names:
            index = next((index for index, (_, text) in enumerate(entries) if text > name), len(entries))
            entries.insert(index, (None, name))
        listed = self._relisted(inside, spans, entries)
        if not in_parentheses and end - start <= WIDTH < inside[0] - start + len(listed):
            listed = f"({self._newline}" + "".join(f"    {text},{self._newline}" for _, text in entries) + ")"
        return inside, listed

    def _check(self, content: bytes, change: Change) -> None:
        try:
            tree = _parse(content)
            with warnings.catch_warnings(action="ignore"):
                compile(tree, self.label, "exec", dont_inherit=True)
            [node] = _expressions(self._statement(tree, change.owner), change)
            names = self._globals | {name: each for name, each in vars(change.owner).items() if not change.is_option}
            for statement in tree.body:
                self._run_import(statement, names)
            value = self._evaluated(node, names)
            if not same(self._normal(change, value), self._normal(change, change.new)):
                raise ValueError("it would not say what was meant")
            if not change.is_option:
                body = {"__annotations__": {change.name: annotation_of(change.owner, change.name)}, change.name: value}
                body["__module__"] = change.owner.__module__
                plan_of(types.new_class(change.owner.__name__, (change.owner,), {}, lambda each: each.update(body)))
        except Exception as error:
            raise DeclarationError(f"{self.label} would not load after the edit ({error}).") from None

    def _evaluated(self, node: ast.expr, names: dict[str, Any]) -> Any:
        """What the user wrote is not run again, since a lambda or a call would give another object."""
        kept = {ast.dump(_parse(f"({text}\n)")): value for _, value, text in self._writer.spellings}

        class Substitute(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> Any:
                is_literal = isinstance(node, ast.Constant) or not isinstance(node, ast.expr)
                key = "" if is_literal else ast.dump(ast.Module([ast.Expr(node)], []))  # type: ignore[arg-type]
                if key not in kept:
                    return self.generic_visit(node)
                names[name := f"__kept_{len(names)}"] = kept[key]
                return ast.Name(name, ast.Load())

        expression = ast.fix_missing_locations(ast.Expression(Substitute().visit(node)))
        return eval(compile(expression, self.label, "eval", dont_inherit=True), names)
