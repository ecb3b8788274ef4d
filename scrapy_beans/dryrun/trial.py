"""What edited rules would lose, found by reading the same pages with the rules in force and with them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_beans import meta
from scrapy_beans.beans import fields_of, options_of
from scrapy_beans.crawling.registry import BeanRegistry, Route, routed_url
from scrapy_beans.dryrun.reading import BeanReport
from scrapy_beans.dryrun.recent_pages import Call, SamplePage, call_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import FetchRequest, FoundLink, Page
from scrapy_beans.monitoring.kept_pages import KeptPage

SECONDS_FOR_A_TRIAL = 15
EXAMPLES = 3
_SENTENCES = {
    "pages": "{subject}: {lost} of {of} pages would fit no URL template, and would not be read.",
    "items": "{subject}: {lost} of {of} items would be lost.",
    "links": "{subject}: {lost} of {of} links would no longer be followed.",
    "next": "{subject}: {lost} of {of} pages would no longer lead to their next page.",
    "values": "{subject}: {lost} of {of} values would be lost.",
    "carried": "{subject}: {lost} of {of} links would no longer carry all their values.",
}


@dataclass
class Loss:
    kind: str
    subject: str
    """A bean, or "Bean.field"."""
    lost: int = 0
    of: int = 0
    pages: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return _SENTENCES[self.kind].format(subject=self.subject, lost=f"{self.lost:,}", of=f"{self.of:,}")


@dataclass
class _Harvest:
    """What one set of rules makes of one page."""

    beans: list[str] = field(default_factory=list)
    items: Counter[str] = field(default_factory=Counter)
    values: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    unread: Counter[str] = field(default_factory=Counter)
    """For each field, the rows that were dropped before its turn."""
    rows: set[str] = field(default_factory=set)
    """The beans, at any depth, of which a row was read."""
    links: dict[str, FoundLink] = field(default_factory=dict)
    next_pages: dict[str, Call] = field(default_factory=dict)

    def add(self, report: BeanReport, registry: BeanRegistry) -> None:
        bean, outcome = report.route.bean, report.outcome
        self.beans.append(bean.__name__)
        self.items[bean.__name__] += len(outcome.beans) if options_of(bean).emit else 0
        self.links |= {link.url: link for link in outcome.links if registry.routes(link.url, link.bean)}
        if outcome.turn and outcome.turn.next:
            self.next_pages[bean.__name__] = call_of(outcome.turn.next.request)
        for row in report.fields.attempts:
            self.rows.add(row.bean.__name__)
            for name in fields_of(row.bean):
                place, value = f"{row.bean.__name__}.{name}", row.scope.values.get(name)
                if name not in row.fields:
                    self.unread[place] += 1
                elif row.fields[name].found:
                    self.values[place] += value if isinstance(value, list) else [value]


class Trial:
    """`fetch` gets the replies that a page was not kept with. It is asked once for each."""

    def __init__(
        self, crawler: Crawler, old: BeanRegistry, new: BeanRegistry, fetch: Callable[[FetchRequest], Awaitable[Page]]
    ) -> None:
        self._crawler, self._old, self._new, self._fetch = crawler, old, new, fetch
        self._fetched: dict[Call, asyncio.Future[Page]] = {}
        self._tallies: dict[tuple[str, str], Loss] = {}
        self._carried: dict[str, dict[str, Any]] = {}
        self._tried_beans: set[str] = set()
        self.pages = 0
        """How many pages were compared. One of which the old rules make nothing has nothing to lose."""

    @property
    def losses(self) -> list[Loss]:
        found = {key: each for key, each in self._tallies.items() if each.lost}
        # The values of a field whose links are lost are those links.
        losses = (each for (kind, name), each in found.items() if kind != "values" or ("links", name) not in found)
        return sorted(losses, key=lambda each: list(_SENTENCES).index(each.kind))

    @property
    def untried(self) -> list[str]:
        """The beans of which no page was compared."""
        return [bean.__name__ for bean in self._old.beans if bean.__name__ not in self._tried_beans]

    async def run(self, recent: Mapping[str, list[SamplePage]], kept: Mapping[str, list[KeptPage]]) -> None:
        """Compare the pages, which are given by bean, until the time is up. The beans take turns."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS_FOR_A_TRIAL):
                    for page in _in_turns(recent.values()):
                        await self._compare(page)
                    await self._compare_kept(kept)
        finally:
            for each in self._fetched.values():
                each.cancel()

    async def _compare_kept(self, kept: Mapping[str, list[KeptPage]]) -> None:
        """A kept page has no carried values, so it borrows those of a link to its bean, once one is found."""
        waiting = [(bean, page) for bean, pages in kept.items() for page in pages]
        while waiting:
            borrowed = dict(self._carried)
            waiting = [(bean, page) for bean, page in waiting if not await self._compare(self._revived(bean, page))]
            if borrowed == self._carried:
                break

    def _revived(self, bean: str, kept: KeptPage) -> SamplePage:
        values: dict[str, Any] = {meta.CARRIED: self._carried.get(bean, {})}
        if not any(each.__name__ == bean and options_of(each).url for each in self._old.beans):
            values[meta.BEAN] = bean
        return SamplePage(kept.response(Request(kept.url, meta=values)))

    async def _compare(self, page: SamplePage) -> bool:
        old = await self._read(self._old, page)
        if not (old.items.total() or old.links or old.next_pages):
            return False
        new = await self._read(self._new, page)
        self.pages += 1
        self._tried_beans.update(old.beans)
        for link in old.links.values():
            for route in self._old.routes(link.url, link.bean):
                self._carried.setdefault(route.bean.__name__, link.carried)
        for kind, subject, lost, of in _differences(old, new):
            tally = self._tallies.setdefault((kind, subject), Loss(kind, subject))
            tally.lost += max(lost, 0)
            tally.of += of
            if lost > 0 and len(tally.pages) < EXAMPLES and page.response.url not in tally.pages:
                tally.pages.append(page.response.url)
        return True

    async def _read(self, registry: BeanRegistry, page: SamplePage) -> _Harvest:
        async def fetch(wanted: FetchRequest) -> Page:
            call = call_of(wanted)
            if call not in self._fetched:
                self._fetched[call] = asyncio.ensure_future(self._fetch(wanted))
            return await asyncio.shield(self._fetched[call])

        harvest = _Harvest()
        for route in _routes(registry, page.response):
            harvest.add(await page.read(self._crawler, registry, route, fetch), registry)
        return harvest


def _differences(old: _Harvest, new: _Harvest) -> Iterator[tuple[str, str, int, int]]:
    """Each is a kind of loss, its subject, and how many are lost of how many. A bean or field may have a new name."""
    for bean in old.beans:
        yield "pages", bean, not new.beans, 1
    renamed_items = sum(count for bean, count in new.items.items() if bean not in old.items)
    for bean, count in old.items.items():
        yield "items", bean, count - new.items.get(bean, renamed_items), count
    next_urls = {url for _, url, _ in new.next_pages.values()}
    for url, link in old.links.items():
        yield "links", link.source, url not in new.links and url not in next_urls, 1
        if link.carried and url in new.links:
            yield "carried", link.source, len(new.links[url].carried) < len(link.carried), 1
    for bean, call in old.next_pages.items():
        yield "next", bean, call not in new.next_pages.values() and call[1] not in new.links, 1
    renamed_values = [values for place, values in new.values.items() if place not in old.values]
    for place, values in old.values.items():
        # With no row at all, the lost items or the field that holds the rows say it all.
        if place.partition(".")[0] in new.rows and values not in renamed_values:
            is_unread = new.unread[place] > old.unread[place]
            yield "values", place, 0 if is_unread else len(values) - len(new.values.get(place, ())), len(values)


def _routes(registry: BeanRegistry, response: Response) -> list[Route]:
    if registry.excluders_of(response):
        return []
    try:
        return registry.routes_of(response)
    except DeclarationError:
        # The bean that the request names is gone, and may have another name now.
        return registry.routes(routed_url(response))


def _in_turns(samples: Iterable[list[SamplePage]]) -> list[SamplePage]:
    """Each page once, though several beans have read it."""
    placed = sorted(((at, page) for pages in samples for at, page in enumerate(pages)), key=lambda each: each[0])
    return list({(page.response.request, page.response.url): page for _, page in placed}.values())
