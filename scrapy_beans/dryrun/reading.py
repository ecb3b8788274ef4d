"""A dry run: one page goes through the crawl's downloader and reader, and the results are only recorded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.beans import Bean
from scrapy_beans.crawling.fetching import Fetcher, download_page, page_of
from scrapy_beans.crawling.reader import ReadResult, ResponseReader
from scrapy_beans.crawling.registry import BeanRegistry, Route, bean_id, routed_url
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.attempts import AttemptRecorder
from scrapy_beans.errors import BeansError, ReadError, describe
from scrapy_beans.extraction import FetchRequest, Outcome, Page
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
    """A request that a field made, and its reply if one came."""

    request: FetchRequest
    reply: Page | None = None


@dataclass
class BeanReport:
    """What one bean made of the page. It is filled in as the reader's `ReadObserver`."""

    route: Route
    page: Page
    params: dict[str, str] = field(default_factory=dict)
    outcome: Outcome = field(default_factory=Outcome)
    fields: AttemptRecorder = field(default_factory=AttemptRecorder)
    exchanges: list[Exchange] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    """Those of `more_requests`. The links are in `outcome`."""
    faults: list[str] = field(default_factory=list)
    """What its hooks raised."""

    def page_read(self, result: ReadResult, response: Response) -> None:
        self.page, self.params, self.outcome = result.page, result.params, result.outcome

    def hook_raised(self, bean: type[Bean], hook: str, response: Response, error: Exception) -> None:
        self.faults.append(f"{bean.__name__}.{hook} raised {describe(error)}")


@dataclass
class DryRun:
    target: Target
    registry: BeanRegistry
    response: Response
    beans: list[BeanReport]
    secrets: Secrets
    """The crawl's, and those that this dry run's requests carried."""


async def try_page(
    crawler: Crawler, target: Target, registry: BeanRegistry | None = None, extra_meta: Mapping[str, Any] | None = None
) -> DryRun:
    """Get the page, and read it with each of its beans. Raises `BeansError` if there is no page to read.

    The crawler must be running a `BeanSpider`, whose beans are the default. `extra_meta` goes on every request.
    """
    spider = crawler.spider
    assert isinstance(spider, BeanSpider)
    registry = registry or spider.bean_registry
    forced = forced_bean(registry, target)
    page_meta = {meta.CARRIED: dict(target.carried), **(extra_meta or {})}
    if target.body is None:
        response = await download_page(crawler, target.url, registry, forced, page_meta)
    else:
        response = _saved_response(target.url, target.body, {**page_meta, meta.PREVIEW: registry}, forced)
        # A saved file stands for a start that was never downloaded, so nothing else admits its host for Ajax fields.
        if host := urlparse_cached(response).hostname:
            spider.start_hosts.add(host)
    routes = registry.routes(routed_url(response), forced)
    beans = [await try_bean(crawler, registry, route, response, extra_meta) for route in routes]
    secrets = CrawlState.of(crawler).known_secrets()
    secrets.add(secrets_of(response.request, response))
    for exchange in (exchange for each in beans for exchange in each.exchanges):
        secrets.add([*secrets_in_url(exchange.request.url), *secrets_in_headers(exchange.request.headers.items())])
        if exchange.reply and isinstance(exchange.reply.request, Request):
            secrets.add(secrets_of(exchange.reply.request))
    return DryRun(target, registry, response, beans, secrets)


async def try_bean(
    crawler: Crawler,
    registry: BeanRegistry,
    route: Route,
    response: Response,
    extra_meta: Mapping[str, Any] | None = None,
) -> BeanReport:
    """Read a response with one bean, its hooks and its `Ajax` fields. No link is followed, and no file is stored."""
    report = BeanReport(route, page_of(response))

    async def fetch(request: FetchRequest) -> Page:
        report.exchanges.append(exchange := Exchange(request))
        if not response.url:
            raise ReadError("nothing is fetched for a file", "Pass --url with the address of the page.")
        exchange.reply = await Fetcher(crawler)(request, extra_meta or {})
        return exchange.reply

    reader = ResponseReader(crawler, registry, RequestMaker(crawler, registry), fetch=fetch, observer=report)
    if result := await reader.read_route(route, response, report.page):
        report.requests = [request async for request in reader.more_requests(result, response)]
    return report


def forced_bean(registry: BeanRegistry, target: Target) -> type[Bean] | None:
    if target.bean is None and (target.url or len(registry.beans) == 1):
        return None if target.url else registry.beans[0]
    named = [bean for bean in registry.beans if target.bean in (bean.__name__, bean_id(bean))]
    if len(named) == 1:
        return named[0]
    fault = f"{target.bean!r} does not name one bean" if target.bean else "a file needs --url or --bean to find a bean"
    raise BeansError(f"{fault}. The spider has: {', '.join(map(bean_id, registry.beans))}.")


def _saved_response(url: str, body: bytes, values: dict[str, Any], forced: type[Bean] | None) -> Response:
    if forced:
        values[meta.BEAN] = bean_id(forced)
    try:
        request = Request(url or "about:blank", meta={"is_start_request": True, **values})
    except ValueError as error:
        raise BeansError(hide_credentials(f"{url} was not fetched: {describe(error)}.")) from error
    return responsetypes.from_body(body)(request.url if url else "", body=body, request=request)
