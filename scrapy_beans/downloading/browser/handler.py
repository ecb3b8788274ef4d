"""The download handler. Rendering there keeps a page within Scrapy's delays, limits and retries."""

from inspect import iscoroutinefunction
from typing import Any, ClassVar, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_beans.downloading.browser.choice import browser_for
from scrapy_beans.downloading.browser.chromium import Chromium
from scrapy_beans.downloading.browser.rendering import render


class RenderingHandler:
    """Renders what asks for a browser, and leaves the rest to the handler whose place it took."""

    lazy = False
    scheme: ClassVar[str]
    plain: ClassVar[Any]

    @classmethod
    def around(cls, scheme: str, plain: object) -> type["RenderingHandler"]:
        """`plain` is the project's handler, or None for Scrapy's, which is chosen only after the add-ons have run."""
        return type(cls.__name__, (cls,), {"scheme": scheme, "plain": plain})

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        plain = type(self).plain or crawler.settings["DOWNLOAD_HANDLERS_BASE"][self.scheme]
        self._plain: Any = build_from_crawler(load_object(plain), crawler)
        self._takes_spider = not iscoroutinefunction(self._plain.download_request)
        self._chromium = Chromium.of(crawler)

    async def download_request(self, request: Request) -> Response:
        if browser := browser_for(self._crawler, request):
            # The HTTP cache would keep the markup, and lose the variables and a pager's other pages.
            request.meta["dont_cache"] = True
            return await render(self._crawler, request, browser)
        # As in Scrapy, a handler that is no coroutine also takes the spider, and returns a Deferred.
        arguments = (request, self._crawler.spider) if self._takes_spider else (request,)
        response: Response = await ensure_awaitable(self._plain.download_request(*arguments))
        return response

    async def close(self) -> None:
        await self._chromium.close()
        if hasattr(self._plain, "close"):
            await ensure_awaitable(self._plain.close())
