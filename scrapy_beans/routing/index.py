"""Finds the few templates that could fit a URL without looking at the others."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from scrapy_beans.routing.pattern import Piece

_WORD = re.compile(r"\w+")


@dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    entries: list[int] = field(default_factory=list)


class WordIndex:
    """A trie of the sets of words that each entry's literal text requires, wherever they stand.

    A word that touches a parameter is only a part of a URL's word, and is kept as `item*`, `*px` or `*x*`.
    """

    def __init__(self) -> None:
        self._root = _Node()
        self._prefix_lengths: set[int] = set()
        self._suffix_lengths: set[int] = set()
        self._infix_lengths: set[int] = set()

    def add(self, entry: int, parts: Iterable[Iterable[Piece]]) -> None:
        outline = " ".join(
            "".join(piece.replace("*", " ") if isinstance(piece, str) else "*" for piece in part) for part in parts
        )
        words = set()
        for found in _WORD.finditer(outline):
            word, start, end = found[0], found.start(), found.end()
            match outline[start - 1 : start] == "*", outline[end : end + 1] == "*":
                case False, False:
                    words.add(word)
                case False, True:
                    words.add(f"{word}*")
                    self._prefix_lengths.add(len(word))
                case True, False:
                    words.add(f"*{word}")
                    self._suffix_lengths.add(len(word))
                case True, True:
                    words.add(f"*{word}*")
                    self._infix_lengths.add(len(word))
        node = self._root
        for word in sorted(words):
            node = node.children.setdefault(word, _Node())
        node.entries.append(entry)

    def candidates(self, text: str) -> list[int]:
        """The entries whose words are all in `text`, in ascending order."""
        whole = _WORD.findall(text)
        words = set(whole)
        for length in self._prefix_lengths:
            words.update([f"{word[:length]}*" for word in whole if len(word) >= length])
        for length in self._suffix_lengths:
            words.update([f"*{word[-length:]}" for word in whole if len(word) >= length])
        for length in self._infix_lengths:
            words.update([f"*{word[at : at + length]}*" for word in whole for at in range(1, len(word) - length)])
        entries: list[int] = []
        pending = [self._root]
        while pending:
            node = pending.pop()
            entries += node.entries
            if children := node.children:
                pending += [children[word] for word in words if word in children]
        entries.sort()
        return entries
