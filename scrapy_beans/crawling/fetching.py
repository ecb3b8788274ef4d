"""Downloads that bypass the scheduler: a field's request, or a single page.

All of them wait for the download limiter, and pass through the crawler's downloader middlewares.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.spidermiddlewares.referer import RefererMiddleware

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.crawling.hooks import after_download, before_download
from scrapy_beans.crawling.registry import BeanRegistry, bean_id
from scrapy_beans.errors import BeansError, ReadError, describe
from scrapy_beans.extraction import Fetch, FetchRequest, Page
from scrapy_beans.extraction.file_store import FileStore, StoringFetch
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.proxy_meta import copy_proxy
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

_NOTHING: Mapping[str, Any] = MappingProxyType({})

# What makes a request come from the same visitor as the page that asks for it, besides its proxy.
VISITOR_META = ("cookiejar", "dont_merge_cookies", meta.COOKIES, "referrer_policy", "impersonate")


def fetcher(crawler: Crawler) -> Fetch:
    """Make a `fetch` for `extract_async` that keeps to the crawl's cookies, delay and concurrency limits.

    Args:
        crawler: The running crawler, whose downloader middlewares see each request.

    Example:
        ```python
        class Shop(scrapy.Spider):
            name = "shop"

            async def parse(self, response):
                yield await extract_async(Product, response, fetch=fetcher(self.crawler))
        ```
    """
    return Fetcher(crawler)


class Fetcher(StoringFetch):
    """The crawl's `fetch`, for the requests of fields."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    async def __call__(self, wanted: FetchRequest, extra_meta: Mapping[str, Any] = _NOTHING) -> Page:
        crawler = self._crawler
        request = await before_download(wanted.bean, _request(crawler, wanted))
        request.meta.update(extra_meta)
        try:
            response = await CrawlState.of(crawler).limiter.download(request)
        except RequestFailed as failure:
            crawler.signals.send_catch_log(signals.ajax_failed, request=request)
            raise ReadError(str(failure)) from failure
        except IgnoreRequest as refusal:
            raise ReadError(f"{request.url} was not fetched ({refusal or 'a middleware ignored it'})") from refusal
        except Exception:
            crawler.signals.send_catch_log(signals.ajax_failed, request=request)
            raise
        return Page.of(await after_download(wanted.bean, response))

    async def store_file(self, wanted: FetchRequest) -> StoredFile:
        """A crawl with no store, such as a dry run, gets only the file's URL."""
        store = self._crawler.get_extension(FileStore)  # type: ignore[type-abstract]
        return await store.store(wanted, self) if store else StoredFile(wanted.url, "", "")


async def download_page(
    crawler: Crawler,
    url: str,
    registry: BeanRegistry,
    bean: type[Bean] | None = None,
    extra_meta: Mapping[str, Any] = _NOTHING,
) -> Response:
    """Download one page as the crawl would download a start. Raises `BeansError` if no response comes.

    It gets the options and `before_download` of `bean`, or else of the beans in `registry` that its URL fits, if any.
    No callback runs. `page_of` turns the response into a `Page`.
    """
    values = {"is_start_request": True, meta.PREVIEW: registry, **extra_meta}
    if bean:
        values[meta.BEAN] = bean_id(bean)
    try:
        return await CrawlState.of(crawler).limiter.download(Request(url, meta=values))
    except Exception as error:
        raise BeansError(hide_credentials(f"{url} was not fetched: {describe(error)}.")) from error


async def fetch_page(
    crawler: Crawler, url: str, bean: type[Bean] | None = None, extra_meta: Mapping[str, Any] = _NOTHING
) -> Page:
    """`download_page` with the beans of the crawler's `BeanSpider`. The page may have any status."""
    registry = cast(Any, crawler.spider).bean_registry
    return page_of(await download_page(crawler, url, registry, bean, extra_meta))


def page_of(response: Response) -> Page:
    """The response as a `Page`, in the encoding that its start declared, if it declared one."""
    return Page.of(response, encoding=response.meta.get(meta.ENCODING))


def _request(crawler: Crawler, wanted: FetchRequest) -> Request:
    request = Request(wanted.url, NO_CALLBACK, wanted.method, dict(wanted.headers), wanted.body)
    if wanted.bean:
        request.meta[meta.AJAX_BEAN] = wanted.bean
    page = wanted.referer
    if page is None:
        return request
    request.meta[meta.ASKER] = page
    if isinstance(page.request, Request):
        origin = page.request
        # With `FAILED_AT`, the calls of a page that is retried get past the HTTP cache, as the page does.
        request.meta.update(
            {name: origin.meta[name] for name in (*VISITOR_META, meta.FAILED_AT) if name in origin.meta}
        )
        copy_proxy(origin, request)
        if "User-Agent" not in request.headers and (agent := origin.headers.get("User-Agent")):
            request.headers["User-Agent"] = agent
            request.meta[meta.AGENT] = agent.decode("latin-1")
    if page.url and (referer := crawler.get_spider_middleware(RefererMiddleware)):
        policy = {name: value for name, value in page.headers.items() if name.lower() == "referrer-policy"}
        referer.get_processed_request(request, Response(page.url, headers=policy))
    return request
