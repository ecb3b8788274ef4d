"""The routes that try rules, saved or not, on pages."""

from uuid import uuid4

from aiohttp import web
from scrapy import Request

from scrapy_beans import meta
from scrapy_beans.console.context import Routes
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.dryrun.explaining import explain
from scrapy_beans.dryrun.reading import Target, try_page
from scrapy_beans.errors import BeansError, DeclarationError


class TryRoutes(Routes):
    def table(self) -> list[web.RouteDef]:
        return [web.post("/api/try", self._try)]

    async def _try(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        self.context.require("try")
        url, bounds, registry = member(body, "url", str).strip(), self.crawl.bounds, None
        try:
            bounds.check(Request(url))
        except ValueError as error:
            raise DeclarationError(f"{url!r:.200} cannot be requested ({error}).") from None
        if body.get("text") is not None:
            name = member(body, "name", str)
            registry = self.crawl.editor.loader_of(name).preview(name, member(body, "text", str))
        async with self.crawl.fetching() as crawler:
            try:
                run = await try_page(crawler, Target(url), registry, {meta.CONSOLE_TRIED: bounds})
            except BeansError as error:
                raise ApiError(502, str(error)) from error
        page = uuid4().hex
        self.context.tried[page] = run.response
        return answer({**explain(run), "page": page})
