"""Reading one response with the beans that it is routed to. Crawls and dry runs both read through this module."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DropItem, IgnoreRequest
from scrapy.http import Response

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.crawling.fetching import fetcher, page_of
from scrapy_beans.crawling.hooks import after_download
from scrapy_beans.crawling.lists import announce, companions, follow_turn, is_later_page, list_params, position_of
from scrapy_beans.crawling.registry import BeanRegistry, Route
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.extraction import Fetch, FieldObserver, Outcome, Page, plan_of, read_page
from scrapy_beans.extraction.paging import Position
from scrapy_beans.parsing.page import Rendered
from scrapy_beans.runtime.state import CrawlState

_SCRIPT_PAGED = "beans_script_paged"


class ReadResult(NamedTuple):
    """What one bean made of a response. `response` and `page` are as its `after_download` left them."""

    bean: type[Bean]
    response: Response
    page: Page
    params: dict[str, str]
    outcome: Outcome


class ReadObserver(Protocol):
    """Is told how the reading goes. In both methods, `response` is the one that was downloaded."""

    @property
    def fields(self) -> FieldObserver | None:
        """What sees each field being read, if anything does."""

    def page_read(self, result: ReadResult, response: Response) -> None:
        """A bean has read the page. Its `more_requests` has not run yet."""

    def hook_raised(self, bean: type[Bean], hook: str, response: Response, error: Exception) -> None:
        """The reading goes on without what depends on the hook, unless this raises."""


class CrawlObserver:
    """Tells the crawl: it sends the signals that monitoring listens to, and records the pages that failed."""

    fields = None

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._failures = CrawlState.of(crawler).failures

    def _send(self, signal: object, **values: object) -> None:
        # The add-on replaces `crawler.signals` after this is built.
        self._crawler.signals.send_catch_log(signal, **values)

    def page_read(self, result: ReadResult, response: Response) -> None:
        bean, outcome = result.bean, result.outcome
        if outcome.turn and outcome.turn.is_past_end:
            return
        self._send(signals.page_read, bean=bean, outcome=outcome, response=result.response, request=response.request)
        # The problems of a page that is read again for its links were recorded at its first reading.
        for problem in () if meta.LINKS_ONLY in response.meta else outcome.problems:
            if problem.cause == "download" or (problem.dropped and problem.bean == bean.__name__):
                self._failures.note(response.request, problem.message)
        # Kept as failed, so that a retry goes on with the list.
        if (turn := outcome.turn) and (turn.error or turn.has_failed) and outcome.problems:
            self._failures.note(response.request, outcome.problems[-1].message)

    def hook_raised(self, bean: type[Bean], hook: str, response: Response, error: Exception) -> None:
        if isinstance(error, CloseSpider):
            raise error
        if not isinstance(error, DropItem | IgnoreRequest):
            self._send(signals.hook_failed, bean=bean, hook=hook, request=response.request, error=error)
            self._failures.note(response.request, f"{bean.__name__}.{hook} raised {error!r}")


class ResponseReader:
    """`read` is the crawl's callback. Its two steps, `read_route` and `more_requests`, report only to the observer.

    `earlier` are the registries from before the beans were edited. `fetch` and `observer` default to the crawl's.
    """

    def __init__(
        self,
        crawler: Crawler,
        registry: BeanRegistry,
        maker: RequestMaker,
        earlier: Sequence[BeanRegistry] = (),
        *,
        fetch: Fetch | None = None,
        observer: ReadObserver | None = None,
    ) -> None:
        self._crawler = crawler
        self._registry = registry
        self._maker = maker
        self._earlier = earlier
        self._fetch = fetch or fetcher(crawler)
        self._observer: ReadObserver = observer or CrawlObserver(crawler)

    async def read(self, response: Response) -> AsyncIterator[Bean | Request]:
        """Yield each bean's requests, then its items."""
        if excluders := self._registry.excluders_of(response):
            for bean in excluders:
                unread = ReadResult(bean, response, page_of(response), {}, Outcome(declined_by="exclude"))
                self._observer.page_read(unread, response)
                paging, position = plan_of(bean).paging, _position(bean, response)
                if paging and position and position.pages and response.request:
                    announce(self._crawler, paging.declined(position, "exclude"), response.request)
            response.meta[meta.VISITED] = True
            return
        routes = self._registry.routes_of(response)
        if not routes:
            self._fail_unrouted(response)
            return
        rereading = CrawlState.of(self._crawler).rereading
        for shown in _pages_in(response):
            page = page_of(shown)
            unread_routes = list(routes)
            while unread_routes:
                route = unread_routes.pop(0)
                result = await self.read_route(route, shown, page)
                if following := self._go_on(route, result, shown):
                    yield following
                if result is None:
                    continue
                outcome = result.outcome
                # Only the bean that pages can tell whether a later page has anything new.
                turn, asked = outcome.turn, shown.request
                if turn and asked and is_later_page(asked) and not (turn.is_past_end or turn.has_failed):
                    unread_routes += companions(self._registry, route.bean, asked, shown.url)
                if outcome.unfollowed:
                    self._maker.pass_over(outcome.unfollowed, shown)
                for request in self._maker.follow(outcome.links, shown):
                    yield request
                if outcome.built:
                    async for request in self.more_requests(result, shown):
                        yield request
                if options_of(route.bean).emit:
                    for item in outcome.beans:
                        if rereading is None or rereading.is_news(item, response.request):
                            yield item
                if outcome.stop is not None:
                    raise outcome.stop
        response.meta[meta.VISITED] = True

    async def read_route(self, route: Route, response: Response, page: Page) -> ReadResult | None:
        """Read with one bean, or return None if its `after_download` raises.

        `page` is `page_of(response)`. Beans share it, so that it is parsed only once.
        """
        try:
            own = await after_download(route.bean, response)
        except Exception as error:
            self._observer.hook_raised(route.bean, "after_download", response, error)
            return None
        if own is not response:
            page = page_of(own)
        params = self._registry.params(route, response, page)
        if meta.PAGING in response.meta and response.request:
            params = list_params(response.request) | params
        outcome = await read_page(
            route.bean,
            page,
            fetch=self._fetch,
            params=params,
            carried=response.meta.get(meta.CARRIED, {}),
            carried_failed=response.meta.get(meta.CARRIED_FAILED, ()),
            trail=response.meta.get(meta.TRAIL, ()),
            observer=self._observer.fields,
            position=_position(route.bean, response),
        )
        self._registry.set_aside_excluded(outcome)
        result = ReadResult(route.bean, own, page, params, outcome)
        self._observer.page_read(result, response)
        return result

    async def more_requests(self, result: ReadResult, response: Response) -> AsyncIterator[Request]:
        """Run the `more_requests` hook of every bean that was built, at any depth."""
        for built in result.outcome.built:
            try:
                async for request in self._maker.derive(built, result.response):
                    yield request
            except Exception as error:
                self._observer.hook_raised(type(built), "more_requests", response, error)

    def _go_on(self, route: Route, result: ReadResult | None, response: Response) -> Request | None:
        """Announce how the page's lists have fared, and return the request for the next page of its bean's."""
        request, paging = response.request, plan_of(route.bean).paging
        if request is None:
            return None
        for each in result.outcome.turns if result else ():
            announce(self._crawler, each, request)
        if paging is None:
            return None
        turn, params = (result.outcome.turn, result.params) if result else (None, list_params(request) | route.params)
        reason = None if result else CrawlState.of(self._crawler).failures.reason(request)
        if reason and (position := position_of(route.bean, request)):
            turn = paging.failed(position, reason)
        return follow_turn(self._crawler, self._registry, route.bean, turn, request, params) if turn else None

    def _fail_unrouted(self, response: Response) -> None:
        """The page is a failure, so that it can be retried once a bean fits it, or by a worker that has one."""
        nearest = self._registry.router.nearest(response.url)
        self._crawler.signals.send_catch_log(signals.page_unrouted, response=response, nearest=nearest)
        reason = "The URL"
        for registry in reversed(self._earlier):
            if routes := registry.routes(response.url):
                reason = f"The URL fitted {routes[0].bean.__name__} before the beans changed, and now"
                break
        CrawlState.of(self._crawler).failures.note(response.request, f"{reason} fits no bean.")


def _position(bean: type[Bean], response: Response) -> Position | None:
    position = position_of(bean, response.request) if response.request else None
    if position and _SCRIPT_PAGED in response.flags:
        # Each of a script-driven pager's pages is read by itself, so none of them has all the rows.
        return replace(position, is_judged=False)
    return position


def _pages_in(response: Response) -> Iterator[Response]:
    """One download holds all the pages of a script-driven pager."""
    later = response.body.later if isinstance(response.body, Rendered) else ()
    if later:
        response.flags.append(_SCRIPT_PAGED)
    yield response
    for url, body in later:
        yield response.replace(url=url, body=body)
