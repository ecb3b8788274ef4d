"""A crawl that tries one page and leaves no trace."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any

from scrapy import Spider
from scrapy.crawler import CrawlerProcessBase
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from scrapy_beans.addon import SCHEDULER
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError
from scrapy_beans.trial.reading import Target, Trial, try_page

_ABOVE_ALL = SETTINGS_PRIORITIES["cmdline"] + 1
_NO_TRACE: dict[str, Any] = {
    "BEANS_FRONTIER": "memory",
    "BEANS_LOOP": False,
    "BEANS_WAIT_FOR_STARTS": False,
    "FEEDS": {},
    "FEED_URI": None,
    "ITEM_PIPELINES": {},
    "JOBDIR": None,
    "REMOTE_CONTROL_ENABLED": False,
    "SCHEDULER": SCHEDULER,
    "TELNETCONSOLE_ENABLED": False,
}


class Isolation:
    """The last add-on, which takes out what the others put in."""

    def update_settings(self, settings: BaseSettings) -> None:
        settings.setdict(_NO_TRACE, _ABOVE_ALL)
        for name in ("EXTENSIONS", "SPIDER_MIDDLEWARES", "DOWNLOADER_MIDDLEWARES"):
            for component in list(settings[name]):
                path = component if isinstance(component, str) else component.__module__
                if path.startswith("scrapy_beans.monitoring"):
                    settings[name].set(component, None, _ABOVE_ALL)


def try_alone(process: CrawlerProcessBase, spider: type[Spider], arguments: Mapping[str, Any], target: Target) -> Trial:
    """Starts the process, and returns when it has stopped."""
    if not issubclass(spider, BeanSpider):
        raise BeansError(f"the spider {spider.name!r} is not a BeanSpider, so it has no beans to try.")
    results: list[Trial | BaseException] = []

    async def start(self: BeanSpider) -> AsyncIterator[Any]:
        try:
            results.append(await try_page(self.crawler, target))
        except Exception as error:
            results.append(error)
        # A start must be a generator, and this one has nothing for the frontier.
        return
        yield

    members = {"start": start, "start_file": None, "__module__": spider.__module__}
    crawler = process.create_crawler(type(spider.__name__, (spider,), members))
    crawler.settings.setdict(_NO_TRACE, _ABOVE_ALL)
    crawler.settings["ADDONS"].set(Isolation, 10**9, _ABOVE_ALL)
    crawl: Any = process.crawl(crawler, **arguments)
    if isinstance(crawl, asyncio.Future):
        crawl.add_done_callback(
            lambda done: done.cancelled() or not done.exception() or results.append(done.exception())
        )
    else:
        crawl.addErrback(lambda failure: results.append(failure.value))
    process.start()
    if not results:
        raise BeansError("the spider closed before the page was read.")
    if isinstance(results[0], BaseException):
        raise results[0]
    return results[0]
