"""What is already in a CSV file that a feed appends to."""

import bz2
import codecs
import csv
import gzip
import logging
import lzma
import os
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from itemadapter import ItemAdapter
from scrapy.exporters import CsvItemExporter
from scrapy.extensions.postprocessing import PostProcessingManager

from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds.fields import chosen_fields

logger = logging.getLogger(__name__)

_COMPRESSED: dict[bytes, Callable[..., IO[str]]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class Existing(NamedTuple):
    first_row: list[str]
    ends_mid_line: bool


def read_existing(file: object, encoding: str, dialect: Any) -> Existing:
    """Looks at the file behind a feed's stream. Anything but a local file in append mode counts as empty."""
    target = file.file if isinstance(file, PostProcessingManager) else file
    path = getattr(target, "name", None)
    appends = "a" in str(getattr(target, "mode", ""))
    if not (appends and isinstance(path, str) and os.path.isfile(path) and os.path.getsize(path)):
        return Existing([], False)
    try:
        with open(path, "rb") as raw:
            start = raw.read(8)
            raw.seek(max(0, os.path.getsize(path) - 4))
            end = raw.read()
        opener: Callable[..., IO[str]] = open
        if target is not file:
            opener = next((reader for magic, reader in _COMPRESSED.items() if start.startswith(magic)), open)
        with opener(path, "rt", encoding=encoding, errors="replace", newline="") as text:
            lines = (line.removeprefix("\ufeff") for line in text)
            first_row = next(filter(None, csv.reader(lines, dialect)), [])
    except (OSError, EOFError, ValueError, csv.Error, lzma.LZMAError) as error:
        logger.warning("Cannot read the header of %s (%s), so the new rows get a header of their own.", path, error)
        return Existing([], target is file)
    # The zeros are the rest of a line feed in UTF-16 or UTF-32.
    ended = end.rstrip(b"\0").endswith((b"\n", b"\r"))
    return Existing(first_row, bool(first_row) and target is file and not ended)


def go_on_from_existing(exporter: CsvItemExporter, file: object) -> Existing:
    """Readies the exporter to write after what the file holds."""
    existing = read_existing(file, exporter.stream.encoding, exporter.csv_writer.dialect)
    if existing.first_row and codecs.lookup(exporter.stream.encoding).name == "utf-8-sig":
        # A compressed stream cannot tell that it is not at the start, and would put a BOM in the next cell.
        exporter.stream.reconfigure(encoding="utf-8", errors=exporter.stream.errors)
    if existing.ends_mid_line:
        exporter.stream.write(exporter.csv_writer.dialect.lineterminator)
    return existing


def continue_table(exporter: CsvItemExporter, file: object, first_item: Any) -> None:
    """Has Scrapy's own CSV code write under the header that the file has, in place of a second one."""
    existing = go_on_from_existing(exporter, file)
    chosen = chosen_fields(exporter)
    titles = chosen or {name: name for name in ItemAdapter(first_item).field_names()}
    names = {str(title): name for name, title in titles.items()}
    if not exporter.include_headers_line or not existing.first_row:
        return
    require_columns([title for title in names if title not in existing.first_row])
    exporter.include_headers_line = False
    exporter.fields_to_export = [names.get(title, "" if chosen else title) for title in existing.first_row]
    # Scrapy then warns of a later item's field that has no column.
    exporter._autodetected_fields = not chosen


def require_columns(missing: list[str]) -> None:
    if missing:
        raise SettingsError(
            f"its header has no column for {', '.join(missing)}. Export to a new file, add the columns to this one, "
            'or choose the columns with the feed\'s "fields"'
        )
