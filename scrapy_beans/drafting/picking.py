"""The fields that read what a user has pointed at. The real extraction has read a value with each."""

import html
import json
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain, islice, product
from typing import Any, cast

from scrapy_beans.beans import Bean, Field, options_of
from scrapy_beans.drafting.candidates import Wanted, proposals_for
from scrapy_beans.drafting.content import Content
from scrapy_beans.drafting.data_guesses import main_types
from scrapy_beans.drafting.data_paths import step
from scrapy_beans.drafting.element_values import label_candidates
from scrapy_beans.drafting.outline import Element, Outline
from scrapy_beans.drafting.proposals import Candidate, Proposal, make_bean
from scrapy_beans.drafting.rule_source import RuleWriter
from scrapy_beans.drafting.selectors import Selector, SelectorSearch, ranked, without_exclusions
from scrapy_beans.drafting.source import class_options
from scrapy_beans.drafting.values import Example, comparable, is_list, same, type_of, words_of
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction.extract import read_offline
from scrapy_beans.fields.derived import WholePage
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.link import Image, Link
from scrapy_beans.fields.tables import Column
from scrapy_beans.fields.text import Attr, Text
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.parsing.html.tables import row_around
from scrapy_beans.parsing.json import compile_path
from scrapy_beans.parsing.page import Page

Keys = tuple[str | int, ...]
"""The way from the top of a JSON reply to one of its values."""
Maker = Callable[[Any], Field]

_MOST_TRIED = 8
_MOST_ATTRIBUTES = 3
_ROWS_COMPARED = 50
# A shorter text may stand elsewhere by chance. Data about the page's own thing has few values, so there it is rarer.
_SHORTEST_TWIN, _SHORTEST_IN_DATA = 10, 4
_STURDY = 0.65
_LIKELY_LABEL = 0.5
_READING_OPTIONS = ("decimal", "locale", "timezone")
_OF_THE_SITE = re.compile("site|publisher|app")
# A selector made only of tags that say nothing of what they hold.
_PLAIN_TAGS = re.compile(r"(?:[ >]*\b(?:a|b|i|u|em|strong|small|span|div|p|ul|li|td|dd)\b)+")
_NO_VALUES = re.compile(r"class|style|href|src|srcset|sizes|width|height|target|rel|loading|decoding|tabindex|on.*")


@dataclass(frozen=True)
class Choice:
    label: str
    name: str
    """A name for the field, which may be empty."""
    rule: dict[str, Any]
    """The field as a rule file has it."""
    value: Any
    rows: Sequence[Any] | None = None
    """What it reads in each row, if it is relative to the row."""
    elements: Sequence[Element] = ()
    """Those that it reads, where they are known."""
    is_by_position: bool = False
    """Whether it counts siblings, or is right only by being the first of several matches or of a plain tag."""


def json_values(data: Any) -> Iterator[tuple[Keys, Any]]:
    """The data and everything in it, in the order of its text."""
    pending: list[tuple[Keys, Any]] = [((), data)]
    while pending:
        yield (found := pending.pop())
        keys, value = found
        members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        pending += reversed([((*keys, key), each) for key, each in members])


def json_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool | None) else str(value)


class Picker:
    """Proposes fields for `bean`. If that has `each`, they are relative to the row that holds the value."""

    def __init__(self, page: Page, bean: type[Bean] | None = None) -> None:
        self._page = page
        self._each, self._until = (options_of(bean).each, options_of(bean).until) if bean else (None, None)
        given = class_options(bean) if bean else {}
        self._options = {name: given[name] for name in _READING_OPTIONS if name in given}

    def for_element(self, element: Element) -> list[Choice]:
        row, text = self._row_of(element), self._page._document.text(element.node)
        choices = list(self._element_choices(element, row, text))
        # A row that runs on through its siblings may have ended before the element.
        return choices or (list(self._element_choices(element, None, text)) if row is not None else [])

    def for_json(self, keys: Keys) -> list[Choice]:
        way = [self._page._json()]
        for key in keys:
            way.append(way[-1][key])
        if (value := way[-1]) is None or isinstance(value, dict | list):
            return []
        name = _field_name(next((key for key in reversed(keys) if isinstance(key, str)), ""))
        rows = {id(each): index for index, each in enumerate(self._json_rows)}
        depth = next((at for at, each in enumerate(way[:-1]) if id(each) in rows), None)
        row, inner = (None, keys) if depth is None else (rows[id(way[depth])], keys[depth:])
        found: list[Choice | None] = []
        types = self._types(value if isinstance(value, bool) else str(value), name)
        for type_ in types:
            found.append(self._proved("Value", name, type_, Json(_path(inner)), row, value))
        if any(isinstance(key, int) for key in inner):
            field = Json(_path(inner, every=True))
            found.append(_first(self._proved("All like this", name, _list(each), field, row, value) for each in types))
        return [each for each in found if each]

    def for_text(self, text: str) -> list[Choice]:
        """For a value that was selected in the source, where it may be written with escapes."""
        spellings = [html.unescape(text := text.strip().strip('"')), text]
        with suppress(ValueError):
            spellings.append(json.loads(f'"{text}"'))
        if not self._page._is_markup:
            scalars = (each for each in json_values(self._page._json()) if not isinstance(each[1], dict | list))
            places = (keys for keys, value in scalars if json_text(value) in spellings)
            return _distinct(choice for keys in islice(places, 3) for choice in self.for_json(keys))
        if (outline := Outline.of(self._page)).is_xml:
            wanted = {comparable(each) for each in spellings} - {""}
            elements = (each for each in outline.elements if wanted & {each.own, *_attribute_texts(each)})
            return _distinct(choice for each in islice(elements, 2) for choice in self.for_element(each))
        found: list[Choice | None] = []
        proposals = next(filter(None, (proposals_for(self._page, each) for each in dict.fromkeys(spellings))), [])
        for each in {each.place: each for each in reversed(proposals[:_MOST_TRIED])}.values():
            if isinstance(each.place, Element) and self._row_of(each.place) is not None:
                found += reversed(self.for_element(each.place))
            else:
                label = "In the page's data" if each.source in ("schema", "data") else "In the page"
                found.append(self._proved(label, _field_name(each.names), each.annotation, each.field, None))
        return _distinct(each for each in reversed(found) if each)

    @cached_property
    def _json_rows(self) -> list[Any]:
        if not self._each or not self._each.startswith("$"):
            return []
        found = compile_path(self._each).find(self._page._json())
        return list(found[0] if len(found) == 1 and isinstance(found[0], list) else found)

    @cached_property
    def _rows(self) -> list[Element]:
        if not self._each or self._each.startswith("$"):
            return []
        return self._matches(self._each, None)

    @cached_property
    def _main_types(self) -> list[str]:
        content = Content(self._page)
        return main_types(self._page, content.text(content.heading) if content.heading else "")

    def _matches(self, css: str, row: Element | None) -> list[Element]:
        by_node = Outline.of(self._page).by_node
        with suppress(BeansError):
            nodes = compile_css(css).all(self._page._document, row.node if row else None)
            return [by_node[each.mem_id] for each in nodes if not isinstance(each, str) and each.mem_id in by_node]
        return []

    def _row_of(self, element: Element) -> int | None:
        for index, row in reversed(list(enumerate(self._rows))):
            if row.number <= element.number and ((self._until and row.parent) or row).holds(element):
                return index
        return None

    def _types(self, value: Any, name: str) -> list[type]:
        type_ = type_of(value, name, self._page._lang)
        # Another row's number may have a fraction.
        return list(dict.fromkeys([type_, *[Decimal] * (type_ is int and bool(self._each)), str]))

    def _element_choices(self, element: Element, row: int | None, text: str) -> Iterator[Choice]:
        selectors = self._selectors(element, row, text)
        name = _name_in(selectors[0] if selectors else "", element)
        types = self._types(text, name)
        read = partial(self._read, element, row, selectors)
        found: list[Choice | None] = []
        if text:
            plain = [_first(read("Text", name, each, Text, text) for each in types)]
            plain += [read("Text", name, str, Text, text)] if plain[0] and "type" in plain[0].rule else []
            is_weak = not plain[0] or plain[0].is_by_position
            # A header or a label holds on other pages, where a position among like elements does not.
            named = self._in_column(element, row, text) or self._labelled(element, row, text, _STURDY)
            if not named and row is None and (is_weak or not self._is_named(element, text)):
                named = self._twin(element, text, name)
            if not named and is_weak:
                named = self._labelled(element, row, text, _LIKELY_LABEL)
            found += [named, *plain]
            if (own := self._page._document.text(element.node, False)) and own != text:
                make, label = partial(Text, own=True), "Text without its inner parts"
                choice = _first(read(label, name, each, make, own) for each in self._types(own, name))
                struck = SelectorSearch.of(self._page).struck
                # A click beside a struck-out value means the current one alone.
                is_meant = element not in struck and all(it in struck for it in element.children if it.end > it.start)
                found.insert(0 if is_meant else len(found), choice)
            found += self._lists(element, row, "All like this", name, types, Text, text)
        if element.tag == "img":
            found.append(read("Image", "image", str, Image))
            found += self._lists(element, row, "All images like this", "images", [str], Image)[:1]
        around = (element, *element.ancestors())
        if link := next((each for each in around if each.tag in ("a", "link") and "href" in each.attributes), None):
            if row is not None and not self._until and not self._rows[row].holds(link):
                link = element
            found.append(self._read(link, row, self._selectors(link, row, text), "Link", "link", str, Link))
            found += self._lists(link, row, "All links like this", "links", [str], Link)[:1]
        attributes = [
            (key, value) for key, value in element.attributes.items() if value and not _NO_VALUES.fullmatch(key)
        ]
        for key, value in sorted(attributes, key=lambda each: each[0] == "id")[:_MOST_ATTRIBUTES]:
            attribute, label = partial(_attribute, key), f"Attribute {key}"
            name = _field_name(key.removeprefix("data-"))
            found.append(_first(read(label, name, each, attribute, value) for each in self._types(value, name)))
        return iter(_distinct(each for each in found if each))

    def _selectors(self, element: Element, row: int | None, text: str) -> list[str | None]:
        """Those whose first match is this very element, best first. None stands for the row itself."""
        search, scope = SelectorSearch.of(self._page), None if row is None else self._rows[row]
        if scope is element:
            return [None]
        if scope is None:
            selectors = search.for_first(element, lambda each: each, text)
        else:
            every = search.selectors(element, text)
            selectors = ranked([each for each in every if self._until or _first_in(scope, each) is element])
        if element in search.struck:
            # An item with no former price must not give its current one.
            selectors = [each for each in selectors if all(it in search.struck for it in each.elements)] or selectors
        found = [each.css for each in selectors]
        if scope is not None and self._until:
            return [search.for_sales(css, element) for css in found[:_MOST_TRIED]]
        exact = (css for css in found[: 5 * _MOST_TRIED] if self._matches(css, scope)[:1] == [element])
        best = list(islice(exact, 3))
        if (path := _position(element, scope)) and self._matches(path, scope)[:1] == [element]:
            best.append(path)
        if scope is not None:
            # A class that only some rows have, such as that of a sale, would leave the others empty.
            best[:-1] = sorted(best[:-1], key=lambda css: -self._rows_with(css))
            best[:-1] = [search.for_sales(css, element) for css in best[:-1]]
        return [*best]

    def _rows_with(self, css: str) -> int:
        return sum(bool(self._matches(css, row)) for row in self._rows[:_ROWS_COMPARED])

    def _read(
        self,
        element: Element,
        row: int | None,
        selectors: Sequence[str | None],
        label: str,
        name: str,
        type_: type,
        make: Maker,
        wanted: Any = None,
    ) -> Choice | None:
        for css in selectors:
            if choice := self._proved(label, name, type_, make(css), row, wanted):
                in_rows = self._rows[:_ROWS_COMPARED] if row is not None and css else ()
                others = [found for each in in_rows for found in self._matches(css or "", each)[:1]]
                is_by_position = self._is_by_position(css, row)
                return replace(choice, elements=[element, *others], is_by_position=is_by_position)
        return None

    def _is_by_position(self, css: str | None, row: int | None) -> bool:
        if not css:
            return False
        if re.search(":nth-|:root", css) or (row is not None and _PLAIN_TAGS.fullmatch(without_exclusions(css))):
            return True
        scopes = [None] if row is None else [self._rows[row], *self._rows[:_ROWS_COMPARED]]
        return any(len({*map(Outline.of(self._page).text_of, self._matches(css, each))}) > 1 for each in scopes)

    def _is_named(self, element: Element, text: str) -> bool:
        best = SelectorSearch.of(self._page).for_first(element, lambda each: each, text)[:1]
        return any(each.stability > _STURDY for each in best)

    def _in_column(self, element: Element, row: int | None, text: str) -> Choice | None:
        """The cell by its header, if the rows are those of a table."""
        if row is None or (tr := self._rows[row]).tag != "tr":
            return None
        cell = next((each for each in (element, *element.ancestors()) if each.parent is tr), None)
        if cell is None or not (levels := _header_of(self._page, cell)):
            return None
        header = levels if levels[1:] else levels[0]
        label, name = f"Text under “{levels[-1]}”", _field_name(" ".join(levels))
        inner = SelectorSearch.of(self._page).steps(element, text)[:1] if element is not cell else []
        fields = [Column(header), *(Column(header, Text(each.css)) for each in inner)]
        if (cell.start, cell.end) != (element.start, element.end):
            del fields[0]
        tries = product(fields, self._types(text, name))
        choice = _first(self._proved(label, name, type_, field, row, text) for field, type_ in tries)
        return choice and replace(choice, elements=[element])

    def _labelled(self, element: Element, row: int | None, text: str, least: float) -> Choice | None:
        """The value by a label whose stability is over `least`."""
        if len(text) > 200:
            return None
        found = label_candidates(Example(self._page, text, type_of(text, "", self._page._lang)), element)
        for each in sorted(found, key=lambda each: -each.stability)[:2]:
            label, name = f"Text beside “{each.names}”", _field_name(each.names)
            if each.stability > least:
                choice = _first(self._proved(label, name, it, each.field, row, text) for it in self._types(text, name))
                # What is no label in the other rows is a value of this one.
                if choice and (choice.rows is None or sum(it is not None for it in choice.rows[:_ROWS_COMPARED]) > 1):
                    return replace(choice, elements=[element])
        return None

    def _twin(self, element: Element, text: str, name: str) -> Choice | None:
        """The same value in the place that a draft would take, as a breadcrumb's text is in the heading."""
        type_ = self._types(text, name)[0]
        candidates = Wanted(self._page, text, type_, name).candidates if len(text) <= 200 else []
        for each in islice((it for it in candidates if self._is_twin(it, element, text)), _MOST_TRIED):
            if isinstance(place := each.place, Element) and each.source != "meta":
                label, elements = "Text" if place is element else "The same text, elsewhere", [place]
                called = _field_name(each.names) if each.source == "label" else _name_in(each.names, place)
            else:
                label, elements, called = "In the page's data", [element], _field_name(each.names)
            if choice := self._proved(label, called or name, type_, each.field, None, text):
                return replace(choice, elements=elements)
        return None

    def _is_twin(self, candidate: Candidate, element: Element, text: str) -> bool:
        place = candidate.place
        if candidate.stability <= _STURDY or candidate.field.re is not None or candidate.source == "data":
            return False
        # What is said of the site or its owner stays the same on a page whose own value differs.
        if isinstance(place, tuple):
            return len(text) >= _SHORTEST_IN_DATA and place[1] in self._main_types and "publisher" not in place[2]
        if candidate.source == "meta":
            return len(text) >= _SHORTEST_IN_DATA and not _OF_THE_SITE.search(candidate.names)
        if isinstance(candidate.field, Text) and self._is_by_position(candidate.field.css, None):
            return False
        if isinstance(place, Element) and (place.holds(element) or element.holds(place)):
            return True
        return len(text) >= _SHORTEST_TWIN and candidate.annotation is str

    def _lists(
        self,
        element: Element,
        row: int | None,
        label: str,
        name: str,
        types: Sequence[type],
        make: Maker,
        wanted: Any = None,
    ) -> list[Choice]:
        """The best two lists of different lengths, of elements that stand in the page as this one does."""
        search, scope = SelectorSearch.of(self._page), None if row is None else self._rows[row]
        found: dict[int, Choice] = {}
        selectors = chain(search.selectors(element, wanted or ""), search.in_columns(element))
        several = [each for each in ranked(list(selectors)) if each.matches > 1]
        alike = (each for each in several if all(_is_like(element, other) for other in each.elements[:500]))
        for selector in islice(alike, _MOST_TRIED):
            elements = self._matches(selector.css, scope)
            if len(found) < 2 and len(elements) > 1 and len(elements) not in found and element in elements:
                field = make(selector.css)
                if choice := _first(self._proved(label, name, _list(each), field, row, wanted) for each in types):
                    found[len(elements)] = replace(choice, elements=elements)
        return list(found.values())

    def _proved(
        self, label: str, name: str, annotation: Any, field: Field, row: int | None, wanted: Any = None
    ) -> Choice | None:
        """The choice, if the field reads `wanted`, or with None any value, from the page or from that row."""
        options = dict(self._options)
        if row is not None:
            options |= {"each": self._each, "until": self._until}
        writer = RuleWriter({})
        try:
            bean = make_bean("Item", {"value": Proposal(annotation | None, field)}, **options)
            outcome = read_offline(bean, self._page, None)
            rule = writer.value(WholePage(field) if self._each and row is None else field)
        except BeansError:
            return None
        values = [cast(Any, each).value for each in outcome.beans]
        # Rows that hold no data, such as a table's heading, give no item.
        is_in_step = row is None or len(values) == len(self._rows if self._page._is_markup else self._json_rows)
        possible = values[row or 0 :][:1] if is_in_step else values
        value = next((each for each in possible if _has(each, wanted)), None)
        if value is None or outcome.problems:
            return None
        written = writer.annotation(annotation | None if None in values else annotation)
        rule |= {} if written == "str" else {"type": written}
        return Choice(label, name, rule, value, None if row is None else values)


def _has(value: Any, wanted: Any) -> bool:
    if is_list(value):
        return any(_has(each, wanted) for each in value)
    return value is not None and (wanted is None or same(value, wanted) or same(value, json_text(wanted)))


def _first(choices: Iterable[Choice | None]) -> Choice | None:
    return next(filter(None, choices), None)


def _distinct(choices: Iterable[Choice]) -> list[Choice]:
    unique: dict[str, Choice] = {}
    for choice in choices:
        unique.setdefault(repr(choice.rule), choice)
    return list(unique.values())


def _list(type_: Any) -> Any:
    return list[type_]


def _attribute(name: str, css: str | None) -> Field:
    return cast(Field, Attr(css, name))


def _attribute_texts(element: Element) -> list[str]:
    return [comparable(each or "") for each in element.attributes.values()]


def _path(keys: Keys, *, every: bool = False) -> str:
    return "$" + "".join(step(key) if isinstance(key, str) else "[*]" if every else f"[{key}]" for key in keys)


def _header_of(page: Page, cell: Element) -> tuple[str, ...]:
    """The texts of the headers over a cell, from the top down."""
    if page._document.is_xml or not (place := row_around(page._document, cell.node)) or not place[1].header:
        return ()
    for heading in reversed(place[1].header.headings):
        if not heading.is_title and any(each.node.mem_id == cell.node.mem_id for each in place[1].under(heading.cell)):
            return tuple(each.name for each in heading.levels() if not each.is_title)
    return ()


def _first_in(row: Element, selector: Selector) -> Element | None:
    return next((each for each in selector.elements if each is not row and row.holds(each)), None)


def _is_like(one: Element, other: Element) -> bool:
    return [each.tag for each in (one, *one.ancestors())] == [each.tag for each in (other, *other.ancestors())]


def _position(element: Element, row: Element | None) -> str:
    """The selector that counts its way down from the row, or from the top of the page."""
    steps = []
    for each in (element, *element.ancestors()):
        if each is row or each.parent is None:
            break
        tag = each.tag if re.fullmatch(r"[a-zA-Z][\w|-]*", each.tag) else "*"
        is_only = tag != "*" and sum(other.tag == tag for other in each.parent.children) == 1
        steps.append(tag if is_only else f"{tag}:nth-child({each.parent.children.index(each) + 1})")
    return " > ".join(["" if row else ":root", *reversed(steps)]).strip()


def _name_in(css: str | None, element: Element) -> str:
    names = re.findall(r"[.#=]'?([^\W\d][\w-]*)", without_exclusions(css or ""))
    return "title" if element.tag == "h1" else _field_name(names[-1] if names else "")


def _field_name(text: str) -> str:
    words = words_of(text) if text.isascii() else re.findall(r"[^\W\d_]+", text.lower())
    name = "_".join(words[-3:])
    return name if name.isidentifier() and not keyword.iskeyword(name) else ""
