"""Turning what a page leads to into requests."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import replace
from inspect import isawaitable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.crawling.registry import BeanRegistry, Route, bean_id
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import FoundLink, plan_of
from scrapy_beans.parsing.html.links import absolute
from scrapy_beans.routing import keep_query
from scrapy_beans.runtime.requests import home_of
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

_NOT_INHERITED = meta.keys_cleared_by("spider")


class RequestMaker:
    """Makes the requests for a page's links and `more_requests`, with the meta that their beans need."""

    def __init__(self, crawler: Crawler, registry: BeanRegistry) -> None:
        self._crawler = crawler
        self._registry = registry
        options = [options_of(bean) for bean in registry.beans]
        self.places_requests = any(each.priority or each.weight or each.revisit for each in options)
        reachable = [options_of(inner) for bean in registry.beans for inner in plan_of(bean).reachable]
        self._has_secrets = any(each.headers or each.cookies for each in reachable)

    def follow(self, links: Iterable[FoundLink], response: Response) -> list[Request]:
        requests = [request for link in links if (request := self._follow(link, response))]
        if self.places_requests:
            # The first links may be downloading before the last is queued.
            requests.sort(key=lambda request: -request.priority)
        return requests

    def pass_over(self, links: Iterable[FoundLink], response: Response) -> None:
        """Tell the tracking of changes of links that are not followed, since their items may still exist."""
        watcher = CrawlState.of(self._crawler).link_watcher
        if watcher is None or meta.PREVIEW in response.meta:
            return
        for link in links:
            excluders = self._registry.excluded_by(link.url, link.bean)
            routes = [self._registry.routes(link.url, bean)[0] for bean in excluders]
            if routes := routes or self._registry.routes(link.url, link.bean):
                link = replace(link, url=_trim_query(link.url, routes), left_by="exclude" if excluders else "when")
            watcher.passed_over(link, [route.bean for route in routes], response)

    async def derive(self, bean: Bean, response: Response) -> AsyncIterator[Request]:
        """The requests of the bean's `more_requests`. A URL is treated as a followed link."""
        source = f"{type(bean).__name__}.more_requests"
        async for derived in _iterate(bean.more_requests(response)):  # type: ignore[attr-defined]
            if isinstance(derived, Request):
                exemptions = ("dont_retry", "handle_httpstatus_list") if derived.meta.pop(meta.ACCEPTED, False) else ()
                for name in (*_NOT_INHERITED, *exemptions):
                    derived.meta.pop(name, None)
                for name, value in self._inherited_meta(response).items():
                    derived.meta.setdefault(name, value)
                yield derived
            elif isinstance(derived, str) and (url := absolute(response.url, derived)):
                if request := self._follow(FoundLink(url, None, {}, False, source), response):
                    yield request
            else:
                raise TypeError(f"{source} must yield http(s) URLs or Requests, not {derived!r}.")

    def place(self, request: Request) -> None:
        """Give a start, redirect or user's request the priority, weight and revisit time of its beans."""
        if self.places_requests:
            # A request for a bean that is gone fails when its turn comes.
            with suppress(DeclarationError):
                self._apply_options(request, self._registry.routes_of(request))

    def _follow(self, link: FoundLink, response: Response) -> Request | None:
        if self._registry.excluded_by(link.url, link.bean):
            logger.debug("%s: exclude fits %s", link.source, link.url)
            self.pass_over([link], response)
            return None
        routes = self._registry.routes(link.url, link.bean)
        if not routes:
            self._crawler.stats.inc_value("beans/links/unrouted")
            logger.debug("%s: no bean fits %s", link.source, link.url)
            self.pass_over([link], response)
            return None
        values = self._inherited_meta(response)
        if link.bean:
            values[meta.BEAN] = bean_id(routes[0].bean)
            if [route.bean for route in self._registry.routes(link.url)] != [routes[0].bean]:
                values[meta.APART] = True
        if link.carried:
            values[meta.CARRIED] = link.carried
        if link.carried_failed:
            values[meta.CARRIED_FAILED] = link.carried_failed
        if link.start:
            values[meta.START] = True
        try:
            request = Request(_trim_query(link.url, routes), meta=values)
        except ValueError as error:
            self._crawler.stats.inc_value("beans/links/malformed")
            logger.debug("%s: cannot request %s (%s)", link.source, link.url, error)
            return None
        if self.places_requests:
            self._apply_options(request, routes)
        return request

    def _inherited_meta(self, response: Response) -> dict[str, Any]:
        """What a link keeps of the page that it is on."""
        values = {"cookiejar": response.meta["cookiejar"]} if "cookiejar" in response.meta else {}
        if self._has_secrets and response.request:
            values[meta.HOME] = home_of(response.request)
        if self._registry.wants_trail:
            values[meta.TRAIL] = [*response.meta.get(meta.TRAIL, ()), response.url]
        return values

    @staticmethod
    def _apply_options(request: Request, routes: list[Route]) -> None:
        if not routes:
            return
        options = {route.bean: options_of(route.bean) for route in routes}
        if meta.PRIORITY not in request.meta:
            request.meta[meta.PRIORITY] = priority = max(each.priority for each in options.values())
            request.priority += priority
        if weights := [(each.weight, bean_id(bean)) for bean, each in options.items() if each.weight]:
            weight, share = max(weights)
            request.meta[meta.SHARE] = [share, weight]
        # The page is fetched once for all its beans, so the shortest `revisit` applies.
        if revisit := min(each.revisit or 0 for each in options.values()):
            request.meta[meta.REVISIT] = revisit


def _trim_query(url: str, routes: list[Route]) -> str:
    if "?" not in url:
        return url
    kept: set[str] = set()
    for route in routes:
        names = options_of(route.bean).keep_query
        if names is None:
            return url
        kept.update(names, route.template.query_names if route.template else ())
    return keep_query(url, kept)


async def _iterate(result: Any) -> AsyncIterator[Any]:
    """The values of whatever a method gave: nothing, one, many, or any of those asynchronously."""
    if isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterator):
        async for value in result:
            yield value
    elif result is not None:
        for value in [result] if isinstance(result, str | Request) else result:
            yield value
