"""Which global, or part of one, an expression stands for."""

from collections.abc import Sequence

from tree_sitter import Node

from .syntax import bound_names, parts, text

# () is the global object, and the key "*" stands for any key.
Path = tuple[str, ...]

# As a key, it stands for an object and every object in it, at any depth.
WITHIN = "**"
REFERENCES = {"identifier", "shorthand_property_identifier", "member_expression", "subscript_expression", "this"}
GLOBAL_NAMES = ("window", "self", "globalThis")
FUNCTIONS = {
    *("function_expression", "function_declaration", "generator_function", "generator_function_declaration"),
    *("arrow_function", "method_definition"),
}


class Names:
    """Each local variable, with the path that it is another name for. A `ChainMap` is several times slower."""

    __slots__ = ("_scopes", "own")

    def __init__(self, own: dict[str, Path | None], outer: "Names | None" = None) -> None:
        self.own = own
        self._scopes: tuple[dict[str, Path | None], ...] = (own, *outer._scopes) if outer else (own,)

    def __contains__(self, name: str) -> bool:
        return any(name in scope for scope in self._scopes)

    def path(self, name: str) -> Path | None:
        """What a name stands for here. One that is not local is a global."""
        for scope in self._scopes:
            if name in scope:
                return scope[name]
        return () if name in GLOBAL_NAMES else (name,)


def rooted(path: Sequence[str]) -> Path:
    while path and path[0] in GLOBAL_NAMES:
        path = path[1:]
    return tuple(path)


def is_exact(number: str) -> bool:
    try:
        return number.endswith("n") or int(number, 0) < 2**53
    except ValueError:
        return True


def unwrap(node: Node) -> Node:
    while node.type == "parenthesized_expression":
        node = parts(node)[-1]
    return node


def path_of(node: Node | None, names: Names) -> Path | None:
    if node is None:
        return None
    if (kind := node.type) in ("identifier", "shorthand_property_identifier", "this"):
        return names.path(text(node))
    if kind == "parenthesized_expression":
        return path_of(unwrap(node), names)
    field = node.child_by_field_name
    if kind == "assignment_expression" or (kind == "binary_expression" and text(field("operator")) in ("||", "??")):
        return path_of(field("left"), names)
    if kind not in ("member_expression", "subscript_expression") or (holder := path_of(field("object"), names)) is None:
        return None
    return rooted((*holder, key_of(node)))


def key_of(member: Node) -> str:
    index = member.child_by_field_name("index")
    if index and index.type in ("string", "number") and "\\" not in text(index):
        return text(index).strip("\"'")
    return text(member.child_by_field_name("property")) or "*"


def base_of(node: Node) -> Node:
    """The `a` of `a.b.c`."""
    while holder := unwrap(node).child_by_field_name("object"):
        node = holder
    return unwrap(node)


def keys_of(node: Node) -> Path:
    """The `b` and `c` of `a.b.c`."""
    holder = unwrap(node).child_by_field_name("object")
    return (*keys_of(holder), key_of(unwrap(node))) if holder else ()


def parameters_of(function: Node) -> Node | None:
    return function.child_by_field_name("parameter") or function.child_by_field_name("parameters")


def declare(scope: Node, outer: Names, arguments: Sequence[Path | None] = ()) -> Names:
    """The names inside a function or block."""
    names = Names({}, outer)
    if scope.type in FUNCTIONS:
        single = scope.child_by_field_name("parameter")
        for at, parameter in enumerate([single] if single else parts(scope.child_by_field_name("parameters"))):
            names.own.update(dict.fromkeys(bound_names(parameter), arguments[at] if at < len(arguments) else None))
        declarations = _variables(scope)
    else:
        declarations = [child for child in parts(scope) if child.type == "lexical_declaration"]
    for declarator in (each for declaration in declarations for each in parts(declaration)):
        alias = path_of(declarator.child_by_field_name("value"), names)
        names.own.update(dict.fromkeys(bound_names(declarator.child_by_field_name("name")), alias))
    return names


def _variables(node: Node) -> list[Node]:
    """The `var` statements that belong to a function."""
    own, inner = [], []
    for child in node.named_children:
        if (kind := child.type) == "variable_declaration":
            own.append(child)
        elif kind.endswith(("statement", "block", "clause")):
            inner += _variables(child)
    return own + inner


def items_of(node: Node | None, names: Names) -> Path | None:
    return (*path, "*") if (path := path_of(node, names)) else None


def functions_in(block: Node) -> list[tuple[str, Node]]:
    """The functions that a block gives a name."""
    statements = parts(block)
    declarators = [each for node in statements if node.type.endswith("_declaration") for each in parts(node)]
    found = [(node, node.child_by_field_name("value") or node) for node in statements + declarators]
    return [(text(node.child_by_field_name("name")), value) for node, value in found if value.type in FUNCTIONS]
