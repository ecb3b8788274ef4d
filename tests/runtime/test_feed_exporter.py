"""The contract of the parts of Scrapy's feeds that have no stable API."""

import io
import json

import scrapy
from scrapy.exporters import CsvItemExporter, JsonItemExporter

from scrapy_beans.runtime.feed_exporter import warn_of_dropped_fields, write_json_element

SPIDER = """
from scrapy_beans.runtime.feed_exporter import *

class OddOnly:
    def __init__(self, crawler):
        self.crawler = crawler
    def open(self, storage, stock_open):
        self.file = stock_open()
        return self.file
    def export(self, exporter, stock_export, item):
        self.crawler.spider.seen["classes"] = [each.__name__ for each in item_classes(self.crawler, self.file)]
        if item["n"] % 2:
            stock_export(item)
        return bool(item["n"] % 2)
    def finish(self, slot):
        assert slot.uri and slot.storage
    def fail(self, error):
        self.crawler.spider.seen["error"] = type(error).__name__

class S(scrapy.Spider):
    name, seen = "s", {}
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.opening, scrapy.signals.spider_opened)
        crawler.signals.connect(spider.stored, scrapy.signals.feed_exporter_closed)
        return spider
    def opening(self):
        self.feed, off, self.empty = FeedAdapter.all(self.crawler)
        off.turn_off()
        self.seen["open"] = [self.feed.is_open()]
    async def start(self):
        feed = self.feed
        self.seen["open"].append(feed.is_open())
        self.seen["path"] = os.path.basename(feed.storage(fill_uri(feed.template, feed.uri_params())).path)
        feed.write_through(lambda: OddOnly(self.crawler))
        self.empty.keep_if_empty()
        for n in range(6):
            yield {"n": n}
    def stored(self):
        stats = self.crawler.stats.get_stats()
        self.seen["batches"] = [stored_batches(stats), has_failed_batch(stats)]
        with open("seen.json", "w") as file:
            json.dump(self.seen, file)
"""
FEEDS = """
FEEDS = {
    "%(name)s-%(batch_id)d.jl": {"format": "jl", "batch_item_count": 2, "item_classes": [dict]},
    "off.jl": {"format": "jl"},
    "old.jl": {"format": "jl", "overwrite": True, "item_classes": ["scrapy.Item"]},
}
"""


def crawl(serve, project, settings=""):
    (project.root / "old.jl").write_text("{}\n")
    project.write(serve(lambda hit: ""), SPIDER, FEEDS + settings).scrapy("crawl", "s").wait()
    return json.loads((project.root / "seen.json").read_text())


def test_a_writer_stands_between_each_batch_and_its_file(serve, project):
    seen = crawl(serve, project)
    assert seen == {"open": [False, True], "path": "s-1.jl", "classes": ["dict"], "batches": [2, False]}
    files = {file.name: file.read_text() for file in project.root.glob("*.jl")}
    assert files == {"s-1.jl": '{"n": 1}\n{"n": 3}\n', "s-2.jl": '{"n": 5}\n', "old.jl": "{}\n"}


def test_a_writer_hears_of_a_batch_that_cannot_be_opened(serve, project):
    (project.root / "s-1.jl").mkdir()
    assert crawl(serve, project)["error"] == "IsADirectoryError"


def test_a_batch_that_cannot_be_stored_shows_in_the_stats(serve, project):
    storage = """
from scrapy.extensions.feedexport import FileFeedStorage
class Failing(FileFeedStorage):
    def store(self, file):
        raise OSError
FEED_STORAGES = {"file": Failing, "": Failing}
"""
    assert crawl(serve, project, storage)["batches"] == [0, True]


def test_encoded_json_joins_the_exporters_array():
    exporter = JsonItemExporter(file := io.BytesIO())
    exporter.start_exporting()
    write_json_element(exporter, b"1")
    exporter.export_item({"a": 2})
    write_json_element(exporter, b"3")
    exporter.finish_exporting()
    assert json.loads(file.getvalue()) == [1, {"a": 2}, 3]


def test_scrapy_warns_of_a_field_without_a_column_when_asked(caplog):
    exporter = CsvItemExporter(io.BytesIO(), fields_to_export=["a"])
    exporter.export_item({"a": 1, "b": 2})
    assert caplog.records == []
    # Scrapy 2.16 has no such warning.
    has_warning = scrapy.version_info >= (2, 19) or hasattr(exporter, "_autodetected_fields")
    warn_of_dropped_fields(exporter)
    exporter.export_item({"a": 1, "b": 2})
    assert ("['b']" in caplog.text) is has_warning
