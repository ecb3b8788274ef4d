"""The extension that owns the pool: it keeps the list up to date, and lets requests wait for a healthy proxy."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from typing import ClassVar, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.settings import BaseSettings

from scrapy_beans.config import Config
from scrapy_beans.downloading.proxies.pool import EVERY_HOST, ProxyPool
from scrapy_beans.downloading.proxies.sources import (
    Proxy,
    ProxySource,
    first_proxies,
    read_lines,
    source_of,
    usable_schemes,
    uses_asyncio_handler,
)
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import interrupt
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

NO_PROXY = "beans_no_proxy"
_RELOAD_SECONDS, _POLL_SECONDS = 1.0, 0.1


class ProxyProvider:
    """The middlewares get it with `provider_of`."""

    _source: ClassVar[ProxySource]
    _schemes: ClassVar[list[str]]
    _first: ClassVar[list[Proxy]]
    has_asyncio_handler: ClassVar[bool]

    @classmethod
    def configured(cls, settings: BaseSettings) -> type["ProxyProvider"]:
        """The extension for these settings. Raises `SettingsError` for a bad list.

        The add-on calls it, so that `scrapy beans check` sees the error, and so that the download handlers are
        looked at before the browser wraps them.
        """
        source, schemes = source_of(settings["BEANS_PROXIES"]), usable_schemes(settings)

        class ConfiguredProxyProvider(ProxyProvider):
            _source, _schemes, _first = source, schemes, first_proxies(source, schemes)
            has_asyncio_handler = uses_asyncio_handler(settings)

        return ConfiguredProxyProvider

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._wait_seconds = Config.from_settings(crawler.settings).proxy_wait
        self._lines: Sequence[object] | None = None
        self._last_read_error = ""
        self._reloading: asyncio.Task[None] | None = None
        self._has_given_up = False
        self.pool = ProxyPool(CrawlState.of(crawler).pause.clock)
        self.pool.update(self._first)
        if self._source.changes:
            crawler.signals.connect(self._open, signals.spider_opened)
            crawler.signals.connect(self._close, signals.spider_closed)

    async def take(self, host: str, *, keep: str, avoid: Collection[str], probe: bool) -> str:
        """The name of a proxy, as soon as there is one. If the crawl closes first, the page is left unfinished."""
        while not self._has_given_up:
            name = self.pool.choose(host, keep=keep, avoid=avoid, probe=probe)
            if name and self.pool.healthy(name, host):
                return name
            if EngineAdapter(self._crawler).closing:
                break
            if self.pool.seconds_without_proxy(host) > self._wait_seconds:
                self._give_up(host)
            elif name:
                return name
            else:
                await asyncio.sleep(_POLL_SECONDS)
        interrupt()
        raise IgnoreRequest("the crawl closed while no proxy was healthy")

    def cool_down(self, name: str, host: str, why: str) -> None:
        if self.pool.cool_down(name, host, why):
            self._crawler.stats.inc_value("beans/proxies/cooled")
            logger.warning("The proxy %s cools down for host %s: %s", name, host, why)

    def shortage(self) -> str:
        """What to tell the user while some host has no healthy proxy."""
        if not (hosts := self.pool.hosts_without_proxy()):
            return ""
        more = f" and {len(hosts) - 3} more hosts" if len(hosts) > 3 else ""
        where = "" if hosts == [EVERY_HOST] else f" for {', '.join(hosts[:3])}{more}"
        lack = f"No proxy is healthy{where}." if self.pool.proxies else f"{self._source.name} holds no proxy."
        if self._has_given_up:
            return f"{lack} The crawl stopped for that. Add working proxies, and run it again."
        return f"{lack} Pages wait for one, and the crawl stops if none works for {self._wait_seconds:g} seconds."

    def _give_up(self, host: str) -> None:
        logger.error(
            "No healthy proxy for %s in %g seconds: %s holds %d. Add working proxies, or raise BEANS_PROXY_WAIT.",
            *(host, self._wait_seconds, self._source.name, len(self.pool.proxies)),
        )
        self._has_given_up = True
        CrawlState.of(self._crawler).stop(NO_PROXY, "no proxy was healthy for BEANS_PROXY_WAIT seconds")

    async def _open(self) -> None:
        await self._reload()
        self._reloading = asyncio.create_task(self._reload_forever())

    def _close(self) -> None:
        if self._reloading:
            self._reloading.cancel()

    async def _reload_forever(self) -> None:
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            await self._reload()

    async def _reload(self) -> None:
        try:
            lines = await asyncio.to_thread(self._source.lines)
        except OSError as error:
            if str(error) != self._last_read_error:
                logger.warning("%s cannot be read, so the pool stays as it is: %s", self._source.name, error)
            self._last_read_error = str(error)
            return
        self._last_read_error = ""
        if lines != self._lines:
            self._lines = lines
            proxies, errors = await asyncio.to_thread(read_lines, lines, self._schemes)
            if errors:
                logger.warning("%s: %s Lines skipped: %d.", self._source.name, errors[0], len(errors))
            if not proxies:
                logger.warning("%s holds no proxy, so requests wait for one.", self._source.name)
            self.pool.update(proxies)


def provider_of(crawler: Crawler) -> ProxyProvider:
    provider = crawler.get_extension(ProxyProvider)
    assert provider is not None
    return provider
