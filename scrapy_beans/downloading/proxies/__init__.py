"""A pool of proxies, through which every request goes."""

from typing import Any

from scrapy.crawler import Crawler

from scrapy_beans.runtime.components import add_component


def install(crawler: Crawler) -> None:
    if not _wanted(crawler):
        return
    from scrapy_beans.downloading.proxies.failover import ProxyFailoverMiddleware
    from scrapy_beans.downloading.proxies.pool import ProxyProvider
    from scrapy_beans.downloading.proxies.routing import ProxyRoutingMiddleware, UnfinishedPageMiddleware

    ProxyProvider.of(crawler)  # Refuses a bad list before the crawl starts.
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", ProxyFailoverMiddleware, 570)
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", ProxyRoutingMiddleware, 940)
    add_component(crawler.settings, "SPIDER_MIDDLEWARES", UnfinishedPageMiddleware, 940)


def pool_state(crawler: Crawler) -> list[dict[str, Any]]:
    """Each proxy and its health by host, as plain data without credentials."""
    from scrapy_beans.downloading.proxies.pool import ProxyProvider

    return ProxyProvider.of(crawler).pool.state() if _wanted(crawler) else []


def _wanted(crawler: Crawler) -> bool:
    return crawler.settings["BEANS_PROXIES"] not in (None, "")
