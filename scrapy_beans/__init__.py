"""Declare what a page holds; get typed items, and a crawl that tells you when it broke."""

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_beans.errors import BeansError, DeclarationError, ExtractionError, SettingsError
from scrapy_beans.signals import lane_closed

__all__ = [
    "Addon",
    "BeanSpider",
    "BeansError",
    "DeclarationError",
    "ExtractionError",
    "SettingsError",
    "fetcher",
    "lane_closed",
]

# These import Scrapy, which code that only calls `extract` should not wait for.
_LAZY = {"Addon": "addon", "BeanSpider": "crawling.spider", "fetcher": "crawling.fetching"}

if TYPE_CHECKING:
    from scrapy_beans.addon import Addon
    from scrapy_beans.crawling.fetching import fetcher
    from scrapy_beans.crawling.spider import BeanSpider
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
