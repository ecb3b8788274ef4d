"""The links by which a list page leads to pages like a given one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from scrapy_beans.beans import Bean
from scrapy_beans.drafting.data_paths import data_paths
from scrapy_beans.drafting.proposals import Proposal
from scrapy_beans.drafting.selectors import name_stability, selectors_for, selectors_for_all
from scrapy_beans.drafting.source import arguments_of, make
from scrapy_beans.drafting.url_templates import identity_of, kind_of, segments_of
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.scope import is_web_url
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.link import Link

Anchor = tuple[LexborNode, str]


@dataclass(frozen=True)
class ListLinks:
    """A field that follows a list's links, and the different pages that it finds."""

    proposal: Proposal
    urls: list[str]

    def leading_to(self, bean: type[Bean]) -> Proposal:
        """The same field, with the bean that reads every link, whether or not it fits the bean's template."""
        field = self.proposal.field
        change = {"follow": bean} if isinstance(field, Link) else {"read": Link(follow=bean)}
        return replace(self.proposal, field=make(type(field), arguments_of(field) | change))


def addresses_of(page: Page) -> list[str]:
    """The URL that was asked for, and those that it was redirected to."""
    return [*getattr(page.request, "meta", {}).get("redirect_urls", ()), page.url]


def links_to(listing: Page, target: Page) -> ListLinks | None:
    """The longest list that has the target. Failing that, one whose addresses are like the target's."""
    if not (listing.url and target.url):
        return None
    groups = list(_html_groups(listing, target) if listing._is_markup else _json_groups(listing, target))
    wanted = set(map(identity_of, addresses_of(target)))
    return max(groups, key=lambda each: (len(each.urls) > 1 and _has(each.urls, wanted), len(each.urls)), default=None)


def urls_read(proposal: Proposal, page: Page) -> list[str]:
    """One address for each page that the field links to."""
    found: dict[object, str] = {}
    for url in proposal.read(page) or ():
        found.setdefault(identity_of(url), url)
    return list(found.values())


def _has(urls: Sequence[str], wanted: set[tuple[object, ...]]) -> bool:
    return any(identity_of(url) in wanted for url in urls)


def _seeds(urls: Sequence[str], target: Page) -> list[int]:
    """The places of the links to the target. If it is on another page of the list, of those that look like it."""
    wanted = set(map(identity_of, addresses_of(target)))
    if exact := [index for index, url in enumerate(urls) if identity_of(url) in wanted]:
        return exact
    kind, depth = kind_of(target.url), len(segments_of(target.url))
    return [
        index for index, url in enumerate(urls) if kind[1] and (kind_of(url), len(segments_of(url))) == (kind, depth)
    ]


def _json_groups(listing: Page, target: Page) -> Iterator[ListLinks]:
    for path in data_paths(listing):
        texts = [value for value in path.values if isinstance(value, str) and (value[0] == "/" or is_web_url(value))]
        if len(texts) > 1 and _seeds([listing._link(text) or "" for text in texts], target):
            proposal = Proposal(list[str], Json(path.path, Link(follow=True)), "the list's addresses")
            if urls := urls_read(proposal, listing):
                yield ListLinks(proposal, urls)


def _html_groups(listing: Page, target: Page) -> Iterator[ListLinks]:
    own, hosts = identity_of(listing.url), {urlsplit(url).netloc for url in addresses_of(target)}
    found = ((node, listing._link(node.attrs.sget("href"))) for node in listing._document.root.css("a[href]"))
    anchors = [(node, url) for node, url in found if url and urlsplit(url).netloc in hosts and identity_of(url) != own]
    places = [_place(node) for node, _ in anchors]
    by_place: dict[object, list[Anchor]] = defaultdict(list)
    for place, anchor in zip(places, anchors, strict=True):
        by_place[place].append(anchor)
    seeds = {(places[index], _role(anchors[index][0])): index for index in _seeds([url for _, url in anchors], target)}
    ranked = []
    for index in list(seeds.values())[:8]:
        group = _like(anchors[index], by_place[places[index]])
        wanted = {identity_of(url) for _, url in group}
        same_role = [anchor for anchor in group if _role(anchor[0]) == _role(anchors[index][0])]
        # A row may link to its page twice, as from a picture and a title. One of them is enough.
        if {identity_of(url) for _, url in same_role} == wanted:
            group = same_role
        for stability, css in _selectors(listing, group):
            proposal = Proposal(list[str], Link(css, follow=True), f"{len(wanted)} links of one kind")
            if set(map(identity_of, urls := urls_read(proposal, listing))) - {own} == wanted:
                ranked.append(
                    (
                        stability - _is_in_menu(anchors[index][0]),
                        ListLinks(proposal, [url for url in urls if identity_of(url) != own]),
                    )
                )
                break
    yield from (links for _, links in sorted(ranked, key=lambda pair: -pair[0]))


def _is_in_menu(node: Any) -> bool:
    while node is not None and node.is_element_node:
        if node.tag in ("nav", "aside", "footer") or node.attrs.sget("role") == "navigation":
            return True
        node = node.parent
    return False


def _place(node: LexborNode) -> tuple[object, ...]:
    """The tags from the link up to the root. In a table with headers, each column is a place of its own."""
    steps: list[object] = []
    current: Any = node
    while current is not None:
        steps.append(current.tag)
        if current.tag in ("td", "th") and _has_headers(current):
            steps.append(sum(1 for _ in _later_cells(current)))
        current = current.parent
    return tuple(steps)


def _has_headers(cell: Any) -> bool:
    table = cell.parent and cell.parent.parent and cell.parent.parent.parent
    return bool(table and table.css_first("th"))


def _later_cells(cell: Any) -> Iterator[LexborNode]:
    """Counted from the right, since cells that span rows mostly stand at the left."""
    while (cell := cell.next) is not None:
        if cell.tag in ("td", "th"):
            yield cell


def _role(node: LexborNode) -> tuple[str, ...]:
    """The first meaningful class of the link and of its parent. Later ones mostly mark single rows."""
    classes = ((each.attrs.sget("class") if each else "").split() for each in (node, node.parent))
    return tuple(next((name for name in names if name_stability(name) > 0), "") for names in classes)


def _like(seed: Anchor, anchors: list[Anchor]) -> list[Anchor]:
    """Of the links in one place, those that are not a row's other links, such as to its author."""
    kind, role = kind_of(seed[1]), _role(seed[0])
    sure = [(node, url) for node, url in anchors if kind_of(url) == kind and _role(node) == role]
    rows = _rows(sure)
    # Some rows differ from the rest by a class, or by the section that their page is in.
    doubtful = [each for each in anchors if kind_of(each[1])[2] == kind[2] and not _in(each[0], rows)]
    beside = {(kind_of(url), _role(node)) for node, url in anchors if _in(node, rows)}
    ids = {node.mem_id for node, _ in sure} | {
        node.mem_id
        for node, url in doubtful
        if (kind_of(url) == kind or _role(node) == role) and (kind_of(url), _role(node)) not in beside
    }
    return [each for each in anchors if each[0].mem_id in ids]


def _rows(anchors: list[Anchor]) -> set[int]:
    """The ids of the elements that are around the links to only one page. A lone link is its own row."""
    pages: dict[int, set[str]] = defaultdict(set)
    for node, url in anchors:
        for key in _around(node):
            pages[key].add(url)
    if len({url for _, url in anchors}) == 1:
        return {node.mem_id for node, _ in anchors}
    return {key for key, urls in pages.items() if len(urls) == 1}


def _in(node: LexborNode, rows: set[int]) -> bool:
    return not rows.isdisjoint(_around(node))


def _around(node: Any) -> Iterator[int]:
    while node is not None:
        yield node.mem_id
        node = node.parent


def _selectors(page: Page, group: list[Anchor]) -> list[tuple[float, str]]:
    """Those by the rows' structure come first, since one by address misses later rows that lead to another folder."""
    nodes = [node for node, _ in group]
    paths = list(_by_path(page, nodes))
    named = [(each.stability, each.css) for each in selectors_for_all(page, nodes)[:3] if each.css != "a"]
    found = sorted([*named, *paths], key=lambda pair: -pair[0])
    found += [(stability - 0.05, f"{css}:first-of-type") for stability, css in paths]
    hrefs = [node.attrs.sget("href") for node in nodes]
    folder = hrefs[0].partition("?")[0].rstrip("/").rpartition("/")[0] + "/"
    if len(folder) > 1 and all(href.startswith(folder) for href in hrefs) and not set(folder) & set('"\\\n'):
        test = f'[href^="{folder}"]'
        found += [(0.6, f"a{test}"), *((stability - 0.05, css + test) for stability, css in paths)]
    return [*found, (0.3, "a")]


def _by_path(page: Page, nodes: list[LexborNode]) -> Iterator[tuple[float, str]]:
    """Selectors that lead from what holds all the links down to them, and count a table's cells."""
    shared = set.intersection(*(set(_around(node.parent)) for node in nodes))
    steps: list[str] = []
    current: Any = nodes[0]
    while current.mem_id not in shared:
        is_column = current.tag in ("td", "th") and _has_headers(current)
        steps.insert(0, current.tag + f":nth-last-child({len(list(_later_cells(current))) + 1})" * is_column)
        current = current.parent
    if current.tag == "tbody":
        current, joint = current.parent, " "
    else:
        joint = " > "
    for around in selectors_for(page, current)[:4]:
        yield min(around.stability, 0.5), around.css + joint + " > ".join(steps)
