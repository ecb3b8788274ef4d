"""A whole crawl of the shop into JSON Lines: CPU for each page."""

import json
from functools import partial
from typing import Any

from scrapy import Spider

from benchmarks import contest, rig
from benchmarks.shop import site, with_beans, with_frostwork, with_loader, with_parsel, with_poet

# Of the Scrapy settings that a BeanSpider changes, those that save time in any spider. Loading our middleware also
# imports the package, so these peers share its effect on malloc.
OURS = {
    "CONCURRENT_ITEMS": 8,
    "DOWNLOADER_MIDDLEWARES": {
        "scrapy.downloadermiddlewares.redirect.MetaRefreshMiddleware": None,
        "scrapy_beans.crawling.meta_refresh.QuickMetaRefreshMiddleware": 580,
    },
}
CONTENDERS: dict[str, tuple[type[Spider], dict[str, Any]]] = {
    "Scrapy with parsel": (with_parsel.Shop, {}),
    "Scrapy with ItemLoader": (with_loader.Shop, {}),
    "Scrapy with scrapy-poet": (with_poet.Shop, {}),
    "Scrapy with frostwork": (with_frostwork.Shop, {}),
    "Scrapy with parsel, our settings": (with_parsel.Shop, OURS),
    "Scrapy with frostwork, our settings": (with_frostwork.Shop, OURS),
    "scrapy-beans": (with_beans.Shop, {}),
}


def trial(url: str, pages: int, spider: type[Spider], settings: dict[str, Any]) -> tuple[float, list[str]]:
    with rig.scratch_feed() as (feed, feeds):
        figures = rig.crawl(spider, url, FEEDS=feeds, **settings).result()
        items = sorted(json.dumps(json.loads(line), sort_keys=True) for line in feed.read_text().splitlines())
    if len(items) != pages:
        raise contest.Disagreement(f"{spider.__module__} gave {len(items)} items from {pages} pages")
    return figures.cpu / pages, items


def measure(lists: int = 40, rounds: int = 5) -> dict[str, float]:
    with rig.site(partial(site.answer, lists)) as url:
        trials = {name: partial(trial, url, site.page_count(lists), *each) for name, each in CONTENDERS.items()}
        return contest.medians(trials, rounds)


def main() -> None:
    costs = measure()
    rows = ([name, f"{cost * 1000:.2f} ms", f"{cost / costs['scrapy-beans']:.2f}x"] for name, cost in costs.items())
    contest.table(["Crawl", "CPU for each page", "Against scrapy-beans"], rows)
