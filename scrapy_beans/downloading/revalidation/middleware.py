"""The two forms of Scrapy's cache middleware: one that asks the site about each kept page, and one that never asks."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary, WeakSet

from itemadapter import ItemAdapter
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.extensions.httpcache import DummyPolicy
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.statscollectors import StatsCollector
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.downloading.bodies import BodyMiddleware
from scrapy_beans.downloading.browser import browser_for
from scrapy_beans.downloading.httpcache import is_bad_reply
from scrapy_beans.downloading.logins.sessions import Sessions
from scrapy_beans.downloading.revalidation import policy
from scrapy_beans.downloading.revalidation.identity import Identities, conditions_of, set_cookies
from scrapy_beans.downloading.revalidation.storage import Entry, KeptReplies, Notes
from scrapy_beans.errors import ReadError, describe
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import readers_of
from scrapy_beans.runtime.requests import asker_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import REDACTED

logger = logging.getLogger(__name__)

_LOCAL_SCHEMES = ("file", "data")
_REPEATS = ("retry_times", meta.FAILED_AT, meta.RESENT)


class _KeptPagesMiddleware(HttpCacheMiddleware):
    storage: KeptReplies

    def __init__(self, settings: Settings, stats: StatsCollector) -> None:
        # Scrapy's would build the project's policy and storage, which are not used.
        self.policy = DummyPolicy(settings)
        self.stats = stats

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        cache = super().from_crawler(crawler)
        cache.storage = KeptReplies(crawler.settings, (crawler.spider or crawler.spidercls).name)
        return cache

    @cached_property
    def _identities(self) -> Identities:
        """The spider may have its logins only once it is open."""
        return Identities(self.crawler)

    def _is_keepable(self, request: Request) -> bool:
        return not request.meta.get("dont_cache") and self.policy.should_cache_request(request)

    def _read(self, name: str, request: Request) -> Entry | None:
        return self.storage.read(name, request, self._identities.masks(request))

    def _is_outdated(self, notes: Notes) -> bool:
        """Whether a later crawl may have got another reply than the kept one."""
        return bool(notes.later_failure) or notes.generation != self.storage.generation


@dataclass
class _Download:
    name: str
    kept: Entry | None
    asked_at: float
    validator: str | None = None
    """The header that was added to the request."""


class RevalidatingMiddleware(_KeptPagesMiddleware):
    """Keeps every reply, whatever its `Cache-Control`, and gives a kept one only on the site's word that it is current.

    That word is a 304, or a date in its sitemap.
    """

    def __init__(self, settings: Settings, stats: StatsCollector) -> None:
        super().__init__(settings, stats)
        self._lifetime = settings.getint("HTTPCACHE_EXPIRATION_SECS")
        # A loop repeats a start with the date that its sitemap gave in the first round.
        self._trusts_sitemaps = not settings.getbool("BEANS_LOOP")
        self._downloads: WeakKeyDictionary[Request, _Download] = WeakKeyDictionary()
        self._has_warned = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        cache = super().from_crawler(crawler)
        cache.storage.create()
        return cache

    def process_request(self, request: Request) -> Response | None:  # type: ignore[override]
        if not self._is_keepable(request) or _is_preview(request):
            return None
        download = _Download(self._identities.name(request), None, time.time())
        try:
            download.kept = self._read(download.name, request)
        except ReadError:
            self.stats.inc_value("httpcache/retrieve_error")
        if (kept := download.kept) is None:
            self.stats.inc_value("httpcache/miss")
        elif self._may_stand_in(kept, request):
            if self._is_older_by_sitemap(kept, request):
                self.stats.inc_value("httpcache/hit")
                kept.response.flags.append("cached")
                return kept.response
            if kept.notes.validator and not any(name in request.headers for name in policy.VALIDATORS):
                download.validator, value = kept.notes.validator
                request.headers[download.validator] = value.encode("latin-1")
        self._downloads[request] = download
        return None

    async def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        if (download := self._end(request)) is None:
            return response
        if response.status != HTTPStatus.NOT_MODIFIED:
            self.stats.inc_value("httpcache/invalidate" if download.kept else "httpcache/firsthand")
            if failure := await self._keep(download, request, response):
                await self._note_failure(download, request, failure)
        elif download.kept and download.validator:
            return await self._confirm(download, download.kept, request, response)
        return response

    async def process_exception(self, request: Request, exception: Exception) -> None:  # type: ignore[override]
        if download := self._end(request):
            await self._note_failure(download, request, type(exception).__name__)

    def _end(self, request: Request) -> _Download | None:
        """Take the validator off, before a retry or a redirect copies the request."""
        if (download := self._downloads.pop(request, None)) and download.validator:
            request.headers.pop(download.validator, None)
        return download

    def _may_stand_in(self, kept: Entry, request: Request) -> bool:
        """Whether the kept reply would be the whole reply, if the page has not changed."""
        notes, response = kept.notes, kept.response
        return (
            (request.method, response.status) == ("GET", HTTPStatus.OK)
            and (notes.is_good and notes.is_exact and not notes.needs_download)
            and not any(name in request.meta for name in _REPEATS)
            and not 0 < self._lifetime < time.time() - notes.confirmed_at
            and notes.conditions == conditions_of(request, response)
            # Its scripts may be given other data.
            and not (browser_for(self.crawler, request) or request.meta.get("playwright"))
            # A bean may have a new check.
            and not is_bad_reply(self.crawler, request, response)
        )

    def _is_older_by_sitemap(self, kept: Entry, request: Request) -> bool:
        # The date is that of the URL in the sitemap, and only the site can set the page's cookies.
        if "redirect_urls" in request.meta or kept.notes.cookies or self._is_outdated(kept.notes):
            return False
        lastmod = request.meta.get(meta.LASTMOD)
        return self._trusts_sitemaps and policy.is_surely_before(lastmod, kept.notes.confirmed_at)

    async def _confirm(self, download: _Download, kept: Entry, request: Request, reply: Response) -> Request | Response:
        notes = kept.notes
        notes.needs_download = not {name for name, _ in set_cookies(reply)}.issuperset(notes.cookies)
        if notes.needs_download or not policy.is_about(kept.response, reply):
            notes.validator = None
            if not await self._write(download.name, kept, request):
                raise RequestFailed("HTTP 304, and the kept page can be neither used nor replaced")
            return request.replace(dont_filter=True)
        self.stats.inc_value("httpcache/revalidate")
        response = policy.refreshed(kept.response, reply)
        # An earlier time of confirmation is still true, so the entry is rewritten only where a later one saves work.
        needs_time = self._lifetime or request.meta.get(meta.LASTMOD)
        if needs_time or self._is_outdated(notes) or policy.has_other_headers(kept.response, response):
            notes.confirmed_at, notes.later_failure = policy.confirmed_at(reply, download.asked_at), None
            notes.generation = self.storage.generation
            await self._write(download.name, Entry(response, notes), request)
        return response

    async def _keep(self, download: _Download, request: Request, response: Response) -> str | None:
        """Store the reply, or return why it must not replace the kept one."""
        sessions = self.crawler.get_extension(Sessions)
        if meta.UNCONFIRMED in response.flags or (sessions and sessions.refusal(request, response)):
            return "it was refused"
        try:
            # Secrets cannot be found in a packed body. The crawl's own instance would count it twice.
            response = BodyMiddleware(self.crawler).process_response(request, response)
        except RequestFailed as failure:
            return str(failure)
        is_error = _is_passing_error(self.crawler, request, response.status)
        is_good = not (is_error or is_bad_reply(self.crawler, request, response))
        old = download.kept.notes if download.kept else None
        is_unwanted = meta.BROKEN_STREAM in response.flags or not self.policy.should_cache_response(response, request)
        if not is_good and (is_unwanted or (old and old.is_good)):
            return f"HTTP {response.status}" if response.status >= 300 else "it failed a check"
        if is_unwanted:
            self._forget(download.name)
            return None
        cookies = sorted({name for name, _ in set_cookies(response)})
        notes = Notes(
            policy.confirmed_at(response, download.asked_at),
            conditions_of(request, response),
            cookies,
            policy.validator_of(response, download.asked_at),
            is_good,
            needs_download=bool(cookies and old and old.needs_download),
            generation=self.storage.generation,
        )
        if await self._write(download.name, Entry(response, notes), request):
            self.stats.inc_value("httpcache/store")
        return None

    async def _note_failure(self, download: _Download, request: Request, reason: str) -> None:
        if download.kept and download.kept.notes.later_failure != reason:
            download.kept.notes.later_failure = reason
            await self._write(download.name, download.kept, request)

    async def _write(self, name: str, entry: Entry, request: Request) -> bool:
        """The crawl's items do not depend on it, so it goes on if the folder cannot be written."""
        try:
            await asyncio.to_thread(self.storage.write, name, entry, self._identities.masks(request, entry.response))
        except OSError as error:
            self.stats.inc_value("httpcache/uncacheable")
            self._forget(name)
            if not self._has_warned:
                self._has_warned = True
                logger.error("Pages cannot be kept in %s (%s).", self.storage.folder, describe(error))
            return False
        return True

    def _forget(self, name: str) -> None:
        with suppress(OSError):
            self.storage.remove(name)


def _is_passing_error(crawler: Crawler, request: Request, status: int) -> bool:
    """Also for a request that no bean reads, such as a plain spider's."""
    if status < 500 and status not in (401, 403, 407, 408, 429):
        return False
    beans = readers_of(crawler, request)
    return not (beans and all(status in options_of(bean).accept_status for bean in beans))


def _is_preview(request: Request) -> bool:
    """Whether it is a dry run's, in the console of a running crawl."""
    asker = asker_of(request)
    return meta.PREVIEW in request.meta or (asker is not None and _is_preview(asker))


class OfflineMiddleware(_KeptPagesMiddleware):
    """Answers each request with its kept reply, or fails it, and with it the page whose field made it."""

    def __init__(self, settings: Settings, stats: StatsCollector) -> None:
        super().__init__(settings, stats)
        self.incomplete: WeakSet[Request] = WeakSet()
        """The pages that lack a reply."""
        self.redacted: WeakSet[Request] = WeakSet()
        """The pages that have a reply which a session's secret was taken out of."""
        self._missing = 0

    def process_request(self, request: Request) -> Response | None:  # type: ignore[override]
        if urlparse_cached(request).scheme in _LOCAL_SCHEMES:
            return None
        if not self._is_keepable(request):
            self._fail(request, "dont_cache or HTTPCACHE_IGNORE_SCHEMES keeps it out of the cache")
        try:
            kept = self._read(self._identities.name(request), request)
        except ReadError as error:
            self._fail(request, error.fault)
        if kept is None:
            self._fail(request, "no run with BEANS_REVALIDATE got a reply to this request")
        if failure := kept.notes.later_failure:
            when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(max(kept.notes.confirmed_at, 0)))
            logger.warning("%s is read as it was at %s, since its last download failed (%s).", request, when, failure)
        if self._is_outdated(kept.notes):
            CrawlState.of(self.crawler).outputs.outdated.add(_page_of(request))
        if not kept.notes.is_exact:
            self.redacted.add(_page_of(request))
        self.stats.inc_value("httpcache/hit")
        kept.response.flags.append("cached")
        return kept.response

    def process_response(self, request: Request, response: Response) -> Response:  # type: ignore[override]
        return response

    def spider_closed(self, spider: Spider) -> None:
        if self._missing:
            logger.warning(
                "Requests that had no kept reply, and failed: %d. Crawl with BEANS_REVALIDATE = True to keep them.",
                self._missing,
                extra={"spider": spider},
            )

    def _fail(self, request: Request, why: str) -> NoReturn:
        self.stats.inc_value("httpcache/miss")
        # Without its robots.txt a site allows everything, and only what it did allow was kept.
        self._missing += not (request.meta.get("dont_obey_robotstxt") and meta.AJAX not in request.meta)
        if (page := _page_of(request)) is not request:
            self.incomplete.add(page)
            CrawlState.of(self.crawler).failures.note(page, f"not kept: {request.url}, which a field asks for: {why}")
        raise RequestFailed(f"not kept: {why}")


def _page_of(request: Request) -> Request:
    """The request itself, or that of the page whose field made it."""
    asker = asker_of(request)
    return _page_of(asker) if asker else request


class IncompletePageMiddleware(BaseSpiderMiddleware):
    """Offline, holds back the items that a full download would have given otherwise, and fails their page.

    An optional field with no reply would pass for an empty one, and the mask of a secret for a value.
    """

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        offline = self._offline
        if offline is None or response is None or response.request is None:
            return item
        if response.request in offline.redacted and REDACTED in repr(ItemAdapter(item).asdict()):
            reason = "not kept: an item would hold a password, a token or a session's cookie"
            CrawlState.of(self.crawler).failures.note(response.request, reason)
            return None
        return None if response.request in offline.incomplete else item

    @cached_property
    def _offline(self) -> OfflineMiddleware | None:
        return self.crawler.get_downloader_middleware(OfflineMiddleware)
