"""What other components may ask of the one that reads pages again after an edit of the rules."""

from typing import NamedTuple, Protocol

from scrapy import Request

from scrapy_beans.beans import Bean


class Loss(NamedTuple):
    """An edit that is in force and loses data. `url` is a page that shows it."""

    subject: str
    text: str
    url: str


class Rereading(Protocol):
    queued: int
    """How many pages this worker has queued again."""
    losses: list[Loss]
    """They are known once the crawl has nothing left to read."""

    @property
    def awaits_fix(self) -> bool:
        """Whether the crawl is kept from ending for a while, so that the user can mend the `losses`."""

    async def settled(self) -> int:
        """Wait a moment for the latest edit's pages to be queued, and return how many they are."""

    def is_news(self, item: Bean, request: Request | None, /) -> bool:
        """Note an item of the request's page. Return False if an earlier reading of the page has given it."""
