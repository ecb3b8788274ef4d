"""Running a bean's `before_download` and `after_download`."""

from inspect import isawaitable
from typing import Self, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.crawling.catalog import Catalog, bean_id
from scrapy_beans.engine.failures import RequestFailed

Message = TypeVar("Message", Request, Response)


async def before_download(bean: type[Bean] | None, request: Request) -> Request:
    return await _run_hook(bean, "before_download", request, Request)


async def after_download(bean: type[Bean] | None, response: Response) -> Response:
    replacement = await _run_hook(bean, "after_download", response, Response)
    if replacement.request is None:
        replacement.request = response.request
    return replacement


async def _run_hook(bean: type[Bean] | None, name: str, message: Message, kind: type[Message]) -> Message:
    if bean is None or not hasattr(bean, name):
        return message
    result = getattr(bean, name)(message)
    if isawaitable(result):
        result = await result
    if result is None:
        return message
    if not isinstance(result, kind):
        raise TypeError(f"{bean.__name__}.{name} must return a {kind.__name__} or None, not {type(result).__name__}.")
    return result


class BeforeDownloadMiddleware:
    """Runs the hook as the download begins, so that a token or timestamp is fresh, and is no part of the fingerprint.

    A retry keeps what the hook did. A redirect is a new request, if it leads to a page of the bean's template.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        catalog = getattr(crawler.spider, "catalog", None)
        if not isinstance(catalog, Catalog) or not any(hasattr(bean, "before_download") for bean in catalog.beans):
            raise NotConfigured
        return cls(crawler, catalog)

    def __init__(self, crawler: Crawler, catalog: Catalog) -> None:
        self._send = crawler.signals.send_catch_log
        self._catalog = catalog

    async def process_request(self, request: Request) -> Request | None:
        prepared = list(request.meta.get(meta.PREPARED, ()))
        result, redirects = request, request.meta.get("redirect_times", 0)
        for route in self._catalog.routes_of(request):
            if (mark := [redirects, bean_id(route.bean)]) not in prepared and (route.template or not redirects):
                prepared.append(mark)
                result = await self._prepare(route.bean, result)
        result.meta[meta.PREPARED] = prepared
        if result is request:
            return None
        for name, value in request.meta.items():
            result.meta.setdefault(name, value)
        result.dont_filter = True
        return result

    async def _prepare(self, bean: type[Bean], request: Request) -> Request:
        try:
            return await before_download(bean, request)
        except IgnoreRequest:
            raise
        except Exception as error:
            self._send(signals.hook_failed, bean=bean, hook="before_download", request=request, error=error)
            raise RequestFailed(f"{bean.__name__}.before_download raised {error!r}") from error
