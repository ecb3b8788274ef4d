"""The recent past of a crawl that has no end."""

from collections import deque

from scrapy_beans.monitoring.tally import Tally

SLICES = 10


class Window:
    def __init__(self) -> None:
        self._slices: deque[Tally] = deque()
        self.healthy_past = Tally()
        """What left the window while all was well. It does the job of a baseline."""

    def add(self, latest: Tally, *, is_healthy: bool) -> None:
        self._slices.append(latest)
        if len(self._slices) > SLICES:
            oldest = self._slices.popleft()
            if is_healthy:
                self.healthy_past.add(Tally(oldest.counts, values=oldest.values))

    @property
    def is_full(self) -> bool:
        return len(self._slices) == SLICES

    @property
    def tally(self) -> Tally:
        """With the newest examples."""
        return Tally.sum(*reversed(self._slices))
