"""Whether the example values are one row of a list, and the bean that then reads every row."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from html import escape
from itertools import islice, product
from typing import Any, cast

from selectolax.lexbor import LexborNode

from scrapy_beans.drafting.candidates import proposals_for
from scrapy_beans.drafting.data_paths import step
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.result import Draft
from scrapy_beans.drafting.selectors import name_stability, selectors_for, selectors_for_all
from scrapy_beans.drafting.values import comparable, same, type_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.extract import read_offline
from scrapy_beans.extraction.placeholders import as_json
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.tables import Column
from scrapy_beans.fields.text import Text

_MOST_PLACES = 6
_MOST_PROPOSALS = 8


def draft_rows(page: Page, values: Mapping[str, Any], name: str) -> Draft | None:
    """The best bean with `each` of which one row has the values, or None if the page is about one thing."""
    places = _html_rows(page, values) if page._is_markup else _json_rows(page._json(), "$", values)
    drafts = (_draft(page, values, name, *place) for place in islice(places, _MOST_PLACES))
    return max(filter(None, drafts), key=lambda each: len(each.found), default=None)


Place = tuple[str, Page, list[Any]]
"""The value for `each`, the row as a page of its own, and the headers of its table."""


def _draft(page: Page, values: Mapping[str, Any], name: str, each: str, row: Page, headers: list[Any]) -> Draft | None:
    columns: dict[str, list[tuple[Proposal, list[Any]]]] = {}
    for field, value in values.items():
        inside = proposals_for(row, value, field)[:_MOST_PROPOSALS]
        annotation = inside[0].annotation if inside else type_of(value, field, page._lang)
        notes: list[dict[str, Any]] = (
            [{"drop": "sup"}, {}] if headers and page._document.root.css_first("td sup") else [{}]
        )
        by_header = [Proposal(annotation, Column(header, **drop), "its column") for drop in notes for header in headers]
        own = [Proposal(annotation, Text(), "the row's text")] if page._is_markup else []
        if not page._is_markup and isinstance(cells := row._json(), list):
            own = [Proposal(type_of(value, field), Json(f"$[{index}]"), "its place") for index in range(len(cells))]
        read = ((proposal, _column(page, each, proposal)) for proposal in (*by_header, *inside, *own))
        if fitting := [pair for pair in read if any(_is(got, value) for got in pair[1])]:
            columns[field] = fitting
    if not columns:
        return None
    # All values must come from one row.
    numbers = range(max(len(column) for pairs in columns.values() for _, column in pairs))
    choices = [
        {
            field: max(pairs, key=lambda pair: _filled(pair[1]))
            for field, fitting in columns.items()
            if (
                pairs := [
                    pair for pair in fitting if _is(next(iter(pair[1][number : number + 1]), None), values[field])
                ]
            )
        }
        for number in numbers
    ]
    chosen = max(choices, key=len)
    most = max(_filled(column) for _, column in chosen.values())
    if most < max(2, 0.6 * len(numbers)):
        return None
    found = {
        field: proposal if _filled(column) == len(column) or isinstance(values[field], list) else optional(proposal)
        for field, (proposal, column) in chosen.items()
    }
    reasons = {
        field: f"{value!r} is not in the row that has the other values. Take all values from one row."
        for field, value in values.items()
        if field not in found
    }
    return Draft(make_bean(name, found, each=each), found, reasons)


def optional(proposal: Proposal) -> Proposal:
    return replace(proposal, annotation=proposal.annotation | None)


def _is(got: Any, wanted: Any) -> bool:
    return got is not None and same(got, wanted)


def _filled(column: list[Any]) -> int:
    return sum(value not in (None, []) for value in column)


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
        counts = [sum(any(_is(leaf, value) for leaf in _leaves(row)) for value in _scalars(values)) for row in rows]
        if any(counts):
            row = rows[counts.index(max(counts))]
            # `each` takes the elements of an array that it matches for rows.
            yield path + "[*]" * isinstance(row, dict), Page(as_json(row), headers={"Content-Type": "application/json"}), []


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
            texts = (re.sub(r"\s*\[[^\]]*\]", "", page._document.text(cell)) for cell in cells)
            levels.append([" ".join(text.split()) for text in texts if text.strip()])
    pairs = list(product(*levels[:2]))[:100] if len(levels) > 1 else []
    return [*pairs, *dict.fromkeys(text for level in levels for text in level)]
