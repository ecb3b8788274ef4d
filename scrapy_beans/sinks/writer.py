"""Writing a crawl's items to one sink. Each is committed, set aside, or left for the crawl to scrape again."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.errors import BeansError
from scrapy_beans.runtime.outputs import SINK_ERROR, SINK_REJECTED, STORAGE_ERROR
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks.backlog import Backlog, PendingRecord
from scrapy_beans.sinks.dead_letters import DeadLetterFile
from scrapy_beans.sinks.merging import is_merged, parts_of
from scrapy_beans.sinks.records import keyless_reason, record_of, with_broken_fields
from scrapy_beans.sinks.retrying import Outage, RetryingWriter
from scrapy_beans.sinks.sink import Record
from scrapy_beans.sinks.specs import Spec

logger = logging.getLogger(__name__)

_FATES = ("written", "rejected", "undelivered")


class SinkWriter:
    def __init__(self, crawler: Crawler, spec: Spec, dead_letters: DeadLetterFile) -> None:
        self._crawler, self._spec, self._dead_letters = crawler, spec, dead_letters
        self._state = CrawlState.of(crawler)
        self.backlog = Backlog(spec.batch_size, spec.batch_delay)
        self._retrying = RetryingWriter(crawler, spec)
        self._names: dict[type[Bean], tuple[str, str | None]] = {}
        self._owners: dict[str, type[Bean]] = {}
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._first_reason = ""
        self.fault: str | None = None
        self.deletes = spec.delete_gone
        self._task: asyncio.Task[None] | None = None

    @property
    def mostly_rejected(self) -> list[str]:
        """The beans of which it rejected more than it wrote. A plentiful bean must not hide the loss of another."""
        return sorted(bean for bean, counts in self._counts.items() if counts["rejected"] > counts["written"])

    def open(self, beans: Iterable[type[Bean]]) -> None:
        self._owners = self._spec.beans_by_name(beans)
        if self.deletes:
            self._state.outputs.deleters.append(self.delete)
        self._retrying.open(self._owners)

    def accept_beans(self, beans: Iterable[type[Bean]]) -> None:
        named = self._spec.beans_by_name(beans)
        self._retrying.accept_beans(named)
        self._owners |= {name: bean for name, bean in named.items() if is_merged(bean)}

    def add(self, item: Any, bean: type[Bean], original: Bean | None, *, is_repeatable: bool) -> None:
        if not self._spec.takes(bean):
            return
        name, problem = self._names.get(bean) or self._name_for(bean)
        try:
            record = with_broken_fields(record_of(item, name, original), self._state.attempts.broken_fields)
            problem = problem or keyless_reason(record)
        except Exception as error:
            values = vars(item) if isinstance(item, Bean) else ItemAdapter(item)
            record = Record(bean, name, {str(field): repr(value) for field, value in values.items()}, None)
            problem = f"It cannot be exported: {error!r}"
        self._queue(PendingRecord(record, is_repeatable, problem))

    async def delete(self, bean: type[Bean], keys: Mapping[str, Mapping[str, Any]]) -> None:
        """Remove gone items, after the writes that are waiting. See `Outputs.deleters`."""
        if not self._spec.takes(bean):
            return
        name, problem = self._names.get(bean) or self._name_for(bean)
        # With a problem, the bean's items were never written, and what is stored under the name is another's.
        for key, values in () if problem else keys.items():
            self._queue(PendingRecord(Record(bean, name, dict(values), key), is_repeatable=True, is_gone=True))
        await self.flush()

    async def flush(self) -> None:
        await self.backlog.drain()
        if self.fault:
            raise BeansError(self.fault)

    def close_now(self) -> None:
        """Close the sink of a crawl that never began. Blocks."""
        self._retrying.close_now()

    async def close(self) -> None:
        await self.backlog.drain()
        if self._task:
            self._task.cancel()
        await self._retrying.close()

    async def finish_writing(self) -> None:
        """Wait for the last items, and report those that were not written."""
        await self.backlog.drain()
        label, path = self._spec.label, self._dead_letters.path
        counts = sum(self._counts.values(), Counter[str]())
        if beans := ", ".join(self.mostly_rejected):
            self._crawler.stats.set_value("beans/sinks/mostly_rejected", f"{beans} in {label}")
            self._state.fail(SINK_REJECTED, f"a sink rejected most of a bean's items ({beans} in {label})")
            logger.error("The sink %s rejected most items of %s.", label, beans)
        if counts["rejected"]:
            logger.log(
                logging.ERROR if beans else logging.WARNING,
                "The sink %s rejected %d of %d items, which are in %s. The first reason: %s",
                *(label, counts["rejected"], sum(counts[kind] for kind in _FATES), path, self._first_reason),
            )
        if counts["undelivered"]:
            logger.error("%d items never reached the sink %s. They are in %s.", counts["undelivered"], label, path)
        met = {part.__name__ for bean in self._owners.values() for part in parts_of(bean)}
        for name in sorted((self._spec.beans or set()) - met):
            logger.warning('The sink %s has %r in "beans", but no item was such a bean.', label, name)

    def _queue(self, pending: PendingRecord) -> None:
        self.backlog.add(pending)
        self._task = self._task or asyncio.create_task(self._run())

    def _name_for(self, bean: type[Bean]) -> tuple[str, str | None]:
        """The name that the bean is stored under, and the problem if another bean has that name already."""
        name = self._spec.name_of(bean)
        owner = self._owners.setdefault(name, bean)
        # A class with the same path is the same bean, reloaded.
        paths = {(part.__module__, part.__qualname__) for part in parts_of(owner)}
        problem = None if (bean.__module__, bean.__qualname__) in paths else self._spec.clash(owner, bean)
        self._names[bean] = name, problem
        return name, problem

    async def _run(self) -> None:
        while True:
            batch = await self.backlog.next_batch()
            await self._set_aside(
                "rejected", [(pending.record, pending.problem) for pending in batch if pending.problem]
            )
            left = [pending for pending in batch if not pending.problem]
            if left and not self.fault:
                left = await self._deliver(left)
            await self._set_aside(
                "undelivered", [(each.record, str(self.fault)) for each in left if not each.is_repeatable]
            )
            self.backlog.settle(len(batch))

    async def _deliver(self, batch: list[PendingRecord]) -> list[PendingRecord]:
        """Write or delete the batch, and return the records that were given up on."""
        is_gone = batch[0].is_gone
        done, not_done = ("deleted", "undeleted") if is_gone else ("written", "rejected")
        # The verdict may have found more fields broken while these waited.
        broken = frozenset() if is_gone else self._state.attempts.broken_fields
        records = [with_broken_fields(pending.record, broken) for pending in batch]
        settled = len(batch)
        refused: dict[int, str] = {}
        try:
            await self._retrying.write(records, refused, is_gone=is_gone)
        except Outage as outage:
            settled = outage.settled
            self._fail(f"Gave up on the sink {self._spec.label}: {outage}")
        except (Exception, SystemExit) as error:
            # If this task ended, the crawl would wait for it for ever.
            settled, refused = 0, {}
            self._fail(f"The sink {self._spec.label} broke: {self._spec.passwords.hide(repr(error))}")
        self._count(done, [record for index, record in enumerate(records[:settled]) if index not in refused])
        self._crawler.stats.inc_value("beans/sinks/batches")
        await self._set_aside(not_done, [(records[index], why) for index, why in sorted(refused.items())])
        return batch[settled:]

    async def _set_aside(self, kind: str, entries: Sequence[tuple[Record, str]]) -> None:
        if not entries:
            return
        try:
            await asyncio.to_thread(self._dead_letters.add, self._spec.label, kind, entries)
        except (OSError, ValueError) as error:
            self._fail(f"Cannot set items aside in {self._dead_letters.path}: {error}")
            for record, reason in entries:
                logger.error("This %s is kept only here (%s): %r", record.bean.__name__, reason, record.data)
            return
        if kind == "rejected" and not self._first_reason:
            self._first_reason = entries[0][1]
            logger.warning("The sink %s rejected an item, which is set aside: %s", self._spec.label, entries[0][1])
        if kind == "undeleted":
            self._state.fail(SINK_REJECTED, f"a sink refused to delete gone items ({self._spec.label})")
            logger.error(
                "The sink %s refused to delete %d gone items, whose keys are in %s. The first reason: %s",
                *(self._spec.label, len(entries), self._dead_letters.path, entries[0][1]),
            )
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
            self._state.fail(SINK_ERROR, f"a sink could not be written ({fault.rstrip('.')})")
            self._state.stop(STORAGE_ERROR)
