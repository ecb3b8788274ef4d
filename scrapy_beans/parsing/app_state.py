"""The data that Next.js and Nuxt put in a page, with its references resolved.

The result shares objects as the site's own did, and may hold circles. `Unfolder` makes plain JSON of a part of it.
"""

import base64
import re
from typing import Any

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html import Document
from scrapy_beans.parsing.json import parse_json
from scrapy_beans.parsing.json.parsing import MAX_DEPTH

NUXT_VARIABLE = "__NUXT__"
# How many values sharing may add to what one field reads.
MAX_REPEATED_VALUES = 1_000_000

_ADVICE = "Pick out the value with Regex, or use browser=True."
_NUXT_SCRIPT = re.compile(r"\s*+(?:window\.|var\s++)?__NUXT__\s*+=")
_PUSH = re.compile(r'__next_f(?:\s*+=\s*+self\.__next_f\s*+\|\|\s*+\[\]\s*+\))?\.push\(\s*+\[\s*+([13])\s*+,\s*+(?=")')
_STRING = re.compile(r'"(?:[^"\\]++|\\.|(?!))*+"', re.S)
# A row of text or bytes gives its length. Any other runs to the end of its line, and is data if it has no tag.
_ROW = re.compile(rb"([0-9a-f]*+):(?:([TAOoUSsLlGgMmVb])([0-9a-f]++),|([A-Z#rx]?+)([^\n]*+)\n?)")
_REFERENCE = re.compile(r"\$([L@QW]?)([0-9a-f]++)((?::.*)?)", re.S)
_ELEMENT_PARTS = {"type": 1, "key": 2, "props": 3}


def app_state(document: Document) -> Any:
    """The state of a Next.js or Nuxt 3 page, or None. For Nuxt 2, see `nuxt_script`."""
    if (script := document.root.css_first("script#__NEXT_DATA__")) is not None:
        return parse_json(script.text())
    if (script := document.root.css_first("script#__NUXT_DATA__, script[data-nuxt-data]")) is not None:
        return parse_devalue(parse_json(script.text()))
    stream = b"".join(piece for script in document.scripts if "__next_f" in script for piece in _pushed(script))
    return parse_flight(stream) if stream else None


def payload_state(data: Any) -> Any:
    """The state in a JSON reply. Nuxt's `_payload.json` has references, and any other is plain data already."""
    match data:
        case [{"data": int(), **others}, _, *_] if all(type(each) is int for each in others.values()):
            return parse_devalue(data)
    return data


def nuxt_script(document: Document) -> str | None:
    """The script that sets `NUXT_VARIABLE`. It takes a JavaScript engine to read, but none of the other scripts."""
    return next(filter(_NUXT_SCRIPT.match, document.scripts), None)


def _pushed(script: str) -> list[bytes]:
    pieces, position = [], 0
    while push := _PUSH.search(script, position):
        try:
            if (string := _STRING.match(script, push.end())) is None:
                raise ValueError("a string is not closed")
            text = parse_json(string[0])
            pieces.append(text.encode() if push[1] == "1" else base64.b64decode(text))
        except ValueError as error:
            raise ReadError(f"the page's Next.js data is cut short or damaged ({error})", _ADVICE) from None
        position = string.end()
    return pieces


def parse_flight(stream: bytes) -> dict[str, Any]:
    """The rows of data and text in a React Server Components stream, by their ids. The root row is first."""
    rows: dict[str, Any] = {}
    texts: dict[str, str] = {}
    position = 0
    while position < len(stream):
        row = _ROW.match(stream, position)
        end = row.end() + int(row[3] or b"0", 16) if row else None
        if row is None or end is None or end > len(stream):
            seen = stream[position : position + 40].decode(errors="replace")
            raise ReadError(f"the page's Next.js data is cut short or damaged at {seen!r}", _ADVICE)
        if row[2] == b"T":
            texts[row[1].decode()] = stream[row.end() : end].decode(errors="replace")
        elif row[1] and row[5] and not row[4]:
            try:
                rows[row[1].decode()] = parse_json(row[5].decode(errors="replace"))
            except ReadError as error:
                raise ReadError(f"a row of the page's Next.js data is damaged: {error.fault}", _ADVICE) from None
        position = end
    try:
        _FlightLinker(rows, texts).link()
    except RecursionError:
        raise ReadError("the page's Next.js data has too long a chain of references", _ADVICE) from None
    return dict(sorted((rows | texts).items(), key=lambda row: (len(row[0]), row[0])))


class _FlightLinker:
    """Puts its value in place of each string that starts with `$`."""

    def __init__(self, rows: dict[str, Any], texts: dict[str, str]) -> None:
        self.rows, self.texts = rows, texts
        self.containers: list[Any] = [rows]
        self.values: dict[str, Any] = {}

    def link(self) -> None:
        # Nothing changes until all is resolved, or text that starts with `$` would be read a second time.
        changes = []
        seen = set()
        for container in self.containers:
            for key, value in container.items() if type(container) is dict else enumerate(container):
                if type(value) is str:
                    if value.startswith("$"):
                        changes.append((container, key, self.resolved(value)))
                elif type(value) in (dict, list) and id(value) not in seen:
                    seen.add(id(value))
                    self.containers.append(value)
        for container, key, value in changes:
            container[key] = value

    def resolved(self, value: Any) -> Any:
        if type(value) is not str or not value.startswith("$") or value == "$":
            return value
        if value not in self.values:
            self.values[value] = None
            self.values[value] = self._decoded(value)
        return self.values[value]

    def _decoded(self, text: str) -> Any:
        if text[1] == "$":
            return text[1:]
        if text[1] in "DS":
            return text[2:]
        if re.fullmatch(r"\$(?:n-?[0-9]{1,4000}|-0)", text):
            return int(text.lstrip("$n"))
        if (reference := _REFERENCE.fullmatch(text)) is None:
            return None
        kind, row, path = reference.groups()
        value = self.texts[row] if row in self.texts else self.resolved(self.rows.get(row))
        for key in path.split(":")[1:]:
            value = self.resolved(_member(value, key))
        if kind == "Q" and type(value) is list:
            pairs = [pair for pair in map(self.resolved, value) if type(pair) is list and len(pair) == 2]
            value = _map([(self.resolved(key), item) for key, item in pairs]) or value
            if type(value) is dict:
                self.containers.append(value)
        return value


def _member(value: Any, key: str) -> Any:
    if type(value) is dict:
        return value.get(key)
    index = int(key) if key.isdecimal() and len(key) < 10 else _ELEMENT_PARTS.get(key)
    return value[index] if type(value) is list and index is not None and index < len(value) else None


def _map(pairs: list[tuple[Any, Any]]) -> dict[str, Any] | None:
    """A JavaScript `Map` as an object, or None if one of its keys is an object."""
    return None if any(type(key) in (dict, list) for key, _ in pairs) else {str(key): item for key, item in pairs}


def parse_devalue(table: Any) -> Any:
    """The value in the JSON that devalue writes: a table of values, which refer to each other by position."""
    try:
        return _DevalueLinker(table).link()
    except (LookupError, TypeError, ValueError, RecursionError):
        raise ReadError("the Nuxt data is not in the format that Nuxt 3 writes", _ADVICE) from None


class _DevalueLinker:
    def __init__(self, table: list[Any]) -> None:
        self.table = table
        # The negative positions are undefined, a hole, NaN, the infinities, and -0.
        self.values: dict[int, Any] = {**dict.fromkeys(range(-5, 0)), -6: 0}
        # Containers that still hold positions. They are filled in a loop, as chains can be long.
        self.unfilled: list[Any] = []

    def link(self) -> Any:
        root = self.value(0)
        for container in self.unfilled:
            for key in container if type(container) is dict else range(len(container)):
                container[key] = self.value(container[key])
        return root

    def value(self, position: int) -> Any:
        if position not in self.values:
            if position < 0:
                raise IndexError(position)
            self.values[position] = self._decoded(self.table[position])
        return self.values[position]

    def _later(self, container: Any) -> Any:
        self.unfilled.append(container)
        return container

    def _decoded(self, entry: Any) -> Any:
        match entry:
            case ["Set", *positions]:
                return self._later(positions)
            case ["null", *pairs]:
                return self._later(dict(zip(pairs[::2], pairs[1::2], strict=True)))
            case ["Map", *pairs]:
                keys, items = pairs[::2], pairs[1::2]
                members = _map(list(zip(map(self.value, keys), items, strict=True)))
                if members is None:
                    return [self._later(list(pair)) for pair in zip(keys, items, strict=True)]
                return self._later(members)
            case ["BigInt", digits]:
                return int(digits)
            case ["EmptyRef" | "EmptyShallowRef", position]:
                text = self.value(position)
                return None if text in ("_", "") else 0 if text == "0n" else parse_json(text)
            case [str(kind), *_] if kind.endswith(("Array", "ArrayBuffer", "DataView")):
                return None
            # A date, a URL or a pattern is text. Vue's wrappers and an app's own types hold one value.
            case [str(), content, *_]:
                return self.value(content) if type(content) is int else content
            # An array with many holes, which are left out.
            case [-7, _, *pairs]:
                return self._later(pairs[1::2])
            case list() | dict():
                return self._later(entry.copy())
        return entry


class Unfolder:
    """Copies parts of a state as plain JSON, with None where an object would contain itself."""

    def __init__(self) -> None:
        self._copied: set[int] = set()
        self._open: set[int] = set()
        self._repeated = 0

    def __call__(self, value: Any) -> Any:
        if type(value) not in (dict, list):
            return value
        if (key := id(value)) in self._open:
            return None
        if key in self._copied:
            self._repeated += len(value)
        if self._repeated > MAX_REPEATED_VALUES or len(self._open) >= MAX_DEPTH:
            raise ReadError(
                f"the value repeats over {MAX_REPEATED_VALUES:,} shared values, or is over {MAX_DEPTH} levels deep",
                "Extend the path to the part that you need.",
            )
        self._copied.add(key)
        self._open.add(key)
        copy = {name: self(item) for name, item in value.items()} if type(value) is dict else list(map(self, value))
        self._open.remove(key)
        return copy
