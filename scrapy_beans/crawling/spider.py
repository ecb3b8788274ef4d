"""The spider that users subclass."""

from collections.abc import AsyncIterator, Sequence
from os import PathLike
from typing import Any, Self

from scrapy import Request, Spider
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.spiders import SitemapSpider
from scrapy.utils.misc import load_object

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.beans.login import Login
from scrapy_beans.crawling.reader import ResponseReader
from scrapy_beans.crawling.registry import BeanRegistry, BeanSource, bean_id
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.crawling.rule_files.loader import RuleLoader, join
from scrapy_beans.crawling.rule_files.reloading import Reloader
from scrapy_beans.crawling.sitemaps import SitemapStarts
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import FoundLink, plan_of
from scrapy_beans.runtime.dry_run import is_dry_run, is_shell_starting
from scrapy_beans.runtime.registry import registry_for
from scrapy_beans.runtime.spider import RegistryProtocol
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.starts import StartFile
from scrapy_beans.starts.sources import check_sitemaps, check_starts, open_start_file, start_requests

ADDON = "scrapy_beans.Addon"


class BeanSpider(Spider):
    """A spider that reads each response with the beans whose URL template it fits, and follows their links.

    Set `beans` or `rule_files`, and `start_urls`, `start_file` or `sitemap_urls`. It needs no callback.

    Args:
        name: The spider's name, if the class does not set one.
        **kwargs: Spider arguments, as from `-a`. Each becomes an attribute, as in any Scrapy spider.

    Example:
        ```python
        class Shop(BeanSpider):
            name = "shop"
            beans = [Category, Product]
            start_urls = ["https://shop.example/c/tea"]
        ```
    """

    beans: Sequence[BeanSource] = ()
    """Bean classes, and modules or dotted package names to scan for them."""

    rule_files: Sequence[str | PathLike[str]] = ()
    """YAML or JSON files of beans, which are read again whenever they are saved."""

    start_file: str | PathLike[str] | None = None
    """Text, CSV, JSON or JSON Lines, read after `start_urls`."""

    start_file_encoding: str | None = None
    """The encoding that the file was saved in, if it is not UTF-8 or UTF-16."""

    sitemap_urls: Sequence[str] = ()
    """Sitemaps, sitemap indexes or robots.txt, read after the other starts. Each entry that fits a bean is a start."""

    login: Login | Sequence[Login] | None = None
    """Finished, in order, before any other request is sent."""

    bean_registry: BeanRegistry
    rule_loader: RuleLoader
    _is_only_edited = False
    start_hosts: set[str]
    checked_sitemaps: list[str]
    given_arguments: dict[str, Any]
    _sitemaps: SitemapStarts | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.given_arguments = kwargs
        spider._set_up(crawler)
        _turn_on_addon(crawler.settings)
        return spider

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        # The shell loads the add-ons before it makes a spider. Elsewhere Scrapy may discard this edit of ADDONS.
        if is_shell_starting():
            _turn_on_addon(settings)

    def update_beans(self, *beans: type[Bean]) -> None:
        """Add beans to this process's crawl, each in the place of any that has its name.

        Raises `DeclarationError`, and changes nothing, if the crawl cannot take one of them.
        """
        if not hasattr(self, "rule_loader"):
            raise DeclarationError("update_beans needs a spider that has its crawler. In __init__, set self.beans.")
        self.rule_loader.update(beans)

    def bean_with_id(self, stored_id: str) -> type[Bean] | None:
        """For the frontier, which may have to restore a carried bean whose class no module holds."""
        beans = (inner for bean in self.bean_registry.beans for inner in plan_of(bean).reachable)
        return next((bean for bean in beans if bean_id(bean) == stored_id), None)

    def rule_texts(self) -> list[bytes]:
        """For the scheduler, which tells by them whether the rules have been edited."""
        return list(self.rule_loader.sources.values())

    async def start(self) -> AsyncIterator[Any]:
        for request in start_requests(self, self._start_files):
            yield request
        if self.checked_sitemaps:
            # A subclass's own `start` may change or leave out what this one gives, and sees only the first reading.
            may_repeat = self._sitemaps is None and type(self).start is BeanSpider.start
            sitemaps = SitemapStarts(self, self.checked_sitemaps, self._sitemap_start)
            self._sitemaps = self._sitemaps or sitemaps
            async for request in sitemaps.requests(may_repeat=may_repeat):
                yield request

    async def parse(self, response: Response, **kwargs: Any) -> AsyncIterator[Bean | Request]:
        registry = registry_for(self.crawler, response.request) if response.request else self.bean_registry
        watcher = CrawlState.of(self.crawler).link_watcher
        async for output in self._readers[registry].read(response):
            if watcher and isinstance(output, Request):
                watcher.offered(output, response)
            yield output

    def _set_up(self, crawler: Crawler) -> None:
        self.start_hosts = set()
        self._readers: dict[RegistryProtocol, ResponseReader] = {}
        self._registries: list[BeanRegistry] = []
        self.rule_loader = RuleLoader(self, self.given_arguments, self._use, blank=self._is_only_edited)
        join(self, list(self.rule_loader.first.values()), self.given_arguments)
        check_starts(self)
        self.checked_sitemaps = self._check_sitemaps()
        self._start_files: list[StartFile] = []
        # The add-on isolates the rest of a dry run, but it is loaded only after the spider is made.
        if not is_dry_run(crawler):
            self._reloader = Reloader(crawler, self.rule_loader)
            self._start_files = self._open_start_files()
        crawler.signals.connect(self._learn_hosts, signals.hosts_learned)

    def _check_sitemaps(self) -> list[str]:
        """If `SitemapSpider` comes first among the bases, `sitemap_urls` is Scrapy's to read."""
        bases = type(self).__mro__
        if SitemapSpider in bases[: bases.index(BeanSpider)]:
            return []
        has_starts = self.sitemap_urls or self.start_urls or type(self).start is not BeanSpider.start
        if hasattr(self, "sitemap_url") and not has_starts:
            raise DeclarationError(f"{type(self).__name__}.sitemap_url: did you mean sitemap_urls?")
        return check_sitemaps(self)

    def _sitemap_start(self, url: str, sitemap: Response) -> Request | None:
        """It is made as a link is, so that `keep_query` and `exclude` apply."""
        link = FoundLink(url, None, {}, False, "sitemap_urls")
        if not self.bean_registry.routes(url):
            self._maker.pass_over([link], sitemap)
            return None
        for request in self._maker.follow([link], sitemap):
            request.meta.pop(meta.TRAIL, None)
            if watcher := CrawlState.of(self.crawler).link_watcher:
                watcher.offered(request, None)
            return request
        return None

    def _open_start_files(self) -> list[StartFile]:
        paths = [self.start_file]
        if "start_file" not in self.given_arguments:
            loader = self.rule_loader
            paths += [
                loader.files[name].neighbour(each.start_file) for name, each in loader.first.items() if each.start_file
            ]
        return [file for path in paths if (file := open_start_file(self, path, self.start_file_encoding))]

    def _use(self, registry: BeanRegistry) -> None:
        """Earlier registries are kept, for the pages in flight and the hosts and routes of queued requests."""
        self.bean_registry = registry
        self._maker = RequestMaker(self.crawler, registry)
        if self._maker.places_requests:
            self.crawler.signals.connect(self._place, scrapy_signals.request_scheduled)
        self._readers[registry] = ResponseReader(self.crawler, registry, self._maker, earlier=list(self._registries))
        self._registries.append(registry)
        self.crawler.signals.send_catch_log(signals.beans_changed, beans=registry.beans)

    def _has_named(self, host: str) -> bool:
        return any(registry.names_host(host) for registry in self._registries)

    def _place(self, request: Request) -> None:
        self._maker.place(request)

    def _learn_hosts(self, hosts: list[str]) -> None:
        self.start_hosts.update(hosts)


def _turn_on_addon(settings: BaseSettings) -> None:
    addons = settings["ADDONS"]
    if not settings.frozen and not any(load_object(each) is load_object(ADDON) for each in addons):
        addons[ADDON] = 0
