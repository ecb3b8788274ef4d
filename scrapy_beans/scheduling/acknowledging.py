"""Telling the store that a page is done, but only once its items are safe."""

import asyncio
from collections.abc import Sequence

from scrapy_beans.frontier.store import Done
from scrapy_beans.runtime.outputs import Output
from scrapy_beans.scheduling.pump import StoreSync


class Acknowledger:
    """Pages that finish during one flush share the next, and the crawl goes on meanwhile."""

    def __init__(self, outputs: Sequence[Output], pump: StoreSync) -> None:
        self._outputs = outputs
        self._pump = pump
        self._waiting: list[Done] = []
        self._poked = asyncio.Event()
        self._stopping = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, finished: list[Done]) -> None:
        if not self._outputs:
            self._pump.changes.done.extend(finished)
        elif finished:
            self._waiting.extend(finished)
            self._poked.set()

    def stop(self) -> None:
        """Have `run` return once nothing waits."""
        self._stopping = True
        self._poked.set()

    async def run(self) -> None:
        while self._waiting or not self._stopping:
            self._poked.clear()
            if count := len(self._waiting):
                await asyncio.gather(*(output.flush() for output in self._outputs))
                self._pump.changes.done.extend(self._waiting[:count])
                del self._waiting[:count]
                self._pump.poke()
            else:
                await self._poked.wait()
