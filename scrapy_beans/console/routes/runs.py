"""The routes that only `scrapy beans console` has: they open a crawl, run it and hand over its items."""

import asyncio
import json
import re
from datetime import datetime
from importlib.util import find_spec
from tempfile import TemporaryFile

from aiohttp import web
from aiohttp.typedefs import Handler

from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.runs.dataset import export
from scrapy_beans.console.workspace import Workspace

# Each format's media type, and the library that writes it.
FORMATS = {
    "csv": ("text/csv", "csv"),
    "xlsx": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsxwriter"),
    "jsonl": ("application/jsonl", "json"),
    "parquet": ("application/vnd.apache.parquet", "pyarrow"),
}
_FORWARDED = re.compile(r"/metrics|/api/(?!(?:crawls|run|datasets|draft)(?:/|$)).*")


class RunRoutes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._formats = [name for name, (_, library) in FORMATS.items() if find_spec(library)]

    def install(self, app: web.Application) -> None:
        @web.middleware
        async def route(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._route(request, handler)

        app.middlewares.append(route)
        app.router.add_get("/api/crawls", self._choices)
        app.router.add_post("/api/crawls/open", self._open)
        app.router.add_get("/api/run", self._state)
        app.router.add_post("/api/run", self._run)
        app.router.add_get("/api/datasets/{id}/{format}", self._download)

    async def _route(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """While a crawl runs, its own console answers, except about a page that was tried before it began."""
        workspace, forwarded = self._workspace, None
        is_own_page = request.match_info.get("id") in (workspace.context.tried if workspace.context else ())
        if workspace.process and _FORWARDED.fullmatch(request.path) and not is_own_page:
            forwarded = await workspace.process.forward(request)
        if forwarded is None:
            workspace.refresh()
        response = await handler(request) if forwarded is None else forwarded
        if request.path != "/api/status" or response.status != 200:
            return response
        assert isinstance(response, web.Response)
        status = json.loads(response.text or "") | {"workspace": True}
        if forwarded is not None:
            status["can"] += ["download"] * bool(workspace.datasets)
        elif process := workspace.process:
            status |= {"state": "closing" if process.port else "starting", "verdict": "none", "ending": None}
        return web.json_response(status)

    async def _choices(self, request: web.Request) -> web.Response:
        return answer({"open": self._workspace.target, "choices": self._workspace.choices()})

    async def _open(self, request: web.Request) -> web.Response:
        self._workspace.open(member(await read_body(request), "name", str))
        return await self._choices(request)

    async def _state(self, request: web.Request) -> web.Response:
        workspace = self._workspace
        resumes, last, fault = await workspace.can_resume(), workspace.last_run, None
        if last and last.kind in ("failed", "lost"):
            why = last.account.get("status", {}).get("ending", {}).get("why")
            fault = {"why": why, "log": last.log_tail(), "file": str(last.log)}
        datasets = [record.summary() for record in workspace.datasets]
        state = {"running": workspace.process is not None, "resumes": resumes, "fault": fault}
        return answer({**state, "datasets": datasets, "formats": self._formats})

    async def _run(self, request: web.Request) -> web.Response:
        self._workspace.run()
        return await self._state(request)

    async def _download(self, request: web.Request) -> web.Response:
        wanted, feed_format = request.match_info["id"], request.match_info["format"]
        record = next((each for each in self._workspace.datasets if each.folder.name == wanted), None)
        if record is None or feed_format not in FORMATS:
            raise ApiError(404, f"There is no such download. The formats are: {', '.join(FORMATS)}.")
        spider = self._workspace.view.spider
        # The response closes it. It has no name, so nothing is left behind.
        file = TemporaryFile(dir=spider.settings["FEED_TEMPDIR"] or None)  # noqa: SIM115
        await asyncio.to_thread(export, record.items, file, feed_format, spider.settings, record.replaced)
        file.seek(0)
        flaw = "" if record.caveat is None else "-incomplete" if record.kind == "finished" else f"-{record.kind}"
        started = datetime.fromtimestamp(record.summary()["started"]).astimezone()
        stem = re.sub(r"[^\w-]+", "-", spider.name, flags=re.ASCII).strip("-") or "items"
        name = f"{stem}-{started:%Y-%m-%d-%H%M}{flaw}.{feed_format}"
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(body=file, content_type=FORMATS[feed_format][0], headers=headers)
