"""The routes that read and save rule files."""

from importlib.resources import files

from aiohttp import web

from scrapy_beans.console.context import Routes
from scrapy_beans.console.editor import rule_names
from scrapy_beans.console.json_api import answer, member, read_body


class RuleRoutes(Routes):
    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/rules", self._list),
            web.get("/api/rules/{name}", self._read),
            web.put("/api/rules/{name}", self._save),
            web.get("/api/rule-schema", self._schema),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return answer([{"name": name} for name in rule_names(self.crawl.spider)])

    async def _read(self, request: web.Request) -> web.Response:
        # Nothing is hidden here, or saving the text would write stars into the file.
        return web.json_response(self.crawl.editor.read(request.match_info["name"]))

    async def _save(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        text, version = member(body, "text", str), member(body, "version", str)
        return answer(await self.crawl.editor.save(request.match_info["name"], text, version))

    async def _schema(self, request: web.Request) -> web.Response:
        return web.json_response(body=(files("scrapy_beans.rules") / "schema.json").read_bytes())
