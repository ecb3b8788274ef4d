"""Short CSS selectors for an element, rated by how likely they are to hold on the site's other pages."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, islice
from typing import Any
from weakref import WeakKeyDictionary

from selectolax.lexbor import LexborNode

from scrapy_beans.conversion.signs import CURRENCY_REGEX
from scrapy_beans.drafting.outline import Element, Outline
from scrapy_beans.drafting.values import words_of
from scrapy_beans.parsing.page import Page

_PLAIN_NAME = re.compile(r"[^\W\d][\w-]*")
_QUOTABLE = re.compile(r"[\w :./-]{1,60}")
# As CSS modules write them: a name that the author chose, and a hash that the build adds.
_HASH_ENDING = re.compile(
    r"([A-Za-z][A-Za-z_-]{4,}?[A-Za-z])(?:_{1,3}|-{1,2})(?=[\w-]*[\dA-Z])[\w-]{5,10}(?<![-_\d]\d{3})"
)
_GENERATED = re.compile(
    r"(?:css|sc|jsx|svelte|astro|ng|emotion)-|.*(?:\d{3}|\d[a-zA-Z]+\d|[a-z][A-Z]{2}|[A-Z][a-z]?[A-Z][a-z]?[A-Z][a-z])"
)
_STATES = frozenset(
    """active animated checked closed collapsed current disabled enabled even expanded first has hidden is last lazy
    lazyload lazyloaded loaded loading no not odd open selected show visible""".split()  # noqa: SIM905
)
# Words that say how an element looks or is laid out, and not what it holds.
_LOOKS = frozenset(
    """absolute align aligncenter alignleft alignnone alignright antialiased auto base between bg black block blue bold
    border bottom break capitalize center centered clear clearfix col color cols column columns container cover cursor
    dark decoration desktop display down end fit fixed flex float fluid font full fw fs gap gray green grey grid grow
    gutter half hide inline inner italic items justify large leading left lg light lowercase margin max mb md medium
    middle min ml mobile mr ms mt mx my none normal nowrap object offset only opacity order outer overflow padding pb pl
    pointer pr primary print pt pull px py red relative responsive right rounded row screen secondary semibold serif
    sans shadow shrink size sm small space span sr start sticky style tablet text tight top tracking transition truncate
    underline unstyled up uppercase white wide width wrap wrapper xl xs xxl""".split()  # noqa: SIM905
)
_NAMING_ATTRIBUTES = {
    **dict.fromkeys(("itemprop", "property"), 0.88),
    **dict.fromkeys(("data-testid", "data-test", "data-test-id", "data-qa", "data-cy", "data-field"), 0.78),
    **dict.fromkeys(("rel", "name", "itemtype"), 0.72),
    **dict.fromkeys(("role", "data-role", "data-component", "data-label", "slot"), 0.55),
}
_NAMES_NOTHING = re.compile(r"\d{3}|nofollow|noopener|noreferrer|preload|external")
_TAGS = {
    "h1": 0.8,
    "title": 0.62,
    **dict.fromkeys(("main", "article", "time", "address"), 0.6),
    **dict.fromkeys(("h2", "header", "blockquote", "figure", "figcaption", "caption", "pre", "table", "ol"), 0.45),
    **dict.fromkeys(("div", "span", "html", "body"), 0.2),
}
# What HTML and schema.org call by several names.
_SYNONYMS = {"name": "title", "headline": "title", "heading": "title", "summary": "description", "img": "image"}
STRUCK = ("del", "s", "strike")
FORMER = re.compile(r"(?<![a-z])(?:(?:old|was|former|previous)(?:pr|(?-i:(?![a-z])))|strike|struck|line-through)", re.I)
"""A class that says that a value no longer holds, as `was-price` and `oldprice` do, and `washer` does not."""
_ON_SALE = frozenset({"del", "del *", "s", "s *"})
_EXCLUSION = re.compile(r":not\(([^()]*)\)")
_FRAME_NAME = re.compile(r"(?i)product|item|article|detail|summary|info|main|content|pdp")
_LONGEST_PRICE = 30
_OTHER_TAG = 0.3
_NAMED = 0.5
_MOST_ANCESTORS = 12
_MOST_NAMES = 5
_MOST_FRAME_CLASSES = 2
_MOST_PLAIN_ANCHORS = 100


@dataclass(frozen=True)
class Selector:
    """`stability` runs from 0 to 1, and `elements` are the matches in document order."""

    css: str
    stability: float
    elements: Sequence[Element] = ()

    @property
    def matches(self) -> int:
        return len(self.elements)


@lru_cache(maxsize=4096)
def name_stability(name: str) -> float:
    """How far a class or an id says what its element holds. It is 0 for a hash, a state or one page's own name."""
    words = words_of(name)
    if not words or not _PLAIN_NAME.fullmatch(name) or _GENERATED.match(name):
        return 0
    if words[0] in _STATES or words[-1] in _STATES or any(len(each) > 4 and _lacks_vowels(each) for each in words):
        return 0
    telling = [word for word in words if len(word) > 2 and word not in _LOOKS]
    if not telling:
        return 0 if re.search(r"\d", name) else 0.32
    if re.search(r"\d", name):
        return 0.35
    if words[0] in _LOOKS or "--" in name:
        return 0.55
    return 0.75 if len(words) > 1 else 0.72


def _lacks_vowels(word: str) -> bool:
    return word.isascii() and not re.search("[aeiouy]", word)


@lru_cache(maxsize=4096)
def affinity(name: str, text: str) -> float:
    """How much of a field's name a selector or a path has, from 0 to 1."""
    wanted, words = _stems(name), _stems(text)
    found = [each for each in wanted if any(word == each or (len(each) > 3 and each in word) for word in words)]
    return sum(map(len, found)) / (sum(map(len, wanted)) or 1)


def _stems(name: str) -> list[str]:
    return [_SYNONYMS.get(word, word).removesuffix("s") for word in words_of(name)]


class SelectorSearch:
    """Makes selectors, and finds their matches in an index, which is much cheaper than a search of the page."""

    def __init__(self, outline: Outline) -> None:
        self._is_xml = outline.is_xml
        self._having: dict[str, list[Element]] = defaultdict(list)
        self._headings = {_letters(outline.text_of(each)) for each in outline.elements if each.tag == "h1"}
        self.struck: dict[Element, str] = {}
        """The elements whose value no longer holds, each with a selector that says so."""
        for element in outline.elements:
            if element.parent and element.parent in self.struck:
                self.struck[element] = self.struck[element.parent].removesuffix(" *") + " *"
            elif mark := self._strike_on(element):
                self.struck[element] = mark
            self._having[element.tag].append(element)
            for css in {css: None for css, _, _ in _names(element)}:
                self._having[css].append(element)

    @staticmethod
    def of(page: Page) -> "SelectorSearch":
        if page not in _SEARCHES:
            _SEARCHES[page] = SelectorSearch(Outline.of(page))
        return _SEARCHES[page]

    def _strike_on(self, element: Element) -> str | None:
        if element.tag in STRUCK:
            return element.tag
        names = (each for each in element.classes if FORMER.search(each) and _PLAIN_NAME.fullmatch(each))
        name = next((each for each in names if words_of(each)[0] not in ("has", "with", "no")), None)
        return f".{name}" if name and self._is_price(element) else None

    def _is_price(self, element: Element, name: str = "") -> bool:
        if self._is_xml or element.end - element.start > _LONGEST_PRICE:
            return False
        text = element.node.text()
        names = " ".join([name, *(css for each in (element, element.parent) if each for css, _, _ in _names(each))])
        return bool(re.search(r"\d", text) and ("price" in words_of(names) or CURRENCY_REGEX.search(text)))

    def for_sales(self, css: str, element: Element, name: str = "") -> str:
        """A price's selector that passes over a struck-out one, which another page may have though this has none."""
        if element in self.struck or ":nth-" in css or not self._is_price(element, name):
            return css
        return _excluding(css, _ON_SALE)

    def steps(self, element: Element, avoid: str = "", name: str = "") -> list[Selector]:
        """The selectors that describe only the element itself, best first."""
        avoided = {*words_of(avoid)} - {*words_of(name)} if len(avoid) < 80 else set()
        named = [
            Selector(css, rating + 0.06 * affinity(name, css), self._having[css])
            for css, source, rating in _names(element)
            if not _is_made_from(source, avoided) and not (css[0] == "#" and _letters(source) in self._headings)
        ]
        named += self._by_link(element, name)
        named = sorted(named, key=lambda each: (-each.stability, each.matches))[:_MOST_NAMES]
        steps = list(named)
        if _PLAIN_NAME.fullmatch((tag := element.tag).replace("|", "-")):
            rating = 0.7 if "-" in tag or self._is_xml else _TAGS.get(tag, _OTHER_TAG)
            steps.append(Selector(tag, rating, self._having[tag]))
            for each in named:
                with_tag = [other for other in each.elements if other.tag == tag]
                if len(with_tag) < each.matches or tag == "h1":
                    best = max(each.stability, rating) if each.stability > _NAMED else each.stability + 0.02
                    steps.append(Selector(tag + each.css, best - 0.01, with_tag))
        for one, other in combinations(named[:3], 2):
            others = set(other.elements)
            both = [each for each in one.elements if each in others]
            if len(both) < min(one.matches, other.matches):
                steps.append(Selector(one.css + other.css, (one.stability + other.stability) / 2 - 0.05, both))
        if self.struck and element not in self.struck:
            steps = [self._unstruck(each) for each in steps]
        return sorted(steps, key=lambda each: -each.stability)

    def _by_link(self, element: Element, name: str) -> Iterator[Selector]:
        """A link whose address ends in the field's name, as the count of stars is a link to `/stars`."""
        ending = (element.attributes.get("href") or "").rpartition("/")[2] if element.tag == "a" else ""
        if ending.isalpha() and len(ending) > 2 and name and _stems(ending) == _stems(name)[:1]:
            links = [each for each in self._having["a"] if (each.attributes.get("href") or "").endswith(f"/{ending}")]
            if links:
                yield Selector(f"[href$='/{ending}']", 0.7, links)

    def _unstruck(self, step: Selector) -> Selector:
        """The step without its matches in text that is struck out, which is a value that no longer holds."""
        if step.stability < _NAMED or not (struck := [each for each in step.elements if each in self.struck]):
            return step
        tags = {self.struck[each] for each in struck}
        current = [each for each in step.elements if each not in self.struck]
        return Selector(_excluding(step.css, tags), step.stability, current)

    def selectors(self, element: Element, avoid: str = "", name: str = "") -> Iterator[Selector]:
        """Selectors that match the element, and maybe others. None counts on the element's position."""
        steps = self.steps(element, avoid, name)
        yield from steps
        between, headings = "", self._having["h1"] if self._is_price(element, name) else []
        for distance, ancestor in enumerate(islice(element.ancestors(), _MOST_ANCESTORS)):
            if ancestor.tag in ("html", "body"):
                break
            for anchor in self.steps(ancestor, avoid, name)[:4]:
                if anchor.stability <= _OTHER_TAG and (distance or anchor.matches > _MOST_PLAIN_ANCHORS):
                    continue
                for step in steps:
                    inside = _inside(anchor.elements, step.elements)
                    high, low = max(anchor.stability - 0.06, step.stability), min(anchor.stability, step.stability)
                    rating = 0.8 * high + 0.2 * low - 0.03 - distance * (0.004 if step.stability > _NAMED else 0.015)
                    # Only a page with a struck value has an inserted one.
                    if step.stability > _NAMED > anchor.stability or ancestor.tag == "ins":
                        rating -= 0.08
                    # Another page may show other items' prices in the same markup, but not around its heading.
                    elif _is_frame(anchor, headings):
                        rating += 0.08
                    yield Selector(f"{anchor.css} {step.css}", rating, inside)
                    if distance < 3 and len(inside) > 1 and "ins" not in between.split():
                        path = between.split()
                        anchors = set(anchor.elements)
                        children = [each for each in inside if _is_below(each, path, anchors)]
                        if len(children) < len(inside):
                            css = " > ".join([anchor.css, *reversed(path), step.css])
                            yield Selector(css, rating - 0.02 - 0.02 * distance, children)
            between += f" {ancestor.tag}"

    def positional(self, element: Element, avoid: str = "") -> Iterator[Selector]:
        """Selectors that count siblings, from each ancestor that can be named."""
        path: list[str] = []
        for current in islice((element, *element.ancestors()), 6):
            if (parent := current.parent) is None or not _PLAIN_NAME.fullmatch(current.tag):
                return
            like = [each for each in parent.children if each.tag == current.tag]
            path.insert(0, current.tag + (f":nth-of-type({like.index(current) + 1})" if len(like) > 1 else ""))
            for anchor in self.steps(parent, avoid):
                if anchor.elements[0] is parent:
                    rating = 0.3 + 0.15 * anchor.stability - 0.02 * len(path) - 0.08 * (anchor.matches > 1)
                    # A long path from a bare tag depends on all of the page's layout.
                    rating -= 0.06 * (len(path) > 2 and anchor.stability < _NAMED)
                    yield Selector(" > ".join([anchor.css, *path]), rating, [element])
                    break

    def in_columns(self, element: Element) -> Iterator[Selector]:
        """Selectors for the elements that have the same position as this one, each in its own row."""
        if element.parent is None or sum(each.tag == element.tag for each in element.parent.children) < 2:
            return
        position = [each for each in element.parent.children if each.tag == element.tag].index(element)
        for rows in ranked(list(self.selectors(element.parent)))[:12]:
            cells = [[each for each in row.children if each.tag == element.tag] for row in rows.elements]
            column = sorted((each[position] for each in cells if len(each) > position), key=_number)
            if len(column) > 1:
                css = f"{rows.css} > {element.tag}:nth-of-type({position + 1})"
                yield Selector(css, 0.3 + 0.25 * rows.stability, column)

    def for_first(
        self, element: Element, read: Callable[[Element], Any], avoid: str = "", name: str = ""
    ) -> list[Selector]:
        """The selectors whose first value is this element's, best first. `read` gives an element's value, if any."""
        wanted, found = read(element), []
        for selector in self.selectors(element, avoid, name):
            values = filter(None, map(read, selector.elements))
            if next(values, None) != wanted:
                continue
            others = list(islice(values, 20))
            # Being right only by coming first is the less safe the more others there are.
            unlike = sum(value != wanted for value in others)
            doubt = min(0.14 + 0.02 * unlike, 0.26) if unlike else 0.01 * bool(others)
            css = self.for_sales(selector.css, element, name)
            found.append(replace(selector, css=css, stability=selector.stability - doubt))
        return ranked([*found, *self.positional(element, avoid)])


_SEARCHES: WeakKeyDictionary[Page, SelectorSearch] = WeakKeyDictionary()


def selectors_for(page: Page, node: LexborNode, avoid: str = "") -> list[Selector]:
    """The selectors whose first match is `node`, best first. None has a name that is made from the text `avoid`."""
    element = Outline.of(page).by_node.get(node.mem_id)
    return [] if element is None else SelectorSearch.of(page).for_first(element, lambda each: each, avoid)


def selectors_for_all(page: Page, nodes: Sequence[LexborNode], avoid: str = "") -> list[Selector]:
    """The selectors that match these nodes and no others, best first."""
    by_node = Outline.of(page).by_node
    if not nodes or any(node.mem_id not in by_node for node in nodes):
        return []
    wanted = {by_node[node.mem_id] for node in nodes}
    selectors = SelectorSearch.of(page).selectors(by_node[nodes[0].mem_id], avoid)
    return ranked([each for each in selectors if each.matches == len(wanted) and wanted.issuperset(each.elements)])


def past_struck(css: str, shown: Page, others: Sequence[Page]) -> str:
    """The selector without the former values that it meets on other pages, unless it is meant to read such a one."""

    def marks(page: Page) -> list[str | None]:
        by_node, struck = Outline.of(page).by_node, SelectorSearch.of(page).struck
        nodes = page._document.root.css(css) if page._is_markup and not page._document.is_xml else []
        return [struck.get(by_node[each.mem_id]) for each in nodes if each.mem_id in by_node]

    found = [mark for page in others for mark in marks(page) if mark]
    return _excluding(css, found) if found and marks(shown)[:1] == [None] else css


def without_exclusions(css: str) -> str:
    """The parts of a selector that name what it matches."""
    return _EXCLUSION.sub("", css)


def ranked(selectors: Sequence[Selector]) -> list[Selector]:
    best_first = sorted(selectors, key=lambda each: (-round(each.stability, 3), len(each.css)))
    unique: dict[str, Selector] = {}
    for selector in best_first:
        unique.setdefault(selector.css, selector)
    return list(unique.values())


def _names(element: Element) -> Iterator[tuple[str, str, float]]:
    """Each part of a selector that names the element, with the name in it and its stability."""
    for attribute, value in element.attributes.items():
        if not value:
            continue
        if attribute == "class":
            for name in value.split():
                if rating := name_stability(name):
                    yield f".{name}", name, rating
                elif (hashed := _HASH_ENDING.fullmatch(name)) and name_stability(hashed[1]) > _NAMED:
                    yield f"[class*={hashed[1]}]", hashed[1], 0.6
        elif attribute == "id":
            if rating := name_stability(value):
                # The id of a heading is often made from its text.
                yield f"#{value}", value, rating + 0.01 if len(words_of(value)) < 4 else 0.4
        elif attribute in _NAMING_ATTRIBUTES and _QUOTABLE.fullmatch(value) and not _NAMES_NOTHING.search(value):
            written = value if _PLAIN_NAME.fullmatch(value) else f"'{value}'"
            yield f"[{attribute}={written}]", value, _NAMING_ATTRIBUTES[attribute]


def _is_frame(anchor: Selector, headings: Sequence[Element]) -> bool:
    """Whether it is the part of the page about its own item. Many classes describe that item, and not the part."""
    if anchor.matches > 1 or anchor.stability <= _NAMED or not _FRAME_NAME.search(anchor.css):
        return False
    return len(anchor.elements[0].classes) <= _MOST_FRAME_CLASSES and any(map(anchor.elements[0].holds, headings))


def _excluding(css: str, excluded: Iterable[str]) -> str:
    if last := next((each for each in _EXCLUSION.finditer(css) if each.end() == len(css)), None):
        css, excluded = css[: last.start()], [*excluded, *last[1].split(", ")]
    return f"{css}:not({', '.join(sorted(set(excluded)))})"


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text[:200]).casefold()


def _is_made_from(name: str, avoided: set[str]) -> bool:
    """Whether a name has most of the value's words, as `author-ann-lee` has. One word in common may be chance."""
    shared = avoided.intersection(words_of(name)) if avoided else ()
    return len(shared) > len(avoided) / 2 or len(shared) > 2


def _inside(ancestors: Sequence[Element], elements: Sequence[Element]) -> list[Element]:
    found: list[Element] = []
    reached = -1
    for ancestor in ancestors:
        if ancestor.last > reached:
            start = bisect_right(elements, ancestor.number, key=_number)
            found += elements[start : bisect_right(elements, ancestor.last, lo=start, key=_number)]
            reached = ancestor.last
    return found


def _number(element: Element) -> int:
    return element.number


def _is_below(element: Element, tags: Sequence[str], anchors: set[Element]) -> bool:
    """Whether the element's ancestors have these tags, from its parent up, and the next one is an anchor."""
    parent = element.parent
    for tag in tags:
        if parent is None or parent.tag != tag:
            return False
        parent = parent.parent
    return parent in anchors
