"""The routes that show a tried page, and propose a field for a click."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from aiohttp import web
from scrapy.http import Response
from scrapy.utils.datatypes import LocalCache

from scrapy_beans.beans import Bean, fields_of, options_of
from scrapy_beans.console.context import ApiContext, Routes
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.picture import Picture
from scrapy_beans.console.picture_files import fetch_files
from scrapy_beans.crawling.fetching import page_of
from scrapy_beans.drafting.outline import Outline
from scrapy_beans.drafting.picking import Choice, Picker
from scrapy_beans.drafting.rule_source import inline
from scrapy_beans.drafting.rule_text import RuleText
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.runtime.masking import secrets_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

T = TypeVar("T")

# The frame is empty. The console's script builds the copy in it, which needs the same origin and nothing more.
FRAME = "<!doctype html><title>The tried page</title>"
FRAME_HEADERS = {
    "Content-Security-Policy": "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    "X-DNS-Prefetch-Control": "off",
}
PARSED_PAGES_KEPT = 2
VALUES_SHOWN = 5
MOST_MARKED = 500


class ShownPage:
    def __init__(self, response: Response) -> None:
        self.page = page_of(response)
        self._lock = asyncio.Lock()

    @cached_property
    def picture(self) -> Picture:
        return Picture(self.page)

    async def work(self, job: Callable[[], T]) -> T:
        """A large page takes seconds, for which the crawl must not wait. Its tree is for one thread at a time."""
        async with self._lock:
            return await asyncio.to_thread(job)


class PickingRoutes(Routes):
    def __init__(self, context: ApiContext) -> None:
        super().__init__(context)
        self._shown: LocalCache[str, ShownPage] = LocalCache(PARSED_PAGES_KEPT)

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/frame", self._frame, name="frame"),
            web.post("/api/pages/{id}/picture", self._picture),
            web.post("/api/pages/{id}/source", self._source),
            web.post("/api/pages/{id}/files", self._files),
            web.post("/api/pages/{id}/pick", self._pick),
            web.post("/api/fields", self._put_field),
        ]

    async def _frame(self, request: web.Request) -> web.Response:
        return web.Response(text=FRAME, content_type="text/html", headers=FRAME_HEADERS)

    async def _page(self, request: web.Request) -> ShownPage:
        if (response := self.context.tried.get(key := request.match_info["id"])) is None:
            raise ApiError(404, "That page is no longer kept. Try it again.")
        if key not in self._shown:
            secrets = CrawlState.of(self.crawl.spider.crawler).known_secrets()
            secrets.add(secrets_of(response.request, response))
            self._shown[key] = ShownPage(response)
        return self._shown[key]

    async def _picture(self, request: web.Request) -> web.Response:
        shown = await self._page(request)
        picture = await shown.work(lambda: shown.picture)
        has_files = bool(picture.sheets or picture.images)
        data = {"kind": picture.kind, "nodes": picture.nodes, "cut": picture.is_cut, "has_files": has_files}
        return await asyncio.to_thread(answer, data)

    async def _source(self, request: web.Request) -> web.Response:
        shown = await self._page(request)
        return await shown.work(lambda: answer({"source": shown.page.text}))

    async def _files(self, request: web.Request) -> web.Response:
        self.context.require("try")
        shown = await self._page(request)
        picture = await shown.work(lambda: shown.picture)
        return await asyncio.to_thread(answer, await fetch_files(self.crawl, picture))

    async def _pick(self, request: web.Request) -> web.Response:
        body, shown = await read_body(request), await self._page(request)
        beans = self._beans(body) if body.get("text") is not None else {}
        bean = beans.get(str(body.get("bean"))) or next(iter(beans.values()), None)
        choices = await shown.work(lambda: _choices(shown, Picker(shown.page, bean), body))
        return answer(
            {
                "beans": list(beans),
                "bean": bean.__name__ if bean else None,
                "each": options_of(bean).each if bean else None,
                "fields": list(fields_of(bean)) if bean else [],
                # With a secret masked in it, a rule would no longer be the one that was proved.
                "choices": [_choice(each) for each in choices if hide_credentials(rule := inline(each.rule)) == rule],
            }
        )

    async def _put_field(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        bean, field, rule = member(body, "bean", str), member(body, "field", str).strip(), body.get("rule")
        if bean not in self._beans(body):
            raise ApiError(400, f"{body['name']} has no bean {bean!r:.80} that reads a page.")
        if not field.isidentifier() or field.startswith("_"):
            raise ApiError(400, "A field's name starts with a letter, and has only letters, digits and _.")
        if not isinstance(rule, dict) or not rule:
            raise ApiError(400, 'The body needs "rule", as an object.')
        text = RuleText(body["name"], body["text"]).with_field(bean, field, rule)
        try:
            self._beans({**body, "text": text})
        except DeclarationError as error:
            raise DeclarationError(f"The field was not added, since the file would not load: {error}") from None
        # Not `answer`: a mask in the user's own text would be saved with it.
        return web.json_response({"text": text})

    def _beans(self, body: dict[str, Any]) -> dict[str, type[Bean]]:
        """The beans of the editor's text that read whole pages."""
        name, text = member(body, "name", str), member(body, "text", str)
        routed = self.crawl.editor.loader_of(name).preview(name, text).beans
        beans = {each.__name__: each for bean in routed for each in (bean, *plan_of(bean).forced)}
        return {each: beans[each] for each in RuleText(name, text).bean_names() if each in beans}


def _choices(shown: ShownPage, picker: Picker, body: dict[str, Any]) -> list[Choice]:
    if "place" not in body:
        return picker.for_text(member(body, "value", str))
    is_markup, place = shown.page._is_markup, body["place"]
    places: list[Any] = Outline.of(shown.page).elements if is_markup else shown.picture.keys
    if type(place) is not int or not 0 <= place < len(places):
        raise ApiError(400, '"place" must be that of a node in the picture.')
    return picker.for_element(places[place]) if is_markup else picker.for_json(places[place])


def _choice(choice: Choice) -> dict[str, Any]:
    is_list, rows = isinstance(choice.value, list), choice.rows
    return {
        "label": choice.label,
        "name": choice.name,
        "rule": choice.rule,
        "written": inline(choice.rule),
        "by_position": choice.is_by_position,
        "type": choice.rule.get("type", "str"),
        "value": choice.value[:VALUES_SHOWN] if is_list else choice.value,
        "count": len(choice.value) if is_list else None,
        "rows": rows and {"all": len(rows), "filled": sum(each not in (None, []) for each in rows)},
        "places": [each.number for each in choice.elements[:MOST_MARKED]],
    }
