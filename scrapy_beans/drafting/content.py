"""The part of a page that is its own, without the navigation and the other things that every page of the site has."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from scrapy_beans.drafting.outline import Element, Outline
from scrapy_beans.drafting.selectors import name_stability
from scrapy_beans.drafting.values import comparable, words_of
from scrapy_beans.extraction import Page
from scrapy_beans.parsing.html.text import is_hidden

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

_NEVER = frozenset({"head", "nav", "dialog", "select", "button", "noscript", "script", "style", "svg", "template"})
_AROUND_ROLES = frozenset(
    {"navigation", "banner", "contentinfo", "complementary", "dialog", "menu", "search", "tablist"}
)
_AROUND_WORDS = re.compile(
    r"\w*nav|navbar|navbox|navigation|\w*menu|sidebar|\w*footer|breadcrumbs?|comments?|commentlist|respond|related|"
    r"recommend\w*|similar|share|sharing|social|cookies?|consent|modal|popup|dropdown|pagination|pager|toc|newsletter|"
    r"subscribe|advert\w*|toolbar|skip|login|masthead|slider|carousel|references|reflist|footnotes?"
)
_SPOKEN = re.compile(r"sr-only|screen-reader-text|visually-?hidden")
# The last words of a class that say which part of a thing an element is, and not which thing.
_PARTS = frozenset(
    """area block body box container content details element entry field group info inner item items label line link
    list main outer row section text value wrap wrapper""".split()  # noqa: SIM905
)


class Content:
    """`elements` are the page's own, in document order, and `length` is that of their text."""

    def __init__(self, page: Page) -> None:
        self.page, self.outline = page, Outline.of(page)
        everything = self.outline.elements
        self._main = next(
            (each for each in everything if each.tag == "main" or each.attributes.get("role") == "main"), None
        )
        if self._main and size(self._main) * 10 < len(self.outline.text):
            self._main = None
        self.heading = self._main_heading()
        self.elements: list[Element] = []
        skipped = -1
        for element in everything:
            if element.number > skipped:
                if self._is_around(element):
                    skipped = element.last
                elif self._main is None or self._main.holds(element):
                    self.elements.append(element)
        self._own = set(self.elements)
        self._lengths = [0, *accumulate(len(each.own) if each in self._own else 0 for each in everything)]
        self.length = self._lengths[-1]

    def __contains__(self, element: Element) -> bool:
        return element in self._own

    def text(self, element: Element) -> str:
        return self.page._document.text(element.node)

    def length_of(self, element: Element) -> int:
        return self._lengths[element.last + 1] - self._lengths[element.number]

    def select(self, css: str) -> list[Element]:
        """The matches in the whole page."""
        found = (self.outline.by_node.get(node.mem_id) for node in self.page._document.root.css(css))
        return [each for each in dict.fromkeys(found) if each is not None]

    def inside(self, element: Element) -> list[Element]:
        return self.outline.elements[element.number + 1 : element.last + 1]

    def spoken_part(self, *elements: Element) -> str | None:
        """The selector of the text in these elements that is only for screen readers."""
        names = (name for element in elements for each in self.inside(element) if size(each) for name in each.classes)
        return next((f".{name}" for name in names if _SPOKEN.fullmatch(name)), None)

    @cached_property
    def metas(self) -> dict[str, str]:
        """The first content of each `<meta>`, by its name in lower case."""
        return {
            name.lower(): content
            for element in reversed(self.select("meta[content]"))
            if (content := (element.attributes["content"] or "").strip())
            for name in (element.attributes.get("name"), element.attributes.get("property"))
            if name
        }

    @cached_property
    def component(self) -> str:
        """The start that most classes share, such as `product` of `product-name`. It marks the page's main thing."""
        names = {name for each in self.elements if size(each) for name in each.classes if name_stability(name) > 0.5}
        starts = Counter(name[: gap.end()] for name in names for gap in re.finditer(r"[-_]+", name))
        most = max(starts.values(), default=0)
        return max((start for start in starts if starts[start] >= max(8, 0.6 * most)), key=len, default="")

    def _main_heading(self) -> Element | None:
        """The heading that the page's title repeats, or else the first `<h1>` that is not the site's name."""
        title = "".join(self.outline.text_of(each) for each in self.select("title")[:1])
        title += comparable(self.metas.get("og:title", ""))
        site = comparable(self.metas.get("og:site_name", ""))

        def rank(element: Element) -> tuple[bool, int]:
            text = self.outline.text_of(element).rstrip("#¶")
            is_in_main = self._main is not None and self._main.holds(element)
            is_home = any(each.attributes.get("href") == "/" for each in self.inside(element))
            is_logo = text == site or is_home or re.search(r"logo|site-?(?:title|name)", " ".join(element.classes))
            points = 4 * (element.tag == "h1") + 2 * (text in title) + 2 * title.startswith(text) + 2 * is_in_main
            is_in_banner = not is_in_main and any(each.tag == "header" for each in element.ancestors())
            return not is_logo, points - 2 * (is_in_banner and title.endswith(text) and not title.startswith(text))

        headings = [each for each in self.select("h1, h2") if 0 < size(each) < 250 and not is_hidden(each.node)]
        best = max(headings, key=rank, default=None)
        return best if best and rank(best) >= (True, 4 if len(headings) > 1 else 0) else None

    def _is_around(self, element: Element) -> bool:
        if element.tag in _NEVER:
            return True
        if any(each is not None and element.holds(each) for each in (self.heading, self._main)):
            return False
        attributes = element.attributes
        if element.tag in ("header", "footer", "aside"):
            if not any(each.tag in ("article", "main", "li") for each in element.ancestors()):
                return True
        elif attributes.get("role") in _AROUND_ROLES:
            return True
        # A class such as `with-sidebar` is on the content itself.
        if size(element) > 0.6 * len(self.outline.text) and self.heading is None:
            return False
        names = (words_of(name) for name in (*element.classes, attributes.get("id") or ""))
        return any(
            _AROUND_WORDS.fullmatch(word)
            for words in names
            if words and words[0] not in ("has", "with", "no", "is", "tag", "category")
            for word in words
        )


def size(element: Element) -> int:
    """The length of an element's text, without its spaces."""
    return element.end - element.start


def telling_names(element: Element) -> Iterator[tuple[str, str]]:
    """The selector and the name of each class or id that says what the element holds."""
    identifier = element.attributes.get("id") or ""
    # The id of a section is made from its heading, so the next page has another.
    if element.tag in ("section", *HEADINGS) or "section" in element.classes:
        identifier = ""
    for mark, name in (*((".", each) for each in element.classes), ("#", identifier)):
        if name_stability(name) > 0.6:
            yield mark + name, name


def subject_of(name: str) -> list[str]:
    """The words of a class, without those at its end that only name a part: `author` of `author-link`."""
    words = words_of(name)
    while words and words[-1] in _PARTS:
        words.pop()
    return words
