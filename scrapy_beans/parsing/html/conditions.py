"""The parts of a selector that Lexbor cannot run, or runs slowly, each as a filter of elements."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.document import Document
from scrapy_beans.parsing.html.java_regex import compile_java

Condition: TypeAlias = Callable[[Document, list[LexborNode]], list[LexborNode]]
_Read: TypeAlias = Callable[[Document, LexborNode], str | None]

REGEX_SECONDS = 1.0
_SPACES = re.compile("[ \t\n\f\r\xa0]+")
_COMPARISONS = {"lt": operator.lt, "gt": operator.gt, "eq": operator.eq}
_TEXTS: dict[str, _Read] = {
    "": lambda document, node: "" if node.tag in ("script", "style") else document.searched_text(node, True),
    "own": lambda document, node: "" if node.tag in ("script", "style") else document.searched_text(node, False),
    "wholetext": lambda document, node: document.whole_text(node, True),
    "wholeowntext": lambda document, node: document.whole_text(node, False),
}
PSEUDO_CLASSES = {*_COMPARISONS, "containsdata", *(verb + text for verb in ("contains", "matches") for text in _TEXTS)}


def pseudo_class(name: str, argument: str) -> Condition:
    if name in _COMPARISONS:
        if not re.fullmatch(r"\s*[0-9]+\s*", argument):
            raise ValueError(f":{name}() takes a sibling index from 0 up")
        return _at_index(_COMPARISONS[name], int(argument))
    if not argument:
        raise ValueError(f":{name}() is empty")
    if name.startswith("matches"):
        return _matching(_TEXTS[name.removeprefix("matches")], argument)
    if len(argument.strip()) > 1 and (quoted := re.fullmatch(r"""\s*(["'])((?:\\.|(?!\1)[^\\])*)\1\s*""", argument)):
        argument = quoted[2]
    wanted = re.sub(r"\\(.)", r"\1", argument)
    if name == "containsdata":
        return where(lambda document, node: wanted.lower() in _data(node).lower())
    read = _TEXTS[name.removeprefix("contains")]
    if "whole" in name:
        return where(lambda document, node: wanted in (read(document, node) or ""))
    folded = _SPACES.sub(" ", wanted).lower()
    return where(lambda document, node: folded in (read(document, node) or "").lower())


def attribute_matching(name: str, pattern: str) -> Condition:
    return _matching(lambda document, node: document.attribute(node, name), pattern)


def where(test: Callable[[Document, LexborNode], bool]) -> Condition:
    return lambda document, nodes: [node for node in nodes if test(document, node)]


def _data(element: LexborNode) -> str:
    return "".join(
        node.text() if node.tag in ("script", "style") else node.comment_content or ""
        for node in element.traverse(include_text=True)
    )


def _matching(read: _Read, pattern: str) -> Condition:
    search = compile_java(pattern).search

    def test(document: Document, node: LexborNode) -> bool:
        # Without this memory, each row of the page would wait out the limit again.
        if pattern not in document.slow_patterns:
            text = read(document, node)
            try:
                return text is not None and search(text, timeout=REGEX_SECONDS) is not None
            except TimeoutError:
                document.slow_patterns.add(pattern)
        raise ReadError(
            f"the selector's regex {pattern!r} ran for more than {REGEX_SECONDS:g} s",
            "Simplify it: a repeat inside a repeat is the usual cause.",
        )

    return where(test)


def _at_index(compare: Callable[[int, int], bool], wanted: int) -> Condition:
    """Not `:nth-child`, for which Lexbor counts the siblings again at every element."""

    def select(document: Document, nodes: list[LexborNode]) -> list[LexborNode]:
        indexes = document.sibling_indexes
        for node in nodes:
            if node.mem_id not in indexes and (parent := node.parent) is not None:
                siblings = (sibling.mem_id for sibling in parent.iter() if sibling.is_element_node)
                indexes.update((key, index) for index, key in enumerate(siblings))
        return [node for node in nodes if compare(indexes.get(node.mem_id, 0), wanted)]

    return select


NTH = (":nth-child", ":nth-last-child", ":nth-of-type", ":nth-last-of-type")
# In a shorter list, Lexbor's walks cost less than marks do.
_LONG_LIST = 400
_SERIES = re.compile(r"(?:([-+]?)([0-9]*)(n))?([-+]?[0-9]+)?")


def in_long_list(document: Document, tags: set[str]) -> bool:
    """Whether an element with one of these tags comes late in a long list. `*` is any tag."""
    for tag in tags:
        if tag not in document.is_crowded:
            last = ":last-child" if tag == "*" else f"{tag}:last-of-type"
            document.is_crowded[tag] = document.root.css_first(f"{last}:nth-child(n+{_LONG_LIST})") is not None
        if document.is_crowded[tag]:
            return True
    return False


def beyond(*, backwards: bool) -> Condition:
    """The siblings that follow, or precede, any of the elements."""

    def select(document: Document, nodes: list[LexborNode]) -> list[LexborNode]:
        keys = {node.mem_id for node in nodes}
        found = []
        for siblings in _lists(nodes):
            ordered = siblings[::-1] if backwards else siblings
            found += ordered[next(index for index, node in enumerate(ordered) if node.mem_id in keys) + 1 :]
        return found

    return select


def at_position(name: str, series: str, *, among_themselves: bool) -> Condition:
    """`among_themselves` counts only the elements given, as `:nth-child(2 of p)` does."""
    step, start = _step_and_start(series)

    def select(document: Document, nodes: list[LexborNode]) -> list[LexborNode]:
        keys = {node.mem_id for node in nodes}
        found = []
        for siblings in _lists(nodes):
            counts: dict[str | None, int] = {}
            for node in reversed(siblings) if "last" in name else siblings:
                if (is_given := node.mem_id in keys) or not among_themselves:
                    kind = node.tag if name.endswith("type") else None
                    counts[kind] = counts.get(kind, 0) + 1
                    distance = counts[kind] - start
                    if is_given and (distance % step == 0 and distance // step >= 0 if step else distance == 0):
                        found.append(node)
        return found

    return select


def _step_and_start(series: str) -> tuple[int, int]:
    series = re.sub(r"\s|/\*.*?\*/", "", series.lower(), flags=re.S)
    found = _SERIES.fullmatch({"odd": "2n+1", "even": "2n"}.get(series, series))
    if found is None:
        raise ValueError(f"{series!r} is not of the form 2n+1")
    return int(found[1] + (found[2] or "1")) if found[3] else 0, int(found[4] or 0)


def _lists(nodes: list[LexborNode]) -> Iterator[list[LexborNode]]:
    parents = {parent.mem_id: parent for node in nodes if (parent := node.parent) is not None}
    return ([child for child in parent.iter() if child.is_element_node] for parent in parents.values())
