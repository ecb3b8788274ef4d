"""The fields that a spider reads, and how each of them fares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

from scrapy_beans.beans import Bean, Field, fields_of, options_of, shape_of
from scrapy_beans.extraction.bean_reader import leads_on, nested_readers
from scrapy_beans.monitoring.tally import LEFT_OUT, Tally

_FAULTS = ("missing", "lost", "failed", "not_found", "in_a_row", "stopped", "stopped_paging", "passed_over")
_ADDRESS = re.compile(" at 0x[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class Watched:
    """A field, or a bean's `each`. It is tried once for each of the count that `per` names."""

    name: str
    selector: str
    per: str
    required: bool = False
    follows: bool = False
    revisited: bool = False
    options: str = ""
    """The rest of its declaration."""

    def health(self, tally: Tally) -> "FieldHealth":
        missing, lost, unread = (tally.counts[f"fields/{self.name}/{gap}"] for gap in ("missing", "lost", "unread"))
        tries = tally.counts[self.per] - unread
        return FieldHealth(tries, tries - missing - lost, missing, lost)

    def forget(self, tally: Tally) -> None:
        """Make the tally say that this field was never tried."""
        for gap in _FAULTS:
            del tally.counts[f"fields/{self.name}/{gap}"]
        tally.counts[f"fields/{self.name}/unread"] = tally.counts[self.per]
        tally.examples.pop(self.name, None)
        tally.examples.pop(f"{self.name} pages", None)
        tally.examples.pop(f"{self.name} first pages", None)
        tally.values.pop(self.name, None)


@dataclass(frozen=True, slots=True)
class FieldHealth:
    tries: int
    found: int
    missing: int
    failed: int


@dataclass(frozen=True)
class Schema:
    """`beans` are those that read whole pages."""

    beans: tuple[str, ...]
    fields: tuple[Watched, ...]
    emits: bool = False
    emitters: tuple[str, ...] = ()
    revisited: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    """The beans whose pages may lead to others."""

    @classmethod
    def of(cls, beans: Iterable[type[Bean]]) -> "Schema":
        beans = list(beans)
        fields: dict[str, Watched] = {}
        for reader in nested_readers(beans):
            bean, options = reader.bean.__name__, options_of(reader.bean)
            if options.each and reader.bean in beans:
                fields[f"{bean}.each"] = Watched(f"{bean}.each", options.each, f"pages/{bean}")
            for step in reader.steps:
                name, required = str(step.place), step.default is None
                fields[name] = Watched(
                    name,
                    step.place.selector,
                    f"reads/{bean}",
                    required,
                    step.needs.follows,
                    bool(options.revisit),
                    _ADDRESS.sub(
                        "", repr([_options(fields_of(reader.bean)[step.name]), shape_of(reader.bean, step.name)])
                    ),
                )
        emitters = _names(bean for bean in beans if options_of(bean).emit)
        revisited = _names(bean for bean in beans if options_of(bean).revisit)
        lists = _names(filter(leads_on, beans))
        return cls(_names(beans), tuple(fields.values()), bool(emitters), emitters, revisited, lists)

    @property
    def skips_lists(self) -> bool:
        return not set(self.lists).isdisjoint(self.revisited)

    @cached_property
    def declarations(self) -> dict[str, int]:
        """A digest of each field, which an edit changes."""
        return {each.name: crc32(repr((each.selector, each.required, each.options)).encode()) for each in self.fields}

    @cached_property
    def followed(self) -> list[Watched]:
        return [each for each in self.fields if each.follows]

    def adopt(self, tally: Tally) -> Tally:
        """The tally without what it says of fields that have been edited or added since."""
        if tally.declarations is None or tally.declarations == self.declarations:
            return tally
        adopted = Tally.sum(tally)
        for each in self.fields:
            if tally.declarations.get(each.name) != self.declarations[each.name]:
                each.forget(adopted)
        return adopted

    def total(self, tallies: Iterable[Tally]) -> Tally:
        return Tally.sum(*map(self.adopt, tallies))

    def lacks_items(self, tally: Tally) -> bool:
        """Whether there was no item, and none was left out on purpose."""
        names = ["items", "discarded", "skipped"]
        for bean in self.emitters:
            names += [f"ignored/{bean}", f"{LEFT_OUT}{bean}.exclude"]
        for bean in self.lists:
            # The items may all lie behind the list pages that a condition left out.
            if tally.left_out and not tally.counts[f"pages/{bean}"]:
                names += [f"ignored/{bean}", f"{LEFT_OUT}{bean}.exclude"]
        return self.emits and not any(tally.counts[name] for name in names)

    def stats(self, tally: Tally) -> dict[str, int]:
        stats = {f"pages/{bean}": tally.counts[f"pages/{bean}"] for bean in self.beans}
        for field in self.fields:
            health = field.health(tally)
            stats[f"fields/{field.name}/found"] = health.found
            stats[f"fields/{field.name}/missing"] = health.missing
            stats[f"fields/{field.name}/failed"] = tally.counts[f"fields/{field.name}/failed"]
        stats |= {f"skipped/{subject}": count for subject, count in tally.left_out.items()}
        listed = {field.name for field in self.fields}
        for name, count in tally.counts.items():
            # A `clean` that raises, or a document that cannot be parsed, fails like a field.
            if name.startswith("fields/") and name.endswith("/failed") and name.split("/")[1] not in listed:
                stats[name] = count
        for host, counts in tally.hosts.items():
            stats.update({f"hosts/{host}/{kind}": count for kind, count in counts.items()})
        return {name: count for name, count in stats.items() if count}


def _names(beans: Iterable[type[Bean]]) -> tuple[str, ...]:
    return tuple(bean.__name__ for bean in beans)


def _options(value: object) -> object:
    """A field's options, in a form that is the same in every process."""
    if isinstance(value, Field):
        return [type(value).__name__, *((name, _options(each)) for name, each in vars(value).items())]
    if isinstance(value, list | tuple):
        return [*map(_options, value)]
    return value if isinstance(value, str | int | float | re.Pattern) else getattr(value, "__qualname__", None)
