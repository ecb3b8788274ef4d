"""Choosing the most specific template for a URL."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby
from typing import Generic, TypeVar

from scrapy_beans.routing.address import Address, parse_address, parse_view, split_authority
from scrapy_beans.routing.syntax import compile_template
from scrapy_beans.routing.template import PartPattern, PartsTemplate, Piece, UrlTemplate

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


T = TypeVar("T")

# Comparing texts takes quadratic time, and the start of a URL says enough about it.
_COMPARED_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Match(Generic[T]):
    target: T
    template: UrlTemplate
    params: dict[str, str]


class Router(Generic[T]):
    """Maps URLs to targets. `routes` holds the (template, target) pairs in order of precedence.

    `excluded` holds, for some targets, the templates of the URLs that they do not take.
    """

    def __init__(
        self,
        routes: Iterable[tuple[str | re.Pattern[str], T]],
        excluded: Mapping[T, Sequence[UrlTemplate]] | None = None,
    ) -> None:
        self.excluded = excluded or {}
        compiled = [(compile_template(url), target) for url, target in routes]
        compiled.sort(key=lambda route: route[0].precedence)
        self._groups = [_once_each(group) for _, group in groupby(compiled, lambda route: route[0].precedence)]
        self.routes = [route for group in self._groups for route in group]
        self._index = WordIndex()
        self._hosts: list[PartPattern] = []
        self._host_index = WordIndex()
        for number, group in enumerate(self._groups):
            self._add(number, group[0][0])

    def match(self, url: str, encoding: str | None = None, *, ignore_exclusions: bool = False) -> list[Match[T]]:
        """Every target of the winning template, in the order given; empty if no template fits.

        If all of a template's targets exclude the URL, the next template has its turn.
        """
        address = parse_address(url)
        text = f"{address.host} {address.port} {address.path}"
        for name, values in address.query.items():
            text += f" {name} {' '.join(values)}"
        if address.view:
            text += f" {parse_view(address.view).path}"
        for number in self._index.candidates(text):
            matches = []
            for template, target in self._groups[number]:
                if (params := template.match_address(address, encoding)) is None:
                    break
                if ignore_exclusions or not (self.excluded and self.excludes(target, url)):
                    matches.append(Match(target, template, params))
            if matches:
                return matches
        return []

    def excludes(self, target: T, url: str) -> bool:
        return any(template.match(url) is not None for template in self.excluded.get(target, ()))

    def nearest(self, url: str) -> UrlTemplate | None:
        """The template that looks most like `url`; None only if there are no routes."""
        address = parse_address(url)
        templates = (template for template, _ in self.routes)
        return max(templates, key=lambda template: _likeness(template, address), default=None)

    def names_host(self, host: str) -> bool:
        """Whether a template names `host` or a parent domain of it, on any port."""
        host, _ = split_authority(f"[{host}]" if host.count(":") > 1 and "[" not in host else host)
        labels = host.split(".")
        return any(
            self._hosts[number].match(".".join(labels[start:])) is not None
            for number in self._host_index.candidates(host)
            for start in range(len(labels))
        )

    def _add(self, number: int, template: UrlTemplate) -> None:
        if not isinstance(template, PartsTemplate):
            self._index.add(number, [])
            return
        if template.reads_session_id:
            # The index is searched with a path that has none.
            self._index.add(number, [])
        elif template.has_ascii_query:
            names = [[name] for name, _ in template.query]
            view = [template.view.path.pieces] if template.view else []
            self._index.add(number, [*names, *view, *(pattern.pieces for pattern in template.patterns)])
        else:
            self._index.add(number, [template.path.pieces])
        if template.origin:
            self._host_index.add(len(self._hosts), [template.origin[0].pieces])
            self._hosts.append(template.origin[0])


def _once_each(routes: Iterable[tuple[UrlTemplate, T]]) -> list[tuple[UrlTemplate, T]]:
    """One route for each target. Of two spellings, the alphabetically first is kept, whatever their order."""
    kept: list[tuple[UrlTemplate, T]] = []
    for template, target in routes:
        earlier = next((index for index, (_, other) in enumerate(kept) if other == target), None)
        if earlier is None:
            kept.append((template, target))
        elif template.source < kept[earlier][0].source:
            kept[earlier] = (template, target)
    return kept


def _likeness(template: UrlTemplate, address: Address) -> float:
    if not isinstance(template, PartsTemplate):
        return _ratio(template.source, address.url)
    likeness = _ratio(
        " ".join([template.path.literal, *sorted(template.query_names)])
        + (template.view.path.literal if template.view else ""),
        " ".join([address.path, *sorted(address.query)]) + (address.view if template.view else ""),
    )
    if template.origin and template.origin[0].match(address.host) is None:
        return likeness * _ratio(template.origin[0].literal, address.host)
    return likeness


def _ratio(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:_COMPARED_LENGTH], other[:_COMPARED_LENGTH], autojunk=False).ratio()
