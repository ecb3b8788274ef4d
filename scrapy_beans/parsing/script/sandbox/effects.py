"""What a piece of code may read, write and call, as paths from the global object."""

import copy
import re
from collections import ChainMap, Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tree_sitter import Node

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
from .syntax import bound_names, code_in, descendants, is_constant, is_data, parse, parts, text

_UNCERTAIN = {"for_statement", "for_in_statement", "while_statement", "do_statement", "catch_clause"}
_BRANCHING = {"if_statement", "switch_statement", "ternary_expression", "binary_expression"}
_EXIT = re.compile(r"\b(?:return|throw|break)\b")
_HOLDERS = {"pair", "array", "variable_declarator", "assignment_expression"}
_MUTATOR = re.compile(r"push|unshift|splice|pop|shift|sort|reverse|fill|copyWithin|set|add|delete|clear")
_FILLER = re.compile(r"assign|extend|merge|mixin|defaults|definePropert(?:y|ies)")
_RUNNER = re.compile(r"setTimeout|setInterval|eval|Function")
_LATER = re.compile(r"then|catch|finally")
_LISTENER = re.compile(r"on|one|bind|live|addEventListener|attachEvent")
_GESTURE = re.compile(r"(?:on)?(?:(?:dbl)?click|change|submit|input|focus|blur|hover|scroll|(?:key|mouse|touch)\w+)")
_ON_LOAD = re.compile(r"on(?:load|pageshow|readystatechange)")


@dataclass(frozen=True, slots=True)
class Place:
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
        place = Place(ChainMap({"this": this}), called=arguments is not None)
        self._pending: list[tuple[Node, Place]] = []
        self._functions: dict[str, tuple[Node, Place]] = {}
        self._entered: set[tuple[int, tuple[Path | None, ...]]] = set()
        self._origins = Origins()
        self._unnamed: list[tuple[Node, str, Place]] = []
        if arguments is None:
            self._pending.append((node, place))
        else:
            self._enter(node, replace(place, once=False), arguments)
        while self._pending:
            self._visit(*self._pending.pop())
        # Only now is all known that each local variable is given.
        done = set()
        for holder, key, place in self._unnamed:
            keys = (*keys_of(holder), key)
            # What a local variable may hold is the same wherever it is written.
            if (write := (text(holder), key, place.later, place.scopes)) in done and base_of(
                holder
            ).type == "identifier":
                continue
            done.add(write)
            self._note([(*path, *keys) for path in self._origins.paths(holder, place.names)], place)
        # Only a constant has to be counted each time that it is written.
        self.writes = [*self.constants, *(Counter(self.writes) - Counter(self.constants))]
        self.late_writes = list(set(self.late_writes))
        self.functions = {name: text(function) for name, (function, _) in self._functions.items()}
        self._origins, self._unnamed = Origins(), []

    def copy(self) -> "Effects":
        other = copy.copy(self)
        other.reads, other.calls, other._functions = set(self.reads), set(self.calls), {}
        other.writes, other.late_writes = list(self.writes), list(self.late_writes)
        other.probes, other.variables, other.functions = set(self.probes), set(self.variables), dict(self.functions)
        return other

    def _visit(self, node: Node, place: Place) -> None:
        kind, field = node.type, node.child_by_field_name
        if kind in FUNCTIONS:
            self.stores_function = True
            if place.called:
                self._enter(node, replace(place, once=False), ())
        elif kind in REFERENCES:
            self._read(node, place)
        elif kind in ("assignment_expression", "variable_declarator"):
            self._assign(field("left") or field("name"), field("right") or field("value"), place)
        elif kind in ("call_expression", "new_expression"):
            self._call(field("function") or field("constructor"), parts(field("arguments")), place)
        elif kind == "with_statement":
            scopes = (*place.scopes, *self._origins.paths(field("object"), place.names))
            self._queue(node.named_children, replace(place, scopes=scopes))
        elif kind == "number":
            self.rounds |= not is_exact(text(node)) and not (node.parent and node.parent.type in _HOLDERS)
        elif kind != "string":
            self._probe(node, place)
            if kind == "for_in_statement":
                self._origins.give(field("left"), [field("right")], place.names)
            if kind == "for_in_statement" and (keyword := text(field("kind"))) and (keyword != "var" or place.called):
                place = replace(place, names=place.names.new_child())
                place.names.update(dict.fromkeys(bound_names(field("left")), items_of(field("right"), place.names)))
            elif kind in ("augmented_assignment_expression", "for_in_statement"):
                self._write(field("left"), place)
            elif kind == "update_expression" or (kind == "unary_expression" and node.children[0].type == "delete"):
                self._write(field("argument"), place)
            elif kind == "statement_block":
                place = replace(place, names=declare(node, place.names))
                self._functions |= {name: (function, place) for name, function in functions_in(node)}
                for _, function in functions_in(node):
                    self._origins.give(function.child_by_field_name("name"), [function], place.names)
                self.variables.update(place.names.maps[0])
            place = replace(place, once=False) if kind in _UNCERTAIN else place
            place = replace(place, conditional=True) if kind in _BRANCHING else place
            for child in node.named_children:
                self._pending.append((child, place))
                if kind == "statement_block" and child.type not in FUNCTIONS and not place.conditional:
                    place = replace(place, conditional=True) if _EXIT.search(text(child)) else place

    def _probe(self, node: Node, place: Place) -> None:
        """Note `typeof name` and `"name" in window`. A type that is only stored as data is no test."""
        field = node.child_by_field_name
        operator = text(field("operator"))
        if operator == "typeof" and node.parent and node.parent.type not in ("array", "pair"):
            path = path_of(field("argument"), place.names)
            if path and path[0] != "arguments" and path[0] not in self._functions:
                self.probes.add(("window", path[0]))
        elif operator == "in" and node.type == "binary_expression":
            self._probe_key(field("right"), field("left"), place)

    def _probe_key(self, holder: Node | None, key: Node | None, place: Place) -> None:
        if key and key.type == "string" and path_of(holder, place.names) == ():
            self.probes.add(("window", text(key)[1:-1]))

    def _queue(self, nodes: Sequence[Node | None], place: Place) -> None:
        self._pending += [(node, place) for node in nodes if node]

    def _enter(self, function: Node, place: Place, arguments: Sequence[Path | None]) -> None:
        if (key := (function.id, tuple(each and each[:4] for each in arguments))) in self._entered:
            return
        self._entered.add(key)
        names = declare(function, place.names, arguments)
        self.variables.update(names.maps[0])
        later = place.later or function.children[0].type == "async"
        self._queue([function.child_by_field_name("body")], replace(place, names=names, called=True, later=later))

    def _read(self, node: Node, place: Place) -> None:
        if path := path_of(node, place.names):
            self.reads |= {path, *((*scope, *path) for scope in place.scopes)}
            base = base_of(node)
            if path_of(base, place.names) == () and not (base.type == "this" and place.called):
                self.probes.add(("window", path[0]))
        self._read_inside(node, place)

    def _read_inside(self, node: Node, place: Place) -> None:
        while holder := node.child_by_field_name("object"):
            self._queue([node.child_by_field_name("index")], place)
            node = holder
        if node.type not in REFERENCES:
            self._queue([node], place)

    def _write(self, target: Node | None, place: Place, *, inside: bool = False) -> Path | None:
        if target is None:
            return None
        if target.type.endswith("_pattern") and target.named_child_count:
            self._note([(name,) for name in bound_names(target) if name not in place.names], place)
            for member in (each for each in descendants(target) if each.child_by_field_name("object")):
                self._write(member, place)
            return None
        if not inside and target.type == "identifier" and text(target) in place.names:
            self._note([(*scope, text(target)) for scope in place.scopes], place)
            return None
        path = path_of(target, place.names)
        if path and (path := (*path, "*") if inside else path):
            self._note([path], place)
        elif path is None and inside and not is_copy(target):
            self._unnamed.append((target, "*", place))
        elif path is None and not inside and (holder := unwrap(target).child_by_field_name("object")):
            self._unnamed.append((holder, key_of(unwrap(target)), place))
        return path

    def _note(self, writes: list[Path], place: Place) -> None:
        writes = writes + [(*scope, *path) for scope in place.scopes for path in writes]
        self.writes += writes
        self.late_writes += writes if place.later else []

    def _assign(self, target: Node | None, value: Node | None, place: Place) -> None:
        if target is None or value is None:
            return
        self._read_inside(target, place)
        event = text(target.child_by_field_name("property") or target)
        if value.type in FUNCTIONS and _GESTURE.fullmatch(event) and event.startswith("on"):
            return
        path = self._write(target, place)
        plain = is_data(value)
        if path and place.once and (plain or is_constant(value)):
            self.constants.append(path)
            self.conditional |= {path} if place.conditional else set()
        if _ON_LOAD.fullmatch(event):
            self._call(value, [], replace(place, once=False, later=True))
        if not plain:
            if path is None and not target.child_by_field_name("object"):
                self._origins.give(target, [value], place.names)
            self._queue([value], place)

    def _call(self, callee: Node | None, arguments: list[Node], place: Place) -> None:
        if callee is None:
            return
        callee = unwrap(callee)
        holder, method = callee.child_by_field_name("object"), text(callee.child_by_field_name("property"))
        paths = tuple(self._argument(argument, place) for argument in arguments)
        if holder and method == "call" and unwrap(holder).type in FUNCTIONS:
            callee, paths = unwrap(holder), paths[1:]
        if callee.type in FUNCTIONS:
            self._enter(callee, place, paths)
        elif local := self._functions.get(text(callee)):
            self._enter(local[0], replace(local[1], once=False, later=place.later), paths)
        elif method == "push":  # Reading the whole list for each push would be quadratic.
            self._read_inside(callee, place)
        else:
            self._queue([callee], place)
        if path := path_of(callee, place.names):
            self.calls.add((path, paths))
            self.late_writes += [(*path, "()")] if place.later else []
        self._hand_over(holder, method or text(callee), arguments, place)

    def _argument(self, node: Node, place: Place) -> Path | None:
        if node.type in FUNCTIONS or node.type in ("object", "array"):
            return None
        return next(self._origins.paths(node, place.names), None)

    def _hand_over(self, holder: Node | None, method: str, arguments: list[Node], place: Place) -> None:
        """What a function that is known only by its name does with its arguments."""
        data = [holder, *(each for each in arguments if each.type not in FUNCTIONS)]
        for callback in (each for each in arguments if each.type in FUNCTIONS and not _LISTENER.fullmatch(method)):
            self._origins.give(parameters_of(callback), data, place.names)
        if method in ("hasOwnProperty", "hasOwn", "has", "call") and arguments:
            self._probe_key(arguments[0] if len(arguments) > 1 else holder, arguments[-1], place)
        if _RUNNER.fullmatch(method) and arguments:
            code = parse(code_in(arguments[-1 if method == "Function" else 0]))
            names = place.names if method == "eval" else Names({"this": ()})
            self._queue([] if code.has_error else [code], replace(place, names=names, once=False))
        elif _MUTATOR.fullmatch(method):
            self._write(holder, place, inside=True)
        elif _FILLER.fullmatch(method):
            self._write(next((each for each in arguments if each.type != "true"), None), place, inside=True)
        elif method in ("forEach", "map", "each") and arguments and arguments[-1].type in FUNCTIONS:
            item = items_of(arguments[0] if len(arguments) > 1 else holder, place.names)
            self._enter(arguments[-1], replace(place, once=False), (item, item))
        event = text(arguments[0])[1:-1] if arguments and _LISTENER.fullmatch(method) else method
        # What waits for the visitor is no part of the loaded page.
        if not (_GESTURE.fullmatch(event) and (holder or event != method)):
            self.calls |= {(path, ()) for each in arguments if (path := path_of(each, place.names))}
            self._queue(arguments, replace(place, called=True, later=place.later or bool(_LATER.fullmatch(method))))
