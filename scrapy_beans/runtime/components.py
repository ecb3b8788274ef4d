"""Putting components into a crawler's settings."""

from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object


def add_component(settings: BaseSettings, name: str, component: type[Any] | str, order: int) -> None:
    """The project's own order for it, or its `None`, wins."""
    settings.setdefault_in_component_priority_dict(name, load_object(component), order)


def replace_component(settings: BaseSettings, name: str, stock: type[Any], ours: type[Any] | str) -> None:
    """Put our subclass in the place of a stock component, unless the project has turned that one off."""
    path = f"{stock.__module__}.{stock.__name__}"
    own = [key for key in settings[name] if key in (path, stock)]
    order = settings[name][own[0]] if own else settings[f"{name}_BASE"].get(path)
    if order is not None:
        priority = max(settings[name].maxpriority(), SETTINGS_PRIORITIES["addon"])
        settings[name].update({own[0] if own else path: None, ours: order}, priority)
