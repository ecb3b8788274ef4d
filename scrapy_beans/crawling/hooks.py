"""Running a bean's `before_download` and `after_download`."""

import logging
from collections.abc import Sequence
from inspect import isawaitable
from typing import Self, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.crawling.registry import bean_id
from scrapy_beans.errors import DeclarationError
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import (
    all_beans,
    has_rule_files,
    pin_registry,
    refuse_new_beans,
    registry_for,
    registry_of,
)
from scrapy_beans.runtime.spider import RouteProtocol
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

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


def _has_hook(bean: type[Bean]) -> bool:
    return hasattr(bean, "before_download")


class BeforeDownloadMiddleware:
    """Runs the hook as the download begins, so that a token or timestamp is fresh, and is no part of the fingerprint.

    A retry keeps what the hook did. A redirect is a new request, if it leads to a page of the bean's template.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if (registry := registry_of(crawler)) is None:
            raise NotConfigured
        if not has_rule_files(crawler) and not any(map(_has_hook, registry.beans)):
            # An Ajax bean's hook is run by its fetch.
            known = all_beans(crawler)
            refuse_new_beans(crawler, lambda bean: bean not in known and _has_hook(bean), "before_download")
            raise NotConfigured
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._send = crawler.signals.send_catch_log
        self._crawler = crawler

    async def process_request(self, request: Request) -> Request | None:
        prepared = list(request.meta.get(meta.PREPARED, ()))
        result, redirects = request, request.meta.get("redirect_times", 0)
        for route in self._routes(request):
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

    def _routes(self, request: Request) -> Sequence[RouteProtocol]:
        """Also pins the registry, so that these beans read the page even if they are edited meanwhile."""
        pin_registry(self._crawler, request)
        try:
            return registry_for(self._crawler, request).routes_of(request)
        except DeclarationError as error:
            logger.warning("Gave up %s: %s", hide_credentials(request.url), error)
            raise RequestFailed(str(error)) from None

    async def _prepare(self, bean: type[Bean], request: Request) -> Request:
        try:
            return await before_download(bean, request)
        except IgnoreRequest:
            raise
        except Exception as error:
            self._send(signals.hook_failed, bean=bean, hook="before_download", request=request, error=error)
            raise RequestFailed(f"{bean.__name__}.before_download raised {error!r}") from error
