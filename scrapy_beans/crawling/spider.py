"""The spider that users subclass."""

from collections.abc import AsyncIterator, Sequence
from os import PathLike
from typing import Any, Self

from scrapy import Request, Spider
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import load_object

from scrapy_beans import signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.login import Login
from scrapy_beans.crawling.catalog import BeanSource, Catalog, bean_id
from scrapy_beans.crawling.reader import PageReader
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.crawling.starts import check_starts, open_start_file, start_requests
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of

ADDON = "scrapy_beans.Addon"


class BeanSpider(Spider):
    """Routes each response to the beans whose URL template it fits, and follows their links."""

    beans: Sequence[BeanSource] = ()
    """Bean classes, and modules or dotted package names to scan for them."""

    start_file: str | PathLike[str] | None = None
    """Text, CSV, JSON or JSON Lines, read after `start_urls`."""

    start_file_encoding: str | None = None
    """The encoding that the file was saved in, if detection gets it wrong."""

    login: Login | Sequence[Login] | None = None
    """Finished, in order, before any other request is sent."""

    catalog: Catalog
    start_hosts: set[str]
    _arguments: dict[str, Any]

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider._arguments = kwargs
        spider._set_up(crawler)
        _turn_on_addon(crawler)
        return spider

    @property
    def item_beans(self) -> list[type[Bean]]:
        """The beans that become items."""
        return [bean for bean in self.catalog.beans if options_of(bean).emit]

    def _bean_named(self, stored_id: str) -> type[Bean] | None:
        """For the frontier, which may have to restore a carried bean whose class no module holds."""
        beans = (inner for bean in self.catalog.beans for inner in plan_of(bean).reachable)
        return next((bean for bean in beans if bean_id(bean) == stored_id), None)

    async def start(self) -> AsyncIterator[Any]:
        for request in start_requests(self, self._start_file):
            yield request

    async def parse(self, response: Response, **kwargs: Any) -> AsyncIterator[Bean | Request]:
        async for output in self._reader.read(response):
            yield output

    def _set_up(self, crawler: Crawler) -> None:
        owner = type(self).__name__
        self.catalog = Catalog(owner, self.beans)
        if not self.catalog.beans:
            raise DeclarationError(f"{owner}.beans has no bean with a URL template, so no page would be read.")
        self.start_hosts = set()
        check_starts(self)
        self._start_file = open_start_file(self, self.start_file, self.start_file_encoding)
        maker = RequestMaker(crawler, self.catalog)
        self._reader = PageReader(crawler, self.catalog, maker)
        crawler.signals.connect(maker.place, scrapy_signals.request_scheduled)
        crawler.signals.connect(self._learn_hosts, signals.hosts_learned)

    def _learn_hosts(self, hosts: list[str]) -> None:
        self.start_hosts.update(hosts)


def _turn_on_addon(crawler: Crawler) -> None:
    # Not in `update_settings`, where Scrapy would discard an edit of ADDONS.
    addons = crawler.settings["ADDONS"]
    if not crawler.settings.frozen and not any(load_object(each) is load_object(ADDON) for each in addons):
        addons[ADDON] = 0
