"""Fetching and reading one page with a crawler's middlewares, and telling no other part of the crawl."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.beans import Bean
from scrapy_beans.crawling.fetching import fetcher
from scrapy_beans.crawling.hooks import after_download
from scrapy_beans.crawling.registry import BeanRegistry, Route, bean_id, routed_url
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.watching import Sighting, current_attempt, watching
from scrapy_beans.errors import BeansError, ReadError, describe
from scrapy_beans.extraction import Fetch, FetchRequest, Outcome, Page, read_page
from scrapy_beans.runtime.masking import secrets_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import Secrets, hide_credentials, secrets_in_headers, secrets_in_url


@dataclass(frozen=True)
class Target:
    """The page to try. With a `body` it is not downloaded, and with no `url` nothing is."""

    url: str
    body: bytes | None = None
    bean: str | None = None
    carried: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Exchange:
    request: FetchRequest
    reply: Page | None = None


@dataclass
class BeanTrial:
    """What one bean made of the page. `faults` are those of its hooks."""

    route: Route
    page: Page
    params: dict[str, str] = field(default_factory=dict)
    outcome: Outcome = field(default_factory=Outcome)
    sightings: list[Sighting] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


@dataclass
class Trial:
    target: Target
    catalog: BeanRegistry
    response: Response
    beans: list[BeanTrial]
    secrets: Secrets
    """The crawl's, and those that this trial's requests carried."""


async def try_page(crawler: Crawler, target: Target, catalog: BeanRegistry | None = None) -> Trial:
    """The crawler must be running a `BeanSpider`, whose catalog is the default. Raises `BeansError` for no page."""
    spider = crawler.spider
    assert isinstance(spider, BeanSpider)
    catalog = catalog or spider.catalog
    forced = _forced(catalog, target)
    response = await _response(crawler, catalog, target, forced)
    # A saved file stands for a start that was never downloaded, so nothing else admits its host for Ajax fields.
    if target.body is not None and (host := urlparse_cached(response).hostname):
        spider.start_hosts.add(host)
    routes = catalog.routes(routed_url(response), forced)
    beans = [await _read(crawler, catalog, route, response, target) for route in routes]
    secrets = CrawlState.of(crawler).known_secrets()
    secrets.add(secrets_of(response.request, response))
    for exchange in (exchange for each in beans for exchange in each.exchanges):
        secrets.add([*secrets_in_url(exchange.request.url), *secrets_in_headers(exchange.request.headers.items())])
        if exchange.reply and isinstance(exchange.reply.request, Request):
            secrets.add(secrets_of(exchange.reply.request))
    return Trial(target, catalog, response, beans, secrets)


def _forced(catalog: BeanRegistry, target: Target) -> type[Bean] | None:
    if target.bean is None and (target.url or len(catalog.beans) == 1):
        return None if target.url else catalog.beans[0]
    named = [bean for bean in catalog.beans if target.bean in (bean.__name__, bean_id(bean))]
    if len(named) == 1:
        return named[0]
    fault = f"{target.bean!r} does not name one bean" if target.bean else "a file needs --url or --bean to find a bean"
    raise BeansError(f"{fault}. The spider has: {', '.join(map(bean_id, catalog.beans))}.")


async def _response(crawler: Crawler, catalog: BeanRegistry, target: Target, forced: type[Bean] | None) -> Response:
    values = {"is_start_request": True, meta.CARRIED: dict(target.carried), meta.PREVIEW: catalog}
    if forced:
        values[meta.BEAN] = bean_id(forced)
    try:
        request = Request(target.url or "about:blank", meta=values)
        if target.body is None:
            return await crawler.engine.download_async(request)
    except Exception as error:
        raise BeansError(hide_credentials(f"{target.url} was not fetched: {describe(error)}.")) from error
    return responsetypes.from_body(target.body)(request.url if target.url else "", body=target.body, request=request)


async def _read(crawler: Crawler, catalog: BeanRegistry, route: Route, response: Response, target: Target) -> BeanTrial:
    trial = BeanTrial(route, Page.of(response))
    try:
        own = await after_download(route.bean, response)
    except Exception as error:
        trial.faults.append(f"{route.bean.__name__}.after_download raised {describe(error)}")
        return trial
    trial.page = Page.of(own, encoding=response.meta.get(meta.ENCODING))
    trial.params = catalog.params(route, response, trial.page)
    fetch = _recording(fetcher(crawler) if target.url else _refuse, trial.exchanges)
    with watching(route.bean) as sightings:
        trial.outcome = await read_page(
            route.bean, trial.page, fetch=fetch, params=trial.params, carried=target.carried
        )
    trial.sightings = list(sightings.values())
    for built in trial.outcome.built:
        try:
            async for request in RequestMaker(crawler, catalog).derive(built, own):
                trial.requests.append(request)
        except Exception as error:
            trial.faults.append(f"{type(built).__name__}.more_requests raised {describe(error)}")
    return trial


async def _refuse(request: FetchRequest) -> Page:
    raise ReadError("nothing is fetched for a file", "Pass --url with the address of the page.")


def _recording(fetch: Fetch, exchanges: list[Exchange]) -> Fetch:
    async def record(request: FetchRequest) -> Page:
        exchanges.append(exchange := Exchange(request))
        exchange.reply = reply = await fetch(request)
        if (attempt := current_attempt.get()) and attempt.reply is None:
            attempt.reply = reply
        return reply

    return record
