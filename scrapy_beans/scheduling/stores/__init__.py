"""The stores that `BEANS_FRONTIER` chooses from."""

from scrapy.crawler import Crawler

from scrapy_beans.config import Config
from scrapy_beans.scheduling.store import Store
from scrapy_beans.scheduling.stores.memory import MemoryStore


def build_store(crawler: Crawler, config: Config) -> Store:
    return MemoryStore(config)
