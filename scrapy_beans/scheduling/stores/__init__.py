"""The stores that `BEANS_FRONTIER` chooses from."""

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.scheduling.store import Store

STORES = {
    "memory": "scrapy_beans.scheduling.stores.memory.MemoryStore",
    "disk": "scrapy_beans.scheduling.stores.disk.DiskStore",
    "redis": "scrapy_beans.scheduling.stores.redis.RedisStore",
}


def build_store(frontier: str, settings: BaseSettings, spider_name: str) -> Store:
    store: Store = load_object(STORES[frontier]).from_settings(settings, spider_name)
    return store
