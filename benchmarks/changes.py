"""What BEANS_CHANGES adds to a crawl's CPU and memory, on the first day and on the second."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from aiohttp import web

from benchmarks import contest, rig
from benchmarks.shop import pages, with_beans
from scrapy_beans import Attr, Bean, BeanSpider, Image, Json, Link, Text

# On the second day, one page in a hundred has new prices, and one has other items.
EVERY, REPRICED, RESTOCKED = 100, 1, 2


class Row(Bean, url="/rows/{number}", each="li.card", key="sku"):
    sku: str = Attr(None, "data-sku")
    name: str = Text("a.name")
    url: str = Link("a.name")
    image: str = Image("img.thumb")
    price: Decimal = Text(".cost")
    rating: float = Attr(".stars", "data-rating")


class Product(with_beans.Product, url="/products/{number}", key="sku"):
    pass


class Offer(Bean, url="/offers/{number}", each="$[*]", key="sku"):
    sku: str = Json("$.sku")
    name: str = Json("$.name")
    price: Decimal = Json("$.price")


class Kind(NamedTuple):
    label: str
    bean: type[Bean]
    items: int
    page: bytes
    content_type: str = "text/html"


_OFFERS = [{"sku": f"T{n:06}", "name": f"Green tea number {n}", "price": f"${n + 3}.50"} for n in range(100)]
KINDS = {
    "products": Kind("Detail pages", Product, 1, pages.detail(1)),
    "rows": Kind("List pages", Row, pages.ROWS, pages.listing(0, last=0)),
    "offers": Kind("JSON replies", Offer, len(_OFFERS), json.dumps(_OFFERS).encode(), "application/json"),
}
JOBS = (("products", 2000), ("rows", 20_000), ("offers", 100_000), ("offers", 1_000_000))


class Shop(BeanSpider):
    name = "shop"

    def __init__(self, site: str) -> None:
        super().__init__(start_urls=[site], beans=[KINDS[site.split("/")[-2]].bean])


async def answer(request: web.BaseRequest) -> web.Response:
    _, folder, number = request.path.split("/")
    turn = int(number) % EVERY if request.headers["Day"] == "2" else None
    # Keys come in no order, as on a real site, which is the harder case for an index.
    prefix = f"{crc32(number.encode()):x}{'new' * (turn == RESTOCKED)}-"
    body = KINDS[folder].page.replace(b'"T0', f'"{prefix}'.encode())
    if turn == REPRICED:
        body = body.replace(b"$", b"$1")
    return web.Response(body=body, content_type=KINDS[folder].content_type, charset="utf-8")


def _crawl_in(folder: str, url: str, settings: dict[str, Any]) -> rig.Figures:
    os.chdir(folder)
    return rig.crawl_here(Shop, url, {"FEEDS": {"items.jsonl": {"format": "jsonl", "overwrite": True}}} | settings)


def measure(folder: str, items: int) -> Iterator[tuple[rig.Figures, rig.Figures]]:
    """Each day's crawl without and with the setting. The two run at once, so they meet the same load."""
    with rig.site(answer) as site, tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as tracked:
        starts = f"{site}/{folder}/{{1..{items // KINDS[folder].items}}}"
        for day, expected in enumerate([{"new": items}, dict.fromkeys(("new", "changed", "gone"), items // EVERY)], 1):
            settings, log = {"DEFAULT_REQUEST_HEADERS": {"Day": str(day)}}, Path(tracked, f"changes{day}.jsonl")
            runs = [
                rig.start(_crawl_in, plain, starts, settings),
                rig.start(_crawl_in, tracked, starts, settings | {"BEANS_CHANGES": str(log)}),
            ]
            without, with_changes = (run.result() for run in runs)
            with log.open(encoding="utf-8") as lines:
                logged = Counter(json.loads(line)["change"] for line in lines)
            if (without.items, with_changes.items, logged) != (items, items, expected):
                raise contest.Disagreement(
                    f"{folder} gave {without.items} and {with_changes.items} items, and {logged}"
                )
            yield without, with_changes


def _rows(folder: str, items: int) -> Iterator[list[str]]:
    for day, (without, with_changes) in enumerate(measure(folder, items), 1):
        yield [
            KINDS[folder].label,
            f"{items:,}",
            str(day),
            f"{without.cpu:.1f} s",
            f"{with_changes.cpu:.1f} s ({with_changes.cpu / without.cpu - 1:+.0%})",
            f"{without.peak_mb:.0f} MB",
            f"{with_changes.peak_mb:.0f} MB",
        ]


def main(*jobs: tuple[str, int]) -> None:
    head = ["Crawl", "Items", "Day", "CPU without", "CPU with", "Peak memory without", "Peak memory with"]
    contest.table(head, (row for job in jobs or JOBS for row in _rows(*job)))
