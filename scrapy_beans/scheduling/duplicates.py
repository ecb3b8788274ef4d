"""Following up the duplicates that may not simply be dropped: redirects, and shorter paths to a page."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha1
from typing import NamedTuple

from scrapy.crawler import Crawler
from scrapy.utils.datatypes import LocalCache

from scrapy_beans import meta
from scrapy_beans.config import Config
from scrapy_beans.frontier.store import Done, Entry, Lease, Store, StoreReply
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.depth import DepthTracker
from scrapy_beans.scheduling.entries import EntryFactory
from scrapy_beans.scheduling.in_flight import InFlightRequest, InFlightRequests
from scrapy_beans.scheduling.store_sync import StoreSync
from scrapy_beans.secrets import hide_credentials

_NOTES = "redirect_targets/"
_REMEMBERED = 5000
_LOWEST_PRIORITY = -1_000_000
_REVIEW_SECONDS = 30


class _Result(NamedTuple):
    time: float
    reason: str
    """Why the page failed. It is empty for a page that failed earlier and has now been read."""


class DuplicateRedirects:
    """Decides what becomes of a page that redirects to a URL which the crawl has already seen.

    The page is a duplicate if that target is read. If the target fails, as a login wall does, the page fails too.

    The redirect is queued again at the end of its lane, as a check that is not downloaded. A durable store keeps a
    note of each failed page, so that a resumed crawl and other workers know of it too.
    """

    def __init__(
        self,
        crawler: Crawler,
        store: Store,
        sync: StoreSync,
        in_flight: InFlightRequests,
        entries: EntryFactory,
        done: Callable[[InFlightRequest], Done],
    ) -> None:
        self._store, self._sync, self._in_flight, self._entries, self._done = store, sync, in_flight, entries, done
        config = Config.from_settings(crawler.settings)
        self._loop = config.loop
        # A loop meets the redirect again in its next round.
        self._reviews = config.is_shared and not config.loop
        self._failed = self._failure_changes = self._changes_reviewed = 0
        self._is_idle, self._next_review = False, 0.0
        self._failures = CrawlState.of(crawler).failures
        self._results: LocalCache[bytes, _Result] = LocalCache(_REMEMBERED)
        self._targets: LocalCache[bytes, bytes] = LocalCache(_REMEMBERED)
        # Checks that found no failure. Their targets may still be queued in another lane, or be another worker's.
        self._passed: deque[tuple[bytes, Entry]] = deque(maxlen=_REMEMBERED)
        self.waiting: list[InFlightRequest] = []
        """The checks that are leased."""

    @property
    def unsettled(self) -> bool:
        return bool(self.waiting) or self._is_review_due()

    def after_exchange(self, reply: StoreReply) -> None:
        """If the count of failed pages has changed, a target may have failed in another worker."""
        self._failure_changes += reply.failed != self._failed
        self._failed, self._is_idle = reply.failed, not reply.lanes

    async def load_results(self) -> None:
        """Load every note. A loop reads failed pages again by itself, and must correct their notes if they succeed."""
        await self._read_notes("")

    def queue_check(self, duplicate: Entry) -> None:
        assert duplicate.request is not None
        request = duplicate.request.copy()
        request.meta[meta.CHECK] = True
        self._sync.changes.added.append(
            replace(self._entries.entry(request, duplicate.parent), priority=_LOWEST_PRIORITY)
        )

    def page_ended(self, page: InFlightRequest) -> None:
        """Call this before the page's lease is reported done."""
        request = page.request
        reason = self._failures.reason(request) or ("it fits no bean" if meta.UNROUTED in request.meta else "")
        is_retry = meta.FAILED_AT in request.meta
        if not reason and (page.has_successor or not (is_retry or self._results)):
            return
        for key in self._entries.chain(page):
            if reason or is_retry or key in self._results:
                self._record(key, _Result(time.time(), reason[:300]))
            if reason:
                self._check_again(key, page.lease)

    async def settle(self) -> None:
        """Decide each check whose target is not being fetched or read right now."""
        busy = self._busy_keys()
        due = [(page, key) for page in self.waiting if (key := self._entries.key(page.request)) not in busy]
        for key in {key for _, key in due}:
            await self._read_notes(key.hex())
        for page, key in due:
            is_circle = await self._closes_circle(page, key)
            if is_circle or key not in self._busy_keys():
                self.waiting.remove(page)
                self._decide(page, key, is_circle=is_circle)
        if self._is_review_due():
            await self._review_passed()

    def _record(self, key: bytes, result: _Result) -> None:
        self._results[key] = result
        if self._store.durable:
            self._sync.changes.notes[_NOTES + key.hex()] = json.dumps(result)

    def _is_review_due(self) -> bool:
        has_changed = self._reviews and bool(self._passed) and self._failure_changes != self._changes_reviewed
        return has_changed and (self._is_idle or time.monotonic() >= self._next_review)

    async def _review_passed(self) -> None:
        """Check again, as starts, the pages whose targets have since failed in another worker."""
        changes = self._failure_changes
        for target in {key for key, _ in self._passed}:
            await self._read_notes(target.hex())
            if (result := self._results.get(target)) and result.reason:
                self._check_again(target, None)
        self._changes_reviewed, self._next_review = changes, time.monotonic() + _REVIEW_SECONDS

    def _decide(self, page: InFlightRequest, key: bytes, *, is_circle: bool) -> None:
        request, result = page.request, self._results.get(key)
        # A retry fetches the target itself, unless another page has done so since this one failed.
        if is_circle or (result and result.reason and result.time <= request.meta.get(meta.FAILED_AT, 0)):
            del request.meta[meta.CHECK]
            self._in_flight.receive(page.lease, request)
        elif result and result.reason:
            self._failures.note(request, f"Redirected to {hide_credentials(request.url)}: {result.reason}")
            self._check_again(key, page.lease)
            for source in self._entries.chain(page)[:-1]:
                self._record(source, result)
                self._check_again(source, page.lease)
            self._sync.changes.done.append(self._done(page))
        else:
            self._passed.append((key, replace(self._entries.entry(request, None), request=None)))
            self._sync.changes.done.append(Done(page.lease))

    async def _closes_circle(self, page: InFlightRequest, target: bytes) -> bool:
        """Whether the target was itself given up as a duplicate of this page. Then one of them must be followed."""
        sources = self._entries.chain(page)[:-1]
        path = [target]
        while (step := self._targets.get(path[-1])) and step not in path:
            if step in sources:
                for key in path:
                    del self._targets[key]
                return True
            path.append(step)
        if self._store.durable and not self._loop and sources and meta.FAILED_AT not in page.request.meta:
            # The other page of a pair may have been another worker's.
            pair = sha1(b"redirect" + b"".join(sorted([sources[-1], target]))).digest()
            if not await self._store.claim(pair, target):
                return True
        for key in sources:
            self._targets[key] = target
        return False

    def _check_again(self, target: bytes, parent: Lease | None) -> None:
        if again := [entry for key, entry in self._passed if key == target]:
            self._passed = deque((each for each in self._passed if each[0] != target), maxlen=_REMEMBERED)
            self._sync.changes.added.extend(replace(entry, parent=parent) for entry in again)

    def _busy_keys(self) -> set[bytes]:
        return {key for page in self._in_flight for key in self._entries.chain(page)}

    async def _read_notes(self, key_prefix: str) -> None:
        if self._store.durable:
            for name, text in (await self._store.notes(_NOTES + key_prefix)).items():
                key, result = bytes.fromhex(name.removeprefix(_NOTES)), _Result(*json.loads(text))
                self._results[key] = max(result, self._results.get(key, result))


class _Watched(NamedTuple):
    entry: Entry
    parent: InFlightRequest | None


class DuplicateTracker:
    """Waits for the store to say which new requests are duplicates, and follows those up.

    Meanwhile each request's parent keeps its lease, so a kill loses nothing.
    """

    def __init__(self, sync: StoreSync, redirects: DuplicateRedirects, depths: DepthTracker, *, loop: bool) -> None:
        self._sync, self._redirects, self._depths, self._loop = sync, redirects, depths, loop
        self._unsent: list[_Watched] = []
        self._sent: list[_Watched] = []
        self._answered: list[tuple[_Watched, bool]] = []
        self._due = asyncio.Event()

    @property
    def undecided(self) -> bool:
        return bool(self._unsent or self._sent or self._answered)

    def watch(self, entry: Entry, parent: InFlightRequest | None) -> None:
        if entry.key and (self._depths.limit or _is_redirect(entry)):
            self._unsent.append(_Watched(entry, parent))
            if parent:
                parent.undecided += 1

    def before_exchange(self) -> None:
        self._sent, self._unsent = self._unsent, []

    def after_exchange(self, reply: StoreReply) -> None:
        if self._sent:
            duplicates = set(map(id, reply.duplicates))
            self._answered += [(each, id(each.entry) in duplicates) for each in self._sent]
            self._sent = []
        self._redirects.after_exchange(reply)
        if self._answered or self._redirects.unsettled:
            self._due.set()

    async def run(self, after_each: Callable[[], None]) -> None:
        while await self._due.wait():
            self._due.clear()
            answered = self._answered[:]
            if self._depths.limit:
                await self._depths.record(each.entry for each, is_duplicate in answered if not is_duplicate)
            for (entry, parent), is_duplicate in answered:
                if is_duplicate:
                    await self._follow_up(entry)
                if parent:
                    parent.undecided -= 1
            del self._answered[: len(answered)]
            if self._redirects.unsettled:
                await self._redirects.settle()
            after_each()

    async def finish(self, seconds: float = 5) -> None:
        """Let the last pages be acknowledged, unless the store does not answer."""
        end = asyncio.get_running_loop().time() + seconds
        while self.undecided and asyncio.get_running_loop().time() < end:
            self._sync.request_exchange()
            await asyncio.sleep(0.01)

    async def _follow_up(self, entry: Entry) -> None:
        if _is_redirect(entry):
            self._redirects.queue_check(entry)
        # A loop gives such a start its own turn in the next round.
        if (entry.parent or not self._loop) and (again := await self._depths.second_reading(entry)):
            self._sync.changes.added.append(again)


def _is_redirect(entry: Entry) -> bool:
    return entry.request is not None and meta.FIRST in entry.request.meta
