"""The thread on which one sink runs."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

from scrapy_beans.secrets import Passwords


class Worker(logging.Filter):
    """A daemon, unlike an executor's thread, so that a call that hangs cannot keep a stopped crawl alive."""

    def __init__(self, passwords: Passwords) -> None:
        super().__init__()
        self._passwords = passwords
        self._calls: SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="beans-sink", daemon=True)
        self._thread.start()

    def submit(self, call: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._calls.put((call, future))
        return future

    def stop(self) -> None:
        self._calls.put(None)

    def filter(self, record: logging.LogRecord) -> bool:
        """Clients log their URLs."""
        if record.thread == self._thread.ident:
            record.msg, record.args = self._passwords.hide(record.getMessage()), None
            if record.exc_info:
                record.exc_text = self._passwords.hide(logging.Formatter().formatException(record.exc_info))
        return True

    def _run(self) -> None:
        for call, future in iter(self._calls.get, None):
            if not future.set_running_or_notify_cancel():
                continue
            # Each time, since Scrapy replaces its handler as a crawl starts.
            for handler in logging.root.handlers:
                handler.addFilter(self)
            try:
                call()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(None)
        for handler in logging.root.handlers:
            handler.removeFilter(self)
