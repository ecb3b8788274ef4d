"""The console's side of a crawl that it has started."""

import asyncio
import json
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from aiohttp import ClientError, ClientSession, ClientTimeout, web
from yarl import URL

from scrapy_beans.console.runs.dataset import count_items
from scrapy_beans.console.runs.records import RunRecord

SECONDS_BETWEEN_LOOKS = 0.1
SECONDS_TO_EXIT = 5

# With -P, a file such as csv.py in the folder cannot take the place of a library.
_COMMAND = (sys.executable, "-P", "-m", "scrapy.cmdline", "beans", "run", "--for-console")
_REFUSAL = re.compile(r"^scrapy beans run: error: (.*)", re.M | re.S)


class CrawlProcess:
    def __init__(self, record: RunRecord, arguments: Sequence[str], on_exit: Callable[[], None]) -> None:
        self.record = record
        self.port: int | None = None
        """Of its console, once that is open."""
        self._token, self._on_exit = secrets.token_urlsafe(24), on_exit
        with record.log.open("wb") as log:
            # In a session of its own, or one Ctrl-C at the terminal would reach it twice.
            self._process = subprocess.Popen(
                [*_COMMAND, *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        assert self._process.stdin is not None
        self._orders = self._process.stdin
        with suppress(BrokenPipeError):
            self._orders.write(json.dumps({"token": self._token, "folder": str(record.folder)}).encode() + b"\n")
        self._session = ClientSession(timeout=ClientTimeout(), headers={"Authorization": f"Bearer {self._token}"})
        self._watching = asyncio.create_task(self._watch())

    async def forward(self, request: web.Request) -> web.Response | None:
        """Its console's answer, or None if that is not open."""
        if self.port is None:
            return None
        url = URL(f"http://127.0.0.1:{self.port}{request.rel_url.raw_path_qs}", encoded=True)
        body, headers = await request.read(), {"Content-Type": "application/json"}
        try:
            if not self._session.closed:
                async with self._session.request(request.method, url, data=body or None, headers=headers) as reply:
                    kind = {"Content-Type": reply.headers["Content-Type"]}
                    return web.Response(status=reply.status, body=await reply.read(), headers=kind)
        except ClientError:
            await asyncio.wait([self._watching], timeout=SECONDS_TO_EXIT)
        return None

    async def stop(self) -> None:
        """As one Ctrl-C would. If this is cancelled, as by a second, the crawl is killed."""
        self._orders.close()
        try:
            await asyncio.shield(self._watching)
        finally:
            self._process.kill()
            await self._watching

    async def _watch(self) -> None:
        try:
            while self._process.poll() is None:
                self.port = self.port or self.record.noted("console").get("port")
                await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            self._orders.close()
            if not self.record.noted("ending"):
                await asyncio.to_thread(self._note_silent_ending)
        finally:
            self._on_exit()
            await self._session.close()

    def _note_silent_ending(self) -> None:
        code, log, items = self._process.returncode, self.record.log_tail(), count_items(self.record.items)
        refusal = _REFUSAL.search(log)
        why = (refusal[1] if refusal else log.strip().rpartition("\n")[2]).strip().rstrip(".")
        ending = {"kind": "lost", "left": None, "why": None} | ({"kind": "failed", "why": why} if code > 0 else {})
        status = {"state": "stopped", "verdict": "none", "items": items, "ending": ending}
        self.record.note("ending", account={"status": status, "health": {"findings": [], "fields": []}}, items=items)
