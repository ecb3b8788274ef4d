"""A table as its reader sees it: a grid with merged cells, a header over each column, and rows that hold no data."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import groupby, islice, takewhile
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, proxy

from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.document import Document
from scrapy_beans.parsing.html.text import BLOCKS, Edge, collapse, is_hidden

CELLS = ("td", "th")
_GROUPS = ("thead", "tbody", "tfoot")
_SPAN = re.compile(r"\s*\+?0*([0-9]{1,9})")
# The limits of the HTML standard.
_MAX_COLSPAN, _MAX_ROWSPAN = 1000, 65534
# A merged cell is listed in each row that it covers. Past this many entries, and as many more for each cell and row
# that is written, the grid would grow much faster than the page.
_FREE_ENTRIES, _ENTRIES_PER_ELEMENT = 100_000, 50
_MAX_LEVELS = 16
# A toolbar or a pager may stand above the header.
_ROWS_ABOVE_HEADER = 2
# How deep a table may be wrapped beside the table that holds its header.
_WRAPPERS = 5
STARTS_WITH_NUMBER = re.compile(r"\W*\d")
_NEGATED = re.compile(r"not\((?:[^()]|\([^()]*\))*\)")
_NAMES_FOOTER = re.compile(r"(?i)\btfoot\b|sortbottom|\btr[.#][\w-]*total")
_IGNORED = re.compile("[\\s\xad\u200b-\u200f\u2060\ufeff]+")
# Sort arrows, the private characters of icon fonts, and footnote marks.
_MARKS = re.compile("[↑↓↕⇅⇵⇧⇩⬆⬇⬍▲△▴▵▼▽▾▿⏶⏷\ufe0e\ufe0f\ue000-\uf8ff*†‡]|\\[\\d+\\]")
_CONTROLS = ("select", "textarea", "svg")

_Index = TypeVar("_Index")


def key_of(text: str) -> str:
    """What is compared of a header or label: its text without case, spacing or a final colon."""
    return folded(text).removesuffix(":")


def folded(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text)).casefold().replace("’", "'")


def without_marks(text: str) -> str:
    return _MARKS.sub("", text)


def plain_name(document: Document, element: LexborNode) -> str:
    """A header's or label's text without what is hidden, sort arrows, footnote marks and a final colon."""
    pieces: list[str] = []
    skipped = 0
    for event in document.walk(element):
        if isinstance(event, str):
            if not skipped:
                pieces.append(event)
            continue
        edge, node, tag = event
        if edge is Edge.START and (skipped or tag in _CONTROLS or is_footnote(node)):
            skipped += 1
        elif edge is Edge.END and skipped:
            skipped -= 1
        elif tag in BLOCKS:
            pieces.append(" ")
    text = collapse("".join(pieces))
    return (collapse(without_marks(text)) or text).rstrip(":： ")


def is_footnote(node: LexborNode) -> bool:
    """A raised link or bracket, as against the power in km²."""
    if node.tag != "sup":
        return False
    first, parent = node.first_child, node.parent
    if first is None or parent is None:
        return False
    is_whole_link = parent.tag == "a" and node.prev is None
    return is_whole_link or first.tag == "a" or (first.text_content or "").lstrip().startswith(("[", "("))


def names_footer(selector: str | None) -> bool:
    """Totals would pass for one more item, so they are read only by a selector that asks for them."""
    return _NAMES_FOOTER.search(_NEGATED.sub("", selector or "")) is not None


def elements_in(node: LexborNode, tags: Sequence[str]) -> list[LexborNode]:
    return [child for child in node.iter() if child.tag in tags]


@dataclass(slots=True, eq=False)
class Cell:
    """A cell over the columns from `start` up to `end`, in the rows from `top` up to `bottom`."""

    node: LexborNode
    is_th: bool
    start: int
    end: int
    top: int
    bottom: int


class Role(Enum):
    DATA = auto()
    HEADER = auto()
    # A row above the header, a title or note across all the columns, or a spacer.
    DIVIDER = auto()
    FOOTER = auto()


@dataclass(slots=True, eq=False)
class Row:
    """`own` are the cells that are written in the row, and `cells` also has those that reach down into it."""

    node: LexborNode
    group: str
    own: list[Cell]
    cells: list[Cell]
    # Hidden cells that take no place in the grid. Each starts and ends where the next shown cell starts.
    hidden: list[Cell]
    role: Role = Role.DATA
    header: TableHeader | None = None
    # Whether it is taken for a new header though it has only some of the old one's texts.
    is_partial_repeat: bool = False

    def under(self, heading: Cell) -> list[Cell]:
        """The cells in a heading's columns."""
        if heading.start == heading.end:
            return [cell for cell in self.hidden if cell.start == heading.start][:1]
        return self.between(heading.start, heading.end)

    def between(self, start: int, end: int) -> list[Cell]:
        cells = self.cells
        first = last = bisect_right(cells, start, key=_END)
        while last < len(cells) and cells[last].start < end:
            last += 1
        return cells[first:last]


_START, _END = attrgetter("start"), attrgetter("end")


@dataclass(slots=True, eq=False)
class Heading:
    """A cell of a header that has text. `above` is the nearest such cell over it."""

    cell: Cell
    name: str
    above: Heading | None
    # Whether it is over every column, or else over narrower headings that share out its columns.
    is_title: bool
    is_group: bool = False

    def levels(self) -> list[Heading]:
        """This heading and those over it, from the top down."""
        levels = [self]
        while (above := levels[-1].above) is not None and len(levels) < _MAX_LEVELS:
            levels.append(above)
        return levels[::-1]

    def __str__(self) -> str:
        return " > ".join(each.name for each in self.levels() if each is self or not each.is_title)


# Gives the keys that an element's text answers to: first its whole text, then the looser forms.
Keys = Callable[[LexborNode], tuple[str, ...]]


class TableHeader:
    """The header rows that stand over a run of rows."""

    def __init__(self, document: Document, rows: list[Row]) -> None:
        self._document, self.rows = document, rows
        # What each field has found here, which is the same for every row.
        self.found: dict[object, Heading | ReadError] = {}

    @cached_property
    def headings(self) -> list[Heading]:
        headings = []
        # The lowest heading in the columns of each cell, which for an empty cell is one above it.
        lowest: dict[Cell, Heading | None] = {}
        width = max(row.cells[-1].end for row in self.rows)
        for before, row in zip([None, *self.rows], self.rows, strict=False):
            for cell in row.own + _first_at_each_place(row.hidden):
                over = before.between(cell.start, cell.start + 1) if before and cell.end > cell.start else []
                heading = above = lowest.get(over[0]) if over else None
                if name := plain_name(self._document, cell.node) or described(cell.node):
                    heading = Heading(cell, name, above, cell.end - cell.start == width > 1)
                    headings.append(heading)
                    if above and cell.end - cell.start < above.cell.end - above.cell.start:
                        above.is_group = True
                lowest[cell] = heading
        return headings

    def matches(self, wanted: Sequence[str], keys_of: Keys) -> list[Heading]:
        """The headings with the last of these keys, under headings with the others."""
        keys = {each: (*keys_of(each.cell.node), key_of(each.name)) for each in self.headings}
        for depth in (1, None):
            found = [each for each in self.headings if _fits(each, wanted, keys, depth)]
            # A filter box or a unit under a heading may repeat its text.
            found = list({(each.cell.start, each.cell.end): each for each in found}.values())
            if len(found) > 1:
                # A heading that has nothing more above it has no longer name to tell it from the others.
                found = [each for each in found if _depth(each) <= len(wanted)] or found
                found = [each for each in found if not each.is_title] or found
            if found:
                return found
        return []

    @cached_property
    def listing(self) -> str:
        lowest = sorted((each for each in self.headings if not each.is_group), key=lambda each: each.cell.start)
        names = [str(each)[:80] for each in lowest[:41]]
        return ", ".join(f'"{name}"' for name in names[:40]) + " and more" * (len(names) > 40)


def _first_at_each_place(hidden: list[Cell]) -> list[Cell]:
    """Only the first hidden cell at each place can be told from the others."""
    return [next(cells) for _, cells in groupby(hidden, _START)]


def _depth(heading: Heading) -> int:
    return sum(not each.is_title for each in heading.levels())


def _fits(heading: Heading, wanted: Sequence[str], keys: dict[Heading, tuple[str, ...]], depth: int | None) -> bool:
    if wanted[-1] not in keys[heading][:depth]:
        return False
    above = iter(heading.levels()[:-1])
    return all(any(key in keys[each][:depth] for each in above) for key in wanted[:-1])


def described(cell: LexborNode) -> str:
    """What stands for the text of a cell that shows only an icon."""
    for node in cell.css("[aria-label], [alt], [title]"):
        for name in ("aria-label", "alt", "title"):
            if text := collapse(node.attrs.sget(name)):
                return text
    return ""


@dataclass
class _Group:
    tag: str
    rows: list[tuple[LexborNode, list[LexborNode]]] = field(default_factory=list)


class Table:
    """`node` is a `table`, or whatever holds the rows in a fragment that has none."""

    def __init__(self, document: Document, node: LexborNode) -> None:
        self._document, self.node = document, node
        groups = _groups(node)
        self.rows = _laid_out(groups, set())
        cells = (cell.node for row in self.rows for cell in row.own)
        if hidden := {cell.mem_id for cell in cells if _may_hide(cell.attributes) and is_hidden(cell)}:
            # A hidden column keeps its place, and can be read. Cells hidden in only some rows take none.
            shown = _laid_out(groups, hidden)
            if _uneven(shown) < _uneven(self.rows):
                self.rows = shown
        self.by_node = {row.node.mem_id: row for row in self.rows}
        self.width = max((row.cells[-1].end for row in self.rows if row.cells), default=0)
        self.has_td = any(not cell.is_th for row in self.rows for cell in row.own)
        # Whether the markup says which row is the header. If not, the first row is taken for it.
        self.is_header_marked = True
        self.header: TableHeader | None = None
        self._assign_roles()
        self._mark_footer(has_empty_body=any(group.tag == "tbody" and not group.rows for group in groups))

    @cached_property
    def data_rows(self) -> list[Row]:
        return [row for row in self.rows if row.role is Role.DATA]

    @cached_property
    def cells_by_node(self) -> dict[int, Cell]:
        return {cell.node.mem_id: cell for row in self.rows for cell in row.own}

    @cached_property
    def has_header_of_words(self) -> bool:
        """Whether rows of data follow a first row that has only `td`, and no number."""
        if self.header is None or self.is_header_marked or not self.data_rows:
            return False
        return not any(self._has_number(row) or any(cell.is_th for cell in row.own) for row in self.header.rows)

    @cached_property
    def has_bold_header(self) -> bool:
        """Whether that row is in bold, and the next does not start so."""
        if self.header is None or not self.has_header_of_words or self._is_bold(self.data_rows[0].cells[0]):
            return False
        return all(map(self._is_bold, self.header.rows[-1].own))

    def text(self, cell: Cell) -> str:
        return self._document.text(cell.node, True, True)

    def _is_bold(self, cell: Cell) -> bool:
        bold = cell.node.css_first("b, strong")
        return cell.is_th or (bold is not None and key_of(bold.text()) == key_of(self.text(cell)))

    def _assign_roles(self) -> None:
        for row in self.rows:
            if self._is_divider(row):
                row.role = Role.DIVIDER
        rows = [row for row in self.rows if row.cells]
        if not (top := self._header_rows(rows)):
            return
        if not self.is_header_marked and (header := self._detached_header()) is not None:
            self.header, self.is_header_marked = header, True
            for row in rows:
                row.header = header
                if self._is_short_row(row, header):
                    row.role = Role.DATA
            return
        for row in rows[: rows.index(top[0])]:
            if row.group != "tfoot" and top[0].group != "thead":
                row.role = Role.DIVIDER
        for row in top:
            row.role = Role.HEADER
        self.header = header = TableHeader(self._document, top)
        repeats = {self._keys(row) for row in top if row.own} | {tuple(map(self._key, top[-1].cells))}
        # The first cell nearly always tells a row of data from a repeat of the header.
        firsts = {keys[0] for keys in repeats}
        names = {key for keys in repeats for key in keys if key}
        before, has_body = top[0], any(row.group == "tbody" for row in rows)
        for row in rows:
            is_below = row.own and row.own[0].top > top[-1].cells[0].top and not (has_body and row.group == "thead")
            if is_below and self._is_short_row(row, header):
                row.role = Role.DATA
            if row.role is Role.DATA:
                follows_header = before is header.rows[-1] and header is not self.header
                is_later_head = row.group == "thead" and (before.group != "thead" or follows_header)
                is_all_th = is_later_head or (self.has_td and self._is_all_th(row))
                if (is_all_th or self.width > 1) and self._key(row.own[0]) in firsts and self._keys(row) in repeats:
                    row.role = Role.HEADER
                    if follows_header:
                        header.rows.append(row)
                    else:
                        header = self.header
                elif is_all_th and follows_header and (is_later_head or self._is_next_level(row, before)):
                    row.role = Role.HEADER
                    header.rows.append(row)
                elif is_all_th and row.group != "tfoot" and len(row.own) == len(row.cells) > 1:
                    is_sure = is_later_head or _heads_columns(row) or names.issuperset(self._keys(row))
                    if is_sure or self._repeats_a_name(row, header):
                        row.role, row.is_partial_repeat = Role.HEADER, not is_sure
                        header = TableHeader(self._document, [row])
            row.header, before = header, row

    def _mark_footer(self, has_empty_body: bool) -> None:
        """A `tfoot` that is written before the data and never closed holds all of it, and so says nothing."""
        below = list(takewhile(lambda row: row.role is not Role.HEADER, reversed(self.rows)))
        is_unclosed = len(below) > 1 and not has_empty_body and all(row.group == "tfoot" for row in below)
        is_unclosed = is_unclosed and all(row.group == "tfoot" for row in self.rows if row.role is Role.DATA)
        for row in self.rows:
            is_marked = (row.group == "tfoot" and not is_unclosed) or "sortbottom" in row.node.attrs.sget(
                "class"
            ).split()
            if row.role is Role.DATA and is_marked:
                row.role = Role.FOOTER

    def _detached_header(self) -> TableHeader | None:
        """A grid that scrolls under its header has that in a table of its own, just before it."""
        node: LexborNode | None = self.node
        for _ in range(_WRAPPERS):
            if node is None:
                break
            before = node.prev
            while before is not None and not before.is_element_node:
                before = before.prev
            if before is not None:
                element = before.css_first("table")
                if element is None or element.css_first("td") or not element.css_first("th"):
                    break
                table = Table(self._document, element)
                return table.header if table.width == self.width and not table.data_rows else None
            node = node.parent
        return None

    def _header_rows(self, rows: list[Row]) -> list[Row]:
        # A `thead` that is never closed holds the whole table, and so says nothing.
        head = [row for row in rows if row.group == "thead"]
        has_body = any(row.group == "tbody" for row in rows)
        if head and rows[0].group == "tbody" and rows[0].role is Role.DATA and self._is_all_th(rows[0]):
            head = []  # It heads only a later part of the table.
        if head and (has_body or all(cell.is_th for row in head for cell in row.own)):
            runs = (list(run) for group, run in groupby(rows, attrgetter("group")) if group == "thead")
            head = next(runs)
            if any(row.role is Role.DATA for row in head):
                return [row for row in head if row.role is Role.DATA or row is head[0]]
        rows = [row for row in rows if row.group != "tfoot"]
        starts = list(islice((at for at, row in enumerate(rows) if row.role is Role.DATA), _ROWS_ABOVE_HEADER + 1))
        if not starts:
            return []
        marked = (
            at
            for at in starts
            if self._is_all_th(rows[at], is_first=True)
            and (at == starts[0] or (at + 1 < len(rows) and not self._has_number(rows[at])))
        )
        start = next(marked, None)
        if start is None:
            start, self.is_header_marked = starts[0], False
        end = start + 1
        while end < len(rows) and self._is_next_level(rows[end], rows[end - 1]):
            end += 1
        has_title = start > 0 and rows[start - 1].role is Role.DIVIDER and any(c.is_th for c in rows[start - 1].own)
        return rows[start - has_title : end]

    def _is_next_level(self, row: Row, before: Row) -> bool:
        if row.role is Role.DIVIDER:
            return False
        if self.is_header_marked and self.has_td:
            is_reached = len(row.own) < len(row.cells)
            if not self._is_all_th(row):
                return is_reached and not self._has_number(row)
            # Bold type alone does not tell a level from the first row of data.
            if is_reached or len(row.cells) > len(before.cells) or _heads_columns(row):
                return True
            return not any(plain_name(self._document, cell.node) for cell in row.own)
        # The tags say nothing here, so only merged cells can show that there is another level.
        if len(row.own) < len(row.cells):
            return True
        is_split = len(row.cells) > len(before.cells)
        return is_split and (self.is_header_marked or not (self.text(before.cells[0]) or self._has_number(row)))

    def _repeats_a_name(self, row: Row, header: TableHeader) -> bool:
        """Whether a cell has the text of the heading over it."""
        over = header.rows[-1]
        return any(self._key(cell) == self._key(each) != "" for cell in row.own for each in over.under(cell)[:1])

    def _is_short_row(self, row: Row, header: TableHeader) -> bool:
        """Whether a lone cell may be a value, as against a title or a note across all the columns."""
        if row.role is not Role.DIVIDER or len(row.own) != 1 or self._is_blank(cell := row.own[0]):
            return False
        over = header.rows[-1].cells
        is_title = cell.node.attrs.sget("scope").lower() in ("col", "colgroup", "rowgroup")
        return not is_title and (cell.end < over[-1].end or cell.end <= over[0].end)

    def _is_divider(self, row: Row) -> bool:
        own = row.own
        if not own:
            return True
        if len(row.cells) > len(own):
            return False
        if len(own) == 1 and (own[0].end > 1 or (own[0].is_th and self.width > 1)):
            return True
        return all(self._is_blank(cell) for cell in own)

    def _is_blank(self, cell: Cell) -> bool:
        return not self.text(cell) and all(child.tag in ("br", "hr") for child in cell.node.iter())

    def _is_all_th(self, row: Row, is_first: bool = False) -> bool:
        """Empty `td` are allowed as a corner, and in the first row also over a column of buttons."""
        ths = 0
        for cell in row.own:
            if cell.is_th:
                if cell.node.attrs.sget("scope").lower() == "row":
                    return False
                ths += 1
            elif (ths == 1 or (ths and not is_first)) or self.text(cell):
                return False
        return ths > 0

    def _has_number(self, row: Row) -> bool:
        return any(STARTS_WITH_NUMBER.match(self.text(cell)) for cell in row.own)

    def _key(self, cell: Cell) -> str:
        """Case counts here, so that a row of data is less easily taken for a repeat of the header."""
        return without_marks(self.text(cell)).strip()

    def _keys(self, row: Row) -> tuple[str, ...]:
        return tuple(map(self._key, row.own))


def _heads_columns(row: Row) -> bool:
    return any(cell.node.attrs.sget("scope").lower() in ("col", "colgroup") for cell in row.own)


def _groups(table: LexborNode) -> list[_Group]:
    groups: list[_Group] = []
    loose = None
    for child in table.iter():
        if child.tag in _GROUPS:
            loose = None
            groups.append(_Group(child.tag, [(row, elements_in(row, CELLS)) for row in elements_in(child, ("tr",))]))
        elif child.tag == "tr":
            if loose is None:
                groups.append(loose := _Group("tbody"))
            loose.rows.append((child, elements_in(child, CELLS)))
    return groups


def _laid_out(groups: list[_Group], hidden: set[int]) -> list[Row]:
    """Give each cell its place as a browser does. A span is kept as its two ends, so its size costs nothing."""
    rows: list[Row] = []
    allowed = _FREE_ENTRIES + _ENTRIES_PER_ELEMENT * sum(len(cells) + 1 for each in groups for _, cells in each.rows)
    for group in groups:
        end = len(rows) + len(group.rows)
        reaching: list[Cell] = []
        for node, elements in group.rows:
            index, column, passed = len(rows), 0, 0
            row = Row(node, group.tag, [], [], [])
            for element in elements:
                while passed < len(reaching) and reaching[passed].start <= column:
                    column = max(column, reaching[passed].end)
                    passed += 1
                if hidden and element.mem_id in hidden:
                    row.hidden.append(Cell(element, element.tag == "th", column, column, index, index + 1))
                    continue
                right, bottom = column + 1, index + 1
                if attributes := element.attributes:
                    right = column + (_span(attributes.get("colspan"), _MAX_COLSPAN) or 1)
                    bottom = min(index + (_span(attributes.get("rowspan"), _MAX_ROWSPAN) or end), end)
                row.own.append(Cell(element, element.tag == "th", column, right, index, bottom))
                column = right
            row.cells = sorted(reaching + row.own, key=_START) if reaching else row.own
            reaching = [cell for cell in row.cells if cell.bottom > index + 1]
            if (allowed := allowed - len(reaching)) < 0:
                fault = f"the table's merged cells cover over {_ENTRIES_PER_ELEMENT} places for each of its cells"
                raise ReadError(fault, "Read its cells by their position, with Text.")
            rows.append(row)
    return rows


def _may_hide(attributes: Mapping[str, object]) -> bool:
    return "style" in attributes or "hidden" in attributes


def _span(text: str | None, most: int) -> int:
    found = _SPAN.match(text) if text else None
    return min(int(found[1]), most) if found else 1


def _uneven(rows: list[Row]) -> int:
    """How many rows differ in width from the first that has several cells."""
    widths = [row.cells[-1].end for row in rows if len(row.cells) > 1]
    return len(widths) - Counter(widths)[widths[0]] if widths else 0


_INDEXES: WeakKeyDictionary[Document, dict[object, Any]] = WeakKeyDictionary()


def indexed(document: Document, make: Callable[[Document, LexborNode], _Index], node: LexborNode) -> _Index:
    """`make(document, node)`, which runs once for each element of a page, and is kept as long as the page is."""
    indexes = _INDEXES.get(document) or _INDEXES.setdefault(document, {})
    key = (make, node.mem_id)
    if key not in indexes:
        try:
            indexes[key] = make(proxy(document), node)
        except ReadError as error:
            indexes[key] = ReadError(error.fault, error.advice)
    index: _Index = indexes[key]
    if isinstance(index, ReadError):
        raise ReadError(index.fault, index.advice)
    return index


def row_around(document: Document, node: LexborNode | None) -> tuple[Table, Row] | None:
    """The row that an element is, or is inside."""
    while node is not None and node.tag != "tr":
        node = node.parent
    if node is None or (holder := node.parent) is None:
        return None
    table = indexed(document, Table, (holder.parent or holder) if holder.tag in _GROUPS else holder)
    return table, table.by_node[node.mem_id]


def rows_around(document: Document, table: Table) -> Iterator[Row]:
    """The rows of other tables that this table is inside, from the nearest outwards."""
    for _ in range(_MAX_LEVELS):
        if (place := row_around(document, table.node.parent)) is None:
            return
        table, row = place
        yield row
