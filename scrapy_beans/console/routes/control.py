"""The routes that steer the crawl."""

from aiohttp import web

from scrapy_beans.console.context import Routes
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.starts import StartBatch


class ControlRoutes(Routes):
    _batch: StartBatch | None = None

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/api/{action:pause|resume|stop}", self._control),
            web.get("/api/starts", self._added),
            web.post("/api/starts", self._starts),
            web.post("/api/starts/again", self._again),
            web.post("/api/retry", self._retry),
        ]

    async def _control(self, request: web.Request) -> web.Response:
        self.context.require(action := request.match_info["action"])
        workers = (await read_body(request) if await request.read() else {}).get("workers")
        if workers not in (None, "this", "all"):
            raise ApiError(400, '"workers" must be "this" or "all".')
        await self.crawl.steer(action, workers)
        return answer(await self.crawl.status())

    async def _added(self, request: web.Request) -> web.Response:
        return answer(await self._batch.rows() if self._batch and self._batch.crawl is self.crawl else [])

    async def _starts(self, request: web.Request) -> web.Response:
        entries = member(await read_body(request), "starts", list)
        await self.crawl.learn_hosts()
        self.context.require("starts")
        return await self._add(StartBatch(self.crawl, self.crawl.bounds.starts(entries)))

    async def _again(self, request: web.Request) -> web.Response:
        self.context.require("starts")
        if self._batch is None or self._batch.crawl is not self.crawl:
            raise ApiError(409, "No starts have been added here.")
        return await self._add(await self._batch.again())

    async def _add(self, batch: StartBatch) -> web.Response:
        counts = await batch.add()
        self._batch = batch
        return answer(counts)

    async def _retry(self, request: web.Request) -> web.Response:
        self.context.require("retry")
        return answer({"queued": await self.crawl.retry()})
