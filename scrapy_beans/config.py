"""Our settings, parsed and checked once."""

import math
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, ClassVar, Protocol, Self

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.errors import SettingsError

DEFAULTS: dict[str, Any] = {
    "BEANS_ACCEPT": False,
    "BEANS_BROKEN_RATE": 0.5,
    "BEANS_CHANGES": None,
    "BEANS_CONSOLE_HOST": "127.0.0.1",
    "BEANS_CONSOLE_PORT": None,
    "BEANS_CONSOLE_TOKEN": None,
    "BEANS_CSV_ESCAPE_FORMULAS": True,
    "BEANS_FRONTIER": None,
    "BEANS_LANES": None,
    "BEANS_LANE_CONCURRENCY": 0,
    "BEANS_LEASE_SECONDS": 60,
    "BEANS_LOOP": False,
    "BEANS_LOOP_INTERVAL": 0,
    "BEANS_OFFLINE": False,
    "BEANS_PIPELINE_FACTORY": None,
    "BEANS_PROXIES": None,
    "BEANS_PROXY_WAIT": 300,
    "BEANS_REGISTRY": None,
    "BEANS_REVALIDATE": False,
    "BEANS_SINKS": None,
    "BEANS_STOP_WHEN_BROKEN": False,
    "BEANS_USER_AGENTS": None,
    "BEANS_WAIT_FOR_STARTS": False,
    "BEANS_WINDOW": 200,
}
STORES = {
    "memory": "scrapy_beans.frontier.memory.MemoryStore",
    "disk": "scrapy_beans.frontier.disk.DiskStore",
    "redis": "scrapy_beans.frontier.redis.RedisStore",
}
"""The short names that `BEANS_FRONTIER` takes in place of a dotted path."""
LANES_WITH_UNLIMITED_CONCURRENCY = 100
SPARE_LANES_PER_LANE = 3


class StoreClass(Protocol):
    """What the settings need to know of a subclass of `scrapy_beans.frontier.Store`."""

    durable: ClassVar[bool]
    shared: ClassVar[bool]

    @classmethod
    def check_settings(cls, settings: BaseSettings) -> None: ...


@dataclass(frozen=True, slots=True)
class Config:
    store: type[StoreClass]
    frontier: str
    """The store's short name or dotted path. It is only for showing: ask `is_durable` and `is_shared`."""
    lanes: int = 16
    spare_lanes: int = 0
    """How many more lanes may open in place of those that a slow host has stalled. A set `BEANS_LANES` allows none."""
    lane_concurrency: int = 0
    loop: bool = False
    loop_interval: float = 0
    lease_seconds: float = 60
    wait_for_starts: bool = False
    accept: bool = False
    broken_rate: float = 0.5
    stop_when_broken: bool = False
    window: int = 200
    proxy_wait: float = 300
    offline: bool = False
    """Whether the run only reads kept pages. It then says nothing of the site as it is today."""

    @property
    def is_durable(self) -> bool:
        """Whether the frontier outlives the process."""
        return self.store.durable

    @property
    def is_shared(self) -> bool:
        """Whether several workers use the frontier at once, and others can push starts to it."""
        return self.store.shared

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        """Raises `SettingsError`, naming the setting, for any that cannot work."""
        _refuse_misspellings(settings)
        read = _SettingsReader(settings)
        read.flag("BEANS_CSV_ESCAPE_FORMULAS")
        read.flag("BEANS_REVALIDATE")
        read.count("CONCURRENT_REQUESTS_PER_DOMAIN", least=1, unset=1)
        concurrency = settings.getint("CONCURRENT_REQUESTS") or LANES_WITH_UNLIMITED_CONCURRENCY
        frontier, store = read.store("BEANS_FRONTIER", unset="disk" if settings["JOBDIR"] else "memory")
        store.check_settings(settings)
        return cls(
            store=store,
            frontier=frontier,
            lanes=read.count("BEANS_LANES", least=1, unset=concurrency),
            spare_lanes=SPARE_LANES_PER_LANE * concurrency if settings["BEANS_LANES"] is None else 0,
            lane_concurrency=read.count("BEANS_LANE_CONCURRENCY"),
            loop=read.flag("BEANS_LOOP"),
            loop_interval=read.number("BEANS_LOOP_INTERVAL", "a number of seconds, 0 or more"),
            lease_seconds=read.number("BEANS_LEASE_SECONDS", "a number of seconds, 1 or more", least=1),
            wait_for_starts=read.flag("BEANS_WAIT_FOR_STARTS"),
            accept=read.flag("BEANS_ACCEPT"),
            broken_rate=read.number("BEANS_BROKEN_RATE", "a share from 0 to 1", most=1),
            stop_when_broken=read.flag("BEANS_STOP_WHEN_BROKEN"),
            window=read.count("BEANS_WINDOW", least=20),
            proxy_wait=read.number("BEANS_PROXY_WAIT", "a number of seconds, 0 or more"),
            offline=read.flag("BEANS_OFFLINE"),
        )


@dataclass(frozen=True, slots=True)
class ConsoleConfig:
    """With no `port`, a crawl serves no console."""

    host: str
    port: int | None
    token: str | None = field(repr=False)

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        port, token = settings["BEANS_CONSOLE_PORT"], settings["BEANS_CONSOLE_TOKEN"]
        if port is not None and port != "" and not (str(port).isdecimal() and int(port) <= 65535):
            raise SettingsError(f"BEANS_CONSOLE_PORT must be a port up to 65535, or 0 for a free one, not {port!r}.")
        if token and not re.fullmatch(r"[!-~]+", str(token)):
            raise SettingsError("BEANS_CONSOLE_TOKEN must be ASCII letters, digits and punctuation, with no spaces.")
        # To a socket, an empty host means every interface.
        host = str(settings["BEANS_CONSOLE_HOST"] or DEFAULTS["BEANS_CONSOLE_HOST"])
        return cls(host, None if port in (None, "") else int(port), str(token) if token else None)


def _refuse_misspellings(settings: BaseSettings) -> None:
    # A name far from all of ours is the project's own, say the BEANS_API_KEY of a coffee shop.
    for name in settings:
        if isinstance(name, str) and name.startswith("BEANS_") and name not in DEFAULTS:
            for meant in get_close_matches(name, DEFAULTS, n=1, cutoff=0.88):
                raise SettingsError(f"{name} is not a setting of scrapy-beans. Did you mean {meant}?")


@dataclass(frozen=True, slots=True)
class _SettingsReader:
    settings: BaseSettings

    def flag(self, name: str) -> bool:
        try:
            return self.settings.getbool(name, DEFAULTS[name])
        except (TypeError, ValueError):
            raise self._error(name, "True or False") from None

    def store(self, name: str, *, unset: str) -> tuple[str, type[StoreClass]]:
        """The store's name for showing, and its class."""
        expected = f"one of {', '.join(map(repr, STORES))}, or a subclass of scrapy_beans.frontier.Store or its path"
        found = given = self.settings.get(name, unset)
        if isinstance(given, str) and given in STORES:
            found = load_object(STORES[given])
        elif isinstance(given, str) and "." in given:
            try:
                found = load_object(given)
            except (ImportError, NameError, TypeError, ValueError) as error:
                raise SettingsError(f"{name}: cannot import {given!r} ({error}).") from error
        if not (isinstance(found, type) and all(hasattr(found, each) for each in ("durable", "check_settings"))):
            raise self._error(name, expected)
        return given if isinstance(given, str) else f"{found.__module__}.{found.__qualname__}", found

    def count(self, name: str, *, least: int = 0, unset: int | None = None) -> int:
        value = str(self.settings.get(name, DEFAULTS[name] if unset is None else unset))
        if not value.isdecimal() or int(value) < least:
            raise self._error(name, f"a whole number, {least} or more")
        return int(value)

    def number(self, name: str, expected: str, *, least: float = 0, most: float = math.inf) -> float:
        try:
            value = float(str(self.settings.get(name, DEFAULTS[name])))
        except ValueError:
            raise self._error(name, expected) from None
        if not (least <= value <= most and math.isfinite(value)):
            raise self._error(name, expected)
        return value

    def _error(self, name: str, expected: str) -> SettingsError:
        return SettingsError(f"{name} must be {expected}, not {self.settings[name]!r}.")
