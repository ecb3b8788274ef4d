"""The routing table, and the routes in it that never win."""

from collections.abc import Iterator
from itertools import groupby

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.commands.checking.finding import CheckResult
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.extraction import plan_of
from scrapy_beans.routing.shadows import shadow_of


def routing_table(catalog: BeanRegistry) -> list[str]:
    """Routes that share a number all read the page."""
    groups = groupby(catalog.router.routes, lambda route: route[0].precedence)
    rows = [(str(rank), template.source, bean) for rank, (_, group) in enumerate(groups, 1) for template, bean in group]
    routed = {bean for _, _, bean in rows}
    rows += [("-", "(by follow=)", bean) for bean in catalog.beans if bean not in routed]
    width = min(60, max(len(source) for _, source, _ in rows))
    return [f"{rank:>3}  {source:<{width}}  {_label(bean)}" for rank, source, bean in rows]


def check_routes(catalog: BeanRegistry) -> Iterator[CheckResult]:
    forced = {target for bean in catalog.beans for target in plan_of(bean).forced}
    for template, bean in catalog.router.routes:
        if (shadow := shadow_of(catalog.router, template)) is None:
            continue
        winners = " or ".join(f'"{each.template.source}" ({_name(each.target)})' for each in shadow.winners)
        seen = f'{bean.__name__}: the route "{template.source}" can never win. Its URLs, such as {shadow.example}, '
        seen += f"go to {winners}."
        if bean in forced:
            yield CheckResult("note", f"{seen} Only follow= leads here.")
        else:
            is_harmless = all(each.target is bean for each in shadow.winners)
            yield CheckResult("warning" if is_harmless else "error", f"{seen} Narrow the winner, or remove this route.")


def _name(target: object) -> str:
    return str(getattr(target, "__name__", target))


def _label(bean: type[Bean]) -> str:
    return bean.__name__ if options_of(bean).emit else f"{bean.__name__} (no items)"
