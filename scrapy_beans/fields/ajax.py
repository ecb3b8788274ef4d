"""`Ajax`: a field that is read from a second request."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack
from urllib.parse import urlencode, urljoin, urlsplit

from scrapy_beans.beans import Bean, Field, Kind, fields_of, options_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.pager import Pager
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import Several, arrived, join, then
from scrapy_beans.extraction.paging import PageRows, Paging, Position, RowFinder, Turn, identity, row_finder
from scrapy_beans.extraction.placeholders import Placeholders, as_json, as_word
from scrapy_beans.extraction.plan import PageReader
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.text import ElementField
from scrapy_beans.parsing.page import FetchRequest, Page
from scrapy_beans.routing import compile_template, query_params, without_anchor

logger = logging.getLogger(__name__)

_MAX_PAGES = 100
_MAX_DEPTH = 100


class Ajax(BaseField):
    """A value that is read from a second request.

    A `{name}` in the URL, body or headers is filled from another field or from the page's URL template.
    If one of them has no value, no request is made and the field is missing.

    Args:
        url: Where to send the request. It may be relative to the page.
        read: The field that reads the reply. Without it, the field's bean type reads it, or it is taken as JSON.
        method: The HTTP method. The default is POST with a body, and GET without.
        json: Data to send as a JSON body.
        form: Values to send as a form.
        headers: Headers to add to the request.
        next: A pager, or a field that finds the next page's URL in each reply. The lists of all the pages are joined.
        total: A field that finds in a reply how many rows the site says that the list has.
        max_pages: The most pages to read with `next`.
        **options: The options that every field takes, such as `default=`, `re=` and `parse=`.

    Example:
        ```python
        class Product(Bean, url="https://shop.example/p/{sku}"):
            price: Decimal = Ajax("/api/price?sku={sku}", Json("$.amount"))
        ```
    """

    def __init__(
        self,
        url: str,
        read: Field | None = None,
        *,
        method: str | None = None,
        json: Any = None,
        form: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        next: Field | Pager | None = None,
        total: Field | None = None,
        max_pages: int = _MAX_PAGES,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(**options)
        self.url = url
        self.read = read
        self.method = method
        self.json = json
        self.form = form
        self.headers = headers
        self.next = next
        self.total = total
        self.max_pages = max_pages
        self._adopt(read)

    @property
    def selector(self) -> str:
        return selector_of(self.url, self.read)

    def compile(self, context: CompileContext) -> Reader:
        self._check(context)
        element = context.shape.element
        bean = element.type if self.read is None and element.kind is Kind.BEAN else None
        ask = self._asker(context, bean)
        read = _bean_reader(context, bean) if bean else context.compile(Json("$") if self.read is None else self.read)
        paging, find_rows = self._paging(context, bean), self._row_finder(bean)
        context.needs.ajax_urls.append(self.url)

        async def read_reply(request: FetchRequest, scope: Scope) -> Any:
            return await _read_reply(read, await _open(request, scope, context))

        def start(scope: Scope) -> Any:
            if (request := ask(scope)) is None:
                return None
            if paging is None:
                return read_reply(request, scope.for_later())
            return self._read_pages(request, scope.for_later(), context, read, paging, find_rows)

        return start

    def _check(self, context: CompileContext) -> None:
        if not isinstance(self.url, str) or not self.url:
            raise DeclarationError(f"{self.url!r} is not a URL. Pass a str.")
        if self.method is not None and not (isinstance(self.method, str) and self.method.isalpha()):
            raise DeclarationError(f'method={self.method!r} should be a word such as "POST".')
        if self.json is not None and self.form is not None:
            raise DeclarationError("a request has one body. Pass json= or form=, not both.")
        if not isinstance(self.form, Mapping | None) or not isinstance(self.headers, Mapping | None):
            raise DeclarationError("form= and headers= should be dicts.")
        if type(self.max_pages) is not int or self.max_pages < 1:
            raise DeclarationError(f"max_pages={self.max_pages!r} should be a whole number from 1 up.")
        if self.next is not None and not context.many:
            raise DeclarationError("next= joins the lists of several pages. Annotate the field as a list.")
        if self.total is not None and not context.many:
            raise DeclarationError("total= is the length of a list. Annotate the field as a list.")
        if self.read is None and context.shape.kind is Kind.SCALAR and self.parse is None:
            raise DeclarationError('nothing says how to read the reply. Pass read=, such as Json("$.price").')

    def _asker(self, context: CompileContext, bean: type[Bean] | None) -> Callable[[Scope], FetchRequest | None]:
        templates = Placeholders()
        url, json, form = templates.url(self.url), templates.data(self.json), templates.data(self.form)
        headers = {name: templates.text(str(value)) for name, value in (self.headers or {}).items()}
        has_body = self.json is not None or self.form is not None
        method = (self.method or ("POST" if has_body else "GET")).upper()
        if has_body and "content-type" not in map(str.lower, headers):
            kind = "application/json" if self.form is None else "application/x-www-form-urlencoded"
            headers["Content-Type"] = templates.text(kind)
        context.needs.placeholders += templates.names
        fields = fields_of(context.bean)
        names_host = bool(urlsplit(self.url.strip()).netloc)

        def ask(scope: Scope) -> FetchRequest | None:
            params = scope.reading.params
            values = {name: (scope.values if name in fields else params).get(name) for name in templates.names}
            if any(value is None for value in values.values()):
                return None
            body = "" if not has_body else as_json(json(values)) if self.form is None else _as_form(form(values))
            filled = {name: value(values) for name, value in headers.items()}
            written = url(values).strip()
            # A <base>, or a URL that is all one value from the page, does not choose where the secrets go.
            home = urljoin(scope.page.url, written) if names_host else scope.page.url
            request = FetchRequest(home, method, filled, body.encode(), scope.page, bean)
            return request._sent_to(_resolve(scope.page, written), home)

        return ask

    def _paging(self, context: CompileContext, bean: type[Bean] | None) -> Paging | None:
        """The field's own `next=` and `total=`, or else those of the bean that reads the replies."""
        declared, total = self.next, self.total
        if bean and context.many:
            declared = options_of(bean).next if declared is None else declared
            total = options_of(bean).total if total is None else total
        if declared is None and total is None:
            return None
        templates = PageReader.of(bean).templates if bean else []
        if (name := getattr(declared, "name", None)) and f"{{{name}}}" in urlsplit(self.url).path:
            # The parameter is in the path, where the first page has it from a field of that name.
            parts = re.split(r"(\{[^{}]*\})", urlsplit(self.url).path.lstrip("."))
            groups = dict.fromkeys(parts[1::2], "[^/?]+") | {f"{{{name}}}": f"(?P<{name}>[^/?]+)"}
            pattern = "".join(groups.get(part) or re.escape(part) for part in parts)
            templates = [compile_template(re.compile(rf"{pattern}(?:\?|$)"))] if name.isidentifier() else []
        return Paging(context.bean, context.place, str(context.place), declared, total, context.needs, templates)

    def _row_finder(self, bean: type[Bean] | None) -> RowFinder:
        """A reply's rows are what its selector matches, though some of them may give no value."""
        read = self.read
        if bean and (each := options_of(bean).each):
            return row_finder(each)
        if isinstance(read, Json):
            # The rows of "$.rows[*].stars" are the array's elements, which differ even if their stars do not.
            array, wildcard, _ = read.path.rpartition("[*]")
            holds_markup = not wildcard and read.read is not None and not read.read.reads_json
            if not (read.css or read.xpath or read.dialect or holds_markup or "?" in array):
                return row_finder(array + wildcard, spreads=False) if wildcard else row_finder(read.path)
        elif isinstance(read, ElementField) and read.css:
            return row_finder(read.css)
        return partial(_rows_of_reply, is_whole=read is None)

    async def _read_pages(
        self,
        request: FetchRequest,
        scope: Scope,
        context: CompileContext,
        read: Reader,
        paging: Paging,
        find_rows: RowFinder,
    ) -> Any:
        pages: list[Any] = []
        seen: set[str] = set()
        turns, is_required = scope.reading.outcome.turns, any(field.required for field in context.fields)

        async def read_one(position: Position) -> Turn | None:
            """None if the page is one that the list has had."""
            if (key := identity(position.request, headers=position.by_headers)) in seen:
                return None
            reply = await _open(position.request, scope, context)
            landed = identity(replace(position.request, url=reply.page.url), headers=position.by_headers)
            if landed in seen:
                return None
            seen.update((key, landed))
            if paging.is_no_page(position, reply.page):
                return paging.past_end(position)
            found: Several | FieldFailure
            try:
                found = Several(await _read_reply(read, reply) or ())
            except FieldFailure as failure:
                # Every element of this page was bad, which costs those elements; a bad page costs the field.
                if not failure.of_elements:
                    raise
                found = failure
            values = found if isinstance(found, Several) else []
            rows = find_rows(reply.page, values)
            paging.check_for_error(position, reply.page, rows)
            turn = await paging.turn(position, reply, rows)
            if not turn.is_past_end:
                pages.append(found)
            return turn

        position: Position | None = Position(request, request)
        while position is not None:
            # The one request that may show a counted list to have ended is not held against the limit.
            if position.pages > self.max_pages or (position.pages == self.max_pages and not paging.may_end(position)):
                del pages[self.max_pages :]
                self._report_cut(scope, context, paging, position)
                break
            try:
                turn = await read_one(position)
            except Exception as error:
                failure = FieldFailure.of(error)
                is_absent = failure.kind == "not_found"
                if paging.may_end(position) and (is_absent or position.has_all):
                    turn = paging.past_end(position)
                else:
                    turn = paging.failed(position, failure.fault, may_step=not (is_absent or is_required))
                    if turn.next is None:
                        # With no page read, the field has simply failed.
                        turns += [turn] * (position.pages > position.failures)
                        raise
                    pages.append(failure)
            if turn is None:
                break
            turns.append(turn)
            if turn.error is not None:
                raise turn.error
            if turn.cut:
                _cut_short(scope, context, ReadError(turn.cut.rstrip(".")))
            position = turn.next
        return join(pages, scope, context.place)

    def _report_cut(self, scope: Scope, context: CompileContext, paging: Paging, position: Position) -> None:
        cut = ReadError(f"the list goes on after {self.max_pages} pages", "Raise max_pages= to read the rest.")
        if self.max_pages == _MAX_PAGES:
            scope.reading.outcome.turns.append(Turn(paging.name, position.request.url, position, cut=str(cut)))
            _cut_short(scope, context, cut)
        else:
            # A limit that the user chose is no failure, and must not count against the crawl's health.
            scope.reading.outcome.is_capped = True
            logger.warning("%s", context.place.problem(cut, scope.page.url).message)


def _cut_short(scope: Scope, context: CompileContext, cut: ReadError) -> None:
    if any(field.required for field in context.fields):
        raise cut
    scope.report(context.place, cut)
    scope.note_failed(context.place.field)


def _rows_of_reply(page: Page, values: Any, *, is_whole: bool) -> PageRows:
    data = page._json_or_error if is_whole and not page._is_markup else None
    return PageRows.of(data if isinstance(data, list) else values)


async def _read_reply(read: Reader, reply: Scope) -> Any:
    """A reply that should be JSON and is not, such as a block page, is a call that failed."""
    problems = reply.reading.outcome.problems
    try:
        return await arrived(read(reply))
    except Exception as error:
        if _is_not_json(reply.page) and not (isinstance(error, FieldFailure) and error.reported):
            failure = FieldFailure.of(error)
            failure.kind = "download"
            raise failure from None
        raise
    finally:
        if _is_not_json(reply.page):
            problems[:] = [
                replace(each, cause="download") if each.url == reply.page.url and each.cause == "unreadable" else each
                for each in problems
            ]


def _is_not_json(page: Page) -> bool:
    """Only if a field has tried to read it as JSON."""
    return isinstance(vars(page).get("_json_or_error"), ReadError) and page._is_markup and page.status != 204


def _resolve(page: Page, url: str) -> str:
    return without_anchor(urljoin(page._base_url, url.strip()))


def _as_form(form: Mapping[str, Any]) -> str:
    lists = {name: value if isinstance(value, list) else [value] for name, value in form.items()}
    return urlencode([(name, as_word(each)) for name, values in lists.items() for each in values if each is not None])


async def _open(request: FetchRequest, scope: Scope, context: CompileContext) -> Scope:
    """Fetch the reply, and return the scope that reads it."""
    reading = scope.reading
    step = (context.place, request.url, request.body)
    if step in reading.chain or len(reading.chain) >= _MAX_DEPTH:
        raise ReadError(f"the reply of {request.url} leads to requests without end", "Use a followed Link instead.")
    page = await reading.download(request)
    if reading.observer is not None:
        reading.observer.reply_received(context.place.field, scope, page)
    declared = options_of(request.bean).encoding if request.bean else None
    page = page._decoded_as(declared, reading.url_encoding or scope.page._url_encoding)
    encoding = declared or reading.url_encoding or (page._url_encoding if "%" in page.url else None)
    query = query_params(page.url, encoding)
    params = {**query, **reading.params}
    if request.bean is not None and (own := PageReader.of(request.bean).match(page.url, encoding)) is not None:
        params = {**reading.params, **query, **own}
    reading = replace(reading, params=params, url_encoding=encoding, chain=(*reading.chain, step))
    return Scope(reading, page, scope.values, scope.links)


def _bean_reader(context: CompileContext, bean: type[Bean]) -> Reader:
    if any(field.re is not None or field.parse is not None for field in context.fields):
        raise DeclarationError("re= and parse= need a value to work on. Pass read=, or put them on the bean's fields.")
    context.needs.nested.append(bean)
    reader = PageReader.of(bean)
    has_rows, many = options_of(bean).each is not None, context.many

    def read(scope: Scope) -> Any:
        data = None if has_rows or scope.page._is_markup else scope.page._json_or_error
        if isinstance(data, list):
            if many:
                return reader.read_array([data], scope)
            BeanReader.of(bean).check_data(data)
        return reader.read(scope)

    return read if many else lambda scope: then(read(scope), lambda beans: beans[0])
