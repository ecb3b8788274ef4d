"""Finding out whether an edited part of the rules reads other values than it did."""

from collections import Counter
from collections.abc import Iterable

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.extraction import Outcome
from scrapy_beans.runtime.spider import RegistryProtocol
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.scheduling.rereading.rules import DOWNLOAD, BeanRules, Rules, digest

Values = dict[str, list[str]]
"""For each part that found something on a page: a digest of its declaration, and one of what it found."""


def values_of(bean: type[Bean], outcome: Outcome, rules: BeanRules, found: Iterable[str]) -> Values:
    """A page that failed has none."""
    name, values = bean.__name__, {}
    for part in () if outcome.fatal else found:
        if part.endswith(DOWNLOAD) or part not in rules.parts:
            continue
        owner, _, member = part.partition(".")
        # Every bean that was built is there, so a field of a nested one is found too.
        rows = [vars(each) for each in outcome.made if type(each).__name__ == owner]
        given: list[object] = [row.get(member) for row in rows] if member else [*rows]
        given += [link.url for link in outcome.links if link.source == part]
        if part == f"{name}.each":
            given += [outcome.rows, *rows]
        elif part == f"{name}.next" and outcome.turn and outcome.turn.next:
            given.append(outcome.turn.next.request)
        values[part] = [rules.parts[part], digest(given)]
    return values


def edit_of(part: str, old: str, new: str) -> str:
    """The name of a part's change from one declaration to another. It is the same in every process."""
    return f"{part} {old} {new}"


def edits_of(old: Rules, new: Rules, bean: str) -> dict[str, str]:
    """By part, the changes to those parts of a bean that both have."""
    was, now = (each.beans[bean].parts if bean in each.beans else {} for each in (old, new))
    changed = (part for part in old.changed(new, bean) if part in was and part in now and not part.endswith(DOWNLOAD))
    return {part: edit_of(part, was[part], now[part]) for part in changed}


def compare(old: Values, new: Values, rules: BeanRules) -> dict[str, bool]:
    """For each edit that the page bears on, whether it gives other values. To find nothing is to give none."""
    return {
        edit_of(part, declared, rules.parts[part]): part in new and new[part][1] != given
        for part, (declared, given) in old.items()
        if rules.parts.get(part, declared) != declared
    }


async def compare_on_recent_pages(
    crawler: Crawler, old: RegistryProtocol, new: RegistryProtocol, *, with_gains: bool = False
) -> dict[str, bool]:
    """As `compare`, with no download. With `with_gains`, a value where there was none counts as another."""
    sample, verdicts = CrawlState.of(crawler).page_sample, dict[str, bool]()
    was, now = Rules.of("", old.beans), Rules.of("", new.beans)
    for name in was.beans:
        if sample is None or not (edits := edits_of(was, now, name)):
            continue
        async for readings in sample.read(name, old, new):
            before, after = (
                values_of(bean, outcome, rules.beans[name], found_by(bean, outcome, rules.beans[name], registry))
                for (bean, outcome), rules, registry in zip(readings, (was, now), (old, new), strict=True)
            )
            found = compare(before, after, now.beans[name])
            if with_gains:
                found |= {edits[part]: part in after for part in edits.keys() - before.keys()}
            verdicts |= {edit: differs or verdicts.get(edit, False) for edit, differs in found.items()}
    return verdicts


def found_by(bean: type[Bean], outcome: Outcome, rules: BeanRules, registry: RegistryProtocol) -> set[str]:
    """The parts that found something on the page. A link counts only if a bean takes it."""
    misses = Counter(str(place) for place, _, _ in outcome.gaps)
    found = {part for part in rules.parts if outcome.reads.get(part.partition(".")[0], 0) > misses[part]}
    if not rules.links:
        return found
    leading = {link.source for link in outcome.unfollowed}
    leading.update(link.source for link in outcome.links if registry.routes(link.url, link.bean))
    if outcome.turn and outcome.turn.next:
        leading.add(f"{bean.__name__}.next")
    return found.difference(rules.links) | leading
