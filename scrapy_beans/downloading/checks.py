"""What can be wrong with a page whose status is good; retrying such a page, and keeping it out of the HTTP cache."""

import html
import json
import re
from hashlib import sha1
from http import HTTPStatus
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.downloading.bodies import BodyMiddleware, SizeLimitMiddleware
from scrapy_beans.downloading.browser.choice import browser_for
from scrapy_beans.downloading.files.downloads import file_fault, is_page_for_document
from scrapy_beans.downloading.options import hiding_lent
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Page
from scrapy_beans.parsing.encoding import GZIP_START, gunzip
from scrapy_beans.runtime.components import add_component, replace_component
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import all_beans, readers_of

_BODILESS = (204, 205)
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[/"])+')
_HTML_START = re.compile(rb"<(?:!doctype html|html)\b", re.I)
_HTML_END = re.compile(rb"</(?:body|html)\s*>", re.I)


def page_fault(crawler: Crawler, request: Request, response: Response) -> str | None:
    """Why a page with a good status is not the one that was wanted, or `None`."""
    if meta.BROKEN_STREAM in response.flags and (200 <= response.status < 300 or meta.ACCEPTED in request.meta):
        return "truncated body: its compressed stream is cut short or damaged"
    if not 200 <= response.status < 300 or request.method == "HEAD":
        return None
    cut, empty = _is_cut(response), not response.body or response.body.isspace()
    beans = readers_of(crawler, request)
    if cut and (beans or meta.AJAX in request.meta):
        return f"truncated body: the connection ended after {len(response.body):,} bytes"
    if meta.FILE_PATH in request.meta:
        return file_fault(request, response)
    if (beans or meta.AJAX in request.meta) and (fault := _format_fault(beans, request, response)):
        return fault
    for bean in beans:
        options = options_of(bean)
        if response.status != 200 and response.status in options.accept_status:
            continue
        if empty and not _may_be_empty(bean, request, response):
            return f"empty body: {bean.__name__} has nothing to read. If that is normal, pass accept_status=200"
        if (options.expect or options.reject) and (fault := _text_fault(bean, request, response)):
            return fault
    return None


def _format_fault(beans: list[type[Bean]], request: Request, response: Response) -> str | None:
    if response.body.startswith(GZIP_START):
        try:
            gunzip(response.body)
        except ReadError as error:
            return f"bad gzip file: {error.fault}"
    # A bean with `expect` has its own way to tell its page, which may well be about a document and named after it.
    if is_page_for_document(request, response) and not any(options_of(bean).expect for bean in beans):
        return "not a document: a web page came in its place. If that is normal, give the bean expect="
    return None


def _may_be_empty(bean: type[Bean], request: Request, response: Response) -> bool:
    options = options_of(bean)
    # A fragment of rows is empty when there are none.
    is_rows = meta.AJAX in request.meta and options.each is not None and not options.each.startswith("$")
    return is_rows or response.status in (*_BODILESS, *options.accept_status)


def _is_cut(response: Response) -> bool:
    """Scrapy flags `dataloss` a body shorter than promised, and `partial` any whose length was never given."""
    is_short = "dataloss" in response.flags
    if not is_short and "partial" not in response.flags:
        return False
    body = response.body.strip()
    if body.startswith((b"{", b"[")) and b"json" in (response.headers.get("Content-Type") or b""):
        return not body.endswith((b"}", b"]")) or _ends_early(Page.of(response)._text_and_codec[0])
    if _HTML_END.search(body):
        return False
    # HTML may leave out its end tags, so their absence alone proves nothing.
    return is_short or (bool(_HTML_START.search(body, 0, 1024)) and not body.endswith(b">"))


def _ends_early(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
    except (RecursionError, ValueError):
        return False
    return False


def _text(bean: type[Bean], request: Request, response: Response) -> str:
    """The text as the bean will read it."""
    asker = request.meta.get(meta.ASKER)
    page = Page.of(response, encoding=request.meta.get(meta.ENCODING))
    return page._decoded_as(options_of(bean).encoding, asker and asker._url_encoding)._text_and_codec[0]


def _text_fault(bean: type[Bean], request: Request, response: Response) -> str | None:
    try:
        text = _text(bean, request, response)
    except ReadError:
        return None  # A document that cannot be converted, which its bean will report.
    options = options_of(bean)
    for phrase in options.reject:
        if _contains(text, phrase):
            return f"rejected text: the page contains {phrase!r} ({bean.__name__}.reject)"
    for phrase in options.expect:
        if not _contains(text, phrase):
            return f"missing text: the page lacks {phrase!r} ({bean.__name__}.expect)"
    return None


def _contains(text: str, phrase: str) -> bool:
    if phrase in text:
        return True
    if phrase.isascii() and phrase.replace(" ", "").isalnum():
        return False
    return phrase in html.unescape(_JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))


__all__ = ["install", "page_fault"]

# How sites answer a visitor whom they block, or whose session has ended. The next run may well be let in.
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def install(crawler: Crawler) -> None:
    if all_beans(crawler):
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", CheckMiddleware, 560)
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", BodyMiddleware, 591)
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", SizeLimitMiddleware, 945)
    if crawler.settings.getbool("HTTPCACHE_ENABLED"):
        cache = CheckedCacheMiddleware if all_beans(crawler) else RefreshingCacheMiddleware
        replace_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", HttpCacheMiddleware, cache)


class CheckMiddleware:
    """A page is one download, so it passes or fails for all the beans that read it."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    def process_response(self, request: Request, response: Response) -> Request | Response:
        fault = page_fault(self._crawler, request, response)
        if fault is None:
            return response
        self._crawler.stats.inc_value("beans/checks/failed")
        if retry := self._retry(request, fault.partition(":")[0]):
            return retry
        if len(beans := readers_of(self._crawler, request)) > 1:
            fault += f", so it was read by none of {', '.join(bean.__name__ for bean in beans)}"
        raise RequestFailed(fault)

    def _retry(self, request: Request, reason: str) -> Request | None:
        if request.meta.get("dont_retry") or not self._crawler.settings.getbool("RETRY_ENABLED"):
            return None
        assert self._crawler.spider is not None
        # Only those that are set: Scrapy 2.16 has no give_up_log_level.
        options = {key: request.meta[key] for key in ("priority_adjust", "give_up_log_level") if key in request.meta}
        return get_retry_request(request, spider=self._crawler.spider, reason=reason, **options)


class _StorageByStartCookies:
    """A fingerprint leaves out cookies, so starts that differ in them would be served each other's replies."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def retrieve_response(self, spider: Spider, request: Request) -> Any:
        keyed = self._keyed(request)
        response = self._storage.retrieve_response(spider, keyed)
        # A storage may note the entry's age there.
        request.meta.update(keyed.meta)
        return response

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        self._storage.store_response(spider, self._keyed(request), response)

    def _keyed(self, request: Request) -> Request:
        if meta.COOKIES not in request.meta:
            return request
        mark = sha1(repr((request.meta[meta.COOKIES], request.meta.get("cookiejar"))).encode()).hexdigest()
        with hiding_lent(request):
            return request.replace(body=request.body + mark.encode())


class RefreshingCacheMiddleware(HttpCacheMiddleware):
    """Downloads a failed page afresh when it is retried, and stores the new reply over the one that failed."""

    def process_request(self, request: Request) -> Request | Response | None:  # type: ignore[override]
        if meta.FAILED_AT in request.meta and not self.ignore_missing and self.policy.should_cache_request(request):
            return None
        result: Request | Response | None = super().process_request(request)
        return result


class CheckedCacheMiddleware(RefreshingCacheMiddleware):
    """Neither stores a page that would be retried, nor serves one that was stored before its check was written."""

    _bodies: BodyMiddleware

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        cache = super().from_crawler(crawler)
        # The cache sees bodies still compressed. The crawl's own instance would count them twice.
        cache._bodies = BodyMiddleware(crawler)
        cache.storage = _StorageByStartCookies(cache.storage)
        return cache

    def process_request(self, request: Request) -> Request | Response | None:  # type: ignore[override]
        if not request.meta.get("dont_cache") and browser_for(self.crawler, request):
            # Whatever is stored for this URL was not rendered.
            if self.ignore_missing:
                self.stats.inc_value("httpcache/ignore")
                raise IgnoreRequest(f"Ignored request not in cache: {request}")
            return None
        result = super().process_request(request)
        cached = result or request.meta.get("cached_response")
        if self.ignore_missing or not isinstance(cached, Response) or not self._is_bad(request, cached):
            return result
        if request.meta.pop("cached_response", None):
            request.headers.pop("If-None-Match", None)
            request.headers.pop("If-Modified-Since", None)
        return None

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        # Over a stale copy, the policy may prefer that copy to a server error.
        is_policys = response.status >= 500 and "cached_response" in request.meta
        if not is_policys and "cached" not in response.flags and self._is_bad(request, response):
            request.meta.pop("cached_response", None)
            return response
        with hiding_lent(request):
            result: Request | Response = super().process_response(request, response)
        return result

    def _is_bad(self, request: Request, response: Response) -> bool:
        if response.status in (*_REFUSALS, *map(int, self.crawler.settings.getlist("RETRY_HTTP_CODES"))):
            beans = readers_of(self.crawler, request)
            if not beans:
                return meta.AJAX in request.meta
            return any(response.status not in options_of(bean).accept_status for bean in beans)
        if response.status == HTTPStatus.NETWORK_AUTHENTICATION_REQUIRED:
            return True
        if 200 <= response.status < 300:
            try:
                response = self._bodies.process_response(request, response.copy())
            except RequestFailed:
                return True
        return page_fault(self.crawler, request, response) is not None
