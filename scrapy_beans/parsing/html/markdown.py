"""An element as CommonMark, with GitHub's tables and strikethrough.

markdownify writes the Markdown. It expects tidy HTML, so the element is first rebuilt as a tree that Markdown can
express: blocks hold paragraphs, paragraphs hold emphasis and links, and none of those is empty or padded with spaces.
"""

import re
from collections.abc import Callable, Iterator
from itertools import chain, takewhile
from textwrap import indent
from typing import Any, TypeAlias
from unicodedata import category

from bs4 import Tag
from bs4.element import PageElement
from markdownify import MarkdownConverter
from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.css import compile_css
from scrapy_beans.parsing.html.document import Document
from scrapy_beans.parsing.html.text import LINE_BLOCKS, NEVER_SHOWN, Edge, Event, collapse, lines

# The absolute URL of an `<a>` or an `<img>`, if it has one.
UrlOf: TypeAlias = Callable[[LexborNode], str | None]
# An inline element's tag, and its URL if it is a link.
_Mark: TypeAlias = tuple[str, str]

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_MARKS = {
    **dict.fromkeys(("b", "strong"), "strong"),
    **dict.fromkeys(("i", "em"), "em"),
    **dict.fromkeys(("s", "del", "strike"), "del"),
    **dict.fromkeys(("code", "kbd", "samp", "tt"), "code"),
    "sup": "sup",
    "sub": "sub",
}
_DELIMITERS = {"strong": "**", "em": "*", "del": "~~"}
_CODE = ("code", "")
_LEFT_OUT = NEVER_SHOWN | {"annotation", "annotation-xml", "canvas", "select", "svg"}
_LINE_NUMBERS = {"linenos", "lineno", "rouge-gutter"}
_LANGUAGE = re.compile(r"(?<!\S)(?:language-|lang-|highlight-source-|highlight-|brush:\s*)([\w+#.-]+)")
_NO_LANGUAGE = ("default", "none", "plaintext")
# Lists and quotations that nest deeper are flattened, since markdownify recurses.
_DEEPEST = 32
# The most that merged cells may multiply the size of a table by, once it is past the size that is always allowed.
_MOST_GROWTH, _ALWAYS_ALLOWED = 100, 100_000

_OWN_HEADER = compile_css("> * > tr > th")
_OWN_CELLS = compile_css("> * > tr > td")
_PAGE_PARTS = compile_css(", ".join(("table", "pre", *_HEADINGS)))


def to_markdown(document: Document, element: LexborNode, url_of: UrlOf) -> str:
    tag = "pre" if document.is_preformatted(element) else element.tag or ""
    # The element was asked for, so it is read even if it is one of those that are left out inside another.
    tag = "div" if tag in _LEFT_OUT else tag
    events: Iterator[Event] = chain([(Edge.START, element, tag)], document.walk(element), [(Edge.END, element, tag)])
    return _Converter().convert_soup(_TreeBuilder(document, url_of).build(events)).strip()


class _TreeBuilder:
    def __init__(self, document: Document, url_of: UrlOf) -> None:
        self._document, self._url_of = document, url_of
        self._blocks = [Tag(name="div")]
        # For each open element of the page, the block or the mark that it started.
        self._started: list[Tag | _Mark | None] = []
        # The marks that the page has open, and those that are open in the paragraph. They catch up at the next word.
        self._wanted: list[_Mark] = []
        self._open: list[tuple[_Mark, Tag]] = []
        self._paragraph: Tag | None = None
        self._text: list[str] = []
        # What comes before the next word: a space, line breaks or nothing.
        self._gap = ""
        self._last_image: tuple[str, bool] | None = None

    def build(self, events: Iterator[Event]) -> Tag:
        for event in events:
            if isinstance(event, str):
                self._add_text(event)
                continue
            edge, node, tag = event
            if tag in LINE_BLOCKS and tag != "head":
                self._end_paragraph()
            if edge is Edge.END:
                self._end()
            elif edge is Edge.SKIP:
                self._gap = self._gap or " " * (tag == "br")
            elif tag in _LEFT_OUT or (tag in ("td", "span") and _holds_line_numbers(node)):
                self._leave_out(tag, _inside(node, events))
            elif tag == "pre":
                self._add_code(node, _inside(node, events))
            elif tag == "math" and (source := node.attrs.sget("alttext")):
                self._leave_out(tag, _inside(node, events))
                self._add_inline_code(source)
            else:
                self._started.append(self._start(node, tag))
        self._end_paragraph()
        return self._blocks[0]

    @property
    def _is_one_line(self) -> bool:
        """Whether this is in a heading or a cell, which can hold no blocks."""
        return self._blocks[-1].name in ("td", *_HEADINGS)

    def _start(self, node: LexborNode, tag: str) -> Tag | _Mark | None:
        if tag == "br":
            self._gap = self._gap.strip(" ") + "\n"
        elif tag == "img":
            self._add_image(node)
        elif tag in _MARKS or tag == "a":
            mark = (tag, self._url_of(node) or "") if tag == "a" else (_MARKS[tag], "")
            if mark != ("a", "") and all(mark[0] != name for name, _ in self._wanted):
                self._wanted.append(mark)
                return mark
        elif tag in LINE_BLOCKS and not self._is_one_line and (block := self._block_for(node, tag)):
            self._blocks.append(block)
            return block
        return None

    def _end(self) -> None:
        started = self._started.pop()
        if isinstance(started, Tag):
            self._flush()
            self._blocks.pop()
            self._paragraph, self._open = None, []
        elif started:
            self._wanted.pop()

    def _block_for(self, node: LexborNode, tag: str) -> Tag | None:
        parent, attributes = self._blocks[-1], node.attrs
        if tag == "tr" and parent.name == "table":
            group = node.parent or node
            return _child(parent, "tr", group=str(group.mem_id), head="1" * (group.tag == "thead"))
        if tag in ("td", "th") and parent.name == "tr":
            return _child(parent, "td", tag=tag, rows=attributes.sget("rowspan"), columns=attributes.sget("colspan"))
        if tag == "caption" and parent.name == "table":
            parent.insert_before(caption := Tag(name="div"))
            return caption
        if tag == "li" and parent.name in ("ul", "ol"):
            number = _number(attributes.sget("value"), int(str(parent["next"])))
            parent["next"] = str(max(number + int(str(parent["step"])), 0))
            return _child(parent, "li", marker="- " if parent.name == "ul" else f"{number}. ")
        if tag in ("hr", *_HEADINGS) or (tag == "table" and self._holds_data(node)):
            return _child(self._container(), tag)
        if len(self._blocks) > _DEEPEST:
            return None
        if tag in ("ul", "ol", "menu"):
            is_reversed = "reversed" in attributes
            first = _number(attributes.sget("start"), sum(li.tag == "li" for li in node.iter()) if is_reversed else 1)
            name = "ol" if tag == "ol" else "ul"
            return _child(self._container(), name, next=str(first), step="-1" if is_reversed else "1")
        if tag == "li":
            return _child(_child(parent, "ul"), "li", marker="- ")
        return _child(self._container(), tag) if tag == "blockquote" else None

    def _holds_data(self, table: LexborNode) -> bool:
        """Other tables only lay out the page, and their cells are read as blocks."""
        if table.attrs.sget("role") in ("presentation", "none"):
            return False
        document = self._document
        return _OWN_HEADER.first(document, table) is not None or (
            _PAGE_PARTS.first(document, table) is None and len(_OWN_CELLS.all(document, table)) > 1
        )

    def _container(self) -> Tag:
        """Where the next block goes. What a list holds between its items belongs to the item before."""
        block = self._blocks[-1]
        if block.name not in ("ul", "ol"):
            return block
        if block.contents and isinstance(item := block.contents[-1], Tag):
            return item
        block.insert_before(before := Tag(name="div"))
        return before

    def _leave_out(self, tag: str, events: Iterator[Event]) -> None:
        for event in events:
            if tag == "noscript" and not isinstance(event, str) and event[0] is Edge.START and event[2] == "img":
                self._add_image(event[1], is_fallback=True)

    def _add_text(self, text: str) -> None:
        text = collapse(f"|{text}|")[1:-1]
        if text[:1].isspace():
            self._gap = self._gap or " "
        if words := text.strip():
            self._catch_up(has_code=True)
            self._text.append(words)
            self._gap = " " * text[-1].isspace()

    def _add_image(self, node: LexborNode, *, is_fallback: bool = False) -> None:
        """A page that loads a picture late repeats it in a `<noscript>`, and either one may alone have the URL."""
        if not (url := self._url_of(node)):
            return
        if self._last_image == (url, not is_fallback):
            self._last_image = None
            return
        parent = self._catch_up(has_code=False)
        self._flush()
        _child(parent, "img", src=url, alt=collapse(node.attrs.sget("alt")))
        self._last_image = url, is_fallback

    def _add_code(self, node: LexborNode, events: Iterator[Event]) -> None:
        code = re.sub(r"\r\n?", "\n", "".join(lines(_without_line_numbers(events)))).replace("\xa0", " ")
        if self._is_one_line:
            for line in code.split("\n"):
                self._add_inline_code(line)
                self._gap = "\n"
        elif code.strip():
            _child(self._container(), "pre", language=_language(node)).append(code)

    def _add_inline_code(self, code: str) -> None:
        self._wanted.append(_CODE)
        self._add_text(code)
        self._wanted.pop()

    def _catch_up(self, *, has_code: bool) -> Tag:
        """Write the gap, and open the marks that the next word has. Returns the element that the word goes in."""
        if self._gap.count("\n") > 1 and not self._is_one_line:
            self._end_paragraph()
        if self._paragraph is None:
            self._paragraph = self._blocks[-1] if self._is_one_line else _child(self._container(), "p")
            self._gap = ""
        # Nothing is markup inside code, so it is always the innermost.
        wanted = [mark for mark in self._wanted if mark != _CODE] + [_CODE] * (has_code and _CODE in self._wanted)
        is_break = "\n" in self._gap and self._paragraph.name not in _HEADINGS
        pairs = zip(wanted, self._open, strict=False)
        kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1][0], pairs))
        if kept < len(self._open) or is_break:
            self._flush()
            del self._open[kept - (is_break and _CODE in wanted[:kept]) :]
        if is_break:
            _child(self._innermost(), "br")
        elif self._gap:
            self._text.append(" ")
        self._gap = ""
        for mark in wanted[len(self._open) :]:
            self._flush()
            self._open.append((mark, _child(self._innermost(), mark[0], href=mark[1])))
        return self._innermost()

    def _innermost(self) -> Tag:
        return self._open[-1][1] if self._open else self._paragraph or self._blocks[-1]

    def _flush(self) -> None:
        if self._text:
            self._innermost().append("".join(self._text))
            self._text = []

    def _end_paragraph(self) -> None:
        if self._is_one_line:
            self._gap = "\n"
        else:
            self._flush()
            self._paragraph, self._open = None, []


def _child(parent: Tag, name: str, /, **attributes: str) -> Tag:
    parent.append(child := Tag(name=name, attrs=attributes))
    return child


def _inside(element: LexborNode, events: Iterator[Event]) -> Iterator[Event]:
    """The events up to the end of an element that has just started."""
    return takewhile(lambda event: isinstance(event, str) or event[1].mem_id != element.mem_id, events)


def _holds_line_numbers(node: LexborNode) -> bool:
    return not _LINE_NUMBERS.isdisjoint(node.attrs.sget("class").split())


def _without_line_numbers(events: Iterator[Event]) -> Iterator[Event]:
    """A block of code often holds its line numbers, and a button that copies it."""
    for event in events:
        is_start = not isinstance(event, str) and event[0] is Edge.START
        if is_start and not isinstance(event, str) and (event[2] == "button" or _holds_line_numbers(event[1])):
            for _ in _inside(event[1], events):
                pass
        else:
            yield event


def _language(pre: LexborNode) -> str:
    """Highlighters name it on the `<pre>`, on the `<code>` in that, or on one of two elements around it."""
    for node in (pre.css_first("code"), pre, pre.parent, pre.parent and pre.parent.parent):
        if node is not None and node.is_element_node:
            named = node.attrs.sget("data-language") or node.attrs.sget("data-lang")
            if found := _LANGUAGE.search(f"lang-{named} {node.attrs.sget('class')}"):
                return "" if found[1] in _NO_LANGUAGE else found[1]
    return ""


def _number(text: object, default: int) -> int:
    return int(found[1]) if (found := re.match(r"\s*([0-9]{1,8})", str(text))) else default


_ENTITY = r"&(?=#?\w+;)"
# An underscore inside a word, and a `<` before a space, mean nothing.
_SPECIAL = re.compile(rf"[\\`*\[\]~]|<(?! )|{_ENTITY}|(?<![^\W_])_|_(?![^\W_])")
_SPECIAL_IN_URL = re.compile(rf"[\\()<>`]|{_ENTITY}")
# It ends where a backslash keeps the line from starting a heading, a quotation, a list, a rule or a table.
_BLOCK_START = re.compile(r"(?=#+(?: |$)|[>|=]|\+(?: |$)|:-|-(?![^ :|-]))|[0-9]{1,9}(?=[.)](?: |$))")


class _Converter(MarkdownConverter):
    """Replaces the parts of markdownify that can change the page's text, or that take quadratic time."""

    def __init__(self) -> None:
        super().__init__(heading_style="atx", sub_symbol="<sub>", sup_symbol="<sup>")
        self._cells: dict[int, str] = {}

    def process_text(self, el: Any, parent_tags: Any = None) -> str:
        if "_noformat" in parent_tags:
            return str(el)
        text, before, after = _escaped(el), el.previous_sibling, el.next_sibling
        starts_line = before.name == "br" if before else el.parent.name == "p"
        if starts_line and "_inline" not in parent_tags and (start := _BLOCK_START.match(text)):
            text = f"{start[0]}\\{text[start.end() :]}"
        # Before a link, `!` would make it an image. At the end of a heading, `#` would be taken for decoration.
        if text[-1] == "!" and after and after.name == "a":
            return f"{text[:-1]}\\!"
        if not after and el.parent.name in _HEADINGS and text.rstrip("#")[-1:] in ("", " "):
            return f"{text[:-1]}\\#"
        return text

    def convert_a(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"[{text}]({_destination(el['href'])})"

    def convert_img(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"![{_escaped(el['alt'])}]({_destination(el['src'])})"

    def convert_br(self, el: Any, text: str, parent_tags: Any) -> str:
        return "<br>" if "_inline" in parent_tags else "  \n"

    def convert_code(self, el: Any, text: str, parent_tags: Any) -> str:
        # A line that starts with a link, and has "]:" in that, would be taken for a link's definition.
        if "a" in parent_tags and "]:" in text:
            return f"<code>{_escaped(text)}</code>"
        return str(super().convert_code(el, text, parent_tags))  # type: ignore[misc]  # Its stub lacks it.

    def convert_em(self, el: Any, text: str, parent_tags: Any) -> str:
        """Where Markdown would show the asterisks, as in `**Note:**this`, only tags can give the emphasis."""
        is_nested = not parent_tags.isdisjoint(_DELIMITERS)
        sides = (el.previous_sibling, -1, text[0]), (el.next_sibling, 0, text[-1])
        if all(_may_delimit(*side, is_nested=is_nested) for side in sides):
            return f"{_DELIMITERS[el.name]}{text}{_DELIMITERS[el.name]}"
        return f"<{el.name}>{text}</{el.name}>"

    convert_strong = convert_del = convert_em

    def convert_pre(self, el: Any, text: str, parent_tags: Any) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        code = re.sub(r"\A\s*\n", "", text).rstrip()
        return f"\n\n{fence}{el['language']}\n{code}\n{fence}\n\n"

    def convert_p(self, el: Any, text: str, parent_tags: Any) -> str:
        # A list needs no blank line before it, unless it counts from another number than 1.
        after = el.next_sibling
        item = (
            after.contents[0]
            if el.parent.name == "li" and after and after.name in ("ul", "ol") and after.contents
            else None
        )
        return f"\n\n{text}\n" if item and item.contents and item["marker"] in ("- ", "1. ") else f"\n\n{text}\n\n"

    def convert_li(self, el: Any, text: str, parent_tags: Any) -> str:
        marker = el["marker"]
        return f"{marker}{indent(text.strip(), ' ' * len(marker)).lstrip()}\n" if text.strip() else ""

    def convert_td(self, el: Any, text: str, parent_tags: Any) -> str:
        self._cells[id(el)] = text.replace("|", "\\|")
        return ""

    def convert_tr(self, el: Any, text: str, parent_tags: Any) -> str:
        return ""

    def convert_table(self, el: Any, text: str, parent_tags: Any) -> str:
        rows = [row for row in el.contents if row.name == "tr"]
        grid = list(self._grid(rows))
        if not (width := max(map(len, grid), default=0)):
            return text
        cells = rows[0].contents
        has_header = rows[0]["head"] or all(cell["tag"] == "th" or not cell.contents for cell in cells)
        header = grid.pop(0) if has_header else []
        table = [header + [""] * (width - len(header)), ["---"] * width, *filter(None, grid)]
        return text + "\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in table) + "\n"

    def _grid(self, rows: list[Any]) -> Iterator[list[str]]:
        """Markdown cannot merge cells. One that spans rows is repeated, and one that spans columns is padded."""
        written = sum(len(self._cells[id(cell)]) + 3 for row in rows for cell in row.contents)
        allowed = _ALWAYS_ALLOWED + _MOST_GROWTH * written
        # The text of the cells from rows above, and the last row of each, by column.
        spans: dict[int, tuple[str, int]] = {}
        for index, row in enumerate(rows):
            is_same_group = index and row["group"] == rows[index - 1]["group"]
            spans = {column: span for column, span in spans.items() if is_same_group and span[1] >= index}
            column = 0
            for cell in row.contents:
                while column in spans:
                    column += 1
                last = index + (_number(cell["rows"], 1) or len(rows)) - 1
                for offset in range(min(_number(cell["columns"], 1) or 1, 1000)):
                    spans[column + offset] = "" if offset else self._cells[id(cell)], last
            width = max((column + 1 for column, (text, _) in spans.items() if text), default=0)
            line = [spans.get(column, ("", 0))[0] for column in range(width)]
            if (allowed := allowed - sum(map(len, line)) - max(width, len(spans))) < 0:
                raise ReadError(
                    f"the merged cells of a table would make it over {_MOST_GROWTH} times as large",
                    "Leave the table out with drop=.",
                )
            yield line + [""] * (len(row.contents) - width if line else 0)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _destination(url: str) -> str:
    return _SPECIAL_IN_URL.sub(r"\\\g<0>", re.sub(r"[\t\n\r]", "", url).replace(" ", "%20"))


def _may_delimit(neighbour: PageElement | None, side: int, inner: str, *, is_nested: bool) -> bool:
    """Whether a delimiter works between this neighbour of an emphasis and the nearest character inside it."""
    if isinstance(neighbour, Tag) and neighbour.name in _DELIMITERS:
        return False
    # Every other element is written with punctuation at both its ends.
    outer = "." if isinstance(neighbour, Tag) else str(neighbour or " ")[side]
    if outer.isspace():
        return True
    is_punctuation = category(outer)[0] == "P"
    # A delimiter that can both open and close might be paired with that of the emphasis around it.
    return (inner.isalnum() and is_punctuation) if is_nested else (inner.isalnum() or is_punctuation)
