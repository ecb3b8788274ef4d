"""A start file: which form it has, and the requests that it gives."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from scrapy import Request

from scrapy_beans.errors import DeclarationError
from scrapy_beans.starts.entry import entry_requests
from scrapy_beans.starts.table import find_header, table_entries
from scrapy_beans.starts.text import is_blank_or_comment, json_entries, line_entries

logger = logging.getLogger(__name__)

_HEAD_LINES = 1000
_JSON_DOCUMENT = re.compile(r'\[\s*(?:$|["{\]#])|\{$|//')
_WAY_TO_NAME_IT = "Save the file as UTF-8, or name its encoding in start_file_encoding (--encoding)."


class StartFile:
    """A file of starts. The constructor raises `DeclarationError` unless it gives at least one request."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self._path = Path(path).expanduser()
        try:
            if not self._path.is_file():
                raise DeclarationError(f"{path}: there is no start file at {self._path.absolute()}.")
            with self._path.open("rb") as file:
                self._codec = encoding or json.detect_encoding(file.read(4))
            self._choose_form()
            self._check_usable()
        except json.JSONDecodeError as error:
            raise DeclarationError(f"{path}:{error.lineno}: not JSON at column {error.colno} ({error.msg}).") from None
        except (OSError, LookupError, UnicodeError) as error:
            raise DeclarationError(f"{path}: the start file cannot be read ({error}).") from None

    def requests(self, report: Callable[[str], None]) -> Iterator[Request]:
        """Streams the file. Each bad line goes to `report`, as a message that names it."""
        if self._header and self._header.extra:
            logger.info("%s: ignoring the columns %s.", self._path, ", ".join(self._header.extra))
        return self._requests(report)

    def _choose_form(self) -> None:
        first = next((line.strip() for line in self._lines() if not is_blank_or_comment(line)), "")
        if first.startswith("PK\x03\x04") or "\0" in first:
            raise DeclarationError(f"{self._path} is not text. Save it as CSV, text, JSON or JSON Lines.")
        unfinished = first.startswith("{") and not first.rstrip(",").endswith("}")
        self._is_document = bool(_JSON_DOCUMENT.match(first)) or (unfinished and self._path.suffix.lower() == ".json")
        is_json = self._is_document or first.startswith("{")
        self._header = None if is_json else find_header(islice(self._lines(), _HEAD_LINES))
        self._lacks_header = not (is_json or self._header) and self._path.suffix.lower() in (".csv", ".tsv")
        if self._is_document:
            for _ in self._entries():  # Broken syntax must show before the first request.
                pass
        elif self._header:
            try:
                self._header.check()
            except DeclarationError as error:
                raise DeclarationError(f"{self._path}:{self._header.line}: {error}") from None

    def _check_usable(self) -> None:
        faults: dict[str, str] = {}

        def keep_first(message: str) -> None:
            faults.setdefault("first", message)

        if next(self._requests(keep_first), None) is None:
            advice = "It needs a URL on each line, a header with a url column, or JSON entries."
            raise DeclarationError(f"{self._path} gives no request. {advice} {faults.get('first', '')}".rstrip())

    def _lines(self) -> Iterator[str]:
        with self._path.open(encoding=self._codec, errors="replace") as file:
            for line in file:
                # Files joined with `cat` have a BOM in the middle.
                yield line.lstrip("\ufeff")

    def _entries(self) -> Iterator[tuple[int, object]]:
        """Each line number with its entry, or with the `DeclarationError` that says why it has none."""
        if self._is_document:
            return json_entries("".join(self._lines()))
        if self._header:
            return table_entries(self._lines(), self._header)
        return line_entries(self._lines(), is_table=self._lacks_header)

    def _requests(self, report: Callable[[str], None]) -> Iterator[Request]:
        for number, entry in self._entries():
            try:
                if "\ufffd" in str(entry):
                    # The entry is not quoted, since its headers or form may hold a secret.
                    raise DeclarationError(f"the line is not valid {self._codec}. {_WAY_TO_NAME_IT}")
                if isinstance(entry, DeclarationError):
                    raise entry
                yield from entry_requests(entry)
            except DeclarationError as error:
                report(f"{self._path}:{number}: {error}")
