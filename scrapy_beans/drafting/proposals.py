"""A field that drafting proposes, and running it through the real extraction."""

import types
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

from scrapy_beans.beans import Bean, Field
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.extract import read_offline

Source = Literal["schema", "data", "meta", "label", "attribute", "text"]


@dataclass(frozen=True)
class Proposal:
    """One line of a bean, without its name."""

    annotation: Any
    field: Field
    evidence: str = ""
    """Why it is believed, as a clause for the user."""

    def read(self, page: Page) -> Any:
        """The field's value on the page, or None if it has none, fails or cannot be declared."""
        try:
            outcome = read_offline(make_bean("Item", {"value": self}), page, None)
        except DeclarationError:
            return None
        return cast(Any, outcome.beans[0]).value if outcome.beans and not outcome.problems else None


@dataclass(frozen=True)
class Candidate(Proposal):
    """A proposal that was found from a value, with what ranks it among the others."""

    stability: float = 0
    """From 0 to about 1. A named place has 0.7 or more, and one that is right by position or by luck under 0.4."""
    source: Source = "text"
    place: Hashable = None
    """The element or the path that holds the value. Several candidates may read the same one."""
    names: str = ""
    """The names that lead to the value, to compare with the field's own."""


class PageValues(NamedTuple):
    """What a field read on a page's kept copy, and what it and its repair read there today."""

    url: str
    is_kept: bool
    before: Any
    broken: Any
    mended: Any


@dataclass(frozen=True)
class Mended(Proposal):
    """A proposal that takes the place of a broken field."""

    pages: tuple[PageValues, ...] = ()


def make_bean(name: str, fields: Mapping[str, Proposal], base: type[Bean] = Bean, /, **options: Any) -> type[Bean]:
    """Build the class that a class statement with these fields and class options would build."""
    body: dict[str, Any] = {key: each.field for key, each in fields.items()}
    body |= {"__module__": __name__, "__annotations__": {key: each.annotation for key, each in fields.items()}}
    return types.new_class(name, (base,), options, lambda namespace: namespace.update(body))
