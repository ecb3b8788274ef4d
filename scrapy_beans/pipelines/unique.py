"""Dropping items whose chosen fields repeat."""

import dataclasses
import datetime as dt
import json
from collections.abc import Iterable
from hashlib import blake2b
from typing import TypeVar

from scrapy import Spider
from scrapy.exceptions import DropItem

from scrapy_beans.beans import Bean
from scrapy_beans.errors import DeclarationError
from scrapy_beans.pipelines.data import canonical_data
from scrapy_beans.runtime.state import CrawlState

T = TypeVar("T")


class Unique:
    """A pipeline that drops an item if an earlier one of its bean had the same values in all these fields.

    It holds no state: what has been seen is kept with the frontier, for all workers and for a resumed crawl.
    An item whose chosen fields are all empty is always kept.

    Args:
        *fields: The names of the fields to compare.

    Example:
        ```python
        class Book(Bean, url="/book/{id}", pipelines=[Unique("title", "author")]):
            title: str = Text("h1")
            author: str = Text(".author")
        ```
    """

    def __init__(self, *fields: str) -> None:
        if not fields or not all(isinstance(name, str) and name for name in fields):
            raise DeclarationError(f'Unique takes the names of fields, as in Unique("title", "author"), not {fields}.')
        self._fields = fields

    def __repr__(self) -> str:
        return f"Unique({', '.join(map(repr, self._fields))})"

    async def process_item(self, item: T, spider: Spider) -> T:
        if not isinstance(item, Bean):
            raise TypeError(f"{self} got a {type(item).__name__}. List it before the pipeline that replaces the bean.")
        values = {name: canonical_data(getattr(item, name), _since_epoch) for name in self._fields}
        if all(value in (None, "", [], {}) for value in values.values()):
            return item
        text = json.dumps([type(item).__name__, values], sort_keys=True)
        if await CrawlState.of(spider.crawler).journal.claim(blake2b(text.encode(), digest_size=16).digest(), item):
            return item
        spider.crawler.stats.inc_value("beans/unique/dropped")
        raise DropItem(f"An earlier {type(item).__name__} had the same {', '.join(self._fields)}", log_level="DEBUG")


def check_filters(bean: type[Bean], pipelines: Iterable[object]) -> None:
    """Refuse a `Unique` among the bean's pipelines that names no field of it, or that is listed twice."""
    names = [field.name for field in dataclasses.fields(bean)]
    earlier: list[set[str]] = []
    for unique in (each for each in pipelines if isinstance(each, Unique)):
        place = f"{bean.__name__}, pipelines: {unique}"
        for name in unique._fields:
            if name not in names and not hasattr(bean, name):
                raise DeclarationError(f"{place} names {name!r}, which is not a field. Choose from {', '.join(names)}.")
        if set(unique._fields) in earlier:
            raise DeclarationError(f"{place} is listed twice, and would drop all that the first let by. Remove one.")
        earlier.append(set(unique._fields))


def _since_epoch(moment: dt.datetime) -> str:
    """Stored frontiers hold digests of this spelling."""
    return str(moment - dt.datetime(1970, 1, 1, tzinfo=dt.UTC))
