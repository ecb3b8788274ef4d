"""The stores that keep a crawl's frontier, and all that another store needs. docs/stores.md is the guide."""

import inspect

from scrapy import Spider
from scrapy.settings import BaseSettings

from scrapy_beans.config import Config
from scrapy_beans.errors import SettingsError
from scrapy_beans.frontier.lane_policy import Backend, Lane, LanePolicy, Start
from scrapy_beans.frontier.store import (
    SET_ASIDE_AT,
    SUSPECT_AT,
    Changes,
    Cookies,
    Done,
    Entry,
    FailedPage,
    Lease,
    OpenLane,
    Overview,
    Payload,
    Store,
    StoreReply,
)
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening

__all__ = [
    "SET_ASIDE_AT",
    "SUSPECT_AT",
    "Backend",
    "Capacity",
    "Changes",
    "Config",
    "Cookies",
    "Done",
    "Entry",
    "FailedPage",
    "Lane",
    "LanePolicy",
    "Lease",
    "OpenLane",
    "Opening",
    "Overview",
    "Payload",
    "Start",
    "Store",
    "StoreReply",
]


def build_store(settings: BaseSettings, spider: Spider | type[Spider]) -> Store:
    """The store that the settings choose, not yet open."""
    config = Config.from_settings(settings)
    frontier, store_class = config.frontier, config.store
    if not issubclass(store_class, Store):
        raise SettingsError(f"BEANS_FRONTIER: {frontier} must be a subclass of scrapy_beans.frontier.Store.")
    if inspect.isabstract(store_class):
        missing = ", ".join(sorted(store_class.__abstractmethods__))
        raise SettingsError(f"BEANS_FRONTIER: {frontier} must define {missing}.")
    if store_class.shared and not store_class.durable:
        raise SettingsError(f"BEANS_FRONTIER: {frontier} is shared, so it must also have durable = True.")
    if (key := getattr(spider, "redis_key", None)) is not None:
        # As in scrapy-redis, any spider may have this attribute, and it wins over the setting.
        settings = BaseSettings({**settings, "REDIS_START_URLS_KEY": key})
    return store_class.from_settings(settings, spider.name)
