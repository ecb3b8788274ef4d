"""The HTTP server, on the running event loop."""

import asyncio
import logging
from contextlib import suppress

from aiohttp import web

from scrapy_beans.console.access import Access
from scrapy_beans.console.guard import BODY_LIMIT, guard
from scrapy_beans.console.routes import Routes
from scrapy_beans.console.subject import CrawlView
from scrapy_beans.errors import FrontierError

SECONDS_BETWEEN_POINTS = 2
SECONDS_TO_FINISH = 1

# aiohttp would quote a malformed request, token and all, as an error of the crawl.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Server:
    def __init__(self, access: Access, subject: CrawlView) -> None:
        self._access, self._subject = access, subject
        app = web.Application(middlewares=[guard(access)], client_max_size=BODY_LIMIT)
        app.add_routes(Routes(subject).table())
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
                await self._subject.sample()
            await asyncio.sleep(SECONDS_BETWEEN_POINTS)
