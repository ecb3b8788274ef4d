"""The tree that YAML and JSON both become, and errors that say where in the file they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches

from scrapy_beans.beans.options import suggest
from scrapy_beans.errors import DeclarationError


class RuleError(DeclarationError):
    """A rule file cannot be used. `line` counts from 1."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Fault(Exception):
    """An error at a line. Callers add the bean or field, and `read_rules` turns it into a `RuleError`."""

    def __init__(self, line: int, message: str, place: str = "") -> None:
        super().__init__(message)
        self.line = line
        self.message = message
        self.place = place

    def in_file(self, filename: str) -> RuleError:
        parts = (f"{filename}, line {self.line}", self.place, self.message)
        return RuleError(": ".join(filter(None, parts)), self.line)


class DeclarationFault(Fault):
    """A `DeclarationError` at a line. Its message was written for Python."""


class StrayKey(Fault):
    """A key that may be right, but at the wrong depth."""


@contextmanager
def at(line: int, place: str = "") -> Iterator[None]:
    """Turn a `DeclarationError` into a `Fault` at `line`, and give `place` to a `Fault` that has none."""
    try:
        yield
    except DeclarationError as error:
        raise DeclarationFault(line, str(error), place) from None
    except Fault as fault:
        fault.place = fault.place or place
        raise


def place_of(keys: list[str]) -> str:
    """The place that a path of keys from the top of the file leads to."""
    if keys[:1] == ["beans"] and len(keys) > 1:
        return f"{keys[1]}.{keys[3]}" if keys[2:3] == ["fields"] and len(keys) > 3 else keys[1]
    return keys[0] if keys else ""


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
                kind = Fault if get_close_matches(key, known, cutoff=0.7) else StrayKey
                raise kind(self.lines[key], f"{what} has no key {key!r}. {suggest(key, known)}")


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
    """The kind of a node, for an error. It never quotes the text, which may be a password."""
    if isinstance(node, ScalarNode):
        return "nothing" if is_null(node) else "text"
    return "a list" if isinstance(node, SequenceNode) else "a mapping"


def table(node: Node, expected: str = "a mapping of keys to values") -> MappingNode:
    if not isinstance(node, MappingNode):
        raise Fault(node.line, f"expected {expected}, and found {describe(node)}.")
    return node
