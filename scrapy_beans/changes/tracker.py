"""The extension that compares each item with the record, and logs what is new, changed and gone."""

import asyncio
import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, get_args
from weakref import WeakKeyDictionary

from itemadapter import ItemAdapter, is_item
from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider

from scrapy_beans import signals
from scrapy_beans.beans import Bean, exported_names, options_of
from scrapy_beans.changes.disk import DiskRecord
from scrapy_beans.changes.gone import GoneItems
from scrapy_beans.changes.known import KnownItem, item_id, key_in, page_id
from scrapy_beans.changes.log import ChangeLog, line_of
from scrapy_beans.changes.record import BATCH, Change, ChangeRecord, Update
from scrapy_beans.changes.scope import ITEMS, join_crawl
from scrapy_beans.changes.sightings import Sighting, doubt_of, judge, settle
from scrapy_beans.config import Config
from scrapy_beans.errors import BeansError, SettingsError
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.pipelines.per_bean import item_beans
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.outputs import STORAGE_ERROR, Opening, current_bean
from scrapy_beans.runtime.receivers import has_receivers
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks.records import keyless_reason, record_of, with_broken_fields
from scrapy_beans.sinks.sink import Record

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.5
_KEY_ADVICE = 'Name the field that identifies an item, as in key="sku" (in a rule file, `key: sku`).'


class ChangeTracker:
    """An entry and its line are stored in one step, and the line goes to the log from there.

    So a page may be acknowledged once its items are in the record: after a kill, the next run logs what is pending.
    """

    table = ""
    """The record's table for this crawl's starts and arguments."""
    crawl = 0
    """The same for all the workers and resumed runs of a crawl, and greater for a later crawl."""
    is_whole = False
    """Whether changes have been tracked since the crawl began. If not, an item may have been read and not noted."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._state = crawler, CrawlState.of(crawler)
        config = Config.from_settings(crawler.settings)
        self._is_endless = config.loop or config.wait_for_starts
        self._warned: set[str] = set()
        self._check_keys(item_beans(crawler))
        self._log = ChangeLog(crawler)
        self.record = _build_record(crawler, config)
        self._gone = GoneItems(crawler, self)
        self._beans: dict[str, type[Bean]] = {}
        self._waiting: list[tuple[dict[str, Any], Record, Request | None, float]] = []
        """Each item's values, snapshot, request and time. The rest of the work is cheaper for many at once."""
        self._keys_met: WeakKeyDictionary[Request, Counter[str]] = WeakKeyDictionary()
        self._storing, self._flushing = asyncio.Lock(), asyncio.Lock()
        self._has_lines = True
        self._fault: str | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._wanted, self._ending = asyncio.Event(), asyncio.Event()
        self._stored, self._concluded = asyncio.Event(), asyncio.Event()
        if config.is_durable:
            self._state.outputs.append(self)
        self._state.outputs.closings.append(self._is_complete)
        self._state.conclusions.append(self._wait_for_conclusion)
        # Now, as the feeds do, so that it comes before the receivers of later extensions, which may change an item.
        crawler.signals.connect(self._item_scraped, scrapy_signals.item_scraped)
        crawler.signals.connect(self._open, scrapy_signals.spider_opened)
        crawler.signals.connect(self._close, scrapy_signals.spider_closed)

    def prepare(self, opening: Opening) -> None:
        """The record is opened with the spider, since that may have to wait."""

    async def flush(self) -> None:
        async with self._flushing:
            if self._fault:
                raise BeansError(self._fault)
            if self._ticking:
                try:
                    await self._store_waiting()
                    await self._gone.flush()
                except Exception as error:
                    self._fail(error)
                    raise

    def id_of(self, item: Bean) -> str | None:
        """The id that the item has in the record, or would have. None if it has no key."""
        record = record_of(item, type(item).__name__)
        return None if record.key is None or keyless_reason(record) else item_id(record)

    async def retire(self, items: Sequence[KnownItem]) -> None:
        """Delete the items from the sinks, and then from the record, so that a kill between the two forgets nothing.

        An item that has been seen since it was read from the record is left alone.
        """
        await self._store_waiting()
        stored = await self.record.read(self.table, [each.id for each in items])
        gone = {each.id: each for each in items if stored.get(each.id) == each.stored}
        beans = self._beans | {bean.__name__: bean for bean in item_beans(self._crawler)}
        # If the bean has been given another key, the item may well be there under that one.
        rekeyed = {
            id for id, each in gone.items() if each.bean in beans and (*each.key,) != options_of(beans[each.bean]).key
        }
        if deleters := self._state.outputs.deleters:
            kept = set(rekeyed)
            for table in await self.record.tables():
                if table.startswith(ITEMS) and table != self.table:
                    kept.update(await self.record.read(table, gone.keys()))
            keys: defaultdict[type[Bean], dict[str, dict[str, Any]]] = defaultdict(dict)
            for each in gone.values():
                if each.id not in kept and each.bean in beans:
                    keys[beans[each.bean]][key_in(each.id)] = each.key
            for bean, of_bean in keys.items():
                for delete in deleters:
                    await delete(bean, of_bean)
        now = int(time.time())
        await self._write(
            [
                Update(id, each.stored, None)
                if id in rekeyed
                else Update(id, each.stored, None, change="gone", line=line_of("gone", each, now))
                for id, each in gone.items()
            ]
        )

    def _check_keys(self, beans: list[type[Bean]]) -> None:
        keyless = sorted(bean.__name__ for bean in beans if not options_of(bean).key)
        if beans and len(keyless) == len(beans):
            raise SettingsError(f"BEANS_CHANGES needs a bean with a key, and {keyless[0]} has none. {_KEY_ADVICE}")
        for name in keyless:
            self._warn(name, f"{name} has no key. {_KEY_ADVICE}")

    async def _open(self) -> None:
        if self._state.opening is Opening.LATE:
            return
        self._watching = asyncio.create_task(self._give_up_when_closing())
        try:
            await self.record.open()
            self.table, self.crawl, self.is_whole = await join_crawl(self._crawler, self.record)
            await self._gone.open()
            await self._deliver(are_left_over=True)
        except Exception as error:
            self._fail(error)
            return
        self._crawler.signals.connect(self._idle, scrapy_signals.spider_idle)
        self._ticking = asyncio.create_task(self._tick())

    async def _give_up_when_closing(self) -> None:
        """Scrapy sends `spider_closed` only after the last item and flush, which during an outage would be never."""
        while not EngineAdapter(self._crawler).closing:
            await asyncio.sleep(TICK_SECONDS)
        self.record.give_up()

    def _item_scraped(self, item: Any, response: object) -> Awaitable[None] | None:
        if not self._ticking:
            return None
        original = current_bean.get()
        source = item if isinstance(item, Bean) else original
        if source is None or not (source is item or is_item(item)):
            self._leave_out(type(item).__name__, f"an item is a {type(item).__name__}, and not a bean.")
            return None
        bean = type(source)
        name = bean.__name__
        try:
            record = record_of(item, name, None if original is item else original)
        except Exception as error:
            self._leave_out(f"{name} export", f"a {name} cannot be exported: {error!r}")
            self._gone.lost(bean, response)
            return None
        if not options_of(bean).key:
            self._leave_out(name, f"{name} has no key. {_KEY_ADVICE}")
        elif reason := keyless_reason(record):
            self._leave_out(f"{name} key", f"a {name} at {getattr(response, 'url', 'the start')}: {reason}")
            self._gone.lost(bean, response)
        elif not self._fault:
            if isinstance(item, Bean):
                values = {field: getattr(item, field) for field in record.data}
            else:
                values = dict(ItemAdapter(item))
                # A pipeline may leave out a field that has lost its value.
                record = replace(record, data=dict.fromkeys(exported_names(bean)) | record.data)
            self._beans[name] = bean
            self._waiting.append((values, record, getattr(response, "request", None), time.time()))
            # To wait costs a task, so only the item that fills the batch does, unless the record falls behind.
            if len(self._waiting) == BATCH or len(self._waiting) >= 2 * BATCH:
                return self._make_room()
        return None

    def _source(self, id: str, page: str, request: Request | None) -> str:
        if request is None:
            return "start"
        met = self._keys_met.setdefault(request, Counter())
        met[id] += 1
        return f"{page} {met[id]}"

    def _leave_out(self, subject: str, why: str) -> None:
        self._crawler.stats.inc_value("beans/changes/untracked")
        self._warn(subject, why)

    def _warn(self, subject: str, why: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            logger.warning("BEANS_CHANGES leaves items out: %s", why, extra={"spider": self._crawler.spider})

    async def _make_room(self) -> None:
        try:
            await self._store_waiting()
        except Exception as error:
            self._fail(error)

    async def _store_waiting(self) -> None:
        async with self._storing:
            if self._fault:
                raise BeansError(self._fault)
            waiting, self._waiting = self._waiting, []
            # One write takes an id once, so each later sighting of it goes in a later write.
            turns: defaultdict[int, dict[str, Sighting]] = defaultdict(dict)
            met: dict[str, int] = {}
            broken = self._state.attempts.broken_fields
            pages = {request: page_id(request) if request else "" for request in {each[2] for each in waiting}}
            for values, record, request, when in waiting:
                page = pages[request]
                id = item_id(record)
                turn = met[id] = met.get(id, 0) + 1
                source = self._source(id, page, request) if self._is_endless else ""
                turns[turn][id] = Sighting(id, values, with_broken_fields(record, broken), page, source, int(when))
            for sightings in turns.values():
                await self._store(sightings)

    async def _store(self, sightings: dict[str, Sighting]) -> None:
        """Another worker may write an entry between our read and our write. That item is then compared again."""
        while sightings:
            stored = await self.record.read(self.table, sightings.keys())
            updates, doubts = [], {}
            for id, seen in sightings.items():
                update, before = judge(seen, stored.get(id), self.crawl)
                updates.append(update)
                if before:
                    doubts[id] = json.dumps([self.crawl, doubt_of(seen, before)])
            if doubts:
                await self.record.put(self._doubts, doubts)
            sightings = {id: sightings[id] for id in await self._write(updates)}

    async def _write(self, updates: list[Update]) -> list[str]:
        lost = await self.record.write(self.table, updates, self.crawl)
        self._has_lines = self._has_lines or any(each.change for each in updates)
        return lost

    @property
    def _doubts(self) -> str:
        """The table of the items of which this crawl has met a rival."""
        return f"doubts/{self.table}"

    async def _settle_doubts(self) -> None:
        async for doubts in self.record.scan(self._doubts):
            updates = []
            for id, stored in (await self.record.read(self.table, doubts.keys())).items():
                known, (crawl, doubt) = KnownItem.of(id, stored), json.loads(doubts[id])
                if known.rivals and known.confirmed < crawl == self.crawl:
                    updates.append(settle(known, doubt))
            await self._write(updates)
        await self.record.drop(self._doubts)

    async def _deliver(self, *, are_left_over: bool = False) -> None:
        """Move the pending lines to the log and the signal, and bring the counts up to date."""
        self._has_lines = False
        while lines := await self.record.pending(self.table):
            self._log.append(lines, are_left_over=are_left_over)
            await self._announce(lines)
            await self.record.delivered(self.table)
        counts = await self.record.counts(self.crawl)
        self._state.changes = {change: counts.get(change, 0) for change in get_args(Change)}
        for change, count in self._state.changes.items():
            self._crawler.stats.set_value(f"beans/changes/{change}", count)

    async def _announce(self, lines: Iterable[str]) -> None:
        crawler = self._crawler
        if has_receivers(crawler, signals.item_changed):
            for line in lines:
                values = {"before": {}, "spider": crawler.spider} | json.loads(line)
                await crawler.signals.send_catch_log_async(signals.item_changed, **values)

    async def _tick(self) -> None:
        try:
            while not self._ending.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), TICK_SECONDS)
                was_wanted = self._wanted.is_set()
                self._wanted.clear()
                await self.flush()
                if self._has_lines:
                    await self._deliver()
                if was_wanted and not self._ending.is_set():
                    EngineAdapter(self._crawler).wake()
        except Exception as error:
            self._fail(error)

    def _idle(self) -> None:
        """Keep the crawl open until the last items are stored, since a closing crawl gives up on an outage."""
        if self._waiting and not self._fault:
            self._wanted.set()
            raise DontCloseSpider

    async def _close(self, reason: str) -> None:
        try:
            if self._watching:
                self._watching.cancel()
            self.record.give_up()
            self._ending.set()
            self._wanted.set()
            if self._ticking:
                await self._ticking
            if self._ticking and not self._fault:
                await self.flush()
                self._stored.set()
                await self._state.outputs.are_complete()
                if reason == "finished":
                    await self._settle_doubts()
                try:
                    await self._gone.conclude(reason)
                finally:
                    await self._deliver()
        except Exception as error:
            self._fail(error)
        finally:
            self._stored.set()
            self._concluded.set()
            await self.record.close()

    async def _is_complete(self) -> bool:
        await self._stored.wait()
        return not self._fault

    async def _wait_for_conclusion(self, reason: str) -> None:
        await self._concluded.wait()

    def _fail(self, error: Exception) -> None:
        if not self._fault:
            self._fault = str(error) if isinstance(error, BeansError) else repr(error)
            logger.error(
                "The crawl stops, since its changes cannot be tracked: %s",
                self._fault,
                exc_info=None if isinstance(error, BeansError) else error,
                extra={"spider": self._crawler.spider},
            )
            self._state.stop(STORAGE_ERROR, f"the changes could not be tracked ({self._fault.rstrip('.')})")


def _build_record(crawler: Crawler, config: Config) -> ChangeRecord:
    assert crawler.spider is not None
    if config.is_shared:
        from scrapy_beans.changes.redis import RedisRecord

        return RedisRecord(crawler.settings, crawler.spider.name)
    return DiskRecord(Archive.of(crawler.spider.name).folder / "changes.sqlite")
