"""Giving a key to the first page that asks for it."""

import asyncio
from collections.abc import Callable

from scrapy_beans.engine.view import EngineView
from scrapy_beans.errors import FrontierError
from scrapy_beans.scheduling.flights import Flights
from scrapy_beans.scheduling.lineage import Lineage
from scrapy_beans.scheduling.store import Store

NO_PAGE = b"starts"


class Claims:
    """The store knows which page owns a key, so a page that is done again wins again, but only once per reading."""

    def __init__(
        self, store: Store, flights: Flights, lineage: Lineage, view: EngineView, fail: Callable[[Exception], None]
    ) -> None:
        self._store, self._flights, self._lineage, self._view, self._fail = store, flights, lineage, view, fail
        # `start()` may yield items, and is read again when a crawl resumes, so it counts as a page.
        self._asked_by_starts: set[bytes] = set()

    async def claim(self, key: bytes) -> bool:
        flight = self._flights.current()
        asked = flight.claimed if flight else self._asked_by_starts
        if key in asked:
            return False
        asked.add(key)
        try:
            return await self._ask(key, self._lineage.identity(flight) if flight else NO_PAGE)
        except FrontierError as error:
            if flight:
                flight.interrupted = True
            self._fail(error)
            raise

    async def _ask(self, key: bytes, owner: bytes) -> bool:
        if not self._store.durable:
            return await self._store.claim(key, owner)
        answer = asyncio.ensure_future(self._store.claim(key, owner))
        # Scrapy closes the scheduler only after the last item, which during an outage would be never.
        while not (await asyncio.wait([answer], timeout=1))[0]:
            if self._view.closing:
                self._store.give_up()
        return answer.result()
