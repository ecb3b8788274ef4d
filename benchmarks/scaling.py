"""Time and memory of reading a page, at the usual size and at ten times that. Each figure has a process of its own."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable

from scrapy_beans import Bean, Link, Nested, Regex, Text, extract

URL = "https://shop.example/"


class Article(Bean):
    title: str = Text("h1")
    sku: int = Regex(r"sku=(\d+)")


class Row(Bean):
    name: str = Text("a")
    url: str = Link("a")
    price: int = Text(".price", re=r"\d+")


class Listing(Bean):
    rows: list[Row] = Nested("li")


def article(scale: int, codec: str = "utf-8") -> bytes:
    block = (
        '<div class="text"><p>云雾绿茶的价格 and some <b>more</b> words about this tea<p><a href="/a">link</a></div>'
    )
    return f"<meta charset={codec}>{block * 2000 * scale}<h1>Tea</h1>sku=7".encode(codec)


def listing(scale: int) -> bytes:
    rows = (f'<li><a href="/p/{n}">Tea {n}</a><span class="price">{n} yuan</span>' for n in range(1000 * scale))
    return f"<ul>{''.join(rows)}</ul>".encode()


CASES: dict[str, tuple[type[Bean], Callable[[int], bytes]]] = {
    "Article, UTF-8": (Article, article),
    "Article, GBK": (Article, lambda scale: article(scale, "gbk")),
    "List of 1,000 rows": (Listing, listing),
}


def measure(case: str, scale: int) -> str:
    bean, make = CASES[case]
    page = make(scale)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = []
    for _ in range(5):
        began = time.process_time()
        extract(bean, page, url=URL)
        seconds.append(time.process_time() - began)
        if len(seconds) == 1:
            growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return f"| {case} | {scale} | {len(page) // 1000:,} kB | {min(seconds) * 1000:.1f} ms | {growth / 1024:.1f} MB |"


def main() -> None:
    print("| Page | Scale | Size | Time | Added peak memory |\n|---|---|---|---|---|", flush=True)
    for case in CASES:
        for scale in ("1", "10"):
            subprocess.run([sys.executable, "-m", "benchmarks.scaling", case, scale], check=True)


if __name__ == "__main__":
    print(measure(sys.argv[1], int(sys.argv[2]))) if sys.argv[1:] else main()
