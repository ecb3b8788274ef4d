"""The download handler. Rendering there keeps a page within Scrapy's delays, limits and retries."""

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
    plain: ClassVar[Any]

    @classmethod
    def around(cls, plain: object) -> type["RenderingHandler"]:
        return type(cls.__name__, (cls,), {"plain": plain})

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._plain: Any = build_from_crawler(load_object(type(self).plain), crawler)
        self._chromium = Chromium.of(crawler)

    async def download_request(self, request: Request) -> Response:
        if browser := browser_for(self._crawler, request):
            # The HTTP cache would keep the markup, and lose the variables and a pager's other pages.
            request.meta["dont_cache"] = True
            return await render(self._crawler, request, browser)
        response: Response = await self._plain.download_request(request)
        return response

    async def close(self) -> None:
        await self._chromium.close()
        if hasattr(self._plain, "close"):
            await ensure_awaitable(self._plain.close())
