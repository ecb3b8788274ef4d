"""A bounded sample of the pages that a crawl has read, on which edited rules can be tried."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from w3lib.url import safe_url_string

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.crawling.fetching import page_of
from scrapy_beans.crawling.hooks import after_download
from scrapy_beans.crawling.reader import ResponseReader
from scrapy_beans.crawling.registry import BeanRegistry, Route, routed_url
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.reading import BeanReport
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import FetchRequest, Outcome, Page
from scrapy_beans.runtime.requests import asker_of, first_url
from scrapy_beans.runtime.spider import RegistryProtocol
from scrapy_beans.runtime.state import CrawlState

LATEST_PAGES = 3
KINDS_OF_PAGE = 5
BYTES_OF_A_TEMPLATE = 8_000_000
"""The first page of a template is kept whatever its size."""

Call = tuple[str, str, bytes]
"""The method, URL and body of a field's request."""


@dataclass(frozen=True, eq=False)
class SamplePage:
    response: Response
    """Its request has the carried values, and the page's place in its list."""
    replies: Mapping[Call, Response] = field(default_factory=dict)

    async def read(
        self, crawler: Crawler, registry: BeanRegistry, route: Route, fetch: Callable[[FetchRequest], Awaitable[Page]]
    ) -> BeanReport:
        """Read it with no effect on the crawl. `fetch` gets the replies that it was not kept with."""

        async def reply_to(wanted: FetchRequest) -> Page:
            if (reply := self.replies.get(call_of(wanted))) is not None:
                return Page.of(await after_download(wanted.bean, reply.copy()))
            return await fetch(wanted)

        # Reading may take long, and the crawl goes on meanwhile.
        await asyncio.sleep(0)
        report = BeanReport(route, page_of(response := self.response.copy()))
        reader = ResponseReader(crawler, registry, RequestMaker(crawler, registry), fetch=reply_to, observer=report)
        await reader.read_route(route, response, report.page)
        return report


def call_of(request: FetchRequest) -> Call:
    body = request.body or b""
    return request.method, safe_url_string(request.url), body.encode() if isinstance(body, str) else body


class _Parts(NamedTuple):
    """What a `SamplePage` is made of, with no decoded text or parsed tree. Most are dropped before they are needed."""

    response_class: type[Response]
    attributes: dict[str, Any]
    replies: Mapping[Call, Response]
    size: int

    def page(self) -> SamplePage:
        return SamplePage(self.response_class(**self.attributes), self.replies)


class _TemplateSample:
    """The last few pages, and the first of each kind. Pages of one kind lack the same things."""

    def __init__(self) -> None:
        self._firsts: dict[Hashable, _Parts] = {}
        self._latest: deque[_Parts] = deque(maxlen=LATEST_PAGES)
        self._room = BYTES_OF_A_TEMPLATE

    def __iter__(self) -> Iterator[SamplePage]:
        return map(_Parts.page, [*self._firsts.values(), *self._latest])

    def add(self, kind: Hashable, page: _Parts) -> None:
        room = self._room
        if not self._firsts or (kind not in self._firsts and len(self._firsts) < KINDS_OF_PAGE and page.size <= room):
            self._firsts[kind] = page
            self._room -= page.size
        else:
            self._latest.append(page)
        while self._latest and sum(each.size for each in self._latest) > room:
            self._latest.popleft()


class RecentPages:
    """The extension that samples each bean's pages, for each of its templates, so a rare page outlasts common ones."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls.of(crawler)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        """It has no pages if the crawler does not run."""
        if "beans_recent_pages" not in vars(crawler):
            vars(crawler)["beans_recent_pages"] = cls(crawler)
        pages: Self = vars(crawler)["beans_recent_pages"]
        return pages

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._spider = crawler, crawler.spider
        self.tried: deque[tuple[str, SamplePage]] = deque(maxlen=LATEST_PAGES)
        """The last pages that the user tried, with their beans. One may be the rare page that an edit is for."""
        self._samples: defaultdict[tuple[str, str | None], _TemplateSample] = defaultdict(_TemplateSample)
        self._replies: WeakKeyDictionary[Request, dict[Call, Response]] = WeakKeyDictionary()
        if isinstance(self._spider, BeanSpider) and self._spider.rule_loader.names():
            crawler.signals.connect(self._response_received, scrapy_signals.response_received)
            crawler.signals.connect(self._page_read, signals.page_read)
            CrawlState.of(crawler).page_sample = self

    def by_bean(self) -> dict[str, list[SamplePage]]:
        pages: dict[str, list[SamplePage]] = {}
        for (bean, _), sample in self._samples.items():
            pages.setdefault(bean, []).extend(sample)
        return pages

    async def read(self, bean: str, *registries: RegistryProtocol) -> AsyncIterator[list[tuple[type[Bean], Outcome]]]:
        """See `PageSample`. A page is left out if it needs a reply that it was not kept with."""
        lacking: list[FetchRequest] = []

        async def refuse(wanted: FetchRequest) -> Page:
            lacking.append(wanted)
            raise ReadError("The reply was not kept.")

        for page in [*self.by_bean().get(bean, ()), *(page for name, page in self.tried if name == bean)]:
            readings = []
            for registry in registries:
                assert isinstance(registry, BeanRegistry)
                own = next(each for each in registry.beans if each.__name__ == bean)
                route = registry.routes(routed_url(page.response), own)[0]
                readings.append((own, (await page.read(self._crawler, registry, route, refuse)).outcome))
            if not lacking:
                yield readings
            lacking.clear()

    def _response_received(self, response: Response, request: Request) -> None:
        if meta.FILE_PATH in request.meta or (page := asker_of(request)) is None:
            return
        while earlier := asker_of(page):
            page = earlier
        # Its own request refers to the page's, which would then never be freed.
        reply = response.replace(request=Request(request.url))
        self._replies.setdefault(page, {})[request.method, first_url(request), request.body] = reply

    def _page_read(self, bean: type[Bean], outcome: Outcome, response: Response, request: Request) -> None:
        assert isinstance(self._spider, BeanSpider)
        registry, url = self._spider.bean_registry, routed_url(response)
        # The registry remembers a URL's routes, unless it is told the bean.
        routes = [each for each in registry.routes(url) if each.bean is bean] or registry.routes(url, bean)
        template = routes[0].template
        lacking = frozenset(place.field for place, _, _ in outcome.gaps)
        kind = lacking, bool(outcome.beans), bool(outcome.links), bool(outcome.turn and outcome.turn.next)
        attributes = {name: getattr(response, name) for name in response.attributes} | {"request": request}
        replies = self._replies.get(request, {})
        size = len(response.body) + sum(len(each.body) for each in replies.values())
        page = _Parts(type(response), attributes, replies, size)
        self._samples[bean.__name__, template.source if template else None].add(kind, page)
