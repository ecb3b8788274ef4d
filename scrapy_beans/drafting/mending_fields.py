"""Telling whether one field is broken, and finding its value again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from scrapy_beans.beans import Field
from scrapy_beans.drafting.candidates import proposals_for
from scrapy_beans.drafting.data_guesses import main_types, thing_guesses
from scrapy_beans.drafting.data_paths import data_paths
from scrapy_beans.drafting.likeness import (
    EDITED,
    RELATED,
    LinkTest,
    ancestry,
    edited_texts,
    groups_around,
    is_edit,
    is_prose,
    is_url,
    items_of,
    likeness,
    link_test,
    links_of,
    names_of,
    row_link_test,
)
from scrapy_beans.drafting.parts import PairedParts, Part, changed, is_list
from scrapy_beans.drafting.proposals import Candidate, Proposal
from scrapy_beans.drafting.selectors import FORMER, STRUCK, affinity, selectors_for_all
from scrapy_beans.drafting.values import comparable, same
from scrapy_beans.extraction import Page
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.link import Link
from scrapy_beans.fields.structured import SchemaOrg
from scrapy_beans.fields.tables import Column
from scrapy_beans.fields.text import Attr, ElementField, Text
from scrapy_beans.secrets import REDACTED

STABLE, USABLE = 0.7, 0.4
"""The stability that a place needs with only the old value to show for it, and with other evidence."""
SAMPLES = 4
"""How many pages or rows are searched. What is found is then tried on all."""

_STABLE_DATA = 0.55
_BY_LUCK = 0.25
_CONVERSION = ("re", "format", "decimal", "locale", "timezone")
_SOURCES = {"schema": "schema.org data", "data": "embedded data", "meta": "a <meta> tag"}
_LABELS = ("th", "dt")


@dataclass(frozen=True)
class FoundValue:
    """The value that the field should have in one of today's parts, and the fields that read it there."""

    part: Part
    value: Any
    places: list[Candidate]
    evidence: str
    needs: float = USABLE


class FieldMender:
    """Compares what a field read with what it reads today. `old` is the field, with no `| None` in its type."""

    def __init__(self, name: str, old: Proposal, parts: PairedParts, *, required: bool) -> None:
        self.name, self.old, self.parts, self.required = name, old, parts, required
        self.had = {part: value for part in parts.before if (value := part.read(old)) is not None}
        self._text = list[str] if is_list(old) else str
        self._searches: dict[tuple[Part, Part, int], tuple[Proposal, list[Candidate]]] = {}

    @cached_property
    def _expected(self) -> list[Part]:
        """Today's parts that should have a value. The paired ones come first."""
        pairs = self.parts.pairs
        is_usual = self.required or 2 * len(self.had) > len(self.parts.before)
        paired = [part for part in self.parts.after if pairs.get(part) in self.had]
        return paired + [part for part in self.parts.after if part not in pairs and is_usual]

    def _old_value(self, part: Part) -> Any:
        return self.parts.pairs[part].read(self.old) if part in self.parts.pairs else None

    @cached_property
    def _faults(self) -> dict[Part, str]:
        if not self.had:
            return {}
        faults = {part: "it has no value" for part in self._expected if part.read(self.old) is None}
        # A value that some pages lack, such as a discount, comes and goes.
        if not self.required and 2 * len(faults) <= len(self._expected):
            faults = {}
        for part in self._expected[:SAMPLES]:
            if (value := part.read(self.old)) is not None and self._is_another_thing(part, value):
                faults[part] = f"it reads another thing, {shown(value)}"
        return faults

    @property
    def fault(self) -> str | None:
        """What is wrong with the field today, or None if it is healthy."""
        return next(iter(self._faults.values()), None)

    def _is_another_thing(self, part: Part, value: Any) -> bool:
        old, earlier = self._old_value(part), self.parts.pairs.get(part) or next(iter(self.had))
        if old is not None and same(value, old):
            return False
        if isinstance(old, str) and not (_is_figure(old) or is_prose(old)) and is_edit(value, old):
            return False
        nodes, old_nodes = _matches(self.old.field, part), _matches(self.old.field, earlier)
        has_moved = bool(nodes and old_nodes) and _surroundings(nodes[0]) != _surroundings(old_nodes[0])
        is_first_of_many = len(nodes) > 1 and not is_list(self.old)
        if old is not None and (self._has_lost_label(earlier, part) or self._has_changed_places):
            return True
        if not (has_moved or is_first_of_many):
            # The same element in the same place has merely changed, unless it is the only one left of several.
            return len(old_nodes) > len(nodes) == 1 and is_prose(value) and self._stood_elsewhere(earlier, part)
        if is_list(self.old) and is_url(value):
            fits = link_test(self._old_links)
            is_known = any(url in self._old_links or (fits is not None and fits(url)) for url in value)
            return not is_known and next(self._link_findings(part), None) is not None
        if nodes and _is_former(nodes[0]) and not self._read_former:
            return True
        spares = [(spare, found) for spare in self._spares if (found := part.read(spare)) is not None]
        if any(same(found, value) for spare, found in spares if _origin(spare) != "the markup"):
            return False
        if self._has_become_constant:
            return True
        if old is not None and is_prose(old) and likeness(value, old) >= RELATED:
            # An edit, unless the old text still stands as it was.
            return any(place.stability >= STABLE for place in self._search(earlier, self.old, part))
        if old is not None and is_prose(old):
            return is_first_of_many or bool(spares) or self._stood_elsewhere(earlier, part) or self._differs(part)
        if not has_moved:
            # The first of a list changes as the list does. Only the other places that held it can say otherwise.
            is_lost = old is not None and not spares and bool(self._spares)
            return self._stood_elsewhere(earlier, part) if is_lost else bool(spares) and self._differs(part)
        return self._differs(part) or (old is not None and is_first_of_many and self._stood_elsewhere(earlier, part))

    def _has_lost_label(self, earlier: Part, part: Part) -> bool:
        """Whether it now reads beside another label, while the one that it had on every page stands elsewhere."""
        labels = {_label(self.old.field, each) for each in list(self.had)[:SAMPLES]}
        label, today = _label(self.old.field, earlier), _label(self.old.field, part)
        if not (label and today and today != label and len(self.had) > len(labels) == 1):
            return False
        return label in (_words(node) for node in part.rows.page._document.root.css(", ".join(_LABELS)))

    @cached_property
    def _has_changed_places(self) -> bool:
        """Whether another place has the old value on every page, and this one has a neighbour's or a fixed text."""
        old = {part: self._old_value(part) for part in self._expected[:SAMPLES] if part in self.parts.pairs}
        kinds, pairs = len({*map(str, old.values())}), self.parts.pairs
        if kinds < 2 or any(part.read(self.old) is None or same(part.read(self.old), old[part]) for part in old):
            return False
        first = next(iter(old))
        places = self._search(pairs[first], self.old, first)
        if not any(all(_is_same(part.read(place), old[part]) for part in old) for place in places):
            return False
        is_fixed_text = kinds > 2 and self._has_become_constant and not _is_figure(old[first])
        return is_fixed_text or all(self._stood_elsewhere(pairs[part], part) for part in old)

    def _differs(self, part: Part) -> bool:
        finding = next(self._findings(part), None)
        return finding is not None and not same(finding.value, part.read(self.old))

    def _stood_elsewhere(self, earlier: Part, part: Part) -> bool:
        """Whether today's value was already on the old page, where it was not this field's."""
        return not same(part.read(self.old), self.had.get(earlier)) and bool(self._search(part, self.old, earlier))

    @cached_property
    def _has_become_constant(self) -> bool:
        paired = [part for part in self._expected if part in self.parts.pairs]
        before, today = ({str(read(part)) for part in paired} for read in (self._old_value, lambda p: p.read(self.old)))
        return len(before) > 1 and len(today) == 1 and (len(before) > 2 or not today <= before)

    @cached_property
    def _read_former(self) -> bool:
        return any(_is_former(node) for part in list(self.had)[:1] for node in _matches(self.old.field, part)[:1])

    @cached_property
    def _old_links(self) -> list[str]:
        return [url for value in self.had.values() for url in items_of(value)]

    def _search(self, source: Part, reader: Proposal, target: Part) -> list[Candidate]:
        """The fields that give in `target` the value that `reader` gives in `source`."""
        key = source, target, id(reader)
        if key not in self._searches:
            field = reader.field
            annotation = self._text if field.parse else reader.annotation
            unparsed = source.read(Proposal(annotation, changed(field, parse=None)))
            places = self._places(target, unparsed, annotation, {})
            if options := {name: value for name in _CONVERSION if (value := getattr(field, name)) is not None}:
                bare = changed(field, parse=None, **dict.fromkeys(_CONVERSION))
                places = self._places(target, source.read(Proposal(self._text, bare)), self._text, options) + places
            wanted = source.read(reader)
            self._searches[key] = reader, [each for each in places if _is_same(target.read(each), wanted)]
        return self._searches[key][1]

    def _places(self, part: Part, value: Any, annotation: Any, options: dict[str, Any]) -> list[Candidate]:
        """Candidates for a value, as fields of the old one's type, with its `parse` and these options."""
        if value is None or value == REDACTED or isinstance(value, dict):
            return []
        found = [*proposals_for(part.page, value, self.name, annotation), *self._of_row_itself(part)]
        places = []
        for each in found:
            if each.field.re is not None and ("re" in options or _is_from_host_name(each, part, value)):
                continue
            nodes = _matches(each.field, part)[:1]
            if nodes and not self._read_former and _is_only_former(nodes[0]):
                continue
            field = changed(each.field, parse=self.old.field.parse, **options)
            places.append(self._leaving_out(replace(each, annotation=self.old.annotation, field=field), part))
        return places

    def _leaving_out(self, place: Candidate, part: Part) -> Candidate:
        """With the old `drop` and `own`, if they do no harm. Other pages may have the footnote that these lack."""
        old, new = vars(self.old.field), vars(place.field)
        options = {name: old[name] for name in ("drop", "own") if old.get(name) and name in new}
        if "drop" in options and new["drop"] not in (None, old["drop"]):
            options["drop"] += f", {new['drop']}"
        if not options:
            return place
        careful = replace(place, field=changed(place.field, **options))
        return careful if _is_same(part.read(careful), part.read(place)) else place

    def _of_row_itself(self, part: Part) -> Iterator[Candidate]:
        """The row's own text and attributes, and its table's columns, which the row alone does not show."""
        if part.rows.containers and part.page._is_markup and (tag := re.match(r"<([\w-]+)", part.source)):
            row = part.page._document.root.css_first(f"body {tag[1]}")
            names = [name for name in (row.attributes if row else ()) if name not in ("class", "style", "href")]
            for field in (Link(None), Text(None), *(Attr(None, name) for name in names)):
                yield Candidate(str, field, stability=USABLE if isinstance(field, Text) else STABLE)
            if isinstance(column := self.old.field, Column):
                document = part.rows.page._document
                for header in list(dict.fromkeys(map(document.text, document.root.css("th"))))[:40]:
                    yield Candidate(str, Column(header, column.read, drop=column.drop), stability=1, source="label")
            elif tag[1] == "tr" and (header := _label(self.old.field, next(iter(self.had)))):
                yield Candidate(str, Column(header), stability=1, source="label")

    @cached_property
    def _spares(self) -> list[Candidate]:
        first, *others = list(self.had)[:SAMPLES]
        own = _identity(self.old.field)
        return [
            spare
            for spare in self._search(first, self.old, first)
            if spare.stability >= USABLE
            and _identity(spare.field) != own
            and all(other.read(spare) is None or same(other.read(spare), self.had[other]) for other in others)
        ]

    def _findings(self, part: Part) -> Iterator[FoundValue]:
        """What the value may be today, from the best evidence to the least."""
        old = self._old_value(part)
        if is_list(self.old) and is_url(self._old_links):
            yield from self._link_findings(part)
        witnessed = list(self._witnessed(part, old))
        # A figure that has changed may still stand on the page, as the former one.
        is_figure = old is not None and _is_figure(old)
        if is_figure:
            yield from witnessed
        is_outdated = is_figure and self._is_outdated(part, old)
        if old is not None and not is_outdated and (places := self._search(self.parts.pairs[part], self.old, part)):
            is_backed = any(same(each.value, old) for each in witnessed) or len(set(map(_origin, places))) > 1
            # So short a value may be anywhere by chance.
            needs = 2.0 if len(comparable(str(old))) < 3 else USABLE if is_backed or is_prose(old) else STABLE
            yield FoundValue(part, old, places, f"it finds the old value, {shown(old)}", needs)
        if not is_figure:
            yield from witnessed
        if old is not None and self.old.annotation == self._text and not is_url(old) and not self.old.field.parse:
            yield from self._edited(part, old)
        if old is None and part.rows.containers and self.old.annotation is str:
            yield from self._of_own_link(part)

    def _is_outdated(self, part: Part, old: Any) -> bool:
        """Whether the JSON key that held the figure has moved and has another value, so the old one is not its own."""
        if type(self.old.field) is not Json or part.page._is_markup or is_list(self.old):
            return False
        key = f'"{self.old.field.selector.rpartition(".")[2]}"'
        pattern = re.compile(rf'{re.escape(key)}\s*:\s*"?(-?\d+(?:\.\d+)?)')
        today, before = (pattern.findall(each.page.text) for each in (part, self.parts.pairs[part]))
        return len(today) == len(before) == 1 and float(today[0]) != float(before[0])

    def _of_own_link(self, row: Part) -> Iterator[FoundValue]:
        """In a row that is new, the URL or the text of its own link, if that is what the field read in the old rows."""
        fits = self._is_own_link
        earlier = [(value, links_of(part, fits)) for part, value in list(self.had.items())[:SAMPLES]]
        for side, what in enumerate(("URL", "text")):
            today = {link[side] for link in links_of(row, fits)} - {""}
            if len(today) == 1 and all(any(same(value, link[side]) for link in links) for value, links in earlier):
                places = self._places(row, value := today.pop(), str, {})
                yield FoundValue(row, value, places, f"it reads the {what} of each row's own link, as it did before")

    @cached_property
    def _is_own_link(self) -> LinkTest | None:
        return row_link_test(self.parts.before)

    def _witnessed(self, part: Part, old: Any) -> Iterator[FoundValue]:
        """What the spare places hold today, if that is typed data or another kind of source agrees."""
        seen: list[Any] = []
        found = []
        for spare in (*self._spares, *self._named(part)):
            value = part.read(spare)
            if value is None or any(same(value, other) for other in seen):
                continue
            seen.append(value)
            if is_url(value) != is_url(next(iter(self.had.values()))):
                continue
            if old is not None and is_prose(old) and likeness(value, old) < RELATED:
                continue
            witnesses = [each for each in self._spares if _is_same(part.read(each), value)]
            places = [*self._search(part, spare, part), *(witnesses or [spare])]
            origins = sorted({_origin(each) for each in places if each.stability >= USABLE})
            # On another page, a place that still has the old value may only be naming the site.
            is_site_wide = old is None and any(same(value, each) for each in self.had.values())
            if is_site_wide and witnesses and not any(affinity(self.name, each.names) for each in witnesses):
                continue
            if any(each.source == "schema" for each in witnesses):
                evidence = f"schema.org data held the old value, and now has {shown(value)}"
            elif not witnesses and len(origins) > 1:
                evidence = f"a schema.org property of this name has {shown(value)}, which the page confirms"
            elif len(origins) > 1:
                evidence = f"{' and '.join(origins)} agree on {shown(value)}, and one of them held the old value"
            else:
                continue
            weight = len(set(map(_origin, witnesses))), any(each.source == "schema" for each in places), len(origins)
            found.append((weight, FoundValue(part, value, places, evidence)))
        yield from (finding for _, finding in sorted(found, key=lambda each: each[0], reverse=True))

    def _named(self, part: Part) -> Iterator[Candidate]:
        """The property that has the field's name, of the thing that the page is about."""
        earlier = list(self.had)[:SAMPLES]
        for guess in thing_guesses(part.page, _main_type(part)):
            if guess.many == is_list(self.old) and affinity(guess.name, self.name) == 1 and not self.old.field.parse:
                named = Candidate(self.old.annotation, guess.field, stability=STABLE, source="schema")
                # If the old page had it with another value, the field meant something else.
                if all(each.read(named) is None for each in earlier):
                    yield named

    def _edited(self, part: Part, old: Any) -> Iterator[FoundValue]:
        """Texts that are the old one with some edits."""
        many = isinstance(old, list)
        texts = [path.values if many else path.values[0] for path in data_paths(part.page)]
        texts += edited_texts(part.page, old) if part.page._is_markup else ()
        scored = {str(text): (likeness(text, old), text) for text in texts if is_edit(text, old)}
        for _, text in sorted(scored.values(), key=lambda each: -each[0])[: 1 if many else 3]:
            places = self._places(part, text, self._text, {})
            origins = {_origin(each) for each in places if each.stability >= USABLE}
            if places and (len(origins) > 1 or (many and is_prose(old))):
                evidence = f"it finds the old value with some edits, {shown(text)}"
                yield FoundValue(part, part.read(places[0]), places, evidence)

    def _link_findings(self, part: Part) -> Iterator[FoundValue]:
        """A list's links come and go, so look for the group that has most of the old ones, or links of their form."""
        page, known, fits = part.page, set(self._old_links), link_test(self._old_links)
        if not page._is_markup:
            return
        links = {
            node: url for node in page._document.root.css("a[href]") if (url := page._link(node.attrs.sget("href")))
        }
        old = set(items_of(self._old_value(part))) or known
        survivors = [node for node, url in links.items() if url in old]
        similar = [node for node, url in links.items() if fits and fits(url)]
        least = min(len(set(value)) for value in self.had.values()) / 2
        found = []
        for group in (*groups_around(page, survivors), *groups_around(page, similar)):
            urls = [links[node] for node in group if node in links]
            kept = len(old.intersection(urls))
            is_of_form = fits is not None and all(map(fits, urls)) and len(set(urls)) >= max(least, 2)
            if is_of_form or (2 * kept >= len(old) and (fits is None or all(map(fits, urls)))):
                found.append(((2 * kept >= len(old), len(set(urls)), kept, -len(urls)), group, kept))
        for _, group, kept in sorted(found, key=lambda each: each[0], reverse=True)[:1]:
            options = {"re": self.old.field.re, "parse": self.old.field.parse}
            places = [
                Candidate(
                    self.old.annotation,
                    changed(Link(each.css), **options),
                    stability=each.stability,
                    source="attribute",
                )
                for each in selectors_for_all(page, group)
            ]
            if places := [each for each in places if part.read(each)]:
                evidence = (
                    f"it finds {kept} of the {len(old)} old links" if kept else "its links have the old ones' form"
                )
                yield FoundValue(part, part.read(places[0]), places, evidence, needs=0.0 if kept > 1 else USABLE)

    def mend(self) -> Iterator[Candidate]:
        """The fields that the evidence supports, best first."""
        broken = [part for part in self._expected if part in self._faults][:SAMPLES]
        searched = [findings for part in broken if (findings := list(self._findings(part)))]
        ranked: dict[str, tuple[tuple[float, ...], Candidate]] = {}
        for findings in searched:
            for order, finding in enumerate(findings):
                # Among wordings of one text the better place decides. Otherwise the better evidence does.
                best = findings[0].value
                is_wording = not _is_figure(best) and not is_url(best) and likeness(finding.value, best) >= EDITED
                for place in finding.places:
                    key = _identity(place.field)
                    if key not in ranked and (count := self._support(place, finding, searched)):
                        filled = sum(part.read(place) is not None for part in self._faults)
                        merit = self._merit(place, finding.part) - 0.05 * (not same(finding.value, best))
                        unit = "rows" if finding.part.rows.containers else "pages"
                        evidence = finding.evidence + (f" (confirmed on {count} {unit})" if count > 1 else "")
                        rank = -count, 0 if is_wording else order, -filled, -merit
                        ranked[key] = rank, replace(place, evidence=evidence)
        return (place for _, place in sorted(ranked.values(), key=lambda each: each[0]))

    def _support(self, place: Candidate, finding: FoundValue, searched: Sequence[Sequence[FoundValue]]) -> int:
        """In how many of the searched parts the place has a value that was found, or 0 if it cannot be trusted."""
        needs = max(finding.needs, _STABLE_DATA) if place.source == "data" else finding.needs
        if place.stability < min(needs, _BY_LUCK):
            return 0
        read = [(findings, findings[0].part.read(place)) for findings in searched]
        values = [str(value) for findings, value in read if any(_is_same(value, each.value) for each in findings)]
        # A place that follows the value from one page to the next is not right by chance.
        if 2 * len(values) <= len(searched) or (len(set(values)) < 2 and place.stability < needs):
            return 0
        if 2 * sum(part.read(place) is None for part in self._faults) >= len(self._faults) or self._is_constant(place):
            return 0
        return len(values)

    def _merit(self, place: Candidate, part: Part) -> float:
        """Of the places that hold the value, the best is stable, and nearest to what the bean's author chose."""
        merit = place.stability + 0.05 * any(_identity(spare.field) == _identity(place.field) for spare in self._spares)
        if type(place.field) is type(self.old.field) and not is_list(self.old):
            nodes, old_nodes = _matches(place.field, part), _matches(self.old.field, next(iter(self.had)))
            merit += 0.03 + 0.12 * bool(nodes and old_nodes and nodes[0].tag == old_nodes[0].tag == "h1")
        if isinstance(place.field, SchemaOrg) and place.field.type not in _main_type(part):
            merit -= 0.15
        return merit

    def _is_constant(self, place: Candidate) -> bool:
        """Whether it reads the same everywhere, although the field did not."""
        paired = [part for part in self._expected if part in self.parts.pairs and part.read(place) is not None]
        before = {str(self._old_value(part)) for part in paired}
        return len(before) > 1 and len({str(part.read(place)) for part in paired}) == 1

    @property
    def has_only_gaps(self) -> bool:
        """Whether the old field reads nothing where it is broken, and so could stay as an alternative."""
        return all(part.read(self.old) is None for part in self._faults)

    def keeps_what_works(self, place: Proposal) -> bool:
        """Whether it reads the same as the old field, on the pages where that still works."""
        if not self.has_only_gaps:
            return True
        working = [part for part in self.parts.after if part.read(self.old) is not None]
        return all(_is_same(part.read(place), part.read(self.old)) for part in working)


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    if isinstance(value, list):
        return f"a list of {len(value)} that begins with {shown(value[0])}"
    text = " ".join(str(value).split())
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _main_type(part: Part) -> list[str]:
    """The schema.org type of what the page is about, if it says."""
    if not part.page._is_markup or part.rows.containers:
        return []
    heading = part.page._document.root.css_first("h1")
    return main_types(part.page, heading.text() if heading else "")[:1]


def _is_from_host_name(place: Proposal, part: Part, value: Any) -> bool:
    """Whether a pattern cuts the value out of a URL's host, which is the same on every page."""
    whole = part.read(Proposal(str, changed(place.field, re=None)))
    return is_url(whole) and comparable(str(value)) in whole.split("/")[2].lower()


def _is_figure(value: Any) -> bool:
    """Whether it is a number or a date, in which the least change makes another value."""
    return all(not isinstance(item, str) or sum(map(str.isalpha, item)) < 4 for item in items_of(value))


def _is_same(got: Any, wanted: Any) -> bool:
    return got is not None and wanted is not None and (got == wanted or same(got, wanted))


def _identity(field: Field) -> str:
    return repr((type(field), getattr(field, "selector", ""), getattr(field, "names", ()), field.re))


def _origin(place: Candidate) -> str:
    """Two places are independent if a site makes them by different means."""
    return _SOURCES.get(place.source, "the markup")


def _matches(field: Field, part: Part) -> list[Any]:
    """The elements that a field selects."""
    if not isinstance(field, ElementField) or isinstance(field, Json) or not part.page._is_markup:
        return []
    query = field._query()
    return [node for node in query.all(part.page._document, None) if not isinstance(node, str)] if query else []


def _label(field: Field, part: Part) -> str:
    """The header of the column that the field reads, or else the header or term just before its element."""
    for node in (each for match in _matches(field, part)[:1] for each in ancestry(match)[:3]):
        if node.tag == "td" and part.source.startswith("<tr") and (header := _header(node, part.rows.page)):
            return header
        before = node.prev
        while before is not None and not before.is_element_node:
            before = before.prev
        if before is not None and before.tag in _LABELS:
            return _words(before)
    return ""


def _header(cell: Any, page: Page) -> str:
    """`cell` is in a copy of one of the page's rows. Only a table with one plain row of headers gives an answer."""
    cells, text = list(cell.parent.iter()), cell.parent.text()
    for table in page._document.root.css("table"):
        if any(row.text() == text for row in table.css("tr")):
            headers = list(table.css("tr")[0].iter())
            if len(headers) == len(cells) and all(each.tag == "th" for each in headers):
                return _words(headers[[each.mem_id for each in cells].index(cell.mem_id)])
    return ""


def _words(node: Any) -> str:
    return " ".join(node.text().split())


def _surroundings(node: Any) -> list[tuple[str | None, bool | set[str]]]:
    """Where an element stands. Far from it, classes often differ from page to page."""
    return [(each.tag, level < 2 and names_of(each)) for level, each in enumerate(ancestry(node))]


def _is_former(node: Any) -> bool:
    """Whether the markup says that the value no longer holds."""
    return any(each.tag in STRUCK or FORMER.search(each.attrs.sget("class")) for each in ancestry(node)[:3])


def _is_only_former(node: Any) -> bool:
    """Whether the element is a former value, or has no figure but one."""
    struck = "".join(each.text() for each in node.css(", ".join(STRUCK)))
    return _is_former(node) or 0 < sum(map(str.isdigit, struck)) == sum(map(str.isdigit, node.text()))
