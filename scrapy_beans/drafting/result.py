"""`Draft`, which both drafting and repair return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scrapy_beans.beans import Bean
from scrapy_beans.drafting.proposals import Proposal


@dataclass(frozen=True)
class Draft:
    """A bean that `draft` or `repair` has made."""

    bean: type[Bean]
    found: Mapping[str, Proposal] = field(default_factory=dict)
    """The fields that were drafted or mended."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """For each field that was not found or mended, why not and what to do."""
    listings: Sequence[type[Bean]] = ()
    """The beans that lead to `bean`."""
    starts: Sequence[str] = ()

    @property
    def missing(self) -> list[str]:
        return list(self.reasons)
