"""The schema.org things in a page, and paths that read them however the site wrote them."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cached_property, lru_cache
from html.entities import html5
from typing import Any

from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html import Document
from scrapy_beans.parsing.html.links import absolute
from scrapy_beans.parsing.json import parse_loose_json, steps
from scrapy_beans.parsing.json.parsing import MAX_DEPTH
from scrapy_beans.parsing.json.path import parse_path
from scrapy_beans.parsing.microdata import UNRELATED, Property, microdata_items

# References can make a small page stand for a huge tree. This many may be followed for one thing in one field.
MAX_REFERENCES = 50_000
# An `@id` that more things than this claim is a template's mistake, and identifies nothing.
_MAX_CLAIMS = 8

_BLOCKS = 'script[type*="ld+json" i], script[type*="json-ld" i]'
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|(\w{1,32}));")
_PREFIX = re.compile(r"\A(?:https?://(?:www\.)?schema\.org/|schema:)")
_WRITTEN_TYPES = re.compile(r"""@type["']\s*+:\s*+(\[[^\[\]]*+\]|["'][^"']*+)""")
# An address or an `@id`, which is nobody's name.
_NO_NAME = re.compile(r"(?:https?://|/|#|_:|urn:)\S++\Z")
_ANY_URL = re.compile(r"https?://|/|(?=\S*+\Z)[^./]*+[./]")
_IDENTIFIER = re.compile(r"[#/]|\w*+:")
_NOT_THINGS = ("@context", "@type")


@lru_cache(1024)
def type_name(written: str) -> str:
    """A type without its vocabulary, in lower case."""
    return re.split("[/#:]", written.strip().rstrip("/"))[-1].lower()


def types_of(node: dict[str, Any]) -> set[str]:
    written = node.get("@type")
    if type(written) is str:
        return {type_name(written)}
    return {type_name(each) for each in written if type(each) is str} if type(written) is list else set()


class Graph:
    """The data of one syntax, as it was written. Entities are decoded if `is_escaped`.

    If it is a part of the graph `around`, an `@id` that it does not describe is looked up there.
    """

    def __init__(self, data: Any, url: str = "", around: "Graph | None" = None, *, is_escaped: bool = True) -> None:
        self.data, self.url, self._around, self.is_escaped = data, url, around, is_escaped

    def first(self, types: Set[str], *, nested: bool = True) -> "Thing | None":
        """The first of the things of these types that are least deep in other things."""
        level = _objects([self.data])
        while level:
            for node in level:
                if not types.isdisjoint(types_of(node)):
                    return Thing(node, self)
            level = _objects(value for node in level for value in _inside(node)) if nested else []
        return None

    def every(self, types: Set[str] | None = None) -> list["Thing"]:
        """The things of these types, or of any, that are not inside another of them, in the page's order."""
        found: list[Thing] = []
        known: dict[str, Thing] = {}
        pending = _objects([self.data])[::-1]
        while pending:
            node = pending.pop()
            if not (types_of(node) if types is None else types & types_of(node)):
                pending += _objects(_inside(node))[::-1]
                continue
            thing = Thing(node, self)
            earlier = known.setdefault(thing._key, thing) if thing._key else thing
            if earlier is thing or not _agree(earlier.completed(), node):
                found.append(thing)
        return found

    def within(self, thing: "Thing") -> "Graph":
        """The part of this graph that is one thing. References still lead anywhere."""
        part = Graph(thing.completed(), self.url, self._around, is_escaped=self.is_escaped)
        part._claims = self._claims
        return part

    def key_of(self, node: dict[str, Any]) -> str | None:
        written = node.get("@id")
        return self._key(written) if type(written) is str else None

    def _key(self, written: str) -> str:
        if written.startswith("#") and len(written) > 1:
            return self.url.partition("#")[0] + written
        return (written.startswith("/") and absolute(self.url, written)) or written

    def described(self, identifier: str) -> list[dict[str, Any]]:
        """The objects that say something about an `@id`."""
        return self._claims.get(self._key(identifier)) or (self._around.described(identifier) if self._around else [])

    @cached_property
    def _claims(self) -> dict[str, list[dict[str, Any]]]:
        claims: dict[str, list[dict[str, Any]]] = {}
        nodes = _objects([self.data])
        for node in nodes:
            nodes += _objects(_inside(node))
            if (key := self.key_of(node)) and not _is_reference(node):
                known = claims.setdefault(key, [])
                if len(known) <= _MAX_CLAIMS and node not in known:
                    known.append(node)
        return {key: known for key, known in claims.items() if len(known) <= _MAX_CLAIMS and not _are_rivals(known)}


def _inside(node: dict[str, Any]) -> list[Any]:
    return [value for key, value in node.items() if type(value) in (dict, list) and key not in _NOT_THINGS]


def _objects(values: Iterable[Any]) -> list[dict[str, Any]]:
    """The objects among the values. An array or a `@graph` is only a container, and adds no depth."""
    found = []
    for value in values:
        if type(value) is list:
            found += _objects(value)
        elif type(value) is dict:
            if "@graph" in value:
                found.append({key: item for key, item in value.items() if key != "@graph"})
                found += _objects([value["@graph"]])
            else:
                found.append(value)
    return found


def _is_reference(node: dict[str, Any]) -> bool:
    return node.keys() <= {"@id", "@type", "@context"}


def _are_rivals(nodes: list[dict[str, Any]]) -> bool:
    """Whether things of one type and different names claim the same `@id`."""
    named = [(types_of(node), node["name"]) for node in nodes if type(node.get("name")) is str]
    return any(types == others and name != other for types, name in named for others, other in named)


def _agree(node: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two objects with one `@id` can be the same thing. Sites also give the page's URL to all that it holds."""
    types, others = types_of(node), types_of(other)
    if types and others and types.isdisjoint(others):
        return False
    shared = (key for key in node.keys() & other.keys() if not key.startswith("@") and key != "url")
    pairs = ((_written(node[key]), _written(other[key])) for key in shared)
    return all(ours == theirs or type(ours) in (dict, list) or type(theirs) in (dict, list) for ours, theirs in pairs)


def _written(value: Any) -> Any:
    return value.value() if type(value) is Property else value


class Thing(dict[str, Any]):
    """A JSON object whose references are followed, and whose strings are cleaned, as they are read.

    Things refer to each other in circles. One that is reached from inside itself keeps only its plain values when
    it is listed, so that a walk over it ends. Its other values can still be asked for by name.
    """

    __slots__ = ("_completed", "_depth", "_followed", "_key", "_node", "_outer", "graph")

    def __init__(self, node: dict[str, Any], graph: Graph, outer: "Thing | None" = None) -> None:
        super().__init__(node)
        self._node, self.graph, self._outer = node, graph, outer
        self._key = graph.key_of(node)
        self._completed: dict[str, Any] | None = None
        self._followed: list[int] = [0] if outer is None else outer._followed
        self._depth: int = 0 if outer is None else outer._depth + 1
        if self._depth > MAX_DEPTH:
            raise ReadError(f"things are nested more than {MAX_DEPTH} levels deep", "Name the values that you need.")

    def completed(self) -> dict[str, Any]:
        """The object as written, with what other objects of the same `@id` add to it."""
        if self._completed is None:
            node = self._node
            if type(identifier := node.get("@id")) is str:
                for other in self.graph.described(identifier):
                    if other is not self._node and _agree(node, other):
                        node = other | node
                self._followed[0] += node is not self._node
                if self._followed[0] > MAX_REFERENCES:
                    raise ReadError(
                        f"the value leads through over {MAX_REFERENCES:,} @id references",
                        "Name the values that you need.",
                    )
            self._completed = {
                _PREFIX.sub("", key) if ":" in key else key: value for key, value in node.items() if key != UNRELATED
            }
        return self._completed

    def written(self, name: str) -> Any:
        """The value of a property, in which an element of the page is still a `Property`."""
        value = self._node.get(name)
        return self._wrapped(self.completed().get(name) if value is None else value)

    def spelling_of(self, name: str) -> str:
        """The property's name as this thing has it. Sites also write `totaltime` and `URL`."""
        if name in self:
            return name
        lower = name.lower()
        return next((key for key in self.completed() if key.lower() == lower), name)

    def referred_to(self, text: str) -> "Thing | None":
        """The thing whose `@id` was written as plain text."""
        return (
            Thing({"@id": text}, self.graph, self) if _IDENTIFIER.match(text) and self.graph.described(text) else None
        )

    def _wrapped(self, value: Any) -> Any:
        if type(value) is str:
            return (_ENTITY.sub(_decoded, value) if "&" in value and self.graph.is_escaped else value).strip()
        if type(value) is list:
            return [self._wrapped(each) for each in value]
        if type(value) is not dict:
            return value
        for keyword in ("@value", "@list", "@set"):
            if keyword in value:
                return self._wrapped(value[keyword])
        return Thing(value, self.graph, self)

    def _listed(self) -> dict[str, Any]:
        node, outer = self.completed(), self._outer
        while self._key and outer is not None:
            if outer._key == self._key and _agree(outer.completed(), node):
                return {name: value for name, value in node.items() if type(value) not in (dict, list)}
            outer = outer._outer
        return node

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return as_data(self.written(name))

    def __contains__(self, name: object) -> bool:
        return name in self._node or name in self.completed()

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed())

    def __len__(self) -> int:
        return len(self._listed())

    def get(self, name: str, default: Any = None) -> Any:
        return as_data(self.written(name)) if name in self else default

    def keys(self) -> Any:
        return self._listed().keys()

    def values(self) -> Any:
        return [self[name] for name in self]

    def items(self) -> Any:
        return [(name, self[name]) for name in self]


def as_data(value: Any) -> Any:
    """The value with text in place of each `Property`."""
    return [as_data(each) for each in value] if type(value) is list else _written(value)


def _decoded(entity: re.Match[str]) -> str:
    return html5.get(f"{entity[1]};", entity[0]) if entity[1] else html.unescape(entity[0])


class PageThings:
    """The JSON-LD and the microdata of a page, or of the element `root`.

    `document` needs to hold only the JSON-LD. `whole` gives the whole page, if its microdata is asked for.
    """

    def __init__(
        self, document: Document, url: str, root: LexborNode | None, around: Graph | None, whole: Callable[[], Document]
    ) -> None:
        self._whole, self._url, self._root = whole, url, root
        blocks = []
        self._broken: list[tuple[set[str], ReadError]] = []
        for script in (root or document.root).css(_BLOCKS):
            if text := document.source_text(script):
                try:
                    blocks.append(parse_loose_json(text))
                except ReadError as error:
                    types = re.findall(r"\w+", " ".join(_WRITTEN_TYPES.findall(text)).lower())
                    advice = "Read the value from the markup, or with Regex."
                    self._broken.append((set(types), ReadError(f"a JSON-LD block is broken: {error.fault}", advice)))
        self.json_ld = Graph(blocks, url, around)

    @cached_property
    def microdata(self) -> Graph:
        document = self._whole()
        return Graph(microdata_items(document, self._url, self._root or document.root), self._url, is_escaped=False)

    def fault(self, types: Set[str]) -> ReadError | None:
        """What is wrong with a block that names one of these types, and cannot be read."""
        for written, error in self._broken:
            if not types.isdisjoint(written):
                return ReadError(error.fault, error.advice)
        return None

    def first(self, types: Set[str]) -> Thing | None:
        # If the page's own thing is in a broken block, one from a list of related things must not stand in for it.
        thing = self.json_ld.first(types, nested=self.fault(types) is None)
        return self.microdata.first(types) if thing is None else thing

    def every(self, types: Set[str]) -> list[Thing]:
        return self.json_ld.every(types) or self.microdata.every(types)


def compile_thing_path(path: str) -> Callable[[Thing], list[Any]]:
    """A JSONPath to which one value and an array of them are alike. Its matches may hold a `Property`."""
    chain: list[steps.Step] = []
    previous: steps.Selector | None = None
    for segment in parse_path(path):
        if previous is steps.descendants or segment is steps.descendants:
            chain.append(steps.as_step(segment))
        elif segment is steps.members:
            chain.append(lambda nodes, root: steps.children(flattened(nodes), root))
        elif isinstance(segment, str):
            chain.append(_named(segment))
        else:
            chain.append(_in_arrays(steps.as_step(segment), keeps_elements=segment is steps.children))
        previous = segment

    def find(thing: Thing) -> list[Any]:
        nodes: list[Any] = [thing]
        for step in chain:
            nodes = step(nodes, thing)
        return nodes

    return find


def flattened(values: list[Any]) -> list[Any]:
    found: list[Any] = []
    for value in values:
        found += flattened(value) if type(value) is list else (value,)
    return found


def _in_arrays(step: steps.Step, keeps_elements: bool) -> steps.Step:
    def select(nodes: list[Any], root: Any) -> list[Any]:
        arrays = [node if type(node) is list else [node] for node in nodes]
        return step(arrays if keeps_elements else [as_data(array) for array in arrays], root)

    return select


def _named(name: str) -> steps.Step:
    def select(nodes: list[Any], root: Thing) -> list[Any]:
        found = []
        for node in flattened(nodes):
            thing = node if type(node) is Thing else as_thing(node, root)
            if thing is not None and (value := thing.written(thing.spelling_of(name))) is not None:
                found.append(value)
        return found

    return select


def as_thing(value: Any, outer: Thing) -> Thing | None:
    """The thing that plain text stands for: the one with that `@id`, or else one with that name or URL."""
    text = _written(value)
    if type(text) is not str or not text:
        return None
    if (referred := outer.referred_to(text)) is not None:
        return referred
    is_url = _NO_NAME.match(text) is not None
    node: dict[str, Any] = {} if is_url else {"name": value, "text": value}
    if _ANY_URL.match(text):
        node["url"] = value
    if is_url and type(value) is Property and value.node.tag == "a":
        node["name"] = value.as_text()
    # The text has been decoded once already.
    return Thing(node, Graph(None, is_escaped=False))
