"""The limits on one page, which keep it from stalling the crawl."""

import operator
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, repeat

from scrapy_beans.errors import ReadError

MAX_PAGE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 10_000
MAX_ATTRIBUTES = 5_000
REGEX_SECONDS = 2.0
# How far into a page a feed is looked for, past a warning that the server printed.
LONGEST_WARNING = 65_536

_TAG = re.compile(r"<(/?)([a-zA-Z][^\s/<>]*+)([^<>]*+)", re.A)
_START_TAG = re.compile(r"<([a-zA-Z][^\s/<>]*+)([^<>]*+)", re.A)
_ROOTS = ("html", "body")
_ATTRIBUTE = re.compile(r"""([^\s/=<>]++)(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?""", re.A)
# A root, or a long tag that begins with many attributes.
_MAYBE_CROWDED = re.compile(
    rb"<(?![^>]{0,9999}+>)[a-z][\w:-]*+[\s/](?>[\s/]*+%b){500}|<(?P<root>html|body)" % _ATTRIBUTE.pattern.encode(), re.I
)
_NOT_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)", re.I | re.S)
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
# HTML ignores the slash in <div/>; SVG and XML do not.
_NEVER_EMPTY = {"div", "span", "section", "ul", "ol", "b", "i", "font", "em", "strong", "small", "blockquote"}
# The next of these closes the last, unless one of its containers was opened in between.
_CLOSED_BY_NEXT = {
    **dict.fromkeys(("p", "a", "option", "nobr", "button", "form", "html", "body"), ("table", "object")),
    **dict.fromkeys(("tr", "td", "th", "tbody"), ("table",)),
    **dict.fromkeys(("dt", "dd"), ("ul", "ol", "dl", "table", "li")),
    "li": ("ul", "ol", "dl", "table", "dt", "dd"),
}
# These close the last only inside their own element, and pile up anywhere else.
_CLOSED_WITHIN = {"optgroup": "select", "rt": "ruby", "rp": "ruby"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_INLINE = {"a", "b", "i", "u", "em", "strong", "small", "font", "span"}
_BLOCKS = ("div", "h1", "section", "ul", "ol", "blockquote", "center")
_UNCOUNTED = sorted({*_CLOSED_BY_NEXT, *_VOID} - {"dt", "dd"})
_NESTING_TAG = re.compile(rf"<(/?)((?!(?:{'|'.join(_UNCOUNTED)})\b)[a-z]\w*)")
_WINDOW, _STRIDE = 500, 16_001
# Even steps could fall in with a pattern of the page.
_JITTER = tuple(random.Random(0).sample(range(64), 64))
_SUSPECT = MAX_DEPTH / 2 * _WINDOW / _STRIDE


def check_size(body: str | bytes) -> None:
    if len(body) > MAX_PAGE_BYTES:
        raise ReadError(
            f"the page has {len(body):,} bytes, over the limit of {MAX_PAGE_BYTES >> 20} MiB",
            "Ask for it in parts, or read it in a callback of your own.",
        )


def check_depth(markup: bytes) -> None:
    """Refuse markup on which the HTML parser would take time that grows with the square of its depth."""
    if len(markup) < 3 * MAX_DEPTH:
        return
    # Such nesting takes so many tags that a thin sample shows it, and ordinary pages pay only for that.
    sample = b"<>".join([markup[start : start + _WINDOW] for start in range(0, len(markup), _STRIDE)])
    # `replace` finds one byte several times as fast as `count` does.
    tags = len(sample) - len(sample.replace(b"<", b""))
    is_suspect = tags > _SUSPECT and tags - sample.count(b"</") > _SUSPECT and _estimate(spelled(sample)) > _SUSPECT
    if is_suspect and _is_deeper(_NOT_MARKUP.sub("", spelled(markup)), MAX_DEPTH):
        raise ReadError(
            f"the page nests elements more than {MAX_DEPTH:,} deep",
            "Read it with Regex, or mend its unclosed tags in after_download.",
        )


def check_attributes(markup: bytes) -> None:
    """Refuse an element whose attributes the HTML parser, which compares each with all the others, would stall on."""
    # So many attributes fill a long stretch with no other tag, or are gathered from many <body> tags.
    sample = list(sample_tags(markup, _MAYBE_CROWDED, 2 * _STRIDE))
    if len(sample) < 3 and all(tag["root"] for tag in sample):
        return
    tags = _START_TAG.findall(_NOT_MARKUP.sub("", spelled(markup)))
    of_roots = " ".join(attributes for name, attributes in tags if name.lower() in _ROOTS)
    if _is_crowded(of_roots) or any(_is_crowded(attributes) for _, attributes in tags):
        raise ReadError(
            f"an element of the page has more than {MAX_ATTRIBUTES:,} attributes",
            "Read it with Regex, or mend the tag in after_download.",
        )


def spelled(markup: bytes) -> str:
    """UTF-8 with a character for each byte. The syntax of tags is ASCII, so this does for finding them."""
    return markup.decode("latin-1")


def sample_tags(markup: bytes, pattern: re.Pattern[bytes], stride: int) -> Iterator[re.Match[bytes]]:
    """Match the last tag of every `stride` bytes. Every page pays for this, so no Python runs for a miss."""
    ends = map(operator.add, range(stride, len(markup), stride), cycle(_JITTER))
    places = map(markup.rfind, repeat(ord("<")), range(0, len(markup), stride), ends)
    return filter(None, map(pattern.match, repeat(markup), filter((-1).__ne__, places)))


def _is_crowded(attributes: str) -> bool:
    return len(attributes) > 2 * MAX_ATTRIBUTES and len(set(_ATTRIBUTE.findall(attributes))) > MAX_ATTRIBUTES


def _estimate(sample: str) -> int:
    opened: defaultdict[str, int] = defaultdict(int)
    depth = deepest = 0
    for closing, name in _NESTING_TAG.findall(sample.lower()):
        if not closing:
            opened[name] += 1
            depth += 1
            deepest = max(deepest, depth)
        elif opened[name]:
            opened[name] -= 1
            depth -= 1
    return deepest


def _is_deeper(markup: str, limit: int) -> bool:
    stack: list[str] = []
    depths: defaultdict[str, list[int]] = defaultdict(list)
    ended: set[int] = set()
    for tag in _TAG.finditer(markup):
        closing, name, rest = tag.groups()
        name = name.lower()
        if name in _VOID or (rest.endswith("/") and name not in _NEVER_EMPTY):
            continue
        if name in _HEADINGS:
            name = "h1"  # Each of them closes any other.
        if (opened := depths[name]) and (closing or _closes_last(name, stack, depths)):
            if name in _INLINE and any(depths[block] and depths[block][-1] > opened[-1] for block in _BLOCKS):
                # It ends alone: the blocks that were opened in it stay open.
                ended.add(opened.pop())
            else:
                for depth in reversed(range(opened[-1], len(stack))):
                    inner = stack.pop()
                    if depth in ended:
                        ended.remove(depth)
                    else:
                        depths[inner].pop()
        if not closing:
            opened.append(len(stack))
            stack.append(name)
            if len(stack) - len(ended) > limit:
                return True
    return False


def _closes_last(name: str, stack: list[str], depths: defaultdict[str, list[int]]) -> bool:
    if name == "h1":
        return stack[-1] == name
    if name in _CLOSED_WITHIN:
        return any(depths[name][-1] > depth for depth in depths[_CLOSED_WITHIN[name]][-1:])
    containers = _CLOSED_BY_NEXT.get(name)
    return containers is not None and not any(depths[box] and depths[box][-1] > depths[name][-1] for box in containers)
