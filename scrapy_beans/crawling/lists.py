"""Paged lists in a crawl. A list's position travels in its next request, so any run or worker can go on with it."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, Self

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.crawling.registry import BeanRegistry, Route, bean_id
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import FetchRequest, plan_of
from scrapy_beans.extraction.paging import Position, Turn, identity
from scrapy_beans.routing.same_site import is_private, may_receive, origin_of
from scrapy_beans.runtime.interruption import is_interrupted, leased_page
from scrapy_beans.runtime.registry import registry_for, registry_of
from scrapy_beans.runtime.requests import home_of
from scrapy_beans.runtime.state import CrawlState

_VERSION = 1
_PROGRESS = [each.name for each in fields(Position) if each.name not in ("request", "first")]
_OF_THE_LIST = ("cookiejar", meta.CARRIED, meta.CARRIED_FAILED, meta.ENCODING, meta.TRAIL)
_OF_ONE_REQUEST = ("depth", "is_start_request")


def position_of(bean: type[Bean], request: Request) -> Position | None:
    """Where the page that answers `request` is in the bean's list. None if the bean has no list."""
    if (paging := plan_of(bean).paging) is None:
        return None
    sent = _as_fetch(_as_data(request))
    if (state := request.meta.get(meta.PAGING)) is None:
        # Its other headers may be what middlewares have added for this one download.
        sent = replace(sent, headers={name: text for name, text in sent.headers.items() if not is_private(name)})
        return Position(sent, sent)
    asked = _as_fetch(state["request"])
    first = _as_fetch(state["first"]) if "first" in state else asked
    position = Position(asked, first, **state.get("progress", {}))
    if "redirect_urls" not in request.meta:
        return position
    is_home = may_receive(asked.url, sent.url)
    kept = {name: text for name, text in asked.headers.items() if name in sent.headers}
    kept = {name: text for name, text in kept.items() if is_home or not is_private(name)}
    return paging.redirected(position, replace(sent, headers=kept))


def is_later_page(request: Request) -> bool:
    return "progress" in request.meta.get(meta.PAGING, ())


def list_params(request: Request) -> dict[str, str]:
    """The parameters of the URL template at the list's earlier pages. A later page's URL may not fit it."""
    return dict(request.meta.get(meta.PAGING, {}).get("params", {}))


def companions(registry: BeanRegistry, bean: type[Bean], request: Request, url: str) -> list[Route]:
    """The other beans that read the later page at `url`, of the list that `request` is in.

    One that gives a single item for a page reads only the pages that fit its template.
    """
    routes = [registry.routes(url, route.bean)[0] for route in _unpaged(registry, bean, request)]
    return [each for each in routes if each.template or options_of(each.bean).each or not options_of(each.bean).emit]


def _unpaged(registry: BeanRegistry, bean: type[Bean], request: Request) -> list[Route]:
    """The beans with no list of their own that read the first page. They go with the first bean that has a pager."""
    if is_later_page(request):
        names = request.meta[meta.PAGING].get("companions", ())
        return [Route(other, None, {}) for other in registry.beans if other.__name__ in names]
    routes = registry.routes_of(request)
    if next((each.bean for each in routes if options_of(each.bean).next is not None), None) is not bean:
        return []
    return [each for each in routes if plan_of(each.bean).paging is None]


def _read_apart(registry: BeanRegistry, url: str) -> list[type[Bean]]:
    """The beans that need a request of their own for `url`, if it is a later page of several lists.

    A plain request stands for the first list's. With one for each of the others, a link to the page is in every list
    a duplicate of the pager's request.
    """
    lists = {route.bean: paging for route in registry.routes(url) if (paging := plan_of(route.bean).paging)}
    first = next((bean for bean in lists if options_of(bean).next is not None), None)
    if first is None or len(lists) == 1 or all(paging.starts_list(url) for paging in lists.values()):
        return []
    return [bean for bean in lists if bean is not first]


def follow_turn(
    crawler: Crawler, registry: BeanRegistry, bean: type[Bean], turn: Turn, request: Request, params: dict[str, str]
) -> Request | None:
    """Announce what the page of `request` means for the bean's list, and return the request for the next page."""
    following = None
    if turn.next is not None:
        try:
            following = _next_request(crawler, registry, bean, turn.next, request, params)
            obstacle = _obstacle(crawler, following)
        except ValueError as error:
            obstacle = f"its next page cannot be requested ({error})"
        if obstacle:
            following, turn = None, replace(turn, next=None, cut=obstacle)
        elif 0 < crawler.settings.getint("DEPTH_LIMIT") <= request.meta.get("depth", 0) and not turn.position.has_all:
            turn = replace(turn, stopped="its next page is past DEPTH_LIMIT")
    announce(crawler, turn, request)
    return following


def request_beyond(crawler: Crawler, name: str, request: Request) -> Request | None:
    """For the page after the one at which the counted list `name` has ended, if the crawl may ask for it."""
    registry = registry_for(crawler, request)
    assert isinstance(registry, BeanRegistry)
    bean = next(route.bean for route in registry.routes_of(request) if route.bean.__name__ == name)
    paging, position = plan_of(bean).paging, position_of(bean, request)
    if not (paging and position and (to := paging.beyond(position))):
        return None
    with suppress(ValueError):
        following = _next_request(crawler, registry, bean, to, request, list_params(request))
        following.meta["depth"] = depth = request.meta.get("depth", 0) + 1
        if not (_obstacle(crawler, following) or 0 < crawler.settings.getint("DEPTH_LIMIT") < depth):
            return following
    return None


def announce(crawler: Crawler, turn: Turn, request: Request) -> None:
    # A page that is read again for its links was announced at its first reading.
    if meta.LINKS_ONLY not in request.meta:
        crawler.signals.send_catch_log(signals.list_turned, turn=turn, request=request)
        if turn.cut:
            crawler.signals.send_catch_log(signals.list_cut_short, request=request, name=turn.name, reason=turn.cut)


def _next_request(
    crawler: Crawler, registry: BeanRegistry, bean: type[Bean], to: Position, before: Request, params: dict[str, str]
) -> Request:
    plan, wanted = plan_of(bean), to.request
    assert plan.paging is not None
    own_meta = before.meta.get(meta.PAGING, {}).get("meta", {})
    others = _unpaged(registry, bean, before)
    readers = {bean, *(route.bean for route in companions(registry, bean, before, wanted.url))}
    names = {name for each in readers for template in plan_of(each).reader.templates for name in template.names}
    params = {name: value for route in others for name, value in route.params.items()} | params
    values = {**own_meta, **{name: before.meta[name] for name in _OF_THE_LIST if name in before.meta}}
    values |= {meta.BEAN: bean_id(bean), meta.HOME: home_of(before)}
    if {route.bean for route in registry.routes(wanted.url)}.difference(_read_apart(registry, wanted.url)) != readers:
        values[meta.APART] = True
    if statuses := plan.paging.end_statuses(to):
        allowed = getattr(crawler.spider, "handle_httpstatus_list", crawler.settings.getlist("HTTPERROR_ALLOWED_CODES"))
        values["handle_httpstatus_list"] = [*own_meta.get("handle_httpstatus_list", allowed), *statuses]
    values[meta.PAGING] = {
        "version": _VERSION,
        "request": _as_data(wanted),
        "first": _as_data(to.first),
        "progress": {name: getattr(to, name) for name in _PROGRESS},
        "params": {name: value for name, value in params.items() if name in names},
        "meta": own_meta,
        "companions": [route.bean.__name__ for route in others],
        "may_end": plan.paging.may_end(to),
        "key": identity(wanted) if to.by_headers else "",
    }
    return Request(wanted.url, method=wanted.method, headers=dict(wanted.headers), body=wanted.body, meta=values)


def _obstacle(crawler: Crawler, request: Request) -> str | None:
    """Why Scrapy would drop the request, which it does without failing any page."""
    if 0 < (limit := crawler.settings.getint("URLLENGTH_LIMIT")) < len(request.url):
        return f"the URL of its next page is longer than URLLENGTH_LIMIT, {limit:,}"
    offsite = crawler.get_downloader_middleware(OffsiteMiddleware)
    is_checked = not request.meta.get("allow_offsite")
    if is_checked and offsite and crawler.spider and not offsite.should_follow(request, crawler.spider):
        return f"its next page is on {origin_of(request.url)}. To read it, add that host to allowed_domains"
    return None


def _as_data(request: Request | FetchRequest) -> dict[str, Any]:
    headers = request.headers.to_unicode_dict() if isinstance(request, Request) else request.headers
    return {"url": request.url, "method": request.method, "headers": dict(headers), "body": request.body}


def _as_fetch(data: dict[str, Any]) -> FetchRequest:
    return FetchRequest(
        data["url"], data["method"], {name.title(): v for name, v in data["headers"].items()}, data["body"]
    )


class ListKeeper:
    """Notes a list's first request as it was written, and goes on from the pages that never reach their bean."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._page_lost, signals.page_lost)
        crawler.signals.connect(self._watch_for_lists, signals.beans_changed)
        crawler.signals.connect(self._watch_for_lists, scrapy_signals.spider_opened)

    def _watch_for_lists(self) -> None:
        if any(plan_of(bean).paging for bean in getattr(registry_of(self._crawler), "beans", ())):
            self._crawler.signals.connect(self._scheduled, scrapy_signals.request_scheduled)

    def _registry(self, request: Request) -> BeanRegistry:
        registry = registry_for(self._crawler, request)
        assert isinstance(registry, BeanRegistry)
        return registry

    def _paged_beans(self, request: Request) -> list[type[Bean]]:
        with suppress(DeclarationError):
            return [route.bean for route in self._registry(request).routes_of(request) if plan_of(route.bean).paging]
        return []

    def _scheduled(self, request: Request) -> None:
        values = request.meta
        if "redirect_urls" in values:
            if is_later_page(request) and (obstacle := _obstacle(self._crawler, request)):
                page = getattr(leased_page(), "request", request)
                for bean in self._paged_beans(request):
                    self._crawler.signals.send_catch_log(
                        signals.list_cut_short, request=page, name=bean.__name__, reason=obstacle
                    )
            return
        is_start = "is_start_request" in values
        # A start may be redirected to a list, which then needs its headers.
        if meta.PAGING not in values and ((is_start and request.headers) or self._paged_beans(request)):
            # From here on, middlewares and hooks add what is good for one download only, such as a signature.
            written = _as_data(request)
            if not is_start:
                written["headers"] = {
                    name: text for name, text in written["headers"].items() if name.title() != "Referer"
                }
            own = {
                name: value
                for name, value in values.items()
                if name not in _OF_ONE_REQUEST and not str(name).startswith(meta.PREFIX)
            }
            values[meta.PAGING] = {"version": _VERSION, "request": written, "meta": own}
            if meta.BEAN not in values and self._paged_beans(request):
                self._request_apart(request)

    def _request_apart(self, request: Request) -> None:
        state = request.meta[meta.PAGING]
        if beans := _read_apart(self._registry(request), request.url):
            request.meta[meta.PAGING] = {**state, "apart": [bean.__name__ for bean in beans]}
        for bean in beans:
            values = {**request.meta, meta.PAGING: state, meta.BEAN: bean_id(bean), meta.APART: True}
            self._crawler.engine.crawl(request.replace(meta=values))

    def _page_lost(self, request: Request, result: Response | Failure) -> None:
        crawler = self._crawler
        if is_interrupted():
            return
        reason = CrawlState.of(crawler).failures.reason(request)
        cause = result.value if isinstance(result, Failure) else result
        registry = self._registry(request)
        for bean in self._paged_beans(request):
            paging, position = plan_of(bean).paging, position_of(bean, request)
            assert paging is not None and position is not None
            if reason is None:
                # A hook or a middleware that ignores a page ends the list on purpose. robots.txt does not.
                if position.pages and "robots.txt" in str(cause):
                    announce(crawler, paging.failed(position, "robots.txt forbids the page", may_step=False), request)
            elif position.pages or getattr(cause, "status", None) not in (404, 410):
                params = list_params(request) | (plan_of(bean).reader.match(request.url, None) or {})
                following = follow_turn(crawler, registry, bean, paging.failed(position, reason), request, params)
                if following:
                    following.meta["depth"] = depth = request.meta.get("depth", 0) + 1
                    if not 0 < crawler.settings.getint("DEPTH_LIMIT") < depth:
                        crawler.engine.crawl(following)
