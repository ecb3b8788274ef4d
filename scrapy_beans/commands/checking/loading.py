"""Loading as many of a project's spiders as can be loaded. Scrapy's loader stops at the first bad module."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from scrapy import Spider
from scrapy.settings import BaseSettings
from scrapy.spiderloader import SpiderLoader, get_spider_loader
from scrapy.utils.misc import load_object
from scrapy.utils.spider import iter_spider_classes

from scrapy_beans.commands.spiders import describe_error, loader_settings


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
