"""Keeping the workers of a Redis crawl to one text of each rule file."""

import json
import logging
import time
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from uuid import uuid4

from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.crawling.rule_files.withholding import restore, withhold
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.journal import Journal

logger = logging.getLogger(__name__)

PREFIX = "rules/"
REMEMBERED = 100


@dataclass(frozen=True, order=True)
class Revision:
    """The highest wins. No worker goes down the order, so workers cannot take turns."""

    number: int = 0
    lot: str = ""
    """`SAVED-SHARED-RANDOM`, so that the file that was saved last wins a tie. It may also be the random part alone."""
    text: str = ""
    """The file's bytes as Latin-1, with marks in place of its secrets."""
    history: list[str] = field(default_factory=list)
    """Digests of the texts that the crawl has had."""

    @property
    def times(self) -> tuple[int, int]:
        """When its file was saved, and when the crawl took it, in nanoseconds. Zeros if that is not known."""
        saved, shared, *_ = *self.lot.split("-")[:-1], 0, 0
        return int(saved), int(shared)


class Sharing:
    def __init__(self, book: RuleLoader, journal: Journal) -> None:
        self._book, self._journal = book, journal
        self._editions = dict.fromkeys(book.files, Revision())
        self._unsent: set[str] = set()
        self._unreadable: set[str] = set()
        book.on_edit = self._publish
        journal.sources.append(self._notes)

    async def begin(self) -> None:
        """A newer file counts as an edit. A worker with an older one takes the crawl's rules."""
        for name, shared in (await self._read()).items():
            if self._is_newer(name, shared):
                self._editions[name] = shared
                self._publish(name)
        await self.follow()

    async def follow(self) -> None:
        for name, shared in (await self._read()).items():
            if shared < self._editions[name]:
                self._send(name)
            elif shared > self._editions[name]:
                self._editions[name] = shared
                await self._adopt(name, shared)

    def _is_newer(self, name: str, edition: Revision) -> bool:
        if {_digest(self._public(name)), _digest(self._book.sources[name])}.intersection(edition.history):
            return False
        own, (saved, shared) = self._saved(name), edition.times
        # Copying a file renews its time, so between two that were both there before, the content must agree.
        return own >= shared or (own >= saved and self._book.covers(name, edition.text.encode("latin-1")))

    def _public(self, name: str) -> bytes:
        return withhold(self._book.sources[name], name)[0]

    def _saved(self, name: str) -> int:
        return max(self._book.seen[name].saved, 0)

    async def _adopt(self, name: str, edition: Revision) -> None:
        before = self._book.sources[name]
        try:
            source = restore(edition.text.encode("latin-1"), before, name)
            await self._book.adopt(name, source, lambda: self._editions[name] is edition)
        except BeansError as error:
            logger.error("This worker keeps its old rules, and cannot take those of the other workers. %s", error)
            return
        if self._editions[name] is not edition:
            return
        if self._book.sources[name] not in (before, self._book.seen[name].source):
            logger.warning("%s: using the crawl's rules, not this worker's file. Save the file to use it.", name)

    def _publish(self, name: str) -> None:
        last, source = self._editions[name], self._public(name)
        history = [*last.history, _digest(source)][-REMEMBERED:]
        lot = f"{self._saved(name):020}-{time.time_ns():020}-{uuid4().hex}"
        self._editions[name] = Revision(last.number + 1, lot, source.decode("latin-1"), history)
        self._send(name)

    def _send(self, name: str) -> None:
        self._unsent.add(name)
        self._journal.hurry()

    def _notes(self) -> dict[str, str]:
        names, self._unsent = self._unsent, set()
        return {PREFIX + name: json.dumps(asdict(self._editions[name])) for name in names}

    async def _read(self) -> dict[str, Revision]:
        notes = await self._journal.read(PREFIX)
        return {name: self._edition(name, notes.get(PREFIX + name, "{}")) for name in self._editions}

    def _edition(self, name: str, note: str) -> Revision:
        try:
            return Revision(**json.loads(note))
        except (TypeError, ValueError) as error:
            if note not in self._unreadable:
                self._unreadable.add(note)
                logger.warning("%s: the crawl's copy of these rules cannot be read: %r", name, error)
            return Revision()


def _digest(source: bytes) -> str:
    return sha256(source).hexdigest()[:16]
