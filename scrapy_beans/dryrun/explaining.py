"""A dry run as plain JSON data, with hints on the selectors that found nothing."""

from asyncio import Future
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from scrapy_beans import meta
from scrapy_beans.beans import fields_of, options_of
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.requests import _trim_query
from scrapy_beans.dryrun.attempts import BeanAttempt
from scrapy_beans.dryrun.empty_matches import why_no_value
from scrapy_beans.dryrun.reading import BeanReport, DryRun
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import FoundLink, Page
from scrapy_beans.extraction.paging import Turn
from scrapy_beans.extraction.scope import PartialItem, Scope
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.derived import WholePage
from scrapy_beans.fields.first import First
from scrapy_beans.fields.json import Json, current_data
from scrapy_beans.fields.structured import STATES, AppState, SchemaOrg, things_in
from scrapy_beans.fields.text import ElementField, current_element
from scrapy_beans.parsing.app_state import NUXT_VARIABLE
from scrapy_beans.parsing.html import compile_css, compile_xpath
from scrapy_beans.parsing.json import compile_path, parse_json
from scrapy_beans.parsing.schema_org import PageThings, compile_thing_path, flattened
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.secrets import MASK, SECRET_NAME, hide_credentials, hide_known

Hint = dict[str, Any]
_NAMES_SHOWN = 20


def hints(field: object, scope: Scope, reply: Page | None = None) -> list[Hint]:
    """For each selector of the field, its longest `prefix` that matches (None if none does) and the `count`.

    `why` may say why a match gave no value, or what the page has instead.
    """
    if isinstance(field, First):
        return [hint for each in field.fields for hint in hints(each, scope, reply)]
    if isinstance(field, Ajax):
        return hints(field.read, Scope(scope.reading, reply, PartialItem(), [])) if reply else []
    if isinstance(field, WholePage):
        return hints(field.field, Scope(scope.reading, scope.page._whole, PartialItem(), []), reply)
    try:
        if isinstance(field, SchemaOrg):
            return [_thing_hint(field, scope)]
        if isinstance(field, AppState):
            return _state_hints(field, scope.page)
        return _own_hints(field, scope) if isinstance(field, ElementField) else []
    except BeansError:
        return []


def each_hints(each: str, page: Page) -> list[Hint]:
    if each.startswith("$"):
        return [_longest(each, ".[", lambda path: len(compile_path(path).find(page._json())))]
    return [_longest(each, _CSS_JOINTS, lambda css: len(compile_css(css).all(page._document, None)))]


_CSS_JOINTS = " >+~.#[:"


def _own_hints(field: ElementField, scope: Scope) -> list[Hint]:
    selector = field.css or field.xpath
    compile_query, joints = (compile_css, _CSS_JOINTS) if field.css else (compile_xpath, "/[")

    def find(prefix: str) -> Any:
        return compile_query(prefix).all(scope.page._document, scope.node)

    if not isinstance(field, Json) and (nodes := find(selector) if selector else [current_element(scope)]):
        why = why_no_value(field, nodes[0], scope)
        hint = {"selector": selector or "", "prefix": selector or "", "count": len(nodes)}
        return [{**hint, "why": why}] if why else [hint] * bool(selector)
    if selector and not (isinstance(field, Json) and find(selector)):
        return [_longest(selector, joints, lambda prefix: len(find(prefix)))]
    if not isinstance(field, Json):
        return []
    if selector:
        roots = [parse_json(scope.page._document.source_text(node)) for node in find(selector)]
    else:
        roots = [current_data(scope, False)]

    def count(path: str) -> int:
        return sum(len(compile_path(path, field.dialect).find(root)) for root in roots)

    return [_longest(field.path, ".[", count)]


def _thing_hint(field: SchemaOrg, scope: Scope) -> Hint:
    source = things_in(scope)
    if (thing := source.first(field._types())) is not None:
        hint = _longest(field.path, ".[", lambda path: len(compile_thing_path(path)(thing)))
        return hint if hint["prefix"] != "$" else {**hint, "why": f"it has {_some(thing.keys())}"}
    graphs = (source.json_ld, source.microdata) if isinstance(source, PageThings) else (source,)
    written = (each.completed().get("@type") for graph in graphs for each in graph.every())
    types = [str(name) for name in flattened(list(written))]
    why = f"the types here are {_some(types)}" if types else "there is no JSON-LD or microdata here"
    return {"selector": field.selector, "prefix": None, "count": 0, "why": why}


def _state_hints(field: AppState, page: Page) -> list[Hint]:
    state = STATES.get(page)
    if isinstance(state, Future):
        state = state.result()[NUXT_VARIABLE]
    if state is None:
        return [{"selector": field.path, "prefix": None, "count": 0, "why": "the page has no Next.js or Nuxt data"}]
    # References may form a circle, which a search at any depth would never leave.
    path = field.path.partition("..")[0]
    hint = _longest(path, ".[", lambda prefix: len(compile_path(prefix).find(state)))
    found = compile_path(hint["prefix"] or "$").find(state)[0]
    why = {"why": f"it has {_some(found)}"} if isinstance(found, dict) and found else {}
    return [{**hint, "selector": field.path, **why}]


def _some(names: Iterable[str]) -> str:
    different = list(dict.fromkeys(names))
    return ", ".join(different[:_NAMES_SHOWN]) + ", ..." * (len(different) > _NAMES_SHOWN)


def _longest(selector: str, joints: str, count: Callable[[str], int]) -> Hint:
    for prefix in _prefixes(selector, joints):
        try:
            if found := count(prefix):
                return {"selector": selector, "prefix": prefix, "count": found}
        except BeansError:
            # The cut fell inside brackets or quotes.
            continue
    return {"selector": selector, "prefix": None, "count": 0}


def _prefixes(selector: str, joints: str) -> Iterator[str]:
    yield selector
    for end in range(len(selector) - 1, 0, -1):
        if selector[end] in joints and selector[end - 1] not in f"{joints}\\," and _is_closed(selector[:end]):
            yield selector[:end]


def _is_closed(prefix: str) -> bool:
    # CSS closes open brackets by itself, so a parser would take half an attribute test.
    return prefix.count("[") == prefix.count("]") and prefix.count("(") == prefix.count(")")


Data = dict[str, Any]


def explain(run: DryRun) -> Data:
    """`faults` says why the page gave no item; it is empty if it gave one, or was meant to give none."""
    response = run.response
    excluders = [] if run.beans else run.registry.excluded_by(response.url)
    nearest = None if run.beans or excluders else run.registry.router.nearest(response.url)
    explanation = {
        "url": response.url,
        "status": response.status,
        "redirects": list(response.meta.get("redirect_urls", ())),
        "nearest_template": nearest.source if nearest else None,
        "excluded_by": [bean.__name__ for bean in excluders],
        "beans": [_bean(each, run.registry, forced=meta.BEAN in response.meta) for each in run.beans],
        "faults": faults(run),
    }
    return {name: _shown(value) for name, value in explanation.items()}


def _shown(data: Any, *, is_value: bool = False) -> Any:
    """A scraped value keeps its URLs as they are, and loses only the crawl's own secrets."""
    if isinstance(data, dict):
        return {name: _shown(inner, is_value=is_value or name in ("value", "items")) for name, inner in data.items()}
    if isinstance(data, list):
        return [_shown(inner, is_value=is_value) for inner in data]
    if isinstance(data, str):
        return hide_known(data) if is_value else hide_credentials(data)
    return data


def faults(run: DryRun) -> list[str]:
    status = run.response.status
    is_accepted = run.beans and all(status in options_of(each.route.bean).accept_status for each in run.beans)
    if not (200 <= status < 300 or is_accepted):
        return [f"The page answered with status {status}."]
    if not run.beans:
        excluders = run.registry.excluded_by(run.response.url)
        return [f"{bean.__name__}.exclude: it fits the URL." for bean in excluders] or [
            "No bean's template fits the URL."
        ]
    if all(each.outcome.declined_by for each in run.beans):
        beans = (each.route.bean for each in run.beans)
        return [f'{bean.__name__}.only_if: "{options_of(bean).only_if}" matched nothing.' for bean in beans]
    if any(each.outcome.beans and options_of(each.route.bean).emit for each in run.beans):
        return []
    return [fault for each in run.beans if not each.outcome.beans for fault in _faults(each)]


def _faults(report: BeanReport) -> list[str]:
    outcome = report.outcome
    found = report.faults + [problem.message for problem in outcome.problems if problem.dropped]
    if found or outcome.discarded or outcome.left_out or outcome.declined_by:
        return list(dict.fromkeys(found))
    if outcome.skipped_rows:
        return [f"{report.route.bean.__name__}.each: it matched no row of data."]
    return [f'{report.route.bean.__name__}.each: "{options_of(report.route.bean).each}" matched nothing.']


def _bean(report: BeanReport, registry: BeanRegistry, *, forced: bool) -> Data:
    bean, template, _ = report.route
    options, outcome = options_of(bean), report.outcome
    links = [_link(link, registry) for link in outcome.links]
    links += [{**_link(link, registry), "left_by": link.left_by} for link in outcome.unfollowed]
    if outcome.turn and (following := outcome.turn.next):
        links.append({"url": following.request.url, "source": "next", "beans": [bean.__name__], "carried": {}})
    is_read, has_rows = not outcome.declined_by, bool(outcome.reads or outcome.skipped_rows)
    for request in report.requests:
        beans = [route.bean.__name__ for route in registry.routes_of(request)]
        links.append({"url": request.url, "source": "more_requests", "beans": beans, "carried": {}})
    return {
        "bean": bean.__name__,
        "forced": forced,
        "template": template.source if template else None,
        "params": {name: MASK if SECRET_NAME.fullmatch(name) else value for name, value in report.params.items()},
        "only_if": None if is_read else options.only_if,
        "each_hints": each_hints(options.each, report.page) if options.each and is_read and not has_rows else [],
        "rows": [_row(row) for row in report.fields.attempts],
        "emit": options.emit,
        "items": json_data(outcome.beans) if options.emit else [],
        "discarded": outcome.discarded,
        "left_out": sum(outcome.left_out.values()),
        "skipped_rows": [str(row) for row in outcome.skipped_rows],
        "problems": [problem.message for problem in outcome.problems] + report.faults,
        "links": links,
        "list": _list(outcome.turn),
    }


def _list(turn: Turn | None) -> Data | None:
    """What `next=` and `total=` made of the page. The next request's body is left out, as it may hold tokens."""
    if turn is None:
        return None
    request = turn.next and turn.next.request
    return {
        "rows": turn.rows,
        "total": turn.position.total,
        "lacks_total": turn.wants_total and turn.position.total is None,
        "next": request and {"method": request.method, "url": request.url, "body_bytes": len(request.body)},
        "cut_short": turn.cut or None,
    }


def _link(link: FoundLink, registry: BeanRegistry) -> Data:
    routes = registry.routes(link.url, link.bean)
    return {
        "url": _trim_query(link.url, routes) if routes else link.url,
        "source": link.source,
        "beans": [route.bean.__name__ for route in routes],
        "carried": json_data(link.carried),
    }


def _row(row: BeanAttempt) -> Data:
    fault = row.scope.values.fault
    return {
        "bean": row.bean.__name__,
        "dropped": fault.message if fault else None,
        "left_out": row.scope.values.is_left_out,
        "fields": [_field(row, name) for name in fields_of(row.bean)],
    }


def _field(row: BeanAttempt, name: str) -> Data:
    value = json_data(row.scope.values.get(name))
    data = {"name": name, "state": "skipped", "value": value, "error": None, "hints": []}
    if (attempt := row.fields.get(name)) is None:
        return data
    if attempt.error is not None:
        return {**data, "state": "failed", "error": attempt.step.place.problem(attempt.error, "").message}
    if attempt.found:
        return {**data, "state": "found"}
    state = "missing" if attempt.step.default is None else "default"
    return {**data, "state": state, "hints": hints(fields_of(row.bean)[name], attempt.scope, attempt.reply)}
