"""Counting followed links, and telling a list page whose links have stopped matching from an empty one."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from zlib import crc32

from scrapy.http import Response, TextResponse

from scrapy_beans.beans import Bean
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import FoundLink, Outcome, Page
from scrapy_beans.monitoring.fields import Schema, Watched
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.runtime.spider import RegistryProtocol, SpiderWithBeans
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

PAGES_SAMPLED = 5
"""On so many of a field's pages, all the page's links are looked at, to learn what is usual."""
EMPTY_PAGES_KEPT = 200
LINKS_REMEMBERED = 50_000
_NEXT_PAGE = "it matched nothing, yet the page links to the next page number"
_NUMBER = re.compile("[0-9]{1,9}")
_ANCHORS = compile_css("a[href]:not(.disabled):not([aria-disabled=true])")

Examples = list[tuple[str, str, str, str | bytes]]


class LinkCheck:
    """A field has stopped matching if it follows nothing on a page that still holds links of the kind it follows.

    What it follows is learned from this run's pages and from the baseline, as counts under `usual/`.
    """

    def __init__(self, spider: SpiderWithBeans, *, accepts: bool, is_endless: bool) -> None:
        self._spider, self._accepts = spider, accepts
        self._learned: Counter[str] = Counter()
        self._empty_pages = 0
        self._early: dict[str, dict[str, set[str]]] = {}
        """The links of a few pages on which a field matched nothing before it had matched on any."""
        self._followed: set[int] = set()
        # In a crawl without an end, a link that was followed once has to be followed again.
        self._most_remembered = 0 if is_endless else LINKS_REMEMBERED
        self._warned: set[str] = set()
        self.baseline: Callable[[], Tally | None] = lambda: None

    def check(
        self,
        bean: type[Bean],
        schema: Schema,
        outcome: Outcome,
        response: Response,
        counts: Counter[str],
        examples: Examples,
        registry: RegistryProtocol,
    ) -> Iterator[str]:
        """Count the page's links, and yield a reason for each field that has stopped matching.

        `registry` is the one that read the page, which an edit may have replaced since.
        """
        for each in schema.followed:
            links = [link for link in outcome.links if link.source == each.name]
            routed = {link.url: link for link in links if registry.routes(link.url, link.bean)}
            unrouted = [link.url for link in links if link.url not in routed]
            counts[f"links/{each.name}/routed"] += len(routed)
            if unrouted:
                counts[f"links/{each.name}/unrouted"] += len(unrouted)
                examples += [(f"{each.name} links", url, "", b"") for url in unrouted[:3]]
            usual = f"usual/{bean.__name__}/{each.name}"
            if routed:
                if len(self._followed) < self._most_remembered:
                    self._followed.update(map(hash, routed))
                self._sample(usual, routed, response, counts)
                for url, anchors in self._early.pop(usual, {}).items():
                    if seen := self._unfollowed_list(bean, schema, usual, anchors, self._learned):
                        counts[f"fields/{each.name}/passed_over"] += 1
                        examples.append((f"{each.name} first pages", url, seen, b""))
            elif not (outcome.discarded or any(link.source == each.name for link in outcome.unfollowed)) and (
                seen := self._sign_of_loss(bean, schema, usual, unrouted, response, counts)
            ):
                is_list = seen is not _NEXT_PAGE
                counts[f"fields/{each.name}/{'stopped' if is_list else 'stopped_paging'}"] += 1
                examples.append((f"{each.name} pages", response.url, seen, response.body))
                yield self._reason(each, seen, response)

    def _learn(self, counts: Counter[str], name: str, amount: int = 1) -> None:
        counts[name] += amount
        self._learned[name] += amount

    def _sample(self, usual: str, routed: dict[str, FoundLink], response: Response, counts: Counter[str]) -> None:
        self._learn(counts, f"{usual}/matched")
        self._learn(counts, f"{usual}/links", len(routed))
        if self._learned[f"{usual}/studied"] < PAGES_SAMPLED:
            self._learn(counts, f"{usual}/studied")
            self._learn(counts, f"{usual}/steps", list(routed) == [_successor(response.url)])
            targets = self._beans_of(routed)
            for name in targets:
                self._learn(counts, f"{usual}/to/{name}")
            others = _anchors(response) - routed.keys()
            self._learn(counts, f"{usual}/others", sum(bool(targets & self._beans_of([url])) for url in others))

    def _sign_of_loss(
        self,
        bean: type[Bean],
        schema: Schema,
        usual: str,
        unrouted: list[str],
        response: Response,
        counts: Counter[str],
    ) -> str | None:
        """What shows that the field should have followed something here."""
        baseline = None if self._accepts else self.baseline()
        before = baseline.counts if baseline else Counter()
        known = Counter({name: self._learned[name] + before[name] for name in self._count_names(usual)})
        mark = f"{usual}/empty/{crc32(response.url.encode())}"
        # A page that was accepted like this stays so. A home page may feature products that are not to be followed.
        if self._accepts or before[mark]:
            self._remember(counts, mark)
            return None
        if not (known[f"{usual}/matched"] and known[f"{usual}/studied"]):
            self._remember(counts, mark)
            if len(early := self._early.setdefault(usual, {})) < PAGES_SAMPLED:
                early[response.url] = _anchors(response)
            return None
        least = self._half_a_list(bean, schema, usual, known)
        if least and len(unrouted) >= least:
            return f"none of its {len(unrouted):,} links fits a bean, such as {unrouted[0]}"
        if least and not unrouted:
            return self._unfollowed_list(bean, schema, usual, _anchors(response), known)
        is_pager = known[f"{usual}/steps"] * 2 > known[f"{usual}/studied"]
        return _NEXT_PAGE if is_pager and _successor(response.url) in _anchors(response) else None

    def _count_names(self, usual: str) -> list[str]:
        targets = (f"to/{each.__name__}" for each in self._spider.bean_registry.beans)
        return [f"{usual}/{name}" for name in ("matched", "links", "studied", "steps", "others", *targets)]

    def _targets(self, usual: str, known: Counter[str]) -> set[str]:
        return {each.__name__ for each in self._spider.bean_registry.beans if known[f"{usual}/to/{each.__name__}"]}

    def _half_a_list(self, bean: type[Bean], schema: Schema, usual: str, known: Counter[str]) -> float | None:
        """How many links make half a list, if the field follows lists."""
        per_page = known[f"{usual}/links"] / known[f"{usual}/matched"]
        # The links between the items of one bean are "related" ones, which come and go.
        is_list = per_page >= 2 and not (schema.emits and self._targets(usual, known) == {bean.__name__})
        return max(2, per_page / 2) if is_list else None

    def _unfollowed_list(
        self, bean: type[Bean], schema: Schema, usual: str, anchors: set[str], known: Counter[str]
    ) -> str | None:
        """What shows that a page on which the field matched nothing holds a list."""
        if not (least := self._half_a_list(bean, schema, usual, known)):
            return None
        targets = self._targets(usual, known)
        left = [url for url in anchors if targets & self._beans_of([url])]
        # An empty list often recommends what other lists hold.
        is_new = sum(hash(url) not in self._followed for url in left) >= least
        if is_new and len(left) >= least + known[f"{usual}/others"] / known[f"{usual}/studied"]:
            return f"it matched nothing, yet the page has {len(left):,} links to {' or '.join(sorted(targets))}"
        return None

    def _remember(self, counts: Counter[str], mark: str) -> None:
        if self._empty_pages < EMPTY_PAGES_KEPT:
            self._empty_pages += 1
            counts[mark] = 1

    def _beans_of(self, urls: Iterable[str]) -> set[str]:
        return {route.bean.__name__ for url in urls for route in self._spider.bean_registry.routes(url)}

    def _reason(self, watched: Watched, seen: str, response: Response) -> str:
        reason = f'{watched.name} has stopped finding links: {seen} ("{watched.selector}" at {response.url}).'
        if watched.name not in self._warned:
            self._warned.add(watched.name)
            logger.warning("%s The page is kept as failed.", hide_credentials(reason), extra={"spider": self._spider})
        return reason


def _successor(url: str) -> str | None:
    """The URL with its last number one higher."""
    numbers = list(_NUMBER.finditer(url, url.find("/", len("https://")) % (len(url) + 1)))
    if not numbers:
        return None
    last = numbers[-1]
    return f"{url[: last.start()]}{int(last[0]) + 1}{url[last.end() :]}"


def _anchors(response: Response) -> set[str]:
    page = Page.of(response)
    if not (isinstance(response, TextResponse) and page._is_markup):
        return set()
    try:
        anchors: list[Any] = list(_ANCHORS.all(page._document, None))
    except ReadError:
        return set()
    return {url for anchor in anchors if (url := page._link(anchor.attributes["href"] or ""))}
