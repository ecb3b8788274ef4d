"""The single values that a page's markup suggests: its heading, its meta tags, and what it names or labels."""

import re
from collections import Counter
from collections.abc import Iterator

from scrapy_beans.beans import Field
from scrapy_beans.drafting.content import HEADINGS, Content, size, subject_of, telling_names
from scrapy_beans.drafting.guesses import Guess, field_name
from scrapy_beans.drafting.outline import Element
from scrapy_beans.drafting.selectors import SelectorSearch, selectors_for
from scrapy_beans.drafting.values import words_of
from scrapy_beans.errors import ReadError
from scrapy_beans.fields.first import First
from scrapy_beans.fields.link import Image
from scrapy_beans.fields.markdown import Markdown
from scrapy_beans.fields.structured import Meta
from scrapy_beans.fields.tables import ByLabel
from scrapy_beans.fields.text import Attr, Text
from scrapy_beans.parsing.html.labels import pairs_in
from scrapy_beans.parsing.html.tables import plain_name

_METAS = {
    "og:title": ("title", 74),
    "product:price:amount": ("price", 86),
    "og:price:amount": ("price", 86),
    "product:price:currency": ("price_currency", 70),
    "og:price:currency": ("price_currency", 70),
    "product:retailer_item_id": ("sku", 76),
    "product:brand": ("brand", 76),
    "og:brand": ("brand", 76),
    "product:availability": ("availability", 60),
    "og:availability": ("availability", 60),
    "author": ("author", 76),
    "og:description": ("description", 71),
    "description": ("description", 72),
    "og:image": ("image", 76),
    "twitter:image": ("image", 70),
    "article:published_time": ("date_published", 56),
    "article:modified_time": ("date_modified", 40),
    "article:section": ("section", 40),
}
# Properties of schema.org that sites also use as classes, and the most text that each holds.
_PROPERTIES = {
    **dict.fromkeys(("price", "sku", "gtin", "isbn", "mpn", "version"), 30),
    **dict.fromkeys(("author", "brand", "availability", "category", "location", "license"), 60),
    **dict.fromkeys(("description", "summary", "abstract"), 1500),
}
_NO_VALUES = re.compile(
    r"button|btn|icon|label|heading|header|title|link|print|toggle|unit|image|img|caption|separator|notice|message|"
    r"screen|hidden|disclaimer|disclosure|cta|jump|tooltip|adjustable"
)
_NOT_CURRENT = re.compile(r"old|was|before|strike|regular|compare|shipping|saving|unit|bio|box|about|avatar")
_BODY = re.compile(r"content|body|text|main|article|post|entry|markdown|prose|output|document", re.I)
_LABEL = re.compile(r"[^\W\d][^:：.!?=*{]{1,35}")
_CODE = re.compile(r"diff|hunk|patch|codehilite|source-?code|CodeMirror", re.I)
_CONTROLS = "select, textarea, button, input:not([type=hidden])"


def markup_guesses(content: Content) -> Iterator[Guess]:
    yield from _heading(content)
    yield from _marked(content)
    for meta, (name, rank) in _METAS.items():
        if meta in content.metas:
            yield Guess(name, Meta(meta), rank, "a meta tag has it")
    if "og:image" in content.metas:
        yield Guess("preview_image", Meta("og:image"), 60, "a meta tag has it")
    yield from _properties(content)
    yield from _named(content)
    yield from _labelled(content)


def _selector(content: Content, element: Element, *wanted: str) -> str | None:
    """The first of the `wanted` selectors that finds the element first, or else the best other, if it is stable."""
    for css in wanted:
        if content.select(css)[:1] == [element]:
            return css
    found = selectors_for(content.page, element.node, content.text(element))
    return found[0].css if found and found[0].stability >= 0.55 else None


def _heading(content: Content) -> Iterator[Guess]:
    heading, component = content.heading, content.component
    css = heading and _selector(content, heading, "h1", "main h1", "article h1", "h1:not(header h1)")
    title: Field | None = None
    if heading and css and (heading.tag == "h1" or len(content.select(css)) == 1):
        # A link to the heading itself shows as a mark, such as ¶.
        marks = [each for each in content.inside(heading) if each.tag == "a" and size(each) == 1]
        drop = "a[href^='#']" if any((each.attributes.get("href") or "").startswith("#") for each in marks) else None
        title = Text(css, drop=drop or content.spoken_part(heading))
    for css in (f".{component}name", f".{component}title") if component else ():
        found = content.select(css)
        if len(found) == 1 and found[0].tag in HEADINGS and found[0] is not heading:
            # The page's heading may say more on another page, and the thing's own name will not.
            if title and heading and content.outline.text_of(heading) == content.outline.text_of(found[0]):
                title = First(Text(css), title)
            else:
                yield Guess("title", Text(css), 88, "it heads the page's main part", second_name="name")
            break
    if title:
        yield Guess("title", title, 89, "it is the page's main heading")
    yield Guess("title", Text("title"), 73, "it is the page's title")


def _marked(content: Content) -> Iterator[Guess]:
    """What HTML itself marks: the author's link, a time, and the picture that is named as the page is."""
    heading = content.heading
    if len({content.outline.text_of(each) for each in content.select("a[rel~=author]") if size(each)}) == 1:
        yield Guess("author", Text("a[rel~=author]"), 69, "it is the link to the author")
    pictures = (each for each in content.elements if each.tag == "img" and heading is not None)
    for picture in pictures:
        if heading and heading.own and heading.own == "".join((picture.attributes.get("alt") or "").casefold().split()):
            if css := _selector(content, picture):
                yield Guess("image", Image(css), 60, "the picture is named as the page is")
            break
    for element in [each for each in content.elements if each.tag == "time" and each.attributes.get("datetime")][:1]:
        if css := _selector(content, element, "time"):
            yield Guess("date_published", Attr(css, "datetime"), 42, "it is the page's first <time>")


def _properties(content: Content) -> Iterator[Guess]:
    """An `itemprop` outside any item is no microdata, but says what the element holds all the same."""
    for name in ("price", "sku", "gtin13", "brand"):
        if (
            len({each.attributes.get("content") or content.text(each) for each in content.select(f"[itemprop={name}]")})
            == 1
        ):
            element, css = content.select(f"[itemprop={name}]")[0], f"[itemprop={name}]"
            if "itemscope" not in element.attributes:
                field = Attr(css, "content") if element.attributes.get("content") else Text(css)
                yield Guess(name.rstrip("13"), field, 85, "its itemprop names it")


def _named(content: Content) -> Iterator[Guess]:
    """The elements whose class is a property of schema.org, or belongs to the page's main component."""
    counts = Counter(name for element in content.elements if size(element) for name in element.classes)
    component, heading, search = content.component, content.heading, SelectorSearch.of(content.page)
    best: dict[str, tuple[float, Element, str]] = {}
    for element in content.elements:
        if not size(element) or element is heading:
            continue
        for css, written in telling_names(element):
            words, is_part = subject_of(written), bool(component) and written.startswith(component)
            own = subject_of(written.removeprefix(component)) if is_part else []
            if words[-1:] == ["name"] and words[-2:-1] and words[-2] in _PROPERTIES:
                words.pop()
            if _NO_VALUES.fullmatch(words_of(written)[-1].replace("link", "")) or element.tag in HEADINGS[1:]:
                continue
            elif words and size(element) <= _PROPERTIES.get(words[-1], 0):
                if any(_NOT_CURRENT.fullmatch(word) for word in words) or element in search.struck:
                    continue
                name = words[-1]
                if _PROPERTIES[name] > 100 and size(element) < 20:
                    continue
                if name == "price" and len(re.findall(r"\d[\d.,\s]*", content.text(element))) != 1:
                    continue
                if counts[written] > 2 and not (name == "price" and heading and element.number > heading.number):
                    continue
                distance = abs(element.start - heading.start) if heading else 0
                rank = 78 if is_part else 68 - min(distance / 400, 20)
                rank += 8 * (name in ("price", "sku", "brand")) - 2 * (counts[written] > 1)
                # The innermost has the value without its label.
                rank += 0.5 / (1 + size(element))
            elif 0 < len(own) < 3 and counts[written] == 1 and not any(map(_NO_VALUES.fullmatch, own)):
                # Words with no label and no digit are as likely to be an instruction to the reader.
                if size(element) > 30 or not (counts[f"{written}-label"] or re.search(r"\d", element.own)):
                    continue
                if sum(bool(each.own) for each in (element, *content.inside(element))) > 1:
                    continue
                name, rank = field_name("_".join(own)), 35
            else:
                continue
            if rank > best.get(name, (0,))[0]:
                best[name] = rank, element, css
    for name, (rank, element, css) in sorted(best.items(), key=lambda each: -each[1][0])[:20]:
        # A price's class alone may be that of another item's price, or of a former one.
        found = _selector(content, element) if name == "price" else None
        if found := found or _selector(content, element, search.for_sales(css, element)):
            # A label inside the element is no part of the value.
            text = content.text(element)
            label = re.match(r"(?:[^\W\d][^:\d]{1,24}:|[Bb]y(?= ))\s*(?=\S)", text) if size(element) < 80 else None
            pattern = {"re": r":\s*(.+)" if ":" in label[0] else r"(?i)^(?:by )?(.+)"} if label else {}
            yield Guess(name, Text(found, **pattern), rank, "its class names it")  # type: ignore[arg-type]


def _labelled(content: Content) -> Iterator[Guess]:
    labels = [*_pair_labels(content), *_colon_labels(content)]
    counts = Counter(label.casefold() for label, _, _ in labels)
    for order, (label, rank, value) in enumerate(labels[:60]):
        # A label that is repeated belongs to rows, and not to the page.
        if counts[label.casefold()] <= 2 and _LABEL.fullmatch(label) and len(label.split()) <= 4:
            name = field_name(label)
            rank += 25 * (name in _PROPERTIES or name in ("ean", "upc"))
            yield Guess(
                name,
                ByLabel(label, drop=content.spoken_part(value) if value else None),
                rank - order / 100,
                "it stands beside its label",
            )


def _pair_labels(content: Content) -> Iterator[tuple[str, int, Element | None]]:
    document = content.page._document
    for holder in [each for each in content.elements if each.tag in ("table", "dl")][:40]:
        rows = [each for each in content.inside(holder) if each.tag == "tr"]
        is_labelled = all([cell.tag for cell in row.children][:2] == ["th", "td"] for row in rows)
        if (any(len(row.children) > 2 for row in rows) and len(rows) > 2 and not is_labelled) or _is_code(holder):
            continue
        try:
            pairs = pairs_in(document, holder.node) or []
        except ReadError:
            continue
        for label, values in pairs:
            if values and 0 < len(document.text(values[0])) < 300 and not values[0].css_first(_CONTROLS):
                yield plain_name(document, label).rstrip(":： "), 55, content.outline.by_node.get(values[0].mem_id)


def _colon_labels(content: Content) -> Iterator[tuple[str, int, Element | None]]:
    """Labels such as `Weight:`, in a short line of their own."""
    for element in content.elements:
        parent = element.parent
        if ":" not in element.own[:40] or parent is None or element.tag in (*HEADINGS, "th", "td", "dt", "a", "code"):
            continue
        label, _, value = content.text(element).partition(":") if size(element) < 70 else ("", "", "")
        if value.strip():
            is_pair = element.tag in ("li", "p", "div", "span") and value[0] == " " and len(value.split()) <= 4
        else:
            has_breaks = any(each.tag == "br" for each in parent.children[:40])
            is_pair = bool(label) and 0 < parent.end - element.end < (300 if has_breaks else 60)
        is_control = not value.strip() and (element.tag == "label" or parent.node.css_first("select, textarea"))
        if is_pair and not is_control and not re.search(r" \d+\Z", label) and not _is_code(element):
            yield label.strip(), 48, parent


def _is_code(element: Element) -> bool:
    around = (element, *element.ancestors())
    return any(each.tag in ("pre", "code") or any(map(_CODE.fullmatch, each.classes)) for each in around)


def body_guesses(content: Content) -> Iterator[Guess]:
    """The element that holds most of the page's paragraphs, if the page is mostly that."""
    paragraphs = [each for each in content.elements if each.tag in ("p", "pre") and size(each) > 40]
    total = sum(map(size, paragraphs))
    if len(paragraphs) < 2 or total < max(200, 0.2 * content.length):
        return
    held: Counter[Element] = Counter()
    for paragraph in paragraphs:
        held.update(dict.fromkeys(paragraph.ancestors(), size(paragraph)))
    holders = [each for each in held if held[each] >= 0.85 * total and each.tag not in ("html", "body")]
    for holder in sorted(holders, key=lambda each: -each.number)[:4]:
        names = [css for css, _ in telling_names(holder) if _BODY.search(css)]
        names += [holder.tag] * (holder.tag in ("article", "main")) + ["[role=main]"]
        if holder.tag != "section" and (css := next((x for x in names if content.select(x) == [holder]), None)):
            yield Guess("text", Markdown(css), 50, "it holds most of the page's paragraphs")
            return
    if content.length > 0.95 * sum(map(size, content.select("body"))) and total > 0.5 * content.length:
        yield Guess("text", Markdown("body"), 50, "the page is nothing but text")
