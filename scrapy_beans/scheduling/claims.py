"""Giving a key to the first page that asks for it."""

import asyncio
from collections.abc import Callable

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import Lease, PageClaims, Store
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import current_work
from scrapy_beans.scheduling.entries import EntryFactory
from scrapy_beans.scheduling.in_flight import InFlightRequest, InFlightRequests

NO_PAGE = b"starts"


class Claims:
    """The store knows which page owns a key, so a page that is done again wins again, but only once per reading."""

    def __init__(
        self,
        store: Store,
        flights: InFlightRequests,
        lineage: EntryFactory,
        view: EngineAdapter,
        fail: Callable[[Exception], None],
    ) -> None:
        self._store, self._flights, self._lineage, self._view, self._fail = store, flights, lineage, view, fail
        # `start()` may yield items, and is read again when a crawl resumes, so it counts as a page.
        self._of_starts = PageClaims()

    async def claim(self, key: bytes, item: object) -> bool:
        flight = self._flights.current()
        claims = flight.lease.claims if flight else self._of_starts
        if key in claims.won or key in claims.refused:
            return False
        # Until the store answers, so that a repeat on the same page is dropped meanwhile.
        claims.won.add(key)
        owner, lease = (self._lineage.identity(flight), flight.lease) if flight else (NO_PAGE, None)
        try:
            is_won = await self._ask(key, owner, lease)
        except FrontierError as error:
            if flight:
                flight.interrupted = True
            self._fail(error)
            raise
        if not is_won:
            claims.won.remove(key)
            claims.refused.add(key)
        elif flight:
            claims.undelivered.setdefault(id(item), (item, []))[1].append(key)
        return is_won

    async def _ask(self, key: bytes, owner: bytes, lease: Lease | None) -> bool:
        if not self._store.durable:
            return await self._store.claim(key, owner, lease)
        answer = asyncio.ensure_future(self._store.claim(key, owner, lease))
        # Scrapy closes the scheduler only after the last item, which during an outage would be never.
        while not (await asyncio.wait([answer], timeout=1))[0]:
            if self._view.closing:
                self._store.give_up()
        return answer.result()


def note_delivery(item: object) -> None:
    """Handles `item_scraped`. The item's keys stay taken even if its page fails for another item."""
    if isinstance(flight := current_work.get(), InFlightRequest):
        flight.lease.claims.undelivered.pop(id(item), None)
