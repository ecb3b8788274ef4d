"""The page's own files."""

import re
from pathlib import Path

from aiohttp import web

from scrapy_beans.console.context import Routes

STATIC = Path(__file__).parents[1] / "static"
# Not `mimetypes`, which on Windows may call a script plain text.
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_INCLUDE = re.compile(rb"<!-- include ([\w-]+\.html) -->")


class FileRoutes(Routes):
    def table(self) -> list[web.RouteDef]:
        return [web.get("/", self._file, name="page"), web.get("/static/{name}", self._file, name="static")]

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        for path in STATIC.glob("*"):
            if path.name == name and path.suffix in TYPES:
                body = _INCLUDE.sub(lambda part: (STATIC / part[1].decode()).read_bytes(), path.read_bytes())
                return web.Response(body=body, content_type=TYPES[path.suffix], charset="utf-8")
        raise web.HTTPNotFound
