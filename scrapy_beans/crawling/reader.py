"""Reading one response with every bean that it is routed to."""

from collections.abc import AsyncIterator, Iterator, Sequence

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DropItem, IgnoreRequest
from scrapy.http import Response

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.crawling.fetching import fetcher
from scrapy_beans.crawling.hooks import after_download
from scrapy_beans.crawling.registry import BeanRegistry, Route
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.extraction import Outcome, Page, read_page
from scrapy_beans.parsing.page import Rendered
from scrapy_beans.runtime.state import CrawlState


class ResponseReader:
    def __init__(
        self, crawler: Crawler, catalog: BeanRegistry, maker: RequestMaker, earlier: Sequence[BeanRegistry] = ()
    ) -> None:
        self._send = crawler.signals.send_catch_log
        self._catalog = catalog
        self._earlier = earlier
        self._maker = maker
        self._fetch = fetcher(crawler)
        self._failures = CrawlState.of(crawler).failures

    async def read(self, response: Response) -> AsyncIterator[Bean | Request]:
        """Yields each bean's requests, then its items. A hook that raises costs only what depends on it."""
        routes = self._catalog.routes_of(response)
        if not routes:
            self._unrouted(response)
            return
        for shown in _pages_in(response):
            async for output in self._read_routes(routes, shown):
                yield output
        response.meta[meta.VISITED] = True

    def _unrouted(self, response: Response) -> None:
        """The page is a failure, so that it can be retried once a bean fits it, or by a worker that has one."""
        self._send(signals.page_unrouted, response=response, nearest=self._catalog.router.nearest(response.url))
        reason = "The URL"
        for catalog in reversed(self._earlier):
            if routes := catalog.routes(response.url):
                reason = f"The URL fitted {routes[0].bean.__name__} before the beans changed, and now"
                break
        self._failures.note(response.request, f"{reason} fits no bean.")

    async def _read_routes(self, routes: list[Route], response: Response) -> AsyncIterator[Bean | Request]:
        page = _page(response)
        for route in routes:
            try:
                own = await after_download(route.bean, response)
            except Exception as error:
                self._hook_raised(route.bean, "after_download", response, error)
                continue
            outcome = await self._read(route, page if own is response else _page(own), response)
            self._send(signals.page_read, bean=route.bean, outcome=outcome, response=own, request=response.request)
            # A page that is read again for its links has already answered for its items.
            for problem in () if meta.LINKS_ONLY in response.meta else outcome.problems:
                if problem.cause == "download" or (problem.dropped and problem.bean == route.bean.__name__):
                    self._failures.note(response.request, problem.message)
            for request in self._maker.follow(outcome.links, response):
                yield request
            for built in outcome.built:
                try:
                    async for request in self._maker.derive(built, own):
                        yield request
                except Exception as error:
                    self._hook_raised(type(built), "more_requests", response, error)
            if options_of(route.bean).emit:
                for item in outcome.beans:
                    yield item
            if outcome.stop is not None:
                raise outcome.stop

    async def _read(self, route: Route, page: Page, response: Response) -> Outcome:
        return await read_page(
            route.bean,
            page,
            fetch=self._fetch,
            params=self._catalog.params(route, response, page),
            carried=response.meta.get(meta.CARRIED, {}),
            carried_failed=response.meta.get(meta.CARRIED_FAILED, ()),
            trail=response.meta.get(meta.TRAIL, ()),
        )

    def _hook_raised(self, bean: type[Bean], hook: str, response: Response, error: Exception) -> None:
        if isinstance(error, CloseSpider):
            raise error
        if not isinstance(error, DropItem | IgnoreRequest):
            self._send(signals.hook_failed, bean=bean, hook=hook, request=response.request, error=error)
            self._failures.note(response.request, f"{bean.__name__}.{hook} raised {error!r}")


def _pages_in(response: Response) -> Iterator[Response]:
    """One download holds all the pages of a script-driven pager."""
    yield response
    if isinstance(response.body, Rendered):
        for url, body in response.body.later:
            yield response.replace(url=url, body=body)


def _page(response: Response) -> Page:
    return Page.of(response, encoding=response.meta.get(meta.ENCODING))
