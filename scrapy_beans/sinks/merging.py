"""One bean that stands for several whose items are merged into one table, so that a sink still has a bean for each."""

from collections.abc import Sequence
from typing import Any, cast

from scrapy_beans.beans import Bean, exported_names, options_of
from scrapy_beans.beans.bean import namespace_of
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.records import outline


def parts_of(bean: type[Bean]) -> Sequence[type[Bean]]:
    """The beans that it stands for: only itself, unless `merged_bean` made it."""
    parts: Sequence[type[Bean]] = vars(bean).get("__parts__", (bean,))
    return parts


def is_merged(bean: type[Bean]) -> bool:
    return bean not in parts_of(bean)


def merged_bean(*parts: type[Bean]) -> type[Bean]:
    """It has the exported fields of them all, and the name of the first."""
    first, key = parts[0], options_of(parts[0]).key
    annotations: dict[str, Any] = {}
    outlines: dict[str, object] = {}
    for part in parts:
        if not key or options_of(part).key != key:
            raise SettingsError("To merge them, give them the same `key`.")
        _, fields = cast("tuple[object, dict[str, object]]", outline(part))
        for name in exported_names(part):
            if outlines.setdefault(name, fields[name]) != fields[name]:
                raise SettingsError(f"To merge them, give the field {name!r} one type, or two names.")
            annotations.setdefault(name, namespace_of(part, name).resolve(part.__dataclass_fields__[name].type))
    body = {"__annotations__": annotations, "__module__": first.__module__, "__parts__": parts}
    return type(first.__name__, (Bean,), dict.fromkeys(annotations) | body, key=key)
