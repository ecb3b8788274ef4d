"""The counts of a crawl's other workers and earlier runs, kept with its frontier."""

import json
import logging
from collections.abc import Callable
from uuid import uuid4

from scrapy_beans.engine.journal import Journal
from scrapy_beans.monitoring.tally import Tally

logger = logging.getLogger(__name__)

PREFIX = "health/"
VERSION = 1


class Notes:
    def __init__(self, journal: Journal, own: Callable[[], Tally]) -> None:
        self._journal, self._own = journal, own
        self._name = PREFIX + uuid4().hex
        self._written = ""
        self._names: list[str] = []
        self._judged: list[str] = []
        self.others: list[Tally] = []
        self.is_retry = False
        """Whether the crawl had already finished once, and was opened again for its failed pages."""
        journal.sources.append(self._changed)

    async def read(self) -> None:
        tallies, judged = {}, set()
        for name, text in (await self._journal.read(PREFIX)).items():
            try:
                data = json.loads(text)
                if data["version"] != VERSION:
                    raise ValueError(f"version {data['version']}")
                # A worker that reached the same end a moment ago has judged this run too.
                if self._name not in data["judged"]:
                    judged.update(data["judged"])
                if name != self._name:
                    tallies[name] = Tally.from_data(data)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                logger.warning("The verdict leaves out the counts in %s, which cannot be read: %r", name, error)
        self._names = list(tallies)
        self.is_retry = bool(judged)
        self.others = [tally.successes() if name in judged else tally for name, tally in tallies.items()]

    def mark_judged(self) -> None:
        self._judged = [self._name, *self._names]

    def _changed(self) -> dict[str, str]:
        text = json.dumps({"version": VERSION, "judged": self._judged, **self._own().data()})
        if text == self._written:
            return {}
        self._written = text
        return {self._name: text}
