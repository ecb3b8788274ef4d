"""The spider's beans, for the parts of the crawl that act on their options."""

from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.beans import Bean
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import plan_of
from scrapy_beans.runtime.spider import RegistryProtocol, has_beans
from scrapy_beans.runtime.state import CrawlState

_pinned: WeakKeyDictionary[Request, RegistryProtocol] = WeakKeyDictionary()


def registry_of(crawler: Crawler) -> RegistryProtocol | None:
    """The spider's beans as they are now, or None for a plain spider."""
    return crawler.spider.bean_registry if has_beans(crawler.spider) else None


def all_beans(crawler: Crawler) -> set[type[Bean]]:
    """Every bean that the crawl can reach, at any depth. A plain spider has none."""
    registry = registry_of(crawler)
    return _reachable(registry.beans if registry else ())


def readers_of(crawler: Crawler, request: Request) -> list[type[Bean]]:
    """The beans that will read the whole reply, if it comes from the request's URL."""
    if meta.is_field_request(request.meta):
        return [bean] if (bean := request.meta.get(meta.AJAX_BEAN)) else []
    if not has_beans(crawler.spider):
        return []
    return [route.bean for route in registry_for(crawler, request).routes_of(request)]


def registry_for(crawler: Crawler, request: Request) -> RegistryProtocol:
    """The registry that was in force when the request's download began. The spider must have beans."""
    registry = request.meta.get(meta.PREVIEW) or _pinned.get(request) or registry_of(crawler)
    assert registry is not None
    return registry


def pin_registry(crawler: Crawler, request: Request) -> None:
    """Keep the request with today's beans, even if they are edited before its response is read."""
    if registry := registry_of(crawler):
        _pinned[request] = registry


def has_rule_files(crawler: Crawler) -> bool:
    """Such a crawl gets the cheap components that an edit could ask for."""
    return has_beans(crawler.spider) and bool(crawler.spider.rule_files)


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


def check_beans(crawler: Crawler, beans: Iterable[type[Bean]]) -> None:
    for bean in sorted(_reachable(beans), key=lambda bean: bean.__name__):
        for check in CrawlState.of(crawler).bean_checks:
            check(bean)


def _reachable(beans: Iterable[type[Bean]]) -> set[type[Bean]]:
    return {inner for bean in beans for inner in plan_of(bean).reachable}
