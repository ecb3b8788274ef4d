"""Feeds under a durable frontier, driven as the scheduler drives any `Output`."""

import asyncio
import csv
import io
import json
import os
import resource

import pytest
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.extension import ExtensionManager
from scrapy.http import Response
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_beans import BeansError, SettingsError
from scrapy_beans.feeds import EXPORTERS
from scrapy_beans.feeds.durability import DurableFeeds
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState

FRESH, RESUMED, LATE = Opening
PAGE = Response("http://127.0.0.1/", request=Request("http://127.0.0.1/"))
SPIDER = """
class S(scrapy.Spider):
    name, start_urls = "s", [SITE + "/odd", SITE + "/plain"]
    def parse(self, response):
        yield {"a": 1j if "odd" in response.url else 2}
"""
SETTINGS = "ADDONS = {'scrapy_beans.Addon': 0}\nJOBDIR = 'job'\n"


class Worker:
    """A crawler with no engine, and no extensions but those of the feeds. A kill is simply never closing it."""

    def __init__(self, feeds, opening=FRESH, exporters=EXPORTERS):
        settings = {
            "JOBDIR": "job",
            "FEEDS": {str(uri): {"format": str(uri).rpartition(".")[2], **each} for uri, each in feeds.items()},
            "FEED_EXPORTERS": exporters,
            "EXTENSIONS_BASE": {"scrapy.extensions.feedexport.FeedExporter": 0, DurableFeeds: 10},
        }
        self.crawler = crawler = Crawler(Spider, settings)
        crawler.stats, crawler.spider = MemoryStatsCollector(crawler), Spider("s")
        crawler.extensions = ExtensionManager.from_crawler(crawler)
        self.outputs = CrawlState.of(crawler).outputs
        for output in self.outputs:
            output.prepare(opening)
        crawler.signals.send_catch_log(signals.spider_opened, spider=crawler.spider)

    def scrape(self, *items, close=False):
        async def run():
            for item in items:
                send.send_catch_log(signals.item_scraped, item=item, response=PAGE, spider=spider)
            for output in self.outputs:
                await output.flush()
            if close:
                await send.send_catch_log_async(signals.spider_closed, spider=spider, reason="finished")

        send, spider = self.crawler.signals, self.crawler.spider
        asyncio.run(run())
        return self


@pytest.fixture(autouse=True)
def without_a_reactor(monkeypatch):
    for module in ("extensions.feedexport", "utils.signal"):
        monkeypatch.setattr(f"scrapy.{module}.is_asyncio_available", lambda: True)


def test_the_frontier_waits_for_feeds_only_if_there_are_any(tmp_path):
    assert (len(Worker({}).outputs), len(Worker({tmp_path / "a.jl": {}}).outputs)) == (0, 1)


def test_flush_syncs_only_files_with_new_items_closed_batches_too(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    worker = Worker({tmp_path / "%(batch_id)d.jl": {"batch_item_count": 2}}).scrape({"a": 1}, {"a": 2}, {"a": 3})
    files = [tmp_path / "1.jl", tmp_path / "2.jl"]
    assert [file.read_text() for file in files] == ['{"a": 1}\n{"a": 2}\n', '{"a": 3}\n']
    worker.scrape(close=True)
    assert synced == [path.stat().st_ino for path in (*files, tmp_path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("opening", [FRESH, RESUMED])
def test_a_csv_file_torn_at_any_byte_resumes_as_one_table(tmp_path, encoding, opening):
    rows = [["a", "b"], ['x"\r\ny', "é😀1"]]
    whole = 'a,b\r\n"x""\r\ny",é😀1\r\n'.encode(encoding)
    for size in range(len(whole) + 1):
        path = tmp_path / f"{size}.csv"
        feeds = {path: {"encoding": encoding}}
        path.write_bytes(whole[:size])
        header = len("a,b\r\n".encode(encoding))
        # The mark that a killed run leaves: the end of its last whole record.
        os.setxattr(path, "user.scrapy_beans.end", b"%d open" % (header if size >= header else 0))
        Worker(feeds, opening).scrape({"a": "3", "b": "4"}, close=True)
        found = list(csv.reader(io.StringIO(path.read_bytes().decode(encoding), newline="")))
        assert found in ([rows[0], ["3", "4"]], [*rows, ["3", "4"]]), size
    assert found == [*rows, ["3", "4"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_json_line_torn_at_any_byte_is_cut_and_a_whole_one_kept(tmp_path, encoding):
    path, first, last = tmp_path / "a.jl", '{"a": 1}\n'.encode(encoding), '{"a": "\u0a05\u0100"}'.encode(encoding)
    for size in range(len(last) + 1):
        path.write_bytes(first + last[:size])
        Worker({path: {"encoding": encoding}}, RESUMED)
        assert path.read_bytes() == first + (last + "\n".encode(encoding) if size == len(last) else b"")


@pytest.mark.parametrize("exporters", [EXPORTERS, {}])
@pytest.mark.parametrize("opening", [FRESH, RESUMED])
def test_a_row_that_we_did_not_tear_is_kept_and_the_header_is_not_repeated(tmp_path, opening, exporters):
    path = tmp_path / "a.csv"
    path.write_bytes(b"b,a\r\n1,2")
    Worker({path: {}}, opening, exporters).scrape({"a": 4, "b": 3}, close=True)
    assert path.read_bytes() == b"b,a\r\n1,2\r\n3,4\r\n"


def test_what_is_cut_from_a_file_of_another_program_is_kept_beside_it(tmp_path):
    (tmp_path / "a.csv").write_text('a,b\n1,"2\n3,4\n')
    Worker({tmp_path / "a.csv": {}})
    assert [(tmp_path / name).read_text() for name in ("a.csv", "a.csv.torn")] == ["a,b\n", '1,"2\n3,4\n']


def test_workers_share_a_file_also_when_one_dies_in_a_row(tmp_path):
    path = tmp_path / "a.csv"
    feeds = {path: {"overwrite": True, "encoding": "utf-8-sig"}}
    first, second = Worker(feeds), Worker(feeds, RESUMED)
    second.scrape({"a": 1, "b": 2})
    first.scrape({"b": 4, "a": 3})
    with path.open("ab") as file:
        file.write(b"5,6")
    second.scrape({"a": 7, "b": 8})
    assert path.read_bytes().decode() == "\ufeffa,b\r\n1,2\r\n3,4\r\n7,8\r\n"


@pytest.mark.parametrize("name", ["s-007.jl", "%(name)s-007.jl", "s-%(batch_id)03d.jl"])
def test_resuming_into_an_overwriting_feed_is_refused_before_any_file_is_touched(tmp_path, name):
    for file in ("s-007.jl", "torn.jl"):
        (tmp_path / file).write_text("{")
    options = {"overwrite": True, "batch_item_count": int("batch" in name)}
    with pytest.raises(SettingsError, match=r"s-007\.jl.* -o "):
        Worker({tmp_path / "torn.jl": {}, tmp_path / name: options}, RESUMED)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["{", "{"]


def test_a_fixed_remote_name_is_refused_without_showing_its_password():
    with pytest.raises(SettingsError, match=r"feed ftp://127\.0\.0\.1/a\.jl would"):
        Worker({"ftp://me:secret@127.0.0.1/a.jl": {}}, RESUMED)


def test_a_name_with_the_time_resumes_and_the_last_runs_file_is_mended(tmp_path):
    old = tmp_path / "2020-01-01T00-00-00+00-00.jl"
    old.write_text('{}\n{"a')
    Worker({tmp_path / "%(time)s.jl": {"overwrite": True}}, RESUMED)
    assert old.read_text() == "{}\n"


def test_a_fresh_crawl_overwrites_and_a_late_worker_touches_nothing(tmp_path):
    path = tmp_path / "a.jl"
    path.write_text("{}\n")
    Worker({path: {"overwrite": True}}).scrape({"a": 1}, close=True)
    Worker({path: {"overwrite": True}, tmp_path / "b.json": {}}, LATE).scrape(close=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"a": 1}\n']


def test_each_unsafe_feed_gets_one_warning(tmp_path, caplog):
    names = ["a.pickle", "a.marshal", "safe.csv", "safe.jl"]
    Worker({**{tmp_path / name: {} for name in names}, "ftp://127.0.0.1/r.jl": {}})
    warnings = [message for message in caplog.messages if "is not safe" in message]
    assert [name for message in warnings for name in (*names, "r.jl") if name in message] == [*names[:2], "r.jl"]


@pytest.mark.parametrize("name", ["a.json", "a.xml", "packed.jl"])
def test_a_file_that_a_kill_would_spoil_is_refused(tmp_path, name):
    (tmp_path / name).write_text("old")
    gzip = {"postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]} if "packed" in name else {}
    with pytest.raises(SettingsError, match=r"-o items\.jsonl"):
        Worker({tmp_path / name: {"overwrite": True, **gzip}})
    assert (tmp_path / name).read_text() == "old"


def test_after_a_failed_write_every_flush_raises_and_no_half_line_stays(tmp_path):
    # Large, so that the limit on this process's files does not reach pytest's own.
    path, first = tmp_path / "a.jl", {"a": "x" * 10**7}
    worker = Worker({path: {}}).scrape(first)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 3, limits[1]))
    try:
        with pytest.raises(BeansError, match=r"a\.jl.*File too large"):
            worker.scrape({"a": 2})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(BeansError, match=r"a\.jl.*File too large"):
        worker.scrape()
    assert path.stat().st_size == len(json.dumps(first) + "\n")


@pytest.mark.parametrize("name", ["file/a.jl", "%(missing)s.jl"])
def test_a_feed_that_cannot_be_opened_fails_the_flush(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(BeansError, match="the feed"):
        Worker({tmp_path / name: {}}).scrape({"a": 1})


def test_an_item_that_one_feed_cannot_hold_fails_its_page_and_reaches_the_others(serve, project):
    site = serve(lambda hit: "<p>")
    run = project.write(site, SPIDER, SETTINGS).crawl(("beans", "run", "s", "-o", "a.csv"))
    assert (run.code, run.items) == (1, [{"a": 2}])
    assert "a feed could not hold every item" in run.log.splitlines()[-1]
    assert sorted((project.root / "a.csv").read_text().split()) == ["1j", "2", "a"]
    failed = project.scrapy("beans", "failed", "s").wait().log
    assert (f"{site.url}/odd" in failed, "TypeError" in failed, f"{site.url}/plain" in failed) == (True, True, False)
