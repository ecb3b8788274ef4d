"""A pool of proxies, through which every request goes.

Its modules are imported only by a crawl that has proxies, which keeps start-up quick for the others.
"""

from typing import Any

from scrapy.crawler import Crawler

from scrapy_beans.runtime.components import add_component


def install(crawler: Crawler) -> None:
    if not _has_proxies(crawler):
        return
    from scrapy_beans.downloading.proxies.failover import ProxyFailoverMiddleware
    from scrapy_beans.downloading.proxies.provider import ProxyProvider
    from scrapy_beans.downloading.proxies.routing import ProxyRoutingMiddleware, UnfinishedPageMiddleware

    add_component(crawler.settings, "EXTENSIONS", ProxyProvider.configured(crawler.settings), 1)
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", ProxyFailoverMiddleware, 570)
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", ProxyRoutingMiddleware, 940)
    add_component(crawler.settings, "SPIDER_MIDDLEWARES", UnfinishedPageMiddleware, 940)


def pool_state(crawler: Crawler) -> list[dict[str, Any]]:
    """Each proxy and its health by host, as plain data without credentials. The host `*` stands for all hosts.

    Args:
        crawler: A crawler that has started. Without `BEANS_PROXIES` the result is empty.

    Example:
        ```python
        def closed(self, reason):
            self.logger.info("Proxies: %s", pool_state(self.crawler))
        ```
    """
    if not _has_proxies(crawler):
        return []
    from scrapy_beans.downloading.proxies.provider import provider_of

    return provider_of(crawler).pool.state()


def proxy_shortage(crawler: Crawler) -> str:
    if not _has_proxies(crawler):
        return ""
    from scrapy_beans.downloading.proxies.provider import provider_of

    return provider_of(crawler).shortage()


def _has_proxies(crawler: Crawler) -> bool:
    return crawler.settings["BEANS_PROXIES"] not in (None, "")
