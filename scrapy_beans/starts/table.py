"""CSV and TSV: finding the header, and reading the rows below it."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from scrapy_beans.errors import DeclarationError
from scrapy_beans.starts.entry import READERS, option_name
from scrapy_beans.starts.text import is_blank_or_comment

_SEPARATOR_LINE = re.compile(r'"?sep=(.)', re.I)
_URL_COLUMN = re.compile(r"(?:start[ _]?)?urls?")
_MEANT_AS_OPTION = re.compile(
    r"(?:headers?|cookies?|form|json)[.:\[].*|body|payload|params|(?:form|post)[ _]?data|user[ _-]?agent|http[ _]method"
)


@dataclass(frozen=True)
class HeaderRow:
    line: int
    delimiter: str
    names: list[str]

    @property
    def extra(self) -> list[str]:
        return [name for name in self.names if name and name not in READERS]

    def check(self) -> None:
        for name in READERS:
            if self.names.count(name) > 1:
                raise DeclarationError(f"there are two {name} columns. Keep one.")
        long_options = [name for name in READERS if len(name) > 4]
        for name in self.extra:
            if _MEANT_AS_OPTION.fullmatch(name) or get_close_matches(name, long_options, cutoff=0.82):
                raise DeclarationError(
                    f"the column {name!r} looks like an option, but those are {', '.join(READERS)}. "
                    f"Use one of them, or name it '_{name}_note' to have it ignored."
                )


def find_header(lines: Iterable[str]) -> HeaderRow | None:
    """The last row with a url column above the first URL. An earlier one is a title."""
    delimiters, header = ",;\t|", None
    for number, line in enumerate(lines, 1):
        if declared := _SEPARATOR_LINE.match(line):
            delimiters = declared[1]
        elif header and "://" in line and not is_blank_or_comment(line):
            break
        elif not is_blank_or_comment(line) or re.match(r"# *[,;\t|]", line):
            if re.match(r'\s*"?\w+://', line):
                break
            header = _as_header(number, line, delimiters) or header
    return header


def table_entries(lines: Iterable[str], header: HeaderRow) -> Iterator[tuple[int, object]]:
    for number, cells in _rows(islice(enumerate(lines, 1), header.line, None), header):
        if isinstance(cells, DeclarationError):
            yield number, cells
        elif any(cells[len(header.names) :]):
            yield number, DeclarationError(f"too many cells. Put quotes round one that holds {header.delimiter!r}.")
        elif any(cells) and (any("://" in cell for cell in cells) or _names(cells) != header.names):
            yield number, {name: cell for name, cell in zip(header.names, cells, strict=False) if name in READERS}


def _as_header(number: int, line: str, delimiters: str) -> HeaderRow | None:
    for delimiter in delimiters:
        names = _names(_loose_cells(line[:10_000], delimiter))
        if "url" in names:
            # With one column, a comma or semicolon can only be part of the URL.
            return HeaderRow(number, delimiter if len(names) > 1 else "\t", names)
    return None


def _names(cells: list[str]) -> list[str]:
    names = [option_name(cell) for cell in cells]
    return names if "url" in names else ["url" if _URL_COLUMN.fullmatch(name) else name for name in names]


def _loose_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _rows(lines: Iterator[tuple[int, str]], header: HeaderRow) -> Iterator[tuple[int, list[str] | DeclarationError]]:
    """A cell may span lines. After an unclosed quote only its line is bad, and the next ones are read again."""
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        yield taken[0][1]
        while following := again.popleft() if again else next(lines, None):
            taken.append(following)
            yield following[1]

    while first := again.popleft() if again else next(lines, None):
        number, line = first
        taken[:] = [first]
        if is_blank_or_comment(line):
            if re.match(r"\s*#\d.*://", line):
                yield number, DeclarationError("a row or a comment? Put the cell in quotes, or a space after the #.")
            continue
        try:
            cells = next(csv.reader(feed(), delimiter=header.delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            cells = _padded_cells("".join(text for _, text in taken), header.delimiter)
            if not cells:
                again.extendleft(reversed(taken[1:]))
                yield number, DeclarationError(f"the row is not CSV ({error}). Check its quotes.")
                continue
        yield number, [cell.strip() for cell in cells]


def _padded_cells(row: str, delimiter: str) -> list[str]:
    """The cells of a row whose only fault is spaces after a closing quote. For any other fault, an empty list."""
    tight = re.sub(rf'"[ \xa0]+(?={re.escape(delimiter)}|$)', '"', row)
    try:
        next(csv.reader([tight], delimiter=delimiter, skipinitialspace=True, strict=True))
        return _loose_cells(row, delimiter)
    except csv.Error:
        return []
