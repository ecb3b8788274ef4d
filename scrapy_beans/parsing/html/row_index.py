"""The first match below every row, from one search of the page.

Lexbor parses a selector again for each search, which costs ten times as much as searching a row.
"""

from selectolax.lexbor import LexborNode


class RowIndex:
    """`head` is the leftmost part of `css`, if that is a chain of descendants and children."""

    __slots__ = ("_heads", "_is_clear", "firsts")

    def __init__(self, root: LexborNode, css: str, head: str | None) -> None:
        self.firsts: dict[int, LexborNode] = {}
        for match in root.css(css):
            ancestor = match.parent
            while ancestor is not None and (key := ancestor.mem_id) not in self.firsts:
                self.firsts[key] = match
                ancestor = ancestor.parent
        self._heads = {node.mem_id for node in root.css(head)} if head else set()
        self._is_clear: dict[int, bool] = {}

    def covers(self, row: LexborNode) -> bool:
        """Whether `firsts` is right for this row: the chain cannot have started at the row or above it."""
        heads = self._heads
        if not heads:
            return True
        parent = row.parent
        if parent is None or row.mem_id in heads:
            return False
        is_clear = self._is_clear.get(parent.mem_id)
        if is_clear is None:
            ancestor: LexborNode | None = parent
            while ancestor is not None and ancestor.mem_id not in heads:
                ancestor = ancestor.parent
            is_clear = self._is_clear[parent.mem_id] = ancestor is None
        return is_clear
