"""The entries of one lane in memory, ordered so that a host with no room is passed over in one step."""

from heapq import heappop, heappush
from typing import NamedTuple

from scrapy_beans.frontier.store import Payload
from scrapy_beans.runtime.limiter import Capacity


class Waiting(NamedTuple):
    rank: int
    turn: float
    number: int
    host: str
    payload: Payload


class HostQueues:
    def __init__(self) -> None:
        self._queues: dict[str, list[Waiting]] = {}
        # The first of each host, and some that were first until a more urgent one came.
        self._heads: list[Waiting] = []
        self._listed: set[int] = set()

    def push(self, waiting: Waiting) -> None:
        queue = self._queues.setdefault(waiting.host, [])
        heappush(queue, waiting)
        self._list(queue[0])

    def pop(self, room: Capacity) -> Waiting | None:
        """The first entry whose host has room."""
        passed = []
        while self._heads and not room.fits(self._heads[0].host):
            passed.append(heappop(self._heads))
        first = heappop(self._heads) if self._heads else None
        for head in passed:
            if head is self._queues[head.host][0]:
                heappush(self._heads, head)
            else:
                self._listed.remove(head.number)
        if first:
            self._listed.remove(first.number)
            queue = self._queues[first.host]
            heappop(queue)
            if queue:
                self._list(queue[0])
            else:
                del self._queues[first.host]
        return first

    def _list(self, head: Waiting) -> None:
        if head.number not in self._listed:
            self._listed.add(head.number)
            heappush(self._heads, head)
