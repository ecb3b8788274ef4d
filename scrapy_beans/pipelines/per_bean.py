"""Running the pipelines that a bean lists on its items, ahead of `ITEM_PIPELINES`."""

import asyncio
import logging
from copy import copy
from typing import Any, Self

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.pipelines.stages import Stage, Stages
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.current_bean import current_bean
from scrapy_beans.runtime.registry import all_beans, check_new_beans
from scrapy_beans.runtime.trial import is_trial, trial_command

logger = logging.getLogger(__name__)

ORDER = -1_000_000


def install(crawler: Crawler) -> None:
    """In every crawl, since a callback may yield a bean that the spider does not list."""
    if trial_command(crawler) in (None, "parse"):
        add_component(crawler.settings, "ITEM_PIPELINES", BeanPipelines, ORDER)


class BeanPipelines:
    """The spider's beans get their pipelines before the crawl, and any other bean with its first item."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._has_sinks = bool(crawler.settings["BEANS_SINKS"])
        self._stages = Stages(crawler)
        self._known = {bean: self._stages.of(bean) for bean in sorted(all_beans(crawler), key=lambda b: b.__name__)}
        self._ready: dict[type, list[Stage]] = {}
        self._opened: list[Stage] = []
        self._faults: dict[Stage, Exception] = {}
        self._opening = asyncio.Lock()
        check_new_beans(crawler, self._stages.of)

    async def open_spider(self) -> None:
        if is_trial(self._crawler):
            # `scrapy parse` sends items here only if it is asked to, and opening a pipeline may empty its file.
            return
        for bean, stages in self._known.items():
            await self._open(bean, stages)

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, Bean):
            current_bean.set(None)
            return item
        # Sinks must know which fields had failed, even if a pipeline replaces a nested bean with a dict.
        current_bean.set(copy(item) if self._has_sinks else item)
        bean = type(item)
        if bean not in self._ready:
            await self._open(bean, self._stages.of(bean))
        for stage in self._ready[bean]:
            item = await stage.process(item)
        return item

    async def close_spider(self) -> None:
        while self._opened:
            stage = self._opened.pop()
            try:
                await stage.close()
            except Exception:
                logger.exception("%s.close_spider failed.", stage.name, extra={"spider": self._crawler.spider})

    async def _open(self, bean: type[Bean], stages: list[Stage]) -> None:
        async with self._opening:
            for stage in stages:
                if stage in self._faults:
                    raise self._faults[stage].with_traceback(None)
                if stage not in self._opened:
                    try:
                        await stage.open()
                    except Exception as error:
                        self._faults[stage] = error
                        raise
                    self._opened.append(stage)
            self._ready[bean] = stages
