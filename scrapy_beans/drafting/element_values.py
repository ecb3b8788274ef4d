"""The fields that may read one value from a page's elements. None has been tried yet."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice, product
from typing import Any

from scrapy_beans.beans import Field
from scrapy_beans.conversion import ValueContext
from scrapy_beans.conversion.signs import CURRENCY_REGEX
from scrapy_beans.drafting.outline import Element, Outline
from scrapy_beans.drafting.patterns import pattern_for, pattern_in_attribute
from scrapy_beans.drafting.proposals import Candidate, Source
from scrapy_beans.drafting.selectors import (
    Selector,
    SelectorSearch,
    affinity,
    name_stability,
    ranked,
    without_exclusions,
)
from scrapy_beans.drafting.values import NUMBERS, Example, comparable
from scrapy_beans.fields.link import Image, Link
from scrapy_beans.fields.structured import Meta
from scrapy_beans.fields.tables import ByLabel
from scrapy_beans.fields.text import Attr, Text
from scrapy_beans.parsing.html.digits import NumberStyle
from scrapy_beans.parsing.html.tables import is_footnote, plain_name

_MOST_PLACES = 24
_SELECTORS_FOR_A_PLACE = 4
# How much other text may stand around a value.
_MOST_AROUND = 120
_NO_VALUES = re.compile(r"class|style|id|width|height|sizes|tabindex|(?:col|row)span|(?:max|min)(?:length)?|step|on.*")
_FOR_PEOPLE = re.compile(r"(?:.*-)?(?:alt|title|label|placeholder|caption)")
_LABEL = re.compile(r"[^\W\d][^:：]{1,38}")
_PLAIN_LABEL = 0.8
_MARKED_LABEL = 0.81
_THE_VALUE = "\0"
# What stands here is about the site, or about other pages.
_MARGINS = frozenset({"nav", "aside", "footer", "select", "button"})
_MARGIN_NAME = re.compile(r"(?i)breadcrumb|related|comments?\b|(?<![a-z-])(?:sidebar|menu|footer)\b")

Reader = Callable[[Element], Any]


def element_candidates(example: Example) -> Iterator[Candidate]:
    search = _Search(example)
    yield from search.in_texts()
    yield from search.in_attributes()


def label_candidates(example: Example, element: Element) -> Iterator[Candidate]:
    """Those that find this very element by a label."""
    return _Search(example).labelled(element)


def margin_doubt(element: Element) -> float:
    """What a place loses for standing in a menu, a footer or the like."""
    for each in islice((element, *element.ancestors()), 8):
        if each.tag in ("body", "main", "article"):
            break
        if each.tag in _MARGINS or _MARGIN_NAME.search(f"{each.attributes.get('class')} {each.attributes.get('id')}"):
            return 0.15
    return 0


def url_field(element: Element, attribute: str) -> Callable[[str], Field]:
    """What makes, from a selector, the field for a URL in this attribute."""
    kind = Image if element.tag in ("img", "source") else Link
    return kind if attribute in kind().attrs else partial(kind, attrs=attribute)


def without_extras(
    example: Example, element: Element, start: int
) -> Iterator[tuple[Element, Callable[[Element], str], Callable[[str], Field]]]:
    """The elements that hold the text at `start` and little more, such as a number or a button that can be dropped.

    Each comes with what reads an element without those, and with what makes the field from a selector.
    """
    outline, selectors = Outline.of(example.page), SelectorSearch.of(example.page)
    for holder in islice((element, *element.ancestors()), 3):
        if 0 < holder.end - holder.start - len(example.text) < 200:
            extras = list(holder.outside(start, start + len(example.text)))
            if 0 < len(extras) < 3 and outline.text_without(set(extras), holder) == example.text:
                steps = [step for each in extras for step in selectors.steps(each)[:1]]
                read = cache(partial(outline.text_without, {each for step in steps for each in step.elements}))
                if read(holder) == example.text:
                    yield holder, read, partial(Text, drop=", ".join(dict.fromkeys(step.css for step in steps)))


class _Search:
    def __init__(self, example: Example) -> None:
        self._example, self._document = example, example.page._document
        self._outline, self._selectors = Outline.of(example.page), SelectorSearch.of(example.page)

    def in_texts(self) -> Iterator[Candidate]:
        whole, own, around = self._text_places()
        for element in whole[:_MOST_PLACES]:
            # A number is also read from among words, but the less there is around it the safer.
            extra = max(0, element.end - element.start - len(self._example.text) - 5)
            doubt = min(0.3, 0.01 * extra) if self._example.type is not str else 0
            # What only wraps the value here may hold more on another page.
            doubt += 0.015 * sum(element.holds(other) for other in whole[:_MOST_PLACES] if other is not element)
            yield from self._selected(element, partial(self._text, True), Text, "text", doubt)
            yield from self.labelled(element)
        for element in own[:_MOST_PLACES]:
            yield from self._selected(element, partial(self._text, False), partial(Text, own=True), "text", 0.06)
            yield from self.labelled(element)
        for element, start in islice(self._outline.occurrences(self._example.text), _MOST_PLACES):
            if element not in whole and element not in own and element.children:
                for holder, read, make in islice(without_extras(self._example, element, start), 1):
                    yield from self._selected(holder, read, make, "text", 0.1)
        for element in sorted(around, key=lambda each: each.end - each.start)[: _MOST_PLACES // 2]:
            yield from self.labelled(element, is_part=True)
            if found := pattern_for(self._example, self._document.text(element.node)):
                pattern, doubt = found
                part = partial(self._part, re.compile(pattern))
                yield from self._selected(element, part, partial(Text, re=pattern), "text", doubt)

    def _text_places(self) -> tuple[list[Element], list[Element], list[Element]]:
        """The elements whose whole text is the value, those whose own text is, and those with more around it."""
        example, outline = self._example, self._outline
        whole: dict[Element, None] = {}
        around: dict[Element, None] = {}
        for element, _ in islice(outline.occurrences(example.text), 2000):
            if element.end - element.start == len(example.text):
                whole |= dict.fromkeys(outline.wrappers(element))
            elif element.end - element.start <= len(example.text) + _MOST_AROUND:
                around[element] = None
        own = [each for each in outline.elements if each.own == example.text and each not in whole]
        for element in outline.elements if example.type is not str else ():
            if element.end - element.start <= _MOST_AROUND and example.clue.search(outline.text_of(element)):
                if self._text(True, element) == _THE_VALUE:
                    whole[element] = None
                elif element.children and self._text(False, element) == _THE_VALUE:
                    own.append(element)
                elif example.type in NUMBERS and example.clue.search(element.own):
                    around[element] = None
        by_length = sorted(whole, key=lambda each: each.end - each.start)
        # The word beside a number tells it from the other numbers of its row, as in "12 commits".
        counts = [each for each in by_length if example.type in NUMBERS and re.search(r"[^\W\d]{3}", each.own)]
        return by_length, own, [each for each in around if each not in whole] + counts[: _MOST_PLACES // 4]

    def _text(self, deep: bool, element: Element) -> str:
        text = self._outline.text_of(element) if deep else element.own
        if self._example.type is str or not text or len(text) > _MOST_AROUND:
            return _THE_VALUE if text == self._example.text else text
        if not self._example.clue.search(text):
            return text
        # As the field would read it: raised digits after a number are its fraction.
        style = NumberStyle(self._example.type is int, self._example.type not in NUMBERS, True, CURRENCY_REGEX)
        written = self._document.number_text(element.node, deep, False, style)
        is_value = text == self._example.text or self._example.is_in(written)
        return _THE_VALUE if is_value else text

    def _part(self, pattern: re.Pattern[str], element: Element) -> str | None:
        if element.end - element.start > len(self._example.text) + 4 * _MOST_AROUND:
            # Reading a long text takes time, and it is safe to suppose that it has some other match.
            return str(element.number)
        found = pattern.search(self._document.text(element.node))
        return found and found[1]

    def _selected(
        self, element: Element, read: Reader, make: Callable[[str], Field], source: Source, doubt: float, more: str = ""
    ) -> Iterator[Candidate]:
        example = self._example
        selectors = self._selectors.for_first(element, cache(read), str(example.given), example.name)
        doubt += (margin := margin_doubt(element))
        # On a page that lacks the value, a selector that also reaches into the margins would read another item's.
        selectors = [
            replace(each, stability=each.stability - 0.12 * (not margin and margin_doubt(each.elements[-1]) > 0))
            for each in selectors[: 5 * _SELECTORS_FOR_A_PLACE]
        ]
        for selector in ranked(selectors)[:_SELECTORS_FOR_A_PLACE]:
            names = without_exclusions(selector.css) + more
            yield self._candidate(element, make(selector.css), selector.stability - doubt, source, names)

    def _candidate(self, element: Element, field: Field, stability: float, source: Source, names: str) -> Candidate:
        evidence = {"meta": "the <meta> {}", "label": "the label {}"}.get(source, "{}").format(f'"{field.selector}"')
        return Candidate(
            self._example.type, field, f"the value stands at {evidence}", stability, source, element, names
        )

    def labelled(self, element: Element, read: Field | None = None, is_part: bool = False) -> Iterator[Candidate]:
        """`ByLabel`, with the text before the value as the label. `is_part` says that the element has more text."""
        if self._outline.is_xml:
            return
        margin = margin_doubt(element)
        for label, holder, stability in self._labels(element):
            if not _LABEL.fullmatch(label) or len(label.split()) > (8 if holder.tag in ("td", "dd") else 4):
                continue
            # Outside a cell for labels, words with a number are more likely to be another value.
            if re.search(r"\d", label) and stability < _MARKED_LABEL:
                continue
            make = partial(ByLabel, label, drop=None if read else self._footnotes(holder))
            fields = [(make(read), 0.0)]
            if read is None and holder.end > element.end and holder.tag in ("td", "dd") and element.tag in ("a", "li"):
                fields.append((make(Text(element.tag)), 0.05))
            if is_part and (found := pattern_for(self._example, plain_name(self._document, holder.node))):
                fields.append((make(re=found[0]), 0.8 * found[1]))
            for field, doubt in fields:
                yield self._candidate(element, field, stability - doubt - margin, "label", label)

    def _labels(self, element: Element) -> Iterator[tuple[str, Element, float]]:
        """Each text that may be the element's label, with what holds the whole value, and its stability."""
        before, colon, _ = self._document.text(element.node).replace("：", ":").partition(":")
        if colon:
            yield before.strip(), element, _PLAIN_LABEL
        for holder in islice((element, *element.ancestors()), 4):
            if (parent := holder.parent) is None or holder.start != element.start:
                break
            earlier = [each for each in parent.children if each.number < holder.number and each.end > each.start]
            follows_colon = self._outline.text[holder.start - 1 : holder.start] == ":"
            if header := _header_above(holder):
                yield plain_name(self._document, header.node), holder, _MARKED_LABEL
            if earlier and earlier[-1].end - earlier[-1].start < 50 and holder.start - earlier[-1].end < 2:
                label = earlier[-1]
                text = plain_name(self._document, label.node)
                if label.tag in ("th", "dt"):
                    yield text, holder, _MARKED_LABEL
                elif follows_colon or (label.tag == "td" and _are_pairs(parent, label) and not header):
                    yield text, holder, _PLAIN_LABEL
                elif (parent.start, parent.end) == (label.start, holder.end) and not header:
                    is_named = affinity(text, self._example.name) == 1 and not re.fullmatch(r"h\d", label.tag)
                    yield text, holder, _PLAIN_LABEL if is_named else 0.55
                elif label.tag != "td":
                    yield text, holder, 0.35
            elif 0 < holder.start - parent.start < 40 and follows_colon:
                yield re.split("[:：]", self._document.text(parent.node))[0].strip(), holder, _PLAIN_LABEL

    def _footnotes(self, value: Element) -> str | None:
        """A selector for the footnote marks in or near a value. Where its neighbours have one, it may get one too."""
        box = [value, *islice(value.ancestors(), 2)][-1]
        raised = [each for each in self._outline.elements[box.number : box.last + 1] if each.tag == "sup"]
        if not (marks := [each for each in raised if is_footnote(each.node)]):
            return None
        powers = set(raised) - set(marks)
        if not any(map(value.holds, powers)):
            return "sup"
        steps = self._selectors.steps(marks[0])
        return next((each.css for each in steps if powers.isdisjoint(each.elements)), "sup:has(a)")

    def in_attributes(self) -> Iterator[Candidate]:
        for element, name in islice(self._attribute_places(), _MOST_PLACES):
            yield from self._in_attribute(element, name)
        if not self._example.url:
            yield from islice(self._in_metas(), _MOST_PLACES)
            yield from islice(self._in_parts_of_attributes(), _MOST_PLACES)

    def _in_metas(self) -> Iterator[Candidate]:
        for element in self._outline.elements:
            meta, content = _meta_name(element), (element.attributes.get("content") or "").strip()
            is_short = len(content) <= len(self._example.text) + _MOST_AROUND
            if meta and is_short and (found := pattern_for(self._example, content)):
                yield self._candidate(element, Meta(meta, re=found[0]), _meta_stability(meta) - found[1], "meta", meta)

    def _in_parts_of_attributes(self) -> Iterator[Candidate]:
        """As an id is in a link, or a rating in a class."""
        given = str(self._example.given)
        for element, name in product(self._outline.elements if len(given) > 2 else (), ("href", "class")):
            text = element.attributes.get(name) or ""
            if given in text and (pattern := pattern_in_attribute(self._example, text)):
                read = partial(_part_of_attribute, re.compile(pattern), name)
                yield from self._selected(element, read, partial(_attr, name, re=pattern), "attribute", 0.3)

    def _attribute_places(self) -> Iterator[tuple[Element, str]]:
        example = self._example
        shortest = len(example.text) // 2 if example.type is str and not example.url else 1
        for element in self._outline.elements:
            for name, value in element.attributes.items():
                if value and len(value) >= shortest and not _NO_VALUES.fullmatch(name) and self._is_value(name, value):
                    yield element, name

    def _is_value(self, name: str, value: str) -> bool:
        example = self._example
        if example.url:
            ending = example.url.partition("?")[0].rstrip("/").rpartition("/")[2][-6:]
            if ending not in value and ending.isascii() and "%" not in ending and value[0] not in "?.":
                return False
            return any(example.is_url(example.page._link(each.rstrip(","))) for each in (value.strip(), *value.split()))
        if example.type in NUMBERS and re.search(r"[^\W\d]{4}|[/#=_]|[^\W\d]-?\d", value):
            return False
        return len(value) < 2 * len(example.text) + 80 and example.is_in(value.strip(), ValueContext.ATTRIBUTE)

    def _in_attribute(self, element: Element, name: str) -> Iterator[Candidate]:
        example = self._example
        is_relative = example.url and not (element.attributes[name] or "").strip().lower().startswith("http")
        if name == "content" and (meta := _meta_name(element)) and not is_relative:
            yield self._candidate(element, Meta(meta), _meta_stability(meta) + 0.14 * bool(example.url), "meta", meta)
            return

        def read(other: Element) -> str | None:
            value = other.attributes.get(name)
            return _THE_VALUE if value and self._is_value(name, value) else value and comparable(value)

        make = url_field(element, name) if example.url else partial(_attr, name)
        if name == "datetime":
            # Its text may be "yesterday" on another page.
            doubt = -0.15
        elif name in ("content", "value", "href") or make is Image:
            doubt = 0.01
        else:
            doubt = 0.3 if _FOR_PEOPLE.fullmatch(name) else 0.12
        # A small number is in many attributes by chance.
        doubt += 0.15 * (len(example.text) < 3 and name != "content")
        yield from self._selected(element, read, make, "attribute", doubt, f" {name}")
        if name.startswith("data-") and (stability := name_stability(name[5:])):
            having = Selector(
                f"[{name}]", stability, [each for each in self._outline.elements if name in each.attributes]
            )
            values = {read(each) for each in having.elements[:50]} - {None, ""}
            if values == {_THE_VALUE}:
                yield self._candidate(element, make(having.css), stability - doubt + 0.08, "attribute", name)
        if make in (Link, Image):
            yield from self.labelled(element, make(element.tag))


def _header_above(cell: Element) -> Element | None:
    """The cell's header, in a table that has a row of labels above a row of values."""
    if cell.tag != "td" or (row := cell.parent) is None or row.parent is None or row.parent.parent is None:
        return None
    groups = row.parent.parent.children
    rows = list(islice((each for group in groups for each in group.children if each.tag == "tr"), 3))
    if len(rows) != 2 or [each.tag for each in rows[0].children] != ["th"] * len(row.children):
        return None
    return rows[0].children[row.children.index(cell)]


def _are_pairs(row: Element, label: Element) -> bool:
    """Whether a row of plain cells can be labels and values in turn, with this cell as a label."""
    cells = [each for each in row.children if each.end > each.start]
    return len(cells) % 2 == 0 and cells.index(label) % 2 == 0


def _attr(name: str, css: str, **options: Any) -> Field:
    return Attr(css, name, **options)


def _part_of_attribute(pattern: re.Pattern[str], name: str, element: Element) -> str | None:
    found = pattern.search(element.attributes.get(name) or "")
    return found and found[1]


def _meta_name(element: Element) -> str:
    name = element.attributes.get("property") or element.attributes.get("name") or ""
    return name.strip() if element.tag == "meta" else ""


def _meta_stability(name: str) -> float:
    # What `twitter:data1` holds depends on the page.
    return 0.5 if name[-1].isdigit() else 0.7 if name.startswith("twitter:") else 0.74
