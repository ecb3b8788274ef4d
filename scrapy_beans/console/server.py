"""The console's HTTP server: the page's files and the API, whose contract is docs/console-api.md."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from scrapy_beans.console import metrics
from scrapy_beans.console.access import BODY_LIMIT, Access, guard
from scrapy_beans.console.editor import Editor, rule_names
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.view import CrawlView
from scrapy_beans.errors import FrontierError

STATIC = Path(__file__).with_name("static")
# Not `mimetypes`, which on Windows may call a script plain text.
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class Routes:
    def __init__(self, crawl: CrawlView) -> None:
        self._crawl = crawl
        self._editor = Editor(crawl.spider, crawl.bounds)

    def table(self) -> list[web.RouteDef]:
        crawl = self._crawl
        views = crawl.status, crawl.lanes, crawl.hosts, crawl.proxies, crawl.health, crawl.items, crawl.failures
        return [
            web.get("/", _file, name="page"),
            web.get("/static/{name}", _file, name="static"),
            web.get("/metrics", self._metrics),
            *(web.get(f"/api/{view.__name__}", _showing(view)) for view in (*views, crawl.days)),
            web.get("/api/history", self._history),
            web.post("/api/{action:pause|resume|stop}", self._control),
            web.post("/api/starts", self._starts),
            web.post("/api/retry", self._retry),
            web.get("/api/rules", self._rules),
            web.get("/api/rules/{name}", self._read_rules),
            web.put("/api/rules/{name}", self._save_rules),
            web.post("/api/try", self._try),
        ]

    async def _metrics(self, request: web.Request) -> web.Response:
        body = metrics.exposition(await self._crawl.status(), await self._crawl.assess())
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _history(self, request: web.Request) -> web.Response:
        return web.json_response(list(self._crawl.history))

    async def _control(self, request: web.Request) -> web.Response:
        self._require(action := request.match_info["action"])
        getattr(self._crawl, action)()
        return answer(await self._crawl.status())

    async def _starts(self, request: web.Request) -> web.Response:
        entries = member(await read_body(request), "starts", list)
        await self._crawl.learn_hosts()
        self._require("starts")
        requests = self._crawl.bounds.starts(entries)
        await self._crawl.add_starts(requests)
        return answer({"added": len(requests)})

    async def _retry(self, request: web.Request) -> web.Response:
        self._require("retry")
        return answer({"queued": await self._crawl.retry()})

    async def _rules(self, request: web.Request) -> web.Response:
        return answer([{"name": name} for name in rule_names(self._crawl.spider)])

    async def _read_rules(self, request: web.Request) -> web.Response:
        # Nothing is hidden here, or saving the text would write stars into the file.
        return web.json_response(self._editor.read(request.match_info["name"]))

    async def _save_rules(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        text, version = member(body, "text", str), member(body, "version", str)
        return answer(await self._editor.save(request.match_info["name"], text, version))

    async def _try(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        self._require("try")
        draft = None if body.get("text") is None else (member(body, "name", str), member(body, "text", str))
        return answer(await self._editor.try_url(member(body, "url", str).strip(), draft))

    def _require(self, action: str) -> None:
        if action not in (can := self._crawl.can()):
            raise ApiError(409, f'"{action}" is not possible here and now. These are: {", ".join(can) or "none"}.')


def _showing(view: Callable[[], Awaitable[object]]) -> Handler:
    async def show(request: web.Request) -> web.Response:
        return answer(await view())

    return show


async def _file(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    for path in STATIC.glob("*"):
        if path.name == name and path.suffix in TYPES:
            return web.Response(body=path.read_bytes(), content_type=TYPES[path.suffix], charset="utf-8")
    raise web.HTTPNotFound


SECONDS_BETWEEN_POINTS = 2
SECONDS_TO_FINISH = 1

# aiohttp would quote a malformed request, token and all, as an error of the crawl.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Server:
    def __init__(self, access: Access, crawl: CrawlView) -> None:
        self._access, self._crawl = access, crawl
        app = web.Application(middlewares=[guard(access)], client_max_size=BODY_LIMIT)
        app.add_routes(Routes(crawl).table())
        self._runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=SECONDS_TO_FINISH)
        self._sampling: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._access.socket).start()
        self._sampling = asyncio.create_task(self._sample())
        self._access.show_link()

    async def stop(self) -> None:
        if self._sampling:
            self._sampling.cancel()
        await self._runner.cleanup()

    async def _sample(self) -> None:
        while True:
            with suppress(FrontierError):
                await self._crawl.sample()
            await asyncio.sleep(SECONDS_BETWEEN_POINTS)
