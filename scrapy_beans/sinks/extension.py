"""The extension that hands scraped items to the sinks, and keeps the crawl in step with them."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any, Self

from itemadapter import is_item
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.utils.misc import load_object

from scrapy_beans.beans import Bean
from scrapy_beans.config import Config
from scrapy_beans.errors import SettingsError
from scrapy_beans.pipelines.per_bean import item_beans
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import SINK_REJECTED, DrivesOutputs, Opening, current_bean
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks.dead_letters import DeadLetterFile
from scrapy_beans.sinks.specs import Spec, read_specs
from scrapy_beans.sinks.writer import SinkWriter

logger = logging.getLogger(__name__)


def install(crawler: Crawler) -> None:
    if crawler.settings["BEANS_SINKS"] and _checked_specs(crawler):
        # Before `HealthExtension`, so that its finish reason wins over ours.
        add_component(crawler.settings, "EXTENSIONS", SinksExtension, -1)


class SinksExtension:
    """Only a frontier that outlives the process waits for commits. Any other crawl waits for them at its end."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._writers: list[SinkWriter] = []
        self._draining: asyncio.Task[None] | None = None
        self._has_met_non_bean = False
        self._outdated = CrawlState.of(crawler).outputs.outdated
        self._held_back = 0
        config = Config.from_settings(crawler.settings)
        self._is_durable = config.is_durable and issubclass(load_object(crawler.settings["SCHEDULER"]), DrivesOutputs)
        if self._is_durable:
            CrawlState.of(crawler).outputs.append(self)
        # Now, as the feeds do, so that it comes before the receivers of later extensions, which may change an item.
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        # With a shared frontier, wait for `prepare`: a worker that comes too late must not open the sinks.
        # With any other, open them now, so that a bad sink stops the crawl before the frontier is touched.
        if not (self._is_durable and config.is_shared):
            self._open()

    def prepare(self, opening: Opening) -> None:
        if opening is not Opening.LATE and not self._writers:
            self._open()

    async def flush(self) -> None:
        await asyncio.gather(*(writer.flush() for writer in self._writers))

    def _open(self) -> None:
        crawler = self._crawler
        assert crawler.spider is not None
        dead_letters = DeadLetterFile(crawler.spider.name)
        specs = _checked_specs(crawler)
        for spec in specs:
            spec.check_keys(item_beans(crawler))
        writers = [SinkWriter(crawler, spec, dead_letters) for spec in specs]
        try:
            for writer in writers:
                writer.open(item_beans(crawler))
        except Exception:
            for writer in writers:
                writer.close_now()
            raise
        self._writers = writers
        CrawlState.of(crawler).outputs.bean_checks.extend(writer.accept_beans for writer in writers)
        CrawlState.of(crawler).outputs.closings.append(self._are_complete)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._closed, signals.spider_closed)
        crawler.signals.connect(self._stopped, signals.engine_stopped)

    def _item_scraped(self, item: Any, response: object) -> Awaitable[None] | None:
        if self._outdated and getattr(response, "request", None) in self._outdated:
            self._held_back += 1
            return None
        original = current_bean.get()
        if isinstance(item, Bean):
            bean = type(item)
        elif original is not None and is_item(item):
            bean = type(original)
        else:
            self._note_non_bean(item)
            return None
        for writer in self._writers:
            writer.add(item, bean, original, is_repeatable=self._is_durable and response is not None)
        return self._wait_for_space() if any(writer.backlog.is_full for writer in self._writers) else None

    async def _wait_for_space(self) -> None:
        for writer in self._writers:
            await writer.backlog.wait_for_space()

    def _note_non_bean(self, item: object) -> None:
        self._crawler.stats.inc_value("beans/sinks/not_beans")
        if not self._has_met_non_bean:
            self._has_met_non_bean = True
            logger.warning("Sinks take only beans, so an item that is a %s reaches none.", type(item).__name__)

    def _idle(self) -> None:
        """Keep the crawl open until the last items are written, since a closing crawl gives up on an outage."""
        if any(writer.backlog for writer in self._writers):
            if self._draining is None or self._draining.done():
                self._draining = asyncio.create_task(self._drain())
            raise DontCloseSpider
        if any(writer.mostly_rejected for writer in self._writers):
            raise CloseSpider(SINK_REJECTED)

    async def _drain(self) -> None:
        await asyncio.gather(*(writer.backlog.drain() for writer in self._writers))
        EngineAdapter(self._crawler).wake()

    async def _closed(self) -> None:
        if self._held_back:
            logger.warning(
                "Items that went to no sink: %d. Their kept pages may be older than what the sinks hold, since a later "
                "crawl failed to get them, or did not keep them. Crawl with BEANS_REVALIDATE = True to renew them.",
                self._held_back,
            )
        await asyncio.gather(*(writer.finish_writing() for writer in self._writers))
        await asyncio.gather(*(writer.close() for writer in self._writers if not writer.deletes))

    async def _stopped(self) -> None:
        """What is gone is known only after the verdict, which another handler of `spider_closed` gives."""
        await asyncio.gather(*(writer.close() for writer in self._writers if writer.deletes))

    async def _are_complete(self) -> bool:
        await asyncio.gather(*(writer.backlog.drain() for writer in self._writers))
        return not any(writer.fault or writer.mostly_rejected for writer in self._writers)


def _checked_specs(crawler: Crawler) -> list[Spec]:
    specs = read_specs(crawler.settings["BEANS_SINKS"])
    for spec in specs:
        if spec.delete_gone and not (crawler.settings["BEANS_CHANGES"] or crawler.settings.getbool("BEANS_OFFLINE")):
            raise SettingsError(
                f'BEANS_SINKS, {spec.label}: "delete_gone" needs the setting BEANS_CHANGES, which finds out what is '
                'gone. Set it, as in BEANS_CHANGES = "changes.jsonl", or take out "delete_gone".'
            )
    if has_beans(crawler.spider):
        beans = item_beans(crawler)
        for spec in specs:
            spec.refuse_unknown_beans(beans)
            spec.beans_by_name(beans)
    return specs
