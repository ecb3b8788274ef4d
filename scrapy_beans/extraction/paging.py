"""Going through a list page by page: the rules for its end, its failed pages and its total.

A routed bean and an `Ajax` field both use `Paging`. They differ only in who fetches the next page.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any
from urllib.parse import urljoin

from scrapy_beans.beans import Bean, Field, Shape, options_of
from scrapy_beans.beans.pager import ListPage, NoWayOn, Pager
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import CompileContext, Requirements, selector_of
from scrapy_beans.extraction.bean_reader import nested_readers
from scrapy_beans.extraction.conditions import RowTests
from scrapy_beans.extraction.failure import FieldFailure, FieldRef
from scrapy_beans.extraction.matches import arrived, is_absent
from scrapy_beans.extraction.outcome import Outcome
from scrapy_beans.extraction.scope import PartialItem, Reading, Scope, is_web_url
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.parsing.json import compile_path
from scrapy_beans.parsing.page import FetchRequest, Page
from scrapy_beans.routing import UrlTemplate, query_params, without_anchor

MAX_FAILURES_IN_A_ROW = 3
# How sites refuse a page past the last, as WordPress does with 400. Only a known end tells that from a fault.
_OUT_OF_RANGE = (400, 410, 416, 422)
_NUMBER = re.compile("([0-9]+)")


@dataclass(frozen=True)
class Position:
    """How far a list has come, before the page that `request` asks for."""

    request: FetchRequest
    first: FetchRequest
    pages: int = 0
    rows: int = 0
    total: int | None = None
    is_judged: bool = True
    """False if the list began past its first page or ran into one already seen, so that its total says nothing."""
    failures: int = 0
    """How many pages in a row have just failed."""
    first_digests: Sequence[str] = ()
    last_digests: Sequence[str] = ()
    by_headers: bool = False
    """Whether only its headers tell the request from the one before."""
    is_beyond: bool = False
    """Whether the page before seemed to be past the end, and this one is asked for only to make sure."""

    @property
    def has_all(self) -> bool:
        return self.total is not None and self.rows >= self.total

    @property
    def expects_end(self) -> bool:
        """Whether the list has shown its end already, so that the site may well refuse the page."""
        return self.has_all or self.is_beyond


@dataclass
class Turn:
    """What one page means for its list, whose `name` is "Bean" or "Bean.field". With no `next`, the list has ended."""

    name: str
    url: str
    position: Position
    """The list with this page counted."""
    next: Position | None = None
    rows: int = 0
    is_past_end: bool = False
    """The page only shows that the list has ended. What it holds is not given."""
    is_repeat: bool = False
    """It is past the end because it has the rows of an earlier page."""
    has_failed: bool = False
    cut: str = ""
    """Why the rest of the list cannot be reached."""
    error: Exception | None = None
    """What kept the pager from finding the next page."""
    warning: str = ""
    stopped: str = ""
    """Why the list may have ended early, though no page failed."""
    wants_total: bool = False
    follows_gap: bool = False
    """The page has rows, though the one before it seemed to be past the end."""

    @property
    def total(self) -> int | None:
        """The number of rows to hold the list to, if it has ended and can be judged."""
        return self.position.total if self.next is None and self.position.is_judged else None


@dataclass(frozen=True)
class PageRows:
    """A page's rows. It repeats another page if they have one of their `digests` in common."""

    count: int = 0
    digests: Sequence[str] = ()

    @classmethod
    def of(cls, values: Sequence[Any], *, compared: bool = True) -> PageRows:
        return cls(len(values), [_digest(values)] if values and compared else ())


RowFinder = Callable[[Page, object], PageRows]
"""Finds the rows of a page. The second argument is what was read from them, or None if only their number matters."""


def row_finder(selector: str, *, spreads: bool = True) -> RowFinder:
    """For a JSONPath or a CSS selector, as `each` takes. If it `spreads`, a match that is an array holds rows."""
    if selector.startswith("$"):
        find = compile_path(selector).find

        def in_json(page: Page, read: object) -> PageRows:
            matches = (match if spreads and isinstance(match, list) else [match] for match in find(page._json()))
            rows = [row for match in matches for row in match]
            return PageRows() if all(map(is_absent, rows)) else PageRows.of(rows, compared=read is not None)

        return in_json
    query = compile_css(selector)

    def in_markup(page: Page, read: object) -> PageRows:
        document = page._document
        nodes = [node for node in query.all(document, None) if not _is_header_or_footer(node)]
        if not nodes or read is None:
            return PageRows(len(nodes))
        # A row's markup may hold a token that is new each time, so its text and its values count as well.
        markup, texts = [document.html(node, True) for node in nodes], [document.text(node) for node in nodes]
        return PageRows(len(nodes), [_digest(markup), *([_digest([texts, read])] if read else ())])

    return in_markup


def _is_header_or_footer(node: Any) -> bool:
    if getattr(node, "tag", None) != "tr":
        return False
    return node.parent.tag in ("thead", "tfoot") or {cell.tag for cell in node.iter() if cell.is_element_node} == {"th"}


def _stated_error(page: Page) -> str:
    """GraphQL servers, MediaWiki and many other APIs send their errors with status 200."""
    data = None if page._is_markup else page._json_or_error
    error = isinstance(data, dict) and (data.get("errors") or data.get("error"))
    return f"the page has no rows, and gives the error {error!r:.200}" if error else ""


def _digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()


def identity(request: FetchRequest, *, headers: bool = True) -> str:
    """Equal for requests that ask for the same page."""
    sent = sorted((name.lower(), value) for name, value in request.headers.items()) if headers else []
    return _digest([request.method, request.url, request.body, sent])


def is_same_request(one: FetchRequest, other: FetchRequest) -> bool:
    return identity(one) == identity(other)


class UrlPager(Pager):
    """A pager that the page gives a URL: the value of a field, as when `next=` is one. With no field it never pages."""

    def __init__(self, url: Field | None = None) -> None:
        self.fields = {} if url is None else {"url": url}

    def next_request(self, page: ListPage) -> str | None:
        # An API may end its pages with false or 0, as well as with null.
        if not (url := page.values.get("url")):
            return None
        if type(url) not in (str, int):
            raise FieldFailure(f"next= gave {str(url)[:80]!r}, which is not a URL", text=str(url))
        return str(url)

    def is_first(self, page: ListPage) -> bool:
        """What changes in the next URL is the place in the list, whatever the site calls it."""
        if not (url := self.next_request(page)):
            return super().is_first(page)
        here, there = page.request.url, urljoin(page.page._base_url, url)
        after = query_params(there)
        places = [value for name, value in query_params(here).items() if after.get(name, value) != value]
        old, new = (_NUMBER.split(each.partition("?")[0]) for each in (here, there))
        if old[::2] == new[::2]:
            places += [number for number, other in zip(old[1::2], new[1::2], strict=True) if number != other]
        return all(place.lstrip("0") in ("", "1", "*") for place in places)


class Paging:
    """A `next=` and a `total=`, compiled. `place` is where the pager was declared."""

    def __init__(
        self,
        bean: type[Bean],
        place: FieldRef,
        name: str,
        declared: object,
        total: Field | None,
        needs: Requirements,
        templates: Sequence[UrlTemplate] = (),
    ) -> None:
        if not isinstance(declared, Field | Pager | None):
            raise DeclarationError(f'{declared!r} is not a field or a pager. Give one such as PageNumber("page").')
        self.pager = pager = declared if isinstance(declared, Pager) else UrlPager(declared)
        if type(pager).next_request is Pager.next_request:
            raise DeclarationError(f"the pager {type(pager).__name__} needs a next_request method.")
        pager.check()
        self.name, self._templates = name, templates
        self.place = replace(place, selector=selector_of(declared) if isinstance(declared, Field) else place.selector)
        context = CompileContext(bean, self.place, Shape.of(Any), needs)
        self._readers = {key: context.compile(each) for key, each in pager.fields.items()}
        self._total_place = replace(
            place, field="total" if name == place.bean else place.field, selector=selector_of(total)
        )
        total_context = CompileContext(bean, self._total_place, Shape.of(int), needs)
        self._read_total = None if total is None else total_context.compile(total)

    @property
    def compares_rows(self) -> bool:
        return self.pager.counts_pages or self.pager._ends_at_repeat

    def may_end(self, position: Position) -> bool:
        """Whether the page is asked for only to find out if there is one."""
        return self.pager.counts_pages and position.pages > 0

    def end_statuses(self, position: Position) -> tuple[int, ...]:
        """The statuses by which the site may say that there is no such page."""
        if not self.may_end(position):
            return ()
        # The site's own links never lead beyond its first empty page, so its code may not be ready for that.
        return (404, *(_OUT_OF_RANGE if position.expects_end else ()), *((500,) if position.is_beyond else ()))

    def is_no_page(self, position: Position, page: Page) -> bool:
        return page.status in self.end_statuses(position) or (self.may_end(position) and not page.body.strip())

    def past_end(self, position: Position) -> Turn:
        return self._turn(position, position, is_past_end=True)

    def beyond(self, position: Position) -> Position | None:
        """The place after a page that seemed to be past the end, had it been as long as the others."""
        page = replace(self._blank(position), rows=max(position.rows // position.pages, 1))
        try:
            request = self._checked(self.pager.next_request(page), page)
        except Exception:
            # A user's pager may need a value from the page.
            return None
        return replace(position, request=request, is_beyond=True) if request else None

    def declined(self, position: Position, option: str) -> Turn:
        """Take in a later page that `only_if` or `exclude` rules out. A counted list has to end at some such page."""
        is_expected = self.pager.counts_pages or position.has_all
        return self._turn(position, position, stopped="" if is_expected else f"`{option}` rules out the page")

    def check_for_error(self, position: Position, page: Page, rows: PageRows) -> None:
        """Raises `ReadError` if the site has sent an error in the place of a page that it has promised."""
        is_promised = position.pages and (position.total is not None or not self.pager.counts_pages)
        if is_promised and not (rows.count or position.expects_end) and (error := _stated_error(page)):
            raise ReadError(error)

    def redirected(self, position: Position, final: FetchRequest) -> Position:
        """A list goes on from where its first page was redirected to, unless that would lose its place."""
        if position.pages or (final.method == position.request.method and not self._is_first(self._blank(position))):
            return position
        return replace(position, request=final, first=final)

    async def turn(self, position: Position, scope: Scope, rows: PageRows) -> Turn:
        """Take in a page that has been read."""
        pager = self.pager
        if self.may_end(position) and not rows.count:
            return replace(self.past_end(position), stopped="" if position.expects_end else _stated_error(scope.page))
        if self.compares_rows and (turn := self._repeat(position, rows)):
            return turn
        scope = Scope(replace(scope.reading, observer=None), scope.page, PartialItem(scope.values), [])
        after = replace(
            position,
            pages=position.pages + 1,
            rows=position.rows + rows.count,
            total=await self._total(scope, position.total),
            failures=0,
            is_beyond=False,
            first_digests=position.first_digests or rows.digests,
            last_digests=rows.digests,
        )
        page = ListPage(position.request, position.first, scope.page, rows.count, {}, self._templates)
        try:
            page = replace(page, values={key: await arrived(read(scope)) for key, read in self._readers.items()})
            if not position.pages:
                after = replace(after, is_judged=after.is_judged and self._is_first(page))
            request = None if pager.counts_pages and not rows.count else self._checked(pager.next_request(page), page)
        except Exception as error:
            scope.reading.note_close_spider(error)
            cut = str(FieldFailure.of(error))
            return self._turn(
                position, after, rows=rows.count, cut=cut, error=None if type(error) is NoWayOn else error
            )
        if request is None:
            return self._turn(position, after, rows=rows.count)
        if is_same_request(request, position.request) or is_same_request(request, position.first):
            return self._turn(position, replace(after, is_judged=False), rows=rows.count)
        by_headers = identity(request, headers=False) == identity(position.request, headers=False)
        return self._turn(position, after, rows=rows.count, next=replace(after, request=request, by_headers=by_headers))

    def failed(self, position: Position, reason: str, *, may_step: bool = True) -> Turn:
        """Take in a page that could not be fetched or read."""
        page, request = self._blank(position), None
        after = replace(position, pages=position.pages + 1, failures=position.failures + 1)
        if not position.pages:
            after = replace(after, is_judged=after.is_judged and self._is_first(page))
        if self.pager.counts_pages and position.expects_end:
            return self._turn(position, after, has_failed=True)
        if may_step and position.failures < MAX_FAILURES_IN_A_ROW:
            try:
                request = self._checked(self.pager.after_failure(page), page)
            except Exception as error:
                reason = f"{reason}; {FieldFailure.of(error)}"
        if request is None:
            return self._turn(position, after, has_failed=True, cut=reason)
        return self._turn(position, after, has_failed=True, next=replace(after, request=request))

    def _turn(self, before: Position, after: Position, **facts: Any) -> Turn:
        facts |= {"wants_total": self._read_total is not None, "follows_gap": before.is_beyond and not after.is_beyond}
        return Turn(self.name, before.request.url, after, **facts)

    def _blank(self, position: Position) -> ListPage:
        request = position.request
        return ListPage(
            request, position.first, Page("", request.url), 0, dict.fromkeys(self._readers), self._templates
        )

    def starts_list(self, url: str) -> bool:
        """Whether the URL, by its look, is that of a list's first page."""
        request = FetchRequest(url)
        return self._is_first(self._blank(Position(request, request)))

    def _is_first(self, page: ListPage) -> bool:
        try:
            return self.pager.is_first(page)
        except Exception:
            # Whatever is wrong with the request, `next_request` reports it.
            return False

    def _repeat(self, position: Position, rows: PageRows) -> Turn | None:
        """Past their last page, some sites give that page again, and some the first."""
        if set(rows.digests).isdisjoint((*position.last_digests, *position.first_digests)):
            return None
        turn = replace(self.past_end(position), is_repeat=True)
        if position.pages == 1 and not position.has_all:
            name = getattr(self.pager, "name", None)
            advice = f"{name!r} may be the wrong name for the parameter" if name else "the pager may be wrong"
            turn.warning = f"the second page repeats the first. Unless the list has only one page, {advice}"
        return turn

    async def _total(self, scope: Scope, known: int | None) -> int | None:
        """The latest page is right, as rows may come and go while the list is read."""
        try:
            total = self._read_total and await arrived(self._read_total(scope))
        except Exception as error:
            scope.report(self._total_place, error)
            return known
        return total if type(total) is int and total >= 0 else known

    def _checked(self, wanted: object, page: ListPage) -> FetchRequest | None:
        """The pager's answer as a whole request, without the secrets that its origin may not have."""
        before = page.request
        if wanted is None:
            return None
        if isinstance(wanted, str):
            wanted = replace(before, url=wanted)
        if not isinstance(wanted, FetchRequest):
            raise ReadError(f"the pager gave {wanted!r:.80}", "Return a FetchRequest, a URL or None.")
        url = without_anchor(urljoin(page.page._base_url, wanted.url.strip()))
        if not is_web_url(url):
            raise ReadError(f"{url!r:.200} is not an http or https URL")
        # A new body was written for the new address.
        kept = wanted.body if wanted.body == before.body else b""
        request = replace(wanted, body=kept, referer=before.referer, bean=before.bean)._sent_to(url, before.url)
        return replace(request, body=wanted.body)


class BeanPaging(Paging):
    """The class options `next=` and `total=`, for a bean that reads whole pages."""

    def __init__(self, bean: type[Bean], templates: Sequence[UrlTemplate]) -> None:
        options, name = options_of(bean), bean.__name__
        self.needs = Requirements()
        self._find_rows = row_finder(options.each) if options.each else None
        self._row_tests = RowTests.of(bean)
        self._has_elements = not (options.each or "$").startswith("$")
        needs = [step.needs for reader in nested_readers([bean]) for step in reader.steps]
        has_rows = options.each or not needs or any(each.follows or each.all_values for each in needs)
        # Twice, so that a fault is laid at the option that has it.
        for option, total in (("next", None), ("total", options.total)):
            try:
                super().__init__(bean, FieldRef.of(bean, "next"), name, options.next, total, self.needs, templates)
                if not has_rows and (total is not None or self.pager.counts_pages):
                    raise DeclarationError("it counts rows, and the bean has none. Give it `each`, or a followed link.")
            except DeclarationError as error:
                raise type(error)(f"{name}.{option}: {error}") from None

    async def conclude(self, position: Position, reading: Reading) -> Outcome:
        """The outcome of a page that has been read, with its `turn`. It is empty if the page is past the end."""
        outcome, page = reading.outcome, reading.page
        if outcome.declined_by:
            return replace(outcome, turn=self.declined(position, outcome.declined_by) if position.pages else None)
        try:
            rows, fault = self._rows(outcome, page), ""
            self.check_for_error(position, page, rows)
        except ReadError as error:
            rows, fault = PageRows(), str(error)
            if not outcome.problems:
                outcome.problems.append(self.place.problem(error, page.url))
        if fault and self.pager.counts_pages:
            turn = self.failed(position, fault)
        else:
            turn = await self.turn(position, Scope(reading, page, PartialItem(), []), rows)
            if fault:
                turn = replace(turn, has_failed=True, cut="" if turn.next else fault, error=None)
        if turn.is_past_end:
            return Outcome(turn=turn)
        if turn.error is not None:
            outcome.problems.append(self.place.problem(turn.error, page.url))
        outcome.turn = turn
        return outcome

    def _rows(self, outcome: Outcome, page: Page) -> PageRows:
        """Raises `ReadError` if the page could not be read, which must not pass for its being empty."""
        links = list(dict.fromkeys(link.url for link in (*outcome.links, *outcome.unfollowed)))
        if self._find_rows is None:
            faults = (each for each in outcome.problems if each.cause in ("unreadable", "download"))
            if not links and self.pager.counts_pages and (fault := next(faults, None)):
                raise ReadError(fault.message.rstrip("."))
            return PageRows.of(links, compared=self.compares_rows)
        read = [*outcome.beans, *links] if self.compares_rows else None
        rows = self._find_rows(page, read)
        if self._row_tests and outcome.rows and not rows.count:
            # `Column` has found data in rows that look like a header or footer, so the page is not past the end.
            return PageRows(outcome.rows, [_digest([outcome.reads, read])])
        # The bean's fields may know more of the matches for headers.
        return replace(rows, count=min(rows.count, outcome.rows)) if self._has_elements else rows
