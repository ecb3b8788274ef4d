"""Reading and saving the spider's own rule files."""

import asyncio
from hashlib import sha256

from scrapy import Spider

from scrapy_beans.console.json_api import ApiError
from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.crawling.spider import BeanSpider


def rule_names(spider: Spider) -> list[str]:
    return spider.rule_loader.names() if isinstance(spider, BeanSpider) else []


class Editor:
    """A name is only ever looked up among the spider's, and never made into a path."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._saving = asyncio.Lock()

    def read(self, name: str) -> dict[str, str]:
        text = self.loader_of(name).read(name)
        return {"name": name, "text": text, "version": sha256(text.encode()).hexdigest()[:16]}

    async def save(self, name: str, text: str, version: str) -> dict[str, str]:
        async with self._saving:
            if self.read(name)["version"] != version:
                raise ApiError(409, f"{name} has changed since it was read. Read it again, and repeat the edit.")
            await self.loader_of(name).save(name, text)
            return {"name": name, "version": self.read(name)["version"]}

    def loader_of(self, name: str) -> RuleLoader:
        if name not in (names := rule_names(self._spider)):
            raise ApiError(404, f"The spider has no rule file {name!r:.200}. It has: {', '.join(names) or 'none'}.")
        assert isinstance(self._spider, BeanSpider)
        return self._spider.rule_loader
