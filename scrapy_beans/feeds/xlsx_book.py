"""Writing tables to an Excel workbook, within Excel's limits on rows, columns, text and names."""

import logging
import os
import re
import traceback
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import IO, Any
from xml.sax.saxutils import escape

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_rowcol_to_cell
from xlsxwriter.worksheet import Worksheet

from scrapy_beans.feeds.table import Row, Table
from scrapy_beans.feeds.xlsx_cells import Cell

logger = logging.getLogger(__name__)

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
# Not far above this, a sheet needs ZIP64, which not every program reads.
MAX_SHEET_BYTES = 1_900_000_000
# Excel measures these two in UTF-16 units.
MAX_TEXT = 32_767
MAX_NAME = 31
_WIDEST = 50
_ZIP64_VERSION = 45
_LONG_TEXT_COLUMNS = ("number", "sheet", "cell", "part", "text")

_NOT_IN_XML = "\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_NEEDS_ESCAPE = re.compile(f"[{_NOT_IN_XML}]")
_NOT_IN_NAME = re.compile(rf"[][:*?/\\'\t\r\n{_NOT_IN_XML}]")
_INSIDE_FALSE_ESCAPE = re.compile("(?<=_)(?=[xX][0-9a-fA-F]{1,4}(?:_|[" + _NOT_IN_XML + "]))")


def _start(text: str, units: int) -> str:
    """As much of `text` as fits in so many UTF-16 units."""
    text = text[:units]
    while (excess := len(text.encode("utf-16-le", "surrogatepass")) // 2 - units) > 0:
        text = text[: -((excess + 1) // 2)]
    return text


def _text_xml(text: str) -> str:
    """Text that looks like Excel's escape `_x000D_` is split into runs, since not every reader undoes `_x005F_`."""
    runs = [
        '<t xml:space="preserve">'
        + _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(run).replace("\r", "&#13;"))
        + "</t>"
        for run in (_INSIDE_FALSE_ESCAPE.split(text) if "_" in text else [text])
    ]
    return runs[0] if len(runs) == 1 else "".join(f"<r>{run}</r>" for run in runs)


class ExactWorksheet(Worksheet):  # type: ignore[misc]
    """All that we use of XlsxWriter's internals.

    Its own cells round a float to 16 digits, cannot hold a lone surrogate, and spoil text such as `_x0041_x0042_`.
    """

    def _write_cell(self, row: int, col: int, cell: Any) -> None:
        if hasattr(cell, "string"):
            content = f' t="inlineStr"><is>{_text_xml(cell.string)}</is>'
        elif hasattr(cell, "number"):
            content = f"><v>{cell.number!r}</v>"
        else:
            super()._write_cell(row, col, cell)
            return
        self.fh.write(f'<c r="{xl_rowcol_to_cell(row, col)}" s="{cell.format._get_xf_index()}"{content}</c>')

    def size(self) -> int:
        """The bytes of its rows so far, short of the last few."""
        return os.fstat(self.fh.fileno()).st_size

    def release_file(self) -> None:
        """Close the sheet's temporary file until the book is put together, so that few are open at once."""
        self._opt_close()


class BookWriter:
    """`folder` takes the temporary files, and `spool` the texts that are too long for their cells."""

    def __init__(self, file: IO[bytes], folder: str, spool: IO[bytes]) -> None:
        # ZIP64 is used only in a book that is too large without it.
        self._book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        self._header_format = self._book.add_format({"bold": True, "bottom": 1, "num_format": "@"})
        self._formats: dict[str, Any] = {}
        # Excel keeps this name for itself.
        self._names = {"history"}
        self._long_texts = Table(self._new_name("Long texts"), spool, {})
        self.long_text_count = 0

    def write(self, tables: Iterable[Table]) -> None:
        for table in tables:
            self._write_table(table, self._new_name(table.name))
        if self._long_texts.length:
            logger.warning(
                "Some texts are too long for a cell of Excel. Their cells say so, and the sheet %r has them whole.",
                self._long_texts.name,
            )
            self._write_table(self._long_texts, self._long_texts.name)
        try:
            self._book.close()
        except FileCreateError as error:
            # XlsxWriter has left its ZIP file open, and that would be collected after our file has closed.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
        with zipfile.ZipFile(self._book.filename) as book:
            if any(part.extract_version >= _ZIP64_VERSION for part in book.infolist()):
                logger.warning(
                    "The Excel feed is so large that it is a ZIP64 file. It has every item, but not every program "
                    "opens it. The feed option batch_item_count makes several smaller books."
                )

    def _new_name(self, wanted: str, suffix: str = "") -> str:
        wanted = _INSIDE_FALSE_ESCAPE.sub(" ", _NOT_IN_NAME.sub("_", wanted)) or "Items"
        endings = (f" {number}{suffix}" if number > 1 else suffix for number in count(1))
        names = (_start(wanted, MAX_NAME - len(ending)) + ending for ending in endings)
        name = next(name for name in names if name.upper().lower() not in self._names)
        self._names.add(name.upper().lower())
        return name

    def _write_table(self, table: Table, name: str) -> None:
        """A table that is too long or too wide for one sheet goes on in others, each with its own header."""
        sheets: list[str] = []
        fields = list(table.titles.items())

        def write_part(number: int, left: int, rows: Iterator[Row]) -> int:
            places = [f"{number}"] if number > 1 else []
            places += [f"columns {left // MAX_COLUMNS + 1}"] if left else []
            sheets.append(self._new_name(name, f" ({', '.join(places)})") if places else name)
            return self._write_sheet(sheets[-1], dict(fields[left : left + MAX_COLUMNS]), left, rows)

        lengths: list[int] = []
        rows = chain.from_iterable(table.chunks())
        while not lengths or sum(lengths) < table.length:
            lengths.append(write_part(len(lengths) + 1, 0, islice(rows, MAX_ROWS - 1)))
        for left in range(MAX_COLUMNS, len(fields), MAX_COLUMNS):
            rows = chain.from_iterable(table.chunks())
            for number, length in enumerate(lengths, 1):
                write_part(number, left, islice(rows, length))
        if len(sheets) > 1:
            logger.warning("%s is too large for one sheet of Excel, so it is in these: %s.", name, ", ".join(sheets))

    def _write_sheet(self, name: str, titles: dict[str, str], left: int, rows: Iterator[Row]) -> int:
        """Returns how many rows it took. Only a sheet of the first columns stops early, so that the others line up."""
        sheet = self._book.add_worksheet(name, ExactWorksheet)
        try:
            places = {field: column for column, field in enumerate(titles)}
            # The filter's button covers the end of a title.
            widths = [len(title) + 2 for title in titles.values()]
            for column, title in enumerate(titles.values()):
                sheet.write_string(0, column, self._fitted(title, name, 0, column), self._header_format)
            line = 0
            for line, row in enumerate(rows, 1):
                # An item with no values still has its row.
                sheet.write_blank(line, 0, None, self._format("General"))
                for field, cell in row.items():
                    if cell is not None and field in places:
                        column = places[field]
                        widths[column] = max(widths[column], self._write_cell(sheet, line, column, cell))
                if not left and sheet.size() > MAX_SHEET_BYTES:
                    break
            for column, width in enumerate(widths):
                sheet.set_column(column, column, min(width + 2, _WIDEST))
            if titles:
                sheet.freeze_panes(1, 0)
                sheet.autofilter(0, 0, line, len(titles) - 1)
            return line
        finally:
            sheet.release_file()

    def _write_cell(self, sheet: Any, row: int, column: int, cell: Cell) -> int:
        """Returns the width that the cell needs. A number or a date that lacks it shows as ####."""
        if isinstance(cell, str):
            sheet.write_string(row, column, self._fitted(cell, sheet.name, row, column), self._format("@"))
            return len(cell)
        if isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
            return len("FALSE")
        number, pattern, width = cell
        sheet.write_number(row, column, number, self._format(pattern))
        return width

    def _format(self, pattern: str) -> Any:
        if pattern not in self._formats:
            self._formats[pattern] = self._book.add_format({"num_format": pattern})
        return self._formats[pattern]

    def _fitted(self, text: str, sheet: str, row: int, column: int) -> str:
        """Text that is too long is kept in parts on a sheet of its own, and its cell says where."""
        if len(text) <= MAX_TEXT // 2 or _start(text, MAX_TEXT) == text:
            return text
        self.long_text_count += 1
        number = self.long_text_count
        done, part = 0, 1
        while piece := _start(text[done : done + MAX_TEXT], MAX_TEXT):
            cells: tuple[Cell, ...] = ((number, "0", 8), sheet, xl_rowcol_to_cell(row, column), (part, "0", 4), piece)
            self._long_texts.add(dict(zip(_LONG_TEXT_COLUMNS, cells, strict=True)))
            done, part = done + len(piece), part + 1
        notice = f"[Cut: the whole text is number {number} in the sheet {self._long_texts.name}] "
        return notice + _start(text, MAX_TEXT - len(notice))
