"""`delete_gone` and `merge` in real crawls, into SQLite."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.site import Reply

RUN = ("beans", "run", "s")
SOURCE = """
from pathlib import Path
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks.sql import SqlSink

class Flaky(SqlSink):
    def delete(self, batch):
        if Path("down").exists():
            raise OSError("no route")
        return super().delete(batch)

class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
    price: Decimal = Text("b")
class Label(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/list"]
    beans = [Listing, Product, Label]
"""
SKUS = [f"k{n}" for n in range(10)]


@pytest.fixture
def stock(serve, project):
    skus = list(SKUS)

    def answer(hit):
        if hit.path == "/list":
            return "".join(f'<li><a href="/p/{sku}">x</a></li>' for sku in skus)
        return "<b>1.50</b>" if hit.path[3:] in skus else None

    project.site = serve(answer)
    project.write(project.site, SOURCE)
    return skus


def sinks(**options):
    return json.dumps({"sqlite:///items.db": {"sink": "spiders.Flaky", "delete_gone": True, **options}})


def crawl(project, options=None, **settings):
    return project.crawl(RUN, BEANS_CHANGES="changes.jsonl", BEANS_SINKS=sinks(**options or {}), **settings)


def sql(project, statement):
    with closing(sqlite3.connect(project.root / "items.db")) as database:
        return database.execute(statement).fetchall()


def stored(project, table="product"):
    return sorted(sku for (sku,) in sql(project, f"select sku from {table}"))


def gone(project):
    lines = map(json.loads, (project.root / "changes.jsonl").read_text().splitlines())
    return [line["key"]["sku"] for line in lines if (line["change"], line["bean"]) == ("gone", "Product")]


def test_delete_gone_needs_the_record_of_changes(stock, project):
    run = project.crawl(RUN, BEANS_SINKS=sinks())
    assert (run.code, project.site.hits) == (1, [])
    assert '"delete_gone" needs the setting BEANS_CHANGES' in run.log
    assert "Traceback" not in run.log


def test_merge_needs_a_key(stock, project):
    project.write(project.site, SOURCE.replace(', key="sku"', ""))
    run = project.crawl(RUN, BEANS_SINKS=sinks(delete_gone=False, merge=True))
    assert (run.code, project.site.hits) == (1, [])
    assert '"merge" does nothing for Label, Product' in run.log
    assert "Traceback" not in run.log


def test_a_list_row_and_a_detail_page_fill_one_row(stock, project):
    row = """
class Label(Bean, url="/list", each="li", key="sku"):
    sku: str = Attr("a", "href", re="k[0-9]")
    tags: list[str] = Text("a")
S.beans = [Listing, Product, Label]
"""
    project.write(project.site, SOURCE + row)
    options = {"merge": True, "names": {"Label": "product"}, "beans": ["Label", "Product"], "children": ["Label.tags"]}
    for _ in range(2):
        run = project.crawl(RUN, BEANS_SINKS=sinks(delete_gone=False, **options))
        assert (run.code, "no item was such a bean" in run.log) == (0, False), run.log
        joined = "select sku, price, value from product join product_tags on _parent = _key order by sku"
        assert sql(project, joined) == [(sku, "1.50", "x") for sku in SKUS]


def test_a_deletion_waits_for_the_writes_before_it(stock, project):
    hasty = """
class Hasty(S):
    name = "hasty"
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.scraped, scrapy.signals.item_scraped)
        return spider
    async def scraped(self, item):
        if isinstance(item, Product) and item.sku == "k3":
            await asyncio.sleep(0)
            for delete in CrawlState.of(self.crawler).outputs.deleters:
                await delete(Product, {"k3": {"sku": "k3"}})
"""
    project.write(project.site, SOURCE + hasty)
    run = project.crawl(("crawl", "hasty"), BEANS_CHANGES="changes.jsonl", BEANS_SINKS=sinks(batch_delay=3600))
    assert (run.stat("beans/sinks/written"), run.stat("beans/sinks/deleted")) == (20, 1)
    assert (stored(project), stored(project, "label")) == (SKUS[:3] + SKUS[4:], SKUS)


def test_a_rule_file_merges_two_replies_and_keeps_the_row_when_one_goes(serve, project):
    pages = {"/title/k1": "<h1>Mug</h1>", "/stock/k1": "<b>0</b>"}
    site = serve(lambda hit: pages.get(hit.path))
    project.write(site, "")
    (project.root / "parts.yaml").write_text(f"""
start_urls: [{site.url}/title/k1, {site.url}/stock/k1]
sinks:
  sqlite:///items.db: {{merge: true, delete_gone: true}}
beans:
  Product:
    url: ["/title/{{sku}}", "/stock/{{sku}}"]
    key: sku
    fields:
      sku: {{param: sku}}
      title: {{text: h1, type: "str | None"}}
      stock: {{text: b, type: "int | None"}}
""")
    run = project.crawl(("beans", "run", "parts.yaml"), BEANS_CHANGES="changes.jsonl")
    assert (run.code, sql(project, "select sku, title, stock from product")) == (0, [("k1", "Mug", 0)])
    del pages["/stock/k1"]
    project.crawl(("beans", "run", "parts.yaml"), BEANS_CHANGES="changes.jsonl")
    assert sql(project, "select sku, title, stock from product") == [("k1", "Mug", 0)]


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}], ids=str)
def test_only_the_sink_that_asks_for_it_loses_a_gone_item(stock, project, settings):
    both = json.loads(sinks()) | {"sqlite:///all.db": {}}
    for _ in range(2):
        run = project.crawl(RUN, BEANS_CHANGES="changes.jsonl", BEANS_SINKS=json.dumps(both), **settings)
        stock[:] = SKUS[1:]
    assert (run.code, run.stat("beans/sinks/deleted"), gone(project)) == (0, 2, ["k0"])
    assert stored(project) == stored(project, "label") == SKUS[1:]
    with closing(sqlite3.connect(project.root / "all.db")) as archive:
        assert archive.execute("select count(*) from product").fetchall() == [(10,)]


def test_a_deletion_that_an_outage_stops_fails_the_run_and_is_made_by_the_next(stock, project):
    crawl(project)
    stock.remove("k0")
    (project.root / "down").touch()
    run = crawl(project, {"outage_limit": 0.2})
    assert (run.code, run.stat("beans/sinks/deleted"), gone(project), stored(project)) == (1, 0, [], SKUS)
    assert "Traceback" not in run.log
    assert not list(project.root.glob(".scrapy/beans/s/set-aside/*"))
    (project.root / "down").unlink()
    assert (crawl(project).code, gone(project), stored(project)) == (0, ["k0"], SKUS[1:])


def test_a_refused_deletion_is_set_aside_as_a_key_and_not_as_an_item(stock, project):
    crawl(project)
    refusal = "when old.sku = 'k0' begin select raise(abort, 'it has orders'); end"
    sql(project, f"create trigger held before delete on product {refusal}")
    del stock[:2]
    run = crawl(project, {"beans": ["Product"]})
    assert (run.stat("beans/sinks/deleted"), run.stat("beans/sinks/undeleted")) == (1, 1)
    assert (stored(project), stored(project, "label")) == (["k0", *SKUS[2:]], SKUS)
    assert (run.code, "refused to delete 1 gone items" in run.log) == (1, True)
    (file,) = project.root.glob(".scrapy/beans/s/set-aside/*")
    line = json.loads(file.read_text())
    assert (line["kind"], line["reason"], line["key"]) == ("undeleted", "it has orders", {"sku": "k0"})
    assert "item" not in line


def test_a_typed_key_that_a_pipeline_has_made_text_finds_its_row(stock, project):
    as_text = """
class AsText:
    def process_item(self, item):
        return {"sku": item.sku, "price": str(item.price)} if isinstance(item, Product) else item
"""
    source = SOURCE.replace('key="sku"', 'key=("sku", "price")', 1) + as_text
    project.write(project.site, source, 'ITEM_PIPELINES = {"spiders.AsText": 1}')
    crawl(project)
    stock.remove("k0")
    assert (crawl(project).code, stored(project)) == (0, SKUS[1:])


def test_an_offline_run_does_not_bring_a_deleted_row_back(serve, project):
    removed = set()
    site = serve(lambda hit: None if hit.path[3:] in removed else "<b>1</b>" + links)
    links = "".join(f'<a href="/p/{sku}">x</a>' for sku in SKUS)
    project.write(site, SOURCE, "BEANS_REVALIDATE = True")
    crawl(project)
    removed.add("k0")
    crawl(project)
    offline = project.crawl((*RUN, "--offline"), BEANS_SINKS=sinks())
    assert (offline.stat("beans/sinks/written"), stored(project)) == (18, SKUS[1:])


def test_an_offline_run_does_not_undo_a_later_crawl_that_kept_no_pages(serve, project):
    prices = dict.fromkeys(SKUS, 1)

    def answer(hit):
        if hit.path == "/list":
            return "".join(f'<a href="/p/{sku}">x</a>' for sku in prices)
        headers = {"ETag": f'"{prices[hit.path[3:]]}"'}
        if hit.headers["If-None-Match"] == headers["ETag"]:
            return Reply(status=304, headers=headers)
        return Reply(f"<b>{prices[hit.path[3:]]}</b>", headers=headers) if prices[hit.path[3:]] else Reply(status=503)

    def offline():
        return project.crawl((*RUN, "--offline"), BEANS_SINKS=sinks())

    project.write(serve(answer), SOURCE, "RETRY_TIMES = 0")
    crawl(project, BEANS_REVALIDATE=True)
    del prices["k0"]
    prices["k1"] = 2
    crawl(project)
    run = offline()
    assert (len(run.items), "Items that went to no sink: 20." in run.log) == (20, True)
    assert {sku: int(price) for sku, price in sql(project, "select sku, price from product")} == prices
    # A 304 renews a page as a download does, and a failure does not.
    prices["k2"] = None
    crawl(project, BEANS_REVALIDATE=True)
    run = offline()
    assert (run.stat("beans/sinks/written"), "Items that went to no sink: 2." in run.log) == (16, True)
