"""The parts that a bean is read from, which are pages or their rows, and pairing old parts with today's."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import MISSING, dataclass, field
from functools import cached_property
from html import escape
from typing import Any, TypeVar, get_origin

from w3lib.url import canonicalize_url

from scrapy_beans.beans import Field
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.values import comparable
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.extract import read_offline
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.text import Html, Nested

F = TypeVar("F", bound=Field)

# What makes a field do more than read, or names the other fields of its bean.
_EFFECTS = {"follow": False, "start": False, "carry": (), "when": None, "download": False}
# The HTML parser drops these tags outside their table.
_TABLE_TAGS = ("<tr", "<td", "<th ", "<th>", "<tbody", "<thead", "<tfoot")


def changed(original: F, **attributes: Any) -> F:
    """A copy of a field with other arguments."""
    result = copy(original)
    for name, value in attributes.items():
        setattr(result, name, value)
    return result


def only_reading(original: F) -> F:
    """The field with no default, which neither follows nor downloads what it reads."""
    own = vars(original)
    plain: dict[str, Any] = {name: value for name, value in _EFFECTS.items() if name in own}
    plain |= {name: only_reading(own[name]) for name in ("read", "field") if isinstance(own.get(name), Field)}
    if "fields" in own:
        plain["fields"] = tuple(map(only_reading, own["fields"]))
    return changed(original, default=MISSING, required=False, **plain)


@dataclass(frozen=True, eq=False)
class RowSelection:
    """The rows that `containers` select, one inside the other. With no containers, the page is the only row."""

    page: Page
    options: Mapping[str, Any]
    """The bean's options that say how text is converted."""
    containers: tuple[Field, ...] = ()
    _known: dict[int, tuple[Proposal, dict[str, Any]]] = field(default_factory=dict)

    def read(self, proposal: Proposal) -> dict[str, Any]:
        """What the real extraction gives in each row, by the row's source."""
        if id(proposal) not in self._known:
            self._known[id(proposal)] = (
                proposal,
                self._read(Proposal(proposal.annotation, only_reading(proposal.field))),
            )
        return self._known[id(proposal)][1]

    def _read(self, proposal: Proposal) -> dict[str, Any]:
        fields = {"value": proposal}
        if self.containers:
            is_markup = isinstance(self.containers[-1], Nested)
            fields["source"] = Proposal(Any, Html(None, outer=True) if is_markup else Json("$"))
        try:
            bean = make_bean("Item", fields, **self.options)
            for container in reversed(self.containers):
                rows = Proposal(list[bean], only_reading(container))  # type: ignore[valid-type]
                bean = make_bean("Item", {"rows": rows}, **self.options)
            outcome = read_offline(bean, self.page, None)
        except DeclarationError:
            return {}
        found: list[Any] = outcome.beans
        if not self.containers:
            return {"": found[0].value} if found and not outcome.problems else {}
        for _ in self.containers:
            found = [row for outer in found for row in outer.rows]
        return {
            row.source if isinstance(row.source, str) else json.dumps(row.source, default=str): row.value
            for row in found
        }

    def parts(self) -> list[Part]:
        if not self.containers:
            return [Part(self, "")]
        is_markup = isinstance(self.containers[-1], Nested)
        return [Part(self, source) for source in self._read(Proposal(Any, Html(None) if is_markup else Json("$")))]


@dataclass(frozen=True, eq=False)
class Part:
    """A page, or one row of it."""

    rows: RowSelection
    source: str

    def read(self, proposal: Proposal) -> Any:
        """The field's value here, or None if it has none or fails."""
        value = self.rows.read(proposal).get(self.source)
        return None if value in ([], {}, "") else value

    @cached_property
    def page(self) -> Page:
        """The part as a page of its own, in which to look for a value."""
        whole = self.rows.page
        if not self.rows.containers:
            return whole
        if not isinstance(self.rows.containers[-1], Nested):
            return Page(self.source, whole.url, headers={"Content-Type": "application/json"})
        table = "<table>" if self.source.startswith(_TABLE_TAGS) else ""
        return Page(f'<html lang="{escape(whole._lang or "")}"><body>{table}{self.source}', whole._base_url)

    @cached_property
    def marks(self) -> set[str]:
        """The texts and links by which a row can be known again."""
        if self.page._is_markup:
            return {mark for _, mark in marks_in(self.page)}
        return {mark for leaf in _leaves(self.page._json()) if _is_telling(mark := comparable(str(leaf)))}


def marks_in(page: Page) -> Iterator[tuple[Any, str]]:
    """Each text, link and data attribute of a page, with its element."""
    for node in page._document.root.css("body *:not(script, style)"):
        if _is_telling(mark := comparable(node.text(deep=False))):
            yield node, mark
        if (href := node.attrs.sget("href")) and (url := page._link(href)):
            yield node, url
        for name, value in node.attributes.items():
            if name.startswith("data-") and value and _is_telling(value):
                yield node, value


def _is_telling(mark: str) -> bool:
    # A rank or a price may well be another row's today.
    return len(mark) > 5 or sum(map(str.isalpha, mark)) > 1


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _leaves(inner)
    elif data is not None:
        yield data


def owners_of_marks(rows: Sequence[Part]) -> dict[str, Part]:
    """The marks that only one row has."""
    counts = Counter(mark for row in rows for mark in row.marks)
    return {mark: row for row in rows for mark in sorted(row.marks) if counts[mark] == 1}


@dataclass(frozen=True)
class PairedParts:
    """Old parts and today's. `pairs` has the old part for each of today's that shows the same thing."""

    before: Sequence[Part]
    after: Sequence[Part]
    pairs: Mapping[Part, Part]

    @classmethod
    def of_pages(cls, before: Sequence[Page], after: Sequence[Page], options: Mapping[str, Any]) -> PairedParts:
        """Pages are paired by their URL, and those that have none by their order."""
        old, new = ([Part(RowSelection(page, options), "") for page in pages] for pages in (before, after))
        by_url = {canonicalize_url(part.page.url): part for part in old if part.page.url}
        pairs = {part: by_url[url] for part in new if (url := canonicalize_url(part.page.url)) in by_url}
        pairs |= zip(*([part for part in parts if not part.page.url] for parts in (new, old)), strict=False)
        return cls(old, new, pairs)

    def inside(self, old: Field, new: Field, options: Mapping[str, Any], many: bool = True) -> PairedParts:
        """The rows that `old` selected and `new` selects. They are paired by the marks that only they share."""
        before, after = _rows_in(self.before, old, options, many), _rows_in(self.after, new, options, many)
        pairs: dict[Part, Part] = {}
        for today, earlier in dict.fromkeys((a.rows, b.rows) for a, b in self.pairs.items()):
            if not many and not today.containers:
                pairs |= dict(zip(after[today], before[earlier], strict=False))
                continue
            owners, taken = owners_of_marks(before[earlier]), set()
            shared: Counter[tuple[Part, Part]] = Counter()
            for mark, row in owners_of_marks(after[today]).items():
                if mark in owners:
                    shared[row, owners[mark]] += len(mark)
            for (row, old_row), _ in shared.most_common():
                if row not in pairs and old_row not in taken:
                    pairs[row] = old_row
                    taken.add(old_row)
        old_rows, new_rows = ([row for rows in side.values() for row in rows] for side in (before, after))
        return PairedParts(old_rows, new_rows, pairs)

    def whole_pages(self) -> PairedParts:
        before, after = (list(dict.fromkeys(part.rows.page for part in side)) for side in (self.before, self.after))
        return self.of_pages(before, after, self.before[0].rows.options if before else {})


def _rows_in(
    parts: Sequence[Part], container: Field, options: Mapping[str, Any], many: bool
) -> dict[RowSelection, list[Part]]:
    found = {}
    for outer in dict.fromkeys(part.rows for part in parts):
        rows = RowSelection(outer.page, options, (*outer.containers, container)).parts()
        found[outer] = rows if many or outer.containers else rows[:1]
    return found


def is_list(proposal: Proposal) -> bool:
    return get_origin(proposal.annotation) is list
