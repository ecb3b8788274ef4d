"""How a list page names its next page, and how long it says that the list is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scrapy_beans.beans import Field
from scrapy_beans.beans.pager import Pager
from scrapy_beans.drafting.data_paths import step
from scrapy_beans.drafting.selectors import name_stability
from scrapy_beans.drafting.url_templates import PAGING_NAME, identity_of, query_of, segments_of
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.scope import is_web_url
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.link import Link
from scrapy_beans.paging.pagers import Cursor, NextLink, Offset, PageNumber
from scrapy_beans.parsing.html import compile_css

_NEXT_WORDS = (
    "next|older|(?:load|show) more|more results|weiter|nächste|suivante?|siguiente|successiv[ao]|próxim[ao]|seguinte|"
    "volgende|nästa|neste|næste|następna|další|далее|следующая|下一页|下一頁|次へ|次のページ|다음"
)
_NEXT_TEXT = re.compile(rf"(?i)(\W*(?:{_NEXT_WORDS})(?: (?:page|posts|entries|results|seite|\d+))?)(\W*| \(.*\))")
_ARROWS = ("›", ">", "→", "»", ">>")
_NEXT_NAME = re.compile(r"(?i)(?<![a-z])(?:next|older)")
_OFFSET_NAME = re.compile(r"(?i)offset|ofs|skip|start|from|start_?(?:at|index)")
_PAGE_NAME = re.compile(r"(?i)(?:current_?)?page(?:_?(?:no|num|number|index))?|paged|pg|p")
_CURSOR_KEY = re.compile(r"(?i)_?next.*|.*cursor|after|continuation.*")
_MORE_KEY = re.compile(r"(?i)has_?(?:more|next)(?:_?page)?")
_TOTAL_KEY = re.compile(r"(?i)(?!.*page)(?:count|total(?:_?(?:count|results|items|rows|hits|records))?|.*rows_count)")


@dataclass(frozen=True)
class NextPage:
    """A value for `next=`. One that `is_guess` is good only if a download shows that it works."""

    declared: Field | Pager
    is_guess: bool = False
    needs_total: bool = False
    """Nothing on the page suggests it, so only a total could show that it skips no rows."""


def next_pages(page: Page) -> Iterator[NextPage]:
    """The likeliest first. Some may find no next page at all."""
    yield NextPage(NextLink())
    yield from _from_links(page) if page._is_markup else _from_json(page)
    for name, value in query_of(page.url).items():
        if value.isdigit() and (counter := _counter(name, int(value))):
            yield NextPage(counter, is_guess=True)
    for counter in (Offset("offset"), PageNumber("page")):
        yield NextPage(counter, is_guess=True, needs_total=True)


def has_next_button(page: Page) -> bool:
    """Whether something says "next" that has no address."""
    controls = "button, input[type=submit], a[href^='javascript:'], a[href='#']"
    nodes = page._document.root.css(controls) if page._is_markup else ()
    labels = (text for node in nodes for text in (page._document.text(node), node.attrs.sget("value")))
    return any(_NEXT_TEXT.fullmatch(text) or text in _ARROWS for text in labels)


def total_of(page: Page, rows: int) -> Field | None:
    """The number beside a JSON page's rows that says how many there are on all pages."""
    members = [] if page._is_markup else list(_members(page._json()))
    totals = {path: value for path, key, value in members if _TOTAL_KEY.fullmatch(key) and type(value) is int}
    longer = [path for path, value in totals.items() if value > rows]
    return Json(longer[0]) if len({totals[path] for path in longer}) == 1 else None


def _counter(name: str, value: int = 1) -> Pager | None:
    if _OFFSET_NAME.fullmatch(name):
        return Offset(name)
    return PageNumber(name, start=min(value, 1)) if _PAGE_NAME.fullmatch(name) else None


def _from_links(page: Page) -> Iterator[NextPage]:
    document = page._document
    anchors = [(node, document.text(node)) for node in document.root.css("a[href]")]
    selectors = [css for node, text in anchors for css in _named_selectors(node, text)]
    selectors += [f"a:matches(^{arrow}$)" for arrow in _ARROWS if any(text == arrow for _, text in anchors)]
    for css in list(dict.fromkeys(selectors))[:12]:
        urls = {page._link(document.attribute(node, "href") or "") for node in compile_css(css).all(document, None)}
        if len(urls) == 1:
            yield NextPage(Link(css))
    own = query_of(page.url)
    for node, text in anchors:
        url = page._link(node.attrs.sget("href")) if text.isdigit() else None
        if url and segments_of(url) == segments_of(page.url):
            changed = [(name, value) for name, value in query_of(url).items() if own.get(name) != value]
            if len(changed) == 1 and text == "2" and changed[0][1].isdigit():
                name, value = changed[0]
                yield NextPage(PageNumber(name, start=int(value) - 1) if value in ("1", "2") else Offset(name))
        elif url and text == "2" and segments_of(url)[-1:] == ["2"] and identity_of(url) != identity_of(page.url):
            yield from map(NextPage, _after_current(node))


def _named_selectors(node: Any, text: str) -> Iterator[str]:
    """Each says "next" itself, so that on a later page it cannot match the link that goes back."""
    for element, form in ((node, "a.{}"), (node.parent, ".{} > a")):
        for name in element.attrs.sget("class").split():
            if _NEXT_NAME.search(name) and re.fullmatch(r"[A-Za-z][\w-]*", name):
                yield form.format(name)
    for attribute in ("aria-label", "title"):
        if _NEXT_TEXT.fullmatch(label := node.attrs.sget(attribute)) and re.fullmatch(r"[^\W\d]+(?: [^\W\d]+)*", label):
            yield f'a[{attribute}="{label}"]'
    if found := _NEXT_TEXT.fullmatch(text):
        has_detail = found[2].startswith(" (")
        words = re.sub(r"[^\w ]", lambda sign: re.escape(sign[0]), found[1] if has_detail else text)
        if not set(words) & set("()\"'"):
            yield f"a:matches(^{words}{'' if has_detail else '$'})"


def _after_current(second: Any) -> Iterator[Field]:
    """In a row of page numbers, the link after the one that is marked as this page."""
    for element, tail in ((second, "a"), (second.parent, f"{second.parent.tag} > a")):
        before = element.prev
        while before is not None and before.is_text_node:
            before = before.prev
        if before is not None and before.is_element_node and before.text().strip() == "1":
            around = [name for name in element.parent.attrs.sget("class").split() if name_stability(name) > 0]
            for name in before.attrs.sget("class").split():
                if re.fullmatch(r"[\w-]*(?:current|active|selected)", name):
                    yield Link(f"{f'.{around[0]} > ' if around else ''}.{name} + {tail}")


def _from_json(page: Page) -> Iterator[NextPage]:
    members = list(_members(page._json()))
    for path, _, value in members:
        if _NEXT_NAME.search(path) and isinstance(value, str) and (is_web_url(value) or value.startswith(("/", "?"))):
            yield NextPage(Json(path))
    more = next((Json(path) for path, key, value in members if _MORE_KEY.fullmatch(key) and value is True), None)
    for path, key, value in members:
        if key == "continue" and isinstance(value, dict):
            yield NextPage(Cursor(None, Json(path)), is_guess=True)
        elif _CURSOR_KEY.fullmatch(key) and type(value) in (str, int) and value != "":
            bare = re.sub(r"(?i)^(?:next|end)_?", "", key)
            asked = [name for name in query_of(page.url) if PAGING_NAME.fullmatch(name)]
            names = filter(None, [*asked, bare[:1].lower() + bare[1:], key, "cursor", "after"])
            yield from (NextPage(Cursor(name, Json(path), more), is_guess=True) for name in dict.fromkeys(names))
    for _, key, value in members:
        if type(value) is int and (counter := _counter(re.sub(r"(?i)current_?page", "page", key), value)):
            yield NextPage(counter, is_guess=True)


def _members(data: Any, path: str = "$", depth: int = 0) -> Iterator[tuple[str, str, Any]]:
    """The path, key and value of what stands outside every array."""
    if isinstance(data, dict) and depth < 4:
        for key, value in data.items():
            yield path + step(key), key, value
            yield from _members(value, path + step(key), depth + 1)
