"""The file that `BEANS_CHANGES` names, and its lines."""

import datetime as dt
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler

from scrapy_beans.beans import options_of
from scrapy_beans.changes.known import KnownItem, text_of
from scrapy_beans.changes.record import Change
from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.feeds.record_file import RecordFile, RecordLayout
from scrapy_beans.sinks.sink import Record


def line_of(change: Change, known: KnownItem, time: int, before: dict[str, Any] | None = None) -> str:
    rest = f', "before": {text_of(before)}' if before else ""
    return _line(change, time, known.bean, known.key, known.data, text_of(known.data) + rest)


def line_of_new(record: Record, data: str, time: int) -> str:
    """`data` is the text of the record's data."""
    return _line("new", time, record.bean.__name__, options_of(record.bean).key, record.data, data)


def _line(change: Change, time: int, bean: str, key_names: Iterable[str], data: dict[str, Any], rest: str) -> str:
    key = ", ".join([f'"{name}": {text_of(data[name])}' for name in key_names])
    return (
        f'{{"time": "{_iso_time(time)}", "change": "{change}", "bean": {text_of(bean)}, '
        f'"key": {{{key}}}, "item": {rest}}}'
    )


@lru_cache(maxsize=1)
def _iso_time(time: int) -> str:
    return dt.datetime.fromtimestamp(time, dt.UTC).isoformat()


class ChangeLog:
    """It is opened for each batch, so that a reader may move it away while an endless crawl runs."""

    def __init__(self, crawler: Crawler) -> None:
        """Raises `SettingsError` unless the file can be appended to."""
        assert crawler.spider is not None
        setting = crawler.settings["BEANS_CHANGES"]
        name = os.fspath(setting) if isinstance(setting, str | os.PathLike) else ""
        if "://" in name or name.lower() in ("", "true", "false", "1", "0", "-"):
            raise SettingsError('BEANS_CHANGES must be the path of a local file, such as "changes.jsonl".')
        began = _iso_time(int(dt.datetime.now().timestamp())).replace(":", "-")
        name = name.replace("%(name)s", crawler.spider.name).replace("%(time)s", began)
        self._path = Path(name).expanduser().resolve()
        if any(
            Path(str(uri).removeprefix("file://")).resolve() == self._path for uri in crawler.settings.getdict("FEEDS")
        ):
            raise SettingsError(f"BEANS_CHANGES: {self._path} is also a feed. Give the changes a file of their own.")
        try:
            with self._open() as file:
                file.repair()
        except OSError as error:
            raise SettingsError(f"BEANS_CHANGES: {self._path} cannot be written ({error.strerror}).") from error

    def append(self, lines: list[str], *, are_left_over: bool) -> None:
        """Lines that are left over from a killed run may be at the end of the file already."""
        data = [f"{line}\n".encode() for line in lines]
        try:
            with self._open() as file:
                with file.record():
                    if are_left_over:
                        written = self._last_lines(sum(map(len, data)))
                        data = [line for line in data if line not in written]
                    file.write(b"".join(data))
                os.fsync(file.fileno())
        except OSError as error:
            raise BeansError(f"BEANS_CHANGES: {self._path} cannot be written ({error.strerror}).") from error

    def _open(self) -> RecordFile:
        return RecordFile(str(self._path), RecordLayout("utf-8"), resumed=False)

    def _last_lines(self, size: int) -> set[bytes]:
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return set(file)
