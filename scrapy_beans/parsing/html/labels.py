"""Labels and the values beside them: in a table's row, in a definition list, and in a line of text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum
from html import escape
from itertools import islice, takewhile

from selectolax.lexbor import LexborNode

from scrapy_beans.parsing.html.document import Document, Node
from scrapy_beans.parsing.html.tables import (
    CELLS,
    STARTS_WITH_NUMBER,
    Cell,
    Keys,
    Role,
    Row,
    Table,
    folded,
    indexed,
    is_footnote,
    key_of,
    plain_name,
    row_around,
    without_marks,
)
from scrapy_beans.parsing.html.text import BLOCKS, is_hidden

_COLONS = (":", "：")
_COLON = re.compile("[:：]")
# `<del>` and `<ins>` separate words, but stay on the line, as do pictures.
_ENDS_LINE = BLOCKS - {"del", "ins", "svg", "math", "script", "style", "template", "meta", "link", "noscript"}
_NO_LABELS = frozenset({"script", "style", "title", "textarea", "option", "button", "template", "caption"})
# As in `<b>Weight</b> limit: 9`.
_REST_OF_LABEL = re.compile(r"[^\d<:：]{1,40}[:：](?!//)")
# Before the second label in `Size: 2 | Weight: 85 g`.
_NEXT_PAIR = re.compile(r"[|·•](?=[^|·•:：\d]{1,40}[:：](?!//))")
_BETWEEN_PAIRS = " \t\n\r\f\xa0\u3000|·•,;，；/"
# How far a label's text may lie inside the element that holds it, and how many nodes that element may have.
_MAX_DEPTH, _MAX_NODES = 8, 100


class _Layout(IntEnum):
    """The surest comes first."""

    CELL = 0
    COLON = 1
    BARE = 2


class LabelSearch:
    """Finds the values of one label. A value is an element, or the HTML of a part of a line."""

    def __init__(self, document: Document, label: str, keys_of: Keys) -> None:
        self._document, self._key, self._keys_of = document, key_of(label), keys_of

    def values(self, scope: LexborNode) -> list[Node]:
        """Only those in the surest layout that has the label, so that prose never fills in for an empty cell.

        Hidden labels count only if none is shown, as when the facts are in a closed tab.
        """
        found: dict[tuple[bool, _Layout], list[Node]] = {}
        hidden = {scope.mem_id: False}
        seen: set[int] = set()
        for text, node, part in indexed(self._document, _texts, scope).get(self._key[0], ()):
            match = None
            if text.startswith(self._key + ":") and (part or len(text) > len(self._key) + 1):
                match = self._in_text(node, scope, part)
            elif part:
                continue
            elif self._key.startswith(key_of(without_marks(text))) or self._key.startswith(text.removesuffix(":")):
                label = self._label_around(node, scope)
                if label is None:
                    match = self._in_text(node, scope) if text == self._key + ":" else None
                elif label.mem_id not in seen:
                    seen.add(label.mem_id)
                    match = self._beside(label, scope)
            if match:
                found.setdefault((_is_in_hidden(node, hidden), match[0]), []).extend(match[1])
        return found[min(found)] if found else []

    def _label_around(self, text: LexborNode, scope: LexborNode) -> LexborNode | None:
        """The outermost element whose whole text is the label."""
        label = None
        for node in islice(_ancestors(text, scope), _MAX_DEPTH):
            if node.tag in ("tr", "dl") or not _is_small(node):
                break
            if self._key in self._keys_of(node):
                label = node
            elif label is not None:
                break
            if node.tag in (*CELLS, "dt", "dd"):
                break
        return label

    def _beside(self, label: LexborNode, scope: LexborNode) -> tuple[_Layout, list[Node]] | None:
        if label.tag in CELLS:
            cells = self._cells_beside(label)
            return None if cells is None else (_Layout.CELL, [cell.node for cell in cells])
        if label.tag == "dt":
            return _Layout.CELL, [*_definitions(label)]
        has_colon = self._ends_with_colon(label)
        if label.tag in _ENDS_LINE:
            value = self._other_half(label)
            return None if value is None else (_Layout.COLON if has_colon else _Layout.BARE, [value])
        has_colon = has_colon or _is_before_colon(label)
        if not _starts_pair(label, scope, has_colon) or (label.tag == "a" and not has_colon):
            return None
        line = self._line(label, None if has_colon else label)
        is_plain = _look(label) == ("span", "")
        if (not line or (is_plain and not has_colon)) and (value := self._other_half(label)) is not None:
            return _Layout.COLON if has_colon else _Layout.BARE, [value]
        if not has_colon and (_REST_OF_LABEL.match(line) or is_plain):
            return None
        return _Layout.COLON if has_colon else _Layout.BARE, [line] if line else []

    def _in_text(self, text: LexborNode, scope: LexborNode, part: int = 0) -> tuple[_Layout, list[Node]] | None:
        """As in `<li>Weight: 85 g</li>`. `part` counts the pairs before it in the same text."""
        if not part and not _starts_pair(text, scope, True):
            return None
        parts = indexed(self._document, _parts, text)
        rest = _COLON.split(parts[part], maxsplit=self._key.count(":") + 1)[-1]
        line = self._line(text, None, rest) if part == len(parts) - 1 else escape(rest.strip())
        return _Layout.COLON, [line] if line else []

    def _cells_beside(self, label: LexborNode) -> list[Cell] | None:
        """None if the cell is no label: it is a value, or heads a column of several values."""
        if (place := row_around(self._document, label)) is None:
            return None
        table, row = place
        if (cell := table.cells_by_node.get(label.mem_id)) is None:
            return None
        if _is_header(table, row) or _heads_numbers(table, row, cell):
            return None if (only := _only_row(table)) is None else only.under(cell)
        following = _following(table, row, cell)
        if following is None or (following.is_th and not cell.is_th):
            return None
        values = (_value_after(table, each, cell) for each in table.rows[cell.top : cell.bottom])
        return list(dict.fromkeys(filter(None, values)))

    def _line(self, label: LexborNode, like: LexborNode | None, start: str = "") -> str:
        """The HTML after a label, up to the line's end or the next label. That has a colon, or is written `like` it."""
        pieces = [escape(start)]
        has_value = bool(start.strip())
        node = label.next
        while node is not None and node.tag not in _ENDS_LINE:
            if (text := node.text_content) is not None:
                if not has_value:
                    text = text.lstrip().removeprefix(":").removeprefix("：")
                text, *more = _NEXT_PAIR.split(text, maxsplit=1)
                if has_value and folded(text[:500]).startswith(self._key + ":"):
                    break
                pieces.append(escape(text))
                if more:
                    break
                has_value = has_value or bool(text.strip())
            elif node.is_element_node:
                is_alike = like is not None and has_value and _look(node) == _look(like)
                if is_alike or self._is_label(node):
                    pieces[-1] = _without_separator(pieces[-1])
                    break
                if has_value or not is_footnote(node):
                    pieces.append(node.html or "")
                    has_value = True
            node = node.next
        return "".join(pieces).strip()

    def _is_label(self, node: LexborNode) -> bool:
        text = self._document.text(node)
        has_colon = text.endswith(_COLONS) or _is_before_colon(node)
        return bool(text) and ((has_colon and not text[-1].isdigit()) or key_of(text[:500]) == self._key)

    def _other_half(self, label: LexborNode) -> LexborNode | None:
        """The value in a box that holds only a label and a block, as in `<div><h4>Weight</h4><p>85 g</p></div>`."""
        if label.parent is None or label.tag in ("li", "dd", "h1", "a"):
            return None
        parts = list(islice(filter(_is_content, label.parent.iter(include_text=True)), 3))
        if len(parts) != 2 or parts[0].mem_id != label.mem_id or not parts[1].is_element_node:
            return None
        value = parts[1]
        is_another_pair = _look(value) == _look(label) and re.search(r"\D[:：](?!//)", self._document.text(value))
        return None if is_another_pair or label.parent.tag in ("body", "nav") else value

    def _ends_with_colon(self, node: LexborNode) -> bool:
        return without_marks(self._document.text(node)).rstrip().endswith(_COLONS)


def _without_separator(html: str) -> str:
    # The semicolon of an entity is no separator.
    kept = html.rstrip(_BETWEEN_PAIRS)
    return html[: len(kept) + 1] if kept.endswith(("&amp", "&lt", "&gt", "&quot", "&#x27")) else kept


def _texts(document: Document, scope: LexborNode) -> dict[str, list[tuple[str, LexborNode, int]]]:
    """Where a label may start, by first letter: the folded text, its node, and the number of the node's part."""
    texts: dict[str, list[tuple[str, LexborNode, int]]] = {}
    for node in scope.traverse(include_text=True):
        if (text := node.text_content) and not text.isspace():
            parent = node.parent
            if parent is None or parent.tag in _NO_LABELS:
                continue
            for number, part in enumerate(_parts(document, node)):
                text = folded(part.lstrip()[:500])
                for first in {text[:1], without_marks(text[:8])[:1]}:
                    texts.setdefault(first, []).append((text, node, number))
    return texts


def _parts(document: Document, text: LexborNode) -> list[str]:
    return _NEXT_PAIR.split(text.text_content or "")


def _ancestors(node: LexborNode, scope: LexborNode) -> Iterator[LexborNode]:
    while (parent := node.parent) is not None and parent.mem_id != scope.mem_id:
        yield (node := parent)


def _is_in_hidden(node: LexborNode | None, known: dict[int, bool]) -> bool:
    """Whether the markup hides the node or an element around it. `known` keeps the answers, by `mem_id`."""
    path = []
    while node is not None and node.mem_id not in known:
        path.append(node)
        node = node.parent
    answer = node is not None and known[node.mem_id]
    for each in reversed(path):
        known[each.mem_id] = answer = answer or is_hidden(each)
    return answer


def _is_small(node: LexborNode) -> bool:
    return next(islice(node.traverse(include_text=True), _MAX_NODES, None), None) is None


def _is_content(node: LexborNode) -> bool:
    return node.is_element_node or bool((node.text_content or "").strip())


def _look(node: LexborNode) -> tuple[str | None, str]:
    return node.tag, node.attrs.sget("class")


def _is_before_colon(node: LexborNode) -> bool:
    return node.next is not None and (node.next.text_content or "").lstrip().startswith(_COLONS)


def _starts_pair(node: LexborNode, scope: LexborNode, has_colon: bool) -> bool:
    """Whether a label can start here, and is not the last word of a longer one or a word in a sentence."""
    for each in islice((node, *takewhile(_is_inline, islice(_ancestors(node, scope), _MAX_DEPTH))), _MAX_DEPTH):
        before = each.prev
        for _ in range(_MAX_NODES):
            if before is None:
                break
            if before.tag in _ENDS_LINE:
                return True
            if text := (before.text() if before.is_element_node else before.text_content or "").strip():
                if not text[-1].isalnum() and (has_colon or text[-1] in _BETWEEN_PAIRS):
                    return True
                # An element of its own for each pair, or a label in the same form before it, shows where one ends.
                is_wrapped = each is not node and before.is_element_node
                return is_wrapped or _has_label_before(node, has_colon)
            before = before.prev
    return True


def _is_inline(node: LexborNode) -> bool:
    return node.tag not in _ENDS_LINE


def _has_label_before(label: LexborNode, has_colon: bool) -> bool:
    """Whether the line starts with another label in the same form, which has had its value."""
    if not label.is_element_node:
        return False
    node, has_value, earliest = label.prev, False, None
    for _ in range(_MAX_NODES):
        if node is None or node.tag in _ENDS_LINE:
            break
        if _is_content(node):
            earliest = node
            if has_value and has_colon and node.is_element_node and _look(node) == _look(label):
                return node.text().rstrip().endswith(_COLONS) or _is_before_colon(node)
            has_value = True
        node = node.prev
    return earliest is not None and earliest.is_element_node and not has_colon and _look(earliest) == _look(label)


def _definitions(term: LexborNode) -> list[LexborNode]:
    found, node = [], term.next
    while node is not None and node.tag != "dt":
        if node.tag == "dd":
            found.append(node)
        node = node.next
    return [each for each in found if not is_hidden(each)] or found


def _is_header(table: Table, row: Row) -> bool:
    """In a table of labels the first row is a pair like the others, unless its markup sets it apart."""
    if row.role is not Role.HEADER:
        return False
    if table.is_header_marked:
        return table.has_td or row.group == "thead"
    return table.has_bold_header


def _heads_numbers(table: Table, row: Row, cell: Cell) -> bool:
    """Whether a cell of a first row of words is where a pair has its value, and names the numbers below it."""
    if row.role is not Role.HEADER or cell.start % 2 == 0 or table.width < 3 or not table.has_header_of_words:
        return False
    return any(STARTS_WITH_NUMBER.match(table.text(below)) for below in table.data_rows[0].under(cell))


def _only_row(table: Table) -> Row | None:
    """The row of a table that has its labels above its values."""
    return table.data_rows[0] if len(table.data_rows) == 1 else None


def _following(table: Table, row: Row, cell: Cell) -> Cell | None:
    """The next cell, past one that only holds the label's colon."""
    after = row.between(cell.end, cell.end + 1)
    if after and table.text(after[0]) in _COLONS:
        after = row.between(after[0].end, after[0].end + 1)
    return after[0] if after else None


def _value_after(table: Table, row: Row, label: Cell) -> Cell | None:
    """None if the next cell is another label."""
    cell = _following(table, row, label)
    if cell is None or table.text(cell).endswith(_COLONS):
        return None
    return None if cell.is_th and not row.cells[-1].is_th else cell


# A label, and its values.
Pair = tuple[LexborNode, list[LexborNode]]


def pairs_in(document: Document, element: LexborNode) -> list[Pair] | None:
    """The pairs of a table, row or list, or of all those in an element. None if it has none of these."""
    if element.tag == "tr" and (place := row_around(document, element)):
        return list(_pairs_in_row(*place))
    if element.tag in ("thead", "tbody", "tfoot"):
        places = (row_around(document, row) for row in element.iter() if row.tag == "tr")
        return [pair for place in places if place for pair in _pairs_in_row(*place)]
    pairs: list[Pair] = []
    is_found = False
    # A table or list inside a value is a part of that value.
    pending = [element]
    while pending:
        node = pending.pop()
        is_found = is_found or node.tag in ("table", "dl", "dt")
        if node.tag == "table":
            pairs += _pairs_in_table(indexed(document, Table, node))
        elif node.tag == "dt":
            pairs.append((node, _definitions(node)))
        elif node.tag != "dd" or node is element:
            pending += reversed(list(node.iter()))
    return pairs if is_found else None


def without_hidden_repeats(document: Document, pairs: list[Pair]) -> list[Pair]:
    """Leave out a hidden pair whose label is also shown."""
    known: dict[int, bool] = {}
    hidden = {label.mem_id for label, _ in pairs if _is_in_hidden(label, known)}
    if not hidden:
        return pairs
    keys = [key_of(plain_name(document, label)) for label, _ in pairs]
    shown = {key for key, (label, _) in zip(keys, pairs, strict=True) if label.mem_id not in hidden}
    return [pair for key, pair in zip(keys, pairs, strict=True) if pair[0].mem_id not in hidden or key not in shown]


def _pairs_in_table(table: Table) -> Iterator[Pair]:
    only = _only_row(table)
    # With two columns, a header such as "Property | Value" over one pair is as likely.
    if only and only.header and _is_header(table, only.header.rows[-1]) and not only.cells[0].is_th:  # noqa: SIM102
        if table.width != 2 or STARTS_WITH_NUMBER.match(table.text(only.cells[0])):
            for heading in only.header.headings:
                if not heading.is_group:
                    yield heading.cell.node, [cell.node for cell in only.under(heading.cell)]
            return
    for row in table.rows:
        yield from _pairs_in_row(table, row)


def _pairs_in_row(table: Table, row: Row) -> Iterator[Pair]:
    if _is_header(table, row) or not row.own:
        return
    cells = [cell for cell in row.cells if table.text(cell) not in _COLONS]
    if len({cell.is_th for cell in cells}) == 2:
        starts = [at for at, cell in enumerate(cells[:-1]) if cell.is_th and not cells[at + 1].is_th]
        ends = [next(end for end in range(at + 1, len(cells) + 1) if _ends_pair(cells, end)) for at in starts]
    else:
        # A row of four or six cells holds several pairs, unless a number stands where a label would.
        is_several = len(cells) % 2 == 0 and not any(STARTS_WITH_NUMBER.match(table.text(c)) for c in cells[2::2])
        starts = list(range(0, len(cells) - 1, 2 if is_several else len(cells)))
        ends = [*starts[1:], len(cells)]
    for start, end in zip(starts, ends, strict=False):
        yield cells[start].node, [cell.node for cell in cells[start + 1 : end]]


def _ends_pair(cells: list[Cell], at: int) -> bool:
    return at == len(cells) or cells[at].is_th
