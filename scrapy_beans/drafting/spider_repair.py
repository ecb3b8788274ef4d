"""Repairing all of a spider's beans, from the pages that its runs have kept."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean, fields_of
from scrapy_beans.crawling.registry import routed_url
from scrapy_beans.crawling.rule_files.loader import load_registry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.drafting.editing import Edits, plan_edits
from scrapy_beans.drafting.proposals import Proposal
from scrapy_beans.drafting.repairs import repair
from scrapy_beans.drafting.result import Draft
from scrapy_beans.dryrun.reading import try_bean
from scrapy_beans.dryrun.refetching import BeanPages, Refetcher
from scrapy_beans.extraction.bean_reader import nested_readers
from scrapy_beans.fields.given import Carried
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.kept_pages import PageKeeper, field_of, fields_on_page, kept_pages
from scrapy_beans.monitoring.verdict import Finding


@dataclass(frozen=True)
class SpiderRepair:
    edits: Edits
    found: dict[str, Proposal]
    """Each field that `edits` changes, with its evidence."""
    faults: dict[str, str]
    """For each field or bean that could not be checked or mended, why not and what to do."""
    notes: list[str]
    pages: int
    """How many of today's pages were read."""


@dataclass(frozen=True)
class RunningCrawl:
    """What a crawl that is under way knows, and its archive does not yet."""

    findings: Sequence[Finding]
    keeper: PageKeeper
    request_meta: Mapping[str, Any]


async def repair_spider(crawler: Crawler, archive: Archive, running: RunningCrawl | None = None) -> SpiderRepair:
    """Plan the edits, and write nothing. The pages are compared on a thread, so that a running crawl goes on."""
    spider = cast(BeanSpider, crawler.spider)
    known = running.findings if running else [finding for run in archive.runs()[-1:] for finding in run.findings]
    findings = [finding for finding in known if finding.broken]
    kept = running.keeper.pages_of if running else partial(kept_pages, archive)
    beans = [BeanPages(bean, kept(bean.__name__)) for bean in spider.bean_registry.beans]
    crawl_meta = running.request_meta if running else None
    await Refetcher(crawler, [each for each in beans if each.kept], crawl_meta).fetch(findings)

    mended: dict[type[Bean], type[Bean]] = {}
    found: dict[str, Proposal] = {}
    faults: dict[str, str] = {}
    notes: list[str] = []
    for pages in beans:
        bean, name = pages.bean, pages.bean.__name__
        reported = {*map(field_of, findings)} & Schema.of([bean]).declarations.keys()
        if not pages.kept:
            if reported or archive.has_kept_pages(name):
                faults[name] = "it has no kept page to go by. See what a page gives with `scrapy beans try`."
            elif fields_on_page(bean):
                notes.append(f"{name} was not checked, since no run has kept a page of it.")
        elif not pages.today:
            faults[name] = _why_no_pages(pages)
        else:
            notes += [f"{failure} Other pages of {name} were used." for failure in pages.failures[:1]]
            # Of two kept pages with one URL, the newer comes first, and `repair` pairs the last.
            draft = await asyncio.to_thread(repair, bean, [page.page() for page in reversed(pages.kept)], pages.today)
            if draft.found:
                mended[bean] = draft.bean
            found |= {_full_name(bean, key): each for key, each in draft.found.items()}
            faults |= {_full_name(bean, key): reason for key, reason in draft.reasons.items()}
            faults |= await _still_broken(crawler, pages, draft, reported - found.keys() - faults.keys(), crawl_meta)

    edits = await asyncio.to_thread(_plan, spider, mended)
    faults |= {place.removesuffix("="): reason for place, reason in edits.refused.items()}
    found = {name: each for name, each in found.items() if name not in faults}
    if not (faults or any(each.kept for each in beans)):
        faults[spider.name] = (
            "no run has read a page well, so there is nothing to compare today's pages with. "
            "See what a page gives with `scrapy beans try`."
        )
    if not (faults or found):
        notes += _other_faults(spider, findings)
    return SpiderRepair(edits, found, faults, notes, len({page.url for each in beans for page in each.today}))


def _full_name(bean: type[Bean], key: str) -> str:
    return key if "." in key else f"{bean.__name__}.{key.removesuffix('=')}"


def _why_no_pages(pages: BeanPages) -> str:
    seen = pages.failures[0] if pages.failures else "They came from a POST, or from a URL with a secret."
    return (
        f"its kept pages cannot be fetched, and no other page was found for it. {seen} If the site is down, try "
        "again later. If the pages have moved, change the starts and URL templates, and mend the links first."
    )


async def _still_broken(
    crawler: Crawler, pages: BeanPages, draft: Draft, fields: set[str], crawl_meta: Mapping[str, Any] | None
) -> dict[str, str]:
    """Those of the fields that the last run reported, and `repair` passed over, which have no value today either."""
    registry = cast(BeanSpider, crawler.spider).bean_registry
    read: set[str] = set()
    for response in pages.responses:
        if not fields:
            break
        route = registry.routes(routed_url(response), pages.bean)[0]._replace(bean=draft.bean)
        outcome = (await try_bean(crawler, registry, route, response, crawl_meta)).outcome
        for name in sorted(fields):
            gaps = [gap for place, gap, _ in outcome.gaps if str(place) == name]
            if outcome.reads.get(name.partition(".")[0], 0) > len(gaps):
                fields = fields - {name}
            elif {*gaps} - {"unread"}:
                read.add(name)
    on_page = fields_on_page(pages.bean)
    advice = f"See what it finds with `scrapy beans try {pages.today[0].url}`."
    return {
        name: f"no kept page shows where its value was. {advice}"
        if name in on_page
        else f"it is not read from the bean's own page, and only that is kept. {advice}"
        for name in sorted(fields & read - _carried(pages.bean))
    }


def _carried(bean: type[Bean]) -> set[str]:
    """A page that is fetched by itself has no carried values."""
    fields = ((each.bean, name) for each in nested_readers([bean]) for name in fields_of(each.bean))
    return {f"{owner.__name__}.{name}" for owner, name in fields if isinstance(fields_of(owner)[name], Carried)}


def _other_faults(spider: BeanSpider, findings: Sequence[Finding]) -> Iterator[str]:
    fields = Schema.of(spider.bean_registry.beans).declarations
    for finding in findings:
        if field_of(finding) not in fields:
            yield f"the last run had a fault that new selectors do not mend ({finding.subject}: {finding.text})."


def _plan(spider: BeanSpider, mended: dict[type[Bean], type[Bean]]) -> Edits:
    loader = spider.rule_loader
    return plan_edits(
        mended,
        beans=spider.bean_registry.beans,
        rule_files=[file.neighbour(file.name) for file in loader.files.values() if not file.is_packed],
        variables={name: str(value) for name, value in spider.given_arguments.items()},
        registry=load_registry(spider.settings) if loader.files else {},
    )
