"""Choosing one candidate for each field, or saying why none can be trusted."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from math import sqrt
from typing import Any

from scrapy_beans.drafting import reasons
from scrapy_beans.drafting.candidates import Wanted, signature
from scrapy_beans.drafting.outline import Element
from scrapy_beans.drafting.proposals import Candidate, Proposal
from scrapy_beans.drafting.selectors import affinity
from scrapy_beans.drafting.values import comparable, has_fractions, is_list, type_of, words_of
from scrapy_beans.fields.first import First
from scrapy_beans.parsing.page import Page

Shown = Sequence[tuple[Page, Mapping[str, Any]]]

_KEPT = 14
_WEAKEST = 0.25
_WEAKEST_LIST = 0.36
_NAMED = 0.55
_TOGETHER_BONUS = 0.3
_SCHEMA_BONUS = 0.2
# For a place that another kind of source calls by the same name.
_AGREEMENT_BONUS = 0.02
# Candidates that are nearer to each other than this are equally good.
_CLOSE = 0.1
# A longer value, or a code, is not in two places by chance.
_LONGEST_BY_CHANCE = 12
_CODE = re.compile(r"(?=.*\d).{7}")


def choose_fields(shown: Shown) -> tuple[dict[str, Proposal], dict[str, str]]:
    """The fields that read these values from these pages, and for each of the others the reason why there is none."""
    names = dict.fromkeys(name for _, values in shown for name in values)
    searches = {name: _FieldSearch(name, shown) for name in names}
    neighbours = _Neighbours({name: search.fitting for name, search in searches.items()})
    for name, search in searches.items():
        search.fitting = neighbours.reranked(name)
    found: dict[str, Proposal] = {}
    missing: dict[str, str] = {}
    for name, search in searches.items():
        if reason := search.refusal() or _taken(search, searches):
            missing[name] = reason
        else:
            found[name] = search.proposal()
    return found, missing


class _Neighbours:
    """The fields of one item tend to come from one thing of the page's data, or from one small part of the page."""

    def __init__(
        self,
        fitting: Mapping[str, list[Candidate]],
    ) -> None:
        self._fitting = fitting
        self._fields_in: dict[object, set[str]] = defaultdict(set)
        for name, candidates in fitting.items():
            for candidate in candidates:
                for group, _ in _groups(candidate) if candidate.stability > _NAMED else ():
                    self._fields_in[group].add(name)

    def reranked(self, name: str) -> list[Candidate]:
        return sorted(self._fitting[name], key=lambda each: -round(each.stability + self._bonus(name, each), 3))

    def _bonus(self, name: str, candidate: Candidate) -> float:
        others = sum(bool(each) for other, each in self._fitting.items() if other != name)
        shares = [len(self._fields_in[group] - {name}) * weight for group, weight in _groups(candidate)]
        share = max(shares, default=0) / (others or 1)
        bonus = _TOGETHER_BONUS * share * min(1, others / 3)
        if candidate.source == "schema" and (share or affinity(name, candidate.names)):
            return bonus + _SCHEMA_BONUS * (candidate.stability >= 0.9)
        # A thing that has none of the other values, nor the field's name, is likely to be the site or its owner.
        if candidate.source == "schema" and others:
            return -_SCHEMA_BONUS
        words = _last_words(candidate)
        agrees = any(each.source != candidate.source and words & _last_words(each) for each in self._fitting[name])
        return bonus + _AGREEMENT_BONUS * agrees


def _groups(candidate: Candidate) -> Iterator[tuple[object, float]]:
    """What the candidate's place is a part of, each with how much it says that two places are both in it."""
    if isinstance(place := candidate.place, tuple):
        yield place[:2], 1 if candidate.source == "schema" else 0.6
    elif isinstance(place, Element) and candidate.source != "meta":
        ancestors = list(place.ancestors())
        for each in ancestors:
            yield each, 1 - sqrt((each.end - each.start) / (ancestors[-1].end or 1))


def _taken(search: "_FieldSearch", searches: Mapping[str, "_FieldSearch"]) -> str | None:
    """Why not, if the field would only repeat another, to whose name their place is nearer."""
    best = search.fitting[0]
    for name, other in searches.items():
        if other is search or not other.fitting or other.fitting[0].place != best.place:
            continue
        if other.given == search.given:
            names = list(searches)
            claims = [(affinity(each, best.names), -names.index(each)) for each in (search.name, name)]
            if claims[0] < claims[1]:
                return reasons.same_place(name, best)
    return None


def _is_absent(value: Any) -> bool:
    return value is None or (is_list(value) and not value)


class _FieldSearch:
    """`fitting` are the candidates that read the right value from every page, best first."""

    def __init__(self, name: str, shown: Shown) -> None:
        self.name = name
        self._pages = [page for page, _ in shown]
        given = [(page, values[name]) for page, values in shown if not _is_absent(values.get(name))]
        self._lacking = [page for page, values in shown if name in values and _is_absent(values[name])]
        if any(is_list(value) for _, value in given):
            given = [(page, value if is_list(value) else [value]) for page, value in given]
        every = [each for _, value in given for each in (value if is_list(value) else [value])]
        self.given = [value for _, value in given]
        type_ = type_of(every, name, given[0][0]._lang)
        self._read: dict[tuple[str, Page], Any] = {}
        self._search(given, type_)
        if all(isinstance(value, str) for value in every):
            if not self.fitting and type_ is not str:
                # What looks like a number or a date may be written on the page in a way that only text can hold.
                self._search(given, str)
            elif self.fitting and type_ is int and self._may_have_fractions(self.fitting[0]):
                self._search(given, Decimal)

    def _search(self, given: Sequence[tuple[Page, Any]], type_: type) -> None:
        self._wanted = [Wanted(page, value, type_, self.name, may_be_partial=True) for page, value in given]
        self.fitting = self._fitting() or self._alternatives()

    def _may_have_fractions(self, candidate: Candidate) -> bool:
        as_text = replace(candidate, annotation=list[str] if is_list(self.given[0]) else str)
        return any(has_fractions(str(self._value(as_text, each.page))) for each in self._wanted)

    def _value(self, candidate: Candidate, page: Page) -> Any:
        key = f"{candidate.annotation}{signature(candidate)}", page
        if key not in self._read:
            self._read[key] = candidate.read(page)
        return self._read[key]

    def _fits(self, candidate: Candidate, wanted: Sequence[Wanted]) -> bool:
        return all(self._reads(candidate, each) for each in wanted) and all(
            _is_absent(self._value(candidate, page)) for page in self._lacking
        )

    def _reads(self, candidate: Candidate, wanted: Wanted) -> bool:
        got = self._value(candidate, wanted.page)
        if not wanted.is_read(got):
            return False
        # Only a search of this very page has checked that the further rows belong to the list.
        is_longer = is_list(got) and len(got) > len(wanted.given)
        return not is_longer or signature(candidate) in map(signature, wanted.candidates)

    def _fitting(self) -> list[Candidate]:
        unique: dict[str, Candidate] = {}
        every = sorted(
            (each for wanted in self._wanted for each in wanted.candidates), key=lambda each: -each.stability
        )
        for candidate in every:
            # Its worst rating counts: on another page it may be right only by coming first.
            unique[signature(candidate)] = candidate
        found: list[Candidate] = []
        for candidate in sorted(unique.values(), key=lambda each: -round(each.stability, 3)):
            if len(found) == _KEPT or (found and candidate.stability < found[0].stability - 0.3):
                break
            if self._fits(candidate, self._wanted):
                found.append(candidate)
        return found

    def _alternatives(self) -> list[Candidate]:
        """`First`, for pages in two layouts. Each alternative has to find nothing on the other's pages."""
        chosen: dict[str, Candidate] = {}
        for wanted in self._wanted if len(self._wanted) > 1 else ():
            best = next(
                (each for each in wanted.candidates if each.stability > 0.6 and self._fits(each, [wanted])), None
            )
            if best is None:
                return []
            chosen[signature(best)] = best
        parts = list(chosen.values())
        for order in (parts, parts[::-1]) if len(parts) > 1 else ():
            field, evidence = First(*(each.field for each in order)), "the pages have the value in different places"
            both = replace(order[0], field=field, evidence=evidence)
            if all(each.is_read(both.read(each.page)) for each in self._wanted) and self._fits(both, []):
                return [both]
        return []

    def refusal(self) -> str | None:
        """Why the best candidate is not to be trusted, if it is not."""
        if not self.fitting:
            for wanted in self._wanted:
                if not any(wanted.is_read(self._value(each, wanted.page)) for each in wanted.candidates):
                    return reasons.not_there(wanted, self._pages)
            return reasons.no_common_place(has_lacking=bool(self._lacking))
        best = self.fitting[0]
        if len({str(each.given) for each in self._wanted}) > 1:
            return None
        if best.stability < (_WEAKEST_LIST if is_list(self.given[0]) else _WEAKEST):
            is_part = best.field.re is not None
            return (
                reasons.not_there(self._wanted[0], self._pages) if is_part else reasons.unstable(self._wanted[0], best)
            )
        if rivals := self._rivals(best):
            return reasons.several_places(self._wanted[0], [best, *rivals])
        return None

    def _rivals(self, best: Candidate) -> list[Candidate]:
        """The candidates that are as good as the best, and seem to mean something else."""
        wanted = self._wanted[0]
        text = comparable(str(wanted.given))
        if is_list(wanted.given) or len(text) > _LONGEST_BY_CHANCE or (wanted.type is str and _CODE.search(text)):
            return []
        if affinity(self.name, best.names) >= 0.5 or best.field.selector == "h1":
            return []
        places = [best]
        for each in self.fitting[1:]:
            if (
                each.stability > best.stability - _CLOSE
                and each.source != "meta"
                and all(_are_unlike(each, other) for other in places)
            ):
                places.append(each)
        return places[1:]

    def proposal(self) -> Proposal:
        best, wanted = self.fitting[0], self._wanted[0]
        if not is_list(wanted.given):
            is_optional = any(self._value(best, page) is None for page in self._pages)
            return replace(best, annotation=best.annotation | None) if is_optional else best
        if (count := len(self._value(best, wanted.page))) > len(wanted.given):
            return replace(best, evidence=f"{best.evidence}, as the first {len(wanted.given)} of {count}")
        return best


def _are_unlike(one: Candidate, other: Candidate) -> bool:
    here, there = one.place, other.place
    if isinstance(here, Element) and isinstance(there, Element) and (here.holds(there) or there.holds(here)):
        return False
    # Data repeats what the page shows, so only two places of one kind are likely to be two things.
    if isinstance(here, Element) != isinstance(there, Element) or here == there:
        return False
    return not _last_words(one) & _last_words(other)


def _last_words(candidate: Candidate) -> set[str]:
    """The words of the name that is nearest to the value."""
    names = [each for each in candidate.names.split() if len(each) > 4 or candidate.source != "text"]
    return set(words_of(names[-1])[-1:]) if names else set()
