"""A crawl's proxies: how each has been doing, keeping the list up to date, and waiting for a healthy one."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from scrapy_beans.config import Config
from scrapy_beans.downloading.proxies.sources import (
    Proxy,
    first_proxies,
    has_asyncio_handler,
    read_lines,
    source_of,
    usable_schemes,
)
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.interruption import interrupt
from scrapy_beans.runtime.shared import shared

EVERY_HOST = "*"
FIRST_REST, LONGEST_REST = 2.0, 120.0
MOST_RECORDS = 50_000


@dataclass(slots=True)
class ProxyHealth:
    """With no strikes, the record says that the proxy has delivered a page of the host."""

    strikes: int = 0
    until: float = 0

    def rest(self, now: float) -> None:
        self.until = now + min(FIRST_REST * 2 ** min(self.strikes, 16), LONGEST_REST)
        self.strikes += 1


class Pool:
    """Proxies go by name: the address, and `#2` and so on for further logins at one address."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.proxies: dict[str, Proxy] = {}
        self._clock = clock
        self._turns: OrderedDict[str, None] = OrderedDict()
        self._health: OrderedDict[tuple[Proxy, str], ProxyHealth] = OrderedDict()
        self._starved: dict[str, float] = {}

    def update(self, proxies: Sequence[Proxy]) -> None:
        listed, known = set(proxies), set(self.proxies.values())
        self.proxies = {name: proxy for name, proxy in self.proxies.items() if proxy in listed}
        names: dict[str, Iterator[str]] = {}
        for proxy in proxies:
            if proxy not in known:
                free = names.setdefault(proxy.address, _names(proxy.address))
                self.proxies[next(name for name in free if name not in self.proxies)] = proxy
        self._turns = OrderedDict.fromkeys(self.proxies)

    def choose(self, host: str, *, keep: str = "", avoid: Collection[str] = (), probe: bool = True) -> str | None:
        """The next proxy in turn. Without `probe`, one that is back from a rest is the last resort."""
        if keep not in avoid and self.healthy(keep, host):
            return keep
        name = self._next(host, avoid, probe)
        if name is None or not self.healthy(name, host):
            if not any(self.healthy(other, host) for other in self._turns):
                self._starved.setdefault(host, self._clock())
        else:
            self._starved.pop(host, None)
        if name is not None:
            self._turns.move_to_end(name)
            # Counted as failed until it answers, so only one request at a time is risked on it.
            for health in self._struck(name, host):
                health.rest(self._clock())
        return name

    def healthy(self, name: str, host: str) -> bool:
        return name in self.proxies and not self._struck(name, host)

    def proven(self, name: str, host: str) -> bool:
        return self.healthy(name, host) and (self.proxies[name], host) in self._health

    def starved_for(self, host: str) -> float:
        """For how many seconds requests to the host have found no healthy proxy."""
        return self._clock() - self._starved.get(host, self._clock())

    def strike(self, name: str, host: str) -> bool:
        """Whether this began a rest. Requests that were in flight together count once."""
        if name not in self.proxies or (health := self._record(name, host)).strikes:
            return False
        health.rest(self._clock())
        return True

    def clear(self, name: str, host: str, *, proven: bool = False) -> None:
        if name not in self.proxies:
            return
        key = self.proxies[name], host
        if proven:
            self._record(name, host).strikes = 0
        elif key in self._health and self._health[key].strikes:
            del self._health[key]
            if host == EVERY_HOST:
                self._starved.clear()

    def state(self) -> list[dict[str, Any]]:
        """Plain data, without credentials. The host `*` stands for all."""
        hosts: dict[Proxy, dict[str, Any]] = {proxy: {} for proxy in self.proxies.values()}
        for (proxy, host), health in self._health.items():
            if proxy in hosts:
                rest = max(0.0, health.until - self._clock()) if health.strikes else 0.0
                hosts[proxy][host] = {"strikes": health.strikes, "rest_seconds": round(rest, 1)}
        return [{"proxy": name, "hosts": hosts[proxy]} for name, proxy in self.proxies.items()]

    def _next(self, host: str, avoid: Collection[str], probe: bool) -> str | None:
        now = self._clock()
        best: tuple[int, str | None] = (4, None)
        for name in self._turns:
            if struck := self._struck(name, host):
                if any(health.until > now for health in struck):
                    continue
                rank = 0 if probe and not avoid else 3
            elif name in avoid:
                rank = 2
            else:
                rank = 1 if avoid and not self.proven(name, host) else 0
            if rank == 0:
                return name
            if rank < best[0]:
                best = rank, name
        return best[1]

    def _struck(self, name: str, host: str) -> list[ProxyHealth]:
        records = (self._health.get((self.proxies[name], scope)) for scope in (EVERY_HOST, host))
        return [health for health in records if health and health.strikes]

    def _record(self, name: str, host: str) -> ProxyHealth:
        key = self.proxies[name], host
        health = self._health.setdefault(key, ProxyHealth())
        self._health.move_to_end(key)
        if len(self._health) > MOST_RECORDS:
            self._health.popitem(last=False)
        return health


def _names(address: str) -> Iterator[str]:
    yield address
    yield from (f"{address}#{number}" for number in count(2))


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
