"""The spider's beans, for the parts of the crawl that act on their options."""

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.beans import Bean
from scrapy_beans.extraction import plan_of


def all_beans(crawler: Crawler) -> set[type[Bean]]:
    """Every bean that the crawl can reach, at any depth. A plain spider has none."""
    catalog = getattr(crawler.spider, "catalog", None)
    return {inner for bean in getattr(catalog, "beans", ()) for inner in plan_of(bean).reachable}


def readers_of(crawler: Crawler, request: Request) -> list[type[Bean]]:
    """The beans that will read the whole reply, if it comes from the request's URL."""
    if meta.AJAX in request.meta:
        return [bean] if (bean := request.meta.get(meta.AJAX_BEAN)) else []
    catalog = getattr(crawler.spider, "catalog", None)
    return [route.bean for route in catalog.routes_of(request)] if catalog else []
