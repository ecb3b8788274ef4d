"""How alike two values are, and finding a list again when some of its members have changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from selectolax.lexbor import LexborNode

from scrapy_beans.drafting.parts import Part, owners_of_marks
from scrapy_beans.drafting.selectors import name_stability
from scrapy_beans.drafting.values import comparable
from scrapy_beans.extraction import Page

EDITED, RELATED = 0.75, 0.6
"""The likeness above which a text is the old one edited, and below which it is another thing."""

LinkTest = Callable[[str], bool]

_WORD = re.compile(r"\w+")
_LONGEST_TEXT = 6000


def items_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def is_url(value: Any) -> bool:
    return value is not None and all(re.match(r"https?://\S+$", str(item)) for item in items_of(value))


def is_prose(value: Any) -> bool:
    """Whether it is a text that an edit would leave recognisable, which a number, a status or a name is not."""
    return not is_url(value) and all(isinstance(item, str) for item in items_of(value)) and len(_text(value)) >= 40


def _text(value: Any) -> str:
    if is_url(value):
        return "".join(url.partition("?")[0].rstrip("/").rpartition("/")[2] for url in map(str, items_of(value)))
    return "".join(comparable(str(item)) for item in items_of(value))


def _overlap(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def likeness(one: Any, other: Any) -> float:
    """From 0 to 1, how much of their text two values share. Of a URL, only the last segment counts."""
    first, second = ({text[at : at + 3] for at in range(len(text) - 2)} for text in (_text(one), _text(other)))
    return _overlap(first, second)


def is_edit(value: Any, old: Any) -> bool:
    """Whether a text, or a list of texts, is the old one with some edits."""
    items, old_items = items_of(value), items_of(old)
    if not all(isinstance(item, str) for item in items) or not 0.7 <= len(items) / len(old_items) <= 1.4:
        return False
    if is_url(value) or likeness(value, old) < (0.9 if isinstance(old, list) and len(old) == 1 else EDITED):
        return False
    # Words that have lost their spaces are a slug or an id that was made from the text.
    if any(" " in str(item) for item in old_items) and not any(" " in item for item in items):
        return False
    # A sign before every member is a bullet or a checkbox.
    if len(items) > 1 and len(signs := {item[:1] for item in items}) == 1:
        sign = signs.pop()
        if not sign.isalnum() and not old_items[0].startswith(sign):
            return False
    # The same words may also be a summary of the list, or the list cut up in another way.
    kept = sum(any(likeness(item, each) >= RELATED for each in old_items) for item in items[:30])
    return kept >= 0.7 * len(items[:30])


def link_test(urls: Sequence[str]) -> LinkTest | None:
    """A test for links of the same form as these, or None if nothing in their form tells them from other links."""

    def form(url: str) -> tuple[tuple[str, int], set[object]]:
        try:
            parts = urlsplit(url)
        except ValueError:
            return ("", 0), set()
        segments = parts.path.strip("/").split("/")
        traits: set[object] = {*enumerate(segments[:-1]), *(name for name, _ in parse_qsl(parts.query))}
        return (parts.netloc, len(segments)), traits

    forms = [form(url) for url in set(urls)]
    common = set.intersection(*(traits for _, traits in forms)) if len(forms) > 1 else set()
    places = {place for place, _ in forms}
    return (lambda url: (found := form(url))[0] in places and common <= found[1]) if common else None


def row_link_test(rows: Sequence[Part]) -> LinkTest | None:
    """A test for a link of the form that each of these rows has for itself."""
    own = [mark for mark in owners_of_marks(rows) if is_url(mark)]
    return link_test(own) if 2 * len(own) >= len(rows) else None


def links_of(part: Part, fits: LinkTest | None) -> list[tuple[str, str]]:
    """The URL and the text of each link that passes the test."""
    if fits is None or not (page := part.page)._is_markup:
        return []
    links = ((page._link(node.attrs.sget("href")), node) for node in page._document.root.css("a[href]"))
    return [(url, page._document.text(node)) for url, node in links if url and fits(url)]


def ancestry(node: LexborNode) -> list[LexborNode]:
    """The element and those around it, innermost first."""
    chain = [node]
    while (parent := chain[-1].parent) is not None and parent.is_element_node:
        chain.append(parent)
    return chain


def _tags(node: LexborNode) -> tuple[str | None, ...]:
    return tuple(each.tag for each in ancestry(node))


def names_of(node: LexborNode) -> set[str]:
    """The element's classes that say what it is."""
    return {name for name in node.attrs.sget("class").split() if name_stability(name) >= 0.4}


def groups_around(page: Page, seeds: Iterable[LexborNode], limit: int = 8) -> Iterator[list[LexborNode]]:
    """For the seeds that stand in one kind of place, every element in such a place. The most seeds come first."""
    by_place: dict[tuple[str | None, ...], dict[int, LexborNode]] = defaultdict(dict)
    for seed in seeds:
        by_place[_tags(seed)][seed.mem_id] = seed
    for tags, members in sorted(by_place.items(), key=lambda entry: -len(entry[1]))[:limit]:
        chains = [ancestry(node) for node in page._document.root.parser.tags(tags[0] or "") if _tags(node) == tags]
        known = [ancestry(node) for node in members.values()]
        for level in range(len(tags)):
            held = Counter(name for chain in known for name in names_of(chain[level]))
            usual = Counter(name for chain in chains for name in names_of(chain[level]))
            # Of the classes that the seeds share, the commonest is the least likely to be a state, such as "in-stock".
            if shared := sorted(name for name, count in held.items() if count >= 0.8 * len(known)):
                name = max(shared, key=usual.__getitem__)
                chains = [chain for chain in chains if name in names_of(chain[level])]
        yield [chain[0] for chain in chains]
        # Another list may look the same, so also try what is inside the nearest element around the seeds.
        level = next(at for at in range(len(tags)) if len({chain[at].mem_id for chain in known}) == 1)
        near = [chain[0] for chain in chains if chain[level].mem_id == known[0][level].mem_id]
        if 1 < len(near) < len(chains):
            yield near


def edited_texts(page: Page, old: Any) -> Iterator[Any]:
    """The texts of the elements that read much like the old value, or like the members of an old list."""
    document = page._document
    wanted = [set(_WORD.findall(str(item).casefold())) for item in items_of(old)[:60]]
    seeds = []
    for node in document.root.css("body *:not(script, style)"):
        if 0 < len(text := node.text(separator=" ")) < _LONGEST_TEXT:
            words = set(_WORD.findall(text.casefold()))
            if any(_overlap(words, each) >= 0.6 for each in wanted):
                seeds.append(node)
    if isinstance(old, list):
        for group in groups_around(page, seeds):
            yield [text for node in group if (text := document.text(node))]
    else:
        yield from dict.fromkeys(map(document.text, seeds))
