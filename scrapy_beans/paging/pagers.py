"""The pagers that come with the package."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from scrapy_beans.beans import Field
from scrapy_beans.beans.pager import ListPage, NoWayOn, Pager
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.paging import UrlPager, is_same_request
from scrapy_beans.parsing.forms import Form
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.parsing.html.links import absolute
from scrapy_beans.parsing.page import FetchRequest, Page
from scrapy_beans.parsing.parameters import check_name

_LINK = re.compile(r'<([^<>]*+)>((?:"[^"]*+"|[^,"<]|(?!))*+)')
_LINK_PARAMETER = re.compile(r';\s*+([\w*-]++)\s*+=\s*+(?:"([^"]*+)"|([^\s;]*+))')
_RELATED = compile_css("link[rel][href], a[rel][href]")


class NextLink(UrlPager):
    """The next page is the `rel="next"` of the `Link` header, or else of a `<link>` or an `<a>`.

    Example:
        ```python
        class Issue(Bean, url="/api/issues", each="$[*]", next=NextLink()):
            title: str = Json("$.title")
        ```
    """

    def __init__(self) -> None:
        pass

    def next_request(self, page: ListPage) -> str | None:
        return next(_related(page.page, "next"), None)

    def is_first(self, page: ListPage) -> bool:
        return super().is_first(page) and not any(_related(page.page, "prev"))


def _related(page: Page, relation: str) -> Iterator[str]:
    header = ", ".join(value for name, value in page.headers.items() if name.lower() == "link")
    for target, parameters in _LINK.findall(header):
        given = (quoted or bare for name, quoted, bare in _LINK_PARAMETER.findall(parameters) if name.lower() == "rel")
        if relation in next(given, "").lower().split() and (url := absolute(page.url, target)):
            yield url
    if page._is_markup:
        attribute = page._document.attribute
        for node in _RELATED.all(page._document, None):
            is_related = relation in (attribute(node, "rel") or "").lower().split()
            if is_related and (url := page._link(attribute(node, "href") or "")):
                yield url


class _Counter(Pager):
    """Adds to a parameter that is a whole number."""

    counts_pages = True
    name: str
    start = 0

    def check(self) -> None:
        check_name(self.name)
        if type(self.start) is not int:
            raise DeclarationError(f"the start {self.start!r} should be a whole number.")

    def is_first(self, page: ListPage) -> bool:
        return self._number(page) <= self.start

    def _number(self, page: ListPage) -> int:
        value = page.param(self.name)
        if value is None or value == "":
            return self.start
        if not re.fullmatch("-?[0-9]{1,18}", str(value)):
            raise ReadError(f"the parameter {self.name} is {str(value)[:80]!r}, which is not a whole number")
        return int(value)

    def _plus(self, page: ListPage, step: int) -> FetchRequest:
        number, old = self._number(page) + step, page.param(self.name)
        # A number that was written as text stays text, with its leading zeros.
        value = str(number).zfill(len(old) * old.startswith("0")) if isinstance(old, str) else number
        return page.with_params({self.name: value})


class PageNumber(_Counter):
    """The next page is a parameter plus one. The list ends at an empty page, a 404, or a page that repeats.

    Args:
        name: A parameter of the query, the form or the URL template, or a JSONPath into the JSON body.
        start: The number of the first page, at which a request without the parameter is.

    Example:
        ```python
        class User(Bean, url="/api/users", each="$.results[*]", next=PageNumber("page")):
            id: int = Json("$.id")
        ```
    """

    def __init__(self, name: str, start: int = 1) -> None:
        self.name = name
        self.start = start

    def next_request(self, page: ListPage) -> FetchRequest:
        return self._plus(page, 1)

    def after_failure(self, page: ListPage) -> FetchRequest:
        return self._plus(page, 1)


class Offset(_Counter):
    """The next page is a parameter plus the number of rows read. The list ends as with `PageNumber`.

    Args:
        name: A parameter of the query, the form or the URL template, or a JSONPath into the JSON body.

    Example:
        ```python
        class User(Bean, url="/api/users", each="$.results[*]", next=Offset("offset")):
            id: int = Json("$.id")
        ```
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def next_request(self, page: ListPage) -> FetchRequest:
        return self._plus(page, page.rows)


class Cursor(Pager):
    """The next page is a parameter set to a value that this page gives.

    Args:
        name: A parameter of the query, the form or the URL template, or a JSONPath into the JSON body.
            With None, `value` is an object, and all its members are set on the list's first request.
        value: The field that reads the cursor. The list ends when it has no value.
        more: A field that is false on the last page.

    Example:
        ```python
        class Message(Bean, url="/api/messages", each="$.messages[*]", next=Cursor("after", Json("$.cursor"))):
            text: str = Json("$.text")
        ```
    """

    def __init__(self, name: str | None, value: Field, more: Field | None = None) -> None:
        self.name = name
        self.fields = {"value": value} if more is None else {"value": value, "more": more}

    def check(self) -> None:
        if self.name is not None:
            check_name(self.name)

    def next_request(self, page: ListPage) -> FetchRequest | None:
        value, more = page.values["value"], _says_more(page)
        if more is False:
            return None
        request = None if value is False or value in (None, {}, []) else self._request(page, value)
        if request and not is_same_request(request, page.request):
            return request
        if more:
            raise NoWayOn("the page says that there is more, and gives no new cursor", "Check the cursor's field.")
        return None

    def _request(self, page: ListPage, value: Any) -> FetchRequest:
        if self.name is not None:
            return page.with_params({self.name: value})
        if not isinstance(value, dict):
            raise ReadError(f"the cursor {str(value)[:80]!r} is not an object", "Name the parameter that takes it.")
        return page.with_params({name: each for name, each in value.items() if each is not None}, page.first)

    def is_first(self, page: ListPage) -> bool:
        if self.name is not None:
            return page.param(self.name) in (None, "", "*", "0", 0)
        members = page.values.get("value")
        return super().is_first(page) and not (isinstance(members, dict) and any(map(page.param, members)))


class Submit(Pager):
    """The next page is the reply to a form of this page, which is sent as a browser would send it.

    Args:
        css: A CSS selector for the form.
        values: Values to send in the place of the form's own. A button is pressed only if it is named here.
        more: A field that is false on the last page.

    Example:
        ```python
        next_page = Submit("form", {"__EVENTTARGET": "grid$next"}, more=Exists("a.next"))


        class Firm(Bean, url="/firms.aspx", each="tr.firm", next=next_page):
            name: str = Text("td")
        ```
    """

    # A form's tokens may be new every time, even when the last page comes again.
    _ends_at_repeat = True

    def __init__(self, css: str, values: Mapping[str, str] | None = None, more: Field | None = None) -> None:
        self.css = css
        self.values = {} if values is None else values
        self.fields = {} if more is None else {"more": more}

    def check(self) -> None:
        if not isinstance(self.css, str):
            raise DeclarationError(f'{self.css!r} is not a CSS selector. Give one such as "form#results".')
        compile_css(self.css)
        values = self.values
        if not isinstance(values, Mapping) or not all(
            isinstance(text, str) for each in values.items() for text in each
        ):
            raise DeclarationError(f"the values {values!r} should be names, each with a string.")

    def next_request(self, page: ListPage) -> FetchRequest | None:
        if (more := _says_more(page)) is False:
            return None
        element = compile_css(self.css).first(page.page._document, None)
        if element is None:
            if more:
                raise ReadError(f'the page says that there is more, and "{self.css}" matches no form')
            return None
        if isinstance(element, str) or element.tag != "form":
            raise ReadError(f'"{self.css}" matches an element that is not a form', "Select the <form> itself.")
        form = Form(page.page, element)
        sent = form.request(self.values, form.button(self.values))
        kept = {name: value for name, value in page.request.headers.items() if name.lower() != "content-type"}
        request = replace(sent, headers={**kept, **sent.headers})
        if more and is_same_request(request, page.request):
            raise NoWayOn("the page says that there is more, and its form is the one that was just sent")
        return request


def _says_more(page: ListPage) -> bool | None:
    """None if the pager has no `more`, or it found nothing."""
    more = page.values.get("more")
    return None if more is None else str(more).strip().lower() not in ("false", "0", "no")
