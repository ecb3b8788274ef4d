"""What the record holds about one item."""

import json
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from scrapy import Request

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(slots=True)
class KnownItem:
    id: str
    stored: str
    """The entry as it was read."""
    crawl: int
    """The latest crawl that saw it. A crawl's number is the time at which it began."""
    page: str
    """The `page_id` of the page that it was last seen on, or "" if it came from none."""
    elsewhere: bool
    """Whether that crawl also saw it on another page."""
    bean: str
    key: dict[str, Any]
    data: dict[str, Any]
    time: int = 0
    """When `data` was read."""
    source: str = ""
    """In an endless crawl, the page and the place on it that `data` was read from."""
    confirmed: int = 0
    """With `rivals`, the latest crawl that read `data` itself."""
    rivals: dict[str, int] = field(default_factory=dict)
    """Digests of other values that the site gives for this key, each with how often it has come since `data` did."""

    @classmethod
    def of(cls, id: str, stored: str) -> "KnownItem":
        return cls(id, stored, *json.loads(stored))

    def entry(self) -> str:
        return _encode(
            [self.crawl, self.page, self.elsewhere, self.bean, self.key, self.data, self.time, self.source]
            + [self.confirmed, self.rivals] * bool(self.rivals)
        )


def page_id(request: Request) -> str:
    """Of the URL that the page began as, so it is the same for a link and for the redirects that it leads to."""
    url = request.meta.get("redirect_urls", (request.url,))[0].partition("#")[0]
    return blake2b(url.encode(), digest_size=10).hexdigest()
