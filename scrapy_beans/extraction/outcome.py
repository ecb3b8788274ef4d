"""What came of reading a page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from scrapy_beans.beans import Bean

if TYPE_CHECKING:
    from scrapy_beans.extraction.failure import FieldRef
    from scrapy_beans.extraction.paging import Turn
    from scrapy_beans.parsing.page import Page

Gap = Literal["missing", "lost", "unread"]
"""Why a field has no value: nothing matched, an error cost it, or its bean was already dropped."""

Cause = Literal["missing", "require_any", "unreadable", "download", "not_found", "code"]
"""Why there is a problem. A `download` may work at another try, while `not_found` is the site's answer, 404 or 410."""


@dataclass(slots=True)
class FoundLink:
    """A link to follow. `bean` is the one that `follow=` forces, and `source` is "Bean.field"."""

    url: str
    bean: type[Bean] | None
    carried: dict[str, Any]
    start: bool
    source: str
    # The names in `carry` whose fields failed.
    carried_failed: Sequence[str] = ()
    # Why it is among the `unfollowed`: "when", "exclude", or "undecided" if its `when=` has no answer.
    left_by: str = ""


@dataclass(frozen=True, slots=True)
class Problem:
    """A field that failed, or a required one that is `missing`. If `dropped`, it cost its row or item."""

    bean: str
    field: str
    selector: str
    url: str
    text: str | None
    message: str
    cause: Cause
    dropped: bool

    @property
    def missing(self) -> bool:
        return self.cause in ("missing", "require_any")


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """A row of a table that is neither a header nor data. `kind` says what it is, as in "a footer row"."""

    bean: str
    kind: str
    text: str

    def __str__(self) -> str:
        return f'{self.kind}, "{self.text}"' if self.text else self.kind


@dataclass(slots=True)
class FilteredRow:
    """A row with a key, of a bean whose `when=` or `clean` may leave it out."""

    bean: type[Bean]
    read_key: Callable[[], dict[str, Any] | None]
    """The key's values as the page has them. None if they cannot be told."""
    is_left_out: bool


@dataclass(slots=True)
class Outcome:
    """`beans` are the top-level ones; `built` are those at any depth that define `more_requests`."""

    beans: list[Bean] = field(default_factory=list)
    built: list[Bean] = field(default_factory=list)
    # Every bean that was built, at any depth.
    made: list[Bean] = field(default_factory=list)
    links: list[FoundLink] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    discarded: int = 0
    # How many rows the page's `each` matched, before any was dropped or left out.
    rows: int = 0
    # The links that would be in `links` but for `when=` or `exclude=`.
    unfollowed: list[FoundLink] = field(default_factory=list)
    # How many beans the class option `when=` left out, and how many it kept, by name.
    left_out: dict[str, int] = field(default_factory=dict)
    kept: dict[str, int] = field(default_factory=dict)
    filtered_rows: list[FilteredRow] = field(default_factory=list)
    skipped_rows: list[SkippedRow] = field(default_factory=list)
    # "only_if" or "exclude", if that option says that the page is not this bean's, so that nothing was read.
    declined_by: str = ""
    # How often each bean was read, by name. A field had a value every time but for its gaps.
    reads: dict[str, int] = field(default_factory=dict)
    gaps: list[tuple[FieldRef, Gap, Page]] = field(default_factory=list)
    # The fields that failed in whole or in part, by the `id` of the values of each bean that is still being read.
    failed: dict[int, set[str]] = field(default_factory=dict)
    # How many of the problems a field has already looked through for its own.
    problems_seen: int = 0
    # What the page means for its bean's list, and each `Ajax` reply for its field's.
    turn: Turn | None = None
    turns: list[Turn] = field(default_factory=list)
    # Whether a field's list goes on past the `max_pages` that the user chose.
    is_capped: bool = False
    # The problem that left the page with no bean.
    fatal: Problem | None = None
    # The `CloseSpider` that a user's code raised. It is kept until the requests in flight have ended.
    stop: Exception | None = None

    def note_failed(self, values: object, name: str) -> None:
        self.failed.setdefault(id(values), set()).add(name)
