"""The routes that steer the crawl."""

from aiohttp import web

from scrapy_beans.console.context import Routes
from scrapy_beans.console.json_api import answer, member, read_body


class ControlRoutes(Routes):
    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/api/{action:pause|resume|stop}", self._control),
            web.post("/api/starts", self._starts),
            web.post("/api/retry", self._retry),
        ]

    async def _control(self, request: web.Request) -> web.Response:
        self.context.require(action := request.match_info["action"])
        getattr(self.crawl, action)()
        return answer(await self.crawl.status())

    async def _starts(self, request: web.Request) -> web.Response:
        entries = member(await read_body(request), "starts", list)
        await self.crawl.learn_hosts()
        self.context.require("starts")
        requests = self.crawl.bounds.starts(entries)
        await self.crawl.add_starts(requests)
        return answer({"added": len(requests)})

    async def _retry(self, request: web.Request) -> web.Response:
        self.context.require("retry")
        return answer({"queued": await self.crawl.retry()})
