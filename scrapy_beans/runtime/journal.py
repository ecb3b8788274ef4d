"""Notes and claims that a component keeps with the crawl, for its other workers and later runs to read."""

import math
import time
from collections.abc import Awaitable, Callable

_SECONDS_BETWEEN_WRITES = 1


class Journal:
    """With the memory store, or under another scheduler, no note is written or read, and claims are in memory."""

    def __init__(self) -> None:
        self.sources: list[Callable[[], dict[str, str]]] = []
        """Each gives the notes, by name, that have changed since it was last asked."""
        self.read: Callable[[str], Awaitable[dict[str, str]]] = _nothing
        """The crawl's notes whose names have a prefix. The store is open from `spider_opened` to `spider_idle`."""
        self.claim: Callable[[bytes, object], Awaitable[bool]] = self._claim_here
        """Claim a key for an item of the current page. False if another page has it, or this one has asked before."""
        self._claimed: set[bytes] = set()
        self._written = 0.0

    def collect(self, *, at_once: bool) -> dict[str, str]:
        """The scheduler asks at once with a worker's last acknowledgement, so a finished crawl has all its notes."""
        if not at_once and time.monotonic() - self._written < _SECONDS_BETWEEN_WRITES:
            return {}
        self._written = time.monotonic()
        return {name: text for source in self.sources for name, text in source().items()}

    def hurry(self) -> None:
        """Have the notes collected for the next exchange."""
        self._written = -math.inf

    async def _claim_here(self, key: bytes, item: object) -> bool:
        is_new = key not in self._claimed
        self._claimed.add(key)
        return is_new


async def _nothing(prefix: str) -> dict[str, str]:
    return {}
