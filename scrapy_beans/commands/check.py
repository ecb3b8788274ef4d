"""`scrapy beans check [SPIDER...]`: the mistakes that can be found without making a request."""

import pkgutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from difflib import get_close_matches
from importlib import import_module
from itertools import chain, groupby, islice
from types import ModuleType
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.spiderloader import SpiderLoader, get_spider_loader
from scrapy.utils.misc import load_object
from scrapy.utils.project import inside_project
from scrapy.utils.spider import iter_spider_classes

from scrapy_beans.beans import Bean, Field, fields_of, inherited_url, options_of
from scrapy_beans.commands.spiders import (
    NEEDS_PROJECT,
    add_spider_arguments,
    describe_error,
    is_rule_file,
    loader_settings,
    read_pairs,
    rule_spider,
    unknown_spider,
)
from scrapy_beans.config import Config
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import plan_of
from scrapy_beans.extraction.bean_reader import nested_readers
from scrapy_beans.feeds.remote import remote_feeds
from scrapy_beans.feeds.whole_file import refuse_unsafe_feeds
from scrapy_beans.fields.given import Carried, Param
from scrapy_beans.fields.link import Link
from scrapy_beans.frontier import build_store
from scrapy_beans.routing import compile_template
from scrapy_beans.routing.shadows import shadow_of
from scrapy_beans.runtime.remote.drivers import driver_for
from scrapy_beans.starts import entry_requests
from scrapy_beans.starts.sources import start_entries


class CheckResult(NamedTuple):
    level: Literal["error", "warning", "note"]
    message: str

    def __str__(self) -> str:
        return f"{self.level}: {self.message}"


def load_spiders(settings: BaseSettings) -> tuple[list[type[Spider]], list[str]]:
    """The spiders in order of name, and the errors that may have hidden others."""
    settings = loader_settings(settings)
    errors: list[str] = []
    spiders: list[type[Spider]] = []
    if load_object(settings["SPIDER_LOADER_CLASS"]) is SpiderLoader:
        modules = (module for name in settings.getlist("SPIDER_MODULES") for module in _walk(name, errors))
        spiders = [spider for module in modules for spider in iter_spider_classes(module)]
    else:
        try:
            loader = get_spider_loader(settings)
            spiders = [loader.load(name) for name in loader.list()]
        except Exception as error:
            errors.append(describe_error(error))
    return sorted(dict.fromkeys(spiders), key=lambda spider: spider.name), list(dict.fromkeys(errors))


def _walk(name: str, errors: list[str]) -> Iterator[ModuleType]:
    try:
        module = import_module(name)
    except Exception as error:
        errors.append(describe_error(error))
        return
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        yield from _walk(f"{name}.{child.name}", errors)


class _Use(NamedTuple):
    """A field, or one inside it. `is_vital` if its bean is dropped when this one finds nothing."""

    place: str
    name: str
    field: Field
    is_vital: bool


def check_names(registry: BeanRegistry) -> Iterator[CheckResult]:
    uses = {bean: list(_uses(bean)) for bean in registry.beans}
    links = [use.field for each in uses.values() for use in each if isinstance(use.field, Link)]
    for bean in registry.beans:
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


def routing_table(registry: BeanRegistry) -> list[str]:
    """Routes that share a number all read the page."""
    groups = groupby(registry.router.routes, lambda route: route[0].precedence)
    rows = [(str(rank), template.source, bean) for rank, (_, group) in enumerate(groups, 1) for template, bean in group]
    routed = {bean for _, _, bean in rows}
    rows += [("-", "(by follow=)", bean) for bean in registry.beans if bean not in routed]
    width = min(60, max(len(source) for _, source, _ in rows))
    return [f"{rank:>3}  {source:<{width}}  {_label(bean)}" for rank, source, bean in rows]


def check_routes(registry: BeanRegistry) -> Iterator[CheckResult]:
    forced = {target for bean in registry.beans for target in plan_of(bean).forced}
    for template, bean in registry.router.routes:
        if (shadow := shadow_of(registry.router, template)) is None:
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


def check_settings(crawler: Crawler) -> Iterator[CheckResult]:
    """Raises what the add-ons or the frontier's store would."""
    settings = crawler.settings
    crawler.addons.load_settings(settings)
    build_store(settings, crawler.spider or crawler.spidercls)
    formats, schemes = settings.getwithbase("FEED_EXPORTERS"), settings.getwithbase("FEED_STORAGES")
    for uri, options in settings.getdict("FEEDS").items():
        if not formats.get(name := options.get("format")) and name is not None:
            known = ", ".join(sorted(each for each in formats if formats[each]))
            yield CheckResult("error", f"FEEDS: there is no format {name!r}. Use one of {known}.")
        # One letter is a Windows drive.
        if len(scheme := urlsplit(str(uri)).scheme) > 1 and not schemes.get(scheme):
            yield CheckResult("error", f"FEEDS: there is no storage for {scheme}:. Add one to FEED_STORAGES.")
    for uri, _ in remote_feeds(settings):
        driver_for(urlsplit(uri).scheme, "FEEDS")
    if crawler.spider is not None:
        refuse_unsafe_feeds(crawler, Config.from_settings(settings))


# A range may stand for more URLs than anyone would wait for.
MOST_STARTS = 100_000
MOST_SHOWN = 10


def check_starts(spider: BeanSpider) -> Iterator[CheckResult]:
    is_own = type(spider).start is not BeanSpider.start
    if is_own or isinstance(spider.start_urls, Iterator):
        yield CheckResult("note", "the starts that the spider's own code makes are not checked.")
    elif not (spider.start_urls or spider._start_files or spider.checked_sitemaps):
        yield CheckResult("note", "the spider has no start_urls or start_file. Pass what it needs with -a.")
    if spider.checked_sitemaps:
        yield CheckResult("note", "the sitemaps are not fetched, so their entries are not checked.")
    bad: list[str] = []
    requests = _requests(spider, bad)
    yield from _check_routing(spider.bean_registry, islice(requests, MOST_STARTS))
    if next(requests, None):
        yield CheckResult("note", f"only the first {MOST_STARTS:,} starts were checked.")
    yield from (CheckResult("error", message) for message in bad[:MOST_SHOWN])
    if len(bad) > MOST_SHOWN:
        yield CheckResult("error", f"{len(bad):,} starts are bad in all. `scrapy beans starts FILE` shows more.")


def _check_routing(registry: BeanRegistry, starts: Iterator[Request]) -> Iterator[CheckResult]:
    unread: dict[str, list[str]] = {}
    for url in (each.url for each in starts if not registry.routes_of(each)):
        unread.setdefault(" and ".join(f"{bean.__name__}.exclude" for bean in registry.excluded_by(url)), []).append(
            url
        )
    for options, (first, *others) in unread.items():
        if options:
            more = f" and {len(others):,} more" if others else ""
            yield CheckResult("note", f"{options} leaves out the start {first}{more}, unless it redirects.")
        else:
            more, nearest = f" or {len(others):,} more" if others else "", registry.router.nearest(first)
            advice = f' The nearest route is "{nearest.source}".' if nearest else ""
            yield CheckResult("note", f"no bean fits the start {first}{more}, unless it redirects.{advice}")


def _requests(spider: BeanSpider, bad: list[str]) -> Iterator[Request]:
    entries = () if isinstance(spider.start_urls, Iterator) else start_entries(spider)
    return chain(
        chain.from_iterable(map(entry_requests, entries)), *(file.requests(bad.append) for file in spider._start_files)
    )


class CheckCommand(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] [SPIDER ...]"

    def short_desc(self) -> str:
        return "Validate beans, routes, starts and settings, and print the routing table"

    def long_desc(self) -> str:
        return f"{self.short_desc()}. Nothing is fetched or written. The exit status is 1 if there is an error."

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("names", metavar="SPIDER", nargs="*", help="or rule files (default: every bean spider)")
        add_spider_arguments(parser)

    def run(self, args: list[str], opts: Namespace) -> None:
        arguments = read_pairs("-a", opts.arguments)
        self._levels: list[str] = []
        files = [name for name in opts.names if is_rule_file(name)]
        names = [name for name in opts.names if name not in files]
        spiders = self._choose(names) if names or not files else []
        spiders += self._load_files(files, arguments)
        for spider in spiders:
            is_file = spider.__module__ == rule_spider.__module__
            print(f"{spider.name} ({spider.rule_files[0] if is_file else f'{spider.__module__}.{spider.__name__}'})")
            crawler = self._set_up(spider, arguments)
            if crawler and isinstance(crawler.spider, BeanSpider):
                print(*routing_table(crawler.spider.bean_registry), sep="\n")
                self._inspect(crawler, crawler.spider)
            print()
        counts = {"spider": len(spiders), **{level: self._levels.count(level) for level in ("error", "warning")}}
        print("Checked {}: {}, {}.".format(*(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items())))
        self.exitcode = 1 if counts["error"] else 0

    def _load_files(self, paths: list[str], variables: dict[str, str]) -> Iterator[type[BeanSpider]]:
        assert self.settings is not None
        for path in paths:
            try:
                yield rule_spider(self.settings, path, variables)
            except BeansError as error:
                self._say(CheckResult("error", describe_error(error)))

    def _choose(self, names: list[str]) -> list[type[BeanSpider]]:
        if not inside_project():
            raise BeansError(NEEDS_PROJECT)
        assert self.settings is not None
        spiders, errors = load_spiders(self.settings)
        known = [spider.name for spider in spiders]
        chosen = [each for each in spiders if issubclass(each, BeanSpider) and each.name in (names or known)]
        for name in dict.fromkeys(names or [spider.name for spider in chosen]):
            if name not in known:
                errors.append(str(unknown_spider(name, known)))
            elif known.count(name) > 1:
                errors.append(f"{known.count(name)} spiders are named {name!r}. Give each a name of its own.")
            elif all(spider.name != name for spider in chosen):
                errors.append(f"{name!r} is not a BeanSpider, so it has no beans to check.")
        for message in errors or ([] if chosen else ["the project has no BeanSpider. Is it in SPIDER_MODULES?"]):
            self._say(CheckResult("error", message))
        return chosen

    def _set_up(self, spider: type[BeanSpider], arguments: dict[str, str]) -> Crawler | None:
        try:
            crawler = Crawler(spider, self.settings)
            crawler.spider = spider.from_crawler(crawler, **arguments)
        except Exception as error:
            self._say(CheckResult("error", describe_error(error)))
            return None
        return crawler

    def _inspect(self, crawler: Crawler, spider: BeanSpider) -> None:
        registry = spider.bean_registry
        for findings in (check_settings(crawler), check_routes(registry), check_names(registry), check_starts(spider)):
            for finding in dict.fromkeys(_despite_errors(findings)):
                self._say(finding)

    def _say(self, finding: CheckResult) -> None:
        self._levels.append(finding.level)
        sys.stdout.flush()
        print(finding, file=sys.stderr if finding.level == "error" else sys.stdout, flush=True)


def _despite_errors(findings: Iterator[CheckResult]) -> Iterator[CheckResult]:
    try:
        yield from findings
    except Exception as error:
        yield CheckResult("error", describe_error(error))
