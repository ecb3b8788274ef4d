"""Calling a client that blocks: a thread for its calls, and the pauses between tries while its server is down."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class CallThread(Thread):
    """Runs calls one at a time, in order. It starts with the first call.

    Unlike an executor's thread it is a daemon, so a call that hangs cannot keep a stopped crawl alive.
    `on_idle` runs on the thread whenever `idle_seconds` pass without a call, and must not raise.
    """

    def __init__(
        self, name: str, *, idle_seconds: float | None = None, on_idle: Callable[[], object] = lambda: None
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._idle_seconds, self._on_idle = idle_seconds, on_idle
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        """Queue the call. It is skipped if its future is cancelled before it begins."""
        if self.ident is None:
            self.start()
        future: Future[T] = Future()
        self._calls.put((call, future))
        return future

    def stop(self) -> None:
        """End the thread after the calls that are queued now. This does not wait for them."""
        self._calls.put(None)

    def run(self) -> None:
        for call, future in iter(self._next_call, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    def _next_call(self) -> tuple[Callable[[], Any], Future[Any]] | None:
        while True:
            try:
                return self._calls.get(timeout=self._idle_seconds)
            except Empty:
                self._on_idle()


def backoff(first: float, longest: float) -> Iterator[float]:
    """The seconds to pause after each failed try: `first`, then twice as long each time, up to `longest`."""
    pause = first
    while True:
        yield pause
        pause = min(2 * pause, longest)
