"""What the console's routes have in common."""

from aiohttp import web
from scrapy.http import Response
from scrapy.utils.datatypes import LocalCache

from scrapy_beans.console.json_api import ApiError
from scrapy_beans.console.view import CrawlView

TRIED_PAGES_KEPT = 8


class ApiContext:
    def __init__(self, crawl: CrawlView) -> None:
        self.crawl = crawl
        """Read it for each request, since a console with no spider gets one later."""
        self.tried: LocalCache[str, Response] = LocalCache(TRIED_PAGES_KEPT)
        """The pages that Try fetched last, by id."""

    def require(self, action: str) -> None:
        if action not in (can := self.crawl.can()):
            raise ApiError(409, f'"{action}" is not possible here and now. These are: {", ".join(can) or "none"}.')


class Routes:
    """One feature's part of the API."""

    def __init__(self, context: ApiContext) -> None:
        self.context = context

    @property
    def crawl(self) -> CrawlView:
        return self.context.crawl

    def table(self) -> list[web.RouteDef]:
        return []
