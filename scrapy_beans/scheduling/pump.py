"""The task that carries changes to the store, and its replies back."""

import asyncio
from collections.abc import Callable

from scrapy import Request

from scrapy_beans.frontier.store import Changes, Done, Store, StoreReply
from scrapy_beans.runtime.limiter import Capacity

TICK_SECONDS = 0.25


class StoreSync:
    """Scrapy calls a scheduler synchronously and a store may be far away, so changes gather here between exchanges.

    `prepare` is called before each exchange, and says how much may be leased. `deliver` gets the reply.
    """

    def __init__(self, store: Store, prepare: Callable[[], Capacity], deliver: Callable[[StoreReply], None]) -> None:
        self._store = store
        self._prepare = prepare
        self._deliver = deliver
        self._poked = asyncio.Event()
        self._exchanging = False
        self._stopping = False
        self._deferred: list[Done] = []
        self.changes = Changes()

    @property
    def busy(self) -> bool:
        """Whether the last reply is out of date."""
        return self._exchanging or bool(self.changes)

    def poke(self) -> None:
        self._poked.set()

    def stop(self) -> None:
        """Have `run` return once the store has all the changes."""
        self._stopping = True
        self.poke()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._poked.clear()
            room, last = self._prepare(), self._stopping
            changes, self.changes = self.changes, Changes()
            changes.done += self._deferred
            self._exchanging = True
            reply = await self._store.exchange(changes, Capacity(0, 0) if last else room)
            self._exchanging = False
            self._deferred = reply.deferred
            _reset_repeated_leases(reply)
            self._deliver(reply)
            if last:
                return
            if self.changes.done or reply.pushed:
                self.poke()
            # The engine asks for nothing while it is paused or overloaded, but requests still finish then.
            tick = loop.call_later(min(TICK_SECONDS, reply.retry_in or TICK_SECONDS), self.poke)
            await self._poked.wait()
            tick.cancel()


def _reset_repeated_leases(reply: StoreReply) -> None:
    """A page that is read again asks anew for the keys that it was refused. The items that it gave stay given."""
    for lease in reply.leases:
        if lease.claims.refused:
            lease.claims.refused.clear()
            if isinstance(lease.payload, Request):
                lease.payload = lease.payload.copy()
