"""`Nested`: beans inside a bean."""

from dataclasses import replace
from typing import Any

from scrapy_beans.beans import Kind
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import CompileContext
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.matches import collector
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.fields.text import ElementField


class Nested(ElementField):
    """A bean, or a list of beans, read from each match.

    The field's annotation names the inner bean. That bean's selectors look only inside the matched element.

    Args:
        css: A CSS selector, or None for the current element.
        xpath: An XPath, in place of `css`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Nested, Text, extract


        class Review(Bean):
            author: str = Text("b")


        class Product(Bean):
            reviews: list[Review] = Nested("li")


        page = "<li><b>Ann</b></li><li><b>Bo</b></li>"
        assert extract(Product, page).reviews == [Review(author="Ann"), Review(author="Bo")]
        ```
    """

    def compile(self, slot: CompileContext) -> Reader:
        element = slot.shape.element
        if element.kind is not Kind.BEAN:
            raise DeclarationError(f"Nested reads beans, and {element} is not one. Use Text(...) for plain values.")
        if any(field.re is not None or field.parse is not None for field in slot.fields):
            raise DeclarationError("re= and parse= work on text, and Nested gives beans. Put them on its fields.")
        slot.needs.nested.append(element.type)
        read = BeanReader.of(element.type).read

        def read_row(node: Any, scope: Scope) -> Any:
            return read(scope.at_node(node))

        if self.css is not None or self.xpath is not None:
            return self._reader(slot, read_row)
        if element.type is slot.bean and len(slot.fields) == 1:
            raise DeclarationError("the bean would contain itself without end. Give Nested a selector.")
        collect = collector(slot, lambda here, scope: read(here))
        return lambda scope: collect((replace(scope),), scope)
