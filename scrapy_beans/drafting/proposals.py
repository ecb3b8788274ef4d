"""A field that drafting proposes, and running it through the real extraction."""

import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from scrapy_beans.beans import Bean, Field
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.extract import read_offline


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


def make_bean(name: str, fields: Mapping[str, Proposal], base: type[Bean] = Bean, /, **options: Any) -> type[Bean]:
    """Build the class that a class statement with these fields and class options would build."""
    body: dict[str, Any] = {key: each.field for key, each in fields.items()}
    body |= {"__module__": __name__, "__annotations__": {key: each.annotation for key, each in fields.items()}}
    return types.new_class(name, (base,), options, lambda namespace: namespace.update(body))
