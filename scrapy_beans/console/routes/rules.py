"""The routes that read and save rule files."""

from importlib.resources import files

from aiohttp import web

from scrapy_beans.console.context import Routes
from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.trial import trial_of
from scrapy_beans.rules.source import NotText, text_of


class RuleRoutes(Routes):
    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/rules", self._list),
            web.get("/api/rules/{name}", self._read),
            web.put("/api/rules/{name}", self._save),
            web.post("/api/rules/{name}/check", self._check),
            web.get("/api/rules/{name}/versions", self._versions),
            web.get("/api/rules/{name}/versions/{id}", self._version),
            web.get("/api/rule-states", self._states),
            web.get("/api/rule-schema", self._schema),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return answer([{"name": name} for name in rule_names(self.crawl.spider)])

    async def _read(self, request: web.Request) -> web.Response:
        # Nothing is hidden here, or saving the text would write stars into the file.
        return web.json_response(await self.crawl.editor.state(request.match_info["name"]))

    async def _save(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        text, version = member(body, "text", str), member(body, "version", str)
        name, crawl = request.match_info["name"], self.crawl
        # A conflict is reported before an error in the text.
        trial = await trial_of(crawl, name, text) if crawl.editor.read(name)["version"] == version else None
        return answer(await crawl.editor.save(name, text, version) | {"trial": trial})

    async def _check(self, request: web.Request) -> web.Response:
        text = member(await read_body(request), "text", str)
        return answer({"fault": await self.crawl.editor.check(request.match_info["name"], text)})

    async def _versions(self, request: web.Request) -> web.Response:
        times = self.crawl.editor.versions(request.match_info["name"]).times()
        return answer([{"id": version_id, "time": time} for version_id, time in times.items()])

    async def _version(self, request: web.Request) -> web.Response:
        versions = self.crawl.editor.versions(request.match_info["name"])
        if (source := versions.read(request.match_info["id"])) is None:
            raise ApiError(404, "That version is not kept.")
        try:
            return web.json_response({"text": text_of(source)})
        except NotText as fault:
            raise ApiError(400, f"That version is not {fault.encoding} text. It is in {versions.folder}.") from None

    async def _states(self, request: web.Request) -> web.Response:
        states = [await self.crawl.editor.state(name) for name in rule_names(self.crawl.spider)]
        return answer([{key: value for key, value in state.items() if key != "text"} for state in states])

    async def _schema(self, request: web.Request) -> web.Response:
        return web.json_response(body=(files("scrapy_beans.rules") / "schema.json").read_bytes())
