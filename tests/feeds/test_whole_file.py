"""Parquet and Excel feeds in real crawls: what is refused, and what becomes of yesterday's file."""

import gzip
import json
import os
import signal
import threading
from decimal import Decimal

import duckdb
import pandas as pd
import pytest

from tests.support.project import wait_for

RUN = ("beans", "run", "s")
SHOP = """
class Product(Bean, url="/p/{n}"):
    n: int = Param()
    price: Decimal = Text("b")
class Review(Bean, url="/r/{n}"):
    n: int = Param()
    text: str = Text("b")
class S(BeanSpider):
    name, beans, start_urls = "s", [Product, Review], [SITE + "/p/{1..9}"]
"""
ALL = list(range(1, 10))
YESTERDAY = b"yesterday's file"


@pytest.fixture
def shop(serve):
    """Holds back its last page while `gate` is clear."""

    def answer(hit):
        if hit.path == "/p/9":
            site.gate.wait(30)
        return "<b>19.50</b>"

    site = serve(answer)
    site.gate = threading.Event()
    site.gate.set()
    yield site
    site.gate.set()


def numbers(path):
    table = pd.read_excel(path, engine="openpyxl") if ".xlsx" in path.name else pd.read_parquet(path)
    return sorted(table["n"])


def files(project):
    return sorted(file.name for file in project.root.iterdir() if file.name.startswith("items") or ".part" in file.name)


def feeds(entries):
    return f"-sFEEDS={json.dumps(entries)}"


def held_at_the_last_page(shop, project, *args):
    shop.gate.clear()
    run = project.write(shop, SHOP, "CONCURRENT_REQUESTS = 1\nLOG_LEVEL = 'DEBUG'").scrapy(*RUN, *args)
    wait_for(lambda: "/p/9" in shop.paths() and "Scraped from" in run.log)
    return run


def test_a_run_replaces_yesterdays_files_and_keeps_their_modes(shop, project):
    for name in ("items.parquet", "items.xlsx"):
        (project.root / name).write_bytes(YESTERDAY)
        (project.root / name).chmod(0o640)
    run = project.write(shop, SHOP).scrapy(*RUN, "-O", "items.parquet", "-O", "items.xlsx").wait()
    assert run.code == 0, run.log
    assert files(project) == ["items.parquet", "items.xlsx"]
    for name in files(project):
        assert numbers(project.root / name) == ALL
        assert (project.root / name).stat().st_mode & 0o777 == 0o640
    found = duckdb.sql(f"SELECT sum(price), count(text) FROM '{project.root}/items.parquet'").fetchall()
    assert found == [(Decimal("175.50"), 0)]


def test_scrapy_crawl_takes_batches_fields_and_an_empty_feed_from_feeds(shop, project):
    entries = {
        "new/%(batch_id)d.parquet": {"format": "parquet", "batch_item_count": 4, "fields": {"price": "P", "n": "n"}},
        "reviews.parquet": {"format": "parquet", "item_classes": ["spiders.Review"]},
        "items.gz": {"format": "parquet", "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]},
    }
    run = project.write(shop, SHOP).scrapy("crawl", "s", feeds(entries)).wait()
    assert "ERROR" not in run.log
    assert [len(numbers(file)) for file in sorted(project.root.glob("new/*"))] == [4, 4, 1]
    table = pd.read_parquet(project.root / "new")
    assert (list(table), sorted(table["n"])) == (["P", "n"], ALL)
    reviews = pd.read_parquet(project.root / "reviews.parquet")
    assert (len(reviews), list(reviews), reviews["n"].dtype) == (0, ["n", "text"], "int64")
    (project.root / "unzipped").write_bytes(gzip.decompress((project.root / "items.gz").read_bytes()))
    assert numbers(project.root / "unzipped") == ALL


def test_a_plain_spider_without_the_add_on_can_write_one(shop, project):
    source = """
    class S(scrapy.Spider):
        name, start_urls = "s", [SITE + "/p/1"]
        def parse(self, response):
            yield {"n": 1}
    """
    (project.root / "items.parquet").write_bytes(YESTERDAY)
    run = project.write(shop, source).scrapy(*RUN, "-O", "items.parquet").wait()
    assert run.code == 0, run.log
    assert numbers(project.root / "items.parquet") == [1]


def test_a_reloaded_rule_file_adds_and_widens_columns(shop, project):
    def save(**fields):
        bean = {"url": "/p/{n}", "fields": {"n": {"param": "n", "type": "int"}, **fields}}
        rules = {"start_urls": [shop.url + "/p/{8..9}", shop.url + "/p/10"], "beans": {"Product": bean}}
        (project.root / "shop.json").write_text(json.dumps(rules))

    save(price={"param": "n", "type": "int"})
    shop.gate.clear()
    project.write(shop, "", "CONCURRENT_REQUESTS = 1")
    run = project.scrapy("beans", "run", "shop.json", "-O", "items.parquet")
    wait_for(lambda: "/p/9" in shop.paths())
    save(price={"text": "b", "type": "decimal"}, tags={"text": "b", "type": "list[str]"})
    wait_for(lambda: "Reloaded" in run.log)
    shop.gate.set()
    assert run.wait().code == 0, run.log
    found = duckdb.sql(f"SELECT n, price, tags FROM '{project.root}/items.parquet' ORDER BY price, n").fetchall()
    # The edit gives other prices, so the first two pages are read again.
    assert found == [(8, 8, None), (9, 9, None), *((n, Decimal("19.5"), ["19.50"]) for n in (8, 9, 10))]


@pytest.mark.parametrize(
    ("args", "settings", "words"),
    [
        (("-o", "items.parquet"), "", "cannot be appended to. Overwrite it with -O"),
        (("-o", "items.xlsx"), "", "cannot be appended to. Overwrite it with -O"),
        (("-O", "items.parquet"), "JOBDIR = 'job'", "not safe in a crawl that can resume"),
        (
            ("-O", "items.xlsx"),
            "BEANS_FRONTIER = 'redis'\nREDIS_URL = {redis!r}",
            "not safe in a crawl that can resume",
        ),
        (("-O", "items.parquet"), "BEANS_LOOP = True", "this crawl has no end"),
        (("-O", "items.parquet"), "import sys; sys.modules['pyarrow'] = None", "with its extra: [parquet]"),
        (("-O", "items.xlsx"), "import sys; sys.modules['xlsxwriter'] = None", "with its extra: [xlsx]"),
    ],
)
def test_an_unsafe_crawl_is_refused_before_its_first_request(request, shop, project, args, settings, words):
    if "redis" in settings:
        settings = settings.format(redis=request.getfixturevalue("redis_server").url)
    (project.root / args[1]).write_bytes(YESTERDAY)
    run = project.write(shop, SHOP, settings).scrapy(*RUN, *args).wait()
    assert run.code == 1 and words in run.log.splitlines()[-1], run.log
    assert not shop.hits
    assert (project.root / args[1]).read_bytes() == YESTERDAY


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("items.parquet", {"item_export_kwargs": {"compression": "zip"}}, "its compression is 'zip'"),
        ("taken/%(time)s/items.xlsx", {}, "taken (Not a directory)"),
    ],
)
def test_a_feed_that_cannot_be_written_is_refused_before_the_first_request(shop, project, name, options, words):
    (project.root / "taken").touch()
    run = project.write(shop, SHOP).scrapy(*RUN, feeds({name: {"format": name.split(".")[1], **options}})).wait()
    assert run.code == 1 and words in run.log.splitlines()[-1], run.log
    assert not shop.hits


def test_a_loop_with_a_limit_has_an_end(shop, project):
    run = project.write(shop, SHOP, "BEANS_LOOP = True\nCLOSESPIDER_ITEMCOUNT = 5").scrapy(*RUN, "-O", "items.parquet")
    assert run.wait().code == 0, run.log
    assert len(numbers(project.root / "items.parquet")) == run.stat("item_scraped_count") >= 5


def test_a_kill_leaves_yesterdays_files_and_nothing_else(shop, project):
    for name in ("items.parquet", "items.xlsx"):
        (project.root / name).write_bytes(YESTERDAY)
    run = held_at_the_last_page(shop, project, "-O", "items.parquet", "-O", "items.xlsx")
    run.process.kill()
    run.wait()
    assert [(project.root / name).read_bytes() for name in files(project)] == [YESTERDAY, YESTERDAY]


def test_a_stopped_run_puts_its_items_beside_yesterdays_file(shop, project):
    (project.root / "items.parquet").write_bytes(YESTERDAY)
    run = held_at_the_last_page(shop, project, "-O", "items.parquet", "-O", "items.xlsx")
    os.kill(run.process.pid, signal.SIGINT)
    wait_for(lambda: "Closing spider (shutdown)" in run.log)
    shop.gate.set()
    assert run.wait().code == 130, run.log
    assert files(project) == ["items.parquet", "items.parquet.new", "items.xlsx"]
    assert (project.root / "items.parquet").read_bytes() == YESTERDAY
    assert "items.parquet.new" in run.log
    for name in files(project)[1:]:
        assert len(numbers(project.root / name)) == run.stat("item_scraped_count")


def test_a_broken_crawl_puts_its_items_beside_yesterdays_file(serve, project):
    site = serve(lambda hit: "<b>1</b>" if hit.path == "/p/1" else "<i>redesigned</i>")
    (project.root / "items.parquet").write_bytes(YESTERDAY)
    (project.root / "items.xlsx").write_bytes(YESTERDAY)
    bucket = """
from pathlib import Path
from scrapy.extensions.feedexport import BlockingFeedStorage
class Bucket(BlockingFeedStorage):
    def __init__(self, uri, *, feed_options=None):
        self.name = uri.removeprefix("bucket://")
    def _store_in_thread(self, file):
        file.seek(0)
        Path(self.name).write_bytes(file.read())
"""
    project.write(site, SHOP.replace("1..9", "1..30") + bucket, "FEED_STORAGES = {'bucket': 'spiders.Bucket'}")
    run = project.scrapy(*RUN, "-O", "items.parquet", "-O", "bucket://items.xlsx").wait()
    assert run.code == 3, run.log
    assert "Its items are in" in run.log and "Its items go to bucket://items.xlsx.new" in run.log
    assert (project.root / "items.xlsx").read_bytes() == YESTERDAY
    assert numbers(project.root / "items.xlsx.new") == [1]
    assert (project.root / "items.parquet").read_bytes() == YESTERDAY
    assert numbers(project.root / "items.parquet.new") == [1]


def test_a_crawl_that_is_broken_when_it_reaches_its_limit_spares_yesterdays_file(serve, project):
    site = serve(lambda hit: "<b>1</b>" if hit.path == "/p/1" else "<i>redesigned</i>")
    (project.root / "items.parquet").write_bytes(YESTERDAY)
    project.write(site, SHOP.replace("1..9", "1..900"), "CLOSESPIDER_PAGECOUNT = 60")
    run = project.scrapy(*RUN, "-O", "items.parquet").wait()
    assert run.code == 3 and "Spider closed (closespider_pagecount)" in run.log, run.log
    assert (project.root / "items.parquet").read_bytes() == YESTERDAY
    assert numbers(project.root / "items.parquet.new") == [1]


def test_a_file_that_appears_during_the_run_is_not_overwritten(shop, project):
    run = held_at_the_last_page(shop, project, "-o", "items.parquet")
    (project.root / "items.parquet").write_bytes(YESTERDAY)
    shop.gate.set()
    assert run.wait().code == 1 and "items.parquet.new" in run.log, run.log
    assert (project.root / "items.parquet").read_bytes() == YESTERDAY
    assert numbers(project.root / "items.parquet.new") == ALL


def test_a_writer_that_fails_leaves_yesterdays_file_and_fails_the_run(shop, project):
    source = """
from scrapy_beans.feeds.parquet import ParquetExporter
class Failing(ParquetExporter):
    def finish_exporting(self):
        self.file.write(b"PAR1")
        raise OSError("No space left on device")
"""
    (project.root / "items.parquet").write_bytes(YESTERDAY)
    project.write(shop, SHOP + source, "FEED_EXPORTERS = {'parquet': 'spiders.Failing'}")
    run = project.scrapy(*RUN, "-O", "items.parquet").wait()
    assert run.code == 1 and "No space left" in run.log.splitlines()[-1], run.log
    assert [(project.root / name).read_bytes() for name in files(project)] == [YESTERDAY]
