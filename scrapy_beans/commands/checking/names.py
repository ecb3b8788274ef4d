"""`Carried` and `Param` fields that nothing supplies."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from scrapy_beans.beans import Bean, Field, fields_of, inherited_url, options_of
from scrapy_beans.commands.checking.finding import CheckResult
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.extraction.bean_reader import nested_readers
from scrapy_beans.fields.given import Carried, Param
from scrapy_beans.fields.link import Link
from scrapy_beans.routing import compile_template


class _Use(NamedTuple):
    """A field, or one inside it. `is_vital` if its bean is dropped when this one finds nothing."""

    place: str
    name: str
    field: Field
    is_vital: bool


def check_names(catalog: BeanRegistry) -> Iterator[CheckResult]:
    uses = {bean: list(_uses(bean)) for bean in catalog.beans}
    links = [use.field for each in uses.values() for use in each if isinstance(use.field, Link)]
    for bean in catalog.beans:
        carried = {name for link in links if _may_lead_to(link, bean) for name in _carry(link)}
        for use in uses[bean]:
            if isinstance(use.field, Carried) and use.name not in carried:
                yield CheckResult(
                    "error" if use.is_vital else "warning",
                    f"{use.place}: no link to {bean.__name__} carries {use.name!r}. "
                    + (_guess(use.name, carried) or f'Add carry="{use.name}" to the Link that leads here.'),
                )
        yield from _check_params(bean, [use for use in uses[bean] if isinstance(use.field, Param)])


def _check_params(bean: type[Bean], uses: list[_Use]) -> Iterator[CheckResult]:
    """Any name may come in a query, so only other evidence makes it more than a note."""
    templates = [compile_template(url) for url in inherited_url(bean)]
    supplied = {name for each in templates for name in each.names | each.query_names}
    kept = options_of(bean).keep_query
    for use in uses:
        if use.name in supplied or use.name in (kept or ()):
            continue
        seen = f"{use.place}: no URL template of {bean.__name__} has {{{use.name}}}"
        if guess := _guess(use.name, supplied - {each.name for each in uses}):
            yield CheckResult("error" if use.is_vital else "warning", f"{seen}. {guess}")
        elif kept is not None:
            yield CheckResult("warning", f"{seen}, and keep_query takes it out of links. Add it to one of them.")
        else:
            yield CheckResult("warning" if use.is_vital else "note", f"{seen}, so only ?{use.name}= can supply it.")


def _uses(root: type[Bean]) -> Iterator[_Use]:
    for reader in nested_readers([root]):
        fields = fields_of(reader.bean)
        for step in reader.steps:
            for field in _within(fields.get(step.name)):
                name = (field.name if isinstance(field, Carried | Param) else None) or step.name
                yield _Use(str(step.place), name, field, step.default is None and field is fields[step.name])


def _within(value: object) -> Iterator[Field]:
    if isinstance(value, Field):
        yield value
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _within(each)


def _carry(link: Link) -> list[str]:
    return [link.carry] if isinstance(link.carry, str) else list(link.carry)


def _may_lead_to(link: Link, bean: type[Bean]) -> bool:
    if isinstance(link.follow, bool):
        return bool(options_of(bean).url)
    return link.follow.rpartition(".")[2] == bean.__name__ if isinstance(link.follow, str) else link.follow is bean


def _guess(name: str, known: set[str]) -> str:
    return "".join(f"Did you mean {meant!r}?" for meant in get_close_matches(name, sorted(known), n=1))
