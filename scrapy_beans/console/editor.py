"""Reading, checking and saving the spider's own rule files."""

import asyncio
import codecs
import json
import logging
from hashlib import sha256
from typing import Any

from scrapy import Spider

from scrapy_beans.console.json_api import ApiError
from scrapy_beans.console.rule_versions import RuleVersions
from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError, DeclarationError
from scrapy_beans.rules.source import text_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

Data = dict[str, Any]
# UTF-32's little-endian mark begins with UTF-16's.
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def rule_names(spider: Spider) -> list[str]:
    return spider.rule_loader.names() if isinstance(spider, BeanSpider) else []


class Editor:
    """A name is only ever looked up among the spider's, and never made into a path."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._saving = asyncio.Lock()
        self._shown: dict[str, str] = {}
        self._checked: dict[str, tuple[str, Data | None]] = {}

    def read(self, name: str) -> dict[str, str]:
        text = self._text(name)[0]
        return {"name": name, "text": text, "version": _version(text)}

    async def state(self, name: str) -> Data:
        """What `read` gives, and why that text is not in force, if it is not."""
        async with self._saving:
            loader, (text, fault) = self.loader_of(name), self._text(name)
            await self._note_change(name, text)
            fault = fault or loader.refusals.get(name)
            reason = _fault_data(fault) if fault else None
            if not (reason or loader.is_live or text == text_of(loader.sources[name])):
                # With no crawl, nothing watches the file.
                if self._checked.get(name, ("", None))[0] != text:
                    self._checked[name] = text, await self.check(name, text)
                reason = self._checked[name][1]
        return {"name": name, "text": text, "version": _version(text), "not_in_force": reason}

    async def check(self, name: str, text: str) -> Data | None:
        """The first error of a text."""
        loader = self.loader_of(name)
        try:
            await asyncio.to_thread(loader.preview, name, text)
        except BeansError as error:
            return _fault_data(error)
        return None

    async def save(self, name: str, text: str, version: str) -> Data:
        async with self._saving:
            loader, old = self.loader_of(name), self.read(name)
            on_disk = loader.files[name].snapshot().source
            # Another worker's text may be shown in place of this worker's file. A save replaces both.
            await self._keep(name, on_disk, _encode_like(on_disk, old["text"]))
            if old["version"] != version or self.read(name) != old:
                raise ApiError(409, f"{name} has changed since it was read. Read it again, and repeat the edit.")
            source = _encode_like(on_disk, text)
            await loader.save(name, source)
            self._shown[name] = saved = text_of(source)
            rereading = CrawlState.of(self._spider.crawler).rereading
            reread = await rereading.settled() if rereading else 0
            return {"name": name, "version": _version(saved), "reread": reread} | await self._keep(name, source)

    def versions(self, name: str) -> RuleVersions:
        self.loader_of(name)
        return RuleVersions(self._spider.name, name)

    def loader_of(self, name: str) -> RuleLoader:
        if name not in (names := rule_names(self._spider)):
            raise ApiError(404, f"The spider has no rule file {name!r:.200}. It has: {', '.join(names) or 'none'}.")
        assert isinstance(self._spider, BeanSpider)
        return self._spider.rule_loader

    def _text(self, name: str) -> tuple[str, BeansError | None]:
        """A file that is gone, or is no text, can be mended by saving the last good rules over it."""
        loader = self.loader_of(name)
        try:
            return loader.read(name), None
        except DeclarationError as error:
            return text_of(loader.sources[name]), DeclarationError(f"{error} The editor shows the last good rules.")

    async def _note_change(self, name: str, text: str) -> None:
        """Keep both sides of a change that was made elsewhere."""
        loader = self.loader_of(name)
        before, self._shown[name] = self._shown.get(name, text_of(loader.sources[name])), text
        if before != text:
            await self._keep(name, *(_encode_like(loader.seen[name].source, each) for each in (before, text)))

    async def _keep(self, name: str, *sources: bytes) -> Data:
        """Gives a `warning` if they cannot be kept, since a full disk must not stand in the way of mending a crawl."""
        versions = self.versions(name)
        try:
            for source in filter(None, sources):
                await asyncio.to_thread(versions.keep, source)
        except OSError as error:
            warning = f"Earlier versions cannot be kept in {versions.folder} ({error.strerror})."
            logger.warning("%s", warning)
            return {"warning": warning}
        return {}


def _version(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def _fault_data(error: BeansError) -> Data:
    return {"message": hide_credentials(str(error)), "line": getattr(error, "line", None)}


def _encode_like(source: bytes, text: str) -> bytes:
    """In the encoding that `source` has, and with its byte order mark."""
    text = text.removeprefix("\ufeff")
    for mark, encoding in _MARKED_ENCODINGS.items():
        if source.startswith(mark):
            return mark + text.encode(encoding)
    return text.encode(json.detect_encoding(source))
