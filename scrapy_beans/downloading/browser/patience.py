"""The time that a page is given. It cannot load while the crawl's event loop is held up, so that does not count."""

import asyncio
import time

POLL_SECONDS = 0.03
_LONGEST_POLL_SECONDS = 0.1


class Deadline:
    """It runs down only in `wait`, so the time that a busy page takes to answer a question is not counted either."""

    def __init__(self, seconds: float) -> None:
        self._seconds = self._left = seconds

    @property
    def used(self) -> float:
        return self._seconds - self._left

    @property
    def spent(self) -> bool:
        return self._left <= 0

    async def wait(self, seconds: float = POLL_SECONDS) -> None:
        until = self._left - seconds
        while self._left > until:
            start = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)
            self._left -= min(time.monotonic() - start, _LONGEST_POLL_SECONDS)
