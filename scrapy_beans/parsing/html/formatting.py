"""Refusing a page whose unclosed formatting tags would multiply in the HTML parser.

When a block ends, the `<font>`, `<b>` and the like that are still open in it are copied into every later block,
attributes and all. So a small page can ask for millions of elements.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.limits import sample_tags, spelled

# The copies may take this much memory, and as much again as an ordinary tree of the page's size.
_ALLOWED_BYTES, _ALLOWED_PER_BYTE = 32 << 20, 10
_ELEMENT_BYTES, _ATTRIBUTE_BYTES = 200, 150
# Of tags that are exactly alike, the parser copies only so many.
_MOST_ALIKE = 3
# An end tag moves its element through only so many of the blocks that were opened in it, and leaves a copy in each.
_MOST_MOVES = 8


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
# Formatting does not reach into these, nor out of them.
_CELLS = _names("applet caption marquee object td template th")
_TABLE_PARTS = _names("caption col colgroup tbody td tfoot th thead tr")
_HEADINGS = _names("h1 h2 h3 h4 h5 h6")
_BLOCKS = _HEADINGS | _names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure footer form "
    "header hgroup hr li listing main menu nav ol p pre search section summary table ul xmp"
)
_SPECIAL = _BLOCKS | _CELLS | _TABLE_PARTS | {"button", "select"}
_NO_CONTENT = _names("area base body br col embed head hr html img input link meta param source track wbr")

_ATTRIBUTES = r"""(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+)|(?!))*+"""
_ATTRIBUTE = re.compile(r"""[^\s/=]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?""", re.A)
_HARMLESS = "(?:span|img|br|svg|path|use|div|p|h[1-6]|[abi]|em|strong)"
# A formatting tag, unless its end tag plainly follows.
_MAYBE_UNCLOSED = re.compile(
    rf"<(?=[abcefinstu])(a|i|b|{'|'.join(sorted(_FORMATTING - set('aib')))})(?=[\s/>])({_ATTRIBUTES})"
    rf"(?!>[^<]*+(?:<(?!/?\1\b)/?{_HARMLESS}(?=[\s/>]){_ATTRIBUTES}>[^<]*+|(?!)){{0,8}}+</\1>)",
    re.I | re.A,
)
# A link ends the one before it, so a short one does not matter.
_SAMPLED = re.compile(rf"(?!<a\s[^>]{{0,250}}+>){_MAYBE_UNCLOSED.pattern}".encode(), re.I)
_TOKEN = re.compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))|<(script|style|textarea|title|iframe|noembed|noframes)(?=[\s/>]).*?(?:</\1|\Z)"
    rf"|<(/?)([a-z][^\s/>]*+)({_ATTRIBUTES})>?",
    re.I | re.S | re.A,
)


def check_formatting(markup: bytes) -> None:
    if len(markup) < 2000:
        return
    allowed = _ALLOWED_BYTES + _ALLOWED_PER_BYTE * len(markup)
    if not _is_suspect(markup, allowed):
        return
    # At worst, every tag of the page has all of them copied. For ordinary pages even that is little.
    text = spelled(markup)
    if _unclosed_weight(text) * text.count("<") > allowed and _copies_over(text, allowed):
        raise ReadError(
            "the page leaves formatting tags such as <font> unclosed, and the parser's copies of them "
            f"would take over {allowed >> 20} MiB",
            "Read it with Regex, or mend its unclosed tags in after_download.",
        )


def _is_suspect(markup: bytes, allowed: int) -> bool:
    """Whether a sample meets enough unclosed tags. The more tags a page has to copy into, the closer it is sampled."""
    # Primes, which a pattern of the page is unlikely to fall in with.
    step = 211 if len(markup) < 200_000 else 1009
    tags = max(markup[::step].count(b"<") * step, len(markup) // 200)
    # Formatting tags of this length in all, copied for every tag, would take about eight times what is allowed.
    stride = min(allowed // (3 * tags), len(markup) // 16)
    if stride < 256:
        return len(markup) * tags * _ATTRIBUTE_BYTES > allowed
    # One stray tag can tip the first sample, and a closer one costs far less than reading every tag.
    return all(2 * tags * _sampled_weight(markup, each) > allowed for each in (stride, stride // 5))


def _sampled_weight(markup: bytes, stride: int) -> int:
    weight = link = 0
    for tag in sample_tags(markup, _SAMPLED, stride):
        own = _weight(spelled(tag[2]))
        if tag[1] in b"aA":
            link = max(link, own)
            continue
        # The shorter a tag and its text, the less likely it was to be met, and the more others it stands for.
        at = tag.start()
        span = max(markup.find(b"<", at + 1, at + stride) - at, 0) or stride
        weight += own * stride // span
    # A link's weight is exact, so it needs none of the margin that an estimate gets.
    return weight + link // 3


def _weight(attributes: str) -> int:
    return _ELEMENT_BYTES + len(attributes) + _ATTRIBUTE_BYTES * len(_ATTRIBUTE.findall(attributes))


def _unclosed_weight(markup: str) -> int:
    tags = Counter(_MAYBE_UNCLOSED.findall(markup))
    # A link ends the one before it, so only the longest counts.
    link = max((attributes for name, attributes in tags if name in "aA"), key=len, default=None)
    others = sum(_weight(tag[1]) * min(count, _MOST_ALIKE) for tag, count in tags.items() if tag[0] not in "aA")
    return others + (0 if link is None else _weight(link))


def _copies_over(markup: str, allowed: int) -> bool:
    tree, end = _OpenElements(), 0
    for token in _TOKEN.finditer(markup):
        if token.start() > end:
            tree.reopen()
        _, closing, name, attributes = token.groups()
        end = token.end()
        if closing:
            tree.end(name.lower())
        elif name:
            tree.start(name.lower(), attributes)
        if tree.copied > allowed:
            return True
    return False


class _Formatting:
    """A formatting tag that has had no end tag. `depth` is its place among the open elements, if it is open."""

    def __init__(self, name: str, attributes: str) -> None:
        self.name, self.weight = name, _weight(attributes)
        self.depth: int | None = None
        self.is_ended = False


class _Cell:
    """The formatting tags of one table cell, or of the page outside any."""

    def __init__(self) -> None:
        self.by_name: defaultdict[str, list[_Formatting]] = defaultdict(list)
        self.alike: defaultdict[tuple[str, str], list[_Formatting]] = defaultdict(list)
        self.to_reopen: list[_Formatting] = []


class _OpenElements:
    """As much of HTML's tree construction as decides which formatting elements are copied, and how often."""

    def __init__(self) -> None:
        self.copied = 0
        self._stack: list[tuple[str, _Formatting | None]] = []
        # The depths of the open elements, by name and by group.
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        self._cells = [_Cell()]

    def start(self, name: str, attributes: str) -> None:
        if name in _TABLE_PARTS:
            if self._last("table") < 0 and self._last("template") < 0:
                return
            holder = self._last("tr") if name in ("td", "th") else -1
            self._close(max(holder, self._last("table"), self._last("template")) + 1)
        elif name in _BLOCKS:
            self._start_block(name)
        else:
            if name in ("a", "nobr", "button", "option", "select"):
                self.end(name)
            self.reopen()
        if name in _FORMATTING:
            self._start_formatting(name, attributes)
        elif name not in _NO_CONTENT:
            self._push(name)

    def end(self, name: str) -> None:
        if name in _FORMATTING:
            self._end_formatting(name)
            return
        depth = max(map(self._last, _HEADINGS)) if name in _HEADINGS else self._last(name)
        if name in _TABLE_PARTS or name in ("table", "template"):
            barrier = -1 if name == "template" else self._last("table")
        else:
            barrier = self._last("any cell" if name in _SPECIAL else "any special")
        if depth >= max(barrier, 0):
            self._close(depth)

    def reopen(self) -> None:
        waiting = self._cells[-1].to_reopen
        while waiting:
            if not (tag := waiting.pop()).is_ended:
                self.copied += tag.weight
                self._push(tag.name, tag)

    def _start_block(self, name: str) -> None:
        if name in ("li", "dd", "dt"):
            item = self._last("li") if name == "li" else max(self._last("dd"), self._last("dt"))
            if item >= max(self._last("any list stop"), 0):
                self._close(item)
        elif name == "table" and self._last("table") > self._last("any cell"):
            self.end("table")
        self.end("p")

    def _start_formatting(self, name: str, attributes: str) -> None:
        cell, tag = self._cells[-1], _Formatting(name, attributes)
        alike = cell.alike[name, attributes]
        alike[:] = [other for other in alike if not other.is_ended] + [tag]
        if len(alike) > _MOST_ALIKE:
            alike[0].is_ended = True
        cell.by_name[name].append(tag)
        self._push(name, tag)

    def _end_formatting(self, name: str) -> None:
        tags = self._cells[-1].by_name[name]
        while tags and tags[-1].is_ended:
            tags.pop()
        if not tags or (tags[-1].depth is not None and tags[-1].depth < self._last("table")):
            return
        tag, blocks = tags[-1], self._depths["any special"]
        if tag.depth is not None:
            inside = len(blocks) - bisect(blocks, tag.depth)
            # Each move also searches the open elements, which is counted as if it were memory.
            self.copied += min(inside, _MOST_MOVES) * (tag.weight + len(self._stack))
            if inside > _MOST_MOVES:
                tag.depth = blocks[_MOST_MOVES - inside - 1]
                return
            if not inside:
                self._close(tag.depth)
        tag.is_ended = True

    def _last(self, kind: str) -> int:
        depths = self._depths.get(kind)
        return depths[-1] if depths else -1

    def _push(self, name: str, tag: _Formatting | None = None) -> None:
        for kind in _KINDS.get(name) or (name,):
            self._depths[kind].append(len(self._stack))
        if tag:
            tag.depth = len(self._stack)
        elif name in _CELLS:
            self._cells.append(_Cell())
        self._stack.append((name, tag))

    def _close(self, depth: int) -> None:
        while len(self._stack) > depth:
            name, tag = self._stack.pop()
            for kind in _KINDS.get(name) or (name,):
                self._depths[kind].pop()
            if tag:
                tag.depth = None
                self._cells[-1].to_reopen.append(tag)
            elif name in _CELLS:
                self._cells.pop()


_GROUPS = {"any special": _SPECIAL, "any cell": _CELLS, "any list stop": _SPECIAL - {"address", "div", "p"}}
_KINDS = {name: (name, *(group for group, names in _GROUPS.items() if name in names)) for name in _SPECIAL}
