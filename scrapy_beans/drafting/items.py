"""`draft`: a bean from pages and the values that a user sees on them."""

from collections.abc import Mapping, Sequence
from typing import Any

from scrapy_beans.drafting.result import Draft


def draft(pages: Sequence[Any], examples: Sequence[Mapping[str, Any]] | None = None, name: str = "Item") -> Draft:
    raise NotImplementedError
