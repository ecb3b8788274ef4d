"""From a Scrapy response to a typed item."""

from collections.abc import Callable
from dataclasses import asdict

from scrapy.http import HtmlResponse

from benchmarks import contest
from benchmarks.shop import pages, with_beans, with_frostwork, with_loader, with_parsel, with_poet, with_selectolax

CONTENDERS = {
    "parsel": with_parsel,
    "ItemLoader": with_loader,
    "scrapy-poet": with_poet,
    "frostwork": with_frostwork,
    "selectolax": with_selectolax,
    "scrapy-beans": with_beans,
}
WORK: dict[str, tuple[str, str, Callable[[int], bytes]]] = {
    "Detail page": ("detail", "p", pages.detail),
    "List page": ("listing", "c", lambda number: pages.listing(number, last=10)),
    "Detail page, one XPath": ("detail_by_xpath", "p", pages.detail),
}
HEADERS = {"Content-Type": "text/html; charset=utf-8"}


def measure(work: str, count: int = 20, rounds: int = 31) -> dict[str, float]:
    function, folder, make = WORK[work]
    bodies = {f"https://shop.example/{folder}/{number}": make(number) for number in range(count)}

    def responses() -> list[HtmlResponse]:
        return [HtmlResponse(url, body=body, headers=HEADERS) for url, body in bodies.items()]

    able = {name: getattr(each, function) for name, each in CONTENDERS.items() if hasattr(each, function)}
    return contest.medians({name: contest.per_call(read, responses, asdict) for name, read in able.items()}, rounds)


def _row(work: str) -> list[str]:
    costs = measure(work)
    cells = {name: f"{cost * 1000:.2f} ms ({costs['parsel'] / cost:.1f}x)" for name, cost in costs.items()}
    return [work, *(cells.get(name, "") for name in CONTENDERS)]


def main() -> None:
    contest.table(["Work", *CONTENDERS], map(_row, WORK))
