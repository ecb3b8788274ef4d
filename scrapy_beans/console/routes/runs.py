"""The routes that only `scrapy beans console` has: they open a crawl, run it and hand over its items."""

from aiohttp import web
from aiohttp.typedefs import Handler

from scrapy_beans.console.json_api import answer, member, read_body
from scrapy_beans.console.workspace import Workspace


class RunRoutes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def install(self, app: web.Application) -> None:
        @web.middleware
        async def route(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._workspace.refresh()
            return await handler(request)

        app.middlewares.append(route)
        app.add_routes([web.get("/api/crawls", self._choices), web.post("/api/crawls/open", self._open)])

    async def _choices(self, request: web.Request) -> web.Response:
        return answer({"open": self._workspace.target, "choices": self._workspace.choices()})

    async def _open(self, request: web.Request) -> web.Response:
        self._workspace.open(member(await read_body(request), "name", str))
        return await self._choices(request)
