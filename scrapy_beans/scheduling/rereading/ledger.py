"""The record of how pages were read. It is kept in a durable store's notes, or else in a temporary file."""

import json
import sqlite3
import weakref
import zlib
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from uuid import uuid4

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import Store
from scrapy_beans.scheduling.rereading.rules import Rules, short_hash
from scrapy_beans.scheduling.store_sync import StoreSync

VERSION = 1
_PREFIX = f"reread{VERSION}/"
_WINDOW_BITS, _MEMORY_LEVEL = -12, 2


@dataclass
class Reading:
    """How one page was read. The field names are stored with the crawl."""

    id: str = ""
    book: str = ""
    beans: list[str] = field(default_factory=list)
    found: list[str] = field(default_factory=list)
    """The parts of the rules that found something."""
    gaps: list[str] = field(default_factory=list)
    """The parts that found nothing, or failed, at least once."""
    unrouted: list[str] = field(default_factory=list)
    """The links that no bean took, or the page's own URL."""
    items: list[str] = field(default_factory=list)
    """Digests of the items that the page has given."""
    passed_on: dict[str, str] = field(default_factory=dict)
    """By a digest of each link's URL, a digest of the values that it carried."""
    carried: list[str] = field(default_factory=list)
    """The same pair for the link that led here."""
    asked_by: list[str] = field(default_factory=list)
    """The latest edits for which the page was read again."""
    tests: list[str] = field(default_factory=list)
    """The parts that had found something here, if the page was only read to see whether they still do."""
    values: dict[str, list[str]] = field(default_factory=dict)
    """On a few pages only: what each part found, for an edit to be compared with."""
    lane: int = 0
    payload: str = ""
    counted: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    """The key, in hex, under which the store lists the page as failed."""


@dataclass(slots=True)
class Book:
    """The readings that one worker made with one state of the rules, and the same beans."""

    rules: Rules
    beans: list[str]
    id: str = field(default_factory=lambda: uuid4().hex[:12])
    sample: str = ""
    """Its first reading, which is the dictionary for packing them all."""
    size: int = 0


class Ledger:
    """Readings are only ever added. What is written reaches a durable store with the next exchange."""

    def __init__(self, store: Store, sync: StoreSync) -> None:
        self._store, self._sync = store, sync
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT)")

    def write(self, name: str, text: str) -> None:
        if self._store.durable:
            self._sync.changes.notes[_PREFIX + name] = text
        else:
            self._run("REPLACE INTO notes VALUES (?, ?)", name, text)

    async def read(self, prefix: str) -> list[str]:
        if self._store.durable:
            return [text for _, text in sorted((await self._store.notes(_PREFIX + prefix)).items())]
        return [
            text for (text,) in self._run("SELECT text FROM notes WHERE name BETWEEN ? AND ?", prefix, prefix + "~")
        ]

    def note_verdicts(self, verdicts: dict[str, bool]) -> None:
        """Keep, for each edit, whether it gave other values on a page."""
        for edit, differs in verdicts.items():
            self.write(f"verdict/{differs:d}{short_hash(edit)}", json.dumps([edit, differs]))

    async def verdicts(self) -> dict[str, bool]:
        """One page with other values outweighs any number with the same."""
        return dict(sorted(map(json.loads, await self.read("verdict/"))))

    def open(self, book: Book, first: Reading) -> None:
        book.sample = json.dumps(vars(first) | {"values": {}})[-(2**-_WINDOW_BITS) :]
        self.write(f"book/{book.id}", json.dumps([book.rules.data(), book.beans, book.id, book.sample]))

    def add(self, book: Book, reading: Reading) -> None:
        packer = zlib.compressobj(1, zlib.DEFLATED, _WINDOW_BITS, _MEMORY_LEVEL, zdict=book.sample.encode())
        packed = packer.compress(json.dumps(vars(reading)).encode()) + packer.flush()
        self.write(f"page/{book.id}/{book.size:08x}", b64encode(packed).decode())
        book.size += 1

    async def books(self) -> list[Book]:
        return [Book(Rules.from_data(rules), *rest) for rules, *rest in map(json.loads, await self.read("book/"))]

    async def readings(self, book: Book, first: int = 0) -> AsyncIterator[Reading]:
        """They are fetched 256 at a time."""
        for batch in count(first // 256):
            if not (texts := await self.read(f"page/{book.id}/{batch:06x}")):
                return
            for text in texts[max(0, first - 256 * batch) :]:
                unpacker = zlib.decompressobj(_WINDOW_BITS, zdict=book.sample.encode())
                yield Reading(**json.loads(unpacker.decompress(b64decode(text))))
            if len(texts) < 256:
                return

    def _run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise FrontierError(
                f"The list of read pages cannot be kept ({error}). Check that the temporary folder has room."
            ) from error
