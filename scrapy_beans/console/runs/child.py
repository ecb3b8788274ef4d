"""The crawl's side: `scrapy beans run`, started by a console that gives it its orders on standard input."""

import json
import os
import shutil
import signal
import threading
import time
from pathlib import Path
from typing import Any, Self

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.settings import Settings

from scrapy_beans.addon import ABOVE_COMMAND_LINE
from scrapy_beans.config import Config
from scrapy_beans.console.extension import Console
from scrapy_beans.console.json_api import answer
from scrapy_beans.console.runs.dataset import DatasetExporter
from scrapy_beans.console.runs.records import RunRecord
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState

SECONDS_TO_CLOSE = 300
"""After which a crawl whose console has gone ends by force."""


class ChildCrawl:
    """Serves a console for its parent, adds a feed for the downloads, and leaves its ending in its `RunRecord`."""

    def __init__(self) -> None:
        # Unbuffered, since Python cannot exit while a thread waits in `sys.stdin`.
        orders = json.loads(open(0, "rb", buffering=0, closefd=False).readline())  # noqa: SIM115
        self._token, self._record = orders["token"], RunRecord(Path(orders["folder"]))
        self._account: dict[str, Any] = {}
        threading.Thread(target=_stop_with_parent, daemon=True).start()

    def adopt(self, spider: type[Spider]) -> type[Spider]:
        def from_crawler(cls: Any, crawler: Crawler, /, *args: Any, **kwargs: Any) -> Any:
            made = super(cls, cls).from_crawler(crawler, *args, **kwargs)  # type: ignore[misc]
            # Any earlier, and Scrapy would discard the edits of dictionaries.
            self._attach(crawler)
            return made

        members = {"from_crawler": classmethod(from_crawler), "__module__": spider.__module__}
        return type(spider.__name__, (spider,), members)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        """A crawl that never opened has no account, and its console reads the reason from the log."""
        if not self._account:
            return
        ending = self._account["status"]["ending"]
        if fault and ending["kind"] != "failed":
            ending.update(kind="failed", why=str(fault).removesuffix(" The log has the details.").rstrip("."))
        self._record.end(self._account)

    def prepare(self, opening: Opening) -> None:
        """As an `Output` that comes before the feeds: a resumed crawl adds to the items that it has so far."""
        config, settings = Config.from_settings(self._crawler.settings), self._crawler.settings
        frontier = [config.frontier, settings["JOBDIR"] and os.path.abspath(settings["JOBDIR"])]
        records = RunRecord.all(self._crawler.spidercls.name)
        earlier = next((each for each in records if each.noted("frontier").get("place") == frontier), None)
        continues = earlier if opening is Opening.RESUMED else None
        if continues and continues.items.exists():
            shutil.copyfile(continues.items, self._record.items)
        self._record.note("frontier", place=frontier, continues=continues and continues.folder.name)

    async def flush(self) -> None:
        """The feed is flushed with the others."""

    def _attach(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        console = {"BEANS_CONSOLE_HOST": "127.0.0.1", "BEANS_CONSOLE_PORT": 0, "BEANS_CONSOLE_TOKEN": self._token}
        settings.setdict(console, ABOVE_COMMAND_LINE)
        self._add_feed(settings)
        if Config.from_settings(settings).is_durable:
            CrawlState.of(crawler).outputs.append(self)
        crawler.signals.connect(self._started, signals.engine_started)

    def _add_feed(self, settings: Settings) -> None:
        uri = str(self._record.items).replace("%", "%%")
        feed = {"format": "beans_dataset", "encoding": "utf-8", "overwrite": False, "batch_item_count": 0}
        settings["FEED_EXPORTERS"].set("beans_dataset", DatasetExporter, ABOVE_COMMAND_LINE)
        settings.set("FEEDS", {**settings.getdict("FEEDS"), uri: feed}, settings.getpriority("FEEDS") or 0)

    def _started(self) -> None:
        console = self._crawler.get_extension(Console)
        assert console is not None
        self._console = console
        self._record.note("console", port=console.access.port)
        self._crawler.signals.connect(self._stopped, signals.engine_stopped)

    async def _stopped(self) -> None:
        # As its routes would answer, with the secrets hidden.
        self._account = json.loads(answer(await self._console.final_account() or {}).text or "")


def _stop_with_parent() -> None:
    """The pipe closes when the console asks for that, and also when the console is killed."""
    while os.read(0, 1):
        pass
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_CLOSE)
    os._exit(1)
