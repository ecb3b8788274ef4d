"""Reading a failed page only once when the user retries it and an edit of the rules has queued it too."""

import asyncio
from hashlib import sha1

from scrapy import Request

from scrapy_beans import meta
from scrapy_beans.frontier.store import Done, Lease, Store
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.scheduling.in_flight import InFlightRequests
from scrapy_beans.scheduling.store_sync import StoreSync


class Admission:
    """Whichever of the two requests is leased first claims the failure. The other is done without a download."""

    def __init__(self, store: Store, sync: StoreSync, in_flight: InFlightRequests, engine: EngineAdapter) -> None:
        self._store, self._sync, self._in_flight, self._engine = store, sync, in_flight, engine
        self._waiting: asyncio.Queue[tuple[str, Lease, Request]] = asyncio.Queue()

    def __len__(self) -> int:
        return self._waiting.qsize()

    def holds_back(self, lease: Lease, request: Request) -> bool:
        reread = request.meta.get(meta.REREAD)
        reading = reread if reread and reread["failure"] else request.meta.get(meta.READING)
        if reading:
            self._waiting.put_nowait((reading["id"], lease, request))
        return bool(reading)

    async def run(self) -> None:
        while True:
            reading, lease, request = await self._waiting.get()
            owner = b"edit" if meta.REREAD in request.meta else b"retry"
            if await self._store.claim(sha1(f"failure {reading}".encode()).digest(), owner):
                self._in_flight.receive(lease, request)
                self._engine.wake()
            else:
                self._sync.changes.done.append(Done(lease))
                self._sync.request_exchange()
