"""A second crawler in the process of a running crawl, which leaves that crawl's log and its counts of records alone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from scrapy.crawler import Crawler
from scrapy.utils.log import LogCounterHandler

_is_guest = ContextVar("is_guest", default=False)


class GuestCrawler(Crawler):
    def _update_root_log_handler(self) -> None:
        """Scrapy would replace the running crawl's handler, and might empty its `LOG_FILE`."""


@contextmanager
def logging_as_guest() -> Iterator[None]:
    """Of what is logged here and in the tasks that begin here, nothing is counted, and only warnings up are shown."""
    for handler in logging.root.handlers:
        handler.addFilter(_is_counted if isinstance(handler, LogCounterHandler) else _is_shown)
    token = _is_guest.set(True)
    try:
        yield
    finally:
        _is_guest.reset(token)


def _is_counted(record: logging.LogRecord) -> bool:
    crawler = getattr(getattr(record, "spider", None), "crawler", None)
    return not (_is_guest.get() or isinstance(crawler, GuestCrawler))


def _is_shown(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or _is_counted(record)
