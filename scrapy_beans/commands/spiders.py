"""Finding the spider that a subcommand is about."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from scrapy import Spider
from scrapy.addons import AddonManager
from scrapy.settings import BaseSettings, Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.project import inside_project

from scrapy_beans.commands.rule_spider import is_rule_file, rule_spider
from scrapy_beans.errors import BeansError, DeclarationError, describe

NEEDS_PROJECT = "this needs a Scrapy project. Run it in a folder at or below scrapy.cfg."


def find_spider(settings: BaseSettings, name: str | None, variables: Mapping[str, str] | None = None) -> type[Spider]:
    """What a SPIDER argument stands for: a name or a rule file. With neither, the project's only spider."""
    if name and is_rule_file(name) and Path(name).expanduser().exists():
        return rule_spider(settings, name, variables)
    with _placed_errors():
        loader = get_spider_loader(loader_settings(settings))
    names = sorted(loader.list())
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        if name and is_rule_file(name):
            raise BeansError(f"{name}: there is no rule file at {Path(name).absolute()}.")
        raise unknown_spider(name, names)
    return loader.load(name)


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
