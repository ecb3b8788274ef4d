"""The routes that try rules, saved or not, on pages."""

import asyncio
from collections import deque
from functools import partial
from itertools import islice
from typing import Any
from uuid import uuid4

from aiohttp import web
from scrapy import Request

from scrapy_beans import meta
from scrapy_beans.beans.login import logins_of
from scrapy_beans.console.context import ApiContext, Routes
from scrapy_beans.console.json_api import ApiError, answer, member, read_body
from scrapy_beans.console.trial import trial_of
from scrapy_beans.console.view import Data
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.explaining import explain
from scrapy_beans.dryrun.isolation import SENT_AS_VISITOR
from scrapy_beans.dryrun.reading import Target, forced_bean, try_page
from scrapy_beans.dryrun.recent_pages import RecentPages, SamplePage
from scrapy_beans.dryrun.sessions import risking_sessions
from scrapy_beans.errors import BeansError, DeclarationError
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.kept_pages import kept_pages
from scrapy_beans.secrets import hide_credentials

URLS_OF_A_BEAN = 5
CANCELLED_KEPT = 32


class TryRoutes(Routes):
    def __init__(self, context: ApiContext) -> None:
        super().__init__(context)
        self._running: dict[asyncio.Task[Data], str | None] = {}
        # A cancellation may overtake its try.
        self._cancelled: deque[str] = deque(maxlen=CANCELLED_KEPT)

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/api/try", self._try),
            web.post("/api/try/cancel", self._cancel),
            web.post("/api/try/choices", self._choices),
            web.post("/api/trial", self._trial),
        ]

    async def _try(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        self.context.require("try")
        target, registry, given_id = self._target(body), self._registry(body), _optional_text(body, "id")
        try:
            forced_bean(registry, target)
        except BeansError as error:
            raise ApiError(400, str(error)) from None
        task = asyncio.create_task(self._explain(target, registry))
        self._running[task] = given_id
        if given_id in self._cancelled:
            task.cancel()
        try:
            await asyncio.wait([task])
        finally:
            del self._running[task]
            task.cancel()
        if task.cancelled():
            raise ApiError(409, "The try was cancelled.")
        return answer(task.result())

    async def _explain(self, target: Target, registry: BeanRegistry) -> Data:
        as_visitor = self._may_end_session(target, registry)
        values = {meta.CONSOLE_TRIED: self.crawl.bounds, **({"dont_merge_cookies": True} if as_visitor else {})}
        try:
            async with self.crawl.fetching() as crawler:
                crawl, trying = self.crawl.spider.crawler, partial(try_page, crawler, target, registry, values)
                run = await risking_sessions(crawl, crawler, target.url or "", trying, self._stop_workers)
                explanation = explain(run)
        except BeansError as error:
            raise ApiError(502, str(error)) from error
        page, request = uuid4().hex, run.response.request
        self.context.tried[page] = run.response
        as_visitor |= bool(request and SENT_AS_VISITOR in request.flags)
        sample = SamplePage(run.response)
        RecentPages.of(self.crawl.spider.crawler).tried.extend((each.route.bean.__name__, sample) for each in run.beans)
        return {**explanation, "page": page, "without_cookies": as_visitor}

    async def _stop_workers(self) -> None:
        """They have the same cookies."""
        async with self.crawl.store() as store:
            if store.shared:
                await store.give_order("stop")

    def _may_end_session(self, target: Target, registry: BeanRegistry) -> bool:
        """A session that cannot be opened again is risked only on pages that the rules are for."""
        is_irreplaceable = any(not login.is_renewable for login in logins_of(self.crawl.spider))
        return is_irreplaceable and not (target.bean or registry.routes_of(Request(target.url or "")))

    async def _cancel(self, request: web.Request) -> web.Response:
        self._cancelled.append(given_id := member(await read_body(request), "id", str))
        cancelled = [task.cancel() for task, each in self._running.items() if each == given_id]
        return answer({"cancelled": any(cancelled)})

    async def _choices(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        self.context.require("try")
        beans, spider = [bean.__name__ for bean in self._registry(body).beans], self.crawl.spider
        recent, archive, pages = RecentPages.of(spider.crawler).by_bean(), Archive.of(spider.name), []
        for bean in beans:
            requests = (each.response.request for each in reversed(recent.get(bean, ())))
            found = {each.url: each.meta.get(meta.CARRIED, {}) for each in requests if each and each.method == "GET"}
            if not found:
                found = {each.url: {} for each in await asyncio.to_thread(kept_pages, archive, bean) if each.can_fetch}
            whole = (url for url in found if hide_credentials(url) == url)
            pages += [{"url": url, "bean": bean, "carried": found[url]} for url in islice(whole, URLS_OF_A_BEAN)]
        return answer({"beans": beans, "pages": pages})

    async def _trial(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        return answer(await trial_of(self.crawl, member(body, "name", str), member(body, "text", str)))

    def _target(self, body: dict[str, Any]) -> Target:
        url, carried = member(body, "url", str).strip(), body.get("carried")
        try:
            self.crawl.bounds.check(Request(url))
        except ValueError as error:
            raise DeclarationError(f"{url!r:.200} cannot be requested ({error}).") from None
        if not isinstance(carried, dict | None):
            raise ApiError(400, '"carried" must be an object of names and values.')
        return Target(url, bean=_optional_text(body, "bean"), carried=carried or {})

    def _registry(self, body: dict[str, Any]) -> BeanRegistry:
        if (text := _optional_text(body, "text")) is None:
            assert isinstance(self.crawl.spider, BeanSpider)
            return self.crawl.spider.bean_registry
        name = member(body, "name", str)
        return self.crawl.editor.loader_of(name).preview(name, text)


def _optional_text(body: dict[str, Any], name: str) -> str | None:
    return None if body.get(name) is None else member(body, name, str)
