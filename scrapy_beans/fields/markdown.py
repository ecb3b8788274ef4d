"""`Markdown`: an element as Markdown."""

from dataclasses import replace
from typing import Any, Unpack

from scrapy_beans.beans import Shape
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.extraction.base_field import CompileContext
from scrapy_beans.extraction.excerpts import compile_drop
from scrapy_beans.extraction.matches import refiner
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.fields.link import Image, Link
from scrapy_beans.fields.text import ElementField, current_element
from scrapy_beans.parsing.page import Fragment

_OTHER_SCHEMES = ("mailto:", "tel:", "ftp://")


class Markdown(ElementField):
    """An element as Markdown, with absolute URLs and without scripts.

    Args:
        css: A CSS selector, or None for the current element.
        drop: A CSS selector for what to leave out inside the element. Other fields still see it.
        xpath: An XPath, in place of `css`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Markdown, extract


        class Post(Bean):
            body: str = Markdown("article", drop=".advert")


        page = '<article><h2>On <a href="/tea">tea</a></h2><p class="advert">Buy!</p></article>'
        assert extract(Post, page, url="https://blog.example/").body == "## On [tea](https://blog.example/tea)"
        ```
    """

    def __init__(
        self,
        css: str | None = None,
        drop: str | None = None,
        *,
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.drop = drop

    def compile(self, context: CompileContext) -> Reader:
        from scrapy_beans.parsing.html.markdown import to_markdown  # Its libraries are slow to import.

        refine, without = refiner(context, ValueContext.TEXT), compile_drop(self.drop)
        for_urls = replace(context, shape=Shape.of(str), fields=())
        link, image = for_urls.compile(Link()), for_urls.compile(Image())

        def url_of(node: Any, scope: Scope) -> Any:
            if node.tag == "img":
                sources = node.parent.css("source") if node.parent.tag == "picture" else []
                return next(filter(None, (image(scope.at_node(each)) for each in (node, *sources))), None)
            href = node.attrs.sget("href").strip()
            if href.lower().startswith(_OTHER_SCHEMES):
                return href
            if href.startswith("#") and href not in ("#", "#!"):
                return scope.page._base_url.partition("#")[0] + href
            return link(scope.at_node(node))

        def read(node: Any, scope: Scope) -> Any:
            if isinstance(node, str) or scope.page._document.is_xml:
                scope = _held_html(node, scope if isinstance(node, str) else without(node, scope))
                node = current_element(scope)
            rest = without(node, scope)
            markdown = to_markdown(rest.page._document, rest.node, lambda node: url_of(node, rest))
            return refine(markdown, scope) if markdown else None

        return self._reader(context, read)


def _held_html(match: Any, scope: Scope) -> Scope:
    """The scope of the HTML in a text, or in the scope's XML element. A feed has it as text, or as child elements."""
    document = scope.page._document
    if not isinstance(match, str):
        has_children = any(child.is_element_node for child in scope.node.iter())
        match = document.html(scope.node, False) if has_children else document.source_text(scope.node)
    return Scope(scope.reading, Fragment(match, scope.page), scope.values, scope.links)
