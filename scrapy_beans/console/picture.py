"""A harmless copy of a page, to look at and click in.

It is a list of nodes and never markup, so no second parse can make something else of it. Only tags and attributes that
are known to load and run nothing are copied.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from scrapy_beans.drafting.outline import Element, Outline
from scrapy_beans.drafting.picking import Keys, json_text, json_values
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.xml_document import UNEXPANDED
from scrapy_beans.parsing.page import Page

MOST_NODES = 150_000
_MOST_DEPTH = 300
_TAGS = frozenset(
    """a abbr address article aside b bdi bdo big blockquote body br button caption center cite code col colgroup data
    dd del details dfn div dl dt em fieldset figcaption figure font footer h1 h2 h3 h4 h5 h6 header hgroup hr html i img
    input ins kbd label legend li main mark menu nav ol optgroup option p picture pre q rp rt ruby s samp section select
    small span strike strong sub summary sup table tbody td textarea tfoot th thead time tr tt u ul var
    wbr""".split()  # noqa: SIM905
)
_CUSTOM_TAG = re.compile(r"[a-z][a-z0-9]*-[a-z0-9-]*")
_UNSEEN = frozenset(
    """area audio base canvas datalist embed frame frameset iframe meta noembed noframes object param script source
    svg template title track video""".split()  # noqa: SIM905
)
_STAND_INS = {"form": "div", "dialog": "template", "head": "template"}
_ATTRIBUTES = re.compile(
    r"class|id|lang|dir|title|alt|width|height|colspan|rowspan|hidden|v?align|bgcolor|color|border|start|value"
    r"|placeholder|role|selected|checked|media|(?:data|aria)-[a-z0-9_-]+"
)
_INPUT_TYPES = ("checkbox", "radio", "hidden", "button", "submit", "password")
_IMAGE_SOURCES = ("data-src", "data-lazy-src", "data-original", "src")
_INLINE_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp|avif)[;,]")
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})(?:\r\n|[ \t\r\n\f])?|(.))", re.S)
_WHOLE_URL = re.compile(r"""url\(\s*+(?:"[^"\n]*+"|'[^'\n]*+'|[^()"']*+)\s*+\)""", re.I)
_LOADING = re.compile(r"(?:url|src|image|image-set)(?=\()|(?<=@)import", re.I)


def clean_css(css: str) -> str:
    """The style sheet with nothing that names another file, however it is spelt."""
    return _LOADING.sub("removed", _WHOLE_URL.sub("none", _ESCAPE.sub(_unescaped, css)))


def _unescaped(escape: re.Match[str]) -> str:
    character = chr(min(int(escape[1], 16), 0x80)) if escape[1] else escape[2]
    if character.isascii() and (character.isalpha() or character == "-"):
        return character
    # The space keeps a letter that follows from becoming a digit of this escape.
    return f"\\{escape[1]} " if escape[1] else escape[0]


class Picture:
    """A node is `[parent, text]` or `[parent, tag, attributes, place]`, where `parent` is an index of `nodes`.

    A place is the number of an element in the page's outline, or of a value in `keys`.
    """

    def __init__(self, page: Page) -> None:
        self.nodes: list[list[Any]] = []
        self.keys: list[Keys] = []
        self.sheets: dict[int, str] = {}
        """The URL of the style sheet that belongs in a node."""
        self.images: dict[int, str] = {}
        self.kind = "text"
        self._page = page
        if not page._is_markup:
            with suppress(ReadError):
                self._copy_json(page._json())
        elif (outline := Outline.of(page)).is_xml:
            self._copy_xml(outline)
        else:
            self._copy_html(outline)

    @property
    def is_cut(self) -> bool:
        return len(self.nodes) >= MOST_NODES

    def _add(self, parent: int, tag: str, attributes: dict[str, str], place: int | None = None, text: str = "") -> int:
        index = len(self.nodes)
        self.nodes.append([parent, tag, attributes, place])
        if text:
            self.nodes.append([index, text])
        return index

    def _data_body(self, kind: str) -> int:
        self.kind = kind
        return self._add(self._add(-1, "html", {}), "body", {"class": "beans-data"})

    def _line(self, body: int, depth: int, label: str, place: int | None = None) -> int:
        line = self._add(body, "div", {"style": f"padding-left: {2 * min(depth, 30)}ch"}, place)
        self._add(line, "i", {}, place, label)
        return line

    def _copy_json(self, data: Any) -> None:
        body = self._data_body("json")
        for keys, value in json_values(data):
            if self.is_cut:
                break
            label = "" if not keys else f"{keys[-1]}: " if isinstance(keys[-1], str) else f"[{keys[-1]}] "
            if isinstance(value, dict | list):
                self._line(body, len(keys), label + ("{…}" if isinstance(value, dict) else f"a list of {len(value)}"))
            else:
                place = len(self.keys)
                self._add(self._line(body, len(keys), label, place), "span", {}, place, json_text(value))
                self.keys.append(keys)

    def _copy_xml(self, outline: Outline) -> None:
        body = self._data_body("xml")
        for element in outline.elements:
            if self.is_cut:
                break
            attributes = "".join(f' {name}="{value}"' for name, value in element.attributes.items())
            depth = sum(1 for _ in islice(element.ancestors(), 30))
            line = self._line(body, depth, f"<{element.tag.replace('|', ':')}{attributes}> ", element.number)
            text = UNEXPANDED
            with suppress(ReadError):
                text = self._page._document.text(element.node, False)
            self._add(line, "span", {}, element.number, text.replace(UNEXPANDED, "…"))

    def _copy_html(self, outline: Outline) -> None:
        self.kind = "html"
        stack: list[tuple[int, Iterator[Any]]] = [(-1, iter([outline.elements[0].node]))]
        while stack and not self.is_cut:
            if (node := next(stack[-1][1], None)) is None:
                stack.pop()
                continue
            # A browser cannot lay out a tree of any depth.
            parent = stack[min(len(stack), _MOST_DEPTH) - 1][0]
            if node.is_text_node:
                self.nodes.append([parent, node.text_content or ""])
            elif (element := outline.by_node.get(node.mem_id)) and (index := self._copy(parent, element)) is not None:
                stack.append((index, node.iter(include_text=True)))

    def _copy(self, parent: int, element: Element) -> int | None:
        """Add the element, and return its index if its content is to follow."""
        tag, given = element.tag, {name: value or "" for name, value in element.attributes.items()}
        attributes = {name: value for name, value in given.items() if _ATTRIBUTES.fullmatch(name)}
        if tag == "style":
            self._add(parent, "style", attributes, text=clean_css(element.node.text()))
        is_sheet = tag == "link" and given.get("rel", "").lower().split() == ["stylesheet"] and given.get("href")
        if is_sheet and (url := self._page._link(given["href"])):
            self.sheets[self._add(parent, "style", attributes)] = url
        if tag in _UNSEEN or tag in ("style", "link"):
            return None
        if "style" in given:
            attributes["style"] = clean_css(given["style"])
        if tag == "input" and given.get("type", "").lower() in _INPUT_TYPES:
            attributes["type"] = given["type"]
        if tag == "details":
            attributes["open"] = ""
        shown = tag if tag in _TAGS or _CUSTOM_TAG.fullmatch(tag) else _STAND_INS.get(tag, "span")
        if shown == "template":
            shown, attributes = "div", {"style": "display: none !important"}
        index = self._add(parent, shown, attributes, element.number)
        if tag == "img" and (source := next(filter(None, map(given.get, _IMAGE_SOURCES)), None)):
            if _INLINE_IMAGE.match(source):
                attributes["src"] = source
            elif url := self._page._link(source):
                self.images[index] = url
        return index
