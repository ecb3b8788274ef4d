"""The limits on one page, which keep it from stalling the crawl."""

import re
from collections import defaultdict

from scrapy_beans.errors import ReadError

MAX_PAGE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 10_000
REGEX_SECONDS = 2.0

_TAG = re.compile(r"<(/?)([a-zA-Z][^\s/<>]*+)([^<>]*+)")
_NOT_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)", re.I | re.S)
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
# HTML ignores the slash in <div/>; SVG and XML do not.
_NEVER_EMPTY = {"div", "span", "section", "ul", "ol", "b", "i", "font"}
# The next of these closes the last, unless one of its containers was opened in between.
_CLOSED_BY_NEXT = {
    **dict.fromkeys(("p", "a", "option", "optgroup", "nobr", "button", "form", "rt", "rp", "html", "body"), ("table",)),
    **dict.fromkeys(("tr", "td", "th", "tbody", "h1", "h2", "h3", "h4", "h5", "h6"), ("table",)),
    **dict.fromkeys(("li", "dt", "dd"), ("ul", "ol", "dl", "table")),
}
_NESTING_TAG = re.compile(rf"<(/?)((?!(?:{'|'.join([*_CLOSED_BY_NEXT, *_VOID])})\b)[a-z]\w*)")
_WINDOW, _STRIDE = 500, 16_001
_SUSPECT = MAX_DEPTH / 2 * _WINDOW / _STRIDE


def check_size(body: str | bytes) -> None:
    if len(body) > MAX_PAGE_BYTES:
        raise ReadError(
            f"the page has {len(body):,} bytes, over the limit of {MAX_PAGE_BYTES >> 20} MiB",
            "Ask for it in parts, or read it in a callback of your own.",
        )


def check_depth(markup: str) -> None:
    """Refuse markup on which the HTML parser would take time that grows with the square of its depth."""
    if len(markup) < 3 * MAX_DEPTH:
        return
    # Such nesting takes so many tags that a thin sample shows it, and ordinary pages pay only for that.
    sample = "<>".join(markup[start : start + _WINDOW] for start in range(0, len(markup), _STRIDE))
    is_suspect = sample.count("<") > _SUSPECT and _estimate(sample) > _SUSPECT
    if is_suspect and _is_deeper(_NOT_MARKUP.sub("", markup), MAX_DEPTH):
        raise ReadError(
            f"the page nests elements more than {MAX_DEPTH:,} deep",
            "Read it with Regex, or mend its unclosed tags in after_download.",
        )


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
    for tag in _TAG.finditer(markup):
        closing, name, rest = tag.groups()
        name = name.lower()
        if name in _VOID or (rest.endswith("/") and name not in _NEVER_EMPTY):
            continue
        if (opened := depths[name]) and (closing or _closes_last(name, depths)):
            for _ in range(len(stack) - opened[-1]):
                depths[stack.pop()].pop()
        if not closing:
            opened.append(len(stack))
            stack.append(name)
            if len(stack) > limit:
                return True
    return False


def _closes_last(name: str, depths: defaultdict[str, list[int]]) -> bool:
    containers = _CLOSED_BY_NEXT.get(name)
    return containers is not None and not any(depths[box] and depths[box][-1] > depths[name][-1] for box in containers)
