"""What can be wrong with a page whose status is good, and retrying such a page."""

import html
import json
import re
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.downloading.bodies import BodyMiddleware, SizeLimitMiddleware
from scrapy_beans.downloading.files.downloads import file_fault, is_page_for_document
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Page
from scrapy_beans.parsing.encoding import GZIP_START, gunzip
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import all_beans, readers_of

_BODILESS = (204, 205)
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[/"])+')
_HTML_START = re.compile(rb"<(?:!doctype html|html)\b", re.I)
_HTML_END = re.compile(rb"</(?:body|html)\s*>", re.I)


def install(crawler: Crawler) -> None:
    if all_beans(crawler):
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", CheckMiddleware, 560)
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", BodyMiddleware, 591)
        add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", SizeLimitMiddleware, 945)


class CheckMiddleware:
    """Retries a page that fails a check. A page is one download, so it passes or fails for all its beans."""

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
            return f"empty body: {bean.__name__} has nothing to read. If that is normal, set `accept_status` to 200"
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
        return "not a document: a web page came in its place. If that is normal, give the bean `expect`"
    return None


def _may_be_empty(bean: type[Bean], request: Request, response: Response) -> bool:
    options = options_of(bean)
    # A fragment of rows is empty when there are none.
    is_call = meta.is_field_request(request.meta)
    is_rows = is_call and options.each is not None and not options.each.startswith("$")
    is_after_last_page = request.meta.get(meta.PAGING, {}).get("may_end", False)
    return is_rows or is_after_last_page or response.status in (*_BODILESS, *options.accept_status)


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
        if contains(text, phrase):
            return f"rejected text: the page contains {phrase!r} ({bean.__name__}.reject)"
    for phrase in options.expect:
        if not contains(text, phrase):
            return f"missing text: the page lacks {phrase!r} ({bean.__name__}.expect)"
    return None


def contains(text: str, phrase: str) -> bool:
    """Whether the text has the phrase, as it is or with the escapes of HTML or JSON."""
    if phrase in text:
        return True
    if phrase.isascii() and phrase.replace(" ", "").isalnum():
        return False
    return phrase in html.unescape(_JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))
