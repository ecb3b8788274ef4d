"""From a rule file's bytes, YAML or JSON, to its tree of nodes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from scrapy_beans.rules import indentation
from scrapy_beans.rules.nodes import (
    MAX_DEPTH,
    TOO_DEEP,
    Fault,
    MappingNode,
    Node,
    ScalarNode,
    SequenceNode,
    at,
    place_of,
    table,
)

_TOKEN = re.compile(r'"(?:[^"\\]|\\.|(?!))*+"|[\[\]{}\n]|[^\s\[\]{}:,"]+')
Token = tuple[int, str]


def json_tree(text: str) -> Node:
    try:
        json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        advice = "JSON takes double quotes, `\\\\` for a backslash, no comments, and no comma after a last entry."
        raise Fault(error.lineno, f"this is not JSON ({error.msg}, column {error.colno}). {advice}") from None
    except RecursionError:
        raise Fault(1, TOO_DEEP) from None
    tokens = _tokens(text)
    return _node(next(tokens), tokens, [], 0)


def _tokens(text: str) -> Iterator[Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            yield line, match[0]


def _node(token: Token, rest: Iterator[Token], keys: list[str], depth: int) -> Node:
    line, text = token
    if depth > MAX_DEPTH:
        raise Fault(line, TOO_DEEP)
    if text == "[":
        return SequenceNode(line, [_node(each, rest, keys, depth + 1) for each in _until("]", rest)])
    if text == "{":
        table = MappingNode(line)
        for key_line, quoted in _until("}", rest):
            key = json.loads(quoted)
            value = _node(next(rest), rest, [*keys, key], depth + 1)
            with at(key_line, place_of([*keys, key])):
                table.add(key, key_line, value)
        return table
    if text.startswith('"'):
        return ScalarNode(line, json.loads(text))
    if text in ("NaN", "Infinity", "-Infinity"):
        raise Fault(line, f"JSON has no {text}. Write a number.", place_of(keys))
    return ScalarNode(line, text, bare=True, in_json=True)


def _until(end: str, tokens: Iterator[Token]) -> Iterator[Token]:
    while (token := next(tokens))[1] != end:
        yield token


MAX_NODES = 100_000
_QUOTE = "If it is part of a value, put the value in quotes."
_GLUED_COMMENT = re.compile(r"[ \t]*#[^\s#]")
# `#key: value` and `#- item` are lines that were commented out.
_COMMENT_BELOW = re.compile(r"(?:[ \t]*(?:#(?:[ \t#][^\r\n]*)?)?\r?\n)+( *)#(?!-\s|\S*:\s)[^\s#]")
_ENTRY_BELOW = re.compile(r"\n *- ")
_COLON = re.compile(r"\s*:")
_KEEPS_NEWLINE = re.compile(r"(&\S+\s+)?[|>]\d?\+")
_NO_COLON = (
    "YAML reads a part of this as a key with no value. "
    "Put a value that begins with { or has a comma in quotes, and a colon and a space after each key."
)
# What a line that does not parse may hold, and what to do about it.
_ADVICE = [
    (r"^ *\t", "The indentation has a tab, and YAML takes no tabs. Use spaces."),
    (r":\t|-\t", "YAML takes no tabs here. Use spaces."),
    (r"(^ *|:)[\xa0\u3000]", "The line has a no-break or wide space. Use plain spaces."),
    (r"^```", "Remove the Markdown code fence."),
    (r'"[^"]*\\[^"\\nt]', "Between double quotes a backslash is an escape. Use single quotes."),
    (r"[\[{].*\s#\S", f"After a space, # begins a comment. {_QUOTE}"),
    (r":\s+[*&!%@`>|]", "A value that begins with one of * & ! % @ ` > | needs quotes."),
    (r":\s+(\{[^}]*|\[[^\]]*)$", "Close the bracket. A value needs quotes if the bracket is a part of it."),
    (r":\s+[\[{]", "A value needs quotes if it begins with [ or {, or is inside them and has one of , [ ] { }."),
]


def yaml_tree(text: str) -> Node:
    composer = _Composer(text)
    try:
        return composer.document()
    except MarkedYAMLError as error:
        raise _syntax_fault(error, text, place_of(composer.keys)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Fault(line, f"YAML does not allow the character U+{error.character:04X}. Remove it.") from None
    except (AssertionError, ValueError, OverflowError) as error:
        # The library's answer to `%YAML 1.9`, and to an escape that is no character.
        raise Fault(composer.line, f"this is not YAML ({error}).", place_of(composer.keys)) from None


def _syntax_fault(error: Any, text: str, place: str) -> Fault:
    lines = text.rstrip("\n").split("\n")
    if message := indentation.misaligned(error, lines):
        return Fault(error.problem_mark.line + 1, message)
    marks = [error.problem_mark, error.context_mark]
    # A bracket or quote that is never closed is only noticed further down.
    if re.search("flow (mapping|sequence)|quoted scalar|simple key", error.context or ""):
        marks.sort(key=lambda mark: mark is error.problem_mark and "escape" not in error.problem)
    line = min(next((mark.line + 1 for mark in marks if mark), 1), len(lines))
    # After `key:` and a no-break space, the parser only stumbles on the next line.
    if line > 1 and re.match(r"\s*\w+:[\xa0\u3000]", lines[line - 2]):
        line -= 1
    usual = "Check the indentation, and put a value that holds `: ` in quotes."
    advice = next((advice for pattern, advice in _ADVICE if re.search(pattern, lines[line - 1][:500])), usual)
    return Fault(line, f"this is not YAML ({error.problem}). {advice}", place)


class _Composer:
    def __init__(self, text: str) -> None:
        self.keys: list[str] = []
        self.line = 1
        self._text = text
        self._events = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._unused: dict[str, Fault] = {}
        self._size = 0

    def document(self) -> Node:
        next(self._events)
        if isinstance(next(self._events), events.StreamEndEvent):
            raise Fault(1, "the file has only comments. Begin it with `beans:`.")
        root = self._node(next(self._events), 0)
        for event in self._events:
            if isinstance(event, events.NodeEvent) and getattr(event, "value", True):
                raise Fault(event.start_mark.line + 1, "a second document begins here. Remove the `---` above.")
        # `re: &amp; (.*)` would otherwise lose its first word.
        for fault in self._unused.values():
            raise fault
        return root

    def _fault(self, message: str) -> Fault:
        return Fault(self.line, message, place_of(self.keys))

    def _node(self, event: Any, depth: int, margin: int = 0) -> Node:
        """A line that is indented beyond `margin` would go on with the value."""
        self.line = line = event.start_mark.line + 1
        before = self._size
        if depth > MAX_DEPTH:
            raise self._fault(TOO_DEEP)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor)
        if event.ctag is not None:
            raise self._fault(f"! begins a YAML tag, and a rule file takes none. {_QUOTE}")
        self._grow(1 + len(getattr(event, "value", "")) // 100)
        node: Node
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, margin)
        elif isinstance(event, events.SequenceStartEvent):
            node = SequenceNode(line)
            while not isinstance(inner := next(self._events), events.SequenceEndEvent):
                column = (inner if event.flow_style else event).start_mark.column
                node.items.append(self._node(inner, depth + 1, column))
        else:
            node = self._table(line, depth, is_flow=event.flow_style)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before
            message = f"& begins a YAML anchor, and no alias uses this one. {_QUOTE}"
            self._unused[event.anchor] = Fault(line, message, place_of(self.keys))
        return node

    def _scalar(self, event: Any, margin: int) -> ScalarNode:
        text = event.value
        if event.style in ("|", ">") and not _KEEPS_NEWLINE.match(self._text, event.start_mark.index):
            text = text.removesuffix("\n")
        if not event.style and (entry := _ENTRY_BELOW.search(self._text, event.start_mark.index, event.end_mark.index)):
            self.line += self._text.count("\n", event.start_mark.index, entry.end())
            raise self._fault(f"the indentation makes this line a part of the value above. {indentation.ADVICE}")
        cut = not event.style and self._is_cut(event.end_mark.index, margin)
        return ScalarNode(self.line, text, bare=not event.style, cut=cut)

    def _is_cut(self, index: int, margin: int) -> bool:
        below = _COMMENT_BELOW.match(self._text, index)
        return bool(_GLUED_COMMENT.match(self._text, index) or (below and len(below[1]) > margin))

    def _alias(self, name: str) -> Node:
        if name not in self._anchors:
            raise self._fault(f"* begins a YAML alias, and no anchor above has this name. {_QUOTE}")
        node, size = self._anchors[name]
        self._unused.pop(name, None)
        self._grow(size)
        return node

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_NODES:
            raise self._fault(
                f"with its aliases written out, the file has over {MAX_NODES:,} values. "
                "Use fewer aliases, or put starts in a start_file."
            )

    def _table(self, line: int, depth: int, *, is_flow: bool) -> MappingNode:
        found = MappingNode(line)
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            key = self._node(event, depth + 1)
            if not isinstance(key, ScalarNode):
                raise self._fault(f"YAML reads [...] or {{...}} here as a key. {_QUOTE}")
            self.keys.append(key.text)
            margin = event.start_mark.column
            value = self._node(next(self._events), depth + 1, margin)
            if isinstance(value, ScalarNode) and value.bare and not value.text:
                colon = _COLON.match(self._text, event.end_mark.index)
                if is_flow and not colon:
                    # The key is left out, since it may be the end of a password.
                    raise Fault(key.line, _NO_COLON, place_of(self.keys[:-1]))
                # The parser places a missing value at whatever comes next.
                value = ScalarNode(key.line, "", bare=True, cut=bool(colon and self._is_cut(colon.end(), margin)))
            with at(key.line, place_of(self.keys)):
                found.add(key.text, key.line, value)
            self.keys.pop()
        return _merged(found) if "<<" in found.entries else found


def _merged(own: MappingNode) -> MappingNode:
    """`<<: *base` brings in the keys that the mapping does not have itself."""
    merged = MappingNode(own.line)
    for key, value in own.entries.items():
        if key != "<<":
            merged.add(key, own.lines[key], value)
            continue
        for base in (table(each) for each in (value.items if isinstance(value, SequenceNode) else [value])):
            for name, inherited in base.entries.items():
                if name not in own.entries and name not in merged.entries:
                    merged.add(name, base.lines[name], inherited)
    return merged


MAX_BYTES = 2 * 1024 * 1024


class NotText(Fault):
    """A file cannot be decoded. The message quotes nothing from it, since it may hold passwords."""

    def __init__(self, error: UnicodeDecodeError) -> None:
        self.encoding = error.encoding.upper()
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        super().__init__(line, f"this is not {self.encoding} text. Save the file as UTF-8.")


def tree_of(source: bytes, filename: str) -> Node:
    if len(source) > MAX_BYTES:
        raise Fault(1, f"the file is over {MAX_BYTES >> 20} MiB. Put a long list of starts in a start_file.")
    text = text_of(source).lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise Fault(1, "the file is empty. Begin it with `beans:`.")
    return json_tree(text) if filename.lower().endswith(".json") else yaml_tree(text)


def text_of(source: bytes) -> str:
    """The text of a user's file in UTF-8, UTF-16 or UTF-32."""
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        raise NotText(error) from None
