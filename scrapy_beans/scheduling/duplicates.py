"""Following up the duplicates that may not simply be dropped: redirects, and shorter paths to a page."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from scrapy_beans import meta
from scrapy_beans.frontier.store import Entry, StoreReply
from scrapy_beans.scheduling.depth import Depths
from scrapy_beans.scheduling.in_flight import InFlightRequest
from scrapy_beans.scheduling.pump import StoreSync
from scrapy_beans.scheduling.redirects import DuplicateRedirects


class _Watched(NamedTuple):
    entry: Entry
    parent: InFlightRequest | None


class Duplicates:
    """Only the store's reply tells a duplicate. Until then its parent keeps its lease, so a kill loses nothing."""

    def __init__(self, pump: StoreSync, redirects: DuplicateRedirects, depths: Depths, *, loop: bool) -> None:
        self._pump, self._redirects, self._depths, self._loop = pump, redirects, depths, loop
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
            self._pump.poke()
            await asyncio.sleep(0.01)

    async def _follow_up(self, entry: Entry) -> None:
        if _is_redirect(entry):
            self._redirects.queue_check(entry)
        # A loop gives such a start its own turn in the next round.
        if (entry.parent or not self._loop) and (again := await self._depths.second_reading(entry)):
            self._pump.changes.added.append(again)


def _is_redirect(entry: Entry) -> bool:
    return entry.request is not None and meta.FIRST in entry.request.meta
