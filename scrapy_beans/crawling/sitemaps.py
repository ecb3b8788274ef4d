"""Turning a spider's `sitemap_urls` into starts, one file at a time and only as the crawl asks for more."""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from itertools import chain
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy import signals as scrapy_signals
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_beans import meta, signals
from scrapy_beans.config import Config
from scrapy_beans.errors import ReadError, describe
from scrapy_beans.parsing.html.links import absolute
from scrapy_beans.routing.same_site import origin_of
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.requests import host_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials
from scrapy_beans.starts import entry_requests
from scrapy_beans.starts.sitemap import SitemapEntry, sitemap_entries
from scrapy_beans.starts.sources import BadStarts

logger = logging.getLogger(__name__)

DEEPEST = 5
MOST_FILES = 100_000
LEAST_REST = 60.0
_ENTRIES_BETWEEN_PAUSES = 200
_ONE_URL = re.compile(r"(?:https?://|/)(?!.*\shttps?://)[^\x00-\x1f\ufffd]*", re.I)

StartMaker = Callable[[str, Response], Request | None]
"""Gives the request for a URL that a sitemap lists, or `None` if no bean is to read it."""


class SitemapStarts:
    """Reads sitemaps outside the frontier. As with any starts, each worker and each resumed run reads them all.

    The site chooses what a sitemap lists, so its entries are held to the hosts that a link could lead to.
    """

    def __init__(self, spider: Spider, urls: list[str], make_start: StartMaker) -> None:
        self._urls = urls
        self._spider, self._crawler, self._make_start = spider, spider.crawler, make_start
        self._offsite = spider.crawler.get_downloader_middleware(OffsiteMiddleware)
        self._bad = BadStarts(spider)
        self._seen: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._home = ""
        self._rereading: asyncio.Task[None] | None = None

    async def requests(self, *, may_repeat: bool) -> AsyncIterator[Request]:
        # A worker that comes to a finished crawl downloads nothing, and has not logged in.
        if CrawlState.of(self._crawler).opening is Opening.LATE:
            return
        began = time.monotonic()
        async for start in self._read_all():
            yield start
        if may_repeat and (config := Config.from_settings(self._crawler.settings)).loop:
            # Starts are read as the crawl uses them, so this took about as long as a round.
            rest = max(config.loop_interval, LEAST_REST, time.monotonic() - began)
            self._rereading = asyncio.create_task(self._reread(rest))
            self._crawler.signals.connect(self._stop_rereading, scrapy_signals.spider_closed)

    async def _reread(self, rest: float) -> None:
        """A loop's second round waits for the starts to end, so later entries go straight to the engine."""
        while True:
            await asyncio.sleep(rest)
            try:
                self._stop_if_closing()
                async for start in self._read_all():
                    self._stop_if_closing()
                    start.meta["is_start_request"] = True
                    self._crawler.engine.crawl(start)
            except Exception:
                logger.exception("The sitemaps could not be read again.", extra={"spider": self._spider})

    def _stop_rereading(self) -> None:
        if self._rereading:
            self._rereading.cancel()

    async def _read_all(self) -> AsyncIterator[Request]:
        self._seen.clear()
        for request in chain.from_iterable(map(entry_requests, self._urls)):
            self._counts, self._examples, self._home = Counter(), {}, origin_of(request.url)
            request.meta.update(is_start_request=True, dont_obey_robotstxt=request.url.endswith("/robots.txt"))
            async for start in self._read(request, 1):
                yield start
            self._summarise(hide_credentials(request.url))
        self._bad.summarise()

    async def _read(self, request: Request, depth: int) -> AsyncIterator[Request]:
        if request.url in self._seen:
            self._count("repeated")
            return
        try:
            response = await self._download(request, depth)
            name = hide_credentials(response.url)
            for number, entry in enumerate(sitemap_entries(response.body, (request.url, response.url)), 1):
                if number % _ENTRIES_BETWEEN_PAUSES == 0:
                    await asyncio.sleep(0)
                if (url := _url_of(entry, response)) is None:
                    self._refuse(entry, name, request)
                elif not entry.is_sitemap:
                    if start := self._start(url, entry, response):
                        yield start
                elif len(self._seen) >= MOST_FILES:
                    raise ReadError(f"it leads past the limit of {MOST_FILES:,} sitemaps")
                else:
                    async for start in self._read(Request(url), depth + 1):
                        yield start
        except ReadError as error:
            self._cut_short(request, str(error))

    async def _download(self, request: Request, depth: int) -> Response:
        if depth > DEEPEST:
            raise ReadError(f"it is nested more than {DEEPEST} sitemaps deep")
        if depth > 1 and not self._is_on_site(request):
            raise ReadError("it is on another host", "To read it, add it to sitemap_urls.")
        self._seen.add(request.url)
        request.callback = NO_CALLBACK
        try:
            response = await CrawlState.of(self._crawler).limiter.download(request)
        except Exception as error:
            self._stop_if_closing()
            raise ReadError(f"it was not fetched ({describe(error)})") from None
        self._stop_if_closing()
        if response.status != 200:
            raise ReadError(f"it answered HTTP {response.status}")
        self._seen.add(response.url)
        self._count("files")
        return response

    def _stop_if_closing(self) -> None:
        """The starts must not seem to have ended, or a stored crawl would be taken for finished."""
        if EngineAdapter(self._crawler).closing:
            raise asyncio.CancelledError

    def _start(self, url: str, entry: SitemapEntry, response: Response) -> Request | None:
        request = self._make_start(url, response)
        if request is None or not self._is_on_site(request):
            self._count("unrouted" if request is None else "offsite", url)
            return None
        # A bean's cookies and private headers are for the origin that the user wrote down.
        request.meta.update({meta.HOME: self._home, meta.LASTMOD: entry.lastmod})
        self._count("starts")
        return request

    def _is_on_site(self, request: Request) -> bool:
        if self._offsite is None or self._offsite.should_follow(request, self._spider):
            return True
        # A site's sitemap often names it with www. where the user did not, or the other way round.
        host, home = host_of(request), urlsplit(self._home).hostname or ""
        if host.removeprefix("www.") != home.removeprefix("www."):
            return False
        self._crawler.signals.send_catch_log(signals.hosts_learned, hosts=[host])
        return self._offsite.should_follow(request, self._spider)

    def _refuse(self, entry: SitemapEntry, name: str, request: Request) -> None:
        fault = "has bytes that are not UTF-8" if "\ufffd" in entry.url else "is not one http or https URL"
        seen = f"line {entry.line}: {hide_credentials(entry.url)!r:.200} {fault}"
        if entry.is_sitemap:
            self._cut_short(request, seen)
        else:
            self._bad.report(f"{name}, {seen}.")

    def _cut_short(self, request: Request, reason: str) -> None:
        self._count("failed")
        message = hide_credentials(f"The sitemap {request.url} could not be read to its end: {reason.rstrip('.')}.")
        logger.error("%s", message, extra={"spider": self._spider})
        self._crawler.signals.send_catch_log(
            signals.list_cut_short, request=request, name="sitemap", reason=hide_credentials(reason)
        )

    def _count(self, kind: str, example: str | None = None) -> None:
        self._counts[kind] += 1
        self._crawler.stats.inc_value(f"beans/sitemaps/{kind}")
        if example:
            self._examples.setdefault(kind, example)

    def _summarise(self, name: str) -> None:
        counts = self._counts
        message = f"{name} gave {counts['starts']:,} start{'s' * (counts['starts'] != 1)}."
        for kind, label, advice in (
            ("unrouted", "Entries that fit no bean", ""),
            ("offsite", "Entries on other hosts", " To read them, list their host in allowed_domains."),
        ):
            if counts[kind]:
                message += f" {label}: {counts[kind]:,}, such as {hide_credentials(self._examples[kind]):.200}.{advice}"
        if counts["starts"] or (counts["repeated"] and not counts["failed"] and not counts["files"]):
            level = logging.WARNING if counts["offsite"] else logging.INFO
            logger.log(level, "%s", message, extra={"spider": self._spider})
        else:
            self._bad.report(message)


def _url_of(entry: SitemapEntry, response: Response) -> str | None:
    """Sites do write paths, though the protocol forbids it. Any other text would only resolve to a wrong URL."""
    url = absolute(response.url, entry.url) if _ONE_URL.fullmatch(entry.url) else None
    try:
        return url if url and urlsplit(url).hostname else None
    except ValueError:
        return None
