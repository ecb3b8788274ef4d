"""Finding the spider that a subcommand is about."""

from scrapy import Spider
from scrapy.settings import BaseSettings, Settings
from scrapy.spiderloader import get_spider_loader

from scrapy_beans.errors import BeansError


def find_spider(settings: BaseSettings, name: str | None) -> type[Spider]:
    """With no name, the project's only spider."""
    loader = get_spider_loader(settings)
    names = sorted(loader.list())
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        fault = f"there is no spider {name!r}" if name else "name a spider"
        raise BeansError(f"{fault}. The project has: {', '.join(names) or 'none'}.")
    return loader.load(name)


def spider_settings(settings: Settings, spider: type[Spider]) -> Settings:
    """The settings that a crawl with this spider would have."""
    own = settings.copy()
    spider.update_settings(own)
    return own
