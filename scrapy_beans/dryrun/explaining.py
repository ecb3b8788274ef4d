"""A trial as plain JSON data."""

from typing import Any

from scrapy_beans import meta
from scrapy_beans.beans import fields_of, options_of
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.requests import _trim_query
from scrapy_beans.dryrun.prefixes import each_hints, hints
from scrapy_beans.dryrun.reading import BeanTrial, Trial
from scrapy_beans.dryrun.watching import Sighting
from scrapy_beans.extraction import FoundLink
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.secrets import MASK, SECRET_NAME, hide_credentials, hide_known

Data = dict[str, Any]


def explain(trial: Trial) -> Data:
    """`faults` says why the page gave no item; it is empty if it gave one, or was meant to give none."""
    response = trial.response
    nearest = None if trial.beans else trial.catalog.router.nearest(response.url)
    explanation = {
        "url": response.url,
        "status": response.status,
        "redirects": list(response.meta.get("redirect_urls", ())),
        "nearest_template": nearest.source if nearest else None,
        "beans": [_bean(each, trial.catalog, forced=meta.BEAN in response.meta) for each in trial.beans],
        "faults": faults(trial),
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


def faults(trial: Trial) -> list[str]:
    if not 200 <= trial.response.status < 300:
        return [f"The page answered with status {trial.response.status}."]
    if not trial.beans:
        return ["No bean's template fits the URL."]
    if any(each.outcome.beans and options_of(each.route.bean).emit for each in trial.beans):
        return []
    return [fault for each in trial.beans if not each.outcome.beans for fault in _faults(each)]


def _faults(trial: BeanTrial) -> list[str]:
    outcome = trial.outcome
    found = trial.faults + [problem.message for problem in outcome.problems if problem.dropped]
    if found or outcome.discarded:
        return list(dict.fromkeys(found))
    return [f'{trial.route.bean.__name__}.each: "{options_of(trial.route.bean).each}" matched nothing.']


def _bean(trial: BeanTrial, catalog: BeanRegistry, *, forced: bool) -> Data:
    bean, template, _ = trial.route
    options, outcome = options_of(bean), trial.outcome
    links = [_link(link, catalog) for link in outcome.links]
    for request in trial.requests:
        beans = [route.bean.__name__ for route in catalog.routes_of(request)]
        links.append({"url": request.url, "source": "more_requests", "beans": beans, "carried": {}})
    return {
        "bean": bean.__name__,
        "forced": forced,
        "template": template.source if template else None,
        "params": {name: MASK if SECRET_NAME.fullmatch(name) else value for name, value in trial.params.items()},
        "each_hints": each_hints(options.each, trial.page) if options.each and not trial.sightings else [],
        "rows": [_row(sighting) for sighting in trial.sightings],
        "emit": options.emit,
        "items": json_data(outcome.beans) if options.emit else [],
        "discarded": outcome.discarded,
        "problems": [problem.message for problem in outcome.problems] + trial.faults,
        "links": links,
    }


def _link(link: FoundLink, catalog: BeanRegistry) -> Data:
    routes = catalog.routes(link.url, link.bean)
    return {
        "url": _trim_query(link.url, routes) if routes else link.url,
        "source": link.source,
        "beans": [route.bean.__name__ for route in routes],
        "carried": json_data(link.carried),
    }


def _row(sighting: Sighting) -> Data:
    fault = sighting.scope.values.fault
    return {
        "bean": sighting.bean.__name__,
        "dropped": fault.message if fault else None,
        "fields": [_field(sighting, name) for name in fields_of(sighting.bean)],
    }


def _field(sighting: Sighting, name: str) -> Data:
    value = json_data(sighting.scope.values.get(name))
    data = {"name": name, "state": "skipped", "value": value, "error": None, "hints": []}
    if (attempt := sighting.attempts.get(name)) is None:
        return data
    if attempt.error is not None:
        return {**data, "state": "failed", "error": attempt.step.place.problem(attempt.error, "").message}
    if attempt.found:
        return {**data, "state": "found"}
    state = "missing" if attempt.step.default is None else "default"
    return {**data, "state": state, "hints": hints(fields_of(sighting.bean)[name], attempt.scope, attempt.reply)}
