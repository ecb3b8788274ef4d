"""What `draft` tells the user about a field that it has left out."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import islice

from scrapy_beans.drafting.candidates import Wanted
from scrapy_beans.drafting.data_paths import data_paths
from scrapy_beans.drafting.outline import Outline
from scrapy_beans.drafting.proposals import Candidate
from scrapy_beans.drafting.values import Example, comparable, is_list
from scrapy_beans.parsing.page import Page

_SECOND_PAGE = "Add a second page with its value, or write the field by hand."
_LEAST_LIKENESS = 0.6
_COMPARED = 200
_LONGEST_SHOWN = 200


def not_there(wanted: Wanted, pages: Sequence[Page]) -> str:
    page = wanted.page
    where = page.url or ("the page" if len(pages) == 1 else f"page {pages.index(page) + 1} of those with values")
    absent = next((each for each in wanted.examples if not _is_there(each)), None)
    if absent is None and is_list(wanted.given):
        return (
            f"the values are all in {where}, but not as the rows of one list. "
            "Give the list's first values, each whole and in the page's order, or write the field by hand."
        )
    if absent is None:
        whole = _quoted(text) if (text := _shortest_around(wanted.examples[0])) else "its markup or a script"
        return (
            f"{_given(wanted)} is in {where} only as a part of {whole}. "
            "Give the whole text, or write the field by hand with re= or Regex."
        )
    start = f"{_quoted(str(absent.given))} is not in the source of {where}."
    if nearest := _nearest(absent):
        return f"{start} The nearest text is {_quoted(nearest)}. Give the value as the page has it."
    return f"{start} Check the value and the page. If a script loads the value, it needs an Ajax field or a browser."


def no_common_place(*, has_lacking: bool) -> str:
    if has_lacking:
        return (
            "each field that reads the value also reads one from a page that is said to have none. "
            "Check that page, or write the field by hand."
        )
    return (
        "each page has its value, but no one field reads them all. "
        "Check that the pages are of one kind and the values of one meaning, or draft from fewer pages."
    )


def unstable(wanted: Wanted, best: Candidate) -> str:
    return f"the page has {_given(wanted)}, but nothing marks its place: the best is {_place(best)}. {_SECOND_PAGE}"


def several_places(wanted: Wanted, candidates: Sequence[Candidate]) -> str:
    return (
        f"{_given(wanted)} stands in several unlike places: {', '.join(map(_place, candidates[:4]))}. "
        "Add a page where these differ, name the field after the place that you mean, or write it by hand."
    )


def same_place(other: str, best: Candidate) -> str:
    return (
        f"it has the same value as {other}, and would be read from the same place, {_place(best)}. "
        "Add a page where the two differ, or write the field by hand."
    )


def _quoted(text: str) -> str:
    return json.dumps(text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…", ensure_ascii=False)


def _given(wanted: Wanted) -> str:
    return "the list" if is_list(wanted.given) else _quoted(str(wanted.given))


def _place(candidate: Candidate) -> str:
    return f'"{getattr(candidate.field, "selector", "")}"'


def _is_there(example: Example) -> bool:
    """Whether the value is anywhere in the source, and not just inside a word or a number."""
    given = str(example.given).strip()
    if len(example.text) > 20 and example.page._is_markup and example.text in Outline.of(example.page).text:
        return True
    return re.search(rf"(?<![\w.#-]){re.escape(given)}(?![\w%-]|[.,]\d)", example.page.text, re.I) is not None


def _shortest_around(example: Example) -> str | None:
    if not example.page._is_markup:
        return None
    holders = (element for element, _ in islice(Outline.of(example.page).occurrences(example.text), 100))
    shortest = min(holders, key=lambda each: each.end - each.start, default=None)
    return None if shortest is None else example.page._document.text(shortest.node)


def _nearest(example: Example) -> str | None:
    wanted = example.text[:_COMPARED]
    pairs = {wanted[at : at + 2] for at in range(len(wanted))}
    texts = {text: comparable(text)[:_COMPARED] for text in _texts(example)}
    # Counting the pairs of letters in common is much cheaper than the comparison itself.
    likely = nlargest(
        20, texts, key=lambda text: sum(pair in texts[text] for pair in pairs) / (len(wanted) + len(texts[text]))
    )
    likeness = {text: SequenceMatcher(None, wanted, texts[text], autojunk=False).ratio() for text in likely}
    return max((text for text in likely if likeness[text] >= _LEAST_LIKENESS), key=likeness.__getitem__, default=None)


def _texts(example: Example) -> Iterator[str]:
    """The page's texts that are about as long as the example."""
    page, shortest, longest = example.page, len(example.text) // 2, 2 * len(example.text) + 4
    for element in Outline.of(page).elements if page._is_markup else ():
        if shortest <= element.end - element.start <= longest:
            yield page._document.text(element.node)
        for name in ("href", "src", "content") if example.url else ("content",):
            if value := element.attributes.get(name):
                yield (example.url and page._link(value)) or value
    for path in data_paths(page):
        yield from (str(each) for each in path.values[:20] if shortest <= len(str(each)) <= longest)
