"""The routes that show the crawl."""

from aiohttp import web

from scrapy_beans.console import metrics
from scrapy_beans.console.context import Routes
from scrapy_beans.console.json_api import answer


class CrawlRoutes(Routes):
    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/metrics", self._metrics),
            web.get("/api/{view:status|lanes|hosts|proxies|health|items|failures|days}", self._view),
            web.get("/api/history", self._history),
            web.get("/api/ending", self._ending),
        ]

    async def _view(self, request: web.Request) -> web.Response:
        return answer(await getattr(self.crawl, request.match_info["view"])())

    async def _ending(self, request: web.Request) -> web.Response:
        return answer(await self.crawl.final_account())

    async def _metrics(self, request: web.Request) -> web.Response:
        body = metrics.exposition(await self.crawl.status(), await self.crawl.own_counts())
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _history(self, request: web.Request) -> web.Response:
        return web.json_response(list(self.crawl.history))
