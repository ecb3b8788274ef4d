"""The stores that `BEANS_FRONTIER` chooses from."""

from scrapy import Spider
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.scheduling.store import Store

STORES = {
    "memory": "scrapy_beans.scheduling.stores.memory.MemoryStore",
    "disk": "scrapy_beans.scheduling.stores.disk.DiskStore",
    "redis": "scrapy_beans.scheduling.stores.redis.RedisStore",
}


def build_store(frontier: str, settings: BaseSettings, spider: Spider | type[Spider]) -> Store:
    if (key := getattr(spider, "redis_key", None)) is not None:
        # As in scrapy-redis, the spider's attribute wins over the setting.
        settings = BaseSettings({**settings, "REDIS_START_URLS_KEY": key})
    store: Store = load_object(STORES[frontier]).from_settings(settings, spider.name)
    return store
