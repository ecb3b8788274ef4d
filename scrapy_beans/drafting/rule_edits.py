"""Changing one field or class option in a rule file, YAML or JSON."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from scrapy_beans.beans import fields_of, options_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.drafting.edited_file import Change, EditedFile
from scrapy_beans.drafting.rule_source import (
    RuleWriter,
    Spelt,
    inline,
    is_mapping,
    keyed_arguments,
    quoted,
    says_the_same,
)
from scrapy_beans.drafting.source import beans_in, class_options, same
from scrapy_beans.errors import DeclarationError
from scrapy_beans.paging import NextLink
from scrapy_beans.rules import read_rules
from scrapy_beans.rules.fields import attribute_for

_MARKS = {"utf-32-le": codecs.BOM_UTF32_LE, "utf-32-be": codecs.BOM_UTF32_BE}
_MARKS |= {"utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE, "utf-8": codecs.BOM_UTF8}
_VARIABLE = re.compile(r"(?<!\$)\$\{[^}]*\}")
_COLON = re.compile(r"\s*:")
_REST_OF_LINE = re.compile(r"(?:[ \t]+#[^\r\n]*)?")


@dataclass
class _Node:
    """A value, and where it stands in the text. The `items` of a mapping are its keys and values in turn."""

    kind: Literal["scalar", "list", "mapping", "alias"]
    start: int
    end: int
    anchor: str | None = None
    text: str = ""
    style: str = ""
    """A scalar's quote, `|` or `>`, or "flow" for a collection in brackets."""
    items: list["_Node"] = field(default_factory=list)
    target: "_Node | None" = None
    """What an alias stands for."""

    @property
    def entries(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.items[::2], self.items[1::2], strict=True)) if self.kind == "mapping" else []

    def get(self, key: str) -> "_Node | None":
        return next((value for name, value in self.entries if name.text == key), None)

    def walk(self) -> Iterator["_Node"]:
        yield self
        for each in self.items:
            yield from each.walk()

    def data(self) -> Any:
        if self.target:
            return self.target.data()
        if self.kind == "mapping":
            return {Spelt(key.text, False): value.data() for key, value in self.entries}
        return [each.data() for each in self.items] if self.kind == "list" else Spelt(self.text, not self.style)


def _tree(text: str, *, is_json: bool) -> _Node:
    """JSON is read as YAML, once what YAML does not allow in it has been masked."""
    masked = re.sub(r"[^\n\r -~]", "x", text.replace("\t", " ")) if is_json else text
    offset = len(text) - len(text.lstrip("\ufeff"))
    open_nodes = [root := _Node("list", 0, 0)]
    anchors: dict[str, _Node] = {}
    for event in YAML(typ="safe", pure=True).parse(masked[offset : len(text.removesuffix("\x1a"))]):
        start, end = event.start_mark.index + offset, event.end_mark.index + offset
        if isinstance(event, events.CollectionEndEvent):
            node = open_nodes.pop()
            # Without brackets, it ends with the comment after its last entry.
            rest = _REST_OF_LINE.match(text, node.items[-1].end) if not node.style else None
            node.end = rest.end() if rest else end
        elif isinstance(event, events.AliasEvent):
            open_nodes[-1].items.append(_Node("alias", start, end, event.anchor, target=anchors[event.anchor]))
        elif isinstance(event, events.NodeEvent):
            parent, node = open_nodes[-1], _Node("scalar", start, end, event.anchor)
            if isinstance(event, events.ScalarEvent):
                node.style, node.end = event.style or "", start + len(text[start:end].rstrip(" \t\r\n"))
                node.text = json.loads(text[start:end]) if is_json and node.style else event.value
                if node.style in ("|", ">"):
                    node.text = node.text.removesuffix("\n")
                elif start == end and parent.items and (colon := _COLON.match(text, parent.items[-1].end)):
                    # The parser places a missing value at whatever comes next.
                    node.start = node.end = colon.end()
            else:
                node.kind = "mapping" if isinstance(event, events.MappingStartEvent) else "list"
                node.style = "flow" if getattr(event, "flow_style", False) else ""
                open_nodes.append(node)
            parent.items.append(node)
            anchors[event.anchor] = node
    return root.items[0]


class _FileWriter(RuleWriter):
    """Writes with the names that a rule file has, and with the user's spelling of the arguments that stay."""

    def __init__(self, registry: Mapping[str, object]) -> None:
        super().__init__({}, registry)
        self.resolve = lambda name: name.removeprefix(attribute_for(""))
        self.spellings: list[tuple[str, Any, _Node]] = []

    def argument(self, name: str, value: Any) -> Any:
        for parameter, old, node in self.spellings:
            if parameter == name and node.get("type") is None and same(old, value):
                return node.data()
        return super().argument(name, value)

    def value(self, value: Any) -> Any:
        for _, old, node in self.spellings:
            if is_mapping(value) and node.get("type") is None and same(old, value):
                return node.data()
        if isinstance(value, type) and beans_in(value) and value not in self.registry.values():
            return value.__name__
        return super().value(value)


class EditedRuleFile(EditedFile):
    def __init__(self, path: Path, variables: Mapping[str, str], registry: Mapping[str, object]) -> None:
        super().__init__(path)
        self._variables, self._registry = variables, registry
        self._is_json = path.suffix.lower() == ".json"

    def _encoding(self) -> str:
        marked = (name for name, mark in _MARKS.items() if self.content.startswith(mark))
        return next(marked, None) or json.detect_encoding(self.content)

    def _comments(self, text: str) -> list[str]:
        scalars = [each for each in _tree(text, is_json=self._is_json).walk() if each.kind == "scalar"]
        edges = [0, *(edge for each in scalars for edge in (each.start, each.end)), len(text)]
        gaps = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return [comment.rstrip() for gap in gaps for comment in re.findall(r"#[^\r\n]*", gap)]

    def _edited(self, change: Change) -> str:
        try:
            is_current = self._has(self.content, change, change.old)
            node = _tree(self.text, is_json=self._is_json)
        except DeclarationError:
            raise self._stale() from None
        except YAMLError:
            raise DeclarationError(f"{self.label} is laid out in a way that cannot be edited.") from None
        if not is_current:
            raise self._stale()
        for key in ["beans", change.owner.__name__, *["fields"] * (not change.is_option)]:
            node = self._own(node, key)
        self._writer = _FileWriter(self._registry)
        if change.name in change.owner.__bean__.own_options or not change.is_option:
            self._note(change.name, self._own(node, change.name), change.old)
        entries: list[tuple[int | None, str]] = [
            (slot, self._entry(node, key, value, change.name, change.old, change.new))
            if key.text == change.name
            else (slot, self.text[key.start : value.end])
            for slot, (key, value) in enumerate(node.entries)
        ]
        if node.get(change.name) is None:
            index = next((slot for slot, (key, _) in enumerate(node.entries) if key.text == "fields"), len(entries))
            entries.insert(index, (None, self._new_entry(node, change.name, change.name, change.new)))
        return self.text[: node.start] + self._mapping(node, entries) + self.text[node.end :]

    def _own(self, mapping: _Node, key: str) -> _Node:
        """The key's value, if no other place in the file uses it."""
        if (node := mapping.get(key)) is None:
            raise DeclarationError(f"{self._place(mapping)} takes `{key}` from an anchor, which others may use too.")
        self._check_not_shared([node])
        return node

    def _check_not_shared(self, nodes: list[_Node]) -> None:
        for node in nodes:
            if node.anchor:
                raise DeclarationError(f"{self._place(node)} shares it with other places, as &{node.anchor}.")

    def _place(self, node: _Node) -> str:
        return f"{self.label}, line {len(self.text[: node.start + 1].splitlines())},"

    def _note(self, name: str, node: _Node, value: Any) -> None:
        self._writer.spellings.append((name, value, node))
        if is_mapping(value):
            for key, (parameter, each) in keyed_arguments(value).items():
                if inner := node.get(key):
                    self._note(parameter, inner, each)
        elif node.kind == "list" and isinstance(value, list | tuple):
            for inner, each in zip(node.items, value, strict=False):
                self._note("", inner, each)

    def _style(self, parent: _Node) -> Literal["block", "flow", "json"]:
        return "json" if self._is_json else "flow" if parent.style else "block"

    def _new_entry(self, parent: _Node, key: str, name: str, value: Any) -> str:
        style = self._style(parent)
        return f"{inline(key, style)}: {inline(self._writer.argument(name, value), style)}"

    def _entry(self, parent: _Node, key: _Node, node: _Node, name: str, old: Any, new: Any, rename: str = "") -> str:
        head = inline(rename, self._style(parent)) if rename else self.text[key.start : key.end]
        between = self.text[key.end : node.start]
        if same(old, new):
            return head + between + self.text[node.start : node.end]
        self._check_not_shared([node])
        if (text := self._changed_inside(node, old, new)) is not None:
            return head + between + text
        self._check_not_shared([each for each in node.walk() if each.kind != "alias"])
        spelt = "".join(each.text for each in node.walk())
        if not rename and (variable := _VARIABLE.search(spelt)) and variable[0] not in self._inline(parent, name, new):
            # The variable may be a secret, whose value must not be written into the file.
            raise DeclarationError(f"{self._place(node)} uses {variable[0]}, which the edit would remove.")
        if node.start == node.end or (node.kind != "scalar" and not node.style and "#" not in between):
            between = ": "
        data = self._writer.argument(name, new)
        if isinstance(data, str) and node.style in ('"', "'") and not self._is_json:
            return head + between + quoted(data.replace("${", "$${"), node.style)
        return head + between + inline(data, self._style(parent))

    def _inline(self, parent: _Node, name: str, value: Any) -> str:
        return inline(self._writer.argument(name, value), self._style(parent))

    def _changed_inside(self, node: _Node, old: Any, new: Any) -> str | None:
        """The node's text with only some of its parts changed, or None if it has to be replaced whole."""
        if node.kind == "mapping" and is_mapping(old) and is_mapping(new) and type(new) is not NextLink:
            return self._call(node, old, new)
        if node.kind != "list" or not isinstance(new, list | tuple) or not len(node.items) == len(old) == len(new):
            return None
        text, position = "", node.start
        for item, before, now in zip(node.items, old, new, strict=True):
            if not same(before, now):
                self._check_not_shared([item])
                if (changed := self._changed_inside(item, before, now)) is None:
                    return None
                text, position = text + self.text[position : item.start] + changed, item.end
        return text + self.text[position : node.end]

    def _call(self, node: _Node, old: Any, new: Any) -> str:
        before, now = keyed_arguments(old), keyed_arguments(new)
        is_same_kind = type(old) is type(new)
        old_kind, new_kind = next(iter(before), ""), next(iter(now), "")
        entries: list[tuple[int | None, str]] = []
        after_kind = 0
        for slot, (key, value) in enumerate(node.entries):
            if key.text == old_kind and not is_same_kind:
                name, each = now.pop(new_kind)
                entries.append((slot, self._entry(node, key, value, name, before[old_kind][1], each, new_kind)))
            elif key.text in now and (is_same_kind or key.text != new_kind):
                name, each = now.pop(key.text)
                was = before[key.text][1] if key.text in before else object()
                entries.append((slot, self._entry(node, key, value, name, was, each)))
            elif key.text not in before and (is_same_kind or key.text in ("type", "<<", *FieldOptions.__annotations__)):
                entries.append((slot, self.text[key.start : value.end]))
            else:
                self._check_not_shared([each for each in value.walk() if each.kind != "alias"])
            after_kind = len(entries) if key.text == old_kind else after_kind
        # An argument that stays, and is not in the text, comes from `<<`.
        entries[after_kind:after_kind] = [
            (None, self._new_entry(node, key, name, each))
            for key, (name, each) in now.items()
            if key not in before or not same(before[key][1], each)
        ]
        return self._mapping(node, entries)

    def _mapping(self, node: _Node, entries: list[tuple[int | None, str]]) -> str:
        spans = [(key.start, value.end) for key, value in node.entries]
        if node.style:
            return "{" + self._relisted((node.start + 1, node.end - 1), spans, entries) + "}"
        return self._relisted((node.start, node.end), spans, entries, commas=False)

    def _check(self, content: bytes, change: Change) -> None:
        try:
            is_right = self._has(content, change, change.new)
        except DeclarationError as error:
            raise DeclarationError(f"the file would not load after the edit: {error}") from None
        if not is_right:
            raise DeclarationError(f"after the edit, {self.label} would not say what was meant.")

    def _has(self, content: bytes, change: Change, value: Any) -> bool:
        """Whether the content gives the field or option this value."""
        rules = read_rules(content, self.label, variables=self._variables, registry=self._registry)
        owner = next((getattr(bean, attribute_for(change.owner.__name__), None) for bean in rules.beans), None)
        if owner is None:
            return False
        if change.is_option:
            found = class_options(owner).get(change.name, getattr(options_of(owner), change.name))
        else:
            found = fields_of(owner).get(change.name)
        writer = _FileWriter(self._registry)
        return says_the_same(writer.argument(change.name, found), writer.argument(change.name, value))
