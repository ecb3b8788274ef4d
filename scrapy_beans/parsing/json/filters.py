"""JSONPath filters, compiled to closures that compare numbers with every digit."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from scrapy_beans.parsing.json import steps
from scrapy_beans.parsing.json.iregexp import compile_iregexp, is_found
from scrapy_beans.parsing.json.steps import STRING, unquoted

# What a path with no match gives. It equals only itself, so it differs from null.
NOTHING = object()


def _number(value: Any) -> int | Decimal | None:
    if type(value) is float:
        return Decimal(repr(value)) if value == value else None
    return value if type(value) in (int, Decimal) else None


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(item, right[key]) for key, item in left.items())
    if (number := _number(left)) is not None:
        return number == _number(right)
    return type(left) is type(right) and bool(left == right)


def _less(left: Any, right: Any) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return left < right
    first, second = _number(left), _number(right)
    return first is not None and second is not None and first < second


COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<=": lambda left, right: _less(left, right) or _equal(left, right),
    ">=": lambda left, right: _less(right, left) or _equal(left, right),
    "<": _less,
    ">": lambda left, right: _less(right, left),
}


# Takes the current node and the root.
Expression: TypeAlias = Callable[[Any, Any], Any]
# Reads the segments of a path from a position in a text, and says where they end.
SegmentReader: TypeAlias = Callable[[str, int], tuple[list[steps.Selector], int]]

_OPERATOR = "|".join(COMPARISONS)
_WORDS = {"true": True, "false": False, "null": None}


def compile_filter(text: str, read_segments: SegmentReader) -> steps.Step:
    """The step for a selector such as `?@.price < 5`. Raises `ValueError` if it cannot be answered rightly."""
    parser = _Parser(text, read_segments)
    test = parser.either()
    parser.expect(r"\Z", "&&, || or the end of the filter")
    return lambda nodes, root: [child for child in steps.children(nodes, root) if test(child, root)]


class _Parser:
    def __init__(self, text: str, read_segments: SegmentReader) -> None:
        self.text, self.position, self.read_segments = text, 1, read_segments

    def take(self, pattern: str) -> str | None:
        found = re.compile(rf"\s*({pattern})").match(self.text, self.position)
        if found is None:
            return None
        self.position = found.end()
        return found[1]

    def expect(self, pattern: str, wanted: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise ValueError(f"expected {wanted} at {self.text[self.position :]!r}")
        return found

    def either(self) -> Expression:
        tests = [self.both()]
        while self.take(r"\|\|"):
            tests.append(self.both())
        return tests[0] if len(tests) == 1 else lambda node, root: any(test(node, root) for test in tests)

    def both(self) -> Expression:
        tests = [self.test()]
        while self.take("&&"):
            tests.append(self.test())
        return tests[0] if len(tests) == 1 else lambda node, root: all(test(node, root) for test in tests)

    def test(self) -> Expression:
        if self.take("!"):
            negated = self.group() or self.regex_test() or self.query()[0]
            return lambda node, root: not negated(node, root)
        if test := self.group() or self.regex_test():
            return test
        start = self.position
        if self.take("(?=[@$])") is not None:
            exists, _ = self.query()
            if self.take(_OPERATOR) is None:
                return exists
            self.position = start
        left = self.value()
        compare = COMPARISONS[self.expect(_OPERATOR, "a comparison such as ==")]
        right = self.value()
        return lambda node, root: compare(left(node, root), right(node, root))

    def group(self) -> Expression | None:
        if not self.take(r"\("):
            return None
        test = self.either()
        self.expect(r"\)", "&&, || or )")
        return test

    def regex_test(self) -> Expression | None:
        if not (name := self.take(r"(?:match|search)\(")):
            return None
        text, whole = self.value(), name == "match("
        self.expect(",", "a comma and a pattern")
        start = self.position
        if written := self.take(STRING):
            _check_pattern(unquoted(written))
        self.position = start
        pattern = self.value()
        self.expect(r"\)", ")")
        return lambda node, root: is_found(pattern(node, root), text(node, root), whole=whole)

    def query(self) -> tuple[Expression, bool]:
        """Return a function that lists a path's matches, and whether it has one match at most."""
        is_relative = self.expect("[@$]", "a path, a quoted string, a number, true, false or null") == "@"
        segments, self.position = self.read_segments(self.text, self.position)
        find = steps.chained(segments)
        return (lambda node, root: find(node if is_relative else root, root)), steps.is_singular(segments)

    def value(self) -> Expression:
        constant: Any
        if name := self.take(r"[a-z]+\("):
            function = self.function(name[:-1])
            self.expect(r"\)", ")")
            return function
        if text := self.take(STRING):
            constant = unquoted(text)
        elif text := self.take(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?"):
            constant = Decimal(text)
        elif text := self.take("|".join(_WORDS)):
            constant = _WORDS[text]
        else:
            find, is_singular = self.query()
            if not is_singular:
                raise ValueError("a path in a comparison can only have names and indexes")
            return _only(find)
        return lambda node, root: constant

    def function(self, name: str) -> Expression:
        if name == "length":
            value = self.value()
            return lambda node, root: len(it) if isinstance(it := value(node, root), str | list | dict) else NOTHING
        if name not in ("count", "value"):
            raise ValueError(f"{name}() is not a function that gives a value. Use length(), count() or value()")
        find, _ = self.query()
        return _only(find) if name == "value" else lambda node, root: len(find(node, root))


def _check_pattern(pattern: str) -> None:
    """The RFC lets a bad pattern match nothing. For one that is written in the path, that would hide a mistake."""
    try:
        compile_iregexp(pattern)
    except ValueError as error:
        raise ValueError(
            f"the pattern {pattern!r} is not I-Regexp ({error}), which has no flags, lookaround, lazy repeats or "
            r"escapes such as \d and \w. Write [0-9] for a digit"
        ) from None


def _only(find: Expression) -> Expression:
    return lambda node, root: found[0] if len(found := find(node, root)) == 1 else NOTHING
