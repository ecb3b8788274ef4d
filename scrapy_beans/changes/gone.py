"""Decides which of the items that a crawl has not seen are gone."""

from collections.abc import Sequence
from typing import Protocol

from scrapy.crawler import Crawler

from scrapy_beans.changes.known import KnownItem
from scrapy_beans.changes.record import ChangeRecord


class Tracker(Protocol):
    """What `GoneItems` needs of the extension that makes it."""

    @property
    def record(self) -> ChangeRecord: ...

    @property
    def table(self) -> str: ...

    @property
    def crawl(self) -> int: ...

    async def retire(self, items: Sequence[KnownItem]) -> None: ...


class GoneItems:
    def __init__(self, crawler: Crawler, tracker: Tracker) -> None:
        self._crawler = crawler
        self._tracker = tracker

    async def open(self) -> None:
        """Called once the tracker's record, table and crawl are known."""

    async def flush(self) -> None:
        """Called after the tracker has stored the items seen so far, and before their pages are acknowledged."""

    async def conclude(self, reason: str) -> None:
        """Called once, at close, when the verdict is known and the sinks can still delete."""
