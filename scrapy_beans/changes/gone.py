"""Decides which of the items that a crawl has not seen are gone.

A crawl notes every page that it is led to, and how each ended (`gone_pages.py`). At its end, each page that was not
read in full keeps the items that were last seen on it. If it has rows or links, any item may have moved to it, so it
keeps those too. An obstacle of a lasting kind, such as a dead link, keeps only the items that were last seen before
it arose: the others were found in spite of it. A listing that says that it is empty, or a list that ends sooner, is
believed when a second crawl finds it so. What nothing keeps is gone.
"""

import asyncio
import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.changes.gone_pages import (
    HAD_ITEMS,
    HOLE,
    HUB,
    LEFT_OUT,
    READ,
    REDIRECTED,
    REPLY,
    Note,
    PageNotes,
    Reach,
    State,
    spellings,
)
from scrapy_beans.changes.known import KnownItem
from scrapy_beans.changes.record import ChangeRecord, Update
from scrapy_beans.config import Config
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.runtime.state import CrawlState

CRAWLS = "gone/crawls"
"""The crawls whose notes are whole, each with the time at which it began and, once it has ended, its scope."""
SECONDS_TO_RESUME = 30 * 24 * 3600
"""For how long the notes of a crawl that was abandoned are kept."""
_TABLES_OF_A_CRAWL = ("asked", "ended", "dropped", "given", "kept", "dead")
_ANY_BEAN = ""
_DOUBTED = "doubted "
"""Before a key among the obstacles: the next crawl is to look beyond this end of a list."""


class Tracker(Protocol):
    """What `GoneItems` needs of the extension that makes it."""

    @property
    def record(self) -> ChangeRecord: ...

    @property
    def table(self) -> str: ...

    @property
    def crawl(self) -> int: ...

    @property
    def is_whole(self) -> bool: ...

    def id_of(self, item: Bean) -> str | None: ...

    async def retire(self, items: Sequence[KnownItem]) -> None: ...


class GoneItems:
    """Stores a crawl's notes of its pages, and retires the items that they show to be gone."""

    def __init__(self, crawler: Crawler, tracker: Tracker) -> None:
        self._crawler, self._tracker = crawler, tracker
        self._config, self._state = Config.from_settings(crawler.settings), CrawlState.of(crawler)
        self._is_endless = self._config.loop or self._config.wait_for_starts
        self._notes = PageNotes(crawler, tracker.id_of, is_endless=self._is_endless)
        self._flushing = asyncio.Lock()
        self.lost = self._notes.lost

    async def open(self) -> None:
        """Called once the tracker's record and crawl are known."""
        if self._state.opening is Opening.FRESH:
            await self._tracker.record.put(CRAWLS, {str(self._tracker.crawl): json.dumps([time.time(), None])})
        async for batch in self._tracker.record.scan(_obstacles_table(self._tracker)):
            self._notes.doubted_ends |= {name.removeprefix(_DOUBTED) for name in batch if name.startswith(_DOUBTED)}

    async def flush(self) -> None:
        """Called after the tracker has stored the items seen so far, and before their pages are acknowledged."""
        async with self._flushing:
            notes, crawl = self._notes, self._tracker.crawl
            taken = {"asked": notes.asked, "ended": notes.ended, "dropped": notes.dropped, "given": notes.given}
            dead, listings = notes.dead, notes.listings
            notes.asked, notes.ended, notes.dropped, notes.given = {}, {}, {}, {}
            notes.dead, notes.listings = {}, {}
            if listings:
                await self._tracker.record.put(_listings_table(self._tracker), listings)
            if dead:
                await self._retire_dead(dead)
            for name, entries in taken.items():
                if entries and (self._config.loop or not self._is_endless):
                    await self._tracker.record.put(_table(crawl, name), entries)

    async def conclude(self, reason: str) -> None:
        """Called once, at close, when the verdict is known and the sinks can still delete."""
        if self._state.opening is Opening.LATE:
            return
        await self.flush()
        record, crawl = self._tracker.record, str(self._tracker.crawl)
        is_noted = bool(await record.read(CRAWLS, [crawl]))
        if starts := self._starts():
            await record.put(_starts_table(self._tracker), {crawl: starts})
        if self._is_endless:
            self._state.gone_remark = "In a crawl without an end, an item is gone only if its page answers 404 or 410."
        elif hindrance := self._hindrance(reason, is_noted=is_noted and self._tracker.is_whole):
            self._state.gone_remark = f"Gone items were not looked for, since {hindrance}."
        else:
            self._state.gone_remark = await _Search(self._tracker, starts).run()
        if is_noted:
            await self._forget_old_crawls()

    def _starts(self) -> str | None:
        """A digest of the starts that were really given. None if the name of the tracker's table covers them all."""
        spider = self._crawler.spider
        is_usual = isinstance(spider, BeanSpider) and type(spider).start is BeanSpider.start and not spider.rule_files
        is_listed = isinstance(getattr(spider, "start_urls", None), Collection)
        return None if is_usual and is_listed else self._state.baseline_key()

    def _hindrance(self, reason: str, *, is_noted: bool) -> str | None:
        state = self._state
        if state.is_broken:
            return "the crawl is broken"
        if reason != "finished":
            return "the crawl did not finish"
        if state.starts_raised or state.bad_starts:
            return "some starts could not be read"
        if state.errors:
            return "the run has failed"
        if self._notes.key_of is None:
            return "SCHEDULER is set to another scheduler"
        return None if is_noted else "changes were not tracked from the beginning of this crawl"

    async def _retire_dead(self, dead: Mapping[str, tuple[str, Reach]]) -> None:
        """A loop waits for a second such answer. By then it has met an item that has moved, or been found broken."""
        tracker, keys = self._tracker, list(dead)
        if self._config.loop:
            earlier = await tracker.record.read(_table(tracker.crawl, "ended"), keys)
            keys = [key for key, stored in earlier.items() if Note.of(stored).state is State.DEAD]
        if self._state.is_broken or not keys:
            return
        beans = {page: _lost_with_page(reach) for page, reach in map(dead.__getitem__, keys)}
        entries = await tracker.record.on_pages(tracker.table, beans.keys())
        items = [KnownItem.of(*entry) for entry in entries.items()]
        if gone := [item for item in items if item.bean in beans.get(item.page, ()) and not item.elsewhere]:
            await tracker.retire(gone)

    async def _forget_old_crawls(self) -> None:
        """A stored crawl keeps its notes until the next has ended, since its failed pages may yet be retried."""
        record, own, scope = self._tracker.record, self._tracker.crawl, self._tracker.table
        await record.put(CRAWLS, {str(own): json.dumps([time.time(), scope])})
        async for batch in record.scan(CRAWLS):
            for crawl, stored in batch.items():
                latest, its_scope = json.loads(stored)
                if int(crawl) == own:
                    is_old = not self._config.is_durable
                else:
                    is_old = (its_scope == scope and int(crawl) < own) or latest < time.time() - SECONDS_TO_RESUME
                if is_old:
                    await record.write(CRAWLS, [Update(crawl, stored, None)], own)
                    for name in _TABLES_OF_A_CRAWL:
                        await record.drop(_table(int(crawl), name))


class _Obstacle(NamedTuple):
    """A page that may give nothing in every crawl, and the beans whose items may be behind it."""

    kind: str
    place: str
    """For the end of a list, its kind and its page. Otherwise the same as `kind`."""
    beans: Sequence[str]
    text: str


class _Search:
    """One pass over a finished crawl's pages, and one over the items. Several workers may do it at once."""

    def __init__(self, tracker: Tracker, starts: str | None) -> None:
        self._tracker, self._record, self._crawl, self._starts = tracker, tracker.record, tracker.crawl, starts
        self._obstacles = _obstacles_table(tracker)
        self._rewritten = f"gone/rewritten/{tracker.table}"
        """The rows whose keys code has rewritten in any crawl, as `PageNotes.given` has them."""
        self._searched = f"gone/searched/{tracker.table}"
        self._first_crawl = tracker.crawl
        self._newest: dict[str, tuple[int, str]] = {}
        """For each bean, the newest obstacle that its items may be behind: the crawl that first met it, and a text."""
        self._reached: set[str] = set()
        """The beans whose pages the crawl was led to."""

    async def run(self) -> str:
        """Retire what is gone, and return a sentence about what was kept."""
        record = self._record
        self._first_crawl = int((await record.read(self._searched, ["first"])).get("first", self._crawl))
        async for batch in record.scan(self._own("asked")):
            await self._weigh_pages(batch)
        async for batch in record.scan(self._own("given")):
            await self._weigh_given(batch)
        async for batch in record.scan(self._own("dropped")):
            self._obstruct_rewritten((await record.read(self._rewritten, batch.keys())).values())
        async for batch in record.scan(self._obstacles):
            lifted = [Update(kind, old, None) for kind, old in batch.items() if self._is_lifted(kind, old)]
            if lifted:
                await record.write(self._obstacles, lifted, self._crawl)
        await record.put(self._searched, {str(self._crawl): "", "first": str(self._first_crawl)})
        # An entry begins with its crawl, so most need no decoding.
        kept, example, seen = 0, "", f"[{self._crawl},"
        async for batch in record.scan(self._tracker.table):
            items = (KnownItem.of(id, stored) for id, stored in batch.items() if not stored.startswith(seen))
            if unseen := [item for item in items if item.crawl < self._crawl]:
                reasons = await self._reasons_to_keep(unseen)
                if gone := [item for item in unseen if item.id not in reasons]:
                    await self._tracker.retire(gone)
                kept += len(reasons)
                example = example or next(iter(reasons.values()), "")
        if kept > 1:
            return f"{kept:,} items were not seen but may still exist, for one because {example}."
        return f"1 item was not seen but may still exist, because {example}." if example else ""

    def _is_lifted(self, kind: str, stored: str) -> bool:
        """The way that lists ended in the first crawl stays usual, even if this one has reached no end."""
        first, latest = json.loads(stored)
        return latest < self._crawl and not (first == self._first_crawl and kind.startswith(f"{State.END} "))

    def _own(self, name: str) -> str:
        return _table(self._crawl, name)

    async def _weigh_given(self, given: Mapping[str, str]) -> None:
        """If code rewrites the keys of the rows that it is given, those of the rows left out say nothing."""
        recorded = await self._record.read(self._tracker.table, given.keys())
        if strays := {id: bean for id, bean in given.items() if id not in recorded}:
            dropped = await self._record.read(self._own("dropped"), {*strays, *(LEFT_OUT + b for b in strays.values())})
            if rewritten := {id: bean for id, bean in strays.items() if id not in dropped}:
                await self._record.put(self._rewritten, rewritten)
                self._obstruct_rewritten(bean for bean in rewritten.values() if LEFT_OUT + bean in dropped)

    def _obstruct_rewritten(self, beans: Iterable[str]) -> None:
        for bean in set(beans):
            self._obstruct([bean], self._crawl, f"`when` or `clean` left out a {bean}, whose key is rewritten later")

    async def _weigh_pages(self, asked: Mapping[str, str]) -> None:
        keys = {name.partition(" ")[0] for name in asked}
        ended = await self._record.read(self._own("ended"), keys)
        if unended := [key + REDIRECTED for key in keys - ended.keys()]:
            ended |= await self._record.read(self._own("ended"), unended)
        pages: dict[tuple[str, str], Note] = {}
        for name, stored in asked.items():
            key, _, page = name.partition(" ")
            note, ending = Note.of(stored), ended.get(key) or ended.get(key + REDIRECTED)
            reach = note.reach
            self._reached.update(reach.rows, reach.singles)
            if ending == READ:
                continue
            # A link that fits no bean stays that, even if a redirect has led to its page.
            if ending and not note.kind:
                end = Note.of(ending)
                both = zip(reach[1:], end.reach[1:], strict=True)
                reach = Reach(reach.leads_on or end.reach.leads_on, *([*one, *other] for one, other in both))
                note = end._replace(url=note.url, reach=reach)
            pages[key, page] = note
        if pages:
            pages = await self._with_holes(pages)
            emptied = await self._weigh_emptied(pages) | await self._plain_hubs(pages)
            await self._weigh_unread([(page, note) for (key, page), note in pages.items() if key not in emptied])

    async def _with_holes(self, pages: dict[tuple[str, str], Note]) -> dict[tuple[str, str], Note]:
        """A page that seems to end its list has failed, if a later page has rows. Links may have led to that."""
        ends = {key for (key, _), note in pages.items() if note.state is State.END}
        if not ends:
            return pages
        listings = await self._record.read(_listings_table(self._tracker), ends)
        following = {key: json.loads(stored)[2] for key, stored in listings.items()}
        later = await self._record.read(_listings_table(self._tracker), set(following.values()))
        ended = await self._record.read(self._own("ended"), [*later, *(key + HOLE for key in ends)])
        holes = {key for key in ends if key + HOLE in ended or ended.get(following.get(key, "")) == READ}
        await self._meet([_DOUBTED + key for key in holes])
        why = "is missing from the middle of its list"
        return {
            at: Note(State.SKIPPED, why, note.url, note.reach) if at[0] in holes else note for at, note in pages.items()
        }

    async def _plain_hubs(self, pages: Mapping[tuple[str, str], Note]) -> set[str]:
        """The keys of the listings that have never had more than links to listings. So has an error page's menu."""
        hubs = {key for (key, _), note in pages.items() if note.kind == HUB}
        had = await self._record.read(_listings_table(self._tracker), [key + HAD_ITEMS for key in hubs]) if hubs else {}
        return {key for key in hubs if key + HAD_ITEMS not in had}

    async def _weigh_emptied(self, pages: Mapping[tuple[str, str], Note]) -> set[str]:
        """Weigh the listings that used to have something on them. Return the keys of those that are truly empty."""
        keys = {key for (key, _), note in pages.items() if note.frame or note.state is State.END}
        listings = await self._record.read(_listings_table(self._tracker), keys) if keys else {}
        if not listings:
            return set()
        names = {key: f"emptied {key} {note.state} {note.frame}" for (key, _), note in pages.items() if key in listings}
        first = await self._meet(set(names.values()))
        emptied = set()
        for (key, page), note in pages.items():
            if key not in listings:
                continue
            frame, links, following = json.loads(listings[key])
            is_confirmed = first[names[key]] < self._crawl
            if note.state is not State.END:
                if is_confirmed and frame and note.frame == frame:
                    emptied.add(key)
                continue
            behind, table = [_ANY_BEAN, *note.reach.rows], _listings_table(self._tracker)
            was_last = not await self._record.read(table, [following])
            if note.kind == REPLY and not was_last:
                self._obstruct(behind, first[names[key]], f"{note.url} ends a list that used to have later pages")
            elif not is_confirmed and not (was_last and await self._has_moved(page, links)):
                await self._meet([_DOUBTED + key])
                self._obstruct(behind, self._crawl, f"{note.url} now ends its list, which the next crawl must confirm")
            else:
                await self._record.write(table, [Update(key, listings[key], None)], self._crawl)
        return emptied

    async def _has_moved(self, page: str, links: Sequence[str]) -> bool:
        """Whether this crawl has met all that was on the page, as it does when a list has become shorter."""
        entries = await self._record.on_pages(self._tracker.table, [page])
        if any(KnownItem.of(*entry).crawl < self._crawl for entry in entries.items()):
            return False
        return not links or (await self._record.read(self._own("ended"), links)).keys() == set(links)

    async def _weigh_unread(self, pages: Sequence[tuple[str, Note]]) -> None:
        record = self._record
        failed = {page for page, note in pages if note.state is State.FAILED and note.reach.singles}
        on_failed = await record.on_pages(self._tracker.table, failed) if failed else {}
        known = {KnownItem.of(*entry).page for entry in on_failed.items()}
        kept: dict[str, str] = {}
        dead, lasting = {}, []
        for page, (state, why, url, reach, kind, _) in pages:
            text = f"{url} {why}"
            behind = [_ANY_BEAN] if reach.leads_on else reach.rows
            if state is State.DEAD:
                dead[page] = json.dumps([_lost_with_page(reach), text])
                behind = behind if reach.leads_on else ()
            elif state is State.WITHHELD:
                kept |= {f"{page} {bean}": text for bean in kind.split()}
            elif state is not State.END:
                kept[page] = text
            if state >= State.SKIPPED:
                self._obstruct(behind, self._crawl, text)
            elif state >= State.END and behind:
                name = f"{state} {kind or page}"
                lasting.append(_Obstacle(name, f"{name} {page}" if state is State.END else name, behind, text))
            if state is State.FAILED and reach.singles and page not in known:
                # It may be the new address of any item.
                lasting.append(_Obstacle(f"{state} {page}", f"{state} {page}", reach.singles, text))
        for table, entries in ((self._own("kept"), kept), (self._own("dead"), dead)):
            if entries:
                await record.put(table, entries)
        if lasting:
            await self._weigh_lasting(lasting)

    async def _weigh_lasting(self, obstacles: Sequence[_Obstacle]) -> None:
        """A kind that the first crawl met is usual anywhere. A later one may be a block page that comes and goes."""
        first = await self._meet({name for each in obstacles for name in (each.kind, each.place)})
        for kind, place, beans, text in obstacles:
            self._obstruct(beans, first[kind if first[kind] == self._first_crawl else place], text)

    async def _meet(self, names: Collection[str]) -> dict[str, int]:
        """Note that this crawl has met these obstacles. Return the crawl since which each has always been met."""
        earlier = await self._record.read(self._obstacles, names)
        first = {name: json.loads(earlier[name])[0] if name in earlier else self._crawl for name in names}
        await self._record.put(self._obstacles, {name: json.dumps([met, self._crawl]) for name, met in first.items()})
        return first

    def _obstruct(self, beans: Collection[str], since: int, text: str) -> None:
        for bean in beans:
            if bean not in self._newest or since > self._newest[bean][0]:
                self._newest[bean] = since, text

    async def _reasons_to_keep(self, unseen: Sequence[KnownItem]) -> dict[str, str]:
        """By id, for those of the items that are not gone."""
        record, pages = self._record, {item.page for item in unseen}
        kept = await record.read(self._own("kept"), pages | {f"{item.page} {item.bean}" for item in unseen})
        dead = await record.read(self._own("dead"), pages)
        spelled = {item.id: spellings(item.bean, item.key)[0] for item in unseen}
        dropped = await record.read(self._own("dropped"), {*spelled, *spelled.values()})
        crawls = {str(item.crawl) for item in unseen}
        searched = await record.read(self._searched, crawls)
        starts = await record.read(_starts_table(self._tracker), crawls)

        def obstacle(item: KnownItem, bean: str) -> str | None:
            since, text = self._newest.get(bean, (0, None))
            # Only a crawl that was searched is known to have met the obstacle.
            return text if item.crawl < since or str(item.crawl) not in searched else None

        def reason(item: KnownItem) -> str | None:
            if item.id in dropped or spelled[item.id] in dropped:
                return "a pipeline, `when` or `clean` left it out"
            if why := kept.get(item.page) or kept.get(f"{item.page} {item.bean}"):
                return why
            if why := obstacle(item, item.bean):
                return why
            if item.page in dead:
                beans, text = json.loads(dead[item.page])
                if item.bean not in beans:
                    return str(text)
                if not item.elsewhere:
                    return None
            if starts.get(str(item.crawl)) != self._starts:
                return "it was last seen in a crawl with other starts"
            if item.bean not in self._reached:
                return obstacle(item, _ANY_BEAN) or f"nothing led to a page of {item.bean}"
            return obstacle(item, _ANY_BEAN)

        return {item.id: text for item in unseen if (text := reason(item))}


def _lost_with_page(reach: Reach) -> list[str]:
    """The beans whose items are gone if their page is. The rows of a list that goes on are not."""
    return [*reach.singles, *(() if reach.leads_on else reach.rows)]


def _table(crawl: int, name: str) -> str:
    return f"gone/{crawl}/{name}"


def _listings_table(tracker: Tracker) -> str:
    return f"gone/listings/{tracker.table}"


def _obstacles_table(tracker: Tracker) -> str:
    return f"gone/obstacles/{tracker.table}"


def _starts_table(tracker: Tracker) -> str:
    return f"gone/starts/{tracker.table}"
