"""The beans of one spider: finding them, checking them, and routing URLs to them."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple, TypeAlias
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import FoundLink, Outcome, Page, plan_of
from scrapy_beans.routing import Router, UrlTemplate, compile_template, query_params, view_of

BeanSource: TypeAlias = type[Bean] | ModuleType | str

_LONGEST_KEPT_URL = 2048


class Route(NamedTuple):
    bean: type[Bean]
    template: UrlTemplate | None
    params: dict[str, str]


def bean_id(bean: type[Bean]) -> str:
    """How a request, which may be stored, names a bean."""
    return f"{bean.__module__}.{bean.__qualname__}"


class BeanRegistry:
    """Raises `DeclarationError` if any bean that the crawl can reach is badly declared. It never changes.

    `found` are the beans of rule files. Each of `updates` takes the place of the page beans that have its name.
    """

    def __init__(
        self,
        owner: str,
        sources: Iterable[BeanSource],
        *,
        found: Iterable[type[Bean]] = (),
        updates: Mapping[str, type[Bean]] | None = None,
    ) -> None:
        self._updates = updates = updates or {}
        if isinstance(sources, str | type | ModuleType):
            sources = [sources]
        sources = list(sources)
        declared = [*(bean for source in sources for bean in _find_beans(owner, source)), *found, *updates.values()]
        listed = list(dict.fromkeys(map(self._current, declared)))
        plans = [plan_of(bean) for bean in listed]
        routed = [bean for bean in listed if options_of(bean).url]
        forced = self._forced_by(routed)
        nested = {inner for bean, plan in zip(listed, plans, strict=True) for inner in plan.reachable - {bean}}
        for source in sources:
            if isinstance(source, type) and not updates and source not in {*routed, *forced, *nested}:
                raise DeclarationError(
                    f"{source.__name__} is in {owner}.beans, but no page can reach it. "
                    f'Give it a URL template: class {source.__name__}(Bean, url="/p/{{id}}").'
                )
        self.beans = list(dict.fromkeys([*routed, *forced]))
        """The beans that read whole pages."""
        self._excluded = {bean: urls for bean in self.beans if (urls := plan_of(bean).reader.excluded)}
        self.router = Router(((url, bean) for bean in routed for url in options_of(bean).url), self._excluded)
        # A URL is asked about as a link, by each downloader middleware, and as a page. Callers share the answer.
        self._routed = lru_cache(maxsize=1024)(self._route)
        self.wants_trail = any(plan_of(bean).wants_trail for bean in self.beans)
        self._by_id = {bean_id(bean): bean for bean in [*routed, *forced]}
        for bean in forced:
            if self._by_id[bean_id(bean)] is not bean:
                raise DeclarationError(
                    f"{bean.__name__}: two beans that follow= names are both called {bean_id(bean)}, so a request "
                    "cannot say which it means. Give each a name of its own."
                )
        self._templates = {bean: [compile_template(url) for url in options_of(bean).url] for bean in self.beans}
        ajax_urls = (url for bean in self.beans for url in plan_of(bean).ajax_urls)
        self._other_hosts = Router((url, None) for url in self._host_templates(forced, ajax_urls))

    def _current(self, bean: type[Bean]) -> type[Bean]:
        return self._updates.get(bean.__name__, bean)

    def _forced_by(self, routed: list[type[Bean]]) -> list[type[Bean]]:
        forced: set[type[Bean]] = set()
        latest = set(routed)
        while latest := {self._current(target) for bean in latest for target in plan_of(bean).forced} - forced:
            forced |= latest
        return sorted(forced, key=bean_id)

    def routes(self, url: str, forced: type[Bean] | None = None) -> list[Route]:
        """The beans that read the page at `url`."""
        if forced is None:
            return self._routed(url) if len(url) <= _LONGEST_KEPT_URL else self._route(url)
        forced = self._current(forced)
        for template in self._templates.get(forced, ()):
            if (params := template.match(url)) is not None:
                return [Route(forced, template, params)]
        return [Route(forced, None, {})]

    def _route(self, url: str) -> list[Route]:
        return [Route(match.target, match.template, match.params) for match in self.router.match(url)]

    def excluded_by(self, url: str, forced: type[Bean] | None = None) -> list[type[Bean]]:
        """The beans that would read `url` but for their `exclude=`. There are none if another bean reads it."""
        if not self._excluded:
            return []
        if forced is not None:
            return [forced] if self.router.excludes(forced := self._current(forced), url) else []
        return [] if self.routes(url) else [match.target for match in self.router.match(url, ignore_exclusions=True)]

    def excluders_of(self, response: Response) -> list[type[Bean]]:
        """The same for a page that was fetched all the same: a start, or the end of a redirect."""
        if not self._excluded:
            return []
        if forced := response.meta.get(meta.BEAN):
            is_redirected = "redirect_urls" in response.meta
            return self.excluded_by(routed_url(response), self._bean(forced)) if is_redirected else []
        return self.excluded_by(routed_url(response))

    def set_aside_excluded(self, outcome: Outcome) -> None:
        """Move the links that `exclude=` rules out from the outcome's `links` to its `unfollowed`."""
        if not self._excluded:
            return
        followed: list[FoundLink] = []
        for link in outcome.links:
            if self.excluded_by(link.url, link.bean):
                link.left_by = "exclude"
            (outcome.unfollowed if link.left_by else followed).append(link)
        outcome.links = followed

    def routes_of(self, message: Request | Response) -> list[Route]:
        """The beans that read a response, or that will read a request's unless it has a callback of its own."""
        if isinstance(message, Request) and message.callback and getattr(message.callback, "__name__", "") != "parse":
            return []
        forced = message.meta.get(meta.BEAN)
        routes = self.routes(routed_url(message), self._bean(forced) if forced else None)
        if apart := message.meta.get(meta.PAGING, {}).get("apart"):
            return [route for route in routes if route.bean.__name__ not in apart]
        return routes

    def reads_view(self, request: Request) -> bool:
        """Whether a `#/` or `#!` fragment can change what is read. The server sends the same page for every view."""
        try:
            routes = self.routes_of(request)
        except DeclarationError:
            return True
        # With no route, it may yet be redirected to a bean that renders it.
        return not routes or any(
            options_of(route.bean).browser or (route.template and route.template.names_view) for route in routes
        )

    def params(self, route: Route, response: Response, page: Page) -> dict[str, str]:
        """The values for `Param`: the template's, over those of the query."""
        url = routed_url(response)
        if route.template is None:
            # A forced bean was redirected away from its template, which the link itself may have fitted.
            earlier = ((old, self.routes(old, route.bean)[0]) for old in response.meta.get("redirect_urls", ())[::-1])
            url, route = next(((old, fitted) for old, fitted in earlier if fitted.template), (url, route))
        params = route.params
        if route.template and "%" in url and (encoding := self._encoding(route.bean, page, url)):
            params = route.template.match(url, encoding) or params
        if "?" in response.url:
            return {**query_params(response.url, self._encoding(route.bean, page, url)), **params}
        return dict(params)

    @staticmethod
    def _encoding(bean: type[Bean], page: Page, url: str) -> str | None:
        """A site that declares an encoding for its pages escapes its URLs in it too."""
        return options_of(bean).encoding or page._encoding_of(url + page.url)

    def names_host(self, host: str) -> bool:
        """Whether a template or an `Ajax` URL names this host, or a domain above it."""
        return self.router.names_host(host) or self._other_hosts.names_host(host)

    def _bean(self, stored_id: str) -> type[Bean]:
        if bean := self._by_id.get(stored_id):
            return bean
        # A queued request outlives a move of its bean to another module.
        namesakes = [bean for bean in self.beans if bean.__name__ == stored_id.rpartition(".")[2]]
        if len(namesakes) != 1:
            raise DeclarationError(f"A request asks for the bean {stored_id}, which this spider does not have.")
        return namesakes[0]

    @staticmethod
    def _host_templates(forced: Iterable[type[Bean]], ajax_urls: Iterable[str]) -> Iterator[str]:
        for bean in forced:
            yield from (url for url in options_of(bean).url if isinstance(url, str))
        for url in ajax_urls:
            if url.lower().startswith(("http://", "https://", "//")):
                host = urlsplit(url).netloc.rpartition("@")[2]
                # A host that is all taken from the page names no host in particular.
                if not (host.startswith("{") and "." not in host):
                    yield f"https://{host.partition(':{')[0]}/"


def routed_url(message: Request | Response) -> str:
    """Scrapy drops the fragment from a response's URL, so the view is taken from its request."""
    request = message.request if isinstance(message, Response) else None
    if (
        request
        and "#" in request.url
        and "#" not in message.url
        and "rendered" not in message.flags
        and (view := view_of(request.url))
    ):
        return f"{message.url}#{view}"
    return message.url


def _find_beans(owner: str, source: BeanSource) -> Iterator[type[Bean]]:
    if isinstance(source, type) and issubclass(source, Bean):
        yield source
        return
    if isinstance(source, str):
        try:
            source = import_module(source)
        except (ImportError, ValueError, TypeError) as error:
            raise DeclarationError(f"{owner}.beans: cannot import the module {source!r} ({error}).") from error
    if not isinstance(source, ModuleType):
        raise DeclarationError(f"{owner}.beans holds {source!r}. It takes bean classes, modules and module names.")
    found = [
        value
        for module in _walk(source)
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Bean) and value.__module__ == module.__name__
    ]
    if not found:
        raise DeclarationError(f"{owner}.beans: the module {source.__name__!r} defines no bean.")
    yield from found


def _walk(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if child.name != "__main__":
            yield from _walk(import_module(f"{module.__name__}.{child.name}"))
