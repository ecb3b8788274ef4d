"""Where an object may have come from, when no path names it: a call's result, a choice, a local variable."""

from collections.abc import Iterable

from tree_sitter import Node

from .scopes import FUNCTIONS, REFERENCES, WITHIN, Names, Path, declare, path_of, unwrap
from .syntax import bound_names, text

_COPIERS = {"slice", "concat", "map", "filter", "split", "keys", "values", "entries", "from"}


class Origins:
    def __init__(self) -> None:
        self._given: dict[str, list[tuple[Node, Names]]] = {}

    def give(self, pattern: Node | None, values: Iterable[Node | None], names: Names) -> None:
        """Note that local variables may hold something out of these values."""
        sources = [(value, names) for value in values if value]
        for name in bound_names(pattern):
            self._given.setdefault(name, []).extend(sources)

    def paths(self, node: Node | None, names: Names) -> list[Path]:
        """The path of an expression, or else one for all that lies within each global that it is made from."""
        if (path := path_of(node, names)) is not None:
            return [path]
        found: dict[Path, None] = {}
        pending, followed = [(node, names)] if node else [], set()
        while pending:
            node, names = pending.pop()
            path = path_of(node, names) if node.type in REFERENCES else None
            # `$(window)` and `$(this)` do not give the global object back.
            if path or (path == () and not (node.parent and node.parent.type == "arguments")):
                found[(*path, WITHIN)] = None
            if node.type == "identifier" and text(node) not in followed:
                followed.add(text(node))
                pending += self._given.get(text(node), [])
            elif holder := node.child_by_field_name("object"):
                pending += [(holder, names)] if path_of(holder, names) is None else []
            else:
                inner = declare(node, names) if node.type in FUNCTIONS else names
                pending += [(child, inner) for child in reversed(node.named_children)]
        return list(found)


def is_copy(node: Node) -> bool:
    """Whether this is a new list, which can be changed with no effect on the one that it was made from."""
    node = unwrap(node)
    callee = node.child_by_field_name("function")
    return node.type == "array" or bool(callee and text(callee.child_by_field_name("property")) in _COPIERS)
