"""`draft`: a bean from pages and the values that a user sees on them."""

from collections.abc import Mapping, Sequence
from typing import Any

from scrapy_beans.beans import Bean
from scrapy_beans.drafting.proposals import make_bean
from scrapy_beans.drafting.result import Draft
from scrapy_beans.extraction.extract import given_page


def draft(pages: Sequence[Any], examples: Sequence[Mapping[str, Any]] | None = None, name: str = "Item") -> Draft:
    from scrapy_beans.drafting.choosing import choose_fields

    read = [given_page(Bean, page, "") for page in pages]
    if not examples or not any(examples):
        from scrapy_beans.drafting.propose import propose

        return propose(read, name)
    found, reasons = choose_fields([(p, e) for p, e in zip(read, examples) if e])
    return Draft(make_bean(name, found), found, reasons)
