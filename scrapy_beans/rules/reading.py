"""A whole rule file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from scrapy_beans.beans import Bean
from scrapy_beans.beans.login import Login
from scrapy_beans.routing import expand_ranges
from scrapy_beans.rules import scalars
from scrapy_beans.rules.classes import BeanBuilder
from scrapy_beans.rules.forms import (
    DATA,
    INTEGER,
    TEXT,
    RuleContext,
    Syntax,
    by_name,
    either,
    is_list,
    is_table,
    optional,
    record,
    several,
)
from scrapy_beans.rules.messages import in_rule_syntax
from scrapy_beans.rules.nodes import DeclarationFault, Fault, MappingNode, Node, StrayKey, at, table
from scrapy_beans.rules.options import LOGIN
from scrapy_beans.rules.sinks import SINKS
from scrapy_beans.rules.source import tree_of
from scrapy_beans.rules.variables import with_variables

VERSION = 1


@dataclass(frozen=True)
class Rules:
    """What a rule file declares. `beans` leaves out those that are only used as a base."""

    name: str | None = None
    beans: list[type[Bean]] = field(default_factory=list)
    start_urls: list[Any] = field(default_factory=list)
    start_file: str | None = None
    sitemap_urls: list[str] = field(default_factory=list)
    allowed_domains: list[str] | None = None
    login: list[Login] = field(default_factory=list)
    sinks: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)


def _start_url(node: Node, _: RuleContext) -> str:
    if not re.match(r"\s*[a-z][a-z0-9+.-]*://", url := scalars.text(node), re.I):
        raise Fault(node.line, f"{url!r:.200} is not an absolute URL. Write it as https://host/path.")
    return url


def _sitemap_url(node: Node, _: RuleContext) -> str:
    if not re.match(r"\s*https?://[^/\s]", url := scalars.text(node), re.I):
        raise Fault(node.line, f"{url!r:.200} is not an http or https URL. Write it as https://host/sitemap.xml.")
    with at(node.line):
        expand_ranges(url)
    return url


def _domain(node: Node, _: RuleContext) -> str:
    if not re.fullmatch(r"[^\s/,*]+", domain := scalars.text(node)):
        raise Fault(node.line, f"{domain!r:.200} is not one domain. Write each as shop.example, in a list.")
    return domain


_URL = Syntax(_start_url, {"type": "string"})
_PAIRS = either(is_table, by_name(either(is_list, several(TEXT), TEXT)), TEXT)
START_KEYS = {"url": _URL, "method": TEXT, "json": DATA, "priority": INTEGER, "encoding": TEXT}
START_KEYS |= dict.fromkeys(("headers", "cookies", "form"), _PAIRS)
# `with_variables` has written out each `for_each` by the time that a start is read. This is for hints and the schema.
_START = record("a start", START_KEYS | {"for_each": by_name(several(TEXT))}, ["url"])
SECTIONS = {
    "name": optional(TEXT),
    "start_urls": optional(several(either(is_table, _START, _URL))),
    "start_file": optional(TEXT),
    "sitemap_urls": optional(several(Syntax(_sitemap_url, {"type": "string"}))),
    "allowed_domains": optional(several(Syntax(_domain, {"type": "string"}))),
    "login": optional(several(LOGIN)),
    "sinks": optional(SINKS),
}


def read_rules(source: bytes, filename: str, *, variables: Mapping[str, str], registry: Mapping[str, object]) -> Rules:
    """Raises `RuleError`. The only code that the file can name is in `registry`."""
    try:
        root = table(tree_of(source, filename), "a mapping with the key `beans`")
        _check_keys(root)
        root = with_variables(root, variables)
        declared = table(root.entries["beans"], "a mapping of names to beans under `beans`")
        context = RuleContext(registry, list(declared.entries))
        sections = {}
        for key in filter(root.entries.__contains__, SECTIONS):
            with at(root.lines[key], key):
                sections[key] = SECTIONS[key].read(root.entries[key], context)
        beans = BeanBuilder(declared, f"rules.{PurePath(filename).stem}", context).build()
    except Fault as fault:
        if isinstance(fault, DeclarationFault):
            fault.message = in_rule_syntax(fault.message)
        if isinstance(fault, StrayKey) and not filename.lower().endswith(".json"):
            fault.message += " If it belongs elsewhere, check its indentation."
        raise fault.in_file(filename) from None
    return Rules(beans=beans, **{key: value for key, value in sections.items() if value is not None})


def _check_keys(root: MappingNode) -> None:
    # The version first, since a newer file may well have keys that are unknown here.
    if node := root.entries.get("version"):
        with at(node.line, "version"):
            if (version := scalars.integer(node)) != VERSION:
                advice = "Upgrade scrapy-beans." if version > VERSION else f"Write `version: {VERSION}`."
                raise Fault(node.line, f"the file is of version {version}, and only {VERSION} is known. {advice}")
    for key, line in root.lines.items():
        if key in ("settings", "custom_settings") or (key.isupper() and "_" in key):
            raise Fault(line, "a rule file cannot hold Scrapy settings. Pass -s NAME=VALUE, or use settings.py.")
    root.allow(["beans", *SECTIONS, "variables", "version", "$schema"], "a rule file")
    if "beans" not in root.entries:
        raise Fault(root.line, "a rule file needs the key 'beans'.")
