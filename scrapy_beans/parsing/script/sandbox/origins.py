"""Where an object may have come from, when no path names it: a call's result, a choice, a local variable."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse

from tree_sitter import Node

from .scopes import FUNCTIONS, REFERENCES, WITHIN, Names, Path, declare, path_of, unwrap
from .syntax import bound_names, text

_COPIERS = {"slice", "concat", "map", "filter", "split", "keys", "values", "entries", "from"}


class Origins:
    def __init__(self) -> None:
        self._given: dict[str, list[tuple[Node, Names]]] = {}
        self._reached: dict[tuple[Path | str, ...], list[Path]] = {}
        self._held: dict[str, dict[Path | str, None]] = {}

    def give(self, pattern: Node | None, values: Iterable[Node | None], names: Names) -> None:
        """Note that local variables may hold something out of these values."""
        sources = [(value, names) for value in values if value]
        for name in bound_names(pattern):
            self._given.setdefault(name, []).extend(sources)

    def paths(self, node: Node | None, names: Names) -> Iterator[Path]:
        """The path of an expression, or else one for all that lies within each global that it is made from."""
        if (path := path_of(node, names)) is not None:
            yield path
        elif node:
            yield from self._reach(_inputs(node, names))

    def all_paths(self, node: Node, names: Names) -> list[Path]:
        """`paths`, once no variable will be given more. Minified code asks about the same few again and again."""
        if (path := path_of(node, names)) is not None:
            return [path]
        if (inputs := tuple(_inputs(node, names))) not in self._reached:
            self._reached[inputs] = list(self._reach(inputs))
        return self._reached[inputs]

    def _reach(self, inputs: Iterable[Path | str]) -> Iterator[Path]:
        seen: set[Path | str] = set()
        pending = [filterfalse(seen.__contains__, inputs)]
        while pending:
            found = next(pending[-1], None)
            if found is None:
                pending.pop()
                continue
            seen.add(found)
            if isinstance(found, str):
                pending.append(filterfalse(seen.__contains__, self._held_by(found)))
            else:
                yield found

    def _held_by(self, variable: str) -> dict[Path | str, None]:
        """Each value is walked only once, since minified code gives hundreds of them to one name."""
        held = self._held.setdefault(variable, {})
        for value, names in self._given.pop(variable, []):
            held |= dict.fromkeys(_inputs(value, names))
        return held


def _inputs(node: Node, names: Names) -> Iterator[Path | str]:
    """The globals that an expression is made from, as paths, and its variables, as names."""
    pending = [(node, names)]
    while pending:
        node, names = pending.pop()
        kind = node.type
        path = path_of(node, names) if kind in REFERENCES else None
        # `$(window)` and `$(this)` do not give the global object back.
        if path or (path == () and not (node.parent and node.parent.type == "arguments")):
            yield (*path, WITHIN)
        if kind == "identifier":
            yield text(node)
        elif holder := node.child_by_field_name("object"):
            pending += [(holder, names)] if path_of(holder, names) is None else []
        elif node.named_child_count:
            inner = declare(node, names) if kind in FUNCTIONS else names
            pending += [(child, inner) for child in reversed(node.named_children)]


def is_copy(node: Node) -> bool:
    """Whether this is a new list, which can be changed with no effect on the one that it was made from."""
    node = unwrap(node)
    callee = node.child_by_field_name("function")
    return node.type == "array" or bool(callee and text(callee.child_by_field_name("property")) in _COPIERS)
