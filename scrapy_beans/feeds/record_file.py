"""A local feed file that grows only by whole records, however many processes append to it."""

import codecs
import csv
import errno
import io
import json
import logging
import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any, NamedTuple

from scrapy_beans.errors import SettingsError

if sys.platform != "win32":
    import fcntl

logger = logging.getLogger(__name__)

# An extended attribute: where our last record ended, and whether we then closed the file. Nothing in a CSV row
# itself tells "1,23" without its line end from a torn "1,234".
_MARK = "user.scrapy_beans.end"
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


class RecordFile(io.RawIOBase):
    """Gathers what an exporter writes inside `record()`, and appends it in one piece under the file's lock."""

    mode = "ab"

    def __init__(self, path: str, layout: RecordLayout, *, resumed: bool) -> None:
        self.name = path
        self._layout = layout
        self._resumed = resumed
        self._pending = bytearray()
        self._end: int | None = None
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self._file = io.FileIO(path, "a+")

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        """A text stream asks this, then `tell`, to learn whether to write a BOM."""
        return True

    def tell(self) -> int:
        return self._file.seek(0, os.SEEK_END)

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, data: Any) -> int:
        self._pending += data
        return len(data)

    def repair(self) -> None:
        """Make the file end in a whole record: cut off a torn one, or add a missing line end."""
        with self._locked():
            self._repair()

    @contextmanager
    def record(self) -> Iterator[None]:
        with self._locked():
            self._repair()
            try:
                yield
            except Exception:
                # A header may have come before the item that failed, and will not be written again.
                if self._layout.dialect is None or not self._pending.rstrip(b"\0").endswith((b"\n", b"\r")):
                    self._pending.clear()
                raise
            finally:
                self._append()

    def close(self) -> None:
        if self.closed or not hasattr(self, "_file"):
            return
        super().close()
        with self._file:
            if self._pending:
                with self.record():
                    pass
            with self._locked():
                if self._end == self.tell():
                    self._mark("closed")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if sys.platform != "win32":
            fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if sys.platform != "win32":
                fcntl.flock(self._file, fcntl.LOCK_UN)

    def _append(self) -> None:
        data, self._pending = self._pending, bytearray()
        start = self._end or 0
        if start and self._layout.dialect is not None:
            # Another worker may have begun the file since our exporter found it empty.
            data = data.removeprefix("".encode(self._layout.encoding))
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            self._file.truncate(start)
            raise
        self._end = start + written
        self._mark("open")

    def _repair(self) -> None:
        size = self.tell()
        if size == self._end:
            return
        known = self._end if self._end is not None and self._end < size else 0
        if self._end is None and self._marked() in ([b"%d" % size, b"open"], [b"%d" % size, b"closed"]):
            # Spares the other workers a wait for the lock while a large CSV file is read through.
            known = size
        with open(self.fileno(), "rb", closefd=False) as file:
            try:
                tail = self._layout.tail(file, known, size)
            except ValueError as error:
                raise SettingsError(f"Cannot append to {self.name}: {error}. Export to a new file.") from error
            if tail is not None:
                self._repair_tail(tail, file, size)
        self._end = self.tell()
        self._mark("open")

    def _repair_tail(self, tail: Tail, file: IO[bytes], size: int) -> None:
        ours = self._is_ours(tail.start)
        if tail.shape is RecordShape.WHOLE or (tail.shape is RecordShape.DOUBTFUL and ours is False):
            self._file.write(tail.line_end)
            return
        kept = ""
        if not ours:
            file.seek(tail.start)
            with open(f"{self.name}.torn", "ab") as aside:
                shutil.copyfileobj(file, aside)
            kept = f" They are kept in {aside.name}."
        self._file.truncate(tail.start)
        logger.warning(
            "%s ended in a torn record, so its last %d bytes were cut.%s", self.name, size - tail.start, kept
        )

    def _is_ours(self, start: int) -> bool | None:
        """Whether a crawl wrote the record at `start`; None if that is likely but the file system cannot tell."""
        match self._marked():
            case [end, state]:
                return start >= int(end) if self._resumed else start == int(end) and state == b"open"
            case None if self._resumed:
                return None
        return False

    def _marked(self) -> list[bytes] | None:
        """Empty if the file has no mark, and None if it cannot have one."""
        if sys.platform == "linux":
            try:
                return os.getxattr(self.fileno(), _MARK).split()
            except OSError as error:
                if error.errno == errno.ENODATA:
                    return []
        return None

    def _mark(self, state: str) -> None:
        if sys.platform == "linux":
            with suppress(OSError):
                os.setxattr(self.fileno(), _MARK, f"{self._end} {state}".encode())
