"""The steps of a JSONPath. Each takes the nodes so far and the root, and gives the next nodes."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeAlias

STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""


def unquoted(text: str) -> str:
    """Raises `ValueError` for a bad escape."""
    escaped = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), text[1:-1])
    value = str(json.loads(f'"{escaped}"'))
    if re.search("[\ud800-\udfff]", value):
        raise ValueError(f"{text!r} holds half of a surrogate pair")
    return value


Step: TypeAlias = Callable[[list[Any], Any], list[Any]]
Selector: TypeAlias = Step | str | int


def lookup(keys: list[str | int]) -> Callable[[Any], list[Any]]:
    """A whole path of names and indexes, which needs no lists on the way."""

    def find(data: Any) -> list[Any]:
        try:
            for key in keys:
                if type(data) is str:
                    return []
                data = data[key]
        except (LookupError, TypeError):
            return []
        return [data]

    return find


def as_step(selector: Selector) -> Step:
    if isinstance(selector, str):
        return lambda nodes, _: [node[selector] for node in nodes if isinstance(node, dict) and selector in node]
    if isinstance(selector, int):
        return lambda nodes, _: [
            node[selector] for node in nodes if isinstance(node, list) and -len(node) <= selector < len(node)
        ]
    return selector


def children(nodes: list[Any], root: Any) -> list[Any]:
    found: list[Any] = []
    for node in nodes:
        if isinstance(node, list):
            found += node
        elif isinstance(node, dict):
            found += node.values()
    return found


def members(nodes: list[Any], root: Any) -> list[Any]:
    """`.*`, which is the same as `[*]` except in a schema.org path."""
    return children(nodes, root)


def descendants(nodes: list[Any], root: Any) -> list[Any]:
    """Each node and all below it, in document order. An object that app state shares is entered once."""
    found: list[Any] = []
    for start in nodes:
        entered, pending = {}, [start]
        while pending:
            node = pending.pop()
            if isinstance(node, dict | list) and id(node) not in entered:
                entered[id(node)] = node
                pending += reversed(node.values() if isinstance(node, dict) else node)
        found += entered.values()
    return found


def sliced(bounds: slice) -> Step:
    if bounds.step == 0:
        return lambda nodes, _: []
    return lambda nodes, _: [item for node in nodes if isinstance(node, list) for item in node[bounds]]


def union(selectors: list[Selector]) -> Step:
    steps = [as_step(selector) for selector in selectors]
    return lambda nodes, root: [item for node in nodes for step in steps for item in step([node], root)]


def is_singular(segments: list[Selector]) -> bool:
    return all(isinstance(segment, str | int) for segment in segments)


def chained(segments: list[Selector]) -> Callable[[Any, Any], list[Any]]:
    """A whole path, which takes its first node and the root."""
    steps = [as_step(segment) for segment in segments]

    def find(node: Any, root: Any) -> list[Any]:
        nodes = [node]
        for step in steps:
            nodes = step(nodes, root)
        return nodes

    return find
