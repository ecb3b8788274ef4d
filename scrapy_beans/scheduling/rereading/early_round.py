"""Beginning a loop's next round at once, whatever `revisit` says, when an edit gives other values."""

import asyncio
import json
import logging
from collections.abc import Callable

from scrapy.crawler import Crawler

from scrapy_beans import signals
from scrapy_beans.beans import options_of
from scrapy_beans.frontier.store import Store
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.spider import RegistryProtocol, has_beans
from scrapy_beans.scheduling.rereading.comparing import compare_on_recent_pages, edits_of
from scrapy_beans.scheduling.rereading.ledger import Ledger
from scrapy_beans.scheduling.rereading.rules import Rules, digest
from scrapy_beans.scheduling.store_sync import TICK_SECONDS, StoreSync

logger = logging.getLogger(__name__)


class EarlyRound:
    """A store knows a visit only by its key, and a list may hide the pages below it, so all visits are forgotten."""

    def __init__(self, crawler: Crawler, store: Store, sync: StoreSync, forget_visits: Callable[[], None]) -> None:
        assert has_beans(crawler.spider)
        self._crawler, self._spider, self._ledger = crawler, crawler.spider, Ledger(store, sync)
        self._forget_visits, self._edited = forget_visits, asyncio.Event()
        crawler.signals.connect(self._beans_changed, signals.beans_changed)

    async def run(self) -> None:
        # By then, a worker that joins has been given the chance to take the crawl's rules.
        while not EngineAdapter(self._crawler).opened:
            await asyncio.sleep(TICK_SECONDS / 10)
        # The rules whose values the visited pages may have. Those of an earlier run can no longer read a page.
        earlier: list[tuple[Rules, RegistryProtocol | None]] = [
            (Rules.from_data(json.loads(text)), None) for text in await self._ledger.read("loop")
        ]
        while True:
            self._edited.clear()
            registry = self._spider.bean_registry
            rules = Rules.of(digest(self._spider.rule_texts()), registry.beans)
            parts: set[str] = set()
            for place, (old, reader) in enumerate(earlier):
                # What a later edit missed was never counted as visited.
                parts |= await self._changed(old, reader, rules, registry, with_gains=place == 0)
            if parts:
                self._begin(parts)
            if parts or not earlier or earlier[0][1] is None:
                earlier = []
            self._ledger.write("loop", json.dumps(rules.data()))
            earlier.append((rules, registry))
            await self._edited.wait()

    def _beans_changed(self) -> None:
        self._edited.set()

    async def _changed(
        self, old: Rules, reader: RegistryProtocol | None, new: Rules, registry: RegistryProtocol, *, with_gains: bool
    ) -> set[str]:
        """The parts that give other values, or may, on pages that `revisit` can hold back."""
        if reader is None and old.text == new.text:
            return set()
        resting = {bean.__name__ for bean in (reader or registry).beans if options_of(bean).revisit}
        lists = {name for name, bean in new.beans.items() if bean.links}
        beans = new.beans.keys() if resting & lists else resting | (lists if resting else set())
        edits = {part: edit for bean in beans for part, edit in edits_of(old, new, bean).items()}
        if reader is None or not edits:
            return set(edits)
        verdicts = await compare_on_recent_pages(self._crawler, reader, registry, with_gains=with_gains)
        return {part for part, edit in edits.items() if verdicts.get(edit, with_gains)}

    def _begin(self, parts: set[str]) -> None:
        logger.warning(
            "A new round begins now, in which `revisit` skips no page, since the edit of %s may change their values.",
            ", ".join(sorted(parts)),
            extra={"spider": self._spider},
        )
        self._forget_visits()
