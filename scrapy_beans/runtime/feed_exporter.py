"""All that we use of the internals of Scrapy's feeds, which have no hook between an item and its file.

`tests/runtime/test_feed_exporter.py` is its contract.
"""

import operator
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Protocol

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.exporters import CsvItemExporter, JsonItemExporter, XmlItemExporter
from scrapy.extensions import feedexport
from scrapy.extensions.feedexport import FeedExporter, FileFeedStorage
from scrapy.utils.misc import load_object

# Older releases of Scrapy use the % operator as it is.
fill_uri: Callable[[str, dict[str, Any]], str] = getattr(feedexport, "apply_uri_params", operator.mod)


class BatchWriter(Protocol):
    """Stands between one batch of a feed and its storage."""

    def open(self, storage: Any, stock_open: Callable[[], IO[bytes]]) -> IO[bytes]: ...

    def export(self, exporter: Any, stock_export: Callable[[Any], None], item: Any) -> bool:
        """Returns whether the item was written."""

    def finish(self, slot: Any) -> None:
        """Called before the batch is ended. The slot's `uri` and `storage` may still be changed."""

    def fail(self, error: Exception) -> None:
        """Called if the batch cannot be begun or ended. Scrapy then gets the error too."""


def without_login(uri: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", uri)


def _exporters(crawler: Crawler) -> list[FeedExporter]:
    extensions = getattr(getattr(crawler, "extensions", None), "middlewares", ())
    return [extension for extension in extensions if isinstance(extension, FeedExporter)]


def item_classes(crawler: Crawler, file: object) -> tuple[type, ...]:
    """Scrapy tells an exporter nothing of its feed, so this finds the feed by its file."""
    slots = [slot for exporter in _exporters(crawler) for slot in exporter.slots]
    return next((tuple(getattr(slot.filter, "item_classes", ())) for slot in slots if slot.file is file), ())


def has_failed_batch(stats: Mapping[str, Any]) -> bool:
    """Whether a feed could not be closed or uploaded. Scrapy tells of that only in its log and its own stats."""
    return any(name.startswith("feedexport/failed_count/") for name in stats)


def stored_batches(stats: Mapping[str, Any]) -> int:
    return sum(count for name, count in stats.items() if name.startswith("feedexport/success_count/"))


def write_json_element(exporter: JsonItemExporter, data: bytes) -> None:
    """Add encoded JSON to the exporter's array."""
    exporter._add_comma_after_first()
    exporter.file.write(data)


def warn_of_dropped_fields(exporter: CsvItemExporter) -> None:
    """Have Scrapy warn of a field that has no column, as it does when it has chosen the columns itself."""
    exporter._autodetected_fields = True


class FeedAdapter:
    """One entry of `FEEDS`."""

    @classmethod
    def all(cls, crawler: Crawler) -> list["FeedAdapter"]:
        return [cls(exporter, template) for exporter in _exporters(crawler) for template in exporter.feeds]

    @classmethod
    def planned(cls, crawler: Crawler, kind: type) -> list["FeedAdapter"]:
        """The feeds whose exporter is a `kind`, for an extension that is being built and cannot see Scrapy's yet."""
        settings = crawler.settings
        formats = {feed.get("format") or Path(uri).suffix[1:] for uri, feed in settings.getdict("FEEDS").items()}
        exporters = map(settings.getwithbase("FEED_EXPORTERS").get, {*formats, settings["FEED_FORMAT"]})
        classes = [load_object(exporter) for exporter in exporters if exporter]
        # A second `FeedExporter` repeats the first one's warnings, so it is built only if there is such a feed.
        if not any(isinstance(each, type) and issubclass(each, kind) for each in classes):
            return []
        try:
            owner = FeedExporter(crawler)
        except NotConfigured:
            return []
        feeds = [cls(owner, template) for template in owner.feeds]
        return [feed for feed in feeds if issubclass(feed.exporter_class, kind)]

    def __init__(self, owner: FeedExporter, template: str) -> None:
        self._owner = owner
        self.template = template
        self.name = without_login(template)
        """The template without its password."""
        self.options: dict[str, Any] = owner.feeds[template]
        self.exporter_class: type = owner.exporters[self.options["format"]]
        self.is_document = issubclass(self.exporter_class, JsonItemExporter | XmlItemExporter)
        """Whether the file has an end, after which nothing can be added."""

    def storage(self, uri: str) -> Any:
        return self._owner._get_storage(uri, self.options)

    def uri_params(self) -> dict[str, Any]:
        spider: Any = self._owner.crawler.spider or self._owner.crawler.spidercls
        return self._owner._get_uri_params(spider, self.options["uri_params"])

    def is_open(self) -> bool:
        return any(slot.uri_template == self.template for slot in self._owner.slots)

    def turn_off(self) -> None:
        """Call it before `spider_opened`."""
        del self._owner.feeds[self.template]

    def keep_if_empty(self) -> None:
        """If this run gave the feed no item, do not store it over that of an earlier run."""
        for slot in self._owner.slots:
            is_new = isinstance(slot.storage, FileFeedStorage) and not os.path.isfile(slot.storage.path)
            if slot.uri_template == self.template and slot.file is None and not is_new:
                slot.store_empty = False

    def write_through(self, new_writer: Callable[[], BatchWriter]) -> None:
        """Give each batch of the feed, from the open one on, a new writer."""
        owner: Any = self._owner
        start_new_batch = owner._start_new_batch

        def start_batch(*args: Any, **kwargs: Any) -> Any:
            slot = start_new_batch(*args, **kwargs)
            if slot.uri_template == self.template:
                _route_through(slot, new_writer())
            return slot

        owner._start_new_batch = start_batch
        for slot in owner.slots:
            if slot.uri_template == self.template:
                _route_through(slot, new_writer())


def _route_through(slot: Any, writer: BatchWriter) -> None:
    stock_open, stock_start, stock_finish = slot.storage.open, slot.start_exporting, slot.finish_exporting

    def start() -> None:
        try:
            stock_start()
        except Exception as error:
            writer.fail(error)
            raise
        stock_export = slot.exporter.export_item

        # Raising would keep the item from the other feeds, and leave Scrapy writing to a batch that it has closed.
        def export(item: Any) -> None:
            if not writer.export(slot.exporter, stock_export, item):
                slot.itemcount -= 1

        slot.exporter.export_item = export
        slot.start_exporting = stock_start

    def finish() -> None:
        try:
            writer.finish(slot)
            stock_finish()
        except Exception as error:
            writer.fail(error)
            raise

    slot.storage.open = lambda spider: writer.open(slot.storage, lambda: stock_open(spider))
    slot.start_exporting, slot.finish_exporting = start, finish
