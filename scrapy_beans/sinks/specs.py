"""`BEANS_SINKS`, parsed and checked."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from scrapy.utils.misc import load_object

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.options import suggest
from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing
from scrapy_beans.rules.sinks import COMMON
from scrapy_beans.runtime.outputs import sink_entries
from scrapy_beans.secrets import Passwords, refuse_raw_password
from scrapy_beans.sinks.merging import merged_bean
from scrapy_beans.sinks.records import snake_case
from scrapy_beans.sinks.sink import Sink

logger = logging.getLogger(__name__)

_RENAME = 'Rename one, or give it another name in the option "names".'

# The class, the extra that it needs, and its schemes. A scheme may go on with "+" and a driver or a transport.
SINKS = [
    ("sql.SqlSink", "sql", ["sqlite"]),
    ("sql.SqlSink", "postgresql", ["postgresql", "postgres"]),
    ("sql.SqlSink", "mysql", ["mysql", "mariadb"]),
    ("mongodb.MongoSink", "mongodb", ["mongodb"]),
    ("elasticsearch.ElasticsearchSink", "elasticsearch", ["elasticsearch"]),
    ("kafka.KafkaSink", "kafka", ["kafka"]),
    ("http.HttpSink", "http", ["http", "https"]),
    ("redis.RedisSink", "redis", ["redis", "rediss"]),
]


def sink_for(safe_url: str) -> type[Sink]:
    scheme, slashes, _ = safe_url.partition("://")
    for path, extra, schemes in SINKS:
        if slashes and scheme.partition("+")[0] in schemes:
            with needing(extra, f"The sink {safe_url}"):
                sink: type[Sink] = load_object(f"{__package__}.{path}")
            return sink
    known = ", ".join(f"{scheme}://" for *_, schemes in SINKS for scheme in schemes)
    raise SettingsError(
        f"BEANS_SINKS: no sink takes {safe_url!r}. Begin it with one of {known}, or name your own class in the "
        'option "sink". Files and S3 belong in FEEDS.'
    )


@dataclass(frozen=True, slots=True)
class Spec:
    """One entry of the setting. Beans are known by their class's name, which outlasts a reload."""

    label: str
    """The URL without its password."""
    url: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    passwords: Passwords
    sink: type[Sink]
    beans: frozenset[str] | None
    names: dict[str, str]
    batch_size: int
    batch_delay: float
    outage_limit: float
    delete_gone: bool

    def takes(self, bean: type[Bean]) -> bool:
        return self.beans is None or bean.__name__ in self.beans

    def name_of(self, bean: type[Bean]) -> str:
        return self.names.get(bean.__name__) or snake_case(bean.__name__)

    def beans_by_name(self, beans: Iterable[type[Bean]]) -> dict[str, type[Bean]]:
        """The beans that it takes, by the name of their table. With `merge`, one may stand for several."""
        named: dict[str, list[type[Bean]]] = {}
        for bean in dict.fromkeys(filter(self.takes, beans)):
            named.setdefault(self.name_of(bean), []).append(bean)
        return {name: self._merged(parts) if parts[1:] else parts[0] for name, parts in named.items()}

    def clash(self, one: type[Bean], other: type[Bean], advice: str = _RENAME) -> str:
        both = f"{_path(one)} and {_path(other)}"
        return f"BEANS_SINKS, {self.label}: {both} would both be stored as {self.name_of(other)!r}. {advice}"

    def _merged(self, parts: list[type[Bean]]) -> type[Bean]:
        # The first lends its name, and only a bean that is in `names` may share a table.
        parts = sorted(parts, key=lambda bean: bean.__name__ not in self.names)
        if parts[0].__name__ not in self.names or "merge" not in self.sink.options:
            advice = _RENAME
        elif self.options.get("merge") is not True:
            advice = f'{_RENAME} If they are parts of one record, add "merge": True.'
        elif self.delete_gone:
            advice = (
                'With "delete_gone", one that is gone would take the fields of the other with it. Take that out, or '
                "make them one bean: list both URLs, and make the fields optional."
            )
        else:
            try:
                return merged_bean(*parts)
            except SettingsError as error:
                advice = str(error)
        raise SettingsError(self.clash(parts[0], parts[-1], advice))

    def refuse_unknown_beans(self, beans: Iterable[type[Bean]]) -> None:
        known = sorted(bean.__name__ for bean in beans)
        for option, names in (("beans", self.beans or ()), ("names", self.names)):
            for name in sorted(set(names) - set(known)):
                raise SettingsError(
                    f'BEANS_SINKS, {self.label}: "{option}" has {name!r}, which is not a bean that this spider '
                    f"makes items of. {suggest(name, known)}"
                )

    def check_keys(self, beans: Iterable[type[Bean]]) -> None:
        """`delete_gone` and `merge` find a stored item by its key. Beans without one may share the sink with others."""
        taken = list(filter(self.takes, beans))
        keyless = sorted(bean.__name__ for bean in taken if not options_of(bean).key)
        for option, is_on in (("delete_gone", self.delete_gone), ("merge", self.options.get("merge") is True)):
            if is_on and keyless:
                fault = (
                    f'BEANS_SINKS, {self.label}: "{option}" does nothing for {", ".join(keyless)}, since a stored item '
                    "is found by its bean's `key`. Give the bean a `key`: the fields that identify an item."
                )
                if len(keyless) == len(taken):
                    raise SettingsError(fault)
                logger.warning("%s", fault)


def read_specs(setting: object) -> list[Spec]:
    return [_SpecParser(url, options or {}).spec() for url, options in sink_entries(setting).items()]


def _path(bean: type[Bean]) -> str:
    return f"{bean.__module__}.{bean.__qualname__}"


class _SpecParser:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        refuse_raw_password(url)
        self._url, self._options = url, COMMON | dict(options)
        self._passwords = Passwords(url, options)
        self._place = f"BEANS_SINKS, {self._passwords.safe_url}"

    def spec(self) -> Spec:
        sink, given = self._sink(), self._options
        known = [*COMMON, *sink.options]
        self._check_abilities(sink)
        for name in given:
            if name not in known:
                raise SettingsError(f"{self._place}: {name!r} is not one of its options. {suggest(str(name), known)}")
        if type(given["batch_size"]) is not int or given["batch_size"] < 1:
            raise self._error("batch_size", "a whole number, 1 or more")
        return Spec(
            label=self._passwords.safe_url,
            url=self._url,
            options={name: value for name, value in given.items() if name not in COMMON},
            passwords=self._passwords,
            sink=sink,
            beans=self._beans(),
            names=self._names(),
            batch_size=given["batch_size"],
            batch_delay=self._seconds("batch_delay"),
            outage_limit=math.inf if given["outage_limit"] is None else self._seconds("outage_limit"),
            delete_gone=given["delete_gone"],
        )

    def _check_abilities(self, sink: type[Sink]) -> None:
        given = self._options
        if type(given["delete_gone"]) is not bool:
            raise self._error("delete_gone", "true or false")
        if sink.options.get("merge") is False and type(given.get("merge", False)) is not bool:
            raise self._error("merge", "true or false")
        able = "The SQL, MongoDB and Elasticsearch sinks can, and so can a class of your own"
        if given["delete_gone"] and sink.delete is Sink.delete:
            raise SettingsError(
                f'{self._place}: this sink cannot delete items. Take out "delete_gone". {able} with a `delete` method.'
            )
        if "merge" in given and "merge" not in sink.options:
            raise SettingsError(
                f'{self._place}: this sink cannot merge items. Take out "merge". {able} that has it in its `options`.'
            )

    def _sink(self) -> type[Sink]:
        if self._options["sink"] is None:
            return sink_for(self._passwords.safe_url)
        try:
            sink = load_object(self._options["sink"])
        except (ImportError, NameError, TypeError, ValueError) as error:
            raise SettingsError(f'{self._place}: cannot load "sink": {error}.') from error
        if not (isinstance(sink, type) and issubclass(sink, Sink)):
            raise self._error("sink", "a subclass of Sink, or its dotted path")
        return sink

    def _beans(self) -> frozenset[str] | None:
        beans = self._options["beans"]
        if beans is None:
            return None
        beans = beans if isinstance(beans, list | tuple | set | frozenset) else [beans]
        if not beans:
            raise self._error("beans", "at least one bean")
        return frozenset(self._bean_name("beans", bean) for bean in beans)

    def _names(self) -> dict[str, str]:
        names = self._options["names"]
        if not isinstance(names, Mapping) or not all(name and isinstance(name, str) for name in names.values()):
            raise self._error("names", "a dict of bean to name")
        return {self._bean_name("names", bean): name for bean, name in names.items()}

    def _bean_name(self, option: str, bean: object) -> str:
        if isinstance(bean, type) and issubclass(bean, Bean):
            return bean.__name__
        if not isinstance(bean, str):
            raise self._error(option, "made of bean classes or their names")
        return bean.rpartition(".")[2]

    def _seconds(self, option: str) -> float:
        value = self._options[option]
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise self._error(option, "a number of seconds, 0 or more")
        return float(value)

    def _error(self, option: str, expected: str) -> SettingsError:
        return SettingsError(f'{self._place}: "{option}" must be {expected}, not {self._options[option]!r}.')
