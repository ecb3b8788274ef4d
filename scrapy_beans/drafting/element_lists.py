"""The fields that may read a list of values from a page's elements. None has been tried yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

from scrapy_beans.beans import Field
from scrapy_beans.drafting.element_values import element_candidates, margin_doubt, url_field, without_extras
from scrapy_beans.drafting.outline import Element, Outline
from scrapy_beans.drafting.proposals import Candidate
from scrapy_beans.drafting.selectors import Selector, SelectorSearch, ranked
from scrapy_beans.drafting.values import Example
from scrapy_beans.fields.link import UrlField
from scrapy_beans.fields.text import Attr, Text

_MOST_PLACES = 12
_SELECTORS_FOR_A_PLACE = 6
PARTIAL_DOUBT = 0.25
"""What a list loses for having more values than the user gave."""

# Whether an element has a value at all, and whether that is the example.
Has = Callable[[Element], bool]
Is = Callable[[Element, Example], bool]


def list_candidates(examples: Sequence[Example], annotation: Any) -> Iterator[Candidate]:
    """The fields whose values are the examples, or begin with them."""
    search = _Search(examples, annotation)
    yield from search.in_texts()
    attributes: dict[tuple[Element, str], None] = {}
    for candidate in element_candidates(examples[0]):
        if candidate.source in ("meta", "label"):
            yield replace(candidate, annotation=annotation)
        elif isinstance(candidate.field, Attr | UrlField) and isinstance(candidate.place, Element):
            attributes[candidate.place, candidate.names.split()[-1]] = None
    for element, name in islice(attributes, _MOST_PLACES):
        yield from search.in_attribute(element, name)


class _Search:
    def __init__(self, examples: Sequence[Example], annotation: Any) -> None:
        self._examples, self._first, self._annotation = examples, examples[0], annotation
        self._page = self._first.page
        self._outline, self._selectors = Outline.of(self._page), SelectorSearch.of(self._page)
        self._selectors_of = cache(self._ranked_selectors)

    def in_texts(self) -> Iterator[Candidate]:
        outline, first = self._outline, self._first
        whole: dict[Element, None] = {}
        for element, start in islice(outline.occurrences(first.text), 200):
            if element.end - element.start == len(first.text):
                whole |= dict.fromkeys(outline.wrappers(element))
            for row, read, make in without_extras(first, element, start):
                yield from self._rows(row, read, make, 0.05)
        if first.type is not str:
            whole |= {each: None for each in outline.elements if self._is_text(outline.text_of, each, first)}
        for element in islice(whole, 3 * _MOST_PLACES):
            yield from self._rows(element, outline.text_of, Text, 0)
        for element in islice((e for e in outline.elements if e.own == first.text and e not in whole), _MOST_PLACES):
            yield from self._rows(element, lambda each: each.own, partial(Text, own=True), 0.08)

    def _is_text(self, read: Callable[[Element], str], element: Element, example: Example) -> bool:
        if example.type is str or not 0 < element.end - element.start < 40 or not example.clue.search(read(element)):
            return read(element) == example.text
        return example.is_in(self._page._document.text(element.node))

    def _rows(
        self, element: Element, read: Callable[[Element], str], make: Callable[[str], Field], doubt: float
    ) -> Iterator[Candidate]:
        yield from self._selected(element, lambda each: bool(read(each)), partial(self._is_text, read), make, doubt)

    def in_attribute(self, element: Element, name: str) -> Iterator[Candidate]:
        def is_value(each: Element, example: Example) -> bool:
            value = (each.attributes.get(name) or "").strip()
            if example.url:
                return any(example.is_url(self._page._link(part.rstrip(","))) for part in (value, *value.split()))
            return example.is_in(value)

        make = url_field(element, name) if self._first.url else lambda css: Attr(css, name)
        doubt = 0 if self._first.url or name == "content" else 0.15
        yield from self._selected(element, lambda each: bool(each.attributes.get(name)), is_value, make, doubt)

    def _selected(
        self, element: Element, has: Has, is_value: Is, make: Callable[[str], Field], doubt: float
    ) -> Iterator[Candidate]:
        examples, found = self._examples, []
        selectors = self._selectors_of(element)
        for selector in selectors:
            rows = list(filter(has, selector.elements))
            if len(rows) >= len(examples) and all(map(is_value, rows, examples)):
                is_partial = len(rows) > len(examples)
                # Rows of another shape that follow the examples are another list.
                if not is_partial or {*map(_shape, rows)} == {*map(_shape, rows[: len(examples)])}:
                    found.append(replace(selector, stability=selector.stability - PARTIAL_DOUBT * is_partial))
            if len(rows) > len(examples) > 1 and len(rows) < 3 * len(examples):
                found += self._excluding(selector, rows, is_value)
        if not found and len(examples) > 1:
            found += self._joined(element, selectors, has, is_value)
        doubt += margin_doubt(element)
        for each in ranked(found)[:_SELECTORS_FOR_A_PLACE]:
            evidence = f'the values stand at "{each.css}"'
            yield Candidate(
                self._annotation, make(each.css), evidence, each.stability - doubt, "text", element, each.css
            )

    def _excluding(self, selector: Selector, rows: list[Element], is_value: Is) -> Iterator[Selector]:
        """The selector without the rows that are no values, such as headings, if something tells those apart."""
        kept: list[Element] = []
        others: list[Element] = []
        for row in rows:
            is_next = len(kept) < len(self._examples) and is_value(row, self._examples[len(kept)])
            (kept if is_next else others).append(row)
        if len(kept) == len(self._examples):
            for step in self._selectors.steps(others[0]):
                if (matched := set(step.elements)).issuperset(others) and matched.isdisjoint(kept):
                    yield Selector(f"{selector.css}:not({step.css})", selector.stability - 0.08, kept)
                    return

    def _joined(self, first: Element, selectors: list[Selector], has: Has, is_value: Is) -> Iterator[Selector]:
        """Two selectors together, for a list whose rows are of two kinds."""
        texts = {each.text for each in self._examples}

        def pure(choices: Sequence[Selector]) -> list[Selector]:
            """The best selector for each set of rows that are all values."""
            by_rows: dict[tuple[Element, ...], Selector] = {}
            for each in choices:
                rows = tuple(filter(has, each.elements))
                if len(rows) <= len(self._examples) and all(self._outline.text_of(row) in texts for row in rows):
                    by_rows.setdefault(rows, each)
            return list(by_rows.values())[:4]

        for one in pure(selectors):
            read = {self._outline.text_of(row) for row in one.elements}
            lacking = next((each.text for each in self._examples if each.text not in read), "")
            later = (each for each, start in self._outline.occurrences(lacking) if start >= first.end)
            for element in (wrapper for each in islice(later, 2) for wrapper in self._outline.wrappers(each)):
                for other in pure(self._selectors_of(element)):
                    rows = sorted(filter(has, {*one.elements, *other.elements}), key=lambda each: each.number)
                    if len(rows) == len(self._examples) and all(map(is_value, rows, self._examples)):
                        yield Selector(f"{one.css}, {other.css}", min(one.stability, other.stability) - 0.08, rows)

    def _ranked_selectors(self, element: Element) -> list[Selector]:
        return ranked(
            [*self._selectors.selectors(element, name=self._first.name), *self._selectors.in_columns(element)]
        )


def _shape(row: Element) -> tuple[str, ...]:
    return tuple(each.tag for each in islice((row, *row.ancestors()), 4))
