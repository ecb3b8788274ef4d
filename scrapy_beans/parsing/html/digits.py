"""An element's text for a field that reads a number or a date: digits are joined only where the page shows one number.

Plain text cannot tell `$19<sup>99</sup>` from `$1999`, nor `12<br>345` from `12 345`. So each place where markup
stands between two digits is judged here. Where the digits may be two numbers, a new line is put between them, and
conversion then refuses the value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborNode

from scrapy_beans.parsing.html.text import BLOCKS, Edge, Event, collapse, is_hidden

# Each of these holds a number of its own, or is drawn between its neighbours.
_APART = BLOCKS | {"a", "button", "img", "input", "label", "rt", "s", "select", "strike", "textarea", "time"}
_RAISED = {"sup", "sub"}
_EMPHASIS = {"b", "strong", "em", "i", "u", "font", "nobr", "bdi", "big"}
_HIGHLIGHT = re.compile(
    r"(?i)(?<!\S)(?:(?:search|query|result|text|term|is|ais)[\w-]*?)?"
    r"(?:high[_-]?light(?:ed)?|match(?:ed)?|hl|hit|hilite|marked|keyword|searchterm|search-term)(?:[_-]?(?:text|\d))?(?!\S)"
)
_COUNTER = re.compile(r"(?i)digit|count|flip|odometer|\d")
_SPACER = re.compile(r"(?i)space|sep|thin|group|thousand")
# An inline style that does what `<s>`, `<sup>` or a block does.
_STYLED_APART = re.compile(
    r"(?i)line-through|vertical-align\s*:\s*(?:super|sub)|display\s*:\s*(?:block|flex|grid)|float\s*:\s*(?:left|right)"
)
# The first digits of a text, with the separators among them. On the reversed text it finds the last.
_FIRST_DIGITS = re.compile(r"(\D*+)(\d+(?:[.,]\d+)*)")
_SEPARATOR = re.compile(r"[.,'’٫٬．，]")
_FIXED_SPACES = ("\xa0", "\u202f", "\u2009", "\u2007")
_INVISIBLE = re.compile("[\xad\u061c\u200b\u200e\u200f\u202a-\u202c\u2060\u2066-\u2069\ufeff]")
# Conversion takes a space before three digits for a thousands separator.
_THOUSANDS = re.compile(r"\d{3}(?!\d)")
_WHOLE = re.compile(r"\d+|\d{1,3}(?:[.,]\d{3})+")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Stands for the new line while white space is collapsed. The parser leaves no NUL in text.
_BREAK = "\0"


@dataclass(frozen=True, slots=True)
class NumberStyle:
    """What the caller will convert the text to, which decides some doubtful cases."""

    # A whole number has no cents, so a pair of digits in other type is more likely a part of it.
    is_whole: bool
    # The parts of a date or a duration are meant to be apart, so only digits that touch are judged.
    is_date: bool
    # Whether `km<sup>2</sup>` becomes `km²`. A field's own pattern is written for the plain text.
    raises_powers: bool
    # Finds a currency's sign or code. In a price, two raised digits are cents.
    currency: re.Pattern[str]


@dataclass(slots=True)
class _Boundary:
    """Two runs of digits, the text between them, and the elements that hold only the one or only the other."""

    left: str
    gap: str
    right: str
    closed: list[LexborNode]
    opened: list[LexborNode]
    is_interrupted: bool


def separated(events: Iterator[Event], plain: str, style: NumberStyle) -> str:
    """The text of `events`, with a new line between separate numbers. If it has none, this returns `plain`."""
    pieces: list[str] = []
    is_changed = False
    is_money = style.currency.search(plain) is not None
    for part in _parts(events):
        if isinstance(part, _Boundary):
            written = _written(part, is_money, style)
            is_changed |= written != part.gap + part.right
            pieces.append(written)
        else:
            pieces.append(part)
    return collapse("".join(pieces)).replace(_BREAK, "\n") if is_changed else plain


def _parts(events: Iterator[Event]) -> Iterator[str | _Boundary]:
    """The text in order. A boundary stands for its gap and its right digits."""
    left, gap = "", list[str]()
    closed: list[LexborNode] = []
    opened: list[LexborNode] = []
    is_interrupted = False
    for event in events:
        if not isinstance(event, str):
            edge, node, tag = event
            if edge is Edge.START:
                opened.append(node)
            elif edge is Edge.END and opened:
                is_interrupted |= _is_icon(opened.pop())
            elif edge is Edge.END:
                closed.append(node)
            is_interrupted |= tag in _APART or (edge is Edge.SKIP and node.first_child is not None)
            if tag in BLOCKS:
                gap.append(" ")
        elif (head := _FIRST_DIGITS.match(event)) and (tail := _FIRST_DIGITS.match(event[::-1])):
            between, end = "".join(gap) + head[1], len(event) - len(tail[1])
            yield _Boundary(left, between, head[2], closed, opened, is_interrupted) if left else between + head[2]
            yield event[head.end() : end]
            left, gap, closed, opened, is_interrupted = tail[2][::-1], [event[end:]], [], [], False
        else:
            gap.append(event)
    yield "".join(gap)


def _written(boundary: _Boundary, is_money: bool, style: NumberStyle) -> str:
    """The text to write in place of the boundary's gap and right digits."""
    gap = _INVISIBLE.sub("", boundary.gap)
    mark = gap.strip()
    is_raised = any(node.tag in _RAISED for node in boundary.opened)
    if style.is_date and gap:
        return boundary.gap + boundary.right
    if is_money and _are_cents(boundary, mark, style):
        return f"{',' if '.' in boundary.left else '.'}{boundary.right}{mark and ' '}{mark}"
    if is_raised and style.raises_powers and len(boundary.right) == 1 and gap[-1:].isalpha():
        return boundary.gap + boundary.right.translate(_SUPERSCRIPTS)
    if not gap:
        is_one = not is_raised and _is_one_run(boundary, is_money, style)
    elif not mark and _THOUSANDS.match(boundary.right):
        is_one = not is_raised and _is_group(boundary, gap)
    elif _SEPARATOR.fullmatch(gap):
        # A footnote mark follows a full stop too.
        is_one = not is_raised or len(boundary.right) == 2 or (boundary.opened[-1].text() or "").startswith(gap)
    else:
        return boundary.gap + boundary.right
    if is_one and not _stand_apart(boundary):
        return boundary.gap + boundary.right
    return mark + _BREAK + boundary.right


def _stand_apart(boundary: _Boundary) -> bool:
    if boundary.is_interrupted or any(node.tag in _RAISED for node in boundary.closed):
        return True
    return any(
        is_hidden(node) or (node.tag not in _RAISED and _STYLED_APART.search(node.attrs.sget("style")))
        for node in boundary.closed + boundary.opened
    )


def _is_icon(node: LexborNode) -> bool:
    """An empty element with a class is drawn by a style sheet."""
    classes = node.attrs.sget("class")
    return node.first_child is None and bool(classes) and not _SPACER.search(classes)


def _are_cents(boundary: _Boundary, mark: str, style: NumberStyle) -> bool:
    """As in `$19<sup>99</sup>` and `19€<small>99</small>`."""
    return (
        len(boundary.right) == 2
        and _WHOLE.fullmatch(boundary.left) is not None
        and (not mark or style.currency.fullmatch(mark) is not None)
        and any(node.tag in _RAISED or (node.tag == "small" and not boundary.gap) for node in boundary.opened)
        and not _stand_apart(boundary)
    )


def _is_one_run(boundary: _Boundary, is_money: bool, style: NumberStyle) -> bool:
    """Whether digits that touch are one number."""
    closed, opened = _without_highlights(boundary)
    if not closed and not opened:
        # A shop may call the larger type of a price's whole part a highlight.
        return not (
            is_money
            and len(boundary.right) == 2
            and any(node.tag != "mark" for node in boundary.closed + boundary.opened)
        )
    if closed and opened:
        # A counter gives each digit an element like its neighbour's.
        is_score = any("score" in node.attrs.sget("class").lower() for node in closed)
        return len(boundary.left) == len(boundary.right) == 1 and not is_score and _are_alike(closed, opened)
    sided = closed or opened
    if not boundary.left.isdigit() or any("class" in node.attrs for node in sided):
        return False
    if closed and len(boundary.left) == len(boundary.right) == 3:
        return False  # As likely an old price and a new one.
    if all(node.tag in _EMPHASIS for node in sided):
        return len(boundary.right) != 2 or (style.is_whole and not is_money)
    return len(boundary.left) <= 3 and len(boundary.right) == 3 and all(node.tag == "span" for node in sided)


def _is_group(boundary: _Boundary, gap: str) -> bool:
    """Whether white space between digits may separate the thousands of one number."""
    closed, opened = _without_highlights(boundary)
    if not closed and not opened:
        return True
    if closed and opened:
        return gap in _FIXED_SPACES and _are_alike(closed, opened, exactly=True)
    return gap in _FIXED_SPACES and not any("class" in node.attrs for node in closed or opened)


def _without_highlights(boundary: _Boundary) -> tuple[list[LexborNode], list[LexborNode]]:
    """The elements of each side. A highlight on both sides is kept, since one search hit would be one element."""
    closed, opened = ([node for node in side if not _is_highlight(node)] for side in (boundary.closed, boundary.opened))
    if len(closed) < len(boundary.closed) and len(opened) < len(boundary.opened):
        return boundary.closed, boundary.opened
    return closed, opened


def _is_highlight(node: LexborNode) -> bool:
    """A search marks the letters that it found, wherever they are in a word or number."""
    return node.tag == "mark" or _HIGHLIGHT.search(node.attrs.sget("class")) is not None


def _are_alike(these: list[LexborNode], those: list[LexborNode], *, exactly: bool = False) -> bool:
    """Whether the outermost elements of two sides have the same tag and classes, or share a counter's class."""
    one, other = these[-1], those[0]
    mine, theirs = (set(node.attrs.sget("class").split()) for node in (one, other))
    is_counter = not exactly and not mine.isdisjoint(theirs) and _COUNTER.search(" ".join(mine | theirs)) is not None
    return one.tag == other.tag and (mine == theirs or is_counter)
