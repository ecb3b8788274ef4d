"""An element's text by jsoup's rules: blocks and `<br>` separate words, and white space collapses outside `<pre>`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import TypeAlias

from selectolax.lexbor import LexborNode

_SOURCE = frozenset({"script", "style"})
_RAW = _SOURCE | {"textarea", "title"}
_PREFORMATTED = frozenset({"pre", "plaintext", "textarea", "title"})
BLOCKS = frozenset(
    """address applet article aside audio blockquote body br canvas caption center col colgroup dd del details dialog
    dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html ins
    li link listing main marquee math menu meta nav noframes noscript ol optgroup option p plaintext pre script
    search section style svg table tbody td template tfoot th thead title tr ul video""".split()  # noqa: SIM905
)
# Those of them that a browser starts a new line for.
LINE_BLOCKS = BLOCKS - set(
    "applet audio br canvas del ins link math meta noscript script style svg template title video".split()  # noqa: SIM905
) | {"legend", "summary"}
_NOT_INLINE = BLOCKS | LINE_BLOCKS | _PREFORMATTED
_UNREAD = _SOURCE | {"template", "-comment"}
# A browser does not draw these, or draws something else in place of what they hold.
NEVER_SHOWN = frozenset("audio datalist desc head iframe noembed noframes noscript rp title video".split())  # noqa: SIM905
_DECLARATION = re.compile(r"(?:^|;)\s*(display|visibility)\s*:\s*([\w-]+)")
# Not str.strip's set: an ideographic space is text.
_PADDING = " \t\n\f\r"
_BLANK_LINES = re.compile(r"[ \t\n\f\r]*\n")
_FEW_ANCESTORS = 32


class Edge(Enum):
    """Where a walk stands in relation to an element."""

    START = auto()
    END = auto()
    # The element is passed over, with all that it holds.
    SKIP = auto()


# A piece of text, or an edge of an element with that element and its tag.
Event: TypeAlias = str | tuple[Edge, LexborNode, str]
_START, _END, _SKIP = Edge


class TextReader:
    """`shown_children` has the children that a browser draws in each shadow host and slot, by the element's id."""

    def __init__(self, root: LexborNode, shown_children: Mapping[int, Sequence[LexborNode]]) -> None:
        self._root, self.shown_children = root, shown_children
        # The elements that were taken out of the tree, by the id of the empty text that stands in the place of each.
        self._removed: dict[int, LexborNode] = {}

    def remove(self, element: LexborNode) -> None:
        """Take an element out of the tree. It still keeps apart the words or the digits on its two sides."""
        element.insert_before("")
        self._removed[(element.prev or element).mem_id] = element
        element.decompose(recursive=False)

    def text(self, node: LexborNode, deep: bool, visible: bool = False) -> str:
        """The text of an element, with that of its child elements if `deep`."""
        if not (self.shown_children and node.mem_id in self.shown_children):
            child = node.first_child
            if child is None:
                return ""
            if child.next is None and (text := child.text_content) is not None:
                # Of all white space, only the plain space is printable.
                if text.isprintable() and "  " not in text and text[:1] != " ":
                    return text.rstrip(" ")
                if node.tag in _RAW:
                    return text.strip(_PADDING)
                return trimmed(text, node) if self.is_preformatted(node) else collapse(text).strip(_PADDING)
        if self.is_preformatted(node):
            return trimmed(_joined(self.walk(node, deep, visible), deep, True), node)
        return _joined(self.walk(node, deep, visible), deep, False)

    def kept_text(self, node: LexborNode, deep: bool, visible: bool) -> str:
        return trimmed("".join(lines(self.walk(node, deep, visible))), node)

    def walk(self, element: LexborNode, deep: bool, visible: bool, inline: bool = False) -> Iterator[Event]:
        """What is inside an element, in reading order. The edges of inline elements are given only with `inline`.

        It is a loop, since pages nest deeper than Python's stack.
        """
        shown = self.shown_children if deep else {}
        siblings = iter(shown.get(element.mem_id) or element.iter(include_text=True))
        parents: list[tuple[Iterator[LexborNode], Event | None]] = []
        while True:
            for node in siblings:
                if (text := node.text_content) is not None:
                    if text:
                        yield text
                    elif (removed := self._removed.get(node.mem_id)) is not None:
                        yield _SKIP, removed, removed.tag or ""
                    continue
                tag = node.tag or "-comment"
                if not deep or tag in _UNREAD or (visible and is_hidden(node)):
                    if tag != "-comment":
                        yield _SKIP, node, tag
                    continue
                if inline or tag in _NOT_INLINE:
                    yield _START, node, tag
                    parents.append((siblings, (_END, node, tag)))
                else:
                    parents.append((siblings, None))
                siblings = iter((shown and shown.get(node.mem_id)) or node.iter(include_text=True))
                break
            else:
                if not parents:
                    return
                siblings, end = parents.pop()
                if end:
                    yield end

    @cached_property
    def _has_pre(self) -> bool:
        return self._root.css_first("pre") is not None

    def is_preformatted(self, node: LexborNode) -> bool:
        if node.tag in _PREFORMATTED:
            return True
        ancestor, steps = node.parent, 0
        while ancestor is not None and ancestor.tag != "pre":
            # A short climb is cheaper than a search of the page, and a long one for each of many rows is not.
            if (steps := steps + 1) == _FEW_ANCESTORS and not self._has_pre:
                return False
            ancestor = ancestor.parent
        return ancestor is not None


def is_hidden(element: LexborNode) -> bool:
    """Whether the element's own markup hides it. Style sheets are not read."""
    if not element.is_element_node:
        return False
    attributes = element.attrs
    style = dict(_DECLARATION.findall(attributes.sget("style").lower()))
    if style.get("visibility") in ("hidden", "collapse") or element.tag in NEVER_SHOWN:
        return True
    if "display" in style:
        return bool(style["display"] == "none")
    return "hidden" in attributes or (element.tag == "dialog" and "open" not in attributes)


def whole_text(element: LexborNode, deep: bool) -> str:
    """The text with its white space as written, a `<br>` being a new line."""
    nodes = element.traverse(include_text=True) if deep else element.iter(include_text=True)
    return "".join(
        "\n" if node.tag == "br" else node.text_content or ""
        for node in nodes
        if (parent := node.parent) is None or parent.tag not in _SOURCE
    )


def collapse(text: str) -> str:
    if text.isascii():
        return " ".join(text.split())
    # Several times as fast as a regex.
    text = text.replace("\u200b", "").replace("\xad", "")
    for space in "\t\n\f\r\xa0":
        text = text.replace(space, " ")
    return " ".join(filter(None, text.split(" ")))


def _joined(events: Iterator[Event], deep: bool, preformatted: bool) -> str:
    finished: list[str] = []
    run: list[str] = []  # The text since white space last changed its meaning.
    depth = int(preformatted)  # How many preformatted elements are open.
    keeps_indent = False
    for event in events:
        if isinstance(event, str):
            run.append(event)
            continue
        edge, _, tag = event
        if edge is _END and tag in _PREFORMATTED and not (depth := depth - 1):
            finished.append("".join(run))
            run = []
        if (tag in BLOCKS if deep else tag == "br") and (not run[-1].endswith(" ") if run else finished):
            run.append(" ")
        if edge is _START and tag in _PREFORMATTED and (depth := depth + 1) == 1:
            before = _collapse_keeping_ends("".join(run))
            if finished or before.strip():
                finished.append(before)
            else:
                keeps_indent = tag == "pre"
            run = []
    text = "".join(run)
    if preformatted:
        return text
    keeps_indent = keeps_indent and bool(finished[0].strip())
    text = "".join(finished) + _collapse_keeping_ends(text) if finished else collapse(text)
    return trimmed(text, None) if keeps_indent else text.strip(_PADDING)


def lines(events: Iterable[Event]) -> Iterator[str]:
    """The text as it is written. A `<br>` ends a line, and a block has lines of its own."""
    is_line_empty, is_break_due = True, False
    for event in events:
        if isinstance(event, str):
            if is_break_due and not _BLANK_LINES.match(event):
                yield "\n"
            yield event
            _, newline, last = event.rpartition("\n")
            is_line_empty = bool(newline or is_break_due or is_line_empty) and not last.strip(_PADDING)
            is_break_due = False
        elif event[2] == "br":
            if event[0] is not _END:
                yield "\n\n" if is_break_due else "\n"
                is_line_empty, is_break_due = True, False
        elif event[2] in ("td", "th"):
            if event[0] is not _END and not (is_line_empty or is_break_due):
                yield "\t"
        elif event[2] in LINE_BLOCKS:
            is_break_due = not is_line_empty


def trimmed(text: str, element: LexborNode | None) -> str:
    """Preformatted text without the white space around it, but for the indent of its first line."""
    if blank := _BLANK_LINES.match(text):
        return text[blank.end() :].rstrip(_PADDING)
    is_indent = element is None or text[:1] not in _PADDING or _starts_line(element)
    return text.rstrip(_PADDING) if is_indent else text.strip(_PADDING)


def _starts_line(node: LexborNode) -> bool:
    while node.tag not in _NOT_INLINE:
        if (before := node.prev) is not None:
            return before.tag in BLOCKS or (before.text_content or before.text()).endswith("\n")
        if (parent := node.parent) is None:
            break
        node = parent
    return True


def _collapse_keeping_ends(text: str) -> str:
    return collapse(f"|{text}|")[1:-1]
