"""What other components may ask of the one that reads pages again after an edit of the rules."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from scrapy import Request

from scrapy_beans.beans import Bean
from scrapy_beans.extraction import Outcome
from scrapy_beans.runtime.spider import RegistryProtocol


class Loss(NamedTuple):
    """An edit that is in force and loses data. `url` is a page that shows it."""

    subject: str
    text: str
    url: str


class PageSample(Protocol):
    def read(self, bean: str, *registries: RegistryProtocol) -> AsyncIterator[list[tuple[type[Bean], Outcome]]]:
        """For each recent page of a bean, what each registry's bean of that name makes of it. Nothing is fetched."""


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
