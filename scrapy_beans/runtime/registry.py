"""The spider's beans, for the parts of the crawl that act on their options."""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.beans import Bean
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.runtime.state import CrawlState

_pinned: WeakKeyDictionary[Request, Any] = WeakKeyDictionary()


def all_beans(crawler: Crawler) -> set[type[Bean]]:
    """Every bean that the crawl can reach, at any depth. A plain spider has none."""
    return _reachable(getattr(getattr(crawler.spider, "catalog", None), "beans", ()))


def readers_of(crawler: Crawler, request: Request) -> list[type[Bean]]:
    """The beans that will read the whole reply, if it comes from the request's URL."""
    if meta.AJAX in request.meta:
        return [bean] if (bean := request.meta.get(meta.AJAX_BEAN)) else []
    catalog = catalog_for(crawler, request)
    return [route.bean for route in catalog.routes_of(request)] if catalog else []


def catalog_for(crawler: Crawler, request: Request) -> Any:
    """The catalog that was in force when the request's download began."""
    return request.meta.get(meta.PREVIEW) or _pinned.get(request) or getattr(crawler.spider, "catalog", None)


def pin_catalog(crawler: Crawler, request: Request) -> None:
    _pinned[request] = getattr(crawler.spider, "catalog", None)


def has_rule_files(crawler: Crawler) -> bool:
    """Such a crawl gets the cheap components that an edit could ask for."""
    return bool(getattr(crawler.spider, "rule_files", None))


def check_new_beans(crawler: Crawler, check: Callable[[type[Bean]], object]) -> None:
    """Have `check` see each bean of a change. It raises `DeclarationError` to refuse the change."""
    CrawlState.of(crawler).bean_checks.append(check)


def refuse_new_beans(crawler: Crawler, asks: Callable[[type[Bean]], object], what: str) -> None:
    """For a component that was not installed, and that a changed bean would silently go without."""

    def check(bean: type[Bean]) -> None:
        if asks(bean):
            raise DeclarationError(
                f"{bean.__name__} uses {what}, which no bean did when the crawl began. To use it, restart the crawl."
            )

    check_new_beans(crawler, check)


def vet(crawler: Crawler, beans: Iterable[type[Bean]]) -> None:
    for bean in sorted(_reachable(beans), key=lambda bean: bean.__name__):
        for check in CrawlState.of(crawler).bean_checks:
            check(bean)


def _reachable(beans: Iterable[type[Bean]]) -> set[type[Bean]]:
    return {inner for bean in beans for inner in plan_of(bean).reachable}
