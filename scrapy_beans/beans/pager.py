"""The interface of a pager, and the page of a list as a pager sees it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from scrapy_beans.beans.field import Field, RecordsArguments
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.page import FetchRequest, Page
from scrapy_beans.parsing.parameters import parameter, with_parameter
from scrapy_beans.routing import UrlTemplate, query_params

_POSITION = re.compile(
    r"p|pg|paged?|page[-_]?(no|num|number|index|token)|page\[(number|offset|cursor|after)]"
    r"|[$_]?(offset|skip|start|from|cursor|after|next|continue)",
    re.I,
)
_PAGE_IN_PATH = re.compile(r"/page[-/_]?([0-9]+)\b", re.I)
_BEGINNINGS = ("", "0", "1", "*")


class NoWayOn(ReadError):
    """The site says that the list goes on, and does not say where. Asking again would not help."""


@dataclass(frozen=True)
class ListPage:
    """One page of a list.

    `request` is what was asked for, and `first` is the request for the list's first page. `page` is the reply, `rows`
    the number of its rows, and `values` holds what the pager's `fields` found in it.
    """

    request: FetchRequest
    first: FetchRequest
    page: Page
    rows: int = 0
    values: Mapping[str, Any] = field(default_factory=dict)
    templates: Sequence[UrlTemplate] = ()

    def param(self, name: str) -> Any:
        """The request's parameter of that name or JSONPath, or None if it has none."""
        return parameter(self.request, name, self.templates)

    def with_params(self, values: Mapping[str, Any], request: FetchRequest | None = None) -> FetchRequest:
        """The page's request, or the one given, with these parameters set."""
        request = request or self.request
        for name, value in values.items():
            request = with_parameter(request, name, value, self.templates)
        return request


class Pager(RecordsArguments):
    """Says which request follows a page of a list. Subclass it for a site that the built-in pagers do not fit.

    One pager serves every list of its bean or field, in any worker, so it must keep no state between pages.

    Example:
        ```python
        from scrapy_beans import Json, Pager


        class SinceId(Pager):
            fields = {"last": Json("$[-1].id")}

            def next_request(self, page):
                return page.with_params({"since": page.values["last"]}) if page.rows else None
        ```
    """

    fields: Mapping[str, Field] = MappingProxyType({})
    """What to read from each whole page into `page.values`. A field that finds nothing gives None."""

    counts_pages = False
    """True if it would go on for ever. Its list then ends at an empty page, a 404, or a page that repeats."""

    # Whether a page that repeats the one before is the end, though an empty one is not.
    _ends_at_repeat = False

    def next_request(self, page: ListPage) -> FetchRequest | str | None:
        """The request for the next page, or only its URL, which may be relative. None ends the list."""
        raise NotImplementedError

    def after_failure(self, page: ListPage) -> FetchRequest | str | None:
        """The request that follows a page which failed, if `page.request` is enough to tell."""
        return None

    def is_first(self, page: ListPage) -> bool:
        """Whether the request asks for the beginning of its list. Only such a list is held to its `total`."""
        url = page.request.url
        places = [value for name, value in query_params(url).items() if _POSITION.fullmatch(name)]
        return all(place in _BEGINNINGS for place in (*places, *_PAGE_IN_PATH.findall(url.partition("?")[0])))

    def check(self) -> None:
        """Raise `DeclarationError` if the arguments cannot work. It is called before the first request."""
