"""The routes that draft and repair rules."""

import asyncio
import json
from collections.abc import Coroutine
from typing import Any, TypeVar

from aiohttp import web

from scrapy_beans.console.context import ApiContext, Routes
from scrapy_beans.console.drafts import draft_for, read_wanted
from scrapy_beans.console.idle import IdleView
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.repairs import OfferedRepair, find_repair

T = TypeVar("T")


class SingleJob:
    """One piece of work at a time: a new one cancels the last."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._task: asyncio.Task[Any] | None = None

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        self.cancel()
        self._task = task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise ApiError(409, f"The {self._name} was cancelled, or a newer one has taken its place.")
        return task.result()

    def cancel(self) -> bool:
        return self._task is not None and self._task.cancel()


class DraftRoutes(Routes):
    def __init__(self, context: ApiContext) -> None:
        super().__init__(context)
        self._jobs = {name: SingleJob(name) for name in ("draft", "repair")}
        self._offered: OfferedRepair | None = None

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/api/draft", self._draft),
            web.post("/api/draft/keep", self._keep),
            web.post("/api/repair", self._repair),
            web.post("/api/repair/save", self._save),
            web.delete("/api/{job:draft|repair}", self._cancel),
        ]

    async def _draft(self, request: web.Request) -> web.Response:
        wanted = read_wanted(await read_body(request))
        self.context.require("draft")
        text, shown = await self._jobs["draft"].run(draft_for(self.crawl, wanted))
        # Nothing is hidden in the text, or keeping it would write stars into the file.
        return web.json_response(json.loads(answer(shown).text or "") | {"text": text})

    async def _keep(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        name, text = member(body, "name", str), member(body, "text", str)
        self.context.require("draft")
        assert isinstance(self.crawl, IdleView)
        return answer({"name": await self.crawl.create(name, text)})

    async def _repair(self, request: web.Request) -> web.Response:
        self.context.require("repair")
        self._offered = offered = await self._jobs["repair"].run(find_repair(self.crawl))
        return answer(offered.shown())

    async def _save(self, request: web.Request) -> web.Response:
        given, offered = member(await read_body(request), "id", str), self._offered
        self.context.require("repair")
        if offered is None or offered.id != given:
            raise ApiError(409, "This repair has been saved, or a newer one was found. Look for the repair again.")
        files = await offered.save(self.crawl.editor)
        self._offered = None
        return answer({"files": files})

    async def _cancel(self, request: web.Request) -> web.Response:
        return answer({"cancelled": self._jobs[request.match_info["job"]].cancel()})
