"""The stores that `BEANS_FRONTIER` chooses from."""

from scrapy import Spider
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.frontier.store import Store

STORES = {
    "memory": "scrapy_beans.frontier.memory.MemoryStore",
    "disk": "scrapy_beans.frontier.disk.DiskStore",
    "redis": "scrapy_beans.frontier.redis.RedisStore",
}


def build_store(frontier: str, settings: BaseSettings, spider: Spider | type[Spider]) -> Store:
    if (key := getattr(spider, "redis_key", None)) is not None:
        # As in scrapy-redis, the spider's attribute wins over the setting.
        settings = BaseSettings({**settings, "REDIS_START_URLS_KEY": key})
    store: Store = load_object(STORES[frontier]).from_settings(settings, spider.name)
    return store
