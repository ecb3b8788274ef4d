"""How a fixture names its bean, in Python or in a rule file, and finds today's version of it."""

import os
import sys
from collections.abc import Mapping
from configparser import ConfigParser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from scrapy import Spider
from scrapy.settings import BaseSettings, Settings

from scrapy_beans.beans import Bean
from scrapy_beans.crawling.rule_files.files import find_rule_files
from scrapy_beans.crawling.rule_files.loader import load_registry
from scrapy_beans.errors import BeansError
from scrapy_beans.rules.classes import BeanBuilder
from scrapy_beans.rules.forms import RuleContext
from scrapy_beans.rules.nodes import Fault, MappingNode, table
from scrapy_beans.rules.source import tree_of
from scrapy_beans.rules.variables import with_variables
from scrapy_beans.testing.folder import MANIFEST, Fixture, RuleSource


def find_bean(fixture: Fixture, folder: Path) -> type[Bean]:
    project = _enter_project(folder)
    if fixture.rules is not None:
        return _rule_bean(fixture.bean.rpartition(":")[2], fixture.rules, folder, project)
    try:
        bean: type[Bean] = resolve_name(fixture.bean)
    except (ImportError, AttributeError, ValueError) as error:
        advice = 'If it has moved, correct "bean" there.'
        raise BeansError(f"{folder}: cannot import {fixture.bean} ({error}). {advice}") from None
    return bean


def rule_source(
    bean: type[Bean], spider: type[Spider], settings: BaseSettings, arguments: Mapping[str, str], folder: Path
) -> RuleSource | None:
    """Where a fixture in `folder` will find the bean, if it is from a rule file."""
    if not bean.__module__.startswith("rules.") or bean.__module__ in sys.modules:
        return None
    files = find_rule_files(spider, arguments.get("rule_files") or getattr(spider, "rule_files", None) or ())
    file = next((each for each in files if f"rules.{Path(each.name).stem}" == bean.__module__), None)
    if file is None or file.is_packed:
        raise BeansError(f"the rule file of {bean.__name__} cannot be found for a replay. Name it with --spider FILE.")
    path = file.neighbour(file.name)
    # The others may be a login's or a sink's, and are no business of a fixture.
    variables = {name: value for name, value in arguments.items() if _beans_use(name, arguments, path)}
    of_project = _project_registry(_enter_project(folder))
    registry = {
        name: dotted
        for name, value in settings.getdict("BEANS_REGISTRY").items()
        if value != of_project.get(name) and (dotted := _dotted_path(value))
    }
    return RuleSource(Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix(), variables, registry)


def _enter_project(folder: Path) -> Path | None:
    """The folder of the nearest `scrapy.cfg`, whose modules can be imported from now on."""
    root = next((each for each in folder.resolve().parents if (each / "scrapy.cfg").is_file()), None)
    if root and str(root) not in sys.path:
        sys.path.append(str(root))
    return root


def _rule_bean(name: str, source: RuleSource, folder: Path, project: Path | None) -> type[Bean]:
    path = (folder.resolve() / source.file).resolve()
    if not path.is_file():
        raise BeansError(f'there is no rule file at {path}. If it has moved, correct "file" in {folder / MANIFEST}.')
    registry = load_registry(BaseSettings({"BEANS_REGISTRY": _project_registry(project) | source.registry}))
    try:
        declared = _declared_beans(path, source.variables)
        beans = BeanBuilder(declared, f"rules.{path.stem}", RuleContext(registry, list(declared.entries))).build()
    except Fault as fault:
        raise fault.in_file(str(path)) from None
    if found := [bean for bean in beans if bean.__name__ == name]:
        return found[0]
    raise BeansError(f'{path} has no bean {name}. If it was renamed, correct "bean" in {folder / MANIFEST}.')


def _declared_beans(path: Path, variables: Mapping[str, str]) -> MappingNode:
    """The file's `beans` alone, so that a replay needs none of the values that its login and sinks do."""
    root = table(tree_of(path.read_bytes(), path.name), "a mapping with the key `beans`")
    if "beans" not in root.entries:
        raise Fault(root.line, "a rule file needs the key 'beans'.")
    wanted = {key: node for key, node in root.entries.items() if key in ("beans", "variables")}
    return table(with_variables(replace(root, entries=wanted), variables).entries["beans"])


def _beans_use(name: str, variables: Mapping[str, str], path: Path) -> bool:
    try:
        others = {key: value for key, value in variables.items() if key != name}
        return _declared_beans(path, others) != _declared_beans(path, variables)
    except Fault:
        return True


def _project_registry(project: Path | None) -> dict[str, object]:
    """pytest may run in any folder, so Scrapy's own search for the project's settings will not do."""
    if project is None:
        return {}
    config, settings = ConfigParser(), Settings()
    config.read(project / "scrapy.cfg")
    if module := config.get("settings", os.environ.get("SCRAPY_PROJECT", "default"), fallback=None):
        try:
            settings.setmodule(module)
        except ImportError as error:
            raise BeansError(f"cannot import {module}, which {project / 'scrapy.cfg'} names ({error}).") from None
    return settings.getdict("BEANS_REGISTRY")


def _dotted_path(value: object) -> str | None:
    if isinstance(value, str):
        return value
    with suppress(AttributeError, KeyError):
        module, name = value.__module__, value.__name__  # type: ignore[attr-defined]
        if getattr(sys.modules[module], name) is value:
            return f"{module}.{name}"
    return None
