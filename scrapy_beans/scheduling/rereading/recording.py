"""Noting what each part of the rules finds on each page, and which items and values the page gives."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.errors import DeclarationError, FrontierError
from scrapy_beans.extraction import Outcome
from scrapy_beans.frontier.store import Done, Lease
from scrapy_beans.runtime.attempts import Attempt
from scrapy_beans.runtime.registry import registry_for
from scrapy_beans.runtime.spider import RegistryProtocol
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.rereading.comparing import compare, found_by, values_of
from scrapy_beans.scheduling.rereading.ledger import Book, Ledger, Reading
from scrapy_beans.scheduling.rereading.rules import DOWNLOAD, BeanRules, Rules, short_hash
from scrapy_beans.scheduling.serializer import RequestSerializer

SAMPLES = 5
"""A part's values are noted on so many pages, and after that on its 8th, its 16th, its 32nd and so on."""


@dataclass(slots=True)
class _Page:
    earlier: Reading
    """Blank unless the page is being read again."""
    given: Counter[str]
    reading: Reading = field(default_factory=Reading)
    lost_items: bool = False


class ReadingRecorder:
    """Every page is recorded, since a rule that found something may have found the wrong thing."""

    def __init__(
        self, crawler: Crawler, ledger: Ledger, serializer: RequestSerializer, rules: dict[RegistryProtocol, Rules]
    ) -> None:
        self._crawler, self._ledger, self._serializer, self._rules = crawler, ledger, serializer, rules
        self._attempts = CrawlState.of(crawler).attempts
        self._pages: WeakKeyDictionary[Attempt, _Page] = WeakKeyDictionary()
        self._books: dict[tuple[object, ...], Book] = {}
        self._finds: Counter[tuple[str, str]] = Counter()
        self.has_compared = False
        """Whether a page has shown what an edit does to its values, since this was last cleared."""
        self._ended: dict[Lease, tuple[Book, Reading]] = {}
        self._count = 0
        crawler.signals.connect(self._page_read, signals.page_read)
        crawler.signals.connect(self._item_error, scrapy_signals.item_error)

    def is_news(self, item: Bean, request: Request | None) -> bool:
        if request is None or (attempt := self._attempts.attempt(request)) is None:
            return True
        page = self._page(attempt)
        bean = self._rules[registry_for(self._crawler, request)].beans.get(type(item).__name__)
        page.reading.items.append(mark := short_hash(f"{bean and bean.pipelines}{type(item).__name__}{vars(item)}"))
        if not (page.given[mark] or page.earlier.tests):
            return True
        page.given[mark] -= 1
        if attempt.earlier:
            # Scrapy will not count this item again, so its first count stands.
            for name in ("items", "items/scraped"):
                attempt.earlier["counts"][name] = attempt.earlier["counts"].get(name, 0) - 1
        return False

    def link_made(self, link: Request, parent: Request) -> None:
        """A link that now carries other values is a duplicate, so they are noted for the page that it leads to."""
        values = {name: link.meta[name] for name in (meta.CARRIED, meta.CARRIED_FAILED) if name in link.meta}
        is_noted = values or meta.REREAD in parent.meta or self._rules[registry_for(self._crawler, parent)].edited
        if not is_noted or (attempt := self._attempts.attempt(parent)) is None:
            return
        page, target, mark = self._page(attempt), short_hash(f"{link.url}{link.body!r}"), short_hash(repr(values))
        if target in page.reading.passed_on:
            return
        link.meta[meta.CARRIED_AS] = [target, mark]
        page.reading.passed_on[target] = mark
        if page.earlier.passed_on.get(target, mark) != mark and not page.earlier.tests:
            with suppress(FrontierError):
                text = self._serializer.text(Request(link.url, meta=values | {meta.CARRIED_AS: [target, mark]}))
                self._ledger.write(f"carried/{target}", json.dumps([mark, text]))
                self._ledger.write("corrected", target + mark)

    def page_ended(self, lease: Lease, attempt: Attempt) -> dict[str, Any] | None:
        """Return the reading of a page that failed, which is stored with the failure and not in the ledger."""
        request, page = attempt.request, self._page(attempt)
        registry, reading, earlier = registry_for(self._crawler, request), page.reading, page.earlier
        rules = self._rules[registry]
        if not reading.beans and not self._note_unread(reading, attempt, registry):
            return None
        key = (registry, *reading.beans)
        book = self._books.get(key) or self._books.setdefault(key, Book(rules, reading.beans))
        reading.carried = request.meta.get(meta.CARRIED_AS, [])
        self._count += 1
        reading.id, reading.book, reading.lane = f"{book.id}{self._count:x}", book.id, lease.lane
        reading.asked_by, reading.tests = earlier.asked_by, earlier.tests
        if page.lost_items:
            reading.items = []
        elif earlier.tests or not reading.items:
            reading.items = earlier.items
        reading.passed_on = earlier.passed_on if earlier.tests else earlier.passed_on | reading.passed_on
        if not attempt.reason:
            try:
                reading.payload, reading.counted = self._serializer.text(lease.payload), attempt.counted
            except FrontierError:
                return None
        self._ended[lease] = book, reading
        return vars(reading) if attempt.reason else None

    def write(self, finished: list[Done]) -> list[Book]:
        """Record these pages in the exchange that ends their leases, and return their books."""
        books = []
        for done in finished:
            if ended := self._ended.pop(done.lease, None):
                book, reading = ended
                books.append(book)
                if not book.sample:
                    self._ledger.open(book, reading)
                if not done.failure:
                    self._ledger.add(book, reading)
        return books

    def _page(self, attempt: Attempt) -> _Page:
        if (page := self._pages.get(attempt)) is None:
            earlier = Reading(**attempt.request.meta.get(meta.REREAD, {}))
            page = self._pages[attempt] = _Page(earlier, Counter(earlier.items))
        return page

    def _note_unread(self, reading: Reading, attempt: Attempt, registry: RegistryProtocol) -> bool:
        """No bean has told of the page. Return whether other rules could change that."""
        request = attempt.request
        with suppress(DeclarationError):
            reading.beans = [route.bean.__name__ for route in registry.routes_of(request)]
        if not reading.beans:
            reading.unrouted = [request.url]
            return bool(attempt.reason)
        # Only a bean's options bear on the download. Any part may make a page seem to be past the end of its list.
        is_past_end = meta.VISITED in request.meta and meta.PAGING in request.meta
        beans = self._rules[registry].beans
        for bean in reading.beans:
            reading.gaps += beans[bean].parts if is_past_end else [bean, bean + DOWNLOAD]
        return True

    def _page_read(self, bean: type[Bean], outcome: Outcome, request: Request) -> None:
        if (attempt := self._attempts.attempt(request)) is None:
            return
        registry, page, name = registry_for(self._crawler, request), self._page(attempt), bean.__name__
        reading = page.reading
        if (rules := self._rules[registry].beans.get(name)) is None:
            return
        if name not in reading.beans:
            reading.beans.append(name)
        found = note_outcome(reading, bean, outcome, rules, registry)
        self._finds.update(parts := [(part, rules.parts.get(part, "")) for part in found])
        is_sample = any((count := self._finds[part]) <= SAMPLES or count.bit_count() == 1 for part in parts)
        if is_sample or page.earlier.values:
            reading.values |= (values := values_of(bean, outcome, rules, found))
            if verdicts := compare(page.earlier.values, values, rules):
                self._ledger.note_verdicts(verdicts)
                self.has_compared = True

    def _item_error(self, response: Any) -> None:
        if attempt := self._attempts.attempt(getattr(response, "request", None)):
            self._page(attempt).lost_items = True


def note_outcome(
    reading: Reading, bean: type[Bean], outcome: Outcome, rules: BeanRules, registry: RegistryProtocol
) -> set[str]:
    """Add what each part of the bean found or missed on the page, and return the parts that found something."""
    name, found = bean.__name__, found_by(bean, outcome, rules, registry)
    gaps = {str(place) for place, gap, _ in outcome.gaps if gap != "unread"}
    gaps.update(f"{problem.bean}.{problem.field}" for problem in outcome.problems)
    if outcome.problems or outcome.declined_by:
        gaps.add(name)
    if outcome.problems:
        # One field's value may be what another fails on.
        gaps.update(rules.parts)
    if rules.links:
        reading.unrouted += [link.url for link in outcome.unfollowed if link.left_by == "exclude"]
        reading.unrouted += [link.url for link in outcome.links if not registry.routes(link.url, link.bean)]
        gaps.update(part for part in rules.links if part not in found)
    if options_of(bean).each and not outcome.rows:
        gaps.add(f"{name}.each")
    reading.found += sorted(found)
    reading.gaps += sorted(gaps)
    return found
