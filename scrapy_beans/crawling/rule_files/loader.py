"""Loading a spider's rule files, and applying each later change of its beans."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Protocol

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.beans import Bean, fields_of, options_of
from scrapy_beans.beans.login import logins_of
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.rule_files.files import FileSnapshot, find_rule_files
from scrapy_beans.errors import BeansError, DeclarationError, SettingsError
from scrapy_beans.extraction import plan_of
from scrapy_beans.rules import Rules, read_rules
from scrapy_beans.rules.messages import in_rule_syntax
from scrapy_beans.rules.source import NotText, text_of
from scrapy_beans.runtime.outputs import sink_entries
from scrapy_beans.runtime.registry import check_beans
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.starts.sources import sitemap_urls, start_entries

logger = logging.getLogger(__name__)

Updates = dict[str, type[Bean]]
"""The beans given to `update_beans`, by class name."""

_READ_ONCE = ("name", "start_urls", "start_file", "sitemap_urls", "allowed_domains", "sinks")


def load_registry(settings: BaseSettings) -> dict[str, object]:
    try:
        given = settings.getdict("BEANS_REGISTRY")
    except (TypeError, ValueError):
        raise SettingsError("BEANS_REGISTRY must be a dict of names to objects or their dotted paths.") from None
    registry: dict[str, object] = {}
    for name, value in given.items():
        try:
            registry[name] = load_object(value) if isinstance(value, str) else value
        except (ImportError, NameError, ValueError) as error:
            raise SettingsError(f"BEANS_REGISTRY, {name!r}: cannot import {value!r} ({error}).") from error
    return registry


def join(spider: Spider, all_rules: Sequence[Rules], arguments: Mapping[str, object]) -> None:
    """Add the starts, domains, logins and sinks of the rule files to the spider's own."""
    for rules in all_rules:
        if rules.start_urls and "start_urls" not in arguments:
            starts: Any = chain(start_entries(spider), rules.start_urls)
            spider.start_urls = starts if isinstance(spider.start_urls, Iterator) else list(starts)
        if rules.sitemap_urls and "sitemap_urls" not in arguments:
            vars(spider)["sitemap_urls"] = [*sitemap_urls(spider), *rules.sitemap_urls]
        if rules.allowed_domains is not None:
            vars(spider)["allowed_domains"] = _domains(getattr(spider, "allowed_domains", None), rules.allowed_domains)
        if rules.login:
            vars(spider)["login"] = [*logins_of(spider), *rules.login]
        if rules.sinks:
            _join_sinks(spider.settings, rules.sinks)


def changes_needing_restart(old: Rules, new: Rules) -> list[str]:
    changed = [key for key in _READ_ONCE if getattr(old, key) != getattr(new, key)]
    return changed + ["login"] * (list(map(vars, old.login)) != list(map(vars, new.login)))


def refuse_loss_to_sinks(settings: BaseSettings, beans: Iterable[type[Bean]]) -> None:
    """A sink that chooses its beans by name would silently get nothing of one that was renamed."""
    names = {bean.__name__ for bean in beans}
    for options in sink_entries(settings["BEANS_SINKS"] or {}).values():
        chosen = (options or {}).get("beans") or ()
        for each in [chosen] if isinstance(chosen, str | type) else chosen:
            if (name := getattr(each, "__name__", each)) not in names:
                raise DeclarationError(f"a sink takes {name}, which would be gone. Keep it, or restart the crawl.")


def _domains(own: Sequence[str] | None, more: list[str]) -> list[str]:
    if own is None:
        return list(more)
    # An empty list allows every host.
    return [*(own.split() if isinstance(own, str) else own), *more] if own and more else []


def _join_sinks(settings: BaseSettings, sinks: Mapping[str, Any]) -> None:
    # The sinks report a malformed BEANS_SINKS. A dry run has none, and need not fail over it.
    with suppress(SettingsError):
        own = sink_entries(settings["BEANS_SINKS"] or {})
        joined = {**sinks, **{url: options or sinks.get(url) for url, options in own.items()}}
        settings.set("BEANS_SINKS", joined, settings.getpriority("BEANS_SINKS") or 0)


class SpiderWithRules(Protocol):
    """What the loader reads of a `BeanSpider`."""

    crawler: Crawler

    @property
    def settings(self) -> BaseSettings: ...

    @property
    def beans(self) -> Any: ...

    @property
    def rule_files(self) -> object: ...


class RuleLoader:
    """Holds a spider's rule files by base name, and calls `use` with a new `BeanRegistry` after each change.

    A change is applied whole, or raises `DeclarationError` and changes nothing. A `blank` loader starts with none of
    the files' rules in force, so that a bad file can be edited.
    """

    def __init__(
        self,
        spider: SpiderWithRules,
        arguments: Mapping[str, Any],
        use: Callable[[BeanRegistry], None],
        *,
        blank: bool = False,
    ) -> None:
        self._spider, self._use = spider, use
        self._variables = {
            name: str(value) for name, value in arguments.items() if isinstance(value, str | int | float)
        }
        self.files = {file.name: file for file in find_rule_files(type(spider), spider.rule_files or ())}
        self._named_objects = load_registry(spider.settings) if self.files else {}
        self.seen = {name: file.snapshot() for name, file in self.files.items()}
        """Each file as it was when last acted on, whether it was good or bad."""
        self.sources = {name: b"" if blank else _source(snapshot) for name, snapshot in self.seen.items()}
        """The texts in force."""
        self.refusals: dict[str, BeansError] = {}
        """Why the latest text of a file, from the disk or from another worker, is not in force."""
        self.first = {name: Rules() if blank else self._parse(name, source) for name, source in self.sources.items()}
        self.is_live = False
        """Whether a crawl is under way, which cannot take every change."""
        self.on_edit: Callable[[str], None] = lambda name: None
        self._rules = dict(self.first)
        self._updates: Updates = {}
        self._adopted: set[str] = set()
        self._changing = asyncio.Lock()
        use(BeanRegistry(type(spider).__name__, ()) if blank else self._build_registry(self._rules, self._updates))

    def names(self) -> list[str]:
        return list(self.files)

    def read(self, name: str) -> str:
        """The file's text, unless another worker's has taken its place."""
        source = self.sources[name] if name in self._adopted else _source(self.files[name].snapshot())
        try:
            return text_of(source)
        except NotText as fault:
            raise fault.in_file(self.files[name].label) from None

    def preview(self, name: str, text: str) -> BeanRegistry:
        return self._registry_with(name, self._parse(name, _encode(text)), checked=True)[0]

    async def save(self, name: str, text: str | bytes) -> None:
        file, source = self.files[name], text if isinstance(text, bytes) else _encode(text)
        async with self._changing:
            rules = await self._parse_edit(name, source)
            await asyncio.to_thread(file.write, source)
            self.seen[name] = (await asyncio.to_thread(file.snapshot))._replace(source=source)
            self._apply_edit(name, source, rules)

    async def reload(self, name: str, snapshot: FileSnapshot) -> None:
        async with self._changing:
            # `save` may have changed the file while this call waited for the lock.
            if snapshot == self.seen[name] or snapshot != await asyncio.to_thread(self.files[name].snapshot):
                return
            self.seen[name] = snapshot
            self.refusals.pop(name, None)
            if (source := _source(snapshot)) == self.sources[name]:
                self._adopted.discard(name)
            else:
                self._apply_edit(name, source, await self._parse_edit(name, source))

    async def adopt(self, name: str, source: bytes, is_still_due: Callable[[], bool]) -> None:
        """Take the beans of another worker's text. This worker's file is left as it is."""
        async with self._changing:
            if is_still_due() and source != self.sources[name]:
                rules = await asyncio.to_thread(self._parse, name, source)
                await self._check_edit(name, rules)
                self._apply(name, source, rules)
                self._adopted.add(name)

    def covers(self, name: str, source: bytes) -> bool:
        """Whether the rules in force have every bean and field of another text of the file."""
        try:
            return _parts(self._parse(name, source)) <= _parts(self._rules[name])
        except BeansError:
            return False

    def update(self, beans: Sequence[type[Bean]]) -> None:
        updates = self._updates | {plan_of(bean).bean.__name__: bean for bean in beans}
        registry = self._build_registry(self._rules, updates, new=beans)
        check_beans(self._spider.crawler, registry.beans)
        self._check_with_sinks("update_beans", registry)
        self._updates = updates
        self._use(registry)

    async def _parse_edit(self, name: str, source: bytes) -> Rules:
        rules = await asyncio.to_thread(self._parse, name, source)
        # The rules in force may be another worker's, with other starts or logins. An edit may match either.
        changed = [changes_needing_restart(old[name], rules) for old in (self.first, self._rules)]
        if self.is_live and all(changed):
            raise DeclarationError(
                f"{self.files[name].label}: {', '.join(changed[0])} cannot change while the crawl runs. "
                "Undo that, or restart the crawl."
            )
        await self._check_edit(name, rules)
        return rules

    async def _check_edit(self, name: str, rules: Rules) -> None:
        registry, _ = self._registry_with(name, rules, checked=self.is_live)
        if self.is_live:
            await asyncio.to_thread(self._check_with_sinks, self.files[name].label, registry)

    def _check_with_sinks(self, place: str, registry: BeanRegistry) -> None:
        try:
            for check in CrawlState.of(self._spider.crawler).outputs.bean_checks:
                check([bean for bean in registry.beans if options_of(bean).emit])
        except BeansError as error:
            raise DeclarationError(f"{place}: a sink cannot take this change. {error}") from None

    def _apply_edit(self, name: str, source: bytes, rules: Rules) -> None:
        self._apply(name, source, rules)
        self._adopted.discard(name)
        self.on_edit(name)
        logger.info("Reloaded %s.", self.files[name].label, extra={"spider": self._spider})

    def _apply(self, name: str, source: bytes, rules: Rules) -> None:
        registry, self._updates = self._registry_with(name, rules, checked=self.is_live)
        self._rules[name], self.sources[name] = rules, source
        self.refusals.pop(name, None)
        self._use(registry)

    def _parse(self, name: str, source: bytes) -> Rules:
        return read_rules(source, self.files[name].label, variables=self._variables, registry=self._named_objects)

    def _registry_with(self, name: str, rules: Rules, *, checked: bool) -> tuple[BeanRegistry, Updates]:
        # The later change wins, so the file takes back its beans from `update`.
        own = {bean.__name__ for bean in rules.beans}
        updates = {key: bean for key, bean in self._updates.items() if key not in own}
        try:
            registry = self._build_registry(self._rules | {name: rules}, updates)
            if self.is_live:
                refuse_loss_to_sinks(self._spider.settings, registry.beans)
            if checked:
                check_beans(self._spider.crawler, registry.beans)
        except BeansError as error:
            raise DeclarationError(f"{self.files[name].label}: {in_rule_syntax(str(error))}") from None
        return registry, updates

    def _build_registry(
        self, rules: Mapping[str, Rules], updates: Updates, new: Sequence[type[Bean]] = ()
    ) -> BeanRegistry:
        owner = type(self._spider).__name__
        found = [bean for each in rules.values() for bean in each.beans]
        registry = BeanRegistry(owner, self._spider.beans, found=found, updates=updates)
        if not registry.beans:
            place = ", ".join(file.label for file in self.files.values()) or f"{owner}.beans"
            raise DeclarationError(f"{place} has no bean with a URL template, so no page would be read.")
        for bean in new:
            if not any(bean in plan_of(each).reachable for each in registry.beans):
                raise DeclarationError(
                    f"update_beans: no page can reach {bean.__name__}. Give it a URL template, or pass it together "
                    "with a new version of the bean that nests it."
                )
        return registry


def _parts(rules: Rules) -> set[tuple[str, str]]:
    beans = {inner for bean in rules.beans for inner in plan_of(bean).reachable}
    return {(bean.__name__, field) for bean in beans for field in ("", *fields_of(bean))}


def _source(snapshot: FileSnapshot) -> bytes:
    if snapshot.fault:
        raise DeclarationError(snapshot.fault)
    return snapshot.source


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise DeclarationError(f"The rules are not valid Unicode, at character {error.start}.") from None
