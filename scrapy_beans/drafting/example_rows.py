"""Whether the example values are one row of a list, and the bean that then reads every row."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from html import escape
from itertools import islice, product
from typing import Any, NamedTuple, cast

from selectolax.lexbor import LexborNode

from scrapy_beans.drafting.candidates import proposals_for
from scrapy_beans.drafting.data_paths import step
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.result import Draft
from scrapy_beans.drafting.selectors import name_stability, selectors_for, selectors_for_all
from scrapy_beans.drafting.values import comparable, same, type_of, words_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.extract import read_offline
from scrapy_beans.extraction.placeholders import as_json
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.tables import Column
from scrapy_beans.fields.text import Text

_MOST_PLACES = 6
_MOST_PROPOSALS = 8
_IN_SEVERAL = "is in several columns of its row. Take the values from another row."
_BY_COLUMN = "it is in this column"


def draft_rows(page: Page, values: Mapping[str, Any], name: str) -> Draft | None:
    """The best bean with `each` of which one row has the values, or None if the page is about one thing."""
    places = _html_rows(page, values) if page._is_markup else _json_rows(page._json(), "$", values)
    drafts = (_draft(page, values, name, *place) for place in islice(places, _MOST_PLACES))
    return max(filter(None, drafts), key=values_in_row, default=None)


def values_in_row(rows: Draft) -> int:
    """How many of the values the row has, whether or not their fields could be told."""
    return len(rows.found) + sum(reason.endswith(_IN_SEVERAL) for reason in rows.reasons.values())


Place = tuple[str, Page, list[Any]]
"""The value for `each`, the row as a page of its own, and the headers of its table."""


class _Reading(NamedTuple):
    """A way to read a field, and what it gives in each row."""

    proposal: Proposal
    column: list[Any]

    @property
    def filled(self) -> int:
        return sum(value not in (None, []) for value in self.column)


def _draft(page: Page, values: Mapping[str, Any], name: str, each: str, row: Page, headers: list[Any]) -> Draft | None:
    # For each row, the readings that give its values. All values must come from one row.
    by_row: dict[int, dict[str, list[_Reading]]] = defaultdict(lambda: defaultdict(list))
    for field, value in values.items():
        for reading in _readings(page, each, row, headers, field, value):
            for number, got in enumerate(reading.column):
                if _is(got, value):
                    by_row[number][field].append(reading)
    fitting = max(by_row.values(), key=len, default={})
    chosen = {field: max(readings, key=lambda reading: reading.filled) for field, readings in fitting.items()}
    if not any(reading.filled >= max(2, 0.6 * len(reading.column)) for reading in chosen.values()):
        return None
    found, reasons = {}, {}
    for field, value in values.items():
        if field not in chosen:
            reasons[field] = f"{value!r} is not in the row that has the other values. Take all values from one row."
        elif (sole := _sole(field, chosen[field], fitting[field])) is None:
            reasons[field] = f"{value!r} {_IN_SEVERAL}"
        else:
            is_always_there = sole.filled == len(sole.column) or isinstance(value, list)
            found[field] = sole.proposal if is_always_there else optional(sole.proposal)
    return Draft(make_bean(name, found, each=each), found, reasons)


def _readings(page: Page, each: str, row: Page, headers: list[Any], field: str, value: Any) -> Iterator[_Reading]:
    def read(proposal: Proposal) -> _Reading:
        return _Reading(proposal, _column(page, each, proposal))

    type_: Any = type_of(value, field, page._lang)
    if not page._is_markup and isinstance(cells := row._json(), list):
        yield from (read(Proposal(type_, Json(f"$[{index}]"), _BY_COLUMN)) for index in range(len(cells)))
        return
    marks = page._document.root.css("td sup") if headers else []
    are_notes = marks and all(mark.css_first("a") or mark.text().startswith("[") for mark in marks)
    for header in () if isinstance(value, list) else headers:
        plain = read(Proposal(type_, Column(header), _BY_COLUMN))
        bare = read(Proposal(type_, Column(header, drop="sup"), _BY_COLUMN)) if are_notes else plain
        yield plain if bare.column == plain.column else bare
    yield from map(read, proposals_for(row, value, field)[:_MOST_PROPOSALS])
    if page._is_markup:
        yield read(Proposal(type_, Text(), "the row's text"))


def _sole(field: str, best: _Reading, fitting: list[_Reading]) -> _Reading | None:
    """Two columns may agree in the example's row alone. Then only the field's name can choose between them."""
    columns = [each for each in fitting if each.proposal.evidence == _BY_COLUMN]
    if columns:
        fitting = columns
    elif isinstance(best.proposal.field, Json):
        fitting = [each for each in fitting if each.filled == best.filled]
    else:
        return best
    if all(each.column == fitting[0].column for each in fitting):
        return fitting[0]
    named = [each for each in fitting if set(words_of(field)) <= set(words_of(cast(Any, each.proposal.field).selector))]
    return named[0] if named and all(each.column == named[0].column for each in named) else None


def optional(proposal: Proposal) -> Proposal:
    return replace(proposal, annotation=proposal.annotation | None)


def _is(got: Any, wanted: Any) -> bool:
    return got is not None and same(got, wanted)


def _column(page: Page, each: str, proposal: Proposal) -> list[Any]:
    """The field's value in each row, by the real extraction."""
    try:
        outcome = read_offline(make_bean("Row", {"value": optional(proposal)}, each=each), page, None)
    except DeclarationError:
        return []
    return [cast(Any, bean).value for bean in outcome.beans]


def _json_rows(data: Any, path: str, values: Mapping[str, Any], depth: int = 0) -> Iterator[Place]:
    if isinstance(data, dict) and depth < 6:
        for key, member in data.items():
            yield from _json_rows(member, path + step(key), values, depth + 1)
    elif isinstance(data, list) and len(data) > 1:
        rows = [row for row in data if isinstance(row, dict | list)]
        counts = [sum(any(_holds(leaf, value) for leaf in _leaves(row)) for value in _scalars(values)) for row in rows]
        if any(counts):
            row = rows[counts.index(max(counts))]
            # `each` takes the elements of an array that it matches for rows.
            yield (
                path + "[*]" * isinstance(row, dict),
                Page(as_json(row), headers={"Content-Type": "application/json"}),
                [],
            )


def _holds(leaf: Any, value: Any) -> bool:
    """A number does not hold a text that only has its digits, as 2 does not hold "Room 2"."""
    return _is(str(leaf) if type_of(value) is str else leaf, value)


def _scalars(values: Mapping[str, Any]) -> list[Any]:
    return [value[0] if isinstance(value, list) else value for value in values.values()]


def _leaves(data: Any) -> Iterator[Any]:
    pending = [data]
    while pending:
        if isinstance(value := pending.pop(), dict | list):
            pending += value.values() if isinstance(value, dict) else value
        else:
            yield value


def _html_rows(page: Page, values: Mapping[str, Any]) -> Iterator[Place]:
    document = page._document
    texts = sorted((comparable(str(value)) for value in _scalars(values)), key=len, reverse=True)
    titles = document.root.css("h1")
    if len(titles) < 3 and any(comparable(document.text(title)) in texts for title in titles):
        return
    shown = [
        (node, comparable(text)) for node in document.root.css("body *") if (text := node.text(deep=False).strip())
    ]
    exact = [node for wanted in texts for node, text in shown if text == wanted]
    holders = exact + [node for wanted in texts for node, text in shown if wanted in text and text != wanted]
    seen: set[int] = set()
    for node in holders[: 2 * _MOST_PLACES]:
        while node.tag != "body" and node.mem_id not in seen and node.parent is not None:
            seen.add(node.mem_id)
            if len(rows := _like_siblings(node)) > 2 and (place := _place(page, node, rows, values)):
                yield place
            node = node.parent


def _like_siblings(node: LexborNode) -> list[LexborNode]:
    def kind(each: LexborNode) -> tuple[str | None, str]:
        if each.tag in ("li", "tr", "article"):
            return each.tag, ""
        return each.tag, next((name for name in each.attrs.sget("class").split() if name_stability(name) > 0), "")

    tag, name = kind(node)
    if node.parent is None or tag in ("td", "th") or not (name or tag in ("li", "tr", "article", "div", "section")):
        return []
    return [each for each in node.parent.iter() if each.is_element_node and kind(each) == (tag, name)]


def _place(page: Page, row: Any, rows: list[LexborNode], values: Mapping[str, Any]) -> Place | None:
    headers = _headers(page, row) if row.tag == "tr" else []
    if not headers and len(values) == 1:
        # A label and its value are no row of a list, though their neighbours look the same.
        best = proposals_for(page, next(iter(values.values())))[:1]
        if isinstance(next(iter(values.values())), list) or (best and best[0].source in ("label", "schema")):
            return None
    selectors = [each.css for each in selectors_for_all(page, rows)]
    selectors += [f"{each.css} > {row.tag}" for each in selectors_for(page, row.parent) if each.matches == 1]
    if not selectors:
        return None
    markup = f"<table>{row.html}</table>" if row.tag == "tr" else row.html
    language = f' lang="{escape(page._lang)}"' if page._lang else ""
    return selectors[0], Page(f"<html{language}><body>{markup}", page._base_url), headers


def _headers(page: Page, row: Any) -> list[Any]:
    """What may name a column: each header's text, and each pair from the first two rows of headers."""
    levels: list[list[str]] = []
    for line in row.parent.parent.css("tr")[:3]:
        cells = [cell for cell in line.iter() if cell.tag in ("td", "th")]
        if len(cells) > 1 and (line.parent.tag == "thead" or all(cell.tag == "th" for cell in cells)):
            texts = (re.sub(r"\[[^\]]*\]|[▲▼△▽▴▾↑↓↕⇅]", "", page._document.text(cell)) for cell in cells)
            levels.append([" ".join(text.split()) for text in texts if text.strip()])
    pairs = list(product(*levels[:2]))[:100] if len(levels) > 1 else []
    return [*pairs, *dict.fromkeys(text for level in levels for text in level)]
