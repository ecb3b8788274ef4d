"""One sink's share of the crawl: each of its items is committed, set aside, or left for the crawl to scrape again."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks.backlog import Backlog, PendingRecord
from scrapy_beans.sinks.dead_letters import DeadLetterFile
from scrapy_beans.sinks.records import keyless_reason, record_of, with_broken_fields
from scrapy_beans.sinks.retrying import Outage, RetryingWriter
from scrapy_beans.sinks.sink import Record
from scrapy_beans.sinks.specs import Spec

logger = logging.getLogger(__name__)


class SinkWriter:
    def __init__(self, crawler: Crawler, spec: Spec, set_aside: DeadLetterFile, on_fault: Callable[[], None]) -> None:
        self._crawler, self._spec, self._set_aside, self._on_fault = crawler, spec, set_aside, on_fault
        self._account = CrawlState.of(crawler).account
        self.backlog = Backlog(spec.batch_size, spec.batch_delay)
        self.courier = RetryingWriter(crawler, spec)
        self._routes: dict[type[Bean], tuple[str, str | None]] = {}
        self._owners: dict[str, type[Bean]] = {}
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._first_reason = ""
        self.fault: str | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def mostly_rejected(self) -> list[str]:
        """The beans of which it rejected more than it wrote. A plentiful bean must not hide the loss of another."""
        return sorted(bean for bean, counts in self._counts.items() if counts["rejected"] > counts["written"])

    def open(self, beans: Iterable[type[Bean]]) -> None:
        self._owners = self._spec.places(beans)
        self.courier.open(self._owners)

    def admit(self, beans: Iterable[type[Bean]]) -> None:
        self.courier.admit(self._spec.places(beans))

    def take(self, item: Any, bean: type[Bean], original: Bean | None, *, comes_again: bool) -> None:
        if not self._spec.takes(bean):
            return
        name, flaw = self._routes.get(bean) or self._route(bean)
        try:
            record = with_broken_fields(record_of(item, name, original), self._account.broken_fields)
            flaw = flaw or keyless_reason(record)
        except Exception as error:
            values = vars(item) if isinstance(item, Bean) else ItemAdapter(item)
            record = Record(bean, name, {str(field): repr(value) for field, value in values.items()}, None)
            flaw = f"It cannot be exported: {error!r}"
        self.backlog.add(PendingRecord(record, comes_again, flaw))
        self._task = self._task or asyncio.create_task(self._run())

    async def flush(self) -> None:
        await self.backlog.drain()
        if self.fault:
            raise BeansError(self.fault)

    async def close(self) -> None:
        await self.backlog.drain()
        if self._task:
            self._task.cancel()
        await self.courier.close()
        label, path = self._spec.label, self._set_aside.path
        counts = sum(self._counts.values(), Counter[str]())
        if beans := ", ".join(self.mostly_rejected):
            self._crawler.stats.set_value("beans/sinks/mostly_rejected", f"{beans} in {label}")
            logger.error("The sink %s rejected most items of %s.", label, beans)
        if counts["rejected"]:
            logger.log(
                logging.ERROR if beans else logging.WARNING,
                "The sink %s rejected %d of %d items, which are in %s. The first reason: %s",
                *(label, counts["rejected"], counts.total(), path, self._first_reason),
            )
        if counts["undelivered"]:
            logger.error("%d items never reached the sink %s. They are in %s.", counts["undelivered"], label, path)
        for name in sorted((self._spec.beans or set()) - {bean.__name__ for bean in self._owners.values()}):
            logger.warning('The sink %s has %r in "beans", but no item was such a bean.', label, name)

    def _route(self, bean: type[Bean]) -> tuple[str, str | None]:
        name, flaw = self._spec.name_of(bean), None
        owner = self._owners.setdefault(name, bean)
        # A class with the same path is the same bean, reloaded.
        if (owner.__module__, owner.__qualname__) != (bean.__module__, bean.__qualname__):
            try:
                self._spec.places([owner, bean])
            except SettingsError as error:
                flaw = str(error)
        self._routes[bean] = name, flaw
        return name, flaw

    async def _run(self) -> None:
        while True:
            batch = await self.backlog.next_batch()
            await self._keep("rejected", [(parcel.record, parcel.flaw) for parcel in batch if parcel.flaw])
            left = [parcel for parcel in batch if not parcel.flaw]
            if left and not self.fault:
                left = await self._deliver(left)
            await self._keep("undelivered", [(each.record, str(self.fault)) for each in left if not each.comes_again])
            self.backlog.settle(len(batch))

    async def _deliver(self, parcels: list[PendingRecord]) -> list[PendingRecord]:
        """Returns those that it gave up on."""
        # The verdict may have found more fields broken while these waited.
        records = [with_broken_fields(parcel.record, self._account.broken_fields) for parcel in parcels]
        settled = len(parcels)
        refused: dict[int, str] = {}
        try:
            await self.courier.carry(records, refused)
        except Outage as outage:
            settled = outage.settled
            self._fail(f"Gave up on the sink {self._spec.label}: {outage}")
        except (Exception, SystemExit) as error:
            # If this task ended, the crawl would wait for it for ever.
            settled, refused = 0, {}
            self._fail(f"The sink {self._spec.label} broke: {self._spec.passwords.hide(repr(error))}")
        self._count("written", [record for index, record in enumerate(records[:settled]) if index not in refused])
        self._crawler.stats.inc_value("beans/sinks/batches")
        await self._keep("rejected", [(records[index], why) for index, why in sorted(refused.items())])
        return parcels[settled:]

    async def _keep(self, kind: str, entries: Sequence[tuple[Record, str]]) -> None:
        if not entries:
            return
        try:
            await asyncio.to_thread(self._set_aside.add, self._spec.label, kind, entries)
        except (OSError, ValueError) as error:
            self._fail(f"Cannot set items aside in {self._set_aside.path}: {error}")
            for record, reason in entries:
                logger.error("This %s is kept only here (%s): %r", record.bean.__name__, reason, record.data)
            return
        if kind == "rejected" and not self._first_reason:
            self._first_reason = entries[0][1]
            logger.warning("The sink %s rejected an item, which is set aside: %s", self._spec.label, entries[0][1])
        self._count(kind, [record for record, _ in entries])

    def _count(self, kind: str, records: Sequence[Record]) -> None:
        for record in records:
            self._counts[record.bean.__name__][kind] += 1
        self._crawler.stats.inc_value(f"beans/sinks/{kind}", len(records))

    def _fail(self, fault: str) -> None:
        if self.fault is None:
            self.fault = fault
            self._crawler.stats.set_value("beans/sinks/fault", fault)
            logger.error("%s", fault)
            self._on_fault()
