"""Where a feed goes, and what a stop or a resumed crawl would do to it."""

import csv
import glob
import io
import os
import re
from typing import Any

from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import BlockingFeedStorage, FileFeedStorage, FTPFeedStorage, StdoutFeedStorage

from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds.record_file import RecordLayout
from scrapy_beans.runtime.feed_exporter import FeedAdapter, fill_uri

_TIME = re.compile(r"%\((?:batch_)?time\)s")
_BATCH = re.compile(r"%\(batch_id\)[-+ #0-9.]*[a-zA-Z]")
_ANY_TIME, _ANY_BATCH = "__any_time__", "__any_batch__"
_PATTERNS = {_ANY_TIME: r"\d{4}-\d\d-\d\dT[-+.\d]+", _ANY_BATCH: r" *[0-9a-fA-F]+ *"}
_DIALECT = ("delimiter", "doublequote", "escapechar", "lineterminator", "quotechar", "quoting", "skipinitialspace")


class Destination:
    def __init__(self, feed: FeedAdapter) -> None:
        self.feed = feed
        self.name = feed.name
        self._storage = feed.storage(feed.template)
        self._local = isinstance(self._storage, FileFeedStorage)
        self._format = _layout(feed)
        self.risk = self._risk()
        self.layout = None if self.risk else self._format
        """Set for a feed that is safe."""
        is_direct = isinstance(self._storage, FileFeedStorage | StdoutFeedStorage) or not self._opens_its_own_way
        self.streams = is_direct and not self._processed
        is_plain = self._format is not None or feed.is_document
        self.holds_items = not (is_plain and self.streams) or (self._local and self._opens_its_own_way)
        """Whether its exporter or storage may keep items back until the batch ends."""

    @property
    def overwrites(self) -> bool:
        if isinstance(self._storage, FTPFeedStorage):
            return self._storage.overwrite
        if isinstance(self._storage, StdoutFeedStorage):
            return False
        return isinstance(self._storage, BlockingFeedStorage) or bool(self.feed.options.get("overwrite"))

    def files(self, *, of_any_time: bool = False) -> list[str] | None:
        """The local files with content that this run may open. None if the spider has yet to set a part of the name."""
        template = self.feed.template
        if self.feed.options["batch_item_count"]:
            template = _BATCH.sub(_ANY_BATCH, template)
        if of_any_time:
            template = _TIME.sub(_ANY_TIME, template)
        uri = self._fill(template)
        if uri is None:
            return None
        path = self.feed.storage(uri).path
        wildcards, pattern = glob.escape(path), re.escape(os.path.normpath(path))
        for token, expression in _PATTERNS.items():
            wildcards, pattern = wildcards.replace(token, "*"), pattern.replace(token, expression)
        found = [name for name in sorted(glob.glob(wildcards)) if re.fullmatch(pattern, os.path.normpath(name))]
        return [name for name in found if os.path.isfile(name) and os.path.getsize(name)]

    def first_path(self) -> str | None:
        """The local file that this run opens first, if its name is known yet."""
        uri = self._fill(self.feed.template) if self._local else None
        return None if uri is None else str(self.feed.storage(uri).path)

    def appended_to(self) -> str | None:
        """The file with content that this run would add to. A remote one is not looked at, and may have some."""
        if self._local:
            return None if self.overwrites else next(iter(self.files() or ()), None)
        appends = isinstance(self._storage, FTPFeedStorage) and not self.overwrites
        return "the remote file" if appends and not self.has_a_new_name_each_run() else None

    def refuse_overwriting(self) -> None:
        if not self.overwrites:
            return
        files = self.files() if self._local else None
        if files == [] or (files is None and self.has_a_new_name_each_run()):
            return
        raise SettingsError(
            f"This crawl has already begun, and the feed {self.name} would overwrite the items in "
            f'{files[0] if files else "it"}. Append to a local file with -o in place of -O ("overwrite": False in '
            "FEEDS), or put %(time)s in the feed's name."
        )

    def refuse_unsafe_file(self) -> None:
        """Refuse a local file that a kill would leave unreadable, or without items whose pages count as done."""
        if self._local and not is_special(self._storage.path) and (self.feed.is_document or self._processed):
            raise SettingsError(
                f"The feed {self.name} is not safe in a crawl that can resume: {self.risk}. Use a plain JSON Lines or "
                "CSV file, as in -o items.jsonl, and convert it afterwards."
            )

    def has_a_new_name_each_run(self) -> bool:
        template = self.feed.template
        return bool(_TIME.search(template)) or self._fill(template) != self._fill(template)

    def _fill(self, template: str) -> str | None:
        try:
            return fill_uri(template, self.feed.uri_params())
        except (KeyError, AttributeError):
            return None

    @property
    def _processed(self) -> bool:
        return "postprocessing" in self.feed.options

    @property
    def _opens_its_own_way(self) -> bool:
        return type(self._storage).open is not FileFeedStorage.open

    def _risk(self) -> str | None:
        if isinstance(self._storage, StdoutFeedStorage) or (self._local and is_special(self._storage.path)):
            return "it is a stream, so items that its reader has not saved are lost with it"
        if self._opens_its_own_way:
            return "its storage may keep the items only at the end of a batch or run, so a kill loses them for good"
        if self._processed:
            return "post-processing holds items back, so a kill loses them for good and can leave the file unreadable"
        if self._format is None:
            return (
                f"a kill can leave a file in the {self.feed.options['format']} format unreadable, and a resumed crawl "
                "cannot continue it"
            )
        return None


def is_special(path: str) -> bool:
    return path.startswith(("/dev/std", "/dev/fd/")) or (
        os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    )


def _layout(feed: FeedAdapter) -> RecordLayout | None:
    name, encoding = feed.options["format"], feed.options["encoding"] or "utf-8"
    options: dict[str, Any] = feed.options["item_export_kwargs"]
    if issubclass(feed.exporter_class, CsvItemExporter):
        # A subclass may choose its own dialect or encoding.
        try:
            sample = feed.exporter_class(io.BytesIO(), encoding=feed.options["encoding"], **options)
            return _csv_layout(sample.stream.encoding, sample.csv_writer.dialect, sample.include_headers_line)
        except (TypeError, AttributeError):
            name = "csv"
    if name == "csv":
        chosen = {key: options[key] for key in ("dialect", *_DIALECT) if key in options}
        dialect = csv.writer(io.StringIO(), **chosen).dialect
        return _csv_layout(encoding, dialect, options.get("include_headers_line", True))
    if issubclass(feed.exporter_class, JsonLinesItemExporter) or name in ("jsonlines", "jsonl", "jl"):
        return RecordLayout(encoding)
    return None


def _csv_layout(encoding: str, dialect: Any, header: bool) -> RecordLayout | None:
    if dialect.lineterminator not in ("\r\n", "\n", "\r"):
        return None
    # With QUOTE_NONNUMERIC, a reader would take every bare cell for a number.
    quoting: Any = csv.QUOTE_NONE if dialect.quoting == csv.QUOTE_NONE else csv.QUOTE_MINIMAL
    return RecordLayout(encoding, csv.reader([], dialect, quoting=quoting).dialect, header)
