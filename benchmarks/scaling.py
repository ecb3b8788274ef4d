"""Time and memory of a job at a usual size and at ten times that. Each figure has a process of its own.

python -m benchmarks.scaling [PART OF A CASE'S NAME]
"""

import asyncio
import contextlib
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil
from scrapy import Request
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.http import Response, TextResponse

from scrapy_beans import (
    Ajax,
    AppState,
    Bean,
    BeanSpider,
    ByLabel,
    Column,
    Cursor,
    First,
    Json,
    JsVar,
    Link,
    Markdown,
    Meta,
    NextLink,
    Offset,
    PageNumber,
    Pairs,
    Regex,
    SchemaOrg,
    Template,
    Text,
    extract,
    extract_all,
)

URL = "https://shop.example/"
PARAGRAPH = '<div class="text"><p>云雾绿茶的价格 and <b>more</b> words about tea {n}<p><a href="/a">link</a></div>'
ROW = '<li><a href="/p/{n}">Tea {n}</a><span class="price">{n} yuan</span></li>'
CELLS = "<tr><th>Fact {n}<td>{n}"
PRODUCT = '{{"@type": "Product", "@id": "#p{n}", "sku": {n}, "offers": {{"price": 4.5}}}}'
JSON_LD = f'<script type="application/ld+json">{PRODUCT}</script>'
MICRODATA = '<div itemscope itemtype="https://schema.org/Product"><b itemprop="sku">{n}</b></div>'
STATE = '<script id="__NEXT_DATA__" type="application/json">{"props": [{} 0]}</script>'
SCRIPT = "<script>all = [{}]</script>"
ITEMS_OF_A_PAGE = 50


class Case(NamedTuple):
    """`prepare(size)` gives the work to measure, which returns how many units it got. That must be `size`."""

    size: int
    unit: str
    prepare: Callable[[int], Callable[[], int]]


def bean_of(kind: Any, field: Any, **options: Any) -> type[Bean]:
    return type("Found", (Bean,), {"__annotations__": {"value": kind}, "value": field}, **options)


def reading(
    bean: type[Bean], part: str, page: str = "{}", *, count: Callable[[Any], int] = len, codec: str = "utf-8"
) -> Callable[[int], Callable[[], int]]:
    """Read a page with `part` repeated in place of its `{}`. The beans are counted, or the value of the only one."""

    def prepare(size: int) -> Callable[[], int]:
        body = page.replace("{}", "".join(part.format(n=n) for n in range(size))).encode(codec)

        def work() -> int:
            found = extract_all(bean, body, url=URL)
            return len(found) if len(found) > 1 else count(found[0].value)

        return work

    return prepare


def state_in_rows(size: int) -> Callable[[], int]:
    state = STATE.replace("{}", '{"sku": 1},' * size + '{"shop": "Leaf"},')
    return reading(bean_of(str, AppState("$..shop"), each="li"), ROW, state + "{}")(size)


def ajax_pages(size: int) -> Callable[[], int]:
    bean = bean_of(list[int], Ajax("/list", Json("$[*]"), next=PageNumber("page"), max_pages=size + 1))
    replies = {f"{URL}list?page={n + 1}": str([*range(n * 20, n * 20 + 20)]) for n in range(size)}
    replies |= {f"{URL}list": replies[f"{URL}list?page=1"], f"{URL}list?page={size + 1}": "[]"}
    return lambda: len(extract(bean, "<p>", url=URL, responses=replies).value) // 20


class Site:
    """A download handler in place of a server, whose paths say how many pages it has, and how many rows in each."""

    lazy = False

    async def download_request(self, request: Request) -> Response:
        if b"If-None-Match" in request.headers:
            return Response(request.url, status=304)
        path, _, query = request.url.removeprefix(URL).partition("?")
        kind, pages, rows = (int(part) if part.isdigit() else part for part in path.split("/"))
        if kind == "sitemap":
            entries = "".join(f"<url><loc>{URL}list/1/1?id={n}</loc></url>" for n in range(pages))
            return TextResponse(request.url, body=f"<urlset>{entries}</urlset>", encoding="utf-8")
        name, _, value = query.partition("=")
        page = int(value) // rows if name == "offset" else int(value) - 1 if name == "page" else 0
        ids = range(page * rows, (page + 1) * rows if page < pages else 0)
        data = {"rows": [{"id": n, "name": f"Tea {n}", "tags": ["green", f"lot {n}"]} for n in ids]}
        headers = {"Content-Type": "application/json", "ETag": '"1"'}
        if page + 1 < pages:
            data["next"], headers["Link"] = page + 2, f'<{URL}{path}?page={page + 2}>; rel="next"'
        return TextResponse(request.url, headers=headers, body=json.dumps(data), encoding="utf-8")

    async def close(self) -> None:
        pass


def crawling(
    pager: Any = None, *, rows: int = 1, crawls: int = 1, **settings: Any
) -> Callable[[int], Callable[[], int]]:
    """Crawl a list of so many items, or with no pager a sitemap of so many pages, and count the last crawl's items."""

    def prepare(size: int) -> Callable[[], int]:
        class Tea(Bean, url=URL + "list/{pages}/{rows}", each="$.rows[*]", next=pager, key="id"):
            id: int = Json("$.id")
            name: str | None = Json("$.name")
            tags: list[str] = Json("$.tags[*]")

        class Shop(BeanSpider):
            name = "shop"
            beans = (Tea,)
            start_urls = (f"{URL}list/{size // rows}/{rows}",) if pager else ()
            sitemap_urls = () if pager else (f"{URL}sitemap/{size}/1",)

        async def crawl() -> int:
            crawler = (runner := AsyncCrawlerRunner(QUIET | settings)).create_crawler(Shop)
            await runner.crawl(crawler)
            assert crawler.stats.get_value("finish_reason") == "finished", crawler.stats.get_stats()
            return crawler.stats.get_value("item_scraped_count")

        return lambda: [asyncio.run(crawl()) for _ in range(crawls)][-1]

    return prepare


def output(**settings: Any) -> Case:
    return Case(500, "items", crawling(NextLink(), rows=ITEMS_OF_A_PAGE, **settings))


def feed(name: str) -> Case:
    return output(FEEDS={f"items.{name}": {"format": name}})


def pages(pager: Any = None, **settings: Any) -> Case:
    return Case(50, "pages", crawling(pager, **settings))


QUIET = {
    "DOWNLOAD_HANDLERS": {"http": None, "https": Site},
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "TWISTED_REACTOR_ENABLED": False,
}
WORDS = bean_of(list[str], Text("b"))
PRODUCTS = bean_of(list[bean_of(int, SchemaOrg("Product", "$.sku"))], SchemaOrg("Product"))
PRICE = Text(".price", re=r"\d+")
TABLE = "<table><tr><th>Name<th>Staff{}</table>"
CASES = {
    "Article, UTF-8": Case(2000, "paragraphs", reading(WORDS, PARAGRAPH)),
    "Article, GBK": Case(2000, "paragraphs", reading(WORDS, PARAGRAPH, "<meta charset=gbk>{}", codec="gbk")),
    "`Link` in each row": Case(1000, "rows", reading(bean_of(str, Link("a"), each="li"), ROW)),
    "`Regex`": Case(1000, "rows", reading(bean_of(list[int], Regex(r"(\d+) yuan")), ROW)),
    "`First` in each row": Case(1000, "rows", reading(bean_of(int, First(Text(".sale"), PRICE), each="li"), ROW)),
    "`Template` in each row": Case(
        1000, "rows", reading(bean_of(str, Template("{host}/tea"), each="li", url="https://{host}/"), ROW)
    ),
    "XPath": Case(1000, "rows", reading(bean_of(list[str], Text(xpath="//li[contains(., 'Tea')]/a/text()")), ROW)),
    "XPath in each row": Case(
        1000, "rows", reading(bean_of(str, Text(xpath="following-sibling::span[1]"), each="a"), ROW)
    ),
    "XML": Case(1000, "rows", reading(bean_of(int, PRICE, each="li"), ROW, '<?xml version="1.0"?><list>{}</list>')),
    "`Meta`": Case(500, "tags", reading(bean_of(list[int], Meta("og:n")), '<meta property="og:n" content="{n}">')),
    "`SchemaOrg`, JSON-LD": Case(500, "products", reading(PRODUCTS, JSON_LD)),
    "`SchemaOrg`, microdata": Case(500, "products", reading(PRODUCTS, MICRODATA)),
    "`AppState`": Case(1000, "products", reading(bean_of(list[int], AppState("$..sku")), f"{PRODUCT},", STATE)),
    "`AppState` in each row": Case(500, "rows", state_in_rows),
    "`JsVar`, one long value": Case(
        1000, "products", reading(bean_of(list[int], JsVar("all", "$[*].sku")), "{{sku: {n}}},", SCRIPT)
    ),
    "`JsVar`, many scripts": Case(
        500,
        "scripts",
        reading(bean_of(list[int], JsVar("all")), "<script>all.push({n})</script>", "<script>var all = []</script>{}"),
    ),
    "`Markdown`": Case(
        200,
        "paragraphs",
        reading(bean_of(str, Markdown("main")), PARAGRAPH, "<main>{}</main>", count=lambda text: text.count("**more")),
    ),
    "`Markdown` of a table": Case(
        200,
        "rows",
        reading(bean_of(str, Markdown("table")), CELLS, TABLE, count=lambda text: text.count("Fact")),
    ),
    "`Markdown` of a numbered list": Case(
        200,
        "rows",
        reading(bean_of(str, Markdown("ol")), ROW, "<ol>{}</ol>", count=lambda text: text.count("Tea")),
    ),
    "`Column`": Case(1000, "rows", reading(bean_of(int, Column("Staff"), each="tr"), CELLS, TABLE)),
    "`ByLabel`": Case(1000, "rows", reading(bean_of(list[int], ByLabel("Weight")), "<dt>Weight<dd>{n}", "<dl>{}</dl>")),
    "`ByLabel` in each row": Case(
        500, "rows", reading(bean_of(int, ByLabel("Weight"), each="li"), "<li><b>Weight:</b> {n}</li>")
    ),
    "`Pairs`": Case(1000, "rows", reading(bean_of(dict[str, str], Pairs("table")), CELLS, "<table>{}</table>")),
    "`Ajax` with a pager": Case(100, "pages", ajax_pages),
    "`PageNumber`": pages(PageNumber("page")),
    "`Offset`": pages(Offset("offset")),
    "`Cursor`": pages(Cursor("page", Json("$.next"))),
    "`NextLink`": pages(NextLink()),
    "Sitemap": pages(),
    "`BEANS_REVALIDATE`, two crawls": pages(NextLink(), crawls=2, BEANS_REVALIDATE=True),
    "CSV feed": feed("csv"),
    "Parquet feed": feed("parquet"),
    "xlsx feed": feed("xlsx"),
    "SQLite sink with `merge`, two crawls": output(crawls=2, BEANS_SINKS={"sqlite:///items.db": {"merge": True}}),
}


def processor_time() -> float:
    """Of this process, and of the one that runs scripts."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children()) + time.process_time()


def run(case: Case, size: int) -> tuple[float, float]:
    """The ms that one run takes, and the MB that it adds. A second run would find a small job's memory ready."""
    work = case.prepare(size)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        peak, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, processor_time()
        got = work()
        seconds, added = processor_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    assert got == size, f"got {got} {case.unit}, not {size}"
    return seconds * 1000, added / 1024


def measure(name: str, scale: int) -> tuple[float, float]:
    case = CASES[name]
    run(case, case.size // 10)  # So that imports are not counted.
    return run(case, case.size * scale)


def main(wanted: str = "") -> None:
    print("| Job | Usual size | Time | At 10 times | Ratio | Added peak memory | At 10 times |\n" + "|---" * 7 + "|")
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name, case in CASES.items():
            if wanted in name:
                (ms, mb), (ms10, mb10) = (pool.apply(measure, (name, scale)) for scale in (1, 10))
                times = f"{ms:,.1f} ms | {ms10:,.0f} ms | {ms10 / ms:.1f}"
                print(f"| {name} | {case.size:,} {case.unit} | {times} | {mb:.1f} MB | {mb10:.1f} MB |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
