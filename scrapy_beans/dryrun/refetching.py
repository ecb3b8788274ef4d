"""Today's pages for a repair: those that were kept, fetched again, and others in the place of any that are gone."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import Bean
from scrapy_beans.crawling.fetching import download_page
from scrapy_beans.crawling.hooks import after_download
from scrapy_beans.crawling.registry import routed_url
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.reading import try_bean
from scrapy_beans.errors import BeansError, describe
from scrapy_beans.extraction import Page
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.kept_pages import USUAL_PAGES, KeptPage, field_of, without_secrets
from scrapy_beans.monitoring.verdict import Finding
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import MASK, hide_credentials
from scrapy_beans.starts.sources import start_requests

MOST_STARTS = 3
MOST_OTHER_PAGES = 20


@dataclass
class BeanPages:
    """One bean's pages, then and now. Neither kind holds the crawl's secrets."""

    bean: type[Bean]
    kept: list[KeptPage]
    today: list[Page] = field(default_factory=list)
    responses: list[Response] = field(default_factory=list)
    """What `today` was made from."""
    failures: list[str] = field(default_factory=list)
    """A sentence for each kept page that could not be had."""

    @property
    def lacking(self) -> int:
        return min(USUAL_PAGES, len({page.url for page in self.kept})) - len(self.today)


class Refetcher:
    """Asks only for kept pages, pages that the last run reported, starts, and links that the beans follow."""

    def __init__(
        self, crawler: Crawler, beans: Sequence[BeanPages], crawl_meta: Mapping[str, Any] | None = None
    ) -> None:
        """Beside a running crawl, `crawl_meta` goes on every request."""
        assert isinstance(crawler.spider, BeanSpider)
        self._crawler, self._spider, self._registry = crawler, crawler.spider, crawler.spider.bean_registry
        self._beans = {each.bean: each for each in beans}
        # A cache would answer with the pages from before the redesign.
        self._meta = {"dont_cache": True, **(crawl_meta or {})}
        # A start that is taken from a running crawl's generator would be lost to it.
        self._may_take_starts = crawl_meta is None or not isinstance(self._spider.start_urls, Iterator)
        self._downloads: dict[str, asyncio.Task[Response]] = {}
        self._unread: list[tuple[type[Bean], Response]] = []

    async def fetch(self, findings: Sequence[Finding]) -> None:
        """Fill in each bean's pages of today. `findings` are the last run's."""
        for each in self._beans.values():
            for url in dict.fromkeys(page.url for page in each.kept if page.can_fetch):
                if failure := await self._fetch(url, each.bean):
                    each.failures.append(hide_credentials(failure))
            # A redesign may have reached only some of the pages, and none of the kept ones.
            for url in self._reported(each.bean, findings):
                await self._fetch(url, each.bean)
        await self._follow_links()
        if self._is_short and self._may_take_starts:
            for request in islice(start_requests(self._spider, ()), MOST_STARTS):
                await self._fetch_start(request)
            await self._follow_links()

    @property
    def _is_short(self) -> bool:
        return any(each.lacking > 0 for each in self._beans.values())

    def _reported(self, bean: type[Bean], findings: Sequence[Finding]) -> list[str]:
        fields = Schema.of([bean]).declarations
        own = (each for each in findings if each.broken and field_of(each) in fields)
        urls = dict.fromkeys(url for each in own for url, _ in each.examples if MASK not in url)
        return [url for url in urls if bean in self._beans_of(url)][:USUAL_PAGES]

    def _beans_of(self, url: str, forced: type[Bean] | None = None) -> list[type[Bean]]:
        return [route.bean for route in self._registry.routes(url, forced)]

    async def _follow_links(self) -> None:
        """Go straight to a bean that lacks pages where a link allows it, and otherwise by way of other lists."""
        limit = len(self._downloads) + MOST_OTHER_PAGES
        while self._unread and self._is_short and len(self._downloads) < limit:
            bean, response = self._unread.pop(0)
            route = self._registry.routes(routed_url(response), bean)[0]
            links = (await try_bean(self._crawler, self._registry, route, response, self._meta)).outcome.links
            targets = [(link.url, target) for link in links for target in self._beans_of(link.url, link.bean)]
            for url, target in targets:
                if target in self._beans and self._beans[target].lacking > 0 and len(self._downloads) < limit:
                    await self._fetch(url, target)
            lists = (each for each in targets if each[0] not in self._downloads and Schema.of([each[1]]).lists)
            if self._is_short and (further := next(lists, None)):
                await self._fetch(*further)

    async def _fetch_start(self, request: Request) -> None:
        """A start may be a POST, or have a secret in its URL, so that its kept page could not be asked for."""
        request.meta.update({"is_start_request": True, meta.PREVIEW: self._registry, **self._meta})
        if request.method == "GET" and request.url in self._downloads:
            return
        try:
            response = await CrawlState.of(self._crawler).limiter.download(request)
        except Exception as error:
            self._note(self._beans_of(request.url), f"{request.url} was not fetched: {describe(error)}.")
            return
        for route in self._registry.routes_of(response):
            if failure := await self._take(route.bean, request.url, response):
                self._note([route.bean], failure)

    def _note(self, beans: Iterable[type[Bean]], failure: str) -> None:
        for bean in beans:
            if bean in self._beans:
                self._beans[bean].failures.append(hide_credentials(failure))

    async def _fetch(self, url: str, bean: type[Bean]) -> str | None:
        """Add the page to the bean's, or return why not."""
        if url not in self._downloads:
            forced = None if bean in self._beans_of(url) else bean
            self._downloads[url] = asyncio.create_task(
                download_page(self._crawler, url, self._registry, forced, self._meta)
            )
        try:
            response = await self._downloads[url]
        except BeansError as error:
            return str(error)
        return await self._take(bean, url, response)

    async def _take(self, bean: type[Bean], url: str, response: Response) -> str | None:
        if response.status >= 300:
            return f"{url} answered with HTTP {response.status}."
        if bean in self._beans_of(url) and bean not in self._beans_of(routed_url(response)):
            return f"{url} now leads to {response.url}, which does not fit the URL template of {bean.__name__}."
        pages = self._beans.get(bean)
        if pages and any(other.url == response.url for other in pages.responses):
            return None
        self._unread.append((bean, response))
        if pages:
            try:
                page = without_secrets(self._crawler, bean, await after_download(bean, response)).page()
            except Exception as error:
                return f"{url} could not be read: {describe(error)}."
            pages.today.append(page)
            pages.responses.append(response)
        return None
