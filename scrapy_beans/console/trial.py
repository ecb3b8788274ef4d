"""Trying an edited rule file on the crawl's pages before it is saved."""

import asyncio
from dataclasses import asdict

from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.console.view import CrawlView, Data
from scrapy_beans.crawling.fetching import Fetcher
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.recent_pages import RecentPages
from scrapy_beans.dryrun.trial import Trial
from scrapy_beans.errors import BeansError, ReadError
from scrapy_beans.extraction import FetchRequest, Page
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.kept_pages import kept_pages
from scrapy_beans.scheduling.rereading.comparing import compare_on_recent_pages


async def trial_of(crawl: CrawlView, name: str, text: str) -> Data:
    """What saving `text` would lose. Raises what a save would if the text is refused."""
    edited, spider = crawl.editor.loader_of(name).preview(name, text), crawl.spider
    assert isinstance(spider, BeanSpider)
    recent, archive = RecentPages.of(spider.crawler).by_bean(), Archive.of(spider.name)
    # An earlier run or another worker may have read all the pages of a bean.
    lacking = [bean.__name__ for bean in spider.bean_registry.beans if bean.__name__ not in recent]
    kept = await asyncio.to_thread(lambda: {bean: kept_pages(archive, bean) for bean in lacking})
    opened: asyncio.Future[Crawler] = asyncio.Future()
    is_needed = asyncio.Event()

    async def keep_crawler_open() -> None:
        """Most trials fetch nothing, and so need no login."""
        await is_needed.wait()
        try:
            async with crawl.fetching() as crawler:
                opened.set_result(crawler)
                await asyncio.Future()
        except BeansError as error:
            opened.set_exception(ReadError(str(error)))

    async def fetch(wanted: FetchRequest) -> Page:
        is_needed.set()
        return await Fetcher(await asyncio.shield(opened))(wanted, {meta.CONSOLE_TRIED: crawl.bounds})

    trial, keeper = Trial(spider.crawler, spider.bean_registry, edited, fetch), asyncio.create_task(keep_crawler_open())
    try:
        await trial.run(recent, kept)
    finally:
        keeper.cancel()
    losses = [{**asdict(each), "text": str(each)} for each in trial.losses]
    verdicts = await compare_on_recent_pages(spider.crawler, spider.bean_registry, edited)
    changed = sorted(edit.partition(" ")[0] for edit, differs in verdicts.items() if differs)
    report: Data = {"pages": trial.pages, "untried": trial.untried, "losses": losses}
    return report | {"changed": changed} if changed else report
