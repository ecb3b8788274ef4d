"""How often the verdict misses a broken crawl, or calls an ordinary one broken: `python -m benchmarks.alarms [SEEDS]`.

Each trial crawls a made-up shop twice, before and after a change. The pages are real HTML, read by the real reader,
recorder and judge. Only the downloader and the scheduler are left out.
"""

import asyncio
import logging
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector

from scrapy_beans import Bean, Link, Param, Text
from scrapy_beans.crawling.reader import ResponseReader
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.requests import RequestMaker
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.extension import HealthExtension
from scrapy_beans.runtime.state import CrawlState

SITE = "https://shop.example"
SIZES = (20, 100, 500)
PER_PAGE = 10


class Listing(Bean, url="/c/{category}/{page}", emit=False):
    products: list[str] = Link("a.product", follow=True)
    categories: list[str] = Link("nav a", follow=True)
    next_page: str | None = Link("a.next", follow=True)


class Product(Bean, url="/p/{sku}"):
    sku: int = Param()
    title: str = Text("h1")
    price: int | None = Text(".price")
    brand: str | None = Text(".brand")
    stock: str | None = Text(".stock")
    sale: str | None = Text(".sale")


@dataclass(frozen=True)
class Shop:
    """A share is of the products, picked at random. `edit` rewrites a page, given how much of the shop is crawled."""

    seed: int
    skus: list[int]
    day: int = 0
    dead: float = 0.01
    odd: float = 0.01
    on_sale: float = 0.1
    sold_out: float = 0.1
    emptied: frozenset[int] = frozenset()
    edit: Callable[[str, str, float], str | None] = field(default=lambda path, html, done: html)

    @property
    def categories(self) -> int:
        return self.seed % 4 + 2

    def page(self, path: str, done: float) -> str | None:
        """None for a dead link."""
        kind, *numbers = path.split("/")[1:]
        html = (self._product if kind == "p" else self._listing)(*map(int, numbers))
        return html and self.edit(path, html, done)

    def _listing(self, category: int, page: int) -> str:
        skus = [sku for sku in self.skus if sku % self.categories == category and category not in self.emptied]
        html = "".join(f'<a class="product" href="/p/{sku}">x</a>' for sku in skus[page * PER_PAGE :][:PER_PAGE])
        html += f'<a class="next" href="/c/{category}/{page + 1}">next</a>' * (len(skus) > (page + 1) * PER_PAGE)
        menu = "".join(f'<a href="/c/{each}/0">c</a>' for each in range(self.categories))
        featured = "".join(f'<a href="/p/{sku}">x</a>' for sku in self.skus[: self.seed % 5])
        return f"<html><nav>{menu}</nav><aside>{featured}</aside>{html}"

    def _product(self, sku: int) -> str | None:
        chance = random.Random(f"{self.seed}/{self.day}/{sku}").random
        if chance() < self.dead:
            return None
        if chance() < self.odd:
            return "<html><h2>A gift card</h2>"
        html = f'<html><h1>Tea {sku}</h1><b class="price">{int(5 + chance() * 90)}</b>'
        html += f'<i class="brand">Brand {sku % self.categories}</i>' * (sku % 7 > 0)
        html += f'<i class="stock">{"Sold out" if chance() < self.sold_out else "In stock"}</i>'
        return html + '<i class="sale">Sale</i>' * (chance() < self.on_sale)


Change = Callable[[Shop, random.Random], Shop]


def _keeping(least: float, most: float) -> Change:
    def change(shop: Shop, chance: random.Random) -> Shop:
        return replace(shop, skus=sorted(chance.sample(shop.skus, round(len(shop.skus) * chance.uniform(least, most)))))

    return change


def _replacing(old: str, new: str, after: tuple[float, float] = (0, 0)) -> Change:
    def change(shop: Shop, chance: random.Random) -> Shop:
        start = chance.uniform(*after)
        return replace(shop, edit=lambda path, html, done: html.replace(old, new) if done >= start else html)

    return change


def _blocking(shop: Shop, chance: random.Random) -> Shop:
    start = chance.uniform(0.05, 0.4)
    return replace(shop, edit=lambda path, html, done: html if done < start else "<html><p>Checking your browser")


def _renewing(shop: Shop, chance: random.Random) -> Shop:
    size = len(shop.skus)
    return replace(
        shop, skus=[*chance.sample(shop.skus, size // 2), *range(size, size + chance.randint(size // 3, size))]
    )


ORDINARY: dict[str, Change] = {
    "Other prices": lambda shop, chance: shop,
    "A catalogue 10% to 35% smaller": _keeping(0.65, 0.9),
    "Half of the products replaced by new ones": _renewing,
    "2% to 15% dead links": lambda shop, chance: replace(shop, dead=chance.uniform(0.02, 0.15)),
    "2% to 10% pages of another layout": lambda shop, chance: replace(shop, odd=chance.uniform(0.02, 0.1)),
    "One of 3 to 5 categories is empty": lambda shop, chance: replace(shop, emptied=frozenset({2})),
    "Nothing is sold out any more": lambda shop, chance: replace(shop, sold_out=0),
    "A sale on 10% of the products shrinks to 3%": lambda shop, chance: replace(shop, on_sale=0.03),
}
BROKEN: dict[str, Change] = {
    "Only 5% to 40% of the products are listed": _keeping(0.05, 0.4),
    "Block pages from 5% to 40% of the way": _blocking,
    "60% to 95% dead links": lambda shop, chance: replace(shop, dead=chance.uniform(0.6, 0.95)),
    "Every title is the same": _replacing("<h1>", "<h1>Tea Shop</h1><h1>"),
    "The title goes, from 30% to 80% of the way": _replacing("h1>", "h3>", (0.3, 0.8)),
    "The optional price cannot be converted": _replacing('"price">', '"price">1 to '),
    "The optional brand is gone": _replacing('"brand"', '"maker"'),
    "The product links stop matching, from 0% to 50% of the way": _replacing('"product"', '"tile"', (0, 0.5)),
    "The products move to other URLs": _replacing('"/p/', '"/item/'),
}


class _Crawler:
    """As much of a crawler as the reader and the alarm use."""

    def __init__(self, registry: BeanRegistry) -> None:
        self.settings, self.signals = Settings(), SignalManager(self)
        self.stats = StatsCollector(self)  # type: ignore[arg-type]
        self.spider = SimpleNamespace(name="shop", bean_registry=registry, given_arguments={}, checked_sitemaps=[])
        self.spider.settings = self.settings
        self.spidercls = SimpleNamespace


async def crawl(shop: Shop) -> str:
    """The verdict."""
    registry = BeanRegistry("shop", [Listing, Product])
    crawler: Any = _Crawler(registry)
    alarm, account = HealthExtension.from_crawler(crawler), CrawlState.of(crawler).attempts
    reader = ResponseReader(crawler, registry, RequestMaker(crawler, registry))
    queue = [Request(f"{SITE}/c/0/0", meta={"is_start_request": True})]
    crawler.signals.send_catch_log(signals.request_scheduled, request=queue[0])
    seen, products = {queue[0].url}, 0
    while queue:
        request = queue.pop()
        html = shop.page(request.url.removeprefix(SITE), products / max(1, len(shop.skus)))
        products += "/p/" in request.url
        response = HtmlResponse(request.url, status=200 if html else 404, body=(html or "").encode(), request=request)
        account.begin(request, response).download_failed = html is None
        if html is None:
            CrawlState.of(crawler).failures.note(request, "HTTP 404")
        else:
            outputs = [output async for output in reader.read(response)]
            crawler.stats.inc_value("item_scraped_count", sum(isinstance(each, Bean) for each in outputs))
            links = {each.url: each for each in outputs if isinstance(each, Request) and each.url not in seen}
            seen.update(links)
            queue += reversed(links.values())
        account.end(request)
    try:
        alarm._idle()
        alarm._closed("finished")
    except CloseSpider as closing:
        alarm._closed(closing.reason)
    return str(crawler.stats.get_value("beans/verdict"))


async def wrong_verdicts(size: int, seeds: int) -> dict[str, int]:
    """For each change, in how many trials the verdict was wrong."""
    wrong = dict.fromkeys(["A first crawl", *ORDINARY, *BROKEN], 0)
    for seed in range(seeds):
        shop = Shop(seed, list(range(size)))
        with TemporaryDirectory() as folder, patch.object(Archive, "of", lambda spider: Archive(Path(folder))):
            wrong["A first crawl"] += await crawl(shop) != "healthy"
            # Each change is judged against the first crawl.
            with patch.object(Archive, "_write", return_value=""):
                for name, change in (ORDINARY | BROKEN).items():
                    changed = change(replace(shop, day=1), random.Random(f"{seed}/{name}"))
                    wrong[name] += await crawl(changed) != ("broken" if name in BROKEN else "healthy")
    return wrong


def main(seeds: int = 25) -> None:
    logging.disable()
    columns = [asyncio.run(wrong_verdicts(size, seeds)) for size in SIZES]
    for title, names in (("False alarms", ["A first crawl", *ORDINARY]), ("Missed", list(BROKEN))):
        print(f"| {title}, of {seeds} | " + " | ".join(f"{size} products" for size in SIZES) + " |")
        print("|---" * (len(SIZES) + 1) + "|")
        for name in names:
            print(f"| {name} | " + " | ".join(str(column[name]) for column in columns) + " |")
        print(
            f"| All | {' | '.join(f'{sum(each[n] for n in names) / seeds / len(names):.1%}' for each in columns)} |\n"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
