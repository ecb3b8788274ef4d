"""Every value in the data that a page holds for machines, with the field that would read it.

Paths have no indexes and no keys that are ids, as those differ from page to page. So a path often leads to several
values: a list gets them all, and any other field the first.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Unpack
from weakref import WeakKeyDictionary

from scrapy_beans.beans import Field
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Page
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.jsvar import JsVar
from scrapy_beans.fields.structured import AppState, SchemaOrg, app_state_of, page_things
from scrapy_beans.parsing.json import parse_json
from scrapy_beans.parsing.schema_org import Graph, Thing, as_data, flattened, types_of
from scrapy_beans.parsing.script.scanning import literal_at

Source = Literal["json_ld", "microdata", "app_state", "json", "script", "attribute", "variable"]

# How many values of one source are looked at, and how deep.
MAX_VALUES = 40_000
_MAX_DEPTH = 40
_MAX_THING_DEPTH = 4
# The most steps after `$..`, and the most values that it should have to search.
_MAX_ENDING = 5
_MAX_SEARCHED = 10_000

_NAME = re.compile(r"[A-Za-z_][\w-]*", re.A)
_ID = re.compile(r"\A\d|\d{3}|\d[A-Za-z]+\d|[/({=]|:.*\d|\A[A-Z]\w+:|\A.{60}")
# Beside ordinary names, these are names too: p2020, "speed (km/h)".
_COLUMN = re.compile(r"(?:[^\W\d]+[ -]?)?\d{1,4}(?:[ _-][^\W\d]+)?|[^\d{=:]{1,59}")
_ASSIGNMENT = re.compile(
    r"(?:^|[;>])\s*+(?:(?:var|let|const)\s+|window\.)?([A-Za-z_$][\w$.]*+)\s*+=\s*+(?=[{\[])", re.M
)
_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
# The keys that tell one object of an array from the others, as in {"name": "Weight", "value": 85}.
_LABELS = ("propertyID", "key", "label", "name", "property", "code", "type")
# A list of these may be divided into sections on one page, and not on the next.
_LIST_PARTS = {"howtostep", "howtosection", "howtodirection", "itemlist"}

_KNOWN: WeakKeyDictionary[Page, list["DataPath"]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class DataPath:
    """A path into a page's data, and the strings, numbers and booleans that it leads to."""

    source: Source
    anchor: str
    """The schema.org type, the element's selector or the variable's name. It is empty for the other sources."""
    path: str
    keys: tuple[str, ...]
    """The names on the whole way down, of which the path may give only the last."""
    values: list[Any]
    """As the page has them, so a string may hold HTML. None of them is empty."""
    stability: float
    """From 0 to 1: how likely the path is to mean the same on another page of the site."""

    def field(self, *, many: bool = False, **options: Unpack[FieldOptions]) -> Field:
        """The field that reads the first of the values, or all of them if `many`."""
        path = self.path.removesuffix("[*]") if many else self.path
        match self.source:
            case "json_ld" | "microdata":
                return SchemaOrg(self.anchor, path, **options)
            case "app_state":
                return AppState(path, **options)
            case "variable":
                return JsVar(self.anchor, path, **options)
            case "attribute":
                return Json(path, xpath=self.anchor, **options)
        return Json(path, css=self.anchor or None, **options)


def data_paths(page: Page) -> list[DataPath]:
    """The paths of a page, with schema.org first. They are worked out once, and none has been tried yet."""
    if page not in _KNOWN:
        found = _KNOWN[page] = list(schema_org_paths(page))
        for paths in (_state_paths, _script_paths, _attribute_paths, _variable_paths):
            with suppress(ReadError):
                found += paths(page) if page._is_markup or paths is _state_paths else ()
    return _KNOWN[page]


def step(key: str) -> str:
    """The part of a JSONPath that leads to a member."""
    return f".{key}" if _NAME.fullmatch(key) else f"[{_quoted(key)}]"


def is_id(key: str) -> bool:
    """Whether a key stands for one record, and not for a kind of value."""
    return _ID.search(key) is not None and not re.fullmatch(r"gtin\d+", key)


def _quoted(text: str) -> str:
    return "'" + json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"


class DataRoute(NamedTuple):
    """The way from the top of some data to a value."""

    steps: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()

    def then(self, step: str, key: str = "") -> "DataRoute":
        return DataRoute((*self.steps, step), (*self.keys, key) if key else self.keys)


def _labelled(items: list[Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """For an array of small objects that each name themselves: a filter, the name, and the rest of the object."""
    if not 0 < len(items) <= 60 or not all(isinstance(item, dict) and len(item) <= 6 for item in items):
        return
    for key in _LABELS:
        names = [item.get(key) for item in items]
        if all(type(name) is str and 0 < len(name) <= 40 for name in names) and len(set(names)) == len(names):
            for name, item in zip(names, items, strict=True):
                if rest := {each: item[each] for each in item if each.lower() in ("value", "values", "content")}:
                    yield f"[?@.{key} == {_quoted(name)}]", name, rest
            return


def schema_org_paths(page: Page) -> Iterator[DataPath]:
    """The paths into the thing that `SchemaOrg` reads for each of the page's types."""
    for source, name, thing, depth in things_of(page):
        found: dict[DataRoute, list[Any]] = {}
        with suppress(ReadError):
            _gather_thing(thing, DataRoute(), found)
        for route, values in found.items():
            stability = max(0.5, 1 - 0.02 * len(route.keys) - 0.15 * depth)
            yield DataPath(source, name, "$" + "".join(route.steps), route.keys, values, stability)


def things_of(page: Page) -> Iterator[tuple[Source, str, Thing, int]]:
    """The first thing of each type, with the type's name and how deep the thing is in others."""
    with suppress(ReadError):
        if not page._is_markup:
            return
        things, seen = page_things(page, None), set[str]()
        graphs: dict[Source, Graph] = {"json_ld": things.json_ld, "microdata": things.microdata}
        for source, graph in graphs.items():
            level = [thing.completed() for thing in graph.every()]
            for depth in range(3):
                for node in level:
                    for written in flattened([node.get("@type")]):
                        name = re.split("[/#:]", written.strip().rstrip("/"))[-1] if type(written) is str else ""
                        if name.isidentifier() and name.lower() not in seen:
                            seen.add(name.lower())
                            if (thing := graph.first({name.lower()})) is not None:
                                yield source, name, thing, depth
                level = [each for node in level for each in flattened(list(node.values())) if type(each) is dict]


def _gather_thing(thing: Thing, route: DataRoute, found: dict[DataRoute, list[Any]]) -> None:
    for key in thing:
        if key.startswith("@") or len(found) > 500:
            continue
        inner = route.then(step(key), key)
        items = [as_data(each) for each in flattened([thing.written(key)])[:500]]
        # Plain text stands for a thing's name or text, so a list that mixes the two is read by that.
        member = _shared_member([item for item in items if isinstance(item, Thing)])
        for item in items:
            if not isinstance(item, Thing):
                if item is not None and item != "":
                    found.setdefault(inner.then(step(member), member) if member else inner, []).append(item)
            elif len(route.keys) < _MAX_THING_DEPTH - 1:
                if not route.keys and types_of(item) & _LIST_PARTS and (texts := list(_texts_in(item))):
                    found.setdefault(inner.then("..text", "text"), []).extend(texts)
                _gather_thing(item, inner, found)
        things = [item for item in items if isinstance(item, Thing) and not types_of(item) & _LIST_PARTS]
        for each, other in (("text", "name"), ("name", "text")):
            # This path would skip the things that have only the other.
            if any(thing.get(other) and not thing.get(each) for thing in things):
                found.pop(inner.then(step(each), each), None)
        if not route.keys:
            for condition, name, rest in _labelled(items):
                for each, value in rest.items():
                    if not isinstance(value, dict | list | None) and value != "":
                        found[inner.then(condition, name).then(step(each), each)] = [value]


def _shared_member(things: list[Thing]) -> str:
    """The member that plain text beside these things stands for. It is empty if there are none."""
    shared = (key for key in ("text", "name", "url") if all(thing.get(key) for thing in things))
    return next(shared, "text") if things else ""


def _texts_in(thing: Thing, depth: int = 0) -> Iterator[str]:
    if type(text := thing.get("text")) is str and text:
        yield text
    for part in flattened([thing.get("itemListElement")]) if depth < _MAX_THING_DEPTH else ():
        if isinstance(part, Thing):
            yield from _texts_in(part, depth + 1)


def _state_paths(page: Page) -> list[DataPath]:
    if not page._is_markup:
        return plain_paths("json", "", [page._json()], 0.9)
    state = app_state_of(page, may_block=True)
    return [] if state is None or isinstance(state, ReadError) else plain_paths("app_state", "", [state], 0.75)


def _script_paths(page: Page) -> Iterator[DataPath]:
    blocks: dict[str, list[Any]] = {}
    for script in page._document.root.css('script[type*="json" i]'):
        attributes = script.attributes
        if "ld+" in (attributes["type"] or "").lower() or attributes.get("id") in ("__NEXT_DATA__", "__NUXT_DATA__"):
            continue
        with suppress(ReadError):
            data = parse_json(page._document.source_text(script))
            blocks.setdefault(_script_selector(attributes), []).append(data)
    for css, documents in blocks.items():
        yield from plain_paths("script", css, documents, 0.55 if "[type=" in css else 0.7)


def _script_selector(attributes: dict[str, str | None]) -> str:
    for mark, name in (("#", "id"), (".", "class")):
        value = attributes.get(name) or ""
        if _NAME.fullmatch(value) and not is_id(value):
            return f"script{mark}{value}"
    if start := re.match(r"[A-Za-z_-]{6,}(?=[\w-]*\d{3})", attributes.get("id") or ""):
        return f"script[id^={_quoted(start[0])}]"
    if name := next((name for name in attributes if name.startswith("data-") and _NAME.fullmatch(name)), ""):
        return f"script[{name}]"
    return f"script[type={_quoted(attributes['type'] or '')}]"


def _attribute_paths(page: Page) -> Iterator[DataPath]:
    blocks: dict[str, list[Any]] = {}
    for name in dict.fromkeys(
        re.findall(r"""\s(data-[a-z_-]++)=["']\[?\{\s*+(?:"|&quot;|&#0?34;|&#x22;)""", page.text)
    ):
        for node in page._document.root.css(f"[{name}]")[:200]:
            if _JSON_START.match(text := node.attributes.get(name) or ""):
                with suppress(ReadError):
                    blocks.setdefault(f"//@{name}", []).append(parse_json(text))
    for xpath, documents in blocks.items():
        yield from plain_paths("attribute", xpath, documents, 0.6)


def _variable_paths(page: Page) -> Iterator[DataPath]:
    """Only literals are looked at, so no script is run until one of these fields is tried."""
    literals: dict[str, Any] = {}
    for script in page._document.scripts:
        position = 0
        # A long line of code is a library, whose variables are local.
        while (found := _ASSIGNMENT.search(script, position)) and not re.search(
            r"function\s*\(", script[max(position, found.start() - 2000) : found.start()]
        ):
            position = found.end()
            with suppress(ValueError, RecursionError):
                value, position = literal_at(script, position)
                if value and not is_id(name := found[1].removeprefix("window.")):
                    literals[name] = value
    for name, value in literals.items():
        yield from plain_paths("variable", name, [value], 0.6)


def plain_paths(source: Source, anchor: str, documents: list[Any], stability: float) -> list[DataPath]:
    """The paths into JSON documents that are all read by the same field."""
    walk = _Walk(documents)
    sizes = range(2, _MAX_ENDING + 1)
    endings = Counter(route.steps[-size:] for route in walk.found for size in sizes if size <= len(route.steps))
    paths = []
    for route, values in walk.found.items():
        path = "$" + "".join(route.steps)
        # `$..` searches all the data on every page, which is too slow in much data if names alone will do.
        is_slow = walk.visited > _MAX_SEARCHED and ".*" not in path and path.count("*") < 2
        if len(route.steps) > (2 if source == "app_state" else _MAX_ENDING) and not is_slow:
            path = _shortened(route.steps, endings) or path
        paths.append(DataPath(source, anchor, path, route.keys, values, stability - 0.1 * min(path.count("*"), 3)))
    return paths


def _shortened(steps: tuple[str, ...], endings: Counter[tuple[str, ...]]) -> str | None:
    """A long path as `$..` and its last names, if no other path ends in them."""
    for size in range(2, min(len(steps), _MAX_ENDING + 1)):
        ending = steps[-size:]
        if endings[ending] == 1 and "*" not in ending[0] and sum("*" not in each for each in ending) > 1:
            return "$.." + "".join(ending).removeprefix(".")
    return None


@lru_cache(4096)
def _member(key: str) -> tuple[str, str]:
    return (".*", "") if is_id(key) else (step(key), key)


class _Walk:
    """Gathers the values of plain JSON by their routes. An object that app state shares is entered a few times only."""

    def __init__(self, documents: list[Any]) -> None:
        self.found: dict[DataRoute, list[Any]] = {}
        self._entered: Counter[int] = Counter()
        self.visited = 0
        for document in documents:
            self._visit(document, DataRoute())

    def _visit(self, value: Any, route: DataRoute) -> None:
        self.visited += 1
        if not isinstance(value, dict | list):
            if value is not None and value != "":
                self.found.setdefault(route, []).append(value)
            return
        self._entered[id(value)] += 1
        if (
            self.visited > MAX_VALUES
            or len(route.steps) >= _MAX_DEPTH
            or (self._entered[id(value)] > 2 and len(value) > 1)
        ):
            return
        if isinstance(value, list):
            inner = route.then("[*]")
            for item in value:
                self._visit(item, inner)
            for condition, name, rest in _labelled(value):
                for key, item in rest.items():
                    self._visit(item, route.then(condition, name).then(step(key), key))
            return
        is_record = not all(map(is_id, value))
        for key, item in value.items():
            # The rows of a Next.js stream are numbered in hexadecimal.
            part, name = _member("0" if "0" in value and len(key) < 4 else key)
            if not name and is_record and not isinstance(item, dict | list) and _COLUMN.fullmatch(key):
                part, name = step(key), key
            elif not name and type(item) is dict and type(kind := item.get("__typename")) is str:
                part, name = f"[?@.__typename == {_quoted(kind)}]", kind
            self._visit(item, route.then(part, name))
