"""The real `fetch`: a field's request, sent through Scrapy's downloader middlewares."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.spidermiddlewares.referer import RefererMiddleware

from scrapy_beans import meta, signals
from scrapy_beans.crawling.hooks import after_download, before_download
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Fetch, FetchRequest, Page
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.state import CrawlState

# What makes a request come from the same visitor as the page that asks for it.
VISITOR_META = (
    *("cookiejar", "dont_merge_cookies", meta.COOKIES),
    *("proxy", "_auth_proxy", "_scheme_proxy", "referrer_policy", "impersonate"),
)


def fetcher(crawler: Crawler) -> Fetch:
    """A `fetch` for `extract_async`, which keeps to the crawl's cookies, delay and concurrency limits."""

    async def fetch(wanted: FetchRequest) -> Page:
        request = await before_download(wanted.bean, _request(crawler, wanted))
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

    return fetch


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
        if "_auth_proxy" in origin.meta and (credentials := origin.headers.get("Proxy-Authorization")):
            request.headers["Proxy-Authorization"] = credentials
        if "User-Agent" not in request.headers and (agent := origin.headers.get("User-Agent")):
            request.headers["User-Agent"] = agent
            request.meta[meta.AGENT] = agent.decode("latin-1")
    if page.url and (referer := crawler.get_spider_middleware(RefererMiddleware)):
        policy = {name: value for name, value in page.headers.items() if name.lower() == "referrer-policy"}
        referer.get_processed_request(request, Response(page.url, headers=policy))
    return request
