"""The tree that YAML and JSON both become. A scalar stays text until its place says what it is."""

from dataclasses import dataclass, field

from scrapy_beans.beans.options import suggest
from scrapy_beans.rules.faults import Fault

MAX_DEPTH = 50
TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep. Move a part into a bean of its own."


@dataclass(frozen=True, slots=True)
class ScalarNode:
    line: int
    text: str
    bare: bool = False
    """Written without quotes, so it may be a number, a boolean or null."""
    in_json: bool = False
    filled: bool = False
    """A variable gave some of the text."""
    cut: bool = False
    """A comment that looks like `#id` follows it."""


@dataclass(frozen=True, slots=True)
class SequenceNode:
    line: int
    items: list["Node"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class MappingNode:
    line: int
    entries: dict[str, "Node"] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)

    def add(self, key: str, line: int, value: "Node") -> None:
        if key in self.entries:
            # A sink's URL may hold a password.
            shown = "this URL" if "://" in key else repr(key)
            raise Fault(line, f"{shown} is already given on line {self.lines[key]}. Keep one of them.")
        self.entries[key], self.lines[key] = value, line

    def allow(self, known: list[str], what: str) -> None:
        for key in self.entries:
            if key not in known:
                raise Fault(self.lines[key], f"{what} has no key {key!r}. {suggest(key, known)}")


Node = ScalarNode | SequenceNode | MappingNode


def is_null(node: Node) -> bool:
    """`text: #id` is not null: it is a selector that was lost."""
    return (
        isinstance(node, ScalarNode)
        and node.bare
        and not (node.filled or (node.cut and not node.text))
        and node.text in ("", "~", "null", "Null", "NULL")
    )


def describe(node: Node) -> str:
    """Never the text itself, which may be a password."""
    if isinstance(node, ScalarNode):
        return "nothing" if is_null(node) else "text"
    return "a list" if isinstance(node, SequenceNode) else "a mapping"


def table(node: Node, expected: str = "a mapping of keys to values") -> MappingNode:
    if not isinstance(node, MappingNode):
        raise Fault(node.line, f"expected {expected}, and found {describe(node)}.")
    return node
