"""A bean compiled with all that it leads to, and the reading of a page with it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from types import MappingProxyType
from typing import Any

from scrapy_beans.beans import Bean, fields_of, inherited_url, options_of
from scrapy_beans.beans.options import suggest
from scrapy_beans.beans.shapes import UnresolvedName
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.bean_reader import BeanReader, nested_readers
from scrapy_beans.extraction.conditions import page_test
from scrapy_beans.extraction.excerpts import compile_until
from scrapy_beans.extraction.failure import FieldFailure, FieldRef
from scrapy_beans.extraction.file_store import store_file_of
from scrapy_beans.extraction.matches import arrived, every, is_absent, then
from scrapy_beans.extraction.outcome import Outcome
from scrapy_beans.extraction.paging import BeanPaging, Position
from scrapy_beans.extraction.scope import FieldObserver, PartialItem, Reader, Reading, Scope, gather_links
from scrapy_beans.parsing.encoding import check_encoding
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.parsing.json import compile_path
from scrapy_beans.parsing.page import Fetch, FetchRequest, Page
from scrapy_beans.routing import compile_template


class PageReader:
    """`read` is a reader of the list of beans on a page: one, or one for each match of `each`."""

    def __init__(self, bean: type[Bean]) -> None:
        options = options_of(bean)
        self.place = FieldRef.of(bean, "each", options.each or "")
        self._read_bean = BeanReader.of(bean).read
        option = "url"
        try:
            self.templates = [compile_template(url) for url in inherited_url(bean)]
            option = "exclude"
            self.excluded = [compile_template(url) for url in options.exclude]
            option = "encoding"
            if options.encoding:
                check_encoding(options.encoding)
            option = "until"
            self._row_at = compile_until(options.until)
            # A base with no fields only lends its options to the beans that have them.
            if options.until and fields_of(bean) and (options.each or "$").startswith("$"):
                raise DeclarationError("it ends each row of elements, so it needs a CSS selector in each= beside it.")
            option = "each"
            self.read = self._compile(options.each)
            option = "only_if"
            if options.only_if:
                self.read = partial(_read_if, page_test(options.only_if), self.read)
        except DeclarationError as error:
            raise DeclarationError(f"{bean.__name__}.{option}: {error}") from None

    @classmethod
    def of(cls, bean: type[Bean]) -> PageReader:
        compiled = bean.__bean__.compiled
        if cls not in compiled:
            compiled[cls] = cls(bean)
        reader: PageReader = compiled[cls]
        return reader

    def match(self, url: str, encoding: str | None) -> dict[str, str] | None:
        """The parameters of the first template that fits."""
        return next((found for each in self.templates if (found := each.match(url, encoding)) is not None), None)

    def read_array(self, matches: list[Any], scope: Scope) -> Any:
        rows = [row for match in matches for row in (match if isinstance(match, list) else [match])]
        return every((row for row in rows if not is_absent(row)), scope, self._read_value, self.place)

    def _compile(self, each: str | None) -> Reader:
        if each is None:
            return lambda scope: then(self._read_bean(scope.copy()), lambda bean: [bean])
        if each.startswith("$"):
            path = compile_path(each)
            return lambda scope: self._noting_gap(self.read_array(self._find(path.find, scope), scope), scope)
        query = compile_css(each)
        return lambda scope: self._noting_gap(
            every(query.all(scope.page._document, None), scope, self._read_row, self.place), scope
        )

    def _find(self, find: Callable[[Any], list[Any]], scope: Scope) -> list[Any]:
        try:
            return find(scope.page._json())
        except Exception:
            scope.reading.outcome.gaps.append((self.place, "lost", scope.page))
            raise

    def _noting_gap(self, beans: Any, scope: Scope) -> Any:
        outcome = scope.reading.outcome
        if not outcome.reads:
            outcome.gaps.append((self.place, "missing", scope.page))
        return beans

    def _read_row(self, node: Any, scope: Scope) -> Any:
        return self._read_bean(self._row_at(node, scope), not scope.reading.chain)

    def _read_value(self, data: Any, scope: Scope) -> Any:
        return self._read_bean(scope.at_data(data), not scope.reading.chain)


def _read_if(is_own: Callable[[Page], bool], read: Reader, scope: Scope) -> Any:
    if is_own(scope.page):
        return read(scope)
    # An `Ajax` reply of another kind only leaves its field with no value.
    if not scope.reading.chain:
        scope.reading.outcome.declined_by = "only_if"
    return None


@dataclass(frozen=True)
class Plan:
    """What the crawl must know of a bean before its first request."""

    bean: type[Bean]
    reachable: frozenset[type[Bean]]
    forced: frozenset[type[Bean]]
    ajax_urls: tuple[str, ...]
    wants_trail: bool
    variable_names: tuple[str, ...]
    # The `{name}`s that are no field, so that the page's URL has to supply them.
    parameters: tuple[tuple[FieldRef, str], ...]
    # The bean's own fields that have `download=True`.
    downloads: tuple[FieldRef, ...]
    reader: PageReader
    paging: BeanPaging | None

    def start(self, reading: Reading) -> Any:
        """Read the page as far as it goes without waiting: the outcome, or a coroutine that gives it."""
        scope = Scope(reading, reading.page, PartialItem(), [])
        if reading.page._format and not reading.may_block:
            return self._finish(scope, self._read_document(scope))
        try:
            if reading.page._format:
                reading.page._converted()
            beans = self.reader.read(scope)
        except Exception as error:
            return self._conclude(scope, error=error)
        return self._conclude(scope, beans) if isinstance(beans, list | None) else self._finish(scope, beans)

    async def _read_document(self, scope: Scope) -> Any:
        await scope.page._convert_aside()
        # A bad document fails here as a whole, and not field by field, which would leave a bean of defaults.
        scope.page._converted()
        return await arrived(self.reader.read(scope))

    async def _finish(self, scope: Scope, pending: Any) -> Outcome:
        try:
            beans = await pending
        except Exception as error:
            return self._conclude(scope, error=error)
        return self._conclude(scope, beans)

    def _conclude(self, scope: Scope, beans: list[Bean] | None = None, error: Exception | None = None) -> Outcome:
        outcome = scope.reading.outcome
        if isinstance(error, FieldFailure) and error.reported:
            outcome.fatal = error.cause
        elif error is not None:
            place = self.reader.place
            if isinstance(scope.page._html, ReadError):
                place = replace(place, field="document", selector="")
            outcome.fatal = place.problem(error, scope.page.url, dropped=True)
            outcome.problems.append(outcome.fatal)
        outcome.beans = beans or []
        gather_links(scope.links, scope.reading)
        return outcome


async def read_page(
    bean: type[Bean],
    page: Page,
    *,
    fetch: Fetch,
    params: Mapping[str, str],
    carried: Mapping[str, Any] = MappingProxyType({}),
    carried_failed: Collection[str] = (),
    trail: Sequence[str] = (),
    observer: FieldObserver | None = None,
    position: Position | None = None,
) -> Outcome:
    """Read a page with one bean. A bad page, field, reply or user function is a problem in the outcome.

    `position` is the page's place in the bean's list. By default it is the first page, asked for by its URL.
    """
    plan = plan_of(bean)
    if plan.paging and position and plan.paging.is_no_page(position, page):
        return Outcome(turn=plan.paging.past_end(position))
    page = page._decoded_as(options_of(bean).encoding)
    encoding = page._encoding_of(page.url)
    if plan.reader.templates and not options_of(bean).url:
        params = {**params, **(plan.reader.match(page.url, encoding) or {})}
    reading = Reading(
        page,
        partial(_fetch_converted, fetch),
        params,
        carried,
        trail,
        plan.variable_names,
        url_encoding=encoding,
        carried_failed=carried_failed,
        store_file=store_file_of(fetch),
        observer=observer,
    )
    outcome: Outcome = await arrived(plan.start(reading))
    if plan.paging and page.url and outcome.stop is None:
        request = FetchRequest(page.url)
        return await plan.paging.conclude(position or Position(request, request), reading)
    return outcome


async def _fetch_converted(fetch: Fetch, request: FetchRequest) -> Page:
    reply = await fetch(request)
    if isinstance(reply, Page) and reply._format and 200 <= reply.status < 300:
        await reply._convert_aside()
        if request.bean:
            reply._converted()
    return reply


def plan_of(bean: type[Bean]) -> Plan:
    """Compile the bean, once, with every bean that it leads to; or raise `DeclarationError`."""
    if not (isinstance(bean, type) and issubclass(bean, Bean)) or bean is Bean:
        raise DeclarationError(f"{bean!r} is not a bean. Pass a subclass of Bean.")
    compiled = bean.__bean__.compiled
    if Plan not in compiled:
        compiled[Plan] = _compile(bean)
    plan: Plan = compiled[Plan]
    return plan


def _compile(bean: type[Bean]) -> Plan:
    reader = PageReader.of(bean)
    reachable = nested_readers([bean], forced=True)
    forced = frozenset(other for each in reachable for step in each.steps for other in step.needs.forced)
    for root in (bean, *forced):
        _check_parameters(root)
    needs = [step.needs for each in nested_readers([bean]) for step in each.steps]
    options = options_of(bean)
    paging = None if options.next is None and options.total is None else BeanPaging(bean, reader.templates)
    needs += [paging.needs] if paging else []
    return Plan(
        bean,
        reachable=frozenset(each.bean for each in reachable),
        forced=forced,
        ajax_urls=tuple(dict.fromkeys(url for each in needs for url in each.ajax_urls)),
        wants_trail=any(each.trail for each in needs),
        variable_names=tuple(dict.fromkeys(name for each in needs for name in each.variables)),
        parameters=tuple((place, name) for _, place, name in _parameters(bean, set())),
        downloads=tuple(step.place for step in BeanReader.of(bean).steps if step.needs.downloads),
        reader=reader,
        paging=paging,
    )


def _parameters(bean: type[Bean], seen: set[type[Bean]]) -> Iterator[tuple[type[Bean], FieldRef, str]]:
    seen.add(bean)
    for step in BeanReader.of(bean).steps:
        yield from ((bean, step.place, name) for name in step.needs.placeholders if name not in fields_of(bean))
        for nested in step.needs.nested:
            # A nested bean with URL templates takes its parameters from those.
            if nested not in seen and not inherited_url(nested):
                yield from _parameters(nested, seen)


def _check_parameters(root: type[Bean]) -> None:
    known = sorted({name for template in PageReader.of(root).templates for name in template.names})
    for bean, place, name in _parameters(root, set()):
        fields = list(fields_of(bean))
        # With no template, an enclosing bean or the query may yet supply the name: only a near miss is surely wrong.
        if name not in known and (inherited_url(root) or get_close_matches(name, fields, cutoff=0.9)):
            raise unknown_placeholder(place, name, fields + known)


def unknown_placeholder(place: FieldRef, name: str, known: list[str]) -> DeclarationError:
    return DeclarationError(
        f"{place}: {{{name}}} is neither a field nor a parameter of the URL template. {suggest(name, known)} "
        "For a query parameter, add a Param field."
    )


def check_new_bean(bean: type[Bean]) -> None:
    """Compile the fields, so that a fault shows at the class statement. Names that are not yet defined must wait."""
    with suppress(UnresolvedName):
        plan_of(bean)
