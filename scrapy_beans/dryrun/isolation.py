"""Fetching pages beside a running crawl, as that crawl would, with no effect on it.

The pages go through a crawler of their own, so no stat, signal, cookie jar, proxy pool or cache is shared.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import copy
from typing import Any
from urllib.parse import unquote

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.exceptions import StopDownload
from scrapy.settings import Settings
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.addon import ABOVE_COMMAND_LINE, NoTraceAddon
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.downloading.logins.sessions import Sessions
from scrapy_beans.dryrun.sessions import HeldSessions
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.cookie_jars import SESSION_NAME, has_standard_jars
from scrapy_beans.runtime.dry_run import mark_dry_run
from scrapy_beans.runtime.guest import GuestCrawler, logging_as_guest
from scrapy_beans.runtime.state import CrawlState

SENT_AS_VISITOR = "beans_sent_as_visitor"
"""The flag of a request that went without the crawl's cookies."""
_SIGN_OUT = re.compile(
    r"(?:^|[/=?&:])(?:(?:user|account|customer|do)[_-]?)?(?:log|sign)[_-]?(?:out|off)(?:\.\w+)?(?:$|[/=?&;])", re.I
)


@asynccontextmanager
async def isolated(crawl: Crawler) -> AsyncIterator[Crawler]:
    """An open crawler with the beans of a crawl that has a console, a copy of its cookies, and logins of its own.

    Leaving the block, as a cancelled task does, ends its downloads. Raises `BeansError` if a login fails.
    """
    async with HeldSessions.of(crawl) as held, _opened_like(crawl, held) as crawler:
        await held.release_survivors(crawler)
        _copy_cookies(crawl, crawler)
        yield crawler


@asynccontextmanager
async def _opened_like(crawl: Crawler, held: HeldSessions) -> AsyncIterator[Crawler]:
    opened, left = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def start() -> AsyncIterator[Any]:
        opened.set_result(None)
        await left.wait()
        # A start must be a generator, and this one has nothing for the frontier.
        return
        yield

    def stop_unwanted_download() -> None:
        if left.is_set():
            raise StopDownload

    with logging_as_guest():
        crawler = _crawler_like(crawl, start)
        crawler.signals.connect(stop_unwanted_download, signals.bytes_received, weak=False)
        running = held.rival = asyncio.create_task(crawler.crawl_async())
        try:
            await asyncio.wait([opened, running], return_when=asyncio.FIRST_COMPLETED)
            if not opened.done():
                running.result()
                raise BeansError(CrawlState.of(crawler).start_barrier.refusal or "The page could not be fetched.")
            yield crawler
        finally:
            left.set()
            # A login that is under way is left to end, after which the crawler has nothing to do.
            if opened.done():
                CrawlState.of(crawler).stop("finished")


class SignOutMiddleware:
    """Takes the cookies from a request to sign out, since even a copy of a session's cookie ends it on the server."""

    def process_request(self, request: Request) -> None:
        url = urlparse_cached(request)
        if meta.LOGIN not in request.meta and _SIGN_OUT.search(unquote(f"{url.path}?{url.query}")):
            # A browser takes its cookies from the jar.
            request.meta["dont_merge_cookies"] = True
            for name in ("Cookie", "Authorization"):
                if request.headers.pop(name, None):
                    request.flags.append(SENT_AS_VISITOR)


def _crawler_like(crawl: Crawler, start: object) -> Crawler:
    spider, settings = crawl.spider, CrawlState.of(crawl).given_settings
    assert isinstance(spider, BeanSpider) and settings is not None

    def from_crawler(cls: type, crawler: Crawler) -> BeanSpider:
        _leave_no_trace(crawler.settings)
        # A copy has the rules that are in force and all that the spider has learnt, and is never told of a closing.
        made = copy(spider)
        vars(made).update(crawler=crawler, settings=crawler.settings, start=start, start_hosts=set(spider.start_hosts))
        return made

    members = {
        "from_crawler": classmethod(from_crawler),
        "update_settings": staticmethod(lambda settings: None),
        "__module__": type(spider).__module__,
    }
    crawler = GuestCrawler(type(type(spider).__name__, (type(spider),), members), settings)
    mark_dry_run(crawler)
    return crawler


def _leave_no_trace(settings: Settings) -> None:
    NoTraceAddon.turn_on(settings)
    # The project's extensions would take the end of this crawler for that of the crawl.
    for name in ("EXTENSIONS", "EXTENSIONS_BASE"):
        settings.set(name, {}, settings.getpriority(name) or 0)
    settings.set("STATS_CLASS", MemoryStatsCollector, ABOVE_COMMAND_LINE)
    # A crawl that may only read its cache stores nothing in it, and must not reach the site.
    if not settings.getbool("HTTPCACHE_IGNORE_MISSING"):
        settings.set("HTTPCACHE_ENABLED", False, ABOVE_COMMAND_LINE)
    add_component(settings, "DOWNLOADER_MIDDLEWARES", "scrapy_beans.console.bounds.DryRunBoundsMiddleware", 40)
    add_component(settings, "DOWNLOADER_MIDDLEWARES", SignOutMiddleware, 996)


def _copy_cookies(crawl: Crawler, crawler: Crawler) -> None:
    """All but those of a session that `crawler` has opened for itself."""
    source, target = (each.get_downloader_middleware(CookiesMiddleware) for each in (crawl, crawler))
    if not (source and target and has_standard_jars(source)):
        return
    sessions = crawl.get_extension(Sessions)
    logins = [each for each in sessions or () if each.login.is_renewable]
    own = {cookie.name: cookie.value for cookie in target.jars[None]}

    def is_session(name: str) -> bool:
        # A value that every login gets, such as a default currency, is none, and a page's change to it holds.
        differs = name in own and any(own[name] != each.first_cookies.get(name) for each in logins)
        return differs or bool(SESSION_NAME.search(name))

    for key, jar in list(source.jars.items()):
        for cookie in jar:
            if not (key is None and logins and is_session(cookie.name)):
                target.jars[key].set_cookie(copy(cookie))
