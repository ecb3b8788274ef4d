"""The crawl's `Journal` as kept in the frontier's store, where a key goes to the first page that claims it."""

import asyncio
from collections.abc import Callable

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import Lease, PageClaims, Store
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import current_page
from scrapy_beans.scheduling.entries import EntryFactory
from scrapy_beans.scheduling.in_flight import InFlightRequest, InFlightRequests

NO_PAGE = b"starts"


class StoreJournal:
    """A `JournalBackend`.

    The store records which page owns a key. So a page that is read again, after a kill for example, gets its keys
    again, but each only once per reading.
    """

    def __init__(
        self,
        store: Store,
        in_flight: InFlightRequests,
        entries: EntryFactory,
        engine: EngineAdapter,
        fail: Callable[[Exception], None],
    ) -> None:
        self._store, self._in_flight, self._entries, self._engine, self._fail = store, in_flight, entries, engine, fail
        # `start()` may yield items, and is read again when a crawl resumes, so it counts as a page.
        self._of_starts = PageClaims()

    async def read(self, prefix: str) -> dict[str, str]:
        return await self._store.notes(prefix)

    async def claim(self, key: bytes, item: object) -> bool:
        page = self._in_flight.current()
        claims = page.lease.claims if page else self._of_starts
        if key in claims.won or key in claims.refused:
            return False
        # Added before the store answers, so that a repeat on the same page is refused meanwhile.
        claims.won.add(key)
        owner, lease = (self._entries.identity(page), page.lease) if page else (NO_PAGE, None)
        try:
            is_won = await self._ask(key, owner, lease)
        except FrontierError as error:
            if page:
                page.interrupted = True
            self._fail(error)
            raise
        if not is_won:
            claims.won.remove(key)
            claims.refused.add(key)
        elif page:
            claims.undelivered.setdefault(id(item), (item, []))[1].append(key)
        return is_won

    async def _ask(self, key: bytes, owner: bytes, lease: Lease | None) -> bool:
        if not self._store.durable:
            return await self._store.claim(key, owner, lease)
        answer = asyncio.ensure_future(self._store.claim(key, owner, lease))
        # Scrapy closes the scheduler only after the last item, which during an outage would be never.
        while not (await asyncio.wait([answer], timeout=1))[0]:
            if self._engine.closing:
                self._store.give_up()
        return answer.result()


def note_delivery(item: object) -> None:
    """Handles `item_scraped`. The item's keys stay taken even if its page fails for another item."""
    if isinstance(page := current_page.get(), InFlightRequest):
        page.lease.claims.undelivered.pop(id(item), None)
