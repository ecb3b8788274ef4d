"""What a rule file takes from its spider, and what it gives it besides beans."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from scrapy import Spider
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_beans.beans import Bean
from scrapy_beans.beans.login import logins_of
from scrapy_beans.errors import DeclarationError, SettingsError
from scrapy_beans.rules import Rules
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
