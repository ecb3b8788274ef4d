"""Parsing a page only as far as its last named `<meta>` or JSON-LD block, or as far as the end of its head.

The parser reads from left to right, and makes such an element only from its own start tag. So the tree of a prefix that
holds all those tags has the same elements, in the same order, unless later markup can still change them. Then, and in
any doubt, the whole page is parsed.
"""

import re
from functools import cached_property
from secrets import token_hex

from selectolax.lexbor import LexborNode

from scrapy_beans.parsing.html import Document
from scrapy_beans.parsing.html.links import absolute
from scrapy_beans.parsing.html.parsing import parse_html
from scrapy_beans.parsing.page import Page

_SPACE = r"[\t\n\f\r ]"
_ATTRIBUTE = r"""[\w:.-]++(?:=(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?"""
_OTHER_TYPE = r"(?:(?!ld)[\w/+.-]|(?!))*+"
# Each of these tags is plainly written, and is not one that is looked for.
_OTHER_META = rf"(?:{_SPACE}++(?!name|property){_ATTRIBUTE}|(?!))*+{_SPACE}*+/?>"
_OTHER_SCRIPT = (
    rf"""(?:{_SPACE}++(?:(?!type){_ATTRIBUTE}|type=(?:"{_OTHER_TYPE}"|'{_OTHER_TYPE}'|(?=\w){_OTHER_TYPE}))|(?!))*+"""
    rf"{_SPACE}*+/?>"
)
# It also matches in comments and strings, which only makes the prefix longer. Group 1 is a tag that can drop others.
_MAYBE_WANTED = re.compile(
    rf"<(?=[mMsSfF][eEcCrR])(?i:meta(?!{_OTHER_META})|script(?!{_OTHER_SCRIPT})|(frameset|selectedcontent))".encode()
)
_CUT = re.compile(rb"</(?:script|head)>", re.I)
_HEAD_END = re.compile(rb"</head>", re.I)
_BASE_TAG = re.compile(rb"<base", re.I)
_FULL_URL = re.compile(r"https?://\w")
_ROOT_TAG = re.compile(rb"<html", re.I)
# This element is put at the cut. It is not in the tree if the cut fell in a comment, a string or a template.
_MARK = f"cut-{token_hex(8)}"
# A script in SVG may still be open, and a shadow root's slots depend on what follows it.
_UNFINISHED = "script script, template[shadowrootmode]"
_SHORTEST_PAGE = 10_000


class Head(Page):
    """A page with only the start of its tree.

    Later markup can add to the head, and add attributes to the root. It cannot change or precede what they have.
    """

    _holder: Page

    def __init__(self, page: Page, start: Document) -> None:
        vars(self).update(vars(page), _holder=page, _document=start)

    @cached_property
    def _lang(self) -> str | None:
        return self._holder._lang

    @cached_property
    def _base_url(self) -> str:
        base = self._document.root.css_first("base[href]")
        is_known = is_in_head(base) if base else not _BASE_TAG.search(self._markup)
        if is_known:
            self._holder._base_url = super()._base_url
        return self._holder._base_url

    def _link(self, href: str) -> str | None:
        # Most links in a head need no base, and the search for one goes through the whole page.
        return absolute(self.url, href) if _FULL_URL.match(href) else super()._link(href)


def is_in_head(node: LexborNode) -> bool:
    return node.parent is not None and node.parent.tag == "head"


class PrefixParser:
    """Gives one field the tree to read. If most of its pages get parsed whole anyway, it tries only one in 100."""

    def __init__(self) -> None:
        self._pages = self._tried = self._wasted = 0

    def document(self, page: Page) -> Document:
        """A tree with all the page's JSON-LD blocks, and each `<meta>` that has a name or a property."""
        if _has_tree(page):
            return page._document
        if page._prefix is None and (body := self._body_to_try(page)):
            page._prefix = _parse_prefix(page, body, _prefix_length(body))
        return page._prefix or page._document

    def head(self, page: Page) -> Head | None:
        """The page with a tree that has the start of its head, or None if the whole tree is the one to read."""
        if _has_tree(page):
            return None
        if not (page._head or page._prefix) and (body := self._body_to_try(page)):
            end = _HEAD_END.search(body, 0, len(body) * 3 // 4)
            page._head = _parse_prefix(page, body, end and end.end())
        start = page._head or page._prefix
        return Head(page, start) if start else None

    def _body_to_try(self, page: Page) -> bytes | None:
        self._pages += 1
        is_worth_trying = 2 * self._wasted < self._tried + 8 or self._pages % 100 == 0
        if not is_worth_trying or len(page._utf8 or b"") < _SHORTEST_PAGE:
            return None
        page._check_limits()
        self._tried += 1
        if page._on_parse:
            # Another field has parsed the head, and that was not enough.
            page._on_parse()
        page._on_parse = self._note_waste
        return page._utf8

    def _note_waste(self) -> None:
        self._wasted += 1


def _has_tree(page: Page) -> bool:
    return page._holder is not None or "_document" in vars(page)


def _prefix_length(body: bytes) -> int | None:
    """None if no prefix will do, or if it would be most of the page."""
    last = 0
    for tag in _MAYBE_WANTED.finditer(body):
        if tag[1]:
            return None
        last = tag.end()
    cut = _CUT.search(body, last, len(body) * 3 // 4)
    return cut.end() if cut else None


def _parse_prefix(page: Page, body: bytes, length: int | None) -> Document | None:
    if length is None:
        return None
    prefix = parse_html(body[:length] + f"<script id={_MARK}>".encode())
    if prefix.root.css_first(f"#{_MARK}") is None or prefix.root.css_first(_UNFINISHED) is not None:
        return None
    # Dates and numbers are read in the page's language. A later <html> tag can add one, but cannot change `lang`.
    if prefix.root.attrs.sget("lang") or not _ROOT_TAG.search(body, length):
        page._lang = prefix.lang
    return prefix
