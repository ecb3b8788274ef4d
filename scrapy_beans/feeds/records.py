"""Where the whole records of a JSON Lines or CSV file end."""

import codecs
import csv
import io
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import IO, Any, NamedTuple

LONGEST_RECORD = 64 * 2**20
_BLOCK = 2**16


class RecordShape(Enum):
    WHOLE = auto()
    TORN = auto()
    DOUBTFUL = auto()
    """A CSV row with all its cells: the last of them may be whole or cut short."""


class Tail(NamedTuple):
    """What follows the last record that has its line end."""

    start: int
    shape: RecordShape
    line_end: bytes


@dataclass(frozen=True)
class RecordLayout:
    encoding: str
    dialect: Any = None
    """None for JSON Lines."""
    header: bool = True

    def tail(self, file: IO[bytes], known: int, size: int) -> Tail | None:
        """`known` is an offset at which a record starts. Raises `ValueError` for a file that is not made of records."""
        codec = self._codec(file)
        if self.dialect is None:
            return _json_tail(file, codec, size)
        limit = csv.field_size_limit(LONGEST_RECORD)
        try:
            return self._csv_tail(file, codec, known)
        except csv.Error as error:
            raise ValueError(str(error)) from error
        finally:
            csv.field_size_limit(limit)

    def _codec(self, file: IO[bytes]) -> str:
        """The form of the encoding that writes no BOM."""
        name = codecs.lookup(self.encoding).name.removesuffix("-sig")
        if name not in ("utf-16", "utf-32"):
            return name
        file.seek(0)
        return f"{name}-be" if file.read(4).startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"

    def _csv_tail(self, file: IO[bytes], codec: str, known: int) -> Tail | None:
        rows = _rows(file, codec, known, self.dialect)
        first = next(rows, None)
        if first is None:
            return None
        last = (deque(rows, maxlen=1) or [first])[0]
        if last.closed and last.line.endswith(("\n", self.dialect.lineterminator)):
            return None
        if last.closed and last.line.endswith("\r"):
            return Tail(last.start, RecordShape.WHOLE, "\n".encode(codec))
        file.seek(last.start)
        lone_header = self.header and last.start == 0
        torn = not last.closed or lone_header or last.cells < first.cells or _ends_mid_character(file, codec)
        return Tail(
            last.start, RecordShape.TORN if torn else RecordShape.DOUBTFUL, self.dialect.lineterminator.encode(codec)
        )


class _Row(NamedTuple):
    start: int
    cells: int
    line: str
    closed: bool


def _rows(file: IO[bytes], codec: str, start: int, dialect: Any) -> Iterator[_Row]:
    # Either handler keeps the length of what it cannot decode.
    errors = "replace" if len("\n".encode(codec)) > 1 else "surrogateescape"
    end, line, exhausted = start, "", False

    def lines(text: IO[str]) -> Iterator[str]:
        nonlocal end, line, exhausted
        while read := text.readline(LONGEST_RECORD):
            line = read if end else read.removeprefix("\ufeff")
            end += len(read.encode(codec, errors))
            yield line
        exhausted = True

    file.seek(start)
    text = io.TextIOWrapper(file, codec, errors, newline="")
    try:
        for cells in csv.reader(lines(text), dialect, strict=False):
            # The reader asks for a line past the last only from inside a quoted cell.
            yield _Row(start, len(cells), line, not exhausted)
            start = end
    finally:
        text.detach()


def _ends_mid_character(file: IO[bytes], codec: str) -> bool:
    decoder = codecs.getincrementaldecoder(codec)("replace")
    while block := file.read(_BLOCK):
        decoder.decode(block)
    return bool(decoder.getstate()[0])


def _json_tail(file: IO[bytes], codec: str, size: int) -> Tail | None:
    newline = "\n".encode(codec)
    start = _last_line_start(file, newline, size)
    if start == size:
        return None
    file.seek(start)
    try:
        json.loads(file.read().decode(codec).removeprefix("\ufeff"))
    except ValueError:
        return Tail(start, RecordShape.TORN, newline)
    return Tail(start, RecordShape.WHOLE, newline)


def _last_line_start(file: IO[bytes], newline: bytes, size: int) -> int:
    width = len(newline)
    for start in range(size - size % _BLOCK, -1, -_BLOCK):
        if size - start > LONGEST_RECORD:
            raise ValueError(f"its last line is longer than {LONGEST_RECORD} bytes")
        file.seek(start)
        block = file.read(_BLOCK)
        found = block.rfind(newline)
        # In UTF-16, the halves of two characters can look like a line feed.
        while found > 0 and found % width:
            found = block.rfind(newline, 0, found + width - 1)
        if found >= 0:
            return start + found + width
    return 0
