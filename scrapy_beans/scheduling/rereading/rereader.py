"""Queueing again the pages that other rules would read better, and finding the edits that lose pages."""

import asyncio
import json
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha1
from uuid import uuid4

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta, signals
from scrapy_beans.config import Config, ConsoleConfig
from scrapy_beans.errors import DeclarationError, FrontierError
from scrapy_beans.frontier.store import Entry, Store, StoreReply
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.rereading import Loss
from scrapy_beans.runtime.spider import RegistryProtocol, has_beans
from scrapy_beans.scheduling.entries import EntryFactory
from scrapy_beans.scheduling.in_flight import InFlightRequests
from scrapy_beans.scheduling.rereading.comparing import compare_on_recent_pages, edits_of
from scrapy_beans.scheduling.rereading.ledger import Book, Ledger, Reading
from scrapy_beans.scheduling.rereading.recording import SAMPLES, ReadingRecorder
from scrapy_beans.scheduling.rereading.rules import Rules, digest
from scrapy_beans.scheduling.serializer import RequestSerializer
from scrapy_beans.scheduling.store_sync import StoreSync

logger = logging.getLogger(__name__)

_AT_ONCE = 256
_EDITS_REMEMBERED = 8
_SECONDS_TO_SETTLE = 5
SECONDS_FOR_A_FIX = 300
"""For so long after an edit that loses pages, a crawl that has a console does not end."""


class Rereader:
    """A `Rereading`. It goes through the ledger when the crawl opens, after each edit, and before the crawl ends.

    A page is queued under a key made from its reading's id, so the store takes it once, whichever workers ask.
    """

    def __init__(
        self,
        crawler: Crawler,
        store: Store,
        sync: StoreSync,
        in_flight: InFlightRequests,
        entries: EntryFactory,
        serializer: RequestSerializer,
    ) -> None:
        assert has_beans(crawler.spider)
        self._crawler, self._spider, self._config = crawler, crawler.spider, Config.from_settings(crawler.settings)
        self._store, self._sync, self._in_flight = store, sync, in_flight
        self._entries, self._serializer = entries, serializer
        self._ledger = Ledger(store, sync)
        self._states: dict[RegistryProtocol, Rules] = {}
        self.recorder = ReadingRecorder(crawler, self._ledger, serializer, self._states)
        self.is_news = self.recorder.is_news
        self.queued = 0
        self.losses: list[Loss] = []
        self._first: Rules | None = None
        self._correction: list[str] = []
        self._verdicts: dict[str, bool] = {}
        """For each edit that has been compared, whether it gives other values."""
        self._due, self._idle, self._answered = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._unsent: list[Entry] = []
        self._sent: list[Entry] = []
        self._is_late = self._is_finished = False
        self._has_console = ConsoleConfig.from_settings(crawler.settings).port is not None
        self._fix_by = 0.0
        self._take_rules()
        crawler.signals.connect(self._beans_changed, signals.beans_changed)

    @property
    def busy(self) -> bool:
        return not self._idle.is_set() or self.awaits_fix

    @property
    def awaits_fix(self) -> bool:
        return bool(self.losses) and time.monotonic() < self._fix_by

    async def settled(self) -> int:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), _SECONDS_TO_SETTLE)
        return self.queued - self._queued_before

    async def begin(self) -> None:
        """Learn the rules that the crawl began with. Call this before any page is read."""
        if stored := await self._ledger.read("first"):
            first = Rules.from_data(json.loads(stored[0]))
            self._first = self._rules if first.text == self._rules.text else first
        else:
            self._first = self._rules
            self._ledger.write("first", json.dumps(self._rules.data()))
        self._rules.edited = self._rules.differences(self._first)

    def before_exchange(self) -> None:
        self._sent, self._unsent = self._unsent, []
        books = self.recorder.write(self._sync.changes.done)
        self._is_late = any(book.rules is not self._rules for book in books) or self.recorder.has_compared
        self.recorder.has_compared = False

    def after_exchange(self, reply: StoreReply) -> None:
        """Call this before the reply is announced: a page that was queued already is no filtered request."""
        if self._sent:
            own = set(map(id, self._sent))
            others = [entry for entry in reply.duplicates if id(entry) not in own]
            if taken := len(own) - len(reply.duplicates) + len(others):
                self.queued += taken
                self._crawler.stats.inc_value("beans/frontier/reread", taken)
                self._crawler.stats.inc_value("scheduler/enqueued", taken)
            reply.duplicates, self._sent = others, []
        if not self._unsent:
            self._answered.set()
        if self._is_late or (reply.finished and not self._is_finished):
            self._look_soon()
        self._is_finished = reply.finished

    async def run(self) -> None:
        # By the first reply, a worker that joins has been given the chance to take the crawl's rules.
        while not EngineAdapter(self._crawler).opened:
            await self._exchange()
        while await self._due.wait():
            self._due.clear()
            before, has_warned = self.queued, self.awaits_fix
            await self._look()
            if count := self.queued - before:
                pages = "1 page" if count == 1 else f"{count:,} pages"
                logger.info("Reading %s again, since the rules have changed.", pages, extra={"spider": self._spider})
            if self.awaits_fix and not has_warned:
                logger.warning(
                    "%s. Nothing else is left to read, so the crawl waits %d seconds for you to mend it.",
                    "; ".join(f"{loss.subject} {loss.text}" for loss in self.losses),
                    self._fix_by - time.monotonic(),
                    extra={"spider": self._spider},
                )
            if not self._due.is_set():
                self._idle.set()
                EngineAdapter(self._crawler).wake()

    def keep_unfinished(self) -> bool:
        """Leave a request queued if an edit loses pages, so that the next run goes on with this crawl's ledger."""
        if not (self.losses and self._store.durable):
            return False
        self._sync.changes.added.append(self._entries.entry(Request(self.losses[0].url, meta={meta.HOLD: True}), None))
        return True

    def _beans_changed(self) -> None:
        if self._has_console:
            self._fix_by = time.monotonic() + SECONDS_FOR_A_FIX
        self._take_rules()

    def _take_rules(self) -> None:
        self._registry = self._spider.bean_registry
        self._rules = Rules.of(digest(self._spider.rule_texts()), self._registry.beans)
        self._rules.edited = self._rules.differences(self._first or self._rules)
        self._states[self._registry] = self._rules
        self._edit, self._queued_before = uuid4().hex[:8], self.queued
        self._tested: set[str] = set()
        self._uncompared = [each for each in self._states if each is not self._registry]
        self._looked_at: Counter[str] = Counter()
        self.losses = []
        self._look_soon()

    def _look_soon(self) -> None:
        self._idle.clear()
        self._due.set()

    async def _compare(self) -> None:
        """Learn which edits give other values: from recent pages, and from what any worker has noted."""
        verdicts = list((await self._ledger.verdicts()).items())
        while self._uncompared:
            found = await compare_on_recent_pages(self._crawler, self._uncompared.pop(), self._registry)
            self._ledger.note_verdicts(found)
            verdicts += found.items()
        for edit, differs in verdicts:
            if differs and not self._verdicts.get(edit):
                self._looked_at = Counter()
            self._verdicts[edit] = differs or self._verdicts.get(edit, False)

    async def _look(self) -> None:
        await self._compare()
        books, registry = await self._ledger.books(), self._registry
        is_last = self._is_finished and not self._config.wait_for_starts
        correction = await self._ledger.read("corrected") if self._is_finished else self._correction
        # Carried values are corrected once the pages that still have the old ones have been read.
        is_corrected = bool(correction) and (is_last or correction != self._correction)
        if is_last or is_corrected:
            self._looked_at, self._correction = Counter(), correction
        chosen = [book for book in books if is_corrected or self._is_outdated(book)]
        async for book, reading in self._readings(chosen, self._looked_at):
            if registry is not self._registry:
                # The newer edit has not been compared yet, and has a look of its own.
                break
            # Workers that cannot agree on the rules must not pass a page back and forth.
            if self._edit not in reading.asked_by and self._is_outdated(book) and self._would_gain(book, reading):
                self._queue(reading)
            elif is_corrected and reading.carried:
                target, mark = reading.carried
                for latest, text in map(json.loads, await self._ledger.read(f"carried/{target}")):
                    if latest != mark:
                        self._queue(reading, carrier=text)
            if len(self._unsent) >= _AT_ONCE:
                await self._exchange()
        if self._unsent:
            await self._exchange()
        if is_last and self._is_finished and self._rules.edited and not self._config.accept:
            await self._find_losses(books)

    def _is_outdated(self, book: Book) -> bool:
        old, new = book.rules, self._rules
        if old.text == new.text and not (old.edited or new.edited):
            return False
        return old.routes != new.routes or any(old.changed(new, bean) for bean in book.beans)

    def _would_gain(self, book: Book, reading: Reading) -> bool:
        """A part that found something is trusted until its edit is seen to give other values, or is undone."""
        old, new = book.rules, self._rules
        for bean in new.beans.keys() & set(reading.beans):
            was, changed = old.beans[bean], old.changed(new, bean)
            added_links = set(new.beans[bean].links).difference(was.links) if was.is_list else set()
            if bean not in reading.gaps:
                # A field that was taken out matters only to the pages that had a problem.
                changed &= {*new.beans[bean].parts, f"{bean}.each"}
            verdicts = {part: self._verdicts.get(edit) for part, edit in edits_of(old, new, bean).items()}
            harmless = {part for part, differs in verdicts.items() if differs is False and part in new.edited}
            if added_links or changed & {*reading.gaps, *set(old.edited) - harmless} or any(verdicts.values()):
                return True
            # No recent page could tell what the edit does, so the few pages whose values were noted are asked.
            if any(differs is None and part in reading.values for part, differs in verdicts.items()):
                return True
        if old.routes == new.routes:
            return False
        if any(map(self._registry.routes, reading.unrouted)):
            return True
        if not reading.beans or "routes" in old.edited:
            with suppress(DeclarationError, FrontierError):
                routes = self._registry.routes_of(self._serializer.unpack(reading.payload))
                return any(route.bean.__name__ not in reading.beans for route in routes)
        return False

    async def _find_losses(self, books: list[Book]) -> None:
        """An edited part that has found nothing so far is tested on a page where it used to find something."""
        rules, losses = self._rules, []
        for bean, now in rules.beans.items():
            own = [book for book in books if bean in book.beans]
            for part in now.parts:
                if "." not in part or not (part in rules.edited or (part in now.links and "routes" in rules.edited)):
                    continue
                alike = [book for book in own if part not in book.rules.changed(rules, bean)]
                alike = [book for book in alike if part not in now.links or book.rules.routes == rules.routes]
                if witness := await self._test(part, alike, [book for book in own if book not in alike]):
                    losses.append((part, "has found nothing since it was edited, even where it used to", witness))
            if own and all(book.rules.beans[bean].url != now.url for book in own):
                async for _, reading in self._readings(book for book in books if book.rules.routes == rules.routes):
                    if any(self._has_fitted(bean, url) for url in reading.unrouted):
                        losses.append((f"{bean}.url", "has fitted no page since it was edited", reading))
                        break
        if rules is self._rules:
            self.losses = [Loss(subject, text, self._url_of(reading)) for subject, text, reading in losses]

    async def _test(self, part: str, alike: list[Book], others: list[Book]) -> Reading | None:
        """Return the reading that shows the part to be bad. If there is none yet, queue a page that will tell."""
        witness, has_missed = None, False
        async for _, reading in self._readings(alike):
            if part in reading.found:
                return None
            has_missed |= part in reading.gaps
            if part in reading.tests and part in reading.gaps:
                witness = reading
        if witness or not has_missed:
            return witness
        async for _, reading in self._readings(others):
            tried = sum(each.startswith(f"{part} ") for each in self._tested)
            if not self._is_finished or tried >= 4 * SAMPLES:
                break
            if part in reading.found and f"{part} {reading.id}" not in self._tested:
                self._tested.add(f"{part} {reading.id}")
                self._queue(reading, tests=reading.found)
                await self._exchange()
        return None

    def _has_fitted(self, bean: str, url: str) -> bool:
        fitted = (route.bean.__name__ for registry in self._states for route in registry.routes(url))
        return not self._registry.routes(url) and bean in fitted

    def _url_of(self, reading: Reading) -> str:
        return self._serializer.unpack(reading.payload).url

    async def _readings(
        self, books: Iterable[Book], looked_at: Counter[str] | None = None
    ) -> AsyncIterator[tuple[Book, Reading]]:
        """Those of the ledger, and then those of the failed pages. `looked_at` keeps the place in each book."""
        chosen, looked_at = {book.id: book for book in books}, Counter() if looked_at is None else looked_at
        if not chosen:
            return
        for book in chosen.values():
            async for reading in self._ledger.readings(book, looked_at[book.id]):
                looked_at[book.id] += 1
                yield book, reading
                await asyncio.sleep(0)
        async for failure in self._store.failures():
            try:
                values = self._serializer.unpack(failure.payload).meta
                reading = Reading(**values.get(meta.READING, {}))
                reading.payload = self._serializer.text(failure.payload)
            except FrontierError:
                continue
            if reading.book in chosen:
                reading.counted, reading.failure = values.get(meta.COUNTED, {}), failure.key.hex()
                yield chosen[reading.book], reading
            await asyncio.sleep(0)

    def _queue(self, reading: Reading, *, tests: Iterable[str] = (), carrier: str = "") -> None:
        """`carrier` is a stored request that has the values which the page is to be given now."""
        try:
            request = self._serializer.for_retry(reading.payload)
            if carrier:
                request.meta.pop(meta.CARRIED, None)
                request.meta.pop(meta.CARRIED_FAILED, None)
                request.meta.update(self._serializer.unpack(carrier).meta)
        except FrontierError as error:
            logger.warning("A page cannot be read again. %s", error, extra={"spider": self._spider})
            return
        self._mark(request, reading, list(tests))
        lease = next((page.lease for page in self._in_flight if page.lease.lane == reading.lane), None)
        key = sha1(f"reread {reading.id}".encode()).digest()
        entry = replace(self._entries.entry(request, lease), key=key, revisit=0, request=None)
        self._sync.changes.added.append(entry)
        self._unsent.append(entry)

    def _mark(self, request: Request, reading: Reading, tests: list[str]) -> None:
        asked_by = reading.asked_by if tests else [*reading.asked_by, self._edit][-_EDITS_REMEMBERED:]
        kept = {name: getattr(reading, name) for name in ("id", "items", "passed_on", "failure", "values")}
        request.meta[meta.REREAD] = kept | {"asked_by": asked_by, "tests": tests}
        if reading.counted:
            request.meta[meta.COUNTED] = reading.counted

    async def _exchange(self) -> None:
        self._answered.clear()
        if self._unsent:
            self._sync.request_exchange()
        await self._answered.wait()
