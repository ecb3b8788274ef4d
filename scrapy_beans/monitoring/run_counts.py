"""One run's counts, in which each request has its latest outcome only."""

from collections import Counter
from typing import Any
from uuid import uuid4

from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.tally import SLICES, Tally, whole_numbers
from scrapy_beans.runtime.state import CrawlState

_RETRIES_REMEMBERED = 1000

_Parts = dict[frozenset[tuple[str, int]], Tally]


class RunCounts:
    """Counts are kept apart by the declarations that they were made under, so an edited field starts clean.

    A failed page is stored with its own counts. Whichever run retries it subtracts them again.
    """

    def __init__(self, state: CrawlState, schema: Schema) -> None:
        self.id, self.schema, self._state = uuid4().hex, schema, state
        self.tally = Tally(declarations=schema.declarations)
        """The counts since the last `cut`, but for those that `latest` fetches from the crawl's state."""
        self.streaks: Counter[str] = Counter()
        """For each required field, on how many of its latest pages in a row it had no value."""
        self.retried: set[str] = set()
        """Some of the URLs whose counts were taken back from other runs, and so are no examples any more."""
        self._earlier: _Parts = {}
        self._corrections: _Parts = {}
        self._slices: dict[int, Tally] = {}
        self._slice = 0
        self._taken: Counter[str] = Counter()
        self._subtracted: dict[str, None] = {}

    @property
    def latest(self) -> Tally:
        stats = self._state.stats
        # Scrapy counts the items.
        scraped, dropped = stats.get("item_scraped_count", 0), stats.get("item_dropped_count", 0)
        items = {"items": scraped + dropped, "items/scraped": scraped, "items/dropped": dropped}
        for name, now in (*items.items(), ("skipped", self._state.skipped)):
            self.tally.counts[name] += now - self._taken[name]
            self._taken[name] = now
        return self.tally

    def own(self) -> Tally:
        """What this run has read."""
        return Tally.sum(self.latest, *map(self.schema.adopt, self._earlier.values()))

    def parts(self) -> list[Tally]:
        """What this run adds to its crawl: its own counts, less those that it took back from other runs."""
        return [self.latest, *self._earlier.values(), *self._corrections.values()]

    def is_current(self, schema: Schema) -> bool:
        return schema.declarations.items() <= self.schema.declarations.items()

    def add(self, counts: Counter[str], schemas: list[Schema]) -> Tally:
        """Add the counts of a page that these beans read, and return the tally that took them."""
        is_current = all(map(self.is_current, schemas))
        tally = self.tally if is_current else _part(self._earlier, _declarations(schemas))
        tally.counts.update({name: count for name, count in counts.items() if count})
        return tally

    def to_store(self, url: str, counts: Counter[str], schemas: list[Schema]) -> dict[str, Any]:
        """A failed page's counts as plain data, which is stored with its request."""
        return {
            "version": 1,
            "id": uuid4().hex,
            "run": self.id,
            "slice": self._slice if all(map(self.is_current, schemas)) else -1,
            "url": url,
            "counts": dict(counts),
            "declarations": _declarations(schemas),
        }

    def subtract(self, stored: dict[str, Any]) -> None:
        """Take out the counts of a page's earlier attempt, as `to_store` gave them."""
        # A redirect copies the stored counts, so two requests may end with the same ones.
        if stored["id"] in self._subtracted:
            return
        self._subtracted[stored["id"]] = None
        if len(self._subtracted) > _RETRIES_REMEMBERED:
            del self._subtracted[next(iter(self._subtracted))]
        counts, declarations = whole_numbers(stored["counts"]), stored["declarations"]
        if stored["run"] != self.id:
            _part(self._corrections, declarations).counts.subtract(counts)
            if len(self.retried) < _RETRIES_REMEMBERED:
                self.retried.add(stored["url"])
            return
        if stored["slice"] == self._slice:
            self.tally.counts.subtract(counts)
        else:
            _part(self._earlier, declarations).counts.subtract(counts)
            self._slices.get(stored["slice"], Tally()).counts.subtract(counts)
        for tally in (self.tally, *self._earlier.values(), *self._slices.values()):
            tally.drop_examples({stored["url"]})
            # If a login wall is still there, the retried pages fail again.
            tally.targets.clear()

    def cut(self) -> Tally:
        """Close the latest slice of the counts, and return it."""
        latest = self._slices[self._slice] = self.latest
        self._slices.pop(self._slice - SLICES, None)
        _part(self._earlier, self.schema.declarations).add(latest)
        self._slice += 1
        self.tally = Tally(declarations=self.schema.declarations)
        return latest

    def change_schema(self, schema: Schema) -> list[str]:
        """Return the names of the new and edited fields, which are judged from now on."""
        self.cut()
        edited = [name for name, _ in schema.declarations.items() - self.schema.declarations.items()]
        for name in edited:
            self.streaks.pop(name, None)
        self.schema, self.tally.declarations = schema, schema.declarations
        return edited


def _declarations(schemas: list[Schema]) -> dict[str, int]:
    return {name: digest for schema in schemas for name, digest in schema.declarations.items()}


def _part(parts: _Parts, declarations: dict[str, int]) -> Tally:
    return parts.setdefault(frozenset(declarations.items()), Tally(declarations=declarations))
