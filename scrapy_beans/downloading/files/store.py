"""`FILES_STORE`, through the stores of Scrapy's files pipeline."""

import asyncio
import hashlib
import logging
import time
from io import BytesIO
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.pipelines.files import FilesPipeline, FSFilesStore, S3FilesStore
from scrapy.utils.defer import ensure_awaitable

from scrapy_beans.errors import BeansError, SettingsError, describe
from scrapy_beans.runtime.atomic_write import write_whole
from scrapy_beans.runtime.outputs import STORAGE_ERROR, Opening
from scrapy_beans.runtime.state import CrawlState

logger = logging.getLogger(__name__)

_DAY = 24 * 60 * 60


class FileStorage:
    """A write that fails stops the crawl. From then on `fault` says why, and no more pages are acknowledged."""

    def __init__(self, crawler: Crawler) -> None:
        # The pipeline is not installed: it would remember every file, and does not wait for a bean's fields.
        try:
            self._pipeline = FilesPipeline.from_crawler(crawler)
        except SettingsError:
            raise
        except (NotConfigured, ImportError, KeyError, ValueError, OSError) as error:
            raise SettingsError(
                f"FILES_STORE cannot be used ({describe(error)}). Give a folder that can be written, "
                'or "s3://bucket/prefix/" with botocore installed.'
            ) from error
        self._store: Any = self._pipeline.store
        self._info = FilesPipeline.SpiderInfo(crawler.spider)  # type: ignore[arg-type]
        self._stats = crawler.stats
        self.fault: str | None = None
        self._state = CrawlState.of(crawler)
        self._state.outputs.append(self)

    def prepare(self, opening: Opening) -> None:
        """Files stay from one run to the next, however the crawl opens."""

    async def flush(self) -> None:
        """Each page waits for its own writes, so only a failure is left to tell."""
        if self.fault:
            raise BeansError(self.fault)

    def path_of(self, url: str) -> str:
        return self._pipeline.file_path(Request(url))

    async def fresh_checksum(self, path: str) -> str | None:
        """None unless the file is there, and younger than `FILES_EXPIRES`."""
        try:
            if isinstance(self._store, FSFilesStore):
                found = await asyncio.to_thread(self._store.stat_file, path, self._info)
            elif isinstance(self._store, S3FilesStore):
                found = await asyncio.to_thread(self._stat_in_s3, path)
            else:
                found = await ensure_awaitable(self._store.stat_file(path, self._info))
        except Exception:
            # S3 raises for a missing key. A store that is really broken shows at the write that follows.
            return None
        if not found or self._has_expired(found.get("last_modified", 0)):
            return None
        self._stats.inc_value("beans/files/up_to_date")
        checksum: str | None = found.get("checksum")
        return checksum

    async def save_file(self, path: str, body: bytes) -> str:
        checksum = hashlib.md5(body, usedforsecurity=False).hexdigest()
        await self._write(path, body, {"md5": checksum})
        self._stats.inc_value("beans/files/stored")
        return checksum

    async def save_page(self, request: Request | None, url: str, body: bytes) -> None:
        # Posts to one URL give different pages.
        sent = request.body if request else b""
        name = hashlib.sha1(url.encode() + (sent and b"\n" + sent), usedforsecurity=False).hexdigest()
        await self._write(f"pages/{name}.html", body)
        self._stats.inc_value("beans/files/pages")

    def _has_expired(self, modified: float) -> bool:
        return bool(time.time() - modified > self._pipeline.expires * _DAY)

    def _stat_in_s3(self, path: str) -> Any:
        """Scrapy gives the ETag as the checksum, but that is no MD5 under KMS or after an upload in parts."""
        client, where = self._store.s3_client, {"Bucket": self._store.bucket, "Key": self._store.prefix + path}
        head = client.head_object(**where)
        modified, checksum = head["LastModified"].timestamp(), head["Metadata"].get("md5")
        if checksum is None and not self._has_expired(modified):
            digest = hashlib.md5(usedforsecurity=False)
            for chunk in client.get_object(**where)["Body"]:
                digest.update(chunk)
            checksum = digest.hexdigest()
        return {"last_modified": modified, "checksum": checksum}

    async def _write(self, path: str, body: bytes, metadata: dict[str, str] | None = None) -> None:
        try:
            if isinstance(self._store, FSFilesStore):
                await asyncio.to_thread(_write_local, Path(self._store.basedir, path), body)
            else:
                await ensure_awaitable(self._store.persist_file(path, BytesIO(body), self._info, metadata))
        except Exception as error:
            fault = f"FILES_STORE could not take {path} ({describe(error)}). Mend the store, then run the crawl again."
            if self.fault is None:
                self.fault = fault
                logger.error("%s", fault)
                self._state.stop(STORAGE_ERROR, "the frontier or an output could not be written")
            raise BeansError(fault) from error


def _write_local(target: Path, body: bytes) -> None:
    """Scrapy writes in place, so a kill would leave half a file, which the next run takes to be up to date."""
    target.parent.mkdir(parents=True, exist_ok=True)
    write_whole(target, body)
