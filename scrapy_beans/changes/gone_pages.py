"""Notes of the pages that a crawl was led to, and of how each ended. `gone.py` draws the conclusions."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from enum import IntEnum
from hashlib import blake2b
from itertools import count
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary
from zlib import crc32

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.datatypes import LocalCache

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.changes.known import page_id
from scrapy_beans.crawling.lists import request_beyond
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import FoundLink, Outcome
from scrapy_beans.extraction.bean_reader import leads_on, nested_readers
from scrapy_beans.extraction.paging import MAX_FAILURES_IN_A_ROW, Turn
from scrapy_beans.routing import view_of
from scrapy_beans.runtime.attempts import Attempt
from scrapy_beans.runtime.interruption import leased_page
from scrapy_beans.runtime.registry import registry_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials

REDIRECTED = ">"
"""After a key in `ended`: the request was redirected. It says how the page ended if the target was a duplicate."""

LEFT_OUT = "left out "
"""Before a bean's name in `dropped`: some of its rows are there by the keys that they had on their pages."""

HAD_ITEMS = " items"
"""After a key in `listings`: the page has linked to pages with items."""

HOLE = " hole"
"""After a key in `ended`: the page seemed to end its list, but a later one had rows."""

HUB, REPLY = "hub", "reply"
"""Kinds of `Note`: a listing that links only to listings, and the end of an `Ajax` list."""

_RECENT_LINKS = 10_000
_LAYOUT = re.compile(rb'<[a-zA-Z][a-zA-Z0-9]*|"\w+"\s*:')
_NUMBER = re.compile("[0-9]+")
_WORD = re.compile(r"[^\W_]+")
_HEADINGS = re.compile(rb"<(title|h1)\b[^<>]*>((?:[^<]|<(?!/\1)){0,300})", re.IGNORECASE)


class State(IntEnum):
    """How a page ended, from the least doubtful to the most. The numbers are stored."""

    READ = 0
    WITHHELD = 1
    """It was read, but the items of some of its beans may be missing."""
    END = 2
    """It seems to be past the end of its list."""
    BARREN = 3
    """It gave nothing, in a way that may well be normal for it."""
    DEAD = 4
    """It answered 404 or 410."""
    SKIPPED = 5
    FAILED = 6


class Reach(NamedTuple):
    """The items that may be on a page or behind it."""

    leads_on: bool = False
    rows: Sequence[str] = ()
    """The beans that have many items on it."""
    singles: Sequence[str] = ()
    """The beans that have one."""


ANYTHING = Reach(leads_on=True)


class Note(NamedTuple):
    """A page's ending. In `asked` it is the ending that holds if `ended` has none."""

    state: State
    why: str = ""
    """What follows the URL in a sentence."""
    url: str = ""
    reach: Reach = Reach()
    kind: str = ""
    """What later crawls recognise this obstacle by, if not by the page. With `WITHHELD`, the names of those beans."""
    frame: str = ""
    """Of a listing that seems empty: see `_frame`."""

    @classmethod
    def of(cls, stored: str) -> Self:
        state, why, url, reach, *rest = json.loads(stored)
        return cls(State(state), why, url, Reach(*reach), *rest)


_NO_DOUBT = Note(State.READ)
READ = json.dumps(_NO_DOUBT)


@dataclass(slots=True)
class _Reading:
    """What is known of an attempt that has not ended."""

    note: Note = _NO_DOUBT
    readers: list[type[Bean]] = field(default_factory=list)
    gave: list[str] = field(default_factory=list)
    """The names of the readers that gave an item."""
    has_content: bool = False
    has_item_links: bool = False
    has_zero_total: bool = False
    following: str = ""
    """The key of the request for the next page of its list."""
    end: Turn | None = None
    offered: dict[int, Request] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    """On a page that might have ended a counted list, the keys of the requests for its links."""

    def doubt(self, state: State, why: str, kind: str = "") -> None:
        if state > self.note.state:
            self.note = Note(state, why, kind=kind)


class PageNotes:
    """A `LinkWatcher`. It gathers notes until `GoneItems` takes them to the record.

    A page counts as skipped from the moment that something leads to it, until a note says that it was read. So a way
    of losing a page that nobody has thought of keeps its items.
    """

    def __init__(self, crawler: Crawler, id_of: Callable[[Bean], str | None], *, is_endless: bool) -> None:
        self._crawler, self._id_of, self._is_endless = crawler, id_of, is_endless
        self.key_of: Callable[[Request], bytes] | None = None
        self.asked: dict[str, str] = {}
        """By request key and `page_id`, with a space between."""
        self.ended: dict[str, str] = {}
        """By request key."""
        self.dropped: dict[str, str] = {}
        """Its keys are the ids of the items that a pipeline, `when=` or `clean` left out, and their `spellings`."""
        self.given: dict[str, str] = {}
        """The bean of each row that `when=` or `clean` let through, by the id that it had on its page."""
        self.listings: dict[str, str] = {}
        """By request key, the frame, `links` and `following` of each listing that had something on it."""
        self.doubted_ends: set[str] = set()
        """The keys of the pages at which the last crawl found a list to end too early."""
        self.dead: dict[str, tuple[str, Reach]] = {}
        """In an endless crawl, by request key: the `page_id` of each page that answered 404 or 410, and its beans."""
        self._recent: LocalCache[object, bool] = LocalCache(_RECENT_LINKS)
        self._readings: WeakKeyDictionary[Attempt, _Reading] = WeakKeyDictionary()
        self._reaches: LocalCache[tuple[type[Bean], ...], Reach] = LocalCache(1000)
        self._numbers = count()
        state = CrawlState.of(crawler)
        self._attempts, state.link_watcher = state.attempts, self
        self._attempts.listeners.append(self._end)
        if not is_endless:
            crawler.signals.connect(self._page_read, signals.page_read)
            crawler.signals.connect(self._list_turned, signals.list_turned)
            crawler.signals.connect(self._list_cut_short, signals.list_cut_short)
            crawler.signals.connect(self._item_dropped, scrapy_signals.item_dropped)

    def offered(self, request: Request, page: Response | None) -> None:
        if self._is_endless:
            return
        if page is not None and (reading := self._reading(page.request)):
            if meta.PAGING not in request.meta:
                reading.has_content = True
                if self.key_of and page.meta.get(meta.PAGING, {}).get("may_end"):
                    reading.links.append(self.key_of(request).hex())
                reading.has_item_links = reading.has_item_links or any(self._reach_of_page(request)[1:])
            elif self.key_of:
                reading.following = self.key_of(request).hex()
            request.meta[meta.OFFER] = number = next(self._numbers)
            reading.offered[number] = request
        else:
            self._ask(request, None, "was left out")

    def arrived(self, request: Request) -> None:
        number = request.meta.pop(meta.OFFER, None)
        if number is not None and (reading := self._reading(getattr(leased_page(), "request", None))):
            reading.offered.pop(number, None)

    def queued(self, request: Request, key: bytes | None) -> None:
        if self._is_endless:
            return
        values = request.meta
        if meta.CHAIN in values:
            # Past its last page, a list may redirect to its first, from another URL whenever its length changes.
            is_end = values.get(meta.PAGING, {}).get("may_end")
            state, kind = (State.END, f"end {values.get(meta.BEAN)}") if is_end else (State.BARREN, "")
            self.ended[values[meta.CHAIN][-1] + REDIRECTED] = json.dumps(Note(state, "was redirected", kind=kind))
        elif meta.STANDS_FOR in values:
            return
        self._ask(request, key, "was skipped")

    def passed_over(self, link: FoundLink, beans: Sequence[type[Bean]], page: Response) -> None:
        if self._is_endless or self.key_of is None or not self._is_new((link.url, link.source, link.left_by)):
            return
        with suppress(ValueError):
            request, parts = Request(link.url), urlsplit(link.url)
            if link.left_by == "exclude":
                note = Note(State.BARREN, "is left out by `exclude`", reach=self._reach_of(beans))
            elif beans:
                note = Note(State.SKIPPED, "is left out by `when`", reach=self._reach_of(beans))
            elif _site(link.url) == _site(page.url):
                # Sites add articles and links to the cart every day, so only a new top folder is a new obstacle.
                folder, slash, _ = parts.path.strip("/").partition("/")
                part = _NUMBER.sub("0", folder) if slash else ""
                note = Note(State.BARREN, "fits no bean", reach=ANYTHING, kind=f"{link.source} {parts.netloc}/{part}")
            else:
                return
            self._note_asked(self.key_of(request), request, note)

    def lost(self, bean: type[Bean], response: object) -> None:
        """An item of the page was seen, but which one it is cannot be told."""
        why = f"has a {bean.__name__} whose key is not known"
        if reading := self._reading(getattr(response, "request", None)):
            reading.doubt(State.SKIPPED, why)
        elif not self._is_endless:
            self.asked[f"keyless {bean.__name__}"] = json.dumps(
                Note(State.SKIPPED, why, "the spider", Reach(rows=[bean.__name__]))
            )

    def _is_new(self, link: object) -> bool:
        """Most links are met on many pages. To note one again does no harm, and only takes time."""
        is_new = link not in self._recent
        if is_new:
            self._recent[link] = True
        return is_new

    def _ask(self, request: Request, key: bytes | None, why: str, state: State = State.SKIPPED) -> None:
        if self.key_of is None:
            return
        key = key or self.key_of(request)
        if self._is_new((key, request.url, request.meta.get(meta.STANDS_FOR), state)):
            self._note_asked(key, request, Note(state, why, reach=self._reach_of_page(request)))

    def _note_asked(self, key: bytes, request: Request, note: Note) -> None:
        self.asked[f"{key.hex()} {page_id(request)}"] = json.dumps(note._replace(url=_shown(_first_url(request))))

    def _beans_of(self, request: Request) -> list[type[Bean]]:
        with suppress(DeclarationError):
            if registry := registry_of(self._crawler):
                return [route.bean for route in registry.routes_of(request)]
        return []

    def _reach_of_page(self, request: Request) -> Reach:
        """A redirect to a page that no bean reads, such as a login page, hides no more than its source does."""
        beans = self._beans_of(request)
        return Reach() if meta.CHAIN in request.meta and not beans else self._reach_of(beans)

    def _reach_of(self, beans: Iterable[type[Bean]]) -> Reach:
        """A page that no bean reads may be redirected anywhere, or have a callback of its own."""
        if not (beans := tuple(beans)):
            return ANYTHING
        if beans not in self._reaches:
            emitters = {bean.__name__: options_of(bean).each for bean in beans if options_of(bean).emit}
            rows = [name for name, each in emitters.items() if each]
            self._reaches[beans] = Reach(any(map(leads_on, beans)), rows, sorted(emitters.keys() - rows))
        return self._reaches[beans]

    def _reading(self, request: Request | None) -> _Reading | None:
        if (attempt := self._attempts.attempt(request)) is None:
            return None
        if (reading := self._readings.get(attempt)) is None:
            reading = self._readings[attempt] = _Reading()
        return reading

    def _page_read(self, bean: type[Bean], outcome: Outcome, request: Request) -> None:
        if (reading := self._reading(request)) is None or outcome.declined_by:
            return
        options = options_of(bean)
        reading.readers.append(bean)
        if outcome.beans:
            reading.gave.append(bean.__name__)
        left_out = outcome.discarded or outcome.left_out.get(bean.__name__)
        reading.has_content |= bool(outcome.links or outcome.unfollowed or left_out or (options.emit and outcome.beans))
        reading.has_item_links |= bool(left_out) or any(link.left_by == "when" for link in outcome.unfollowed)
        is_accounted_for = self._note_filtered(bean, outcome)
        if left_out and is_accounted_for:
            reading.gave.append(bean.__name__)
        if outcome.problems and _loses_links_or_rows(bean, outcome):
            reading.doubt(State.FAILED, "was not read in full")
        elif options.key and any(_has_blank_key(each, options.key) for each in outcome.beans):
            reading.doubt(State.SKIPPED, f"has a {bean.__name__} whose key is blank")
        elif outcome.is_capped:
            reading.doubt(State.SKIPPED, "has a list that is longer than max_pages")
        elif not is_accounted_for and (outcome.discarded or (left_out and options.emit and options.each)):
            reading.doubt(State.SKIPPED, "has something that `when` or `clean` left out")

    def _note_filtered(self, bean: type[Bean], outcome: Outcome) -> bool:
        """Return whether all that the page left out are rows whose ids are now noted."""
        name, unknown = bean.__name__, outcome.discarded + outcome.left_out.get(bean.__name__, 0)
        for row in outcome.filtered_rows if options_of(bean).emit else ():
            key = row.read_key() if row.bean is bean else None
            if key is None or (item_id := self._id_of_key(bean, key)) is None:
                continue
            if row.is_left_out:
                self.dropped |= dict.fromkeys([item_id, LEFT_OUT + name, *spellings(name, key)], "")
                unknown -= 1
            else:
                self.given[item_id] = name
        return not (unknown or (outcome.discarded and _has_links(bean)))

    def _id_of_key(self, bean: type[Bean], key: dict[str, Any]) -> str | None:
        stand_in = object.__new__(bean)
        vars(stand_in).update({each.name: None for each in fields(stand_in)} | key)
        # A user's serializer may not take None.
        with suppress(Exception):
            return self._id_of(stand_in)
        return None

    def _list_turned(self, turn: Turn, request: Request) -> None:
        if (reading := self._reading(request)) is None:
            return
        reading.has_zero_total |= turn.total == 0
        if turn.stopped:
            reading.doubt(State.SKIPPED, f"may not be the end of its list, since {turn.stopped}")
        elif turn.total is not None and turn.position.rows < turn.total:
            reading.doubt(State.SKIPPED, f"ends a list after {turn.position.rows:,} of its {turn.total:,} rows")
        elif turn.has_failed:
            reading.doubt(State.FAILED, "has a list with a page that failed")
        elif turn.next is None and "." not in turn.name and request.meta.get(meta.PAGING, {}).get("may_end"):
            reading.end = turn
            if self.key_of and turn.is_past_end and not (turn.position.has_all or turn.is_repeat):
                self._look_beyond(request, request.meta.get(meta.STANDS_FOR) or self.key_of(request).hex(), turn)
        elif "." in turn.name and self.key_of and turn.name in _leading_fields(self._beans_of(request)):
            self._note_reply(turn, f"{self.key_of(request).hex()} {turn.name} {turn.position.first.url}")

    def _note_reply(self, turn: Turn, list_id: str) -> None:
        """An `Ajax` list of links may end too early as well. Its replies are known by their places in it."""
        number = turn.position.pages + turn.is_past_end
        key, following = (blake2b(f"{list_id} {n}".encode(), digest_size=16).hexdigest() for n in (number, number + 1))
        if not turn.is_past_end:
            # Which links it gave is not known, so it names itself, and is never found to have moved.
            self.listings[key] = json.dumps(["", [key], following])
        elif not (turn.position.has_all or turn.is_repeat):
            self.asked[f"{key} {key}"] = json.dumps(Note(State.END, url=_shown(turn.url), kind=REPLY))

    def _look_beyond(self, request: Request, key: str, end: Turn) -> None:
        """Ask for the page after a doubtful end. If that has rows, the list goes on, and the end was a broken page."""
        ends = [*request.meta[meta.PAGING].get("ends", ()), key]
        pages, rows = end.position.pages, end.position.rows
        if ends[0] in self.doubted_ends:
            is_doubtful = len(ends) <= MAX_FAILURES_IN_A_ROW
        else:
            # Most lists end with a page that is shorter than the others.
            is_doubtful = len(ends) == 1 and pages > 1 and rows % pages == 0
        if is_doubtful and (following := request_beyond(self._crawler, end.name, request)):
            following.meta[meta.PAGING]["ends"] = ends
            self._ask(following, None, "was skipped")
            self._crawler.engine.crawl(following)

    def _list_cut_short(self, request: Request) -> None:
        if reading := self._reading(request):
            reading.doubt(State.FAILED, "has a list that was cut short")
        else:
            self.asked["cut short"] = json.dumps(Note(State.FAILED, "was cut short", _shown(request.url), ANYTHING))

    def _item_dropped(self, item: Any, response: object) -> None:
        if isinstance(item, Bean) and options_of(type(item)).key:
            if item_id := self._id_of(item):
                self.dropped[item_id] = ""
            else:
                self.lost(type(item), response)

    def _end(self, attempt: Attempt) -> None:
        reading = self._readings.pop(attempt, None) or _Reading()
        if self.key_of is None or attempt.interrupted:
            return
        request = attempt.request
        for dropped in reading.offered.values():
            is_offsite = _site(dropped.url) != _site(request.url)
            self._ask(dropped, None, "was left out", State.BARREN if is_offsite else State.SKIPPED)
        key, note = self.key_of(request).hex(), self._ending(attempt, reading)
        first = request.meta.get(meta.STANDS_FOR, key)
        if self._is_endless:
            key = first
            if note.state is State.DEAD:
                self.dead[key] = page_id(request), note.reach
            else:
                self.dead.pop(key, None)
        elif meta.CHAIN in request.meta:
            self.ended |= dict.fromkeys(
                [first, *request.meta[meta.CHAIN]], json.dumps(self._of_source(request, reading, note))
            )
        if not self._is_endless and note.state <= State.BARREN and attempt.response is not None:
            reach = self._reach_of_page(request)
            if reach.rows or (reach.leads_on and not reach.singles) or meta.PAGING in request.meta:
                frame = _frame(attempt.response)
                if reading.has_content and (not note.state or note.kind == HUB):
                    self.listings[first] = json.dumps([frame, reading.links, reading.following])
                # An error page in the site's own layout has the same headings as an empty listing.
                elif note.state and (reading.has_zero_total or not frame.startswith("page")):
                    note = note._replace(frame=frame)
                if reading.has_item_links:
                    self.listings[first + HAD_ITEMS] = ""
            if reading.has_content and (ends := request.meta.get(meta.PAGING, {}).get("ends")):
                self.ended[ends[0] + HOLE] = ""
        self.ended[key] = text = json.dumps(note) if note.state else READ
        if meta.CHAIN not in request.meta:
            self.ended[first] = text

    def _ending(self, attempt: Attempt, reading: _Reading) -> Note:
        request, response = attempt.request, attempt.response
        beans, reach = self._beans_of(request), self._reach_of_page(request)
        is_stray = meta.CHAIN in request.meta and not beans
        if response is not None and response.status in (404, 410) and _is_named_by_url(request) and not is_stray:
            # All that is on a start's list would go at a stroke.
            is_list = bool(reach.rows) and "is_start_request" in request.meta
            reach = reach._replace(leads_on=reach.leads_on or is_list)
            return Note(State.DEAD, f"answered {response.status}", reach=reach)
        if attempt.reason:
            return Note(State.FAILED, "failed", reach=reach)
        if response is None:
            reading.doubt(State.SKIPPED, "was ignored")
        elif reading.has_content or (request.callback and not beans):
            if silent := [name for name in (*reach.rows, *reach.singles) if name not in reading.gave]:
                reading.doubt(State.WITHHELD, f"gave no {silent[0]}", " ".join(silent))
            elif reading.readers and not (any(reach[1:]) or reading.has_item_links or reading.has_zero_total):
                reading.doubt(State.BARREN, "no longer links to any item", HUB)
        elif meta.VISITED not in request.meta and not reading.readers:
            reading.doubt(State.SKIPPED, "was not read")
        elif not (end := reading.end):
            reading.doubt(State.BARREN, "gave no item and no link")
        elif "ends" in request.meta[meta.PAGING]:
            reading.doubt(State.WITHHELD, "is past the end of its list")
        elif not (end.position.has_all or end.is_repeat):
            why = "may be a block page, since its list used to end with another kind of page"
            reading.doubt(State.END, why, f"end {end.name} {_look(response)}")
        return reading.note._replace(reach=reach) if reading.note.state else reading.note

    def _of_source(self, request: Request, reading: _Reading, note: Note) -> Note:
        """How a page ended that was redirected to this one, which may be a page of another thing."""
        if note.state > State.WITHHELD:
            return note
        beans = self._beans_of(request.replace(url=_first_url(request)))
        if reading.readers and not set(reading.readers).issuperset(beans):
            return Note(State.BARREN, "was redirected")
        singles = self._reach_of(beans).singles
        return Note(State.WITHHELD, "was redirected", kind=" ".join([*singles, note.kind])) if singles else note


def spellings(bean: str, key: dict[str, Any]) -> list[str]:
    """What code is likely to make of a key: its letters and digits, whole and then with words cut off either end."""
    words = _WORD.findall(" ".join(str(key[name]) for name in sorted(key)).casefold())
    cuts = range(1, min(len(words), 8))
    parts = [words, *(words[cut:] for cut in cuts), *(words[:-cut] for cut in cuts)]
    return [f"~{bean} {''.join(part)}" for part in parts]


def _loses_links_or_rows(bean: type[Bean], outcome: Outcome) -> bool:
    """A field that failed and left its item with a default does not count, unless it leads somewhere."""
    leading = {str(step.place) for reader in nested_readers([bean]) for step in reader.steps if step.needs.follows}
    asks_more = any(hasattr(reader.bean, "more_requests") for reader in nested_readers([bean]))
    return asks_more or any(
        f"{each.bean}.{each.field}" in leading or (each.dropped and (leading or each.bean == bean.__name__))
        for each in outcome.problems
    )


def _has_links(bean: type[Bean]) -> bool:
    return any(
        hasattr(reader.bean, "more_requests") or any(step.needs.follows for step in reader.steps)
        for reader in nested_readers([bean])
    )


def _leading_fields(beans: list[type[Bean]]) -> set[str]:
    steps = (step for reader in nested_readers(beans) for step in reader.steps)
    return {str(step.place) for step in steps if step.needs.follows or any(map(_has_links, step.needs.nested))}


def _has_blank_key(bean: Bean, names: Sequence[str]) -> bool:
    """An empty text is a key like any other to the record, but more likely one that was not found."""
    return all(getattr(bean, name, None) == "" for name in names)


def _is_named_by_url(request: Request) -> bool:
    """Items are filed by their page's URL, which posts, views and variants share. A list's pages shift their rows."""
    is_later_page = "progress" in request.meta.get(meta.PAGING, ())
    return request.method == "GET" and not (is_later_page or view_of(request.url) or meta.VARIANT in request.meta)


def _look(response: Response) -> str:
    """What the empty pages of a list have in common, and a block page has not: their tags, or their JSON keys."""
    if response.status >= 400 or not response.body.strip():
        return str(response.status)
    return f"{response.body.lstrip()[:1]!r} {crc32(b''.join(sorted(set(_LAYOUT.findall(response.body)))))}"


def _frame(response: Response) -> str:
    """What a listing keeps when it becomes empty, and most block pages have not: its headings, or its top JSON keys."""
    body = response.body.lstrip()
    if body.startswith(b"["):
        return "array"
    if body.startswith(b"{"):
        with suppress(ValueError, RecursionError):
            data = json.loads(body)
            has_error = data.get("error") or data.get("errors") or data.get("success") is False
            return "" if has_error else f"object {crc32(json.dumps(sorted(data)).encode())}"
    headings = b" ".join(text for _, text in _HEADINGS.findall(body)).translate(None, b"0123456789").split()
    return f"page {crc32(b' '.join(headings))}" if headings else ""


def _first_url(request: Request) -> str:
    return str(request.meta.get("redirect_urls", [request.url])[0])


def _site(url: str) -> list[str]:
    return (urlsplit(url).hostname or "").split(".")[-2:]


def _shown(url: str) -> str:
    return hide_credentials(url)[:200]
