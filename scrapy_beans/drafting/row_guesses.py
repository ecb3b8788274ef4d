"""What a page repeats: lists of text, tables, and rows that each have several values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from selectolax.lexbor import LexborNode

from scrapy_beans.beans import Field
from scrapy_beans.drafting.content import HEADINGS, Content, size, subject_of, telling_names
from scrapy_beans.drafting.guesses import Guess, field_name, plural
from scrapy_beans.drafting.outline import Element
from scrapy_beans.drafting.selectors import name_stability, selectors_for_all
from scrapy_beans.drafting.values import words_of
from scrapy_beans.errors import ReadError
from scrapy_beans.fields.link import Image, Link
from scrapy_beans.fields.tables import Column
from scrapy_beans.fields.text import Attr, Text
from scrapy_beans.parsing.html import Document
from scrapy_beans.parsing.html.tables import Table, indexed

_SAMPLE = 12
_ROW_TAGS = ("li", "div", "article", "section", "a", "tr", "figure")
# Words of classes that say how a list is shown, and not what it holds.
_UNTELLING = frozenset(
    """accordion advanced arabic article bullet card compact constrained default flow horizontal itemizedlist
    layout listitem module ordered orderedlist page panel post rich simple site tab unordered vertical widget""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class RowGuess:
    """Elements that are alike, and the fields of one."""

    name: str
    css: str
    guesses: list[Guess]
    share: float
    """How much of the page's own text they hold, from 0 to 1."""
    is_table: bool = False


def rows_of(content: Content) -> list[RowGuess]:
    """The page's tables and groups of rows, the largest first."""
    return sorted((*_tables(content), *_cards(content)), key=lambda rows: -rows.share)


def xml_guesses(document: Document) -> tuple[str | None, list[Guess]]:
    """The element that an XML document repeats, if any, and a field for each element in one."""
    groups: dict[tuple[int, str], list[LexborNode]] = defaultdict(list)
    for node in document.root.traverse():
        if node.parent is not None and next(node.iter(), None) is not None:
            groups[node.parent.mem_id, document.name(node)].append(node)
    rows = max(groups.values(), key=len, default=[])
    guesses = {}
    for row in rows[:_SAMPLE] if rows[1:] else [document.root]:
        parts = [node for node in row.traverse() if node.mem_id != row.mem_id and next(node.iter(), None) is None]
        counts = Counter(map(document.name, parts))
        for node in parts[:200]:
            name, css = field_name(document.name(node).rpartition(":")[2]), _xml_selector(document, node)
            if (many := counts[document.name(node)] > 1) or css not in guesses:
                field = Link(css) if document.attribute(node, "href") else Text(css)
                rank = 90 + (name == "title")
                guesses[css] = Guess(plural(name) if many else name, field, rank, "each record has it", many)
    return _xml_selector(document, rows[0]) if rows[1:] else None, list(guesses.values())


def _xml_selector(document: Document, node: LexborNode) -> str:
    return document.name(node).replace(":", "|").replace(".", r"\.")


def _title_before(content: Content, element: Element) -> str:
    """The short heading that comes just before the element."""
    for each in reversed(content.outline.elements[max(0, element.number - 40) : element.number]):
        if each.tag in HEADINGS and size(each):
            text = content.text(each)
            return (
                text if element.start - each.end < 30 and len(text.split()) <= 3 and each is not content.heading else ""
            )
    return ""


def _name(written: str) -> str:
    """The last word of a class that says what a list holds."""
    words = subject_of(written)
    return field_name(words[-1]) if words and words[-1] not in _UNTELLING and name_stability(words[-1]) > 0.6 else ""


def _part_name(written: str, row: Element) -> str:
    """The name for a part of a row, without the words that its class shares with the row's."""
    words, shared = subject_of(written), {word for name in row.classes for word in words_of(name)}
    own = [word for word in words if word not in shared and name_stability(word) > 0.6][-2:]
    if own[-1:] in (["title"], ["name"], ["price"]) and own[0] not in ("author", "user", "brand", "old"):
        return own[-1]
    return field_name("_".join(own)) or ("text" if words_of(written)[-1] in ("text", "body", "content") else "")


def _group_name(content: Content, row: Element, fallback: str) -> str:
    around = (row, *islice(row.ancestors(), 3))
    names = (_name(written) for element in around for _, written in telling_names(element))
    return field_name(_title_before(content, row.parent or row)) or plural(next(filter(None, names), fallback))


def _selector_of_all(content: Content, elements: list[Element]) -> str | None:
    found = selectors_for_all(content.page, [each.node for each in elements])
    return found[0].css if found and found[0].stability >= 0.25 else None


def _tables(content: Content) -> Iterator[RowGuess]:
    for element in sorted((each for each in content.elements if each.tag == "table"), key=size, reverse=True)[:4]:
        try:
            table = indexed(content.page._document, Table, element.node)
        except ReadError:
            continue
        rows = table.data_rows
        if len(rows) < 2 or (header := rows[0].header) is None or not (table.is_header_marked or table.has_bold_header):
            continue
        if table.width == 2 and not all(cell.is_th for cell in header.rows[0].cells):
            continue
        guesses, has_link = [], False
        for heading in (each for each in header.headings if not each.is_group and not each.is_title):
            levels = tuple(each.name for each in heading.levels() if not each.is_title)
            column, name = levels if levels[1:] else levels[0], field_name(" ".join(levels))
            # A footnote's mark is no part of the value, and an exponent is.
            marks = [each for row in rows[:200] for cell in row.under(heading.cell) for each in cell.node.css("sup")]
            drop = "sup:has(a)" if any(each.css_first("a") for each in marks) else None
            guesses.append(Guess(name, Column(column, drop=drop), 90, "it is a column of the table"))
            cells = [cell for row in rows[:_SAMPLE] for cell in row.under(heading.cell)]
            if cells and not has_link and all(cell.node.css_first("a[href]:not([href^='#'])") for cell in cells):
                has_link = True
                guesses.append(Guess("url", Column(column, Link("a")), 80, "it is the link in a column"))
        css = "table" if content.select("table") == [element] else _selector_of_all(content, [element])
        if css and len(guesses) > 1:
            captions = [content.text(each) for each in element.children if each.tag == "caption"]
            name = field_name(captions[0] if captions else _title_before(content, element)) or "rows"
            yield RowGuess(
                name, f"{css} tr", guesses, content.length_of(element) / (content.length or 1), is_table=True
            )


def _look(element: Element) -> tuple[str, str]:
    return element.tag, next((name for name in element.classes if name_stability(name)), "")


def _cards(content: Content) -> Iterator[RowGuess]:
    groups: dict[tuple[object, ...], list[Element]] = defaultdict(list)
    for element in content.elements:
        if element.tag in _ROW_TAGS and size(element) and element.children and (parent := element.parent):
            # A grid may put each few cards in a wrapper of their own.
            holder = (parent.parent, _look(parent)) if _look(element)[1] else parent
            groups[holder, _look(element)].append(element)
    sized = [(sum(map(content.length_of, rows)), rows) for rows in groups.values() if len(rows) > 1]
    tried = 0
    for length, rows in sorted(sized, key=lambda each: -each[0]):
        if tried == 6 or length < 0.1 * content.length:
            return
        if not _are_alike(content, rows) or (rows[0].tag == "tr" and _has_header(rows[0])):
            continue
        tried += 1
        # A cell of a grid has no name, and the one element in it has.
        if not any(telling_names(rows[0])) and all(len(row.children) == 1 and not row.own for row in rows):
            inner = [row.children[0] for row in rows]
            rows = inner if any(telling_names(inner[0])) and all(each.children for each in inner) else rows
        guesses = list(_row_guesses(content, rows[:_SAMPLE]))
        if len(guesses) > 1 and (css := _selector_of_all(content, rows)):
            yield RowGuess(_group_name(content, rows[0], "row"), css, guesses, length / content.length)


def _has_header(row: Element) -> bool:
    table = next((each for each in row.ancestors() if each.tag == "table"), row)
    return table.node.css_first("th") is not None


def _are_alike(content: Content, rows: list[Element]) -> bool:
    """Rows have the same parts, which the sections of an article and the boxes of a layout do not."""
    if content.heading and any(row.holds(content.heading) for row in rows) and content.heading.tag == "h1":
        return False
    if sum(each.tag in ("p", "pre") and size(each) > 80 for row in rows for each in content.inside(row)) > 2 * len(
        rows
    ):
        return False
    looks = [set(map(_look, content.inside(row)[:200])) for row in rows[:_SAMPLE]]
    counts = Counter(look for each in looks for look in each)
    usual = {look for look, count in counts.items() if count >= 0.7 * len(looks)}
    lengths = sorted(map(size, rows))
    likeness = sum(len(usual & each) / len(usual | each) for each in looks) / len(looks)
    return (
        likeness >= (0.55 if len(rows) > 2 else 0.9)
        and lengths[-1] < 0.75 * sum(lengths)
        and lengths[len(rows) // 2] < 1200
    )


def _row_guesses(content: Content, rows: list[Element]) -> Iterator[Guess]:
    """The fields of a row: its parts that most rows have, and that differ from row to row."""
    parts: dict[str, dict[Element, list[Element]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for element in content.inside(row)[:300]:
            own = [css for css, _ in telling_names(element) if css[0] == "."]
            own += [".text"] * ("text" in element.classes)
            if re.fullmatch(r"\w+", itemprop := element.attributes.get("itemprop") or ""):
                own.append(f"[itemprop={itemprop}]")
            if element.tag in (*HEADINGS, "a", "img", "p") or element.attributes.get("datetime"):
                own.append(element.tag)
            if element.tag == "a":
                around = islice((each for each in element.ancestors() if row.holds(each) and each is not row), 2)
                own += [f"{each.tag} a" for each in around if each.tag in HEADINGS]
            for css in own:
                parts[css][row].append(element)
    usual = {css: list(found.values()) for css, found in parts.items() if len(found) >= max(2, 0.5 * len(rows))}

    def varies(values: list[str | None]) -> bool:
        return len(set(filter(None, values))) > 1

    def guess(name: str, field: Field, rank: float, many: bool = False) -> Guess:
        return Guess(name, field, rank, "each row has it", many)

    if rows[0].tag == "a" and varies([row.attributes.get("href") for row in rows]):
        yield guess("url", Link(), 97)
    links = {
        css: sum(size(each[0]) for each in found) * (3 if " " in css else 1) + (css != "a")
        for css, found in usual.items()
        if varies([href for each in found if not (href := each[0].attributes.get("href") or "").startswith("#")])
    }
    link = max(links, key=links.__getitem__, default=None)
    for css, found in usual.items():
        first = found[0][0]
        name = field_name(css[10:-1]) if css[0] == "[" else _part_name(css, rows[0]) if css[0] == "." else ""
        if css == link:
            yield guess("url", Link(css), 96)
        if first.tag == "img":
            if varies([str(each[0].attributes) for each in found]):
                yield guess("image", Image(css), 70 + (css == "img"))
        elif first.attributes.get("datetime"):
            yield guess(name or "time", Attr(css, "datetime"), 81)
        elif (
            css == link
            and any(content.outline.text_of(each[0]).endswith("...") for each in found)
            and all(each[0].attributes.get("title") for each in found)
        ):
            yield guess("title", Attr(css, "title"), 101)
        elif name in ("price", "availability") or varies([content.outline.text_of(each[0]) for each in found]):
            is_whole = first.own or sum(bool(each.own) for each in content.inside(first)) <= 1
            many = sum(len(each) > 1 for each in found) > len(found) / 4
            if first.tag in HEADINGS or name in ("title", "name"):
                yield guess("title", Text(css), 100 - (first.tag not in HEADINGS) - (not is_whole))
            elif name and is_whole:
                yield guess(plural(name) if many else name, Text(css), 80 - bool(first.children) / 2, many)
            elif css == link and not name and all(size(each[0]) > 1 for each in found):
                yield guess("title", Text(css), 98)
            elif css == "p" and not many:
                yield guess("text", Text(css), 60)


def list_guesses(content: Content) -> Iterator[Guess]:
    """The page's lists of text. Lists with the same class are one, as the parts of a list under headings are."""
    tried: set[str] = set()
    for holder in content.elements:
        items = [each for each in holder.children if each.tag == "li" and size(each)]
        if len(items) < 2 or len(tried) > 40 or not _is_text(content, items):
            continue
        for css, name in _list_selectors(content, holder, items):
            if css in tried:
                break
            found = [each for each in content.select(css) if size(each)]
            if found and all(each in content for each in found) and _is_text(content, found):
                tried.add(css)
                is_nested = any(one.holds(other) for one, other in pairwise(found))
                rank = 62 + min(len(found), 10) / 2 + 6 * (bool(content.component) and content.component in css)
                if not is_nested:
                    yield Guess(
                        name,
                        Text(css, drop=content.spoken_part(*found)),
                        rank,
                        "it is a list in the page's content",
                        many=True,
                    )
                break


def _is_text(content: Content, items: list[Element]) -> bool:
    """False for a list of links, and for one of labelled values."""
    linked = sum(size(each) for item in items for each in content.inside(item) if each.tag == "a")
    labelled = sum(":" in content.outline.text_of(item)[:25] and size(item) < 60 for item in items)
    total = sum(map(size, items))
    return linked < 0.7 * total and labelled < 0.6 * len(items) and 3 * len(items) < total < 800 * len(items)


def _list_selectors(content: Content, holder: Element, items: list[Element]) -> Iterator[tuple[str, str]]:
    """Selectors for a list's items, each with the name that it gives them."""
    for css, written in telling_names(items[0]):
        if (name := _name(written)) and all(written in item.classes for item in items):
            yield _text_part(content, items, name) or css, plural(name)
    for around in (holder, *islice(holder.ancestors(), 4)):
        if size(around) > 0.6 * content.length and size(around) > 2 * size(holder):
            break
        for css, written in telling_names(around):
            if name := _name(written):
                yield _text_part(content, items, name) or f"{css} li", name
    # With no name, only a list that is the one of its kind can be told on the next page.
    if name := field_name(_title_before(content, holder)):
        for around in islice(holder.ancestors(), 6):
            for css in (
                *(css for css, _ in telling_names(around)),
                *[around.tag] * (around.tag in ("main", "article")),
            ):
                if content.select(f"{css} {holder.tag}") == [holder]:
                    yield f"{css} {holder.tag} > li", name
        if content.select(holder.tag) == [holder]:
            yield f"{holder.tag} > li", name


def _text_part(content: Content, items: list[Element], name: str) -> str | None:
    """The class of the part of each item that has its text, without a number or a caption beside it."""
    for element in content.inside(items[0]):
        for css, written in telling_names(element):
            if _name(written) == name or re.search(r"(?:text|content|desc|description|body)\Z", written):
                parts = [[each for each in content.inside(item) if written in each.classes] for item in items]
                held = sum(size(each[0]) for each in parts if len(each) == 1)
                if all(len(each) == 1 for each in parts) and held > 0.7 * sum(map(size, items)):
                    return css if name.rstrip("s") in written.lower() else None
    return None
