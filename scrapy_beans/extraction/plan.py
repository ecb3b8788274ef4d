"""A bean compiled with all that it leads to, and the reading of a page with it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from types import MappingProxyType
from typing import Any

from scrapy_beans.beans import Bean, fields_of, inherited_url, options_of
from scrapy_beans.beans.bean import CREATION_CHECKS
from scrapy_beans.beans.namespace import UnresolvedName
from scrapy_beans.beans.options import suggest
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.bean_reader import BeanReader, nested_readers
from scrapy_beans.extraction.failure import FieldFailure, FieldRef
from scrapy_beans.extraction.matches import arrived
from scrapy_beans.extraction.outcome import Outcome
from scrapy_beans.extraction.page_reader import PageReader
from scrapy_beans.extraction.scope import PartialItem, Reading, Scope, found_links
from scrapy_beans.parsing.page import Fetch, FetchRequest, Page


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
                place = FieldRef(place.bean, "document")
            outcome.fatal = place.problem(error, scope.page.url, dropped=True)
            outcome.problems.append(outcome.fatal)
        outcome.beans = beans or []
        outcome.links = list(found_links(scope.links))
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
) -> Outcome:
    """Read a page with one bean. A bad page, field, reply or user function is a problem in the outcome."""
    plan = plan_of(bean)
    page = page._decoded_as(options_of(bean).encoding)
    encoding = page._encoding_of(page.url)
    if plan.reader.templates and not options_of(bean).url:
        params = {**params, **(plan.reader.match(page.url, encoding) or {})}
    fetch, names = partial(_fetch_converted, fetch), plan.variable_names
    reading = Reading(page, fetch, params, carried, trail, names, url_encoding=encoding, carried_failed=carried_failed)
    outcome: Outcome = await arrived(plan.start(reading))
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
    )


def _parameters(bean: type[Bean], seen: set[type[Bean]]) -> Iterator[tuple[type[Bean], FieldRef, str]]:
    seen.add(bean)
    for step in BeanReader.of(bean).steps:
        yield from ((bean, step.place, name) for name in step.needs.placeholders if name not in fields_of(bean))
        for nested in step.needs.nested:
            # One with templates of its own answers for its names itself.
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


def _check_at_creation(bean: type[Bean]) -> None:
    with suppress(UnresolvedName):
        plan_of(bean)


CREATION_CHECKS.append(_check_at_creation)
