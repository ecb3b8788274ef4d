"""The counts of a crawl's other workers and earlier runs, kept with its frontier."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Mapping

from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.runtime.journal import Journal

logger = logging.getLogger(__name__)

PREFIX = "health/"
VERSION = 2


class Notes:
    """Each run writes one note, under its id, and reads those of the others."""

    def __init__(self, journal: Journal, run_id: str, own: Callable[[], list[Tally]]) -> None:
        self._journal, self._id, self._own = journal, run_id, own
        self._written = ""
        self.others: dict[str, list[Tally]] = {}
        journal.sources.append(self._changed)

    async def read(self) -> None:
        self.others = parse_notes(await self._journal.read(PREFIX), by_worker=True)
        self.others.pop(self._id, None)

    def _changed(self) -> dict[str, str]:
        text = json.dumps({"version": VERSION, "parts": [part.data() for part in self._own()]})
        if text == self._written:
            return {}
        self._written = text
        return {PREFIX + self._id: text}


def parse_notes(notes: Mapping[str, str], *, by_worker: bool = False) -> dict[str, list[Tally]]:
    """The counts of each run, by its id."""
    runs, finished = {}, set()
    for name, text in notes.items():
        try:
            data = json.loads(text)
            if data["version"] not in (1, VERSION):
                raise ValueError(f"version {data['version']}")
            finished.update(data.get("judged", ()))
            runs[name] = [Tally.from_data(part) for part in data.get("parts", [data])]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if by_worker:
                logger.warning("The verdict leaves out the counts in %s, which cannot be read: %r", name, error)
    # A finished crawl has a worker, or a newer note, only if its failed pages were retried.
    was_retried = bool(finished) and (by_worker or not finished.issuperset(runs))
    return {
        name.removeprefix(PREFIX): [*map(_without_failures, parts)] if was_retried and name in finished else parts
        for name, parts in runs.items()
    }


def _without_failures(tally: Tally) -> Tally:
    """The failed pages that go with a version 1 note carry no counts for a retry to take back, so all go at once."""
    counts: Counter[str] = Counter()
    for name, count in tally.counts.items():
        if name.endswith(("/missing", "/lost")):
            counts[name.rpartition("/")[0] + "/unread"] += count
        elif not name.endswith("/failed"):
            counts[name] += count
    counts["requests"] -= tally.counts["requests/failed"]
    return Tally(counts)
