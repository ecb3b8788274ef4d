"""Getting one batch into one sink: retrying through outages, and narrowing a refusal down to its records."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.errors import BeansError, Rejected, SettingsError, describe
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.secrets import Passwords
from scrapy_beans.sinks.owners import Claim, source_of
from scrapy_beans.sinks.records import outline
from scrapy_beans.sinks.sink import Record, Sink
from scrapy_beans.sinks.specs import Spec

logger = logging.getLogger(__name__)

LONGEST_REASON = 500


class Outage(BeansError):
    """The first `settled` records of the batch were committed or refused before it began."""

    def __init__(self, reason: str, settled: int, *, is_final: bool = False) -> None:
        super().__init__(reason)
        self.settled = settled
        self.is_final = is_final
        """Whether the sink says that waiting would not help."""


class Unsuitable(SettingsError):
    """The sink itself says that it cannot take these beans, so waiting would not help."""


class SinkAdapter:
    """Every method blocks. A client's own exception is never chained, since it may quote the password."""

    def __init__(
        self, spec: Spec, spider: str, source_of: Callable[[type[Bean]], str] = lambda bean: bean.__module__
    ) -> None:
        self._spec, self._spider, self._source_of = spec, spider, source_of
        self._sink: Sink | None = None

    def open(self, places: Mapping[str, type[Bean]]) -> None:
        spec = self._spec
        try:
            if self._sink is None:
                spider = {"spider": self._spider} if "spider" in spec.sink.options else {}
                self._sink = spec.sink(spec.url, spider | spec.options)
            claims = {
                name: Claim(bean.__name__, self._source_of(bean), bean.__name__ in spec.names)
                for name, bean in places.items()
            }
            # A bean that a live edit moves to another file is still the same bean.
            self._sink._claims = {**claims, **self._sink._claims}
            self._sink.open(places)
        except Exception as error:
            kind = Unsuitable if isinstance(error, SettingsError) else SettingsError
            raise kind(f"Cannot open the sink {spec.label}: {self._describe(error)}") from None

    def write(self, batch: Sequence[Record], refused: dict[int, str]) -> None:
        """Put the reason for each refusal in `refused`, by index. They stand even if an `Outage` follows."""
        assert self._sink is not None
        spans = [(0, len(batch))]
        while spans:
            start, end = spans.pop()
            try:
                reasons = self._sink.write(batch[start:end]) or {}
                refused.update({range(start, end)[index]: self._tidy(str(why)) for index, why in reasons.items()})
            except Rejected as error:
                if end - start == 1:
                    refused[start] = self._describe(error)
                else:
                    middle = (start + end) // 2
                    spans += [(middle, end), (start, middle)]
            except Exception as error:
                raise Outage(self._describe(error), start, is_final=isinstance(error, SettingsError)) from None

    def close(self) -> None:
        sink, self._sink = self._sink, None
        try:
            if sink is not None:
                sink.close()
        except Exception as error:
            logger.warning("Cannot close the sink %s: %s", self._spec.label, self._describe(error))

    def _describe(self, error: Exception) -> str:
        is_plain = isinstance(error, BeansError) and str(error)
        return self._tidy(str(error) if is_plain else describe(error, self._spec.passwords.hide))

    def _tidy(self, reason: str) -> str:
        return " ".join(self._spec.passwords.hide(reason).split())[:LONGEST_REASON]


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


FIRST_PAUSE, LONGEST_PAUSE = 0.1, 15
TICK_SECONDS = 0.1
# How long a crawl that is stopping waits for one call.
GRACE_SECONDS, GRACE_SECONDS_IN_OUTAGE = 10, 2


class RetryingWriter:
    def __init__(self, crawler: Crawler, spec: Spec) -> None:
        assert crawler.spider is not None
        self._crawler, self._spec = crawler, spec
        self._outlet = SinkAdapter(spec, crawler.spider.name, partial(source_of, spider=crawler.spider))
        self._worker = Worker(spec.passwords)
        self._places: dict[str, type[Bean]] = {}
        self._down_since: float | None = None

    def open(self, places: Mapping[str, type[Bean]]) -> None:
        """Blocks."""
        self._worker.submit(partial(self._open, places)).result()

    def admit(self, places: Mapping[str, type[Bean]]) -> None:
        """Make room for changed beans before the crawl takes them, or raise a `BeansError`. Blocks."""
        known = self._places
        if all(name in known and outline(known[name]) == outline(bean) for name, bean in places.items()):
            return
        future = self._worker.submit(partial(self._open, {**known, **places}))
        try:
            future.result(GRACE_SECONDS)
        except TimeoutError:
            future.cancel()
            raise BeansError(f"The sink {self._spec.label} does not answer. Try again when it is back.") from None

    async def carry(self, batch: Sequence[Record], refused: dict[int, str]) -> None:
        """Fill `refused` as `SinkAdapter.write` does. Raise `Outage` on giving up."""
        settled, pause = 0, FIRST_PAUSE
        while True:
            found: dict[int, str] = {}
            was_last_try = self._is_stopping and self._down_since is not None
            try:
                await self._call(partial(self._write, batch[settled:], found))
            except Outage as outage:
                refused |= {settled + index: why for index, why in found.copy().items() if index < outage.settled}
                settled += outage.settled
                if outage.is_final:
                    raise Outage(str(outage), settled) from None
                left = self._note_outage(outage) + self._spec.outage_limit - time.monotonic()
                if was_last_try or left <= 0:
                    raise Outage(str(outage), settled) from None
                await self._rest(min(pause, left))
                pause = min(2 * pause, LONGEST_PAUSE)
            else:
                refused |= {settled + index: why for index, why in found.items()}
                self._note_recovery()
                return

    def close_now(self) -> None:
        """Blocks."""
        self._worker.submit(self._outlet.close).result()
        self._worker.stop()

    async def close(self) -> None:
        with suppress(Outage):
            await self._call(self._outlet.close)
        self._worker.stop()

    @property
    def _is_stopping(self) -> bool:
        return EngineAdapter(self._crawler).closing

    def _open(self, places: Mapping[str, type[Bean]]) -> None:
        self._outlet.open(places)
        self._places = dict(places)

    def _write(self, batch: Sequence[Record], refused: dict[int, str]) -> None:
        places = self._places | {record.name: record.bean for record in batch}
        if places != self._places:
            try:
                self._open(places)
            except BeansError as error:
                raise Outage(str(error), settled=0, is_final=isinstance(error, Unsuitable)) from None
        self._outlet.write(batch, refused)

    async def _call(self, call: Callable[[], None]) -> None:
        future = asyncio.wrap_future(self._worker.submit(call))
        grace: float = GRACE_SECONDS if self._down_since is None else GRACE_SECONDS_IN_OUTAGE
        while not (await asyncio.wait([future], timeout=TICK_SECONDS))[0]:
            grace -= TICK_SECONDS * self._is_stopping
            if grace <= 0:
                future.cancel()
                raise Outage("It does not answer.", settled=0)
        future.result()

    async def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0 and not self._is_stopping:
            await asyncio.sleep(min(left, TICK_SECONDS))

    def _note_outage(self, outage: Outage) -> float:
        """When it began."""
        if self._down_since is None:
            self._down_since = time.monotonic()
            self._crawler.stats.inc_value("beans/sinks/outages")
            logger.warning("The sink %s cannot be written, so its items wait: %s", self._spec.label, outage)
        return self._down_since

    def _note_recovery(self) -> None:
        if self._down_since is not None:
            logger.info("The sink %s is back after %.0f s.", self._spec.label, time.monotonic() - self._down_since)
            self._down_since = None
