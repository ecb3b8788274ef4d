"""How the spider and the scheduler tell the tracking of changes which pages a crawl has been led to."""

from collections.abc import Callable, Sequence
from typing import Protocol

from scrapy import Request
from scrapy.http import Response

from scrapy_beans.beans import Bean
from scrapy_beans.extraction import FoundLink


class LinkWatcher(Protocol):
    """`CrawlState.link_watcher`. These are calls and not signals, which would cost every crawl time for each link."""

    key_of: Callable[[Request], bytes] | None
    """What tells a request from its duplicates. Our scheduler sets it."""

    def offered(self, request: Request, page: Response | None) -> None:
        """The spider has made a request, which a middleware may yet drop. A sitemap's entry has no `page`."""

    def passed_over(self, link: FoundLink, beans: Sequence[type[Bean]], page: Response) -> None:
        """A link is not followed. `beans` would have read its page. If there are none, it fits no bean."""

    def arrived(self, request: Request) -> None:
        """A request has passed the middlewares, and is about to be stored."""

    def queued(self, request: Request, key: bytes | None) -> None:
        """The scheduler has taken a request. The store may yet skip it, as a duplicate or for `revisit`."""
