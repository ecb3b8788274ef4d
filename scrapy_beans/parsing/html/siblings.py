"""`~` and the `:nth-` family in one pass over each list of siblings, where Lexbor walks it again for every element."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from scrapy_beans.parsing.html.conditions import Condition
from scrapy_beans.parsing.html.document import Document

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
