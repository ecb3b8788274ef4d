"""The health of each proxy for each host, and which proxy to use next."""

import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from scrapy_beans.downloading.proxies.sources import (
    Proxy,
)

EVERY_HOST = "*"
FIRST_COOL_DOWN, LONGEST_COOL_DOWN = 2.0, 120.0
MOST_RECORDS = 50_000


@dataclass(slots=True)
class ProxyHealth:
    """One proxy's record for one host. A record with no failures means that it has delivered a page of that host."""

    failures: int = 0
    until: float = 0
    why: str = ""

    def cool_down(self, now: float) -> None:
        self.until = now + min(FIRST_COOL_DOWN * 2 ** min(self.failures, 16), LONGEST_COOL_DOWN)
        self.failures += 1


class ProxyPool:
    """A proxy's name is its address, with `#2` and so on added for further logins at the same address."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.proxies: dict[str, Proxy] = {}
        self._clock = clock
        self._rotation: OrderedDict[str, None] = OrderedDict()
        self._health: OrderedDict[tuple[Proxy, str], ProxyHealth] = OrderedDict()
        self._without_proxy_since: dict[str, float] = {}

    def update(self, proxies: Sequence[Proxy]) -> None:
        listed, known = set(proxies), set(self.proxies.values())
        self.proxies = {name: proxy for name, proxy in self.proxies.items() if proxy in listed}
        names: dict[str, Iterator[str]] = {}
        for proxy in proxies:
            if proxy not in known:
                free = names.setdefault(proxy.address, _names(proxy.address))
                self.proxies[next(name for name in free if name not in self.proxies)] = proxy
        self._rotation = OrderedDict.fromkeys(self.proxies)

    def choose(self, host: str, *, keep: str = "", avoid: Collection[str] = (), probe: bool = True) -> str | None:
        """Return `keep` if it is healthy, or else the next proxy in turn. Those in `avoid` come after the others.

        With `probe`, the request may test a proxy whose cool-down has ended. Otherwise such a proxy comes last.
        """
        if keep not in avoid and self.healthy(keep, host):
            return keep
        name = self._next(host, avoid, probe)
        if name is None or not self.healthy(name, host):
            if not any(self.healthy(other, host) for other in self._rotation):
                self._without_proxy_since.setdefault(host, self._clock())
        else:
            self._without_proxy_since.pop(host, None)
        if name is not None:
            self._rotation.move_to_end(name)
            # Counted as failed until it answers, so only one request at a time is risked on it.
            for health in self._failing(name, host):
                health.cool_down(self._clock())
        return name

    def healthy(self, name: str, host: str) -> bool:
        return name in self.proxies and not self._failing(name, host)

    def proven(self, name: str, host: str) -> bool:
        """Whether it is healthy and has delivered a page of the host."""
        return self.healthy(name, host) and (self.proxies[name], host) in self._health

    def hosts_without_proxy(self) -> list[str]:
        """The hosts for which no proxy is healthy, or only `EVERY_HOST`."""
        if not any(self.healthy(name, EVERY_HOST) for name in self.proxies):
            return [EVERY_HOST]
        struck = {host for (_, host), health in self._health.items() if health.failures}
        return sorted(host for host in struck if not any(self.healthy(name, host) for name in self.proxies))

    def seconds_without_proxy(self, host: str) -> float:
        """For how many seconds requests to the host have found no healthy proxy."""
        return self._clock() - self._without_proxy_since.get(host, self._clock())

    def cool_down(self, name: str, host: str, why: str = "") -> bool:
        """Begin a cool-down. Return False if the proxy is already failing, so concurrent failures count once."""
        if name not in self.proxies or (health := self._record(name, host)).failures:
            return False
        health.cool_down(self._clock())
        health.why = why
        return True

    def clear(self, name: str, host: str, *, proven: bool = False) -> None:
        """Forget the proxy's failures for the host. With `proven`, also record that it delivered a page."""
        if name not in self.proxies:
            return
        key = self.proxies[name], host
        if proven:
            self._record(name, host).failures = 0
        elif key in self._health and self._health[key].failures:
            del self._health[key]
            if host == EVERY_HOST:
                self._without_proxy_since.clear()

    def state(self) -> list[dict[str, Any]]:
        """Plain data, without credentials. The host `*` stands for all."""
        hosts: dict[Proxy, dict[str, Any]] = {proxy: {} for proxy in self.proxies.values()}
        for (proxy, host), health in self._health.items():
            if proxy in hosts:
                rest = max(0.0, health.until - self._clock()) if health.failures else 0.0
                hosts[proxy][host] = {"strikes": health.failures, "rest_seconds": round(rest, 1)}
                if health.failures and health.why:
                    hosts[proxy][host]["why"] = health.why
        return [{"proxy": name, "hosts": hosts[proxy]} for name, proxy in self.proxies.items()]

    def _next(self, host: str, avoid: Collection[str], probe: bool) -> str | None:
        """The first proxy in the rotation that has the lowest rank."""
        now = self._clock()
        best: tuple[int, str | None] = (4, None)
        for name in self._rotation:
            if failing := self._failing(name, host):
                if any(health.until > now for health in failing):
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

    def _failing(self, name: str, host: str) -> list[ProxyHealth]:
        records = (self._health.get((self.proxies[name], scope)) for scope in (EVERY_HOST, host))
        return [health for health in records if health and health.failures]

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
