"""The console's HTTP server: the page's files and the API, whose contract is docs/console-api.md."""

import asyncio
import logging
from contextlib import suppress

from aiohttp import web

from scrapy_beans.console.access import BODY_LIMIT, Access, guard
from scrapy_beans.console.context import ApiContext
from scrapy_beans.console.routes.control import ControlRoutes
from scrapy_beans.console.routes.crawl import CrawlRoutes
from scrapy_beans.console.routes.drafts import DraftRoutes
from scrapy_beans.console.routes.files import FileRoutes
from scrapy_beans.console.routes.picking import PickingRoutes
from scrapy_beans.console.routes.rules import RuleRoutes
from scrapy_beans.console.routes.trying import TryRoutes
from scrapy_beans.console.view import CrawlView
from scrapy_beans.errors import FrontierError

FEATURES = (FileRoutes, CrawlRoutes, ControlRoutes, RuleRoutes, TryRoutes, PickingRoutes, DraftRoutes)
SECONDS_BETWEEN_POINTS = 2
SECONDS_TO_FINISH = 1

# aiohttp would quote a malformed request, token and all, as an error of the crawl.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Server:
    def __init__(self, access: Access, crawl: CrawlView) -> None:
        self._access, self.context = access, ApiContext(crawl)
        self.app = app = web.Application(middlewares=[guard(access)], client_max_size=BODY_LIMIT)
        app.add_routes(route for feature in FEATURES for route in feature(self.context).table())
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
                await self.context.crawl.sample()
            await asyncio.sleep(SECONDS_BETWEEN_POINTS)
