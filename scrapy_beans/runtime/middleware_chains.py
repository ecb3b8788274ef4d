"""Scrapy's chains of middlewares, with less between the links. `tests/runtime/test_shortcuts.py` is the contract."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import groupby
from typing import Any

from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.spidermw import SpiderMiddlewareManager
from scrapy.exceptions import _InvalidOutput
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.spidermiddlewares.start import StartSpiderMiddleware
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.python import global_object_name

# Each of these only looks at one request at a time. The last came after Scrapy 2.16.
_REQUEST_FILTERS = {
    "scrapy.spidermiddlewares.depth.DepthMiddleware",
    "scrapy.spidermiddlewares.referer.RefererMiddleware",
    "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware",
    "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware",
}


def join_request_filters(manager: SpiderMiddlewareManager) -> None:
    """Run neighbours among Scrapy's own spider middlewares in one generator, where each would have three or four.

    The others keep their places in the chain, by which Scrapy finds those that may handle an exception.
    """
    methods = manager.methods["process_spider_output"]
    owners: list[Any] = [getattr(method, "__self__", None) for method in methods]
    for place, owner in enumerate(owners):
        if type(owner) is StartSpiderMiddleware:
            # It only marks the starts.
            methods[place] = None
    for are_filters, group in groupby(range(len(owners)), lambda place: _is_request_filter(owners[place])):
        if are_filters:
            places = list(group)
            for place in places:
                methods[place] = None
            methods[places[-1]] = partial(_filter_requests, owners[places[0] : places[-1] + 1])


def _is_request_filter(middleware: object) -> bool:
    return global_object_name(type(middleware)) in _REQUEST_FILTERS


async def _filter_requests(
    middlewares: list[BaseSpiderMiddleware], response: Response, result: AsyncIterator[Any]
) -> AsyncIterator[Any]:
    for middleware in middlewares:
        if type(middleware) is DepthMiddleware and response is not None:
            middleware._init_depth(response)
    async for output in result:
        for middleware in middlewares:
            if isinstance(output, Request):
                output = middleware.get_processed_request(output, response)
        if output is not None:
            yield output


def await_only_awaitables(manager: DownloaderMiddlewareManager) -> None:
    """Scrapy makes a coroutine, and the text of a warning, for each of the thirty or so calls of a download."""
    vars(manager).update(
        _process_request=partial(_process_request, manager), _process_response=partial(_process_response, manager)
    )


async def _process_request(
    manager: DownloaderMiddlewareManager, request: Request, download_func: Callable[[Request], Awaitable[Response]]
) -> Response | Request:
    for method in manager.methods["process_request"]:
        assert method is not None
        result = manager._handle_mw_method(method, request=request)
        if result is not None and (result := await _awaited(method, result)) is not None:
            return _checked(method, result, "None, Response or Request")
    return await download_func(request)


async def _process_response(
    manager: DownloaderMiddlewareManager, response: Response | Request, request: Request
) -> Response | Request:
    if response is None:
        raise TypeError("Received None in process_response")
    for method in manager.methods["process_response"]:
        if isinstance(response, Request):
            break
        assert method is not None
        result = manager._handle_mw_method(method, request=request, response=response)
        if result is not response:
            response = _checked(method, await _awaited(method, result), "Response or Request")
    return response


def _awaited(method: Callable[..., Any], result: Any) -> Awaitable[Any]:
    return ensure_awaitable(result, _warn=global_object_name(method))


def _checked(method: Callable[..., Any], result: object, allowed: str) -> Response | Request:
    if not isinstance(result, Response | Request):
        raise _InvalidOutput(f"Middleware {method.__qualname__} must return {allowed}, got {type(result).__name__}")
    return result
