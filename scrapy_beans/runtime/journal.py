"""Notes and claims that a component keeps with the crawl, for its other workers and later runs to read."""

import math
import time
from collections.abc import Callable
from typing import Protocol

_SECONDS_BETWEEN_WRITES = 1


class JournalBackend(Protocol):
    """Where the notes and claims are kept. The scheduler provides one over the frontier's store."""

    async def read(self, prefix: str) -> dict[str, str]: ...

    async def claim(self, key: bytes, item: object) -> bool: ...


class _NoFrontier:
    """The backend under another scheduler: it has no notes, and keeps claims in memory."""

    def __init__(self) -> None:
        self._claimed: set[bytes] = set()

    async def read(self, prefix: str) -> dict[str, str]:
        return {}

    async def claim(self, key: bytes, item: object) -> bool:
        is_new = key not in self._claimed
        self._claimed.add(key)
        return is_new


class Journal:
    """Lets components use the frontier without depending on the scheduler. Only a durable store keeps notes."""

    def __init__(self) -> None:
        self.backend: JournalBackend = _NoFrontier()
        self.sources: list[Callable[[], dict[str, str]]] = []
        """Each gives the notes, by name, that have changed since it was last asked."""
        self._written = 0.0

    async def read(self, prefix: str) -> dict[str, str]:
        """The notes whose names have this prefix. The store is open from `spider_opened` to `spider_idle`."""
        return await self.backend.read(prefix)

    async def claim(self, key: bytes, item: object) -> bool:
        """Claim `key` for an item of the current page.

        Return False if another page owns it, or if this page has already claimed it.
        """
        return await self.backend.claim(key, item)

    def collect(self, *, at_once: bool) -> dict[str, str]:
        """The changed notes, at most once a second unless `at_once`.

        The scheduler passes `at_once` with every acknowledgement, so a kill loses no note of a page that is done.
        """
        if not at_once and time.monotonic() - self._written < _SECONDS_BETWEEN_WRITES:
            return {}
        self._written = time.monotonic()
        return {name: text for source in self.sources for name, text in source().items()}

    def write_soon(self) -> None:
        """Have the notes written in the next exchange with the store, however recently they were last written."""
        self._written = -math.inf
