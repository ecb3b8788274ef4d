"""Reading the spider's starts no faster than the crawl uses them."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.spider import iterate_spider_output

from scrapy_beans import meta, signals
from scrapy_beans.frontier.store import READ_AHEAD
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.store_sync import StoreSync

logger = logging.getLogger(__name__)


def pushed_requests(spider: Spider, raw: bytes) -> list[Request]:
    """The requests for a start that was pushed to the store. A bad start is logged, and gives none.

    Any spider may have scrapy-redis's `make_request_from_data` and `redis_encoding`, so they are looked up by name.
    """
    try:
        own = getattr(spider, "make_request_from_data", None)
        requests: list[Request] = list(iterate_spider_output(own(raw))) if own else [_request(spider, raw)]
        for request in requests:
            if meta.CONFINED in request.meta:
                spider.crawler.signals.send_catch_log(signals.hosts_learned, hosts=request.meta.pop(meta.CONFINED))
            else:
                request.meta["is_start_request"] = True
    except Exception as error:
        CrawlState.of(spider.crawler).bad_starts += 1
        spider.crawler.stats.inc_value("beans/starts/bad")
        logger.error("The pushed start %r cannot be used: %s", raw, error, extra={"spider": spider})
        return []
    return requests


def _request(spider: Spider, raw: bytes) -> Request:
    encoding = getattr(spider, "redis_encoding", None) or spider.settings.get("REDIS_ENCODING") or "utf-8"
    text = raw.decode(encoding).strip()
    form: dict[str, Any] = json.loads(text) if text.startswith("{") else {"url": text}
    url, method, values = form.pop("url", None), form.pop("method", "GET").upper(), form.pop("meta", None)
    if not isinstance(url, str) or urlsplit(url).scheme not in ("http", "https"):
        raise ValueError('it needs an http or https URL, alone or as {"url": ...}.')
    fields = urlencode(form, doseq=True)
    if fields and method == "POST":
        return Request(url, None, method, {"Content-Type": "application/x-www-form-urlencoded"}, fields, meta=values)
    return Request(urlsplit(url)._replace(query=fields).geturl() if fields else url, None, method, meta=values)


def starts_digest(spider: Spider) -> str:
    """A digest of what is known about the starts without reading them."""
    urls, file = getattr(spider, "start_urls", None), getattr(spider, "start_file", None)
    listed = urls.split() if isinstance(urls, str) else urls if isinstance(urls, list | tuple) else []
    path = Path(file) if isinstance(file, str | Path) else None
    named = (path.name, path.stat().st_size) if path and path.is_file() else None
    sitemaps = spider.checked_sitemaps if has_beans(spider) else []
    return sha256(
        ascii([sorted(url for url in [*listed, *sitemaps] if isinstance(url, str)), named]).encode()
    ).hexdigest()


class StartThrottle:
    """Pauses the spider's starts while enough are waiting. Scrapy would read them all before the first page."""

    def __init__(self, sync: StoreSync, *, resumes_after_error: bool) -> None:
        self._resumes_after_error = resumes_after_error
        self._sync = sync
        self._waiting = 0
        self._may_read = asyncio.Event()
        self._may_read.set()
        self.reading = 0
        self.is_late = False
        """Whether the starts are read only to see that none is new. Items among them are then left out."""

    def count_start(self) -> None:
        self._set(self._waiting + 1)

    def report(self, waiting: int) -> None:
        self._set(waiting + sum(entry.parent is None for entry in self._sync.changes.added))

    async def throttle(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        self.reading += 1
        try:
            async for request_or_item in start:
                if isinstance(request_or_item, Request) or not self.is_late:
                    yield request_or_item
                await self._may_read.wait()
        except Exception:
            self._end(is_final=not self._resumes_after_error)
            raise
        self._end()

    async def read_again(self, engine: EngineAdapter, schedule: Callable[[Request], None]) -> None:
        async for output in await engine.starts():
            if isinstance(output, Request):
                schedule(output)

    def _set(self, waiting: int) -> None:
        self._waiting = waiting
        if waiting < READ_AHEAD:
            self._may_read.set()
        else:
            self._may_read.clear()

    def _end(self, *, is_final: bool = True) -> None:
        self.reading -= 1
        self._sync.changes.starts_ended = is_final and not self.reading
        self._sync.request_exchange()


class StartsMiddleware:
    """Passes the starts through the scheduler's throttle. Under another scheduler there is none."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.throttle: StartThrottle | None = None

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            async for request_or_item in self.throttle.throttle(start) if self.throttle else start:
                yield request_or_item
        except Exception as error:
            # Scrapy 2.16 only logs it.
            if not isinstance(error, CloseSpider):
                CrawlState.of(self._crawler).starts_raised = True
                self._crawler.stats.set_value("beans/starts/raised", 1)
            raise
