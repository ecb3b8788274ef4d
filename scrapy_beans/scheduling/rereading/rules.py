"""The beans as digests of their parts, so that rules can be compared across runs and workers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from hashlib import blake2b
from typing import Any

from scrapy_beans.beans import Bean, Field, fields_of, options_of, shape_of
from scrapy_beans.beans.pager import Pager
from scrapy_beans.extraction.bean_reader import leads_on, nested_readers

DOWNLOAD = " download"
"""After a bean's name: the options that decide whether a page is read, and not what it gives."""

_ADDRESS = re.compile(" at 0x[0-9a-f]+")
_ROUTING = ("url", "exclude", "keep_query")
_OWN_PARTS = ("each", "next")
_DOWNLOAD = ("timeout", "accept_status", "expect", "reject")
_HARMLESS = ("key", "priority", "weight", "revisit")


@dataclass(slots=True)
class BeanRules:
    """A bean that reads whole pages, with the beans that nest in it."""

    url: str
    parts: dict[str, str]
    """A digest of each "Bean.field", of "Bean.each" and "Bean.next" if it has them, and of "Bean" for the rest."""
    links: list[str]
    """The parts that lead to other pages."""
    is_list: bool
    pipelines: str

    @classmethod
    def of(cls, bean: type[Bean]) -> "BeanRules":
        parts, links, own = {}, [], options_of(bean)
        for reader in nested_readers([bean]):
            inner, options = reader.bean, options_of(reader.bean)
            rest = {each.name: getattr(options, each.name) for each in fields(options)}
            for name in _OWN_PARTS if inner is bean else ():
                if (value := rest.pop(name)) is not None:
                    parts[f"{bean.__name__}.{name}"] = digest(_plain(value))
            parts[inner.__name__ + DOWNLOAD] = digest([_plain(rest.pop(name)) for name in _DOWNLOAD])
            parts[inner.__name__] = digest([_plain(rest[name]) for name in rest if name not in _ROUTING + _HARMLESS])
            for step in reader.steps:
                # A field may be called `next` too.
                name, declared = str(step.place), _plain(fields_of(inner)[step.name])
                parts[name] = digest([parts.get(name), declared, shape_of(inner, step.name)])
                links += [name] * step.needs.follows
        links += [f"{bean.__name__}.next"] * (own.next is not None)
        url = digest([_plain(getattr(own, name)) for name in _ROUTING])
        return cls(url, parts, links, leads_on(bean) or bool(own.each), digest(_plain([own.pipelines, own.emit])))


@dataclass(slots=True)
class Rules:
    """One state of a worker's beans."""

    text: str
    """A digest of the rule files. Workers that have the same text may still fill in other variables."""
    beans: dict[str, BeanRules]
    edited: list[str] = field(default_factory=list)
    """The parts that are not as they were when the crawl began, and "routes" if a bean's URLs are not."""

    @classmethod
    def of(cls, text: str, beans: Iterable[type[Bean]]) -> "Rules":
        return cls(text, {bean.__name__: BeanRules.of(bean) for bean in beans})

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Rules":
        return cls(data["text"], {name: BeanRules(**each) for name, each in data["beans"].items()}, data["edited"])

    def data(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def routes(self) -> dict[str, str]:
        return {name: bean.url for name, bean in self.beans.items()}

    def changed(self, other: "Rules", bean: str) -> set[str]:
        """The parts of a bean that the two declare differently, or that only one has."""
        own, others = (each.beans[bean].parts if bean in each.beans else {} for each in (self, other))
        return {name for name, _ in own.items() ^ others.items()}

    def differences(self, other: "Rules") -> list[str]:
        parts = {part for bean in self.beans | other.beans for part in self.changed(other, bean)}
        return sorted(part for part in parts if not part.endswith(DOWNLOAD)) + ["routes"] * (
            self.routes != other.routes
        )


def digest(value: object) -> str:
    return short_hash(_ADDRESS.sub("", ascii(value)))


def short_hash(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _plain(value: object) -> object:
    """A declaration in a form that is the same in every process."""
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, Field | Pager) or is_dataclass(value):
        return [type(value).__name__, _plain(getattr(value, "__dict__", None) or repr(value))]
    if isinstance(value, Mapping):
        return [(name, _plain(each)) for name, each in value.items()]
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return value.pattern if isinstance(value, re.Pattern) else getattr(value, "__qualname__", value)
