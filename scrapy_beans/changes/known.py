"""What the record holds about one item."""

import json
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from scrapy import Request

from scrapy_beans.beans import options_of
from scrapy_beans.sinks.sink import Record

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_encode_ascii = json.JSONEncoder().encode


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
    time: int
    """When `data` was read."""
    source: str
    """In an endless crawl, the page and the place on it that `data` was read from."""
    confirmed: int
    """With `rivals`, the latest crawl that read `data` itself."""
    rivals: dict[str, int]
    """Digests of other values that the site gives for this key, each with how often it has come since `data` did."""
    data: dict[str, Any]

    @classmethod
    def of(cls, id: str, stored: str) -> "KnownItem":
        return cls(id, stored, *json.loads(stored))

    @property
    def bean(self) -> str:
        return _parts_of(self.id)[0]

    @property
    def key(self) -> dict[str, Any]:
        return {name: self.data[name] for name in _parts_of(self.id)[1].split(",")}

    def entry(self) -> str:
        confirmed = self.confirmed if self.rivals else 0
        return text_of(
            [self.crawl, self.page, self.elsewhere, self.time, self.source, confirmed, self.rivals, self.data]
        )


def plain_entry(crawl: int, page: str, time: int, source: str, data: str) -> str:
    """`KnownItem.entry` for an item that has one page and no rivals, from the text of its data."""
    return f'[{crawl}, "{page}", false, {time}, "{source}", 0, {{}}, {data}]'


def is_unchanged(stored: str, data: str, crawl: int) -> bool:
    """Whether an earlier crawl left the entry with this very text of its data, and with no rivals."""
    return stored.endswith(f", {{}}, {data}]") and int(stored[1 : stored.index(",")]) < crawl


def text_of(value: object) -> str:
    """JSON as both the record and the log have it, so that an item is encoded once."""
    text = _encode(value)
    if text.isascii():
        return text
    # UTF-8 has no lone surrogates, and some readers end a line at these three.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode(errors="backslashreplace").decode()


def item_id(record: Record) -> str:
    """It is ASCII after the names, since a key may hold any character."""
    return f"{record.name} {','.join(options_of(record.bean).key)} {_encode_ascii(record.key)}"


def key_in(id: str) -> str:
    """The `Record.key` that the id was made from."""
    key: str = json.loads(_parts_of(id)[2])
    return key


def _parts_of(id: str) -> list[str]:
    """The bean's name, the names of its key's fields, and the key."""
    end = id.index(' "')
    return [*id[:end].rsplit(" ", 1), id[end + 1 :]]


def page_id(request: Request) -> str:
    """Of the URL that the page began as, so it is the same for a link and for the redirects that it leads to."""
    url = request.meta.get("redirect_urls", (request.url,))[0].partition("#")[0]
    return blake2b(url.encode(), digest_size=10).hexdigest()
