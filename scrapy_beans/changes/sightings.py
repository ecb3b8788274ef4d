"""What one more sight of an item does to its entry in the record."""

import json
from typing import Any, NamedTuple

from scrapy_beans.changes.comparing import Comparison
from scrapy_beans.changes.known import KnownItem, is_unchanged, plain_entry, text_of
from scrapy_beans.changes.log import line_of, line_of_new
from scrapy_beans.changes.record import Change, Update
from scrapy_beans.sinks.sink import Record

MOST_RIVALS = 50
RIVAL_TURNS = 2
"""While a site gives two values in each round of a loop, one cannot come more often than this without the other."""


class Sighting(NamedTuple):
    id: str
    item: Any
    """The item or its fields. It gives only the types, since what it holds may be changed after `record` is made."""
    record: Record
    page: str
    source: str
    """Only in an endless crawl: `page`, and how many items of this key came before it there."""
    time: int


def judge(seen: Sighting, stored: str | None, crawl: int) -> tuple[Update, dict[str, Any] | None]:
    """The update, and the item's `before` if it is a known rival of the stored values.

    A site may give one key two sets of values, in any order. That is a change only when it is first met.
    """
    record = seen.record
    bean, text = record.bean, text_of(record.data)
    if stored is None or is_unchanged(stored, text, crawl):
        entry = plain_entry(crawl, seen.page, seen.time, seen.source, text)
        if stored is None:
            return Update(seen.id, None, entry, seen.page, "new", line_of_new(record, text, seen.time)), None
        return Update(seen.id, stored, entry, seen.page), None

    # Both have been through JSON, which joins two surrogates into one character.
    known, data = KnownItem.of(seen.id, stored), json.loads(text)
    is_again = known.crawl == crawl
    known.elsewhere = is_again and (known.elsewhere or known.page != seen.page)
    known.crawl, known.page = max(crawl, known.crawl), seen.page
    if record.failed:
        data = data | {name: known.data[name] for name in record.failed if name in known.data}
    before: dict[str, Any] = {}
    if data != known.data:
        comparison = Comparison.of(bean)
        before = comparison.before(seen.item, data, known.data, seen.time, known.time)
    if before:
        is_elsewhere = seen.source != known.source if seen.source else is_again or bool(known.rivals)
        digest = comparison.digest(data, seen.time)
        if is_elsewhere and digest in known.rivals and not (seen.source and known.rivals[digest] >= RIVAL_TURNS):
            known.rivals[digest] += 1
            return _update(known), None if seen.source else before
        known.rivals.pop(digest, None)
        if is_elsewhere:
            known.rivals[comparison.digest(known.data, known.time)] = 0
    if known.rivals:
        known.rivals = dict.fromkeys(list(known.rivals)[-MOST_RIVALS:], 0)
    known.data, known.time, known.source, known.confirmed = data, seen.time, seen.source, crawl
    return _update(known, "changed" if before else None, before), None


def doubt_of(seen: Sighting, before: dict[str, Any]) -> list[Any]:
    """What `settle` needs of a rival, as JSON data."""
    return [seen.time, {name: seen.record.data[name] for name in before}]


def settle(known: KnownItem, doubt: list[Any]) -> Update:
    """The crawl has ended, and met only a rival of the known values. So that is what the item now is."""
    known.time, values = doubt
    before = {name: known.data.get(name) for name, value in values.items() if known.data.get(name) != value}
    known.data |= values
    known.rivals = {}
    return _update(known, "changed" if before else None, before)


def _update(known: KnownItem, change: Change | None = None, before: dict[str, Any] | None = None) -> Update:
    line = line_of(change, known, known.time, before) if change else ""
    return Update(known.id, known.stored, known.entry(), known.page, change, line)
