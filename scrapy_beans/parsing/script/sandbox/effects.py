"""What a piece of code may read, write and call, as paths from the global object."""

import copy
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node

from .caching import SourceCache
from .origins import Origins, is_copy
from .scopes import (
    FUNCTIONS,
    REFERENCES,
    Names,
    Path,
    base_of,
    declare,
    functions_in,
    is_exact,
    items_of,
    key_of,
    keys_of,
    parameters_of,
    path_of,
    unwrap,
)
from .syntax import (
    bound_names,
    code_in,
    descendants,
    is_constant,
    is_data,
    parse,
    parse_script,
    parts,
    text,
)

_UNCERTAIN = {"for_statement", "for_in_statement", "while_statement", "do_statement", "catch_clause"}
_BRANCHING = {"if_statement", "switch_statement", "ternary_expression", "binary_expression"}
_EXIT = re.compile(r"\b(?:return|throw|break)\b")
_HOLDERS = {"pair", "array", "variable_declarator", "assignment_expression"}
_MUTATOR = re.compile(r"push|unshift|splice|pop|shift|sort|reverse|fill|copyWithin|set|add|delete|clear")
_FILLER = re.compile(r"assign|extend|merge|mixin|defaults|definePropert(?:y|ies)")
_RUNNER = re.compile(r"setTimeout|setInterval|eval|Function")
_LATER = re.compile(r"then|catch|finally|queueMicrotask")
_LISTENER = re.compile(r"on|one|bind|live|addEventListener|attachEvent")
_GESTURE = re.compile(r"(?:on)?(?:(?:dbl)?click|change|submit|input|focus|blur|hover|scroll|(?:key|mouse|touch)\w+)")
_ON_LOAD = re.compile(r"on(?:load|pageshow|readystatechange)")


class CodeContext(NamedTuple):
    """Where a piece of code stands: the local names that it sees, and when it runs."""

    names: Names
    called: bool = False  # A function written here may be run, and is not merely stored.
    once: bool = True
    later: bool = False
    conditional: bool = False  # A test decides whether this code runs.
    scopes: tuple[Path, ...] = ()  # The objects of the `with` statements around it.


class Effects:
    def __init__(self, node: Node, this: Path | None = (), arguments: Sequence[Path | None] | None = None) -> None:
        """With `arguments`, the effects of calling the function at `node`."""
        self.reads: set[Path] = set()
        self.writes: list[Path] = []
        self.late_writes: list[Path] = []  # By callbacks and async code, which may fail with no sign.
        self.constants: list[Path] = []  # Given a literal, at most once.
        self.calls: set[tuple[Path, tuple[Path | None, ...]]] = set()
        self.conditional: set[Path] = set()  # The constants that a test may pass over.
        self.probes: set[Path] = set()  # Globals looked for in a way that does not throw if they are missing.
        self.variables: set[str] = set()  # Local ones, at any depth.
        self.functions: dict[str, str] = {}  # The code of local functions, by name.
        self.stores_function = False
        self.rounds = False
        context = CodeContext(Names({"this": this}), called=arguments is not None)
        self._pending: list[tuple[Node, CodeContext]] = []
        self._functions: dict[str, tuple[Node, CodeContext]] = {}
        self._entered: set[tuple[int, bool, tuple[Path | None, ...]]] = set()
        self._origins = Origins()
        self._unnamed: list[tuple[Node, str, CodeContext]] = []
        if arguments is None:
            self._pending.append((node, context))
        else:
            self._enter(node, context._replace(once=False), arguments)
        while self._pending:
            self._visit(*self._pending.pop())
        # Only now is all known that each local variable is given.
        targets: dict[tuple[Path, bool, tuple[Path, ...]], set[Path]] = {}
        for holder, key, context in self._unnamed:
            paths = targets.setdefault(((*keys_of(holder), key), context.later, context.scopes), set())
            paths.update(self._origins.all_paths(holder, context.names))
        for (keys, later, scopes), paths in targets.items():
            self._note([path + keys for path in paths], context._replace(later=later, scopes=scopes))
        # Only a constant has to be counted each time that it is written.
        others = Counter(self.writes)
        others.subtract(self.constants)
        self.writes = [*self.constants, *(path for path, count in others.items() if count > 0)]
        self.late_writes = list(set(self.late_writes))
        self.functions = {name: text(function) for name, (function, _) in self._functions.items()}
        self._origins, self._unnamed = Origins(), []

    def copy(self) -> "Effects":
        other = copy.copy(self)
        other.reads, other.calls, other._functions = set(self.reads), set(self.calls), {}
        other.writes, other.late_writes = list(self.writes), list(self.late_writes)
        other.probes, other.variables, other.functions = set(self.probes), set(self.variables), dict(self.functions)
        return other

    def add(self, callee: "Effects", *, is_late: bool) -> None:
        """Take on what a function that this code calls may do."""
        self.reads |= callee.reads
        self.probes |= callee.probes
        self.variables |= callee.variables
        self.functions |= callee.functions
        self.stores_function |= callee.stores_function
        self.writes += set(callee.writes)
        self.late_writes += callee.writes if is_late else callee.late_writes
        self.rounds |= callee.rounds

    def _visit(self, node: Node, context: CodeContext) -> None:
        kind, field = node.type, node.child_by_field_name
        if kind in FUNCTIONS:
            self.stores_function = True
            if context.called:
                self._enter(node, context._replace(once=False), ())
        elif kind in REFERENCES:
            self._read(node, context)
        elif kind in ("assignment_expression", "variable_declarator"):
            self._assign(field("left") or field("name"), field("right") or field("value"), context)
        elif kind in ("call_expression", "new_expression"):
            self._call(field("function") or field("constructor"), parts(field("arguments")), context)
        elif kind == "with_statement":
            scopes = (*context.scopes, *self._origins.paths(field("object"), context.names))
            self._queue(node.named_children, context._replace(scopes=scopes))
        elif kind == "number":
            self.rounds |= not is_exact(text(node)) and not (node.parent and node.parent.type in _HOLDERS)
        elif kind != "string" and node.named_child_count:
            if kind in ("unary_expression", "binary_expression"):
                self._probe(node, context)
            if kind == "for_in_statement":
                self._origins.give(field("left"), [field("right")], context.names)
            if kind == "for_in_statement" and (keyword := text(field("kind"))) and (keyword != "var" or context.called):
                context = context._replace(names=Names({}, context.names))
                context.names.own.update(
                    dict.fromkeys(bound_names(field("left")), items_of(field("right"), context.names))
                )
            elif kind in ("augmented_assignment_expression", "for_in_statement"):
                self._write(field("left"), context)
            elif kind == "update_expression" or (kind == "unary_expression" and node.children[0].type == "delete"):
                self._write(field("argument"), context)
            elif kind == "statement_block":
                context = context._replace(names=declare(node, context.names))
                for name, function in functions_in(node):
                    self._functions[name] = function, context
                    self._origins.give(function.child_by_field_name("name"), [function], context.names)
                self.variables.update(context.names.own)
            context = context._replace(once=False) if kind in _UNCERTAIN and context.once else context
            context = context._replace(conditional=True) if kind in _BRANCHING and not context.conditional else context
            for child in node.named_children:
                self._pending.append((child, context))
                if kind == "statement_block" and child.type not in FUNCTIONS and not context.conditional:
                    context = context._replace(conditional=True) if _EXIT.search(text(child)) else context

    def _probe(self, node: Node, context: CodeContext) -> None:
        """Note `typeof name` and `"name" in window`. A type that is only stored as data is no test."""
        field = node.child_by_field_name
        operator = text(field("operator"))
        if operator == "typeof" and node.parent and node.parent.type not in ("array", "pair"):
            path = path_of(field("argument"), context.names)
            if path and path[0] != "arguments" and path[0] not in self._functions:
                self.probes.add(("window", path[0]))
        elif operator == "in" and node.type == "binary_expression":
            self._probe_key(field("right"), field("left"), context)

    def _probe_key(self, holder: Node | None, key: Node | None, context: CodeContext) -> None:
        if key and key.type == "string" and path_of(holder, context.names) == ():
            self.probes.add(("window", text(key)[1:-1]))

    def _queue(self, nodes: Sequence[Node | None], context: CodeContext) -> None:
        self._pending += [(node, context) for node in nodes if node]

    def _enter(self, function: Node, context: CodeContext, arguments: Sequence[Path | None]) -> None:
        if (key := (function.id, context.later, tuple(each and each[:4] for each in arguments))) in self._entered:
            return
        self._entered.add(key)
        names = declare(function, context.names, arguments)
        self.variables.update(names.own)
        later = context.later or function.children[0].type == "async"
        self._queue([function.child_by_field_name("body")], context._replace(names=names, called=True, later=later))

    def _read(self, node: Node, context: CodeContext) -> None:
        if path := path_of(node, context.names):
            self.reads |= {path, *((*scope, *path) for scope in context.scopes)}
            base = base_of(node)
            if path_of(base, context.names) == () and not (base.type == "this" and context.called):
                self.probes.add(("window", path[0]))
        self._read_inside(node, context)

    def _read_inside(self, node: Node, context: CodeContext) -> None:
        while holder := node.child_by_field_name("object"):
            self._queue([node.child_by_field_name("index")], context)
            node = holder
        if node.type not in REFERENCES:
            self._queue([node], context)

    def _write(self, target: Node | None, context: CodeContext, *, inside: bool = False) -> Path | None:
        if target is None:
            return None
        if target.type.endswith("_pattern") and target.named_child_count:
            self._note([(name,) for name in bound_names(target) if name not in context.names], context)
            for member in (each for each in descendants(target) if each.child_by_field_name("object")):
                self._write(member, context)
            return None
        if not inside and target.type == "identifier" and text(target) in context.names:
            self._note([(*scope, text(target)) for scope in context.scopes], context)
            return None
        path = path_of(target, context.names)
        if path and (path := (*path, "*") if inside else path):
            self._note([path], context)
        elif path is None and inside and not is_copy(target):
            self._unnamed.append((target, "*", context))
        elif path is None and not inside and (holder := unwrap(target).child_by_field_name("object")):
            self._unnamed.append((holder, key_of(unwrap(target)), context))
        return path

    def _note(self, writes: list[Path], context: CodeContext) -> None:
        writes = writes + [(*scope, *path) for scope in context.scopes for path in writes]
        self.writes += writes
        self.late_writes += writes if context.later else []

    def _assign(self, target: Node | None, value: Node | None, context: CodeContext) -> None:
        if target is None or value is None:
            return
        self._read_inside(target, context)
        event = text(target.child_by_field_name("property") or target)
        if value.type in FUNCTIONS and _GESTURE.fullmatch(event) and event.startswith("on"):
            return
        path = self._write(target, context)
        plain = is_data(value)
        if path and context.once and (plain or is_constant(value)):
            self.constants.append(path)
            self.conditional |= {path} if context.conditional else set()
        if _ON_LOAD.fullmatch(event):
            self._call(value, [], context._replace(once=False, later=True))
        if not plain:
            if path is None and not target.child_by_field_name("object"):
                self._origins.give(target, [value], context.names)
            self._queue([value], context)

    def _call(self, callee: Node | None, arguments: list[Node], context: CodeContext) -> None:
        if callee is None:
            return
        callee = unwrap(callee)
        holder, method = callee.child_by_field_name("object"), text(callee.child_by_field_name("property"))
        paths = tuple(self._argument(argument, context) for argument in arguments)
        if holder and method == "call" and unwrap(holder).type in FUNCTIONS:
            callee, paths = unwrap(holder), paths[1:]
        if callee.type in FUNCTIONS:
            self._enter(callee, context, paths)
        elif local := self._functions.get(text(callee)):
            self._enter(local[0], local[1]._replace(once=False, later=context.later), paths)
        elif method == "push":  # Reading the whole list for each push would be quadratic.
            self._read_inside(callee, context)
        else:
            self._queue([callee], context)
        if path := path_of(callee, context.names):
            self.calls.add((path, paths))
            self.late_writes += [(*path, "()")] if context.later else []
        self._hand_over(holder, method or text(callee), arguments, context)

    def _argument(self, node: Node, context: CodeContext) -> Path | None:
        if node.type in FUNCTIONS or node.type in ("object", "array"):
            return None
        return next(self._origins.paths(node, context.names), None)

    def _hand_over(self, holder: Node | None, method: str, arguments: list[Node], context: CodeContext) -> None:
        """What a function that is known only by its name does with its arguments."""
        data = [holder, *(each for each in arguments if each.type not in FUNCTIONS)]
        for callback in (each for each in arguments if each.type in FUNCTIONS and not _LISTENER.fullmatch(method)):
            self._origins.give(parameters_of(callback), data, context.names)
        if method in ("hasOwnProperty", "hasOwn", "has", "call") and arguments:
            self._probe_key(arguments[0] if len(arguments) > 1 else holder, arguments[-1], context)
        if _RUNNER.fullmatch(method) and arguments:
            code = parse(code_in(arguments[-1 if method == "Function" else 0]))
            names = context.names if method == "eval" else Names({"this": ()})
            self._queue([] if code.has_error else [code], context._replace(names=names, once=False))
        elif _MUTATOR.fullmatch(method):
            self._write(holder, context, inside=True)
        elif _FILLER.fullmatch(method):
            self._write(next((each for each in arguments if each.type != "true"), None), context, inside=True)
        elif method in ("forEach", "map", "each") and arguments and arguments[-1].type in FUNCTIONS:
            item = items_of(arguments[0] if len(arguments) > 1 else holder, context.names)
            self._enter(arguments[-1], context._replace(once=False), (item, item))
        event = text(arguments[0])[1:-1] if arguments and _LISTENER.fullmatch(method) else method
        # What waits for the visitor is no part of the loaded page.
        if not (_GESTURE.fullmatch(event) and (holder or event != method)):
            later = context.later or bool(_LATER.fullmatch(method))
            for each in arguments:
                if path := path_of(each, context.names):
                    self.calls.add((path, ()))
                    self.late_writes += [(*path, "()")] if later else []
                if later and each.type == "identifier" and (local := self._functions.get(text(each))):
                    self._enter(local[0], local[1]._replace(once=False, later=True), ())
            self._queue(arguments, context._replace(called=True, later=later))


class Analysis:
    """A script and its statements' effects. It is cached, because a site repeats its scripts on every page."""

    def __init__(self, source: str) -> None:
        self.script = parse_script(source)
        self.compiles = False  # Known to, from an earlier page.
        self._statements: dict[int, tuple[str, Effects]] = {}

    def statement(self, index: int) -> tuple[str, Effects]:
        """A statement's code, and a copy of its effects to add to."""
        if index not in self._statements:
            statement = self.script.statements[index]
            self._statements[index] = statement.source, Effects(statement.node)
        source, effects = self._statements[index]
        return source, effects.copy()


def _effects_of_call(source: str, this: Path, arguments: tuple[Path | None, ...]) -> Effects:
    tree = parse(f"({source})")
    tree = parse(f"({{{source}}})") if tree.has_error else tree
    function = next((node for node in descendants(tree) if node.type in FUNCTIONS), tree)
    return Effects(function, this or None, arguments).copy()


analyse = SourceCache(Analysis, characters=800_000)
effects_of_call = SourceCache(_effects_of_call, characters=1_500_000)
