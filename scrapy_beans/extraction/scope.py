"""The state of one page's reading, and the part of it that a field sees."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.bean import holds_failure
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction.failure import DownloadError, FieldRef, describe, is_scrapys, kind_of_fetch_error
from scrapy_beans.extraction.outcome import FoundLink, Outcome, Problem
from scrapy_beans.parsing.page import Fetch, FetchRequest, Fragment, Page

if TYPE_CHECKING:
    from scrapy_beans.extraction.bean_reader import Step
    from scrapy_beans.extraction.conditions import Condition

_TAG = re.compile("<[a-zA-Z]")

StoreFile = Callable[[FetchRequest], Awaitable[StoredFile]]


class FieldObserver(Protocol):
    """Sees each field of one reading, at any depth."""

    def read_field(self, bean: type[Bean], step: Step, scope: Scope) -> Any:
        """Called in place of `step.read(scope)`. It must call that, and return or raise what that does."""

    def reply_received(self, name: str, scope: Scope, reply: Page) -> None:
        """The field `name` of the scope's bean is about to read an `Ajax` reply."""


@dataclass(slots=True)
class Reading:
    """What all the fields that read a page share. An `Ajax` reply gets a copy with its own `params` and `chain`."""

    page: Page
    fetch: Fetch
    params: Mapping[str, str]
    carried: Mapping[str, Any]
    trail: Sequence[str]
    variable_names: Sequence[str]
    # Outside a crawl there is no event loop to keep free, and starting one would cost more than most scripts.
    may_block: bool = False
    # Reads the percent-escapes in the page's URL that are not UTF-8.
    url_encoding: str | None = None
    # The names that the linking bean would have carried, or carried in part, but failed to read.
    carried_failed: Collection[str] = ()
    store_file: StoreFile | None = None
    observer: FieldObserver | None = None
    # The `Ajax` requests that led to this reply, by which a loop is noticed.
    chain: tuple[object, ...] = ()
    outcome: Outcome = field(default_factory=Outcome)
    replies: dict[object, asyncio.Future[Page]] = field(default_factory=dict)

    def note_close_spider(self, error: Exception) -> None:
        """To be called with whatever a user's code raises, so that `CloseSpider` is not taken for a bad field."""
        if self.outcome.stop is None and is_scrapys(error, "CloseSpider"):
            self.outcome.stop = error

    async def download(self, request: FetchRequest) -> Page:
        """A good reply, or a `ReadError`. Identical GETs share one request."""
        if request.method != "GET" or request.body:
            return await self._download(request)
        key = (request.url, frozenset(request.headers.items()), request.bean)
        if key not in self.replies:
            self.replies[key] = asyncio.ensure_future(self._download(request))
        return await self.replies[key]

    async def _download(self, request: FetchRequest) -> Page:
        if not is_web_url(request.url):
            advice = "" if self.page.url else "Pass url= so that a relative one can be resolved."
            raise ReadError(f"{request.url!r} is not an http or https URL", advice)
        try:
            reply = await self.fetch(request)
        except Exception as error:
            self.note_close_spider(error)
            cause = error.fault if isinstance(error, ReadError) else describe(error)
            fault, advice = f"{request.method} {request.url} failed: {cause}", getattr(error, "advice", "")
            raise DownloadError(fault, advice, kind=kind_of_fetch_error(error)) from error
        if not isinstance(reply, Page):
            raise ReadError(f"fetch returned {type(reply).__name__}", "Return a Page.")
        accepted = options_of(request.bean).accept_status if request.bean else ()
        if not 200 <= reply.status < 300 and reply.status not in accepted:
            fault = f"{request.method} {request.url} answered with status {reply.status}"
            raise DownloadError(fault, kind="not_found" if reply.status in (404, 410) else "download")
        if not reply.url:
            return Page(reply.body, request.url, status=reply.status, headers=reply.headers, encoding=reply.encoding)
        return reply


def is_web_url(value: object) -> bool:
    return isinstance(value, str) and value[:8].lower().startswith(("http://", "https://"))


class PartialItem(dict[str, Any]):
    """The values of a bean that is being read. `fault` is the first problem that dropped it."""

    fault: Problem | None = None
    unfilled: frozenset[str] = frozenset()
    # The fields that asked for a carried value that had failed. Each has failed too, unless it finds another value.
    lacking: frozenset[str] = frozenset()
    # Known once the reading of the bean has ended.
    failed: Collection[str] = ()
    # The finished bean, if there is a `when=` to ask about it.
    bean: Bean | None = None
    # Whether the class option `when=` has said no.
    is_left_out: bool = False


class Following(NamedTuple):
    """How a `Link` field wants its links followed."""

    bean: type[Bean] | None
    carry: tuple[str, ...]
    start: bool
    source: str
    when: Condition | None = None


# A nested list keeps the place of links that arrive later, so that their order never depends on the network.
Links = list["tuple[str, Following, PartialItem] | Links"]


def gather_links(links: Links, reading: Reading) -> None:
    """Put each link in the outcome's `links` or `unfollowed`. A `when=` is asked once for each bean."""
    outcome = reading.outcome
    answers: dict[tuple[int, Condition], str] = {}
    for url, (bean, carry, start, source, when), values in _flattened(links):
        link = FoundLink(url, bean, {}, start, source)
        if carry:
            link.carried = {name: values[name] for name in carry if values.get(name) is not None}
            link.carried_failed = [name for name in carry if _has_failed(values, name)]
        if when is not None:
            if (key := (id(values), when)) not in answers:
                answers[key] = _left_by(when, source, values, reading)
            link.left_by = answers[key]
        (outcome.unfollowed if link.left_by else outcome.links).append(link)


def _flattened(links: Links) -> Iterator[tuple[str, Following, PartialItem]]:
    for entry in links:
        if isinstance(entry, list):
            yield from _flattened(entry)
        else:
            yield entry


def _left_by(when: Condition, source: str, values: PartialItem, reading: Reading) -> str:
    try:
        return "" if when.holds(values, reading) else "when"
    except ReadError as error:
        # A bean that was dropped has reported the cause already.
        if values.fault is None:
            place = FieldRef.of(when.bean, source.rpartition(".")[2], when.source)
            reading.outcome.problems.append(place.problem(error, reading.page.url, dropped=True))
        return "undecided"


def _has_failed(values: PartialItem, name: str) -> bool:
    """A bean that was dropped lacks the field that dropped it, and those that it then did not read."""
    return name not in values or name in values.failed or holds_failure(values[name])


@dataclass(slots=True)
class Scope:
    """Where a field reads: a page, and in it an element (`node`) or a JSON value (`data`), for one bean."""

    reading: Reading
    page: Page
    values: PartialItem
    links: Links
    node: Any = None
    data: Any = None

    @property
    def lang(self) -> str | None:
        # An Ajax reply usually has no <html lang>, so it takes that of the page that asked for it.
        return self.page._lang or self.reading.page._lang

    def copy(self) -> Scope:
        return Scope(self.reading, self.page, self.values, self.links, self.node, self.data)

    def at_data(self, data: Any) -> Scope:
        if isinstance(data, str):
            return Scope(self.reading, Fragment(data, self.page), self.values, self.links, None, data)
        return Scope(self.reading, self.page, self.values, self.links, self.node, data)

    def at_node(self, node: Any) -> Scope:
        """The scope of a row: an element, or a comment or other text that holds markup."""
        page = self.page
        if isinstance(node, str):
            if _TAG.search(node):
                page, node = Fragment(node, page), None
        elif (filled := page._document.with_templates) is not None and node.parser is filled.root.parser:
            page = copy(page)
            page._document = filled
        return Scope(self.reading, page, self.values, self.links, node)

    def for_later(self) -> Scope:
        """The scope for work that goes on after an `await`."""
        links: Links = []
        self.links.append(links)
        return Scope(self.reading, self.page, self.values, links, self.node, self.data)

    def note_failed(self, name: str) -> None:
        self.reading.outcome.note_failed(self.values, name)

    def has_failed(self, names: Iterable[str]) -> bool:
        """Whether any of these fields of the bean has failed so far."""
        failed = self.reading.outcome.failed.get(id(self.values))
        return failed is not None and not failed.isdisjoint(names)

    def report(self, place: FieldRef, error: Exception) -> None:
        """Record a failure that the field survives."""
        if not getattr(error, "reported", False):
            self.reading.outcome.problems.append(place.problem(error, self.page.url))


# A reader returns the field's value, or None for absence (an empty list is absence), or raises. Only one that
# really has to wait returns a coroutine, which then does one of those: all other reading is plain calls.
Reader = Callable[[Scope], Any]
# The same for one match: its text, its element or its JSON value.
Refiner = Callable[[Any, Scope], Any]
