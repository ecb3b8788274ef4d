"""The arguments that several subcommands take, and finding the spider or rule file that they name."""

import traceback
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from scrapy import Spider
from scrapy.addons import AddonManager
from scrapy.exceptions import UsageError
from scrapy.settings import BaseSettings, Settings
from scrapy.spiderloader import SpiderLoaderProtocol, get_spider_loader
from scrapy.utils.project import inside_project

from scrapy_beans.crawling.rule_files.loader import load_registry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError, DeclarationError, describe
from scrapy_beans.rules import read_rules
from scrapy_beans.rules.nodes import Fault
from scrapy_beans.rules.source import text_of


def add_spider(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="SPIDER", nargs="?", help="or a rule file (default: the project's only spider)")


def add_spider_arguments(parser: ArgumentParser) -> None:
    add_pairs(parser, "-a", "arguments", "a spider argument")


def add_pairs(parser: ArgumentParser, flag: str, name: str, meaning: str) -> None:
    parser.add_argument(flag, dest=name, action="append", default=[], metavar="NAME=VALUE", help=meaning)


def read_pairs(flag: str, given: list[str]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise UsageError(f"{flag} takes NAME=VALUE, not {pair!r}")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)}


WITHOUT_PROJECT = {
    "CONCURRENT_REQUESTS_PER_DOMAIN": 2,
    "FEED_EXPORT_ENCODING": "utf-8",
    "ROBOTSTXT_OBEY": True,
    "TELNETCONSOLE_ENABLED": False,
}


def is_rule_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))


def rule_spider(settings: BaseSettings, path: str, variables: Mapping[str, str] | None = None) -> type[BeanSpider]:
    """With no `variables`, a bad file is not refused yet: its failed pages and reports need only its name."""
    try:
        source = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise BeansError(f"{path}: the rule file cannot be read ({error.strerror}).") from None
    try:
        name = read_rules(source, path, variables=variables or {}, registry=load_registry(settings)).name
    except DeclarationError:
        name = _written_name(source)
        if variables is not None or "${" in name:
            raise
    members = {
        "__module__": __name__,
        "name": name or Path(path).stem,
        "rule_files": [path],
        "run_as": path,
        "custom_settings": {} if inside_project() else WITHOUT_PROJECT,
    }
    return type("RuleSpider", (BeanSpider,), members)


def _written_name(source: bytes) -> str:
    # Nodes, not values, so that no alias is expanded.
    with suppress(Fault, YAMLError, ValueError, TypeError, AttributeError, RecursionError):
        for key, value in YAML(typ="safe", pure=True).compose(text_of(source)).value:
            if key.value == "name" and isinstance(value.value, str):
                return value.value
    return ""


NEEDS_PROJECT = "this needs a Scrapy project. Run it in a folder at or below scrapy.cfg."


def find_spider(settings: BaseSettings, name: str | None, variables: Mapping[str, str] | None = None) -> type[Spider]:
    """What a SPIDER argument stands for: a name or a rule file. With neither, the project's only spider."""
    if name and is_rule_file(name) and Path(name).expanduser().exists():
        return rule_spider(settings, name, variables)
    loader = spider_loader(settings)
    names = sorted(loader.list())
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        if name and is_rule_file(name):
            raise BeansError(f"{name}: there is no rule file at {Path(name).absolute()}.")
        raise unknown_spider(name, names)
    return loader.load(name)


def spider_loader(settings: BaseSettings) -> SpiderLoaderProtocol:
    with _placed_errors():
        return get_spider_loader(loader_settings(settings))


def unknown_spider(name: str | None, names: list[str]) -> BeansError:
    fault = f"there is no spider {name!r}" if name else "name a spider"
    if not names and not inside_project():
        return BeansError(f"{fault}: {NEEDS_PROJECT}")
    return BeansError(f"{fault}. The project has: {', '.join(names) or 'none'}.")


def loader_settings(settings: BaseSettings) -> BaseSettings:
    """An add-on may say where the spiders are."""
    own = settings.copy()
    AddonManager.load_pre_crawler_settings(own)
    return own


def spider_settings(settings: Settings, spider: type[Spider]) -> Settings:
    """The settings that a crawl with this spider would have."""
    own = settings.copy()
    spider.update_settings(own)
    return own


def describe_error(error: BaseException) -> str:
    """One line, led by the file and line if it was raised while a module was being imported."""
    text = str(error) if isinstance(error, BeansError) else describe(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = ""
    if not isinstance(error, SyntaxError) and (found := [frame for frame in frames if frame.name == "<module>"]):
        path = Path(found[-1].filename)
        place = f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{found[-1].lineno}: "
    return place + " ".join(text.splitlines())


@contextmanager
def _placed_errors() -> Iterator[None]:
    try:
        yield
    except DeclarationError as error:
        raise DeclarationError(describe_error(error)) from error
