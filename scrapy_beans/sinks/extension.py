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
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.current_bean import current_bean
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks.dead_letters import DeadLetterFile
from scrapy_beans.sinks.specs import Spec, read_specs
from scrapy_beans.sinks.writer import SinkWriter

logger = logging.getLogger(__name__)

FAULT = "beans_storage_error"
REJECTED = "beans_sink_rejected"


def install(crawler: Crawler) -> None:
    if crawler.settings["BEANS_SINKS"] and _checked_specs(crawler):
        # Before the alarm, whose finish reason then wins over ours.
        add_component(crawler.settings, "EXTENSIONS", SinksExtension, -1)


class SinksExtension:
    """Only a frontier that outlives the process waits for commits. Any other crawl waits for them at its end."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._channels: list[SinkWriter] = []
        self._draining: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        frontier = Config.from_settings(crawler.settings).frontier if _has_our_scheduler(crawler) else "memory"
        self._is_durable = frontier != "memory"
        if self._is_durable:
            CrawlState.of(crawler).outputs.append(self)
        # Only Redis can tell whether this worker is late. Elsewhere a bad sink need not touch the frontier.
        if frontier != "redis":
            self._open()

    def prepare(self, opening: Opening) -> None:
        if opening is not Opening.LATE and not self._channels:
            self._open()

    async def flush(self) -> None:
        await asyncio.gather(*(channel.flush() for channel in self._channels))

    def _open(self) -> None:
        crawler = self._crawler
        assert crawler.spider is not None
        set_aside = DeadLetterFile(crawler.spider.name)
        channels = [SinkWriter(crawler, spec, set_aside, self._stop_crawl) for spec in _checked_specs(crawler)]
        try:
            for channel in channels:
                channel.open(getattr(crawler.spider, "item_beans", ()))
        except Exception:
            for channel in channels:
                channel.courier.close_now()
            raise
        self._channels = channels
        CrawlState.of(crawler).outputs.bean_checks.extend(channel.admit for channel in channels)
        CrawlState.of(crawler).outputs.closings.append(self._are_complete)
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._closed, signals.spider_closed)

    def _item_scraped(self, item: Any, response: object) -> Awaitable[None] | None:
        original = current_bean.get()
        if isinstance(item, Bean):
            bean = type(item)
        elif original is not None and is_item(item):
            bean = type(original)
        else:
            self._note_stranger(item)
            return None
        for channel in self._channels:
            channel.take(item, bean, original, comes_again=self._is_durable and response is not None)
        return self._room() if any(channel.backlog.is_full for channel in self._channels) else None

    async def _room(self) -> None:
        for channel in self._channels:
            await channel.backlog.room()

    def _note_stranger(self, item: object) -> None:
        self._crawler.stats.inc_value("beans/sinks/not_beans")
        if self._crawler.stats.get_value("beans/sinks/not_beans") == 1:
            logger.warning("Sinks take only beans, so an item that is a %s reaches none.", type(item).__name__)

    def _idle(self) -> None:
        """The crawl stays open for its last items, so that only one that is stopped gives up on an outage."""
        if any(channel.backlog for channel in self._channels):
            if self._draining is None or self._draining.done():
                self._draining = asyncio.create_task(self._drain())
            raise DontCloseSpider
        if any(channel.mostly_rejected for channel in self._channels):
            raise CloseSpider(REJECTED)

    async def _drain(self) -> None:
        await asyncio.gather(*(channel.backlog.drain() for channel in self._channels))
        EngineAdapter(self._crawler).wake()

    def _stop_crawl(self) -> None:
        if not EngineAdapter(self._crawler).closing:
            CrawlState.of(self._crawler).stop(FAULT)

    async def _closed(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def _are_complete(self) -> bool:
        await asyncio.gather(*(channel.backlog.drain() for channel in self._channels))
        return not any(channel.fault or channel.mostly_rejected for channel in self._channels)


def _checked_specs(crawler: Crawler) -> list[Spec]:
    specs = read_specs(crawler.settings["BEANS_SINKS"])
    if (beans := getattr(crawler.spider, "item_beans", None)) is not None:
        for spec in specs:
            spec.refuse_strangers(beans)
            spec.places(beans)
    return specs


def _has_our_scheduler(crawler: Crawler) -> bool:
    scheduler = load_object(crawler.settings["SCHEDULER"])
    return any(base.__module__.startswith("scrapy_beans.") for base in scheduler.__mro__)
