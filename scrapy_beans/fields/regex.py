"""`Regex`: a search of the page's source."""

import re
from typing import Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.extraction.base_field import BaseField, CompileContext
from scrapy_beans.extraction.matches import collector, refiner
from scrapy_beans.extraction.scope import Reader
from scrapy_beans.parsing.patterns import Pattern


class Regex(BaseField):
    """Group 1, or else the whole match, in the page's source.

    Args:
        pattern: A Python regular expression, as text or compiled.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Regex, extract


        class Product(Bean):
            id: int = Regex("product-id: ([0-9]+)")


        page = "<!-- product-id: 42 -->"
        assert extract(Product, page).id == 42
        ```
    """

    def __init__(self, pattern: str | re.Pattern[str], **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.pattern = pattern

    @property
    def selector(self) -> str:
        return str(getattr(self.pattern, "pattern", self.pattern))

    def compile(self, slot: CompileContext) -> Reader:
        pattern, collect = Pattern(self.pattern), collector(slot, refiner(slot, ValueContext.TEXT))
        return lambda scope: collect(pattern.all(scope.page.text), scope)
