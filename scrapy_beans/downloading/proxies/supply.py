"""A crawl's pool: kept up to date, and waited for."""

import asyncio
import logging
from collections.abc import Collection, Sequence

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from scrapy_beans.config import Config
from scrapy_beans.downloading.proxies.lines import read_lines
from scrapy_beans.downloading.proxies.pool import Pool
from scrapy_beans.downloading.proxies.sources import first_proxies, has_asyncio_handler, source_of, usable_schemes
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import interrupt
from scrapy_beans.runtime.state import shared

logger = logging.getLogger(__name__)

NO_PROXY = "beans_no_proxy"
_READ_EVERY, _LOOK_EVERY = 1.0, 0.1


class ProxyProvider:
    @classmethod
    def of(cls, crawler: Crawler) -> "ProxyProvider":
        return shared(crawler, cls, lambda: cls(crawler))

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._patience = Config.from_settings(crawler.settings).proxy_wait
        self._source = source_of(crawler.settings["BEANS_PROXIES"])
        self._schemes = usable_schemes(crawler.settings)
        self._lines: Sequence[object] | None = None
        self._trouble = ""
        self._following: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self.has_asyncio_handler = has_asyncio_handler(crawler.settings)
        self.pool = Pool()
        self.pool.update(first_proxies(self._source, self._schemes))
        if self._source.changes:
            crawler.signals.connect(self._open, signals.spider_opened)
            crawler.signals.connect(self._close, signals.spider_closed)

    async def take(self, host: str, *, keep: str, avoid: Collection[str], probe: bool) -> str:
        """The name of a proxy, as soon as there is one. If the crawl closes first, the page is left unfinished."""
        while not self._closing:
            name = self.pool.choose(host, keep=keep, avoid=avoid, probe=probe)
            if name and self.pool.healthy(name, host):
                return name
            if EngineAdapter(self._crawler).closing:
                break
            if self.pool.starved_for(host) > self._patience:
                self._give_up(host)
            elif name:
                return name
            else:
                await asyncio.sleep(_LOOK_EVERY)
        interrupt()
        raise IgnoreRequest("the crawl closed while no proxy was healthy")

    def strike(self, name: str, host: str, why: str) -> None:
        if self.pool.strike(name, host):
            self._crawler.stats.inc_value("beans/proxies/cooled")
            logger.warning("The proxy %s cools down for host %s: %s", name, host, why)

    def _give_up(self, host: str) -> None:
        logger.error(
            "No healthy proxy for %s in %g seconds: %s holds %d. Add working proxies, or raise BEANS_PROXY_WAIT.",
            *(host, self._patience, self._source.name, len(self.pool.proxies)),
        )
        self._closing = asyncio.create_task(self._crawler.engine.close_spider_async(reason=NO_PROXY))

    async def _open(self) -> None:
        await self._read()
        self._following = asyncio.create_task(self._follow())

    def _close(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(_READ_EVERY)
            await self._read()

    async def _read(self) -> None:
        try:
            lines = await asyncio.to_thread(self._source.lines)
        except OSError as error:
            if str(error) != self._trouble:
                logger.warning("%s cannot be read, so the pool stays as it is: %s", self._source.name, error)
            self._trouble = str(error)
            return
        self._trouble = ""
        if lines != self._lines:
            self._lines = lines
            proxies, complaints = await asyncio.to_thread(read_lines, lines, self._schemes)
            if complaints:
                logger.warning("%s: %s Lines skipped: %d.", self._source.name, complaints[0], len(complaints))
            if not proxies:
                logger.warning("%s holds no proxy, so requests wait for one.", self._source.name)
            self.pool.update(proxies)
