"""The sources of a spider's beans, and the one way in which they change."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from scrapy import Spider
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.beans import Bean, fields_of, options_of
from scrapy_beans.beans.login import logins_of
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.crawling.rule_files.files import FileSnapshot, find_rule_files
from scrapy_beans.errors import BeansError, DeclarationError, SettingsError
from scrapy_beans.extraction import plan_of
from scrapy_beans.rules import Rules, read_rules
from scrapy_beans.rules.source import NotText, text_of
from scrapy_beans.runtime.registry import vet
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.starts.sources import start_entries

_READ_ONCE = ("name", "start_urls", "start_file", "allowed_domains", "sinks")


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
    for rules in all_rules:
        if rules.start_urls and "start_urls" not in arguments:
            starts: Any = chain(start_entries(spider), rules.start_urls)
            spider.start_urls = starts if isinstance(spider.start_urls, Iterator) else list(starts)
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
    for options in (_sinks(settings) or {}).values():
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
    # The sinks refuse a bad setting themselves, in better words.
    if (own := _sinks(settings)) is not None:
        joined = {**sinks, **{url: options or sinks.get(url) for url, options in own.items()}}
        settings.set("BEANS_SINKS", joined, settings.getpriority("BEANS_SINKS") or 0)


def _sinks(settings: BaseSettings) -> dict[str, Any] | None:
    given = settings["BEANS_SINKS"] or {}
    try:
        if isinstance(given, str):
            given = json.loads(given) if given.lstrip().startswith(("[", "{")) else [given.strip()]
        return dict(given) if isinstance(given, Mapping) else dict.fromkeys(given)
    except (TypeError, ValueError):
        return None


logger = logging.getLogger(__name__)

Updates = dict[str, type[Bean]]


class RuleLoader:
    """Files go by their base names. A change is taken whole, or raises `DeclarationError` and changes nothing."""

    def __init__(self, spider: Spider, arguments: Mapping[str, Any], use: Callable[[BeanRegistry], None]) -> None:
        self._spider, self._use = spider, use
        self._variables = {
            name: str(value) for name, value in arguments.items() if isinstance(value, str | int | float)
        }
        self.files = {file.name: file for file in find_rule_files(spider)}
        self._registry = load_registry(spider.settings) if self.files else {}
        self.seen = {name: file.look() for name, file in self.files.items()}
        """Each file as it was when last acted on, whether it was good or bad."""
        self.sources = {name: _source(sight) for name, sight in self.seen.items()}
        """The texts in force."""
        self.first = {name: self._parse(name, source) for name, source in self.sources.items()}
        self.is_live = False
        """Whether a crawl is under way, which cannot take every change."""
        self.on_edit: Callable[[str], None] = lambda name: None
        self._rules = dict(self.first)
        self._updates: Updates = {}
        self._adopted: set[str] = set()
        self._changing = asyncio.Lock()
        use(self._catalog(self._rules, self._updates))

    def names(self) -> list[str]:
        return list(self.files)

    def read(self, name: str) -> str:
        """The file's text, unless another worker's has taken its place."""
        source = self.sources[name] if name in self._adopted else _source(self.files[name].look())
        try:
            return text_of(source)
        except NotText as fault:
            raise fault.in_file(self.files[name].label) from None

    def preview(self, name: str, text: str) -> BeanRegistry:
        return self._draft(name, self._parse(name, _encode(text)), vetted=True)[0]

    async def save(self, name: str, text: str) -> None:
        file, source = self.files[name], _encode(text)
        async with self._changing:
            rules = await self._parse_edit(name, source)
            await asyncio.to_thread(file.write, source)
            self.seen[name] = (await asyncio.to_thread(file.look))._replace(source=source)
            self._take_edit(name, source, rules)

    async def reload(self, name: str, sight: FileSnapshot) -> None:
        async with self._changing:
            # A saving may have held the lock meanwhile.
            if sight == self.seen[name] or sight != await asyncio.to_thread(self.files[name].look):
                return
            self.seen[name] = sight
            if (source := _source(sight)) == self.sources[name]:
                self._adopted.discard(name)
            else:
                self._take_edit(name, source, await self._parse_edit(name, source))

    async def adopt(self, name: str, source: bytes, is_still_due: Callable[[], bool]) -> None:
        """Take the beans of another worker's text. This worker's file is left as it is."""
        async with self._changing:
            if is_still_due() and source != self.sources[name]:
                rules = await asyncio.to_thread(self._parse, name, source)
                await self._vet(name, rules)
                self._take(name, source, rules)
                self._adopted.add(name)

    def covers(self, name: str, source: bytes) -> bool:
        """Whether the rules in force have every bean and field of another text of the file."""
        try:
            return _parts(self._parse(name, source)) <= _parts(self._rules[name])
        except BeansError:
            return False

    def update(self, beans: Sequence[type[Bean]]) -> None:
        updates = self._updates | {plan_of(bean).bean.__name__: bean for bean in beans}
        catalog = self._catalog(self._rules, updates, new=beans)
        vet(self._spider.crawler, catalog.beans)
        self._ask_outputs("update_beans", catalog)
        self._updates = updates
        self._use(catalog)

    async def _parse_edit(self, name: str, source: bytes) -> Rules:
        rules = await asyncio.to_thread(self._parse, name, source)
        # Another worker's text may differ from this one's in these keys, and be edited here.
        changed = [changes_needing_restart(old[name], rules) for old in (self.first, self._rules)]
        if self.is_live and all(changed):
            raise DeclarationError(
                f"{self.files[name].label}: {', '.join(changed[0])} cannot change while the crawl runs. "
                "Undo that, or restart the crawl."
            )
        await self._vet(name, rules)
        return rules

    async def _vet(self, name: str, rules: Rules) -> None:
        catalog, _ = self._draft(name, rules, vetted=self.is_live)
        if self.is_live:
            await asyncio.to_thread(self._ask_outputs, self.files[name].label, catalog)

    def _ask_outputs(self, place: str, catalog: BeanRegistry) -> None:
        try:
            for check in CrawlState.of(self._spider.crawler).outputs.bean_checks:
                check([bean for bean in catalog.beans if options_of(bean).emit])
        except BeansError as error:
            raise DeclarationError(f"{place}: a sink cannot take this change. {error}") from None

    def _take_edit(self, name: str, source: bytes, rules: Rules) -> None:
        self._take(name, source, rules)
        self._adopted.discard(name)
        self.on_edit(name)
        logger.info("Reloaded %s.", self.files[name].label, extra={"spider": self._spider})

    def _take(self, name: str, source: bytes, rules: Rules) -> None:
        catalog, self._updates = self._draft(name, rules, vetted=self.is_live)
        self._rules[name], self.sources[name] = rules, source
        self._use(catalog)

    def _parse(self, name: str, source: bytes) -> Rules:
        return read_rules(source, self.files[name].label, variables=self._variables, registry=self._registry)

    def _draft(self, name: str, rules: Rules, *, vetted: bool) -> tuple[BeanRegistry, Updates]:
        # The later change wins, so the file takes back its beans from `update`.
        own = {bean.__name__ for bean in rules.beans}
        updates = {key: bean for key, bean in self._updates.items() if key not in own}
        try:
            catalog = self._catalog(self._rules | {name: rules}, updates)
            if self.is_live:
                refuse_loss_to_sinks(self._spider.settings, catalog.beans)
            if vetted:
                vet(self._spider.crawler, catalog.beans)
        except BeansError as error:
            raise DeclarationError(f"{self.files[name].label}: {error}") from None
        return catalog, updates

    def _catalog(self, rules: Mapping[str, Rules], updates: Updates, new: Sequence[type[Bean]] = ()) -> BeanRegistry:
        owner = type(self._spider).__name__
        found = [bean for each in rules.values() for bean in each.beans]
        catalog = BeanRegistry(owner, getattr(self._spider, "beans", ()), found=found, updates=updates)
        if not catalog.beans:
            place = ", ".join(file.label for file in self.files.values()) or f"{owner}.beans"
            raise DeclarationError(f"{place} has no bean with a URL template, so no page would be read.")
        for bean in new:
            if not any(bean in plan_of(each).reachable for each in catalog.beans):
                raise DeclarationError(
                    f"update_beans: no page can reach {bean.__name__}. Give it a URL template, or pass it together "
                    "with a new version of the bean that nests it."
                )
        return catalog


def _parts(rules: Rules) -> set[tuple[str, str]]:
    beans = {inner for bean in rules.beans for inner in plan_of(bean).reachable}
    return {(bean.__name__, field) for bean in beans for field in ("", *fields_of(bean))}


def _source(sight: FileSnapshot) -> bytes:
    if sight.fault:
        raise DeclarationError(sight.fault)
    return sight.source


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise DeclarationError(f"The rules are not valid Unicode, at character {error.start}.") from None
