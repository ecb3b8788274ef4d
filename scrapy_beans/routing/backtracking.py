"""How long a text can be before a regex needs a time limit, which costs more than a short search does."""

import re
from importlib import import_module
from math import inf, prod
from typing import Any

_PARSER = import_module("re._parser")
_MOST_STEPS = 20_000_000


def harmless_length(pattern: re.Pattern[str]) -> int:
    """A length of text up to which even the worst search is over in a moment; -1 if there is none."""
    tree = _PARSER.parse(pattern.pattern, pattern.flags)
    return next((length for length in (2000, 250, 60) if length * _ways(tree, length) <= _MOST_STEPS), -1)


def _ways(tree: Any, length: int) -> float:
    """An upper bound on the paths that the engine may try from one position."""
    return prod(_ways_of_node(str(kind), value, length) for kind, value in tree)


def _ways_of_node(kind: str, value: Any, length: int) -> float:
    match kind:
        case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY" | "AT":
            return 1.0
        case "SUBPATTERN" | "ASSERT" | "ASSERT_NOT":
            return _ways(value[-1], length)
        case "ATOMIC_GROUP":
            return _ways(value, length)
        case "BRANCH":
            return sum(_ways(branch, length) for branch in value[1])
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, inner = value[0], value[1], _ways(value[2], length)
            if most <= 1:
                return inner + 1
            return float(min(most - least, length) + 1) if inner == 1 else inf
    return inf
