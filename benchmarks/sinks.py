"""Items per second into SQLite and PostgreSQL, against the same crawl writing JSON Lines.

python -m benchmarks.sinks [--pages N] [--rounds N] [--durable]
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import chdir, closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from aiohttp import web
from scrapy import Request

from benchmarks import rig
from scrapy_beans import Bean, BeanSpider, Text
from tests.sinks.targets import postgresql, sqlite

ROWS = 10
LEAST_SHARE = 0.8
BASELINE = "JSON Lines"


class Product(Bean, url="/list/{page}", each="li", key="sku"):
    sku: str = Text(".sku")
    title: str = Text("h2")
    price: Decimal = Text(".price", decimal=".")
    stock: int = Text(".stock")


class Shop(BeanSpider):
    name = "sinks"
    beans = (Product,)
    site: str

    async def start(self) -> AsyncIterator[Request]:
        for page in range(self.settings.getint("PAGES")):
            yield Request(f"{self.site}/list/{page}")


async def listing(request: web.BaseRequest) -> web.Response:
    rows = "".join(
        f'<li><i class="sku">{request.path}/{row}</i><h2>Mug {row}</h2><b class="price">{row}.50</b>'
        f'<u class="stock">{row}</u></li>'
        for row in range(ROWS)
    )
    return web.Response(text=f"<ul>{rows}</ul>", content_type="text/html")


def rate(url: str, target: Any, name: str, pages: int, durable: bool) -> float:
    """Of one crawl, whose items are then counted where they landed."""
    feed = Path(f"{name}.jsonl")
    settings: dict[str, Any] = {"PAGES": pages, "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
    if durable:
        settings["JOBDIR"] = name
    if target:
        settings["BEANS_SINKS"] = {target.url: {"names": {"Product": name}}}
    else:
        settings["FEEDS"] = {str(feed): {"format": "jsonlines"}}
    figures = rig.crawl(Shop, url, **settings).result()
    stored = len(target.read(name) if target else feed.read_bytes().splitlines())
    if stored != pages * ROWS:
        sys.exit(f"{name} has {stored} items, not {pages * ROWS}.")
    return stored / figures.seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--durable", action="store_true", help="use the disk frontier, which waits for each commit")
    options = parser.parse_args()
    sys.path.insert(0, str(Path.cwd()))
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        closing(sqlite.Server(Path(folder))) as lite,
        closing(postgresql.Server(Path(folder))) as postgres,
        rig.site(listing) as url,
    ):
        targets = {BASELINE: None, "SQLite": lite, "PostgreSQL": postgres}
        rates: dict[str, list[float]] = {label: [] for label in targets}
        for turn in range(options.rounds):
            for index, (label, target) in enumerate(targets.items()):
                rates[label].append(rate(url, target, f"run_{turn}_{index}", options.pages, options.durable))
    shares = {label: statistics.median(each) / statistics.median(rates[BASELINE]) for label, each in rates.items()}
    for label, each in rates.items():
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(f"{label:<11} {statistics.median(each):7.0f} items/s ({spread})  {shares[label]:.0%}")
    return int(min(shares.values()) < LEAST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
