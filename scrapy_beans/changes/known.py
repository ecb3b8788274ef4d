"""What the record holds about one item."""

import json
from dataclasses import dataclass
from typing import Any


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

    @classmethod
    def of(cls, id: str, stored: str) -> "KnownItem":
        return cls(id, stored, *json.loads(stored)[:6])
