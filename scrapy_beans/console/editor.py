"""Reading, trying and saving the spider's own rule files."""

import asyncio
from hashlib import sha256
from typing import Any

from scrapy import Request, Spider

from scrapy_beans import meta
from scrapy_beans.console.bounds import Bounds
from scrapy_beans.console.json_api import ApiError
from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.dryrun.explaining import explain
from scrapy_beans.dryrun.reading import Target, try_page
from scrapy_beans.errors import BeansError, DeclarationError


def rule_names(spider: Spider) -> list[str]:
    return spider.rule_loader.names() if isinstance(spider, BeanSpider) else []


class Editor:
    """A name is only ever looked up among the spider's, and never made into a path."""

    def __init__(self, spider: Spider, bounds: Bounds) -> None:
        self._spider, self._bounds = spider, bounds
        self._saving = asyncio.Lock()

    def read(self, name: str) -> dict[str, str]:
        text = self._loader_of(name).read(name)
        return {"name": name, "text": text, "version": sha256(text.encode()).hexdigest()[:16]}

    async def save(self, name: str, text: str, version: str) -> dict[str, str]:
        async with self._saving:
            if self.read(name)["version"] != version:
                raise ApiError(409, f"{name} has changed since it was read. Read it again, and repeat the edit.")
            await self._loader_of(name).save(name, text)
            return {"name": name, "version": self.read(name)["version"]}

    async def try_url(self, url: str, draft: tuple[str, str] | None) -> dict[str, Any]:
        """`draft` is a file's name, and a text to use in place of the saved one."""
        try:
            self._bounds.check(Request(url))
        except ValueError as error:
            raise DeclarationError(f"{url!r:.200} cannot be requested ({error}).") from None
        registry = self._loader_of(draft[0]).preview(*draft) if draft else None
        try:
            return explain(
                await try_page(self._spider.crawler, Target(url), registry, {meta.CONSOLE_TRIED: self._bounds})
            )
        except BeansError as error:
            raise ApiError(502, str(error)) from error

    def _loader_of(self, name: str) -> RuleLoader:
        if name not in (names := rule_names(self._spider)):
            raise ApiError(404, f"The spider has no rule file {name!r:.200}. It has: {', '.join(names) or 'none'}.")
        assert isinstance(self._spider, BeanSpider)
        return self._spider.rule_loader
