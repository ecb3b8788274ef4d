r"""Python's regular expressions, run by an engine that can be given a time limit.

`re` cannot be interrupted. The `regex` package can, but reads some patterns differently (`\w`, `\s`, `[[:a:]]`,
`x{e}`). So `re` parses the pattern, and its tree is written out again in terms that both engines read alike.
"""

import logging
import re
from collections.abc import Iterable
from importlib import import_module
from math import inf, prod
from typing import Any

import regex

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


logger = logging.getLogger(__name__)

URL_SECONDS = 0.25

_UNICODE = {"DIGIT": r"\p{Nd}", "WORD": r"\p{L}\p{N}_", "SPACE": r"\s\x1c-\x1f"}
_ASCII = {"DIGIT": "0-9", "WORD": "a-zA-Z0-9_", "SPACE": r"\t-\r\x20"}
_GREED = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}


def interruptible(pattern: re.Pattern[str]) -> "regex.Pattern[str]":
    """The same pattern, with the same groups, whose methods take `timeout=`."""
    names = {number: name for name, number in pattern.groupindex.items()}
    source = _PatternWriter(names).write(_PARSER.parse(pattern.pattern, pattern.flags), pattern.flags)
    return regex.compile(f"(?{'i' if pattern.flags & re.I else ''}-f:{source})", regex.V1)


class UrlRegex:
    """A user's regex in a template. A URL on which it runs out of time does not fit, with a warning."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._source = pattern.pattern
        self._plain = pattern
        self._harmless = harmless_length(pattern)
        self._compiled = interruptible(pattern)

    def fullmatch(self, text: str) -> "re.Match[str] | regex.Match[str] | None":
        if len(text) <= self._harmless:
            return self._plain.fullmatch(text)
        try:
            return self._compiled.fullmatch(text, timeout=URL_SECONDS)
        except TimeoutError:
            self._warn(text)
            return None

    def search(self, spellings: Iterable[str]) -> "regex.Match[str] | None":
        """The match in the first spelling that has one."""
        for text in spellings:
            try:
                if found := self._compiled.search(text, timeout=URL_SECONDS):
                    return found
            except TimeoutError:
                self._warn(text)
                break
        return None

    def _warn(self, text: str) -> None:
        logger.warning(
            'The URL regex "%s" was stopped after %g s on "%.200s", which is taken not to fit. '
            "Avoid a repeat inside a repeat.",
            *(self._source, URL_SECONDS, text),
        )


class _PatternWriter:
    def __init__(self, names: dict[int, str]) -> None:
        self._names = names

    def write(self, tree: Any, flags: int) -> str:
        return "".join(self._node(str(kind), value, flags) for kind, value in tree)

    def _node(self, kind: str, value: Any, flags: int) -> str:
        match kind:
            case "SUBPATTERN":
                return self._group(value, flags)
            case "BRANCH":
                return f"(?:{'|'.join(self.write(branch, flags) for branch in value[1])})"
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                most = "" if value[1] == _PARSER.MAXREPEAT else value[1]
                return f"(?:{self.write(value[2], flags)}){{{value[0]},{most}}}{_GREED[kind]}"
            case "ASSERT" | "ASSERT_NOT":
                return f"(?{'<' * (value[0] < 0)}{'=' if kind == 'ASSERT' else '!'}{self.write(value[1], flags)})"
            case "ATOMIC_GROUP":
                return f"(?>{self.write(value, flags)})"
            case "GROUPREF":
                return rf"\g<{value}>"
            case "GROUPREF_EXISTS":
                return f"(?({value[0]}){self.write(value[1], flags)}|{self.write(value[2] or (), flags)})"
            case "AT":
                return _anchor(str(value), flags)
        return _characters(kind, value, flags)

    def _group(self, group: Any, flags: int) -> str:
        number, added, removed, tree = group
        inner = self.write(tree, (flags & ~re.A if added & re.U else flags) & ~removed | added)
        if number is not None:
            return f"(?P<{self._names[number]}>{inner})" if number in self._names else f"({inner})"
        return f"(?{'i' if added & re.I else '-i' if removed & re.I else ''}:{inner})"


def _characters(kind: str, value: Any, flags: int) -> str:
    match kind:
        case "LITERAL":
            return rf"\U{value:08x}"
        case "NOT_LITERAL":
            return rf"[^\U{value:08x}]"
        case "RANGE":
            return rf"\U{value[0]:08x}-\U{value[1]:08x}"
        case "ANY":
            return "(?s:.)" if flags & re.S else "."
        case "NEGATE":
            return "^"
        case "CATEGORY":
            members = (_ASCII if flags & re.A else _UNICODE)[str(value).rpartition("_")[2]]
            return f"[^{members}]" if "_NOT_" in str(value) else members
        case "IN":
            return f"[{''.join(_characters(str(part), member, flags) for part, member in value)}]"
        case "FAILURE":
            return "(?!)"
    raise re.error(f"{kind} is not supported")


def _anchor(name: str, flags: int) -> str:
    word = f"[{(_ASCII if flags & re.A else _UNICODE)['WORD']}]"
    return {
        "AT_BEGINNING": "(?m:^)" if flags & re.M else r"\A",
        "AT_END": "(?m:$)" if flags & re.M else "$",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END_STRING": r"\Z",
        "AT_BOUNDARY": f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))",
        "AT_NON_BOUNDARY": f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}))",
    }[name]
