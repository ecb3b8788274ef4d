"""Getting one batch into one sink: retrying through outages, and narrowing a refusal down to its records."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from scrapy.crawler import Crawler
from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_beans.beans import Bean
from scrapy_beans.errors import BeansError, Rejected, SettingsError, describe
from scrapy_beans.runtime.blocking import CallThread, backoff
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.secrets import Passwords
from scrapy_beans.sinks.merging import is_merged
from scrapy_beans.sinks.records import outline
from scrapy_beans.sinks.sink import Claim, Record, Sink
from scrapy_beans.sinks.specs import Spec

logger = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_REASON = 500
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 15
TICK_SECONDS = 0.1
# How long a crawl that is stopping waits for one call.
GRACE_SECONDS, GRACE_SECONDS_IN_OUTAGE = 10, 2


class Outage(BeansError):
    """The first `settled` records of the batch were committed or refused before it began."""

    def __init__(self, reason: str, settled: int, *, is_final: bool = False) -> None:
        super().__init__(reason)
        self.settled = settled
        self.is_final = is_final
        """Whether the sink says that waiting would not help."""


class UnsuitableSink(SettingsError):
    """The sink itself says that it cannot take these beans, so waiting would not help."""


class SinkAdapter:
    """Builds and calls a `Sink`, and turns its exceptions into ours. Every method blocks.

    A client's own exception is never chained, since it may quote the password.
    """

    def __init__(
        self, spec: Spec, spider: str, source_of: Callable[[type[Bean]], str] = lambda bean: bean.__module__
    ) -> None:
        self._spec, self._spider, self._source_of = spec, spider, source_of
        self._sink: Sink | None = None

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        spec = self._spec
        try:
            if self._sink is None:
                spider = {"spider": self._spider} if "spider" in spec.sink.options else {}
                self._sink = spec.sink(spec.url, spider | spec.options)
            claims = {
                name: Claim(bean.__name__, self._source_of(bean), bean.__name__ in spec.names)
                for name, bean in beans.items()
            }
            # A bean that a live edit moves to another file is still the same bean.
            self._sink._claims = {**claims, **self._sink._claims}
            self._sink.open(beans)
        except Exception as error:
            kind = UnsuitableSink if isinstance(error, SettingsError) else SettingsError
            raise kind(f"Cannot open the sink {spec.label}: {self._describe(error)}") from None

    def write(self, batch: Sequence[Record], refused: dict[int, str], *, is_gone: bool = False) -> None:
        """Put the reason for each refusal in `refused`, by index. They stand even if an `Outage` follows.

        With `is_gone`, the records are deleted.
        """
        assert self._sink is not None
        commit = self._sink.delete if is_gone else self._sink.write
        spans = [(0, len(batch))]
        while spans:
            start, end = spans.pop()
            try:
                reasons = commit(batch[start:end]) or {}
                refused.update({range(start, end)[index]: self._clean(str(why)) for index, why in reasons.items()})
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
        return self._clean(str(error) if is_plain else describe(error, self._spec.passwords.hide))

    def _clean(self, reason: str) -> str:
        return " ".join(self._spec.passwords.hide(reason).split())[:LONGEST_REASON]


class SinkThread(CallThread):
    """Runs a sink's calls, and hides its passwords in what they log, since clients log their URLs."""

    def __init__(self, passwords: Passwords) -> None:
        super().__init__("beans-sink")
        self._passwords = passwords

    def submit(self, call: Callable[[], T]) -> Future[T]:
        return super().submit(partial(self._run_filtered, call))

    def run(self) -> None:
        super().run()
        for handler in logging.root.handlers:
            handler.removeFilter(self._hide_passwords)

    def _run_filtered(self, call: Callable[[], T]) -> T:
        # Before each call, since Scrapy replaces its handler as a crawl starts.
        for handler in logging.root.handlers:
            handler.addFilter(self._hide_passwords)
        return call()

    def _hide_passwords(self, record: logging.LogRecord) -> bool:
        if record.thread == self.ident:
            record.msg, record.args = self._passwords.hide(record.getMessage()), None
            if record.exc_info:
                record.exc_text = self._passwords.hide(logging.Formatter().formatException(record.exc_info))
        return True


class RetryingWriter:
    """Calls a sink from the event loop, and waits out its outages."""

    def __init__(self, crawler: Crawler, spec: Spec) -> None:
        assert crawler.spider is not None
        self._crawler, self._spec = crawler, spec
        self._adapter = SinkAdapter(spec, crawler.spider.name, partial(source_of, spider=crawler.spider))
        self._thread = SinkThread(spec.passwords)
        self._opened_for: dict[str, type[Bean]] = {}
        self._down_since: float | None = None

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        """Blocks."""
        self._thread.submit(partial(self._open, beans)).result()

    def accept_beans(self, beans: Mapping[str, type[Bean]]) -> None:
        """Open the sink for changed beans before the crawl uses them, or raise a `BeansError`. Blocks."""
        known = self._opened_for
        if all(name in known and outline(known[name]) == outline(bean) for name, bean in beans.items()):
            return
        future = self._thread.submit(partial(self._open, {**known, **beans}))
        try:
            future.result(GRACE_SECONDS)
        except TimeoutError:
            future.cancel()
            raise BeansError(f"The sink {self._spec.label} does not answer. Try again when it is back.") from None

    async def write(self, batch: Sequence[Record], refused: dict[int, str], *, is_gone: bool) -> None:
        """Fill `refused` as `SinkAdapter.write` does. Raise `Outage` on giving up."""
        settled = 0
        for pause in backoff(FIRST_PAUSE, LONGEST_PAUSE):
            found: dict[int, str] = {}
            was_last_try = self._is_stopping and self._down_since is not None
            try:
                await self._call(partial(self._write, batch[settled:], found, is_gone=is_gone))
            except Outage as outage:
                refused |= {settled + index: why for index, why in found.copy().items() if index < outage.settled}
                settled += outage.settled
                if outage.is_final:
                    raise Outage(str(outage), settled) from None
                left = self._note_outage(outage) + self._spec.outage_limit - time.monotonic()
                if was_last_try or left <= 0:
                    raise Outage(str(outage), settled) from None
                await self._pause(min(pause, left))
            else:
                refused |= {settled + index: why for index, why in found.items()}
                self._note_recovery()
                return

    def close_now(self) -> None:
        """Blocks."""
        self._thread.submit(self._adapter.close).result()
        self._thread.stop()

    async def close(self) -> None:
        with suppress(Outage):
            await self._call(self._adapter.close)
        self._thread.stop()

    @property
    def _is_stopping(self) -> bool:
        return EngineAdapter(self._crawler).closing

    def _open(self, beans: Mapping[str, type[Bean]]) -> None:
        self._adapter.open(beans)
        self._opened_for = dict(beans)

    def _write(self, batch: Sequence[Record], refused: dict[int, str], *, is_gone: bool) -> None:
        if merged := {name: bean for name, bean in self._opened_for.items() if is_merged(bean)}:
            batch = [replace(each, bean=merged[each.name]) if each.name in merged else each for each in batch]
        beans = self._opened_for | {record.name: record.bean for record in batch}
        if beans != self._opened_for:
            try:
                self._open(beans)
            except BeansError as error:
                raise Outage(str(error), settled=0, is_final=isinstance(error, UnsuitableSink)) from None
        self._adapter.write(batch, refused, is_gone=is_gone)

    async def _call(self, call: Callable[[], None]) -> None:
        future = asyncio.wrap_future(self._thread.submit(call))
        grace: float = GRACE_SECONDS if self._down_since is None else GRACE_SECONDS_IN_OUTAGE
        while not (await asyncio.wait([future], timeout=TICK_SECONDS))[0]:
            grace -= TICK_SECONDS * self._is_stopping
            if grace <= 0:
                future.cancel()
                raise Outage("It does not answer.", settled=0)
        future.result()

    async def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0 and not self._is_stopping:
            await asyncio.sleep(min(left, TICK_SECONDS))

    def _note_outage(self, outage: Outage) -> float:
        """Log an outage once, and return when it began."""
        if self._down_since is None:
            self._down_since = time.monotonic()
            self._crawler.stats.inc_value("beans/sinks/outages")
            logger.warning("The sink %s cannot be written, so its items wait: %s", self._spec.label, outage)
        return self._down_since

    def _note_recovery(self) -> None:
        if self._down_since is not None:
            logger.info("The sink %s is back after %.0f s.", self._spec.label, time.monotonic() - self._down_since)
            self._down_since = None


def source_of(bean: type[Bean], spider: object) -> str:
    """Where the bean is declared, for its `Claim`: its module, or its rule file with that file's folder."""
    package, _, stem = bean.__module__.partition(".")
    files = (spider.rule_files or ()) if has_beans(spider) else ()
    for file in map(Path, [files] if isinstance(files, str | Path) else files):
        if package == "rules" and file.stem == stem:
            root = Path(closest_scrapy_cfg()).parent.resolve()
            folder = file.parent.resolve() if file.exists() else root / file.parent
            # A folder outside the project may be a new one at each deployment.
            return ".".join([package, *(folder.relative_to(root).parts if folder.is_relative_to(root) else ()), stem])
    return bean.__module__
