"""The console in a process of its own."""

import asyncio
import sys
from contextlib import closing, suppress

from scrapy_beans.console.access import Access
from scrapy_beans.console.routes.runs import RunRoutes
from scrapy_beans.console.server import Server
from scrapy_beans.console.workspace import Invocation, Workspace
from scrapy_beans.dryrun.alone import all_closed

SECONDS_FOR_DRY_RUNS = 3


async def serve(invocation: Invocation, target: str | None) -> None:
    """Until it is cancelled."""
    workspace = Workspace(invocation, target)
    await workspace.view.overview()
    access = Access(workspace.view.spider.settings)
    with closing(access.socket):
        server = Server(access, workspace.view)
        workspace.context = server.context
        RunRoutes(workspace).install(server.app)
        try:
            await server.start()
            await asyncio.Event().wait()
        finally:
            if workspace.process:
                print("Stopping the crawl. Press Ctrl-C again to kill it.", file=sys.stderr, flush=True)
                with suppress(asyncio.CancelledError):
                    await workspace.process.stop()
            await server.stop()
            with suppress(TimeoutError):
                await asyncio.wait_for(all_closed(), SECONDS_FOR_DRY_RUNS)
