"""The fields that read a given value from a page, from its elements and its data alike, best first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, get_args, get_origin

from scrapy_beans.conversion import ValueContext
from scrapy_beans.drafting.data_paths import data_paths
from scrapy_beans.drafting.element_lists import PARTIAL_DOUBT, list_candidates
from scrapy_beans.drafting.element_values import element_candidates
from scrapy_beans.drafting.proposals import Candidate, Source
from scrapy_beans.drafting.selectors import affinity
from scrapy_beans.drafting.values import SCALARS, Example, is_list, type_of
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.page import Page

_MOST_PROPOSALS = 16
_MOST_TRIED = 80
_FOR_ONE_PLACE = 3
_NAME_BONUS = 0.12


def proposals_for(page: Page, value: Any, name: str = "", annotation: Any = None) -> list[Candidate]:
    """The fields that the real extraction has read `value` with, best first.

    `name` is the field's, and favours places that are named alike. Without `annotation`, the value gives the type.
    """
    if value is None or value == "" or (is_list(value) and not value):
        return []
    type_ = _scalar_in(annotation) or type_of(value, name, page._lang)
    wanted = Wanted(page, value, type_, name)
    return list(islice((each for each in wanted.candidates if wanted.is_read(each.read(page))), _MOST_PROPOSALS))


def _scalar_in(annotation: Any) -> Any:
    if annotation is None or annotation in SCALARS:
        return annotation
    inner = () if get_origin(annotation) is None else get_args(annotation)
    return next((each for each in map(_scalar_in, inner) if each), str)


@dataclass(frozen=True)
class Wanted:
    """What one field should read from one page. `type` is that of the value, or of its elements if it is a list."""

    page: Page
    given: Any
    type: Any
    name: str = ""
    may_be_partial: bool = False
    """Whether a list may go on after the values that are given."""

    @cached_property
    def examples(self) -> list[Example]:
        values = self.given if is_list(self.given) else [self.given]
        return [Example(self.page, each, self.type, self.name) for each in values]

    @property
    def annotation(self) -> Any:
        return list[self.type] if is_list(self.given) else self.type  # type: ignore[name-defined]

    def is_read(self, got: Any) -> bool:
        if not is_list(self.given):
            return self.examples[0].is_read(got)
        if not is_list(got) or len(got) < len(self.examples):
            return False
        fits = all(example.is_read(each) for example, each in zip(self.examples, got, strict=False))
        return fits and (self.may_be_partial or len(got) == len(self.examples))

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The fields that seem to read the value, best first. They have not been tried."""
        if not all(each.value is not None and each.text for each in self.examples):
            return []
        try:
            found = [*self._in_data(), *self._in_elements()]
        except ReadError:
            return []
        # The shorter a value, the likelier it is to stand somewhere by chance, and the more a name counts.
        bonus = _NAME_BONUS if len(self.examples[0].text) < 16 else _NAME_BONUS / 3
        found = [replace(each, stability=each.stability + bonus * affinity(self.name, each.names)) for each in found]
        found.sort(key=lambda each: -round(each.stability, 3))
        return list(islice(_varied(found), _MOST_TRIED))

    def _in_elements(self) -> Iterator[Candidate]:
        if not self.page._is_markup:
            return iter(())
        if is_list(self.given):
            return list_candidates(self.examples, self.annotation)
        return element_candidates(self.examples[0])

    def _in_data(self) -> Iterator[Candidate]:
        examples, many = self.examples, is_list(self.given)
        for path in data_paths(self.page):
            values, is_schema = path.values, path.source in ("json_ld", "microdata")
            if len(values) < len(examples) or not all(map(_is_in_data, examples, values)):
                continue
            if many:
                doubt = PARTIAL_DOUBT * (len(values) > len(examples))
            else:
                doubt = (
                    0 if all(_is_in_data(examples[0], each) for each in values[1:20]) else 0.04 if is_schema else 0.15
                )
            # Tags or character references would be left in every value.
            doubt += 0.3 * any(
                type(value) is str and example.type is str and not example.is_in(value)
                for example, value in zip(examples, values, strict=False)
            )
            source: Source = "schema" if is_schema else "data"
            # A short value is in much data by chance.
            if source == "data" and path.source != "json" and not many and len(examples[0].text) < 3:
                doubt += 0.15
            field = path.field(many=many)
            evidence = f'the page\'s data has the value at "{field.selector}"'
            place = path.source, path.anchor, path.keys
            yield Candidate(
                self.annotation, field, evidence, path.stability - doubt, source, place, " ".join(path.keys[-2:])
            )


def _is_in_data(example: Example, value: Any) -> bool:
    if example.type is str and not len(example.text) // 2 <= len(str(value)) <= 4 * len(example.text) + 400:
        return False
    return example.is_in(value, ValueContext.JSON)


def _varied(candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    """Each field once, and only the best few for one place."""
    seen: set[str] = set()
    counts: Counter[object] = Counter()
    for each in candidates:
        if (key := signature(each)) not in seen and counts[each.place, each.source] < _FOR_ONE_PLACE:
            seen.add(key)
            counts[each.place, each.source] += 1
            yield each


def signature(candidate: Candidate) -> str:
    """The same for candidates with the same field."""
    arguments = {key: getattr(value, "selector", value) for key, value in vars(candidate.field).items()}
    return f"{type(candidate.field).__name__}{arguments}"
